// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The plugin, with the test in the daemon's place.
#include <sys/time.h>

#include <filesystem>
#include <numeric>
#include <thread>

#include "child.hpp"
#include "listener.hpp"
#include "mads.hpp"
#include "providers/sa-notice/protocol/protocol.hpp"

using namespace test;
using namespace vext::notices;
using vext::Fd;

namespace {

struct MockDaemon {
	MockDaemon()
	{
		const std::string path = folder.path + "/socket";
		setenv("VEXT_NOTICE_SOCKET", path.c_str(), 1);
		REQUIRE(!with_address(bind, listening.get(), path) && !listen(listening.get(), 8));
	}

	// The next subscription, on a new connection if there is none.
	Message next_request()
	{
		vext::Result<Message> request = vext::Error{EAGAIN};
		REQUIRE(eventually([&] {
			if (!socket)
				socket = Fd(
					accept4(listening.get(), nullptr, nullptr, SOCK_CLOEXEC));
			request = receive_message(socket.get());
			return request && request->type == Message::subscribe;
		}));
		return *request;
	}

	void send(const Message &message) const
	{
		REQUIRE(::send(socket.get(), &message, sizeof(message), MSG_NOSIGNAL) > 0);
	}

	void send(const Notice &notice) const
	{
		Message message{.type = Message::notice};
		message.set_port({"ibsim0", 1});
		std::copy(notice.raw.begin(), notice.raw.end(), message.data.begin());
		send(message);
	}

	// Answers the subscription that call makes. edit sees the answer first.
	vext_sa_id *during(const std::function<vext_sa_id *()> &call,
			   const std::function<void(Message &)> &edit = {})
	{
		std::thread answering([&] {
			Message answer = next_request();
			answer.type = Message::answer;
			if (edit)
				edit(answer);
			send(answer);
		});
		vext_sa_id *id = call();
		const vext::KeepErrno keep_errno;
		answering.join();
		return id;
	}

	vext_sa_id *grant(const Listener &listener, uint16_t trap, void *context = nullptr)
	{
		return during([&] { return listener.subscribe(trap, context); });
	}

	const Folder folder;
	const Fd listening{make_socket()};
	Fd socket;
};

size_t count_entries(const char *folder)
{
	return std::distance(std::filesystem::directory_iterator(folder), {});
}

// As much of a context as ibv_query_port() looks at. Port 1 is InfiniBand, and port 2 Ethernet.
struct MockContext {
	MockContext()
	{
		std::strcpy(device.name, "ibsim0");
		verbs.sz = sizeof(verbs);
		verbs.context.device = &device;
		verbs.context.abi_compat = __VERBS_ABI_IS_EXTENDED;
		verbs.query_port = [](ibv_context *, uint8_t port, ibv_port_attr *attr, size_t) {
			attr->link_layer =
				port == 1 ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
			return port > 2 ? EINVAL : 0;
		};
	}

	ibv_device device{};
	verbs_context verbs{};
};

} // namespace

TEST(without_a_daemon_the_error_says_how_to_start_it)
{
	const Folder folder;
	setenv("VEXT_NOTICE_SOCKET", (folder.path + "/none").c_str(), 1);
	assert_fails_with(Listener().subscribe(65), ECONNREFUSED);
	assert_true(last_error_has("systemctl enable --now vext-noticed.socket"));
	setenv("VEXT_NOTICE_SOCKET", std::string(200, 'x').c_str(), 1);
	assert_fails_with(Listener().subscribe(65), ENAMETOOLONG);
}

TEST(a_context_names_its_port_unless_that_is_not_infiniband)
{
	MockDaemon daemon;
	MockContext mock;
	const Listener listener;
	const auto subscribe = [&](uint8_t port) {
		return ops().register_inform_info(listener.channel, &mock.verbs.context, port, 65,
						  &mock);
	};
	assert_fails_with(subscribe(2), EOPNOTSUPP);
	assert_fails_with(subscribe(3), EINVAL);
	const vext_sa_id *id = daemon.during([&] { return subscribe(1); });
	assert_non_null(id);
	assert_string_equal(id->ca_name, "ibsim0");
	assert_int_equal(id->port_num, 1);
	assert_ptr_equal(id->context, &mock);
	mock.device.transport_type = IBV_TRANSPORT_IWARP;
	assert_fails_with(subscribe(1), EOPNOTSUPP);
}

TEST(bad_arguments_are_refused)
{
	MockDaemon daemon;
	const Listener listener;
	vext_sa_event *event = nullptr;
	assert_fails_with(listener.subscribe(68), EINVAL);
	for (const std::string &name : {std::string(), std::string("a/b"), std::string(64, 'a')})
		assert_fails_with(
			ops().register_by_name(listener.channel, name.c_str(), 1, 65, nullptr),
			EINVAL);
	assert_fails_with(ops().register_by_name(nullptr, nullptr, 1, 65, nullptr), EINVAL);
	assert_fails_with(ops().register_inform_info(listener.channel, nullptr, 1, 65, nullptr),
			  EINVAL);
	assert_int_equal(ops().get_event(nullptr, &event), EINVAL);
	assert_int_equal(ops().get_event(listener.channel, nullptr), EINVAL);
	assert_int_equal(ops().ack_event(nullptr), EINVAL);
	assert_int_equal(ops().free_id(nullptr), EINVAL);
	assert_int_equal(ops().destroy_event_channel(nullptr), EINVAL);
	for (int i = 0; i < VEXT_SA_MAX_IDS; i++)
		assert_non_null(daemon.grant(listener, 65));
	assert_fails_with(listener.subscribe(65), ENOSPC);
}

// Each byte of the details holds its own offset, so a field's value shows where it was read.
TEST(each_trap_is_decoded)
{
	MockDaemon daemon;
	const Listener listener;
	daemon.grant(listener, VEXT_SA_TRAP_ALL);
	const auto decoded = [&](uint16_t trap) {
		Notice notice = notice_of(trap, 9);
		std::iota(notice.raw.begin() + 10, notice.raw.end(), 0);
		notice.raw[20] |= 0x50;
		daemon.send(notice);
		const vext_sa_event event = listener.next();
		assert_memory_equal(event.raw, notice.raw.data(), sizeof(event.raw));
		assert_true(event.size == sizeof(event) && event.trap_number == trap);
		assert_true(event.type == 3 && event.producer_type == 4 && event.issuer_lid == 9);
		assert_true(event.issuer_gid.raw[0] == 54 && event.issuer_gid.raw[15] == 69);
		return event;
	};
	for (const uint16_t trap : {64, 65, 66, 67}) {
		const vext_sa_event event = decoded(trap);
		assert_true(event.gid.raw[0] == 6 && event.gid.raw[15] == 21 && !event.lid);
	}
	assert_int_equal(decoded(128).lid, 0x0001);
	for (const uint16_t trap : {129, 130, 131}) {
		const vext_sa_event event = decoded(trap);
		assert_true(event.lid == 0x0203 && event.port_num == 4);
	}
	const vext_sa_event m_key = decoded(256);
	assert_true(m_key.lid == 0x0203 && m_key.method == 6 && m_key.attr_id == 0x0809);
	assert_true(m_key.attr_mod == 0x5a0b0c0d && m_key.key == 0x0e0f101112131415);
	for (const uint16_t trap : {257, 258}) {
		const vext_sa_event event = decoded(trap);
		assert_true(event.lid == 0x0203 && event.lid2 == 0x0405 && event.key == 0x06070809);
		assert_true(event.sl == 5 && event.qp == 0x0b0c0d && event.qp2 == 0x0f1011);
		assert_true(event.gid.raw[0] == 18 && event.gid2.raw[0] == 34);
	}
	assert_int_equal(decoded(145).lid, 0);
}

TEST(a_notice_goes_to_the_closest_id_that_is_left)
{
	MockDaemon daemon;
	const Listener listener;
	int wide = 0, narrow = 0;
	vext_sa_id *all = daemon.grant(listener, VEXT_SA_TRAP_ALL, &wide);
	vext_sa_id *one = daemon.grant(listener, 65, &narrow);
	for (int i = 0; i < 3; i++)
		daemon.send(notice_of(65));
	assert_ptr_equal(listener.next().context, &narrow);
	ops().free_id(one);
	assert_ptr_equal(listener.next().id, all);
	ops().free_id(all);
	assert_false(listener.try_next().has_value());
}

TEST(notices_ahead_of_an_answer_are_kept_up_to_a_limit)
{
	MockDaemon daemon;
	const Listener listener;
	daemon.grant(listener, 65);
	assert_non_null(daemon.during([&] { return listener.subscribe(64); },
				      [&](Message &) {
					      for (uint16_t serial = 0; serial < 5000; serial++)
						      daemon.send(notice_of(65, serial));
				      }));
	for (uint16_t serial = 0; serial < 4096; serial++)
		assert_int_equal(listener.next().issuer_lid, serial);
	assert_int_equal(listener.next().status, ENETRESET);
	pollfd readable{listener.channel->fd, POLLIN};
	assert_int_equal(poll(&readable, 1, 0), 0);
}

TEST(a_daemon_that_talks_nonsense_is_an_error)
{
	const std::pair<void (*)(Message &), int> cases[] = {
		{[](Message &answer) { answer.version++; }, EPROTONOSUPPORT},
		{[](Message &answer) { answer.type = Message::query; }, EPROTO},
		{[](Message &answer) { answer.status = -1; }, EPROTO},
		{[](Message &answer) { answer.data.fill('x'); }, EPROTO}};
	for (const auto &[edit, error] : cases) {
		MockDaemon daemon;
		const Listener listener;
		assert_fails_with(daemon.during([&] { return listener.subscribe(65); }, edit),
				  error);
	}
}

TEST(a_subscription_that_the_next_daemon_refuses_ends_with_an_event)
{
	MockDaemon daemon;
	const Listener listener;
	vext_sa_id *id = daemon.grant(listener, 257);
	daemon.socket = Fd();
	daemon.during(
		[&] {
			const vext_sa_event event = listener.next();
			REQUIRE(event.status == EACCES && event.id == id);
			return id;
		},
		[](Message &answer) {
			REQUIRE(answer.flags == Message::resumed && answer.trap == 257);
			answer.status = EACCES;
		});
	assert_int_equal(ops().free_id(id), 0);
}

TEST(a_subscription_outlasts_a_port_that_the_next_daemon_does_not_have_yet)
{
	MockDaemon daemon;
	const Listener listener;
	vext_sa_id *id = daemon.grant(listener, 65);
	daemon.socket = Fd();
	std::thread answering([&] {
		for (const int status : {ENODEV, EBUSY, 0}) {
			Message answer = daemon.next_request();
			REQUIRE(answer.flags == Message::resumed && answer.trap == 65);
			answer.type = Message::answer;
			answer.status = status;
			answer.flags = Message::unreachable;
			daemon.send(answer);
			if (!status)
				daemon.send({.type = Message::reset, .id = answer.id});
		}
	});
	const vext_sa_event event = listener.next();
	REQUIRE(event.status == ENETRESET && event.id == id);
	answering.join();
	// A new subscription is told at once.
	assert_fails_with(daemon.during([&] { return listener.subscribe(64); },
					[](Message &answer) {
						answer.status = ENODEV;
						answer.flags = Message::unreachable;
					}),
			  ENODEV);
}

TEST(it_raises_no_sigpipe_and_leaves_no_thread_or_descriptor)
{
	MockDaemon daemon;
	std::signal(SIGPIPE, SIG_DFL);
	// A sanitizer starts a thread of its own with the first one.
	std::thread(ops).join();
	const size_t fds = count_entries("/proc/self/fd"),
		     threads = count_entries("/proc/self/task");
	vext_sa_event *event = nullptr;
	{
		const Listener listener;
		vext_sa_id *id = daemon.grant(listener, 65);
		assert_true(
			eventually([&] { return count_entries("/proc/self/task") <= threads; }));
		daemon.send(notice_of(65));
		assert_int_equal(ops().get_event(listener.channel, &event), 0);
		daemon.socket = Fd();
		assert_int_equal(ops().free_id(id), 0);
	}
	assert_int_equal(ops().ack_event(event), 0);
	assert_int_equal(count_entries("/proc/self/fd"), fds);
}

TEST(a_child_cannot_disturb_its_parents_channel)
{
	MockDaemon daemon;
	const Listener listener;
	vext_sa_id *id = daemon.grant(listener, 65);
	daemon.send(notice_of(65, 1));
	in_child([&] {
		vext_sa_event *event = nullptr;
		REQUIRE(ops().get_event(listener.channel, &event) == ESTALE);
		REQUIRE(!listener.subscribe(64) && errno == ESTALE);
		REQUIRE(!ops().free_id(id) && !ops().destroy_event_channel(listener.channel));
	});
	assert_int_equal(receive_message(daemon.socket.get()).error().code, EAGAIN);
	daemon.send(notice_of(65, 2));
	assert_int_equal(listener.next().issuer_lid, 1);
	assert_int_equal(listener.next().issuer_lid, 2);
}

TEST(a_signal_interrupts_the_wait)
{
	const Listener listener;
	assert_int_equal(fcntl(listener.channel->fd, F_SETFL, 0), 0);
	std::signal(SIGALRM, [](int) {});
	const itimerval often{{0, 10'000}, {0, 10'000}}, never{};
	setitimer(ITIMER_REAL, &often, nullptr);
	vext_sa_event *event = nullptr;
	const int error = ops().get_event(listener.channel, &event);
	setitimer(ITIMER_REAL, &never, nullptr);
	assert_int_equal(error, EINTR);
}
