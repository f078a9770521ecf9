// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "stats_line.hpp"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <cinttypes>
#include <cstdio>

#include "settings/launcher.hpp"
#include "util/printable.hpp"
#include "util/thread.hpp"

namespace vext::adapter {
namespace {

std::string quoted(std::string_view text)
{
	std::string printable, result = "\"";
	copy_printable(text, std::back_inserter(printable));
	for (const char c : printable)
		result += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
	return result + '"';
}

} // namespace

StatsLine::StatsLine(std::string path) : path_(std::move(path))
{
	// More than format() needs with every count at its largest.
	constexpr size_t room = 640;
	utsname system{};
	uname(&system);
	const auto rank = settings::own_rank();
	line_ = "{\"host\":" + quoted(system.nodename) +
		",\"rank\":" + (rank ? std::to_string(*rank) : "null") +
		",\"pid\":" + std::to_string(getpid()) +
		",\"program\":" + quoted(program_invocation_short_name);
	head_ = line_.size();
	line_.resize(head_ + room);
}

void StatsLine::update(const Figures &figures)
{
	if (Clock::now() >= next_update_.load(std::memory_order_relaxed))
		write(figures, false);
}

void StatsLine::finish(const Figures &figures)
{
	write(figures, true);
}

void StatsLine::write(const Figures &figures, bool is_final)
{
	using namespace std::chrono_literals;
	const KeepErrno keep_errno;
	const NoCancel no_cancel;
	const DeferSignals defer_signals;
	const std::lock_guard guard(lock_);
	if (is_closed_)
		return;
	const Clock::time_point start = Clock::now();
	format(figures, is_final);
	int error = file_.unchecked() < 0 ? open() : 0;
	// What cannot be rewritten, such as a pipe, gets only the last line.
	if (!error && (is_regular_ || is_final))
		error = store();
	is_closed_ = error || is_final;
	if (error)
		dprintf(STDERR_FILENO, "vext: pid %d: cannot write the file of --stats-file: %s\n",
			getpid(), strerror(error));
	// Writes get a hundredth of the time, of which they may save up ten seconds' worth.
	next_update_ = is_closed_ ? Clock::time_point::max()
				  : std::max(next_update_.load(), start - 10s) +
					    100 * (Clock::now() - start);
}

void StatsLine::format(const Figures &figures, bool is_final)
{
	char *next = line_.data() + head_, *const end = &line_.back();
	for (size_t i = 0; i < figures.size(); i++) {
		const StackFigures &stack = figures[i];
		const auto state = __atomic_load_n(&stack.state, __ATOMIC_ACQUIRE);
		if (state == StackFigures::unused)
			continue;
		next += std::snprintf(next, end - next, ",\"%s\":{\"cache\":\"%s\"",
				      stack_names[i].key, state == StackFigures::on ? "on" : "off");
		if (stack.major)
			next += std::snprintf(next, end - next, ",\"version\":\"%u.%u\"",
					      stack.major, stack.minor);
		for (size_t j = 0; j < stack.counts.size(); j++)
			next += std::snprintf(next, end - next, ",\"%s\":%" PRIu64,
					      stack_names[i].figures[j],
					      __atomic_load_n(&stack.counts[j], __ATOMIC_RELAXED));
		*next++ = '}';
	}
	next += std::snprintf(next, end - next, ",\"final\":%s}", is_final ? "true" : "false");
	std::fill(next, end, ' ');
	*end = '\n';
}

int StatsLine::open()
{
	auto file = KeptFd::from(
		::open(path_.c_str(),
		       O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666));
	struct stat status {};
	if (!file || fstat(file->get(), &status))
		return errno;
	file_ = std::move(*file);
	is_regular_ = S_ISREG(status.st_mode);
	place_ = -1;
	// Writing past this limit would raise SIGXFSZ.
	rlimit limit{};
	getrlimit(RLIMIT_FSIZE, &limit);
	return is_regular_ && status.st_size + line_.size() > limit.rlim_cur ? EFBIG : 0;
}

int StatsLine::store()
{
	const int fd = file_.get();
	const auto length = static_cast<ssize_t>(line_.size());
	// On NFS, only a lock keeps the nodes from writing over each other. Its holder may be
	// stopped, so the wait is short.
	struct flock lock {};
	lock.l_type = F_WRLCK;
	for (int tries = 0; tries < 1000 && fcntl(fd, F_OFD_SETLK, &lock) && errno == EAGAIN;
	     tries++)
		usleep(100);
	errno = ENOSPC; // for a short write
	const bool written = (place_ < 0 ? ::write(fd, line_.data(), length)
					 : pwrite(fd, line_.data(), length, place_)) == length;
	const int error = written ? 0 : errno;
	if (place_ < 0) {
		place_ = lseek(fd, 0, SEEK_CUR) - length;
		fcntl(fd, F_SETFL, 0); // or pwrite would append too
	}
	lock.l_type = F_UNLCK;
	fcntl(fd, F_OFD_SETLK, &lock);
	return error;
}

} // namespace vext::adapter
