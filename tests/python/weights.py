# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The manual's recipe for model weights, and a way to see whether it copies pages."""
import pathlib
import re

MANUAL = pathlib.Path(__file__).resolve().parents[2] / 'docs/python.md'


def recipe(**names):
    exec(re.search(r'## Model weights\n.*?```python\n(.*?)```', MANUAL.read_text(), re.S)[1], names)
    return names


def copied_bytes(path):
    """How much of this process's mappings of the file is no longer the file's own pages."""
    mappings = re.findall(rf' {re.escape(str(path))}\n.*?^Anonymous: +(\d+) kB',
                          pathlib.Path('/proc/self/smaps').read_text(), re.M | re.S)
    assert mappings, f'{path} is not mapped'
    return 1024 * sum(map(int, mappings))
