// Loading a module.
#include <cstring>

#include "coverage.h"
#include "decoder.h"

namespace ptx {
namespace {

VariableOffsets place_variables(const Source& source, std::vector<char>& memory) {
  VariableOffsets offsets;
  Layout layout;
  for (const Variable& variable : source.variables) {
    if (variable.space == Space::shared) continue;  // each kernel places those that it uses
    if (variable.space != Space::global) throw Refusal{variable.line, "this state space is known only in a function"};
    if (variable.initial.size() * variable.element_bytes > variable.bytes) {
      throw Refusal{variable.line, "too many initial values"};
    }
    size_t offset = offsets[&variable] = layout.place(variable);
    memory.resize(layout.bytes);
    for (const Term& term : variable.initial) {
      if (term.kind == Term::named) throw Refusal{variable.line, "only numbers are known as initial values"};
      const uint64_t bits = literal_bits(term, variable.element_bytes);
      std::memcpy(&memory[offset], &bits, variable.element_bytes);
      offset += variable.element_bytes;
    }
  }
  return offsets;
}

std::shared_ptr<const Module> decode_module(std::string_view text) {
  const Source source = parse(text);
  const auto module = std::make_shared<Module>();
  module->version = source.version;
  module->target = source.target;
  const VariableOffsets offsets = place_variables(source, module->variables);
  for (const Function& function : source.functions) {
    if (function.is_entry) module->kernels[std::string(function.name)] = decode(source, offsets, function);
  }
  const auto coverage = std::make_shared<Coverage>(text, source);
  for (auto& [name, kernel] : module->kernels) kernel.coverage = coverage;
  return module;
}

}  // namespace

// A test process opens many devices, which all load the same text.
std::shared_ptr<const Module> load(std::string_view text) {
  constexpr size_t max_kept = 32;
  static auto& kept = *new std::map<std::string, std::shared_ptr<const Module>, std::less<>>;
  if (const auto found = kept.find(text); found != kept.end()) return found->second;
  if (kept.size() == max_kept) kept.clear();
  return kept.emplace(text, decode_module(text)).first->second;
}

}  // namespace ptx
