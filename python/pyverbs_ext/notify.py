# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext-mmu-notify: the kernel says when the pages behind a range of addresses change."""
from __future__ import annotations

import enum
import os
from errno import ESTALE
from typing import Any, Callable, NamedTuple

from . import _native
from ._holds import Hold, Keyed, range_of
from ._lifetime import Core, Owner
from ._native import unsigned
from ._pyverbs import CMID, PD
from ._strings import c_string
from ._tie import Tie, find_tie, tie_to
from .errors import ExtError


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


def _event(cookie: int, addr: int, length: int, kind: int) -> Event:
    # A newer system copy of the library may know more kinds.
    known = kind <= max(EventKind)
    return Event(cookie, addr, length, EventKind(kind) if known else EventKind.CHANGED)


def probe_monitor(name: str) -> None:
    """Raises, with the reason, unless this process could use the monitor of that name."""
    _native.probe_monitor(c_string(name, 'name'))


class Watch(Hold):
    """Fires once. Closing it, or letting it be collected, drops its event if that is unread."""

    pin: Any = None
    """From watch_pinned: what pin returned. Undoing it is up to the caller."""


class WatchedMR(Keyed):
    """A registration and its watch. It keeps its buffer alive until it is closed."""

    __slots__ = ()


class Channel(Owner):
    """Delivers the events of its watches. It can be given to select and to asyncio's add_reader.

    :param ordered_unmaps: the promise of VEXT_MMU_ORDERED_UNMAPS
    """

    def __init__(self, *, ordered_unmaps: bool = False) -> None:
        self._pid = os.getpid()
        self._seen: int | None = None
        self._core = Core('channel')
        self._fd, self._monitor, self._needs_settle = self._core.open(
            lambda: _native.open_channel(self._core, ordered_unmaps))

    def _check_process(self) -> None:
        if os.getpid() != self._pid:
            raise ExtError('The channel was inherited through a fork, so open a new one', ESTALE)

    def fileno(self) -> int:
        """Readable when read_events may have something. Only poll it."""
        self._check_process()
        return self._core.run(lambda: self._fd)

    @property
    def monitor(self) -> str:
        return self._monitor

    @property
    def needs_settle(self) -> bool:
        """Whether confirm must come before a look at generation."""
        return self._needs_settle

    @property
    def generation(self) -> int:
        """While it equals seen_generation, there has been no event since read_events."""
        self._check_process()
        return _native.generation(self._core)

    @property
    def seen_generation(self) -> int | None:
        """The generation when read_events last emptied the channel."""
        return self._seen

    def _new_watch(self, buffer: Any, length: int | None, offset: int) -> Watch:
        self._check_process()
        watch = Watch(self._core, self)
        watch._locate(*range_of(buffer, length, offset), offset=0)
        return watch

    def watch(self, buffer: Any, length: int | None = None, *, cookie: int = 0,
              offset: int = 0) -> Watch:
        """Watches a buffer, without keeping it alive, or an address and a length.

        Keep the Watch. RefusedError if the monitor cannot vouch for the range.
        """
        watch = self._new_watch(buffer, length, offset)
        try:
            _native.watch(watch, unsigned(cookie, 64, 'cookie'))
            return watch
        except BaseException:
            watch.close()
            raise

    def watch_pinned(self, buffer: Any, length: int | None = None, *, pin: Callable[[], Any],
                     unpin: Callable[[Any], object], cookie: int = 0, offset: int = 0) -> Watch:
        """Watches and pins in the one safe order. Every pin but Watch.pin is undone."""
        watch = self._new_watch(buffer, length, offset)
        try:
            _native.watch_pinned(watch, unsigned(cookie, 64, 'cookie'), pin, unpin)
            return watch
        except BaseException:
            if not watch.closed:
                watch.close()
                unpin(watch.pin)
            raise

    def _tie_to(self, pd: PD | CMID) -> Tie:
        """The registrations on one PD have a core of their own, for the PD to close."""
        children = self._core.children
        tie = find_tie(pd, children)
        if tie is None:
            core = Core('PD or channel')
            core.share(self._core)
            tie = core.open(lambda: tie_to(pd, core))
            # Those whose PDs have closed go.
            children -= {each for each in children.copy() if not each.pointer}
            children.add(core)
        return tie

    def reg_mr(self, pd: PD | CMID, buffer: Any, length: int | None = None, access: int = 0, *,
               cookie: int = 0, offset: int = 0) -> WatchedMR:
        """watch_pinned with ibv_reg_mr. The PD stays alive until it or the channel is closed."""
        self._check_process()
        cookie = unsigned(cookie, 64, 'cookie')
        tie = self._core.run(lambda: self._tie_to(pd))
        mr = WatchedMR(tie.core, self)
        try:
            mr._locate(buffer, length, offset, access)
            tie.core.run(lambda: _native.reg_mr(mr, tie.pointer(), cookie))
            return mr
        except BaseException:
            mr.close()
            raise

    def read_events(self) -> list[Event]:
        """Every event that is pending. Never waits for one."""
        self._check_process()
        events, self._seen = _native.read_events(self._core)
        return [_event(*each) for each in events]

    def check(self) -> bool:
        """True if all that read_events has not reported is mapped as it was; False if there are
        events to read. EBUSY if other threads kept unmapping, so that nobody can tell now.
        """
        self._check_process()
        return _native.check(self._core)

    def settle(self) -> bool:
        """Waits a bounded time for every change to show in generation. False if it ran out."""
        self._check_process()
        return _native.settle(self._core)

    def confirm(self, buffer: Any, length: int | None = None, *, offset: int = 0) -> bool:
        """settle for a hit on these bytes, which must lie in one watch.

        It also fires that watch if they have changed without an event, as by shmat(SHM_REMAP).
        """
        self._check_process()
        return _native.confirm(self._core, *range_of(buffer, length, offset))
