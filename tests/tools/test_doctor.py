# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext doctor, where neither a device nor the module is needed."""
import errno
import os
import resource
import shutil
import subprocess
import unittest

from harness import (BUILD, NASTY, NASTY_AS_JSON, NASTY_AS_TEXT, NOBODY, Case, commands, confined)

plain_machine = unittest.skipIf(
    os.path.exists("/dev/ummunotify") or os.path.exists("/dev/infiniband"),
    "expects neither the module nor a device")


class Doctor(Case):
    def checks(self, **options):
        return self.json("doctor", **options)["checks"]

    def test_a_healthy_machine(self):
        report = self.json("doctor")
        self.assertTrue(report["healthy"])
        checks = report["checks"]
        self.assertHas(checks[report["monitor"]], cause="available")
        self.assertHas(checks["self-test"], level="ok", cause="passed")
        self.assertGreaterEqual(checks["self-test"]["facts"]["invalidations"], 2)
        lines = self.vext("doctor").splitlines()
        self.assertRegex(lines[0], f"^ok +monitor +{report['monitor']}:")
        self.assertRegex(lines[-1], "^ok +self-test ")

    @plain_machine
    def test_the_self_test_catches_a_stale_cache(self):
        checks = self.checks(status=1, IBV_EXT_PATH=str(BUILD / "tests/tools/stale_cache"))
        self.assertHas(checks["self-test"], level="problem", cause="stale")

    @plain_machine
    def test_with_nothing_to_pin_the_self_test_says_so(self):
        for verdict in errno.EPERM, "kill":
            checks = self.checks(under=confined(verdict, "io_uring"))
            self.assertHas(checks["self-test"], level="warning", cause="not-run")
            self.assertRegex(checks["self-test"]["summary"], "no RDMA device; io_uring: ")
            self.assertHas(checks["cache"], cause="opens")

    @plain_machine
    def test_seccomp_is_named_whatever_its_errno(self):
        for error in errno.EPERM, errno.ENOSYS, errno.EACCES:
            report = self.json("doctor", status=1, under=confined(error, "userfaultfd"))
            self.assertHas(report, monitor="none", healthy=False)
            checks = report["checks"]
            self.assertHas(checks["userfaultfd"], cause="seccomp")
            self.assertIn("vext seccomp", commands(checks["userfaultfd"])[0])
            self.assertIn("not loaded", checks["ummunotify"]["summary"])
            self.assertHas(checks["self-test"], cause="passed-uncached")

    @plain_machine
    def test_it_survives_a_filter_that_kills_and_its_fix_works(self):
        under = confined("kill", "userfaultfd")
        checks = self.checks(status=1, under=under)
        self.assertHas(checks["userfaultfd"], cause="seccomp-kills")
        self.assertEqual(commands(checks["monitor"]), ["export VEXT_MONITOR=none"])
        checks = self.checks(status=1, under=under, VEXT_MONITOR="none")
        self.assertHas(checks["monitor"], cause="none-available")
        self.assertHas(checks["cache"], cause="opens")

    def test_pagemap_serves_a_privileged_process(self):
        if self.checks()["pagemap"]["cause"] != "available":
            self.skipTest("it needs CAP_SYS_ADMIN")
        report = self.json("doctor", VEXT_MONITOR="pagemap")
        self.assertHas(report, monitor="pagemap", healthy=True)
        self.assertHas(report["checks"]["self-test"], level="ok")

    def test_fork_tracking(self):
        if self.checks()["fork"]["cause"] == "unneeded":
            self.skipTest("libibverbs never tracks here")
        checks = self.checks(status=1, RDMAV_FORK_SAFE="1")
        self.assertHas(checks["fork"], level="problem", cause="tracking")
        self.assertEqual(commands(checks["fork"])[0], "unset RDMAV_FORK_SAFE")

    def test_an_old_kernel_is_not_taken_for_seccomp(self):
        checks = self.checks(under=confined(errno.EINVAL, "userfaultfd"), VEXT_MONITOR="none",
                             status=0 if os.access("/dev/ummunotify", os.R_OK) else 1)
        self.assertHas(checks["userfaultfd"], cause="old-kernel")

    def test_settings_are_honoured_and_reported(self):
        settings = dict(VEXT_MONITOR="none", VEXT_MR_CACHE_MAX_BYTES="3M",
                        VEXT_MR_CACHE_MAX_REGIONS="7", VEXT_MONITER="x")
        checks = self.checks(**settings)
        self.assertHas(checks["settings"], facts=settings, level="note")
        self.assertIn("VEXT_MONITER=x (which", checks["settings"]["summary"])
        self.assertHas(checks["cache"]["facts"], max_bytes=3 << 20, max_regions=7)
        self.assertHas(checks["monitor"], cause="forced")
        self.assertEqual(commands(checks["monitor"]), ["unset VEXT_MONITOR"])
        self.assertIn("nothing was cached: no-monitor", checks["self-test"]["summary"])

    def test_it_knows_the_idle_lifetime_and_the_number_of_ranks(self):
        settings = dict(VEXT_MR_CACHE_MAX_IDLE="5s", VEXT_LOCAL_RANKS="2")
        self.assertHas(self.checks(**settings)["settings"], facts=settings, level="ok")

    def test_a_limit_of_zero_is_a_warning(self):
        cache = self.checks(VEXT_MR_CACHE_MAX_REGIONS="0")["cache"]
        self.assertHas(cache, level="warning", cause="no-room")
        self.assertEqual(commands(cache), ["unset VEXT_MR_CACHE_MAX_REGIONS"])

    def test_a_bad_setting_is_blamed_and_stays_text(self):
        for name in "VEXT_MONITOR", "VEXT_MR_CACHE_MAX_BYTES", "VEXT_MR_CACHE_MAX_REGIONS":
            cache = self.checks(status=1, **{name: NASTY})["cache"]
            self.assertIn(NASTY_AS_JSON, cache["summary"])
            self.assertEqual(commands(cache), [f"unset {name}"])
            text = self.vext("doctor", status=1, **{name: NASTY})
            self.assertIn(NASTY_AS_TEXT, text)
            self.assertNotIn("\x1b", text)

    def stacks(self, *sonames):
        """A folder with stand-ins of those names."""
        folder = self.folder()
        for soname in sonames:
            shutil.copy(BUILD / "tests/tools/libtools-stack.so", folder / soname)
        return str(folder)

    def test_it_reports_on_the_stack_that_a_program_finds_by_run_path(self):
        folder, program = self.stacks("libucp.so.0"), self.folder() / "program"
        source = b"int puts(const char *); int main(void) { return puts(\"it has run\"); }"
        for link in ["-Wl,--no-as-needed", "-L", folder, "-l:libucp.so.0"], []:
            subprocess.run(["cc", "-x", "c", "-", "-o", program, f"-Wl,-rpath,{folder}", *link],
                           input=source, check=True)
            checks = self.json("doctor", "--", program, STACK_MINOR="20")["checks"]
            self.assertHas(checks["ucx"]["facts"], path=f"{folder}/libucp.so.0", version="1.20")
            self.assertEqual("not linked by the program" in checks["ucx"]["summary"], not link)
        subprocess.run(["cc", "-x", "c", "-", "-o", program, "-static"], input=source, check=True)
        self.assertHas(self.json("doctor", "--", program)["checks"]["ucx"], cause="out-of-reach")
        self.assertIn("cannot find", self.vext("doctor", "--", folder, status=3))

    def test_it_names_the_stacks_and_what_can_be_done_for_each(self):
        folder = self.stacks("libucp.so.0", "libfabric.so.1")
        for minor, verified in ("11", ()), ("12", ("ucx",)), ("13", ("ucx", "libfabric")), \
                ("22", ("ucx", "libfabric")), ("23", ()):
            checks = self.checks(LD_LIBRARY_PATH=folder, STACK_MINOR=minor)
            for stack in "ucx", "libfabric":
                self.assertEqual((checks[stack]["level"], checks[stack]["cause"]),
                                 ("ok", "verified") if stack in verified
                                 else ("note", "unverified"))
            self.assertHas(checks["ucx"]["facts"], path=f"{folder}/libucp.so.0",
                           version=f"1.{minor}")
        checks = self.checks(LD_LIBRARY_PATH=folder, STACK_MINOR="17", VEXT_MONITOR="none")
        self.assertHas(checks["libfabric"], cause="no-monitor")
        text = self.vext("doctor", LD_LIBRARY_PATH=folder)
        self.assertIn(f"libfabric 1.99 at {folder}/libfabric.so.1: vext run --libfabric turns",
                      text)
        self.assertNotIn("noise", text)

    def test_a_stack_that_misbehaves_is_only_a_note(self):
        folder = self.stacks("libucp.so.0")
        for how, words in ("crash", "crashed"), ("exit", "exited"), ("hang", "hung for 10 s"):
            ucx = self.checks(LD_LIBRARY_PATH=folder, STACK=how)["ucx"]
            self.assertHas(ucx, level="note", cause="cannot-load")
            self.assertIn(words, ucx["summary"])
        os.truncate(f"{folder}/libucp.so.0", 10)
        self.assertHas(self.checks(LD_LIBRARY_PATH=folder)["ucx"], cause="cannot-load")

    def test_missing_plugins(self):
        copy = self.copy_of_vext()
        shutil.rmtree(copy[0].parent / "libibverbs-ext")
        checks = self.checks(status=1, copy=copy)
        self.assertHas(checks["plugins"], level="problem")
        self.assertHas(checks["self-test"], cause="not-run")

    def test_a_low_memlock_limit(self):
        def lower():
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (48 << 10, 64 << 10))

        checks = self.checks(before=lower, user=NOBODY if os.geteuid() == 0 else None)
        self.assertHas(checks["memlock"], level="warning", cause="low-hard-limit",
                       facts=dict(soft=48 << 10, hard=64 << 10, exempt=False))
        self.assertHas(checks["cache"]["facts"], max_bytes=24 << 10)
        for command in commands(checks["memlock"]):
            subprocess.run(["sh", "-nc", command], check=True)


if __name__ == "__main__":
    unittest.main()
