#include "forms.h"

#include <algorithm>

namespace ptx {
namespace {

struct Qualifier {
  std::string_view names, opcodes;  // each between spaces
  void (*apply)(Instruction&);
};

// An atomic or volatile read always acquires here: see races.h.
constexpr Qualifier qualifiers[] = {
    {" global ", " ld ldu st atom red ", [](Instruction& in) { in.space = Space::global; }},
    {" const ", " ld ", [](Instruction& in) { in.space = Space::global; }},
    {" shared shared::cta ", " ld st atom red ldmatrix stmatrix ", [](Instruction& in) { in.space = Space::shared; }},
    {" local ", " ld st ", [](Instruction& in) { in.space = Space::local; }},
    {" param ", " ld st ", [](Instruction& in) { in.space = Space::param; }},
    {" nc ", " ld ", [](Instruction& in) { in.ordering.non_coherent = true; }},
    {" volatile ", " ld st ", [](Instruction& in) { in.ordering.strong = true; }},
    {" relaxed ", " ld st atom red ", [](Instruction& in) { in.ordering.strong = true; }},
    {" acquire ", " ld atom ", [](Instruction& in) { in.ordering.strong = true; }},
    {" release ", " st atom red ", [](Instruction& in) { in.ordering.strong = in.ordering.releases = true; }},
    {" acq_rel ", " atom ", [](Instruction& in) { in.ordering.strong = in.ordering.releases = true; }},
    {" cta ", " ld st atom red ", [](Instruction& in) { in.ordering.block_scope = true; }},
    // These are the defaults, or only advise the caches.
    {" gpu sys ", " ld st atom red ", nullptr},
    {" weak cg cs L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate ", " ld st ", nullptr},
    {" ca lu cv ", " ld ", nullptr},
    {" wb wt ", " st ", nullptr},
    {" L2::64B L2::128B L2::256B ", " ld cp ", nullptr},
    {" L2::cache_hint ", " ld st atom red cp ", nullptr},
};

bool is_listed(std::string_view word, std::string_view list) {
  for (size_t at = 0; !word.empty() && (at = list.find(word, at + 1)) != list.npos;) {
    if (list[at - 1] == ' ' && list[at + word.size()] == ' ') return true;
  }
  return false;
}

}  // namespace

std::string take_qualifiers(std::string_view opcode, Instruction& instruction) {
  const std::string_view base = opcode.substr(0, opcode.find('.'));
  if (!is_listed(base, " ld ldu st atom red cp ldmatrix stmatrix ")) return std::string(opcode);
  instruction.ordering.strong = base == "atom" || base == "red";
  std::string rest(base);
  for (size_t dot = base.size(), end; dot < opcode.size(); dot = end) {
    end = std::min(opcode.find('.', dot + 1), opcode.size());
    const std::string_view name = opcode.substr(dot + 1, end - dot - 1);
    const Qualifier* qualifier = std::ranges::find_if(
        qualifiers, [&](const Qualifier& q) { return is_listed(name, q.names) && is_listed(base, q.opcodes); });
    if (qualifier == std::end(qualifiers)) {
      rest += opcode.substr(dot, end - dot);
    } else if (qualifier->apply) {
      qualifier->apply(instruction);
    }
  }
  return rest;
}

void Forms::define(const std::string& pattern, const Form& form) {
  const size_t open = pattern.find('{'), close = pattern.find('}');
  if (open == pattern.npos) {
    forms_[pattern] = form;
    return;
  }
  for (size_t start = open + 1, end; start <= close; start = end + 1) {
    end = std::min(pattern.find(',', start), close);
    define(pattern.substr(0, open) + pattern.substr(start, end - start) + pattern.substr(close + 1), form);
  }
}

const Form* Forms::find(const std::string& opcode) const {
  const auto found = forms_.find(opcode);
  return found == forms_.end() ? nullptr : &found->second;
}

const Forms& known_forms() {
  static const Forms& forms = *[] {
    Forms* forms = new Forms;
    for (auto define : {define_integer_forms, define_carry_forms, define_float_forms, define_conversion_forms,
                        define_memory_forms, define_warp_forms, define_matrix_forms, define_control_forms}) {
      define(*forms);
    }
    return forms;
  }();
  return forms;
}

}  // namespace ptx
