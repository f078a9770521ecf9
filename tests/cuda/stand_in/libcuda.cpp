// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A libcuda with one GPU. Its addresses are mapped with no access, its bytes are kept elsewhere,
// and an allocation takes the lowest address that is free. Where cuda.h promises nothing it does
// what is worst for a cache: cuMemMap and pool memory keep their ids when other memory takes their
// place. A dma-buf is a memfd with a copy of the bytes.
//
// STAND_IN_CUDA gives it a defect: no-gpu, no-dmabuf, or failing (pointer queries fail). With
// hmm or ats the GPU reaches pageable memory in that way.
#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

struct CUctx_st {
	std::atomic<bool> active;
};

namespace {

constexpr size_t arena_length = 1 << 30, large = 2 << 20, small_alignment = 512;

enum class Kind {
	plain,
	managed,
	pool,
	reserved,
	mapped,
	host,
	registered
};
using Bytes = std::shared_ptr<std::vector<char>>;

struct Allocation {
	Kind kind;
	CUdeviceptr start;
	size_t length;
	unsigned long long id;
	Bytes bytes;
};

struct Gpu {
	std::mutex lock;
	CUdeviceptr arena = 0;
	unsigned long long last_id = 0;
	std::map<CUdeviceptr, Allocation> allocations;
	std::vector<Bytes> chunks; // by handle
};

// Never destroyed, because other threads may call while the process exits.
std::atomic<Gpu *> started;
CUctx_st primary;
thread_local unsigned pushes; // there is one context, so its stack is a number

bool has_defect(std::string_view name)
{
	const char *defect = getenv("STAND_IN_CUDA");
	return defect && name == defect;
}

template <typename Body> CUresult with_gpu(Body body)
{
	Gpu *gpu = started;
	if (!gpu)
		return CUDA_ERROR_NOT_INITIALIZED;
	const std::scoped_lock locked(gpu->lock);
	return body(*gpu);
}

template <typename Body> CUresult with_context(Body body)
{
	return with_gpu([&](Gpu &gpu) {
		return pushes && primary.active ? body(gpu) : CUDA_ERROR_INVALID_CONTEXT;
	});
}

CUresult valid_if(bool condition)
{
	return condition ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUdeviceptr round_up(CUdeviceptr value, size_t unit)
{
	return (value + unit - 1) / unit * unit;
}

Allocation *find(Gpu &gpu, CUdeviceptr address)
{
	auto after = gpu.allocations.upper_bound(address);
	if (after == gpu.allocations.begin())
		return nullptr;
	Allocation &found = (--after)->second;
	return address - found.start < found.length && found.kind != Kind::reserved ? &found
										    : nullptr;
}

CUresult allocate(CUdeviceptr *address, size_t length, Kind kind)
{
	return with_context([&](Gpu &gpu) {
		const size_t alignment = length < large ? small_alignment : large;
		CUdeviceptr start = round_up(gpu.arena, large);
		for (const auto &[at, other] : gpu.allocations)
			if (at < start + length && start < at + other.length)
				start = round_up(at + other.length, alignment);
		if (start + length > gpu.arena + arena_length)
			return CUDA_ERROR_OUT_OF_MEMORY;
		gpu.allocations[start] = {kind, start, length,
					  kind == Kind::pool ? start : ++gpu.last_id,
					  std::make_shared<std::vector<char>>(length)};
		*address = start;
		return CUDA_SUCCESS;
	});
}

// Calls copy with the GPU's bytes, if one allocation has them all.
template <typename Copy> CUresult with_bytes(CUdeviceptr address, size_t length, Copy copy)
{
	return with_context([&](Gpu &gpu) {
		const Allocation *found = find(gpu, address);
		if (!found || !found->bytes || address + length > found->start + found->length)
			return CUDA_ERROR_INVALID_VALUE;
		copy(found->bytes->data() + (address - found->start));
		return CUDA_SUCCESS;
	});
}

// A reservation is mapped and unmapped only as a whole.
CUresult remap(Gpu &gpu, CUdeviceptr address, size_t length, Kind from, Kind to, Bytes bytes)
{
	const auto found = gpu.allocations.find(address);
	if (found == gpu.allocations.end() || found->second.kind != from ||
	    found->second.length != length)
		return CUDA_ERROR_INVALID_VALUE;
	found->second.kind = to;
	found->second.bytes = std::move(bytes);
	return CUDA_SUCCESS;
}

template <typename T> bool store(void *where, T value)
{
	*static_cast<T *>(where) = value;
	return true;
}

// An address that CUDA does not know has zero for every attribute.
bool answer(const Allocation *found, CUpointer_attribute which, void *value)
{
	const auto is = [&](Kind kind) { return found && found->kind == kind; };
	switch (which) {
	case CU_POINTER_ATTRIBUTE_CONTEXT:
		return store(value,
			     found && !is(Kind::pool) && !is(Kind::mapped) ? &primary : nullptr);
	case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
		if (!found)
			return store(value, 0U);
		return store<unsigned>(value, is(Kind::host) || is(Kind::registered)
						      ? CU_MEMORYTYPE_HOST
						      : CU_MEMORYTYPE_DEVICE);
	case CU_POINTER_ATTRIBUTE_BUFFER_ID:
		return store(value, found ? found->id : 0);
	case CU_POINTER_ATTRIBUTE_IS_MANAGED:
		return store<unsigned>(value, is(Kind::managed));
	case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
		return store(value, 0);
	case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
		return store<unsigned>(value, is(Kind::plain));
	case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
		return store(value, found ? found->start : 0);
	case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
		return store(value, found ? found->length : 0);
	case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
		return store<void *>(value, is(Kind::pool) ? &started : nullptr);
	default:
		return false;
	}
}

} // namespace

// Tells the tests that this is not NVIDIA's library.
extern "C" void cuda_stand_in() {}

CUresult cuInit(unsigned)
{
	if (has_defect("no-gpu"))
		return CUDA_ERROR_NO_DEVICE;
	static Gpu *const gpu = [] {
		usleep(2000); // a driver is slow to start
		void *arena = mmap(nullptr, arena_length, PROT_NONE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		if (arena == MAP_FAILED)
			abort();
		return new Gpu{.arena = reinterpret_cast<CUdeviceptr>(arena)};
	}();
	started = gpu;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	*device = 0;
	return with_gpu([&](Gpu &) { return ordinal ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS; });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice)
{
	if (which == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)
		*value = has_defect("hmm") || has_defect("ats");
	else if (which == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)
		*value = has_defect("ats");
	else if (which == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)
		*value = !has_defect("no-dmabuf");
	else
		return CUDA_ERROR_INVALID_VALUE;
	return with_gpu([](Gpu &) { return CUDA_SUCCESS; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice)
{
	return with_gpu([&](Gpu &) {
		primary.active = true;
		*context = &primary;
		return CUDA_SUCCESS;
	});
}

CUresult cuDevicePrimaryCtxReset(CUdevice)
{
	return with_gpu([](Gpu &gpu) {
		primary.active = false;
		gpu.allocations.clear();
		return CUDA_SUCCESS;
	});
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned *flags, int *active)
{
	*flags = 0;
	*active = primary.active;
	return with_gpu([](Gpu &) { return CUDA_SUCCESS; });
}

CUresult cuCtxPushCurrent(CUcontext context)
{
	if (context != &primary)
		return CUDA_ERROR_INVALID_CONTEXT;
	pushes++;
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
	if (!pushes)
		return CUDA_ERROR_INVALID_CONTEXT;
	pushes--;
	*context = &primary;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	*context = pushes ? &primary : nullptr;
	return with_gpu([](Gpu &) { return CUDA_SUCCESS; });
}

CUresult cuCtxSynchronize()
{
	return with_context([](Gpu &) { return CUDA_SUCCESS; });
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t length)
{
	return allocate(address, length, Kind::plain);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t length, unsigned flags)
{
	if (flags != CU_MEM_ATTACH_GLOBAL)
		return CUDA_ERROR_INVALID_VALUE;
	return allocate(address, length, Kind::managed);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t length, CUstream)
{
	return allocate(address, length, Kind::pool);
}

CUresult cuMemFree(CUdeviceptr address)
{
	return with_context([&](Gpu &gpu) { return valid_if(gpu.allocations.erase(address)); });
}

CUresult cuMemHostAlloc(void **address, size_t length, unsigned)
{
	return with_context([&](Gpu &gpu) {
		*address = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
				-1, 0);
		const auto start = reinterpret_cast<CUdeviceptr>(*address);
		gpu.allocations[start] = {Kind::host, start, length, ++gpu.last_id};
		return CUDA_SUCCESS;
	});
}

CUresult cuMemFreeHost(void *address)
{
	return with_context([&](Gpu &gpu) {
		const auto freed = gpu.allocations.extract(reinterpret_cast<CUdeviceptr>(address));
		return valid_if(freed && !munmap(address, freed.mapped().length));
	});
}

CUresult cuMemHostRegister(void *address, size_t length, unsigned)
{
	return with_context([&](Gpu &gpu) {
		const auto start = reinterpret_cast<CUdeviceptr>(address);
		gpu.allocations[start] = {Kind::registered, start, length, ++gpu.last_id};
		return CUDA_SUCCESS;
	});
}

CUresult cuMemHostUnregister(void *address)
{
	return cuMemFree(reinterpret_cast<CUdeviceptr>(address));
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t length)
{
	return with_bytes(to, length, [&](char *bytes) { memcpy(bytes, from, length); });
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t length)
{
	return with_bytes(from, length, [&](const char *bytes) { memcpy(to, bytes, length); });
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t length, size_t, CUdeviceptr,
			     unsigned long long)
{
	return allocate(address, length, Kind::reserved);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t length,
		     const CUmemAllocationProp *properties, unsigned long long)
{
	if (properties->type != CU_MEM_ALLOCATION_TYPE_PINNED || length % large ||
	    properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
		return CUDA_ERROR_INVALID_VALUE;
	return with_gpu([&](Gpu &gpu) {
		*handle = gpu.chunks.size();
		gpu.chunks.push_back(std::make_shared<std::vector<char>>(length));
		return CUDA_SUCCESS;
	});
}

CUresult cuMemMap(CUdeviceptr address, size_t length, size_t, CUmemGenericAllocationHandle handle,
		  unsigned long long)
{
	return with_gpu([&](Gpu &gpu) {
		return remap(gpu, address, length, Kind::reserved, Kind::mapped,
			     gpu.chunks.at(handle));
	});
}

CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc *access, size_t)
{
	return valid_if(access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

CUresult cuMemUnmap(CUdeviceptr address, size_t length)
{
	return with_gpu([&](Gpu &gpu) {
		return remap(gpu, address, length, Kind::mapped, Kind::reserved, nullptr);
	});
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **values,
				CUdeviceptr address)
{
	return with_gpu([&](Gpu &gpu) {
		if (has_defect("failing"))
			return CUDA_ERROR_UNKNOWN;
		const Allocation *found = find(gpu, address);
		for (unsigned i = 0; i < count; i++)
			if (!answer(found, which[i], values[i]))
				return CUDA_ERROR_INVALID_VALUE;
		return CUDA_SUCCESS;
	});
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t length,
				       CUmemRangeHandleType type, unsigned long long flags)
{
	return with_context([&](Gpu &gpu) {
		if (has_defect("no-dmabuf"))
			return CUDA_ERROR_NOT_SUPPORTED;
		const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
		const Allocation *first = find(gpu, address);
		if (type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags || address % page ||
		    length % page || !first ||
		    (first->kind != Kind::plain && first->kind != Kind::mapped) ||
		    address + length > round_up(first->start + first->length, page))
			return CUDA_ERROR_INVALID_VALUE;

		// Small allocations share pages.
		std::vector<char> copy(length);
		for (const auto &[start, each] : gpu.allocations) {
			const CUdeviceptr from = std::max(start, address);
			const CUdeviceptr to = std::min(start + each.length, address + length);
			if (from < to && each.bytes)
				memcpy(&copy[from - address], &(*each.bytes)[from - start],
				       to - from);
		}
		const int fd = memfd_create("stand-in dma-buf", 0);
		if (fd < 0 || write(fd, copy.data(), length) != static_cast<ssize_t>(length))
			abort();
		store(handle, fd);
		return CUDA_SUCCESS;
	});
}
