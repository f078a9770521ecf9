# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs the tests of pyverbs_ext. Other arguments, such as the names of tests, go to unittest."""
import argparse
import faulthandler
import importlib.util
import sys
import unittest

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--dev', help='the RDMA device (the first one)')
    parser.add_argument('--port', type=int, default=1, help='its port (1)')
    parser.add_argument('--gid', type=int, help='the GID index (the last IPv4 one, or 0)')
    parser.add_argument('--addr', help="the port's IP address, for librdmacm (that of the GID)")
    options, rest = parser.parse_known_args()
    if not importlib.util.find_spec('pyverbs'):
        print(f'cannot run here: {sys.executable} has no pyverbs')
        sys.exit(77)

    import base
    base.options = options
    faulthandler.enable()
    if not any(word.startswith('test_') for word in rest):
        rest = ['discover', '-s', sys.path[0], *rest]
    unittest.main(module=None, argv=[sys.argv[0], *rest], verbosity=2)
