// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext notices: prints the SA's notices as they come.
#include <arpa/inet.h>

#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <set>

#include "command.hpp"
#include "json.hpp"
#include "providers/sa-notice/protocol/notice.hpp"
#include "text.hpp"
#include "util/text.hpp"

namespace vext::tool {
namespace {

std::optional<uint16_t> parse_number(const std::string &text)
{
	uint16_t value = 0;
	const char *end = text.data() + text.size();
	const auto result = std::from_chars(text.data(), end, value);
	return result.ec == std::errc() && result.ptr == end ? std::optional(value) : std::nullopt;
}

uint16_t parse_trap(const std::string &text)
{
	const bool all = same_word(text, "all") || same_word(text, "0xffff");
	const uint16_t trap = all ? uint16_t{VEXT_SA_TRAP_ALL} : parse_number(text).value_or(0);
	if (!notices::trap_name(trap))
		throw Failure(exit_usage, std::string("--trap must be ") +
						  notices::known_traps_text + ", not " + text);
	return trap;
}

uint8_t parse_port(const std::string &text)
{
	const uint16_t port = parse_number(text).value_or(0);
	if (port < 1 || port > 254)
		throw Failure(exit_usage, "--port must be from 1 to 254, not " + text);
	return static_cast<uint8_t>(port);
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

Json::Object fields_of_trap(const vext_sa_event &notice)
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
		return {};
	}
}

std::string field_text(const Json &field)
{
	if (const auto *text = std::get_if<std::string>(&field.value))
		return *text;
	if (const auto *number = std::get_if<int64_t>(&field.value))
		return std::to_string(*number);
	if (const auto *number = std::get_if<uint64_t>(&field.value))
		return std::to_string(*number);
	return std::get<bool>(field.value) ? "yes" : "no";
}

// The fields are in both forms of output, and the details only in JSON.
void show(bool json, const char *event, const vext_sa_id &id, uint16_t trap,
	  const Json::Object &fields, const Json::Object &details = {})
{
	const char *name = notices::trap_name(trap);
	if (json) {
		Json::Object object{{"event", event},
				    {"ca", id.ca_name},
				    {"port", id.port_num},
				    {"trap", trap},
				    {"name", name}};
		for (const Json::Object *more : {&fields, &details})
			object.insert(object.end(), more->begin(), more->end());
		print_json(object);
	} else {
		std::printf("%-10s %s/%u trap %u %s", event, printable(id.ca_name).c_str(),
			    id.port_num, trap, name ? name : "other");
		for (const auto &[key, value] : fields)
			std::printf(" %s=%s", key.c_str(), field_text(value).c_str());
		std::putchar('\n');
	}
}

void show_event(bool json, const vext_sa_event &event)
{
	if (event.status == ENETRESET)
		return show(json, "reset", *event.id, event.id->trap_number, {});
	if (event.status)
		throw Failure(exit_problem,
			      with_reason("the subscription has ended", event.status));
	Json::Object fields = fields_of_trap(event);
	fields.emplace_back("issuer_lid", event.issuer_lid);
	std::string raw;
	for (const uint8_t byte : event.raw)
		raw += hex(byte, "", 2);
	show(json, "notice", *event.id, event.trap_number, fields,
	     {{"issuer_gid", gid_text(event.issuer_gid)},
	      {"type", event.type},
	      {"producer_type", event.producer_type},
	      {"raw", raw}});
}

class Notices final : public Command {
	const char *name() const override { return "notices"; }
	const char *summary() const override
	{
		return "Print the notices of an InfiniBand subnet administrator as they come";
	}

	void declare(Syntax &syntax) override
	{
		syntax.optional("--ca", ca_,
				"The CA's name; by default the first with an active port");
		syntax.optional("--port", port_,
				"The port's number; by default the first active one");
		syntax.repeated(
			"--trap", traps_,
			"64 to 67, 128 to 131, 256 to 258, or all, which is the default; repeatable");
		syntax.footer(
			"It needs vext-noticed, and runs until it is interrupted.\n"
			"\n"
			"Exit status: 1 if it cannot subscribe; 2 for bad usage; 4 if the user may not\n"
			"have that trap.");
	}

	int run(bool json) override
	{
		std::set<uint16_t> traps;
		for (const std::string &text : traps_)
			traps.insert(parse_trap(text));
		if (traps.empty())
			traps = {VEXT_SA_TRAP_ALL};
		uint8_t port = port_ ? parse_port(*port_) : 0;
		const char *ca = ca_ ? ca_->c_str() : nullptr;

		const auto *ops = static_cast<const vext_sa_notice_ops *>(
			ibv_get_ext_op(nullptr, VEXT_SA_NOTICE_OPS));
		vext_sa_event_channel *channel = ops ? ops->create_event_channel() : nullptr;
		if (!channel)
			throw Failure(exit_problem, ibv_ext_last_error());
		const std::unique_ptr<vext_sa_event_channel, decltype(ops->destroy_event_channel)>
			owner(channel, ops->destroy_event_channel);

		// Nothing is printed until all are in place, so a script can act on the first line.
		std::vector<const vext_sa_id *> ids;
		for (const uint16_t trap : traps) {
			const vext_sa_id *id =
				ops->register_by_name(channel, ca, port, trap, nullptr);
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
				throw Failure(exit_problem,
					      with_reason("cannot get a notice", error));
			const vext_sa_event copy = *event;
			ops->ack_event(event);
			show_event(json, copy);
		}
		return exit_problem;
	}

	static int status_for(int error)
	{
		if (error == EINVAL)
			return exit_usage;
		return error == EACCES ? exit_denied : exit_problem;
	}

	std::optional<std::string> ca_, port_;
	std::vector<std::string> traps_;
};

const Listed<Notices> listed;

} // namespace
} // namespace vext::tool
