// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Imports the monitor when an unmodified program opens its first fabric, which precedes any domain.
//
// It loads the monitor only then. Linking it would bring libfabric and its providers' constructors
// into every process that inherits LD_PRELOAD, and ahead of the copy that the program would choose.
#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <memory>

#include <infiniband/vext_libfabric.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

namespace {

struct Unload {
	void operator()(void *library) const { dlclose(library); }
};
using Library = std::unique_ptr<void, Unload>;

void *find_if_loaded(const char *library, const char *version)
{
	const Library loaded(dlopen(library, RTLD_LAZY | RTLD_NOLOAD));
	return loaded ? dlvsym(loaded.get(), "fi_fabric", version) : nullptr;
}

// The function that the caller would have reached without us.
void *find_real(const char *version, const void *caller)
{
	if (void *next = dlvsym(RTLD_NEXT, "fi_fabric", version))
		return next;
	// A plugin that was loaded with RTLD_LOCAL has libfabric to itself, perhaps by another
	// name.
	Dl_info plugin{};
	if (dladdr(caller, &plugin))
		if (void *own = find_if_loaded(plugin.dli_fname, version))
			return own;
	return find_if_loaded("libfabric.so.1", version);
}

// Null, or why it failed.
const char *import_into(const void *real, const char *version)
{
	if (real != find_if_loaded("libfabric.so.1", version))
		return "the program's libfabric is not libfabric.so.1";
	// Never unloaded.
	void *library = dlopen(VEXT_LIBFABRIC_SONAME, RTLD_NOW);
	if (!library)
		return dlerror();
	const auto import_monitor = reinterpret_cast<decltype(&vext_libfabric_import)>(
		dlsym(library, "vext_libfabric_import"));
	const auto last_error = reinterpret_cast<decltype(&ibv_ext_last_error)>(
		dlsym(library, "ibv_ext_last_error"));
	if (!import_monitor || !last_error)
		return VEXT_LIBFABRIC_SONAME " lacks a function";
	return import_monitor() ? last_error() : nullptr;
}

int open_fabric(const char *version, const void *caller, fi_fabric_attr *attr, fid_fabric **fabric,
		void *context)
{
	void *real = find_real(version, caller);
	if (!real)
		return -FI_ENOSYS;
	// No lock: the import has one, and every thread that comes before it is over waits there.
	static std::atomic<bool> tried{false};
	if (!tried) {
		const char *failure = import_into(real, version);
		// Even without VEXT_LOG: the user asked for a protection that is not there.
		if (!tried.exchange(true) && failure)
			std::fprintf(stderr, "vext: libfabric keeps its own memory monitor: %s\n",
				     failure);
	}
	return reinterpret_cast<decltype(&fi_fabric)>(real)(attr, fabric, context);
}

} // namespace

// The versions take different structs, so each goes on to its own.
extern "C" int fi_fabric_1_0(fi_fabric_attr *attr, fid_fabric **fabric, void *context)
{
	return open_fabric("FABRIC_1.0", __builtin_return_address(0), attr, fabric, context);
}
__asm__(".symver fi_fabric_1_0, fi_fabric@FABRIC_1.0");

extern "C" int fi_fabric_1_1(fi_fabric_attr *attr, fid_fabric **fabric, void *context)
{
	return open_fabric("FABRIC_1.1", __builtin_return_address(0), attr, fabric, context);
}
__asm__(".symver fi_fabric_1_1, fi_fabric@@FABRIC_1.1");
