// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Who listens to what: it applies the users' limits and rights, tells each port's subscriber which
// traps are wanted, and fills the listeners' backlogs. It makes no system call itself.
#pragma once

#include <map>

#include "providers/sa-notice/protocol/backlog.hpp"
#include "subscriber.hpp"

namespace vext::notices {

class Broker {
public:
	// Any number that tells a listener from the others.
	using Key = int;

	Broker(const Settings &settings, Devices &devices, uint32_t seed);

	// False if the user has too many already.
	[[nodiscard]] bool add_listener(Key key, uid_t user);
	void remove_listener(Key key);
	// False if it breaks the protocol. Pass a listener's requests only while its backlog is
	// empty: that bounds the answers to one that does not read.
	[[nodiscard]] bool handle(Key key, const Message &request);

	// Takes in what the ports have received, does what is due, and returns when more will be.
	Time advance(Time now);

	Backlog &backlog(Key key) { return listeners_.at(key).backlog; }
	// The listeners whose backlogs have grown since the last call.
	std::set<Key> take_pending() { return std::exchange(pending_, {}); }
	// Call it once the last listener has been removed, so that no port waits out its trouble.
	void stop();
	// Whether nothing is left at any SA that can be reached.
	bool has_unsubscribed() const;

private:
	struct Port {
		Port(const PortName &port_name, std::unique_ptr<Device> opened,
		     const Settings &settings, uint32_t seed);
		void count(uint16_t trap, int change);

		const PortName name;
		const std::unique_ptr<Device> device;
		Subscriber subscriber;
		std::map<uint16_t, int> subscriptions; // by trap
	};

	struct Subscription {
		Port *port;
		uint16_t trap;
		bool resumed;
		bool answered = false;
		// The port's losses when the listener was last in step, if it ever was.
		std::optional<uint64_t> losses{};
	};

	struct Listener {
		uid_t user;
		Backlog backlog;
		std::map<uint32_t, Subscription> subscriptions{};
	};

	struct Usage {
		size_t connections = 0, subscriptions = 0;
	};

	std::optional<Message> check_subscription(const Listener &listener, const Message &request);
	void subscribe(Key key, Listener &listener, const Message &request);
	void unsubscribe(Listener &listener, uint32_t id);
	void describe_ports(Listener &listener) const;
	void update(Key key, Listener &listener, uint32_t id);
	void update_all(const Port &port);
	void deliver(const Port &port, const Notice &notice);

	const Settings &settings_;
	Devices &devices_;
	std::mt19937 seeds_;
	// A port stays open from its first subscription on, so that late Reports are answered.
	std::map<PortName, Port> ports_;
	std::map<Key, Listener> listeners_;
	std::map<uid_t, Usage> usage_;
	std::set<Key> pending_;
};

} // namespace vext::notices
