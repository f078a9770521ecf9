# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Listing and looking up extensions."""
from __future__ import annotations

import ctypes
import enum
from errno import EOPNOTSUPP
from typing import Any, NamedTuple

from . import _layout, _native
from ._pyverbs import Context, Device
from ._strings import c_string
from .errors import ExtError


class ExtensionFlags(enum.IntFlag):
    CONTEXT_OPS = 1
    DEVICE_OPS = 2
    DEVICE_SPECIFIC = 4


class Extension(NamedTuple):
    """name is None if a plugin broke before it gave one; error is None if it works."""

    name: str | None
    version: int
    flags: ExtensionFlags
    path: str | None
    error: str | None


class OpsTable(NamedTuple):
    """An extension's table of functions, for ctypes or cffi. It lives as long as the process."""

    address: int
    size: int
    version: int


def device_name(device: Context | Device | str | bytes | None) -> bytes | None:
    if device is None:
        return None
    if isinstance(device, Context):
        return _layout.context_member(device)[1]
    return c_string(device.name if isinstance(device, Device) else device, 'device')


def _extensions(found: list[tuple[Any, ...]]) -> list[Extension]:
    return [Extension(name, version, ExtensionFlags(flags), path, error)
            for name, version, flags, path, error in found]


def get_ext_list(device: Context | Device | str | bytes | None = None) -> list[Extension]:
    """The extensions for a device, or for None those that need no device."""
    return _extensions(_native.get_ext_list(device_name(device)))


def get_ext_failures() -> list[Extension]:
    """The plugins that were skipped, each with its reason."""
    return _extensions(_native.get_ext_failures())


def last_error() -> str:
    """The sentence about this thread's last failure in C, as after a call through an OpsTable."""
    return _native.last_error()


def have_ext_ops(device: Context | Device | str | bytes | None, name: str) -> bool:
    return _native.have_ext_ops(device_name(device), c_string(name, 'name'))


def get_device_ext_ops(device: Context | Device | str | bytes | None, name: str) -> OpsTable:
    """The table for use before the device is opened. EOPNOTSUPP if there is none."""
    return OpsTable(*_native.get_device_ext_ops(device_name(device), c_string(name, 'name')))


def get_ext_op(context: Context | None, name: str) -> OpsTable:
    """The table for use with an open context. EOPNOTSUPP if there is none."""
    encoded = c_string(name, 'name')
    if context is None:
        return OpsTable(*_native.get_ext_op(None, encoded))
    member, _ = _layout.context_member(context)
    # The first call loads plugins and can block, or fail on the name. Then the GIL can stay held
    # for the second, which keeps the context open under it.
    try:
        get_device_ext_ops(context, name)
    except ExtError as error:
        if error.errno != EOPNOTSUPP:
            raise
    return OpsTable(*_native.get_ext_op(ctypes.addressof(member), encoded))
