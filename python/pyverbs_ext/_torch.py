# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Finds the bytes of a PyTorch tensor, and notices when they move.

No reference keeps those bytes in place: resize_ and share_memory_ free them under every view and
every DLPack export. So a handle asks where they are each time that it gives out a key.
"""
from __future__ import annotations

import bisect
import sys
import weakref
from contextlib import suppress
from functools import partial
from typing import Any

from ._native import Hold
from ._tensors import check_resolved, dense_size
from .errors import UsageError

# The pools that are tensors, sorted: the cache's address, the start, the pool's id and the pool.
# Each change is one call on the list, so it needs no lock.
pools: list[tuple[int, int, int, Hold]] = []


def is_tensor(memory: Any) -> bool:
    """The package never imports PyTorch. Version 1 has no untyped_storage."""
    kind = getattr(sys.modules.get('torch'), 'Tensor', ())
    return isinstance(memory, kind) and hasattr(memory, 'untyped_storage')


class Tensor:
    """Where a tensor was. It keeps the storage, which set_ would otherwise free."""

    __slots__ = 'tensor', 'storage', 'storage_size', 'start', 'size', 'was_resized', '__weakref__'

    def __init__(self, tensor: Any) -> None:
        if not (tensor.is_cpu or tensor.is_cuda or tensor.is_xpu):
            raise UsageError(f'A tensor on the device {tensor.device} has no address')
        if tensor.is_quantized or tensor.is_nested:
            raise UsageError('A quantized or nested tensor is more than its bytes: pass its '
                             'int_repr() or values()')
        if tensor.is_conj() or tensor.is_neg():
            check_resolved(tensor)
        try:
            storage = tensor.untyped_storage()
            start, size = tensor.data_ptr(), tensor.nbytes
            base, storage_size = storage.data_ptr(), storage.nbytes()
        except RuntimeError as error:
            raise UsageError('The tensor has no memory of its own, as a sparse or distributed one '
                             f'has none; pass the plain tensor that it wraps: {error}') from None
        if not tensor.is_contiguous():
            item_size = tensor.element_size()
            dense_size(tensor.shape, [each * item_size for each in tensor.stride()], item_size)
        if size and not (base and base <= start <= base + storage_size - size):
            raise UsageError("The tensor's storage has been freed or shrunk, or is another's")
        self.tensor, self.storage, self.storage_size = tensor, storage, storage_size
        self.start: int = start
        self.size: int = size
        self.was_resized = False


def has_moved(keeper: object) -> bool:
    """False for what is not a Tensor."""
    if not isinstance(keeper, Tensor):
        return False
    return bool(keeper.was_resized or keeper.tensor.data_ptr() != keeper.start
                or keeper.storage.nbytes() != keeper.storage_size)


def _resize(storage: Any, size: int) -> Any:
    for *_, pool in pools.copy():
        if (tensor := pool._keeper) and tensor.storage is storage:
            tensor.was_resized = True
    return type(storage).resize_(storage, size)


def _forget_pool(entry: tuple[int, int, int, Hold], storage: Any) -> None:
    with suppress(ValueError):
        pools.remove(entry)
    if not any((tensor := pool._keeper) and tensor.storage is storage for *_, pool in pools.copy()):
        vars(storage).pop('resize_', None)


def note_pool(pool: Hold) -> None:
    """Lasts until the pool's release drops its Tensor."""
    entry, storage = (pool._core.pointer, pool.addr, id(pool), pool), pool._keeper.storage
    weakref.finalize(pool._keeper, _forget_pool, entry, storage).atexit = False
    bisect.insort(pools, entry)
    # A storage that is resized to nothing and back, as by FSDP, may get new pages at its old
    # address. Under a handle the monitor sees that, but nothing watches a pool.
    storage.resize_ = partial(_resize, storage)


def is_in_moved_pool(handle: Hold) -> bool:
    """Such a pool goes on serving its addresses with its old pages, whatever is there now."""
    cache, now = handle._core.pointer, pools.copy()
    after = bisect.bisect(now, (cache, handle.addr + 1))
    if not after or now[after - 1][0] != cache:
        return False
    pool = now[after - 1][-1]
    return handle.addr < pool.addr + pool.length and has_moved(pool._keeper)
