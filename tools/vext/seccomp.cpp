// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext seccomp: prints a container's seccomp profile with the rules of containers/ merged in.
#include <algorithm>
#include <cstdio>

#include <nlohmann/json.hpp>

#include "json.hpp"
#include "seccomp_rules.hpp"
#include "subcommands.hpp"
#include "text.hpp"

namespace vext::tool {
namespace {

Json read_profile(const std::string &path)
{
	// A profile has five levels. The parser's results are copied and printed by recursion.
	const auto limit_depth = [&](int depth, Json::parse_event_t, Json &) {
		if (depth > 32)
			throw Failure(exit_problem, path + " is nested too deeply for a profile");
		return true;
	};
	const std::unique_ptr<FILE, int (*)(FILE *)> opened(
		path == "-" ? nullptr : std::fopen(path.c_str(), "re"), std::fclose);
	FILE *file = path == "-" ? stdin : opened.get();
	try {
		if (file)
			return Json::parse(file, limit_depth);
	} catch (const Json::exception &) {
		if (!std::ferror(file))
			throw;
	}
	const int error = errno;
	throw Failure(exit_problem, with_reason("cannot read " + path, error));
}

bool allows(const Json &action)
{
	return action == "SCMP_ACT_ALLOW" || action == "SCMP_ACT_LOG";
}

// Old profiles have one name in each rule.
std::vector<std::string> calls_of(const Json &rule)
{
	if (rule.contains("name") && !rule.contains("names"))
		return {rule.at("name").get<std::string>()};
	return rule.at("names").get<std::vector<std::string>>();
}

bool always_allows(const Json &rule, const std::string &call)
{
	const auto lacks = [&](const char *key) { return rule.value(key, Json()).empty(); };
	const auto calls = calls_of(rule);
	return allows(rule.at("action")) && lacks("args") && lacks("includes") &&
	       lacks("excludes") && std::find(calls.begin(), calls.end(), call) != calls.end();
}

// Podman's profile denies some calls by name, and such a rule would win over ours. Without it, the
// default action denies whatever our rule does not allow.
Json without_denials(const Json &rules, const std::string &call)
{
	Json kept = Json::array();
	for (Json rule : rules) {
		auto calls = calls_of(rule);
		if (!allows(rule.at("action")) && std::erase(calls, call)) {
			if (calls.empty())
				continue;
			rule["names"] = calls;
		}
		kept.push_back(std::move(rule));
	}
	return kept;
}

// Each of our rules names one call.
void merge(Json &rules, const char *addition)
{
	const Json ours = Json::parse(addition);
	for (const Json &added : ours.at("syscalls")) {
		const std::string call = calls_of(added).at(0);
		rules = without_denials(rules, call);
		if (std::none_of(rules.begin(), rules.end(), [&](const Json &rule) {
			    return rule == added || always_allows(rule, call);
		    }))
			rules.push_back(added);
	}
}

Json merged(const SeccompOptions &options)
{
	Json profile = read_profile(options.profile);
	if (allows(profile.at("defaultAction").get<std::string>()))
		throw Failure(
			exit_problem,
			options.profile +
				" allows every call that it does not name: take userfaultfd and close_range out of its rules by hand");
	Json &rules = profile["syscalls"];
	if (!rules.is_array() && !rules.is_null())
		throw Failure(exit_problem,
			      options.profile +
				      " is not a seccomp profile: its syscalls are not a list");
	merge(rules, monitor_rules);
	if (options.bpf)
		merge(rules, counter_rules);
	return profile;
}

} // namespace

int seccomp_command(const SeccompOptions &options, bool json)
{
	try {
		std::puts(merged(options).dump(json ? -1 : 1, '\t', true).c_str());
	} catch (const Json::exception &error) {
		throw Failure(exit_problem,
			      options.profile + " is not a seccomp profile: " + error.what());
	}
	return exit_ok;
}

} // namespace vext::tool
