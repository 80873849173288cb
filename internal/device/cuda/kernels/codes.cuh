// Codes of 8 and 4 bits: how they become 16-bit floats, and how a matrix of them is stored.
//
// sm_80 has no instruction that converts a code. But if a code's sign, exponent and
// fraction are moved to their places in a 16-bit float, that float is the code's value
// times a small power of two, subnormals included. One multiplication undoes the power
// and applies a scale. An integer is placed as a subnormal. One of 8 bits is stored as a sign and
// a magnitude, like a float. One of 4 bits has an offset, which the same multiply-add takes off.
#pragma once

#include "common.cuh"

DEVICE constexpr unsigned in_both_halves(unsigned half) { return half * 0x10001; }

DEVICE float power_of_two(int exponent) { return __uint_as_float((127 + exponent) << 23); }

DEVICE int code_bits(int code) { return code == CODE_INT8 || code == CODE_E4M3 ? 8 : 4; }

// How one kind of code is placed in Format.
template <class Format>
struct Placement {
  int shift;  // of its lowest bit
  int bias;   // the placed float is the code's value times 2^(bias - Format::EXPONENT_BIAS)
  unsigned mask, sign_carry, kept;
  unsigned zero;  // minus the placed float that stands for 0

  DEVICE explicit Placement(int code) {
    const bool has_offset = code == CODE_INT4;
    const int bits = code_bits(code);
    shift = Format::FRACTION_BITS - (code == CODE_INT8 ? 7 : code == CODE_E2M1 ? 1 : 3);
    bias = code == CODE_INT8 ? -6 : code == CODE_E4M3 ? 7 : code == CODE_E2M1 ? 1 : -2;
    const unsigned all = ((1 << bits) - 1) << shift, top = 1 << (shift + bits - 1);
    mask = in_both_halves(all);
    sign_carry = has_offset ? 0 : in_both_halves(0x8000 - top);
    kept = has_offset ? mask : in_both_halves(0x8000 | (all - top));
    zero = has_offset ? in_both_halves(0x8000 | top) : 0;
  }

  // Takes a code in each half, at `shift` and with no other bit set. The sum carries its sign to the top.
  DEVICE unsigned operator()(unsigned codes) const { return (codes + sign_carry) & kept; }
};

template <class Format>
DEVICE unsigned multiply_pair(unsigned x, unsigned y) {
  return fma_pair(Format(), x, y, in_both_halves(0x8000));
}

// Widens eight Float8 values, exactly.
template <class Format>
DEVICE Bytes16 widen_float8(unsigned first_four, unsigned last_four) {
  const Placement<Format> place(CODE_E4M3);
  const unsigned undo = in_both_halves((2 * Format::EXPONENT_BIAS - place.bias) << Format::FRACTION_BITS);
  Bytes16 pairs;
  UNROLL for (int i = 0; i < 4; i++) {
    const unsigned spread = __byte_perm(i < 2 ? first_four : last_four, 0, i % 2 == 0 ? 0x4140 : 0x4342);
    pairs.at[i] = multiply_pair<Format>(place(spread << place.shift), undo);
  }
  return pairs;
}

// Rounds to the nearest Float8, ties to even. As on the CPU, whatever is too large or not a number becomes 448.
DEVICE unsigned char narrow_float8(float x) {
  const float size = fminf(fabsf(x), 448);
  // The last bit of this power of two is worth one step of Float8 at that size, so the sum does the rounding.
  const unsigned exponent = max(__float_as_uint(size) >> 23, 127u - 6), anchor = (exponent + 20) << 23;
  const unsigned steps = __float_as_uint(size + __uint_as_float(anchor)) - anchor;
  return (__float_as_uint(x) >> 24 & 0x80) | (8 * (exponent - (127 - 6)) + steps);
}

// A quantized matrix is cut into bands of PATCH_WEIGHTS rows, and each band into patches
// of ROW_MULTIPLE columns. Each expert starts a band.
//
// Of a patch, lane 4 * group + member takes the rows `group` and `group + 8`, and in those
// the LANE_COLUMNS columns from LANE_COLUMNS * member on, which always share a scale. A patch
// is [part][lane] of 16 bytes, so a warp reads it in whole lines. A lane's words hold its upper
// row and then its lower row. Turning a word right by a multiple of the codes' width brings the
// codes of two neighbouring columns to Placement::shift of its halves.
//
// Scales are [band][group of columns][group][upper row, lower row], in Format. A row's are
// relative to its largest, which is stored as about the largest power of two that Format has.
// So a widened weight neither overflows nor underflows float16, whatever the checkpoint's scales
// are. The rest of the scale is in the row's factor, which multiplies the float32 sum.
constexpr int LANE_COLUMNS = ROW_MULTIPLE / 4;

DEVICE int band_of(const Weights& w, int expert, int row) { return expert * divide_up(w.rows, PATCH_WEIGHTS) + row / PATCH_WEIGHTS; }

DEVICE int stored_groups(const Weights& w) { return ((w.stride - 1) >> w.group_shift) + 1; }

// In bytes, from the start of a band to the patch that starts at a column.
DEVICE unsigned patch_offset(int column, int bits) { return column * (PATCH_WEIGHTS * bits / 8); }

DEVICE char* band_codes(const Weights& w, int band, int bits) { return w.data + size_t(band) * patch_offset(w.stride, bits); }

// One of a row's words of codes, which are numbered in the order of their columns.
DEVICE char* code_word(const Weights& w, int band, int row_in_band, int word) {
  const int bits = code_bits(w.code), lane_words = LANE_COLUMNS * bits / 32;
  const int run = word >> (bits / 4), lane = row_in_band % 8 * 4 + run % 4, index = row_in_band / 8 * lane_words + (word & (lane_words - 1));
  return band_codes(w, band, bits) + patch_offset(run / 4 * ROW_MULTIPLE, bits) + 16 * (index / 4 * WARP + lane) + index % 4 * 4;
}

DEVICE Half* band_scales(const Weights& w, int band) { return w.scales + size_t(band) * stored_groups(w) * PATCH_WEIGHTS; }

// A row's first scale. Each further one is PATCH_WEIGHTS on.
DEVICE Half* row_scales(const Weights& w, int band, int row_in_band) { return band_scales(w, band) + row_in_band % 8 * 2 + row_in_band / 8; }
