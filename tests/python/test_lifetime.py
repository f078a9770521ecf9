# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Orders of close and of collection, with a real PD. A PD with an MR left cannot be closed."""
import errno
import gc
import itertools
import threading
import weakref

from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD

import pyverbs_ext as ext
from base import DeviceTestCase, pages


class LifetimeTest(DeviceTestCase):
    def build(self):
        ctx = Context(name=self.dev)
        pd = PD(ctx)
        cache = ext.MRCache(pd)
        return {'ctx': ctx, 'pd': pd, 'cache': cache, 'mr': cache.get(pages())}

    def test_every_order_of_close(self):
        for order in itertools.permutations(['ctx', 'pd', 'cache', 'mr']):
            things = self.build()
            for name in order:
                things[name].close()
                self.assertTrue(things['mr'].closed)
                self.assertTrue(name == 'mr' or things['cache'].closed)

    def test_every_order_of_collection(self):
        for order in itertools.permutations(['ctx', 'pd', 'cache', 'mr']):
            things = self.build()
            ctx = weakref.ref(things['ctx'])
            for name in order:
                del things[name]
            self.assertIsNone(ctx())

    def test_a_cycle(self):
        things = self.build()
        things['self'], ctx = things, weakref.ref(things['ctx'])
        del things
        gc.collect()
        self.assertIsNone(ctx())

    def test_the_pd_closes_a_channels_registrations(self):
        with ext.Channel() as channel:
            if channel.monitor == 'none':
                self.skipTest('No monitor')
            memory = pages()
            mr = channel.reg_mr(self.pd, memory)
            self.pd.close()
            self.assertTrue(mr.closed)
            with self.fails(errno.EBADF):
                channel.reg_mr(self.pd, memory)
            memory.close()

    def test_the_context_closes_under_gets(self):
        cache, started, errors = ext.MRCache(self.pd), threading.Barrier(3), []

        def churn():
            started.wait()
            try:
                while True:
                    cache.get(pages()).put()
            except ext.UsageError as error:
                errors.append(error.errno)

        threads = [threading.Thread(target=churn) for _ in range(2)]
        for thread in threads:
            thread.start()
        started.wait()
        while sum(cache.query()[:3]) < 10:
            pass
        self.ctx.close()
        for thread in threads:
            thread.join()
        self.assertEqual(errors, [errno.EBADF] * 2)

    def test_a_refused_close_is_not_forgotten(self):
        test = self

        class Registrar:
            def reg(self, addr, length, access):
                for _ in range(2):
                    with test.fails(errno.EDEADLK):
                        test.ctx.close()
                return MR(test.pd, length, access, address=addr)

            def dereg(self, mr):
                mr.close()

        caches = [ext.MRCache(self.pd, registrar=Registrar()), ext.MRCache(self.pd)]
        mr = caches[0].get(pages())
        self.assertEqual(mr.lkey, mr.registration.lkey)
        self.ctx.close()
        self.assertEqual([cache.closed for cache in caches], [True, True])

    def test_look_up_on_a_device(self):
        self.assertEqual(ext.get_ext_op(self.ctx, 'vext-mr-cache'),
                         ext.get_device_ext_ops(self.dev, 'vext-mr-cache'))
        self.assertIn('vext-mmu-notify', [each.name for each in ext.get_ext_list(self.ctx)])
        self.ctx.close()
        with self.fails(errno.EBADF):
            ext.get_ext_op(self.ctx, 'vext-mr-cache')
