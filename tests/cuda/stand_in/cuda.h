/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the tests use of CUDA's driver interface, under the names that NVIDIA's cuda.h gives it. */
#pragma once

#include <cstddef>

#define cuCtxPopCurrent cuCtxPopCurrent_v2
#define cuCtxPushCurrent cuCtxPushCurrent_v2
#define cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2
#define cuMemAlloc cuMemAlloc_v2
#define cuMemFree cuMemFree_v2
#define cuMemHostRegister cuMemHostRegister_v2
#define cuMemcpyDtoH cuMemcpyDtoH_v2
#define cuMemcpyHtoD cuMemcpyHtoD_v2

using CUdevice = int;
using CUdeviceptr = unsigned long long;
using CUmemGenericAllocationHandle = unsigned long long;
using CUcontext = struct CUctx_st *;
using CUstream = struct CUstream_st *;

enum CUresult : unsigned {
	CUDA_SUCCESS = 0,
	CUDA_ERROR_INVALID_VALUE = 1,
	CUDA_ERROR_OUT_OF_MEMORY = 2,
	CUDA_ERROR_NOT_INITIALIZED = 3,
	CUDA_ERROR_NO_DEVICE = 100,
	CUDA_ERROR_INVALID_DEVICE = 101,
	CUDA_ERROR_INVALID_CONTEXT = 201,
	CUDA_ERROR_NOT_SUPPORTED = 801,
	CUDA_ERROR_UNKNOWN = 999
};

enum CUpointer_attribute : unsigned {
	CU_POINTER_ATTRIBUTE_CONTEXT = 1,
	CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
	CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
	CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
	CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
	CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE = 10,
	CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
	CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
	CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE = 17
};

enum CUdevice_attribute : unsigned {
	CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS = 88,
	CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES = 100,
	CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED = 124
};
enum CUmemorytype : unsigned {
	CU_MEMORYTYPE_HOST = 1,
	CU_MEMORYTYPE_DEVICE = 2
};
enum CUmemRangeHandleType : unsigned {
	CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD = 1
};

constexpr unsigned CU_MEM_ATTACH_GLOBAL = 1;
constexpr unsigned CU_MEM_ALLOCATION_TYPE_PINNED = 1;
constexpr unsigned CU_MEM_LOCATION_TYPE_DEVICE = 1;
constexpr unsigned CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3;

struct CUmemLocation {
	unsigned type;
	int id;
};

struct CUmemAllocationProp {
	unsigned type, requestedHandleTypes;
	CUmemLocation location;
	void *win32HandleMetaData;
	unsigned char allocFlags[8];
};

struct CUmemAccessDesc {
	CUmemLocation location;
	unsigned flags;
};

extern "C" {
CUresult cuInit(unsigned flags);
CUresult cuDeviceGet(CUdevice *device, int ordinal);
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device);
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuDevicePrimaryCtxReset(CUdevice device);
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active);
CUresult cuCtxPushCurrent(CUcontext context);
CUresult cuCtxPopCurrent(CUcontext *context);
CUresult cuCtxGetCurrent(CUcontext *context);
CUresult cuCtxSynchronize();
CUresult cuMemAlloc(CUdeviceptr *address, size_t length);
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t length, unsigned flags);
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t length, CUstream stream);
CUresult cuMemFree(CUdeviceptr address);
CUresult cuMemHostAlloc(void **address, size_t length, unsigned flags);
CUresult cuMemFreeHost(void *address);
CUresult cuMemHostRegister(void *address, size_t length, unsigned flags);
CUresult cuMemHostUnregister(void *address);
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t length);
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t length);
CUresult cuMemAddressReserve(CUdeviceptr *address, size_t length, size_t alignment,
			     CUdeviceptr wanted, unsigned long long flags);
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t length,
		     const CUmemAllocationProp *properties, unsigned long long flags);
CUresult cuMemMap(CUdeviceptr address, size_t length, size_t offset,
		  CUmemGenericAllocationHandle handle, unsigned long long flags);
CUresult cuMemSetAccess(CUdeviceptr address, size_t length, const CUmemAccessDesc *access,
			size_t count);
CUresult cuMemUnmap(CUdeviceptr address, size_t length);
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **values,
				CUdeviceptr address);
CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t length,
				       CUmemRangeHandleType type, unsigned long long flags);
}
