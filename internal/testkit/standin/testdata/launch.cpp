// Runs the PTX on standard input, and prints the first result code that is not 0, or 0.
//
//	launch BLOCKS THREADS STEP...
//
// Every kernel gets the same 4096 zero bytes. A step is a kernel's name, or "early:" and
// a name for programmatic dependent launch, or "fill". "graph" captures the steps after it.
#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" {
#include "../../../nvidia/driver/cuda_abi.h"
}

namespace {

void finish(CUresult result) {
  std::printf("result %d\n", result);
  std::fflush(stdout);
  std::_Exit(0);  // the library's threads are still running
}

void must(CUresult result) {
  if (result) finish(result);
}

}  // namespace

int main(int count, char** arguments) {
  static char text[1 << 16];
  std::fread(text, 1, sizeof text - 1, stdin);
  constexpr size_t bytes = 4096;
  CUcontext context;
  CUstream stream;
  CUmodule module;
  CUdeviceptr memory;
  must(cuInit(0));
  must(cuDevicePrimaryCtxRetain(&context, 0));
  must(cuCtxSetCurrent(context));
  must(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0));
  must(cuModuleLoadDataEx(&module, text, 0, nullptr, nullptr));
  must(cuMemAlloc_v2(&memory, bytes));
  must(cuMemsetD8Async(memory, 0, bytes, stream));

  bool capturing = false;
  for (int i = 3; i < count; i++) {
    const char* step = arguments[i];
    if (std::strcmp(step, "graph") == 0) {
      must(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
      capturing = true;
    } else if (std::strcmp(step, "fill") == 0) {
      must(cuMemsetD8Async(memory, 0, bytes, stream));
    } else {
      const char* colon = std::strchr(step, ':');
      CUlaunchAttribute early = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {}};
      early.value.programmaticStreamSerializationAllowed = colon != nullptr;
      const unsigned blocks = std::atoi(arguments[1]), threads = std::atoi(arguments[2]);
      const CUlaunchConfig config = {blocks, 1, 1, threads, 1, 1, 0, stream, &early, 1};
      CUfunction function;
      void* parameters[] = {&memory};
      must(cuModuleGetFunction(&function, module, colon ? colon + 1 : step));
      must(cuLaunchKernelEx(&config, function, parameters, nullptr));
    }
  }
  if (capturing) {
    CUgraph graph;
    CUgraphExec executable;
    must(cuStreamEndCapture(stream, &graph));
    must(cuGraphInstantiateWithFlags(&executable, graph, 0));
    must(cuGraphLaunch(executable, stream));
  }
  CUresult result;
  while ((result = cuStreamQuery(stream)) == CUDA_ERROR_NOT_READY) continue;
  finish(result);
}
