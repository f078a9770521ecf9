# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext doctor on a kernel that could load the module, but has not."""
import unittest

from harness import Case, commands


class NoModule(Case):
    def test_it_says_how_to_load_the_module(self):
        report = self.json("doctor", status=1, VEXT_MONITOR="ummunotify")
        self.assertHas(report, monitor=None)
        self.assertEqual(commands(report["checks"]["monitor"]), ["unset VEXT_MONITOR"])
        self.assertHas(report["checks"]["ummunotify"], cause="not-loaded")
        self.assertRegex(commands(report["checks"]["ummunotify"])[0],
                         "(insmod kernel/ummunotify.ko|modprobe ummunotify)$")


if __name__ == "__main__":
    unittest.main()
