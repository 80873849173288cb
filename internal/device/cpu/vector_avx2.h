// The vector operations of kernels.h in AVX2, with FMA and F16C.
#include <immintrin.h>

#include "scalar.h"

#define TARGET __attribute__((target("avx2,fma,f16c")))
#define INLINE SCALAR TARGET
#define UNROLLED UNROLL_FULLY
#define LANES 8
#define REGISTERS 16
// True of AMD's processors, whose conversion from float16 is slow. Intel's pay for each subnormal weight.
#define FAST_SUBNORMALS

typedef __m256 vec;

INLINE vec vec_set(float x) { return _mm256_set1_ps(x); }
INLINE vec vec_load(const float *p) { return _mm256_loadu_ps(p); }
INLINE void vec_store(float *p, vec x) { _mm256_storeu_ps(p, x); }
INLINE vec vec_fma(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vec vec_max(vec a, vec b) { return _mm256_max_ps(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm256_min_ps(a, b); }
INLINE vec vec_load_f16(const char *p) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)p)); }

// One instruction a vector, at the price of giving columns 0-3 and 8-11 first,
// and then 4-7 and 12-15.
INLINE vec vec_load_bf16(const char *panel, int v) {
  __m256i zeros = _mm256_setzero_si256(), halves = _mm256_loadu_si256((const __m256i *)panel);
  return _mm256_castsi256_ps(v == 0 ? _mm256_unpacklo_epi16(zeros, halves) : _mm256_unpackhi_epi16(zeros, halves));
}

INLINE void swap_bf16_order(vec *panel) {
  vec first = panel[0], second = panel[1];
  panel[0] = _mm256_permute2f128_ps(first, second, 0x20);
  panel[1] = _mm256_permute2f128_ps(first, second, 0x31);
}

INLINE panel_words load_signed_bytes(const char *p) { return (panel_words)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)p)); }

INLINE vec vec_of_f16(panel_words words, int v) {
  return _mm256_cvtph_ps(v == 0 ? _mm256_castsi256_si128((__m256i)words) : _mm256_extracti128_si256((__m256i)words, 1));
}

typedef int32_t int_lanes __attribute__((vector_size(sizeof(vec))));
typedef uint32_t unsigned_lanes __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_of_e2m1(int_lanes bytes, int which) {
  const __m256i values = _mm256_setr_epi8(TWICE_E2M1, TWICE_E2M1);
  return _mm256_cvtepi32_ps(_mm256_shuffle_epi8(values, (__m256i)(bytes >> 4 * which & 15 << 24)));
}

INLINE vec vec_low_bits_to_exponent(vec x) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), 23));
}

#define FOLD_LANES(fold, x)                                                                            \
  __m128i four = fold(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1)); \
  __m128i two = fold(four, _mm_shuffle_epi32(four, 0x4e));                                            \
  return _mm_cvtsi128_si32(fold(two, _mm_shuffle_epi32(two, 0xb1)))

INLINE int32_t largest_lane(int_lanes x) { FOLD_LANES(_mm_max_epi32, x); }
INLINE int32_t sum_of_lanes(int_lanes x) { FOLD_LANES(_mm_add_epi32, x); }

INLINE void store_bytes(int8_t *p, int_lanes x) {
  const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
  _mm_storel_epi64((__m128i *)p, _mm_packs_epi16(words, words));
}

#include "vector_x86_bytes.h"
