// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The functions of UCX that we stand in for.
#include <dlfcn.h>

#include "adapters/common/run.hpp"
#include "adapters/common/switches.hpp"
#include "cache.hpp"
#include "util/objects.hpp"
#include "util/thread.hpp"

using namespace vext;
using namespace vext::ucx;

namespace {

[[gnu::constructor]] void leave_caches_off()
{
	adapter::set_again(adapter::ucx_switches());
	// The program itself, or a library that is preloaded before us, may have a UCX that takes
	// our place.
	if (!in_same_object(dlsym(RTLD_DEFAULT, "ucs_rcache_create"),
			    reinterpret_cast<void *>(leave_caches_off)) &&
	    (adapter::options().strict || adapter::node_has_device()))
		adapter::go_without(turned_off,
				    "another copy of its functions is loaded before our adapter");
}

// UCX's tables of settings point to its parsers. If those of libucp or a transport lead here, so
// will its calls of the cache.
int parse(const char *parser, const void *caller, std::string_view off, const char *on,
	  const char *text, void *value, const void *arg)
{
	const NoCancel no_cancel;
	const bool stays =
		text != off || int_call([&] {
			return !PerProcess<Process>::get().may_turn_on(Library::find(caller));
		});
	return reinterpret_cast<Parse *>(real_function(parser, caller))(stays ? text : on, value,
									arg);
}

} // namespace

extern "C" {

int ucs_config_sscanf_ternary(const char *text, void *value, const void *arg)
{
	return parse(__func__, __builtin_return_address(0), adapter::no_unless_reached, "try", text,
		     value, arg);
}

// UCX's default has "odp" between the two, which would open all memory to the peers.
int ucs_config_sscanf_array(const char *text, void *value, const void *arg)
{
	return parse(__func__, __builtin_return_address(0), adapter::direct_unless_reached,
		     "rcache,direct", text, value, arg);
}

Status ucp_ep_create(void *worker, const void *params, void **endpoint)
{
	if (Process *process = PerProcess<Process>::peek())
		process->note_endpoint();
	return reinterpret_cast<decltype(&ucp_ep_create)>(
		real_function(__func__, __builtin_return_address(0)))(worker, params, endpoint);
}

Status ucs_rcache_create(const void *params, const char *name, void *stats, Rcache **created)
{
	const NoCancel no_cancel;
	try {
		return Cache::create(__builtin_return_address(0), params, name, stats, created);
	} catch (const std::exception &error) {
		adapter::go_without(turned_off, error.what());
		return unsupported;
	}
}

void ucs_rcache_destroy(Rcache *rcache)
{
	if (Cache *cache = Cache::of(rcache))
		return cache->destroy();
	Library::of(__builtin_return_address(0)).destroy(rcache);
}

// The last argument is on the stack, where an early caller has put nothing for us.
[[gnu::no_sanitize_address]] Status ucs_rcache_get(Rcache *rcache, void *addr, size_t length,
						   uintptr_t a, uintptr_t b, uintptr_t c,
						   uintptr_t d)
{
	if (Cache *cache = Cache::of(rcache))
		return cache->get(addr, length, a, b, c, d);
	return Library::of(__builtin_return_address(0)).get(rcache, addr, length, a, b, c, d);
}

Region *ucs_pgtable_lookup(const void *page_table, uintptr_t address)
{
	Region *found = Library::any(__builtin_return_address(0)).lookup(page_table, address);
	const Cache *cache = found ? Cache::of_inlined_lookup(page_table) : nullptr;
	return !cache || cache->may_use(*found) ? found : nullptr;
}
}
