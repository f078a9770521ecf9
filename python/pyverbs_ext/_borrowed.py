# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A pyverbs MR that borrows a cached registration, for the calls of pyverbs that take no other.

Those calls read the MR's C members, so the members are filled in here. pyverbs must never
deregister what they point to, so every method that could is replaced.
"""
from __future__ import annotations

import ctypes
from errno import EOPNOTSUPP
from typing import Any

from . import _layout, _native
from ._holds import Hold, Keyed
from ._pyverbs import MR
from .errors import UsageError

# A provider that binds a window reads members of its own, which follow the struct ibv_mr. In a
# copy they are zero, which allows no window.
_COPY_SIZE = 256


class BorrowedMR(MR):  # type: ignore[misc]
    """From CachedMR.as_mr. Closing it puts the handle."""

    _owner: Keyed | None = None

    def __init__(self, owner: Keyed) -> None:
        super(MR, self).__init__()
        self._mr_member, buf_member = _layout.mr_members(self)
        self._copy = ctypes.create_string_buffer(_COPY_SIZE)
        self._owner = owner
        buf_member.value = addr = owner._wire_addr()
        _native.lend(owner, self, ctypes.addressof(self._mr_member), addr,
                     ctypes.addressof(self._copy))

    def __del__(self) -> None:
        # To pyverbs' destructor it is now a closed MR.
        if self._owner is not None:
            self._mr_member.value = None

    def close(self) -> None:
        if self._owner is not None:
            self._owner.close()

    def rereg(self, *arguments: Any, **options: Any) -> None:
        raise UsageError('A cached registration is shared, and cannot be changed', EOPNOTSUPP)

    def unimport(self) -> None:
        raise UsageError('A cached registration is not an imported one', EOPNOTSUPP)

    def _locate(self, place: Hold, length: int, offset: int, access: int) -> int:
        """The address of a part of the buffer. place keeps that, even if another thread puts."""
        owner = self._owner
        assert owner is not None
        buffer = owner._buffer
        owner._check_held()
        if buffer is None:
            raise UsageError('Only the MR of a buffer can be read or written: other memory may be '
                             'on a device', EOPNOTSUPP)
        place._locate(buffer, None, 0, access)
        return owner.addr + (_native.part(owner.length, offset, length)[0] if length else 0)

    def read(self, length: int, offset: int) -> bytes:
        with Hold() as place:
            return ctypes.string_at(self._locate(place, length, offset, 0), int(length))

    def write(self, data: str | bytes, length: int, offset: int = 0) -> None:
        source = data.encode() if isinstance(data, str) else bytes(memoryview(data))
        with Hold() as place:
            address = self._locate(place, length, offset, _native.IBV_ACCESS_LOCAL_WRITE)
            if length > len(source):
                raise UsageError(f'Cannot write {length} bytes of {len(source)}')
            ctypes.memmove(address, source, int(length))
