// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "server.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <thread>

#include "log.hpp"

namespace vext::notices {
namespace {

using namespace std::chrono_literals;

constexpr auto time_to_unsubscribe = 5s;
// The kernel's share of a listener's queue. It is charged about 1 KiB for each message.
constexpr int socket_buffer_bytes = 16384;

int checked(int result, const char *call)
{
	if (result < 0)
		throw std::system_error(errno, std::generic_category(), call);
	return result;
}

// Takes all the descriptors that we may have. Some stay free for ports, sysfs and refusals.
size_t room_for_connections()
{
	constexpr rlim_t reserve = 128;
	rlimit limit{};
	checked(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	checked(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
	return limit.rlim_cur - std::min(reserve, limit.rlim_cur / 2);
}

// Call it before any thread starts, so that all of them block the signals.
Fd take_stop_signals()
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	pthread_sigmask(SIG_BLOCK, &signals, nullptr);
	return Fd(checked(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd"));
}

int timeout_ms(Time deadline)
{
	if (deadline == Time::max())
		return -1;
	const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
	return static_cast<int>(std::max(left, 0ms).count());
}

} // namespace

Server::Server(const Settings &settings)
	: max_connections_(room_for_connections()), signals_(take_stop_signals()),
	  arrivals_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
	  epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
	  listening_(settings.socket), devices_(arrivals_.get()),
	  broker_(settings, devices_, std::random_device()())
{
	for (const int fd : {signals_.get(), arrivals_.get(), listening_.fd()})
		watch(EPOLL_CTL_ADD, fd, EPOLLIN);
}

void Server::run()
{
	log("ready");
	while (!stopping_)
		turn(Time::max());

	watch(EPOLL_CTL_DEL, signals_.get(), 0);
	watch(EPOLL_CTL_DEL, listening_.fd(), 0);
	while (!connections_.empty())
		drop(connections_.begin()->first);
	broker_.stop();
	const Time deadline = Clock::now() + time_to_unsubscribe;
	while (!broker_.has_unsubscribed() && Clock::now() < deadline)
		turn(deadline);
}

// Each connection gets one request a turn, and the ports are served between turns. So a listener
// that talks a lot cannot hold up the notices.
void Server::turn(Time latest)
{
	Time due = std::min(broker_.advance(Clock::now()), latest);
	const size_t before = connections_.size();
	for (const int socket : broker_.take_pending())
		flush(socket);
	if (connections_.size() != before || (stopping_ && broker_.has_unsubscribed()))
		due = Clock::now();

	std::array<epoll_event, 32> events;
	const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms(due));
	if (count < 0 && errno == EINTR)
		return;
	for (const epoll_event &event : std::span(events.data(), checked(count, "epoll_wait"))) {
		const int fd = event.data.fd;
		eventfd_t rings = 0;
		if (fd == signals_.get())
			stopping_ = true;
		else if (fd == arrivals_.get())
			eventfd_read(fd, &rings);
		else if (fd == listening_.fd())
			no_lingering_.during([this] { accept_connection(); });
		else if (connections_.at(fd).full)
			flush(fd);
		else
			read_request(fd);
	}
}

void Server::accept_connection()
{
	Fd socket(accept4(listening_.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
	const int fd = socket.get();
	if (fd < 0) {
		// When the machine is short of files or memory, the socket stays readable.
		if (errno != EAGAIN && errno != ECONNABORTED)
			std::this_thread::sleep_for(1ms);
		return;
	}
	ucred peer{};
	socklen_t size = sizeof(peer);
	epoll_event event{EPOLLIN, {.fd = fd}};
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &socket_buffer_bytes,
		       sizeof(socket_buffer_bytes)))
		return;

	// One who has many user IDs can fill the rest, and must not lock root out.
	const size_t kept_for_root = peer.uid ? max_connections_ / 64 : 0;
	if (connections_.size() + kept_for_root >= max_connections_ ||
	    epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event))
		send_message(fd,
			     Message::refusal(0, EUSERS, "vext-noticed has too many listeners"));
	else if (!broker_.add_listener(fd, peer.uid))
		send_message(fd, Message::refusal(0, EDQUOT,
						  "this user has too many connections; see "
						  "vext-noticed --max-connections"));
	else
		connections_.emplace(fd, Connection{std::move(socket)});
}

void Server::read_request(int socket)
{
	Result<Message> request = Error{EAGAIN};
	no_lingering_.during([&] { request = receive_message(socket); });
	int error = request.error().code;
	if (request && !broker_.handle(socket, *request))
		error = EPROTO;
	if (!error || error == EAGAIN)
		return;
	if (error == EPROTO || error == EPROTONOSUPPORT)
		send_message(socket,
			     Message::refusal(0, error, "vext-noticed does not understand that"));
	drop(socket);
}

void Server::flush(int socket)
{
	Backlog &backlog = broker_.backlog(socket);
	while (!backlog.empty()) {
		const int error = send_message(socket, backlog.front());
		if (error == EAGAIN)
			break;
		if (error)
			return drop(socket);
		backlog.pop();
	}
	const bool full = !backlog.empty();
	if (std::exchange(connections_.at(socket).full, full) != full)
		watch(EPOLL_CTL_MOD, socket, full ? EPOLLOUT : EPOLLIN);
}

void Server::drop(int socket)
{
	broker_.remove_listener(socket);
	no_lingering_.during([&] { connections_.erase(socket); });
}

void Server::watch(int operation, int fd, uint32_t events)
{
	epoll_event event{events, {.fd = fd}};
	checked(epoll_ctl(epoll_.get(), operation, fd, &event), "epoll_ctl");
}

} // namespace vext::notices
