// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The extension's table: it checks the arguments, and leaves the rest to the channel.
#include "channel.hpp"
#include "util/explain.hpp"
namespace vext::notices {
namespace {

vext_sa_event_channel *create_event_channel()
{
	return explained_call("cannot create a channel for notices", Channel::create);
}

int destroy_event_channel(vext_sa_event_channel *channel)
{
	if (!channel)
		return EINVAL;
	Channel::destroy(static_cast<Channel *>(channel));
	return 0;
}

Error not_infiniband(const PortName &port)
{
	ibv_ext_set_error("%s", why_no_port(port, EOPNOTSUPP).c_str());
	return {EOPNOTSUPP};
}

Result<PortName> port_of_context(ibv_context *device, uint8_t number)
{
	if (!device)
		return explain({EINVAL}, "the context is NULL");
	const PortName port{device->device->name, number};
	ibv_port_attr attr{};
	// As ibv_query_port() does, which would have us link libibverbs.
	const verbs_context *ops = verbs_get_ctx_op(device, query_port);
	if (const int error =
		    ops ? ops->query_port(device, number, &attr, sizeof(attr)) : EOPNOTSUPP)
		return explain({error}, ("cannot query " + port.text()).c_str());
	if (device->device->transport_type != IBV_TRANSPORT_IB ||
	    attr.link_layer == IBV_LINK_LAYER_ETHERNET)
		return not_infiniband(port);
	return port;
}

Result<PortName> port_of_name(const char *name, uint8_t number)
{
	if (name && (!*name || !is_valid_ca_name(name)))
		return explain({EINVAL}, "that cannot be the name of a CA");
	const PortName port{name ? name : "", number};
	// The daemon has the last word, since a container may not see the CA. But nobody should be
	// told to start it for a port where it cannot help.
	if (name && find_port(port).error().code == EOPNOTSUPP)
		return not_infiniband(port);
	return port;
}

template <typename FindPort>
vext_sa_id *subscribe(vext_sa_event_channel *channel, uint16_t trap, void *context, FindPort find)
{
	const NoCancel no_cancel;
	return explained_call("cannot subscribe", [&]() -> Result<Id *> {
		if (!channel)
			return explain({EINVAL}, "the channel is NULL");
		if (!trap_name(trap)) {
			ibv_ext_set_error("the trap must be %s, not %u", known_traps_text, trap);
			return Error{EINVAL};
		}
		auto port = find();
		if (!port)
			return port.error();
		return static_cast<Channel *>(channel)->subscribe(*port, trap, context);
	});
}

vext_sa_id *register_inform_info(vext_sa_event_channel *channel, ibv_context *device,
				 uint8_t port_num, uint16_t trap, void *context)
{
	return subscribe(channel, trap, context, [&] { return port_of_context(device, port_num); });
}

vext_sa_id *register_by_name(vext_sa_event_channel *channel, const char *ca_name, uint8_t port_num,
			     uint16_t trap, void *context)
{
	return subscribe(channel, trap, context, [&] { return port_of_name(ca_name, port_num); });
}

int free_id(vext_sa_id *id)
{
	if (!id)
		return EINVAL;
	const NoCancel no_cancel;
	return int_call([&] {
		static_cast<Channel *>(id->channel)->unsubscribe(*static_cast<Id *>(id));
		return 0;
	});
}

int get_event(vext_sa_event_channel *channel, vext_sa_event **event)
{
	if (!channel || !event)
		return EINVAL;
	const NoCancel no_cancel;
	return int_call([&] {
		auto fresh = std::make_unique<vext_sa_event>();
		fresh->size = sizeof(vext_sa_event);
		const int error = static_cast<Channel *>(channel)->get_event(*fresh);
		if (!error)
			*event = fresh.release();
		return error;
	});
}

int ack_event(vext_sa_event *event)
{
	if (!event)
		return EINVAL;
	delete event;
	return 0;
}

constexpr vext_sa_notice_ops ops{
	.header = {sizeof(ops), 1},
	.create_event_channel = create_event_channel,
	.destroy_event_channel = destroy_event_channel,
	.register_inform_info = register_inform_info,
	.register_by_name = register_by_name,
	.free_id = free_id,
	.get_event = get_event,
	.ack_event = ack_event,
};

constexpr ibv_ext_driver driver{
	.size = sizeof(driver),
	.name = VEXT_SA_NOTICE_OPS,
	.context_ops = &ops.header,
	.device_ops = &ops.header,
};

} // namespace

IBV_EXT_DRIVER(driver)

} // namespace vext::notices
