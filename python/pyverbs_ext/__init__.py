# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""verbs-ext for pyverbs: a registration cache that the kernel keeps true."""
import importlib.util

# Otherwise the error would speak of a circular import.
if not importlib.util.find_spec(f'{__name__}._native'):
    raise ImportError('pyverbs_ext must be installed by pip or CMake, for this version of Python')

from .cache import CacheStats, MRCache, PDRegistrar, Registrar, Slice, is_registering
from .errors import ExtError, RefusedError, UsageError
from .extensions import (Extension, ExtensionFlags, OpsTable, get_device_ext_ops, get_ext_failures,
                         get_ext_list, get_ext_op, have_ext_ops)
from .handles import Batch, CachedMR, Pool
from .notices import Notice, NoticeChannel, Reset, Subscription, Trap
from .notify import Channel, Event, EventKind, Watch, WatchedMR, probe_monitor

__all__ = [
    'Batch', 'CacheStats', 'CachedMR', 'Channel', 'Event', 'EventKind', 'ExtError', 'Extension',
    'ExtensionFlags', 'MRCache', 'Notice', 'NoticeChannel', 'OpsTable', 'PDRegistrar', 'Pool',
    'RefusedError', 'Registrar', 'Reset', 'Slice', 'Subscription', 'Trap', 'UsageError', 'Watch',
    'WatchedMR', 'get_device_ext_ops', 'get_ext_failures', 'get_ext_list', 'get_ext_op',
    'have_ext_ops', 'is_registering', 'probe_monitor',
]
