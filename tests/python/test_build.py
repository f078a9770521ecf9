# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The package against the build that it comes from."""
import os
import pathlib
import subprocess
import sys
import tempfile
import unittest

import pyverbs_ext as ext


@unittest.skipUnless('VEXT_BUILD' in os.environ, 'Run by CTest only')
class BuildTest(unittest.TestCase):
    def test_the_enums_agree_with_the_headers(self):
        prefixes = {ext.EventKind: 'VEXT_MMU_EVENT', ext.ExtensionFlags: 'IBV_EXT_INFO',
                    ext.Trap: 'VEXT_SA_TRAP'}
        facts = [f'{prefix}_{each.name} == {each.value}'
                 for kind, prefix in prefixes.items() for each in kind]
        source = '#include <infiniband/vext_mr_cache.h>\n#include <infiniband/vext_sa_notice.h>\n'
        source += ''.join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
        subprocess.run([os.environ['CC'], '-I', os.environ['VEXT_INCLUDE'], '-fsyntax-only',
                        '-xc', '-'], input=source, text=True, check=True)

    def test_the_sources_alone_say_what_to_do(self):
        sources = pathlib.Path(__file__).resolve().parents[2] / 'python'
        result = subprocess.run([sys.executable, '-Bc', 'import pyverbs_ext'], text=True,
                                env={'PYTHONPATH': str(sources)}, capture_output=True)
        self.assertIn('ImportError: pyverbs_ext must be installed by pip', result.stderr)

    def test_an_install_works_after_it_is_moved(self):
        with tempfile.TemporaryDirectory() as work:
            for part in 'verbs-ext', 'providers/mmu-notify', 'providers/mr-cache', 'python':
                subprocess.run([os.environ['CMAKE'], '--install',
                                os.path.join(os.environ['VEXT_BUILD'], part)], check=True,
                               env={**os.environ, 'DESTDIR': work + '/a'}, capture_output=True)
            os.rename(work + '/a', work + '/b c')
            marker, = pathlib.Path(work).rglob('pyverbs_ext/py.typed')
            library, = pathlib.Path(work).rglob('libibverbs-ext.so.1')
            env = {'PYTHONPATH': str(marker.parent.parent)}
            # A library in one of the loader's own folders is left to the loader.
            if library.parent.is_relative_to(work + '/b c/usr/lib'):
                env['LD_LIBRARY_PATH'] = str(library.parent)
            paths = subprocess.check_output(
                [sys.executable, '-c',
                 'import pyverbs_ext as x; print(*(e.path for e in x.get_ext_list()))'],
                env=env, text=True)
            self.assertEqual(paths.count('/b c/'), 2, paths)
