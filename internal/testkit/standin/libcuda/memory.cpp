// Allocating and freeing device and pinned memory.
#include "memory.h"

#include "streams.h"

using namespace standin;

CUdeviceptr standin::add_allocation(Allocation allocation) {
  CUdeviceptr start = allocation.start();
  allocations.emplace(start, std::move(allocation));
  return start;
}

Allocation* standin::find_allocation(CUdeviceptr start, size_t bytes) {
  auto after = allocations.upper_bound(start);
  if (after == allocations.begin()) return nullptr;
  Allocation& allocation = std::prev(after)->second;
  size_t offset = start - allocation.start();
  return offset < allocation.bytes && bytes <= allocation.bytes - offset ? &allocation : nullptr;
}

bool standin::is_device_memory(CUdeviceptr start, size_t bytes) {
  Lock lock(driver_mutex);
  Allocation* allocation = find_allocation(start, bytes);
  return allocation && allocation->kind != Allocation::pinned && allocation->context == current_context();
}

CUresult standin::free_allocation(Lock& lock, CUcontext context, CUdeviceptr start, Allocation::Kind kind) {
  RETURN_IF_ERROR(forbid_during_capture("free memory"));
  synchronize(lock, context);
  auto found = allocations.find(start);
  if (found == allocations.end() || found->second.kind != kind) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "%#llx is not the start of a live allocation of this kind", start);
  }
  if (kind == Allocation::device) found->second.context->allocated_bytes -= found->second.bytes;
  allocations.erase(found);
  return CUDA_SUCCESS;
}

void standin::free_all_memory(CUcontext context) {
  std::erase_if(allocations, [&](const auto& entry) { return entry.second.context == context; });
  context->allocated_bytes = 0;
}

CUresult cuMemGetInfo_v2(size_t* available, size_t* total) {
  ENTER(context);
  *total = hardware().memory_bytes;
  *available = *total - context->allocated_bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr* pointer, size_t bytes) {
  ENTER(context);
  RETURN_IF_ERROR(forbid_during_capture("allocate memory"));
  if (bytes == 0) return refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
  if (bytes > hardware().memory_bytes - context->allocated_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  auto mapping = Mapping::poisoned(bytes, true);
  if (!mapping) return CUDA_ERROR_OUT_OF_MEMORY;
  context->allocated_bytes += bytes;
  *pointer = add_allocation({Allocation::device, context, bytes, std::move(mapping)});
  return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  ENTER(context);
  return free_allocation(lock, context, pointer, Allocation::device);
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  ENTER(context);
  RETURN_IF_ERROR(forbid_during_capture("allocate memory"));
  if (flags != CU_MEMHOSTALLOC_PORTABLE || bytes == 0) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "only portable pinned memory of one byte or more is modelled");
  }
  auto mapping = Mapping::poisoned(bytes, false);
  if (!mapping) return CUDA_ERROR_OUT_OF_MEMORY;
  *pointer = mapping->start();
  add_allocation({Allocation::pinned, context, bytes, std::move(mapping)});
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* pointer) {
  ENTER(context);
  return free_allocation(lock, context, reinterpret_cast<CUdeviceptr>(pointer), Allocation::pinned);
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* bytes, CUdeviceptr pointer) {
  ENTER(context);
  Allocation* allocation = find_allocation(pointer, 1);
  if (!allocation) return CUDA_ERROR_NOT_FOUND;
  *base = allocation->start();
  *bytes = allocation->bytes;
  return CUDA_SUCCESS;
}
