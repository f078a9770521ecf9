// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "stacks.hpp"

#include <algorithm>

#include "adapters/common/libfabric_versions.hpp"
#include "adapters/common/ucx_versions.hpp"
#include "linked.hpp"
#include "tools/vext/executable.hpp"

namespace vext::tool {
namespace {

using Level = Finding::Level;
using Outcome = ProbedLibrary::Outcome;

struct Stack {
	std::string check; // which is also its option of `vext run`
	std::string name;
	const char *soname;
	const char *protection;
	bool (*is_verified)(LibraryVersion);
};

std::string dotted(const auto &version)
{
	return std::to_string(version.major) + "." + std::to_string(version.minor);
}

std::vector<std::string> verified_versions(const Stack &stack)
{
	std::vector<std::string> result;
	for (unsigned major = 1; major < 10; major++)
		for (unsigned minor = 0; minor < 100; minor++)
			if (stack.is_verified({major, minor}))
				result.push_back(dotted(LibraryVersion{major, minor}));
	return result;
}

constexpr const char *ucx_soname = "libucp.so.0", *libfabric_soname = "libfabric.so.1";

LibraryVersion call_ucp_get_version(void *address)
{
	LibraryVersion version;
	unsigned patch = 0;
	reinterpret_cast<void (*)(unsigned *, unsigned *, unsigned *)>(address)(
		&version.major, &version.minor, &patch);
	return version;
}

LibraryVersion call_fi_version(void *address)
{
	const auto version =
		adapter::LibfabricVersion::unpack(reinterpret_cast<uint32_t (*)()>(address)());
	return {version.major, version.minor};
}

Finding describe(const Stack &stack, const Stacks::Found &found, bool monitor_runs)
{
	const auto &[library, origin] = found;
	const std::string soname = stack.soname;
	if (library.outcome == Outcome::absent)
		return {stack.check, Level::ok, "absent", "no " + soname + " is found"};
	if (library.outcome == Outcome::failed)
		return {stack.check, Level::note, "cannot-load",
			"cannot examine " + soname + ": " + library.text};

	const std::string version = dotted(library.version);
	Finding finding{stack.check, Level::note, "",
			stack.name + " " + version + " at " + library.text +
				(origin.empty() ? "" : ", " + origin) + ": vext run --" +
				stack.check + " "};
	const std::vector<std::string> verified = verified_versions(stack);
	finding.facts = {
		{"path", library.text}, {"version", version}, {"verified_versions", verified}};
	if (!stack.is_verified(library.version)) {
		finding.cause = "unverified";
		finding.summary += "turns its cache off, as we have verified only " +
				   verified.front() + " to " + verified.back();
	} else if (!monitor_runs) {
		finding.cause = "no-monitor";
		finding.summary += "turns its cache off, as no monitor runs";
	} else {
		finding.level = Level::ok;
		finding.cause = "verified";
		finding.summary += stack.protection;
	}
	return finding;
}

Stacks::Found probe(const std::string &program, const char *soname, const char *function,
		    LibraryVersion (*call)(void *))
{
	const auto [path, origin] = program.empty() ? Library{soname} : library_of(program, soname);
	return {path.empty() ? ProbedLibrary{Outcome::absent}
			     : probe_library(path.c_str(), function, call),
		origin};
}

} // namespace

Stacks::Stacks(const std::string &program)
{
	if (const char *why = program.empty() ? nullptr : why_no_preload(program)) {
		out_of_reach_ = why;
		return;
	}
	ucx_ = probe(program, ucx_soname, "ucp_get_version", call_ucp_get_version);
	libfabric_ = probe(program, libfabric_soname, "fi_version", call_fi_version);
}

std::vector<Finding> Stacks::check(bool monitor_runs) const
{
	if (!out_of_reach_.empty()) {
		const std::string summary =
			"vext run turns its cache off: nothing can be preloaded into the program, as " +
			out_of_reach_;
		return {{"ucx", Level::note, "out-of-reach", summary},
			{"libfabric", Level::note, "out-of-reach", summary}};
	}
	const Stack ucx{
		"ucx", "UCX", ucx_soname, "keeps its cache true", [](LibraryVersion version) {
			return adapter::UcxVersion{version.major, version.minor}.is_verified();
		}};
	const Stack libfabric{"libfabric", "libfabric", libfabric_soname,
			      "keeps the cache of its built-in verbs, efa and cxi providers true",
			      [](LibraryVersion version) {
				      return adapter::LibfabricVersion{version.major, version.minor}
					      .is_verified();
			      }};
	return {describe(ucx, ucx_, monitor_runs), describe(libfabric, libfabric_, monitor_runs)};
}

} // namespace vext::tool
