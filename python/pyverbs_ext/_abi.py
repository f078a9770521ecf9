# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The public C headers in ctypes' terms. Every call releases the GIL unless it says otherwise."""
from __future__ import annotations

import ctypes
import operator
import os
from ctypes import Structure, c_bool, c_char, c_char_p, c_int, c_size_t, c_uint32, c_uint64
from ctypes import c_void_p as ptr
from errno import EOPNOTSUPP
from typing import Any

from . import _native
from .errors import ExtError, UsageError

u8, u16, u32, u64 = ctypes.c_uint8, ctypes.c_uint16, c_uint32, c_uint64

VEXT_MR_CACHE_ORDERED_UNMAPS = VEXT_MMU_ORDERED_UNMAPS = VEXT_MMU_CHANNEL_NEEDS_SETTLE = 1
VEXT_MR_CACHE_KEEP_KEYS = 8
VEXT_MR_COVER, VEXT_MR_LOOKUP, VEXT_MR_EXCLUSIVE = 1, 2, 4
VEXT_MR_MAX_REASONS = 16
VEXT_MR_SOURCE_MAGIC = 0x656372756f737876
VEXT_SA_ID_DEFERRED, VEXT_SA_NOTICE_SIZE = 1, 80
IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_ATOMIC = 1, 2, 8
IBV_ACCESS_MW_BIND, IBV_ACCESS_ZERO_BASED = 16, 32


def _call(result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments, use_errno=True)


def _all(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class ibv_device(Structure):
    _fields_ = [('_ops', ptr * 2), *_all(c_int, 'node_type transport_type'),
                *_all(c_char * 64, 'name dev_name')]


class ibv_context(Structure):
    _fields_ = [('device', ptr), ('ops', ptr * 32), ('cmd_fd', c_int)]


class ibv_pd(Structure):
    _fields_ = [('context', ptr), ('handle', u32)]


class ibv_mr(Structure):
    _fields_ = [*_all(ptr, 'context pd addr'), ('length', c_size_t), *_all(u32, 'handle lkey rkey')]


class ibv_ext_ops_header(Structure):
    _fields_ = _all(u32, 'size version')


class ibv_ext_info(Structure):
    _fields_ = _all(u32, 'size flags version reserved') + _all(c_char_p, 'name path error')


class vext_mr(Structure):
    _fields_ = [*_all(u32, 'size lkey rkey access'), ('addr', ptr), ('length', c_size_t),
                *_all(ptr, 'mr context')]


class vext_mr_slice(Structure):
    _fields_ = [('addr', ptr), ('length', c_size_t), *_all(u32, 'pd access'), ('reserved', u64)]


class vext_mr_request(Structure):
    _fields_ = [*_all(u32, 'size access'), ('addr', ptr), ('length', c_size_t)]


class vext_mr_dmabuf_request(Structure):
    _fields_ = [*_all(u32, 'size access'), ('offset', u64), ('length', c_size_t), ('iova', u64),
                ('fd', c_int)]


class vext_mr_registrar(Structure):
    _fields_ = [('size', u32), *_all(ptr, 'reg dereg arg reg_dmabuf')]


class vext_mr_source(Structure):
    _fields_ = [('size', u32), ('name', c_char_p), *_all(ptr, 'arg identify export_dmabuf')]


class vext_mr_source_ops(Structure):
    _fields_ = [('header', ibv_ext_ops_header), ('magic', u64), ('source', ptr)]


class vext_mr_cache_attr(Structure):
    _fields_ = [*_all(u32, 'size flags'), ('name', c_char_p), *_all(u64, 'max_bytes max_regions'),
                ('registrar', ptr), *_all(u64, 'max_idle_ms max_device_idle_bytes')]


COUNTERS = ('hits misses bypasses invalidations evictions regions pinned_bytes idle_bytes '
            'dead_bytes max_bytes max_regions dereg_failures')
LATER_COUNTERS = 'pds pools pool_bytes device_bytes device_idle_bytes max_device_idle_bytes'


class vext_mr_cache_stats(Structure):
    _fields_ = [*_all(u64, COUNTERS), *_all(u32, 'monitor flags'),
                *_all(u64 * VEXT_MR_MAX_REASONS, 'bypasses_by_reason invalidations_by_reason'),
                *_all(u64, LATER_COUNTERS)]


class vext_mr_cache_ops(Structure):
    _fields_ = [
        ('header', ibv_ext_ops_header),
        ('open', _call(ptr, ptr, ptr)),
        ('close', _call(c_int, ptr)),
        ('get', _call(ptr, ptr, ptr, c_size_t, u32, u32)),
        *_all(_call(c_int, ptr, ptr), 'put revoke'),
        ('is_current', _call(c_bool, ptr, ptr)),
        ('invalidate', _call(c_int, ptr, ptr, c_size_t)),
        ('flush', _call(c_int, ptr)),
        ('query', _call(c_int, ptr, ptr, c_size_t)),
        *_all(_call(c_char_p, c_int), 'monitor_name bypass_name invalidation_name'),
        ('is_registering', _call(c_bool)),
        ('evict', _call(c_int, ptr, ptr, c_size_t)),
        ('add_pd', _call(c_int, ptr, ptr, ptr)),
        ('remove_pd', _call(c_int, ptr, u32)),
        ('get_many', _call(c_int, ptr, ptr, c_size_t, u32, ptr)),
        ('put_many', _call(c_int, ptr, ptr, c_size_t)),
        ('add_pool', _call(ptr, ptr, ptr, c_size_t, u32, u32)),
        *_all(_call(c_int, ptr, ptr), 'remove_pool add_source'),
        ('remove_source', _call(c_int, ptr, c_char_p)),
        ('get_dmabuf', _call(ptr, ptr, u32, c_int, u64, c_size_t, u64, u32, u32)),
    ]


class vext_mmu_channel_attr(Structure):
    _fields_ = _all(u32, 'size flags')


class vext_mmu_channel(Structure):
    _fields_ = [*_all(u32, 'size flags monitor'), ('fd', c_int), ('generation', ptr),
                *_all(u64, 'delay_ns delays'), *_all(ptr, 'mapping_calls settled_at')]


class vext_mmu_event(Structure):
    _fields_ = [('cookie', u64), ('addr', ptr), ('length', c_size_t), *_all(u32, 'kind reserved')]


class vext_mmu_pinner(Structure):
    _fields_ = [('size', u32), *_all(ptr, 'pin unpin arg')]


class vext_mmu_notify_ops(Structure):
    _fields_ = [
        ('header', ibv_ext_ops_header),
        ('create_channel', _call(ptr, ptr)),
        ('destroy_channel', _call(c_int, ptr)),
        ('watch', _call(ptr, ptr, ptr, c_size_t, u64, ptr)),
        ('unwatch', _call(c_int, ptr, ptr)),
        ('watch_pinned', _call(ptr, ptr, ptr, c_size_t, u64, ptr, ptr, ptr)),
        ('reg_mr', _call(ptr, ptr, ptr, ptr, c_size_t, u32, u64, ptr)),
        ('dereg_mr', _call(c_int, ptr, ptr)),
        ('read_events', _call(c_int, ptr, ptr, c_size_t, ptr, ptr)),
        *_all(_call(c_int, ptr), 'check settle'),
        ('probe_monitor', _call(c_int, c_int)),
        *_all(_call(c_char_p, c_int), 'monitor_name refusal_name'),
        ('seal', _call(c_int, ptr, ptr)),
        ('settle_within', _call(c_int, ptr, u64)),
        ('confirm', _call(c_int, ptr, ptr, c_size_t, u64, ptr)),
    ]


class vext_sa_event_channel(Structure):
    _fields_ = [('size', u32), ('fd', c_int)]


class vext_sa_id(Structure):
    _fields_ = [*_all(u32, 'size flags'), *_all(ptr, 'channel context'), ('ca_name', c_char_p),
                ('trap_number', u16), ('port_num', u8)]


class vext_sa_event(Structure):
    _fields_ = [('size', u32), ('status', c_int), *_all(ptr, 'id context'),
                ('raw', u8 * VEXT_SA_NOTICE_SIZE), ('issuer_gid', u64 * 2), ('producer_type', u32),
                *_all(u16, 'trap_number issuer_lid'), *_all(u64 * 2, 'gid gid2'), ('key', u64),
                *_all(u32, 'qp qp2 attr_mod'), *_all(u16, 'attr_id lid lid2'),
                *_all(u8, 'port_num method sl type')]


class vext_sa_notice_ops(Structure):
    _fields_ = [
        ('header', ibv_ext_ops_header),
        ('create_event_channel', _call(ptr)),
        ('destroy_event_channel', _call(c_int, ptr)),
        ('register_inform_info', _call(ptr, ptr, ptr, u8, u16, ptr)),
        ('register_by_name', _call(ptr, ptr, c_char_p, u8, u16, ptr)),
        ('free_id', _call(c_int, ptr)),
        ('get_event', _call(c_int, ptr, ptr)),
        ('ack_event', _call(c_int, ptr)),
    ]


# Look-ups through this handle also reach libibverbs-ext, which it links.
_library = ctypes.CDLL(_native.__file__)


def _bind(name: str, result: Any, *arguments: Any, library: ctypes.CDLL = _library) -> Any:
    return _call(result, *arguments)((name, library))


_verbs = ctypes.CDLL('libibverbs.so.1')
_info_list = ctypes.POINTER(ctypes.POINTER(ibv_ext_info))
get_ext_op = _bind('ibv_get_ext_op', ptr, ptr, c_char_p)
get_ext_op_with_gil = ctypes.PYFUNCTYPE(ptr, ptr, c_char_p)(('ibv_get_ext_op', _library))
get_device_ext_ops = _bind('ibv_get_device_ext_ops', ptr, ptr, c_char_p)
have_ext_ops = _bind('ibv_have_ext_ops', c_int, ptr, c_char_p)
get_ext_list = _bind('ibv_get_ext_list', _info_list, ptr, ptr)
get_ext_failures = _bind('ibv_get_ext_failures', _info_list, ptr)
free_ext_list = _bind('ibv_free_ext_list', None, _info_list)
get_device_list = _bind('ibv_get_device_list', ctypes.POINTER(ptr), ptr, library=_verbs)
free_device_list = _bind('ibv_free_device_list', None, ptr, library=_verbs)
fill_registrar = _bind('vext_py_registrar', None, ptr, ptr, c_bool)
fill_pinner = _bind('vext_py_pinner', None, ptr, ptr)
free_token = _bind('vext_py_free_token', None, ptr)
load_acquire = _bind('vext_py_load_acquire', u64, ptr)
_last_error = _bind('vext_py_last_error', c_char_p)


def explained(errno: int) -> ExtError:
    """For a call that leaves a sentence."""
    return ExtError(os.fsdecode(_last_error()), errno)


def table(kind: Any, name: str, last: str, context: int | None = None) -> Any:
    """A table that has the members up to the one called last."""
    address = get_ext_op(context, name.encode())
    if not address:
        raise explained(ctypes.get_errno())
    ops = kind.from_address(address)
    require(ops, name, last)
    return ops


def require(ops: Any, name: str, member: str) -> None:
    """As IBV_EXT_HAS_OP."""
    if ops.header.size <= getattr(type(ops), member).offset or not getattr(ops, member):
        raise ExtError(f'{name} is older than this package', EOPNOTSUPP)


def name_of(namer: Any, value: int) -> str | None:
    name = namer(value)
    return None if name is None else os.fsdecode(name)


def unsigned(value: Any, bits: int, what: str) -> int:
    """ctypes would cut a value that does not fit down to one that does."""
    try:
        number = operator.index(value)
    except TypeError:
        raise UsageError(f'{what} must be an integer, not {type(value).__name__}') from None
    if number >> bits:
        raise UsageError(f'{what} must be from 0 to 2**{bits} - 1, not {number}')
    return number


def c_string(text: str | bytes, what: str) -> bytes:
    try:
        encoded = os.fsencode(text)
    except (TypeError, UnicodeError):
        raise UsageError(f'{what} must be a string, not {text!r}') from None
    if b'\0' in encoded:
        raise UsageError(f'{what} has a NUL in it')
    return encoded
