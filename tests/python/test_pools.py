# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Pools and batches, with a Python registrar in place of a device."""
import errno
import gc
import itertools
import mmap
import os
import signal
import threading
import weakref

import pyverbs_ext as ext
from base import LOCAL_WRITE, PAGE, REMOTE_READ, TestCase, address, pages
from pyverbs_ext import Slice
from test_no_device import Registrar


class Base(TestCase):
    def setUp(self):
        self.registrar = Registrar()
        self.cache = self.open()
        self.memory = pages(count=4)

    def open(self, name=None):
        return self.own(ext.MRCache(None, name=name, registrar=self.registrar))

    def assert_nothing_is_held(self):
        self.cache.flush()
        self.assertFalse(self.registrar.live)
        self.memory.close()


class BatchTest(Base):
    def slices(self):
        return [Slice(self.memory, 8, offset=page * PAGE) for page in (0, 2, 3)]

    def test_each_slice_has_a_handle(self):
        with self.cache.get_many(iter(self.slices())) as batch:
            start = address(self.memory)
            self.assertEqual([(mr.addr - start, mr.sge().length, mr.lkey) for mr in batch],
                             [(0, 8, 1), (2 * PAGE, 8, 2), (3 * PAGE, 8, 3)])
            self.assertTrue(batch[1].is_current() and batch[1].revoke())
            self.assertRaises(BufferError, self.memory.close)
        self.assertTrue(batch.closed)
        with self.fails(errno.EBADF):
            batch[0].sge()
        batch.put()
        self.assertEqual(len(self.cache.get_many([])), 0)
        self.assert_nothing_is_held()

    def test_a_handle_outlives_a_dropped_batch(self):
        mr = self.cache.get_many(self.slices())[1]
        self.cache.flush()
        self.assertEqual(self.registrar.live, {mr.lkey})

    def test_closing_the_cache_releases_a_batch(self):
        batch = self.cache.get_many(self.slices())
        self.cache.close()
        self.assertEqual((batch.closed, self.registrar.live), (True, set()))
        self.memory.close()

    def test_a_failed_batch_holds_nothing(self):
        for last, error, text in [(Slice(b'ab', pd=9), errno.EINVAL, 'slice 3 of 4'),
                                  (Slice(b'ab', pd=-1), errno.EINVAL, 'pd'),
                                  (Slice(b'ab', 3), errno.EINVAL, 'outside'),
                                  (Slice(b'ab', access=LOCAL_WRITE), errno.EACCES, 'read-only'),
                                  (b'ab', errno.EINVAL, 'Slice')]:
            with self.subTest(last), self.fails(error, text):
                self.cache.get_many([*self.slices(), last])
        with self.fails(errno.EINVAL):
            self.cache.get_many(None)
        with self.fails(errno.ENOENT):
            self.cache.get_many([Slice(pages())], lookup=True)
        self.assert_nothing_is_held()

    def test_a_registrar_that_fails_part_way(self):
        self.registrar.before_reg = lambda: self.registrar.live and os.close(-1)
        with self.fails(errno.EBADF) as caught:
            self.cache.get_many(self.slices())
        self.assertIsInstance(caught.exception.__cause__, OSError)
        self.registrar.before_reg = lambda: signal.raise_signal(signal.SIGINT)
        self.assertRaises(KeyboardInterrupt, self.cache.get_many, self.slices())
        self.assert_nothing_is_held()


class PoolTest(Base):
    def test_shared_memory_hits(self):
        shared = mmap.mmap(-1, 4 * PAGE)
        with self.cache.add_pool(shared, access=REMOTE_READ, offset=PAGE) as pool:
            self.assertEqual((pool.addr, pool.length), (address(shared) + PAGE, 3 * PAGE))
            with self.cache.get_many([Slice(shared, 8, offset=PAGE),
                                      Slice(shared, 8, REMOTE_READ, 2 * PAGE)], cover=True) as mrs:
                self.assertEqual([mr.lkey for mr in mrs], [1, 1])
            stats = self.cache.query()
            self.assertEqual((stats.hits, stats.pds, stats.pools, stats.pool_bytes),
                             (2, 1, 1, 3 * PAGE))
        self.assertEqual((pool.closed, self.registrar.live), (True, set()))

    def test_the_buffer_stays_in_place_until_the_pool_has_gone(self):
        buffer = bytearray(64)
        pool = self.cache.add_pool(buffer)
        with self.cache.get(pool.addr, 8), self.fails(errno.EBUSY):
            pool.close()
        self.assertFalse(pool.closed)
        self.assertRaises(BufferError, buffer.append, 0)
        pool.close()
        buffer.append(0)

    def test_a_dropped_pool_lasts_as_long_as_its_cache(self):
        cache, buffer = ext.MRCache(None, registrar=self.registrar), pages()
        cache.add_pool(buffer)
        alive = weakref.ref(buffer)
        del buffer
        gc.collect()
        self.assertEqual((cache.query().pools, alive() is None), (1, False))
        del cache
        self.assertEqual((self.registrar.live, alive()), (set(), None))

    def test_closing_the_cache_ends_pools_that_have_handles(self):
        buffers = [pages() for _ in range(20)]
        pools = [self.cache.add_pool(each) for each in buffers]
        batch = self.cache.get_many(map(Slice, buffers))
        self.cache.close()
        self.assertTrue(all(each.closed for each in itertools.chain(pools, batch)))
        self.assertFalse(self.registrar.live)
        for each in buffers:
            each.close()

    def test_a_failed_add_keeps_nothing(self):
        with self.cache.add_pool(self.memory, PAGE), self.fails(errno.EEXIST, 'pool'):
            self.cache.add_pool(self.memory)
        self.registrar.before_reg = lambda: os.close(-1)
        with self.fails(errno.EBADF) as caught:
            self.cache.add_pool(self.memory)
        self.assertIsInstance(caught.exception.__cause__, OSError)
        with self.fails(errno.EACCES):
            self.cache.add_pool(b'ab', access=LOCAL_WRITE)
        self.assert_nothing_is_held()

    def test_ctrl_c_during_an_add_keeps_nothing(self):
        # The registrar's thread has signals blocked, so this one arrives when the add is done.
        self.registrar.before_reg = lambda: signal.pthread_kill(threading.main_thread().ident,
                                                                signal.SIGINT)
        self.assertRaises(KeyboardInterrupt, self.cache.add_pool, self.memory)
        self.assertEqual((self.registrar.made, self.cache.query().pools), (1, 0))
        self.assert_nothing_is_held()

    def test_an_interrupt_at_any_line_keeps_nothing(self):
        def check():
            self.cache.flush()
            self.assertFalse(self.registrar.live)

        for acquire in (lambda: self.cache.add_pool(self.memory),
                        lambda: self.cache.get(self.memory),
                        lambda: self.cache.get_many([Slice(self.memory)] * 2)):
            self.interrupt_each_line(acquire, check).close()
        self.assert_nothing_is_held()

    def test_the_pieces_of_a_pool(self):
        class Small(Registrar):
            def reg(self, addr, length, access):
                if length > PAGE:
                    raise OSError(errno.EINVAL, 'too large')
                return super().reg(addr, length, access)

        cache = self.own(ext.MRCache(None, registrar=Small()))
        pool = cache.add_pool(self.memory, access=REMOTE_READ)
        with cache.get_pieces(pool) as pieces:
            self.assertEqual([(mr.addr - pool.addr, mr.length, mr.access) for mr in pieces],
                             [(page * PAGE, PAGE, REMOTE_READ) for page in range(4)])
            self.assertEqual(len({mr.rkey for mr in pieces}), 4)
            with self.fails(errno.EBUSY, 'put them first'):
                pool.close()
        for call in (lambda: cache.get_pieces(pool, pd=1), lambda: cache.get_pieces(None),
                     lambda: self.cache.get_pieces(pool)):
            with self.fails(errno.EINVAL):
                call()
        self.interrupt_each_line(lambda: cache.get_pieces(pool), lambda: None).close()
        pool.close()
        with self.fails(errno.EBADF):
            cache.get_pieces(pool)

    def test_a_named_cache_that_stays_open_keeps_no_pool_without_its_buffer(self):
        one, two = self.open('a'), self.open('a')
        pool = one.add_pool(self.memory)
        with two.get(pool.addr, 8), self.fails(errno.EBUSY):
            one.close()
        self.assertRaises(BufferError, self.memory.close)
        one.close()
        self.assertEqual(two.query().pools, 0)
        self.assert_nothing_is_held()

    def test_a_child_can_close_what_it_inherits(self):
        pool, batch = self.cache.add_pool(self.memory), self.cache.get_many([Slice(self.memory)])
        child = os.fork()
        if not child:
            try:
                with self.fails(errno.ESTALE):
                    self.cache.get_many([Slice(self.memory)])
                for each in pool, batch, self.memory, self.cache:
                    each.close()
                os._exit(0)
            finally:
                os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_a_registrar_that_cannot_tell_pds_apart(self):
        with self.fails(errno.EINVAL, 'reg_on'):
            self.cache.add_pd(None)
        with self.fails(errno.EINVAL):
            self.cache.remove_pd(0)
