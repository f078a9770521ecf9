// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Each piece is a MAD from the SM's address. Whatever they say, no key may reach an ordinary user,
// and the daemon must be in order again soon after the SA is.
#include "fuzz.hpp"
#include "providers/sa-notice/decode.hpp"

using namespace test;

std::vector<Mad> fuzz_seeds()
{
	Mad empty = sa_mad(0x92, 0x00f3, 0), table = empty;
	empty.resize(data_at);
	put(table, stride_at, 2, 8);
	const Record record(65);
	std::copy(record.bytes().begin(), record.bytes().end(), table.begin() + data_at + 24);
	const Mad set = sa_mad(0x81, 0x0003, 0);
	Mad path = sa_mad(0x81, 0x0035, 0);
	std::copy(model_sm_gid.begin(), model_sm_gid.end(), path.begin() + data_at + 8);
	return {join_pieces({path, empty, set, report_of(notice_of(65), 1),
			     report_of(notice_of(257), 2)}),
		join_pieces({path, table, set, set, report_of(notice_of(64), 1), table})};
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	Model model;
	const int user = model.connect();
	model.ask(user, 1, VEXT_SA_TRAP_ALL, 1, Message::resumed);
	model.step();
	for (Bytes input(data, size); !input.empty();) {
		const Bytes piece = take_piece(input);
		Mad mad(piece.begin(), piece.end());
		// Transaction 0 stands for that of the latest request, which cannot be guessed.
		if (mad.size() >= attribute_at && !big_endian<uint64_t>(mad, transaction_at) &&
		    !model.sa.requests.empty())
			std::copy_n(&model.sa.requests.back().mad[transaction_at], 8,
				    &mad[transaction_at]);
		model.sa.to_daemon.push_back({{ModelSa::sm_lid}, std::move(mad)});
		model.now += 400ms;
		model.step();
	}
	for (Backlog &backlog = model.broker.backlog(user); !backlog.empty(); backlog.pop()) {
		vext_sa_event event{};
		decode(Notice::from(backlog.front().data), event);
		check(!event.key && event.type != 2);
	}
	model.run(1min);
	// If the daemon was told a wrong GID for the SM, this puts it right.
	model.sa.raise(notice_of(65, 2));
	model.run(1min);
	model.read(user);
	model.sa.raise(notice_of(65, 1));
	model.step();
	// It has a marker too, if it was told that the SA lists nothing.
	auto traps = model.sa.traps();
	check(traps.erase(0xfffd) + traps.erase(0xfffe) <= 1);
	check(traps == std::set<uint16_t>{VEXT_SA_TRAP_ALL} && model.read(user) == "65/1");
	return 0;
}
