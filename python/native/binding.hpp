// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Makes Python functions of C++ ones, and Python exceptions of errno values.
//
// A function that returns null, or false, has set an exception, unless its comment says otherwise.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cerrno>
#include <concepts>
#include <memory>
#include <tuple>
#include <utility>

namespace vext::python {

struct Core;
struct Hold;

struct DropReference {
	void operator()(PyObject *object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, DropReference>;

// A str, or None for null.
PyObject *text(const char *string);

// Raises the class of that name in errors.py. It takes over the arguments and the cause.
PyObject *raise_error(const char *name, PyObject *arguments, PyObject *cause = nullptr);

// Raises UsageError. The format, here and below, is that of PyUnicode_FromFormat.
PyObject *usage_error(int error, const char *format, ...);

// Ends a call to an extension: returns None for 0, and otherwise raises ExtError, with whatever a
// callback raised meanwhile as its cause. An interrupt in a callback is raised in either case.
PyObject *finish(int error, const char *format, ...);

// The same, with the sentence that the extension has left as the message.
PyObject *finish(int error);

// Python's threads run meanwhile. It keeps errno.
template <typename Body> auto without_gil(Body &&body)
{
	PyThreadState *thread = PyEval_SaveThread();
	const auto result = body();
	PyEval_RestoreThread(thread);
	return result;
}

// Each type of parameter has a convert(). A string is a str, bytes or None.
bool convert(PyObject *object, PyObject *&result);
bool convert(PyObject *object, Core *&result);
bool convert(PyObject *object, Hold *&result);
bool convert(PyObject *object, const char *&result);
bool convert(PyObject *object, bool &result);

// The caller has checked the range, with unsigned().
template <std::integral Integer> bool convert(PyObject *object, Integer &result)
{
	result = static_cast<Integer>(PyLong_AsUnsignedLongLongMask(object));
	return !PyErr_Occurred();
}

// Any other pointer is an address or None.
template <typename Target> bool convert(PyObject *object, Target *&result)
{
	result = static_cast<Target *>(object == Py_None ? nullptr : PyLong_AsVoidPtr(object));
	return !PyErr_Occurred();
}

// If self is not null, it is the first argument.
template <typename... Parameters>
PyObject *convert_and_call(PyObject *(*target)(Parameters...), PyObject *self,
			   PyObject *const *arguments, size_t count)
{
	if (count + (self ? 1 : 0) != sizeof...(Parameters))
		return PyErr_Format(PyExc_TypeError, "%zu is the wrong number of arguments", count);
	const auto next = [&] { return self ? std::exchange(self, nullptr) : *arguments++; };
	const auto fill = [&](auto &...value) { return (convert(next(), value) && ...); };
	std::tuple<Parameters...> values;
	return std::apply(fill, values) ? std::apply(target, values) : nullptr;
}

// Python's tables have one type for every kind of function.
template <typename Function> void *slot(Function *function)
{
	return reinterpret_cast<void *>(function);
}

// An entry for the module's table of functions, or for a type's table of methods.
template <auto target, bool is_method = false> PyMethodDef function(const char *name) noexcept
{
	const auto entry = +[](PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
		return convert_and_call(target, is_method ? self : nullptr, arguments, count);
	};
	return {name, reinterpret_cast<PyCFunction>(slot(entry)), METH_FASTCALL};
}

template <auto target> PyMethodDef method(const char *name) noexcept
{
	return function<target, true>(name);
}

// Each file's part of the module. _native.pyi describes them all.
extern PyMethodDef cache_functions[], core_functions[], dlpack_functions[], extension_functions[],
	layout_functions[], locate_functions[], notice_functions[], notify_functions[];
extern PyType_Spec core_spec, hold_spec;
extern PyTypeObject *core_type, *hold_type;

} // namespace vext::python
