// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "listening_socket.hpp"

#include <sys/stat.h>

#include "providers/sa-notice/protocol/protocol.hpp"

namespace vext::notices {
namespace {

int option_of(int socket, int name)
{
	int value = -1;
	socklen_t size = sizeof(value);
	getsockopt(socket, SOL_SOCKET, name, &value, &size);
	return value;
}

// See sd_listen_fds(3).
Fd take_passed_socket()
{
	constexpr int first = 3;
	const char *pid = getenv("LISTEN_PID"), *count = getenv("LISTEN_FDS");
	if (!pid || !count || pid != std::to_string(getpid()))
		return {};
	if (std::string_view(count) != "1" || option_of(first, SO_DOMAIN) != AF_UNIX ||
	    option_of(first, SO_TYPE) != SOCK_SEQPACKET || option_of(first, SO_ACCEPTCONN) != 1 ||
	    fcntl(first, F_SETFL, O_NONBLOCK))
		throw std::runtime_error("systemd must pass one ListenSequentialPacket socket");
	return Fd(first);
}

// As a daemon that was killed leaves it.
bool is_abandoned_socket(const std::string &path)
{
	struct stat status {};
	const Fd probe(make_socket());
	return !lstat(path.c_str(), &status) && S_ISSOCK(status.st_mode) &&
	       with_address(connect, probe.get(), path) == ECONNREFUSED;
}

int bind_for_all_users(int socket, const std::string &path)
{
	const mode_t before = umask(0);
	if (path == default_socket)
		mkdir(path.substr(0, path.rfind('/')).c_str(), 0755);
	if (is_abandoned_socket(path))
		unlink(path.c_str());
	umask(0111);
	const int error = with_address(bind, socket, path);
	umask(before);
	return error;
}

} // namespace

ListeningSocket::ListeningSocket(const std::string &path) : fd_(take_passed_socket())
{
	if (fd_)
		return;
	fd_ = Fd(make_socket());
	int error = fd_ ? bind_for_all_users(fd_.get(), path) : errno;
	if (!error && listen(fd_.get(), SOMAXCONN))
		error = errno;
	if (error)
		throw std::system_error(error, std::generic_category(), "cannot listen at " + path);
	own_path_ = path;
}

ListeningSocket::~ListeningSocket()
{
	if (!own_path_.empty())
		unlink(own_path_.c_str());
}

} // namespace vext::notices
