// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Where the userfaultfd monitor would be unsafe or harmful, it does not start, and says why.
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <cstring>

#include "client.hpp"
#include "hooks.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

void require_refusal(int error, const char *words)
{
	const size_t fds = count_fds();
	REQUIRE(notify_ops().probe_monitor(VEXT_MONITOR_USERFAULTFD) == error);
	REQUIRE(std::strstr(ibv_ext_last_error(), words));
	REQUIRE(count_fds() == fds && eventually([] { return count_library_threads() == 0; }));

	const Setting automatic("VEXT_MONITOR", nullptr);
	Pins pins;
	Cache cache(pins);
	Buffer buffer;
	REQUIRE(cache.fresh(buffer) && !is_followed(buffer.addr()));
	buffer.remap();
	REQUIRE(cache.fresh(buffer));
}

void require_start()
{
	const Buffer buffer;
	REQUIRE(Client().watch(buffer.addr()));
}

} // namespace

TEST(a_gate_that_is_only_a_flag_is_found_out)
{
	monitor();
	in_child([] {
		// As before Linux 5.15: the end of a move's first event opens the gate, though the
		// second is in flight. The reader asks once for each.
		system_call_hook = [](long number, unsigned long request) {
			static std::atomic<int> asked{-1};
			if (number == SYS_mremap)
				asked = 0;
			const bool counts = request == UFFDIO_WRITEPROTECT && asked >= 0;
			return counts && asked++ == 1 ? EINVAL : 0;
		};
		require_refusal(EOPNOTSUPP, "5.15");
	});
}

TEST(the_self_test_passes_every_time)
{
	monitor();
	for (size_t round = operations(1000); round--;)
		assert_int_equal(notify_ops().probe_monitor(VEXT_MONITOR_USERFAULTFD), 0);
}

TEST(without_a_descriptor_table_for_the_reader_nothing_is_cached)
{
	monitor();
	in_child([] {
		deny_system_calls({SYS_unshare}, EPERM);
		require_start();
		deny_system_calls({SYS_close_range}, EPERM);
		require_refusal(EPERM, "close_range");
	});
}
