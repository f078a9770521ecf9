# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Makes a core one of the children that a pyverbs PD or CMID closes with itself."""
from __future__ import annotations

import ctypes
import logging
import os
import threading
from errno import EBADF, EBUSY

from . import _layout
from ._lifetime import Core
from ._pyverbs import CMID, PD
from .errors import ExtError, UsageError

_ties: set[Tie] = set()
# The thread that is closing each PD, by the PD's id.
_closers: dict[int, int] = {}
os.register_at_fork(after_in_child=_closers.clear)


def tied_pd(pointer: int | None) -> PD | CMID | None:
    """The PD or CMID behind a pointer that a cache has been given."""
    return next((tie._pd for tie in _ties.copy() if pointer and tie._member.value == pointer), None)


def find_tie(pd: PD | CMID, cores: set[Core]) -> Tie | None:
    return next((tie for tie in _ties.copy() if tie._pd is pd and tie.core in cores), None)


class Tie:
    """Keeps the PD alive until it is untied or the core is closed."""

    def __init__(self, pd: PD, core: Core) -> None:
        self._pd, self.core = pd, core
        self._inspect(pd)
        core.after_close.add(self.untie)
        _ties.add(self)
        self._enlist()

    def _inspect(self, pd: PD) -> None:
        self._member, context = _layout.pd_member(pd)
        self._mrs, self._pds = _layout.mr_set(pd), _layout.set_with(context, pd)

    def pointer(self) -> int:
        pointer = self._member.value
        if not pointer or id(self._pd) in _closers:
            raise UsageError('The PD is closed', EBADF)
        return pointer

    def _enlist(self) -> None:
        self._mrs.add(self)
        self._pds.add(self._pd)

    def untie(self) -> None:
        _ties.discard(self)
        self._mrs.discard(self)
        self.core.after_close.discard(self.untie)

    def close(self) -> None:
        """Called by the PD. Raising stops the PD's close, and the context's."""
        if self not in _ties:
            self._mrs.discard(self)
            return
        # pyverbs forgets children before it closes them. Were this close to fail, or to be
        # overtaken while it waits, the next one would free the PD under an open cache.
        for tie in _ties.copy():
            tie._enlist()
        me = threading.get_ident()
        if _closers.setdefault(id(self._pd), me) != me:
            raise ExtError('Another thread is closing the PD, so leave it to that one', EBUSY)
        try:
            self.core.close()
        finally:
            _closers.pop(id(self._pd), None)


class CMIDTie(Tie):
    """A tie to the PD that a CMID's QP is on.

    librdmacm frees that PD when the device's last CMID closes, and pyverbs closes the CMID's
    children only afterwards. A PD that has an MR cannot be freed, so the tie keeps one byte
    registered.
    """

    def _inspect(self, cmid: CMID) -> None:
        _layout.check_has_device(cmid)
        self._pin, self._pid = cmid.reg_msgs(1), os.getpid()
        self._member = ctypes.c_void_p(_layout.pd_of(self._pin))
        self._mrs = _layout.set_with(cmid, self._pin)
        # The pin must outlast the core.
        self._mrs.discard(self._pin)
        self._mrs.add(self)

    def _enlist(self) -> None:
        """A CMID closes its children once, so there is no later close to be listed for."""

    def untie(self) -> None:
        super().untie()
        if os.getpid() != self._pid:
            # The registration is the parent's.
            _layout.mr_members(self._pin)[0].value = None
        self._pin.close()

    def close(self) -> None:
        """Called by the CMID, which would destroy its ID a second time if this raised."""
        try:
            if self in _ties:
                self.core.close()
        except (ExtError, UsageError) as error:
            logging.getLogger(__package__).error('While closing a CMID: %s', error)


def tie_to(pd: PD | CMID, core: Core) -> Tie:
    return (CMIDTie if issubclass(type(pd), CMID) else Tie)(pd, core)
