# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Finds the C objects inside pyverbs' own, and refuses what it cannot verify.

PD.pd and Context.context crash before rdma-core 59, so they are never read. The pointer is the
first member after the base class's. No candidate is dereferenced except by the kernel, and no
property, which would dereference it unchecked, is read until all else agrees.
"""
from __future__ import annotations

import ctypes
import gc
import itertools
from errno import EBADF, ENODEV, EOPNOTSUPP
from operator import attrgetter
from typing import Any, TypeVar
from weakref import WeakSet

from . import _native
from ._pyverbs import CMID, MR, PD, Context
from .errors import ExtError, UsageError

_T = TypeVar('_T')
_WORD = ctypes.sizeof(ctypes.c_void_p)
_mr_set_index: dict[type, int] = {}
_mr_offsets: list[int] = []


def _unknown(what: str) -> ExtError:
    return ExtError(f'Cannot verify the layout of this version of pyverbs: {what}; open the cache '
                    'with a registrar in place of a PD', EOPNOTSUPP)


def _found(struct: _T | None, what: str) -> _T:
    if struct is None:
        raise _unknown(f'no {what} is where one should be')
    return struct


def _member_at(instance: Any, offset: int) -> ctypes.c_void_p:
    return ctypes.c_void_p.from_address(id(instance) + offset)


def _first_member(instance: Any, kind: Any) -> ctypes.c_void_p:
    # Not isinstance(), which a proxy can satisfy.
    if not issubclass(type(instance), kind):
        raise UsageError(f'Expected a pyverbs {kind.__name__}, not {type(instance).__name__}')
    offset = kind.__base__.__basicsize__
    if kind.__basicsize__ < offset + 2 * _WORD:
        raise _unknown(f'{kind.__name__} is too small')
    member = _member_at(instance, offset)
    if not member.value:
        raise UsageError(f'The {kind.__name__} is closed', EBADF)
    return member


def _property(instance: Any, kind: Any, member: ctypes.c_void_p, name: str) -> Any:
    """Reads a property that would crash if another thread had closed the object meanwhile."""
    # One call into C, so that the GIL is not given up between the test and the read.
    still_open = itertools.compress([instance], map(attrgetter('value'), [member]))
    for value in map(getattr(kind, name).__get__, still_open):
        return value
    raise UsageError(f'The {kind.__name__} is closed', EBADF)


def context_member(context: Context) -> tuple[ctypes.c_void_p, bytes]:
    """The live member, which turns NULL when the context closes, and the device's name."""
    member = _first_member(context, Context)
    name, cmd_fd = _found(_native.read_context(member.value), 'ibv_context')
    if cmd_fd != _property(context, Context, member, 'cmd_fd'):
        raise _unknown('Context.cmd_fd does not match')
    return member, name


def pd_member(pd: PD) -> tuple[ctypes.c_void_p, Context]:
    """The live member, which turns NULL when the PD closes, and the PD's context."""
    member = _first_member(pd, PD)
    following = ctypes.c_void_p.from_address(ctypes.addressof(member) + _WORD).value
    context = next((each for each in gc.get_referents(pd) if id(each) == following), None)
    if not isinstance(context, Context):
        raise _unknown('the PD has no Context')
    its_context, handle = _found(_native.read_pd(member.value), 'ibv_pd')
    if (its_context != context_member(context)[0].value
            or handle != _property(pd, PD, member, 'handle')):
        raise _unknown('PD.handle does not match')
    if any(isinstance(each, CMID) for each in gc.get_referrers(pd)):
        raise UsageError('This PD belongs to a CMID, and librdmacm frees it without notice: '
                         'pass the CMID itself, as in MRCache(cmid)', EOPNOTSUPP)
    return member, context


def _find_mr_offsets(blank: MR) -> list[int]:
    """Points each empty member at a struct that says its offset, and sees which pyverbs reads."""
    words = _native.SIZEOF_IBV_MR // ctypes.sizeof(ctypes.c_uint32)
    signs = {offset: (ctypes.c_uint32 * words)(*[offset] * words)
             for offset in range(MR.__base__.__basicsize__, MR.__basicsize__, _WORD)
             if not _member_at(blank, offset).value}
    try:
        for offset, sign in signs.items():
            _member_at(blank, offset).value = ctypes.addressof(sign)
        mr, buf = blank.lkey, blank.buf
    finally:
        for offset in signs:
            _member_at(blank, offset).value = None
    buf_offsets = [offset for offset, sign in signs.items() if ctypes.addressof(sign) == buf]
    if mr not in signs or not buf_offsets:
        raise _unknown('MR.lkey or MR.buf does not match')
    return [mr, *buf_offsets]


class _BlankMR(MR):  # type: ignore[misc]
    """Deregisters nothing, even if an interrupt leaves a sign in it."""

    def close(self) -> None:
        pass


def mr_members(mr: MR) -> tuple[ctypes.c_void_p, ctypes.c_void_p]:
    """The live members that point to the struct ibv_mr and to the buffer."""
    if not _mr_offsets:
        _mr_offsets[:] = _find_mr_offsets(_BlankMR.__new__(_BlankMR))
    return _member_at(mr, _mr_offsets[0]), _member_at(mr, _mr_offsets[1])


def check_has_device(cmid: CMID) -> None:
    """pyverbs crashes if it registers memory for a CMID that has none."""
    # The context is the first member of struct rdma_cm_id.
    context = _found(_native.read_pointer(_first_member(cmid, CMID).value), 'rdma_cm_id')
    if not context:
        raise UsageError('The CMID has no device yet: bind it to an address or resolve one first, '
                         'or use the CMID of a connection', ENODEV)
    _found(_native.read_context(context), 'ibv_context')


def pd_of(mr: MR) -> int:
    return _found(_native.read_pd_of_mr(mr_members(mr)[0].value), 'ibv_mr')


def _sets(parent: Any) -> list[WeakSet[Any]]:
    return [each for each in gc.get_referents(parent) if isinstance(each, WeakSet)]


def mr_set(pd: PD) -> WeakSet[Any]:
    """The set whose members the PD closes after its QPs and windows: where an MR shows up."""
    sets = _sets(pd)
    if type(pd) not in _mr_set_index:
        with MR(pd, 1, 0) as probe:
            places = [index for index, each in enumerate(sets) if probe in each]
        if len(places) != 1:
            raise _unknown('the PD does not list its MRs')
        # From the end, since a subclass's attributes come first.
        _mr_set_index[type(pd)] = places[0] - len(sets)
    return sets[_mr_set_index[type(pd)]]


def set_with(parent: Any, child: Any) -> WeakSet[Any]:
    """The set through which the parent closes this child."""
    for each in reversed(_sets(parent)):
        if child in each:
            return each
    raise UsageError(f'The {type(child).__name__} is being closed, or its {type(parent).__name__} '
                     'has lost track of it', EBADF)
