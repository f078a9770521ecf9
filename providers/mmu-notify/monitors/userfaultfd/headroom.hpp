// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Leaves half of vm.max_map_count to the program.
//
// A mapping that takes the place of a part of a followed one stays apart from it, often for good.
// Only a count of all the mappings shows where that has led. Counting is slow, so the reader does
// it, and only after enough has happened to matter.
#pragma once

#include <atomic>
#include <chrono>

#include "util/file.hpp"

namespace vext::mmu {

// Thread safe.
class Headroom {
public:
	using Time = std::chrono::steady_clock::time_point;

	size_t max_map_count() const { return max_map_count_; }

	// Whether the last count found half of them in use.
	bool used_up() const { return used_up_; }

	// A followed mapping has been cut in two, or there was a wish to follow another.
	void note_change() { changes_++; }

	// Time::max() while there is no need for one.
	Time next_count() const
	{
		return changes_ > max_map_count_ / 32 ? not_before_.load() : Time::max();
	}

	template <typename Count> void recount(Count &&count_mappings)
	{
		const Time start = Time::clock::now();
		changes_ = 0;
		used_up_ = count_mappings() >= max_map_count_ / 2;
		const Time end = Time::clock::now();
		// Counting is slowest just when watches are refused, and each of those is a change.
		not_before_ = used_up_ ? end + 10 * (end - start) : end;
	}

private:
	static size_t read_max_map_count()
	{
		constexpr size_t kernel_default = 65530;
		auto text = read_file("/proc/sys/vm/max_map_count");
		return text ? std::strtoul(text->c_str(), nullptr, 10) : kernel_default;
	}

	const size_t max_map_count_ = read_max_map_count();
	std::atomic<size_t> changes_{0};
	std::atomic<bool> used_up_{false};
	std::atomic<Time> not_before_{};
};

} // namespace vext::mmu
