// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What an ordinary user can do with the pins, and which pins the library refuses.

#include "counted.hpp"
#include "providers/mmu-notify/counter/counter.hpp"

using namespace test;
using namespace vext::counter;

namespace {

int bpf_error(bpf_cmd command, bpf_attr &request)
{
	return syscall(SYS_bpf, command, &request, sizeof(request)) < 0 ? errno : 0;
}

} // namespace

TEST(counter_cannot_be_written_or_detached_by_a_user)
{
	in_child([] {
		become_unprivileged();
		Counter counter;
		REQUIRE(!counter.open());
		auto map = open_pin(table_path);
		REQUIRE(map);

		REQUIRE(mprotect(counter.mapping.addr(), page, PROT_READ | PROT_WRITE) &&
			errno == EACCES);
		REQUIRE(vext::Mapping::create(page, PROT_WRITE, MAP_SHARED, map->get())
				.error()
				.code == EPERM);

		const uint32_t key = 0;
		const auto zeroes = std::make_unique<vext_counter_table>();
		bpf_attr request = empty_request();
		request.map_fd = static_cast<uint32_t>(map->get());
		request.key = reinterpret_cast<uintptr_t>(&key);
		request.value = reinterpret_cast<uintptr_t>(zeroes.get());
		REQUIRE(bpf_error(BPF_MAP_UPDATE_ELEM, request) == EPERM);

		for (const char *path : link_paths)
			REQUIRE(unlink(path) && errno == EACCES);
		for (const vext::Fd &link : counter.links) {
			request = empty_request();
			request.link_detach.link_fd = static_cast<uint32_t>(link.get());
			REQUIRE(bpf_error(BPF_LINK_DETACH, request) == EOPNOTSUPP);

			// The program would lead to the secret.
			request = empty_request();
			request.prog_id = describe<bpf_link_info>(link.get())->prog_id;
			REQUIRE(bpf_error(BPF_PROG_GET_FD_BY_ID, request) == EPERM);
		}

		REQUIRE(counts_mmap_and_mremap(counter.slot));
	});
}

TEST(counter_gives_a_process_another_slot_at_each_load)
{
	need_root();
	const auto slot_number = [] {
		run_tool("unload");
		run_tool("load");
		Counter counter;
		REQUIRE(!counter.open());
		return counter.slot - &counter.table().slots[0].calls;
	};
	const auto first = slot_number();
	assert_true(slot_number() != first || slot_number() != first || slot_number() != first);
}

TEST(counter_is_refused_unless_root_alone_owns_it)
{
	need_root();
	for (const char *path : {run_folder, pin_folder, link_paths[0], table_path}) {
		REQUIRE(!chown(path, 1, 0));
		const bool counted = Channel().is_counted();
		REQUIRE(!chown(path, 0, 0));
		assert_false(counted);
	}
	REQUIRE(!chmod(pin_folder, 0775));
	const bool counted = Channel().is_counted();
	REQUIRE(!chmod(pin_folder, 0755));
	assert_false(counted);
	assert_true(Channel().is_counted());
}

TEST(counter_is_refused_with_the_link_of_another_load)
{
	need_root();
	for (const char *path : link_paths) {
		auto old_link = open_pin(path);
		REQUIRE(old_link);
		run_tool("unload");
		run_tool("load");
		bpf_attr request = empty_request();
		request.pathname = reinterpret_cast<uintptr_t>(path);
		request.bpf_fd = static_cast<uint32_t>(old_link->get());
		REQUIRE(!unlink(path) && !bpf_error(BPF_OBJ_PIN, request));

		assert_string_equal(Counter().open().why, "its pins do not belong together");
		assert_false(Channel().is_counted());
		run_tool("load");
	}
	assert_true(Channel().is_counted());
}

TEST(counter_that_does_not_move_fails_the_self_test)
{
	need_root();
	const auto still = std::make_unique<vext_counter_table>();
	assert_null(find_slot(*still));
	assert_false(counts_mmap_and_mremap(&still->slots[0].calls));
}
