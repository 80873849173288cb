// The vector operations of kernels.h, lane by lane, for any processor. This is
// their definition: the other vector headers must give the same bits. The file
// that includes it sets LANES.
#include <math.h>

#include "scalar.h"

#define TARGET
#define INLINE SCALAR
#define REGISTERS 32
#define EACH_LANE for (int i = 0; i < LANES; i++)

// Unrolling pays where these are the kernels in use, and elsewhere only slows the build.
#if defined(__x86_64__) || defined(__aarch64__) || LANES > 4
#define UNROLLED _Pragma("GCC unroll 1")
#else
#define UNROLLED UNROLL_FULLY
#endif

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));

#if defined(__x86_64__) && !defined(__FMA__)
// Without the instruction, libm's fmaf is far too slow to call for every lane.
// A double holds the product exactly, and rounding the sum twice can go wrong
// only where the double lies halfway between two floats, or among subnormals.
static __attribute__((noinline)) void fused_lanes(vec *c, const vec *a, const vec *b) {
  EACH_LANE {
    double sum = (double)(*a)[i] * (*b)[i] + (*c)[i];
    uint64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    bool doubtful = (bits & 0x1fffffff) == 0x10000000 || (fabs(sum) < 0x1p-126 && sum != 0);
    (*c)[i] = doubtful ? fmaf((*a)[i], (*b)[i], (*c)[i]) : (float)sum;
  }
}
#else
INLINE void fused_lanes(vec *c, const vec *a, const vec *b) {
  EACH_LANE (*c)[i] = fmaf((*a)[i], (*b)[i], (*c)[i]);
}
#endif

// a*b + c, rounded once.
INLINE vec vec_fma(vec a, vec b, vec c) {
  fused_lanes(&c, &a, &b);
  return c;
}

INLINE vec vec_set(float x) { return x - (vec){0}; }

INLINE vec vec_load(const float *p) {
  vec v;
  memcpy(&v, p, sizeof v);
  return v;
}

INLINE void vec_store(float *p, vec x) { memcpy(p, &x, sizeof x); }

// Both give b if either is NaN, as x86 does.
INLINE vec vec_max(vec a, vec b) {
  EACH_LANE a[i] = a[i] > b[i] ? a[i] : b[i];
  return a;
}

INLINE vec vec_min(vec a, vec b) {
  EACH_LANE a[i] = a[i] < b[i] ? a[i] : b[i];
  return a;
}

typedef uint32_t unsigned_lanes __attribute__((vector_size(sizeof(vec))));
typedef uint16_t vec_halves __attribute__((vector_size(sizeof(vec) / 2)));

INLINE unsigned_lanes load_halves(const char *p) {
  vec_halves halves;
  memcpy(&halves, p, sizeof halves);
  return __builtin_convertvector(halves, unsigned_lanes);
}

// Vector v of a panel. A header may give the panel's columns in another order,
// which its swap_bf16_order then both applies and undoes.
INLINE vec vec_load_bf16(const char *panel, int v) { return (vec)(load_halves(panel + 2 * v * LANES) << 16); }

INLINE void swap_bf16_order(vec *panel) {}

// As widen_f16.
INLINE vec vec_load_f16(const char *p) {
  unsigned_lanes halves = load_halves(p), sign = (halves & 0x8000) << 16, rest = (halves & 0x7fff) << 13;
  unsigned_lanes is_special = -((rest + (1 << 23)) >> 28); // an exponent of all ones carries
  return (vec)(sign | (unsigned_lanes)((vec)rest * 0x1p112f) | (is_special & 0x7f800000));
}

INLINE panel_words load_signed_bytes(const char *p) {
  panel_words words;
  for (int i = 0; i < PANEL; i++) words[i] = (int8_t)p[i];
  return words;
}

// Vector v of a panel, whose words are float16.
INLINE vec vec_of_f16(panel_words words, int v) { return vec_load_f16((const char *)&words + 2 * v * LANES); }

typedef int32_t int_lanes __attribute__((vector_size(sizeof(vec))));

// The first or the second code in the highest byte of each lane, times 2^25.
INLINE vec vec_of_e2m1(int_lanes bytes, int which) {
  static const int8_t values[] = {TWICE_E2M1};
  vec wide;
  EACH_LANE wide[i] = values[bytes[i] >> (24 + 4 * which) & 15] * 0x1p24f;
  return wide;
}

// 2 to the power of (the low 8 bits of x) - 127.
INLINE vec vec_low_bits_to_exponent(vec x) { return (vec)((unsigned_lanes)x << 23); }

INLINE int32_t largest_lane(int_lanes x) {
  int32_t largest = x[0];
  EACH_LANE largest = max_int(largest, x[i]);
  return largest;
}

INLINE int32_t sum_of_lanes(int_lanes x) {
  int32_t sum = 0;
  EACH_LANE sum += x[i];
  return sum;
}

// Each lane fits a byte.
INLINE void store_bytes(int8_t *p, int_lanes x) { EACH_LANE p[i] = x[i]; }

// The bias that add_quad_products leaves in each weight. A header may take it off itself.
enum { QUAD_BIAS = INT8_BIAS };

// Each lane has four weights as unsigned bytes, the first in its lowest bits.
INLINE int_lanes add_quad_products(int_lanes sums, unsigned_lanes weights, const int8_t *quad) {
  for (int i = 0; i < QUAD; i++) sums += (int_lanes)(weights >> 8 * i & 255) * quad[i];
  return sums;
}

// Adds a group of int4 weights times their inputs, times the group's multiple.
INLINE int_lanes add_group_products(int_lanes sums, const unsigned_lanes codes[4], int_lanes multiples, const int8_t *inputs, const uint32_t *offset) {
  int_lanes group = (int_lanes){0} + (int16_t)*offset;
  UNROLLED for (int i = 0; i < 4; i++) group = add_quad_products(group, codes[i], inputs + i * QUAD);
  return sums + group * multiples;
}
