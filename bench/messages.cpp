// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A messaging program on whichever malloc is loaded, with default settings and real pins.
#include <cmath>
#include <random>
#include <thread>

#include "pinners.hpp"

namespace bench {
namespace {

// A block from malloc, with a byte written to each page.
class Block {
public:
	Block() = default;
	// Sizes from 4 KiB to 4 MiB, with each power of two as likely as the next.
	explicit Block(std::mt19937 &random)
		: length(static_cast<size_t>(
			  std::exp2(std::uniform_real_distribution(12.0, 22.0)(random)))),
		  bytes(std::make_unique_for_overwrite<char[]>(length))
	{
		for (size_t offset = 0; offset < length; offset += test::page)
			bytes[offset] = 1;
		benchmark::DoNotOptimize(bytes.get());
	}

	size_t length = 0;
	std::unique_ptr<char[]> bytes;
};

// Nanoseconds for a message. Of every so many, one is in a new block that is freed eight such
// messages later. The others are in 32 blocks that last. A second thread may allocate and free
// blocks of its own.
template <typename Pinner> double messages(size_t one_new_in, bool busy)
{
	Pinner pinner;
	const std::jthread other([&](const std::stop_token &stop) {
		std::mt19937 random(2);
		std::array<Block, 8> blocks;
		while (busy && !stop.stop_requested())
			blocks[random() % blocks.size()] = Block(random);
	});
	std::mt19937 random(1);
	std::array<Block, 32> lasting;
	std::array<Block, 8> in_flight;
	for (Block &block : lasting)
		block = Block(random);
	return mean_time([&, sent = size_t{0}]() mutable {
		const Block &block = sent % one_new_in
					     ? lasting[random() % lasting.size()]
					     : in_flight[sent / one_new_in % in_flight.size()] =
						       Block(random);
		pinner.use(block.bytes.get(), block.length);
		sent++;
	});
}

template <typename Pinner> void add_cases(const std::string &who)
{
	add("messages-mixed" + who, [] { return messages<Pinner>(8, false); });
	add("messages-busy" + who, [] { return messages<Pinner>(8, true); });
	add("messages-new" + who, [] { return messages<Pinner>(1, false); });
}

const bool added = [] {
	add_cases<Cached<Ours>>("/ours");
	add_cases<Cached<Ucx>>("/ucx");
	add_cases<Uncached>("/plain");
	return true;
}();

} // namespace
} // namespace bench
