// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The daemon's command line and socket. No port is opened here.
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "child.hpp"
#include "listener.hpp"
#include "providers/sa-notice/protocol/protocol.hpp"

using namespace test;
using namespace vext::notices;
using vext::Fd;

namespace {

constexpr const char *run = "exec \"$@\"";
constexpr Message query{.type = Message::query};

Words command(const Words &options)
{
	Words words{DAEMON, "--socket", "socket"};
	words.insert(words.end(), options.begin(), options.end());
	return words;
}

Fd connect_in(const Folder &folder)
{
	Fd socket(make_socket());
	assert_int_equal(with_address(connect, socket.get(), folder.path + "/socket"), 0);
	return socket;
}

// The status of the next message, or why there is none.
int next_status(const Fd &socket)
{
	pollfd readable{socket.get(), POLLIN};
	assert_int_equal(poll(&readable, 1, 30'000), 1);
	auto message = receive_message(socket.get());
	return message ? message->status : -message.error().code;
}

int ask(const Fd &socket)
{
	send_message(socket.get(), query);
	return next_status(socket);
}

struct Running {
	explicit Running(const Words &options = {}, const char *script = run)
		: daemon(folder, script, command(options))
	{
		daemon.await("ready");
	}
	~Running() { REQUIRE(daemon.stop(SIGTERM) == 0); }

	const Folder folder;
	Child daemon;
};

// A TCP connection to ourselves with data that is never read. Closing its first end takes an hour.
std::pair<Fd, Fd> make_lingering_socket()
{
	Fd server(socket(AF_INET, SOCK_STREAM, 0)), client(socket(AF_INET, SOCK_STREAM, 0));
	sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	auto *name = reinterpret_cast<sockaddr *>(&address);
	REQUIRE(!bind(server.get(), name, size) && !listen(server.get(), 1) &&
		!getsockname(server.get(), name, &size) && !connect(client.get(), name, size));
	const std::vector<char> bytes(65536);
	while (send(client.get(), bytes.data(), bytes.size(), MSG_DONTWAIT) > 0) {
	}
	const linger long_time{1, 3600};
	REQUIRE(!setsockopt(client.get(), SOL_SOCKET, SO_LINGER, &long_time, sizeof(long_time)));
	return {std::move(client), std::move(server)};
}

void send_with(const Fd &socket, Message message, const Fd &attached)
{
	iovec part{&message, sizeof(message)};
	alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
	msghdr header{nullptr, 0, &part, 1, control.data(), control.size()};
	const int fd = attached.get();
	auto *rights = new (control.data()) cmsghdr{CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
	std::memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	REQUIRE(sendmsg(socket.get(), &header, 0) == sizeof(message));
}

void expect_failure(const Folder &folder, const Words &options, int status, const char *text)
{
	Child daemon(folder, run, command(options));
	assert_int_equal(daemon.stop(0), status);
	daemon.await(text);
	assert_null(std::strstr(daemon.output().c_str(), "secret"));
}

} // namespace

TEST(a_malformed_message_ends_only_its_own_connection)
{
	const Running running;
	const Fd bystander = connect_in(running.folder);
	const auto refusal_of = [&](const Message &message, size_t size = sizeof(Message)) {
		std::vector<uint8_t> bytes(4096);
		std::memcpy(bytes.data(), &message, sizeof(message));
		const Fd socket = connect_in(running.folder);
		assert_int_equal(send(socket.get(), bytes.data(), size, 0), size);
		const int status = next_status(socket);
		assert_int_equal(next_status(socket), -ECONNRESET);
		return status;
	};
	for (const size_t size : {1, 4, 255, 257, 4096})
		assert_int_equal(refusal_of(query, size), EPROTO);
	for (const uint16_t type : {0, +Message::answer, +Message::notice, 99})
		assert_int_equal(refusal_of({.type = type}), EPROTO);
	Message request{.type = Message::subscribe, .trap = 65};
	assert_int_equal(refusal_of(request), EPROTO);
	request.id = 1;
	request.set_port({"../../etc", 1});
	assert_int_equal(refusal_of(request), EPROTO);
	request.ca.fill('a');
	assert_int_equal(refusal_of(request), EPROTO);
	assert_int_equal(refusal_of({.version = protocol_version + 1}, 40), EPROTONOSUPPORT);
	assert_int_equal(ask(bystander), 0);
}

TEST(a_socket_that_lingers_holds_nobody_up)
{
	const Running running;
	const Fd bystander = connect_in(running.folder);
	// The daemon reads the message that carries it, or hangs up before that.
	for (const Message &first : {query, Message{.type = 99}}) {
		const Fd sender = connect_in(running.folder);
		assert_int_equal(ask(sender), 0);
		assert_int_equal(kill(running.daemon.pid, SIGSTOP), 0);
		REQUIRE(waitpid(running.daemon.pid, nullptr, WUNTRACED) == running.daemon.pid);
		auto [lingering, peer] = make_lingering_socket();
		send_message(sender.get(), first);
		send_with(sender, query, std::exchange(lingering, {}));
		assert_int_equal(kill(running.daemon.pid, SIGCONT), 0);
		for (int turn = 0; turn < 4; turn++)
			assert_int_equal(ask(bystander), 0);
	}
}

TEST(one_that_asks_and_never_reads_is_no_longer_read)
{
	const Running running;
	const Fd flooder = connect_in(running.folder), bystander = connect_in(running.folder);
	int sent = 0;
	// Each answer to the bystander takes a turn, in which the daemon could read the flooder.
	for (int refused = 0; refused < 1000 && sent < 100'000;) {
		refused = send_message(flooder.get(), query) ? refused + 1 : 0;
		sent += !refused;
		assert_int_equal(ask(bystander), 0);
	}
	assert_in_range(sent, 1, 99'999);
	while (sent--)
		assert_int_equal(next_status(flooder), 0);
}

TEST(a_connection_past_the_users_limit_is_refused_with_the_reason)
{
	const Running running({"--max-connections", "1"});
	setenv("VEXT_NOTICE_SOCKET", (running.folder.path + "/socket").c_str(), 1);
	Fd first = connect_in(running.folder);
	assert_int_equal(ask(first), 0);
	assert_fails_with(Listener().subscribe(65), EDQUOT);
	assert_true(last_error_has("--max-connections"));
	first = Fd();
	assert_true(eventually([&] { return !ask(connect_in(running.folder)); }));
}

TEST(it_refuses_connections_before_it_runs_out_of_descriptors)
{
	const Running running({}, "ulimit -n 40 && exec \"$@\"");
	std::vector<Fd> sockets;
	for (int i = 0; i < 50; i++)
		assert_int_equal(ask(sockets.emplace_back(connect_in(running.folder))),
				 i < 20 ? 0 : EUSERS);
}

TEST(it_takes_the_socket_that_systemd_passes)
{
	const Folder folder;
	const Fd passed(make_socket());
	assert_int_equal(with_address(bind, passed.get(), folder.path + "/socket"), 0);
	assert_int_equal(listen(passed.get(), 1), 0);
	for (int start = 0; start < 2; start++) {
		const Fd early = connect_in(folder);
		Child daemon(folder, "LISTEN_PID=$$ LISTEN_FDS=1 exec \"$@\" 3<&0", command({}),
			     passed.get());
		assert_int_equal(ask(early), 0);
		assert_int_equal(daemon.stop(SIGINT), 0);
	}
}

TEST(it_replaces_neither_a_live_socket_nor_a_file)
{
	const Running running;
	expect_failure(running.folder, {}, 1, "Address already in use");
	std::ofstream(running.folder.path + "/file") << "kept";
	expect_failure(running.folder, {"--socket", "file"}, 1, "Address already in use");
	assert_int_equal(ask(connect_in(running.folder)), 0);
}

TEST(bad_usage_is_refused)
{
	const Folder folder;
	for (const Words &options : std::vector<Words>{{"--check-interval", "0"},
						       {"--check-interval", "nan"},
						       {"--check-interval", "5m"},
						       {"--max-queue", "-1"},
						       {"--max-connections", "0"},
						       {"--socket", ""},
						       {"--socket"},
						       {"--lost"},
						       {"word"}})
		expect_failure(folder, options, 2, "--help");
	expect_failure(folder, {"--trusted-user", "a\n\x1b"}, 2, "'a\\x0a\\x1b'");
}

TEST(a_bad_key_file_is_refused_and_not_shown)
{
	const Folder folder;
	const std::string path = folder.path + "/key";
	const Words options{"--sm-key-file", path};
	expect_failure(folder, options, 1, "No such file");
	for (const char *text : {"secret", "", "0x", "0x10000000000000000", "1 2"}) {
		std::ofstream(path) << text;
		assert_int_equal(chmod(path.c_str(), 0600), 0);
		expect_failure(folder, options, 1, "one 64-bit number");
	}
	std::ofstream(path) << "0x1";
	assert_int_equal(chmod(path.c_str(), 0644), 0);
	expect_failure(folder, options, 1, "open to all users");
}
