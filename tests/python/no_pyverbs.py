# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The package in a Python that has no pyverbs."""
import errno
import importlib.util
import mmap
import os
import types
import unittest

import pyverbs_ext as ext


class Registrar:
    made = 0

    def reg(self, addr, length, access):
        self.made += 1
        return types.SimpleNamespace(lkey=self.made, rkey=0)

    def dereg(self, made):
        pass


class NoPyverbsTest(unittest.TestCase):
    def setUp(self):
        self.assertIsNone(importlib.util.find_spec('pyverbs'))
        os.environ['VEXT_MONITOR'] = 'userfaultfd'
        self.cache = ext.MRCache(None, registrar=Registrar())
        self.addCleanup(self.cache.close)
        self.memory = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)

    def test_the_cache_hits_until_the_pages_go(self):
        self.assertEqual([self.cache.get(self.memory).lkey for _ in range(2)], [1, 1])
        self.memory.madvise(mmap.MADV_DONTNEED)
        self.assertEqual(self.cache.get(self.memory).lkey, 2)

    def test_the_extensions_are_listed(self):
        self.assertLessEqual({'vext-mmu-notify', 'vext-mr-cache'},
                             {each.name for each in ext.get_ext_list()})
        self.assertEqual(ext.get_ext_failures(), [])

    def test_errors(self):
        with self.assertRaisesRegex(ext.ExtError, r'nothing cached[^:]* \(ENOENT\)$') as caught:
            self.cache.get(self.memory, lookup=True)
        self.assertEqual((caught.exception.errno, caught.exception.error_code), (errno.ENOENT,) * 2)
        with self.assertRaisesRegex(ext.UsageError, 'Expected a pyverbs PD'):
            ext.MRCache('pd')

    def test_what_returns_a_pyverbs_object_says_so(self):
        with self.cache.get(self.memory) as mr:
            for call in mr.sge, mr.as_mr:
                self.assertRaisesRegex(ModuleNotFoundError, 'needs pyverbs', call)


if __name__ == '__main__':
    unittest.main()
