// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The module pyverbs_ext._native.
#include "binding.hpp"

#include <infiniband/verbs.h>

namespace vext::python {

PyTypeObject *core_type, *hold_type;

namespace {

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "pyverbs_ext._native", nullptr, -1};

// The result keeps a reference for as long as the process lasts.
bool add_type(PyObject *module, const char *name, PyType_Spec &spec, PyTypeObject *&result)
{
	PyObject *type = PyType_FromSpec(&spec);
	result = reinterpret_cast<PyTypeObject *>(type);
	return type && !PyObject_SetAttrString(module, name, type);
}

bool fill(PyObject *module)
{
	for (PyMethodDef *functions :
	     {cache_functions, core_functions, dlpack_functions, extension_functions,
	      layout_functions, locate_functions, notice_functions, notify_functions})
		if (PyModule_AddFunctions(module, functions))
			return false;
	return add_type(module, "Core", core_spec, core_type) &&
	       add_type(module, "Hold", hold_spec, hold_type) &&
	       !PyModule_AddIntMacro(module, IBV_ACCESS_LOCAL_WRITE) &&
	       !PyModule_AddIntConstant(module, "SIZEOF_IBV_MR", sizeof(ibv_mr));
}

} // namespace
} // namespace vext::python

PyMODINIT_FUNC PyInit__native()
{
	vext::python::Reference module(PyModule_Create(&vext::python::definition));
	return module && vext::python::fill(module.get()) ? module.release() : nullptr;
}
