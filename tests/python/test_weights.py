# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A peer reads model weights from a mapped file. real_torch.py has the real loaders."""
import json
import mmap
import os
import pathlib
import re
import tempfile

import test_traffic
from base import PAGE, REMOTE_READ
from weights import copied_bytes, recipe


class WeightsTest(test_traffic.Connected):
    def setUp(self):
        super().setUp()
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path, self.data = pathlib.Path(folder.name, 'weights').resolve(), os.urandom(PAGE)
        header = json.dumps({'w': {'data_offsets': [0, PAGE]}}).encode()
        self.path.write_bytes(len(header).to_bytes(8, 'little') + header + self.data)

    def map_whole(self, access):
        with self.path.open('r+b') as file:
            memory = mmap.mmap(file.fileno(), 0, access=access)
        self.b.cache.add_pool(memory, access=REMOTE_READ)
        return memoryview(memory)[-PAGE:]

    def read(self, weights):
        with self.b.cache.get(weights, access=REMOTE_READ, cover=True, lookup=True) as mr:
            self.assertEqual(self.a.rdma(test_traffic.READ, self.here, mr.rkey, mr.addr), 0)
        self.assertEqual(self.here[:], self.data)

    def test_the_manuals_recipe(self):
        if tuple(map(int, re.findall(r'\d+', os.uname().release)[:2])) < (6, 2):
            access = mmap.ACCESS_WRITE
        else:
            access = mmap.ACCESS_READ
        share = recipe(IBV_ACCESS_REMOTE_READ=REMOTE_READ)['share_safetensors']
        self.read(share(self.b.cache, self.path, access)['w'])
        self.assertEqual(copied_bytes(self.path), 0)

    def test_a_shared_writable_mapping_as_the_recipe_has_torch_load_make(self):
        self.read(self.map_whole(mmap.ACCESS_WRITE))
        self.assertEqual(copied_bytes(self.path), 0)

    def test_control_a_private_mapping_is_copied(self):
        self.read(self.map_whole(mmap.ACCESS_COPY))
        self.assertEqual(copied_bytes(self.path), 2 * PAGE)
