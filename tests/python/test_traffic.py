# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Bytes moved through cached keys, between two queue pairs of one port."""
import errno
import gc
import ipaddress
import mmap
import os
import select

from pyverbs.addr import AHAttr, GlobalRoute
from pyverbs.cmid import CMID, AddrInfo, CMEvent, CMEventChannel, ConnParam
from pyverbs.cq import CQ
from pyverbs.mr import MW, MWBind, MWBindInfo
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import RecvWR, SendWR

import base
from base import (LOCAL_WRITE, PAGE, REMOTE_READ, REMOTE_WRITE, ibv_qp_state, ibv_wc_status,
                  ibv_wr_opcode, address, pages, remap)
from pyverbs_ext import Channel, MRCache, Slice

WRITE, READ = ibv_wr_opcode.IBV_WR_RDMA_WRITE, ibv_wr_opcode.IBV_WR_RDMA_READ
MW_BIND = base.ibv_access_flags.IBV_ACCESS_MW_BIND
REFUSED = ibv_wc_status.IBV_WC_REM_ACCESS_ERR


class End:
    def __init__(self, ctx, pd):
        self.pd, self.cq, self.cache = pd, CQ(ctx, 8), MRCache(pd)
        self.qp = QP(pd, QPInitAttr(qp_type=base.ibv_qp_type.IBV_QPT_RC, scq=self.cq, rcq=self.cq,
                                    cap=QPCap(max_recv_wr=4, max_send_wr=4)))

    def completion(self):
        while True:
            count, completions = self.cq.poll()
            if count:
                return completions[0]

    def status(self):
        return self.completion().status

    def rdma(self, opcode, memory, rkey, addr, length=None):
        with self.cache.get(memory, length, LOCAL_WRITE) as mr:
            request = SendWR(opcode=opcode, num_sge=1, sg=[mr.sge()])
            request.set_wr_rdma(rkey, addr)
            self.qp.post_send(request)
            return self.status()


class Connected(base.DeviceTestCase):
    """Two ends, a and b, with a page for each."""

    def setUp(self):
        super().setUp()
        self.port, self.gid = base.options.port, base.options.gid
        if self.gid is None:
            count = min(self.ctx.query_port(self.port).gid_tbl_len, 16)
            self.gid = max((index for index in range(count) if self.ipv4(index)), default=0)
        self.a, self.b = End(self.ctx, self.pd), End(self.ctx, PD(self.ctx))
        for end, peer in (self.a, self.b), (self.b, self.a):
            attr = QPAttr(port_num=self.port)
            attr.dest_qp_num, attr.qp_access_flags = peer.qp.qp_num, REMOTE_READ | REMOTE_WRITE
            attr.max_rd_atomic = attr.max_dest_rd_atomic = 1
            attr.timeout, attr.retry_cnt, attr.rnr_retry = 18, 7, 7
            route = GlobalRoute(dgid=self.ctx.query_gid(self.port, self.gid), sgid_index=self.gid)
            attr.ah_attr = AHAttr(port_num=self.port, is_global=1, gr=route,
                                  dlid=self.ctx.query_port(self.port).lid)
            end.qp.to_rts(attr)
        self.here, self.there = pages(1), pages(2)

    def offer(self, mr):
        """Has a write one byte through a handle of b's page, and returns the key."""
        self.assertEqual(self.a.rdma(WRITE, self.here, mr.rkey, mr.addr, 1), 0)
        return mr.rkey

    def assert_dead(self, rkey):
        """It ends the connection."""
        before = self.there[:]
        self.assertEqual(self.a.rdma(WRITE, pages(3), rkey, address(self.there)), REFUSED)
        self.assertEqual(self.there[:], before)

    def ipv4(self, index):
        return ipaddress.IPv6Address(self.ctx.query_gid(self.port, index).gid).ipv4_mapped

    def ip_address(self):
        addr = base.options.addr or self.ipv4(self.gid)
        if not addr:
            self.skipTest('The port has no IPv4 GID: use --addr')
        return str(addr)

    def resolve(self, service):
        """A CMID that listens, and one that has a route to it."""
        addr, space = self.ip_address(), base.rdma_port_space.RDMA_PS_TCP
        passive, active = self.own(CMEventChannel()), self.own(CMEventChannel())
        listener, client = self.own(CMID(creator=passive)), self.own(CMID(creator=active))
        listener.bind_addr(AddrInfo(src=addr, src_service=service, port_space=space,
                                    flags=base.RAI_PASSIVE))
        listener.listen()
        client.resolve_addr(AddrInfo(src=addr, dst=addr, dst_service=service, port_space=space))
        CMEvent(active).close()
        client.resolve_route()
        CMEvent(active).close()
        return listener, client


class TrafficTest(Connected):
    def across_remaps(self, move, source, target):
        """Each of three sets of pages is used twice: a miss, and then a hit."""
        for fill in range(10, 16):
            if fill % 2 == 0:
                remap(source)
                remap(target)
            source[:] = bytes([fill]) * PAGE
            move()
            self.assertEqual(target[:], bytes([fill]) * PAGE)
        for end in self.a, self.b:
            stats = end.cache.query()
            self.assertIn(os.environ.get('VEXT_MONITOR', 'auto'), ('auto', stats.monitor))
            self.assertEqual((stats.hits, stats.misses, stats.bypasses),
                             (0, 0, 6) if stats.monitor == 'none' else (3, 3, 0))

    def send(self):
        with self.a.cache.get(self.here) as out, \
             self.b.cache.get(self.there, access=LOCAL_WRITE) as into:
            self.b.qp.post_recv(RecvWR(num_sge=1, sg=[into.sge()]))
            self.a.qp.post_send(SendWR(num_sge=1, sg=[out.sge()]))
            self.assertEqual((self.a.status(), self.b.status()), (0, 0))

    def rdma(self, opcode, access):
        with self.b.cache.get(self.there, access=access) as mr:
            self.assertEqual(self.a.rdma(opcode, self.here, mr.rkey, mr.addr), 0)

    def test_send(self):
        self.across_remaps(self.send, self.here, self.there)

    def test_write(self):
        self.b.cache = MRCache(self.b.pd, keep_keys=True)
        self.across_remaps(lambda: self.rdma(WRITE, REMOTE_WRITE), self.here, self.there)

    def test_read(self):
        self.b.cache = MRCache(self.b.pd, keep_keys=True)
        self.across_remaps(lambda: self.rdma(READ, REMOTE_READ), self.there, self.here)

    def test_one_pool_serves_both_pds(self):
        cache, shared = self.a.cache, mmap.mmap(-1, 2 * PAGE)
        cache.add_pool(shared, access=REMOTE_WRITE)
        slices = [Slice(shared, PAGE), Slice(shared, PAGE, REMOTE_WRITE, PAGE,
                                             cache.add_pd(self.b.pd))]
        for fill in b'ab':
            shared[:PAGE] = bytes([fill]) * PAGE
            with cache.get_many(slices, cover=True) as (source, target):
                request = SendWR(opcode=WRITE, num_sge=1, sg=[source.sge()])
                request.set_wr_rdma(target.rkey, target.addr)
                self.a.qp.post_send(request)
                self.assertEqual(self.a.status(), 0)
            self.assertEqual(shared[PAGE:], bytes([fill]) * PAGE)
        self.assertEqual(cache.query()[:3], (4, 0, 0))

    def test_the_peer_is_refused_after_revoke(self):
        self.b.cache = MRCache(self.b.pd, keep_keys=True)
        mr = self.b.cache.get(self.there, access=REMOTE_WRITE)
        rkey = self.offer(mr)
        self.assertTrue(mr.revoke())
        self.assert_dead(rkey)

    def test_the_peer_is_refused_after_the_last_with_block(self):
        with self.b.cache.get(self.there, access=REMOTE_WRITE) as outer:
            with self.b.cache.get(self.there, access=REMOTE_WRITE) as inner:
                self.offer(inner)
            rkey = self.offer(outer)
        self.assert_dead(rkey)

    def test_the_peer_is_refused_after_a_batch(self):
        with self.b.cache.get_many([Slice(self.there, access=REMOTE_WRITE)]) as batch:
            rkey = self.offer(batch[0])
        self.assert_dead(rkey)

    def test_the_peer_is_refused_once_a_handle_is_dropped(self):
        self.assert_dead(self.offer(self.b.cache.get(self.there, access=REMOTE_WRITE)))

    def test_the_peer_is_refused_once_a_cycle_is_collected(self):
        mr = self.b.cache.get(self.there, access=REMOTE_WRITE)
        mr.as_mr()
        rkey = self.offer(mr)
        del mr
        gc.collect()
        self.assert_dead(rkey)

    def test_keep_keys_and_cover_leave_the_key_to_the_peer(self):
        if self.b.cache.query().monitor == 'none':
            self.skipTest('Nothing is kept without a monitor')
        for cache, cover in (MRCache(self.b.pd, keep_keys=True), False), (self.b.cache, True):
            with cache.get(self.there, access=REMOTE_WRITE, cover=cover) as mr:
                rkey = mr.rkey
            self.there[:] = bytes(PAGE)
            self.assertEqual(self.a.rdma(WRITE, self.here, rkey, mr.addr), 0)
            self.assertEqual(self.there[:], self.here[:])

    def test_the_peer_is_refused_outside_an_exact_range(self):
        with self.b.cache.get(self.there, access=REMOTE_WRITE), \
             self.b.cache.get(self.there, 8, REMOTE_WRITE, offset=8) as mr:
            self.assertEqual(self.a.rdma(WRITE, self.here, mr.rkey, mr.addr, 8), 0)
            self.assertEqual(self.a.rdma(WRITE, self.here, mr.rkey, mr.addr + 8, 1), REFUSED)
        self.assertEqual(self.there[:24], b'\2' * 8 + b'\1' * 8 + b'\2' * 8)

    def test_a_channel_registers_and_reports(self):
        channel = self.own(Channel())
        if channel.monitor == 'none':
            with self.fails(errno.EOPNOTSUPP):
                channel.reg_mr(self.pd, self.here)
            return
        with channel.reg_mr(self.pd, self.here, access=REMOTE_READ, cookie=7) as mr:
            self.assertEqual(self.b.rdma(READ, self.there, mr.rkey, mr.addr), 0)
            self.assertEqual(self.there[:], b'\1' * PAGE)
            remap(self.here)
            select.select([channel], [], [])
            self.assertEqual([event.cookie for event in channel.read_events()], [7])

    def test_a_window_binds_to_a_cached_mr(self):
        with self.b.cache.get(self.there, 64, LOCAL_WRITE | MW_BIND, offset=8) as mr, \
             MW(self.b.pd, base.ibv_mw_type.IBV_MW_TYPE_1) as window:
            self.b.qp.bind_mw(window, MWBind(MWBindInfo(mr.as_mr(), mr.addr, 8, REMOTE_WRITE),
                                             base.ibv_send_flags.IBV_SEND_SIGNALED))
            self.assertEqual(self.b.status(), 0)
            self.assertEqual(self.a.rdma(WRITE, self.here, window.rkey, mr.addr, 8), 0)
        self.assertEqual(self.there[:24], b'\2' * 8 + b'\1' * 8 + b'\2' * 8)

    def test_through_librdmacm(self):
        listener, client = self.resolve('7471')
        passive, active = listener.event_channel, client.event_channel

        def ready(end, cmid):
            self.addCleanup(end.cq.close)
            for state in (ibv_qp_state.IBV_QPS_INIT, ibv_qp_state.IBV_QPS_RTR,
                          ibv_qp_state.IBV_QPS_RTS):
                end.qp.modify(*cmid.init_qp_attr(state))

        self.a, self.b = (End(each.context, self.own(PD(each.context)))
                          for each in (client, listener))
        client.connect(ConnParam(qp_num=self.a.qp.qp_num))
        request = CMEvent(passive)
        server = self.own(CMID(creator=request, listen_id=listener))
        request.close()
        ready(self.b, server)
        server.accept(ConnParam(qp_num=self.b.qp.qp_num))
        CMEvent(active).close()
        ready(self.a, client)
        client.establish()
        CMEvent(passive).close()
        self.across_remaps(self.send, self.here, self.there)
