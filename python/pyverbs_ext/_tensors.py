# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Finds the bytes of an array that is not a buffer, such as one of CuPy or JAX.

Only its description is read. The bytes may be on a device, where the CPU must not touch them.
"""
from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Sequence

from ._native import consume_dlpack, unsigned
from .errors import UsageError

_TYPESTR = re.compile(r'[<>|=]([biufcmMSUV])([0-9]{1,18})(\[\w+\])?')

# DLPack's device types. On the others, such as OpenCL and Vulkan, a tensor's data is no address.
_CPU, _CUDA, _CUDA_HOST, _ROCM, _ROCM_HOST, _CUDA_MANAGED, _ONE_API = 1, 2, 3, 10, 11, 13, 14
_ADDRESSED_DEVICES = _CPU, _CUDA, _CUDA_HOST, _ROCM, _ROCM_HOST, _CUDA_MANAGED, _ONE_API
_DEVICES_WITH_STREAMS = _CUDA, _ROCM, _CUDA_MANAGED
_DO_NOT_SYNCHRONIZE = -1


class Bytes(NamedTuple):
    """Where an array is. With a buffer, start is an offset in that, and otherwise an address."""

    start: int
    size: int
    read_only: bool
    buffer: Any = None


def dense_size(shape: Sequence[int], strides: Sequence[int] | None, item_size: int) -> int:
    """In bytes, as the strides are. The dimensions may come in any order, but leave no gap."""
    if any(count < 0 for count in shape):
        raise UsageError(f'The array has a negative shape, {tuple(shape)}')
    size = item_size * math.prod(shape)
    if strides is not None and size:
        step = item_size
        for stride, count in sorted(zip(strides, shape)):
            if count > 1 and stride != step:
                raise UsageError('The array is not contiguous: copy it, or pass the whole with an '
                                 'offset and a length')
            step *= count
    return size


def _integers(values: Any, what: str) -> list[int]:
    try:
        return [int(value.__index__()) for value in values]
    except (AttributeError, TypeError):
        raise UsageError(f'{what} must be a tuple of integers') from None


def _from_interface(name: str, interface: Any) -> Bytes:
    if not isinstance(interface, Mapping):
        raise UsageError(f'{name} must be a dict, not {type(interface).__name__}')
    if interface.get('mask') is not None:
        raise UsageError(f'{name} has a mask, so not all of its bytes are data')
    typestr = interface.get('typestr')
    item = _TYPESTR.fullmatch(typestr) if isinstance(typestr, str) else None
    if not item:
        raise UsageError(f'The typestr of {name} is {typestr!r}, which is no type of plain data')
    shape = _integers(interface.get('shape'), f'The shape of {name}')
    strides = interface.get('strides')
    if strides is not None:
        strides = _integers(strides, f'The strides of {name}')
        if len(strides) != len(shape):
            raise UsageError(f'The shape and the strides of {name} differ in length')
    # A Unicode string's size is in characters.
    size = dense_size(shape, strides, int(item[2]) * (4 if item[1] == 'U' else 1))

    data = interface.get('data')
    if isinstance(data, tuple) and len(data) == 2:
        # An empty array may have no address at all.
        address = unsigned(data[0], 64, f'The address in {name}') if size else 0
        return Bytes(address, size, bool(data[1]))
    if name != '__array_interface__' or data is None or isinstance(data, tuple):
        raise UsageError(f'The data of {name} must be an address and a read-only flag')
    offset = unsigned(interface.get('offset', 0), 64, f'The offset in {name}')
    return Bytes(offset, size, False, data)


def _export_dlpack(producer: Any) -> object:
    """A capsule of the producer's own memory, with no copy and no wait for its streams."""
    options = {}
    if hasattr(producer, '__dlpack_device__'):
        if producer.__dlpack_device__()[0] in _DEVICES_WITH_STREAMS:
            options['stream'] = _DO_NOT_SYNCHRONIZE
    try:
        return producer.__dlpack__(**options, max_version=(1, 0), copy=False)
    except TypeError:
        # From before DLPack 1.0.
        return producer.__dlpack__(**options)


def _from_dlpack(capsule: object, keeper: list[Any]) -> Bytes:
    data, offset, device, bits, shape, strides, read_only = consume_dlpack(capsule, keeper)
    if device not in _ADDRESSED_DEVICES:
        raise UsageError(f'Memory of DLPack device type {device} has no address')
    item_size, odd_bits = divmod(bits, 8)
    if odd_bits:
        raise UsageError('The elements of the DLPack tensor are not whole bytes')
    steps = [each * item_size for each in memoryview(strides).cast('q')] if strides else None
    size = dense_size(memoryview(shape).cast('q'), steps, item_size)
    return Bytes(data + offset if data else 0, size, read_only)


def check_resolved(array: Any) -> None:
    for pending, cure in ('is_conj', 'resolve_conj'), ('is_neg', 'resolve_neg'):
        if hasattr(array, cure) and getattr(array, pending)():
            raise UsageError(f"The tensor's bytes are not its values: call {cure}() first")


def _exportable(array: Any) -> Any:
    """For tensors that are like PyTorch's, and those of PyTorch 1."""
    check_resolved(array)
    # They export no tensor that requires a gradient, but a detached one has the same memory.
    if hasattr(array, 'requires_grad') and hasattr(array, 'detach'):
        return array.detach()
    return array


def find(array: Any, keeper: list[Any]) -> Bytes:
    """Puts in the keeper what keeps the array's memory allocated."""
    # One protocol may lack a type or a device that the next one has.
    refusals = []
    exportable = _exportable(array)
    keeper += array, exportable
    for name in '__cuda_array_interface__', '__array_interface__', '__dlpack__':
        try:
            description = getattr(exportable, name, None)
            if description is None:
                continue
            if name == '__dlpack__':
                description = _export_dlpack(exportable)
        except Exception as error:
            refusals.append(f'{name} raised {type(error).__name__}: {error}')
            continue
        if name == '__dlpack__':
            return _from_dlpack(description, keeper)
        # The description may be all that owns the memory.
        keeper.append(description)
        return _from_interface(name, description)
    if refusals:
        raise UsageError(f'The {type(array).__name__} does not export its memory: '
                         + '; '.join(refusals))
    raise UsageError(f'Expected a buffer or an address, or a tensor, not {type(array).__name__}')
