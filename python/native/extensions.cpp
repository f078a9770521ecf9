// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The calls of libibverbs-ext itself, which list and look up extensions.
#include "binding.hpp"

#include <dlfcn.h>

#include <cstring>

#include <infiniband/verbs_ext.h>

namespace vext::python {
namespace {

// Runs the body on the device of that name, or for null on none. The device is from a list of our
// own, which no close on another thread can free.
template <typename Body> PyObject *with_device(const char *name, Body &&body)
{
	if (!name)
		return body(nullptr);
	// Like every part that is loaded into programs, the module does not link libibverbs.
	void *verbs = without_gil([] { return dlopen("libibverbs.so.1", RTLD_NOW); });
	if (!verbs)
		return finish(ENODEV, "A device needs libibverbs, so install rdma-core: %s",
			      dlerror());
	const auto get_list = reinterpret_cast<decltype(&ibv_get_device_list)>(
		dlsym(verbs, "ibv_get_device_list"));
	const auto free_list = reinterpret_cast<decltype(&ibv_free_device_list)>(
		dlsym(verbs, "ibv_free_device_list"));

	const std::unique_ptr<ibv_device *, decltype(free_list)> devices(
		without_gil([&] { return get_list(nullptr); }), free_list);
	for (ibv_device **device = devices.get(); device && *device; device++)
		if (!strcmp((*device)->name, name))
			return body(*device);
	return finish(ENODEV, "There is no RDMA device '%s'; ibv_devices lists them", name);
}

// Each tuple is in the order of the members of Extension.
PyObject *take_list(ibv_ext_info **infos)
{
	if (!infos)
		return finish(errno, "Cannot list the extensions");
	Reference list(PyList_New(0));
	for (ibv_ext_info **next = infos; list && *next; next++) {
		const ibv_ext_info &info = **next;
		const Reference item(Py_BuildValue("NIINN", text(info.name), info.version,
						   info.flags, text(info.path), text(info.error)));
		if (!item || PyList_Append(list.get(), item.get()))
			list.reset();
	}
	ibv_free_ext_list(infos);
	return list.release();
}

PyObject *describe(const void *table)
{
	const auto *header = static_cast<const ibv_ext_ops_header *>(table);
	return header ? Py_BuildValue("kII", header, header->size, header->version) : finish(errno);
}

PyObject *get_ext_list(const char *device_name)
{
	return with_device(device_name, [](ibv_device *device) {
		return take_list(without_gil([&] { return ibv_get_ext_list(device, nullptr); }));
	});
}

PyObject *get_ext_failures()
{
	return take_list(without_gil([] { return ibv_get_ext_failures(nullptr); }));
}

PyObject *have_ext_ops(const char *device_name, const char *name)
{
	return with_device(device_name, [&](ibv_device *device) {
		return PyBool_FromLong(without_gil([&] { return ibv_have_ext_ops(device, name); }));
	});
}

PyObject *get_device_ext_ops(const char *device_name, const char *name)
{
	return with_device(device_name, [&](ibv_device *device) {
		return describe(without_gil([&] { return ibv_get_device_ext_ops(device, name); }));
	});
}

PyObject *get_ext_op(ibv_context **member, const char *name)
{
	if (!member)
		return describe(without_gil([&] { return ibv_get_ext_op(nullptr, name); }));
	// With the GIL, so that no other thread closes the context meanwhile.
	return *member ? describe(ibv_get_ext_op(*member, name))
		       : usage_error(EBADF, "The Context is closed");
}

PyObject *last_error()
{
	return text(ibv_ext_last_error());
}

} // namespace

PyMethodDef extension_functions[] = {
	function<get_ext_list>("get_ext_list"),
	function<get_ext_failures>("get_ext_failures"),
	function<have_ext_ops>("have_ext_ops"),
	function<get_device_ext_ops>("get_device_ext_ops"),
	function<get_ext_op>("get_ext_op"),
	function<last_error>("last_error"),
	{},
};

} // namespace vext::python
