// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "binding.hpp"

#include <cstdarg>

#include <infiniband/verbs_ext.h>

#include "callbacks.hpp"

namespace vext::python {

PyObject *text(const char *string)
{
	return string ? PyUnicode_DecodeFSDefault(string) : Py_BuildValue("");
}

PyObject *raise_error(const char *name, PyObject *arguments, PyObject *cause)
{
	const Reference owned_arguments(arguments);
	Reference owned_cause(cause);
	const Reference errors(arguments ? PyImport_ImportModule("pyverbs_ext.errors") : nullptr);
	const Reference error(errors ? PyObject_CallMethod(errors.get(), name, "O", arguments)
				     : nullptr);
	if (!error)
		return nullptr;
	PyException_SetCause(error.get(), owned_cause.release());
	PyErr_SetObject(PyExceptionInstance_Class(error.get()), error.get());
	return nullptr;
}

PyObject *usage_error(int error, const char *format, ...)
{
	PyErr_Clear();
	va_list values;
	va_start(values, format);
	PyObject *message = PyUnicode_FromFormatV(format, values);
	va_end(values);
	return raise_error("UsageError", Py_BuildValue("Ni", message, error));
}

PyObject *finish(int error, const char *format, ...)
{
	Reference cause;
	if (!take_callback_failure(cause))
		return nullptr;
	if (!error)
		Py_RETURN_NONE;
	va_list values;
	va_start(values, format);
	PyObject *message = PyUnicode_FromFormatV(format, values);
	va_end(values);
	return raise_error("ExtError", Py_BuildValue("Ni", message, error), cause.release());
}

PyObject *finish(int error)
{
	return finish(error, "%s", error ? ibv_ext_last_error() : "");
}

bool convert(PyObject *object, PyObject *&result)
{
	result = object;
	return true;
}

bool convert(PyObject *object, Core *&result)
{
	result = reinterpret_cast<Core *>(object);
	return PyObject_TypeCheck(object, core_type) || PyErr_BadArgument();
}

bool convert(PyObject *object, Hold *&result)
{
	result = reinterpret_cast<Hold *>(object);
	return PyObject_TypeCheck(object, hold_type) || PyErr_BadArgument();
}

bool convert(PyObject *object, const char *&result)
{
	return PyArg_Parse(object, PyBytes_Check(object) ? "y" : "z", &result);
}

bool convert(PyObject *object, bool &result)
{
	const int truth = PyObject_IsTrue(object);
	result = truth > 0;
	return truth >= 0;
}

} // namespace vext::python
