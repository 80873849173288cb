// Barriers, fences and the end of a thread. The decoder handles branches and calls.
#include "lanewise.h"

namespace ptx {
namespace {

// Its sources start with the barrier's number, and the number of threads if that is given.
Barrier& arrive_at_barrier(Warp& warp, const Instruction& instruction, bool waits) {
  Block& block = *warp.block;
  const int lane = std::countr_zero(warp.active);
  const u32 number = warp.uniform(instruction.operands[instruction.destinations]);
  const u32 threads = warp.uniform(instruction.operands[instruction.destinations + 1]);
  if (number >= block.barriers.size()) fail(warp, instruction.line, lane, "there is no barrier %u", number);
  if (threads != ~0u && (threads == 0 || threads % warp_size)) {
    fail(warp, instruction.line, lane, "a barrier of %u threads is not one of whole warps", threads);
  }

  Barrier& barrier = block.barriers[number];
  const unsigned expected = threads == ~0u ? 0 : threads / warp_size;
  if (barrier.arrived && barrier.expected != expected) {
    fail(warp, instruction.line, lane, "warps disagree on the size of barrier %u", number);
  }
  barrier.expected = expected;
  barrier.arrived++;
  block.races.arrive(warp, barrier.knowledge);
  if (waits) {
    barrier.waiting.push_back(&warp);
    warp.barrier = &instruction;
  }
  return barrier;
}

template <bool waits>
void barrier(Warp& warp, const Instruction& instruction) {
  warp.block->release_if_complete(arrive_at_barrier(warp, instruction, waits));
}

// bar.red d, barrier, threads, predicate
template <class Function>
void reducing_barrier(Warp& warp, const Instruction& instruction) {
  Barrier& barrier = arrive_at_barrier(warp, instruction, true);
  barrier.threads += std::popcount(warp.active);
  barrier.votes += std::popcount(warp.active & warp.where(instruction.operands[3]));
  barrier.result = [](const Barrier& complete) { return held(Function()(complete.votes, complete.threads)); };
  warp.block->release_if_complete(barrier);
}

template <class Function>
void define_reducing_barrier(Forms& forms, const std::string& operation, const std::string& type, Function) {
  const Form form = {reducing_barrier<Function>, type == "pred" ? "Pww?p" : "Www?p", Flow::whole_warp};
  forms.define("bar{,.cta}.red." + operation + "." + type, form);
  forms.define("barrier{,.cta}.red." + operation + "{,.aligned}." + type, form);
}

// The executor has already brought the lanes together, and memory here is always coherent.
void no_effect(Warp&, const Instruction&) {}

void fence(Warp& warp, const Instruction&) { warp.block->races.fence(warp); }

void await_earlier_grids(Warp& warp, const Instruction&) { warp.knowledge.awaited_earlier_grids = true; }

void trap(Warp& warp, const Instruction& instruction) { fail(warp, instruction.line, std::countr_zero(warp.active), "trap"); }

}  // namespace

void define_control_forms(Forms& forms) {
  for (const char* opcode : {"bar{,.cta}.sync", "barrier{,.cta}.sync{,.aligned}"}) {
    forms.define(opcode, {barrier<true>, "ww?", Flow::whole_warp});
  }
  for (const char* opcode : {"bar{,.cta}.arrive", "barrier{,.cta}.arrive{,.aligned}"}) {
    forms.define(opcode, {barrier<false>, "ww", Flow::whole_warp});
  }
  define_reducing_barrier(forms, "popc", "u32", [](u32 votes, u32) { return votes; });
  define_reducing_barrier(forms, "and", "pred", [](u32 votes, u32 threads) { return votes == threads; });
  define_reducing_barrier(forms, "or", "pred", [](u32 votes, u32) { return votes != 0; });
  forms.define("bar.warp.sync", {no_effect, "w", Flow::members});

  for (const char* opcode : {"membar.{gl,sys}", "fence{,.sc,.acq_rel}.{gpu,sys}"}) forms.define(opcode, {fence, ""});
  for (const char* opcode : {"membar.cta", "fence{,.sc,.acq_rel}.cta"}) forms.define(opcode, {no_effect, ""});

  forms.define("griddepcontrol.wait", {await_earlier_grids, "", Flow::next, 90});
  forms.define("griddepcontrol.launch_dependents", {no_effect, "", Flow::next, 90});
  forms.define("nanosleep.u32", {no_effect, "w"});
  forms.define("exit", {nullptr, "", Flow::exit});
  forms.define("trap", {trap, ""});
}

}  // namespace ptx
