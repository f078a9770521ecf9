# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext-sa-notice: the notices of an InfiniBand subnet administrator."""
from __future__ import annotations

import enum
import itertools
import os
import select
import time
from errno import EBADF, ENETRESET
from ipaddress import IPv6Address
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from . import _native
from ._holds import Hold
from ._lifetime import Core, Owner
from ._pyverbs import Context
from .errors import ExtError, UsageError
from .extensions import device_name

# Closing a descriptor wakes nobody, so those who wait look this often.
_CLOSE_CHECK_MS = 1000


class Trap(enum.IntEnum):
    GID_IN_SERVICE = 64
    GID_OUT_OF_SERVICE = 65
    MCAST_CREATED = 66
    MCAST_DELETED = 67
    LINK_STATE = 128
    LINK_INTEGRITY = 129
    BUFFER_OVERRUN = 130
    FLOW_CONTROL = 131
    BAD_M_KEY = 256
    BAD_P_KEY = 257
    BAD_Q_KEY = 258
    ALL = 0xFFFF


class Subscription(Hold):
    """Lasts until it or its channel is closed, whether or not it is kept."""

    ca: str
    port: int
    trap: int
    deferred: bool
    """The SA was out of reach. A Reset tells when the subscription is in place."""


class Notice(NamedTuple):
    """The members of struct vext_sa_event, with trap for trap_number.

    Those that its trap does not have are zero.
    """

    subscription: Subscription
    trap: int
    raw: bytes
    issuer_gid: IPv6Address
    gid: IPv6Address
    gid2: IPv6Address
    type: int
    producer_type: int
    issuer_lid: int
    lid: int
    lid2: int
    port_num: int
    key: int
    qp: int
    qp2: int
    sl: int
    method: int
    attr_id: int
    attr_mod: int


class Reset(NamedTuple):
    """Notices may have been lost. The subscription goes on."""

    subscription: Subscription


def _notice(subscription: Subscription, members: tuple[Any, ...]) -> Notice:
    trap, raw, issuer_gid, gid, gid2, *numbers = members
    return Notice(subscription, trap, raw, IPv6Address(issuer_gid), IPv6Address(gid),
                  IPv6Address(gid2), *numbers)


class NoticeChannel(Owner):
    """Delivers the events of its subscriptions: to read, to get, or to "async for".

    Such a loop ends within a second of the channel's close.
    """

    def __init__(self) -> None:
        # Each event has a key of this, which is never used again. The core keeps the open ones.
        self._subscriptions: WeakValueDictionary[int, Subscription] = WeakValueDictionary()
        self._keys = itertools.count(1)
        self._core = Core('channel')
        self._core.open(self._open)

    def _open(self) -> None:
        self._fd = _native.open_notice_channel(self._core)
        os.set_blocking(self._fd, False)

    def fileno(self) -> int:
        """Readable when try_read may have something. Only poll it."""
        return self._core.run(lambda: self._fd)

    def subscribe(self, trap: int = Trap.ALL, device: Context | str | bytes | None = None,
                  port: int = 0) -> Subscription:
        """Waits for the SA's answer. By default it takes the first active InfiniBand port."""
        port, trap = _native.unsigned(port, 8, 'port'), _native.unsigned(trap, 16, 'trap')
        key, subscription = next(self._keys), Subscription(self._core)
        self._subscriptions[key] = subscription
        try:
            subscription.trap = trap
            subscription.ca, subscription.port, subscription.deferred = _native.subscribe(
                subscription, device_name(device), port, trap, key)
            return subscription
        except BaseException:
            subscription.close()
            raise

    def try_read(self) -> Notice | Reset | None:
        """The next event, or None. Raises ExtError once if a restarted daemon refuses one."""
        while event := _native.get_notice(self._core):
            key, status, members = event
            # Another thread may have closed and dropped it meanwhile.
            subscription = self._subscriptions.get(key)
            if subscription is None:
                continue
            if status == ENETRESET:
                return Reset(subscription)
            if status:
                subscription.close()
                raise ExtError('vext-noticed has restarted and refused a subscription; its log '
                               'says why', status)
            return _notice(subscription, members)
        return None

    def read(self, timeout: float | None = None) -> Notice | Reset | None:
        """Waits for the next event. None after timeout seconds."""
        deadline = time.monotonic() + (timeout or 0)
        while (event := self.try_read()) is None:
            left = None if timeout is None else (deadline - time.monotonic()) * 1000
            if left is not None and left <= 0:
                break
            poller = select.poll()
            poller.register(self, select.POLLIN)
            poller.poll(_CLOSE_CHECK_MS if left is None else min(left, _CLOSE_CHECK_MS))
        return event

    async def get(self) -> Notice | Reset:
        """Waits for the next event, and loses none if it is cancelled."""
        import asyncio  # Most users of the package have no need of it.

        loop = asyncio.get_running_loop()
        while (event := self.try_read()) is None:
            # With a descriptor of its own, neither other tasks nor close can disturb this one.
            fd = self._core.run(lambda: os.dup(self._fd))
            woken = asyncio.Event()
            timer = loop.call_later(_CLOSE_CHECK_MS / 1000, woken.set)
            try:
                loop.add_reader(fd, woken.set)
                await woken.wait()
            finally:
                timer.cancel()
                loop.remove_reader(fd)
                os.close(fd)
        return event

    def __aiter__(self) -> NoticeChannel:
        return self

    async def __anext__(self) -> Notice | Reset:
        try:
            return await self.get()
        except UsageError as error:
            if error.errno == EBADF:
                raise StopAsyncIteration from None
            raise
