// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A program on libfabric that makes the one call. It has the tests of freshness.cpp too.
#include <deque>

#include "loopback.hpp"
#include "stats.hpp"
#include "tests/support/kernel_files.hpp"
#include "tests/support/process.hpp"
#include "tests/support/user.hpp"

using namespace test;

namespace {

constexpr uint64_t limit = 16;

// What the kernel says that the process has pinned.
size_t pinned_bytes()
{
	return static_cast<size_t>(kernel::number_after("/proc/self/status", "VmPin:")) * 1024;
}

// Here, so that any one test can be run alone.
const int import_result = [] {
	act_as_user(); // a device takes no command from another user than the one who opened it
	setenv("VEXT_LIBFABRIC_MAX_WATCHES", std::to_string(limit).c_str(), 1);
	return vext_libfabric_import();
}();

} // namespace

TEST(it_runs_only_while_a_domain_is_open)
{
	assert_int_equal(import_result, 0);
	const Buffer buffer;
	warm(Loopback::get(), buffer);
	assert_int_equal(vext_libfabric_import(), 0);
	assert_true(monitor_stats().hits > 0 && count_library_threads() > 0);
	Loopback::close();
	assert_true(eventually([] { return count_library_threads() == 0; }));
	assert_int_equal(pinned_bytes(), 0);
}

TEST(a_dead_pin_goes_with_the_registration_of_any_buffer)
{
	Loopback &domain = Loopback::get();
	const Buffer other;
	warm(domain, other);
	const size_t before = pinned_bytes();
	const Buffer buffer;
	warm(domain, buffer);
	assert_int_equal(pinned_bytes(), before + buffer.length());
	remap_raw(buffer);
	assert_true(eventually([&] { return use(domain, other).hit && pinned_bytes() == before; }));
}

TEST(an_entry_of_another_domain_is_not_revived)
{
	Loopback second;
	const Buffer buffer;
	warm(Loopback::get(), buffer);
	remap_raw(buffer);
	warm(second, buffer);
	warm(Loopback::get(), buffer);
}

TEST(watches_stay_bounded)
{
	Loopback &domain = Loopback::get();
	const size_t before = pinned_bytes();
	const std::deque<Buffer> buffers(4 * limit);
	for (const Buffer &buffer : buffers) {
		warm(domain, buffer);
		assert_in_range(monitor_stats().watches, 1, limit);
	}
	// libfabric has room for them all, so it is the end of their watches that drops them.
	assert_true(eventually([&] {
		use(domain, buffers.back());
		return pinned_bytes() <= before + limit * buffers.back().length();
	}));
	for (const Buffer &buffer : buffers) {
		remap_raw(buffer);
		assert_true(use(domain, buffer).fresh);
	}
}
