// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The daemon's broker on a model of opensm, in simulated time.
#pragma once

#include "mads.hpp"
#include "tools/vext-noticed/broker.hpp"

namespace test {

using namespace vext::notices;
using namespace std::chrono_literals;

// A port, and the SA behind it.
struct ModelSa {
	static constexpr uint16_t sm_lid = 1;
	static constexpr uint64_t sm_key = 0x1122334455667788;

	// opensm tells records apart by the address that they came from, the SL included.
	struct Entry {
		Mad info;
		uint8_t sl = 0;

		bool operator==(const Entry &) const = default;
	};

	// Answers the oldest request. False if there is none.
	bool serve();
	// Sends one Report for each record that covers it.
	void raise(const Notice &notice);
	void restart();
	std::set<uint16_t> traps() const;

	std::optional<Attachment> attachment = Attachment{{0xfe, 0x80, 7}, 2, {sm_lid}};
	bool silent = false;
	std::set<uint16_t> refused_traps;
	// As NVIDIA's SM can, it ignores a request for a list that has no key.
	bool enhanced_trust = false;
	int send_error = 0;
	std::set<uint8_t> dead_sls;
	// Of the SM's port. A path to its LID names the first.
	std::vector<Gid> sm_gids{model_sm_gid};
	std::vector<Entry> records; // the newest first
	uint64_t next_transaction = 1;

	std::deque<Packet> requests;
	std::vector<Packet> to_daemon;
	std::vector<Packet> sent; // all that the daemon has ever sent

private:
	Mad list(Mad response) const;
	Mad path(Mad response) const;
	Mad set(Mad response, uint8_t sl);
};

class Model : Devices {
public:
	explicit Model(Settings chosen = {}, uint32_t seed = 1);

	// Lets the daemon work, while the SAs only collect its requests.
	void step();
	// Lets time pass, with SAs that answer at once.
	void run(Clock::duration time = 0s);

	int connect(uid_t user = 1000);
	void ask(int listener, uint32_t id, uint16_t trap, uint8_t port = 1, uint8_t flags = 0);
	// Runs until it is answered, and gives the answer's status.
	int subscribe(int listener, uint32_t id, uint16_t trap, uint8_t port = 1);
	void unsubscribe(int listener, uint32_t id);
	// Empties the backlog into words such as "answer:1 65/7 reset:1": ids, traps and serials.
	std::string read(int listener);

	const Settings settings;
	std::array<ModelSa, 2> ports; // 1 and 2 of the CA "model"
	ModelSa &sa = ports[0];
	// What opening a port fails with.
	int open_error = 0;
	Time now = Time() + 1h;
	Broker broker;

private:
	vext::Result<PortName> find(const PortName &wanted) override;
	std::unique_ptr<Device> open(const PortName &port) override;

	Time due_;
	int last_listener_ = 0;
};

} // namespace test
