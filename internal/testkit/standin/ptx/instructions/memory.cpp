// Loads, stores, atomics and asynchronous copies. forms.cpp has their qualifiers.
#include <cstring>

#include "../addressing.h"
#include "lanewise.h"

namespace ptx {
namespace {

// Every lane reads the same parameter, and a small kernel does little else.
template <class T, int count>
bool load_parameter(Warp& warp, const Instruction& instruction) {
  const Operand base = instruction.operands[count];
  if (instruction.space != Space::param || base.file != Operand::literals) return false;
  const std::vector<char>& parameters = warp.block->launch.parameters;
  const u64 address = *warp.lanes<u64>(base) + instruction.offsets[0];
  T values[count];
  if (address % sizeof values || address >= parameters.size() || address + sizeof values > parameters.size()) return false;
  std::memcpy(values, &parameters[address], sizeof values);
  for (int i = 0; i < count; i++) std::fill_n(warp.lanes<Held<T>>(instruction.operands[i]), warp_size, values[i]);
  return true;
}

template <class T, int count>
void load(Warp& warp, const Instruction& instruction) {
  if (load_parameter<T, count>(warp, instruction)) return;
  Accesses accesses(Accesses::read, sizeof(T) * count);
  locate(warp, instruction, warp.active, accesses);
  T values[warp_size][count];
  for_each_lane(warp.active, [&](int lane) { std::memcpy(values[lane], accesses.pointers[lane], sizeof values[lane]); });
  for (int i = 0; i < count; i++) {
    Held<T>* results = warp.lanes<Held<T>>(instruction.operands[i]);
    for (int lane = 0; lane < warp_size; lane++) results[lane] = values[lane][i];
  }
  warp.block->races.check(warp, instruction, accesses);
}

template <class T, int count>
void store(Warp& warp, const Instruction& instruction) {
  Accesses accesses(Accesses::write, sizeof(T) * count);
  locate(warp, instruction, warp.active, accesses);
  T values[warp_size][count];
  for (int i = 0; i < count; i++) {
    const Held<T>* sources = warp.lanes<Held<T>>(instruction.operands[1 + i]);
    for (int lane = 0; lane < warp_size; lane++) values[lane][i] = sources[lane];
  }
  // All lanes compare before any writes, since several may have the same address.
  for_each_lane(warp.active, [&](int lane) {
    accesses.unchanged |= Lanes(!std::memcmp(accesses.pointers[lane], values[lane], sizeof values[lane])) << lane;
  });
  for_each_lane(warp.active, [&](int lane) { std::memcpy(accesses.pointers[lane], values[lane], sizeof values[lane]); });
  warp.block->races.check(warp, instruction, accesses);
}

template <class T, int count>
void define_vector(Forms& forms, const std::string& loaded, const std::string& stored) {
  const std::string vector = count == 1 ? "." : ".v" + std::to_string(count) + ".";
  forms.define("{ld,ldu}" + vector + loaded, {load<T, count>, std::string(count, capital<T>) + "a"});
  if constexpr (std::is_unsigned_v<T>) {
    forms.define("st" + vector + stored, {store<T, count>, "a" + std::string(count, letter<T>)});
  }
}

// Only a load of a narrow signed type differs from that of plain bits.
template <class T>
void define_vectors(Forms& forms, const std::string& loaded, const std::string& stored) {
  define_vector<T, 1>(forms, loaded, stored);
  define_vector<T, 2>(forms, loaded, stored);
  if constexpr (sizeof(T) < 8) define_vector<T, 4>(forms, loaded, stored);
}

// atom has a destination, and red has none. Only cas has a second value.
template <class T, class Function>
void update(Warp& warp, const Instruction& instruction) {
  Accesses accesses(Accesses::update, sizeof(T));
  locate(warp, instruction, warp.active, accesses);
  const T* first = warp.lanes<T>(instruction.operands[instruction.destinations + 1]);
  const T* last = warp.lanes<T>(instruction.operands[instruction.operand_count - 1]);
  for_each_lane(warp.active, [&](int lane) {
    T& value = *reinterpret_cast<T*>(accesses.pointers[lane]);
    const T old = std::exchange(value, Function()(value, first[lane], last[lane]));
    if (instruction.destinations) warp.lanes<T>(instruction.operands[0])[lane] = old;
  });
  warp.block->races.check(warp, instruction, accesses);
}

template <class T, class Function>
void define_atomic(Forms& forms, const std::string& operation, Function) {
  const std::string sources = "a" + std::string(operation.starts_with("cas") ? 2 : 1, letter<T>);
  forms.define("atom." + operation, {update<T, Function>, capital<T> + sources});
  if (!operation.starts_with("cas") && !operation.starts_with("exch")) {
    forms.define("red." + operation, {update<T, Function>, sources});
  }
}

template <class T>
void define_integer_atomics(Forms& forms) {
  using Signed = std::make_signed_t<T>;
  const std::string bits = std::to_string(width<T>);
  define_atomic<T>(forms, "add.{s,u}" + bits, [](T old, T a, T) { return old + a; });
  define_atomic<T>(forms, "and.b" + bits, [](T old, T a, T) { return old & a; });
  define_atomic<T>(forms, "or.b" + bits, [](T old, T a, T) { return old | a; });
  define_atomic<T>(forms, "xor.b" + bits, [](T old, T a, T) { return old ^ a; });
  define_atomic<T>(forms, "exch.b" + bits, [](T, T a, T) { return a; });
  define_atomic<T>(forms, "cas.b" + bits, [](T old, T expected, T a) { return old == expected ? a : old; });
  define_atomic<T>(forms, "min.u" + bits, [](T old, T a, T) { return std::min(old, a); });
  define_atomic<T>(forms, "max.u" + bits, [](T old, T a, T) { return std::max(old, a); });
  define_atomic<Signed>(forms, "min.s" + bits, [](Signed old, Signed a, Signed) { return std::min(old, a); });
  define_atomic<Signed>(forms, "max.s" + bits, [](Signed old, Signed a, Signed) { return std::max(old, a); });
}

// cp.async [shared], [global], bytes, bytes to read. The rest is filled with zeros.
// The data moves at once, and the race detector forbids its use until the wait.
void copy_async(Warp& warp, const Instruction& instruction) {
  const u32 bytes = warp.uniform(instruction.operands[2]);
  if (bytes != 4 && bytes != 8 && bytes != 16) {
    fail(warp, instruction.line, std::countr_zero(warp.active), "cp.async cannot copy %u bytes", bytes);
  }
  const u32* wanted = warp.lanes(instruction.operands[3]);
  const bool reads_all = instruction.operands[3].file == Operand::literals && wanted[0] == ~0u;
  Lanes whole = 0;
  for (int lane = 0; lane < warp_size; lane++) whole |= Lanes(wanted[lane] == bytes) << lane;
  whole = reads_all ? warp.active : whole & warp.active;

  Accesses to(Accesses::async_write, bytes);
  locate(warp, instruction, Space::shared, instruction.operands[0], instruction.offsets[0], warp.active, to, bytes);
  const auto copy = [&](Lanes lanes, u32 used) {
    Accesses from(Accesses::read, bytes);
    locate(warp, instruction, Space::global, instruction.operands[1], instruction.offsets[1], lanes, from, used);
    for_each_lane(lanes, [&](int lane) {
      // A size that the compiler knows makes the usual copy one instruction.
      if (used == 16) {
        std::memcpy(to.pointers[lane], from.pointers[lane], 16);
      } else {
        std::memcpy(to.pointers[lane], from.pointers[lane], used);
      }
    });
    warp.block->races.check(warp, instruction, from);
  };
  if (whole) copy(whole, bytes);
  for_each_lane(warp.active & ~whole, [&](int lane) {
    if (wanted[lane] > bytes) fail(warp, instruction.line, lane, "cp.async reads %u bytes for a copy of %u", wanted[lane], bytes);
    std::memset(to.pointers[lane], 0, bytes);
    if (wanted[lane]) copy(Lanes(1) << lane, wanted[lane]);
  });
  warp.block->races.check(warp, instruction, to);
  for_each_lane(warp.active, [&](int lane) {
    warp.copies.push_back({u32(to.addresses[lane]), warp.committed_groups[lane], u8(lane), u8(bytes)});
  });
}

void commit_copies(Warp& warp, const Instruction&) {
  for (int lane = 0; lane < warp_size; lane++) warp.committed_groups[lane] += warp.active >> lane & 1;
}

void complete_copies(Warp& warp, u32 groups_left) {
  std::erase_if(warp.copies, [&](const PendingCopy& copy) {
    const bool done = (warp.active >> copy.lane & 1) && warp.committed_groups[copy.lane] - copy.group > groups_left;
    if (done) warp.block->races.complete_copy(warp, copy.address, copy.bytes);
    return done;
  });
}

void wait_for_groups(Warp& warp, const Instruction& instruction) { complete_copies(warp, warp.uniform(instruction.operands[0])); }

void wait_for_all_copies(Warp& warp, const Instruction& instruction) {
  commit_copies(warp, instruction);
  complete_copies(warp, 0);
}

// cp.async.bulk.prefetch moves nothing here, but has rules of its own.
void prefetch_bulk(Warp& warp, const Instruction& instruction) {
  const u32* sizes = warp.lanes(instruction.operands[1]);
  for_each_lane(warp.active, [&](int lane) {
    if (sizes[lane] % 16) {
      fail(warp, instruction.line, lane, "a bulk prefetch of %u bytes, which is not a multiple of 16", sizes[lane]);
    }
    Accesses range(Accesses::read, 16);
    if (sizes[lane]) {
      locate(warp, instruction, Space::global, instruction.operands[0], instruction.offsets[0], Lanes(1) << lane, range,
             sizes[lane]);
    }
  });
}

void advise_cache(Warp&, const Instruction&) {}

}  // namespace

void define_memory_forms(Forms& forms) {
  define_vectors<u8>(forms, "{b,u}8", "{b,u,s}8");
  define_vectors<u16>(forms, "{b,u}16", "{b,u,s}16");
  define_vectors<u32>(forms, "{b,u,s,f}32", "{b,u,s,f}32");
  define_vectors<u64>(forms, "{b,u,s,f}64", "{b,u,s,f}64");
  define_vectors<s8>(forms, "s8", "");
  define_vectors<s16>(forms, "s16", "");

  define_integer_atomics<u32>(forms);
  define_integer_atomics<u64>(forms);
  define_atomic<u32>(forms, "inc.u32", [](u32 old, u32 limit, u32) { return old >= limit ? 0 : old + 1; });
  define_atomic<u32>(forms, "dec.u32", [](u32 old, u32 limit, u32) { return old == 0 || old > limit ? limit : old - 1; });
  define_atomic<float>(forms, "add.f32", [](float old, float a, float) { return old + a; });
  define_atomic<double>(forms, "add.f64", [](double old, double a, double) { return old + a; });

  forms.define("cp.async.{ca,cg}.shared{,::cta}.global", {copy_async, "aaww?"});
  forms.define("cp.async.commit_group", {commit_copies, ""});
  forms.define("cp.async.wait_group", {wait_for_groups, "w"});
  forms.define("cp.async.wait_all", {wait_for_all_copies, ""});

  forms.define("cp.async.bulk.prefetch.L2.global", {prefetch_bulk, "aw", Flow::next, 90});
  forms.define("prefetch{,.global}.{L1,L2,L2::evict_last,L2::evict_normal}", {advise_cache, "a"});
  forms.define("createpolicy.fractional.L2::evict_{last,normal,first,unchanged}{,.L2::evict_first,.L2::evict_unchanged}.b64",
               {advise_cache, "Lf?"});
}

}  // namespace ptx
