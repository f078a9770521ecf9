# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the tests share: memory that can be remapped, and a device."""
import contextlib
import ctypes
import itertools
import mmap
import signal
import sys
import unittest

from pyverbs.device import Context, get_device_list
from pyverbs.pd import PD
from pyverbs.pyverbs_error import PyverbsError

try:
    from pyverbs.libibverbs_enums import (ibv_access_flags, ibv_mw_type, ibv_qp_attr_mask,
                                          ibv_qp_state, ibv_qp_type, ibv_send_flags, ibv_wc_status,
                                          ibv_wr_opcode)
    from pyverbs.librdmacm_enums import RAI_PASSIVE, rdma_port_space
except ImportError:
    import pyverbs.cm_enums as rdma_port_space
    import pyverbs.enums as ibv_access_flags
    ibv_qp_state = ibv_qp_type = ibv_wc_status = ibv_wr_opcode = ibv_access_flags
    ibv_mw_type = ibv_qp_attr_mask = ibv_send_flags = ibv_access_flags
    RAI_PASSIVE = rdma_port_space.RAI_PASSIVE

LOCAL_WRITE = ibv_access_flags.IBV_ACCESS_LOCAL_WRITE
REMOTE_READ = ibv_access_flags.IBV_ACCESS_REMOTE_READ
REMOTE_WRITE = ibv_access_flags.IBV_ACCESS_REMOTE_WRITE | LOCAL_WRITE
PAGE = mmap.PAGESIZE
options = None

# A shell's background job starts with SIGINT ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)

_mmap = ctypes.CDLL(None).mmap
_mmap.restype = ctypes.c_void_p
_mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_MAP_FIXED = 0x10


def pages(fill=0, count=1):
    memory = mmap.mmap(-1, count * PAGE, flags=mmap.MAP_PRIVATE)
    memory[:] = bytes([fill]) * len(memory)
    return memory


def address(memory):
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def remap(memory, fill=0):
    """New pages at the same address."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
    start = address(memory)
    assert _mmap(start, len(memory), mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0) == start
    memory[:] = bytes([fill]) * len(memory)


class TestCase(unittest.TestCase):
    @contextlib.contextmanager
    def fails(self, errno, text=''):
        with self.assertRaisesRegex(PyverbsError, text) as caught:
            yield caught
        self.assertEqual((caught.exception.errno, caught.exception.error_code), (errno, errno))

    def interrupt_each_line(self, acquire, check):
        """Interrupts acquire at each line that it runs in turn, and checks while the traceback
        still lives. Returns what it gives when it is left alone.
        """
        for stop in itertools.count():
            lines = itertools.count()

            def trace(frame, event, _):
                if event == 'line' and next(lines) == stop:
                    raise KeyboardInterrupt
                # Signals are blocked while a registrar runs, and _layout's loops acquire nothing.
                package, _, module = frame.f_globals.get('__name__', '').partition('.')
                wanted = package == 'pyverbs_ext' and module not in ('_registrar', '_layout')
                return trace if wanted else None

            sys.settrace(trace)
            try:
                result = acquire()
            except KeyboardInterrupt:
                check()
            else:
                self.assertGreater(stop, 0)
                return result
            finally:
                sys.settrace(None)

    def own(self, thing):
        self.addCleanup(thing.close)
        return thing


class DeviceTestCase(TestCase):
    def setUp(self):
        try:
            self.dev = options.dev or get_device_list()[0].name.decode()
        except (IndexError, PyverbsError):
            self.skipTest('No RDMA device')
        self.ctx = self.own(Context(name=self.dev))
        self.pd = PD(self.ctx)
