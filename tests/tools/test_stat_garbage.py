# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext stat on a process that gives it garbage: this one, which writes the format by hand."""
import fcntl
import os
import random
import select
import socket
import struct
import threading
import unittest

from harness import HANG, Case

HEAD = struct.Struct("=QIIQQiI256s64s")
PDS_OFFSET = 360  # in struct vext_mr_cache_stats
STATS_SIZE = 1024  # more than that struct has, as it may grow
SIZE = HEAD.size + 8 + STATS_SIZE


class Garbage(Case):
    def own(self, fd):
        self.addCleanup(os.close, fd)
        return fd

    def pipe(self, mode=0o666):
        ear, button = map(self.own, os.pipe2(os.O_NONBLOCK))
        os.fchmod(ear, mode)
        return ear, button

    def memfd(self, contents):
        fd = self.own(os.memfd_create("vext-mr-cache"))
        os.write(fd, contents)
        fcntl.lockf(fd, fcntl.LOCK_EX)
        return fd

    def publish(self, doorbell, version=1, size=SIZE, sequence=0, inode=None, name=b"fake"):
        head = HEAD.pack(0x7461747374786576, version, size, 1, inode or os.fstat(doorbell).st_ino,
                         doorbell, 0, name, name)
        return self.memfd((head + struct.pack("=Q", sequence)).ljust(min(size, 4096), b"\0"))

    def when_rung(self, ear, action):
        thread = threading.Thread(target=lambda: select.select([ear], [], [], HANG) and action())
        thread.start()
        self.addCleanup(thread.join)

    def answer(self, file, sequence, stats=bytes(STATS_SIZE)):
        os.pwrite(file, stats, HEAD.size + 8)
        os.pwrite(file, struct.pack("=Q", sequence), HEAD.size)

    def states(self, status):
        report = self.json("stat", os.getpid(), "--timeout", "0.2", status=status)
        return [each["state"] for each in report["caches"]]

    def test_files_of_any_length_and_content(self):
        for length in 0, 7, SIZE - 1, SIZE, 1 << 16:
            self.memfd(random.Random(1).randbytes(length))
        self.assertEqual(self.states(1), ["unreadable"] * 5)

    def test_another_version(self):
        self.publish(self.pipe()[1], version=2)
        self.assertIn("version 2", self.vext("stat", os.getpid(), status=1))

    def test_a_file_that_says_it_is_too_short(self):
        file = self.publish(self.pipe()[1], size=HEAD.size + 8 + PDS_OFFSET)
        os.ftruncate(file, SIZE)
        self.assertIn("too short", self.vext("stat", os.getpid(), status=1))

    def report(self, ask, members):
        """On a file with these members, from pds on."""
        ear, button = self.pipe()
        file = self.publish(button)
        stats = struct.pack(f"={PDS_OFFSET}x{len(members)}Q", *members)
        self.when_rung(ear, lambda: self.answer(file, 2, stats))
        try:
            return ask("stat", os.getpid(), f"--timeout={HANG}")
        finally:
            self.doCleanups()

    def test_device_memory_is_in_the_text_only_while_there_is_some(self):
        keys = "device_bytes", "device_idle_bytes", "max_device_idle_bytes"
        for device, text in [([0, 0, 90], ""), ([30, 20, 90], "  device=30 device-idle=20/90"),
                             ([30, 20, 2**64 - 1], "  device=30 device-idle=20")]:
            [cache] = self.report(self.json, [4, 5, 6, *device])["caches"]
            self.assertEqual([cache[key] for key in keys], device)
            self.assertRegex(self.report(self.vext, [4, 5, 6, *device]), f" 6{text}\n$")

    def test_a_longer_file_with_the_largest_numbers_and_endless_names(self):
        for output in "--json", "--timeout=30":
            ear, button = self.pipe()
            file = self.publish(button, size=SIZE + 64, name=b"\n" * 256, sequence=2**64 - 2)
            self.when_rung(ear, lambda: self.answer(file, 0, b"\xff" * STATS_SIZE))
            text = self.vext("stat", os.getpid(), output)
            self.assertIn("unknown-15", text)
            self.assertIn("unknown-4294967295", text)
            self.assertEqual(text.count("\n"), 1 if output == "--json" else 5)
            self.doCleanups()

    def test_a_round_that_began_before_the_question_or_never_ends_is_no_answer(self):
        for before, after in (1, 2), (0, 3):
            ear, button = self.pipe()
            file = self.publish(button, sequence=before)
            self.when_rung(ear, lambda: self.answer(file, after))
            self.assertEqual(self.states(5), ["no-answer"])
            self.doCleanups()

    def test_a_file_that_shrinks_meanwhile(self):
        ear, button = self.pipe()
        file = self.publish(button)
        self.when_rung(ear, lambda: os.ftruncate(file, 0))
        self.assertEqual(self.states(5), ["no-answer"])

    def test_a_full_doorbell_does_not_block(self):
        _, button = self.pipe()
        os.write(button, bytes(1 << 21))
        self.publish(button)
        self.assertEqual(self.states(5), ["no-answer"])

    def test_nothing_but_a_real_doorbell_is_written_to(self):
        folder = self.folder()
        os.mkfifo(folder / "fifo")
        fifo = self.own(os.open(folder / "fifo", os.O_RDWR))
        file = self.own(os.open(folder / "file", os.O_CREAT | os.O_RDONLY))
        for fd in fifo, file:
            os.fchmod(fd, 0o666)
        near, far = (self.own(each.detach()) for each in socket.socketpair())
        private, other = self.pipe(0o600)[0], self.pipe()[0]
        for doorbell in fifo, file, near, private, self.own(os.open(folder, os.O_RDONLY)):
            self.publish(doorbell)
        for doorbell in other, -1, 2**31 - 1:
            self.publish(doorbell, inode=1)
        self.assertEqual(self.states(1), ["unreadable"] * 8)
        self.assertEqual(select.select([fifo, far, private, other], [], [], 0)[0], [])
        self.assertEqual(os.fstat(file).st_size, 0)

    def test_a_file_that_is_open_twice_is_one_cache(self):
        self.own(os.dup(self.publish(self.pipe()[1])))
        self.assertEqual(self.states(5), ["no-answer"])

    def test_a_file_that_is_not_locked_is_no_cache(self):
        fcntl.lockf(self.publish(self.pipe()[1]), fcntl.LOCK_UN)
        self.vext("stat", os.getpid(), status=3)


if __name__ == "__main__":
    unittest.main()
