// Copies and fills, checked when they are queued and made when their turn comes.
#include <cstring>

#include "memory.h"
#include "streams.h"

using namespace standin;

namespace {

void* address(CUdeviceptr pointer) { return reinterpret_cast<void*>(pointer); }

CUresult check_device_range(CUdeviceptr start, size_t bytes) {
  Allocation* allocation = find_allocation(start, bytes);
  if (allocation && allocation->kind != Allocation::pinned) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %#llx are not within one device allocation", bytes, start);
}

// The real driver takes other memory too, but then blocks, and cannot capture the copy safely.
CUresult check_pinned_range(const void* start, size_t bytes) {
  Allocation* allocation = find_allocation(reinterpret_cast<CUdeviceptr>(start), bytes);
  if (allocation && allocation->kind == Allocation::pinned) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %p are not within one pinned allocation", bytes, start);
}

CUresult submit_copy(CUcontext context, CUstream stream, void* dst, const void* src, size_t bytes) {
  return submit_device_work(context, stream, [=] { std::memcpy(dst, src, bytes); });
}

}  // namespace

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr dst, const void* src, size_t bytes, CUstream stream) {
  ENTER(context);
  RETURN_IF_ERROR(check_device_range(dst, bytes));
  RETURN_IF_ERROR(check_pinned_range(src, bytes));
  return submit_copy(context, stream, address(dst), src, bytes);
}

CUresult cuMemcpyDtoHAsync_v2(void* dst, CUdeviceptr src, size_t bytes, CUstream stream) {
  ENTER(context);
  RETURN_IF_ERROR(check_pinned_range(dst, bytes));
  RETURN_IF_ERROR(check_device_range(src, bytes));
  return submit_copy(context, stream, dst, address(src), bytes);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr dst, CUdeviceptr src, size_t bytes, CUstream stream) {
  ENTER(context);
  RETURN_IF_ERROR(check_device_range(dst, bytes));
  RETURN_IF_ERROR(check_device_range(src, bytes));
  if (dst < src + bytes && src < dst + bytes) return refuse(CUDA_ERROR_INVALID_VALUE, "a copy's ranges overlap");
  return submit_copy(context, stream, address(dst), address(src), bytes);
}

CUresult cuMemsetD8Async(CUdeviceptr dst, unsigned char value, size_t bytes, CUstream stream) {
  ENTER(context);
  RETURN_IF_ERROR(check_device_range(dst, bytes));
  return submit_device_work(context, stream, [=] { std::memset(address(dst), value, bytes); });
}
