// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "process.hpp"

#include "adapters/common/run.hpp"

namespace vext::ucx {

bool Process::may_turn_on(const Library &library)
{
	const auto version = library.version(false);
	const std::string why =
		library.holds_libucp() ? "UCX is linked statically" : library.why_not(version);
	const std::lock_guard guard(lock_);
	awaits_endpoint_ = !is_in_use_;
	version_ = version.value_or(version_);
	// libucp may yet be loaded.
	if (version && why_off_.empty())
		why_off_ = why;
	return why.empty();
}

void Process::note_cache(const std::optional<adapter::UcxVersion> &version)
{
	const std::lock_guard guard(lock_);
	version_ = version.value_or(version_);
	tell();
}

void Process::note_endpoint()
{
	const std::lock_guard guard(lock_);
	if (!awaits_endpoint_ || !adapter::node_has_device())
		return;
	awaits_endpoint_ = false;
	is_in_use_ = true;
	tell();
}

void Process::note_off(std::string_view why)
{
	const std::lock_guard guard(lock_);
	if (why_off_.empty())
		why_off_ = why;
	tell();
}

void Process::tell()
{
	if (awaits_endpoint_)
		return;
	report.note_use(adapter::Stack::ucx, version_.major, version_.minor);
	if (why_off_.empty() || std::exchange(has_told_, true))
		return;
	report.note_off(adapter::Stack::ucx);
	adapter::go_without(turned_off, why_off_);
}

std::shared_ptr<Watcher> Process::watcher()
{
	const std::lock_guard guard(watcher_lock_);
	if (auto running = watcher_.lock())
		return running;
	auto made = Watcher::create(report);
	if (!made)
		note_off(ibv_ext_last_error());
	watcher_ = *made;
	return *made;
}

} // namespace vext::ucx
