// Turns a kernel's syntax into a program.
#pragma once

#include <unordered_map>

#include "syntax.h"

namespace ptx {

// Places variables one after another.
struct Layout {
  size_t bytes = 0;

  // Returns its offset.
  size_t place(const Variable& variable) {
    const size_t offset = (bytes + variable.alignment - 1) / variable.alignment * variable.alignment;
    bytes = offset + variable.bytes;
    if (bytes > 1 << 26) throw Refusal{variable.line, "the variables are too large"};
    return offset;
  }
};

// The offsets of a module's .global and .const variables.
using VariableOffsets = std::unordered_map<const Variable*, size_t>;

// Throws a Refusal.
Kernel decode(const Source& source, const VariableOffsets& offsets, const Function& entry);

}  // namespace ptx
