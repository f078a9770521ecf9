# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""pyverbs' exceptions, each with errno as well as pyverbs' error_code."""
from __future__ import annotations

import os
from errno import EINVAL, errorcode

from ._pyverbs import PyverbsRDMAError, PyverbsUserError


class ExtError(PyverbsRDMAError):  # type: ignore[misc]
    """A call failed. The message has the library's sentence, and the name of errno."""

    def __init__(self, message: str, errno: int = -1) -> None:
        super().__init__(message, errno)
        self.errno = errno
        if errno in errorcode:
            # The usual texts mislead: a look-up's miss is no missing file.
            usual = f': {os.strerror(errno)}'
            if message.endswith(usual):
                message = message[:-len(usual)]
            self.args = f'{message} ({errorcode[errno]})',


class RefusedError(ExtError):
    """The monitor cannot vouch for a range. reason is the short name of why."""

    def __init__(self, message: str, errno: int = -1, reason: str = '') -> None:
        super().__init__(message, errno)
        self.reason = reason


class UsageError(PyverbsUserError):  # type: ignore[misc]
    """A bad argument, or an object that is closed."""

    def __init__(self, message: str, errno: int = EINVAL) -> None:
        super().__init__(message)
        self.errno = self.error_code = errno
