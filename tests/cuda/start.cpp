// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The source follows the program: it loads nothing, starts nothing, and is off until it is asked
// for. Each case has a child of its own, and this process never touches CUDA or the library.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>

#include "gpu_cache.hpp"

using namespace test;

namespace {

// A miss and a hit, where a monitor runs. It must not count as device memory.
void use_host_memory(GpuCache &cache)
{
	void *memory =
		mmap(nullptr, chunk, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(memory != MAP_FAILED);
	const uint64_t hits = cache.stats().hits;
	cache.use_host(memory, chunk);
	cache.use_host(memory, chunk);
	const vext_mr_cache_stats stats = cache.stats();
	REQUIRE(stats.hits == hits + (stats.monitor != VEXT_MONITOR_NONE));
	REQUIRE(!stats.bypasses_by_reason[VEXT_MR_BYPASS_DEVICE_MEMORY]);
	munmap(memory, chunk);
}

bool caches_gpu_memory(GpuCache &cache)
{
	const OnGpu on_gpu;
	const GpuBuffer buffer(chunk);
	const uint64_t hits = cache.stats().hits;
	REQUIRE(cache.is_fresh(buffer.at(), chunk));
	REQUIRE(cache.is_fresh(buffer.at(), chunk));
	return cache.stats().hits > hits;
}

int identify(void *address)
{
	static const vext_mr_source &source = cuda_source();
	vext_mr_extent extent{.size = sizeof(extent)};
	return source.identify(source.arg, address, &extent);
}

} // namespace

// A sanitizer has its own of these, and calls it before ours could run.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
static thread_local unsigned linker_walks;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int dl_iterate_phdr(int (*visit)(dl_phdr_info *, size_t, void *), void *arg)
{
	static const auto next =
		reinterpret_cast<decltype(&dl_iterate_phdr)>(dlsym(RTLD_NEXT, "dl_iterate_phdr"));
	linker_walks++;
	return next(visit, arg);
}

TEST(misses_ask_the_dynamic_linker_once_a_millisecond_and_not_once_it_has_libcuda)
{
	in_child([] {
		int host = 0;
		const auto walks_in_many_misses = [&] {
			linker_walks = 0;
			for (int miss = 0; miss < 100000; miss++)
				REQUIRE(identify(&host) == ENOENT);
			return linker_walks;
		};
		cuda_source();
		const auto start = std::chrono::steady_clock::now();
		const unsigned walks = walks_in_many_misses();
		const auto taken = std::chrono::steady_clock::now() - start;
		// One is the look-up of the source, and one the first miss.
		REQUIRE(walks >= 1 && walks <= 2 + taken / std::chrono::milliseconds(1));

		start_cuda();
		REQUIRE(identify(&host) == ENOENT);
		REQUIRE(walks_in_many_misses() == 0);
	});
}
#endif

TEST(libcuda_is_never_loaded_but_may_come_later)
{
	in_child([] {
		GpuCache cache;
		use_host_memory(cache);
		REQUIRE(!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));
		REQUIRE(caches_gpu_memory(cache));
	});
}

TEST(cuda_is_not_started_and_no_context_is_made)
{
	in_child([] {
		CUdevice device = 0;
		REQUIRE(CU(cuDeviceGet)(&device, 0) == CUDA_ERROR_NOT_INITIALIZED);
		GpuCache cache;
		use_host_memory(cache);
		REQUIRE(CU(cuDeviceGet)(&device, 0) == CUDA_ERROR_NOT_INITIALIZED);

		start_cuda();
		use_host_memory(cache);
		unsigned flags = 0;
		int active = 1;
		REQUIRE(!CU(cuDeviceGet)(&device, 0));
		REQUIRE(!CU(cuDevicePrimaryCtxGetState)(device, &flags, &active));
		REQUIRE(!active && !current_context());
		REQUIRE(caches_gpu_memory(cache));
	});
}

TEST(it_is_off_until_the_variable_names_it)
{
	for (const bool named : {false, true})
		in_child([named] {
			setenv("VEXT_MR_CACHE_SOURCES", named ? VEXT_CUDA_MEMORY_OPS : "", 1);
			GpuCache cache(GpuCache::Source::not_added);
			REQUIRE(caches_gpu_memory(cache) == named);
		});
}

TEST(nothing_survives_a_reset_of_the_gpu)
{
	in_child([] {
		GpuCache cache;
		for (int round = 0; round < 2; round++) {
			{
				const OnGpu on_gpu;
				CUdeviceptr address = 0;
				REQUIRE(!CU(cuMemAlloc)(&address, chunk));
				fill(address, chunk);
				REQUIRE(cache.is_fresh(address, chunk));
			}
			REQUIRE(!CU(cuDevicePrimaryCtxReset)(0));
		}
		REQUIRE(cache.stats().misses == 2);
	});
}

TEST(the_log_gives_each_reason_once)
{
	const int log = memfd_create("log", 0);
	in_child([log] {
		setenv("VEXT_LOG", "info", 1);
		const OnGpu on_gpu;
		CUdeviceptr managed = 0, pooled = 0;
		REQUIRE(!CU(cuMemAllocManaged)(&managed, chunk, CU_MEM_ATTACH_GLOBAL));
		REQUIRE(!CU(cuMemAllocAsync)(&pooled, chunk, nullptr));
		REQUIRE(!CU(cuCtxSynchronize)());
		dup2(log, STDERR_FILENO);
		for (const CUdeviceptr address : {managed, pooled, managed, pooled})
			identify(pointer(address));
	});
	std::string text(1 << 16, '\0');
	assert_true(pread(log, text.data(), text.size(), 0) > 0);
	close(log);
	for (const char *reason : {"not cached: it is managed", "not cached: it is pool"}) {
		assert_int_not_equal(text.find(reason), std::string::npos);
		assert_int_equal(text.find(reason), text.rfind(reason));
	}
}

// A real driver cannot be made to fail.
TEST(a_driver_that_fails_costs_a_bypass)
{
	skip_unless(is_stand_in(), "the stand-in");
	in_child([] {
		setenv("STAND_IN_CUDA", "failing", 1);
		GpuCache cache;
		REQUIRE(!caches_gpu_memory(cache));
		REQUIRE(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_DEVICE_MEMORY] == 2);
	});
}
