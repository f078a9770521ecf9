# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What a cache gives out: handles, batches of them, and pools."""
from __future__ import annotations

from typing import Any, Iterator, Sequence, overload

from . import _native
from ._borrowed import BorrowedMR
from ._holds import Hold, Keyed
from ._lifetime import Core, Scoped
from ._pyverbs import MR


class CachedMR(Keyed):
    """A handle from MRCache.get. It keeps its buffer alive until it is released.

    put and close release it, and a second call does nothing. The last put ends a remote key, unless
    the get had cover or the cache has keep_keys. Collection releases it too, but a traceback keeps
    the handles in its frames, as that of a cancelled task does. A tensor that comes by DLPack and
    refers back to its handle is never collected.
    """

    __slots__ = ()

    put = Keyed.close

    def revoke(self) -> bool:
        """A put that also ends the keys. False while others hold them: the last put ends them."""
        return _native.revoke(self)

    def is_current(self) -> bool:
        """False if the pages have changed or may have, were neither watched nor in a pool, or
        belonged to a tensor that has moved, or if it is released.
        """
        return _native.is_current(self) and not self._why_moved()

    def as_mr(self) -> MR:
        """A pyverbs MR, for the calls that take no other: a CMID's posts, and MWBindInfo.

        Its buf and length are those that were asked for. It keeps the handle alive, which then
        waits for the cycle collector if dropped. Closing either ends both, and its keys become 0,
        so that posting it fails. read and write check their bounds, and need a handle of a buffer.
        rereg gives EOPNOTSUPP. With a registrar, bind windows to registration instead.
        """
        mr = self._borrower
        if mr is None:
            # It becomes the borrower, unless another thread's has meanwhile.
            BorrowedMR(self)
            mr = self._borrower
        self._check_held()
        return mr

    @property
    def covered(self) -> range:
        """The addresses that the keys cover, which may be more than was asked for."""
        return range(self._mr_addr, self._mr_addr + self._mr_length)

    @property
    def ibv_mr(self) -> int | None:
        """The address of the struct ibv_mr, for ctypes or cffi. None with a registrar."""
        self._check_held()
        return None if self._core.adapter else self._ibv_mr

    @property
    def registration(self) -> Any:
        """What the registrar's reg returned. None without a registrar."""
        self._check_held()
        adapter = self._core.adapter
        return adapter.registrations[self._ibv_mr] if adapter else None


class Batch(Scoped, Sequence[CachedMR]):
    """The handles from MRCache.get_many in the order of its slices, or from get_pieces.

    Each can be released alone, and outlives a batch that is dropped without being closed.
    """

    __slots__ = '_core', '_mrs'

    def __init__(self, core: Core) -> None:
        self._core = core
        self._mrs: list[CachedMR] = []

    def __len__(self) -> int:
        return len(self._mrs)

    def __iter__(self) -> Iterator[CachedMR]:
        return iter(self._mrs)

    @overload
    def __getitem__(self, index: int) -> CachedMR: ...

    @overload
    def __getitem__(self, index: slice) -> list[CachedMR]: ...

    def __getitem__(self, index: int | slice) -> CachedMR | list[CachedMR]:
        return self._mrs[index]

    def close(self) -> None:
        """Puts every handle that is still held. A second call does nothing."""
        _native.put_many(self._core, tuple(self._mrs))

    put = close

    @property
    def closed(self) -> bool:
        return all(mr.closed for mr in self._mrs)


class Pool(Hold):
    """From MRCache.add_pool. It lasts until it or its cache is closed, even if it is dropped.

    So long, its buffer stays alive and cannot be resized or closed. If it is a PyTorch tensor that
    moves, handles of its addresses give no keys until the pool is closed.

    close deregisters it and lets go of its buffer: EBUSY, and no change, while it has handles.
    """

    __slots__ = ()
