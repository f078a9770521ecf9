// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Nanoseconds for calls whose cost must not grow with what the cache has. Nothing is pinned.

#include "contenders.hpp"
#include "measure.hpp"

namespace bench {
namespace {

using test::local;
using test::page;

template <typename Body> double each(size_t count, Body &&body)
{
	return nanoseconds([&] {
		       for (size_t i = 0; i < count; i++)
			       body(i);
	       }) /
	       static_cast<double>(count);
}

// Local hits on tight entries of one buffer, which has so many remote keys too.
double hit_beside_keys(size_t keys)
{
	const Arena arena(64 * page);
	Ours ours({.flags = Setup().flags | VEXT_MR_CACHE_KEEP_KEYS});
	const auto use = [&](size_t length, unsigned access) {
		vext_mr_cache_put(
			ours, vext_mr_cache_get(ours, arena.start, length, access, VEXT_MR_TIGHT));
	};
	for (size_t i = 0; i < keys; i++)
		use(1 + i * 7 % (64 * page), IBV_ACCESS_REMOTE_READ);
	for (size_t pages = 4; pages <= 64; pages += 4)
		use(pages * page, local);
	return each(16000, [&](size_t i) { use((1 + i % 16) * 4 * page, local); });
}

double exclusive_get(size_t twins)
{
	const Arena arena(page);
	Ours ours({});
	std::vector<const vext_mr *> held(twins);
	double time = 0;
	for (int round = 0; round < 2; round++) {
		time = each(twins, [&](size_t i) {
			held[i] = vext_mr_cache_get(ours, arena.start, page, local,
						    VEXT_MR_EXCLUSIVE);
		});
		REQUIRE(!vext_mr_cache_put_many(ours, held.data(), twins));
	}
	return time;
}

double remove_pool(size_t count)
{
	const Arena arena(2 * count * page);
	Ours ours({});
	std::vector<vext_mr_pool *> pools(count);
	for (size_t i = 0; i < count; i++)
		pools[i] = vext_mr_cache_add_pool(ours, arena.start + 2 * i * page, page, local, 0);
	return each(count, [&](size_t i) { REQUIRE(!vext_mr_cache_remove_pool(ours, pools[i])); });
}

// A tenth as many PDs, with 20 entries each.
double remove_pd(size_t count)
{
	const Arena arena(40 * page);
	Ours ours({});
	std::vector<ibv_pd> pds(count / 10);
	for (ibv_pd &pd : pds) {
		uint32_t index = 0;
		REQUIRE(!vext_mr_cache_add_pd(ours, &pd, &index));
		for (size_t i = 0; i < 20; i++)
			ours.use_many(std::array{
				vext_mr_slice{arena.start + 2 * i * page, page, index, local, 0}});
	}
	return each(pds.size(), [&](size_t i) { REQUIRE(!vext_mr_cache_remove_pd(ours, i + 1)); });
}

enum class Call {
	add_pool,
	add_pd,
	remove_pool
};

// On stand-ins that take 20 ms for each MR. add_pd has so many pools, and the others so many PDs.
double on_slow_devices(Call call, size_t count)
{
	constexpr size_t size = 64 * test::mebibyte;
	const Arena arena(count * size);
	test::Pins pins(test::open_counter());
	pins.before_reg = [](const vext_mr_request &) { return usleep(20000); };
	pins.before_dereg = [](ibv_mr *) { return usleep(20000); };
	Ours ours({.pins = &pins});
	std::vector<ibv_pd> pds(count);
	uint32_t index = 0;
	if (call == Call::add_pd) {
		for (size_t i = 0; i < count; i++)
			ours.add_pool(arena.start + i * size, size);
		return nanoseconds(
			[&] { REQUIRE(!vext_mr_cache_add_pd(ours, pds.data(), &index)); });
	}
	for (size_t i = 1; i < count; i++)
		REQUIRE(!vext_mr_cache_add_pd(ours, &pds[i], &index));
	vext_mr_pool *pool = nullptr;
	const double adding = nanoseconds(
		[&] { pool = vext_mr_cache_add_pool(ours, arena.start, size, local, 0); });
	const double removing =
		nanoseconds([&] { REQUIRE(!vext_mr_cache_remove_pool(ours, pool)); });
	return call == Call::add_pool ? adding : removing;
}

const bool added = [] {
	for (const auto &one : {std::pair<const char *, double (*)(size_t)>{"hit", hit_beside_keys},
				{"exclusive", exclusive_get},
				{"remove_pool", remove_pool},
				{"remove_pd", remove_pd}}) {
		add(std::string("scale-") + one.first + "/few", [=] { return one.second(1000); });
		add(std::string("scale-") + one.first + "/many", [=] { return one.second(10000); });
	}
	for (const auto &one : {std::pair{"add_pool", Call::add_pool},
				{"add_pd", Call::add_pd},
				{"remove_pool", Call::remove_pool}}) {
		add(std::string("scale-slow-") + one.first + "/few",
		    [=] { return on_slow_devices(one.second, 1); });
		add(std::string("scale-slow-") + one.first + "/many",
		    [=] { return on_slow_devices(one.second, 8); });
	}
	return true;
}();

} // namespace
} // namespace bench
