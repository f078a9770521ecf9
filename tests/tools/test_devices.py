# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext with a device and the module. It changes /dev, so it runs only in the guest."""
import os
import resource
import stat
import subprocess
import unittest

from harness import BUILD, NOBODY, Case, commands

NODE = "/dev/ummunotify"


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

    def test_node_permissions(self):
        self.restore_node_afterwards()
        os.chmod(NODE, 0o600)
        self.diagnose_and_fix("node-permissions", user=NOBODY)

    def test_no_node(self):
        self.restore_node_afterwards()
        os.remove(NODE)
        self.diagnose_and_fix("no-node")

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
