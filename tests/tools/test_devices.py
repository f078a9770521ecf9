# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext with a device and the module. It changes /dev, so it runs only in the guest."""
import os
import resource
import shutil
import stat
import subprocess
import unittest
from pathlib import Path

from harness import BUILD, HANG, NOBODY, Case, commands

NODE = "/dev/ummunotify"
RULES = "/etc/udev/rules.d"
SOURCE = Path(__file__).resolve().parents[2]
UDEVD = "/lib/systemd/systemd-udevd"


@unittest.skipUnless("VEXT_GUEST" in os.environ, "only in the guest")
class Devices(Case):
    def restore_node_afterwards(self):
        os.link(NODE, NODE + ".kept")
        self.addCleanup(os.chmod, NODE, stat.S_IMODE(os.stat(NODE).st_mode))
        self.addCleanup(subprocess.run, ["rm", "-f", NODE + ".kept"], check=True)
        self.addCleanup(os.replace, NODE + ".kept", NODE)

    def diagnose_and_fix(self, cause, **options):
        report = self.json("doctor", **options)
        check = report["checks"]["ummunotify"]
        self.assertHas(check, cause=cause)
        self.assertHas(report, monitor="userfaultfd")
        self.assertHas(report["checks"]["self-test"], cause="passed")
        subprocess.run(commands(check)[0].replace("sudo ", ""), shell=True, check=True)
        self.assertHas(self.json("doctor", **options), monitor="ummunotify")

    def test_list_has_the_device_and_an_init_that_fails_on_it(self):
        folder = BUILD / "tests/tools/device_plugin"
        listing = self.json("list", status=1, IBV_EXT_PATH=str(folder))
        [device] = listing["devices"]
        self.assertHas(device, name="rxe0")
        self.assertEqual([each["name"] for each in device["extensions"]],
                         ["test-working", "vext-cuda-memory", "vext-mmu-notify", "vext-mr-cache",
                          "vext-sa-notice"])
        self.assertHas(device["extensions"][0], version=7, device_specific=True)
        self.assertEqual(len(listing["without_device"]), 4)
        self.assertEqual([each["name"] for each in listing["failures"]], ["test-broken"])

    def test_doctor_finds_that_fork_tracking_does_no_harm(self):
        checks = self.json("doctor", RDMAV_FORK_SAFE="1")["checks"]
        self.assertHas(checks["fork"], cause="unneeded")
        self.assertHas(checks["self-test"], level="ok")

    def test_doctor_tests_on_the_device_and_its_memlock_fix_works(self):
        def lower():
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 << 20, resource.RLIM_INFINITY))
            os.setuid(NOBODY)

        copy = self.copy_of_vext()
        report = self.json("doctor", before=lower, copy=copy)
        checks = report["checks"]
        self.assertHas(report, monitor="ummunotify", healthy=True)
        self.assertHas(checks["fork"], cause="unneeded")
        self.assertHas(checks["memlock"], cause="low-soft-limit")
        fixed = ["sh", "-c", commands(checks["memlock"])[0] + ' && exec "$@"', "sh"]
        checks = self.json("doctor", before=lower, copy=copy, under=fixed)["checks"]
        self.assertHas(checks["memlock"], cause="unlimited")

        test = self.json("doctor")["checks"]["self-test"]
        self.assertHas(test, cause="passed")
        self.assertHas(test["facts"], pinned_by="rxe0")

    def advice_on_permissions(self):
        check = self.json("doctor", user=NOBODY)["checks"]["ummunotify"]
        self.assertHas(check, cause="node-permissions")
        [command] = commands(check)
        return command.replace("sudo ", "")

    def test_a_node_that_is_kept_to_a_group_stays_so(self):
        self.restore_node_afterwards()
        self.addCleanup(os.chown, NODE, 0, 0)
        os.chown(NODE, 0, 4321)
        os.chmod(NODE, 0o440)
        self.assertEqual(self.advice_on_permissions(), 'usermod -aG 4321 "$(id -un)"')

    @unittest.skipUnless(os.path.exists(UDEVD), "needs udev")
    def test_the_udev_rule_decides_who_gets_a_closed_node(self):
        self.restore_node_afterwards()
        # Of this machine's rules, none may act on the guest.
        for folder in (RULES, "/lib/udev/rules.d"):
            subprocess.run(["mount", "-t", "tmpfs", "rules", folder], check=True)
            self.addCleanup(subprocess.run, ["umount", "--lazy", folder], check=True)
        self.addCleanup(shutil.rmtree, "/run/udev")
        self.keep(subprocess.Popen([UDEVD]))
        wait = "until udevadm control --ping; do sleep 0.1; done 2>/dev/null"
        subprocess.run(wait, shell=True, check=True, timeout=HANG)

        def mode_after_advice():
            os.chmod(NODE, 0o400)
            subprocess.run(self.advice_on_permissions(), shell=True, check=True, cwd=SOURCE,
                           timeout=HANG)
            return stat.S_IMODE(os.stat(NODE).st_mode)

        self.assertEqual(mode_after_advice(), 0o444)
        Path(RULES, "60-ummunotify.rules").write_text('KERNEL=="ummunotify", MODE="0440"\n')
        self.assertEqual(mode_after_advice(), 0o440)

    def test_no_node(self):
        self.restore_node_afterwards()
        os.remove(NODE)
        self.diagnose_and_fix("no-node")
        self.assertEqual(stat.S_IMODE(os.stat(NODE).st_mode), 0o400)

    def test_wrong_node(self):
        self.restore_node_afterwards()
        os.remove(NODE)
        open(NODE, "x").close()
        self.diagnose_and_fix("wrong-node")

    def test_stat_under_the_module(self):
        target = self.target("open", "buffer", "get 3", "remap")
        [cache] = self.caches(target.pid)
        self.assertHas(cache, device="rxe0", monitor="ummunotify", regions=0)
        self.assertHas(cache["total"], hits=2, invalidations_by_reason={"changed": 1})


if __name__ == "__main__":
    unittest.main()
