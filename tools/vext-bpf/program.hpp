// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <memory>
#include <vector>

#include <bpf/libbpf.h>

namespace vext::bpf {

// The counter in the kernel: attached, frozen and tried. Unless it is pinned, it ends with this.
class Program {
public:
	Program();

	std::vector<int> link_fds() const;
	int table_fd() const
	{
		return bpf_object__find_map_fd_by_name(object_.get(), "vext_counters");
	}

private:
	void choose_secret();
	void seal_table() const;
	void try_out() const;

	std::unique_ptr<bpf_object, decltype(&bpf_object__close)> object_{nullptr,
									  bpf_object__close};
	std::vector<std::unique_ptr<bpf_link, decltype(&bpf_link__destroy)>> links_;
};

} // namespace vext::bpf
