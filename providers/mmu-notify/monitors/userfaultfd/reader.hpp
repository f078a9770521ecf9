// The thread that reads the userfaultfd's events, as whoever unmaps sleeps until then. It marks the
// generation busy before each read, so an event that the gate no longer sees is one that the
// generation shows.
//
// It has a descriptor table of its own. Whatever the program closes, the mappings stay followed
// until it has fired every watch. It uses no descriptor of the program's table, so it cannot log.
// It never calls the allocator, and never maps or unmaps.
#pragma once

#include <span>

#include "followed_mappings.hpp"
#include "mapping_counter.hpp"
#include "priority.hpp"
#include "self_test.hpp"
#include "util/background_thread.hpp"

namespace vext::mmu {

class Reader {
public:
	// It sets lost when it stops.
	Reader(KeptFd &uffd, Watches &watches, FollowedMappings &followed, std::atomic<bool> &lost)
		: programs_uffd_(uffd), watches_(watches), followed_(followed), lost_(lost)
	{
	}

	// The public calls are for other threads, without the monitor's lock.

	// 0, or an errno value with a reason for ibv_ext_last_error().
	int start();
	// By its return every watch has fired. It can be called again.
	void stop();

	// Times an event.
	void sample_delay();

	// As the reader's folder in /proc shows them.
	ProcMaps maps() const
	{
		return {thread_in_proc_, programs_maps_.get(), followed_.executable};
	}
	int unchecked_maps_fd() const { return programs_maps_.unchecked(); }

	MappingCounter counter;
	ReaderLink link;
	Priority priority;

private:
	void run();
	int prepare();
	void serve();
	bool is_quiet();
	Time do_chores();
	size_t count_mappings();
	ProcMaps own_maps() const { return {thread_in_proc_, maps_fd_, followed_.executable}; }
	void give_way_to_gpu();
	void let_go_of_everything();
	void read_batch();
	template <typename Change> void publish(Change &&change);
	void mark_dropped_discards();
	void ring_bells();
	std::span<uffd_msg> read_events(std::span<uffd_msg> room);
	bool drop_event();
	void drop_event_or_pause();

	KeptFd &programs_uffd_;
	Watches &watches_;
	FollowedMappings &followed_;
	std::atomic<bool> &lost_;
	SelfTest self_test_;

	// These are set by the time that the thread is ready.
	Event ready_;
	int start_error_ = 0;
	const char *start_failure_ = "";
	int thread_in_proc_ = 0;
	KeptFd programs_maps_;

	// The thread's own.
	Userfaultfd uffd_{-1};
	int maps_fd_ = -1;
	Marks dropped_discards_;
	bool stopped_ = false;
	bool deaf_ = false; // events cannot be read

	Mutex stop_lock_;
	bool running_ = false; // guarded by stop_lock_
	std::atomic<bool> stop_wanted_{false};
	std::optional<BackgroundThread> thread_;
};

} // namespace vext::mmu
