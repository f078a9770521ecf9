# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext seccomp, and the library under the default profiles' filters, with and without it."""
import errno
import json
import os
import signal
import subprocess
import sys
import unittest

from confined import Confined
from harness import BUILD, HANG, NASTY, NASTY_AS_TEXT, VEXT, commands, environment
from profiles import TOP, allow, deny, docker, old_docker, podman, shipped

IO_URING = allow("io_uring_setup", "io_uring_enter", "io_uring_register")
no_module = unittest.skipIf(os.path.exists("/dev/ummunotify"), "expects no module")

# Makes a call by its name, and prints its errno.
CALL = """
import ctypes, sys
number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(sys.argv[1].encode())
ctypes.CDLL(None, use_errno=True).syscall(number, ctypes.c_long(int(sys.argv[2])), None, None)
print(ctypes.get_errno())
"""


def with_pins(profile):
    """Here the tests pin with io_uring, which the library does not use."""
    return {**profile, "syscalls": [*profile["syscalls"], IO_URING]}


class Merge(Confined):
    def test_it_adds_the_shipped_rules_that_are_missing_and_keeps_the_rest(self):
        profile = {**old_docker(), "archMap": [{"architecture": "SCMP_ARCH_X86_64"}]}
        rules = profile["syscalls"] + shipped("seccomp.json")
        self.assertEqual(self.merged(profile), {**profile, "syscalls": rules})
        self.assertEqual(self.merged(profile, "--bpf")["syscalls"],
                         rules + shipped("seccomp-bpf.json"))
        self.assertEqual(self.merged(docker())["syscalls"],
                         docker()["syscalls"] + shipped("seccomp.json")[:1])

    def test_a_second_merge_changes_nothing(self):
        once = self.merged(podman(), "--bpf")
        self.assertEqual(self.merged(once, "--bpf"), once)

    def test_only_our_calls_leave_the_rules_that_deny(self):
        privileged = {**allow("close_range"), "includes": {"caps": ["CAP_SYS_ADMIN"]}}
        rules = [deny(1, "bpf", "userfaultfd"), {"name": "close_range", "action": "SCMP_ACT_KILL"},
                 privileged]
        self.assertEqual(self.merged({**docker(), "syscalls": rules})["syscalls"],
                         [deny(1, "bpf"), privileged, *shipped("seccomp.json")])

    def test_it_reads_standard_input(self):
        result = subprocess.run([VEXT, "--json", "seccomp", "-"], input=json.dumps(docker()),
                                text=True, capture_output=True, check=True)
        self.assertEqual([json.loads(line) for line in result.stdout.splitlines()],
                         [self.merged(docker())])

    def test_bad_input(self):
        path = self.folder() / "bad.json"
        start = b'{"defaultAction": "SCMP_ACT_ERRNO", "syscalls": '
        for text in (b"", b"null", b"[]", b"{}", NASTY, start + b"{}}", start + b"[1]}",
                     start + b'[{"names": "x"}]}', b'{"defaultAction": 1}'):
            path.write_bytes(text)
            with self.subTest(text):
                self.assertRegex(self.vext("seccomp", path, status=1),
                                 r"\Avext: .*bad.json is not a seccomp profile: .*\n\Z")
        path.write_text("[" * 100000)
        self.assertIn("nested too deeply", self.vext("seccomp", path, status=1))
        path.write_text('{"defaultAction": "SCMP_ACT_ALLOW"}')
        self.assertIn("by hand", self.vext("seccomp", path, status=1))
        self.assertIn("Is a directory", self.vext("seccomp", path.parent, status=1))
        self.assertIn(f"cannot read {NASTY_AS_TEXT}: No such",
                      self.vext("seccomp", NASTY, status=1))


class UnderAFilter(Confined):
    def run_under(self, profile, *command, **settings):
        return subprocess.run([*self.under(profile), *command], env=environment(settings),
                              cwd=self.folder(), text=True, capture_output=True, timeout=5 * HANG,
                              stdin=subprocess.DEVNULL)

    @no_module
    def test_a_default_profile_leaves_no_monitor_and_the_merged_one_does(self):
        for make in docker, podman, old_docker:
            with self.subTest(make.__name__):
                report = self.json("doctor", status=1, under=self.under(make()))
                self.assertHas(report, monitor="none")
                self.assertHas(report["checks"]["userfaultfd"], cause="seccomp")
                report = self.json("doctor", under=self.under(with_pins(self.merged(make()))))
                self.assertHas(report, monitor="userfaultfd")
                self.assertHas(report["checks"]["self-test"], cause="passed")

    @no_module
    def test_doctor_blames_the_filter_for_close_range_too(self):
        profile = old_docker()
        profile["syscalls"].append(allow("userfaultfd"))
        check = self.json("doctor", status=1, under=self.under(profile))["checks"]["userfaultfd"]
        self.assertHas(check, cause="seccomp")
        self.assertIn("close_range", check["summary"])

    def test_the_rules_allow_no_more_than_they_say(self):
        denied = errno.EXDEV  # which the kernel gives for none of these
        profile = self.merged({**podman(), "defaultErrnoRet": denied}, "--bpf")
        for call, argument, allowed in (("userfaultfd", os.O_CLOEXEC | 1, True),
                                        ("userfaultfd", os.O_CLOEXEC, False),
                                        ("bpf", 7, True), ("bpf", 15, True), ("bpf", 5, False)):
            result = self.run_under(profile, sys.executable, "-c", CALL, call, str(argument))
            self.assertEqual(int(result.stdout) != denied, allowed, (call, argument))

    def test_the_cache_makes_no_other_call_that_either_profile_denies(self):
        """Any other call kills, so that none can fail unseen."""
        common = set(docker()["syscalls"][0]["names"]) & set(podman()["syscalls"][1]["names"])
        # move_pages is one of the matrix's own changes.
        strict = with_pins({"defaultAction": "SCMP_ACT_KILL_PROCESS", "syscalls": [
            allow(*common), deny(errno.ENOSYS, "clone3", "move_pages")]})
        command = [VEXT, "--json", "selftest", "--device", "io_uring"]
        result = self.run_under(strict, *command, VEXT_MONITOR="userfaultfd")
        self.assertEqual(json.loads(result.stdout)["errors"],
                         [f"crashed with signal {signal.SIGSYS.value}"])
        result = self.run_under(self.merged(strict), *command, VEXT_MONITOR="userfaultfd")
        self.assertHas(json.loads(result.stdout), outcome="passed", errors=[])

    @no_module
    def test_the_log_says_that_nothing_is_cached(self):
        command = [*self.under(with_pins(docker())), BUILD / "tests/bin/tools-target"]
        result = subprocess.run(command, env=environment({"VEXT_LOG": "error"}), text=True,
                                input="open\nclose\n", capture_output=True, check=True)
        self.assertRegex(result.stderr, "denied .seccomp.*\n.*vext doctor.*nothing is cached\n")

    @no_module
    def test_doctor_gives_the_lines_of_the_manual_for_the_runtime_that_it_is_in(self):
        manual = (TOP / "docs/containers.md").read_text()
        signs = {"apptainer": dict(APPTAINER_CONTAINER="/a.sif", KUBERNETES_SERVICE_HOST="x"),
                 "kubernetes": dict(KUBERNETES_SERVICE_HOST="x", container="podman"),
                 "podman": dict(container="podman"), "docker": dict(container="docker")}
        if os.path.exists("/run/.containerenv"):
            del signs["docker"]
        for name, sign in signs.items():
            report = self.json("doctor", status=1, under=self.under(docker()), **sign)
            self.assertHas(report, container=name)
            lines = list(filter(None, commands(report["checks"]["userfaultfd"])))
            self.assertIn({"kubernetes": "crictl"}.get(name, name), lines[-1])
            for line in lines:
                self.assertIn(line, manual)


if __name__ == "__main__":
    unittest.main()
