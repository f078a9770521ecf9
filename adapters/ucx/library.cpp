// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "library.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "adapters/common/objects.hpp"

namespace vext::ucx {
namespace {

using adapter::ObjectHandle;
using adapter::open_if_loaded;

ObjectHandle object_at(const void *address)
{
	Dl_info object{};
	return dladdr(address, &object) ? open_if_loaded(object.dli_fname) : nullptr;
}

// Among the object and its dependencies, which do not include us.
void *symbol_in(const ObjectHandle &object, const char *name)
{
	return object ? dlsym(object.get(), name) : nullptr;
}

void *real_create(const void *caller)
{
	constexpr const char *name = "ucs_rcache_create";
	if (void *next = dlsym(RTLD_NEXT, name))
		return next;
	// A plugin that was loaded with RTLD_LOCAL has libucs to itself. The program's own handle
	// would lead back to us, but dladdr gives a name for it that dlopen does not know.
	if (void *own = symbol_in(object_at(caller), name))
		return own;
	return symbol_in(open_if_loaded("libucs.so.0"), name);
}

} // namespace

const Library &Library::find(const void *caller)
{
	const KeepErrno keep_errno;
	void *create = real_create(caller);
	const Library *newest = newest_.load(std::memory_order_acquire);
	for (const Library *known = newest; known; known = known->older_)
		if (reinterpret_cast<void *>(known->create) == create)
			return *known;

	ObjectHandle libucs = object_at(create);
	Dl_info object{};
	auto *library = new (std::nothrow) Library;
	if (!libucs || !library || !dladdr(create, &object)) {
		std::fputs("vext: cannot find the libucs that the program calls\n", stderr);
		std::abort();
	}
	const auto bind = [&](auto &pointer, const char *name) {
		pointer = reinterpret_cast<std::remove_reference_t<decltype(pointer)>>(
			symbol_in(libucs, name));
	};
	bind(library->create, "ucs_rcache_create");
	bind(library->destroy, "ucs_rcache_destroy");
	bind(library->get, "ucs_rcache_get");
	bind(library->put, "ucs_rcache_region_put");
	bind(library->lookup, "ucs_pgtable_lookup");
	bind(library->vm_munmap, "ucm_vm_munmap");
	bind(library->set_handler, "ucm_set_event_handler");
	bind(library->unset_handler, "ucm_unset_event_handler");
	bind(library->memtype_cache_, "ucs_memtype_cache_global_instance");
	bind(library->memtype_lookup_, "ucs_memtype_cache_lookup");
	library->path_ = object.dli_fname;
	library->older_ = newest;
	if (newest_.compare_exchange_strong(newest, library, std::memory_order_acq_rel)) {
		// NOLINTNEXTLINE(bugprone-unused-return-value): the handle is kept for good
		libucs.release();
		return *library;
	}
	delete library;
	return find(caller);
}

// Only libucp knows the version. It is the caller, or else it lies beside libucs.
const adapter::UcxVersion *Library::version(const void *caller, std::string &why_not) const
{
	constexpr const char *name = "ucp_get_version";
	ObjectHandle libucp = object_at(caller);
	if (!symbol_in(libucp, name)) {
		const std::string libucs = path_;
		const std::string path = libucs.substr(0, libucs.rfind('/') + 1) + "libucp.so.0";
		// It may leave handlers behind in libucs, so it is never unloaded.
		libucp.reset(dlopen(path.c_str(), RTLD_LAZY | RTLD_NODELETE));
	}
	auto *get_version = reinterpret_cast<void (*)(unsigned *, unsigned *, unsigned *)>(
		symbol_in(libucp, name));
	if (!get_version ||
	    symbol_in(libucp, "ucs_rcache_create") != reinterpret_cast<void *>(create)) {
		why_not = std::string("no libucp tells the version of ") + path_;
		return nullptr;
	}

	unsigned major = 0, minor = 0, patch = 0;
	get_version(&major, &minor, &patch);
	const std::string number = std::to_string(major) + "." + std::to_string(minor);
	const adapter::UcxVersion *known = adapter::find_ucx_version(major, minor);
	const bool whole = put && vm_munmap && set_handler && unset_handler && memtype_cache_ &&
			   memtype_lookup_;
	if (!known || !whole)
		why_not = "UCX " + number +
			  (known ? " lacks a function" : " is not a version that we have verified");
	return whole ? known : nullptr;
}

bool Library::knows_as_gpu_memory(Range range) const
{
	// The types between host and unknown are those of CUDA and ROCm.
	constexpr int unknown_memory = 5;
	struct {
		int type = host_memory;
		std::array<uint64_t, 8> rest{};
	} info;
	// Asking would create the record, and with it hooks that the program did not want.
	return *memtype_cache_ && memtype_lookup_(range.addr(), range.length(), &info) == ok &&
	       info.type != host_memory && info.type != unknown_memory;
}

} // namespace vext::ucx
