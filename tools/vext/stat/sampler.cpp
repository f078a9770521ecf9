// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The reader's side of the protocol in vext_mr_cache_stat.h.
#include "sampler.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>
#include <atomic>
#include <set>
#include <thread>

#include <infiniband/vext_mr_cache_stat.h>

#include "tools/vext/command.hpp"
#include "tools/vext/text.hpp"

namespace vext::tool {
namespace {

using namespace std::chrono_literals;

// Other errors come from a descriptor that was closed or replaced as we looked.
void fail_if_ours(Error error)
{
	if (error.code == EMFILE || error.code == ENFILE || error.code == ENOMEM)
		throw Failure(exit_problem, with_reason("cannot open a cache's files", error.code));
}

struct Identity {
	dev_t file_system = 0;
	uint64_t inode = 0;
	mode_t mode = 0;

	// Asks no file system's server, which might never answer.
	static Identity of(const Fd &fd)
	{
		struct statx status {};
		if (statx(fd.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
			  STATX_TYPE | STATX_MODE | STATX_INO, &status))
			return {};
		return {makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino,
			status.stx_mode};
	}
};

// All memfds are in one hidden file system, and all anonymous pipes in another.
struct FileSystems {
	dev_t memfds, pipes;

	static const FileSystems &get()
	{
		static const FileSystems known = [] {
			std::array<int, 2> ends{};
			const Fd memfd(memfd_create("vext", MFD_CLOEXEC));
			if (!memfd || pipe2(ends.data(), O_CLOEXEC))
				throw Failure(exit_problem,
					      with_reason("cannot make a memfd and a pipe", errno));
			const Fd in(ends[0]), out(ends[1]);
			return FileSystems{Identity::of(memfd).file_system,
					   Identity::of(in).file_system};
		}();
		return known;
	}
};

// Opens a descriptor of the process if accept likes the file. Opening a device or a named pipe
// has effects of its own, so the file is pinned and judged first.
template <typename Accept>
Fd open_if(const Process &process, const std::string &descriptor, int mode, Accept &&accept)
{
	auto located = process.locate(descriptor);
	fail_if_ours(located.error());
	if (!located || !accept(Identity::of(*located)))
		return {};
	const std::string path = "/proc/self/fd/" + std::to_string(located->get());
	auto opened = Fd::from(open(path.c_str(), mode | O_NONBLOCK | O_CLOEXEC));
	fail_if_ours(opened.error());
	return std::move(*opened);
}

template <size_t size> std::string bounded(const char (&text)[size])
{
	return {text, strnlen(text, size)};
}

// One question to one cache. The file is read, not mapped, so that it cannot raise SIGBUS.
class Question {
public:
	Question(Fd file, uint64_t inode) : file_(std::move(file)) { sample.inode = inode; }

	bool belongs_to(const Process &process) const
	{
		struct flock lock {};
		lock.l_type = F_RDLCK;
		return !fcntl(file_.get(), F_GETLK, &lock) && lock.l_type == F_WRLCK &&
		       lock.l_pid == process.pid();
	}

	void ask(const Process &process)
	{
		vext_mr_stat_file head{};
		if (!read(head, 0) || head.magic != VEXT_MR_STAT_MAGIC)
			return give_up("it is not a statistics file");
		if (head.version != VEXT_MR_STAT_VERSION)
			return give_up("its format is version " + std::to_string(head.version) +
				       ", and this vext reads " +
				       std::to_string(VEXT_MR_STAT_VERSION));
		if (head.size < sizeof(head))
			return give_up("it is too short");
		sample.id = head.id;
		sample.name = bounded(head.name);
		sample.device = bounded(head.device);
		asked_at_ = head.sequence;

		// Only a pipe's owner can give it that mode, so a process cannot make us write to
		// someone else's. As a reader too, we cannot get SIGPIPE.
		const Fd doorbell = open_if(
			process, std::to_string(head.doorbell_fd), O_RDWR, [&](Identity pipe) {
				return pipe.file_system == FileSystems::get().pipes &&
				       pipe.inode == head.doorbell_inode &&
				       pipe.mode == (S_IFIFO | VEXT_MR_STAT_DOORBELL_MODE);
			});
		// A full pipe has been rung already.
		if (!doorbell || (write(doorbell.get(), "?", 1) < 0 && errno != EAGAIN))
			give_up("its doorbell is missing");
	}

	// Whether there is no more to wait for.
	bool poll()
	{
		if (sample.state != Sample::State::no_answer)
			return true;
		// A round that was under way when we asked may hold older counts.
		const uint64_t enough = 2 + asked_at_ % 2;
		uint64_t before = 0, after = 0;
		vext_mr_cache_stats stats{};
		if (!read(before, offsetof(vext_mr_stat_file, sequence)) || before % 2 ||
		    before - asked_at_ < enough ||
		    !read(stats, offsetof(vext_mr_stat_file, stats)) ||
		    !read(after, offsetof(vext_mr_stat_file, sequence)) || after != before)
			return false;
		sample.stats = stats;
		sample.state = Sample::State::answered;
		return true;
	}

	Sample sample;

private:
	template <typename T> bool read(T &value, off_t offset) const
	{
		const bool whole =
			pread(file_.get(), &value, sizeof(value), offset) == sizeof(value);
		// Keeps our reads in order. Pairs with the publisher's updates of the sequence.
		std::atomic_thread_fence(std::memory_order_acquire);
		return whole;
	}

	void give_up(std::string why)
	{
		sample.state = Sample::State::unreadable;
		sample.problem = std::move(why);
	}

	Fd file_;
	uint64_t asked_at_ = 0;
};

std::vector<Question> ask_through_one_thread(Process &process)
{
	std::vector<Question> questions;
	std::set<uint64_t> inodes;
	for (const std::string &descriptor :
	     process.find_descriptors("/memfd:" VEXT_MR_STAT_NAME " (deleted)")) {
		uint64_t inode = 0;
		Fd file = open_if(process, descriptor, O_RDONLY, [&](Identity memfd) {
			inode = memfd.inode;
			return memfd.file_system == FileSystems::get().memfds &&
			       S_ISREG(memfd.mode) && inodes.insert(inode).second;
		});
		Question question(std::move(file), inode);
		if (question.belongs_to(process))
			questions.emplace_back(std::move(question)).ask(process);
	}
	return questions;
}

// None if the process has ended, or its threads end faster than we can look through them.
std::vector<Question> ask_all(Process &process)
{
	for (int tries = 0; tries < 16; tries++)
		if (auto questions = ask_through_one_thread(process); !process.thread_has_ended())
			return questions;
	return {};
}

} // namespace

std::vector<Sample> sample_caches(Process &process, std::chrono::nanoseconds patience)
{
	// Under a tracer a process is stopped often, but briefly.
	constexpr auto patience_while_stopped = 200ms;

	std::vector<Question> questions = ask_all(process);
	const auto start = std::chrono::steady_clock::now();
	bool stopped = true;
	for (;; std::this_thread::sleep_for(4ms)) {
		const auto waited = std::chrono::steady_clock::now() - start;
		bool waiting = false;
		for (Question &question : questions)
			waiting |= !question.poll() && question.belongs_to(process);
		const bool stopped_now = waiting && process.state() == Process::State::stopped;
		stopped &= stopped_now;
		if (!waiting || waited >= patience ||
		    (stopped && waited >= patience_while_stopped)) {
			stopped = stopped_now;
			break;
		}
	}

	std::vector<Sample> samples;
	for (Question &question : questions) {
		if (question.sample.state != Sample::State::answered &&
		    !question.belongs_to(process))
			continue; // closed meanwhile
		if (question.sample.state == Sample::State::no_answer && stopped)
			question.sample.state = Sample::State::stopped;
		samples.push_back(std::move(question.sample));
	}
	std::stable_sort(samples.begin(), samples.end(),
			 [](const Sample &a, const Sample &b) { return a.id < b.id; });
	return samples;
}

std::vector<AdapterSample> sample_adapters(Process &process)
{
	std::vector<AdapterSample> samples;
	for (const std::string &descriptor : process.find_descriptors(
		     std::string("/memfd:") + adapter::figures_file + " (deleted)")) {
		const Fd file = open_if(process, descriptor, O_RDONLY, [](Identity memfd) {
			return memfd.file_system == FileSystems::get().memfds &&
			       S_ISREG(memfd.mode);
		});
		adapter::Figures figures{};
		if (pread(file.get(), &figures, sizeof(figures), 0) != sizeof(figures))
			continue;
		for (const auto stack : {adapter::Stack::ucx, adapter::Stack::libfabric})
			if (const auto i = static_cast<size_t>(stack);
			    figures[i].state != adapter::StackFigures::unused)
				samples.push_back({adapter::stack_names[i], figures[i]});
		break;
	}
	return samples;
}

} // namespace vext::tool
