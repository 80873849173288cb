// The vector operations of kernels.h in AVX-512F and BW.
#include <immintrin.h>

#include "scalar.h"

#define TARGET __attribute__((target("avx512f,avx512bw,avx2,fma,f16c")))
#define INLINE SCALAR TARGET
#define UNROLLED UNROLL_FULLY
#define LANES 16
#define REGISTERS 32

typedef __m512 vec;

INLINE vec vec_set(float x) { return _mm512_set1_ps(x); }
INLINE vec vec_load(const float *p) { return _mm512_loadu_ps(p); }
INLINE void vec_store(float *p, vec x) { _mm512_storeu_ps(p, x); }
INLINE vec vec_fma(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vec vec_max(vec a, vec b) { return _mm512_max_ps(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm512_min_ps(a, b); }
INLINE vec vec_load_f16(const char *p) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)p)); }

INLINE vec vec_load_bf16(const char *panel, int v) {
  __m512i low_halves = _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)panel));
  return _mm512_castsi512_ps(_mm512_slli_epi32(low_halves, 16));
}

INLINE void swap_bf16_order(vec *panel) {}

INLINE panel_words load_signed_bytes(const char *p) { return (panel_words)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)p)); }
INLINE vec vec_of_f16(panel_words words, int v) { return _mm512_cvtph_ps((__m256i)words); }

typedef int32_t int_lanes __attribute__((vector_size(sizeof(vec))));
typedef uint32_t unsigned_lanes __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_of_e2m1(int_lanes bytes, int which) {
  return _mm512_permutexvar_ps((__m512i)(bytes >> (24 + 4 * which)), (vec){TWICE_E2M1} * 0x1p24f);
}

#define TESTS_BYTES
INLINE bool every_byte_has_one_of(const char *vector, char bits) {
  const __mmask64 lacking = _mm512_testn_epi8_mask(_mm512_loadu_si512(vector), _mm512_set1_epi8(bits));
  return _kortestz_mask64_u8(lacking, lacking);
}

INLINE vec vec_low_bits_to_exponent(vec x) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(x), 23));
}

INLINE int32_t largest_lane(int_lanes x) { return _mm512_reduce_max_epi32((__m512i)x); }
INLINE int32_t sum_of_lanes(int_lanes x) { return _mm512_reduce_add_epi32((__m512i)x); }
INLINE void store_bytes(int8_t *p, int_lanes x) { _mm_storeu_si128((__m128i *)p, _mm512_cvtepi32_epi8((__m512i)x)); }

#include "vector_x86_bytes.h"
