// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "verbs.hpp"

#include <atomic>

#include "objects.hpp"

namespace vext {
namespace {

constinit std::atomic<const Verbs *> found{nullptr};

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
	int_call([] { return !find(); });
}

} // namespace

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
