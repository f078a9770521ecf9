# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Turns a buffer, or an address and a length, into a range."""
from __future__ import annotations

import ctypes
from errno import EACCES
from numbers import Integral
from typing import Any

from . import _abi
from .errors import UsageError

_BITS = 8 * ctypes.sizeof(ctypes.c_void_p)
# The kernel pins for writing with any of these.
_WRITES = (_abi.IBV_ACCESS_LOCAL_WRITE | _abi.IBV_ACCESS_REMOTE_WRITE
           | _abi.IBV_ACCESS_REMOTE_ATOMIC | _abi.IBV_ACCESS_MW_BIND)

# Py_buffer is eleven members, none larger than a pointer, and the first is the address.
_PyBuffer = ctypes.c_void_p * 11
_PyBUF_STRIDES = 0x18
_get_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)(
    ('PyObject_GetBuffer', ctypes.pythonapi))
_release_buffer = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(('PyBuffer_Release', ctypes.pythonapi))


def _address(view: memoryview) -> int:
    if view.c_contiguous and not view.readonly:
        return ctypes.addressof(ctypes.c_char.from_buffer(view))
    exported = _PyBuffer()
    try:
        _get_buffer(view, exported, _PyBUF_STRIDES)
        return exported[0] or 0
    finally:
        _release_buffer(exported)


def part(total: int, offset: int, length: int | None) -> tuple[int, int]:
    """Checks an offset and a length, which defaults to the rest."""
    offset = _abi.unsigned(offset, _BITS, 'offset')
    length = total - offset if length is None else _abi.unsigned(length, _BITS, 'length')
    if length <= 0 or offset + length > total:
        raise UsageError(f'{length} bytes at offset {offset} are empty or outside {total} bytes')
    return offset, length


def locate(memory: Any, length: int | None, offset: int,
           access: int = 0) -> tuple[int, int, memoryview | None]:
    """The address, the length, and a view that keeps a buffer alive and in place."""
    # NumPy's integers and c_void_p are buffers too, but nobody means their own few bytes.
    if isinstance(memory, ctypes.c_void_p):
        memory = memory.value or 0
    if isinstance(memory, Integral):
        if length is None:
            raise UsageError('An address needs a length')
        address = _abi.unsigned(memory, _BITS, 'address')
        offset, length = part((1 << _BITS) - 1 - address, offset, length)
        return address + offset, length, None

    try:
        view = memoryview(memory)
    except (TypeError, ValueError, BufferError) as error:
        raise UsageError(f'Expected a buffer or an address: {error}') from None
    try:
        offset, length = part(view.nbytes, offset, length)
        if not view.contiguous:
            raise UsageError('The buffer is not contiguous')
        if view.readonly and access & _WRITES:
            raise UsageError('The buffer is read-only, but access allows writing', EACCES)
        return _address(view) + offset, length, view
    except BaseException:
        # The traceback would keep the buffer locked.
        view.release()
        raise


def range_of(memory: Any, length: int | None, offset: int) -> tuple[int, int]:
    address, length, _ = locate(memory, length, offset)
    return address, length
