# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext stat on a well-behaved program."""
import json
import os
import re
import signal
import subprocess
import time
import unittest
from pathlib import Path

from harness import (HANG, NASTY, NASTY_AS_JSON, NOBODY, PAGE, VEXT, Case, environment, needs_root,
                     read_line)

BUFFER = 4 * PAGE
WORK = ["open-small 2", "buffer", "get 10", "remap", "get 1", "buffer", "get 1", "buffer", "hold",
        "buffer", "map-file", "get 3"]


def cache_threads(pid):
    return [task for task in Path(f"/proc/{pid}/task").iterdir()
            if (task / "comm").read_text() == "vext-reaper\n"]


class Stat(Case):
    def follow(self, pid, *options):
        return self.keep(subprocess.Popen(
            [VEXT, "stat", str(pid), "0.01", "--timeout", str(HANG), *options],
            stdout=subprocess.PIPE, bufsize=0, env=environment({})))

    def until(self, vext, wanted):
        """The lines up to the first that is wanted."""
        lines = []
        deadline = time.monotonic() + HANG
        while not lines or not wanted(lines[-1]):
            lines.append(read_line(vext.stdout).decode())
            self.assertTrue(lines[-1] and time.monotonic() < deadline, lines[-5:])
        return lines

    def test_every_figure(self):
        target = self.target(*WORK, VEXT_MONITOR="userfaultfd")
        [cache] = self.caches(target.pid)
        self.assertHas(cache, state="ok", name=None, device=None, monitor="userfaultfd",
                       max_regions=2, ordered_unmaps=False, flush_on_fork=False)
        self.assertHas(cache["total"], hits=9, misses=4, bypasses=3, invalidations=1,
                       hit_rate=9 / 16, bypasses_by_reason={"memory-kind": 3},
                       invalidations_by_reason={"unmapped": 1})
        regions, evictions = cache["regions"], cache["total"]["evictions"]
        self.assertEqual(regions + evictions, 3)
        self.assertGreater(evictions, 0)
        self.assertHas(cache, pinned_bytes=regions * BUFFER, idle_bytes=(regions - 1) * BUFFER,
                       dead_bytes=0, interval=cache["total"])

        _, advice, heading, row = self.vext("stat", target.pid).splitlines()
        self.assertRegex(advice, "memory-kind: .*shared memory.* in a pool")
        self.assertHas(dict(zip(heading.split(), row.split())), cache="1", hits="9", misses="4",
                       bypass="3", inval="1", evict=str(evictions), dead="0",
                       pinned=f"{regions * BUFFER >> 10}K", **{"hit%": "56.2"})
        self.assertTrue(row.endswith("  bypass:memory-kind=3 inval:unmapped=1"), row)

    def test_pds_and_pools(self):
        target = self.target("open", "buffer", "get 1")
        self.assertHas(self.caches(target.pid)[0], pds=1, pools=0, pool_bytes=0)
        target.do("buffer", "add-pool", "buffer", "add-pool", "add-pd", "add-pd")
        self.assertHas(self.caches(target.pid)[0], pds=3, pools=2, pool_bytes=6 * BUFFER,
                       pinned_bytes=7 * BUFFER)
        _, heading, row = self.vext("stat", target.pid).splitlines()
        self.assertHas(dict(zip(heading.split(), row.split())), pds="3", pools="2",
                       pooled=f"{6 * BUFFER >> 10}K")

    def test_the_limit_on_idle_device_memory(self):
        target = self.target("open", "buffer", "get 1", VEXT_MR_CACHE_MAX_DEVICE_IDLE_BYTES="3M")
        self.assertHas(self.caches(target.pid)[0], device_bytes=0, device_idle_bytes=0,
                       max_device_idle_bytes=3 << 20)

    def test_a_held_entry_whose_pages_changed_is_dead(self):
        target = self.target("open", "buffer", "hold", "remap")
        self.assertHas(self.caches(target.pid)[0], dead_bytes=BUFFER, idle_bytes=0, regions=0)
        self.assertHas(self.caches(target.do("put").pid)[0], dead_bytes=0, pinned_bytes=0)

    def test_each_answer_is_fresh_also_with_other_readers(self):
        target = self.target("open", "buffer", "get 1")
        self.follow(target.pid)
        self.follow(target.pid)
        for hits in range(1, 21):
            self.assertHas(self.caches(target.do("get 1").pid)[0]["total"], hits=hits)

    def test_with_no_monitor(self):
        [cache] = self.caches(self.target("open", "buffer", "get 2", VEXT_MONITOR="none").pid)
        self.assertHas(cache, monitor="none")
        self.assertHas(cache["total"], bypasses_by_reason={"no-monitor": 2})

    def test_the_intervals_add_up_to_the_total(self):
        target = self.target("open", "buffer", "get 4")
        vext = self.follow(target.pid, "--json")
        lines = self.until(vext, lambda line: True)
        target.do("get 1000")
        lines += self.until(
            vext, lambda line: json.loads(line)["caches"][0]["total"]["hits"] == 1003)
        lines += self.until(vext, lambda line: True)
        intervals = [json.loads(line)["caches"][0]["interval"] for line in lines]
        self.assertEqual(sum(each["hits"] for each in intervals), 1003)
        self.assertHas(intervals[-1], hits=0, hit_rate=None)

    def test_count(self):
        text = self.vext("stat", self.target("open").pid, "0.01", 3)
        self.assertEqual(len(re.findall("^ +1 ", text, re.MULTILINE)), 3)

    def test_it_follows_caches_that_open_and_close_until_the_process_ends(self):
        target = self.target()
        vext = self.follow(target.pid)
        self.until(vext, lambda line: line == "no cache is open\n")
        for command, start in (("open a", 'cache 1: "a"'), ("open b", 'cache 2: "b"'),
                               ("close", "cache 2: closed"), ("open c", 'cache 3: "c"')):
            target.do(command)
            lines = self.until(vext, lambda line: line.startswith(start))
            self.assertNotRegex("".join(lines), "unreadable|no answer")
        target.process.kill()
        vext.communicate(timeout=HANG)
        self.assertEqual(vext.returncode, 0)

    def test_caches_that_come_and_go_are_never_shown_as_faulty(self):
        target = self.target("open")
        vext = self.follow(target.pid, "30", "--json")
        output = b""
        os.set_blocking(vext.stdout.fileno(), False)
        while vext.poll() is None:
            target.do("open", "close")
            output += vext.stdout.read() or b""
        reports = [json.loads(line) for line in (output + vext.stdout.read()).splitlines()]
        self.assertEqual(len(reports), 30)
        states = {each["state"] for report in reports for each in report["caches"]}
        self.assertEqual(states, {"ok"})

    def test_a_thread_or_process_that_ends_while_it_is_read_is_not_faulty(self):
        for _ in range(8):
            target = self.target(*["open"] * 100)
            vext = self.follow(target.pid, "--json")
            lines = self.until(vext, lambda line: True)
            target.do("end-main-thread")
            for _ in range(3):
                lines += self.until(vext, lambda line: True)
            for line in lines:
                self.assertEqual([each["state"] for each in json.loads(line)["caches"]],
                                 ["ok"] * 100)
            target.process.kill()
            vext.communicate(timeout=HANG)
            self.assertEqual(vext.returncode, 0)

    def test_no_process_and_no_cache(self):
        self.assertIn("there is no process", self.vext("stat", 2**31 - 1, status=3))
        target = self.target("open", "close")
        self.assertIn("has no cache", self.json("stat", target.pid, status=3)["error"])
        target.process.kill()
        os.waitid(os.P_PID, target.pid, os.WEXITED | os.WNOWAIT)
        self.assertIn("has ended", self.vext("stat", target.pid, 1, status=3))

    def test_a_stopped_process(self):
        target = self.target("open pool")
        os.kill(target.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, target.pid, os.WSTOPPED)
        [cache] = self.caches(target.pid, status=5)
        self.assertHas(cache, name="pool", state="stopped", total=None)
        self.assertIn("is stopped", self.vext("stat", target.pid, status=5))
        os.kill(target.pid, signal.SIGCONT)
        self.assertHas(self.caches(target.pid)[0], state="ok")

    def test_a_stuck_cache(self):
        target = self.target("open", "buffer", "get 1", "wedge")
        [cache] = self.json("stat", target.pid, "--timeout", "0.1", status=5)["caches"]
        self.assertHas(cache, state="no-answer")
        self.assertHas(self.caches(target.do("unwedge").pid)[0], state="ok", pinned_bytes=0)

    @unittest.skipIf("thread" in os.environ["TOOLS_SANITIZE"], "TSan: no threads after a fork")
    def test_a_child_is_not_taken_for_its_parent(self):
        target = self.target("open parent")
        child = int(target.ask("fork"))
        self.vext("stat", child, status=3)
        target.do("open child")
        self.assertEqual([each["name"] for each in self.caches(child)], ["child"])
        self.assertEqual([each["name"] for each in self.caches(target.pid)], ["parent"])
        target.do("exit")
        self.assertEqual(len(self.caches(target.pid)), 1)

    def test_a_thread_stands_for_its_process_also_after_the_first_has_ended(self):
        target = self.target("open")
        self.caches(target.pid)  # the thread has named itself by the time that it answers
        [thread] = cache_threads(target.pid)
        self.assertHas(self.json("stat", thread.name), pid=target.pid, command="tools-target")
        target.do("end-main-thread")
        while ") Z" not in Path(f"/proc/{target.pid}/stat").read_text():
            time.sleep(0.01)
        self.assertHas(self.caches(target.pid)[0], state="ok")

    def test_it_does_not_look_through_a_reader_with_descriptors_of_its_own(self):
        target = self.target("start-reader", "open", "end-main-thread")
        while ") Z" not in Path(f"/proc/{target.pid}/stat").read_text():
            time.sleep(0.01)
        self.assertHas(self.caches(target.pid)[0], state="ok")

    def test_names_stay_text(self):
        target = self.target(b"open " + NASTY, "open " + "x" * 255)
        names = [each["name"] for each in self.caches(target.pid)]
        self.assertEqual(names, [NASTY_AS_JSON, "x" * 255])
        self.assertIn(r'cache 1: "a\"\\\x1b[2J\xc2\x9b\xe2\x80\xae\xff" ',
                      self.vext("stat", target.pid))

    def test_a_process_that_may_not_be_inspected(self):
        target = self.target("open", "hide")
        self.assertIn("not allowed", self.vext("stat", target.pid, status=4,
                                               user=NOBODY if os.geteuid() == 0 else None))

    @needs_root
    def test_only_the_user_that_the_process_has_now(self):
        target = self.target("open", f"become {NOBODY}")
        self.assertHas(self.caches(target.pid, user=NOBODY)[0], state="ok")
        self.vext("stat", target.pid, user=NOBODY - 1, status=4)


class Publishing(Case):
    def test_no_file_has_a_name_or_can_be_changed(self):
        target = self.target()
        folder = Path(f"/proc/{target.pid}/fd")
        before = set(folder.iterdir())
        target.do("open")
        links = {os.readlink(fd): fd for fd in set(folder.iterdir()) - before}
        memfd = links.pop("/memfd:vext-mr-cache (deleted)")
        for link in links:
            self.assertRegex(link, "^(pipe:|socket:|anon_inode:|/proc/|/dev/ummunotify)")
        with open(memfd, "r+b", buffering=0) as file:
            self.assertRaises(PermissionError, file.truncate, 0)
            self.assertRaises(PermissionError, file.write, b"x")

    def test_the_thread_sleeps_unless_it_is_asked(self):
        target = self.target("open", "buffer", "get 1")
        self.caches(target.pid)
        [thread] = cache_threads(target.pid)

        def switches():
            time.sleep(0.1)
            return re.findall("ctxt_switches.*", (thread / "status").read_text())

        deadline = time.monotonic() + HANG
        while (asleep := switches()) != switches():
            self.assertLess(time.monotonic(), deadline)
        target.do("get 100000")
        self.assertEqual(switches(), asleep)
        self.caches(target.pid)
        self.assertNotEqual(switches(), asleep)

    def test_a_failure_to_publish_neither_fails_nor_leaks(self):
        calls = ["memfd_create", "fchmod", "fcntl", "pwrite"]
        # UBSan needs a pipe of its own to check a virtual call.
        if "undefined" not in os.environ["TOOLS_SANITIZE"]:
            calls.append("pipe2")
        for trouble in *(f"deny {call}" for call in calls), "forbid-files":
            for monitor in "userfaultfd", "none":
                with self.subTest(trouble=trouble, monitor=monitor):
                    target = self.target("try-open", trouble, VEXT_MONITOR=monitor)
                    before = target.ask("descriptors")
                    target.do("open", "buffer", "get 2")
                    self.vext("stat", target.pid, status=3)
                    self.assertEqual(target.do("close").ask("descriptors"), before)

    def test_a_cache_with_no_monitor_says_so(self):
        for monitor, says in ("none", True), ("auto", False):
            text = self.vext("stat", self.target("open", VEXT_MONITOR=monitor).pid)
            self.assertEqual("caches nothing; to see why, run vext doctor" in text, says)


if __name__ == "__main__":
    unittest.main()
