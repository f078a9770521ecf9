# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""verbs-ext for pyverbs: a registration cache that the kernel keeps true."""
from .cache import CachedMR, CacheStats, MRCache, Registrar, is_registering
from .errors import ExtError, RefusedError, UsageError
from .extensions import (Extension, ExtensionFlags, OpsTable, get_device_ext_ops, get_ext_failures,
                         get_ext_list, get_ext_op, have_ext_ops)
from .notify import Channel, Event, EventKind, Watch, WatchedMR, probe_monitor

__all__ = [
    'CacheStats', 'CachedMR', 'Channel', 'Event', 'EventKind', 'ExtError', 'Extension',
    'ExtensionFlags', 'MRCache', 'OpsTable', 'RefusedError', 'Registrar', 'UsageError', 'Watch',
    'WatchedMR', 'get_device_ext_ops', 'get_ext_failures', 'get_ext_list', 'get_ext_op',
    'have_ext_ops', 'is_registering', 'probe_monitor',
]
