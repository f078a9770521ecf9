# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""verbs-ext for pyverbs: a registration cache that the kernel keeps true."""
import importlib.util
import sys

# Otherwise the error would speak of a circular import.
if not importlib.util.find_spec(f'{__name__}._native'):
    raise ImportError('pyverbs_ext must be installed by pip or CMake, for this version of Python')

from ._holds import ScatterGatherEntry
from .cache import CacheStats, MRCache, PDRegistrar, Registrar, Slice, is_registering
from .errors import ExtError, RefusedError, UsageError
from .extensions import (Extension, ExtensionFlags, OpsTable, get_device_ext_ops, get_ext_failures,
                         get_ext_list, get_ext_op, have_ext_ops, last_error)
from .handles import Batch, CachedMR, Pool
from .notices import Notice, NoticeChannel, Reset, Subscription, Trap
from .notify import Channel, Event, EventKind, Watch, WatchedMR, probe_monitor

__all__ = [
    'Batch', 'CacheStats', 'CachedMR', 'Channel', 'Event', 'EventKind', 'ExtError', 'Extension',
    'ExtensionFlags', 'MRCache', 'Notice', 'NoticeChannel', 'OpsTable', 'PDRegistrar', 'Pool',
    'RefusedError', 'Registrar', 'Reset', 'ScatterGatherEntry', 'Slice', 'Subscription', 'Trap',
    'UsageError', 'Watch', 'WatchedMR', 'get_device_ext_ops', 'get_ext_failures', 'get_ext_list',
    'get_ext_op', 'have_ext_ops', 'is_registering', 'last_error', 'probe_monitor',
]

# A free-threaded Python has turned its GIL on for the compiled module, unless it was told not to.
if not getattr(sys, '_is_gil_enabled', lambda: True)():
    raise ImportError('pyverbs_ext needs the GIL: run Python without PYTHON_GIL=0 and -X gil=0')
