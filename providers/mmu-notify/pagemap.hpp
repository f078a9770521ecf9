// This process's frame numbers. The kernel shows them to whoever had CAP_SYS_ADMIN when the file
// was opened, so the descriptor is itself a privilege.
#pragma once

#include <linux/capability.h>

#include <mutex>

#include "util/per_process.hpp"
#include "util/range.hpp"
#include "util/tasks.hpp"

namespace vext::mmu {

// Thread safe. Open and close it with signals deferred.
class Pagemap {
public:
	Pagemap() = default;
	Pagemap(const Pagemap &) = delete;
	~Pagemap() { close(); }

	// The parts of an entry.
	static constexpr uint64_t present = 1ULL << 63, of_file = 1ULL << 61,
				  exclusive = 1ULL << 56, frame = (1ULL << 55) - 1;

	// For all of an entry but its frame. 0 or an errno value.
	int open_for_flags()
	{
		if (hook_error_)
			return hook_error_;
		const std::lock_guard guard(no_fork_.lock);
		auto file = KeptFd::open_for_reading("/proc/thread-self/pagemap");
		if (file)
			file_ = std::move(*file);
		return file.error().code;
	}

	// 0, or an errno value: EPERM if the numbers are hidden.
	int open()
	{
		if (const int error =
			    has_capability(CAP_SYS_ADMIN) == true ? open_for_flags() : EPERM)
			return error;
		// A capability in another user namespace than the first does not count.
		uint64_t entry = 0;
		return read(Range::of(&entry, 1).pages(), &entry) && entry & frame ? 0 : EPERM;
	}

	// One entry for each page. The number is not checked, as that would cost a hit two more
	// system calls: what another file holds will not pass for our frames.
	bool read(Range pages, uint64_t *entries) const
	{
		const size_t bytes = pages.length() / page_size() * sizeof(*entries);
		const auto offset =
			static_cast<off_t>(pages.start / page_size() * sizeof(*entries));
		return syscall(SYS_pread64, file_.unchecked(), entries, bytes, offset) ==
		       static_cast<long>(bytes);
	}

	// Closes it if the process has dropped the capability. That belongs to a thread, so we ask
	// about this one, the main one, and the one that opened it. False if it is closed.
	bool is_still_allowed()
	{
		for (const pid_t thread : {0, getpid(), opener_})
			if (has_capability(CAP_SYS_ADMIN, thread) == false)
				close();
		return file_.get() >= 0;
	}

private:
	// A fork in the middle of opening or closing would leave its child a descriptor that
	// CloseInChild does not know.
	struct NoFork {
		std::mutex lock;
		std::atomic<pthread_t> forking{};
	};
	static void before_fork()
	{
		if (NoFork *no_fork = PerProcess<NoFork>::peek()) {
			no_fork->lock.lock();
			no_fork->forking = pthread_self();
		}
	}
	static void after_fork()
	{
		NoFork *no_fork = PerProcess<NoFork>::peek();
		if (pthread_t self = pthread_self();
		    no_fork && no_fork->forking.compare_exchange_strong(self, {}))
			no_fork->lock.unlock();
	}
	static inline const int hook_error_ = pthread_atfork(before_fork, after_fork, nullptr);

	void close()
	{
		const std::lock_guard guard(no_fork_.lock);
		file_.close();
	}

	NoFork &no_fork_ = PerProcess<NoFork>::get();
	KeptFd file_;
	const pid_t opener_ = static_cast<pid_t>(syscall(SYS_gettid));
};

} // namespace vext::mmu
