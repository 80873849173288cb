// Floating-point arithmetic and comparisons. The decoder applies .ftz, .sat and
// directed rounding, with the forms at the end of this file.
//
// An approximate instruction is within the ISA's bounds, but does not give a GPU's bits.
#include <cfenv>

#include "../formats.h"
#include "lanewise.h"

namespace ptx {
namespace {

// A NaN loses to a number, and -0 is less than +0.
template <class T>
T smaller(T a, T b) {
  return (b != b) | (a < b) | ((a == b) & (std::copysign(T(1), a) < 0)) ? a : b;
}

template <class T>
T larger(T a, T b) {
  return (b != b) | (a > b) | ((a == b) & (std::copysign(T(1), a) > 0)) ? a : b;
}

float flush(float x) { return std::fabs(x) < 0x1p-126f ? std::copysign(0.0f, x) : x; }

// The library's exp2 does not vectorise, and softmax runs little else.
float power_of_two(float x) {
  const double clamped = x > -200 ? (x < 200 ? x : 200) : -200, whole = std::nearbyint(clamped);
  const double y = (clamped - whole) * 0.6931471805599453;
  double series = 1;
#pragma GCC unroll 8
  for (int term = 8; term > 0; term--) series = 1 + series * y * (1.0 / term);
  const float result = series * std::bit_cast<double>(u64(s32(whole) + 1023) << 52);
  return x == x ? result : x;
}

template <class T>
void define_arithmetic(Forms& forms) {
  const std::string flushes = sizeof(T) == 4 ? "{,.ftz}" : "", saturates = sizeof(T) == 4 ? "{,.sat}" : "";
  const Definer with_saturation(forms, flushes + saturates + "." + type_name<T>());
  with_saturation("add{,.rn,.rz,.rm,.rp}$", [](T a, T b) { return a + b; });
  with_saturation("sub{,.rn,.rz,.rm,.rp}$", [](T a, T b) { return a - b; });
  with_saturation("mul{,.rn,.rz,.rm,.rp}$", [](T a, T b) { return a * b; });
  with_saturation("{fma,mad}{.rn,.rz,.rm,.rp}$", [](T a, T b, T c) { return std::fma(a, b, c); });

  const Definer define(forms, flushes + "." + type_name<T>());
  define("div{.rn,.rz,.rm,.rp}$", [](T a, T b) { return a / b; });
  define("rcp{.rn,.rz,.rm,.rp}$", [](T a) { return 1 / a; });
  define("sqrt{.rn,.rz,.rm,.rp}$", [](T a) { return std::sqrt(a); });
  define("rsqrt.approx$", [](T a) -> T { return 1 / std::sqrt(double(a)); });
  define("abs$", [](T a) { return std::fabs(a); });
  define("neg$", [](T a) { return -a; });
  define("min$", [](T a, T b) { return smaller(a, b); });
  define("max$", [](T a, T b) { return larger(a, b); });

  // Those that end in u are also true if either is a NaN.
  define("setp.eq$", [](T a, T b) { return a == b; });
  define("setp.ne$", [](T a, T b) -> bool { return (a < b) | (a > b); });
  define("setp.lt$", [](T a, T b) { return a < b; });
  define("setp.le$", [](T a, T b) { return a <= b; });
  define("setp.gt$", [](T a, T b) { return a > b; });
  define("setp.ge$", [](T a, T b) { return a >= b; });
  define("setp.equ$", [](T a, T b) { return !((a < b) | (a > b)); });
  define("setp.neu$", [](T a, T b) { return a != b; });
  define("setp.ltu$", [](T a, T b) { return !(a >= b); });
  define("setp.leu$", [](T a, T b) { return !(a > b); });
  define("setp.gtu$", [](T a, T b) { return !(a <= b); });
  define("setp.geu$", [](T a, T b) { return !(a < b); });
  define("setp.num$", [](T a, T b) -> bool { return (a == a) & (b == b); });
  define("setp.nan$", [](T a, T b) -> bool { return (a != a) | (b != b); });

  const Definer plain(forms, type_name<T>());
  plain("copysign.$", [](T sign, T size) { return std::copysign(size, sign); });
  plain("testp.finite.$", [](T a) { return std::isfinite(a); });
  plain("testp.infinite.$", [](T a) { return std::isinf(a); });
  plain("testp.number.$", [](T a) { return a == a; });
  plain("testp.notanumber.$", [](T a) { return a != a; });
}

// Rounds to odd, so that rounding once more to 16 bits gives what rounding once would.
float round_to_odd(double x) {
  const float nearest = x;
  const u32 toward_zero = std::bit_cast<u32>(nearest) - (std::fabs(nearest) > std::fabs(x));
  return x != x || nearest == x ? nearest : std::bit_cast<float>(toward_zero | 1);
}

// One handler serves a single value and a pair, since nothing reads the upper half of a 16-bit register.
template <class Format, class Function>
u32 on_halves(Function function, auto... pairs) {
  return Format::narrow(function(Format::widen(pairs)...)) | Format::narrow(function(Format::widen(pairs >> 16)...)) << 16;
}

template <class Format>
void define_half_arithmetic(Forms& forms) {
  const Definer define(forms, Format::name + std::string("{,x2}"));
  define("add{,.rn}.$", [](u32 a, u32 b) { return on_halves<Format>([](float x, float y) { return x + y; }, a, b); });
  define("sub{,.rn}.$", [](u32 a, u32 b) { return on_halves<Format>([](float x, float y) { return x - y; }, a, b); });
  define("mul{,.rn}.$", [](u32 a, u32 b) { return on_halves<Format>([](float x, float y) { return x * y; }, a, b); });
  define("fma.rn.$", [](u32 a, u32 b, u32 c) {
    return on_halves<Format>([](double x, double y, double z) { return round_to_odd(x * y + z); }, a, b, c);
  });
  define("min.$", [](u32 a, u32 b) { return on_halves<Format>(smaller<float>, a, b); });
  define("max.$", [](u32 a, u32 b) { return on_halves<Format>(larger<float>, a, b); });
  define("neg.$", [](u32 a) { return a ^ 0x80008000; });
  define("abs.$", [](u32 a) { return a & 0x7fff7fff; });
}

template <int mode>
void set_rounding(Warp&, const Instruction&) {
  std::fesetround(mode);
}

}  // namespace

void define_float_forms(Forms& forms) {
  define_arithmetic<float>(forms);
  define_arithmetic<double>(forms);
  define_half_arithmetic<Float16>(forms);
  define_half_arithmetic<BFloat16>(forms);

  const Definer define(forms, "{,.ftz}.f32");
  define("min.NaN$", [](float a, float b) { return a != a || b != b ? a + b : smaller(a, b); });
  define("max.NaN$", [](float a, float b) { return a != a || b != b ? a + b : larger(a, b); });
  define("div.full$", [](float a, float b) { return a / b; });
  // The ISA gives 0 for a divisor above 2^126.
  define("div.approx$", [](float a, float b) { return std::fabs(b) > 0x1p126f ? a * flush(1 / b) : a / b; });
  define("rcp.approx$", [](float a) { return 1 / a; });
  define("sqrt.approx$", [](float a) { return std::sqrt(a); });
  define("ex2.approx$", [](float a) { return power_of_two(a); });
  define("lg2.approx$", [](float a) { return std::log2(a); });
  define("sin.approx$", [](float a) { return std::sin(a); });
  define("cos.approx$", [](float a) { return std::cos(a); });
  define("tanh.approx.f32", [](float a) { return std::tanh(a); });
  // It has only the upper 32 bits of its argument and of its result.
  define("rcp.approx.ftz.f64", [](u64 a) { return std::bit_cast<u64>(1 / std::bit_cast<double>(a >> 32 << 32)) >> 32 << 32; });

  define("flush", [](float a) { return flush(a); });
  define("saturate", [](float a) { return a > 0 ? (a < 1 ? a : 1) : 0; });
  forms.define("round .rn", {set_rounding<FE_TONEAREST>, ""});
  forms.define("round .rz", {set_rounding<FE_TOWARDZERO>, ""});
  forms.define("round .rm", {set_rounding<FE_DOWNWARD>, ""});
  forms.define("round .rp", {set_rounding<FE_UPWARD>, ""});
}

}  // namespace ptx
