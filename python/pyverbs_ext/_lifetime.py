# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Owns the C objects, so that no order of close, collection, fork or exit can misuse one.

A Core owns one cache or channel. It stays in a global set until closed, so the collector never
takes it or its PD apart; the public object in front of it is what gets collected, and closes it.

Finalizers and signal handlers can run in the middle of any of this, so calls take no lock: the
compiled module counts them, and close waits until there are none.
"""
from __future__ import annotations

import _thread
import atexit
import os
import threading
import time
from contextlib import ExitStack
from errno import EBUSY, EDEADLK, ESHUTDOWN
from typing import Any, Callable, TypeVar

from . import _native
from .errors import ExtError, UsageError

_T = TypeVar('_T')
_Self = TypeVar('_Self', bound='Scoped')
_cores: set[Core] = set()
_exiting = False


class Core(_native.Core):
    def __init__(self, what: str) -> None:
        self.what = what
        self.children: set[Core] = set()
        # What must stay alive for as long as the C object does: the registrar's adapter, and the
        # PDs, each of which has a function here that lets go of it.
        self.adapter: Any = None
        self.after_close: set[Callable[[], object]] = set()
        self.lock = threading.Lock()
        _cores.add(self)
        if _exiting:
            _cores.discard(self)
            raise UsageError(f'Cannot open a {what} while the interpreter exits', ESHUTDOWN)

    def open(self, body: Callable[[], _T]) -> _T:
        """Runs the body that opens it, and closes it if that fails."""
        try:
            return self.run(body)
        except BaseException:
            self._shut_down()
            raise

    def _wait_for_calls(self) -> None:
        while self.calls:
            time.sleep(0.001)

    def _shut_down(self) -> int:
        """Releases all that it can. Returns the errno value of the first failure, or 0."""
        with self.lock:
            self.closing = True
            self._wait_for_calls()
            errors: list[int | None] = [child._shut_down() for child in self.children.copy()]
            # Handles come first, since they would make pools and PDs busy.
            for lasting in False, True:
                errors += [each._release() for each in self.holds()
                           if each._is_lasting() == lasting]
                # Other threads may have begun to release some.
                self._wait_for_calls()
            errors.append(self.destroy())
            if errors[-1] != EBUSY:
                for let_go in self.after_close.copy():
                    let_go()
                self.adapter = None
                _cores.discard(self)
            return next(filter(None, errors), 0)

    def close(self) -> None:
        if self not in _cores:
            return
        if _native.in_call():
            raise UsageError(f'Cannot close a {self.what} from inside a call to one', EDEADLK)
        error = _native.run_as_call(self._shut_down)
        if error:
            state = ('still in use, so first release the handles that others hold of it'
                     if self in _cores else
                     'closed, but an MR failed to deregister, perhaps for a window bound to it')
            raise ExtError(f'The {self.what} is {state}', error)


class Scoped:
    """Closes at the end of a with block."""

    __slots__ = ('__weakref__',)

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _close_later(self) -> None:
        """For a finalizer that runs where closing would wait for itself."""
        if not _exiting:
            _thread.start_new_thread(self.close, ())

    def __reduce__(self) -> Any:
        raise TypeError(f'A {type(self).__name__} cannot be copied or pickled')


class Owner(Scoped):
    """The public face of a core. It also closes when collected."""

    _core: Core

    def close(self) -> None:
        """Waits for calls on other threads, and releases whatever is still held."""
        self._core.close()

    @property
    def closed(self) -> bool:
        return not hasattr(self, '_core') or (self._core.closing and not self._core.pointer)

    def __del__(self) -> None:
        if self.closed:
            return
        # The collector also runs inside calls and callbacks.
        if _native.in_call():
            self._close_later()
        else:
            self.close()


def _at_exit() -> None:
    """Past this point a thread of the cache's could no longer run a Python registrar."""
    global _exiting
    _exiting = True
    # An interrupt in one close must not leave the others open.
    with ExitStack() as closers:
        for core in _cores.copy():
            closers.callback(core.close)


def _in_child() -> None:
    """The other threads are gone, and their calls will never end."""
    for core in _cores.copy():
        core.calls = 0
        core.lock = threading.Lock()


atexit.register(_at_exit)
os.register_at_fork(after_in_child=_in_child)
