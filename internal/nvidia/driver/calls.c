#include "calls.h"

#include <dlfcn.h>

struct driver_symbols baton_libcuda;

const char *baton_resolve_libcuda(void *library) {
  const char *missing = NULL;
#define RESOLVE(name, parameters, arguments) \
  if (!(baton_libcuda.name = dlsym(library, #name)) && !missing) missing = #name;
  GLOBAL_CALLS(RESOLVE)
  CONTEXT_CALLS(RESOLVE)
  return missing;
}

CUresult baton_load_module(CUcontext context, CUmodule *module, const char *ptx, char *log,
                           size_t log_size) {
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)log_size};  // scalar options go in place of a pointer
  return call_cuModuleLoadDataEx(context, module, ptx, 2, options, values);
}

CUresult baton_launch(CUcontext context, CUfunction function, CUstream stream,
                      struct launch *launch) {
  void *parameters[MAX_ARGUMENTS];
  for (unsigned i = 0; i < launch->count; i++) {
    parameters[i] = (char *)launch->values + launch->offsets[i];
  }
  CUlaunchAttribute overlap = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
  const CUlaunchConfig config = {
      .gridDimX = launch->grid[0], .gridDimY = launch->grid[1], .gridDimZ = launch->grid[2],
      .blockDimX = launch->block[0], .blockDimY = launch->block[1], .blockDimZ = launch->block[2],
      .sharedMemBytes = launch->shared_bytes, .hStream = stream,
      .attrs = &overlap, .numAttrs = launch->overlaps ? 1 : 0,
  };
  return call_cuLaunchKernelEx(context, &config, function, launch->count ? parameters : NULL);
}
