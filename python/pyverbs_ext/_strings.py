# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Checks the names that are given to C."""
from __future__ import annotations

import os

from .errors import UsageError


def c_string(text: str | bytes, what: str) -> bytes:
    try:
        encoded = os.fsencode(text)
    except (TypeError, UnicodeError):
        raise UsageError(f'{what} must be a string, not {text!r}') from None
    if b'\0' in encoded:
        raise UsageError(f'{what} has a NUL in it')
    return encoded
