// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How much the caches register for requests that overlap. These are counts, so nothing is pinned.
#include <malloc.h>

#include <cstring>
#include <random>

#include "contenders.hpp"
#include "measure.hpp"

namespace bench {
namespace {

using test::mebibyte;
using Send = std::function<void(char *, size_t)>;

constexpr size_t array_size = 32 * mebibyte, chunk = 64 << 10;

void growing(char *array, const Send &send)
{
	for (size_t length = chunk; length <= array_size; length += chunk)
		send(array, length);
}

// As a log does. No page beyond its end is resident.
void appended(char *array, const Send &send)
{
	madvise(array, array_size, MADV_DONTNEED);
	madvise(array, array_size, MADV_NOHUGEPAGE);
	for (size_t length = chunk; length <= array_size; length += chunk) {
		std::memset(array + length - chunk, 1, chunk);
		send(array, length);
	}
}

void sliding(char *array, const Send &send)
{
	for (size_t start = 0; start + mebibyte <= array_size; start += chunk)
		send(array + start, mebibyte);
}

void chunks(char *array, const Send &send)
{
	for (size_t start = 0; start < array_size; start += chunk)
		send(array + start, chunk);
}

void slices(char *array, const Send &send)
{
	std::mt19937 random(1);
	for (int i = 0; i < 10000; i++) {
		const size_t length = 1 + random() % (4 * chunk);
		send(array + random() % (array_size - length), length);
	}
}

// Runs of 1 to 16 blocks of 32 KiB.
void blocks(char *array, const Send &send)
{
	constexpr size_t block = 32 << 10;
	std::mt19937 random(1);
	for (int i = 0; i < 10000; i++) {
		const size_t count = 1 + random() % 16;
		send(array + random() % (array_size / block - count) * block, count * block);
	}
}

// Each is a mapping beside the last, and is used as it is made and 20 times later.
void from_malloc(char *, const Send &send)
{
	mallopt(M_MMAP_THRESHOLD, 128 << 10);
	std::vector<std::vector<char>> buffers(1000);
	for (int round = 0; round <= 20; round++)
		for (auto &buffer : buffers) {
			buffer.resize(4 * chunk);
			send(buffer.data(), buffer.size());
		}
}

enum class Figure {
	registrations,
	pinned,	   // the most, for each byte of the array
	registered // for each byte that was asked for
};

template <typename Contender> double run(void (*program)(char *, const Send &), Figure figure)
{
	const Arena array(array_size);
	std::memset(array.start, 1, array_size);
	test::Pins pins(test::open_counter());
	size_t asked = 0, registered = 0, most_pinned = 0;
	pins.after_reg = [&](const vext_mr_request &request) { registered += request.length; };
	Contender contender({.flags = 0, .pins = &pins});
	program(array.start, [&](char *addr, size_t length) {
		use(contender, addr, length);
		asked += length;
		most_pinned = std::max<size_t>(most_pinned, pins.bytes);
	});
	if (figure == Figure::registrations)
		return static_cast<double>(contender.misses());
	return figure == Figure::pinned
		       ? static_cast<double>(most_pinned) / array_size
		       : static_cast<double>(registered) / static_cast<double>(asked);
}

const bool added = [] {
	for (const auto &each : {std::pair<const char *, decltype(&growing)>{"growing", growing},
				 {"appended", appended},
				 {"sliding", sliding},
				 {"chunks", chunks},
				 {"slices", slices},
				 {"blocks", blocks},
				 {"malloc", from_malloc}}) {
		const std::string name = std::string("stream-") + each.first;
		add(name + "/ours", [=] { return run<Ours>(each.second, Figure::registrations); });
		add(name + "/ucx", [=] { return run<Ucx>(each.second, Figure::registrations); });
		add(name + "/pinned", [=] { return run<Ours>(each.second, Figure::pinned); });
		add(name + "/registered",
		    [=] { return run<Ours>(each.second, Figure::registered); });
	}
	return true;
}();

} // namespace
} // namespace bench
