# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Real PyTorch and safetensors, for "scripts/test torch". io_uring stands in for a device."""
import contextlib
import copy
import ctypes
import errno
import mmap
import os
import pathlib
import pickle
import struct
import tempfile
import unittest
import warnings

import safetensors.torch
import torch
import torch.multiprocessing
from torch.multiprocessing.reductions import StorageWeakRef

import pyverbs_ext as ext
from weights import copied_bytes, recipe

LOCAL_WRITE, REMOTE_READ = 1, 4
SIZE = 1 << 18
libc = ctypes.CDLL(None, use_errno=True)
# M_MMAP_THRESHOLD: each tensor of SIZE gets a mapping of its own, which its free removes.
libc.mallopt(-3, SIZE // 2)


def syscall(*arguments):
    result = libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each
                            for each in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), 'io_uring')
    return result


class Pin:
    """A ring with one fixed buffer. Its descriptor serves as the keys."""

    SETUP, ENTER, REGISTER = 425, 426, 427
    READ_FIXED, WRITE_FIXED = 4, 5

    def __init__(self, addr, length):
        self.layout = (ctypes.c_uint32 * 30)()
        self.lkey = self.rkey = self.ring = syscall(self.SETUP, 1, self.layout)
        try:
            syscall(self.REGISTER, self.ring, 0, struct.pack('PN', addr, length), 1)
        except OSError:
            os.close(self.ring)
            raise

    def close(self):
        syscall(self.REGISTER, self.ring, 1, 0, 0)
        os.close(self.ring)

    def transfer(self, opcode, fd, addr, length):
        tail, completion_head = self.layout[11] // 4, self.layout[20] // 4
        with mmap.mmap(self.ring, self.layout[16] + 4) as rings, \
             mmap.mmap(self.ring, 64, offset=0x10000000) as request, \
             memoryview(rings).cast('I') as words:
            request[:] = struct.pack('BBHiQQI', opcode, 0, 0, fd, 0, addr, length).ljust(64, b'\0')
            words[tail] += 1
            syscall(self.ENTER, self.ring, 1, 1, 1, 0, 0)
            words[completion_head] += 1

    def write(self, addr, data):
        with tempfile.TemporaryFile(buffering=0) as wire:
            wire.write(data)
            self.transfer(self.READ_FIXED, wire.fileno(), addr, len(data))

    def read(self, addr, length):
        with tempfile.TemporaryFile(buffering=0) as wire:
            self.transfer(self.WRITE_FIXED, wire.fileno(), addr, length)
            return wire.read()


class Registrar:
    made = 0

    def reg(self, addr, length, access):
        self.made += 1
        return Pin(addr, length)

    def dereg(self, pin):
        pin.close()


def ones(size=SIZE):
    return torch.ones(size, dtype=torch.uint8)


def raw(tensor):
    return ctypes.string_at(tensor.data_ptr(), tensor.nbytes)


def through_a_queue(tensor):
    queue = torch.multiprocessing.SimpleQueue()
    queue.put(tensor)
    queue.get()
    queue.close()


MOVES = {
    'resize_': lambda tensor: tensor.resize_(4 * SIZE),
    'resize_ of a view': lambda tensor: tensor[:].resize_(4 * SIZE),
    'resize_ of the storage': lambda tensor: tensor.untyped_storage().resize_(0),
    'out=': lambda tensor: torch.add(ones(4 * SIZE), 1, out=tensor.resize_(0)),
    'set_': lambda tensor: tensor.set_(ones()),
    '.data =': lambda tensor: setattr(tensor, 'data', ones()),
    'share_memory_': torch.Tensor.share_memory_,
    'a queue': through_a_queue,
}


class Base(unittest.TestCase):
    def setUp(self):
        try:
            Pin(ctypes.addressof(page := ctypes.create_string_buffer(8)), len(page)).close()
        except OSError as error:
            self.skipTest(f'No io_uring: {error}')
        self.registrar = Registrar()
        self.cache = ext.MRCache(None, registrar=self.registrar)
        self.addCleanup(self.cache.close)
        self.watches = self.cache.query().monitor != 'none'

    @contextlib.contextmanager
    def fails(self, code, text=''):
        with self.assertRaisesRegex(ext.UsageError, text) as caught:
            yield
        self.assertEqual(caught.exception.errno, code)

    def assert_reaches(self, mr, tensor):
        data = os.urandom(mr.length)
        mr.registration.write(mr.addr, data)
        self.assertTrue(raw(tensor) == data)

    def assert_refuses(self, mr):
        self.assertFalse(mr.is_current())
        for key in 'lkey', 'rkey', 'registration', 'ibv_mr':
            with self.fails(errno.ESTALE, 'moved'):
                getattr(mr, key)


class KindsTest(Base):
    def test_the_bytes_are_those_of_the_tensor(self):
        whole = torch.zeros(2, 3, 4, 5)
        for tensor in (whole, whole[1], whole.permute(2, 0, 1, 3), whole[1, 2, 3, 4],
                       whole.to(memory_format=torch.channels_last), whole.bfloat16(),
                       whole.to(torch.float8_e4m3fn), whole.cfloat(), torch.nn.Parameter(whole)):
            with self.subTest(shape=tensor.shape, dtype=tensor.dtype), \
                 self.cache.get(tensor, access=LOCAL_WRITE) as mr:
                self.assert_reaches(mr, tensor)

    def test_what_is_refused(self):
        whole, freed = torch.zeros(4, 6), torch.zeros(8)[4:]
        freed.untyped_storage().resize_(0)
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            cases = [('contiguous', whole[:, :3]), ('contiguous', whole[0].expand(4, 6)),
                     ('empty', whole[:0]), ('resolve_conj', whole.cfloat().conj()),
                     ('resolve_neg', whole.cfloat().conj().imag), ('meta', whole.to('meta')),
                     ('sparse', whole.to_sparse()), ('sparse', whole.to_sparse_csr()),
                     ('nested', torch.nested.nested_tensor([whole])), ('freed', freed),
                     ('wraps', torch.masked.masked_tensor(whole, whole > 0))]
            for text, tensor in cases:
                with self.subTest(text), self.fails(errno.EINVAL, text):
                    self.cache.get(tensor)
        self.assertEqual(self.registrar.made, 0)

    def test_slices_of_several_tensors(self):
        one, two = ones(64), ones(32)
        with self.cache.get_many([ext.Slice(one, 8), ext.Slice(two), ext.Slice(one, offset=16),
                                  ext.Slice(two, 8, LOCAL_WRITE, 8)]) as batch:
            for mr, part in zip(batch, (one[:8], two, one[16:], two[8:16])):
                self.assert_reaches(mr, part)
        with self.fails(errno.EINVAL, 'outside'):
            self.cache.get_many([ext.Slice(one), ext.Slice(one, 65)])


class MovesTest(Base):
    def test_a_handle_gives_no_key_once_its_tensor_has_moved(self):
        for name, move in MOVES.items():
            tensor = ones()
            with self.subTest(name), self.cache.get(tensor, access=LOCAL_WRITE) as mr, \
                 self.cache.get_many([ext.Slice(tensor, 8)] * 2) as batch:
                self.assertEqual(mr.is_current(), self.watches)
                self.assert_reaches(mr, tensor)
                move(tensor)
                for each in mr, *batch:
                    self.assert_refuses(each)
                if tensor.untyped_storage().nbytes():
                    with self.cache.get(tensor, access=LOCAL_WRITE) as again:
                        self.assert_reaches(again, tensor)

    def test_on_the_heap_where_no_monitor_sees_the_move(self):
        tensor = ones(256)
        with self.cache.get(tensor, access=LOCAL_WRITE) as mr:
            through_a_queue(tensor)
            self.assert_refuses(mr)

    def test_a_pool_gives_no_key_once_its_tensor_has_moved(self):
        for name, move in MOVES.items():
            tensor, other = ones(), ones()
            with self.subTest(name), self.cache.add_pool(other, access=LOCAL_WRITE), \
                 self.cache.add_pool(tensor, access=LOCAL_WRITE) as pool, \
                 self.cache.get_pieces(pool) as pieces, self.cache.get(pool.addr + 8, 8) as before:
                self.assertTrue(before.is_current())
                move(tensor)
                # As the next tensor at that address would.
                with self.cache.get(pool.addr, 8) as after:
                    for each in before, after, *pieces:
                        self.assert_refuses(each)
                with self.cache.get(other, access=LOCAL_WRITE) as mr:
                    self.assert_reaches(mr, other)

    def test_new_pages_at_the_old_address_of_a_pool(self):
        tensor = ones()
        with self.cache.add_pool(tensor, access=LOCAL_WRITE) as pool:
            for size in 0, SIZE:
                tensor.untyped_storage().resize_(size)
            if tensor.data_ptr() != pool.addr:
                self.skipTest('The allocator chose another address')
            with self.cache.get(tensor, access=LOCAL_WRITE) as mr:
                self.assert_refuses(mr)
        self.assertNotIn('resize_', vars(tensor.untyped_storage()))
        with self.cache.get(tensor, access=LOCAL_WRITE) as mr:
            self.assert_reaches(mr, tensor)

    def test_a_storage_lives_until_the_release_and_no_longer(self):
        for use in (self.cache.get, self.cache.add_pool,
                    lambda tensor: self.cache.get_many([ext.Slice(tensor)] * 2)):
            tensor = ones()
            storage, held = StorageWeakRef(tensor.untyped_storage()), use(tensor)
            tensor.set_()
            self.assertFalse(storage.expired())
            held.close()
            self.assertTrue(storage.expired())

    def test_what_moves_nothing_is_not_refused(self):
        tensor = ones().share_memory_()
        with self.cache.add_pool(tensor, access=LOCAL_WRITE), self.cache.get(tensor) as mr:
            through_a_queue(tensor.add_(1).resize_(2, SIZE // 2))
            for clone in copy.deepcopy(tensor), pickle.loads(pickle.dumps(tensor)):
                clone.untyped_storage().resize_(0)
            self.assertTrue(mr.is_current())
            self.assert_reaches(mr, tensor)


class WeightsTest(Base):
    def setUp(self):
        super().setUp()
        # io_uring pins only for writing, which the kernel refuses for a shared file on a disk.
        folder = tempfile.TemporaryDirectory(dir='/dev/shm')
        self.addCleanup(folder.cleanup)
        self.path = pathlib.Path(folder.name, 'weights').resolve()
        self.weights = {'a': torch.rand(256, 256), 'b': torch.rand(999).bfloat16(),
                        'empty': torch.zeros(0)}
        self.recipe = recipe(IBV_ACCESS_REMOTE_READ=REMOTE_READ, torch=torch)

    def assert_served_in_place(self, shared):
        made = self.registrar.made
        self.assertEqual(shared.keys(), self.weights.keys())
        for name in self.weights.keys() - {'empty'}:
            with self.cache.get(shared[name], access=REMOTE_READ, cover=True) as mr:
                self.assertTrue(mr.registration.read(mr.addr, mr.length) == raw(self.weights[name]))
        self.assertEqual((self.registrar.made, copied_bytes(self.path)), (made, 0))

    def test_safetensors(self):
        safetensors.torch.save_file(self.weights, self.path, {'format': 'pt'})
        # test_weights.py has a device pin the read-only mapping.
        self.assert_served_in_place(
            self.recipe['share_safetensors'](self.cache, self.path, mmap.ACCESS_WRITE))

    def test_torch_load(self):
        self.weights['tied'] = self.weights['a'][1:]
        torch.save(self.weights, self.path)
        self.assert_served_in_place(self.recipe['share_checkpoint'](self.cache, self.path))

    def test_control_the_usual_loaders_have_their_pages_copied(self):
        for save, load in ((safetensors.torch.save_file, safetensors.torch.load_file),
                           (torch.save, lambda path: torch.load(path, mmap=True))):
            path = self.path.with_name(save.__name__)
            save(self.weights, path)
            tensor = load(path)['a']
            self.assertEqual(copied_bytes(path), 0)
            with self.cache.get(tensor, access=REMOTE_READ, cover=True):
                self.assertGreaterEqual(copied_bytes(path), tensor.nbytes)
        self.assertEqual(self.cache.query().bypasses, 2)


if __name__ == '__main__':
    unittest.main(verbosity=2)
