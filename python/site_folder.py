# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Prints the folder, relative to the prefix given, in which this Python would find a package."""
import os
import site
import sys


def site_folder(prefix: str) -> str:
    for folder in site.getsitepackages():
        relative = os.path.relpath(folder, prefix)
        if relative.startswith('lib'):
            return relative
    return 'lib/python{}.{}/site-packages'.format(*sys.version_info)


if __name__ == '__main__':
    print(site_folder(sys.argv[1]))
