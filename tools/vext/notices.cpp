// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext notices: prints the SA's notices as they come.
#include <arpa/inet.h>

#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <set>

#include <nlohmann/json.hpp>

#include "files.hpp"
#include "json.hpp"
#include "providers/sa-notice/protocol/notice.hpp"
#include "subcommands.hpp"
#include "text.hpp"
#include "util/text.hpp"

namespace vext::tool {
namespace {

uint16_t parse_trap(const std::string &text)
{
	const bool all = same_word(text, "all") || same_word(text, "0xffff");
	const uint64_t trap = all ? uint64_t{VEXT_SA_TRAP_ALL} : parse_number(text).value_or(0);
	if (trap > UINT16_MAX || !notices::trap_name(static_cast<uint16_t>(trap)))
		throw Failure(exit_usage, std::string("--trap must be ") +
						  notices::known_traps_text + ", not " + text);
	return static_cast<uint16_t>(trap);
}

std::string gid_text(const ibv_gid &gid)
{
	char text[INET6_ADDRSTRLEN];
	return inet_ntop(AF_INET6, gid.raw, text, sizeof(text));
}

// As text, because many readers of JSON would round a number of 64 bits.
std::string hex(uint64_t value, const char *prefix, int digits)
{
	char text[24];
	std::snprintf(text, sizeof(text), "%s%0*" PRIx64, prefix, digits, value);
	return text;
}

Json fields_of_trap(const vext_sa_event &notice)
{
	switch (notice.trap_number) {
	case VEXT_SA_TRAP_GID_IN_SERVICE:
	case VEXT_SA_TRAP_GID_OUT_OF_SERVICE:
	case VEXT_SA_TRAP_MCAST_CREATED:
	case VEXT_SA_TRAP_MCAST_DELETED:
		return {{"gid", gid_text(notice.gid)}};
	case VEXT_SA_TRAP_LINK_STATE:
		return {{"lid", notice.lid}};
	case VEXT_SA_TRAP_LINK_INTEGRITY:
	case VEXT_SA_TRAP_BUFFER_OVERRUN:
	case VEXT_SA_TRAP_FLOW_CONTROL:
		return {{"lid", notice.lid}, {"port_num", notice.port_num}};
	case VEXT_SA_TRAP_BAD_M_KEY:
		return {{"lid", notice.lid},
			{"method", notice.method},
			{"attr_id", notice.attr_id},
			{"attr_mod", notice.attr_mod},
			{"key", hex(notice.key, "0x", 1)}};
	case VEXT_SA_TRAP_BAD_P_KEY:
	case VEXT_SA_TRAP_BAD_Q_KEY:
		return {{"lid", notice.lid},
			{"lid2", notice.lid2},
			{"gid", gid_text(notice.gid)},
			{"gid2", gid_text(notice.gid2)},
			{"qp", notice.qp},
			{"qp2", notice.qp2},
			{"sl", notice.sl},
			{"key", hex(notice.key, "0x", 1)}};
	default:
		return Json::object();
	}
}

std::string field_text(const Json &field)
{
	if (field.is_boolean())
		return field.get<bool>() ? "yes" : "no";
	return field.is_string() ? field.get<std::string>() : field.dump();
}

// The fields are in both forms of output, and the details only in JSON.
void show(bool json, const char *event, const vext_sa_id &id, uint16_t trap, const Json &fields,
	  const Json &details = Json::object())
{
	const char *name = notices::trap_name(trap);
	if (json) {
		Json object{{"event", event},
			    {"ca", id.ca_name},
			    {"port", id.port_num},
			    {"trap", trap},
			    {"name", text_or_null(name)}};
		object.update(fields);
		object.update(details);
		print_json(object);
	} else {
		std::printf("%-10s %s/%u trap %u %s", event, printable(id.ca_name).c_str(),
			    id.port_num, trap, name ? name : "other");
		for (const auto &[key, value] : fields.items())
			std::printf(" %s=%s", key.c_str(), field_text(value).c_str());
		std::putchar('\n');
	}
}

void show_event(bool json, const vext_sa_event &event)
{
	if (event.status == ENETRESET)
		return show(json, "reset", *event.id, event.id->trap_number, Json::object());
	if (event.status)
		throw Failure(exit_problem,
			      with_reason("the subscription has ended", event.status));
	Json fields = fields_of_trap(event);
	fields["issuer_lid"] = event.issuer_lid;
	std::string raw;
	for (const uint8_t byte : event.raw)
		raw += hex(byte, "", 2);
	show(json, "notice", *event.id, event.trap_number, fields,
	     {{"issuer_gid", gid_text(event.issuer_gid)},
	      {"type", event.type},
	      {"producer_type", event.producer_type},
	      {"raw", raw}});
}

int status_for(int error)
{
	if (error == EINVAL)
		return exit_usage;
	return error == EACCES ? exit_denied : exit_problem;
}

} // namespace

int notices_command(const NoticesOptions &options, bool json)
{
	std::set<uint16_t> traps;
	for (const std::string &text : options.traps)
		traps.insert(parse_trap(text));
	if (traps.empty())
		traps = {VEXT_SA_TRAP_ALL};
	uint8_t port = options.port;
	const char *ca = options.ca ? options.ca->c_str() : nullptr;

	const auto *ops = static_cast<const vext_sa_notice_ops *>(
		ibv_get_ext_op(nullptr, VEXT_SA_NOTICE_OPS));
	vext_sa_event_channel *channel = ops ? ops->create_event_channel() : nullptr;
	if (!channel)
		throw Failure(exit_problem, ibv_ext_last_error());
	const std::unique_ptr<vext_sa_event_channel, decltype(ops->destroy_event_channel)> owner(
		channel, ops->destroy_event_channel);

	// Nothing is printed until all are in place, so a script can act on the first line.
	std::vector<const vext_sa_id *> ids;
	for (const uint16_t trap : traps) {
		const vext_sa_id *id = ops->register_by_name(channel, ca, port, trap, nullptr);
		if (!id) {
			const int status = status_for(errno);
			throw Failure(status, ibv_ext_last_error());
		}
		ca = id->ca_name;
		port = id->port_num;
		ids.push_back(id);
	}
	for (const vext_sa_id *id : ids)
		show(json, "subscribed", *id, id->trap_number,
		     {{"deferred", (id->flags & VEXT_SA_ID_DEFERRED) != 0}});

	while (!std::fflush(stdout) && !std::ferror(stdout)) {
		vext_sa_event *event = nullptr;
		const int error = ops->get_event(channel, &event);
		if (error == EINTR)
			continue;
		if (error)
			throw Failure(exit_problem, with_reason("cannot get a notice", error));
		const vext_sa_event copy = *event;
		ops->ack_event(event);
		show_event(json, copy);
	}
	return exit_problem;
}

} // namespace vext::tool
