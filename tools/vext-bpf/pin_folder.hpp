// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <vector>

#include "util/fd.hpp"

namespace vext::bpf {

// The counter's own bpffs, as systemd's may be closed to users. While one of these exists, another
// vext-bpf waits.
class PinFolder {
public:
	PinFolder();

	// In place of whatever is there, and for every user to open.
	void publish(const std::vector<int> &link_fds, int table_fd) const;
	// Also what an interrupted publish() has left.
	void remove() const;

private:
	Fd lock_;
};

} // namespace vext::bpf
