// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cell.hpp"

#include "tests/support/cache.hpp"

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
	// The usual miss and hit need no pause between them.
	if (!decided())
		REQUIRE(test::eventually(decided));
	if (use.served == Use::refused)
		return std::nullopt;
	if (use.served == Use::bypass)
		phase.keeping = use.reason;
	else
		phase.keeping = use.served == Use::hit ? "cached" : "never-hits";
	return phase;
}

} // namespace

bool sends_new_stamp(test::Device &device, uint32_t lkey, char *buffer)
{
	test::stamp(buffer, buffer_length);
	return test::moves_current_bytes(device, lkey, buffer, buffer_length);
}

std::string Cell::verdict() const
{
	if (!before.fresh)
		return "broken";
	if (!after.fresh)
		return after_invalidate && after_invalidate->fresh ? "limit" : "stale";
	return before.keeping == "cached" ? "fresh" : "bypassed:" + before.keeping;
}

std::optional<Cell> measure(Subject &subject, const Change &change, const Kind &kind)
{
	const auto memory = kind.make();
	if (!memory)
		return std::nullopt;
	Scene scene{*memory};
	change.prepare(scene);
	if (!memory->is_genuine())
		return std::nullopt;

	// Since Linux 6.5 a shared mapping of a file on disk can be pinned for reading only.
	bool writable = true;
	auto before = settle(subject, memory->buffer(), writable);
	if (!before && kind.backing == Backing::shared) {
		writable = false;
		before = settle(subject, memory->buffer(), writable);
	}
	if (!before || !change.apply(scene))
		return std::nullopt;

	const auto after = settle(subject, memory->buffer(), writable);
	REQUIRE(after);
	Cell cell{*before, *after};
	if (!after->fresh && subject.invalidate(memory->buffer()))
		cell.after_invalidate = settle(subject, memory->buffer(), writable);
	return cell;
}

std::string measure_all(Subject &subject, const Inspector &inspect)
{
	std::string grid, line = "change";
	const auto end_line = [&] {
		std::printf("%s\n", line.c_str());
		grid += line + '\n';
	};
	for (const Kind &kind : kinds())
		line += std::string("\t") + kind.name;
	end_line();

	for (const Change &change : changes()) {
		line = change.name;
		for (const Kind &kind : kinds()) {
			const auto cell = measure(subject, change, kind);
			subject.end_cell();
			if (cell && inspect)
				inspect(change, kind, *cell);
			line += '\t' + (cell ? cell->verdict() : "-");
		}
		end_line();
	}
	return grid;
}

} // namespace matrix
