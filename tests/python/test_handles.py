# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the compiled module answers for: its ranges, its references, threads and interrupts."""
import ctypes
import errno
import gc
import os
import signal
import subprocess
import sys
import threading
import weakref

import numpy

import pyverbs_ext as ext
from base import LOCAL_WRITE, REMOTE_READ, TestCase, address, pages
from test_no_device import Registrar, until


class HandleTest(TestCase):
    def setUp(self):
        self.registrar, self.memory = Registrar(), pages()
        self.cache = self.own(ext.MRCache(None, registrar=self.registrar))

    def test_the_edges_of_a_range(self):
        view, top = memoryview(self.memory)[8:72], 2**64 - 1
        start = address(self.memory) + 8
        for memory, length, offset, expected in [
                (view, None, 63, (start + 63, 1)), (view, 64, 0, (start, 64)),
                (view, numpy.int8(1), numpy.int8(1), (start + 1, 1)),
                (start, 1, 64, (start + 64, 1)), (numpy.uint64(start), 1, True, (start + 1, 1))]:
            with self.cache.get(memory, length, offset=offset) as mr:
                self.assertEqual((mr.addr, mr.length), expected)
        for memory, length, offset in [
                (view, None, 64), (view, 65, 0), (view, 0, 0), (view, 64, 1), (view, top, 1),
                (view, 1, top), (view, 1, top + 1), (view, 1, -1), (view, 1, None), (view, -1, 0),
                (view[::-1], None, 0), (top - 64, 65, 0), (top + 1, 1, 0), (None, 1, 0)]:
            with self.subTest(length=length, offset=offset), self.fails(errno.EINVAL):
                self.cache.get(memory, length, offset=offset)

    def test_unusual_buffers(self):
        for memory, size in ((ctypes.c_int(), 4), (numpy.zeros(()), 8),
                             (numpy.zeros(8, 'datetime64[s]'), 64)):
            with self.cache.get(memory, access=LOCAL_WRITE) as mr:
                self.assertEqual(mr.as_mr().read(mr.length, 0), bytes(size))

    def test_no_reference_is_left_behind(self):
        watched = self.memory, self.cache, self.cache._core, ext.CachedMR
        before = list(map(sys.getrefcount, watched))
        for length in None, numpy.int8(8):
            self.cache.get(self.memory, length)
            self.cache.get(self.memory, length).put()
            self.cache.get(self.memory, length).revoke()
            self.cache.get_many([ext.Slice(self.memory, length)]).put()
            self.assertRaises(ext.ExtError, self.cache.get, self.memory, length, REMOTE_READ,
                              lookup=True)
        self.assertEqual(list(map(sys.getrefcount, watched)), before)

    def test_a_handle_is_referred_to_weakly_but_not_copied(self):
        mr = self.cache.get(self.memory)
        self.assertIs(weakref.ref(mr)(), mr)
        self.assertRaises(TypeError, mr.__reduce_ex__, 4)

    def test_a_registrar_may_not_get_or_put(self):
        held = self.cache.get_many([ext.Slice(self.memory)])
        for self.registrar.before_reg in (held.put, held[0].put, held[0].revoke, held[0].is_current,
                                          lambda: self.cache.get(self.memory)):
            with self.fails(errno.EDEADLK):
                self.cache.get(pages())
        self.assertFalse(held.closed)

    def test_a_handle_that_is_dropped_inside_a_registrar_is_put_later(self):
        buffer = pages()
        held, alive = [self.cache.get(buffer)], weakref.ref(buffer)
        del buffer
        self.registrar.before_reg = held.clear
        self.cache.get(self.memory).put()
        until(lambda: alive() is None)
        self.cache.flush()
        self.assertFalse(self.registrar.live)

    def test_close_waits_for_a_put(self):
        entered, go = threading.Event(), threading.Event()
        mr = self.cache.get(self.memory)
        self.registrar.before_dereg = lambda: (entered.set(), go.wait())
        threads = [threading.Thread(target=mr.revoke), threading.Thread(target=self.cache.close)]
        threads[0].start()
        entered.wait()
        threads[1].start()
        until(lambda: self.cache._core.closing)
        self.assertRaises(BufferError, self.memory.close)
        self.assertFalse(self.cache.closed)
        go.set()
        for thread in threads:
            thread.join()
        self.assertEqual((self.cache.closed, self.registrar.live), (True, set()))

    def test_threads_put_while_the_cache_closes(self):
        buffers = [pages() for _ in range(200)]
        mrs = [self.cache.get(each) for each in buffers]
        # Each put now deregisters, and so gives the others a turn.
        for each in buffers:
            self.cache.invalidate(each)
        threads = [threading.Thread(target=lambda order: [mr.put() for mr in order], args=[order])
                   for order in (mrs, mrs[::-1])]
        for thread in threads:
            thread.start()
        self.cache.close()
        self.assertFalse(self.registrar.live)
        for each in buffers:
            each.close()
        for thread in threads:
            thread.join()

    def test_exit_while_a_daemon_threads_put_frees_its_buffer(self):
        result = subprocess.run([sys.executable, '-Bc', '''if 1:
            from test_no_device import *
            class Buffer(bytearray):
                def __del__(self):
                    freeing.set()
                    until(lambda: False)
            class Lingerer:
                def __del__(self, sleep=time.sleep):
                    sleep(0.05)
            freeing, cache = threading.Event(), ext.MRCache(None, registrar=Registrar())
            threading.Thread(target=cache.get(Buffer(8)).put, daemon=True).start()
            freeing.wait()
            # Python ends the thread when it wakes, while this keeps the process.
            sys.lingerer = Lingerer()
            '''], cwd=os.path.dirname(__file__), capture_output=True, text=True)
        self.assertEqual((result.returncode, result.stderr), (0, ''))

    def test_an_interrupt_at_any_point_loses_no_hold(self):
        def interrupt(*_):
            raise KeyboardInterrupt

        self.addCleanup(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, interrupt))
        # A finalizer of some other test's garbage would swallow the interrupt.
        gc.disable()
        self.addCleanup(gc.enable)
        slices = [ext.Slice(self.memory), ext.Slice(address(self.memory), 8)]
        self.cache.get(self.memory).put()
        for microseconds in range(1, 300):
            with self.assertRaises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, microseconds / 1e6)
                while True:
                    with self.cache.get(self.memory), self.cache.get_many(slices):
                        pass
        gc.collect()
        self.cache.flush()
        self.assertFalse(self.registrar.live)
        self.memory.close()
