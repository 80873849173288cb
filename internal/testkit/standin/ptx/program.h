// A kernel as the executor runs it.
#pragma once

#include "syntax.h"

namespace ptx {

constexpr int warp_size = 32;

// A set of a warp's threads, one bit each.
using Lanes = uint32_t;
constexpr Lanes all_lanes = ~Lanes(0);

// One register of every thread of a warp, so that an instruction is a loop which
// the compiler vectorises. A 64-bit register takes two slots. A narrower value
// fills 32 bits, and a predicate is all ones or all zeros.
struct alignas(64) Slot {
  uint32_t lanes[warp_size];
};

// Literals are slots too, so that no handler needs to tell them from registers.
struct Operand {
  enum File : uint8_t { registers, literals };
  uint16_t slot = 0;
  File file = literals;
  bool wide = false;
};

// How an instruction affects which threads run next.
enum class Flow : uint8_t {
  next,
  branch,
  exit,
  members,     // waits for the lanes that its last operand names
  whole_warp,  // waits for every lane that has not exited
};

// What a memory access or a fence promises to other threads.
struct Ordering {
  bool strong : 1 = false;  // atomic or volatile, so that it does not race with its like
  bool releases : 1 = false;
  bool block_scope : 1 = false;
  bool non_coherent : 1 = false;
};

struct Instruction;
struct Warp;

// It may write its destinations in every lane: the executor restores the inactive ones.
using Handler = void (*)(Warp&, const Instruction&);

struct Instruction {
  static constexpr int max_operands = 14;

  Handler run = nullptr;
  int line = 0;
  Flow flow = Flow::next;
  bool guarded = false, guard_negated = false;
  uint8_t destinations = 0, operand_count = 0;
  Space space = Space::generic;
  Ordering ordering;
  Operand guard;
  Operand operands[max_operands];  // destinations first
  int32_t offsets[2] = {};         // added to its first and second address
  uint32_t target = 0;             // of a branch
};

// A register that holds a value when a warp starts.
struct Preset {
  enum Kind : uint8_t {
    poison,  // may be read before it is written
    thread, block_size, block, grid_size,
    lane, warp, lanes_equal, lanes_below, lanes_up_to, lanes_above, lanes_from,
    dynamic_shared_bytes,
    variable,
  };
  Kind kind;
  uint32_t index = 0;  // the axis, or the variable's offset
  Operand operand = {};
};

// Shared memory does not start at 0, so that a null pointer is out of bounds.
constexpr uint32_t shared_start = 1024;

// A generic address is a global one, or lies in the window of another space.
constexpr int window_shift = 56;
constexpr uint64_t window_of(Space space) { return space == Space::global ? 0 : uint64_t(space) << window_shift; }

struct Program {
  std::vector<Instruction> code;  // with every call inlined
  std::vector<Slot> literals;
  std::vector<Preset> presets;
  size_t register_slots = 0;
  uint32_t dynamic_shared_offset = 0;
};

// Gives slots to a program's registers, which its operands number from 0 until
// then. Returns false if they do not fit.
bool allocate_registers(Program& program, size_t register_count);

}  // namespace ptx
