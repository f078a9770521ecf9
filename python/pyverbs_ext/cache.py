# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext-mr-cache: a cache of memory registrations that the kernel keeps true."""
from __future__ import annotations

import ctypes
import weakref
from errno import EBADF
from typing import Any, Iterable, NamedTuple, Protocol

from . import _abi, _callbacks, _memory
from ._additions import Addition, CacheCore, Pool
from ._lifetime import Owner, fill
from ._pyverbs import CMID, PD
from ._tie import tie_to, tied_pd
from .errors import ExtError, UsageError, check
from .extensions import get_ext_op
from .handles import Batch, CachedMR

# No PD has this index.
_NO_INDEX = 2**32 - 1


class Registrar(Protocol):
    """Replaces ibv_reg_mr and ibv_dereg_mr. Runs on any thread, and may not call the cache.

    To take dma-bufs, either kind also has reg_dmabuf(pd, fd, offset, length, iova, access).
    """

    def reg(self, addr: int, length: int, access: int) -> Any:
        """Returns something with lkey and rkey, such as a pyverbs MR, or raises."""

    def dereg(self, registration: Any) -> object:
        """Undoes reg, or raises."""


class PDRegistrar(Protocol):
    """A registrar that is told the PD, as one of a cache with several must be."""

    def reg_on(self, pd: PD | CMID | None, addr: int, length: int, access: int) -> Any:
        """As Registrar.reg. pd is None for index 0 of a cache that was opened without one."""

    def dereg(self, registration: Any) -> object:
        """Undoes reg_on, or raises."""


class Slice(NamedTuple):
    """One request of MRCache.get_many. The members are those arguments of get."""

    buffer: Any
    length: int | None = None
    access: int = 0
    offset: int = 0
    pd: int = 0


class CacheStats(NamedTuple):
    """struct vext_mr_cache_stats, with names in place of numbers."""

    hits: int
    misses: int
    bypasses: int
    invalidations: int
    evictions: int
    regions: int
    pinned_bytes: int
    idle_bytes: int
    dead_bytes: int
    max_bytes: int
    max_regions: int
    dereg_failures: int
    monitor: str
    ordered_unmaps: bool
    bypasses_by_reason: dict[str, int]
    invalidations_by_reason: dict[str, int]
    # These are 0 with a library that has no pools.
    pds: int = 0
    pools: int = 0
    pool_bytes: int = 0
    # And these with one that has no sources.
    device_bytes: int = 0
    device_idle_bytes: int = 0
    max_device_idle_bytes: int = 0
    keep_keys: bool = False


# Those who share a named cache must show it the very same callbacks.
_registrars: weakref.WeakValueDictionary[int, _callbacks.Callbacks] = weakref.WeakValueDictionary()


def _has(registrar: object, method: str) -> bool:
    return callable(getattr(registrar, method, None))


def _callbacks_of(registrar: Any) -> _callbacks.Callbacks:
    takes_pd = _has(registrar, 'reg_on')
    if not (takes_pd or _has(registrar, 'reg')) or not _has(registrar, 'dereg'):
        raise UsageError('A registrar needs the methods reg and dereg, or reg_on and dereg')

    def reg(pd: int | None, *request: int) -> Any:
        return registrar.reg_on(tied_pd(pd), *request) if takes_pd else registrar.reg(*request)

    def reg_dmabuf(pd: int | None, *request: int) -> Any:
        return registrar.reg_dmabuf(tied_pd(pd), *request)

    # The closures keep the registrar, and so its id.
    return _registrars.setdefault(id(registrar), _callbacks.Callbacks(
        reg, lambda made: registrar.dereg(made),
        reg_dmabuf if _has(registrar, 'reg_dmabuf') else None))


def _source_of(extension: str) -> Any:
    """The struct vext_mr_source of an extension. It lasts as long as the process."""
    table = get_ext_op(None, extension)
    ops = _abi.vext_mr_source_ops.from_address(table.address)
    if table.size < ctypes.sizeof(ops) or ops.magic != _abi.VEXT_MR_SOURCE_MAGIC or not ops.source:
        raise UsageError(f'The extension {extension!r} is not a source of device memory')
    return _abi.vext_mr_source.from_address(ops.source)


def _descriptor(file: Any) -> int:
    try:
        number = file.fileno() if _has(file, 'fileno') else file
    except (OSError, ValueError) as error:
        raise UsageError(f'The file has no descriptor: {error}', EBADF) from None
    if isinstance(number, int) and number >> 31:
        raise UsageError(f'{number} is not a file descriptor', EBADF)
    return _abi.unsigned(number, 31, 'fd')


def _get_flags(cover: bool, lookup: bool, exclusive: bool) -> int:
    return ((_abi.VEXT_MR_COVER if cover else 0) | (_abi.VEXT_MR_LOOKUP if lookup else 0)
            | (_abi.VEXT_MR_EXCLUSIVE if exclusive else 0))


def _by_reason(namer: Any, counts: Any) -> dict[str, int]:
    named = ((_abi.name_of(namer, reason), count) for reason, count in enumerate(counts))
    return {name: count for name, count in named if name}


def is_registering() -> bool:
    """Whether this thread is inside a registration that any cache is making."""
    ops = _abi.table(_abi.vext_mr_cache_ops, 'vext-mr-cache', 'is_registering')
    return bool(ops.is_registering())


class MRCache(Owner):
    """A registration cache on a PD, which closes it before closing itself.

    :param pd: a PD, or a CMID for the PD of its QP; may be None with a registrar
    :param name: attach to this PD's cache of that name, or create it; None: private
    :param max_bytes: and max_regions, limits on what is kept; 0: the default
    :param ordered_unmaps: the promise of VEXT_MR_CACHE_ORDERED_UNMAPS
    :param max_idle_ms: release what has been idle for so long; 0: the default
    :param max_device_idle_bytes: limits idle device memory and dma-bufs; 0: the default
    :param keep_keys: a remote key stays valid after its last put, whatever the memory then holds
    """

    _core: CacheCore

    def __init__(self, pd: PD | CMID | None, *, name: str | None = None, max_bytes: int = 0,
                 max_regions: int = 0, max_idle_ms: int = 0, ordered_unmaps: bool = False,
                 registrar: Registrar | PDRegistrar | None = None,
                 max_device_idle_bytes: int = 0, keep_keys: bool = False) -> None:
        attr = _abi.vext_mr_cache_attr(
            size=ctypes.sizeof(_abi.vext_mr_cache_attr),
            flags=((_abi.VEXT_MR_CACHE_ORDERED_UNMAPS if ordered_unmaps else 0)
                   | (_abi.VEXT_MR_CACHE_KEEP_KEYS if keep_keys else 0)),
            name=None if name is None else _abi.c_string(name, 'name'),
            max_bytes=_abi.unsigned(max_bytes, 64, 'max_bytes'),
            max_regions=_abi.unsigned(max_regions, 64, 'max_regions'),
            max_idle_ms=_abi.unsigned(max_idle_ms, 64, 'max_idle_ms'),
            max_device_idle_bytes=_abi.unsigned(max_device_idle_bytes, 64,
                                                'max_device_idle_bytes'))
        self._takes_pds = registrar is None or _has(registrar, 'reg_on')
        self._core = CacheCore()
        try:
            self._core.run(self._open, pd, attr, registrar)
        except BaseException:
            self._core.abandon()
            raise

    def _open(self, pd: PD | CMID | None, attr: Any,
              registrar: Registrar | PDRegistrar | None) -> None:
        pointer = None if pd is None else tie_to(pd, self._core).pointer()
        context = _abi.ibv_pd.from_address(pointer).context if pointer else None
        self._ops = _abi.table(_abi.vext_mr_cache_ops, 'vext-mr-cache', 'invalidation_name',
                               context)
        self._core.destroy = self._ops.close
        functions = _abi.vext_mr_registrar()
        if registrar is not None:
            self._core.callbacks = _callbacks_of(registrar)
            _abi.fill_registrar(ctypes.byref(functions), self._core.callbacks.arg,
                                self._core.callbacks.pin_dmabuf is not None)
            attr.registrar = ctypes.addressof(functions)
        error = fill(self._core.slot, self._ops.open, pointer, ctypes.byref(attr))
        if error:
            raise _abi.explained(error)
        self._core.attach(ctypes.addressof(self._ops), self._core.slot[0], registrar is not None)

    def get(self, buffer: Any, length: int | None = None, access: int = 0, *, offset: int = 0,
            cover: bool = False, lookup: bool = False, exclusive: bool = False,
            pd: int = 0) -> CachedMR:
        """A registration of the pages that are mapped now.

        :param buffer: anything with the buffer protocol, an array interface or DLPack, or an
            address
        :param length: in bytes from offset; for a buffer the default is the rest of it
        :param access: IBV_ACCESS_* flags
        :param cover: a remote key may cover more than was asked, and stays valid after its put
        :param lookup: never register: ENOENT instead
        :param exclusive: an MR that nobody else holds until this one is released
        :param pd: an index from add_pd
        """
        if pd:
            return self.get_many([Slice(buffer, length, access, offset, pd)], cover=cover,
                                 lookup=lookup, exclusive=exclusive)[0]
        mr = self._handle(buffer, length, offset, access, pd)
        try:
            error = mr._get(_get_flags(cover, lookup, exclusive))
            cause = _callbacks.take_failure() if self._core.callbacks else None
            if error:
                raise ExtError(f'Failed to get an MR for {mr.length} bytes at {mr.addr:#x} '
                               f'with access {int(access):#x}', error) from cause
        except BaseException:
            mr.close()
            raise
        return mr

    def _handle(self, buffer: Any, length: int | None, offset: int, access: int,
                pd: int) -> CachedMR:
        """A handle that knows its request and keeps its buffer, but is not held yet."""
        mr = CachedMR(self, self._core)
        if not mr._try_locate(buffer, length, offset, access, pd):
            access = _abi.unsigned(access, 32, 'access')
            mr._place(access, _abi.unsigned(pd, 32, 'pd'),
                      *_memory.locate(buffer, length, offset, access))
        return mr

    def _require(self, member: str) -> None:
        _abi.require(self._ops, 'vext-mr-cache', member)

    def _check(self, error: int) -> None:
        """For a call that leaves a sentence, and may run the registrar."""
        failure = _abi.explained(error) if error else None
        cause = _callbacks.take_failure() if self._core.callbacks else None
        if failure:
            try:
                raise failure from cause
            finally:
                # A cycle through this frame would keep the caller's buffers.
                del failure

    def get_many(self, slices: Iterable[Slice], *, cover: bool = False, lookup: bool = False,
                 exclusive: bool = False) -> Batch:
        """A get for each slice, in one call. If one fails, nothing is held."""
        self._require('put_many')
        if not isinstance(slices, Iterable):
            raise UsageError(f'Expected an iterable of Slice, not {type(slices).__name__}')
        batch = Batch(self._core)
        try:
            for each in slices:
                if not isinstance(each, Slice):
                    raise UsageError(f'Expected a Slice, not {type(each).__name__}')
                batch._mrs.append(self._handle(each.buffer, each.length, each.offset, each.access,
                                               each.pd))
            self._check(self._core.get_many(tuple(batch), _get_flags(cover, lookup, exclusive)))
        except BaseException:
            batch.close()
            raise
        return batch

    def get_dmabuf(self, fd: Any, length: int, access: int = 0, *, offset: int = 0,
                   iova: int | None = None, cover: bool = False, lookup: bool = False,
                   exclusive: bool = False, pd: int = 0) -> CachedMR:
        """A registration of bytes of a dma-buf. The other arguments are those of get.

        :param fd: a descriptor, or something with fileno(); it is borrowed for the call
        :param iova: what work requests call the first byte, and the handle's addr; None: offset
        """
        self._require('get_dmabuf')
        access, offset = _abi.unsigned(access, 32, 'access'), _abi.unsigned(offset, 64, 'offset')
        iova = offset if iova is None else _abi.unsigned(iova, 64, 'iova')
        length = _abi.unsigned(length, 8 * ctypes.sizeof(ctypes.c_size_t), 'length')
        mr = CachedMR(self, self._core)
        try:
            mr._place(access, _abi.unsigned(pd, 32, 'pd'), iova, length, None)
            self._check(mr._get_dmabuf(_descriptor(fd), offset,
                                       _get_flags(cover, lookup, exclusive)))
        except BaseException:
            mr.close()
            raise
        return mr

    def add_source(self, extension: str) -> None:
        """Caches the device memory that the extension knows, such as 'vext-cuda-memory'."""
        self._require('remove_source')
        self._call_checked(self._ops.add_source, ctypes.byref(_source_of(extension)))

    def remove_source(self, extension: str) -> None:
        """Deregisters the extension's memory. EBUSY, and no change, while that has handles."""
        self._require('remove_source')
        self._call_checked(self._ops.remove_source, _source_of(extension).name)

    def _call_checked(self, function: Any, argument: Any) -> None:
        self._core.run(lambda: self._check(function(self._core.slot[0], argument)))

    def add_pd(self, pd: PD | CMID) -> int:
        """Returns the PD's index for gets. Until remove_pd, closing the PD closes the cache."""
        self._require('remove_pd')
        if not self._takes_pds:
            raise UsageError('A registrar needs the method reg_on to serve several PDs')
        return int(self._core.run(self._add_pd, pd))

    def _add_pd(self, pd: PD | CMID) -> int:
        tie, index = tie_to(pd, self._core), ctypes.c_uint32(_NO_INDEX)
        addition = Addition(self._core, self._ops.remove_pd, tie.untie)
        try:
            self._check(self._ops.add_pd(self._core.slot[0], tie.pointer(), ctypes.byref(index)))
        finally:
            if index.value == _NO_INDEX:
                addition.let_go()
            else:
                addition.slot.append(index.value)
                addition.index = index.value
        return index.value

    def remove_pd(self, index: int) -> None:
        """Once for each add_pd. The last gives EBUSY, and no change, while the PD has handles."""
        index = _abi.unsigned(index, 32, 'index')
        adds = self._core.run(self._core.additions.copy)
        if not any(each.index == index and each.remove('PD') for each in adds):
            raise UsageError(f'No PD with the index {index} was added')

    def add_pool(self, buffer: Any, length: int | None = None, access: int = 0, *,
                 offset: int = 0) -> Pool:
        """Registers the range with every PD, on the promise that nobody replaces its pages.

        The arguments are those of get. The buffer stays alive and in place until the pool closes.
        """
        self._require('remove_pool')
        access = _abi.unsigned(access, 32, 'access')
        pool: Pool = self._core.run(self._add_pool, buffer, length, offset, access)
        return pool

    def _add_pool(self, buffer: Any, length: int | None, offset: int, access: int) -> Pool:
        addr, length, view = _memory.locate(buffer, length, offset, access)
        addition = Addition(self._core, self._ops.remove_pool,
                            (lambda: None) if view is None else view.release)
        try:
            self._check(fill(addition.slot, self._ops.add_pool, self._core.slot[0], addr, length,
                             access, 0))
        finally:
            if not addition.slot:
                addition.let_go()
        return Pool(addition, addr, length)

    def invalidate(self, buffer: Any, length: int | None = None, *, offset: int = 0) -> None:
        """Retires every entry that overlaps the range, and deregisters the idle ones.

        ETIMEDOUT if another thread is held up in deregistering one.
        """
        check(self._core.call(self._ops.invalidate, *_memory.range_of(buffer, length, offset)),
              'Failed to invalidate')

    def flush(self) -> None:
        """Deregisters every idle entry, and reports any deregistration that failed unseen."""
        check(self._core.call(self._ops.flush), 'Failed to flush the cache')

    def query(self) -> CacheStats:
        ops, stats = self._ops, _abi.vext_mr_cache_stats()
        check(self._core.call(ops.query, ctypes.byref(stats), ctypes.sizeof(stats)),
              'Failed to query the cache')
        return CacheStats(
            **{name: getattr(stats, name)
               for name in _abi.COUNTERS.split() + _abi.LATER_COUNTERS.split()},
            monitor=_abi.name_of(ops.monitor_name, stats.monitor) or str(stats.monitor),
            ordered_unmaps=bool(stats.flags & _abi.VEXT_MR_CACHE_ORDERED_UNMAPS),
            keep_keys=bool(stats.flags & _abi.VEXT_MR_CACHE_KEEP_KEYS),
            bypasses_by_reason=_by_reason(ops.bypass_name, stats.bypasses_by_reason),
            invalidations_by_reason=_by_reason(ops.invalidation_name,
                                               stats.invalidations_by_reason))
