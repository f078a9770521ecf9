// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Each piece is a message from an ordinary user. Whatever they say, the daemon's own messages must
// be valid, another listener must miss nothing, and nothing may stay at the SA.
#include "fuzz.hpp"

using namespace test;

namespace {

Mad bytes_of(const Message &message)
{
	const auto *start = reinterpret_cast<const uint8_t *>(&message);
	return {start, start + sizeof(message)};
}

} // namespace

std::vector<Mad> fuzz_seeds()
{
	std::vector<Mad> pieces;
	for (const uint16_t trap : {64, 66, 128, 257, 0xffff}) {
		Message request{.type = Message::subscribe, .id = trap, .trap = trap};
		request.set_port({trap == 64 ? "" : "model", static_cast<uint8_t>(trap % 3)});
		pieces.push_back(bytes_of(request));
	}
	pieces.push_back(bytes_of({.type = Message::query}));
	pieces.push_back(bytes_of({.type = Message::unsubscribe, .id = 0xffff}));
	return {join_pieces(pieces)};
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	Model model({.sm_key = ModelSa::sm_key, .max_subscriptions = 6});
	const int bystander = model.connect(1);
	check(!model.subscribe(bystander, 1, 65));
	int user = model.connect(2);
	uint16_t serial = 0;
	for (Bytes input(data, size); !input.empty();) {
		auto request = parse_message(take_piece(input));
		if (!request || !model.broker.handle(user, *request)) {
			model.broker.remove_listener(user);
			user = model.connect(2);
		}
		model.step();
		model.sa.raise(notice_of(65, ++serial));
		model.sa.serve();
		model.sa.raise(notice_of(257));
		model.step();
		check(model.read(bystander) == "65/" + std::to_string(serial));
		for (Backlog &backlog = model.broker.backlog(user); !backlog.empty();
		     backlog.pop()) {
			auto message = parse_message(bytes_of(backlog.front()));
			check(message && (message->type != Message::notice ||
					  Notice::from(message->data).trap() == 65));
		}
	}
	model.broker.remove_listener(user);
	model.run(2s);
	check(model.sa.traps() == std::set<uint16_t>({64, 65}) && model.ports[1].records.empty());
	return 0;
}
