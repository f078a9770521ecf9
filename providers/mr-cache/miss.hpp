// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One get that registers. docs/architecture.md has the way of a miss.
#pragma once

#include "policy/pressure.hpp"
#include "source/exported.hpp"

namespace vext::cache {

class Miss {
public:
	// The parts of a cache that a miss works with.
	struct Parts {
		Store &store;
		Registrar &registrar;
		Budget &budget;
		Reclaimer &reclaimer;
		Pressure &pressure;
	};

	// What is known of the memory. All of it must outlive the miss.
	struct Origin {
		Source &source;
		const DeviceSource *exporter = nullptr; // if it is device memory, in a pool or not
		Range bounds = all_addresses;		// nothing outside them is registered
		const NamedBuffer *buffer = nullptr;	// for get_dmabuf
	};

	// It takes over the store's lock, and drops it. All the rest is called under no lock.
	Miss(const Parts &parts, Store::Guard guard, const Plan &plan, const Origin &origin);
	// Undoes what has not been handed out.
	~Miss();
	Miss(const Miss &) = delete;

	// Each returns a held handle.

	// Caches the registration if it can.
	Result<Handle *> run();
	Result<Handle *> bypass(vext_mr_bypass_reason reason);

	// Why the handle was not cached, unless that is for the sake of a twin.
	std::optional<vext_mr_bypass_reason> bypassed() const { return bypassed_; }

	// After run(): a held handle that another thread cached meanwhile, and that serves the
	// request too. Ours has not been cached then. The caller must put one of the two.
	Handle *twin() const { return twin_; }

private:
	void begin();
	void begin_again();
	bool region_is_current();
	Result<Handle *> join();
	Source::Watched watch_and_pin();
	int pin(vext_mr &made) noexcept;
	bool charge() noexcept;
	Result<vext_mr> register_range(Range range);
	Result<Dmabuf> exported_at(uintptr_t address);
	Result<vext_mr> register_once(Range range);
	Result<vext_mr> register_evicting(Range range);
	Clock::time_point now() const { return timed_ ? Clock::now() : Clock::time_point(); }
	bool is_shortage(Error error) const;
	Handle *publish(const vext_mr &made, void *watch);

	const Parts parts_;
	const Plan plan_;
	const Request &request_ = plan_.request;
	const Origin origin_;
	const Range range_;		       // what is registered, if it is to be cached
	Registration *registration_ = nullptr; // until it is handed out
	Region *region_ = nullptr;
	bool joins_ = false; // the region has its watch already
	bool admitted_ = true, timed_ = true;
	Clock::time_point start_;
	Nanoseconds registering_{}, last_pin_{}; // the time in the registrar, in all and last
	const Exported *regions_export_ = nullptr;
	std::unique_ptr<Exported> own_export_;
	const Exported *exported_ = nullptr; // whichever of the two is in use
	bool by_address_ = false;	     // the last pin
	Handle *twin_ = nullptr;
	std::optional<vext_mr_bypass_reason> bypassed_;

	std::array<vext_mr, 2> pins_{}; // a source may hold the last while it makes the next
	size_t pins_made_ = 0, pins_held_ = 0;
	int failure_ = 0; // of the last pin
	bool no_room_ = false;
};

} // namespace vext::cache
