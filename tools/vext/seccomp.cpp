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

// The actions that neither allow nor deny leave the call to a tracer or a listener.
bool denies(const Json &action)
{
	return action == "SCMP_ACT_ERRNO" || action == "SCMP_ACT_TRAP" ||
	       action.get<std::string>().starts_with("SCMP_ACT_KILL");
}

// Null if the key is absent, since the runtimes take the two alike.
Json member(const Json &object, const char *key)
{
	return object.is_null() ? Json() : object.value(key, Json());
}

// Old profiles have one name in each rule.
std::vector<std::string> calls_of(const Json &rule)
{
	if (rule.contains("name") && member(rule, "names").empty())
		return {rule.at("name").get<std::string>()};
	return rule.at("names").get<std::vector<std::string>>();
}

std::vector<Json> rules_for(const Json &rules, const std::string &call)
{
	std::vector<Json> found;
	for (const Json &rule : rules)
		if (const auto calls = calls_of(rule); std::ranges::count(calls, call))
			found.push_back(rule);
	return found;
}

// The rule's tests of arguments, in a form that does not depend on who wrote the file.
Json comparisons_of(const Json &rule)
{
	Json all = Json::array();
	for (const Json &each : member(rule, "args"))
		all.push_back({each.value("index", 0U), each.at("op"), each.value("value", 0ULL),
			       each.value("valueTwo", 0ULL)});
	return all;
}

bool does_the_same(const Json &rule, const Json &other)
{
	return rule.at("action") == other.at("action") &&
	       comparisons_of(rule) == comparisons_of(other);
}

// Whether every container gets from this rule all that ours would allow.
bool covers(const Json &rule, const Json &ours)
{
	return member(rule, "includes").empty() && member(rule, "excludes").empty() &&
	       (does_the_same(rule, ours) ||
		(allows(rule.at("action")) && comparisons_of(rule).empty()));
}

// Whether the first rule needs a capability that turns the second off.
bool shuts_out(const Json &first, const Json &second)
{
	const Json needed = member(member(first, "includes"), "caps");
	const Json excluded = member(member(second, "excludes"), "caps");
	return std::find_first_of(needed.begin(), needed.end(), excluded.begin(), excluded.end()) !=
	       needed.end();
}

[[noreturn]] void refuse(const std::string &path, const std::string &why)
{
	throw Failure(exit_problem, path + " " + why + ": merge the rules by hand");
}

// Refuses unless dropping the call's denials and adding our rules is sure to allow only what our
// rules do. libseccomp lets one rule hide another, so a denial may be all that holds back an allow.
void check_exact(const std::string &path, const std::string &call, const std::vector<Json> &theirs,
		 const std::vector<Json> &ours)
{
	for (const Json &rule : theirs) {
		const auto is_same = [&](const Json &our) { return does_the_same(rule, our); };
		if (denies(rule.at("action")) || std::ranges::any_of(ours, is_same))
			continue;
		if (!allows(rule.at("action")))
			refuse(path, "leaves " + call + " to another process");
		if (!comparisons_of(rule).empty())
			refuse(path, "has its own test of the arguments of " + call);
		for (const Json &other : theirs)
			if (denies(other.at("action")) && !shuts_out(rule, other) &&
			    !shuts_out(other, rule))
				refuse(path, "both allows and denies " + call);
	}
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
void merge(const std::string &path, Json &rules, const char *addition)
{
	const Json ours = Json::parse(addition).at("syscalls");
	for (const Json &added : ours) {
		const std::string call = calls_of(added).at(0);
		const std::vector<Json> theirs = rules_for(rules, call);
		// Nothing is wider than a rule of ours that tests no argument.
		if (added.contains("args"))
			check_exact(path, call, theirs, rules_for(ours, call));
		rules = without_denials(rules, call);
		if (std::ranges::none_of(theirs,
					 [&](const Json &rule) { return covers(rule, added); }))
			rules.push_back(added);
	}
}

Json merged(const SeccompOptions &options)
{
	Json profile = read_profile(options.profile);
	if (!denies(profile.at("defaultAction")))
		refuse(options.profile, "does not deny the calls that it does not name");
	Json &rules = profile["syscalls"];
	if (!rules.is_array() && !rules.is_null())
		throw Failure(exit_problem,
			      options.profile +
				      " is not a seccomp profile: its syscalls are not a list");
	merge(options.profile, rules, monitor_rules);
	if (options.bpf)
		merge(options.profile, rules, counter_rules);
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
