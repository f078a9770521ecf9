// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Questions to the dynamic linker about the objects that are loaded. None of them loads one.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <memory>
#include <string>
#include <vector>

namespace vext {

struct Unload {
	void operator()(void *handle) const { dlclose(handle); }
};
using ObjectHandle = std::unique_ptr<void, Unload>;

inline ObjectHandle open_if_loaded(const char *name)
{
	return ObjectHandle(dlopen(name, RTLD_LAZY | RTLD_NOLOAD));
}

// The path of the shared object that holds this address, or "".
inline const char *path_of(const void *address)
{
	Dl_info object{};
	return dladdr(address, &object) ? object.dli_fname : "";
}

inline bool in_same_object(const void *one, const void *other)
{
	Dl_info first{}, second{};
	return dladdr(one, &first) && dladdr(other, &second) && first.dli_fbase == second.dli_fbase;
}

// Visits them in the order of loading, until visit gives true. It runs under a lock of the dynamic
// linker's.
template <typename Visit> void each_object(Visit visit)
{
	dl_iterate_phdr([](dl_phdr_info *object, size_t,
			   void *arg) -> int { return (*static_cast<Visit *>(arg))(*object); },
			&visit);
}

// The paths of those whose file names start so. A Python wheel adds a hash to a library's name.
inline std::vector<std::string> objects_named(std::string_view start)
{
	std::vector<std::string> paths;
	each_object([&](const dl_phdr_info &object) {
		if (std::string_view(basename(object.dlpi_name)).starts_with(start))
			paths.emplace_back(object.dlpi_name);
		return false;
	});
	return paths;
}

} // namespace vext
