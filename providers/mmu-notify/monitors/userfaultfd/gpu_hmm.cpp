// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "gpu_hmm.hpp"

#include <sys/inotify.h>

#include "settings/settings.hpp"
#include "util/explain.hpp"
#include "util/file.hpp"
#include "util/objects.hpp"
#include "util/tasks.hpp"

namespace vext::mmu {
namespace {

using namespace std::chrono_literals;

constexpr const char *device = "/dev/nvidia-uvm";

// Empty if there is no such file.
Result<std::string> read_if_present(const char *path)
{
	auto text = read_file(path);
	if (!text && text.error().code == ENOENT)
		return std::string();
	return text;
}

Result<bool> machine_has_hmm()
{
	// HMM is in nvidia_uvm, which may not be loaded until the first program uses CUDA.
	auto disabled = read_if_present("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm");
	if (!disabled)
		return disabled.error();
	if (disabled->starts_with('Y'))
		return false;

	// Only the open kernel modules have it.
	auto version = read_if_present("/proc/driver/nvidia/version");
	if (!version)
		return version.error();
	if (version->empty())
		return !disabled->empty();
	return version->find("Open Kernel Module") != std::string::npos;
}

// The driver's parameter can say yes where HMM is off, as with confidential computing or on Grace.
// Empty while CUDA has not started.
std::optional<bool> cuda_has_hmm()
{
	constexpr int pageable_memory_access = 88, uses_host_page_tables = 100;
	const ObjectHandle cuda = open_if_loaded("libcuda.so.1");
	const auto find = [&](const char *name) {
		return cuda ? dlsym(cuda.get(), name) : nullptr;
	};
	const auto get = reinterpret_cast<int (*)(int *, int)>(find("cuDeviceGet"));
	const auto ask = reinterpret_cast<int (*)(int *, int, int)>(find("cuDeviceGetAttribute"));
	dlerror(); // or the program would find our error
	std::optional<bool> any;
	for (int ordinal = 0, gpu = 0; get && ask && !get(&gpu, ordinal); ordinal++) {
		int pageable = 1, by_host = 0;
		if (ask(&pageable, pageable_memory_access, gpu) ||
		    ask(&by_host, uses_host_page_tables, gpu))
			return {};
		any = any.value_or(false) || (pageable && !by_host);
	}
	return any;
}

} // namespace

int GpuHmm::examine_machine()
{
	auto has_hmm = settings::ignore_hmm.is_on() ? false : machine_has_hmm();
	if (!has_hmm)
		return explain(has_hmm.error(), "cannot tell whether NVIDIA's HMM is on "
						"(VEXT_IGNORE_HMM=1 skips the check)")
			.code;
	machine_has_it_ = *has_hmm;
	return 0;
}

// The node may not be made until a program first uses CUDA.
int GpuHmm::start_listening()
{
	if (!machine_has_it_)
		return 0;
	inotify_ = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (inotify_ < 0 || inotify_add_watch(inotify_, "/dev", IN_CREATE) < 0 ||
	    (inotify_add_watch(inotify_, device, IN_OPEN) < 0 && errno != ENOENT))
		return EBUSY; // and not EMFILE, which would be taken for a shortage that passes
	note_open();
	return 0;
}

void GpuHmm::note_open()
{
	alignas(inotify_event) std::array<char, 4096> events;
	syscall(SYS_read, inotify_, events.data(), events.size());
	inotify_add_watch(inotify_, device, IN_OPEN);
	next_look_ = {};
	pause_ = 1ms;
}

// The event may be of any process. It also comes before the opener has its descriptor, so we look
// again, less and less often.
bool GpuHmm::has_begun(const std::function<void()> &read_events)
{
	if (next_look_ == Time::max() || next_look_ > Time::clock::now())
		return false;
	pause_ *= 4;
	next_look_ = pause_ > 2s ? Time::max() : Time::clock::now() + pause_;
	if (!may_have_open(device, read_events))
		return false;
	syscall(SYS_close, std::exchange(inotify_, -1));
	next_look_ = Time::max();
	state_ = State::letting_go;
	return true;
}

bool GpuHmm::reconsider()
{
	const KeepErrno keep_errno;
	if (state_ == State::in_use)
		if (const auto has_hmm = cuda_has_hmm())
			state_ = *has_hmm ? State::in_use_with_hmm : State::harmless;
	return !forbids_following();
}

} // namespace vext::mmu
