# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The compiled module, from python/native/. It makes every call to the C libraries.

A call that fails raises ExtError. One on a core that is closed, or from a registrar, raises
UsageError. The caller checks the range of each number, with unsigned. Pointers are ints.
"""
from typing import Any, Callable, TypeVar

_T = TypeVar('_T')
IBV_ACCESS_LOCAL_WRITE: int
SIZEOF_IBV_MR: int

# core.cpp
class Core:
    closing: bool
    calls: int
    @property
    def pointer(self) -> int: ...
    def run(self, body: Callable[[], _T], /) -> _T:
        """Counts the body among the calls, for which close waits."""
    def holds(self) -> list[Hold]: ...
    def destroy(self) -> int:
        """0 or an errno value. After EBUSY it is open again."""
    def share(self, owner: Core, /) -> None:
        """Uses the owner's channel, which it will not destroy."""

def in_call() -> bool:
    """Whether this thread is inside a call, a callback or run_as_call."""
def run_as_call(body: Callable[[], _T], /) -> _T: ...

# hold.cpp and locate.cpp
class Hold:
    """Locate it, give it to one call that acquires, and close it. Collection closes it too, or
    inside a callback calls _close_later, which a subclass must have. It serves a with block as
    Scoped does.
    """

    _core: Any
    _pd: int
    # Of the registration. They can still be read after the release.
    _access: int
    _lkey: int
    _rkey: int
    _mr_addr: int
    _mr_length: int
    _ibv_mr: int
    # What it keeps alive until the release, or None.
    _buffer: Any
    _keeper: Any
    _borrower: Any

    def __init__(self, core: Core = ..., parent: object = ..., /) -> None: ...
    @property
    def addr(self) -> int: ...
    @property
    def length(self) -> int: ...
    @property
    def closed(self) -> bool: ...
    def close(self) -> None:
        """Also lets go of the memory of one that is not held."""
    def _release(self) -> int | None:
        """close, but returns 0 or an errno value, or None if it is not held."""
    def _is_lasting(self) -> bool:
        """Whether it is a pool, PD or subscription, which collection does not close."""
    def _wire_addr(self) -> int:
        """What work requests call addr."""
    def _locate_plain(self, memory: Any, length: Any, offset: Any, access: Any, pd: Any, /) -> bool:
        """False unless memory is an int or a buffer with dimensions."""
    def _locate_range(self, start: int, size: int, read_only: bool, length: Any, offset: Any,
                      access: Any, pd: Any, /) -> bool: ...

def unsigned(value: Any, bits: int, what: str, /) -> int: ...
def part(total: int, offset: Any, length: Any, /) -> tuple[int, int]:
    """Checks an offset and a length, which defaults to the rest."""

# cache.cpp
def open_cache(core: Core, pd: int | None, name: bytes | None, adapter: object, takes_dmabufs: bool,
               ordered_unmaps: bool, keep_keys: bool, max_bytes: int, max_regions: int,
               max_idle_ms: int, max_device_idle_bytes: int, /) -> None: ...
def get(hold: Hold, cover: bool, lookup: bool, exclusive: bool, /) -> None: ...
def get_dmabuf(hold: Hold, fd: int, offset: int, iova: int, length: int, access: int, pd: int,
               cover: bool, lookup: bool, exclusive: bool, /) -> None: ...
def get_many(core: Core, batch: tuple[Hold, ...], cover: bool, lookup: bool, exclusive: bool,
             /) -> None: ...
def put_many(core: Core, batch: tuple[Hold, ...], /) -> None: ...
def revoke(hold: Hold, /) -> bool: ...
def is_current(hold: Hold, /) -> bool: ...
def add_pool(hold: Hold, /) -> None: ...
def get_pieces(core: Core, pool: Hold, pd: int, batch: tuple[Hold, ...], /) -> int:
    """How many pieces there are. If the batch has room for fewer, it holds none."""
def add_pd(hold: Hold, pd: int, /) -> None:
    """Leaves the index in the hold's _pd."""
def add_source(core: Core, extension: bytes, /) -> None: ...
def remove_source(core: Core, extension: bytes, /) -> None: ...
def invalidate(core: Core, addr: int, length: int, /) -> None: ...
def evict(core: Core, addr: int, length: int, /) -> None: ...
def flush(core: Core, /) -> None: ...
def query(core: Core, /) -> tuple[Any, ...]: ...
def is_registering() -> bool: ...

# notify.cpp
def open_channel(core: Core, ordered_unmaps: bool, /) -> tuple[int, str, bool]:
    """The descriptor, the monitor, and whether it needs settle."""
def generation(core: Core, /) -> int: ...
def watch(hold: Hold, cookie: int, /) -> None: ...
def watch_pinned(hold: Hold, cookie: int, pin: Callable[[], Any], unpin: Callable[[Any], object],
                 /) -> None:
    """Leaves what pin returned in the hold's attribute pin."""
def reg_mr(hold: Hold, pd: int, cookie: int, /) -> None: ...
def read_events(core: Core, /) -> tuple[list[tuple[int, int, int, int]], int]:
    """The events and the generation."""
def check(core: Core, /) -> bool: ...
def settle(core: Core, /) -> bool: ...
def confirm(core: Core, addr: int, length: int, /) -> bool: ...
def probe_monitor(name: bytes, /) -> None: ...

# notices.cpp
def open_notice_channel(core: Core, /) -> int:
    """The descriptor."""
def subscribe(hold: Hold, device: bytes | None, port: int, trap: int, key: int,
              /) -> tuple[str, int, bool]:
    """The CA, the port, and whether it is deferred."""
def get_notice(core: Core, /) -> tuple[int, int, tuple[Any, ...]] | None:
    """The subscription's key, the status and the notice."""

# extensions.cpp
def get_ext_list(device: bytes | None, /) -> list[tuple[Any, ...]]: ...
def get_ext_failures() -> list[tuple[Any, ...]]: ...
def last_error() -> str: ...
def have_ext_ops(device: bytes | None, name: bytes, /) -> bool: ...
def get_device_ext_ops(device: bytes | None, name: bytes, /) -> tuple[int, int, int]: ...
def get_ext_op(member: int | None, name: bytes, /) -> tuple[int, int, int]:
    """member is the address of a Context's pointer."""

# layout.cpp. A read gives None if there is no such struct at the address.
def read_context(address: int | None, /) -> tuple[bytes, int] | None:
    """The device's name, and cmd_fd."""
def read_pd(address: int | None, /) -> tuple[int, int] | None:
    """The context and the handle."""
def read_pd_of_mr(address: int | None, /) -> int | None: ...
def read_pointer(address: int | None, /) -> int | None: ...
def lend(hold: Hold, borrower: object, member: int, addr: int, copy: int, /) -> None:
    """Until the release, keeps the borrower, and has its pointer at member point to an ibv_mr that
    starts at addr. copy is room for one. Does nothing if the hold is released, or has a borrower.
    """

# dlpack.cpp
def consume_dlpack(capsule: object, keeper: list[Any],
                   /) -> tuple[int, int, int, int, bytes, bytes, bool]:
    """The data, byte offset, device type, bits of an element, shape, strides and read-only flag.
    The tensor's owner goes in the keeper, even if this raises.
    """
