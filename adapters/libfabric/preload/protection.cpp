// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "protection.hpp"

#include <mutex>

#include <infiniband/verbs_ext.h>

#include "adapters/common/report.hpp"
#include "adapters/common/run.hpp"
#include "adapters/common/switches.hpp"
#include "adapters/libfabric/control.hpp"
#include "adapters/libfabric/plugins.hpp"
#include "library.hpp"
#include "providers.hpp"

namespace vext::fabric {
namespace {

using adapter::LibfabricVersion;
using adapter::Report;
constexpr auto stack = adapter::Stack::libfabric;

// These mirror libfabric's own state, which a forked child inherits too. They have no lock for a
// child to find held, and nothing is freed, since threads may be in libfabric during exit.
std::atomic<const Control *> control{nullptr};
std::atomic<const std::string *> why_off{nullptr}; // the first reason
std::atomic<bool> efa_is_on{false};
std::atomic<bool> is_in_use{false}; // a provider that caches has been opened
std::atomic<pid_t> told_in{0};	    // the process that has said that it is off

thread_local bool importing = false;

void tell_it_is_off(const std::string &why)
{
	if (told_in.exchange(getpid()) == getpid())
		return;
	Report::get().note_off(stack);
	adapter::go_without("libfabric's registration cache is turned off", why);
}

// Until it is in use this says nothing, as the program may choose a provider that has no cache.
void note_off(const char *why)
{
	int_call([&] {
		auto reason = std::make_unique<std::string>(why);
		if (const std::string *first = nullptr;
		    why_off.compare_exchange_strong(first, reason.get()))
			static_cast<void>(reason.release());
		if (is_in_use)
			tell_it_is_off(*why_off);
		return 0;
	});
}

void count(adapter::Figure figure)
{
	int_call([&] { return Report::get().count(stack, figure), 0; });
}

LibfabricVersion version_of(const void *real)
{
	const auto ask =
		reinterpret_cast<uint32_t (*)()>(find_beside(real, "fi_version", "FABRIC_1.0"));
	return LibfabricVersion::unpack(ask ? ask() : 0);
}

// Here and below, an empty reason means that there is nothing wrong.
std::string why_not_this_library(const void *real)
{
	if (const LibfabricVersion version = version_of(real); !version.is_verified())
		return "libfabric " + version.text() + " is not a version that we have verified";
	if (!in_libfabric_so_1(real))
		return std::string(path_of(real)) + " is not the process's libfabric.so.1";
	return {};
}

std::string why_not_provider(std::string_view name, ProviderCache cache)
{
	const std::string provider = "the " + std::string(name) + " provider";
	if (cache == ProviderCache::own_switch)
		return provider + " is not one that we have verified";
	if (cache == ProviderCache::unknown)
		return provider +
		       " is not one that we have verified, and any cache that it keeps outside " +
		       "libfabric's is beyond our reach";
	if (is_plugin(name))
		return provider + " is a plugin, which cannot use our monitor";
	if (name == "efa" && !efa_is_on &&
	    adapter::value_of("FI_EFA_MR_CACHE_ENABLE") == adapter::no_unless_reached)
		return provider + " reads its settings in a way that bypasses us";
	return {};
}

// The library is never unloaded.
void import_monitor()
{
	void *library = dlopen(VEXT_LIBFABRIC_SONAME, RTLD_NOW);
	const auto get_control = reinterpret_cast<decltype(&vext_libfabric_control)>(
		library ? dlsym(library, "vext_libfabric_control") : nullptr);
	if (!get_control)
		return note_off(dlerror());
	control = get_control();
	importing = true;
	const int error = get_control()->import(count, note_off);
	importing = false;
	if (error)
		note_off(ibv_ext_last_error());
}

// Adding a variable can move the environment, so do it before the program has threads.
[[gnu::constructor]] void leave_caches_off()
{
	adapter::set_again(adapter::libfabric_switches());
}

} // namespace

void before_initialising(const void *real)
{
	static std::once_flag once;
	// Each time, because a process can have several copies of libfabric.
	if (!importing && why_not_this_library(real).empty())
		std::call_once(once, import_monitor);
}

void before_fabric(const void *real, std::string_view providers)
{
	// The program has the attributes from fi_getinfo, whether we saw that call or not.
	before_initialising(real);
	const LibfabricVersion version = version_of(real);
	while (!providers.empty() && !adapter::user_has_disabled_libfabrics_cache()) {
		const std::string_view name = take_field(providers, ';');
		const ProviderCache cache = cache_of(name, version);
		if (cache == ProviderCache::none)
			continue;
		if (const Control *monitor = control; monitor && cache != ProviderCache::verified)
			monitor->turn_off();
		// psm3 and others run over sockets too.
		if (cache != ProviderCache::verified && !adapter::node_has_device())
			continue;
		Report::get().note_use(stack, version.major, version.minor);
		is_in_use = true;
		for (const std::string &why :
		     {why_not_this_library(real), why_not_provider(name, cache),
		      why_off ? *why_off : std::string()})
			if (!why.empty())
				tell_it_is_off(why);
	}
}

bool answer_for(std::string_view name, void *value, const void *real, const void *reader)
{
	// A provider that is built as a plugin reads them for itself, and stays off.
	const auto by_libfabric = [&] { return in_same_object(real, reader); };
	if (name == "mr_cache_enable") {
		const bool may_cache = importing && by_libfabric();
		if (may_cache &&
		    adapter::value_of("FI_EFA_MR_CACHE_ENABLE") != adapter::no_unless_reached)
			return false;
		efa_is_on = may_cache;
		*static_cast<int *>(value) = may_cache;
		return true;
	}
	if (name != "mr_cache_monitor")
		return false;
	// The program does not call libfabric through us, so we may never see fi_fabric.
	if (!importing && by_libfabric() && why_not_this_library(real).empty() && !control &&
	    !why_off && !adapter::user_has_disabled_libfabrics_cache() &&
	    adapter::node_has_device())
		tell_it_is_off("the program calls libfabric in a way that bypasses us");
	*static_cast<const char **>(value) = "disabled";
	return true;
}

bool is_importing()
{
	return importing;
}

} // namespace vext::fabric
