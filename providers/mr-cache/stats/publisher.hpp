// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A cache's statistics, for another process to ask for. vext_mr_cache_stat.h has the protocol.
#pragma once

#include <array>
#include <atomic>

#include <infiniband/vext_mr_cache_stat.h>

#include "util/kept_fd.hpp"
#include "util/mapping.hpp"

namespace vext::cache {

class Publisher {
public:
	// Either name may be null. 0 or an errno value.
	int open(const char *name, const char *device);

	// Readable while someone waits for an answer. Without a write end of our own, it would poll
	// as hung up for ever.
	int fd() const { return write_end_.get() < 0 ? -1 : read_end_.get(); }

	// From one thread only.
	template <typename Query> void answer(Query &&query)
	{
		// First: whoever rings after this gets an answer of their own.
		std::array<char, 4096> rings;
		read_end_.read(rings.data(), rings.size());
		auto &file = *static_cast<vext_mr_stat_file *>(page_.addr());
		const std::atomic_ref sequence(file.sequence);
		// Both pair with the reader's fences: it sees an odd or a new value if stats moved.
		sequence.fetch_add(1, std::memory_order_acq_rel);
		file.stats = query();
		sequence.fetch_add(1, std::memory_order_release);
	}

private:
	int open_bell();
	int open_file(const vext_mr_stat_file &contents);

	// The doorbell is a pipe, because an eventfd cannot be opened through /proc.
	KeptFd read_end_, write_end_;
	Mapping page_;
	KeptFd file_; // last: its lock says that all is ready, so it goes first
};

} // namespace vext::cache
