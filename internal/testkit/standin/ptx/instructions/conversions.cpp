// cvt between types, and cvta between state spaces.
#include <limits>

#include "../formats.h"
#include "lanewise.h"

namespace ptx {
namespace {

template <class To, class... From>
void define_from_integers(Forms& forms) {
  (Definer(forms, type_name<To>() + "." + type_name<From>())("cvt.$", [](From a) { return To(a); }), ...);
}

template <class... Integers>
void define_between_integers(Forms& forms) {
  (define_from_integers<Integers, Integers...>(forms), ...);
}

// A value out of range is clamped. A NaN gives 0, unless either type has 64 bits.
template <class To, class From>
To to_integer(From whole) {
  using Limits = std::numeric_limits<To>;
  if (whole != whole) return sizeof(To) == 8 || sizeof(From) == 8 ? To(1) << (width<To> - 1) : 0;
  return whole >= From(Limits::max()) ? Limits::max() : whole <= From(Limits::min()) ? Limits::min() : To(whole);
}

template <class Integer, class Float>
void define_integer_and_float(Forms& forms) {
  const std::string flushes = sizeof(Float) == 4 ? "{,.ftz}" : "";
  Definer(forms, type_name<Float>() + "." + type_name<Integer>())("cvt{.rn,.rz,.rm,.rp}.$", [](Integer a) { return Float(a); });
  const Definer define(forms, flushes + "{,.sat}." + type_name<Integer>() + "." + type_name<Float>());
  define("cvt.rni$", [](Float a) { return to_integer<Integer>(std::nearbyint(a)); });
  define("cvt.rzi$", [](Float a) { return to_integer<Integer>(std::trunc(a)); });
  define("cvt.rmi$", [](Float a) { return to_integer<Integer>(std::floor(a)); });
  define("cvt.rpi$", [](Float a) { return to_integer<Integer>(std::ceil(a)); });
}

template <class Float>
void define_for_float(Forms& forms) {
  define_integer_and_float<s16, Float>(forms);
  define_integer_and_float<s32, Float>(forms);
  define_integer_and_float<s64, Float>(forms);
  define_integer_and_float<u16, Float>(forms);
  define_integer_and_float<u32, Float>(forms);
  define_integer_and_float<u64, Float>(forms);
  const Definer define(forms, sizeof(Float) == 4 ? "{,.ftz}{,.sat}.f32.f32" : ".f64.f64");
  define("cvt$", [](Float a) { return a; });
  define("cvt.rni$", [](Float a) { return std::nearbyint(a); });
  define("cvt.rzi$", [](Float a) { return std::trunc(a); });
  define("cvt.rmi$", [](Float a) { return std::floor(a); });
  define("cvt.rpi$", [](Float a) { return std::ceil(a); });
}

template <class Format>
void define_for_half(Forms& forms) {
  const Definer define(forms, Format::name);
  define("cvt.f32.$", [](u32 a) { return Format::widen(a); });
  define("cvt.rn.$.f32", [](float a) { return Format::narrow(a); });
  define("cvt.rn.$x2.f32", [](float high, float low) { return Format::narrow(high) << 16 | Format::narrow(low); });
}

template <Space space>
void define_for_space(Forms& forms, const char* names) {
  const Definer define(forms, names);
  define("cvta.$.u64", [](u64 address) { return address + window_of(space); });
  define("cvta.to.$.u64", [](u64 address) { return address - window_of(space); });
}

}  // namespace

void define_conversion_forms(Forms& forms) {
  define_between_integers<u8, u16, u32, u64, s8, s16, s32, s64>(forms);
  define_for_float<float>(forms);
  define_for_float<double>(forms);
  define_for_half<Float16>(forms);
  define_for_half<BFloat16>(forms);
  const Definer define(forms);
  define("cvt{,.ftz}.f64.f32", [](float a) { return double(a); });
  define("cvt{.rn,.rz,.rm,.rp}{,.ftz}{,.sat}.f32.f64", [](double a) { return float(a); });

  define_for_space<Space::global>(forms, "{global,const}");
  define_for_space<Space::shared>(forms, "shared{,::cta}");
  define_for_space<Space::local>(forms, "local");
  define_for_space<Space::param>(forms, "param");
}

}  // namespace ptx
