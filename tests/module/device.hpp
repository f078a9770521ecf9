// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// /dev/ummunotify as its tests see it. Calls return 0 or an errno value.
#pragma once

#include <fcntl.h>
#include <linux/ummunotify.h>
#include <sys/ioctl.h>

#include <vector>

#include "memory.hpp"

namespace test {

inline constexpr const char *device_path = "/dev/ummunotify";
inline constexpr const char *cap_path = "/sys/module/ummunotify/parameters/max_user_watches";
inline constexpr size_t event_size = sizeof(ummunotify_event);

class Device {
public:
	enum Features : uint32_t {
		legacy = 0,
		with_flags = UMMUNOTIFY_FEATURE_REGISTER_FLAGS,
		with_seals = with_flags | UMMUNOTIFY_FEATURE_SEAL,
	};

	// Opens the device and does nothing else with it, unless there are features to agree on.
	explicit Device(Features features = legacy, int flags = O_NONBLOCK);
	explicit Device(vext::Fd fd) : fd_(std::move(fd)) {}

	int fd() const { return fd_.get(); }
	int call(unsigned long command, const void *argument) const;
	int exchange(uint32_t &features) const;
	int watch(const void *start, size_t length, uint64_t cookie, uint32_t flags = 0) const;
	int watch(const Pages &pages, uint64_t cookie, uint32_t flags = 0) const;
	int unwatch(uint64_t cookie) const;
	int seal(uint64_t cookie) const { return call(UMMUNOTIFY_SEAL_REGION, &cookie); }

	// What poll reports right now.
	int polled() const;
	ummunotify_event next() const;
	// Reads until nothing is left, and returns the INVAL events.
	std::vector<ummunotify_event> drain() const;
	std::vector<uint64_t> drain_cookies() const;
	// True if not even a LAST event is owed.
	bool quiet() const { return polled() == 0; }

	// Maps the counter on first use.
	void *counter_page();
	uint64_t counter();

	void close() { fd_ = {}; }
	void unmap_counter() { counter_ = {}; }

private:
	vext::Fd fd_;
	vext::Mapping counter_;
};

// Watches each of the pages, with its index as the cookie.
void watch_each_page(const Device &device, const Pages &pages);

// Asserts that the one INVAL event queued is for this cookie and names exactly these bytes.
void expect_hint(const Device &device, uint64_t cookie, const void *start, size_t length);

// Exact, because slub_debug keeps caches apart and turns off their per-CPU slabs.
long live_objects(const std::string &cache);

// The open files, and the closed ones whose watches are still being removed.
int module_users();

// Both wait for it to be so.
bool no_watch_is_left();
bool module_is_unused();

} // namespace test
