// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "library.hpp"

#include <dlfcn.h>

#include "util/objects.hpp"

namespace vext::fabric {
namespace {

bool is_ours(const void *address)
{
	static const char here = 0;
	return in_same_object(address, &here);
}

// A null version stands for the default one.
void *find_in(void *scope, const char *name, const char *version)
{
	void *found = version ? dlvsym(scope, name, version) : dlsym(scope, name);
	return is_ours(found) ? nullptr : found;
}

void *find_if_loaded(const char *path, const char *name, const char *version)
{
	const auto loaded = open_if_loaded(path);
	return loaded ? find_in(loaded.get(), name, version) : nullptr;
}

void *find_for(const void *caller, const char *name, const char *version)
{
	if (void *real = find_in(RTLD_NEXT, name, version))
		return real;
	// A plugin that was loaded with RTLD_LOCAL has libfabric to itself, perhaps by another
	// name.
	if (void *real = find_beside(caller, name, version))
		return real;
	return find_if_loaded("libfabric.so.1", name, version);
}

} // namespace

void *find_real(const char *name, const char *version, const void *caller)
{
	// When a function that we called ends in a jump to another, the caller seems to be us.
	thread_local const void *last_found = nullptr;
	if (is_ours(caller))
		caller = last_found;

	void *real = find_for(caller, name, version);
	// One who asks dlsym for a function gets our newest version, which libfabric may not have.
	if (!real)
		real = find_for(caller, name, nullptr);
	last_found = real;
	return real;
}

void *find_beside(const void *address, const char *name, const char *version)
{
	return find_if_loaded(path_of(address), name, version);
}

bool in_libfabric_so_1(const void *address)
{
	return in_same_object(address,
			      find_if_loaded("libfabric.so.1", "fi_version", "FABRIC_1.0"));
}

} // namespace vext::fabric
