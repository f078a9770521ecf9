// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Whether a get costs more in a process with many mappings, and how many mappings we add.
#include "contenders.hpp"
#include "measure.hpp"
#include "tests/support/process.hpp"

namespace bench {
namespace {

using test::page;

// Nanoseconds for a get and a put of memory that has just been mapped, above so
// many other mappings.
double get_among(size_t mappings)
{
	const test::Buffer crowd(mappings * page);
	for (size_t i = 0; i < mappings; i += 2)
		REQUIRE(!mprotect(crowd.addr(i), page, PROT_READ));
	test::Buffer buffer(16 * page);
	Ours ours({.flags = 0});

	std::vector<double> times(300);
	for (double &time : times) {
		buffer.map();
		time = nanoseconds([&] { use(ours, buffer.addr(), buffer.length()); });
	}
	return quantile(times, 0.5);
}

// The mappings that are added by buffers which are mapped, written and used one by one.
double mappings_added(size_t buffers)
{
	Ours ours({.flags = 0});
	char *const start = test::lonely_addresses(buffers * page);
	const size_t before = test::count_mappings();
	for (char *addr = start + buffers * page; addr != start;) {
		addr -= page;
		REQUIRE(mmap(addr, page, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == addr);
		*addr = 1;
		use(ours, addr, page);
	}
	const size_t after = test::count_mappings();
	munmap(start, buffers * page);
	return static_cast<double>(after - before);
}

const bool added = [] {
	for (const size_t mappings : {100, 10000})
		add("new-mapping-" + std::to_string(mappings) + "/ours",
		    [=] { return get_among(mappings); });
	return add("mappings-added/ours", [] { return mappings_added(100000); });
}();

} // namespace
} // namespace bench
