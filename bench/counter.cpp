// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Hits behind vext-bpf's counter, and the mapping calls that it slows.
#include <sys/syscall.h>

#include "workload.hpp"

namespace bench {
namespace {

// A benchmark loads nothing into the kernel. So where the counter is not loaded, this makes the two
// words that a hit compares equal, for all caches. A hit then runs the same instructions.
class StandIn {
public:
	StandIn()
	{
		REQUIRE(channel_);
		if (is_needed())
			before_ = std::exchange(settled_at(), *channel_->mapping_calls);
	}
	~StandIn()
	{
		if (is_needed())
			settled_at() = before_;
		REQUIRE(test::notify_ops().destroy_channel(channel_) == 0);
	}
	StandIn(const StandIn &) = delete;

private:
	bool is_needed() const { return channel_->flags == VEXT_MMU_CHANNEL_NEEDS_SETTLE; }
	uint64_t &settled_at() { return *const_cast<uint64_t *>(channel_->settled_at); }

	vext_mmu_channel *channel_ = test::notify_ops().create_channel(nullptr);
	uint64_t before_ = 0;
};

double hit(size_t regions, uint32_t flags)
{
	const StandIn stand_in;
	const Workload workload({regions});
	Ours ours({.flags = flags});
	workload.fill(ours);
	size_t position = 0;
	const double time = each_of(Workload::round, 48, [&] { workload.play(ours, position); });
	REQUIRE(ours.misses() <= regions);
	return time;
}

// An mmap and its munmap, to be run with the counter loaded and without. The calls are raw, as UCX
// hooks libc's.
double map_and_unmap(bool touched)
{
	constexpr size_t count = 200;
	return each_of(count, 25, [&] {
		for (size_t i = 0; i < count; i++) {
			const long addr =
				syscall(SYS_mmap, 0L, test::page, long{PROT_READ | PROT_WRITE},
					long{MAP_PRIVATE | MAP_ANONYMOUS}, -1L, 0L);
			REQUIRE(addr != -1);
			if (touched)
				*reinterpret_cast<volatile char *>(addr) = 1;
			syscall(SYS_munmap, addr, test::page);
		}
	});
}

const bool added = [] {
	for (const size_t regions : {1, 1000}) {
		const std::string name = "hit-counter-" + std::to_string(regions);
		add(name + "/ours", [=] { return hit(regions, 0); });
		add(name + "/unprobed", [=] { return hit(regions, VEXT_MR_CACHE_ORDERED_UNMAPS); });
	}
	add("mapping-calls/untouched", [] { return map_and_unmap(false); });
	add("mapping-calls/touched", [] { return map_and_unmap(true); });
	return true;
}();

} // namespace
} // namespace bench
