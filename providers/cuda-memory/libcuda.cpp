// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Every miss asks for libcuda, also in programs that never load it, and nothing announces a dlopen.
// Looking takes a lock of the dynamic linker's, so "not loaded" is believed for a millisecond. To
// load the driver, start it and make a context takes far longer than that. If GPU memory did appear
// so soon, the cache would treat it as it does without this source, and not keep it.
#include "libcuda.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <climits>
#include <new>
#include <string_view>
#include <thread>

#include <infiniband/verbs_ext_driver.h>

#include "util/thread.hpp"

namespace vext::cuda {
namespace {

using Clock = std::chrono::steady_clock;
using Path = std::array<char, PATH_MAX>;

constexpr std::chrono::milliseconds absence_lasts{1};

// Threads that race each look.
constinit std::atomic<const Libcuda *> found{nullptr};
constinit std::atomic<Clock::time_point> next_look{Clock::time_point::min()};

int copy_path_of_libcuda(dl_phdr_info *object, size_t, void *result)
{
	const std::string_view path = object->dlpi_name ? object->dlpi_name : "";
	if (!path.substr(path.rfind('/') + 1).starts_with("libcuda.so") || path.size() >= PATH_MAX)
		return 0;
	path.copy(static_cast<Path *>(result)->data(), path.size());
	return 1;
}

template <typename Function> bool bind(Function &function, void *library, const char *name)
{
	function = reinterpret_cast<Function>(dlsym(library, name));
	if (!function)
		dlerror(); // or the program would find our error
	return function != nullptr;
}

bool bind_all(Libcuda &cuda, void *library)
{
	bind(cuda.get_handle_for_range, library, "cuMemGetHandleForAddressRange");
	return bind(cuda.pointer_get_attributes, library, "cuPointerGetAttributes") &&
	       bind(cuda.device_get, library, "cuDeviceGet") &&
	       bind(cuda.device_get_attribute, library, "cuDeviceGetAttribute") &&
	       bind(cuda.push_context, library, "cuCtxPushCurrent_v2") &&
	       bind(cuda.pop_context, library, "cuCtxPopCurrent_v2");
}

// dl_iterate_phdr holds a lock that glibc does not reset in a child, whose next dlopen would hang.
// So no search starts during a fork, and a fork waits for those that are running.
constinit std::atomic<unsigned> searches{0}, forks{0};

// Not for ever: one side may hold a lock that the other wants.
void await_none(const std::atomic<unsigned> &running)
{
	for (int pauses = 0; running && pauses < 10000; pauses++)
		std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void before_fork()
{
	forks++;
	await_none(searches);
}

[[gnu::constructor]] void hook_fork()
{
	pthread_atfork(
		before_fork, [] { forks--; }, [] { searches = forks = 0; });
}

bool search(Path &path)
{
	searches++;
	for (int tries = 0; forks && tries < 2; tries++) {
		searches--;
		await_none(forks);
		searches++;
	}
	const bool is_loaded = dl_iterate_phdr(copy_path_of_libcuda, &path);
	searches--;
	return is_loaded;
}

[[gnu::noinline]] void look()
{
	const NoCancel no_cancel;
	Path path{};
	if (!search(path))
		return;
	void *library = dlopen(path.data(), RTLD_LAZY | RTLD_NOLOAD);
	if (!library)
		return;

	Libcuda calls{};
	const Libcuda *ours =
		bind_all(calls, library) ? new (std::nothrow) Libcuda(calls) : nullptr;
	const Libcuda *none = nullptr;
	if (ours && found.compare_exchange_strong(none, ours)) {
		// The dlopen pairs with nothing: the cache's thread may call the library at any
		// time, and one that was loaded again would count its ids from the start.
		ibv_ext_log(IBV_EXT_LOG_INFO, "cuda-memory: using %s", path.data());
		return;
	}
	delete ours;
	dlclose(library);
}

} // namespace

const Libcuda *loaded_libcuda()
{
	if (const Libcuda *cuda = found.load(std::memory_order_acquire))
		return cuda;
	const Clock::time_point now = Clock::now();
	if (now >= next_look.load()) {
		look();
		next_look.store(now + absence_lasts);
	}
	return found.load(std::memory_order_acquire);
}

} // namespace vext::cuda
