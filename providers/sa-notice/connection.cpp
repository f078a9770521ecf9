// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "connection.hpp"

#include <mutex>
#include <set>

#include "protocol/protocol.hpp"
#include "util/per_process.hpp"

namespace vext::notices {

struct OpenConnections {
	// It is held across a fork. Others take it with signals blocked, since a handler may fork.
	std::mutex lock;
	std::set<KeptFd *> sockets;
};

namespace {

// What this thread has locked for its fork. PerProcess no longer knows it in the child.
thread_local OpenConnections *forking;

void before_fork()
{
	forking = PerProcess<OpenConnections>::peek();
	if (forking)
		forking->lock.lock();
}

void after_fork_in_parent()
{
	if (forking)
		forking->lock.unlock();
}

void after_fork_in_child()
{
	if (!forking)
		return;
	const KeepErrno keep_errno;
	for (KeptFd *socket : forking->sockets)
		socket->close();
	forking->lock.unlock();
}

OpenConnections &open_connections()
{
	// Unlike a static's guard, pthread_once survives a fork on another thread.
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, [] {
		pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
	});
	return PerProcess<OpenConnections>::get();
}

} // namespace

Connection::Connection() : all_(open_connections()) {}

bool Connection::is_inherited() const
{
	return PerProcess<OpenConnections>::peek() != &all_;
}

int Connection::open(const std::string &path)
{
	const NoSignals no_signals;
	const std::lock_guard guard(all_.lock);
	auto socket = KeptFd::from(make_socket());
	if (!socket)
		return socket.error().code;
	if (const int error = with_address(connect, socket->get(), path))
		return error;
	all_.sockets.insert(&socket_);
	socket_ = std::move(*socket);
	return 0;
}

void Connection::close()
{
	const KeepErrno keep_errno;
	if (is_inherited()) {
		socket_.close();
		return;
	}
	const NoSignals no_signals;
	const std::lock_guard guard(all_.lock);
	// A child of a raw clone ran no handler, and may still have a copy.
	shutdown(socket_.get(), SHUT_RDWR);
	socket_.close();
	all_.sockets.erase(&socket_);
}

} // namespace vext::notices
