# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Tasks that are cancelled: with a remote key, and with a receive posted."""
import asyncio
import gc
import pathlib
import re
import threading

from pyverbs.mr import MR
from pyverbs.qp import QPAttr
from pyverbs.wr import RecvWR, SendWR

import base
import test_traffic
from base import LOCAL_WRITE, PAGE, REMOTE_WRITE
from pyverbs_ext import MRCache

MANUAL = pathlib.Path(__file__).resolve().parents[2] / 'docs/python.md'


class RemoteKeyTest(test_traffic.Connected):
    def setUp(self):
        super().setUp()
        # The key must not wait for the collector.
        gc.disable()
        self.addCleanup(gc.enable)

    def test_it_ends_with_a_task_that_holds_it(self):
        async def serve(offered):
            with self.b.cache.get(self.there, access=REMOTE_WRITE) as mr:
                offered.set_result(self.offer(mr))
                await asyncio.Event().wait()

        async def main():
            offered = asyncio.get_running_loop().create_future()
            task = asyncio.ensure_future(serve(offered))
            rkey = await offered
            task.cancel()
            await asyncio.wait([task])
            self.assert_dead(rkey)

        asyncio.run(main())

    def test_it_ends_with_a_task_that_is_still_getting_it(self):
        test, made, entered, go = self, [], threading.Event(), threading.Event()

        class Registrar:
            def reg(self, addr, length, access):
                mr = MR(test.b.pd, length, access, address=addr)
                made.append(mr.rkey)
                entered.set()
                go.wait()
                return mr

            def dereg(self, mr):
                mr.close()

        async def serve(cache):
            with await asyncio.to_thread(cache.get, self.there, access=REMOTE_WRITE):
                self.fail('The task was not cancelled')

        async def main(cache):
            task = asyncio.ensure_future(serve(cache))
            try:
                await asyncio.to_thread(entered.wait)
                task.cancel()
                await asyncio.wait([task])
                self.assertTrue(task.cancelled())
                rkey = made[0]
                self.assertEqual(self.a.rdma(test_traffic.WRITE, self.here, rkey,
                                             base.address(self.there)), 0)
            finally:
                go.set()
            await asyncio.get_running_loop().shutdown_default_executor()
            self.assert_dead(rkey)

        asyncio.run(main(self.own(MRCache(self.b.pd, registrar=Registrar()))))


class CancellationTest(test_traffic.Connected):
    """A posted receive: the harm, and the manual's way around it."""

    def setUp(self):
        super().setUp()
        self.manual = {'cache': self.b.cache, 'qp': self.b.qp, 'RecvWR': RecvWR,
                       'IBV_ACCESS_LOCAL_WRITE': LOCAL_WRITE}
        exec(re.search(r'## asyncio\n.*?```python\n(.*?)```', MANUAL.read_text(), re.S)[1],
             self.manual)

    def cancel(self, receive):
        async def time_out():
            task = asyncio.ensure_future(receive(self.there))
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            self.assertTrue(task.cancelled())

        asyncio.run(time_out())

    def send(self):
        with self.a.cache.get(self.here) as mr:
            self.a.qp.post_send(SendWR(num_sge=1, sg=[mr.sge()]))
            self.assertEqual(self.a.status(), 0)

    def test_a_with_block_lets_go_of_memory_that_the_device_then_writes(self):
        async def receive(buffer):
            with self.b.cache.get(buffer, access=LOCAL_WRITE) as mr:
                self.b.qp.post_recv(RecvWR(num_sge=1, sg=[mr.sge()]))
                await asyncio.Event().wait()

        self.cancel(receive)
        stats = self.b.cache.query()
        self.assertEqual(stats.idle_bytes, PAGE)
        self.send()
        self.assertEqual((self.b.status(), self.there[:]), (0, b'\1' * PAGE))

    def test_the_manuals_way_keeps_the_buffer_until_the_completion(self):
        self.cancel(self.manual['receive'])
        self.assertRaises(BufferError, self.there.close)
        self.send()
        self.manual['on_completion'](self.b.completion())
        self.there.close()

    def test_the_error_state_ends_a_cancelled_receive(self):
        self.cancel(self.manual['receive'])
        self.b.qp.modify(QPAttr(qp_state=base.ibv_qp_state.IBV_QPS_ERR),
                         base.ibv_qp_attr_mask.IBV_QP_STATE)
        self.manual['on_completion'](self.b.completion())
        self.there.close()

    def test_the_manuals_way_delivers_when_it_is_not_cancelled(self):
        async def exchange():
            task = asyncio.ensure_future(self.manual['receive'](self.there))
            await asyncio.sleep(0)
            self.send()
            self.manual['on_completion'](self.b.completion())
            return await task

        self.assertEqual((asyncio.run(exchange()).byte_len, self.there[:]), (PAGE, b'\1' * PAGE))
