// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The cache's parts with a source that reports nothing and examines each hit, as one for a device
// whose allocations have ids would.
#include <deque>

#include "miss.hpp"
#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "validity.hpp"

using namespace vext::cache;

namespace {

class IdSource final : public Source {
public:
	IdSource() { check_ = Check::watch; }

	Watched watch(vext::Range, void *, const vext_mmu_pinner &pinner) override
	{
		Watched watched{&watched_ids_.emplace_back(id)};
		REQUIRE(pinner.pin(pinner.arg, &watched.pin) == 0);
		watches++;
		return watched;
	}

	void unwatch(void *) override { watches--; }

	Validity confirm(void *watch, vext::Range) override
	{
		if (meanwhile)
			meanwhile();
		return *static_cast<int *>(watch) == id ? Validity::current : Validity::changed;
	}

	int id = 1, watches = 0;
	std::function<void()> meanwhile;

private:
	std::deque<int> watched_ids_;
};

struct Parts {
	Handle &miss()
	{
		Miss miss({store, registrar, budget, reclaimer, pressure}, store.lock(),
			  {request, &pd}, {source});
		auto handle = miss.run();
		REQUIRE(handle);
		return **handle;
	}

	Parts() { REQUIRE(sources.host.open(false, false) == 0); }

	Validity check(const Handle &handle)
	{
		Probes probes;
		return check_validity(handle, request.range(), sources.host, reclaimer, probes);
	}

	Handle *hold()
	{
		const auto guard = store.lock();
		return store.hold(request);
	}

	test::Pins pins;
	test::Buffer buffer;
	const Request request{reinterpret_cast<uintptr_t>(buffer.addr()), buffer.length(),
			      test::local, 0};
	IdSource source;
	Store store;
	Sources sources;
	Pressure pressure;
	const Pd pd{pins.device->pd(), false, 0};
	Registrar registrar{pins.registrar};
	Budget budget{{{UINT64_MAX}, {10}}, pressure.tally()};
	Statistics statistics{"test"};
	Reclaimer reclaimer{store, sources, registrar, budget, statistics, pressure.releases()};
};

} // namespace

TEST(a_change_that_a_source_finds_at_a_hit_ends_the_region)
{
	Parts parts;
	Handle &old = parts.miss();
	assert_true(parts.check(old) == Validity::current);
	parts.buffer.remap();
	parts.source.id++;
	assert_true(parts.check(old) == Validity::changed);
	assert_null(parts.hold());
	assert_int_equal(parts.reclaimer.put(&old.mr, false), 0);
	assert_int_equal(parts.source.watches + parts.pins.live(), 0);

	Handle &renewed = parts.miss();
	assert_true(parts.check(renewed) == Validity::current);
	assert_true(test::moves_current_bytes(*parts.pins.device, renewed.mr.lkey,
					      parts.buffer.addr(), test::page));
	assert_int_equal(parts.reclaimer.put(&renewed.mr, true), 0);
}

TEST(a_key_that_is_revoked_during_another_gets_check_ends_with_that_get)
{
	Parts parts;
	Handle &first = parts.miss();
	Handle &second = *parts.hold();
	parts.source.meanwhile = [&] {
		REQUIRE(parts.reclaimer.put(&first.mr, true) == EINPROGRESS);
	};
	assert_true(parts.check(second) == Validity::changed);
	parts.reclaimer.put_unseen(second);
	assert_int_equal(parts.pins.live(), 0);
}
