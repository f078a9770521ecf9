// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A subnet in ibsim, with a real opensm: a switch, and the hosts sm, standby, node and peer.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "child.hpp"
#include "mads.hpp"
#include "util/fd.hpp"

namespace test {

class Subnet;

// Sends MADs from one host.
class Relay {
public:
	Relay(const Subnet &subnet, const std::string &host);

	void send(uint16_t to, const Mad &mad) const;
	// Sends a request, and waits for its response.
	Mad ask(uint16_t to, const Mad &request) const;
	Mad receive() const;

	uint16_t lid = 0;
	ibv_gid gid{};

private:
	vext::Fd socket_;
	std::unique_ptr<Child> process_;
};

class Subnet {
public:
	// Starts the SM on sm, and the daemon on node, and sets VEXT_NOTICE_SOCKET. Unless the
	// options say otherwise, the daemon makes no periodic check while a test lasts.
	explicit Subnet(Words daemon_options = {});
	~Subnet();

	// A command for ibsim, such as: Unlink "peer"
	void console(const std::string &command);
	void start_sm(const std::string &host);
	void stop_sm(const std::string &host);
	void start_daemon();
	// With SIGTERM it must exit with status 0.
	void stop_daemon(int signal);

	// Puts in the SM's GID, if it is one of the SM's own traps.
	Notice issued(Notice notice);
	// Sends node a Report from the SM's address, and waits for the answer.
	void report(const Notice &notice);
	// Has peer send the SM a trap, which opensm passes on.
	void trap_from_peer(const Notice &notice);
	// The traps of node's records at the SA on sm. libumad2sim garbles all but two.
	std::set<uint16_t> records();
	// Makes or deletes a multicast group, by having peer join or leave it.
	void set_membership(const ibv_gid &group, bool member);
	Relay &on(const std::string &host);

	// The start of a script that runs its arguments on that host.
	std::string script_for(const std::string &host, const std::string &preload = "") const;

	const Folder folder;
	std::unique_ptr<Child> daemon;

private:
	void detach(Child &client);

	const Words daemon_options_;
	vext::Fd console_;
	std::unique_ptr<Child> ibsim_;
	std::map<std::string, Child> sms_;
	std::map<std::string, Relay> relays_;
	uint32_t transaction_ = 0;
};

} // namespace test
