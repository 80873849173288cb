// PTX as it is written. Names point into the text.
#pragma once

#include <optional>

#include "interpreter.h"

namespace ptx {

enum class Space : uint8_t { generic, reg, global, shared, local, param };

// A name or a number, alone or in brackets.
struct Term {
  enum Kind : uint8_t { named, integer, float32, float64 };
  Kind kind = named;
  bool negated = false, bracketed = false;
  std::string_view name;
  uint64_t value = 0;  // a number's bits, or what is added to the name
};

// One term, or several as in {a, b}, (a, b) or a|b.
struct Argument {
  std::vector<Term> terms;
  bool parenthesised = false;
};

struct Variable {
  int line = 0;
  Space space = Space::reg;
  std::string_view name;
  bool is_predicate = false;
  bool is_unsized = false;  // as dynamic shared memory is
  size_t element_bytes = 0, bytes = 0, alignment = 0;
  size_t numbered = 0;  // %r<5> declares %r0 to %r4
  std::vector<Term> initial;
};

struct Statement {
  enum Kind : uint8_t { instruction, label, declaration, open_scope, close_scope };
  Kind kind;
  int line;
  std::string_view word = {};  // the opcode with its modifiers, or the label
  std::optional<Term> guard = {};
  std::vector<Argument> arguments = {};
  std::vector<Variable> variables = {};
};

struct Function {
  int line = 0;
  std::string_view name;
  bool is_entry = false;
  std::vector<Variable> results, parameters;
  int max_threads = 0, required_threads = 0;  // 0 if not given
  std::vector<Statement> body;                // from its opening brace to its closing one
};

struct Source {
  int version = 0, target = 0, lines = 0;
  std::vector<Variable> variables;
  std::vector<Function> functions;  // those that have a body
};

// Throws a Refusal.
Source parse(std::string_view text);

// The bits of a literal as a value of 4 or 8 bytes.
uint64_t literal_bits(const Term& term, size_t bytes);

}  // namespace ptx
