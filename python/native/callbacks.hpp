// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Lets the extensions pin and unpin through Python, from any thread.
#pragma once

#include "binding.hpp"

#include <infiniband/vext_mr_cache.h>

namespace vext::python {

// Whether this thread is in a callback that an extension has made into Python.
bool in_callback();

// Takes what a callback has raised during this thread's call, if anything. If that is an interrupt,
// it is raised again.
bool take_callback_failure(Reference &failure);

// The adapter is that of _registrar.py, and must outlive the cache.
vext_mr_registrar make_registrar(PyObject *adapter, bool takes_dmabufs);

struct PinFunctions {
	PyObject *pin, *unpin;
};

// Each of its pins is a reference to what functions.pin returned.
vext_mmu_pinner make_pinner(PinFunctions &functions);

} // namespace vext::python
