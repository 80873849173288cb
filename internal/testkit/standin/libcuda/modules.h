// Modules and their functions.
#pragma once

#include "../ptx/interpreter.h"
#include "driver.h"

namespace standin {

// What a queued launch keeps alive.
struct LoadedModule {
  struct alignas(256) Line {
    char bytes[256];
  };
  std::shared_ptr<const ptx::Module> code;
  std::vector<Line> variables;
};

}  // namespace standin

struct CUfunc_st : standin::Object {
  std::shared_ptr<standin::LoadedModule> module;
  const ptx::Kernel* kernel = nullptr;
  int max_dynamic_shared_bytes = 0;
};

struct CUmod_st : standin::Object {
  std::shared_ptr<standin::LoadedModule> loaded;
  std::map<std::string, CUfunction> functions;
};
