# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext-mr-cache: a cache of memory registrations that the kernel keeps true."""
from __future__ import annotations

from errno import EBADF, EBUSY
from typing import Any, Iterable, NamedTuple, Protocol

from . import _native
from ._holds import Hold, range_of
from ._lifetime import Core, Owner
from ._native import unsigned
from ._pyverbs import CMID, PD
from ._registrar import adapter_of, has_method
from ._strings import c_string
from ._tie import Tie, tie_to
from .errors import ExtError, UsageError
from .handles import Batch, CachedMR, Pool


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
    pds: int
    pools: int
    pool_bytes: int
    device_bytes: int
    device_idle_bytes: int
    max_device_idle_bytes: int
    keep_keys: bool


class _AddedPD(Hold):
    """One add_pd."""

    tie: Tie

    def _release(self) -> int | None:
        result = super()._release()
        if result not in (None, EBUSY):
            self.tie.untie()
        return result


def _descriptor(file: Any) -> int:
    try:
        number = file.fileno() if has_method(file, 'fileno') else file
    except (OSError, ValueError) as error:
        raise UsageError(f'The file has no descriptor: {error}', EBADF) from None
    if isinstance(number, int) and number >> 31:
        raise UsageError(f'{number} is not a file descriptor', EBADF)
    return unsigned(number, 31, 'fd')


def is_registering() -> bool:
    """Whether this thread is inside a registration that any cache is making."""
    return _native.is_registering()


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

    def __init__(self, pd: PD | CMID | None, *, name: str | None = None, max_bytes: int = 0,
                 max_regions: int = 0, max_idle_ms: int = 0, ordered_unmaps: bool = False,
                 registrar: Registrar | PDRegistrar | None = None,
                 max_device_idle_bytes: int = 0, keep_keys: bool = False) -> None:
        encoded = None if name is None else c_string(name, 'name')
        limits = (unsigned(max_bytes, 64, 'max_bytes'), unsigned(max_regions, 64, 'max_regions'),
                  unsigned(max_idle_ms, 64, 'max_idle_ms'),
                  unsigned(max_device_idle_bytes, 64, 'max_device_idle_bytes'))
        core = self._core = Core('cache')

        def open_cache() -> None:
            pointer = None if pd is None else tie_to(pd, core).pointer()
            adapter = core.adapter = None if registrar is None else adapter_of(registrar)
            takes_dmabufs = adapter is not None and adapter.takes_dmabufs
            _native.open_cache(core, pointer, encoded, adapter, takes_dmabufs, ordered_unmaps,
                               keep_keys, *limits)

        core.open(open_cache)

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
        mr = CachedMR(self._core, self)
        # Not _closed_on_error, which costs as much as a hit.
        try:
            mr._locate(buffer, length, offset, access)
            _native.get(mr, cover, lookup, exclusive)
        except BaseException:
            mr.close()
            raise
        return mr

    def get_many(self, slices: Iterable[Slice], *, cover: bool = False, lookup: bool = False,
                 exclusive: bool = False) -> Batch:
        """A get for each slice, in one call. If one fails, nothing is held."""
        if not isinstance(slices, Iterable):
            raise UsageError(f'Expected an iterable of Slice, not {type(slices).__name__}')
        batch = Batch(self._core)
        try:
            for each in slices:
                if not isinstance(each, Slice):
                    raise UsageError(f'Expected a Slice, not {type(each).__name__}')
                mr = CachedMR(self._core, self)
                batch._mrs.append(mr)
                mr._locate(each.buffer, each.length, each.offset, each.access, each.pd)
            _native.get_many(self._core, tuple(batch), cover, lookup, exclusive)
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
        offset = unsigned(offset, 64, 'offset')
        iova = offset if iova is None else unsigned(iova, 64, 'iova')
        mr = CachedMR(self._core, self)
        with mr._closed_on_error():
            _native.get_dmabuf(mr, _descriptor(fd), offset, iova, unsigned(length, 64, 'length'),
                               unsigned(access, 32, 'access'), unsigned(pd, 32, 'pd'), cover,
                               lookup, exclusive)
        return mr

    def add_source(self, extension: str) -> None:
        """Caches the device memory that the extension knows, such as 'vext-cuda-memory'."""
        _native.add_source(self._core, c_string(extension, 'extension'))

    def remove_source(self, extension: str) -> None:
        """Deregisters the extension's memory. EBUSY, and no change, while that has handles."""
        _native.remove_source(self._core, c_string(extension, 'extension'))

    def add_pd(self, pd: PD | CMID) -> int:
        """Returns the PD's index for gets. Until remove_pd, closing the PD closes the cache."""
        adapter = self._core.adapter
        if adapter and not adapter.takes_pds:
            raise UsageError('A registrar needs the method reg_on to serve several PDs')
        return self._core.run(lambda: self._add_pd(pd))

    def _add_pd(self, pd: PD | CMID) -> int:
        added = _AddedPD(self._core)
        added.tie = tie_to(pd, self._core)
        try:
            _native.add_pd(added, added.tie.pointer())
        finally:
            if added.closed:
                added.tie.untie()
        return added._pd

    def remove_pd(self, index: int) -> None:
        """Once for each add_pd. The last gives EBUSY, and no change, while the PD has handles."""
        index = unsigned(index, 32, 'index')
        for each in self._core.run(self._core.holds):
            if isinstance(each, _AddedPD) and each._pd == index:
                error = self._core.run(each._release)
                if error:
                    raise ExtError('The PD still has handles' if error == EBUSY
                                   else 'The PD is removed, but a deregistration failed', error)
                # For None, another thread has removed this one.
                if error == 0:
                    return
        raise UsageError(f'No PD with the index {index} was added')

    def add_pool(self, buffer: Any, length: int | None = None, access: int = 0, *,
                 offset: int = 0) -> Pool:
        """Registers the range with every PD, on the promise that nobody replaces its pages.

        The arguments are those of get. The buffer stays alive and in place until the pool closes.
        """
        pool = Pool(self._core)
        with pool._closed_on_error():
            pool._locate(buffer, length, offset, access)
            _native.add_pool(pool)
        return pool

    def invalidate(self, buffer: Any, length: int | None = None, *, offset: int = 0) -> None:
        """Retires every entry that overlaps the range, and deregisters the idle ones.

        ETIMEDOUT if another thread is held up in deregistering one.
        """
        _native.invalidate(self._core, *range_of(buffer, length, offset))

    def flush(self) -> None:
        """Deregisters every idle entry, and reports any deregistration that failed unseen."""
        _native.flush(self._core)

    def query(self) -> CacheStats:
        return CacheStats(*_native.query(self._core))
