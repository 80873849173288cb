// Device memory shared between processes, through the exporter's /proc/PID/fd.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "memory.h"

using namespace standin;

namespace {

struct Export {
  int pid, file, physical_device;
  // The inode tells the file from a later one with the same number.
  unsigned long long inode, bytes;
};
static_assert(sizeof(Export) <= sizeof(CUipcMemHandle));

// Returns -1 if the exporter, or its allocation, is gone. It opens nothing but a stand-in's memory.
int open_export(const Export& exported) {
  char path[64], target[64] = "";
  std::snprintf(path, sizeof path, "/proc/%d/fd/%d", exported.pid, exported.file);
  struct stat status;
  bool same = readlink(path, target, sizeof target - 1) > 0 && std::strstr(target, "/memfd:stand-in device") &&
              stat(path, &status) == 0 && status.st_ino == exported.inode && size_t(status.st_size) >= exported.bytes;
  return same ? open(path, O_RDWR | O_CLOEXEC) : -1;
}

}  // namespace

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr pointer) {
  ENTER(context);
  Allocation* allocation = find_allocation(pointer, 1);
  if (!allocation || allocation->kind != Allocation::device || allocation->start() != pointer) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "only the start of a cuMemAlloc block can be exported");
  }
  int file = allocation->mapping->share();
  struct stat status;
  if (fstat(file, &status) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  Export exported = {getpid(), file, physical_index(allocation->context->device), status.st_ino, allocation->bytes};
  *handle = {};
  std::memcpy(handle, &exported, sizeof exported);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* pointer, CUipcMemHandle handle, unsigned flags) {
  ENTER(context);
  if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return refuse(CUDA_ERROR_INVALID_VALUE, "bad IPC flags");
  Export exported;
  std::memcpy(&exported, &handle, sizeof exported);
  if (exported.pid == getpid()) return refuse(CUDA_ERROR_INVALID_CONTEXT, "a process cannot import its own memory");
  if (exported.physical_device != physical_index(context->device) && !hardware().peer_access) {
    return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  }
  for (auto& [start, allocation] : allocations) {
    if (allocation.kind == Allocation::imported && allocation.context == context && allocation.inode == exported.inode) {
      allocation.opens++;
      *pointer = start;
      return CUDA_SUCCESS;
    }
  }
  int file = open_export(exported);
  if (file < 0) return refuse(CUDA_ERROR_INVALID_VALUE, "the IPC handle names no live allocation");
  auto mapping = Mapping::of_shared_file(exported.bytes, file);
  close(file);
  if (!mapping) return CUDA_ERROR_OUT_OF_MEMORY;
  *pointer = add_allocation({Allocation::imported, context, exported.bytes, std::move(mapping), exported.inode, 1});
  return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr pointer) {
  ENTER(context);
  auto found = allocations.find(pointer);
  if (found != allocations.end() && found->second.opens > 1) {
    found->second.opens--;
    return CUDA_SUCCESS;
  }
  return free_allocation(lock, context, pointer, Allocation::imported);
}
