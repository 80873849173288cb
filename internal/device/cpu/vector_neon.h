// The vector operations of kernels.h in NEON, which every arm64 processor has.
#include <arm_neon.h>

#include "scalar.h"

// QUAD_PRODUCT names the instruction of the dot product extension, if it may be used.
#if !defined(QUAD_PRODUCT)
#define TARGET
#elif defined(__clang__)
#define TARGET __attribute__((target("dotprod")))
#else
#define TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#define INLINE SCALAR TARGET
#define UNROLLED UNROLL_FULLY
#define LANES 4
#define REGISTERS 32
#define FAST_SUBNORMALS

typedef float32x4_t vec;

INLINE vec vec_set(float x) { return vdupq_n_f32(x); }
INLINE vec vec_load(const float *p) { return vld1q_f32(p); }
INLINE void vec_store(float *p, vec x) { vst1q_f32(p, x); }
INLINE vec vec_fma(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }

// NEON's own maximum and minimum treat NaN and -0 unlike the other sets.
INLINE vec vec_max(vec a, vec b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
INLINE vec vec_min(vec a, vec b) { return vbslq_f32(vcltq_f32(a, b), a, b); }

INLINE vec vec_load_f16(const char *p) { return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8((const uint8_t *)p))); }

INLINE vec vec_load_bf16(const char *panel, int v) {
  uint16x8_t halves = vreinterpretq_u16_u8(vld1q_u8((const uint8_t *)panel + v / 2 * 16));
  return vreinterpretq_f32_u32(v % 2 == 0 ? vshll_n_u16(vget_low_u16(halves), 16) : vshll_high_n_u16(halves, 16));
}

INLINE void swap_bf16_order(vec *panel) {}

INLINE panel_words load_signed_bytes(const char *p) {
  const int8x16_t bytes = vld1q_s8((const int8_t *)p);
  const int16x8_t halves[2] = {vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes)};
  panel_words words;
  memcpy(&words, halves, sizeof words);
  return words;
}

INLINE vec vec_of_f16(panel_words words, int v) { return vec_load_f16((const char *)&words + 2 * v * LANES); }

typedef int32_t int_lanes __attribute__((vector_size(sizeof(vec))));
typedef uint32_t unsigned_lanes __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_of_e2m1(int_lanes bytes, int which) {
  const int8x16_t values = {TWICE_E2M1};
  return vcvtq_f32_s32(vreinterpretq_s32_s8(vqtbl1q_s8(values, (uint8x16_t)(bytes >> 4 * which & 15 << 24))));
}

INLINE vec vec_low_bits_to_exponent(vec x) { return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(x), 23)); }

INLINE int32_t largest_lane(int_lanes x) { return vmaxvq_s32((int32x4_t)x); }
INLINE int32_t sum_of_lanes(int_lanes x) { return vaddvq_s32((int32x4_t)x); }

INLINE void store_bytes(int8_t *p, int_lanes x) {
  const int8x8_t bytes = vqtbl1_s8((int8x16_t)x, (uint8x8_t){0, 4, 8, 12});
  memcpy(p, &bytes, LANES);
}

enum { QUAD_BIAS = 0 };

INLINE int8x16_t broadcast_quad(const int8_t *quad) {
  int32_t word;
  memcpy(&word, quad, sizeof word);
  return vreinterpretq_s8_s32(vdupq_n_s32(word));
}

#ifdef QUAD_PRODUCT
// In assembly, since older compilers have the intrinsic only if the whole file may use it.
#define ADD_QUAD(sums, weights, quads, which) __asm__(QUAD_PRODUCT " %0.4s, %1.16b, %2.4b[" #which "]" : "+w"(sums) : "w"(weights), "w"(quads))

INLINE int_lanes add_quad_products(int_lanes sums, unsigned_lanes weights, const int8_t *quad) {
  ADD_QUAD(sums, weights ^ 0x80808080, broadcast_quad(quad), 0);
  return sums;
}

INLINE int_lanes add_group_products(int_lanes sums, const unsigned_lanes codes[4], int_lanes multiples, const int8_t *inputs, const uint32_t *offset) {
  const int8x16_t quads = vld1q_s8(inputs);
  int_lanes group = (int_lanes){0} + (int16_t)*offset;
  ADD_QUAD(group, codes[0], quads, 0);
  ADD_QUAD(group, codes[1], quads, 1);
  ADD_QUAD(group, codes[2], quads, 2);
  ADD_QUAD(group, codes[3], quads, 3);
  return sums + group * multiples;
}
#else
INLINE int_lanes add_quad_products(int_lanes sums, unsigned_lanes weights, const int8_t *quad) {
  const int8x16_t w = (int8x16_t)(weights ^ 0x80808080), x = broadcast_quad(quad);
  return (int_lanes)vpadalq_s16((int32x4_t)sums, vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(x)), vmull_high_s8(w, x)));
}

INLINE int_lanes add_group_products(int_lanes sums, const unsigned_lanes codes[4], int_lanes multiples, const int8_t *inputs, const uint32_t *offset) {
  int16x8_t low = vdupq_n_s16(0), high = low;
  UNROLLED for (int i = 0; i < 4; i++) {
    const int8x16_t w = (int8x16_t)codes[i], x = broadcast_quad(inputs + i * QUAD);
    low = vmlal_s8(low, vget_low_s8(w), vget_low_s8(x)), high = vmlal_high_s8(high, w, x);
  }
  return sums + (int_lanes)vpadalq_s16(vdupq_n_s32((int16_t)*offset), vpaddq_s16(low, high)) * multiples;
}
#endif
