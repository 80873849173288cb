// The instructions that the interpreter knows. The files in instructions/ define them.
#pragma once

#include <unordered_map>

#include "program.h"

namespace ptx {

struct Form {
  Handler run = nullptr;
  // A letter for each operand, and a capital for a destination. Vectors are spelt out.
  //   w  up to 32 bits    f  float32    p  predicate
  //   l  64 bits          d  float64    a  address in brackets
  //   c  the carry flag, which is not written in the text
  // A question mark follows one that may be left out. Such a source is then all ones.
  std::string operands;
  Flow flow = Flow::next;
  int min_target = 0;
};

class Forms {
 public:
  // The pattern is expanded as by a shell: "add{,.rn}.f32" is two opcodes.
  void define(const std::string& pattern, const Form& form);

  // Null if it is unknown.
  const Form* find(const std::string& opcode) const;

 private:
  std::unordered_map<std::string, Form> forms_;
};

const Forms& known_forms();

// Moves the qualifiers of a memory instruction, which combine too freely to be
// listed in patterns, into the instruction. Returns the rest of the opcode.
std::string take_qualifiers(std::string_view opcode, Instruction& instruction);

void define_integer_forms(Forms&);
void define_carry_forms(Forms&);
void define_float_forms(Forms&);
void define_conversion_forms(Forms&);
void define_memory_forms(Forms&);
void define_warp_forms(Forms&);
void define_matrix_forms(Forms&);
void define_control_forms(Forms&);

}  // namespace ptx
