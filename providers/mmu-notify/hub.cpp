// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "hub.hpp"

#include <cstdlib>
#include <string>

#include "settings/settings.hpp"
#include "util/explain.hpp"

namespace vext::mmu {
namespace {

// Falling back on these would turn a passing shortage into a process that never caches.
bool may_pass(Error error)
{
	return error.code == EMFILE || error.code == ENFILE || error.code == ENOMEM;
}

// Why each better one is unavailable has been logged by then, as the error of its start.
Result<Subscription> announce(Result<Subscription> subscription, const MonitorType &type,
			      bool automatic)
{
	const bool last_resort = automatic && type.kind == VEXT_MONITOR_NONE;
	if (subscription)
		ibv_ext_log(last_resort ? IBV_EXT_LOG_ERROR : IBV_EXT_LOG_INFO,
			    "using monitor %s: %s", type.name,
			    automatic ? type.why_chosen : "VEXT_MONITOR asks for it");
	return subscription;
}

} // namespace

struct Hub {
	// Held while a monitor starts or stops, so that two userfaultfds never compete.
	std::mutex lock;
	// By enum vext_monitor. One that was lost lives on only in the channels that had it.
	std::array<std::shared_ptr<Monitor>, monitor_types.size()> monitors;
};

Subscription::~Subscription()
{
	if (!monitor_)
		return;
	const std::lock_guard guard(hub_->lock);
	monitor_.reset();
	if (auto &shared = hub_->monitors[kind_]; shared.use_count() == 1)
		shared.reset();
}

Result<Subscription> Subscription::to(const MonitorType &type)
{
	Hub &hub = PerProcess<Hub>::get();
	const std::lock_guard guard(hub.lock);
	auto &shared = hub.monitors[type.kind];
	if (!shared || !shared->verify()) {
		shared.reset();
		auto started = type.start();
		if (!started)
			return started.error();
		shared = std::move(*started);
	}

	Subscription subscription;
	subscription.hub_ = &hub;
	subscription.monitor_ = shared;
	subscription.kind_ = type.kind;
	return subscription;
}

Result<Subscription> Subscription::choose()
{
	for (const settings::Setting *each : settings::all)
		if (!each->is_readable()) {
			ibv_ext_set_error("%s must be %s, not \"%s\"", each->name,
					  each->type.expected,
					  settings::value_of(each->name).data());
			return Error{EINVAL};
		}
	const uint64_t wanted = *settings::monitor.number();
	const bool automatic = wanted == settings::automatic;

	for (const MonitorType &type : monitor_types) {
		if (!automatic && wanted != type.kind)
			continue;
		const auto quietly = [&] {
			const HoldError unseen;
			return to(type);
		};
		auto subscription = automatic ? quietly() : to(type);
		if (automatic && !subscription && !may_pass(subscription.error()))
			continue;
		if (automatic && !subscription)
			explain(subscription.error(), "cannot start a monitor");
		if (!automatic && !subscription)
			ibv_ext_set_error("VEXT_MONITOR=%s is unavailable: %s", type.name,
					  std::string(ibv_ext_last_error()).c_str());
		return announce(std::move(subscription), type, automatic);
	}
	return Error{EINVAL};
}

} // namespace vext::mmu
