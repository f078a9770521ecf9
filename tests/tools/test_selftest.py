# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext selftest on io_uring's pins, where no device is needed."""
import errno
import json
import os
import signal
import unittest

from harness import BUILD, NASTY, NASTY_AS_TEXT, NOBODY, confined, needs_root
from selftest_case import SelfTestCase, cells

STALE_CACHE = str(BUILD / "tests/tools/stale_cache")


class SelfTest(SelfTestCase):
    def row(self, change, *words, **options):
        return self.selftest("--device", "io_uring", "--change", change, *words, **options)

    def test_it_finds_what_the_tests_of_the_matrix_find(self):
        temporary = self.folder()
        report, printed = self.selftest("--device", "io_uring", VEXT_MONITOR="userfaultfd",
                                        TMPDIR=str(temporary))
        self.assertHas(report, outcome="passed", monitor="userfaultfd", wrong=[], errors=[])
        self.assertRegex(printed, "outcome +passed")
        self.assert_agrees(report["control"], "control@native")
        self.assert_agrees(report["cache"], "userfaultfd@native")
        self.assertEqual(report["cells"]["fresh"],
                         list(cells(report["cache"]).values()).count("fresh"))
        self.assertEqual(report["cache"]["munmap"]["hugetlb"], "skipped:not-asked")
        self.assertEqual([each["nanoseconds"] > 0 for each in report["benchmark"]], [True] * 9)
        self.assertEqual(list(temporary.iterdir()), [])

    def test_json_prints_the_report_and_the_file_has_a_default_name(self):
        folder = self.folder()
        printed = self.json("selftest", "--device", "io_uring", "--change", "munmap",
                            before=lambda: os.chdir(folder))
        self.assertEqual(json.loads((folder / "vext-selftest.json").read_text()), printed)

    def test_what_lies_at_the_default_name_is_replaced_and_never_written_to(self):
        folder = self.folder()
        report, victim, absent = folder / "vext-selftest.json", folder / "victim", folder / "absent"
        victim.write_text("precious")
        for plant in (lambda: report.symlink_to(victim), lambda: report.symlink_to(absent),
                      lambda: os.link(victim, report), lambda: os.mkfifo(report)):
            plant()
            printed = self.json("selftest", "--device", "io_uring", "--change", "shmdt",
                                before=lambda: os.chdir(folder))
            self.assertEqual((victim.read_text(), absent.exists()), ("precious", False))
            self.assertEqual(json.loads(report.read_text()), printed)
            report.unlink()

    @needs_root
    def test_another_users_file_at_the_default_name_is_refused(self):
        folder = self.folder()
        folder.chmod(0o1777)
        report = folder / "vext-selftest.json"
        report.touch()
        report.chmod(0o666)
        self.assertIn("cannot write vext-selftest.json: Operation not permitted",
                      self.vext("selftest", "--device", "io_uring", "--change", "shmdt", status=1,
                                user=NOBODY, before=lambda: os.chdir(folder)))
        self.assertEqual(report.read_text(), "")

    def test_a_link_that_the_user_names_is_followed(self):
        link = self.folder() / "link"
        link.symlink_to("report")
        printed = self.json("selftest", "--device", "io_uring", "--change", "shmdt",
                            "--output", link)
        self.assertEqual(json.loads(link.with_name("report").read_text()), printed)

    def test_hugetlb_is_tried_on_request(self):
        report, _ = self.row("MAP_FIXED", "--hugetlb")
        self.assertIn(report["control"]["MAP_FIXED"]["hugetlb"], ["stale", "skipped:no-memory"])

    def test_a_stale_cache_fails_even_if_invalidate_cures_it(self):
        for manner in {}, {"STALE_CACHE": "curable"}:
            report, printed = self.row("munmap", status=1, IBV_EXT_PATH=STALE_CACHE, **manner)
            self.assertHas(report, outcome="failed")
            self.assertIn("munmap on anonymous: stale", report["wrong"])
            self.assertRegex(printed, "wrong +munmap on anonymous: stale")

    def test_it_does_not_pass_without_having_shown_anything(self):
        report, _ = self.row("munmap", status=1, VEXT_MONITOR="none")
        self.assertHas(report, outcome="uncached")
        self.assertEqual({each["operation"] for each in report["benchmark"] if each["nanoseconds"]},
                         {"register"})
        self.assertHas(self.row("mprotect", status=1)[0], outcome="inconclusive")

    def test_a_case_that_crashes_or_cannot_be_set_up_spoils_no_other(self):
        report, _ = self.row("munmap", status=1, under=confined("kill", "shmget"))
        self.assertHas(report, outcome="incomplete",
                       errors=[f"munmap on SysV: crashed with signal {signal.SIGSYS.value}"])
        self.assertEqual(report["control"]["munmap"]["memfd"], "stale")

        report, _ = self.row("munmap", under=confined(errno.EPERM, "shmget"))
        self.assertEqual(report["cache"]["munmap"]["SysV"], "skipped:no-memory")

        report, _ = self.row("munmap", status=1, TMPDIR="/proc")
        self.assertRegex(report["cache"]["munmap"]["private file"], "^error: failed: ")
        self.assertEqual(report["control"]["munmap"]["memfd"], "stale")

    def test_a_case_that_hangs_is_ended(self):
        report, _ = self.row("shmdt", "--timeout", 3, status=1, IBV_EXT_PATH=STALE_CACHE,
                             STALE_CACHE="hangs")
        self.assertEqual(report["cache"]["shmdt"]["SysV"], "error: hung for 3 s")
        self.assertEqual(report["control"]["shmdt"]["SysV"], "stale")

    def test_the_report_quotes_no_setting_even_in_an_error(self):
        secret = "swordfish"
        folder = self.folder() / secret
        folder.mkdir()
        (folder / f"{secret}.so").write_text("not a library")
        usual = dict(USER=secret, HOME=str(folder), VEXT_TOKEN=secret, IBV_EXT_PATH=str(folder),
                     APPTAINER_CONTAINER=secret, TMPDIR=str(folder), VEXT_NOTICE_SOCKET=secret)
        for outcome, settings in (("passed", {}), ("not-run", dict(VEXT_MONITOR=secret)),
                                  ("not-run", dict(VEXT_MR_CACHE_MAX_BYTES=secret)),
                                  ("not-run", dict(VEXT_BPF=secret)),
                                  ("not-run", dict(TMPDIR=f"/{secret}"))):
            report, _ = self.row("munmap", status=int(outcome != "passed"), **{**usual, **settings})
            self.assertHas(report, outcome=outcome)
            self.assert_lacks(report, [secret])

    def test_bad_usage_writes_no_report(self):
        path = self.folder() / "report.json"
        for words in (["--port", "0"], ["--port", "256"], ["--port", "1x"], ["--timeout", "0"],
                      ["--device", "io_uring", "--port", "1"], ["--change", ""], ["extra"]):
            self.assertIn("vext --help", self.vext("selftest", "--output", path, *words, status=2))
        self.assertIn(f'"{NASTY_AS_TEXT}"; there are: munmap, ',
                      self.vext("selftest", "--output", path, "--change", NASTY, status=2))
        self.assertFalse(path.exists())

    def test_a_report_that_cannot_be_written_is_a_failure(self):
        for path, why in (self.folder() / "no/report", "No such file"), ("/dev/full", "No space"):
            self.assertIn(f"cannot write {path}: {why}", self.vext(
                "selftest", "--device", "io_uring", "--change", "shmdt", "--output", path,
                status=1))

    @unittest.skipIf(os.path.exists("/dev/infiniband"), "expects no device")
    def test_without_a_device_it_says_so(self):
        self.assertIn("no RDMA device", self.vext("selftest", "--output", os.devnull, status=1))


if __name__ == "__main__":
    unittest.main()
