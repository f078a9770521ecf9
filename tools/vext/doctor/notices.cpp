// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "checks.hpp"

#include <poll.h>

#include "providers/sa-notice/protocol/protocol.hpp"
#include "tools/vext/text.hpp"

namespace vext::tool {
namespace {

using Level = Finding::Level;
using notices::Message;

constexpr int answer_timeout_ms = 10'000;
constexpr size_t max_ports = 1024;

// The state of each open port.
Result<std::vector<Message>> query(int socket)
{
	std::vector<Message> ports;
	// If this fails, the daemon may still have said why.
	notices::send_message(socket, {.type = Message::query});
	while (ports.size() < max_ports) {
		pollfd readable{socket, POLLIN};
		if (!poll(&readable, 1, answer_timeout_ms))
			return Error{ETIMEDOUT};
		auto message = notices::receive_message(socket);
		if (!message)
			return message.error();
		if (message->status)
			return Error{message->status};
		if (message->type != Message::port_state)
			return ports;
		ports.push_back(*message);
	}
	return Error{EPROTO};
}

Finding not_running(const std::string &path)
{
	if (!notices::find_port({}) && path == notices::default_socket)
		return {"notices", Level::ok, "unneeded",
			"not needed: vext-noticed serves only InfiniBand ports"};
	return {"notices",
		Level::note,
		"not-running",
		"programs cannot get the SA's notices: vext-noticed is not running at " + path,
		{{"install verbs-ext-notices, and then", notices::start_command}}};
}

Finding not_usable(int error)
{
	if (error == EPROTONOSUPPORT)
		return {"notices",
			Level::warning,
			"other-version",
			"vext-noticed speaks another version of the protocol",
			{{"upgrade it, and then", "sudo systemctl restart vext-noticed"}}};
	if (error == EDQUOT || error == EUSERS)
		return {"notices", Level::warning, "full",
			"vext-noticed takes no more connections from this user"};
	return {"notices",
		Level::warning,
		"no-answer",
		with_reason("vext-noticed does not answer", error),
		{{"to see why", "journalctl -u vext-noticed"}}};
}

Finding running(const std::vector<Message> &ports)
{
	Finding finding{"notices", Level::ok, "running", "vext-noticed is running"};
	Json facts = Json::array();
	for (const Message &port : ports) {
		const bool unreachable = port.flags & Message::unreachable;
		if (unreachable) {
			finding.level = Level::warning;
			finding.cause = "sa-unreachable";
		}
		finding.summary += "; " + port.port().text() + " (" + port.text() + ")";
		facts.push_back({{"ca", port.port().ca},
				 {"port", port.port_number},
				 {"reachable", !unreachable},
				 {"state", port.text()}});
	}
	finding.facts = {{"ports", facts}};
	return finding;
}

} // namespace

Finding check_notices()
{
	const std::string path = notices::listeners_socket_path();
	const Fd socket(notices::make_socket());
	const int error = socket ? notices::with_address(connect, socket.get(), path) : errno;
	if (error == ENOENT || error == ECONNREFUSED)
		return not_running(path);
	if (error)
		return not_usable(error);
	auto ports = query(socket.get());
	return ports ? running(*ports) : not_usable(ports.error().code);
}

} // namespace vext::tool
