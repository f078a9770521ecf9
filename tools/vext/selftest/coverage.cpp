// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "coverage.hpp"

#include <array>

#include "tools/vext/matrix/subjects.hpp"

namespace vext::tool {
namespace {

using matrix::Change;
using matrix::Kind;

// In the order of matrix::Skipped.
constexpr std::array skipped_verdicts{"skipped:no-memory", "skipped:not-registered",
				      "skipped:no-change"};

std::string verdict(matrix::Subject &subject, const Change &change, const Kind &kind)
{
	const auto result = matrix::measure(subject, change, kind);
	subject.end_cell();
	if (const auto *skipped = std::get_if<matrix::Skipped>(&result))
		return skipped_verdicts.at(static_cast<size_t>(*skipped));
	return std::get<matrix::Cell>(result).verdict();
}

// Two answers for each kind: our cache's, and then the control's.
std::vector<Answer> measure_row(Workers &workers, const Target &target, const Change &change,
				bool hugetlb)
{
	const size_t count = 2 * matrix::kinds().size();
	return workers.run(count, [&](size_t first, const Workers::Reply &reply) {
		const OpenTarget open(target);
		const auto monitor = static_cast<vext_monitor>(stats_of(open.cache).monitor);
		matrix::OurCache ours(open.ops, open.cache.get(), *open.pinner);
		matrix::NeverInvalidates control(*open.pinner);
		for (size_t i = first; i < count; i++) {
			const Kind &kind = matrix::kinds()[i / 2];
			if (kind.backing == matrix::Backing::hugetlb && !hugetlb) {
				reply("skipped:not-asked");
			} else if (i % 2) {
				reply(verdict(control, change, kind));
			} else {
				const std::string found = verdict(ours, change, kind);
				const bool stated = matrix::is_stated_limit(monitor, change, kind);
				reply(found == "limit" && !stated ? "stale" : found);
			}
		}
	});
}

void count_cell(Coverage &coverage, const std::string &cell, const Answer &ours,
		const Answer &control)
{
	if (control.failed && !ours.failed)
		coverage.errors.push_back(cell + ", the control: " + control.text);

	if (ours.failed) {
		coverage.errors.push_back(cell + ": " + ours.text);
	} else if (ours.text == "fresh") {
		coverage.fresh++;
		coverage.proven += control.text == "stale";
	} else if (ours.text.starts_with("bypassed:")) {
		coverage.bypassed++;
	} else if (ours.text.starts_with("skipped:")) {
		coverage.skipped++;
	} else if (ours.text == "limit") {
		coverage.limit++;
	} else {
		coverage.wrong.push_back(cell + ": " + ours.text);
	}
}

} // namespace

Coverage measure_coverage(Workers &workers, const Target &target, const Selection &selection)
{
	Coverage coverage;
	for (const Change &change : matrix::changes()) {
		if (selection.change && selection.change != &change)
			continue;
		const auto answers = measure_row(workers, target, change, selection.hugetlb);
		auto next = answers.begin();
		for (const Kind &kind : matrix::kinds()) {
			const Answer &ours = *next++, &control = *next++;
			coverage.cells.push_back(
				{change.name, kind.name, ours.for_report(), control.for_report()});
			count_cell(coverage, std::string(change.name) + " on " + kind.name, ours,
				   control);
		}
	}
	return coverage;
}

} // namespace vext::tool
