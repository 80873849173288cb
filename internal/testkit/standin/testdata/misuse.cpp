// Breaks the rules that the Go bindings make impossible to break. It commits the
// misuse that its argument names, and prints the result code.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

extern "C" {
#include "../../../nvidia/driver/cuda_abi.h"
#include "../../../nvidia/nccl/nccl_abi.h"
}

namespace {

void must(int result) {
  if (result == 0) return;
  std::printf("set-up failed with %d\n", result);
  std::exit(1);
}

struct Gpu {
  CUcontext context;
  CUstream stream;
  CUdeviceptr memory;

  explicit Gpu(CUdevice device = 0) {
    must(cuInit(0));
    must(cuDevicePrimaryCtxRetain(&context, device));
    must(cuCtxSetCurrent(context));
    must(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0));
    must(cuMemAlloc_v2(&memory, 1024));
  }
};

template <class Call>
int on_another_thread(Call call) {
  int result;
  std::thread([&] { result = call(); }).join();
  return result;
}

ncclUniqueId new_id() {
  ncclUniqueId id;
  must(ncclGetUniqueId(&id));
  return id;
}

int init(ncclComm_t* comm, ncclUniqueId id, int rank, unsigned magic = config_magic) {
  constexpr int unset = NCCL_CONFIG_UNDEF_INT;
  ncclConfig_t config = {sizeof config, magic, 21800, 0, unset, unset, unset, nullptr, unset};
  return ncclCommInitRankConfig(comm, 2, id, rank, &config);
}

ncclComm_t begin_init(ncclUniqueId id = new_id(), int rank = 0) {
  ncclComm_t comm;
  must(init(&comm, id, rank) != ncclInProgress);
  return comm;
}

int settle(ncclComm_t comm) {
  ncclResult_t state;
  do must(ncclCommGetAsyncError(comm, &state));
  while (state == ncclInProgress);
  return state;
}

// Returns rank 0, once a rank 1 that does nothing more has joined it.
ncclComm_t connect_to_idle_peer() {
  ncclUniqueId id = new_id();
  ncclComm_t comm = begin_init(id);
  must(on_another_thread([&] {
    Gpu peer(1);
    return settle(begin_init(id, 1));
  }));
  must(settle(comm));
  return comm;
}

int send(const Gpu& gpu, ncclComm_t comm) {
  return ncclSend(reinterpret_cast<void*>(gpu.memory), 16, ncclUint8, 1, comm, gpu.stream);
}

const struct {
  const char* name;
  int (*commit)();
} misuses[] = {
    {"no-init", [] {
       int count;
       return int(cuDeviceGetCount(&count));
     }},
    {"context-on-another-thread", [] {
       Gpu gpu;
       return on_another_thread([&] { return cuMemAlloc_v2(&gpu.memory, 1); });
     }},
    {"released-context", [] {
       Gpu gpu;
       must(cuDevicePrimaryCtxRelease_v2(0));
       return int(cuStreamQuery(gpu.stream));
     }},
    {"default-stream", [] { return int(cuMemsetD8Async(Gpu().memory, 0, 1, nullptr)); }},
    {"destroyed-stream", [] {
       Gpu gpu;
       must(cuStreamDestroy_v2(gpu.stream));
       return int(cuMemsetD8Async(gpu.memory, 0, 1, gpu.stream));
     }},
    {"double-free", [] {
       Gpu gpu;
       must(cuMemFree_v2(gpu.memory));
       return int(cuMemFree_v2(gpu.memory));
     }},
    {"export-of-an-inner-pointer", [] {
       CUipcMemHandle handle;
       return int(cuIpcGetMemHandle(&handle, Gpu().memory + 256));
     }},
    {"capture-ended-on-another-thread", [] {
       Gpu gpu;
       must(cuStreamBeginCapture_v2(gpu.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
       return on_another_thread([&] {
         CUgraph graph;
         must(cuCtxSetCurrent(gpu.context));
         return cuStreamEndCapture(gpu.stream, &graph);
       });
     }},
    {"nccl-without-a-context", [] {
       ncclComm_t comm;
       return init(&comm, new_id(), 0);
     }},
    {"nccl-config-without-magic", [] {
       Gpu gpu;
       ncclComm_t comm;
       return init(&comm, new_id(), 0, 0);
     }},
    {"nccl-send-during-init", [] {
       Gpu gpu;
       return send(gpu, begin_init());
     }},
    {"nccl-send-during-send", [] {
       Gpu gpu;
       ncclComm_t comm = connect_to_idle_peer();
       must(send(gpu, comm) != ncclInProgress);
       return send(gpu, comm);
     }},
    {"nccl-two-calls-on-one-thread", [] {
       Gpu gpu;
       ncclComm_t second;
       begin_init();
       return init(&second, new_id(), 0);
     }},
    {"nccl-abort-on-another-thread", [] {
       Gpu gpu;
       ncclComm_t comm = begin_init();
       return on_another_thread([&] { return ncclCommAbort(comm); });
     }},
    {"nccl-send-after-abort", [] {
       Gpu gpu;
       ncclComm_t comm = connect_to_idle_peer();
       must(ncclCommAbort(comm));
       return send(gpu, comm);
     }},
};

}  // namespace

int main(int, char** arguments) {
  for (const auto& misuse : misuses) {
    if (std::strcmp(misuse.name, arguments[1]) != 0) continue;
    std::printf("result %d\n", misuse.commit());
    std::fflush(stdout);
    std::_Exit(0);  // the libraries' threads are still running
  }
  return 1;
}
