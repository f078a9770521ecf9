// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Usage: test-preload-generated FIRST_SEED COUNT
//
// Makes up an ordinary verbs program from each seed, runs it in a process of its own, and prints
// all that the program can see. It knows nothing of the cache. generated.sh compares what it prints
// with and without `vext run`, so nothing here may depend on addresses, keys or timing.
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <list>
#include <numeric>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/kernel_files.hpp"

using namespace test;

namespace {

constexpr int highest_fd = 1023;

std::string status_of(pid_t child)
{
	int status = 0;
	REQUIRE(waitpid(child, &status, 0) == child);
	return WIFEXITED(status) ? "exit " + std::to_string(WEXITSTATUS(status))
				 : "signal " + std::to_string(WTERMSIG(status));
}

// But for those of --stats: the file that it counts in, and the socket that has it speak only once.
int count_open_fds()
{
	int count = 0;
	for (int fd = 0; fd <= highest_fd; fd++)
		count += fcntl(fd, F_GETFD) >= 0 && !isfdtype(fd, S_IFSOCK) &&
			 fcntl(fd, F_GET_SEALS) != (F_SEAL_SHRINK | F_SEAL_GROW);
	return count;
}

// One thread's buffers and MRs, and what it has seen.
class Worker {
public:
	// With fork tracking a child loses whole pages, so buffers must not share them with the
	// heap.
	Worker(Device &device, unsigned seed, bool may_use_heap)
		: device_(device), random_(seed), may_use_heap_(may_use_heap)
	{
	}

	size_t pick(size_t count) { return random_() % count; }
	void say(const std::string &line) { said_ += line + "\n"; }
	std::string take_said() { return std::exchange(said_, {}); }

	void step()
	{
		if (blocks_.size() < 2 || (blocks_.size() < 5 && pick(8) == 0))
			return allocate();
		const auto block =
			std::next(blocks_.begin(), static_cast<long>(pick(blocks_.size())));
		switch (pick(12)) {
		case 0:
			return release(block);
		case 1:
			return change(*block);
		case 2:
			return reg(*block);
		case 3:
			send(*block);
			return dereg(*block);
		case 4:
			return change_silently(*block);
		default:
			reg(*block);
			send(*block);
			return dereg(*block);
		}
	}

	void dereg_all()
	{
		for (Block &block : blocks_)
			while (!block.mrs.empty())
				dereg(block);
	}

	void release_all()
	{
		while (!blocks_.empty())
			release(blocks_.begin());
	}

	// Reads every buffer that is not registered, as a child may.
	int checksum() const
	{
		unsigned sum = 0;
		for (const Block &block : blocks_)
			for (size_t offset = 0; block.mrs.empty() && offset < block.length;
			     offset += page)
				sum += static_cast<unsigned char>(block.addr[offset]);
		return static_cast<int>(sum % 100);
	}

private:
	struct Block {
		char *addr;
		size_t length;
		int sharing; // MAP_PRIVATE, MAP_SHARED, or 0 for the heap
		std::vector<ibv_mr *> mrs;
	};

	static char *map(void *at, size_t length, int flags)
	{
		void *addr = mmap(at, length, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
		REQUIRE(addr != MAP_FAILED);
		return static_cast<char *>(addr);
	}

	size_t some_length() { return (pick(4) ? 1 + pick(4) : 40) * page; }

	void allocate()
	{
		const int sharing = std::array{MAP_PRIVATE, MAP_PRIVATE, MAP_SHARED, 0,
					       0}[pick(may_use_heap_ ? 5 : 3)];
		const size_t length = some_length();
		char *addr = sharing ? map(nullptr, length, sharing)
				     : static_cast<char *>(std::calloc(1, length));
		blocks_.push_back({addr, length, sharing, {}});
	}

	void release(std::list<Block>::iterator block)
	{
		while (!block->mrs.empty())
			dereg(*block);
		if (block->sharing)
			say("munmap " + std::to_string(munmap(block->addr, block->length)));
		else
			std::free(block->addr);
		blocks_.erase(block);
	}

	void change(Block &block)
	{
		while (!block.mrs.empty())
			dereg(block);
		const size_t length = some_length(), how = pick(3);
		if (!block.sharing) {
			block.addr = static_cast<char *>(std::realloc(block.addr, length));
			block.length = length;
			std::memset(block.addr, 0, length);
		} else if (how == 0) {
			map(block.addr, block.length, block.sharing | MAP_FIXED);
		} else if (how == 1 || block.sharing == MAP_SHARED) {
			const int advice =
				block.sharing == MAP_SHARED ? MADV_REMOVE : MADV_DONTNEED;
			say("madvise " + std::to_string(madvise(block.addr, block.length, advice)));
		} else if (void *moved = mremap(block.addr, block.length, length, MREMAP_MAYMOVE);
			   moved != MAP_FAILED) {
			block = {static_cast<char *>(moved), length, block.sharing, {}};
		} else {
			say("mremap failed");
		}
	}

	// In ways that userfaultfd raises no event for.
	void change_silently(Block &block)
	{
		constexpr int guard_install = 102, guard_remove = 103;
		while (!block.mrs.empty())
			dereg(block);
		if (block.sharing != MAP_PRIVATE)
			return;
		if (const size_t how = pick(3); how == 0) {
			const int id = shmget(IPC_PRIVATE, block.length, 0600);
			REQUIRE(shmat(id, block.addr, SHM_REMAP) == block.addr &&
				!shmctl(id, IPC_RMID, nullptr));
			block.sharing = MAP_SHARED;
			if (pick(2))
				map(block.addr, block.length,
				    (block.sharing = MAP_PRIVATE) | MAP_FIXED);
		} else if (how == 1) {
			for (const int advice : {guard_install, guard_remove})
				say("guard " +
				    std::to_string(madvise(block.addr, block.length, advice)));
		} else {
			REQUIRE(!mprotect(block.addr, block.length, PROT_READ));
			ibv_mr *mr = device_.reg(block.addr, block.length, local);
			say(mr ? "read-only: error, it was accepted" : "read-only: refused");
			REQUIRE(!mprotect(block.addr, block.length, PROT_READ | PROT_WRITE));
		}
	}

	void reg(Block &block)
	{
		const size_t offset = pick(2) ? 0 : 8 * pick(block.length / 8);
		const size_t length = pick(2) ? block.length - offset : 8;
		const unsigned access = std::array{local, local, 0U, remote_read}[pick(4)];
		// A registration for reading need not follow later writes to pages that were never
		// written.
		for (size_t at = 0; at < block.length; at += page)
			block.addr[at] = static_cast<char>(pick(256));
		block.addr[block.length - 1] = 1;
		ibv_mr *mr = device_.reg(block.addr + offset, length, access);
		if (!mr)
			return say("reg: error " + std::to_string(errno));
		say("reg " + std::to_string(static_cast<char *>(mr->addr) - block.addr) + " " +
		    std::to_string(mr->length));
		block.mrs.push_back(mr);
	}

	void send(Block &block)
	{
		for (const ibv_mr *mr : block.mrs)
			for (const size_t offset : {size_t{0}, mr->length - 8}) {
				char *word = static_cast<char *>(mr->addr) + offset;
				uint64_t sent = random_(), received = 0;
				std::memcpy(word, &sent, sizeof(sent));
				const bool done =
					device_.read(mr->lkey, word, sizeof(sent), &received);
				say(!done	       ? "send: REFUSED"
				    : sent == received ? "send"
						       : "send: STALE");
			}
	}

	void dereg(Block &block)
	{
		if (block.mrs.empty())
			return;
		std::swap(block.mrs[pick(block.mrs.size())], block.mrs.back());
		say("dereg " + std::to_string(device_.dereg(block.mrs.back())));
		block.mrs.pop_back();
	}

	Device &device_;
	std::mt19937 random_;
	const bool may_use_heap_;
	std::list<Block> blocks_;
	std::string said_;
};

// What concerns the whole process: children, threads, descriptors and the way that it ends.
class Program {
public:
	explicit Program(unsigned seed)
		: tracks_forks_(seed % 5 == 0 && ibv_fork_init() == 0), device_(open_verbs()),
		  first_free_fd_(count_open_fds()), main_(*device_, seed, !tracks_forks_)
	{
	}

	[[noreturn]] void run()
	{
		steps(30);
		switch (main_.pick(6)) {
		case 0:
			main_.release_all();
			device_.reset();
			main_.say("descriptors " + std::to_string(count_open_fds()));
			break;
		case 1:
			print();
			std::fflush(stdout);
			kill(getpid(), SIGTERM);
			break;
		case 4:
			print();
			exit_from_a_signal_handler();
		case 2:
			// What this thread prints is flushed only if the process then ends
			// properly.
			std::thread([this, first = pthread_self()] {
				REQUIRE(pthread_join(first, nullptr) == 0);
				has_had_threads_ = true;
				steps(10);
				print();
			}).detach();
			[[fallthrough]];
		case 3:
			print();
			pthread_exit(nullptr);
		}
		print();
		std::exit(3);
	}

private:
	[[noreturn]] void exit_from_a_signal_handler()
	{
		static const Buffer buffer(page);
		static Device &device = *device_;
		static ibv_mr *held = device.reg(buffer.addr(), page, local);
		REQUIRE(!std::atexit(
			[] { std::printf("dereg at exit %d\n", device.dereg(held)); }));
		// The allocator then has these sizes at hand, and needs no lock.
		device.dereg(device.reg(buffer.addr(), page, local));
		std::signal(SIGALRM, [](int) { std::exit(4); }); // NOLINT(bugprone-signal-handler)
		const itimerval soon{{}, {0, 20'000}};
		setitimer(ITIMER_REAL, &soon, nullptr);
		for (;;)
			device.dereg(device.reg(buffer.addr(), page, local));
	}

	// The kernel allows these only to a process with one thread.
	void enter_namespaces()
	{
		if (has_had_threads_)
			return;
		const int mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
		main_.say("unshare " + std::to_string(unshare(CLONE_THREAD)));
		main_.step();
		main_.say("setns " + std::to_string(setns(mounts, CLONE_NEWNS)));
		close(mounts);
	}

	void steps(size_t count)
	{
		while (count--) {
			constexpr std::array others{&Program::make_child,
						    &Program::make_child,
						    &Program::spawn,
						    &Program::run_threads,
						    &Program::close_descriptors,
						    &Program::enter_namespaces,
						    &Program::try_to_free_pd};
			if (main_.pick(5))
				main_.step();
			else
				(this->*others[main_.pick(others.size())])();
		}
	}

	void print()
	{
		for (const int fd : files_)
			main_.say("file " + std::to_string(fd) + " at " +
				  std::to_string(lseek(fd, 0, SEEK_CUR)) + " of " +
				  std::to_string(lseek(fd, 0, SEEK_END)));
		files_.clear();
		std::fputs(main_.take_said().c_str(), stdout);
	}

	void make_child()
	{
		const bool idle = main_.pick(2), uses_verbs = main_.pick(3) == 0;
		const auto seed = static_cast<unsigned>(main_.pick(1000));
		if (idle)
			main_.dereg_all();
		const pid_t child = fork();
		if (child == 0) {
			const int sum = main_.checksum();
			if (!uses_verbs)
				_exit(sum);
			const auto own_device = open_verbs();
			Worker worker(*own_device, seed, !tracks_forks_);
			for (int i = 0; i < 6; i++)
				worker.step();
			// The parent's context keeps nothing of this one's alive.
			worker.release_all();
			_exit(static_cast<int>(std::hash<std::string>()(worker.take_said()) % 100));
		}
		if (idle)
			main_.say("pinned " + std::to_string(kernel::number_after(
						      "/proc/thread-self/status", "VmPin:")));
		main_.say("fork: " + status_of(child));
	}

	void spawn()
	{
		const char *arguments[] = {program_invocation_name, nullptr};
		pid_t child = 0;
		REQUIRE(!posix_spawn(&child, arguments[0], nullptr, nullptr,
				     const_cast<char **>(arguments), environ));
		main_.say("spawn: " + status_of(child));
	}

	void run_threads()
	{
		has_had_threads_ = true;
		std::list<Worker> workers;
		{
			std::vector<std::jthread> threads;
			threads.reserve(2);
			for (int i = 0; i < 2; i++)
				threads.emplace_back(
					[&worker = workers.emplace_back(*device_, main_.pick(1000),
									!tracks_forks_)] {
						for (int steps = 0; steps < 8; steps++)
							worker.step();
						worker.release_all();
					});
		}
		for (Worker &worker : workers)
			main_.say("thread:\n" + worker.take_said());
	}

	// As a daemon does, and then opens files: where they fall, or at numbers of its choice.
	void close_descriptors()
	{
		print();
		closefrom(first_free_fd_);
		const int lowest = main_.pick(2) ? 0 : (highest_fd + 1) / 2;
		for (int i = 0; i < 12; i++) {
			const int file = memfd_create("data", 0);
			REQUIRE(pwrite(file, "the program's own data", 22, 0) == 22);
			files_.push_back(fcntl(file, F_DUPFD_CLOEXEC, lowest));
			close(file);
		}
	}

	// It has a queue pair, so this always fails.
	void try_to_free_pd()
	{
		main_.say("dealloc_pd " + std::to_string(ibv_dealloc_pd(device_->pd())));
	}

	const bool tracks_forks_;
	std::unique_ptr<Device> device_;
	const int first_free_fd_;
	Worker main_;
	std::vector<int> files_;
	bool has_had_threads_ = false; // a joined thread lingers for a moment
};

} // namespace

int main(int argc, char **argv)
{
	// As a spawned program, it tells what it has inherited.
	if (argc != 3)
		return count_open_fds();

	const auto first = static_cast<unsigned>(std::stoul(argv[1]));
	for (unsigned seed = first; seed < first + std::stoul(argv[2]); seed++) {
		std::printf("program %u\n", seed);
		std::fflush(stdout);
		const pid_t child = fork();
		if (child == 0) {
			closefrom(3);
			(new Program(seed))->run();
		}
		std::printf("ended: %s\n", status_of(child).c_str());
	}
}
