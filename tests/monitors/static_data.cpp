// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The executable's .data and .bss are followed, and no other file's pages are.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#include <array>

#include "client.hpp"
#include "hooks.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

alignas(65536) std::array<char, 65536> initialised{1};
std::array<char, 65536> zeroed;

int file_on_disk()
{
	const int fd = open(STAND_IN_LIBCUDA, O_RDONLY | O_CLOEXEC);
	REQUIRE(fd >= 0);
	return fd;
}

void with_and_without_the_query(const std::function<void()> &body)
{
	skip_unless(static_data_can_be_followed(), "Linux 6.7, and an executable on disk");
	in_child(body);
	in_child([&] {
		deny_ioctl(procmap_query, ENOTTY);
		body();
	});
}

} // namespace

TEST(a_buffer_that_spans_data_and_bss_is_cached_and_its_discard_is_seen)
{
	with_and_without_the_query([] {
		Pins pins;
		{
			Cache cache(pins);
			char *start = initialised.data();
			const auto length =
				static_cast<size_t>(zeroed.data() + zeroed.size() - start);
			for (int get = 0; get < 5; get++)
				cache.put(cache.get(start, length));
			REQUIRE(cache.stats().hits == 4 && cache.fresh(start, page));
			REQUIRE(!madvise(start, page, MADV_DONTNEED) && cache.fresh(start, page));
			REQUIRE(cache.fresh(zeroed.data() + page, 8));
		}
		REQUIRE(!is_followed(initialised.data()));
	});
}

TEST(another_file_at_the_addresses_of_data_is_refused)
{
	with_and_without_the_query([] {
		Client client;
		char *start = initialised.data();
		REQUIRE(mmap(start, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED,
			     file_on_disk(), 0) == start);
		REQUIRE(!client.watch(start) && client.refusal == VEXT_MMU_REFUSED_MEMORY_KIND);
	});
}

TEST(a_file_that_is_mapped_just_before_we_follow_is_never_trusted)
{
	with_and_without_the_query([] {
		Buffer buffer;
		const int file = file_on_disk();
		std::atomic<bool> armed{false};
		system_call_hook = [&](long, unsigned long request) {
			if (request == UFFDIO_REGISTER && armed.exchange(false))
				buffer.map(MAP_PRIVATE, file);
			return 0;
		};
		Client client;
		armed = true;
		for (int tries = 0; tries < 3; tries++)
			REQUIRE(!client.watch(buffer.addr()) && !armed);
		_exit(0);
	});
}
