// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Notices on their way from opensm, through the daemon, to listeners.
#include <sys/stat.h>
#include <sys/wait.h>

#include <list>
#include <thread>

#include "listener.hpp"
#include "subnet.hpp"

using namespace test;

namespace {

using Traps = std::set<uint16_t>;
constexpr uint16_t all = VEXT_SA_TRAP_ALL;
constexpr ibv_gid group{{0xff, 0x12, 0x60, 0x1b, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x42}};

void expect_gid(const Listener &listener, uint16_t trap, const ibv_gid &gid)
{
	const vext_sa_event event = listener.next();
	assert_int_equal(event.trap_number, trap);
	assert_memory_equal(event.gid.raw, gid.raw, sizeof(gid));
}

} // namespace

TEST(a_peer_leaves_and_returns)
{
	Subnet subnet;
	const Listener gids{64, 65}, links{128};
	const ibv_gid peer = subnet.on("peer").gid;
	subnet.console("Unlink \"peer\"");
	expect_gid(gids, 65, peer);
	subnet.console("ReLink \"peer\"");
	expect_gid(gids, 64, peer);
	// These two are the same in every byte, and are still two notices.
	const vext_sa_event down = links.next(), up = links.next();
	assert_int_equal(down.trap_number, 128);
	assert_int_equal(down.producer_type, 2);
	assert_int_equal(down.lid, down.issuer_lid);
	assert_memory_equal(down.raw, up.raw, sizeof(down.raw));
}

TEST(overlapping_subscriptions_give_each_notice_once_and_in_order)
{
	Subnet subnet;
	const Listener groups{66, 67}, overlapping{66, all, 66};
	for (int round = 0; round < 10; round++) {
		subnet.set_membership(group, true);
		subnet.set_membership(group, false);
		for (const Listener *listener : {&groups, &overlapping}) {
			expect_gid(*listener, 66, group);
			expect_gid(*listener, 67, group);
		}
	}
	subnet.report(notice_of(66, 77));
	assert_int_equal(groups.next().issuer_lid, 77);
	assert_int_equal(overlapping.next().issuer_lid, 77);
}

TEST(a_repeated_report_is_answered_again_and_delivered_once)
{
	Subnet subnet;
	const Listener listener{65};
	const Mad report = report_of(subnet.issued(notice_of(65, 1)), 1000);
	for (int i = 0; i < 3; i++) {
		const Mad response = subnet.on("sm").ask(subnet.on("node").lid, report);
		assert_int_equal(response[method_at], 0x86);
		assert_memory_equal(&response[data_at], &report[data_at], VEXT_SA_NOTICE_SIZE);
	}
	subnet.report(notice_of(65, 2));
	assert_int_equal(listener.next().issuer_lid, 1);
	assert_int_equal(listener.next().issuer_lid, 2);
}

TEST(forged_and_malformed_mads_reach_no_listener)
{
	Subnet subnet;
	const Listener listener{all};
	const uint16_t node = subnet.on("node").lid;
	const Mad good = report_of(subnet.issued(notice_of(65, 1)), 1000);
	subnet.on("peer").send(node, good);
	subnet.on("peer").ask(subnet.on("sm").lid, sa_mad(0x01, 0x0001, 1));
	for (const size_t size : {24, 55, 56, 135})
		subnet.on("sm").send(node,
				     Mad(good.begin(), good.begin() + static_cast<long>(size)));
	// The class's version, the method and the attribute.
	for (const size_t offset : {size_t{2}, method_at, attribute_at}) {
		Mad bad = good;
		bad[offset] = 1;
		subnet.on("sm").send(node, bad);
	}
	Notice of_a_vendor = notice_of(65, 1);
	of_a_vendor.raw[0] = 0x03;
	subnet.report(of_a_vendor);
	subnet.report(notice_of(65, 2));
	assert_int_equal(listener.next().issuer_lid, 2);
}

// In all that the sender can choose, it is the SM's own notice that node has left.
TEST(a_peer_cannot_say_that_a_port_has_left)
{
	const auto send_claim = [](Subnet &subnet) {
		Notice notice = notice_of(65, subnet.on("sm").lid);
		std::memcpy(&notice.raw[16], subnet.on("node").gid.raw, sizeof(ibv_gid));
		subnet.trap_from_peer(notice);
	};
	{
		Subnet subnet({"--any-issuer"});
		const Listener listener{65};
		send_claim(subnet);
		const vext_sa_event event = listener.next();
		assert_int_equal(event.issuer_lid, subnet.on("sm").lid);
		assert_memory_equal(event.issuer_gid.raw, subnet.on("peer").gid.raw,
				    sizeof(ibv_gid));
	}
	Subnet subnet;
	const Listener listener{65};
	send_claim(subnet);
	subnet.daemon->await("which is not the SM");
	subnet.console("Unlink \"peer\"");
	expect_gid(listener, 65, subnet.on("peer").gid);
}

TEST(the_sa_keeps_a_record_only_while_it_is_wanted)
{
	Subnet subnet;
	const auto becomes = [&](const Traps &traps) {
		return eventually([&] { return subnet.records() == traps; });
	};
	const Listener stays{64};
	{
		const Listener goes{64};
		vext_sa_id *id = goes.subscribe(66);
		assert_true(subnet.records() == Traps({64, 66}));
		assert_int_equal(ops().free_id(id), 0);
		assert_true(becomes({64}));
		assert_non_null(goes.subscribe(65));
	}
	assert_true(becomes({64}));

	// A listener is killed, while a child of its own lives on.
	int pipe_fds[2];
	assert_int_equal(pipe(pipe_fds), 0);
	const vext::Fd release(pipe_fds[1]), released(pipe_fds[0]);
	const pid_t killed = fork();
	if (!killed) {
		const Listener listener{67};
		char byte;
		close(release.get());
		if (fork())
			raise(SIGKILL);
		_exit(static_cast<int>(read(released.get(), &byte, 1)));
	}
	int status = 0;
	assert_int_equal(waitpid(killed, &status, 0), killed);
	assert_int_equal(status, SIGKILL);
	assert_true(becomes({64}));

	subnet.stop_daemon(SIGTERM);
	assert_true(subnet.records().empty());
}

TEST(five_hundred_listeners_get_every_notice)
{
	allow_many_listeners();
	Subnet subnet;
	std::list<Listener> listeners(500);
	for (const Listener &listener : listeners)
		assert_non_null(listener.subscribe(65));
	const ibv_gid peer = subnet.on("peer").gid;
	subnet.console("Unlink \"peer\"");
	for (const Listener &listener : listeners)
		expect_gid(listener, 65, peer);
	for (uint16_t serial = 0; serial < 40; serial++)
		subnet.report(notice_of(65, serial));
	for (const Listener &listener : listeners)
		for (uint16_t serial = 0; serial < 40; serial++)
			assert_int_equal(listener.next().issuer_lid, serial);
}

TEST(a_stuck_listener_is_told_and_delays_nobody)
{
	Subnet subnet({"--max-queue", "50"});
	const Listener stuck{65}, reading{65};
	for (uint16_t serial = 0; serial < 500; serial++) {
		subnet.report(notice_of(65, serial));
		assert_int_equal(reading.next().issuer_lid, serial);
	}
	uint16_t kept = 0;
	vext_sa_event event;
	while (!(event = stuck.next()).status)
		assert_int_equal(event.issuer_lid, kept++);
	assert_int_equal(event.status, ENETRESET);
	assert_in_range(kept, 50, 200);
	subnet.report(notice_of(65, 1000));
	assert_int_equal(stuck.next().issuer_lid, 1000);
}

TEST(one_thread_waits_while_others_subscribe)
{
	Subnet subnet;
	const Listener listener{65};
	assert_int_equal(fcntl(listener.channel->fd, F_SETFL, 0), 0);
	constexpr uint16_t count = 200;
	std::vector<std::thread> threads;
	threads.emplace_back([&] {
		for (uint16_t serial = 0; serial < count; serial++)
			REQUIRE(listener.try_next().value_or(vext_sa_event{}).issuer_lid == serial);
	});
	for (int i = 0; i < 2; i++)
		threads.emplace_back([&] {
			for (int round = 0; round < count; round++)
				REQUIRE(!ops().free_id(listener.subscribe(65)));
		});
	for (uint16_t serial = 0; serial < count; serial++)
		subnet.report(notice_of(65, serial));
	for (std::thread &thread : threads)
		thread.join();
}

TEST(traps_with_keys_need_trust_and_the_sm_key)
{
	const Folder folder;
	const std::string key = folder.path + "/key";
	std::ofstream(key) << "0x1\n"; // opensm's default
	assert_int_equal(chmod(key.c_str(), 0600), 0);
	{
		Subnet subnet({"--sm-key-file", key, "--trusted-user", std::to_string(getuid())});
		const Listener listener{257};
		assert_true(subnet.records() == Traps({64, 257}));
		subnet.report(notice_of(257, 5));
		assert_int_equal(listener.next().issuer_lid, 5);
	}
	Subnet subnet({"--sm-key-file", key});
	subnet.on("sm"), subnet.on("node");
	in_child([&] {
		REQUIRE(getuid() || !setuid(65534));
		const Listener listener{all};
		REQUIRE(!listener.subscribe(257) && errno == EACCES);
		subnet.report(notice_of(257, 5));
		subnet.report(notice_of(65, 6));
		REQUIRE(listener.next().issuer_lid == 6);
	});
}

TEST(the_daemon_chooses_a_port_or_says_why_not)
{
	Subnet subnet({"--max-subscriptions", "2"});
	const Listener listener;
	const vext_sa_id *id = ops().register_by_name(listener.channel, nullptr, 0, 65, nullptr);
	assert_non_null(id);
	assert_string_equal(id->ca_name, "ibsim0");
	assert_int_equal(id->port_num, 1);
	assert_int_equal(id->flags, 0);
	assert_fails_with(ops().register_by_name(listener.channel, "ibsim0", 2, 65, nullptr),
			  ENODEV);
	assert_fails_with(ops().register_by_name(listener.channel, "lost", 0, 65, nullptr), ENODEV);
	assert_true(last_error_has("there is no CA lost"));

	const std::string port = subnet.folder.path + "/sys-" + std::to_string(subnet.daemon->pid) +
				 "/sys/class/infiniband/ibsim0/ports/2";
	assert_int_equal(mkdir(port.c_str(), 0755), 0);
	std::ofstream(port + "/link_layer") << "Ethernet\n";
	assert_fails_with(ops().register_by_name(listener.channel, "ibsim0", 2, 65, nullptr),
			  EOPNOTSUPP);

	assert_non_null(listener.subscribe(64));
	assert_fails_with(listener.subscribe(66), EDQUOT);
}
