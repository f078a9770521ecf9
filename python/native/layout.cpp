// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Reads and fills in the structs of libibverbs that pyverbs' objects point to.
#include "objects.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

namespace vext::python {
namespace {

// Copies from an address that may be wild. Only the kernel follows it.
// A bad address gives false with no exception.
template <typename Struct> bool read_safely(const Struct *address, Struct &copy)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC)) {
		PyErr_SetFromErrno(PyExc_OSError);
		return false;
	}
	constexpr ssize_t size = sizeof(Struct);
	const bool copied = address && write(ends[1], address, size) == size &&
			    read(ends[0], &copy, size) == size;
	close(ends[0]);
	close(ends[1]);
	return copied;
}

PyObject *not_found()
{
	return PyErr_Occurred() ? nullptr : Py_BuildValue("");
}

PyObject *read_context(const ibv_context *address)
{
	ibv_context context;
	ibv_device device;
	if (!read_safely(address, context) || !read_safely(context.device, device) ||
	    strncmp(device.dev_name, "uverbs", strlen("uverbs")) != 0)
		return not_found();
	const auto length = static_cast<Py_ssize_t>(strnlen(device.name, sizeof(device.name)));
	return Py_BuildValue("y#i", device.name, length, context.cmd_fd);
}

PyObject *read_pd(const ibv_pd *address)
{
	ibv_pd pd;
	return read_safely(address, pd) ? Py_BuildValue("kI", pd.context, pd.handle) : not_found();
}

PyObject *read_pd_of_mr(const ibv_mr *address)
{
	ibv_mr mr;
	return read_safely(address, mr) ? PyLong_FromVoidPtr(mr.pd) : not_found();
}

PyObject *read_pointer(const uintptr_t *address)
{
	uintptr_t pointer = 0;
	return read_safely(address, pointer) ? PyLong_FromSize_t(pointer) : not_found();
}

PyObject *lend(Hold *hold, PyObject *borrower, ibv_mr **member, void *addr, ibv_mr *copy)
{
	if (!hold->kind || hold->kept.borrower)
		Py_RETURN_NONE;
	Py_INCREF(borrower);
	hold->kept.borrower = borrower;
	hold->lent = member;
	// pyverbs posts an MR's whole length by default, so the struct must be of the request.
	ibv_mr *real = hold->registration.mr;
	*copy = *real;
	copy->addr = addr;
	copy->length = hold->request.length;
	*member = real->addr == copy->addr && real->length == copy->length ? real : copy;
	Py_RETURN_NONE;
}

} // namespace

PyMethodDef layout_functions[] = {
	function<read_context>("read_context"),
	function<read_pd>("read_pd"),
	function<read_pd_of_mr>("read_pd_of_mr"),
	function<read_pointer>("read_pointer"),
	function<lend>("lend"),
	{},
};

} // namespace vext::python
