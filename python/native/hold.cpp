// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// _native.Hold: its release, and what must stay alive until then.
#include "objects.hpp"

#include <structmember.h>

#include "callbacks.hpp"

namespace vext::python {
namespace {

// What a borrower points to after the put. pyverbs would follow a null pointer, whereas these keys
// only make a work request fail. The range is one that librdmacm's assertions accept.
ibv_mr released_mr = {.length = SIZE_MAX};

void keep_until_released(Hold &hold)
{
	Py_INCREF(&hold.object);
	Py_XSETREF(hold.kept.self, &hold.object);
}

} // namespace

int Hold::record(const Kind &its_kind, const void *result)
{
	if (!result)
		return errno;
	kind = &its_kind;
	pointer = const_cast<void *>(result);
	LIST_INSERT_HEAD(&core->holds, this, link);
	if (kind->lasting)
		keep_until_released(*this);
	return 0;
}

const Kind *Taken::take(Hold &hold)
{
	kept_ = std::exchange(hold.kept, {});
	if (hold.kind)
		LIST_REMOVE(&hold, link);
	// A borrower that has been finalized keeps its null pointer.
	if (ibv_mr **lent = std::exchange(hold.lent, nullptr); lent && *lent)
		*lent = &released_mr;
	return std::exchange(hold.kind, nullptr);
}

void Taken::give_back(Hold &hold, const Kind &kind)
{
	std::swap(hold.kept, kept_);
	hold.record(kind, hold.pointer);
	// Its finalizer may have run already, and runs only once.
	keep_until_released(hold);
}

Taken::~Taken()
{
	PyBuffer_Release(&kept_.buffer);
	for (PyObject *object : {kept_.keeper, kept_.borrower, kept_.parent, kept_.self})
		Py_XDECREF(object);
}

namespace {

// Releases it if it is held, and drops its references. Returns 0 or an errno value.
int release(Hold &hold)
{
	Taken taken;
	const Kind *kind = taken.take(hold);
	const int error = kind ? kind->release(hold) : 0;
	if (error && kind->survives(error))
		taken.give_back(hold, *kind);
	return error;
}

PyObject *try_release(Hold *hold)
{
	return hold->kind ? PyLong_FromLong(release(*hold)) : Py_BuildValue("");
}

PyObject *close(Hold *hold)
{
	if (hold->kind && !hold->core->may_release())
		return nullptr;
	// The core's close releases it, once no handle makes it busy.
	if (hold->kind && hold->kind->lasting && hold->core->closing)
		Py_RETURN_NONE;
	const char *failure = hold->kind ? hold->kind->failure : nullptr;
	const int error = release(*hold);
	return failure ? finish(error, "%s", failure) : finish(error);
}

// These two are not in Python, where an interrupt could come before their first line.
PyObject *enter_with(Hold *hold)
{
	Py_INCREF(&hold->object);
	return &hold->object;
}

PyObject *exit_with(Hold *hold, PyObject * /*type*/, PyObject * /*value*/, PyObject * /*traceback*/)
{
	return close(hold);
}

PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject * /*keywords*/)
{
	PyObject *core = nullptr;
	PyObject *parent = nullptr;
	if (!PyArg_ParseTuple(arguments, "|O!O", core_type, &core, &parent))
		return nullptr;
	auto *hold = reinterpret_cast<Hold *>(type->tp_alloc(type, 0));
	if (!hold)
		return nullptr;
	Py_XINCREF(core);
	Py_XINCREF(parent);
	hold->core = reinterpret_cast<Core *>(core);
	hold->kept.parent = parent;
	return &hold->object;
}

// There is no tp_clear, since it is finalize that breaks a cycle.
int traverse(Hold *hold, visitproc visit, void *arg)
{
	const Kept &kept = hold->kept;
	for (PyObject *object : {kept.buffer.obj, kept.keeper, kept.borrower, kept.parent})
		Py_VISIT(object);
	Py_VISIT(hold->core);
	return 0;
}

void finalize(Hold *hold)
{
	PyObject *type = nullptr;
	PyObject *value = nullptr;
	PyObject *traceback = nullptr;
	PyErr_Fetch(&type, &value, &traceback);

	if (!hold->kind) {
		// Not through close, which would take a callback's failure from the call it is for.
		release(*hold);
	} else if (in_callback()) {
		// The collector also runs inside a registrar, which may not call the cache.
		keep_until_released(*hold);
		Py_XDECREF(PyObject_CallMethod(&hold->object, "_close_later", nullptr));
	} else {
		Py_XDECREF(close(hold));
	}
	if (PyErr_Occurred())
		PyErr_WriteUnraisable(&hold->object);
	PyErr_Restore(type, value, traceback);
}

void destroy(Hold *hold)
{
	if (PyObject_CallFinalizerFromDealloc(&hold->object))
		return;
	PyObject_GC_UnTrack(hold);
	Py_XDECREF(hold->core);
	PyTypeObject *type = Py_TYPE(hold);
	type->tp_free(hold);
	Py_DECREF(type);
}

PyObject *is_closed(PyObject *self, void * /*closure*/)
{
	return PyBool_FromLong(!reinterpret_cast<Hold *>(self)->kind);
}

PyObject *is_lasting(Hold *hold)
{
	return PyBool_FromLong(hold->kind && hold->kind->lasting);
}

// A zero-based registration counts from its own start.
PyObject *wire_addr(Hold *hold)
{
	const bool zero_based = hold->registration.access & IBV_ACCESS_ZERO_BASED;
	const auto origin =
		reinterpret_cast<uintptr_t>(zero_based ? hold->registration.addr : nullptr);
	return PyLong_FromSize_t(reinterpret_cast<uintptr_t>(hold->request.addr) - origin);
}

PyMethodDef methods[] = {
	method<close>("close"),
	method<enter_with>("__enter__"),
	method<exit_with>("__exit__"),
	method<try_release>("_release"),
	method<is_lasting>("_is_lasting"),
	method<wire_addr>("_wire_addr"),
	method<locate_plain>("_locate_plain"),
	method<locate_range>("_locate_range"),
	{},
};

// On Linux a pointer and a size_t are as wide as an unsigned long.
PyMemberDef members[] = {
	{"addr", T_ULONG, offsetof(Hold, request.addr), READONLY,
	 "The start of the range that was asked for."},
	{"length", T_ULONG, offsetof(Hold, request.length), READONLY,
	 "The length of the range that was asked for."},
	{"_pd", T_UINT, offsetof(Hold, request.pd), READONLY},
	{"_core", T_OBJECT, offsetof(Hold, core), READONLY},
	{"_access", T_UINT, offsetof(Hold, registration.access), READONLY},
	{"_lkey", T_UINT, offsetof(Hold, registration.lkey), READONLY},
	{"_rkey", T_UINT, offsetof(Hold, registration.rkey), READONLY},
	{"_mr_addr", T_ULONG, offsetof(Hold, registration.addr), READONLY},
	{"_mr_length", T_ULONG, offsetof(Hold, registration.length), READONLY},
	{"_ibv_mr", T_ULONG, offsetof(Hold, registration.mr), READONLY},
	{"_buffer", T_OBJECT, offsetof(Hold, kept.buffer.obj), READONLY},
	{"_borrower", T_OBJECT, offsetof(Hold, kept.borrower), READONLY},
	{"_keeper", T_OBJECT, offsetof(Hold, kept.keeper)},
	{},
};

PyGetSetDef properties[] = {{"closed", is_closed}, {}};

PyType_Slot slots[] = {
	{Py_tp_new, slot(create)},	  {Py_tp_traverse, slot(traverse)},
	{Py_tp_finalize, slot(finalize)}, {Py_tp_dealloc, slot(destroy)},
	{Py_tp_methods, methods},	  {Py_tp_members, members},
	{Py_tp_getset, properties},	  {},
};

} // namespace

PyType_Spec hold_spec = {"pyverbs_ext._native.Hold", sizeof(Hold), 0,
			 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};

} // namespace vext::python
