// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a real subnet cannot be made to do on cue: exact interleavings, hours, and many nodes.
#include <numeric>

#include "model.hpp"
#include "tests/support/harness.hpp"

using namespace test;

namespace {

using Traps = std::set<uint16_t>;
constexpr uint16_t all = VEXT_SA_TRAP_ALL;

#define assert_reads(model, listener, words) \
	assert_string_equal((model).read(listener).c_str(), words)

struct Listening : Model {
	explicit Listening(uint16_t trap, Settings chosen = {}, uint32_t seed = 1)
		: Model(std::move(chosen), seed)
	{
		assert_int_equal(subscribe(listener, 1, trap), 0);
	}

	void raise(uint16_t trap, uint16_t serial)
	{
		sa.raise(notice_of(trap, serial));
		step();
	}

	const int listener = connect();
};

Notice issued_by(const Gid &issuer, Notice notice)
{
	std::copy(issuer.begin(), issuer.end(), &notice.raw[issuer_gid_at]);
	return notice;
}

constexpr Gid other_gid{0xfe, 0x80, 9};

// The port's state, as vext doctor is told it.
std::string state_of(Model &model)
{
	const int listener = model.connect();
	assert_true(model.broker.handle(listener, {.type = Message::query}));
	return model.broker.backlog(listener).front().text();
}

// Does what the server does after a signal. Gives whether that was over in its five seconds.
bool stop(Model &model, int listener)
{
	model.broker.remove_listener(listener);
	model.broker.stop();
	for (int i = 0; i < 50 && !model.broker.has_unsubscribed(); i++)
		model.run(100ms);
	return model.broker.has_unsubscribed();
}

// Many models would log thousands of lines.
struct NoLog {
	NoLog() { dup2(null.get(), 2); }
	~NoLog() { dup2(saved.get(), 2); }
	const vext::Fd saved{dup(2)}, null{open("/dev/null", O_WRONLY)};
};

} // namespace

TEST(a_record_lasts_until_its_last_listener_goes)
{
	Listening model(65);
	const int second = model.connect();
	const size_t requests = model.sa.sent.size();
	assert_int_equal(model.subscribe(second, 1, 65), 0);
	model.broker.remove_listener(model.listener);
	model.run();
	assert_int_equal(model.sa.sent.size(), requests);
	model.unsubscribe(second, 1);
	model.run();
	assert_true(model.sa.records.empty());
	model.run(1h);
	assert_int_equal(model.sa.sent.size(), requests + 2);
}

TEST(ports_are_kept_apart)
{
	Listening model(65);
	const int second = model.connect();
	assert_int_equal(model.subscribe(second, 1, 65, 2), 0);
	model.ports[0].raise(notice_of(65, 1));
	model.ports[1].raise(notice_of(65, 2));
	model.ports[1].restart();
	model.run(15s);
	assert_reads(model, model.listener, "65/1");
	assert_reads(model, second, "65/2 reset:1");
	assert_int_equal(model.subscribe(second, 2, 65, 3), ENODEV);
}

TEST(one_record_stands_in_for_many_traps)
{
	Listening model(64);
	assert_int_equal(model.subscribe(model.listener, 65, 65), 0);
	assert_true(model.sa.traps() == Traps({64, 65}));
	assert_int_equal(model.subscribe(model.listener, 67, 67), 0);
	assert_true(model.sa.traps() == Traps{all});
	model.raise(128, 1);
	model.raise(67, 2);
	model.unsubscribe(model.listener, 65);
	model.run(1min);
	assert_true(model.sa.traps() == Traps({64, 67}));
	assert_reads(model, model.listener, "67/2");
}

// The same notice is raised before and after each step of the SA's, on the way there and back.
TEST(no_notice_is_lost_or_doubled_while_records_overlap)
{
	Listening model(128);
	std::string expected;
	size_t most_records = 0;
	const auto raise_at_every_step = [&] {
		for (int i = 0; i < 6; i++) {
			model.step();
			model.sa.raise(notice_of(128, 9));
			model.sa.serve();
			model.sa.raise(notice_of(128, 9));
			most_records = std::max(most_records, model.sa.records.size());
			expected += expected.empty() ? "128/9 128/9" : " 128/9 128/9";
		}
		model.step();
	};
	const int second = model.connect();
	model.ask(second, 1, all);
	raise_at_every_step();
	assert_true(model.sa.traps() == Traps{all});
	model.broker.remove_listener(second);
	raise_at_every_step();
	assert_true(model.sa.traps() == Traps({64, 128}));
	assert_int_equal(most_records, 3);
	assert_reads(model, model.listener, expected.c_str());
}

// The SA sends the second Report again, since it was lost, and by then the change is complete.
TEST(a_second_copy_may_come_after_the_records_have_ceased_to_overlap)
{
	for (const uint16_t trap : {64, 65, 66, 67}) {
		Listening model(trap);
		model.ask(model.connect(), 1, all);
		model.step();
		model.sa.serve();
		model.sa.raise(notice_of(trap, 1));
		const Packet second = model.sa.to_daemon.back();
		model.sa.to_daemon.pop_back();
		model.run(1s);
		assert_true(model.sa.traps() == Traps{all});
		model.sa.to_daemon.push_back(second);
		model.step();
		assert_reads(model, model.listener, (std::to_string(trap) + "/1").c_str());
	}
}

TEST(a_port_that_leaves_again_is_not_taken_for_a_second_copy)
{
	Listening model(65);
	model.ask(model.connect(), 1, all);
	model.step();
	// This one comes only once, as the SA has yet to see the request.
	model.raise(65, 1);
	model.run(1s);
	model.raise(64, 1);
	model.raise(65, 1);
	assert_reads(model, model.listener, "65/1 65/1");
}

TEST(a_second_copy_is_not_awaited_for_ever)
{
	Listening model(65);
	model.ask(model.connect(), 1, all);
	model.step();
	model.raise(65, 1);
	model.run(15s);
	model.raise(65, 1);
	assert_reads(model, model.listener, "65/1 65/1");
}

TEST(records_of_an_earlier_daemon_are_removed)
{
	Model model;
	for (const uint16_t trap : Traps{64, 65, 66, 67, 128, all}) {
		model.sa.requests.push_back({{ModelSa::sm_lid}, make_set(Record(trap), true, 0)});
		model.sa.serve();
	}
	const int listener = model.connect();
	model.ask(listener, 1, 65, 1, Message::resumed);
	model.run();
	assert_true(model.sa.traps() == Traps({64, 65}));
	assert_reads(model, listener, "answer:1 reset:1");
}

TEST(a_record_that_is_not_ours_is_tried_only_once)
{
	Model model;
	model.sa.records.push_back({Mad(36, 0x11)});
	const int listener = model.connect();
	assert_int_equal(model.subscribe(listener, 1, 65), 0);
	model.run(1min);
	assert_int_equal(std::count_if(model.sa.sent.begin(), model.sa.sent.end(),
				       [](const Packet &each) { return each.mad[method_at] == 2; }),
			 3);
	assert_reads(model, listener, "");
}

TEST(recovery_takes_under_15_s_by_default)
{
	using Change = void (*)(ModelSa &);
	const std::pair<Change, Change> outages[] = {
		{[](ModelSa &) {}, [](ModelSa &sa) { sa.restart(); }},
		{[](ModelSa &sa) { sa.silent = true; },
		 [](ModelSa &sa) { sa.silent = false, sa.restart(); }},
		{[](ModelSa &sa) { sa.silent = true; },
		 [](ModelSa &sa) {
			 sa = {};
			 sa.attachment = Attachment{{}, 2, {9}};
		 }},
		{[](ModelSa &sa) { sa.attachment.reset(); },
		 [](ModelSa &sa) { sa.attachment = ModelSa().attachment; }}};
	int failures = 0;
	for (uint32_t seed = 0; seed < 800; seed++) {
		const NoLog no_log;
		Listening model(65, {}, seed);
		const auto [begin, end] = outages[seed % std::size(outages)];
		model.run(seed * 37ms);
		begin(model.sa);
		model.run(1s + seed * 53ms);
		end(model.sa);
		model.run(15s);
		model.raise(65, 1);
		failures += model.read(model.listener) != "reset:1 65/1";
	}
	assert_int_equal(failures, 0);
}

TEST(a_new_subscription_does_not_hide_a_restart)
{
	Listening model(65);
	model.sa.restart();
	assert_int_equal(model.subscribe(model.listener, 2, 64), 0);
	model.run(15s);
	assert_reads(model, model.listener, "reset:2 reset:1");
	assert_true(model.sa.traps() == Traps({64, 65}));
}

TEST(a_restarted_sm_may_repeat_its_predecessors_reports)
{
	Listening model(65);
	model.raise(65, 1);
	model.sa.restart();
	model.run(15s);
	model.raise(65, 1);
	assert_reads(model, model.listener, "65/1 reset:1 65/1");
}

TEST(news_of_our_own_return_brings_a_reset_even_to_those_who_do_not_want_it)
{
	Listening model(65);
	Notice notice = notice_of(64, 1);
	put(notice.raw, 16, 3, 0xfe8007);
	model.sa.raise(notice);
	model.run(15s);
	assert_reads(model, model.listener, "reset:1");
}

TEST(a_subscription_waits_for_an_sa_that_is_out_of_reach)
{
	Model model;
	const int listener = model.connect();
	model.sa.silent = true;
	model.ask(listener, 1, 65);
	model.run(1min);
	assert_reads(model, listener, "deferred:1");
	model.sa.silent = false;
	model.run(15s);
	assert_reads(model, listener, "reset:1");
}

TEST(a_lost_or_late_answer_costs_no_reset)
{
	Listening model(65);
	model.now += 13s;
	model.step();
	model.sa.requests.clear();
	for (int retry = 0; retry < 2; retry++) {
		model.now += 1s;
		model.step();
	}
	model.sa.requests.pop_back();
	model.run(1min);
	assert_reads(model, model.listener, "");
}

TEST(a_refusal_by_the_sa_harms_no_other_subscription)
{
	Listening model(65);
	model.sa.refused_traps = {all};
	assert_int_equal(model.subscribe(model.connect(), 1, all), EREMOTEIO);
	model.run(1min);
	model.raise(65, 1);
	assert_reads(model, model.listener, "65/1");
}

TEST(a_record_for_all_that_is_not_to_be_had_silences_nobody_even_after_a_restart)
{
	for (const bool wrong_key : {false, true}) {
		Listening model(65, {.sm_key = wrong_key});
		if (!wrong_key)
			model.sa.refused_traps = {all};
		model.ask(model.connect(), 1, all, 1, Message::resumed);
		model.run(1min);
		model.raise(65, 1);
		model.sa.restart();
		model.run(1min);
		model.raise(65, 2);
		assert_reads(model, model.listener, "65/1 reset:1 65/2");
	}
}

TEST(a_restless_listener_keeps_no_other_waiting)
{
	Model model;
	const int restless = model.connect(), patient = model.connect();
	for (int round = 0; round < 100; round++) {
		model.ask(restless, 1, 65);
		while (model.read(restless).empty())
			model.run(1ms);
		model.unsubscribe(restless, 1);
		if (round == 50)
			model.ask(patient, 1, 66);
		model.run(70ms);
	}
	assert_reads(model, patient, "answer:1");
}

// All the nodes start at one moment, and later all see a failover at one moment.
TEST(nodes_spread_their_requests_out)
{
	constexpr int nodes = 500;
	for (const auto interval : {10s, 60s}) {
		std::array<size_t, 60> per_tenth_of_interval{};
		for (uint32_t node = 0; node < nodes; node++) {
			const NoLog no_log;
			Listening model(65, {.check_interval = interval}, node);
			for (size_t tenth = 0; tenth < per_tenth_of_interval.size(); tenth++) {
				if (tenth == 50)
					model.sa.attachment = Attachment{{}, 2, {9}};
				model.sa.sent.clear();
				model.run(interval / 10);
				per_tenth_of_interval[tenth] += model.sa.sent.size();
			}
		}
		const auto start = per_tenth_of_interval.begin(), failover = start + 50;
		assert_in_range(std::accumulate(start, failover, size_t{0}), 4 * nodes, 5 * nodes);
		assert_in_range(*std::max_element(start, failover), 1, nodes / 3);
		assert_in_range(*std::max_element(failover, failover + 10), 1, nodes * 9 / 10);
	}
}

TEST(a_restless_listener_cannot_flood_the_sa)
{
	Listening model(65);
	const int restless = model.connect();
	for (int i = 0; i < 5000; i++) {
		model.ask(restless, 1, all);
		model.run(1ms);
		model.unsubscribe(restless, 1);
		model.run(1ms);
	}
	assert_in_range(model.sa.sent.size(), 20, 10 * 20 + 22);
	assert_reads(model, model.listener, "");
}

TEST(only_trusted_users_see_keys)
{
	Listening model(all, {.sm_key = ModelSa::sm_key});
	const int root = model.connect(0);
	for (const uint16_t trap : {256, 257, 258})
		assert_int_equal(model.subscribe(model.listener, 2, trap), EACCES);
	assert_int_equal(model.subscribe(root, 1, all), 0);
	for (const uint16_t trap : {256, 257, 258, 259, 144})
		model.raise(trap, 1);
	Notice of_security_type = notice_of(0, 1);
	of_security_type.raw[0] = 0x82;
	model.sa.raise(of_security_type);
	model.step();
	assert_reads(model, model.listener, "144/1");
	assert_reads(model, root, "256/1 257/1 258/1 259/1 144/1 0/1");
}

TEST(the_key_is_sent_only_where_it_is_needed)
{
	Listening model(65, {.sm_key = ModelSa::sm_key});
	model.run(1min);
	for (const Packet &packet : model.sa.sent)
		assert_int_equal(big_endian<uint64_t>(packet.mad, sm_key_at), 0);
	assert_int_equal(model.subscribe(model.connect(0), 1, 257), 0);

	Model keyless;
	assert_int_equal(keyless.subscribe(keyless.connect(0), 1, 257), ENOKEY);
}

TEST(reports_count_only_from_the_sms_lid_and_qp)
{
	Listening model(65);
	model.sa.sent.clear();
	model.sa.to_daemon = {{{ModelSa::sm_lid + 1}, report_of(notice_of(65, 1), 1)},
			      {{ModelSa::sm_lid, 77}, report_of(notice_of(65, 2), 2)},
			      {{ModelSa::sm_lid}, report_of(notice_of(65, 3), 3)}};
	model.step();
	assert_reads(model, model.listener, "65/3");
	assert_int_equal(model.sa.sent.size(), 1);
}

TEST(the_sms_traps_count_only_if_the_sm_issued_them)
{
	for (const bool any_issuer : {false, true}) {
		Listening model(all, {.any_issuer = any_issuer});
		for (const uint16_t trap : {64, 65, 66, 67, 68, 69, 128})
			model.sa.raise(issued_by(other_gid, notice_of(trap, ModelSa::sm_lid)));
		model.run(1min);
		model.raise(65, 2);
		assert_reads(model, model.listener,
			     any_issuer ? "64/1 65/1 66/1 67/1 68/1 69/1 128/1 65/2"
					: "128/1 65/2");
	}
}

TEST(another_node_can_neither_cause_resets_nor_make_us_flood_the_sa)
{
	Listening model(65);
	Notice own_return = issued_by(other_gid, notice_of(64));
	put(own_return.raw, 16, 3, 0xfe8007);
	model.sa.sent.clear();
	for (int i = 0; i < 600; i++) {
		model.sa.raise(own_return);
		model.run(100ms);
	}
	assert_reads(model, model.listener, "");
	assert_in_range(model.sa.sent.size() - 600, 10, 16);
}

// Either the SM's port has an alias, or an SM has taken over the LID and the records of another.
TEST(an_sm_with_an_unexpected_gid_costs_one_reset)
{
	for (const std::vector<Gid> &gids :
	     {std::vector{model_sm_gid, other_gid}, std::vector{other_gid}}) {
		Listening model(65);
		model.sa.sm_gids = gids;
		for (const uint16_t serial : {1, 2, 3}) {
			model.sa.raise(issued_by(other_gid, notice_of(65, serial)));
			model.run(1min);
		}
		assert_reads(model, model.listener, "reset:1 65/2 65/3");
	}
}

TEST(a_restarted_sm_may_have_another_gid)
{
	Listening model(65);
	model.sa.restart();
	model.sa.sm_gids = {other_gid};
	model.run(15s);
	model.raise(65, 1);
	model.sa.raise(issued_by(other_gid, notice_of(65, 2)));
	model.run(1min);
	assert_reads(model, model.listener, "reset:1 65/2");
}

TEST(an_sa_that_does_not_name_the_sm_is_used_only_with_any_issuer)
{
	for (const bool any_issuer : {false, true}) {
		Model model({.any_issuer = any_issuer});
		model.sa.sm_gids.clear();
		const int listener = model.connect();
		model.ask(listener, 1, 65);
		model.run(1min);
		assert_reads(model, listener, any_issuer ? "answer:1" : "deferred:1");
		assert_int_equal(state_of(model).find("--any-issuer") == std::string::npos,
				 any_issuer);
	}
}

TEST(an_sa_that_lists_nothing_is_used_and_cleared_all_the_same)
{
	Model model;
	model.sa.enhanced_trust = true;
	for (const uint16_t left_behind : Traps{66, all}) {
		model.sa.requests.push_back(
			{{ModelSa::sm_lid}, make_set(Record(left_behind), true, 0)});
		model.sa.serve();
	}
	const int listener = model.connect();
	model.ask(listener, 1, 65);
	model.run(1min);
	model.sa.sent.clear();
	model.run(1000s);
	assert_in_range(model.sa.sent.size(), 2 * 90, 2 * 110);
	assert_int_equal(model.sa.records.size(), 3);
	model.sa.raise(notice_of(65, 1));
	model.step();
	assert_reads(model, listener, "answer:1 65/1");
	model.unsubscribe(listener, 1);
	model.run(1s);
	assert_true(model.sa.records.empty());
}

// Before each of the first requests in turn, those of several checks among them.
TEST(no_restart_of_an_sa_that_lists_nothing_goes_unnoticed)
{
	for (int requests = 0; requests < 30; requests++) {
		const NoLog no_log;
		Model model;
		model.sa.enhanced_trust = true;
		const int listener = model.connect();
		model.ask(listener, 1, 65);
		for (int served = 0; served < requests; served += model.sa.serve()) {
			model.now += 100ms;
			model.step();
		}
		model.step();
		model.sa.raise(notice_of(65, 1));
		model.step();
		const bool was_answered = !model.read(listener).empty();
		model.sa.restart();
		model.run(18s);
		const std::string news = model.read(listener);
		assert_true(!was_answered || news == "reset:1");
		model.sa.raise(notice_of(65, 1));
		model.step();
		assert_reads(model, listener, "65/1");
	}
}

TEST(a_port_that_cannot_send_is_not_blamed_on_the_sa)
{
	Model model;
	const int listener = model.connect();
	model.sa.send_error = EINVAL;
	model.ask(listener, 1, 65);
	model.run(1min);
	assert_true(
		state_of(model).starts_with("the port cannot send to the SA: Invalid argument"));
	assert_true(state_of(model).find("GRH") != std::string::npos);
	model.sa.send_error = 0;
	model.run(15s);
	assert_reads(model, listener, "deferred:1 reset:1");
}

TEST(a_failure_to_send_is_not_taken_for_a_wrong_key)
{
	Listening model(65, {.sm_key = ModelSa::sm_key});
	const int root = model.connect(0);
	model.sa.send_error = ENOMEM;
	model.ask(root, 1, 257);
	model.run(5s);
	assert_reads(model, root, "deferred:1");
}

TEST(a_change_of_sl_doubles_no_notice)
{
	for (const bool old_sl_works : {true, false})
		for (const bool enhanced_trust : {false, true}) {
			Model model;
			model.sa.enhanced_trust = enhanced_trust;
			const int listener = model.connect();
			assert_int_equal(model.subscribe(listener, 1, 65), 0);
			model.sa.attachment =
				Attachment{{0xfe, 0x80, 7}, 2, {ModelSa::sm_lid, 1, 5}};
			if (!old_sl_works)
				model.sa.dead_sls = {0};
			model.run(15s);
			model.sa.raise(notice_of(65, 1));
			model.run(1min);
			assert_reads(model, listener, "reset:1 65/1");
			assert_true(stop(model, listener));
			assert_int_equal(model.sa.records.empty(), old_sl_works);
		}
}

TEST(a_stop_during_trouble_leaves_no_record)
{
	Listening model(65, {.check_interval = 1h});
	model.sa.silent = true;
	while (!state_of(model).starts_with("the SA does not answer"))
		model.run(10min);
	model.sa.silent = false;
	assert_true(stop(model, model.listener));
	assert_true(model.sa.records.empty());
}

TEST(a_stop_does_not_wait_for_an_sa_that_is_out_of_reach)
{
	for (auto outage = 0s; outage < 30s; outage++) {
		const NoLog no_log;
		Listening silent(65), down(65);
		silent.sa.silent = true;
		silent.run(outage);
		assert_true(stop(silent, silent.listener));
		down.sa.attachment.reset();
		down.run(outage);
		assert_true(stop(down, down.listener));
	}
}

TEST(a_refusal_says_whether_the_port_may_come_back)
{
	Model model;
	const auto refusal = [&](uint16_t trap, uint8_t port) {
		const int listener = model.connect();
		model.ask(listener, 1, trap, port, Message::resumed);
		const Message answer = model.broker.backlog(listener).front();
		return std::pair<int, bool>(answer.status, answer.flags & Message::unreachable);
	};
	assert_true(refusal(65, 3) == std::pair(ENODEV, true));
	assert_true(refusal(257, 1) == std::pair(EACCES, false));
	model.open_error = EACCES;
	assert_true(refusal(65, 1) == std::pair(EACCES, true));
}

TEST(limits_are_for_each_user)
{
	Model model({.max_connections = 2, .max_subscriptions = 3});
	const int first = model.connect(7), second = model.connect(7);
	assert_int_equal(model.connect(7), -1);
	for (const uint32_t id : {1, 2, 3})
		assert_int_equal(model.subscribe(first, id, 65), 0);
	assert_int_equal(model.subscribe(second, 1, 65), EDQUOT);
	assert_int_equal(model.subscribe(model.connect(8), 1, 65), 0);
	model.broker.remove_listener(first);
	assert_int_equal(model.subscribe(model.connect(7), 1, 65), 0);
}

TEST(the_reset_of_a_full_queue_follows_every_loss)
{
	Listening model(65, {.max_queue = 2});
	for (const uint16_t serial : {1, 2, 3})
		model.raise(65, serial);
	model.broker.backlog(model.listener).pop();
	model.raise(65, 4);
	assert_reads(model, model.listener, "65/2 reset:1");
	model.raise(65, 5);
	assert_reads(model, model.listener, "65/5");
}
