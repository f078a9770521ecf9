// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "search.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <memory>
#include <string_view>

#include <infiniband/verbs_ext_driver.h>

#include "elf_check.hpp"
#include "guards.hpp"
#include "published.hpp"
#include "settings/settings.hpp"
#include "util/abi.hpp"
#include "util/text.hpp"

namespace vext::ext {
namespace {

constinit Published<std::string> own_plugin_folder;

const std::string &plugin_folder()
{
	return own_plugin_folder.get_or_make([] {
		const std::string library = resolve_path(library_name());
		return library.substr(0, library.rfind('/') + 1) + VEXT_PLUGIN_SUBDIR;
	});
}

// The library's name may be relative to a working directory that the program is about to leave.
__attribute__((constructor)) void remember_plugin_folder()
{
	const KeepErrno keep_errno;
	int_call([] {
		plugin_folder();
		return 0;
	});
}

std::vector<std::string> folders()
{
	std::vector<std::string> all;
	for (std::string_view rest = settings::plugin_path.text(); !rest.empty();)
		if (const std::string_view element = take_field(rest, ':'); !element.empty())
			all.push_back(resolve_path(std::string(element)));
	all.push_back(plugin_folder());
	return all;
}

void add_once(std::vector<FoundFile> &files, const std::string &path, std::string error = {})
{
	const auto id = FileId::of(path);
	const auto same = [&](const FoundFile &file) {
		return file.path == path || (id && file.id == id);
	};
	if (std::none_of(files.begin(), files.end(), same))
		files.push_back({path, id, std::move(error)});
}

struct CloseFolder {
	void operator()(DIR *folder) const { closedir(folder); }
};

void search(std::vector<FoundFile> &files, const std::string &path)
{
	ibv_ext_log(IBV_EXT_LOG_DEBUG, "searching %s", path.c_str());
	const std::unique_ptr<DIR, CloseFolder> folder(opendir(path.c_str()));
	if (!folder) {
		if (errno == ENOENT)
			ibv_ext_log(IBV_EXT_LOG_INFO, "there is no plugin folder %s", path.c_str());
		else
			add_once(files, path, file_error("search the folder"));
		return;
	}

	std::vector<std::string> paths;
	while (const dirent *entry = readdir(folder.get())) {
		const std::string_view name = entry->d_name;
		if (name.ends_with(".so") && !name.starts_with('.'))
			paths.push_back(path + '/' + entry->d_name);
	}
	std::sort(paths.begin(), paths.end());
	for (const std::string &file : paths)
		add_once(files, file);
}

} // namespace

std::optional<FileId> FileId::of(const std::string &path)
{
	struct stat status = {};
	if (stat(path.c_str(), &status) != 0)
		return std::nullopt;
	return FileId{status.st_dev, status.st_ino};
}

std::vector<FoundFile> find_plugin_files()
{
	std::vector<FoundFile> files;
	for (const std::string &folder : folders())
		search(files, folder);
	return files;
}

std::string resolve_path(const std::string &path)
{
	std::array<char, PATH_MAX> resolved{};
	return realpath(path.c_str(), resolved.data()) ? resolved.data() : path;
}

const char *library_name()
{
	Dl_info info{};
	// Without a name, the plugin folder would be looked for in the working directory.
	if (!dladdr(&own_plugin_folder, &info) || !info.dli_fname)
		throw std::system_error(ELIBACC, std::generic_category());
	return info.dli_fname;
}

} // namespace vext::ext
