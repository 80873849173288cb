// The two 16-bit float formats. As on the GPU, rounding is to nearest even and every NaN becomes 0x7fff.
// Nothing here branches, so that loops over lanes vectorise.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace ptx {

// Drops the low bits of a number, rounding to nearest even.
inline uint32_t round_off(uint32_t bits, int dropped) {
  return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

// In both, widen ignores the upper 16 bits.
struct BFloat16 {
  static constexpr const char* name = "bf16";
  static constexpr int min_exponent = -126;

  static float widen(uint32_t x) { return std::bit_cast<float>(x << 16); }
  static uint32_t narrow(float x) { return x != x ? 0x7fff : round_off(std::bit_cast<uint32_t>(x), 16); }
};

struct Float16 {
  static constexpr const char* name = "f16";
  static constexpr int min_exponent = -14;

  static float widen(uint32_t x) {
    const uint32_t size = x & 0x7fff;
    const uint32_t subnormal = std::bit_cast<uint32_t>(float(int32_t(size)) * 0x1p-24f);
    // The exponent's bias moves from 15 to 127, and the largest exponent stays the largest.
    const uint32_t other = (size << 13) + ((size >= 0x7c00 ? 224u : 112u) << 23);
    return std::bit_cast<float>((x & 0x8000) << 16 | (size < 0x400 ? subnormal : other));
  }

  static uint32_t narrow(float x) {
    const uint32_t bits = std::bit_cast<uint32_t>(x), size = bits & 0x7fffffff;
    // Floats near a half are 2^-24 apart, as this format's subnormals are, so the sum rounds it.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::fabs(x) + 0.5f) - std::bit_cast<uint32_t>(0.5f);
    const uint32_t normal = round_off(size - (112u << 23), 13);
    const uint32_t rounded = size < 113u << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    return size > 0x7f800000 ? 0x7fff : (bits >> 16 & 0x8000) | rounded;
  }
};

}  // namespace ptx
