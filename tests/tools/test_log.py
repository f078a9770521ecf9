# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What VEXT_LOG tells a user, and that nothing is printed without it."""
import os
import unittest

from harness import NASTY, NASTY_AS_TEXT, PAGE, Case

LIFE = ["open pool", "buffer", "get 5", "remap", "get 1", "buffer", "map-file", "get 3", "close"]
no_module = unittest.skipIf(os.path.exists("/dev/ummunotify"), "expects no module")


class Log(Case):
    def log(self, *commands, **settings):
        return self.target(*commands, **settings).finish()

    def test_nothing_is_printed_without_it_whatever_fails(self):
        folder = self.folder()
        (folder / "broken.so").write_text("not a library")
        troubles = ["deny memfd_create", "open", "get-null", "close", "deny userfaultfd", *LIFE]
        for off in {}, {"VEXT_LOG": ""}, {"VEXT_LOG": "0"}:
            self.assertEqual(self.log(*LIFE, *troubles, IBV_EXT_PATH=str(folder), **off), "")
        for name in "VEXT_MONITOR", "VEXT_MR_CACHE_MAX_BYTES":
            for level in {}, {"VEXT_LOG": "error"}:
                target = self.target(**{name: "bad"}, **level)
                self.assertEqual(target.ask("try-open"), "failed")
                self.assertRegex(target.finish(), f"^vext: {name} must be" if level else r"\A\Z")

    @no_module
    def test_it_names_the_monitor_and_why_no_better_one_runs(self):
        self.assertRegex(self.log("open", VEXT_LOG="info"),
                         "vext: the module is not loaded.*\n"
                         "vext: (not )?using the counter of vext-bpf.*\n"
                         "vext: using monitor userfaultfd: ummunotify is unavailable\n")
        self.assertRegex(self.log("deny userfaultfd", "open", VEXT_LOG="1"),
                         "vext: the module is not loaded.*\nvext: .*denied .seccomp.*\n"
                         "vext: using monitor none: .*nothing is cached\n")

    def test_it_says_that_a_monitor_was_forced(self):
        self.assertIn("using monitor none: VEXT_MONITOR asks for it",
                      self.log("open", VEXT_LOG="info", VEXT_MONITOR="none"))

    def test_it_says_why_a_buffer_is_not_cached_once_or_each_time(self):
        line = f"pool: {4 * PAGE} bytes at 0x[0-9a-f]+ are not cached .memory-kind.: .*in a pool"
        for level, count in ("error", 0), ("info", 1), ("debug", 3):
            log = self.log(*LIFE, VEXT_LOG=level, VEXT_MONITOR="userfaultfd")
            self.assertEqual(log.count("are not cached"), count)
            if count:
                self.assertRegex(log, line)

    def test_it_names_a_limit_as_the_reason(self):
        self.assertRegex(self.log(*LIFE, VEXT_LOG="info", VEXT_MR_CACHE_MAX_BYTES="1K"),
                         "not cached .limit.: .*1 KiB.*MAX_BYTES")

    def test_the_summary_at_close(self):
        log = self.log(*LIFE, VEXT_LOG="info", VEXT_MONITOR="userfaultfd")
        self.assertEqual(log.splitlines()[-3:], [
            "vext: cache pool: closed after 4 hits, 2 misses, 3 bypasses, 1 invalidations, "
            "0 evictions",
            "vext: cache pool: bypassed, memory-kind: 3",
            "vext: cache pool: invalidated, unmapped: 1"])

    def test_a_name_stays_text(self):
        self.assertIn(f"cache {NASTY_AS_TEXT}: closed",
                      self.log(b"open " + NASTY, "close", VEXT_LOG="info"))

    def test_it_says_when_vext_stat_will_not_work(self):
        self.assertIn("vext stat will not see it: Operation not permitted",
                      self.log("deny memfd_create", "open", VEXT_LOG="info"))


if __name__ == "__main__":
    unittest.main()
