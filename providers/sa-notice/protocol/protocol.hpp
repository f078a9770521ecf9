// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What listeners and vext-noticed say to each other, over a UNIX socket of type SOCK_SEQPACKET.
//
//   listener                       daemon
//   subscribe(id, port, trap) -->
//                             <--  answer(id, status), once the SA has answered or is out of reach
//                             <--  notice(port), once however many of the ids it matches
//                             <--  reset(id)
//   unsubscribe(id)           -->
//   query                     -->
//                             <--  port_state for each open port, and then answer(0)
//
// The listener chooses the ids, which are not 0. An answer with id 0 and a status refuses the whole
// connection. In every version of the protocol a message starts with the version. The daemon
// refuses one that it does not speak, in a message of its own version.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "notice.hpp"
#include "ports.hpp"
#include "settings/settings.hpp"

namespace vext::notices {

constexpr uint16_t protocol_version = 1;
constexpr const char *default_socket = "/run/verbs-ext/notices";
constexpr const char *start_command = "sudo systemctl enable --now vext-noticed.socket";

struct Message {
	enum Type : uint16_t {
		subscribe = 1,
		unsubscribe,
		query,
		answer,
		notice,
		reset,
		port_state
	};
	enum Flags : uint8_t {
		// In subscribe: the id comes from an earlier connection, and so is owed a reset.
		resumed = 1 << 0,
		// In answer and port_state: the SA is out of reach. With a status, that is because
		// the port is missing or will not open, which may pass.
		unreachable = 1 << 1
	};

	uint16_t version = protocol_version;
	uint16_t type = 0;
	uint32_t id = 0;
	int32_t status = 0; // an errno value
	uint16_t trap = 0;
	uint8_t port_number = 0;
	uint8_t flags = 0;
	std::array<char, ca_name_size> ca{};
	std::array<uint8_t, 176> data{}; // a notice, or else a sentence that ends with a NUL

	PortName port() const { return {ca.data(), port_number}; }
	void set_port(const PortName &name)
	{
		ca = {};
		name.ca.copy(ca.data(), ca.size() - 1);
		port_number = name.number;
	}

	const char *text() const { return reinterpret_cast<const char *>(data.data()); }
	void set_text(std::string_view text)
	{
		data = {};
		std::copy_n(text.begin(), std::min(text.size(), data.size() - 1), data.begin());
	}

	static Message refusal(uint32_t id, int error, std::string_view why)
	{
		Message message{.type = answer, .id = id, .status = error};
		message.set_text(why);
		return message;
	}
};

// There is no padding, through which the sender's memory could leak.
static_assert(sizeof(Message) == 256 && std::has_unique_object_representations_v<Message>);

// EPROTONOSUPPORT for another version, and EPROTO for anything else that is not a message.
inline Result<Message> parse_message(Bytes bytes)
{
	constexpr int max_errno = 4095;
	Message message;
	if (bytes.size() < sizeof(message.version))
		return Error{EPROTO};
	std::memcpy(static_cast<void *>(&message), bytes.data(),
		    std::min(bytes.size(), sizeof(message)));
	if (message.version != protocol_version)
		return Error{EPROTONOSUPPORT};
	if (bytes.size() != sizeof(message) || message.type < Message::subscribe ||
	    message.type > Message::port_state || message.status < 0 ||
	    message.status > max_errno || message.ca.back() || message.data.back() ||
	    !is_valid_ca_name(message.ca.data()))
		return Error{EPROTO};
	return message;
}

// These two never wait, and never raise SIGPIPE.
inline int send_message(int socket, const Message &message)
{
	return send(socket, &message, sizeof(message), MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? errno : 0;
}

// EAGAIN if there is none yet, and ECONNRESET if there will be no more.
inline Result<Message> receive_message(int socket)
{
	std::array<uint8_t, sizeof(Message) + 1> buffer;
	ssize_t size = recv(socket, buffer.data(), buffer.size(), MSG_DONTWAIT);
	// A peer that closes without reading all causes this once, ahead of its last messages.
	if (size < 0 && errno == ECONNRESET)
		size = recv(socket, buffer.data(), buffer.size(), MSG_DONTWAIT);
	if (size <= 0)
		return size ? last_error() : Error{ECONNRESET};
	return parse_message({buffer.data(), static_cast<size_t>(size)});
}

inline std::string listeners_socket_path()
{
	const std::string_view path = settings::notice_socket.text();
	return path.empty() ? default_socket : std::string(path);
}

inline int make_socket()
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

// Calls connect or bind. Returns 0 or an errno value.
template <typename Call> int with_address(Call call, int socket, const std::string &path)
{
	sockaddr_un address{.sun_family = AF_UNIX};
	if (path.size() >= sizeof(address.sun_path))
		return ENAMETOOLONG;
	path.copy(address.sun_path, path.size());
	return call(socket, reinterpret_cast<const sockaddr *>(&address), sizeof(address)) ? errno
											   : 0;
}

} // namespace vext::notices
