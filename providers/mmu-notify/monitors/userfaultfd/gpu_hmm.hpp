// With heterogeneous memory management (HMM), an NVIDIA GPU can use any of the program's memory.
// But the driver refuses it every mapping that a userfaultfd has registered.
//
// A process cannot be affected until it opens /dev/nvidia-uvm. inotify tells of that, and we let go
// of every mapping in far less time than CUDA takes to start.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>

#include "mapping_table.hpp"

namespace vext::mmu {

class GpuHmm {
public:
	// First, on any thread. 0, or an errno value with a reason for ibv_ext_last_error().
	int examine_machine();

	// These are the reader's.

	// 0 or an errno value.
	int start_listening();
	int fd() const { return inotify_; }
	// Call it when the descriptor is readable.
	void note_open();
	// When has_begun() next has something to look at.
	Time next_look() const { return next_look_; }
	// True once, when the process is found to use the GPU. Call has_let_go() after that.
	bool has_begun(const std::function<void()> &read_events = {});
	void has_let_go() { state_ = State::in_use; }

	// These are for any thread.

	bool forbids_following() const { return state_ != State::harmless; }
	// Asks CUDA, if the process uses the GPU. True if it may follow again, as HMM is off.
	bool reconsider();

private:
	enum class State {
		harmless,
		letting_go,
		in_use,
		in_use_with_hmm
	};

	bool machine_has_it_ = false;
	std::atomic<State> state_{State::harmless};
	int inotify_ = -1; // in the reader's table
	Time next_look_ = Time::max();
	std::chrono::milliseconds pause_{};
};

} // namespace vext::mmu
