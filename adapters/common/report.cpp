// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "report.hpp"

#include <dlfcn.h>

#include <cinttypes>
#include <cstdio>

#include "run.hpp"
#include "util/per_process.hpp"

using vext::adapter::Report;

// Every adapter has this, and all use that of the first.
extern "C" Report *vext_adapters_report()
{
	return &vext::PerProcess<Report>::get();
}

namespace vext::adapter {
namespace {

// In the order of enum Pass.
constexpr std::array why_passed{"with remote rights (see --cache-remote)",
				"for windows or with other rights that are never cached",
				"of a dma-buf or with an iova of their own",
				"from the program's own cache or through dlsym",
				"on a PD with no cache (VEXT_LOG=info says why)"};

constinit auto *first_adapters = vext_adapters_report;

[[gnu::constructor]] void find_first_adapter()
{
	if (void *first = dlsym(RTLD_DEFAULT, "vext_adapters_report"))
		first_adapters = reinterpret_cast<decltype(first_adapters)>(first);
}

[[gnu::destructor]] void finish_report()
{
	if (Report *report = PerProcess<Report>::peek())
		report->finish();
}

} // namespace

Report &Report::get()
{
	return *first_adapters();
}

Report::Report()
{
	const KeepErrno keep_errno;
	if (!options().stats_file.empty())
		line_.emplace(options().stats_file);

	// Writing past this limit would raise SIGXFSZ.
	rlimit limit{};
	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < sizeof(Figures))
		return;
	auto file = KeptFd::from(memfd_create(figures_file, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	// Written and sealed first, so that no count can raise SIGBUS.
	if (!file || file->write(&unpublished_, sizeof(Figures)) != sizeof(Figures) ||
	    fcntl(file->get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW))
		return;
	if (auto page = Mapping::create(sizeof(Figures), PROT_READ | PROT_WRITE, MAP_SHARED,
					file->get())) {
		figures_ = static_cast<Figures *>(page->release());
		file_ = std::move(*file);
	}
}

void Report::note_use(Stack stack, unsigned major, unsigned minor)
{
	if (is_used(stack))
		return;
	__atomic_store_n(&of(stack).major, major, __ATOMIC_RELAXED);
	__atomic_store_n(&of(stack).minor, minor, __ATOMIC_RELAXED);
	__sync_bool_compare_and_swap(&of(stack).state, StackFigures::unused, StackFigures::on);
	if (line_)
		line_->update(*figures_);
}

void Report::note_off(Stack stack)
{
	__atomic_store_n(&of(stack).state, StackFigures::off, __ATOMIC_RELEASE);
	if (line_)
		line_->update(*figures_);
}

void Report::finish()
{
	bool any = false;
	for (const Stack stack : {Stack::verbs, Stack::ucx, Stack::libfabric}) {
		any |= is_used(stack);
		if (is_used(stack) && options().stats)
			print(stack);
	}
	if (any && line_)
		line_->finish(*figures_);
}

void Report::print(Stack stack)
{
	const auto figure = [&](Figure which) {
		return __atomic_load_n(&of(stack).counts[which], __ATOMIC_RELAXED);
	};
	if (stack != Stack::verbs) {
		if (figure(registered))
			dprintf(STDERR_FILENO,
				"vext: pid %d: %s: %" PRIu64 " look-ups checked, %" PRIu64
				" registrations, %" PRIu64 " not kept, %" PRIu64 " invalidated\n",
				getpid(), stack_names[static_cast<size_t>(stack)].title,
				figure(checked), figure(registered), figure(not_kept),
				figure(invalidated));
		return;
	}
	const uint64_t total = figure(asked);
	if (!total)
		return;
	// A miss may have to pin twice.
	const uint64_t saved = total - std::min(total, figure(made));
	// In integers: the program's locale has no say, and 99.99% does not become 100%.
	const uint64_t permille = saved * 1000 / total;
	std::array<char, 640> reasons{}; // room for all of them
	for (size_t why = 0, used = 0; why < passes_.size(); why++)
		if (const uint64_t count = passes_[why])
			used += static_cast<size_t>(std::snprintf(
				&reasons[used], reasons.size() - used, "%s %" PRIu64 " %s",
				used ? "," : "; why they passed:", count, why_passed[why]));
	dprintf(STDERR_FILENO,
		"vext: pid %d: %" PRIu64 " registrations, %" PRIu64 " hits, %" PRIu64
		" passed through, %" PRIu64 " made, %" PRIu64 " saved (%" PRIu64 ".%" PRIu64
		"%%)%s\n",
		getpid(), total, figure(hits), figure(passed), figure(made), saved, permille / 10,
		permille % 10, reasons.data());
}

} // namespace vext::adapter
