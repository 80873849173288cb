// Instructions that pass values between the lanes of a warp. Each has its member mask last.
#include "lanewise.h"

namespace ptx {
namespace {

enum class Shuffle { up, down, butterfly, index };

// shfl.sync d|p, value, b, c, members. c holds the last lane of a segment, and from bit 8 the lane bits that name the segment.
template <Shuffle mode>
void shuffle(Warp& warp, const Instruction& instruction) {
  const Operand* operands = instruction.operands;
  const u32 *values = warp.lanes(operands[2]), *b = warp.lanes(operands[3]), *c = warp.lanes(operands[4]),
            *members = warp.lanes(operands[5]);
  const Lanes active = warp.active;
  Slot results, in_range, sources, present;
  for (int lane = 0; lane < warp_size; lane++) {
    const int step = b[lane] & 31, segment = c[lane] >> 8 & 31;
    const int first = lane & segment, bound = first | (c[lane] & 31 & ~segment);
    const int from = mode == Shuffle::up          ? lane - step
                     : mode == Shuffle::down      ? lane + step
                     : mode == Shuffle::butterfly ? lane ^ step
                                                  : first | (step & ~segment);
    const bool valid = mode == Shuffle::up ? from >= bound : from <= bound;
    in_range.lanes[lane] = held(valid);
    sources.lanes[lane] = valid ? from : lane;
    present.lanes[lane] = (active & members[lane]) >> sources.lanes[lane] & 1;
  }
  // The value of a lane that takes no part is undefined, so it is poison.
  for (int lane = 0; lane < warp_size; lane++) results.lanes[lane] = values[sources.lanes[lane]] | (present.lanes[lane] - 1);
  *warp.lanes<Slot>(operands[0]) = results;
  *warp.lanes<Slot>(operands[1]) = in_range;
}

// vote.sync d, predicate, members
template <class Function>
void vote(Warp& warp, const Instruction& instruction) {
  const Lanes ayes = warp.where(instruction.operands[1]);
  const u32* members = warp.lanes(instruction.operands[2]);
  u32* results = warp.lanes(instruction.operands[0]);
  for (int lane = 0; lane < warp_size; lane++) {
    const Lanes voters = members[lane] & warp.active;
    results[lane] = held(Function()(ayes & voters, voters));
  }
}

template <class Function>
void define_vote(Forms& forms, const char* opcode, const char* operands, Function) {
  forms.define(opcode, {vote<Function>, operands, Flow::members});
}

// redux.sync d, value, members
template <class T, class Function>
void reduce(Warp& warp, const Instruction& instruction) {
  const T* values = warp.lanes<T>(instruction.operands[1]);
  const u32* members = warp.lanes(instruction.operands[2]);
  Slot results = {};
  for (Lanes left = warp.active; left;) {
    const int first = std::countr_zero(left);
    const Lanes group = members[first] & warp.active;
    T total = values[first];
    for_each_lane(group & ~(Lanes(1) << first), [&](int lane) { total = Function()(total, values[lane]); });
    for_each_lane(group, [&](int lane) { results.lanes[lane] = total; });
    left &= ~group;
  }
  *warp.lanes<Slot>(instruction.operands[0]) = results;
}

template <class T, class Function>
void define_reduction(Forms& forms, const std::string& operation, Function) {
  forms.define("redux.sync." + operation, {reduce<T, Function>, "Www", Flow::members});
}

// match.any.sync d, value, members
template <class T>
void match_any(Warp& warp, const Instruction& instruction) {
  const T* values = warp.lanes<T>(instruction.operands[1]);
  const u32* members = warp.lanes(instruction.operands[2]);
  Slot results = {};
  for_each_lane(warp.active, [&](int lane) {
    for_each_lane(members[lane] & warp.active,
                  [&](int other) { results.lanes[lane] |= Lanes(values[other] == values[lane]) << other; });
  });
  *warp.lanes<Slot>(instruction.operands[0]) = results;
}

void active_mask(Warp& warp, const Instruction& instruction) {
  std::fill_n(warp.lanes(instruction.operands[0]), warp_size, warp.active);
}

}  // namespace

void define_warp_forms(Forms& forms) {
  forms.define("shfl.sync.up.b32", {shuffle<Shuffle::up>, "WP?wwww", Flow::members});
  forms.define("shfl.sync.down.b32", {shuffle<Shuffle::down>, "WP?wwww", Flow::members});
  forms.define("shfl.sync.bfly.b32", {shuffle<Shuffle::butterfly>, "WP?wwww", Flow::members});
  forms.define("shfl.sync.idx.b32", {shuffle<Shuffle::index>, "WP?wwww", Flow::members});

  define_vote(forms, "vote.sync.all.pred", "Ppw", [](Lanes ayes, Lanes voters) { return ayes == voters; });
  define_vote(forms, "vote.sync.any.pred", "Ppw", [](Lanes ayes, Lanes) { return ayes != 0; });
  define_vote(forms, "vote.sync.uni.pred", "Ppw", [](Lanes ayes, Lanes voters) { return ayes == 0 || ayes == voters; });
  define_vote(forms, "vote.sync.ballot.b32", "Wpw", [](Lanes ayes, Lanes) { return ayes; });

  define_reduction<u32>(forms, "add.{s,u}32", [](u32 a, u32 b) { return a + b; });
  define_reduction<u32>(forms, "and.b32", [](u32 a, u32 b) { return a & b; });
  define_reduction<u32>(forms, "or.b32", [](u32 a, u32 b) { return a | b; });
  define_reduction<u32>(forms, "xor.b32", [](u32 a, u32 b) { return a ^ b; });
  define_reduction<u32>(forms, "min.u32", [](u32 a, u32 b) { return std::min(a, b); });
  define_reduction<u32>(forms, "max.u32", [](u32 a, u32 b) { return std::max(a, b); });
  define_reduction<s32>(forms, "min.s32", [](s32 a, s32 b) { return std::min(a, b); });
  define_reduction<s32>(forms, "max.s32", [](s32 a, s32 b) { return std::max(a, b); });

  forms.define("match.any.sync.b32", {match_any<u32>, "Www", Flow::members});
  forms.define("match.any.sync.b64", {match_any<u64>, "Wlw", Flow::members});
  forms.define("activemask.b32", {active_mask, "W"});
}

}  // namespace ptx
