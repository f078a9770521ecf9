# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The classes of pyverbs that the package uses, or stand-ins where pyverbs is not installed.

No object is an instance of a stand-in, so an argument that should be one is refused as usual.
"""
from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING, Any

__all__ = ['CMID', 'Context', 'Device', 'MR', 'PD', 'PyverbsRDMAError', 'PyverbsUserError', 'SGE']

# A pyverbs that is there but broken must show its own error.
if TYPE_CHECKING or importlib.util.find_spec('pyverbs'):
    from pyverbs.cmid import CMID
    from pyverbs.device import Context, Device
    from pyverbs.mr import MR
    from pyverbs.pd import PD
    from pyverbs.pyverbs_error import PyverbsRDMAError, PyverbsUserError
    from pyverbs.wr import SGE
else:
    class _Missing:
        def __new__(cls, *arguments: Any) -> Any:
            raise ModuleNotFoundError('This needs pyverbs, which is not installed', name='pyverbs')

    CMID, Context, Device, MR, PD, SGE = (
        type(name, (_Missing,), {}) for name in ('CMID', 'Context', 'Device', 'MR', 'PD', 'SGE'))

    class PyverbsRDMAError(Exception):
        def __init__(self, message: str, error_code: int = -1) -> None:
            super().__init__(message)
            self.error_code = error_code

    class PyverbsUserError(Exception):
        pass
