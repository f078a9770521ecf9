# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What needs no device: a Python registrar stands in for one."""
import asyncio
import copy
import ctypes
import errno
import gc
import mmap
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import types
import weakref
from unittest import mock

import numpy
from pyverbs.device import Context
from pyverbs.pd import PD

import pyverbs_ext as ext
from base import LOCAL_WRITE, PAGE, REMOTE_READ, TestCase, address, pages, remap
from pyverbs_ext import _native


class Registrar:
    def __init__(self):
        self.live, self.made = set(), 0
        self.before_reg = self.before_dereg = lambda: None

    def reg(self, addr, length, access):
        self.before_reg()
        self.made += 1
        self.live.add(self.made)
        return types.SimpleNamespace(lkey=self.made, rkey=self.made + 1000)

    def dereg(self, made):
        self.before_dereg()
        self.live.remove(made.lkey)


def until(condition):
    deadline = time.monotonic() + 60  # only a hang would take so long
    while not condition():
        assert time.monotonic() < deadline, 'the condition never came true'
        time.sleep(0.001)


class CacheTest(TestCase):
    def setUp(self):
        self.registrar = Registrar()
        self.cache = self.own(ext.MRCache(None, registrar=self.registrar))
        self.memory = pages(count=2)

    def test_hit_remap_invalidate_flush(self):
        with self.fails(errno.ENOENT):
            self.cache.get(self.memory, lookup=True)
        self.cache.get(self.memory).put()
        with self.cache.get(self.memory, 8, offset=4) as mr:
            start, sge = address(self.memory), mr.sge(2)
            self.assertEqual((sge.addr, sge.length, sge.lkey), (start + 6, 6, 1))
            self.assertEqual((mr.rkey, mr.registration.lkey), (1001, 1))
            self.assertEqual(mr.covered, range(start, start + 2 * PAGE))
            self.assertTrue(mr.is_current())
            remap(self.memory)
            self.assertFalse(mr.is_current())
        with self.fails(errno.EBADF):
            mr.sge()
        self.cache.get(self.memory).put()
        self.cache.invalidate(self.memory)
        self.cache.flush()
        stats = self.cache.query()
        self.assertEqual((stats.hits, stats.misses, stats.pinned_bytes), (1, 2, 0))
        self.assertEqual(sorted(filter(None, stats.invalidations_by_reason.values())), [1, 1])
        self.assertFalse(self.registrar.live)

    def test_evict_takes_only_what_is_idle(self):
        with self.cache.get(self.memory) as mr:
            self.cache.evict(self.memory)
            self.assertTrue(mr.is_current())
        self.assertEqual(self.registrar.live, {1})
        self.cache.evict(self.memory, 8, offset=PAGE)
        self.assertFalse(self.registrar.live)

    def test_merges_and_wasted_evictions_are_counted(self):
        for length in PAGE, 2 * PAGE:
            self.cache.get(self.memory, length).put()
        stats = self.cache.query()
        self.assertEqual((stats.merges, stats.wasted_evictions), (1, 0))
        spread = pages(count=8)
        with ext.MRCache(None, registrar=Registrar(), max_regions=1, max_bytes=1 << 20) as cache:
            for page in 6, 3, 0:
                cache.get(spread, 8, offset=page * PAGE).put()
            stats = cache.query()
        self.assertEqual((stats.merges, stats.wasted_evictions, stats.memlock_limit), (0, 2, 0))

    def test_errors_have_the_librarys_sentences(self):
        for call in (lambda: self.cache.get(self.memory, lookup=True),
                     lambda: self.cache.get_many([ext.Slice(self.memory)], lookup=True)):
            with self.fails(errno.ENOENT, r'nothing cached[^:]* \(ENOENT\)$') as caught:
                call()
        self.assertIn('nothing cached', ext.last_error())
        copied = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual((str(copied), copied.errno), (str(caught.exception), errno.ENOENT))

        self.registrar.before_reg = mock.Mock(side_effect=OSError(errno.EFAULT, 'no'))
        read_only = mmap.mmap(-1, PAGE, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
        with self.fails(errno.EFAULT, '4 KiB.*read-only, so ask for no right to write'):
            self.cache.get(numpy.frombuffer(read_only).ctypes.data, PAGE, LOCAL_WRITE)

    def test_exclusive(self):
        with self.cache.get(self.memory, exclusive=True) as one, self.cache.get(self.memory) as two:
            self.assertNotEqual(one.lkey, two.lkey)

    def test_cover_and_revoke(self):
        whole = self.cache.get(self.memory, access=REMOTE_READ, cover=True)
        part = self.cache.get(self.memory, 8, REMOTE_READ, cover=True)
        self.assertEqual(part.rkey, whole.rkey)
        self.assertEqual((part.revoke(), whole.revoke()), (False, True))
        with self.fails(errno.EBADF):
            whole.revoke()

    def test_a_remote_key_is_kept_only_if_that_is_asked_for(self):
        for keep_keys, cover in (False, False), (False, True), (True, False):
            with ext.MRCache(None, registrar=self.registrar, keep_keys=keep_keys) as cache:
                cache.get(self.memory, access=REMOTE_READ, cover=cover).put()
                self.assertEqual(bool(self.registrar.live), keep_keys or cover)
                self.assertEqual(cache.query().keep_keys, keep_keys)

    def test_attributes(self):
        with ext.MRCache(None, name='a', registrar=self.registrar, max_bytes=PAGE, max_regions=3,
                         ordered_unmaps=True):
            with self.fails(errno.EEXIST):
                ext.MRCache(None, name='a', registrar=Registrar(), ordered_unmaps=True)
            with ext.MRCache(None, name='a', registrar=self.registrar, ordered_unmaps=True) as b:
                b.get(self.memory).put()
                stats = b.query()
        self.assertEqual((stats.max_bytes, stats.max_regions, stats.ordered_unmaps), (PAGE, 3, 1))
        self.assertEqual(stats.bypasses_by_reason['limit'], 1)

    def test_kinds_of_buffer(self):
        array = numpy.zeros((4, 4), order='F')
        for buffer in array, array.T, array.tobytes(), bytearray(128):
            with self.cache.get(buffer) as mr:
                self.assertEqual((mr.length, ctypes.string_at(mr.addr, 128)), (128, bytes(128)))
        start = array.ctypes.data
        for pointer in start, numpy.uint64(start), ctypes.c_void_p(start):
            self.assertEqual(self.cache.get(pointer, 8).addr, start)

    def test_an_array_may_have_its_dimensions_in_any_order(self):
        whole = numpy.zeros((4, 1, 5, 6))
        with self.cache.get(whole.transpose(2, 0, 1, 3)) as mr:
            self.assertEqual((mr.addr, mr.length), (whole.ctypes.data, whole.nbytes))
        overlapping = numpy.lib.stride_tricks.as_strided(whole, (2, 2, 2), (8, 8, 32))
        for array in whole.transpose(2, 0, 1, 3)[1:], whole[..., ::-1], overlapping:
            with self.fails(errno.EINVAL, 'not contiguous'):
                self.cache.get(array)

    def test_objects_and_masks_are_refused(self):
        for array in (numpy.zeros(4, object), numpy.zeros((), object), numpy.zeros(4, 'i4,O'),
                      numpy.zeros(4, 'M8[s],O'), (ctypes.py_object * 4)()):
            with self.subTest(array), self.fails(errno.EINVAL, 'Python objects'):
                self.cache.get(array, access=LOCAL_WRITE)
        masked = numpy.ma.array([1, 2], mask=[0, 1])
        with self.fails(errno.EINVAL, 'masked'):
            self.cache.get(masked)
        for array in masked.data, numpy.zeros(2, [('Odd', 'i8')]):
            self.assertEqual(self.cache.get(array).length, 16)

    def test_bad_input(self):
        for arguments in [(numpy.zeros(8)[::2],), (b'',), ('text',), (4096,), (-1, 1), (1, 1 << 64),
                          (b'ab', 3), (b'ab', 1, 1 << 32), (b'ab', 1.0)]:
            with self.subTest(arguments), self.fails(errno.EINVAL):
                self.cache.get(*arguments)
        with self.fails(errno.EACCES, 'read-only'):
            self.cache.get(b'ab', access=LOCAL_WRITE)
        for pd in None, 'pd':
            with self.fails(errno.EINVAL, 'PD'):
                ext.MRCache(pd)
        with self.fails(errno.EBADF):
            ext.MRCache(PD.__new__(PD))
        self.assertRaises(TypeError, copy.copy, self.cache)

    def test_an_unknown_layout_is_refused(self):
        for kind, use in (PD, ext.MRCache), (Context, ext.get_ext_list):
            stranger = kind.__new__(kind)
            member = ctypes.c_void_p.from_address(id(stranger) + kind.__base__.__basicsize__)
            for wild in 8, address(self.memory):
                member.value = wild
                try:
                    with self.fails(errno.EOPNOTSUPP, 'layout'):
                        use(stranger)
                finally:
                    member.value = None

    def test_a_context_that_closes_while_it_is_verified(self):
        context = Context.__new__(Context)
        member = ctypes.c_void_p.from_address(id(context) + Context.__base__.__basicsize__)

        def close(_address):
            member.value = None
            return b'rxe0', 3

        member.value = address(self.memory)
        try:
            with mock.patch.object(_native, 'read_context', close), self.fails(errno.EBADF):
                ext.get_ext_list(context)
        finally:
            member.value = None

    def test_a_buffer_lives_while_held_and_no_longer(self):
        for release in ext.CachedMR.put, ext.CachedMR.revoke, lambda _: self.cache.close():
            buffer = pages()
            alive, mr = weakref.ref(buffer), self.cache.get(buffer)
            self.assertRaises(BufferError, buffer.close)
            del buffer
            self.assertIsNotNone(alive())
            release(mr)
            self.assertIsNone(alive())

    def test_a_cycle_is_collected(self):
        buffer = type('Buffer', (bytearray,), {})(64)
        buffer.mr = ext.MRCache(None, registrar=self.registrar).get(buffer)
        self.assertTrue(self.registrar.live)
        del buffer
        gc.collect()
        self.assertFalse(self.registrar.live)

    def test_is_registering(self):
        seen = []
        self.registrar.before_reg = lambda: seen.append(ext.is_registering())
        self.cache.get(self.memory).put()
        self.assertEqual((seen, ext.is_registering()), ([True], False))

    def test_registrar_failures(self):
        self.registrar.before_reg = lambda: os.close(-1)
        with self.fails(errno.EBADF) as caught:
            self.cache.get(self.memory)
        self.assertIsInstance(caught.exception.__cause__, OSError)
        for self.registrar.before_reg in self.cache.flush, self.cache.close:
            with self.fails(errno.EDEADLK):
                self.cache.get(self.memory)
        self.registrar.before_reg = lambda: signal.raise_signal(signal.SIGINT)
        self.assertRaises(KeyboardInterrupt, self.cache.get, self.memory)
        self.memory.close()

    def fail_one_dereg(self, kind):
        def fail():
            self.registrar.before_dereg = lambda: None
            raise kind()
        self.registrar.before_dereg = fail

    def test_a_failed_dereg_leaves_nothing_for_a_later_call(self):
        def use():
            buffer = pages()
            mr = self.cache.get(buffer)
            self.fail_one_dereg(ValueError)
            with self.fails(errno.EIO):
                mr.revoke()
            return weakref.ref(buffer)

        alive = use()
        gc.collect()
        self.assertIsNone(alive())
        with self.fails(errno.ENOENT) as caught:
            self.cache.get(self.memory, lookup=True)
        self.assertIsNone(caught.exception.__cause__)

    def test_an_interrupt_in_dereg_is_raised_by_its_own_call(self):
        for release in ext.CachedMR.revoke, lambda _: self.cache.close():
            mr = self.cache.get(self.memory)
            self.fail_one_dereg(KeyboardInterrupt)
            self.assertRaises(KeyboardInterrupt, release, mr)

    def test_collection_on_the_caches_own_thread(self):
        gc.disable()
        self.addCleanup(gc.enable)
        cycle = [ext.MRCache(None, registrar=self.registrar)]
        cycle.append(cycle)
        kept = pages()
        cycle[0].get(self.memory).put()
        cycle[0].get(kept).put()
        del cycle
        self.registrar.before_dereg = gc.collect
        remap(self.memory)
        until(lambda: not self.registrar.live)

    def test_close_waits_for_a_get_and_a_child_does_not(self):
        entered, go = threading.Event(), threading.Event()
        held = self.cache.get(pages())
        self.registrar.before_reg = lambda: (entered.set(), go.wait())
        threads = [threading.Thread(target=self.cache.get, args=[self.memory]),
                   threading.Thread(target=self.cache.close)]
        threads[0].start()
        entered.wait()
        child = os.fork()
        if not child:
            try:
                with self.fails(errno.ESTALE):
                    self.cache.get(self.memory)
                held.put()
                self.cache.close()
                os._exit(0)
            finally:
                os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        threads[1].start()
        until(lambda: self.cache._core.closing)
        self.assertFalse(self.cache.closed)
        go.set()
        for thread in threads:
            thread.join()
        self.assertEqual((self.registrar.made, self.registrar.live), (2, set()))

    def test_exit_with_a_busy_daemon_thread(self):
        result = subprocess.run([sys.executable, '-Bc', '''if 1:
            import atexit
            atexit.register(lambda: print(registrar.live))
            from test_no_device import *
            registrar = Registrar()
            cache = ext.MRCache(None, registrar=registrar)
            held = cache.get(pages())
            def churn():
                try:
                    while True:
                        cache.get(pages()).put()
                except ext.UsageError:
                    pass
            threading.Thread(target=churn, daemon=True).start()
            until(lambda: registrar.made > 100)
            '''], cwd=os.path.dirname(__file__), capture_output=True, text=True)
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, 'set()\n', ''))

    def test_an_interrupt_at_exit_leaves_no_cache_open(self):
        result = subprocess.run([sys.executable, '-Bc', '''if 1:
            import atexit
            atexit.register(lambda: print([cache.closed for cache in caches]))
            from test_no_device import *
            registrar = Registrar()
            registrar.before_dereg = lambda: signal.raise_signal(signal.SIGINT)
            caches = [ext.MRCache(None, registrar=registrar) for _ in range(2)]
            held = [cache.get(pages()) for cache in caches]
            '''], cwd=os.path.dirname(__file__), capture_output=True, text=True)
        self.assertEqual(result.stdout, '[True, True]\n')
        self.assertIn('KeyboardInterrupt', result.stderr)


class ChannelTest(TestCase):
    def setUp(self):
        self.channel, self.memory = self.own(ext.Channel()), pages()

    def test_asyncio_hears_of_an_unmap(self):
        async def wait():
            ready = asyncio.Event()
            asyncio.get_running_loop().add_reader(self.channel, ready.set)
            self.memory.close()
            await ready.wait()

        watches = [self.channel.watch(self.memory, cookie=n) for n in range(130)]
        self.assertTrue(self.channel.check())
        asyncio.run(wait())
        self.assertFalse(self.channel.check())
        self.assertEqual(sorted(event[:3] for event in self.channel.read_events()),
                         [(n, watches[0].addr, PAGE) for n in range(130)])
        self.assertTrue(self.channel.settle())
        # Python's own unmaps in the same mapping make it differ for a moment.
        until(lambda: self.channel.generation == self.channel.seen_generation)
        self.channel.close()
        self.assertTrue(watches[0].closed)
        with self.fails(errno.EBADF):
            self.channel.fileno()

    def test_confirm_finds_a_change_that_has_no_event(self):
        libc, start, shm_remap = ctypes.CDLL(None), address(self.memory), 0o40000
        libc.shmat.restype = ctypes.c_void_p
        with self.channel.watch(self.memory, cookie=7):
            self.assertTrue(self.channel.confirm(self.memory))
            self.assertEqual(self.channel.read_events(), [])
            segment = libc.shmget(0, ctypes.c_size_t(PAGE), 0o600)
            self.addCleanup(libc.shmctl, segment, 0, None)
            self.assertEqual(libc.shmat(segment, ctypes.c_void_p(start), shm_remap), start)
            self.assertTrue(self.channel.confirm(self.memory, 8, offset=8))
            self.assertNotEqual(self.channel.generation, self.channel.seen_generation)
            self.assertEqual([event.cookie for event in self.channel.read_events()], [7])

    def test_a_refusal_has_a_reason(self):
        if self.channel.monitor != 'userfaultfd':
            self.skipTest('Only userfaultfd refuses shared memory')
        ext.probe_monitor('userfaultfd')
        with self.fails(errno.EMEDIUMTYPE) as caught:
            self.channel.watch(mmap.mmap(-1, PAGE))
        self.assertIn('kind', caught.exception.reason)
        self.assertIn('without the module', str(caught.exception))

    def test_a_pin_that_changes_pages_is_made_again(self):
        pins, undone = [], []

        def pin():
            if not pins:
                remap(self.memory)
            pins.append(len(pins))
            return pins[-1]

        watch = self.channel.watch_pinned(self.memory, pin=pin, unpin=undone.append)
        self.assertEqual((watch.pin, undone), (1, [0]))

    def test_a_pin_that_fails_gives_its_error(self):
        with self.fails(errno.EBADF) as caught:
            self.channel.watch_pinned(self.memory, pin=lambda: os.close(-1), unpin=self.fail)
        self.assertIsInstance(caught.exception.__cause__, OSError)

    def test_a_pin_lives_as_long_as_its_watch(self):
        watch = self.channel.watch_pinned(self.memory, pin=pages, unpin=self.fail)
        alive = weakref.ref(watch.pin)
        del watch
        self.assertIsNone(alive())

    def test_an_unknown_monitor(self):
        with self.fails(errno.EINVAL, 'no monitor'):
            ext.probe_monitor('other')


class ExtensionTest(TestCase):
    def test_a_python_without_the_gil_is_refused(self):
        program = 'import sys; sys._is_gil_enabled = lambda: False; import pyverbs_ext'
        result = subprocess.run([sys.executable, '-Bc', program], capture_output=True, text=True)
        self.assertIn('ImportError: pyverbs_ext needs the GIL', result.stderr)

    def test_listing_and_look_up(self):
        self.assertIn('vext-mr-cache', [each.name for each in ext.get_ext_list()])
        self.assertEqual(ext.get_ext_failures(), [])
        self.assertEqual(ext.get_ext_op(None, 'vext-mr-cache').version, 1)
        self.assertFalse(ext.have_ext_ops(None, 'no-such'))
        for name, error in ('no-such', errno.EOPNOTSUPP), ('bad', errno.EINVAL):
            with self.fails(error):
                ext.get_ext_op(None, name)
        with self.fails(errno.ENODEV):
            ext.get_ext_list('no such device')
