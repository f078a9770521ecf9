// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "record.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <map>
#include <vector>

#include "machine.hpp"
#include "tests/support/harness.hpp"

namespace matrix {
namespace {

using Verdicts = std::map<std::string, std::string>;

std::vector<std::string> fields(const std::string &line)
{
	std::vector<std::string> all;
	std::istringstream stream(line);
	for (std::string field; std::getline(stream, field, '\t');)
		all.push_back(field);
	return all;
}

Verdicts parse(std::istream &&grid)
{
	Verdicts verdicts;
	std::vector<std::string> kinds;
	for (std::string line; std::getline(grid, line);) {
		if (line.starts_with('#'))
			continue;
		const auto row = fields(line);
		if (kinds.empty()) {
			kinds = row;
			continue;
		}
		REQUIRE(row.size() == kinds.size());
		for (size_t i = 1; i < row.size(); i++)
			verdicts[row[0] + " on " + kinds[i]] = row[i];
	}
	return verdicts;
}

// "native", or the series of the guest's kernel.
std::string place()
{
	if (!in_guest())
		return "native";
	utsname system{};
	REQUIRE(uname(&system) == 0);
	const std::string release = system.release;
	return release.substr(0, release.find('.', release.find('.') + 1));
}

} // namespace

bool agrees_with_record(const std::string &subject, const std::string &grid)
{
	const char *folder = std::getenv("VEXT_MATRIX_RESULTS");
	if (!folder)
		return true;
	const std::string path = std::string(folder) + '/' + subject + '@' + place() + ".tsv";
	Verdicts recorded = parse(std::ifstream(path));
	const Verdicts measured = parse(std::istringstream(grid));

	bool agrees = recorded.size() == measured.size();
	size_t compared = 0, applicable = 0;
	for (const auto &[cell, verdict] : measured) {
		const std::string &before = recorded[cell];
		applicable += before != "-";
		// What applies natively depends on the machine. The guest is always the same.
		if (!in_guest() && (verdict == "-" || before == "-"))
			continue;
		compared++;
		if (verdict != before) {
			std::printf("%s: measured '%s', recorded '%s'\n", cell.c_str(),
				    verdict.c_str(), before.c_str());
			agrees = false;
		}
	}
	if (compared * 2 < applicable) {
		std::printf("only %zu of %zu recorded cells ran\n", compared, applicable);
		return false;
	}
	if (!agrees)
		std::printf("%s is out of date: run scripts/matrix\n", path.c_str());
	return agrees;
}

} // namespace matrix
