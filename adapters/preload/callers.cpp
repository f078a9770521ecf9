// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "callers.hpp"

#include <link.h>

#include <mutex>
#include <span>
#include <string_view>

#include "next.hpp"
#include "util/thread.hpp"

namespace vext::preload {
namespace {

using namespace std::string_view_literals;

struct Search {
	uintptr_t code;
	bool linked = false;
};

std::string_view symbol_names(uintptr_t base, const ElfW(Dyn) * entry)
{
	uintptr_t start = 0;
	size_t size = 0;
	for (; entry && entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == DT_STRTAB)
			start = entry->d_un.d_ptr;
		else if (entry->d_tag == DT_STRSZ)
			size = entry->d_un.d_val;
	}
	// The dynamic linker relocates the section only where it is writable.
	return {reinterpret_cast<const char *>(start < base ? start + base : start), size};
}

int visit(dl_phdr_info *object, size_t, void *arg)
{
	auto &search = *static_cast<Search *>(arg);
	const ElfW(Dyn) *dynamic = nullptr;
	// libibverbs has the name because it defines it, and calls it for those who use dlsym.
	const auto real = reinterpret_cast<uintptr_t>(next().reg_mr);
	bool holds_code = false, is_libibverbs = false;
	for (const auto &segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
		const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
		if (segment.p_type == PT_LOAD) {
			holds_code |= search.code - start < segment.p_memsz;
			is_libibverbs |= real - start < segment.p_memsz;
		} else if (segment.p_type == PT_DYNAMIC) {
			dynamic = reinterpret_cast<const ElfW(Dyn) *>(start);
		}
	}
	if (holds_code && !is_libibverbs)
		search.linked =
			symbol_names(object->dlpi_addr, dynamic).find("ibv_reg_mr_iova2\0"sv) !=
			std::string_view::npos;
	return holds_code;
}

} // namespace

bool Callers::is_linked(const void *code)
{
	{
		const std::shared_lock guard(lock_);
		if (const auto found = known_.find(code); found != known_.end())
			return found->second;
	}
	const DeferSignals defer_signals;
	Search search{reinterpret_cast<uintptr_t>(code)};
	dl_iterate_phdr(visit, &search);
	// Outside the lock, as an allocator on another thread may be registering.
	decltype(known_) fresh{{code, search.linked}};
	const std::lock_guard guard(lock_);
	known_.merge(fresh);
	return search.linked;
}

} // namespace vext::preload
