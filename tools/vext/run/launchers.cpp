// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "launchers.hpp"

#include <unistd.h>

#include <filesystem>
#include <map>

#include "adapters/common/switches.hpp"

namespace vext::tool {
namespace {

namespace fs = std::filesystem;
using adapter::value_of;

// It is on every node and in every container, and by the variable we know our own words again.
constexpr std::string_view agent_start = "/usr/bin/env VEXT_PRELOAD_CACHE_REMOTE=0";

// Open MPI splits an agent at spaces, and hands it to a shell as it is.
bool needs_quotes(const Change &change)
{
	const auto is_plain = [](char c) {
		return std::isalnum(static_cast<unsigned char>(c)) ||
		       std::string_view("%+,-./:=@^_").find(c) != std::string_view::npos;
	};
	return change.value && !std::ranges::all_of(*change.value, is_plain);
}

// The user's own agent, if there is one.
std::string_view daemon_in(const char *variable, std::string_view usual)
{
	std::string_view agent = trim(value_of(variable));
	if (agent.starts_with(agent_start))
		for (take_field(agent, ' ');
		     agent.substr(0, agent.find(' ')).find('=') != std::string_view::npos;)
			take_field(agent, ' ');
	return agent.empty() ? usual : agent;
}

bool passes_all(std::string_view exported)
{
	while (!exported.empty())
		if (same_word(take_field(exported, ','), "all"))
			return true;
	return false;
}

// Those that do not belong to the programs. Only a path is surely a program, and not a value.
std::vector<std::string> launchers_words(const std::vector<std::string> &words)
{
	std::vector<std::string> own;
	bool in_program = false;
	for (auto word = words.begin() + 1; word != words.end(); ++word) {
		std::error_code ignored;
		in_program = *word != ":" && (in_program || (word->find('/') != std::string::npos &&
							     !word[-1].ends_with("agent") &&
							     fs::is_regular_file(*word, ignored) &&
							     !access(word->c_str(), X_OK)));
		if (!in_program)
			own.push_back(*word);
	}
	return own;
}

// Here and below: what is in the way, or nothing.
std::string obstacle_in_srun(const std::vector<std::string> &own)
{
	std::string setting;
	for (const char *variable : {"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"})
		if (!value_of(variable).empty())
			setting = variable + ("=" + std::string(value_of(variable)));
	for (size_t i = 0; i < own.size(); i++)
		if (own[i].starts_with("--export="))
			setting = own[i];
		else if (own[i] == "--export" && i + 1 < own.size())
			setting = "--export=" + own[i + 1];
	return passes_all(std::string_view(setting).substr(setting.find('=') + 1)) &&
			       setting.find("LD_PRELOAD=") == std::string::npos
		       ? ""
		       : setting;
}

std::string obstacle_in_mpirun(const std::vector<std::string> &own,
			       const std::vector<Change> &changes)
{
	for (size_t i = 0; i < own.size(); i++) {
		const std::string_view word = std::string_view(own[i]).substr(
			std::min(own[i].find_first_not_of('-'), own[i].size()));
		const bool narrows =
			own[i].starts_with('-') && (word == "envnone" || word == "genvnone" ||
						    word == "envlist" || word == "genvlist");
		// Open MPI's "-x LD_PRELOAD" passes ours on.
		const bool replaces = word.starts_with("LD_PRELOAD=") ||
				      (word == "LD_PRELOAD" && i && own[i - 1].ends_with("env"));
		if (narrows || replaces || word.starts_with("launch-agent") ||
		    word.ends_with("te_launch_agent"))
			return own[i];
	}
	if (!value_of("HYDRA_ENV").empty() && value_of("HYDRA_ENV") != "all")
		return "HYDRA_ENV";
	const auto unquotable = std::ranges::find_if(changes, [](const Change &change) {
		return !change.variable.ends_with("launch_agent") && needs_quotes(change);
	});
	return unquotable == changes.end() ? "" : "the characters of \"" + *unquotable->value + '"';
}

} // namespace

// A rank that gets only some of them has its caches off.
void pass_to_other_nodes(std::vector<Change> &changes)
{
	std::map<std::string, std::string> values;
	for (const Change &change : changes) {
		// Open MPI sends its own.
		if (!change.value || needs_quotes(change) || change.variable.starts_with("OMPI_"))
			continue;
		std::string &value = values[change.variable];
		value += (value.empty() ? "" : ":") + *change.value;
	}
	std::string agent(agent_start);
	for (const auto &[variable, value] : values)
		agent.append(" ").append(variable).append("=").append(value);
	// For Open MPI 4, and for 5.
	for (const auto &[variable, daemon] : {std::pair{"OMPI_MCA_orte_launch_agent", "orted"},
					       {"PRTE_MCA_prte_launch_agent", "prted"}})
		changes.push_back(
			{variable, agent + ' ' + std::string(daemon_in(variable, daemon))});
}

void check_launcher(const std::vector<std::string> &words, const std::vector<Change> &changes)
{
	const std::string name = fs::path(words.front()).filename();
	const std::vector<std::string> own = launchers_words(words);
	std::string obstacle;
	if (name == "srun")
		obstacle = obstacle_in_srun(own);
	else if (name == "mpirun_rsh")
		obstacle = "the way in which it starts them";
	else if (name.starts_with("mpirun") || name.starts_with("mpiexec") ||
		 name.ends_with("rterun"))
		obstacle = obstacle_in_mpirun(own, changes);
	if (!obstacle.empty())
		throw Failure(exit_problem,
			      name + " would start ranks without our settings, because of " +
				      obstacle + "; put \"vext run\" after it");
}

} // namespace vext::tool
