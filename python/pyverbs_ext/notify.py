# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext-mmu-notify: the kernel says when the pages behind a range of addresses change."""
from __future__ import annotations

import ctypes
import enum
import itertools
import os
from errno import EAGAIN, EBUSY, ESTALE
from functools import partial
from typing import Any, Callable, NamedTuple

from . import _abi, _callbacks, _memory
from ._keys import Keyed
from ._lifetime import Core, Held, Owner, fill
from ._pyverbs import CMID, PD
from ._tie import PDCore, Tie, tie_to
from .errors import ExtError, RefusedError, UsageError, check

_EVENTS_AT_ONCE = 64
_PATIENTLY = 2**64 - 1


class EventKind(enum.IntEnum):
    CHANGED = 0
    UNMAPPED = 1
    MOVED = 2
    DISCARDED = 3


class Event(NamedTuple):
    """addr and length are the part of the watched range that changed, or all of it."""

    cookie: int
    addr: int
    length: int
    kind: EventKind


def _event(raw: Any) -> Event:
    kind = EventKind(raw.kind) if raw.kind <= max(EventKind) else EventKind.CHANGED
    return Event(raw.cookie, raw.addr or 0, raw.length, kind)


def _notify_ops() -> Any:
    return _abi.table(_abi.vext_mmu_notify_ops, 'vext-mmu-notify', 'refusal_name')


def probe_monitor(name: str) -> None:
    """Raises, with the reason, unless this process could use the monitor of that name."""
    ops = _notify_ops()
    names = list(itertools.takewhile(
        bool, (_abi.name_of(ops.monitor_name, value) for value in itertools.count())))
    if name not in names:
        raise UsageError(f'There is no monitor {name!r}, only {names}')
    error = ops.probe_monitor(names.index(name))
    if error:
        raise _abi.explained(error)


class Watch(Held):
    """Fires once. Closing it, or letting it be collected, drops its event if that is unread."""

    pin: Any = None
    """From watch_pinned: what pin returned. Undoing it is up to the caller."""


class WatchedMR(Held, Keyed):
    """A registration and its watch. It keeps its buffer alive until it is closed."""

    __slots__ = '_lkey', '_rkey', '_mr_addr', '_access'

    def _keep(self, access: int) -> None:
        mr = _abi.ibv_mr.from_address(self._hold.slot[0])
        self._lkey, self._rkey, self._mr_addr = mr.lkey, mr.rkey, mr.addr or 0
        self._access = access

    @property
    def access(self) -> int:
        """The rights that it was registered with."""
        return self._access


class Channel(Owner):
    """Delivers the events of its watches. It can be given to select and to asyncio's add_reader.

    :param ordered_unmaps: the promise of VEXT_MMU_ORDERED_UNMAPS
    """

    def __init__(self, *, ordered_unmaps: bool = False) -> None:
        self._ops = _notify_ops()
        self._pid = os.getpid()
        self._seen: int | None = None
        self._core = Core('channel')
        self._core.destroy = self._ops.destroy_channel
        try:
            self._core.run(self._open, _abi.VEXT_MMU_ORDERED_UNMAPS if ordered_unmaps else 0)
        except BaseException:
            self._core.abandon()
            raise

    def _open(self, flags: int) -> None:
        attr = _abi.vext_mmu_channel_attr(ctypes.sizeof(_abi.vext_mmu_channel_attr), flags)
        error = fill(self._core.slot, self._ops.create_channel, ctypes.byref(attr))
        if error:
            raise _abi.explained(error)
        kind = _abi.vext_mmu_channel
        self._info = kind.from_buffer_copy(kind.from_address(self._core.slot[0]))

    def _read(self, read: Callable[[], int]) -> int:
        if os.getpid() != self._pid:
            raise ExtError('The channel belongs to the parent process', ESTALE)
        return int(self._core.run(read))

    def fileno(self) -> int:
        """Readable when read_events may have something. Only poll it."""
        return self._read(lambda: int(self._info.fd))

    @property
    def monitor(self) -> str:
        return _abi.name_of(self._ops.monitor_name, self._info.monitor) or str(self._info.monitor)

    @property
    def needs_settle(self) -> bool:
        """Whether confirm must come before a look at generation."""
        return bool(self._info.flags & _abi.VEXT_MMU_CHANNEL_NEEDS_SETTLE)

    @property
    def generation(self) -> int:
        """While it equals seen_generation, there has been no event since read_events."""
        return self._read(lambda: int(_abi.load_acquire(self._info.generation)))

    @property
    def seen_generation(self) -> int | None:
        """The generation when read_events last emptied the channel."""
        return self._seen

    def _start(self, held: Held, function: Any, *arguments: Any) -> None:
        refusal = ctypes.c_int()
        error = held._acquire(function, *arguments, ctypes.byref(refusal))
        cause = _callbacks.take_failure()
        if not error:
            return
        message = f'Failed to watch {held.length} bytes at {held.addr:#x}'
        if refusal.value:
            reason = _abi.name_of(self._ops.refusal_name, refusal.value) or str(refusal.value)
            raise RefusedError(f'{message}: {reason}', error, reason)
        raise ExtError(message, error) from cause

    def _new_watch(self, buffer: Any, length: int | None, offset: int) -> Watch:
        return Watch(self, self._core, self._ops.unwatch,
                     (*_memory.range_of(buffer, length, offset), None))

    def watch(self, buffer: Any, length: int | None = None, *, cookie: int = 0,
              offset: int = 0) -> Watch:
        """Watches a buffer, without keeping it alive, or an address and a length."""
        watch = self._new_watch(buffer, length, offset)
        self._core.run(self._start, watch, self._ops.watch, watch.addr, watch.length,
                       _abi.unsigned(cookie, 64, 'cookie'))
        return watch

    def watch_pinned(self, buffer: Any, length: int | None = None, *, pin: Callable[[], Any],
                     unpin: Callable[[Any], object], cookie: int = 0, offset: int = 0) -> Watch:
        """Watches and pins in the one safe order. Every pin but Watch.pin is undone."""
        watch = self._new_watch(buffer, length, offset)
        callbacks = _callbacks.Callbacks(pin, unpin)
        pinner, token = _abi.vext_mmu_pinner(), ctypes.c_void_p()
        _abi.fill_pinner(ctypes.byref(pinner), callbacks.arg)
        try:
            self._core.run(self._start, watch, self._ops.watch_pinned, watch.addr, watch.length,
                           _abi.unsigned(cookie, 64, 'cookie'), ctypes.byref(pinner),
                           ctypes.byref(token))
        finally:
            if token.value in callbacks.pins:
                watch.pin = callbacks.pins[token.value]
                _abi.free_token(token)
        return watch

    def _core_for(self, pd: PD | CMID) -> tuple[Core, Tie]:
        """The registrations on one PD have a core of their own, for the PD to close."""
        for core in self._core.children.copy():
            tie = next(iter(core.ties.copy()), None) if isinstance(core, PDCore) else None
            if tie is None:
                self._core.children.discard(core)
            elif tie.is_to(pd):
                return core, tie
        core = PDCore('PD or channel')
        try:
            tie = tie_to(pd, core)
        except BaseException:
            core.abandon()
            raise
        core.slot.append(self._core.slot[0])
        self._core.children.add(core)
        return core, tie

    def reg_mr(self, pd: PD | CMID, buffer: Any, length: int | None = None, access: int = 0, *,
               cookie: int = 0, offset: int = 0) -> WatchedMR:
        """watch_pinned with ibv_reg_mr. The PD stays alive until it or the channel is closed."""
        access, cookie = _abi.unsigned(access, 32, 'access'), _abi.unsigned(cookie, 64, 'cookie')
        core, tie = self._core.run(self._core_for, pd)
        mr = WatchedMR(self, core, self._ops.dereg_mr,
                       _memory.locate(buffer, length, offset, access))
        mr._hold.survives_failure = True

        def register() -> None:
            self._start(mr, self._ops.reg_mr, tie.pointer(), mr.addr, mr.length, access, cookie)
            mr._keep(access)

        try:
            core.run(register)
        except BaseException:
            mr.close()
            mr._forget()
            raise
        return mr

    def read_events(self) -> list[Event]:
        """Every event that is pending. Never waits for one."""
        events: list[Event] = []
        batch, generation = (_abi.vext_mmu_event * _EVENTS_AT_ONCE)(), _abi.u64()
        read = partial(self._core.call, self._ops.read_events, batch,
                       ctypes.sizeof(_abi.vext_mmu_event))
        count = ctypes.c_size_t(_EVENTS_AT_ONCE)
        while count.value == _EVENTS_AT_ONCE:
            check(read(ctypes.byref(count), ctypes.byref(generation)), 'Failed to read events')
            events += map(_event, batch[:count.value])
        self._seen = generation.value
        return events

    def check(self) -> bool:
        """True if all that read_events has not reported is mapped as it was; False if there are
        events to read. EBUSY if other threads kept unmapping, so that nobody can tell now.
        """
        result = self._core.call(self._ops.check)
        if result != EAGAIN:
            check(result, 'Failed to check the channel')
        return not result

    def settle(self) -> bool:
        """Waits a bounded time for every change to show in generation. False if it ran out."""
        result = self._core.call(self._ops.settle)
        if result != EBUSY:
            check(result, 'Failed to settle the channel')
        return not result

    def confirm(self, buffer: Any, length: int | None = None, *, offset: int = 0) -> bool:
        """settle for a hit on these bytes, which must lie in one watch.

        It also fires that watch if they have changed without an event, as by shmat(SHM_REMAP).
        """
        _abi.require(self._ops, 'vext-mmu-notify', 'confirm')
        result = self._core.call(self._ops.confirm, *_memory.range_of(buffer, length, offset),
                                 _PATIENTLY, None)
        if result != EBUSY:
            check(result, 'Failed to confirm the range')
        return not result
