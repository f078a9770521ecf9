// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "library.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "util/objects.hpp"

namespace vext::ucx {
namespace {

const char here = 0;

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

} // namespace

void *real_function(const char *name, const void *caller)
{
	const KeepErrno keep_errno;
	if (void *next = dlsym(RTLD_NEXT, name))
		return next;
	// A plugin that was loaded with RTLD_LOCAL has UCX to itself. The program's own handle
	// would lead back to us, but dladdr gives a name for it that dlopen does not know.
	if (void *own = symbol_in(object_at(caller), name); own && !in_same_object(own, &here))
		return own;
	for (const std::string &path : objects_named("libuc"))
		if (void *any = symbol_in(open_if_loaded(path.c_str()), name))
			return any;
	std::fputs("vext: cannot find the UCX that the program calls\n", stderr);
	std::abort();
}

const Library &Library::find(const void *caller)
{
	const KeepErrno keep_errno;
	void *create = real_function("ucs_rcache_create", caller);
	const Library *newest = newest_.load(std::memory_order_acquire);
	for (const Library *known = newest; known; known = known->older_)
		if (reinterpret_cast<void *>(known->create) == create)
			return *known;

	ObjectHandle libucs = object_at(create);
	auto *library = new Library;
	const auto bind = [&](auto &pointer, const char *name) {
		pointer = reinterpret_cast<std::remove_reference_t<decltype(pointer)>>(
			libucs ? symbol_in(libucs, name) : dlsym(RTLD_NEXT, name));
	};
	bind(library->create, "ucs_rcache_create");
	bind(library->destroy, "ucs_rcache_destroy");
	bind(library->get, "ucs_rcache_get");
	bind(library->put, "ucs_rcache_region_put");
	bind(library->lookup, "ucs_pgtable_lookup");
	bind(library->vm_munmap, "ucm_vm_munmap");
	bind(library->memtype_cache_, "ucs_memtype_cache_global_instance");
	bind(library->memtype_lookup_, "ucs_memtype_cache_lookup");
	library->path_ = path_of(create);
	library->older_ = newest;
	if (newest_.compare_exchange_strong(newest, library, std::memory_order_acq_rel)) {
		// NOLINTNEXTLINE(bugprone-unused-return-value): the handle is kept for good
		libucs.release();
		return *library;
	}
	delete library;
	return find(caller);
}

std::optional<adapter::UcxVersion> Library::version(bool may_load) const
{
	const auto ask = [this](const ObjectHandle &libucp) -> std::optional<adapter::UcxVersion> {
		auto *get_version = reinterpret_cast<void (*)(unsigned *, unsigned *, unsigned *)>(
			symbol_in(libucp, "ucp_get_version"));
		if (!get_version ||
		    symbol_in(libucp, "ucs_rcache_create") != reinterpret_cast<void *>(create))
			return {};
		adapter::UcxVersion told;
		unsigned patch = 0;
		get_version(&told.major, &told.minor, &patch);
		return told;
	};
	std::vector<std::string> paths = objects_named("libucp");
	paths.emplace_back(path_);
	for (const std::string &path : paths)
		if (const auto told = ask(open_if_loaded(path.c_str())))
			return told;
	const std::string beside =
		paths.back().substr(0, paths.back().rfind('/') + 1) + "libucp.so.0";
	// It may leave handlers behind in libucs, so it is never unloaded.
	return ask(ObjectHandle(may_load ? dlopen(beside.c_str(), RTLD_LAZY | RTLD_NODELETE)
					 : nullptr));
}

std::string Library::why_not(const std::optional<adapter::UcxVersion> &version) const
{
	if (!version)
		return std::string("no libucp tells the version of ") + path_;
	const std::string name =
		"UCX " + std::to_string(version->major) + "." + std::to_string(version->minor);
	if (!version->is_verified())
		return name + " is not a version that we have verified";
	return get && put && lookup && vm_munmap && memtype_cache_ && memtype_lookup_
		       ? ""
		       : name + " lacks a function";
}

bool Library::holds_libucp() const
{
	return symbol_in(open_if_loaded(path_), "ucp_get_version");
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
