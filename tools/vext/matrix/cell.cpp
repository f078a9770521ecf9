// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cell.hpp"

#include <chrono>
#include <thread>

namespace matrix {
namespace {

// Nothing if the buffer cannot be registered.
std::optional<Phase> settle(Subject &subject, char *buffer, bool writable)
{
	// An event may be spurious, so a second miss is not yet a failure to cache.
	constexpr int most_misses = 4;
	Phase phase;
	Use use;
	int misses = 0;
	const auto decided = [&] {
		use = subject.use(buffer, writable);
		phase.fresh = phase.fresh && use.fresh;
		return use.served == Use::miss ? ++misses == most_misses
					       : use.served != Use::try_again;
	};
	// Only a hang would take so long.
	const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
	// The usual miss and hit need no pause between them.
	for (bool first = true; !decided(); first = false) {
		MATRIX_CHECK(std::chrono::steady_clock::now() < deadline);
		if (!first)
			std::this_thread::sleep_for(std::chrono::milliseconds(1));
	}
	if (use.served == Use::refused)
		return std::nullopt;
	if (use.served == Use::bypass)
		phase.keeping = use.reason;
	else
		phase.keeping = use.served == Use::hit ? "cached" : "never-hits";
	return phase;
}

} // namespace

std::string Cell::verdict() const
{
	if (!before.fresh)
		return "broken";
	if (!after.fresh)
		return after_invalidate && after_invalidate->fresh ? "limit" : "stale";
	return before.keeping == "cached" ? "fresh" : "bypassed:" + before.keeping;
}

std::variant<Cell, Skipped> measure(Subject &subject, const Change &change, const Kind &kind,
				    const Machine &machine)
{
	const auto memory = kind.make();
	if (!memory)
		return Skipped::no_memory;
	Scene scene{machine, *memory};
	change.prepare(scene);
	if (!memory->is_genuine())
		return Skipped::no_memory;

	// Since Linux 6.5 a shared mapping of a file on disk can be pinned for reading only.
	bool writable = true;
	auto before = settle(subject, memory->buffer(), writable);
	if (!before && kind.backing == Backing::shared) {
		writable = false;
		before = settle(subject, memory->buffer(), writable);
	}
	if (!before)
		return Skipped::not_registered;
	if (!change.apply(scene))
		return Skipped::no_change;

	const auto after = settle(subject, memory->buffer(), writable);
	MATRIX_CHECK(after);
	Cell cell{*before, *after};
	if (!after->fresh && subject.invalidate(memory->buffer()))
		cell.after_invalidate = settle(subject, memory->buffer(), writable);
	return cell;
}

} // namespace matrix
