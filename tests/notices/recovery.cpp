// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// After each outage a listener gets a reset, and then notices again, without subscribing anew.
#include "listener.hpp"
#include "subnet.hpp"

using namespace test;

namespace {

const Words quick_checks{"--check-interval", "0.2"};

// A variable for simulated_port.cpp.
struct Set {
	explicit Set(const char *variable) : name(variable) { setenv(name, "1", 1); }
	Set(const Set &) = delete;
	~Set() { unsetenv(name); }

	const char *name;
};

// On a busy machine the SA can be slow enough to cause more resets, and these can hide a notice.
void expect_recovery(Subnet &subnet, const Listener &listener)
{
	assert_int_equal(listener.next().status, ENETRESET);
	const ibv_gid peer = subnet.on("peer").gid;
	subnet.console("Unlink \"peer\"");
	vext_sa_event event;
	while ((event = listener.next()).status)
		assert_int_equal(event.status, ENETRESET);
	assert_int_equal(event.trap_number, 65);
	assert_memory_equal(event.gid.raw, peer.raw, sizeof(peer));
}

} // namespace

TEST(from_an_sm_that_restarts)
{
	Subnet subnet(quick_checks);
	const Listener listener{65};
	subnet.stop_sm("sm");
	subnet.start_sm("sm");
	expect_recovery(subnet, listener);
}

TEST(from_a_restart_of_an_sm_that_lists_nothing)
{
	const Set no_lists("NO_LISTS");
	Subnet subnet(quick_checks);
	const Listener listener{65};
	subnet.daemon->await("the SA lists no subscriptions");
	subnet.stop_sm("sm");
	subnet.start_sm("sm");
	expect_recovery(subnet, listener);
	subnet.stop_daemon(SIGTERM);
	assert_true(subnet.records().empty());
}

TEST(from_a_port_that_could_not_send)
{
	auto send_error = std::make_optional<Set>("SEND_ERROR");
	Subnet subnet;
	const Listener listener{65};
	subnet.daemon->await("the port cannot send to the SA: Invalid argument");
	subnet.stop_daemon(SIGTERM);
	send_error.reset();
	subnet.start_daemon();
	expect_recovery(subnet, listener);
}

TEST(from_a_failover)
{
	Subnet subnet(quick_checks);
	const Listener listener{65};
	// The second SM starts only now, which looks the same from our port. ibsim never times a
	// MAD out, so a standby would wait for ever for a poll that the master had taken and not
	// answered.
	subnet.stop_sm("sm");
	subnet.start_sm("standby");
	subnet.daemon->await("the SM or the port's address has changed");
	expect_recovery(subnet, listener);
}

TEST(from_the_loss_of_our_own_link)
{
	Subnet subnet(quick_checks);
	const Listener listener{65};
	subnet.console("Unlink \"node\"");
	subnet.daemon->await("the port is not active");
	const Listener late;
	const vext_sa_id *id = late.subscribe(66);
	assert_non_null(id);
	assert_int_equal(id->flags, VEXT_SA_ID_DEFERRED);
	subnet.console("ReLink \"node\"");
	assert_int_equal(late.next().status, ENETRESET);
	expect_recovery(subnet, listener);
}

TEST(from_a_daemon_that_is_restarted)
{
	Subnet subnet;
	const Listener listener{65};
	subnet.stop_daemon(SIGTERM);
	assert_false(listener.try_next().has_value());
	subnet.start_daemon();
	expect_recovery(subnet, listener);
}

TEST(from_a_daemon_that_was_killed_and_left_its_records)
{
	Subnet subnet;
	const Listener listener{65};
	{
		const Listener other{VEXT_SA_TRAP_ALL};
		assert_true(eventually([&] { return subnet.records().size() == 1; }));
		subnet.stop_daemon(SIGKILL);
	}
	assert_true(subnet.records() == std::set<uint16_t>{VEXT_SA_TRAP_ALL});
	subnet.start_daemon();
	expect_recovery(subnet, listener);
	assert_true(subnet.records() == std::set<uint16_t>({64, 65}));
}
