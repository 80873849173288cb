// Integer arithmetic that passes a carry on, for numbers wider than a register.
#include "lanewise.h"

namespace ptx {
namespace {

// Function takes the sources and the carry, and gives a result whose bit 32 is the next carry.
template <class Function>
void with_carry(Warp& warp, const Instruction& instruction) {
  const auto source = [&](int index, int lane) { return warp.lanes(instruction.operands[index])[lane]; };
  const int last = instruction.operand_count - 1;
  for (int lane = 0; lane < warp_size; lane++) {
    const u64 result = Function()(source(2, lane), source(3, lane), source(last - 1, lane), source(last, lane));
    warp.lanes(instruction.operands[0])[lane] = result;
    warp.lanes(instruction.operands[1])[lane] = result >> 32 & 1;
  }
}

// The decoder supplies the two carries, by whether the opcode ends in c and has .cc.
template <class Function>
void define_with_carry(Forms& forms, const std::string& base, const std::string& rest, Function) {
  const Form form = {with_carry<Function>, base == "mad" ? "WCwwwc" : "WCwwc"};
  forms.define(base + rest + ".cc.u32", form);
  forms.define(base + "c" + rest + "{,.cc}.u32", form);
  if (rest != ".hi") forms.define(base + rest + ".cc.s32", form), forms.define(base + "c" + rest + "{,.cc}.s32", form);
}

}  // namespace

void define_carry_forms(Forms& forms) {
  define_with_carry(forms, "add", "", [](u64 a, u64 b, u64, u64 carry) { return a + b + carry; });
  define_with_carry(forms, "sub", "", [](u64 a, u64 b, u64, u64 borrow) { return a - b - borrow; });
  define_with_carry(forms, "mad", ".lo", [](u64 a, u64 b, u64 c, u64 carry) { return u32(a * b) + c + carry; });
  define_with_carry(forms, "mad", ".hi", [](u64 a, u64 b, u64 c, u64 carry) { return (a * b >> 32) + c + carry; });
}

}  // namespace ptx
