// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "callbacks.hpp"

#include <new>

#include "objects.hpp"

namespace vext::python {
namespace {

constinit thread_local unsigned callbacks_running = 0;
constinit thread_local PyObject *last_failure = nullptr;

bool is_interrupt(PyObject *exception)
{
	return !PyErr_GivenExceptionMatches(exception, PyExc_Exception);
}

int errno_of(PyObject *exception)
{
	for (const char *name : {"errno", "error_code"}) {
		const Reference member(PyObject_GetAttrString(exception, name));
		const long code = member ? PyLong_AsLong(member.get()) : 0;
		PyErr_Clear();
		if (code > 0 && code < 4096)
			return static_cast<int>(code);
	}
	return is_interrupt(exception) ? EINTR : EIO;
}

// Clears the exception that is set, keeps it for this thread's call, and returns its errno value.
int keep_failure()
{
	PyObject *type = nullptr;
	PyObject *exception = nullptr;
	PyObject *traceback = nullptr;
	PyErr_Fetch(&type, &exception, &traceback);
	PyErr_NormalizeException(&type, &exception, &traceback);
	PyException_SetTraceback(exception, traceback ? traceback : Py_None);
	Py_DECREF(type);
	Py_XDECREF(traceback);
	const int error = errno_of(exception);
	// On the cache's own thread nobody would take it.
	Py_XDECREF(calls_on_this_thread ? std::exchange(last_failure, exception) : exception);
	return error;
}

// Runs the body with the GIL. Returns 0, or the errno value of what it raised.
template <typename Body> int in_python(Body &&body)
{
	// It counts from before the thread takes the GIL, since the collector may run from then on.
	callbacks_running++;
	const PyGILState_STATE state = PyGILState_Ensure();
	const int error = body() ? 0 : keep_failure();
	PyGILState_Release(state);
	callbacks_running--;
	return error;
}

// The cache gets an ibv_mr that has only the keys. Python knows the registration by its address.
ibv_mr *register_with(void *adapter, const char *name, const char *format, auto... request)
{
	std::unique_ptr<ibv_mr> mr(new (std::nothrow) ibv_mr{});
	const int error = !mr ? ENOMEM : in_python([&] {
		const Reference keys(PyObject_CallMethod(static_cast<PyObject *>(adapter), name,
							 format, mr.get(), request...));
		return keys && PyArg_ParseTuple(keys.get(), "II", &mr->lkey, &mr->rkey);
	});
	if (!error)
		return mr.release();
	mr.reset();
	errno = error;
	return nullptr;
}

ibv_mr *reg(void *adapter, ibv_pd *pd, const vext_mr_request *request, void ** /*context*/)
{
	return register_with(adapter, "reg", "kkkkI", pd, request->addr, request->length,
			     request->access);
}

ibv_mr *reg_dmabuf(void *adapter, ibv_pd *pd, const vext_mr_dmabuf_request *request,
		   void ** /*context*/)
{
	return register_with(adapter, "reg_dmabuf", "kkiKkKI", pd, request->fd, request->offset,
			     request->length, request->iova, request->access);
}

int dereg(void *adapter, ibv_mr *mr, void * /*context*/)
{
	const int error = in_python([&] {
		return Reference(
			PyObject_CallMethod(static_cast<PyObject *>(adapter), "dereg", "k", mr));
	});
	if (!error)
		delete mr;
	return error;
}

int pin(void *functions, void **made)
{
	return in_python([&] {
		return *made = PyObject_CallObject(static_cast<PinFunctions *>(functions)->pin,
						   nullptr);
	});
}

void unpin(void *functions, void *made)
{
	in_python([&] {
		return Reference(PyObject_CallFunction(
			static_cast<PinFunctions *>(functions)->unpin, "(N)", made));
	});
}

} // namespace

bool in_callback()
{
	return callbacks_running;
}

bool take_callback_failure(Reference &failure)
{
	failure.reset(std::exchange(last_failure, nullptr));
	if (!failure || !is_interrupt(failure.get()))
		return true;
	PyErr_SetObject(PyExceptionInstance_Class(failure.get()), failure.get());
	return false;
}

vext_mr_registrar make_registrar(PyObject *adapter, bool takes_dmabufs)
{
	return {sizeof(vext_mr_registrar), reg, dereg, adapter,
		takes_dmabufs ? reg_dmabuf : nullptr};
}

vext_mmu_pinner make_pinner(PinFunctions &functions)
{
	return {sizeof(vext_mmu_pinner), pin, unpin, &functions};
}

} // namespace vext::python
