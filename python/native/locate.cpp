// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Checks a request's numbers, and finds its range in a buffer or at an address.
#include "objects.hpp"

#include <cstring>
#include <limits>

namespace vext::python {
namespace {

// The kernel pins for writing with any of these.
constexpr unsigned writes = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
			    IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;

template <typename Unsigned>
bool to_unsigned(PyObject *object, const char *what, Unsigned &result,
		 int bits = std::numeric_limits<Unsigned>::digits)
{
	const Reference number(PyNumber_Index(object));
	if (!number) {
		if (PyErr_ExceptionMatches(PyExc_TypeError))
			usage_error(EINVAL, "%s must be an integer, not %s", what,
				    Py_TYPE(object)->tp_name);
		return false;
	}
	const uint64_t value = PyLong_AsUnsignedLongLong(number.get());
	result = static_cast<Unsigned>(value);
	if (!PyErr_Occurred() && value <= UINT64_MAX >> (64 - bits))
		return true;
	usage_error(EINVAL, "%s must be from 0 to 2**%d - 1, not %S", what, bits, number.get());
	return false;
}

// A length of None stands for the rest.
bool choose_part(size_t total, PyObject *offset, PyObject *length, size_t &skipped, size_t &taken)
{
	if (!to_unsigned(offset, "offset", skipped))
		return false;
	const size_t rest = skipped < total ? total - skipped : 0;
	taken = rest;
	if (length != Py_None && !to_unsigned(length, "length", taken))
		return false;
	if (taken > 0 && taken <= rest)
		return true;
	usage_error(EINVAL, "%zu bytes at offset %zu are empty or outside %zu bytes", taken,
		    skipped, total);
	return false;
}

PyObject *checked_unsigned(PyObject *object, int bits, const char *what)
{
	uint64_t value = 0;
	return to_unsigned(object, what, value, bits) ? PyLong_FromUnsignedLongLong(value)
						      : nullptr;
}

PyObject *part(size_t total, PyObject *offset, PyObject *length)
{
	size_t skipped = 0;
	size_t taken = 0;
	return choose_part(total, offset, length, skipped, taken)
		       ? Py_BuildValue("kk", skipped, taken)
		       : nullptr;
}

// Whether the elements leave no gap, in whatever order the dimensions come.
bool is_dense(Py_buffer &buffer)
{
	if (PyBuffer_IsContiguous(&buffer, 'A'))
		return true;
	for (Py_ssize_t step = buffer.itemsize; step < buffer.len;) {
		int next = 0;
		while (next < buffer.ndim &&
		       (buffer.shape[next] < 2 || buffer.strides[next] != step))
			next++;
		if (next == buffer.ndim)
			return false;
		step *= buffer.shape[next];
	}
	return true;
}

// In a format, the names of fields stand between colons.
bool format_has_objects(const char *format)
{
	for (bool in_name = false; *format; format++) {
		in_name ^= *format == ':';
		if (*format == 'O' && !in_name)
			return true;
	}
	return false;
}

bool dtype_has_objects(PyObject *array)
{
	const Reference type(PyObject_GetAttrString(array, "dtype"));
	const Reference answer(type ? PyObject_GetAttrString(type.get(), "hasobject") : nullptr);
	PyErr_Clear();
	return answer.get() == Py_True;
}

// By name, since the package does not import NumPy.
bool is_masked(PyObject *array)
{
	for (const PyTypeObject *type = Py_TYPE(array); type; type = type->tp_base)
		if (!strcmp(type->tp_name, "MaskedArray"))
			return true;
	return false;
}

// False with no exception if it is not a buffer.
bool get_buffer(PyObject *memory, Py_buffer &buffer)
{
	if (!PyObject_CheckBuffer(memory))
		return false;
	// Some of NumPy's types, such as dates, have no format.
	for (const int flags : {PyBUF_STRIDES | PyBUF_FORMAT, PyBUF_STRIDES}) {
		if (!PyObject_GetBuffer(memory, &buffer, flags))
			return true;
		if (!PyErr_ExceptionMatches(PyExc_Exception))
			return false;
		PyErr_Clear();
	}
	return false;
}

} // namespace

PyObject *locate_range(Hold *hold, uintptr_t start, size_t size, bool read_only, PyObject *length,
		       PyObject *offset, PyObject *access, PyObject *pd)
{
	size_t skipped = 0;
	if (!to_unsigned(access, "access", hold->request.access) ||
	    !to_unsigned(pd, "pd", hold->request.pd) ||
	    !choose_part(size, offset, length, skipped, hold->request.length))
		return nullptr;
	if (read_only && hold->request.access & writes)
		return usage_error(
			EACCES,
			"The buffer is read-only, so ask for no right to write, or copy it");
	hold->request.addr = reinterpret_cast<void *>(start + skipped);
	Py_RETURN_TRUE;
}

PyObject *locate_plain(Hold *hold, PyObject *memory, PyObject *length, PyObject *offset,
		       PyObject *access, PyObject *pd)
{
	if (PyLong_Check(memory)) {
		uintptr_t start = 0;
		if (length == Py_None)
			return usage_error(EINVAL, "An address needs a length");
		if (!to_unsigned(memory, "address", start))
			return nullptr;
		return locate_range(hold, start, UINTPTR_MAX - start, false, length, offset, access,
				    pd);
	}

	Py_buffer &buffer = hold->kept.buffer;
	if (!get_buffer(memory, buffer))
		return PyErr_Occurred() ? nullptr : PyBool_FromLong(0);
	if (buffer.format ? format_has_objects(buffer.format) : dtype_has_objects(memory))
		return usage_error(
			EINVAL,
			"The array holds pointers to Python objects: convert it to a type of plain data");
	if (is_masked(memory))
		return usage_error(
			EINVAL,
			"The array is masked, so not all of its bytes are data: pass its data, or filled()");
	// A buffer with no dimensions may be an address, as NumPy's integers and c_void_p are.
	if (!buffer.ndim) {
		PyBuffer_Release(&buffer);
		Py_RETURN_FALSE;
	}
	if (!is_dense(buffer))
		return usage_error(
			EINVAL,
			"The buffer is not contiguous: copy it, or pass the whole with an offset and a length");
	return locate_range(hold, reinterpret_cast<uintptr_t>(buffer.buf), buffer.len,
			    buffer.readonly, length, offset, access, pd);
}

PyMethodDef locate_functions[] = {
	function<checked_unsigned>("unsigned"),
	function<part>("part"),
	{},
};

} // namespace vext::python
