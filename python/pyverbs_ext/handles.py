# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What a cache's gets return: one handle, or a batch of them."""
from __future__ import annotations

from errno import EINPROGRESS
from typing import Any, Iterator, Sequence, overload

from . import _callbacks, _native
from ._additions import CacheCore
from ._borrowed import BorrowedMR
from ._keys import Keyed
from ._lifetime import Scoped
from ._pyverbs import MR
from .errors import ExtError, check


def _after_put(core: CacheCore, error: int) -> None:
    if core.callbacks:
        _callbacks.take_failure()
    if error:
        raise ExtError('Failed to deregister', error)


class CachedMR(_native.Handle, Keyed):
    """A handle from MRCache.get. It keeps its buffer alive until it is released."""

    __slots__ = ()
    _core: CacheCore

    def close(self) -> None:
        """Releases it, as put does. A second call does nothing.

        The last put ends a remote key, unless the get had cover or the cache has keep_keys.
        """
        _after_put(self._core, self._put())

    put = close

    def revoke(self) -> bool:
        """A put that also ends the keys. False while others hold them: the last put ends them."""
        result = self._revoke()
        if self._core.callbacks:
            _callbacks.take_failure()
        if result is None:
            self._check_held()
        if result == EINPROGRESS:
            return False
        check(result or 0, 'Failed to revoke')
        return True

    def as_mr(self) -> MR:
        """A pyverbs MR of the range that was asked for. Closing either of the two ends both."""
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
        return None if self._core.callbacks else self._ibv_mr

    @property
    def registration(self) -> Any:
        """What the registrar's reg returned. None without a registrar."""
        self._check_held()
        callbacks = self._core.callbacks
        return callbacks.pins[self._ibv_mr] if callbacks else None


class Batch(Scoped, Sequence[CachedMR]):
    """The handles from MRCache.get_many, in the order of its slices.

    Each can be released alone, and outlives a batch that is dropped without being closed.
    """

    __slots__ = '_core', '_mrs'

    def __init__(self, core: CacheCore) -> None:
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
        _after_put(self._core, self._core.put_many(tuple(self._mrs)))

    def put(self) -> None:
        """The same as close."""
        self.close()

    @property
    def closed(self) -> bool:
        return all(mr.closed for mr in self._mrs)
