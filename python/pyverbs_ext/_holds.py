# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The bases of what is taken from a cache or a channel, and the ways to name its memory."""
from __future__ import annotations

import ctypes
from errno import EBADF, ESTALE
from numbers import Integral
from typing import Any, Protocol

from . import _native, _tensors, _torch
from ._lifetime import Scoped
from ._pyverbs import SGE
from .errors import UsageError


class ScatterGatherEntry(Protocol):
    """The type of a pyverbs SGE, for which pyverbs declares none."""

    addr: int
    length: int
    lkey: int


class Hold(_native.Hold, Scoped):
    """A range of memory, and once a call has acquired it, something to release.

    A call that makes one closes it on any exception, since the traceback would keep it. That takes
    a plain try around all up to the return: an interrupt can come inside a context manager's exit.
    """

    __slots__ = ()

    def _locate(self, memory: Any, length: int | None, offset: int, access: int = 0,
                pd: int = 0) -> None:
        """Takes a buffer, a tensor or an address, and keeps the first two until close."""
        if self._locate_plain(memory, length, offset, access, pd):
            return
        if _torch.is_tensor(memory):
            tensor = self._keeper = _torch.Tensor(memory)
            self._locate_range(tensor.start, tensor.size, False, length, offset, access, pd)
            return
        # NumPy's integers and c_void_p are buffers too, but nobody means their own few bytes.
        if isinstance(memory, ctypes.c_void_p):
            memory = memory.value or 0
        try:
            plain = int(memory) if isinstance(memory, Integral) else memoryview(memory).cast('B')
        except (TypeError, ValueError, BufferError):
            pass
        else:
            self._locate_plain(plain, length, offset, access, pd)
            return

        self._keeper = []
        try:
            self._locate_tensor(_tensors.find(memory, self._keeper), length, offset, access, pd)
        except BaseException:
            # The traceback has the list too.
            self._keeper.clear()
            raise

    def _locate_tensor(self, found: _tensors.Bytes, length: int | None, offset: int, access: int,
                       pd: int) -> None:
        start = found.start
        if found.buffer is not None:
            self._locate_plain(found.buffer, found.size, start, access, pd)
            if self._buffer is None:
                raise UsageError('The data of the array is not a buffer')
            start = self.addr
        if found.size and (not start or (start + found.size) >> 64):
            raise UsageError(f'The array cannot have {found.size} bytes at {start:#x}')
        self._locate_range(start, found.size, found.read_only, length, offset, access, pd)


def range_of(memory: Any, length: int | None, offset: int) -> tuple[int, int]:
    """The address and the length, for a call that does not keep the memory."""
    with Hold() as place:
        place._locate(memory, length, offset)
        return place.addr, place.length


class Keyed(Hold):
    """A hold on a registration, from a cache or a channel."""

    __slots__ = ()

    def _why_moved(self) -> str | None:
        if _torch.has_moved(self._keeper):
            return ("The tensor's memory has moved, as by resize_, set_, share_memory_ or a "
                    'multiprocessing queue: release this handle, and get another')
        if _torch.pools and _torch.is_in_moved_pool(self):
            return ('These addresses are in a pool whose tensor has moved: release its handles, '
                    'close the pool, and get another handle')
        return None

    def _check_held(self) -> None:
        """Comes before a key is given out in any form."""
        if self.closed:
            raise UsageError(f'The {type(self).__name__} has been released: take its keys before '
                             'that, and keep it until the work request completes', EBADF)
        if (self._keeper or _torch.pools) and (why := self._why_moved()):
            raise UsageError(why, ESTALE)

    @property
    def lkey(self) -> int:
        """Like rkey and sge, EBADF after the release, and ESTALE once its tensor has moved."""
        self._check_held()
        return self._lkey

    @property
    def rkey(self) -> int:
        self._check_held()
        return self._rkey

    @property
    def access(self) -> int:
        """The rights that it was registered with."""
        return self._access

    def sge(self, offset: int = 0, length: int | None = None) -> ScatterGatherEntry:
        """A scatter/gather entry for the range that was asked for, or for a part of it.

        It does not hold the handle, so keep that until the work request completes.
        """
        offset, length = _native.part(self.length, offset, length)
        length = _native.unsigned(length, 32, "an SGE's length")
        entry: ScatterGatherEntry = SGE(self._wire_addr() + offset, length, self.lkey)
        return entry
