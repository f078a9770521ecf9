// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The calls of vext-sa-notice.
#include "objects.hpp"

#include <infiniband/vext_sa_notice.h>

namespace vext::python {
namespace {

using Ops = vext_sa_notice_ops;

int free_id(Hold &hold)
{
	const auto *ops = static_cast<const Ops *>(hold.core->ops);
	auto *id = static_cast<vext_sa_id *>(hold.pointer);
	return hold.core->counted([&] { return without_gil([&] { return ops->free_id(id); }); });
}

constexpr Kind subscription = {
	.release = free_id, .lasting = true, .failure = "Cannot end the subscription"};

PyObject *open_notice_channel(Core *core)
{
	const auto *ops = find_ops<Ops>(VEXT_SA_NOTICE_OPS);
	if (!ops)
		return nullptr;
	if (const int error =
		    core->open<&Ops::destroy_event_channel>(ops, ops->create_event_channel))
		return finish(error);
	return PyLong_FromLong(static_cast<vext_sa_event_channel *>(core->pointer)->fd);
}

PyObject *subscribe(Hold *hold, const char *device, uint8_t port, uint16_t trap, void *key)
{
	const vext_sa_id *id = hold->core->call(&Ops::register_by_name, device, port, trap, key);
	if (!id)
		return finish(errno);
	hold->record(subscription, id);
	return Py_BuildValue("NiN", text(id->ca_name), id->port_num,
			     PyBool_FromLong(id->flags & VEXT_SA_ID_DEFERRED));
}

template <size_t size> PyObject *bytes(const uint8_t (&array)[size])
{
	return PyBytes_FromStringAndSize(reinterpret_cast<const char *>(array), size);
}

// The inner tuple is in the order of the members of Notice.
PyObject *get_notice(Core *core)
{
	vext_sa_event *event = nullptr;
	if (const int error = core->call(&Ops::get_event, &event))
		return finish(error == EAGAIN ? 0 : error, "Cannot read the next notice");
	PyObject *result = Py_BuildValue(
		"ki(iNNNN iIiiii KIIiiiI)", event->context, event->status, event->trap_number,
		bytes(event->raw), bytes(event->issuer_gid.raw), bytes(event->gid.raw),
		bytes(event->gid2.raw), event->type, event->producer_type, event->issuer_lid,
		event->lid, event->lid2, event->port_num, event->key, event->qp, event->qp2,
		event->sl, event->method, event->attr_id, event->attr_mod);
	static_cast<const Ops *>(core->ops)->ack_event(event);
	return result;
}

} // namespace

PyMethodDef notice_functions[] = {
	function<open_notice_channel>("open_notice_channel"),
	core_function<subscribe>("subscribe"),
	core_function<get_notice>("get_notice"),
	{},
};

} // namespace vext::python
