// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// _native.Core: who may call a cache or channel, and the steps of its close.
#include "objects.hpp"

#include <structmember.h>

#include "callbacks.hpp"

namespace vext::python {

constinit thread_local unsigned calls_on_this_thread = 0;

// A hold can be released while the core is closing, since the close waits for that.
bool Core::may_release() const
{
	if (!has_registrar || !in_callback())
		return true;
	usage_error(EDEADLK, "A registrar may not call the cache: do that after it has returned");
	return false;
}

bool Core::may_call() const
{
	if (!closing)
		return may_release();
	usage_error(EBADF,
		    "The cache or channel is closed, by itself or with its PD, so open another");
	return false;
}

namespace {

PyObject *run_as_call(PyObject *body)
{
	calls_on_this_thread++;
	Reference result(PyObject_CallObject(body, nullptr));
	calls_on_this_thread--;
	// Left for later, a failure would keep the caller's frames and surface in another call.
	Reference failure;
	return take_callback_failure(failure) ? result.release() : nullptr;
}

PyObject *in_call()
{
	return PyBool_FromLong(calls_on_this_thread || in_callback());
}

PyObject *run(Core *core, PyObject *body)
{
	return core->may_call() ? core->counted([&] { return run_as_call(body); }) : nullptr;
}

PyObject *list_holds(Core *core)
{
	Reference list(PyList_New(0));
	for (Hold *hold = LIST_FIRST(&core->holds); list && hold; hold = LIST_NEXT(hold, link))
		if (PyList_Append(list.get(), &hold->object))
			return nullptr;
	return list.release();
}

PyObject *destroy(Core *core)
{
	void *pointer = std::exchange(core->pointer, nullptr);
	int error = core->calls || !LIST_EMPTY(&core->holds) ? EBUSY : 0;
	if (!error && pointer && core->destroy)
		error = without_gil([&] { return core->destroy(core->ops, pointer); });
	if (error == EBUSY) {
		core->pointer = pointer;
		core->closing = false;
	}
	return PyLong_FromLong(error);
}

PyObject *share(Core *core, Core *owner)
{
	core->ops = owner->ops;
	core->pointer = owner->pointer;
	Py_RETURN_NONE;
}

PyMethodDef methods[] = {
	method<run>("run"),
	method<list_holds>("holds"),
	method<destroy>("destroy"),
	method<share>("share"),
	{},
};

PyMemberDef members[] = {
	{"pointer", T_ULONG, offsetof(Core, pointer), READONLY},
	{"calls", T_INT, offsetof(Core, calls)},
	{"closing", T_BOOL, offsetof(Core, closing)},
	{},
};

PyType_Slot slots[] = {
	{Py_tp_new, slot(PyType_GenericNew)},
	{Py_tp_methods, methods},
	{Py_tp_members, members},
	{},
};

} // namespace

PyType_Spec core_spec = {"pyverbs_ext._native.Core", sizeof(Core), 0,
			 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};

PyMethodDef core_functions[] = {
	function<run_as_call>("run_as_call"),
	function<in_call>("in_call"),
	{},
};

} // namespace vext::python
