// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include "watcher.hpp"

namespace vext::ucx {

// What the program is told when we cannot keep a cache true.
constexpr const char *turned_off = "UCX's registration cache is turned off";

// What the caches of a process share. A forked child starts with none.
//
// An MPI starts UCX to see whether it suits, and may then use another stack. So where we have
// turned libucp's caches on, or left them off, the user hears nothing until it makes an endpoint.
class Process {
public:
	// Whether to turn on a cache that `vext run` has left off.
	bool may_turn_on(const Library &library);
	void note_cache(const std::optional<adapter::UcxVersion> &version);
	void note_endpoint();
	// Host memory is not cached, for that reason.
	void note_off(std::string_view why);

	// Null if no monitor runs.
	std::shared_ptr<Watcher> watcher();

	adapter::Report &report = adapter::Report::get();

private:
	void tell();

	std::mutex watcher_lock_;
	std::weak_ptr<Watcher> watcher_;

	std::mutex lock_; // guards the rest
	adapter::UcxVersion version_;
	std::string why_off_; // the first reason
	bool awaits_endpoint_ = false, is_in_use_ = false, has_told_ = false;
};

} // namespace vext::ucx
