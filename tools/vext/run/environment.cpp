// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "environment.hpp"

#include <unistd.h>

#include <filesystem>

#include "adapters/common/switches.hpp"
#include "launchers.hpp"
#include "tools/vext/text.hpp"
#include "util/objects.hpp"

namespace vext::tool {
namespace {

namespace fs = std::filesystem;

fs::path adapter_path(const char *name)
{
	// The function's own address could be that of a stub in this program.
	const fs::path library = path_of(dlsym(RTLD_NEXT, "ibv_get_ext_op"));
	if (library.empty())
		throw Failure(exit_problem, "cannot tell where libibverbs-ext was loaded from");
	return fs::canonical(library).parent_path() / "libibverbs-ext" / "adapters" / name;
}

// The dynamic linker has no quoting. It splits LD_PRELOAD at spaces and colons, and LD_LIBRARY_PATH
// at colons and semicolons, and expands some names in both. Of a missing file it would only warn.
void preload(std::vector<Change> &changes, const fs::path &adapter, const char *if_missing = "")
{
	const std::string path = adapter;
	if (access(path.c_str(), R_OK)) {
		const int error = errno;
		throw Failure(exit_problem, with_reason("cannot preload " + path, error) +
						    (error == ENOENT ? if_missing : ""));
	}
	const auto has = [&](const char *text) { return path.find(text) != std::string::npos; };
	const auto refuse = [&](const char *text) {
		if (has(text))
			throw Failure(exit_problem,
				      "cannot preload " + path +
					      ": the dynamic linker would misread the \"" + text +
					      "\" in it; install verbs-ext under another path");
	};
	for (const char *text : {":", "$ORIGIN", "$LIB", "$PLATFORM", "${"})
		refuse(text);
	if (has(" ")) {
		refuse(";");
		changes.push_back({"LD_LIBRARY_PATH", adapter.parent_path(), true});
	}
	changes.push_back({"LD_PRELOAD", has(" ") ? adapter.filename() : adapter, true});
}

void add(std::vector<Change> &changes, const std::vector<adapter::Setting> &switches)
{
	for (const auto &[variable, value] : switches)
		changes.push_back({variable, value});
}

std::optional<std::string> one_if(bool on)
{
	return on ? std::optional<std::string>("1") : std::nullopt;
}

} // namespace

std::vector<Change> RunOptions::environment() const
{
	if (keeps_a_stack_true() && cache_remote)
		throw Failure(
			exit_usage,
			"--cache-remote does not go with --ucx, --libfabric or --mpi, which leave the caching to those stacks");
	if (stats_file && stats_file->empty())
		throw Failure(exit_usage, "--stats-file needs a path");

	// An inherited value must not expose what this command line does not ask for.
	std::vector<Change> changes{{settings::cache_remote.name, one_if(cache_remote)},
				    {settings::stats.name, one_if(stats)},
				    {settings::strict.name, one_if(strict)},
				    {settings::stats_file.name, {}}};
	for (const settings::Setting *each : settings::all)
		if (!each->is_readable() &&
		    std::none_of(changes.begin(), changes.end(), [&](const Change &change) {
			    return change.variable == std::string_view(each->name);
		    }))
			throw Failure(exit_usage,
				      std::string(each->name) + " must be " + each->type.expected);
	if (stats_file)
		changes.back().value = fs::absolute(*stats_file);

	if (ucx || mpi) {
		add(changes, adapter::ucx_switches());
		preload(changes, adapter_path("libvext-ucx-preload.so"));
	}
	if (libfabric || mpi) {
		add(changes, adapter::libfabric_switches());
		// Without its adapter, libfabric's cache just stays off.
		if (const fs::path path = adapter_path("libvext-libfabric-preload.so");
		    libfabric || fs::exists(path))
			preload(changes, path,
				"; it is built only where the headers of libfabric 1.13 or later are installed");
	}
	if (mpi)
		add(changes, adapter::mpi_switches());
	if (keeps_a_stack_true())
		pass_to_other_nodes(changes);
	else
		preload(changes, adapter_path("libvext-preload.so"));
	// The adapters say so too, but a program's own __asan_default_options would replace theirs.
	changes.push_back({"ASAN_OPTIONS", "verify_asan_link_order=0", true});
	return changes;
}

} // namespace vext::tool
