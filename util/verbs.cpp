// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "verbs.hpp"

#include <atomic>
#include <mutex>
#include <span>

#include "objects.hpp"
#include "thread.hpp"

namespace vext {
namespace {

constinit std::atomic<const Verbs *> found{nullptr};

// A child would inherit the lock that dl_iterate_phdr holds, so no look overlaps a fork.
constinit std::mutex looking;
unsigned long long loads_at_last_look = 0;

Range variables_of(const dl_phdr_info &object)
{
	Range writable, constant;
	for (const auto &segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
		const uintptr_t start = object.dlpi_addr + segment.p_vaddr;
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_W)
			writable = {start, start + segment.p_memsz};
		else if (segment.p_type == PT_GNU_RELRO)
			constant = {start, start + segment.p_memsz};
	}
	return {std::max(writable.start, constant.end), writable.end};
}

bool has_loaded_more()
{
	const DeferSignals defer_signals;
	const std::unique_lock guard(looking, std::try_to_lock);
	bool more = false;
	if (guard)
		each_object([&](const dl_phdr_info &object) {
			more = std::exchange(loads_at_last_look, object.dlpi_adds) !=
			       object.dlpi_adds;
			return true;
		});
	return more;
}

const Verbs *find()
{
	const KeepErrno keep_errno;
	std::string path;
	auto made = std::make_unique<Verbs>();
	each_object([&](const dl_phdr_info &object) {
		const std::string_view name = basename(object.dlpi_name);
		if (!name.starts_with("libibverbs") || name.starts_with("libibverbs-ext"))
			return false;
		path = object.dlpi_name;
		made->variables = variables_of(object);
		return true;
	});
	if (path.empty() || !(made->library = open_if_loaded(path.c_str()).release()))
		return nullptr;

	// Whoever stands in for a function comes first, as if we were linked.
	const auto bind = [&]<typename Function>(Function &function, const char *name) {
		void *first = dlsym(RTLD_DEFAULT, name);
		function = reinterpret_cast<Function>(first ? first : dlsym(made->library, name));
	};
	bind(made->reg_mr_iova2, "ibv_reg_mr_iova2");
	bind(made->reg_dmabuf_mr, "ibv_reg_dmabuf_mr");
	bind(made->dereg_mr, "ibv_dereg_mr");
	bind(made->query_device, "ibv_query_device");
	bind(made->is_fork_initialized, "ibv_is_fork_initialized");
	bind(made->dontfork_range, "ibv_dontfork_range");
	bind(made->dofork_range, "ibv_dofork_range");
	dlerror(); // or the program's next call of it would report what we did not find

	const Verbs *winner = nullptr;
	return found.compare_exchange_strong(winner, made.get()) ? made.release() : winner;
}

[[gnu::constructor]] void look_at_load()
{
	const auto unlock = [] { looking.unlock(); };
	if (int_call([] { return !find(); }))
		pthread_atfork([] { looking.lock(); }, unlock, unlock);
}

} // namespace

const Verbs *loaded_verbs()
{
	const Verbs *known = found;
	return known || !has_loaded_more() ? known : find();
}

const Verbs &verbs()
{
	const Verbs *known = found;
	if (!known && !(known = find()) && dlopen("libibverbs.so.1", RTLD_LAZY))
		known = find();
	if (!known)
		throw std::system_error(ELIBACC, std::generic_category());
	return *known;
}

} // namespace vext
