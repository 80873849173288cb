// Loading PTX, and the attributes of its kernels.
#include "modules.h"

#include <algorithm>
#include <cstdio>

#include "streams.h"

using namespace standin;

namespace {

// CUDA 12.0 reads PTX 8.0 and 13.0 reads 9.0. CUDA 12.6 brought no new version.
int newest_ptx_version(int driver_version) {
  int major = driver_version / 1000, minor = driver_version % 1000 / 10;
  return 10 * (major - 4) + minor - (major == 12 && minor >= 6);
}

CUresult load_ptx(const char* text, LoadedModule& loaded, char* log, size_t log_size) {
  try {
    loaded.code = ptx::load(text);
  } catch (const ptx::Refusal& refusal) {
    std::snprintf(log, log_size, "stand-in ptxas, line %d: %s", refusal.line, refusal.reason.c_str());
    return CUDA_ERROR_INVALID_PTX;
  }
  const ptx::Module& ptx = *loaded.code;
  if (ptx.version > newest_ptx_version(hardware().driver_version)) {
    std::snprintf(log, log_size, "ptxas fatal   : Unsupported .version %d.%d", ptx.version / 10, ptx.version % 10);
    return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  }
  if (ptx.target > hardware().compute_capability) {
    std::snprintf(log, log_size, "ptxas fatal   : SM version specified by .target is higher than the device's");
    return CUDA_ERROR_INVALID_PTX;
  }
  loaded.variables.resize(ptx.variables.size() / sizeof(LoadedModule::Line) + 1);
  std::ranges::copy(ptx.variables, reinterpret_cast<char*>(loaded.variables.data()));
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options, void** values) {
  ENTER(context);
  RETURN_IF_ERROR(forbid_during_capture("load a module"));
  char* log = nullptr;
  size_t log_size = 0;
  for (unsigned i = 0; i < count; i++) {
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = static_cast<char*>(values[i]);
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) log_size = reinterpret_cast<size_t>(values[i]);
  }
  auto loaded = std::make_shared<LoadedModule>();
  RETURN_IF_ERROR(load_ptx(static_cast<const char*>(image), *loaded, log, log ? log_size : 0));
  *module = create<CUmod_st>(context);
  (*module)->loaded = std::move(loaded);
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  ENTER(context);
  synchronize(lock, context);
  RETURN_IF_ERROR(check_handle(module, context));
  for (auto& [name, function] : module->functions) objects.erase(function);
  return destroy(module);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  ENTER(context);
  RETURN_IF_ERROR(check_handle(module, context));
  const auto& kernels = module->loaded->code->kernels;
  auto kernel = kernels.find(name);
  if (kernel == kernels.end()) return CUDA_ERROR_NOT_FOUND;
  CUfunction& loaded = module->functions[name];
  if (!loaded) {
    loaded = create<CUfunc_st>(context);
    loaded->module = module->loaded;
    loaded->kernel = &kernel->second;
    loaded->max_dynamic_shared_bytes = default_shared_bytes - loaded->kernel->static_shared_bytes;
  }
  *function = loaded;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  ENTER(context);
  RETURN_IF_ERROR(check_handle(function, context));
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = function->kernel->max_threads; break;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = function->kernel->static_shared_bytes; break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *value = function->max_dynamic_shared_bytes; break;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
    case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = 0; break;  // only the real compiler knows
    default: return refuse(CUDA_ERROR_INVALID_VALUE, "function attribute %d is not modelled", attribute);
  }
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  ENTER(context);
  RETURN_IF_ERROR(check_handle(function, context));
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 && value <= 100) return CUDA_SUCCESS;
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "function attribute %d cannot be set", attribute);
  }
  int room = hardware().opt_in_shared_bytes() - function->kernel->static_shared_bytes;
  if (value < 0 || value > room) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "%s has room for %d bytes of shared memory", function->kernel->name.c_str(), room);
  }
  function->max_dynamic_shared_bytes = value;
  return CUDA_SUCCESS;
}
