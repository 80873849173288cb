// Every sum here has a fixed order and nothing is fused, so all processors choose the same codes.
#include "rounding.h"

#include <math.h>
#include <string.h>

// GCC takes this from -std=c11.
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#endif

// These are for int4.
enum {
  GROUP = 16,
  GROUPS = BLOCK / GROUP,
  MAX_MULTIPLE = 15,
  MULTIPLE_BITS = 5,
  UNIT_SHIFT = GROUPS * MULTIPLE_BITS - 1, // the bits that a unit lacks of a float
  UNITS_TRIED = 3,
  MULTIPLES_TRIED = 4,
  TRIALS = MULTIPLES_TRIED * GROUPS,
};

static inline uint32_t bits_of(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

static inline float float_of(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

static inline uint32_t half_at(const char *saved, int i) {
  uint16_t half;
  memcpy(&half, saved + 2 * (size_t)i, sizeof half);
  return half;
}

void baton_widen_weights(float *restrict weights, const char *restrict saved, enum saved_type type, int count) {
  if (type == SAVED_F32) memcpy(weights, saved, count * sizeof(float));
  if (type == SAVED_BF16)
    for (int i = 0; i < count; i++) weights[i] = float_of(half_at(saved, i) << 16);
  if (type == SAVED_F16)
    for (int i = 0; i < count; i++) {
      // The product moves the exponent's bias from 15 to 127, subnormals included.
      const uint32_t sign = (half_at(saved, i) & 0x8000) << 16, rest = (half_at(saved, i) & 0x7fff) << 13;
      weights[i] = float_of(sign | bits_of(float_of(rest) * 0x1p112f) | (rest >= 0x7c00 << 13 ? 0x7f800000 : 0));
    }
}

// The largest magnitude in a block, or NaN if it has one. The floor keeps the inverse of a scale finite.
static inline float peak_of(const float x[BLOCK]) {
  int32_t peak = bits_of(0x1p-60f);
  for (int i = 0; i < BLOCK; i++) {
    int32_t magnitude = bits_of(x[i]) & 0x7fffffff;
    peak = magnitude > peak ? magnitude : peak;
  }
  return float_of(peak);
}

// Adding 1.5 * 2^23 leaves the nearest integer, ties to even, in the low bits.
static inline int16_t nearest_integer(float x) { return (int16_t)bits_of(x + 0x1.8p23f); }

static inline int16_t nearest_within(float x, int16_t low, int16_t high) {
  int16_t n = nearest_integer(x);
  n = n < low ? low : n;
  return n > high ? high : n;
}

void baton_round_to_int8(int8_t *restrict codes, float *scales, const float *restrict x, int blocks) {
  for (; blocks > 0; blocks--, codes += BLOCK, x += BLOCK) {
    // The scale is rounded to bfloat16 first, and upwards, so that its rounding adds no error.
    const uint32_t exact = bits_of(peak_of(x) / INT8_MAX);
    const float scale = float_of((exact < 0x7f800000 ? exact + 0xffff : exact) & 0xffff0000), inverse = 1 / scale;
    for (int i = 0; i < BLOCK; i++) codes[i] = (int8_t)nearest_integer(x[i] * inverse);
    *scales++ = scale;
  }
}

// A block's weights over its peak. The search tries several multiples for every group at once, so each column is one trial.
struct search {
  float weights[GROUP][TRIALS], importance[GROUP][TRIALS];
  float extremes[GROUPS]; // each group's weight of the largest magnitude
};

struct choice {
  float unit;
  int multiples[GROUPS];
};

// A model's largest weights tend to meet its largest inputs, so their errors count for more.
static void start_search(struct search *restrict s, const float *restrict x, float peak) {
  float scaled[GROUP][GROUPS], high[GROUPS] = {0}, low[GROUPS] = {0}, squares[GROUPS] = {0};
  for (int i = 0; i < GROUP; i++)
    for (int g = 0; g < GROUPS; g++) {
      const float w = scaled[i][g] = x[g * GROUP + i] * (1 / peak);
      high[g] = w > high[g] ? w : high[g], low[g] = w < low[g] ? w : low[g], squares[g] += w * w;
    }
  float mean = 0;
  for (int g = 0; g < GROUPS; g++) s->extremes[g] = high[g] > -low[g] ? high[g] : low[g], mean += squares[g] / BLOCK;
  for (int i = 0; i < GROUP; i++)
    for (int t = 0; t < TRIALS; t += GROUPS)
      for (int g = 0; g < GROUPS; g++) s->weights[i][t + g] = scaled[i][g], s->importance[i][t + g] = 2 * mean + scaled[i][g] * scaled[i][g];
}

// Finds each group's best multiple of a unit. Three trials give its extreme about the code -8, and one gives it 7.
static struct choice choose_multiples(const struct search *s, float unit, float peak) {
  const float step = unit / peak;
  int multiples[TRIALS];
  float scales[TRIALS], inverses[TRIALS], errors[TRIALS] = {0};
  for (int g = 0; g < GROUPS; g++) {
    const float steps = fabsf(s->extremes[g]) / step;
    const int sign = s->extremes[g] > 0 ? 1 : -1;
    for (int t = 0; t < MULTIPLES_TRIED - 1; t++) multiples[t * GROUPS + g] = -sign * nearest_within(steps / 8 + (t - 1), 1, MAX_MULTIPLE);
    multiples[TRIALS - GROUPS + g] = sign * nearest_within(steps / 7, 1, MAX_MULTIPLE);
  }
  for (int t = 0; t < TRIALS; t++) scales[t] = multiples[t] * step, inverses[t] = 1 / scales[t];
  for (int i = 0; i < GROUP; i++)
    _Pragma("GCC unroll 1") for (int t = 0; t < TRIALS; t++) {
      const float off = nearest_within(s->weights[i][t] * inverses[t], -8, 7) * scales[t] - s->weights[i][t];
      errors[t] += off * off * s->importance[i][t];
    }
  struct choice choice = {unit};
  for (int g = 0; g < GROUPS; g++) {
    int best = g;
    for (int t = g + GROUPS; t < TRIALS; t += GROUPS) best = errors[t] < errors[best] ? t : best;
    choice.multiples[g] = multiples[best];
  }
  return choice;
}

// Of a few units, the one with which the block's peak is nearest to exact.
static float choose_unit(float peak) {
  float best = 0, least = INFINITY;
  for (int multiple = MAX_MULTIPLE; multiple > MAX_MULTIPLE - UNITS_TRIED; multiple--) {
    const uint32_t exact = bits_of(peak / (8 * multiple));
    const float unit = float_of((exact + (1 << (UNIT_SHIFT - 1))) >> UNIT_SHIFT << UNIT_SHIFT), off = fabsf(unit * (8 * multiple) - peak);
    if (off < least) best = unit, least = off;
  }
  return best;
}

static struct choice choose_scales(const float x[BLOCK]) {
  const float peak = peak_of(x);
  if (!isfinite(peak)) return (struct choice){INFINITY, {1, 1, 1, 1}};
  struct search s;
  start_search(&s, x, peak);
  return choose_multiples(&s, choose_unit(peak), peak);
}

void baton_round_to_int4(uint8_t *restrict codes, float *scales, uint32_t *packed_scales, const float *restrict x, int blocks) {
  for (; blocks > 0; blocks--) {
    const struct choice choice = choose_scales(x);
    uint32_t packed = bits_of(choice.unit) << 1;
    for (int g = 0; g < GROUPS; g++, codes += GROUP / 2, x += GROUP) {
      const float scale = choice.multiples[g] * choice.unit, inverse = 1 / scale;
      uint8_t wide[GROUP];
      _Pragma("GCC unroll 1") for (int i = 0; i < GROUP; i++) wide[i] = nearest_within(x[i] * inverse, -8, 7) + 8;
      for (int i = 0; i < GROUP / 2; i++) codes[i] = wide[2 * i] | wide[2 * i + 1] << 4;
      packed |= (choice.multiples[g] & ((1 << MULTIPLE_BITS) - 1)) << g * MULTIPLE_BITS;
      *scales++ = scale;
    }
    *packed_scales++ = packed;
  }
}
