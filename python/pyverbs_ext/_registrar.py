# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Stands between the compiled module's callbacks and a program's registrar."""
from __future__ import annotations

import weakref
from typing import Any

from ._native import unsigned
from ._tie import tied_pd
from .errors import UsageError


def has_method(thing: object, method: str) -> bool:
    return callable(getattr(thing, method, None))


class Adapter:
    """Knows each registration by the address of the struct ibv_mr that the cache has for it."""

    def __init__(self, registrar: Any) -> None:
        self.registrar = registrar
        self.takes_pds = has_method(registrar, 'reg_on')
        self.takes_dmabufs = has_method(registrar, 'reg_dmabuf')
        self.registrations: dict[int, Any] = {}
        registers = self.takes_pds or has_method(registrar, 'reg')
        if not registers or not has_method(registrar, 'dereg'):
            raise UsageError('A registrar needs the methods reg and dereg, or reg_on and dereg')

    def _keep(self, mr: int, made: Any) -> tuple[int, int]:
        try:
            keys = unsigned(made.lkey, 32, 'lkey'), unsigned(made.rkey, 32, 'rkey')
        except BaseException:
            self.registrar.dereg(made)
            raise
        self.registrations[mr] = made
        return keys

    def reg(self, mr: int, pd: int, *request: int) -> tuple[int, int]:
        if self.takes_pds:
            return self._keep(mr, self.registrar.reg_on(tied_pd(pd), *request))
        return self._keep(mr, self.registrar.reg(*request))

    def reg_dmabuf(self, mr: int, pd: int, *request: int) -> tuple[int, int]:
        return self._keep(mr, self.registrar.reg_dmabuf(tied_pd(pd), *request))

    def dereg(self, mr: int) -> None:
        self.registrar.dereg(self.registrations[mr])
        del self.registrations[mr]


# By the registrar's id, which is not reused while its adapter lives.
_adapters: weakref.WeakValueDictionary[int, Adapter] = weakref.WeakValueDictionary()


def adapter_of(registrar: Any) -> Adapter:
    """Those who share a named cache must show it the very same adapter."""
    return _adapters.setdefault(id(registrar), Adapter(registrar))
