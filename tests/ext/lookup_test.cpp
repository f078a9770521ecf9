// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Names, matching, tables and driver structs.
#include <cstring>
#include <stdexcept>

#include "fixture.hpp"

using namespace test;

namespace {

ibv_device card{.name = "card0"};
ibv_device other{.name = "other0"};
ibv_context card_context{.device = &card};
ibv_context other_context{.device = &other};
const ibv_ext_ops_header table_a{sizeof(table_a), 3};
const ibv_ext_ops_header table_b{sizeof(table_b), 4};

ibv_ext_match only_card(ibv_device *device)
{
	return device == &card ? IBV_EXT_MATCH_DEVICE : IBV_EXT_MATCH_NONE;
}

void add_driver(const char *name, const ibv_ext_ops_header *context_ops,
		const ibv_ext_ops_header *device_ops)
{
	const ibv_ext_driver driver{sizeof(driver), 0, name, context_ops, device_ops};
	REQUIRE(ibv_register_driver_ext(&driver) == 0);
}

} // namespace

FRESH_TEST(malformed_names_are_invalid)
{
	const std::string longest = "a-" + std::string(IBV_EXT_NAME_MAX - 3, 'b');
	const std::string too_long = longest + 'b';
	for (const char *name :
	     std::initializer_list<const char *>{nullptr, "", "-", "a", "a-", "-a", "-a-b", "a-b c",
						 "a-../b", "a-\xc3\xa9", too_long.c_str()}) {
		errno = 0;
		REQUIRE(!ibv_get_ext_op(nullptr, name) && errno == EINVAL);
		REQUIRE(contains(ibv_ext_last_error(), "PARTY-REST"));
		errno = 0;
		REQUIRE(!ibv_get_device_ext_ops(&card, name) && errno == EINVAL);
		REQUIRE(ibv_have_ext_ops(&card, name) == 0);
	}
	for (const char *name : {"a-b", "A_1.x-y-z", longest.c_str()})
		REQUIRE(unavailable(name, name));
}

FRESH_TEST(each_call_gives_its_own_table)
{
	add_driver("test-both", &table_a, &table_b);
	add_driver("test-device", nullptr, &table_b);
	add_driver("test-context", &table_a, nullptr);
	REQUIRE(ibv_get_ext_op(&card_context, "test-both") == &table_a);
	REQUIRE(ibv_get_ext_ops(nullptr, "test-both") == &table_a);
	REQUIRE(ibv_get_device_ext_ops(&card, "test-both") == &table_b);
	REQUIRE(unavailable("test-device", "no context table"));
	REQUIRE(!ibv_get_device_ext_ops(&card, "test-context") && errno == EOPNOTSUPP);
	REQUIRE(ibv_have_ext_ops(&card, "test-device") == 1);
	REQUIRE(ibv_have_ext_ops(nullptr, "test-context") == 1);
	REQUIRE(ibv_have_ext_ops(&card, "test-neither") == 0);
}

FRESH_TEST(a_device_specific_plugin_beats_a_generic_linked_driver)
{
	add_plugin("plugins/card.so");
	on_plugin_load = [](auto &, ibv_ext_driver &driver) {
		driver.match = only_card;
		return true;
	};
	const void *generic = link_in(TEST_PLUGIN_OPS);
	const auto *ops = static_cast<const test_plugin_ops *>(
		ibv_get_ext_op(&card_context, TEST_PLUGIN_OPS));
	REQUIRE(ops && ops != generic && ops->file() == absolute("plugins/card.so"));
	REQUIRE(ibv_get_ext_op(&other_context, TEST_PLUGIN_OPS) == generic);
	REQUIRE(ibv_get_ext_op(nullptr, TEST_PLUGIN_OPS) == generic);
}

FRESH_TEST(a_driver_starts_once_and_only_for_its_device)
{
	static int runs;
	const auto init = [] { return runs++; };
	const void *table = link_in("test-card", init, only_card);
	REQUIRE(unavailable("test-card", "needs a device"));
	REQUIRE(unavailable("test-card", "does not serve device other0", &other_context));
	REQUIRE(extensions(&other).empty() && failures().empty() && runs == 0);
	REQUIRE(ibv_get_ext_op(&card_context, "test-card") == table);
	REQUIRE(ibv_get_device_ext_ops(&card, "test-card") == table && runs == 1);
}

FRESH_TEST(a_failed_init_lets_the_next_candidate_serve)
{
	const auto init = [] {
		ibv_ext_set_error("no firmware");
		return ENODEV;
	};
	link_in("test-card", init, only_card);
	REQUIRE(unavailable("test-card", "No such device: no firmware", &card_context));
	const void *generic = link_in("test-card");
	REQUIRE(ibv_get_ext_op(&card_context, "test-card") == generic);
	const auto failed = failures();
	REQUIRE(failed.size() == 1 && contains(failed[0].name, "test-card"));
	REQUIRE(contains(failed[0].error, "no firmware"));
}

FRESH_TEST(a_drivers_exception_stays_inside)
{
	link_in("test-init", []() -> int { throw 1; });
	link_in("test-match", nullptr,
		[](ibv_device *) -> ibv_ext_match { throw std::runtime_error("match"); });
	REQUIRE(unavailable("test-init", "exception"));
	REQUIRE(unavailable("test-match", "test-match"));
}

FRESH_TEST(has_op_tells_older_tables_from_newer)
{
	struct Old {
		ibv_ext_ops_header header;
		int (*first)();
	};
	struct New {
		ibv_ext_ops_header header;
		int (*first)();
		int (*left_out)();
		int (*last)();
	};
	static const auto one = +[] { return 1; };
	static const New whole{{sizeof(New), 2}, one, nullptr, one};
	// What follows an older table is anything but zero.
	static const New older{{sizeof(Old), 1}, one, one, one};
	add_driver("test-old", &older.header, nullptr);
	add_driver("test-new", &whole.header, nullptr);

	const auto *ops = static_cast<const New *>(ibv_get_ext_op(nullptr, "test-old"));
	REQUIRE(IBV_EXT_HAS_OP(ops, first) && !IBV_EXT_HAS_OP(ops, left_out));
	ops = static_cast<const New *>(ibv_get_ext_op(nullptr, "test-new"));
	REQUIRE(IBV_EXT_HAS_OP(ops, last) && !IBV_EXT_HAS_OP(ops, left_out));
	const auto *old_ops = static_cast<const Old *>(ibv_get_ext_op(nullptr, "test-new"));
	REQUIRE(IBV_EXT_HAS_OP(old_ops, first) && old_ops->first() == 1);
}

FRESH_TEST(an_older_driver_struct_is_read_no_further_than_its_size)
{
	const ibv_ext_driver driver{.size = offsetof(ibv_ext_driver, init),
				    .name = "test-old",
				    .context_ops = &table_a,
				    .init = [] { return EIO; }};
	REQUIRE(ibv_register_driver_ext(&driver) == 0);
	REQUIRE(ibv_get_ext_op(nullptr, "test-old") == &table_a);
}

FRESH_TEST(a_newer_driver_struct_works_unless_it_uses_its_tail)
{
	struct {
		ibv_ext_driver driver;
		uint64_t tail;
	} newer{{sizeof(newer), 0, "test-new", &table_a}, 1};
	REQUIRE(ibv_register_driver_ext(&newer.driver) == E2BIG);
	REQUIRE(unavailable("test-new", "newer libibverbs-ext"));
	newer.tail = 0;
	REQUIRE(ibv_register_driver_ext(&newer.driver) == 0);
	REQUIRE(ibv_get_ext_op(nullptr, "test-new") == &table_a);
}

FRESH_TEST(bad_driver_structs_are_refused_and_listed)
{
	static const ibv_ext_ops_header tiny{sizeof(tiny) - 1, 1};
	constexpr uint32_t size = sizeof(ibv_ext_driver);
	const std::vector<ibv_ext_driver> bad{
		{0, 0, "test-bad", &table_a},	 {size - 1, 0, "test-bad", &table_a},
		{size, 1, "test-bad", &table_a}, {size, 0, nullptr, &table_a},
		{size, 0, "bad", &table_a},	 {size, 0, "test-bad"},
		{size, 0, "test-bad", &tiny},	 {size, 0, "test-bad", &table_a, &tiny}};
	for (const ibv_ext_driver &driver : bad)
		REQUIRE(ibv_register_driver_ext(&driver) == EINVAL);
	REQUIRE(ibv_register_driver_ext(nullptr) == EINVAL);
	REQUIRE(failures().size() == bad.size() + 1 && extensions().empty());
}

FRESH_TEST(the_name_is_copied)
{
	std::string name = "test-copied";
	const void *table = link_in(name.c_str());
	name[0] = 'b';
	REQUIRE(ibv_get_ext_op(nullptr, "test-copied") == table);
}

FRESH_TEST(the_list_has_each_names_winner_in_order)
{
	add_plugin("plugins/a.so");
	add_plugin("plugins/b.so");
	add_driver("test-z", nullptr, &table_b);
	add_driver("test-a", &table_a, &table_b);
	link_in("test-card", nullptr, only_card);
	link_in("test-fails", [] { return EIO; });

	const auto list = extensions(&card);
	const uint32_t both = IBV_EXT_INFO_CONTEXT_OPS | IBV_EXT_INFO_DEVICE_OPS;
	const auto is = [&](size_t i, const std::string &name, uint32_t flags, uint32_t version) {
		return list[i].name == name && list[i].flags == flags &&
		       list[i].version == version && !list[i].error;
	};
	REQUIRE(list.size() == 4 && extensions(&other).size() == 3);
	REQUIRE(is(0, "test-a", both, 3) && contains(list[0].path, program_invocation_short_name));
	REQUIRE(is(1, "test-card", both | IBV_EXT_INFO_DEVICE_SPECIFIC, 1));
	REQUIRE(is(2, TEST_PLUGIN_OPS, IBV_EXT_INFO_CONTEXT_OPS, 1));
	REQUIRE(list[2].path == absolute("plugins/a.so"));
	REQUIRE(is(3, "test-z", IBV_EXT_INFO_DEVICE_OPS, 4));
	ibv_free_ext_list(ibv_get_ext_list(nullptr, nullptr));
	ibv_free_ext_list(nullptr);
}
