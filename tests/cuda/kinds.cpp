// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the source says about each kind of memory, and what the cache makes of that.
#include <unistd.h>

#include <array>

#include "gpu_cache.hpp"
#include "tests/support/cache.hpp"

using namespace test;

namespace {

int identify(CUdeviceptr address, vext_mr_extent &extent)
{
	extent = {.size = sizeof(extent)};
	return cuda_source().identify(cuda_source().arg, pointer(address), &extent);
}

int identify(CUdeviceptr address)
{
	vext_mr_extent extent;
	return identify(address, extent);
}

void expect_bypass(GpuCache &cache, CUdeviceptr address)
{
	const uint64_t before = cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_DEVICE_MEMORY];
	assert_int_equal(identify(address), EOPNOTSUPP);
	assert_true(cache.is_fresh(address, chunk));
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_DEVICE_MEMORY],
			 before + 1);
	assert_int_equal(cache.live, 0);
}

// 0 if the driver has no such attribute.
unsigned long long id_of(CUdeviceptr address, CUpointer_attribute which)
{
	unsigned long long id = 0;
	void *value = &id;
	return CU(cuPointerGetAttributes)(1, &which, &value, address) ? 0 : id;
}

void print_ids(const char *name, const std::vector<unsigned long long> &ids)
{
	std::printf("%s gives cuMemMap memory the %s ids %llu, %llu and %llu\n"
		    "  a new id for other memory at the address: %s\n"
		    "  a new id when the first memory comes back: %s\n",
		    is_stand_in() ? "the stand-in" : "the real driver", name, ids[0], ids[1],
		    ids[2], ids[1] != ids[0] ? "yes" : "no",
		    ids[2] != ids[0] && ids[2] != ids[1] ? "yes" : "no");
}

} // namespace

TEST(source_gives_the_whole_allocation_and_a_new_id_for_the_next)
{
	const OnGpu on_gpu;
	GpuBuffer buffer(2 * chunk);
	vext_mr_extent before, after;
	assert_int_equal(identify(buffer.at(2 * chunk - 1), before), 0);
	assert_ptr_equal(before.addr, pointer(buffer.at()));
	assert_int_equal(before.length, 2 * chunk);
	buffer.replace();
	assert_int_equal(identify(buffer.at(), after), 0);
	assert_int_not_equal(before.id, after.id);
}

TEST(source_disowns_freed_memory_and_the_programs_own_even_if_pinned)
{
	const OnGpu on_gpu;
	const CUdeviceptr freed = GpuBuffer(chunk).at();
	assert_int_equal(identify(freed), ENOENT);

	Bytes host(chunk);
	const auto address = reinterpret_cast<CUdeviceptr>(host.data());
	assert_int_equal(identify(address), ENOENT);
	assert_int_equal(CU(cuMemHostRegister)(host.data(), chunk, 0), CUDA_SUCCESS);
	assert_int_equal(identify(address), ENOENT);
	assert_int_equal(CU(cuMemHostUnregister)(host.data()), CUDA_SUCCESS);
}

TEST(host_memory_from_cuda_is_cached_by_its_id_and_counts_as_host_memory)
{
	const OnGpu on_gpu;
	Pins pins;
	Cache cache(pins);
	assert_int_equal(cache_ops().add_source(cache, &cuda_source()), 0);
	for (uint64_t life = 1; life <= 3; life++) {
		void *pinned = nullptr;
		assert_int_equal(CU(cuMemHostAlloc)(&pinned, 4 * page, 0), CUDA_SUCCESS);
		assert_true(cache.fresh(pinned, 4 * page) && cache.fresh(pinned, page));
		assert_true(cache.stats().hits == life && !cache.stats().device_bytes);
		assert_int_equal(CU(cuMemFreeHost)(pinned), CUDA_SUCCESS);
	}
	assert_true(eventually([&] { return !pins.live(); }));
}

TEST(one_local_mr_serves_all_tensors_of_an_allocation)
{
	const OnGpu on_gpu;
	GpuCache cache;
	const GpuBuffer buffer(4 * chunk);
	for (size_t offset = 0; offset < 4 * chunk; offset += 4096)
		assert_true(cache.is_fresh(buffer.at(offset), 4096));
	assert_int_equal(cache.by_address + cache.by_dmabuf, 1);
}

TEST(source_exports_whole_pages_and_nothing_past_the_allocation)
{
	const OnGpu on_gpu;
	const GpuBuffer buffer(chunk);
	const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
	int fd = -1;
	uint64_t offset = 0;
	const auto export_bytes = [&](size_t from, size_t length) {
		return cuda_source().export_dmabuf(cuda_source().arg, pointer(buffer.at(from)),
						   length, &fd, &offset);
	};
	assert_int_equal(export_bytes(1, chunk), EOPNOTSUPP);
	assert_int_equal(export_bytes(1, 0), EINVAL);
	assert_int_equal(export_bytes(1, SIZE_MAX), EINVAL);
	assert_int_equal(export_bytes(2 * page - 1, 2), gpu_exports_dmabufs() ? 0 : EOPNOTSUPP);
	if (!gpu_exports_dmabufs())
		return;
	assert_int_equal(offset, page - 1);
	assert_int_equal(lseek(fd, 0, SEEK_END), 2 * page);
	close(fd);
}

TEST(managed_and_pool_memory_are_bypassed)
{
	const OnGpu on_gpu;
	GpuCache cache;
	for (const bool managed : {true, true, false, false}) {
		CUdeviceptr address = 0;
		assert_int_equal(
			managed ? CU(cuMemAllocManaged)(&address, chunk, CU_MEM_ATTACH_GLOBAL)
				: CU(cuMemAllocAsync)(&address, chunk, nullptr),
			CUDA_SUCCESS);
		fill(address, chunk);
		expect_bypass(cache, address);
		assert_int_equal(CU(cuMemFree)(address), CUDA_SUCCESS);
	}
}

// cuMemMap memory can be cached only once a real driver has shown that other memory gets a new id.
TEST(mapped_memory_is_bypassed_whether_or_not_a_remap_changes_its_id)
{
	const OnGpu on_gpu;
	GpuCache cache;
	const CUmemLocation gpu{CU_MEM_LOCATION_TYPE_DEVICE, 0};
	const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
					     .location = gpu};
	const CUmemAccessDesc access{gpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
	CUdeviceptr address = 0;
	assert_int_equal(CU(cuMemAddressReserve)(&address, chunk, 0, 0, 0), CUDA_SUCCESS);
	std::array<CUmemGenericAllocationHandle, 2> handles{};
	for (auto &handle : handles)
		assert_int_equal(CU(cuMemCreate)(&handle, chunk, &properties, 0), CUDA_SUCCESS);

	// CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID, which older headers lack.
	constexpr auto block_id = CUpointer_attribute{20};
	std::vector<unsigned long long> ids, block_ids;
	for (const auto handle : {handles[0], handles[1], handles[0]}) {
		assert_int_equal(CU(cuMemMap)(address, chunk, 0, handle, 0), CUDA_SUCCESS);
		assert_int_equal(CU(cuMemSetAccess)(address, chunk, &access, 1), CUDA_SUCCESS);
		fill(address, chunk);
		ids.push_back(id_of(address, CU_POINTER_ATTRIBUTE_BUFFER_ID));
		block_ids.push_back(id_of(address, block_id));
		expect_bypass(cache, address);
		assert_int_equal(CU(cuMemUnmap)(address, chunk), CUDA_SUCCESS);
	}
	print_ids("buffer", ids);
	print_ids("block", block_ids);
}
