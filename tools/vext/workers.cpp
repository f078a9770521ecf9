// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "workers.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>

#include <array>
#include <climits>

#include "matrix/child.hpp"
#include "text.hpp"
#include "util/fd.hpp"

namespace vext::tool {
namespace {

// A device that hangs in every case would otherwise take hours.
constexpr int most_hangs = 5;

struct Message {
	bool failed = false;
	std::array<char, 4000> text{};
};
static_assert(sizeof(Message) <= PIPE_BUF, "it must arrive whole or not at all");

void send(const Fd &pipe, bool failed, const std::string &text)
{
	Message message{failed};
	text.copy(message.text.data(), message.text.size() - 1);
	if (write(pipe.get(), &message, sizeof(message)) < 0)
		_exit(1);
}

int serve(const Workers::Work &work, size_t first, const std::function<void()> &prepare,
	  const Fd &pipe)
{
	// PR_SET_DUMPABLE would also close /proc/self/pagemap, which the cache needs.
	const rlimit no_core{};
	setrlimit(RLIMIT_CORE, &no_core);
	try {
		if (prepare)
			prepare();
		work(first, [&](const std::string &result) { send(pipe, false, result); });
	} catch (const std::exception &error) {
		send(pipe, true, error.what());
	}
	return 0;
}

bool becomes_readable(const Fd &pipe, std::chrono::milliseconds timeout)
{
	pollfd wanted{pipe.get(), POLLIN, 0};
	return poll(&wanted, 1, static_cast<int>(timeout.count())) > 0;
}

std::string describe_end(int status)
{
	return status > 128 ? "crashed with signal " + std::to_string(status - 128)
			    : "exited with status " + std::to_string(status);
}

} // namespace

std::vector<Answer> Workers::run(size_t count, const Work &work)
{
	// If our parent left it ignored, there would be no status to wait for.
	std::signal(SIGCHLD, SIG_DFL);
	std::vector<Answer> answers;
	while (answers.size() < count && hangs_ < most_hangs) {
		try {
			run_one_child(count, work, answers);
		} catch (const std::runtime_error &error) {
			answers.push_back({true, error.what()}); // no child could be started
		}
	}
	answers.resize(count, {true, "not run, as too many cases have hung"});
	return answers;
}

Answer Workers::run_one(const std::function<std::string()> &work)
{
	return run(1, [&](size_t, const Reply &reply) { reply(work()); }).front();
}

void Workers::run_one_child(size_t count, const Work &work, std::vector<Answer> &answers)
{
	std::array<int, 2> ends{};
	if (pipe2(ends.data(), O_CLOEXEC))
		throw std::runtime_error(with_reason("cannot make a pipe", errno));
	const Fd reading(ends[0]);
	Fd writing(ends[1]);
	matrix::Child child([&] { return serve(work, answers.size(), prepare_, writing); });
	writing = Fd();

	Message message;
	while (answers.size() < count && !message.failed) {
		if (!becomes_readable(reading, timeout_)) {
			child.abandon();
			hangs_++;
			answers.push_back({true,
					   "hung for " + std::to_string(timeout_.count()) + " s",
					   true});
			return;
		}
		if (reading.read(&message, sizeof(message)) != sizeof(message)) {
			answers.push_back({true, describe_end(child.wait()), true});
			return;
		}
		answers.push_back({message.failed, message.text.data()});
	}
}

} // namespace vext::tool
