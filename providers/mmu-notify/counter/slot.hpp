// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Finds this address space's slot, and checks that the kernel counts every mapping call in it.
//
// Which slot it is follows from a kernel address and a secret, so it is found by behaviour. The
// system calls are raw, as a library that hooks libc may turn one kind of call into another.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <vector>

#include "providers/mmu-notify/counter/layout.h"
#include "util/mapping.hpp"
#include "util/old_headers.hpp"

namespace vext::counter {

inline uint64_t read_slot(const __u64 *slot)
{
	return __atomic_load_n(slot, __ATOMIC_ACQUIRE);
}

// How many of a count's calls were silent ones. It wraps.
constexpr uint64_t silent_calls(uint64_t count)
{
	return count / VEXT_COUNTER_SILENT_CALL;
}

// Whether the system call succeeds, and the slot moves meanwhile.
template <typename... Arguments>
bool is_counted(const __u64 *slot, long &result, long call, Arguments... arguments)
{
	const uint64_t before = read_slot(slot);
	result = syscall(call, arguments...);
	return result != -1 && read_slot(slot) != before;
}

namespace trial {

constexpr long none = PROT_NONE, anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

inline Result<Mapping> pages(size_t count)
{
	return Mapping::create(count * page_size(), none);
}

inline void unmap(long addr, size_t count)
{
	if (addr != -1)
		syscall(SYS_munmap, addr, count * page_size());
}

inline bool new_mapping(const __u64 *slot)
{
	long addr = 0;
	const bool counted =
		is_counted(slot, addr, SYS_mmap, 0L, page_size(), none, anonymous, -1L, 0L);
	unmap(addr, 1);
	return counted;
}

inline bool growth_in_place(const __u64 *slot)
{
	// Another thread may take the room.
	for (int tries = 0; tries < 16; tries++) {
		auto two = pages(2);
		if (!two)
			return false;
		const auto first = reinterpret_cast<long>(two->release());
		unmap(first + static_cast<long>(page_size()), 1);
		long addr = 0;
		const bool counted =
			is_counted(slot, addr, SYS_mremap, first, page_size(), 2 * page_size(), 0L);
		unmap(first, addr == -1 ? 1 : 2);
		if (addr != -1)
			return counted;
	}
	return false;
}

// The second page is in the way of the first.
inline bool growth_elsewhere(const __u64 *slot)
{
	auto two = pages(2);
	if (!two)
		return false;
	long addr = 0;
	const bool counted = is_counted(slot, addr, SYS_mremap, two->addr(), page_size(),
					2 * page_size(), long{MREMAP_MAYMOVE});
	if (addr != -1)
		unmap(reinterpret_cast<long>(two->release()) + static_cast<long>(page_size()), 1);
	unmap(addr, 2);
	return counted;
}

template <long flags> bool move_onto(const __u64 *slot)
{
	auto from = pages(1), to = pages(1);
	// After mlockall, some kernels would unlock all that this page has merged with.
	if (!from || !to || syscall(SYS_munlock, from->addr(), page_size()))
		return false;
	long addr = 0;
	const bool counted =
		is_counted(slot, addr, SYS_mremap, from->addr(), page_size(), page_size(),
			   MREMAP_MAYMOVE | MREMAP_FIXED | flags, to->addr());
	// A call that fails may have unmapped its target, which another thread may have by now.
	if (addr == -1)
		to->release();
	else if (!(flags & MREMAP_DONTUNMAP))
		from->release();
	return counted;
}

} // namespace trial

// Ours moves with each of our calls, so it is never ruled out. Another process's is, as soon as
// that process pauses. Null unless exactly one is left.
inline const __u64 *find_slot(const vext_counter_table &table)
{
	struct Candidate {
		const __u64 *slot;
		uint64_t before;
	};
	auto page = trial::pages(1);
	// On 32-bit machines, SYS_mmap takes its arguments in another way.
	if (!page || sizeof(long) < sizeof(uint64_t))
		return nullptr;
	std::vector<Candidate> left;
	left.reserve(VEXT_COUNTER_SLOTS);
	for (const vext_counter_slot &slot : table.slots)
		left.push_back({&slot.calls, 0});

	for (int round = 0; round < 4 || (round < 1000 && left.size() > 1); round++) {
		for (Candidate &each : left)
			each.before = read_slot(each.slot);
		if (syscall(SYS_mmap, page->addr(), page_size(), trial::none,
			    trial::anonymous | MAP_FIXED, -1L, 0L) == -1)
			return nullptr;
		std::erase_if(left, [](const Candidate &each) {
			return read_slot(each.slot) == each.before;
		});
	}
	return left.size() == 1 ? left.front().slot : nullptr;
}

// The calls that a library can try without disturbing the program; vext-bpf tries the others.
// Each is tried again, as another thread's call could have moved the slot.
inline bool counts_mmap_and_mremap(const __u64 *slot)
{
	using namespace trial;
	for (int round = 0; round < 2; round++)
		for (const auto attempt : {new_mapping, growth_in_place, growth_elsewhere,
					   move_onto<0>, move_onto<MREMAP_DONTUNMAP>})
			if (!attempt(slot))
				return false;
	return true;
}

} // namespace vext::counter
