// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "protection.hpp"

#include <dlfcn.h>

#include <cinttypes>
#include <mutex>
#include <string>

#include <infiniband/vext_libfabric.h>

#include "adapters/common/libfabric_versions.hpp"
#include "adapters/common/objects.hpp"
#include "adapters/common/run.hpp"
#include "adapters/libfabric/channel.hpp"
#include "adapters/libfabric/control.hpp"
#include "adapters/libfabric/settings.hpp"
#include "library.hpp"
#include "providers.hpp"

namespace vext::fabric {
namespace {

// These mirror libfabric's own state, which a forked child inherits too. They have no lock for a
// child to find held, and nothing is freed, since threads may be in libfabric during exit.
std::atomic<const Control *> control{nullptr};
std::atomic<const std::string *> why_off{nullptr}; // the first reason
std::atomic<bool> imported{false};
std::atomic<bool> count_is_zero{false}; // and was so when libfabric initialised
std::atomic<bool> verbs_is_plugin{false};
std::atomic<pid_t> told_in{0}; // the process that has printed its one line

thread_local bool importing = false;

void tell(const char *what, std::string_view why)
{
	if (told_in.exchange(getpid()) != getpid())
		adapter::go_without(what, why);
}

void tell_it_is_off(const char *why)
{
	tell("libfabric's registration cache is turned off", why);
}

// It says nothing, as the program may go on to use a provider that has no cache.
void turn_off(const std::string &why, bool before_initialisation)
{
	const auto *reason = new std::string(why);
	if (const std::string *first = nullptr; !why_off.compare_exchange_strong(first, reason))
		delete reason;
	// Even when it is too late for libfabric, cxi overwrites its count unless this is set.
	if (!setenv("FI_MR_CACHE_MAX_COUNT", "0", 1) && before_initialisation)
		count_is_zero = true;
	if (const Control *monitor = control)
		monitor->turn_off();
}

// Here and below, an empty reason means that there is nothing wrong.
std::string why_not_this_library(const void *real)
{
	const auto get_version =
		reinterpret_cast<uint32_t (*)()>(find_beside(real, "fi_version", "FABRIC_1.0"));
	if (!get_version)
		return std::string(path_of(real)) + " does not tell its version";
	const auto version = adapter::LibfabricVersion::unpack(get_version());
	if (!adapter::is_verified(version))
		return "libfabric " + std::to_string(version.major) + "." +
		       std::to_string(version.minor) + " is not a version that we have verified";
	if (!in_libfabric_so_1(real))
		return std::string(path_of(real)) + " is not the process's libfabric.so.1";
	return {};
}

std::string why_no_monitor()
{
	if (!read_max_watches())
		return ibv_ext_last_error();
	auto channel = open_channel();
	if (!channel)
		return ibv_ext_last_error();
	return (*channel)->monitor == VEXT_MONITOR_NONE ? no_monitor : "";
}

std::string why_not_provider(std::string_view name)
{
	const std::string provider = "the " + std::string(name) + " provider";
	switch (cache_of(name)) {
	case ProviderCache::none:
		return {};
	case ProviderCache::verified:
		return verbs_is_plugin ? provider + " is a plugin, which cannot use our monitor"
				       : "";
	case ProviderCache::own_switch:
		return provider + " is not one that we have verified";
	case ProviderCache::unknown:
		break;
	}
	return provider +
	       " is not one that we have verified, and any cache that it keeps outside " +
	       "libfabric's is beyond our reach";
}

// Gives vext_libfabric_import, or null and a reason. The library is never unloaded.
decltype(&vext_libfabric_import) load_monitor(std::string &why_not)
{
	void *library = dlopen(VEXT_LIBFABRIC_SONAME, RTLD_NOW);
	if (!library) {
		why_not = dlerror();
		return nullptr;
	}
	const auto import_monitor = reinterpret_cast<decltype(&vext_libfabric_import)>(
		dlsym(library, "vext_libfabric_import"));
	const auto get_control = reinterpret_cast<decltype(&vext_libfabric_control)>(
		dlsym(library, "vext_libfabric_control"));
	if (!import_monitor || !get_control || get_control()->size != sizeof(Control)) {
		why_not = VEXT_LIBFABRIC_SONAME " is of another release";
		return nullptr;
	}
	get_control()->on_failure(tell_it_is_off);
	control = get_control();
	return import_monitor;
}

void set_up(const void *real, bool before_initialisation)
{
	std::string why = turn_off_own_caches() ? why_no_monitor() : "cannot set a variable";
	const auto import_monitor = in_libfabric_so_1(real) ? load_monitor(why) : nullptr;
	if (!why.empty())
		turn_off(why, before_initialisation);
	if (!import_monitor)
		return;
	if (why_off)
		control.load()->turn_off();
	importing = true;
	const int error = import_monitor();
	imported = !error;
	importing = false;
	// Someone whom we did not see has initialised libfabric, and it has read its count.
	if (error == EBUSY)
		count_is_zero = false;
	if (!imported)
		turn_off(ibv_ext_last_error(), false);
}

void prepare(const void *real, bool before_initialisation)
{
	if (importing)
		return;
	// Each time, because a process can have several copies of libfabric.
	if (const std::string why = why_not_this_library(real); !why.empty() && !why_off)
		turn_off(why, before_initialisation);
	static std::once_flag once;
	std::call_once(once, set_up, real, before_initialisation);
}

[[gnu::constructor]] void at_load()
{
	adapter::options();
	// Adding a variable can move the environment, so do it before the program has threads.
	turn_off_own_caches();
}

[[gnu::destructor]] void print_report()
{
	const Control *monitor = control;
	const Counts *counts = monitor ? monitor->counts() : nullptr;
	if (!counts && told_in != getpid())
		return adapter::report_unused("libfabric");
	if (!counts || !adapter::options().stats)
		return;
	dprintf(STDERR_FILENO,
		"vext: pid %d: libfabric: %" PRIu64 " look-ups checked, %" PRIu64
		" registrations, %" PRIu64 " not kept, %" PRIu64 " invalidated\n",
		getpid(), counts->checked.load(), counts->registered.load(),
		counts->not_kept.load(), counts->invalidated.load());
}

} // namespace

void before_initialising(const void *real)
{
	prepare(real, true);
}

bool before_fabric(const void *real, std::string_view providers)
{
	// The program has the attributes from fi_getinfo, whether we saw that call or not.
	prepare(real, false);

	bool has_cache = false;
	while (!providers.empty()) {
		const std::string_view name = providers.substr(0, providers.find(';'));
		providers.remove_prefix(std::min(name.size() + 1, providers.size()));
		has_cache |= cache_of(name) != ProviderCache::none;
		if (const std::string why = why_not_provider(name); !why.empty())
			turn_off(why, false);
	}
	const std::string *why = why_off;
	if (!has_cache || !why)
		return true;
	if (imported || count_is_zero) {
		tell_it_is_off(why->c_str());
		return true;
	}
	tell("fi_fabric fails, since libfabric's registration cache cannot be turned off", *why);
	return false;
}

bool may_read_count(const void *real, const void *reader)
{
	// A provider that is built as a plugin has its own copy of the cache and of the monitors.
	// An import does not reach those. The name of its file begins with the provider's.
	if (!adapter::in_same_object(real, reader)) {
		if (std::string_view(basename(path_of(reader))).starts_with("libverbs"))
			verbs_is_plugin = true;
		return false;
	}
	if (!importing && !why_off && !caching_is_disabled()) {
		// The program does not call libfabric through us, so we may never see fi_fabric.
		const std::string why = why_not_this_library(real);
		turn_off_own_caches();
		turn_off(why.empty() ? "the program calls libfabric in a way that bypasses us"
				     : why,
			 true);
		tell_it_is_off(why_off.load()->c_str());
	}
	return !why_off;
}

bool is_importing()
{
	return importing;
}

} // namespace vext::fabric
