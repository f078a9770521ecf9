// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The guarantee, cell by cell, and the proof that the cells can fail.
#include "settings/settings.hpp"
#include "tests/support/cache.hpp"
#include "tools/vext/matrix/subjects.hpp"

#include "grid.hpp"
#include "machine.hpp"
#include "record.hpp"

namespace matrix {
namespace {

class TestDevice final : public vext::Pinner {
public:
	explicit TestDevice(test::Device &device) : device_(device) {}

	ibv_mr *reg(void *addr, size_t length, unsigned access) override
	{
		return device_.reg(addr, length, access);
	}
	int dereg(ibv_mr *mr) override { return device_.dereg(mr); }
	uint64_t read(ibv_mr &mr, const void *addr) override
	{
		uint64_t word = 0;
		REQUIRE(device_.read(mr.lkey, addr, sizeof(word), &word));
		return word;
	}

private:
	test::Device &device_;
};

std::string keeping(vext_monitor monitor, Backing backing)
{
	if (monitor == VEXT_MONITOR_NONE)
		return "no-monitor";
	const bool kept = monitor == VEXT_MONITOR_USERFAULTFD ? userfaultfd_watches(backing)
							      : backing != Backing::hugetlb;
	return kept ? "cached" : "memory-kind";
}

// Reports every wrong cell, and not only the first.
class Judge {
public:
	void expect(const Change &change, const Kind &kind, const char *what,
		    const std::string &found, const std::string &wanted)
	{
		if (found == wanted)
			return;
		std::printf("%s on %s: %s is '%s' and should be '%s'\n", change.name, kind.name,
			    what, found.c_str(), wanted.c_str());
		content = false;
	}

	bool content = true;
};

bool cache_keeps_the_guarantee()
{
	test::monitor();
	test::Pins pins;
	test::Cache opened(pins);
	const auto monitor = static_cast<vext_monitor>(opened.stats().monitor);
	TestDevice device(*pins.device);
	OurCache cache(test::cache_ops(), opened, device);
	Judge judge;
	const auto inspect = [&](const Change &change, const Kind &kind, const Cell &cell) {
		const std::string kept = keeping(monitor, kind.backing);
		std::string wanted = kept == "cached" ? "fresh" : "bypassed:" + kept;
		if (kept == "cached" && is_stated_limit(monitor, change, kind))
			wanted = "limit";
		REQUIRE(pins.live() == 0);
		judge.expect(change, kind, "the verdict", cell.verdict(), wanted);
		judge.expect(change, kind, "the unchanged buffer", cell.before.keeping, kept);
		judge.expect(change, kind, "the changed buffer",
			     cell.after_invalidate.value_or(cell.after).keeping,
			     keeping(monitor, backing_after(change, kind)));
	};
	const std::string grid = measure_all(cache, inspect);
	return agrees_with_record(test::cache_ops().monitor_name(monitor), grid) && judge.content;
}

bool control_goes_stale()
{
	const auto opened = test::open_device();
	TestDevice device(*opened);
	NeverInvalidates cache(device);
	Judge judge;
	const auto inspect = [&](const Change &change, const Kind &kind, const Cell &cell) {
		judge.expect(change, kind, "the verdict", cell.verdict(),
			     replaces_pages(change, kind) ? "stale" : "fresh");
	};
	return agrees_with_record("control", measure_all(cache, inspect)) && judge.content;
}

} // namespace

TEST(cache_is_fresh_or_bypassed_but_for_the_stated_limits)
{
	test::admit_everything();
	if (vext::settings::monitor.number() == VEXT_MONITOR_PAGEMAP)
		test::need_root();
	on_prepared_machine(cache_keeps_the_guarantee);
}

TEST(control_is_stale_exactly_where_pages_are_replaced)
{
	on_prepared_machine(control_goes_stale);
}

} // namespace matrix
