#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Times a get and a put that hit, from Python. pyverbs_ext must be importable.

It times PyTorch's tensors too if that is installed, as it is for "scripts/test torch".
"""
from __future__ import annotations

import importlib
import importlib.util
import mmap
import platform
import statistics
import time
import timeit
from typing import NamedTuple

import numpy

from pyverbs_ext import MRCache, Slice

ROUNDS, HITS_IN_A_ROUND = 101, 5120
BATCH = 64
CASES = {
    'a buffer': 'cache.get(buffer, access=1).put()',
    'a buffer, in a `with` block': 'with cache.get(buffer, access=1): pass',
    'a NumPy array': 'cache.get(array, access=1).put()',
    'an address': 'cache.get(address, 4096, 1).put()',
    'an array that is not a buffer': 'cache.get(described, access=1).put()',
    'a slice of one buffer, in a batch': 'cache.get_many(buffer_slices).put()',
}
TORCH_CASES = {
    'a tensor': 'cache.get(tensor, access=1).put()',
    'a tensor, and its lkey': 'with cache.get(tensor, access=1) as mr: mr.lkey',
    'a slice of one tensor, in a batch': 'cache.get_many(tensor_slices).put()',
    'a view of a tensor, in a batch': 'cache.get_many(view_slices).put()',
}


class Keys(NamedTuple):
    lkey: int
    rkey: int


class NoDevice:
    """A registrar that pins nothing. A hit never calls it."""

    def reg(self, addr: int, length: int, access: int) -> Keys:
        return Keys(1, 1)

    def dereg(self, registration: Keys) -> None:
        pass


def main() -> None:
    buffer = mmap.mmap(-1, 4096, flags=mmap.MAP_PRIVATE)
    buffer.write(bytes(4096))
    array = numpy.ndarray(4096, numpy.uint8, buffer)  # type: ignore[var-annotated]
    described = type('Described', (), {'__array_interface__': array.__array_interface__})()
    step = 4096 // BATCH
    offsets = range(0, 4096, step)
    cases = dict(CASES)
    names = {'buffer': buffer, 'array': array, 'described': described, 'address': array.ctypes.data,
             'buffer_slices': [Slice(buffer, step, 1, offset) for offset in offsets]}
    if importlib.util.find_spec('torch'):
        tensor = importlib.import_module('torch').from_numpy(array)
        cases.update(TORCH_CASES)
        names.update(tensor=tensor,
                     tensor_slices=[Slice(tensor, step, 1, offset) for offset in offsets],
                     view_slices=[Slice(view, access=1) for view in tensor.split(step)])
    times: dict[str, list[float]] = {case: [] for case in cases}
    with MRCache(None, registrar=NoDevice()) as cache:
        names['cache'] = cache
        cache.get(buffer, access=1).put()
        for _ in range(ROUNDS):
            for case, statement in cases.items():
                # The thread's own time leaves out what other programs take from a shared machine.
                timer = timeit.Timer(statement, 'import gc; gc.enable()', time.thread_time, names)
                calls = HITS_IN_A_ROUND // (BATCH if 'get_many' in statement else 1)
                times[case].append(timer.timeit(calls) / HITS_IN_A_ROUND)
        stats = cache.query()
    if stats.hits != ROUNDS * len(cases) * HITS_IN_A_ROUND:
        raise SystemExit(f'Not every get was a hit: {stats}')
    print(f'Python {platform.python_version()}, monitor {stats.monitor}\n')
    print('| A get and put of | µs |\n|---|---|')
    for case, samples in times.items():
        print(f'| {case} | {statistics.median(samples) * 1e6:.2f} |')


if __name__ == '__main__':
    main()
