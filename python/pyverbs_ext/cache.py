# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext-mr-cache: a cache of memory registrations that the kernel keeps true."""
from __future__ import annotations

from errno import EBADF, EBUSY
from typing import Any, Iterable, NamedTuple, Protocol

from . import _native, _torch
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
    """Replaces ibv_reg_mr and ibv_dereg_mr.

    It runs on any thread, with signals blocked. Calling the cache or closing its PD from it gives
    EDEADLK. An exception from reg becomes the cause of get's error, and gives it its errno. dereg
    can also run from the collector, in the middle of anything, so a lock that it takes must be an
    RLock. Exit waits for a callback that is running, even on a daemon thread.

    To take dma-bufs, either kind also has reg_dmabuf(pd, fd, offset, length, iova, access), which
    returns what reg would. Otherwise device memory goes to reg, and get_dmabuf gives EOPNOTSUPP.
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
    merges: int
    """Entries that a wider one has taken the place of."""
    wasted_evictions: int
    """Entries evicted for a limit before any hit. If this keeps rising, the cache is too small."""
    memlock_limit: int
    """RLIMIT_MEMLOCK if max_bytes comes from that, or else 0."""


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

    It keeps its PDs, its pools' buffers and its registrar alive. If one of those refers back to the
    cache, close it yourself. Opening it, or add_pd, must not overlap another thread's close of that
    PD. While a PD's close waits for calls, a second thread's close of it gives EBUSY.

    Closing one of several objects of one name removes the pools and PDs that it added, and gives
    EBUSY while the others hold handles of those. They share a source until one removes it.

    :param pd: a PD, or a CMID for the PD of its QP; may be None with a registrar. CMIDs on one
        device share that PD unless they were given another. cmid.pd itself is refused, because
        librdmacm frees it without notice. Close the cache before the device's last CMID, or
        librdmacm cannot free its PD until the process ends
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

        :param buffer: an address, a PyTorch tensor, or anything with the buffer protocol,
            __cuda_array_interface__, __array_interface__ or __dlpack__, tried in that order
        :param length: in bytes from offset; for a buffer the default is the rest of it
        :param access: IBV_ACCESS_* flags; a get with IBV_ACCESS_MW_BIND is never cached
        :param cover: a remote key may cover more than was asked, and stays valid after its put
        :param lookup: never register: ENOENT instead
        :param exclusive: an MR that nobody else holds until this one is released
        :param pd: an index from add_pd
        """
        if pd:
            return self.get_many([Slice(buffer, length, access, offset, pd)], cover=cover,
                                 lookup=lookup, exclusive=exclusive)[0]
        mr = CachedMR(self._core, self)
        try:
            mr._locate(buffer, length, offset, access)
            _native.get(mr, cover, lookup, exclusive)
            return mr
        except BaseException:
            mr.close()
            raise

    def get_many(self, slices: Iterable[Slice], *, cover: bool = False, lookup: bool = False,
                 exclusive: bool = False) -> Batch:
        """A get for each slice, in one call. If one fails, nothing is held."""
        if not isinstance(slices, Iterable):
            raise UsageError(f'Expected an iterable of Slice, not {type(slices).__name__}')
        core = self._core
        batch = Batch(core)
        mrs = batch._mrs
        # By id. Each is described once, however many slices it has.
        tensors: dict[int, _torch.Tensor] = {}
        try:
            for each in slices:
                if not isinstance(each, Slice):
                    raise UsageError(f'Expected a Slice, not {type(each).__name__}')
                buffer, length, access, offset, pd = each
                mr = CachedMR(core, self)
                mrs.append(mr)
                if tensors and (tensor := tensors.get(id(buffer))):
                    mr._keeper = tensor
                    mr._locate_range(tensor.start, tensor.size, False, length, offset, access, pd)
                else:
                    mr._locate(buffer, length, offset, access, pd)
                    if type(mr._keeper) is _torch.Tensor:
                        tensors[id(buffer)] = mr._keeper
            _native.get_many(core, tuple(mrs), cover, lookup, exclusive)
            return batch
        except BaseException:
            batch.close()
            raise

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
        try:
            _native.get_dmabuf(mr, _descriptor(fd), offset, iova, unsigned(length, 64, 'length'),
                               unsigned(access, 32, 'access'), unsigned(pd, 32, 'pd'), cover,
                               lookup, exclusive)
            return mr
        except BaseException:
            mr.close()
            raise

    def add_source(self, extension: str) -> None:
        """Caches the device memory that the extension knows, such as 'vext-cuda-memory'.

        Without a source, each get of such memory registers afresh.
        """
        _native.add_source(self._core, c_string(extension, 'extension'))

    def remove_source(self, extension: str) -> None:
        """Deregisters the extension's memory. EBUSY, and no change, while that has handles."""
        _native.remove_source(self._core, c_string(extension, 'extension'))

    def add_pd(self, pd: PD | CMID) -> int:
        """Returns the PD's index for gets; the cache's first PD is 0.

        Until remove_pd the PD stays alive, and closing it closes the cache.
        """
        adapter = self._core.adapter
        if adapter and not adapter.takes_pds:
            raise UsageError('A registrar needs the method reg_on to serve several PDs')
        added = _AddedPD(self._core)

        def add() -> None:
            added.tie = tie_to(pd, self._core)
            _native.add_pd(added, added.tie.pointer())

        try:
            self._core.run(add)
            return added._pd
        except BaseException:
            if added._release() is None and hasattr(added, 'tie'):
                added.tie.untie()
            raise

    def remove_pd(self, index: int) -> None:
        """Once for each add_pd. The last gives EBUSY, and no change, while the PD has handles."""
        index = unsigned(index, 32, 'index')
        for each in self._core.run(self._core.holds):
            if isinstance(each, _AddedPD) and each._pd == index:
                error = self._core.run(each._release)
                if error:
                    raise ExtError(_native.last_error(), error)
                # For None, another thread has removed this one.
                if error == 0:
                    return
        raise UsageError(f'The index {index} is not from add_pd, or has been removed')

    def add_pool(self, buffer: Any, length: int | None = None, access: int = 0, *,
                 offset: int = 0) -> Pool:
        """Registers the range with every PD, on the promise that nobody replaces its pages.

        The arguments are those of get. The buffer stays alive and in place until the pool closes.
        """
        pool = Pool(self._core)
        try:
            pool._locate(buffer, length, offset, access)
            _native.add_pool(pool)
            if isinstance(pool._keeper, _torch.Tensor):
                _torch.note_pool(pool)
            return pool
        except BaseException:
            pool.close()
            raise

    def get_pieces(self, pool: Pool, *, pd: int = 0) -> Batch:
        """A handle for each registration of the pool on one PD, in address order, with its rights.

        A pool has several if the device cannot register it whole.
        """
        if not isinstance(pool, Pool):
            raise UsageError(f'Expected a Pool, not {type(pool).__name__}')
        pd = unsigned(pd, 32, 'pd')
        batch = Batch(self._core)
        mrs = batch._mrs
        try:
            count = 1
            while len(mrs) < count:
                mrs += [CachedMR(self._core, self) for _ in range(count - len(mrs))]
                count = _native.get_pieces(self._core, pool, pd, tuple(mrs))
            del mrs[count:]
            if isinstance(pool._keeper, _torch.Tensor):
                for mr in mrs:
                    mr._keeper = pool._keeper
            return batch
        except BaseException:
            batch.close()
            raise

    def invalidate(self, buffer: Any, length: int | None = None, *, offset: int = 0) -> None:
        """Retires every entry that overlaps the range, and deregisters the idle ones.

        ETIMEDOUT if another thread is held up in deregistering one.
        """
        _native.invalidate(self._core, *range_of(buffer, length, offset))

    def evict(self, buffer: Any, length: int | None = None, *, offset: int = 0) -> None:
        """Has the cache's thread deregister the idle entries that overlap the range, and waits.

        Unlike invalidate, it leaves held entries current. ETIMEDOUT after a second of no progress.
        """
        _native.evict(self._core, *range_of(buffer, length, offset))

    def flush(self) -> None:
        """Deregisters every idle entry, and reports any deregistration that failed unseen."""
        _native.flush(self._core)

    def query(self) -> CacheStats:
        return CacheStats(*_native.query(self._core))
