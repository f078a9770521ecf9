# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A cache with added PDs, which are real. A PD with an MR left cannot be closed."""
import errno
import itertools
import weakref

from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD

import pyverbs_ext as ext
from base import DeviceTestCase, pages


class SeveralPDsTest(DeviceTestCase):
    def test_every_order_of_close(self):
        for order in itertools.permutations(['ctx', 'pd', 'cache', 'batch']):
            ctx, cache, memory = Context(name=self.dev), ext.MRCache(self.pd), pages()
            pd = PD(ctx)
            index = cache.add_pd(pd)
            cache.add_pool(memory)
            batch = cache.get_many([ext.Slice(memory), ext.Slice(memory, pd=index)])
            things = {'ctx': ctx, 'pd': pd, 'cache': cache, 'batch': batch}
            for name in order:
                things[name].close()
                self.assertTrue(batch.closed)
                self.assertTrue(name == 'batch' or cache.closed)
            memory.close()

    def test_an_interrupted_add_pd_adds_none(self):
        cache, pd = ext.MRCache(self.pd), PD(self.ctx)
        self.interrupt_each_line(lambda: cache.add_pd(pd),
                                 lambda: self.assertEqual(cache.query().pds, 1))

    def test_a_pd_is_kept_until_its_last_remove(self):
        cache, pd = ext.MRCache(self.pd), PD(self.ctx)
        self.assertEqual([cache.add_pd(each) for each in (pd, self.pd, pd)], [1, 0, 1])
        alive = weakref.ref(pd)
        del pd
        with cache.get(pages(), pd=1):
            cache.remove_pd(1)
            with self.fails(errno.EBUSY):
                cache.remove_pd(1)
        self.assertEqual((cache.query().pds, alive() is None), (2, False))
        pd = alive()
        cache.remove_pd(1)
        pd.close()
        self.assertEqual(cache.query().pds, 1)
        del pd
        self.assertIsNone(alive())
        with self.fails(errno.EINVAL):
            cache.remove_pd(1)
        with self.fails(errno.EINVAL, 'PD'):
            cache.add_pd('pd')

    def test_a_pd_cannot_close_under_another_user_of_a_named_cache(self):
        one, two, pd = ext.MRCache(self.pd, name='a'), ext.MRCache(self.pd, name='a'), PD(self.ctx)
        with two.get(pages(), pd=one.add_pd(pd)), self.fails(errno.EBUSY):
            pd.close()
        pd.close()
        self.assertEqual((one.closed, two.query().pds), (True, 1))

    def test_a_registrar_is_told_the_pd(self):
        seen, second, refused = [], PD(self.ctx), PD(self.ctx)

        class Registrar:
            def reg_on(self, pd, addr, length, access):
                if pd is refused:
                    raise OSError(errno.EPERM, 'refused')
                seen.append(pd)
                return MR(pd, length, access, address=addr)

            def dereg(self, mr):
                mr.close()

        with ext.MRCache(self.pd, registrar=Registrar()) as cache:
            cache.add_pool(pages())
            cache.add_pd(second)
            self.assertEqual(list(map(id, seen)), [id(self.pd), id(second)])
            with self.fails(errno.EPERM):
                cache.add_pd(refused)
            refused.close()
            self.assertEqual(cache.query().pds, 2)
