// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Stands in for libfabric, on real pins, so that a test can step in where races happen. It makes
// the calls that libfabric makes, under the locks that libfabric holds, and replaces its fi_open.
#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "tests/support/device.hpp"
#include "use.hpp"

namespace test::model {

extern bool unsubscribes;      // as from libfabric 2.1 on
extern int import_result;      // what fi_import_fid gives
extern int imports;	       // how many have succeeded
extern std::mutex cache_lock;  // held around subscribe, unsubscribe, valid and the work of notify
extern std::mutex notify_gate; // hold it to keep notify from starting its work
extern std::atomic<int> notifies_running;
extern void (*on_close)();

// Asks the monitor as a hit would.
bool valid(const Buffer &buffer);

// A domain with its cache. The first starts the monitor, and the last stops it.
class Domain {
public:
	explicit Domain(size_t capacity = 1024);
	~Domain();
	Domain(const Domain &) = delete;

	Use use(char *addr, size_t length, const std::function<void()> &after_pin = {});
	size_t size();

	// Needs cache_lock.
	void drop_overlapping(const char *addr, size_t length);

private:
	struct Entry {
		char *addr;
		size_t length;
		std::shared_ptr<ibv_mr> mr;
	};
	using Entries = std::list<Entry>;

	Entries::iterator find_nested(const char *addr, size_t length);
	Entries::iterator drop(Entries::iterator entry);
	std::shared_ptr<ibv_mr> look_up(char *addr, size_t length);
	void offer(const Entry &entry);

	const std::unique_ptr<Device> device_ = open_device();
	const size_t capacity_;
	Entries entries_; // oldest first
};

} // namespace test::model
