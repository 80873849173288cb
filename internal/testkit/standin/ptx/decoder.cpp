// Resolves names, inlines calls, and matches each instruction with its form.
//
// Modifiers that would multiply the handlers become extra instructions around
// the plain one: .ftz, .sat, directed rounding, and registers wider than the type.
#include "decoder.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <deque>
#include <utility>

#include "forms.h"

namespace ptx {
namespace {

constexpr size_t max_instructions = 1 << 18, max_call_depth = 16;

const std::pair<std::string_view, Preset> special_registers[] = {
    {"%tid.x", {Preset::thread, 0}},          {"%tid.y", {Preset::thread, 1}},
    {"%tid.z", {Preset::thread, 2}},          {"%ntid.x", {Preset::block_size, 0}},
    {"%ntid.y", {Preset::block_size, 1}},     {"%ntid.z", {Preset::block_size, 2}},
    {"%ctaid.x", {Preset::block, 0}},         {"%ctaid.y", {Preset::block, 1}},
    {"%ctaid.z", {Preset::block, 2}},         {"%nctaid.x", {Preset::grid_size, 0}},
    {"%nctaid.y", {Preset::grid_size, 1}},    {"%nctaid.z", {Preset::grid_size, 2}},
    {"%laneid", {Preset::lane}},              {"%warpid", {Preset::warp}},
    {"%lanemask_eq", {Preset::lanes_equal}},  {"%lanemask_lt", {Preset::lanes_below}},
    {"%lanemask_le", {Preset::lanes_up_to}},  {"%lanemask_gt", {Preset::lanes_above}},
    {"%lanemask_ge", {Preset::lanes_from}},   {"%dynamic_smem_size", {Preset::dynamic_shared_bytes}},
};

bool has_modifier(std::string_view opcode, std::string_view modifier) {
  const size_t at = opcode.find(modifier), end = at + modifier.size();
  return at != opcode.npos && (end == opcode.size() || opcode[end] == '.');
}

struct Symbol {
  Space space;
  Operand operand = {};  // of a register
  bool is_predicate = false;
  size_t offset = 0;  // of a variable in its space
  bool is_dynamic = false;
};

struct Scope {
  bool is_function = false;  // hides the scopes of its callers
  std::unordered_map<std::string_view, Symbol> symbols;
  std::vector<const Variable*> numbered;  // a register of these gets a symbol at its first use
  std::unordered_map<std::string_view, uint32_t> labels;
  std::vector<std::pair<std::string_view, size_t>> branches;  // whose labels are not found yet
};

class Decoder {
 public:
  Decoder(const Source& source, const VariableOffsets& offsets) : source_(source), offsets_(offsets) {}

  Kernel kernel(const Function& entry) {
    Kernel kernel;
    kernel.name = entry.name;
    kernel.required_threads = entry.required_threads;
    if (entry.max_threads) kernel.max_threads = entry.max_threads;

    Scope scope;
    Layout parameters;
    for (const Variable& parameter : entry.parameters) {
      const size_t offset = parameters.place(parameter);
      kernel.parameters.push_back({offset, parameter.bytes});
      scope.symbols[parameter.name] = {.space = Space::param, .offset = offset};
    }
    body(entry, std::move(scope));
    // Threads that run off the end exit. It has line 0, since it is not in the text.
    program_.code.emplace_back().flow = Flow::exit;

    place_dynamic_shared_memory();
    if (!allocate_registers(program_, register_count_)) refuse("too many registers");
    kernel.parameter_bytes = parameters.bytes;
    kernel.static_shared_bytes = shared_.bytes;
    kernel.local_bytes = (local_.bytes + 15) / 16 * 16;
    kernel.program = std::make_shared<Program>(std::move(program_));
    return kernel;
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const { throw Refusal{statement_->line, reason}; }

  [[noreturn]] void refuse_operand(const Term& term, const char* problem) const {
    refuse(std::string(statement_->word) + ": operand '" + std::string(term.name) + "' " + problem);
  }

  // Functions and scopes.

  void body(const Function& function, Scope parameters) {
    parameters.is_function = true;
    scopes_.push_back(std::move(parameters));
    for (const Statement& statement : function.body) {
      statement_ = &statement;
      switch (statement.kind) {
        case Statement::open_scope: scopes_.emplace_back(); break;
        case Statement::close_scope: close_scope(); break;
        case Statement::label: scopes_.back().labels[statement.word] = program_.code.size(); break;
        case Statement::declaration: declare(statement.variables); break;
        case Statement::instruction: instruction(statement); break;
      }
    }
    scopes_.back().labels[end_label] = program_.code.size();
    close_scope();
  }

  void close_scope() {
    const Scope scope = std::move(scopes_.back());
    scopes_.pop_back();
    for (const auto& [label, index] : scope.branches) {
      if (const auto found = scope.labels.find(label); found != scope.labels.end()) {
        program_.code[index].target = found->second;
      } else if (scope.is_function) {
        throw Refusal{program_.code[index].line, "unknown label '" + std::string(label) + "'"};
      } else {
        scopes_.back().branches.emplace_back(label, index);
      }
    }
  }

  void declare(const std::vector<Variable>& variables) {
    for (const Variable& variable : variables) {
      if (variable.numbered) {
        scopes_.back().numbered.push_back(&variable);
      } else {
        scopes_.back().symbols[variable.name] = symbol_for(variable);
      }
    }
  }

  Symbol symbol_for(const Variable& variable) {
    switch (variable.space) {
      case Space::reg: return {Space::reg, new_register(variable.element_bytes == 8), variable.is_predicate};
      case Space::global:
        if (!offsets_.contains(&variable)) refuse("a global variable is declared in a function");
        return {.space = Space::global, .offset = offsets_.at(&variable)};
      case Space::shared:
        if (variable.is_unsized) {
          dynamic_alignment_ = std::max(dynamic_alignment_, variable.alignment);
          return {.space = Space::shared, .is_dynamic = true};
        }
        // A function that is inlined twice still has one copy.
        if (!shared_offsets_.contains(&variable)) shared_offsets_[&variable] = shared_start + shared_.place(variable);
        return {.space = Space::shared, .offset = shared_offsets_[&variable]};
      default: return {.space = Space::local, .offset = local_.place(variable)};  // the arguments of calls too
    }
  }

  Symbol look_up(const Term& term) {
    const std::string_view name = term.name, stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    size_t number = SIZE_MAX;
    std::from_chars(name.begin() + stem.size(), name.end(), number);
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = scope->symbols.find(name); found != scope->symbols.end()) return found->second;
      for (const Variable* variable : scope->numbered) {
        if (variable->name == stem && number < variable->numbered) return scope->symbols[name] = symbol_for(*variable);
      }
      if (scope->is_function) break;
    }
    for (const auto& [special, preset] : special_registers) {
      if (special == name) return {Space::reg, preset_register(preset, false)};
    }
    for (const Variable& variable : source_.variables) {
      if (variable.name == name) return symbol_for(variable);
    }
    refuse_operand(term, "is unknown");
  }

  // call (results), function, (arguments)
  void call(const Statement& statement) {
    const std::vector<Argument>& arguments = statement.arguments;
    const size_t at = !arguments.empty() && arguments[0].parenthesised;
    if (at >= arguments.size() || arguments[at].terms.size() != 1 || arguments.size() > at + 2) {
      refuse("only direct calls are known");
    }
    const auto callee = std::ranges::find(source_.functions, arguments[at].terms[0].name, &Function::name);
    if (callee == source_.functions.end() || callee->is_entry) {
      refuse_operand(arguments[at].terms[0], "is not a function with a body");
    }
    call_depth_++;
    calls_++;
    if (call_depth_ > max_call_depth || calls_ > max_instructions) refuse("calls are recursive or too many");

    Scope scope;
    const auto bind = [&](const std::vector<Variable>& formal, const std::vector<Term>& actual) {
      if (formal.size() != actual.size()) refuse("a call has the wrong number of arguments");
      for (size_t i = 0; i < formal.size(); i++) {
        const Symbol symbol = scope.symbols[formal[i].name] = look_up(actual[i]);
        if (symbol.space != Space::local) refuse_operand(actual[i], "is not a .param variable");
      }
    };
    bind(callee->results, at ? arguments[0].terms : std::vector<Term>());
    bind(callee->parameters, at + 1 < arguments.size() ? arguments[at + 1].terms : std::vector<Term>());

    // The call itself is a branch around the body, taken where its guard is false.
    Instruction skip = guarded_instruction();
    if (!skip.guarded) skip.guard = literal(~0u, false);
    skip.guarded = true;
    skip.guard_negated = !skip.guard_negated;
    skip.flow = Flow::branch;
    scope.branches.emplace_back(end_label, program_.code.size());
    program_.code.push_back(skip);
    body(*callee, std::move(scope));
    call_depth_--;
  }

  void branch(std::string_view label) {
    scopes_.back().branches.emplace_back(label, program_.code.size());
    program_.code.emplace_back(guarded_instruction()).flow = Flow::branch;
  }

  // Operands.

  Operand new_register(bool wide) {
    if (register_count_ == UINT16_MAX) refuse("too many registers");
    return {uint16_t(register_count_++), Operand::registers, wide};
  }

  Operand preset_register(Preset preset, bool wide) {
    for (const Preset& known : program_.presets) {
      if (known.kind == preset.kind && known.index == preset.index) return known.operand;
    }
    preset.operand = new_register(wide);
    return program_.presets.emplace_back(preset).operand;
  }

  Operand new_literal(bool wide) {
    const size_t slot = program_.literals.size();
    if (slot >= UINT16_MAX - 1) refuse("too many literals");
    program_.literals.resize(slot + 1 + wide);
    return {uint16_t(slot), Operand::literals, wide};
  }

  void fill_literal(Operand operand, uint64_t bits) {
    const size_t bytes = operand.wide ? 8 : 4;
    char* lanes = reinterpret_cast<char*>(&program_.literals[operand.slot]);
    for (int lane = 0; lane < warp_size; lane++) std::memcpy(lanes + lane * bytes, &bits, bytes);
  }

  Operand literal(uint64_t bits, bool wide) {
    const auto [entry, is_new] = literals_[wide].try_emplace(bits);
    if (is_new) fill_literal(entry->second = new_literal(wide), bits);
    return entry->second;
  }

  Operand address_of(const Symbol& symbol, uint64_t offset, bool wide) {
    if (symbol.space == Space::global) return preset_register({Preset::variable, uint32_t(symbol.offset + offset)}, true);
    if (!symbol.is_dynamic) return literal(symbol.offset + offset, wide);
    return dynamic_addresses_.emplace_back(new_literal(wide), offset).first;
  }

  // It follows the static variables, which are known only at the end.
  void place_dynamic_shared_memory() {
    program_.dynamic_shared_offset = (shared_.bytes + dynamic_alignment_ - 1) / dynamic_alignment_ * dynamic_alignment_;
    for (const auto& [operand, offset] : dynamic_addresses_) {
      fill_literal(operand, shared_start + program_.dynamic_shared_offset + offset);
    }
  }

  Operand address(const Term& term, Instruction& instruction, int32_t& offset) {
    if (!term.bracketed) refuse_operand(term, "is not an address");
    if (term.kind != Term::named) return literal(term.value, true);
    offset = term.value;
    if (offset != int64_t(term.value)) refuse_operand(term, "has too large an offset");
    const Symbol symbol = look_up(term);
    if (symbol.space == Space::reg) return symbol.operand;
    if (instruction.space == Space::generic || (instruction.space == Space::param && symbol.space == Space::local)) {
      if (!statement_->word.starts_with("cp.")) instruction.space = symbol.space;
    } else if (instruction.space != symbol.space) {
      refuse_operand(term, "is in another state space");
    }
    return address_of(symbol, 0, true);
  }

  // Only loads, stores and conversions take a register that is wider than their type.
  void check_width(const Term& term, Operand operand, bool wide) const {
    const std::string_view opcode = statement_->word;
    const bool may_be_wider = opcode.starts_with("ld.") || opcode.starts_with("st.") || opcode.starts_with("cvt.");
    if (operand.wide != wide && (wide || !may_be_wider)) refuse_operand(term, "has the wrong width");
  }

  Operand source(const Term& term, char type) {
    const bool wide = type == 'l' || type == 'd', is_float = type == 'f' || type == 'd';
    if (term.bracketed) refuse_operand(term, "must not be an address");
    if (term.kind == Term::integer && is_float) refuse_operand(term, "must not be an integer");
    if (term.kind != Term::named) {
      return literal(type == 'p' ? -uint64_t(!term.value == term.negated) : literal_bits(term, wide ? 8 : 4), wide);
    }
    if (term.name == "WARP_SZ") return literal(warp_size, wide);

    const Symbol symbol = look_up(term);
    if (symbol.is_predicate != (type == 'p') || (term.negated && type != 'p')) refuse_operand(term, "has the wrong type");
    if (symbol.space == Space::reg && term.value) refuse_operand(term, "cannot have an offset");
    Operand operand = symbol.space == Space::reg ? symbol.operand : address_of(symbol, term.value, wide);
    check_width(term, operand, wide);
    if (operand.wide != wide) operand = computed("cvt.u32.u64", operand);
    if (term.negated) operand = computed("not.pred", operand);
    if (type == 'f' && has_modifier(statement_->word, ".ftz")) operand = computed("flush", operand);
    return operand;
  }

  // Adds to `after` what must follow the instruction.
  Operand destination(const Term& term, char type, std::vector<Instruction>& after) {
    const bool wide = type == 'L' || type == 'D';
    if (term.name == "_") return new_register(wide);
    if (term.kind != Term::named || term.bracketed || term.negated || term.value) refuse_operand(term, "cannot be written");
    const Symbol symbol = look_up(term);
    if (symbol.space != Space::reg || symbol.is_predicate != (type == 'P')) refuse_operand(term, "has the wrong type");
    check_width(term, symbol.operand, wide);

    const std::string_view opcode = statement_->word;
    if (type == 'F' && has_modifier(opcode, ".ftz")) after.push_back(extra("flush", {symbol.operand, symbol.operand}));
    if (type == 'F' && has_modifier(opcode, ".sat")) after.push_back(extra("saturate", {symbol.operand, symbol.operand}));
    if (symbol.operand.wide == wide) return symbol.operand;
    // The destination's type comes last in a load, and last but one in a conversion.
    const size_t last = opcode.rfind('.'), dot = opcode.starts_with("cvt.") ? opcode.rfind('.', last - 1) : last;
    const Operand narrow = new_register(false);
    after.push_back(extra(opcode[dot + 1] == 's' ? "cvt.s64.s32" : "cvt.u64.u32", {symbol.operand, narrow}));
    return narrow;
  }

  // addc and its like read the flag, and those with .cc write it.
  Operand carry(bool is_destination) {
    const std::string_view opcode = statement_->word;
    if (is_destination ? !has_modifier(opcode, ".cc") : opcode[3] != 'c') {
      return is_destination ? new_register(false) : literal(0, false);
    }
    if (!carry_) carry_ = new_register(false);
    return *carry_;
  }

  // Instructions.

  Instruction guarded_instruction() {
    Instruction instruction;
    instruction.line = statement_->line;
    if (const std::optional<Term>& guard = statement_->guard) {
      const Symbol symbol = look_up(*guard);
      if (!symbol.is_predicate) refuse_operand(*guard, "is not a predicate");
      instruction.guarded = true;
      instruction.guard_negated = guard->negated;
      instruction.guard = symbol.operand;
    }
    return instruction;
  }

  // One that is not in the text. Its first operand, if it has any, is its destination.
  Instruction extra(const std::string& opcode, std::initializer_list<Operand> operands) {
    Instruction instruction = guarded_instruction();
    instruction.run = known_forms().find(opcode)->run;
    instruction.operand_count = operands.size();
    instruction.destinations = operands.size() > 0;
    std::ranges::copy(operands, instruction.operands);
    return instruction;
  }

  Operand computed(const std::string& opcode, Operand from) {
    Instruction& instruction = program_.code.emplace_back(extra(opcode, {new_register(false), from}));
    instruction.guarded = false;  // or its result would be live from the start of the kernel
    return instruction.operands[0];
  }

  const Form& form_of(const Statement& statement, Instruction& instruction) {
    std::string opcode = take_qualifiers(statement.word, instruction);
    if (opcode.starts_with("mov.") && statement.arguments.size() == 2) {
      if (const size_t parts = statement.arguments[0].terms.size(); parts > 1) opcode += " into " + std::to_string(parts);
      if (const size_t parts = statement.arguments[1].terms.size(); parts > 1) opcode += " from " + std::to_string(parts);
    }
    const Form* form =
        opcode.find('.') != opcode.npos || opcode == "exit" || opcode == "trap" ? known_forms().find(opcode) : nullptr;
    if (!form) refuse("unknown instruction '" + std::string(statement.word) + "'");
    if (source_.target < form->min_target) {
      refuse(std::string(statement.word) + " needs .target sm_" + std::to_string(form->min_target));
    }
    return *form;
  }

  void instruction(const Statement& statement) {
    const std::string_view opcode = statement.word;
    if (program_.code.size() > max_instructions) refuse("the kernel is too long");
    if (opcode == "call" || opcode == "call.uni") return call(statement);
    if (opcode == "bra" || opcode == "bra.uni") {
      if (statement.arguments.size() != 1 || statement.arguments[0].terms.size() != 1) refuse("a branch takes one label");
      return branch(statement.arguments[0].terms[0].name);
    }
    if (opcode == "ret" || opcode == "ret.uni") {
      if (call_depth_ > 0) return branch(end_label);
      program_.code.emplace_back(guarded_instruction()).flow = Flow::exit;
      return;
    }

    if (opcode.starts_with("setp.") &&
        (statement.arguments.size() == 4 || (statement.arguments.size() == 3 && statement.arguments[0].terms.size() == 2))) {
      return compound_comparison(statement);
    }
    plain_instruction(statement);
  }

  // setp.comparison{.and,.or,.xor}.type p{|q}, a, b{, c} is a plain comparison and then logic. q takes its opposite.
  void compound_comparison(const Statement& statement) {
    const std::vector<Argument>& arguments = statement.arguments;
    std::string opcode(statement.word), logic = "or.pred";
    Operand other = literal(0, false);
    if (arguments.size() == 4) {
      const size_t start = opcode.find('.', 5), end = opcode.find('.', start + 1);
      if (start == opcode.npos || end == opcode.npos || arguments[3].terms.size() != 1) {
        refuse(opcode + " has the wrong number of operands");
      }
      logic = opcode.substr(start + 1, end - start) + "pred";
      if (logic != "and.pred" && logic != "or.pred" && logic != "xor.pred") refuse("unknown instruction '" + opcode + "'");
      opcode.erase(start, end - start);
      other = computed("mov.pred", source(arguments[3].terms[0], 'p'));
    }
    Term discarded;
    discarded.name = "_";
    plain_instruction({Statement::instruction, statement.line, opcode, {}, {{{discarded}}, arguments[1], arguments[2]}});
    Operand outcome = program_.code.back().operands[0];
    std::vector<Instruction> none;
    for (const Term& result : arguments[0].terms) {
      const Operand opposite = computed("not.pred", outcome);
      program_.code.push_back(extra(logic, {destination(result, 'P', none), std::exchange(outcome, opposite), other}));
    }
  }

  void plain_instruction(const Statement& statement) {
    const std::string_view opcode = statement.word;
    Instruction instruction = guarded_instruction();
    const Form& form = form_of(statement, instruction);
    instruction.run = form.run;
    instruction.flow = form.flow;
    std::vector<Instruction> after;
    operands(statement, form.operands, instruction, after);
    for (const std::string mode : {".rz", ".rm", ".rp"}) {
      if (!has_modifier(opcode, mode)) continue;
      program_.code.push_back(extra("round " + mode, {}));
      after.insert(after.begin(), extra("round .rn", {}));
    }
    program_.code.push_back(instruction);
    program_.code.insert(program_.code.end(), after.begin(), after.end());
  }

  void operands(const Statement& statement, const std::string& types, Instruction& instruction, std::vector<Instruction>& after) {
    std::vector<Term> terms;
    for (const Argument& argument : statement.arguments) terms.insert(terms.end(), argument.terms.begin(), argument.terms.end());
    if (has_modifier(statement.word, ".L2::cache_hint") && !terms.empty()) {
      source(terms.back(), 'l');  // the policy is checked and has no effect
      terms.pop_back();
    }
    const size_t optional = std::ranges::count(types, '?'), carries = 2 * std::ranges::count(types, 'c');
    const size_t required = types.size() - 2 * optional - carries;
    if (terms.size() < required || terms.size() > required + optional) {
      refuse(std::string(statement.word) + " has the wrong number of operands");
    }

    size_t spare = terms.size() - required;
    const Term* term = terms.data();
    int32_t* offset = instruction.offsets;
    for (size_t i = 0; i < types.size(); i++) {
      const char type = types[i];
      const bool is_optional = types[i + 1] == '?', is_destination = type < 'a';
      Operand& operand = instruction.operands[instruction.operand_count++];
      instruction.destinations += is_destination;
      i += is_optional;
      if (type == 'c' || type == 'C') {
        operand = carry(is_destination);
        continue;
      }
      if (is_optional && spare == 0) {
        operand = is_destination ? new_register(false) : literal(~0u, false);
        continue;
      }
      spare -= is_optional;
      operand = is_destination ? destination(*term, type, after)
                : type == 'a'  ? address(*term, instruction, *offset++)
                               : source(*term, type);
      term++;
    }
  }

  // Where a function's `ret` goes. No label in the text can have this name.
  static constexpr std::string_view end_label = "the end";

  const Source& source_;
  const VariableOffsets& offsets_;
  const Statement* statement_ = nullptr;
  Program program_;
  std::deque<Scope> scopes_;
  size_t register_count_ = 0, call_depth_ = 0, calls_ = 0, dynamic_alignment_ = 16;
  std::optional<Operand> carry_;
  Layout shared_, local_;
  VariableOffsets shared_offsets_;
  std::unordered_map<uint64_t, Operand> literals_[2];  // by width
  std::vector<std::pair<Operand, uint64_t>> dynamic_addresses_;
};

}  // namespace

Kernel decode(const Source& source, const VariableOffsets& offsets, const Function& entry) {
  return Decoder(source, offsets).kernel(entry);
}

}  // namespace ptx
