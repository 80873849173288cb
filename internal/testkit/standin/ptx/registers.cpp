// Compilers give nearly every value its own PTX register, thousands to a kernel.
// Registers that are never live together share a slot here, so that a warp's
// slots stay in the CPU's cache and few need poison when it starts.
#include <algorithm>
#include <bit>
#include <queue>

#include "program.h"

namespace ptx {
namespace {

class RegisterSet {
 public:
  explicit RegisterSet(size_t size) : words_((size + 63) / 64) {}
  void add(size_t index) { words_[index / 64] |= uint64_t(1) << index % 64; }
  void remove(size_t index) { words_[index / 64] &= ~(uint64_t(1) << index % 64); }
  bool has(size_t index) const { return words_[index / 64] >> index % 64 & 1; }
  bool operator==(const RegisterSet&) const = default;

  void add(const RegisterSet& other) {
    for (size_t i = 0; i < words_.size(); i++) words_[i] |= other.words_[i];
  }

  void for_each(auto visit) const {
    for (size_t i = 0; i < words_.size(); i++) {
      for (uint64_t word = words_[i]; word; word &= word - 1) visit(64 * i + std::countr_zero(word));
    }
  }

 private:
  std::vector<uint64_t> words_;
};

struct BasicBlock {
  uint32_t first, last;
  RegisterSet live_in, live_out;
};

// Calls visit(operand, is_destination), for destinations first.
void for_each_register(auto& instruction, auto visit) {
  for (int i = 0; i < instruction.operand_count; i++) {
    if (instruction.operands[i].file == Operand::registers) visit(instruction.operands[i], i < instruction.destinations);
  }
  if (instruction.guard.file == Operand::registers) visit(instruction.guard, false);
}

std::vector<BasicBlock> basic_blocks(const std::vector<Instruction>& code, size_t register_count) {
  std::vector<bool> starts(code.size() + 1);
  for (size_t i = 0; i < code.size(); i++) {
    if (code[i].flow == Flow::branch) starts[code[i].target] = true;
    if (code[i].flow == Flow::branch || code[i].flow == Flow::exit) starts[i + 1] = true;
  }
  std::vector<BasicBlock> blocks;
  for (uint32_t i = 0; i < code.size(); i++) {
    if (i == 0 || starts[i]) blocks.push_back({i, i, RegisterSet(register_count), RegisterSet(register_count)});
    blocks.back().last = i;
  }
  return blocks;
}

void find_live_registers(const std::vector<Instruction>& code, std::vector<BasicBlock>& blocks) {
  const auto live_at = [&](uint32_t start) -> const RegisterSet& {
    return std::ranges::lower_bound(blocks, start, {}, &BasicBlock::first)->live_in;
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
      const Instruction& last = code[block->last];
      if (last.flow == Flow::branch) block->live_out.add(live_at(last.target));
      if (last.guarded || (last.flow != Flow::branch && last.flow != Flow::exit)) block->live_out.add(live_at(block->last + 1));
      RegisterSet live = block->live_out;
      for (uint32_t i = block->last + 1; i-- > block->first;) {
        for_each_register(code[i], [&](Operand operand, bool is_destination) {
          if (!is_destination) live.add(operand.slot);
          if (is_destination && !code[i].guarded) live.remove(operand.slot);
        });
      }
      changed |= live != block->live_in;
      block->live_in = std::move(live);
    }
  }
}

// From the first instruction at which a register is live to the last.
struct Interval {
  uint32_t first = UINT32_MAX, last = 0;
  bool wide = false;
  uint16_t slot = 0;

  void cover(uint32_t position) {
    first = std::min(first, position);
    last = std::max(last, position);
  }
};

// A linear scan. Returns the number of slots.
size_t assign_slots(std::vector<Interval>& intervals) {
  std::vector<Interval*> by_start;
  for (Interval& interval : intervals) {
    if (interval.first <= interval.last) by_start.push_back(&interval);
  }
  std::ranges::sort(by_start, {}, &Interval::first);
  const auto ends_later = [](Interval* a, Interval* b) { return a->last > b->last; };
  std::priority_queue<Interval*, std::vector<Interval*>, decltype(ends_later)> live;
  std::vector<uint16_t> free_slots[2];  // by width
  size_t slots = 0;
  for (Interval* interval : by_start) {
    for (; !live.empty() && live.top()->last < interval->first; live.pop()) {
      free_slots[live.top()->wide].push_back(live.top()->slot);
    }
    if (auto& free = free_slots[interval->wide]; free.empty()) {
      interval->slot = slots;
      slots += 1 + interval->wide;
    } else {
      interval->slot = free.back();
      free.pop_back();
    }
    live.push(interval);
  }
  return slots;
}

}  // namespace

bool allocate_registers(Program& program, size_t register_count) {
  std::vector<BasicBlock> blocks = basic_blocks(program.code, register_count);
  find_live_registers(program.code, blocks);

  std::vector<Interval> intervals(register_count);
  for (uint32_t i = 0; i < program.code.size(); i++) {
    for_each_register(program.code[i], [&](Operand operand, bool) {
      intervals[operand.slot].cover(i);
      intervals[operand.slot].wide = operand.wide;
    });
  }
  for (const BasicBlock& block : blocks) {
    block.live_in.for_each([&](size_t index) { intervals[index].cover(block.first); });
    block.live_out.for_each([&](size_t index) { intervals[index].cover(block.last); });
  }

  RegisterSet unset = blocks.front().live_in;
  std::erase_if(program.presets, [&](const Preset& preset) { return !unset.has(preset.operand.slot); });
  for (const Preset& preset : program.presets) unset.remove(preset.operand.slot);
  unset.for_each([&](size_t index) {
    program.presets.push_back({Preset::poison, 0, {uint16_t(index), Operand::registers, intervals[index].wide}});
  });

  program.register_slots = assign_slots(intervals);
  for (Instruction& instruction : program.code) {
    for_each_register(instruction, [&](Operand& operand, bool) { operand.slot = intervals[operand.slot].slot; });
  }
  for (Preset& preset : program.presets) preset.operand.slot = intervals[preset.operand.slot].slot;
  return program.register_slots <= UINT16_MAX;
}

}  // namespace ptx
