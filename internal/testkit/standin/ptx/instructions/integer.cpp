// Integer arithmetic, logic, comparisons and moves. Signed overflow wraps, since this is compiled with -fwrapv.
#include "lanewise.h"

namespace ptx {
namespace {

// The type of twice the width.
template <class T>
using Doubled =
    std::conditional_t<std::is_signed_v<T>,
                       std::conditional_t<sizeof(T) == 8, __int128, std::conditional_t<sizeof(T) == 4, s64, s32>>,
                       std::conditional_t<sizeof(T) == 8, unsigned __int128, std::conditional_t<sizeof(T) == 4, u64, u32>>>;

template <class T>
T low_bits(u32 count) {
  return count >= width<T> ? ~T(0) : (T(1) << count) - 1;
}

// Those that are the same whether signed or not.
template <class T>
void define_by_width(Forms& forms) {
  const Definer define(forms, std::to_string(width<T>));
  define("add.{s,u}$", [](T a, T b) -> T { return a + b; });
  define("sub.{s,u}$", [](T a, T b) -> T { return a - b; });
  define("mul.lo.{s,u}$", [](T a, T b) -> T { return a * b; });
  define("mad.lo.{s,u}$", [](T a, T b, T c) -> T { return a * b + c; });
  define("neg.s$", [](T a) -> T { return -a; });
  define("and.b$", [](T a, T b) -> T { return a & b; });
  define("or.b$", [](T a, T b) -> T { return a | b; });
  define("xor.b$", [](T a, T b) -> T { return a ^ b; });
  define("not.b$", [](T a) -> T { return ~a; });
  define("cnot.b$", [](T a) -> T { return a == 0; });
  define("shl.b$", [](T a, u32 count) -> T { return count < width<T> ? a << count : 0; });
  define("setp.eq.{b,s,u}$", [](T a, T b) { return a == b; });
  define("setp.ne.{b,s,u}$", [](T a, T b) { return a != b; });
  define(sizeof(T) == 2 ? "mov.{b,s,u}$" : "mov.{b,s,u,f}$", [](T a) { return a; });
  define(sizeof(T) == 2 ? "selp.{b,s,u}$" : "selp.{b,s,u,f}$", [](T a, T b, bool first) { return first ? a : b; });
}

template <class T>
void define_by_sign(Forms& forms) {
  using Wide = Doubled<T>;
  constexpr bool is_signed = std::is_signed_v<T>;
  const Definer define(forms, type_name<T>());
  define("mul.hi.$", [](T a, T b) -> T { return Wide(a) * b >> width<T>; });
  define("mad.hi.$", [](T a, T b, T c) -> T { return T(Wide(a) * b >> width<T>) + c; });
  if constexpr (sizeof(T) < 8) {
    define("mul.wide.$", [](T a, T b) -> Wide { return Wide(a) * b; });
    define("mad.wide.$", [](T a, T b, Wide c) -> Wide { return Wide(a) * b + c; });
  }
  // Division by zero has an unspecified result and no trap. The host would trap on that, and on the lowest value over -1.
  define("div.$", [](T a, T b) -> T { return b == 0 ? T(-1) : is_signed && b == T(-1) ? -a : a / b; });
  define("rem.$", [](T a, T b) -> T { return b == 0 ? T(-1) : is_signed && b == T(-1) ? 0 : a % b; });
  define("min.$", [](T a, T b) { return a < b ? a : b; });
  define("max.$", [](T a, T b) { return a > b ? a : b; });
  define(is_signed ? "setp.lt.$" : "setp.{lt,lo}.$", [](T a, T b) { return a < b; });
  define(is_signed ? "setp.le.$" : "setp.{le,ls}.$", [](T a, T b) { return a <= b; });
  define(is_signed ? "setp.gt.$" : "setp.{gt,hi}.$", [](T a, T b) { return a > b; });
  define(is_signed ? "setp.ge.$" : "setp.{ge,hs}.$", [](T a, T b) { return a >= b; });
  if constexpr (is_signed) {
    define("abs.$", [](T a) -> T { return a < 0 ? -a : a; });
    define("shr.$", [](T a, u32 count) -> T { return a >> (count < width<T> ? count : width<T> - 1); });
  } else {
    Definer(forms, std::to_string(width<T>))("shr.{b,u}$", [](T a, u32 count) -> T { return count < width<T> ? a >> count : 0; });
  }
}

template <class T>
T extract_field(T a, u32 start, u32 length) {
  return start < width<T> ? a >> start & low_bits<T>(length) : 0;
}

template <class T>
void define_bit_fields(Forms& forms) {
  static constexpr u32 top = width<T> - 1;
  const Definer define(forms, std::to_string(width<T>));
  define("popc.b$", [](T a) -> u32 { return std::popcount(a); });
  define("clz.b$", [](T a) -> u32 { return std::countl_zero(a); });
  define("bfind.u$", [](T a) -> u32 { return top - std::countl_zero(a); });
  define("bfind.s$", [](T a) -> u32 { return top - std::countl_zero(a >> top ? T(~a) : a); });
  define("bfind.shiftamt.u$", [](T a) -> u32 { return a ? std::countl_zero(a) : -1; });
  define("brev.b$", [](T a) {
    T reversed = 0;
    for (u32 bit = 0; bit <= top; bit++) reversed |= (a >> bit & 1) << (top - bit);
    return reversed;
  });
  define("bfe.u$", [](T a, u8 start, u8 length) { return extract_field(a, start, length); });
  define("bfe.s$", [](T a, u8 start, u8 length) -> T {
    const bool negative = length && (a >> std::min<u32>(start + length - 1, top) & 1);
    const u32 kept = start > top ? 0 : std::min<u32>(length, width<T> - start);
    return extract_field(a, start, length) | (negative ? ~low_bits<T>(kept) : 0);
  });
  define("bfi.b$", [](T field, T base, u8 start, u8 length) -> T {
    if (start > top) return base;
    const T mask = low_bits<T>(length) << start;
    return (base & ~mask) | (field << start & mask);
  });
}

u64 concatenate(u32 low, u32 high) { return u64(high) << 32 | low; }

// Each nibble of the selector picks one of the eight bytes, or with its top bit that byte's sign.
u32 permute_bytes(u32 a, u32 b, u32 selector) {
  u32 result = 0;
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) {
    const u32 nibble = selector >> 4 * i, byte = (nibble & 4 ? b : a) >> 8 * (nibble & 3) & 0xff;
    result |= (nibble & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

// Bit 4a + 2b + c of the table is the result for those inputs.
u32 look_up_bits(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
#pragma GCC unroll 8
  for (int row = 0; row < 8; row++) result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

// mov {low, ..., high}, whole
template <class Whole, class Part>
void split_register(Warp& warp, const Instruction& instruction) {
  constexpr int parts = sizeof(Whole) / sizeof(Part);
  Whole wholes[warp_size];
  std::copy_n(warp.lanes<Whole>(instruction.operands[parts]), warp_size, wholes);
  for (int i = 0; i < parts; i++) {
    u32* results = warp.lanes(instruction.operands[i]);
    for (int lane = 0; lane < warp_size; lane++) results[lane] = Part(wholes[lane] >> i * width<Part>);
  }
}

}  // namespace

void define_integer_forms(Forms& forms) {
  define_by_width<u16>(forms);
  define_by_width<u32>(forms);
  define_by_width<u64>(forms);
  define_by_sign<u16>(forms);
  define_by_sign<u32>(forms);
  define_by_sign<u64>(forms);
  define_by_sign<s16>(forms);
  define_by_sign<s32>(forms);
  define_by_sign<s64>(forms);
  define_bit_fields<u32>(forms);
  define_bit_fields<u64>(forms);

  const Definer define(forms);
  define("prmt.b32", [](u32 a, u32 b, u32 selector) { return permute_bytes(a, b, selector); });
  define("lop3.b32", [](u32 a, u32 b, u32 c, u32 table) { return look_up_bits(a, b, c, table); });
  define("shf.l.wrap.b32", [](u32 low, u32 high, u32 count) -> u32 { return concatenate(low, high) << count % 32 >> 32; });
  define("shf.r.wrap.b32", [](u32 low, u32 high, u32 count) -> u32 { return concatenate(low, high) >> count % 32; });
  define("shf.l.clamp.b32",
         [](u32 low, u32 high, u32 count) -> u32 { return concatenate(low, high) << std::min(count, 32u) >> 32; });
  define("shf.r.clamp.b32", [](u32 low, u32 high, u32 count) -> u32 { return concatenate(low, high) >> std::min(count, 32u); });
  define("mul24.lo.u32", [](u32 a, u32 b) { return (a & 0xffffff) * (b & 0xffffff); });
  define("mul24.lo.s32", [](s32 a, s32 b) { return (a << 8 >> 8) * (b << 8 >> 8); });

  define("mov.pred", [](bool a) { return a; });
  define("not.pred", [](bool a) { return !a; });
  define("and.pred", [](bool a, bool b) -> bool { return a & b; });
  define("or.pred", [](bool a, bool b) -> bool { return a | b; });
  define("xor.pred", [](bool a, bool b) { return a != b; });

  // The decoder adds the number of parts to a move from or into a vector.
  define("mov.b32 from 2", [](u16 low, u16 high) { return u32(high) << 16 | low; });
  define("mov.b64 from 2", [](u32 low, u32 high) { return concatenate(low, high); });
  define("mov.b64 from 4", [](u16 a, u16 b, u16 c, u16 d) { return concatenate(u32(b) << 16 | a, u32(d) << 16 | c); });
  define.define("mov.b32 into 2", split_register<u32, u16>, "WWw");
  define.define("mov.b64 into 2", split_register<u64, u32>, "WWl");
  define.define("mov.b64 into 4", split_register<u64, u16>, "WWWWl");
}

}  // namespace ptx
