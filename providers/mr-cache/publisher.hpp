// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A cache's statistics, for another process to ask for. vext_mr_cache_stat.h has the protocol.
#pragma once

#include <atomic>

#include <infiniband/vext_mr_cache_stat.h>

#include "util/fd.hpp"
#include "util/mapping.hpp"

namespace vext::cache {

class Publisher {
public:
	// Either name may be null. It allocates nothing.
	static Result<Publisher> create(const char *name, const char *device);

	explicit operator bool() const { return static_cast<bool>(file_); }
	// Readable while someone waits for an answer. -1 if nothing is published.
	int doorbell() const { return ear_.get(); }

	// From one thread only.
	template <typename Query> void answer(Query &&query)
	{
		// In this order: a ring after the clear gets a round of its own.
		clear_doorbell();
		auto &file = *static_cast<vext_mr_stat_file *>(page_.addr());
		const std::atomic_ref sequence(file.sequence);
		// Both pair with the reader's fences: it sees an odd or a new value if stats moved.
		sequence.fetch_add(1, std::memory_order_acq_rel);
		file.stats = query();
		sequence.fetch_add(1, std::memory_order_release);
	}

private:
	int open_doorbell(vext_mr_stat_file &contents);
	int open_file(const vext_mr_stat_file &contents);
	void clear_doorbell() const;

	Fd ear_, button_; // without a write end of our own, the pipe would poll as hung up
	Mapping page_;
	Fd file_; // last: its lock says that all is ready, so it goes first
};

} // namespace vext::cache
