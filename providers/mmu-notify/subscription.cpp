// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "subscription.hpp"

#include <cstdlib>
#include <string>

#include "util/explain.hpp"
#include "util/text.hpp"

namespace vext::mmu {
namespace {

struct Kind {
	const char *name;
	Result<std::unique_ptr<Monitor>> (*start)();
};

// In the order of enum vext_monitor.
constexpr std::array<Kind, 3> kinds{{{"none", start_null_monitor},
				     {"userfaultfd", start_userfaultfd_monitor},
				     {"ummunotify", start_ummunotify_monitor}}};

// Falling back on these would turn a passing shortage into a process that never caches.
bool is_shortage(Error error)
{
	return error.code == EMFILE || error.code == ENFILE || error.code == ENOMEM;
}

// Why each better one is unavailable has been logged by then, as the error of its start.
Result<Subscription> announce(Result<Subscription> subscription, vext_monitor kind, bool forced)
{
	// In the order of enum vext_monitor.
	constexpr std::array<const char *, kinds.size()> reasons{
		"ummunotify and userfaultfd are unavailable, so nothing is cached",
		"ummunotify is unavailable", "it is the best"};
	if (subscription)
		ibv_ext_log(IBV_EXT_LOG_INFO, "using monitor %s: %s", kinds[kind].name,
			    forced ? "VEXT_MONITOR asks for it" : reasons[kind]);
	return subscription;
}

} // namespace

struct Monitors {
	struct Shared {
		std::unique_ptr<Monitor> monitor;
		size_t users = 0;
	};

	// Held while a monitor starts or stops, so that two userfaultfds never compete.
	std::mutex lock;
	std::array<Shared, kinds.size()> shared;
};

const char *monitor_name(vext_monitor kind)
{
	const size_t index = raw_value(kind);
	return index < kinds.size() ? kinds[index].name : nullptr;
}

Subscription::Subscription(Subscription &&other) noexcept
	: monitors_(other.monitors_), monitor_(std::exchange(other.monitor_, nullptr)),
	  kind_(other.kind_)
{
}

Subscription::~Subscription()
{
	if (!monitor_)
		return;
	const std::lock_guard guard(monitors_->lock);
	auto &shared = monitors_->shared[kind_];
	if (--shared.users == 0)
		shared.monitor.reset();
}

Result<Subscription> Subscription::to(vext_monitor kind)
{
	Monitors &monitors = PerProcess<Monitors>::get();
	const std::lock_guard guard(monitors.lock);
	auto &shared = monitors.shared[kind];
	if (!shared.monitor) {
		auto started = kinds[kind].start();
		if (!started)
			return started.error();
		shared.monitor = std::move(*started);
	}
	shared.users++;

	Subscription subscription;
	subscription.monitors_ = &monitors;
	subscription.monitor_ = shared.monitor.get();
	subscription.kind_ = kind;
	return subscription;
}

Result<Subscription> Subscription::choose()
{
	const char *variable = secure_getenv("VEXT_MONITOR");
	const std::string_view wanted = trim(variable ? variable : "");

	if (wanted.empty() || same_word(wanted, "auto")) {
		for (const auto kind : {VEXT_MONITOR_UMMUNOTIFY, VEXT_MONITOR_USERFAULTFD}) {
			auto subscription = to(kind);
			if (subscription || is_shortage(subscription.error()))
				return announce(std::move(subscription), kind, false);
		}
		return announce(to(VEXT_MONITOR_NONE), VEXT_MONITOR_NONE, false);
	}

	for (size_t index = 0; index < kinds.size(); index++) {
		if (!same_word(wanted, kinds[index].name))
			continue;
		auto subscription = to(static_cast<vext_monitor>(index));
		if (!subscription)
			ibv_ext_set_error("VEXT_MONITOR=%s is unavailable: %s", kinds[index].name,
					  std::string(ibv_ext_last_error()).c_str());
		return announce(std::move(subscription), static_cast<vext_monitor>(index), true);
	}
	ibv_ext_set_error("VEXT_MONITOR must be auto, ummunotify, userfaultfd or none, not \"%s\"",
			  variable);
	return Error{EINVAL};
}

} // namespace vext::mmu
