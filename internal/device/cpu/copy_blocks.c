// Copies blocks between the KV cache and the buffers of connectors and tiers.
#include <string.h>

#include "ops.h"

#ifdef __x86_64__
#include <emmintrin.h>

// An ordinary store first reads its line from memory, only to overwrite all of it.
static void copy_past_caches(char *dst, const char *src, size_t bytes) {
  const size_t unit = sizeof(__m128i);
  if ((uintptr_t)dst % unit != 0 || bytes % unit != 0) {
    memcpy(dst, src, bytes);
    return;
  }
#pragma GCC unroll 4
  for (size_t i = 0; i < bytes; i += unit)
    _mm_stream_si128((__m128i *)(dst + i), _mm_loadu_si128((const __m128i *)(src + i)));
}

// A string move does not read the lines that it overwrites either, but leaves them in the cache for a
// checksum. In a ring of shared memory, those lines would have to come from the reader's core.
static void copy_into_caches(char *dst, const char *src, size_t bytes) {
  const size_t line = 64, least = 2048; // others are slow on some processors
  if (((uintptr_t)dst | (uintptr_t)src) % line != 0 || bytes < least) {
    memcpy(dst, src, bytes);
    return;
  }
  __asm__ volatile("rep movsb" : "+D"(dst), "+S"(src), "+c"(bytes) : : "memory");
}

// Without it, another thread could be told of such stores before it can see them.
static void finish_copies(void) { _mm_sfence(); }
#else
static void copy_past_caches(char *dst, const char *src, size_t bytes) { memcpy(dst, src, bytes); }
static void copy_into_caches(char *dst, const char *src, size_t bytes) { memcpy(dst, src, bytes); }
static void finish_copies(void) {}
#endif

void baton_scatter_blocks(char *page, size_t page_stride, const int32_t *blocks, size_t count, const char *src, size_t src_stride, size_t bytes) {
  for (size_t i = 0; i < count; i++) copy_past_caches(page + blocks[i] * page_stride, src + i * src_stride, bytes);
  finish_copies();
}

void baton_gather_blocks(const char *page, size_t page_stride, const int32_t *blocks, size_t count, char *dst, size_t dst_stride, size_t bytes) {
  for (size_t i = 0; i < count; i++) copy_into_caches(dst + i * dst_stride, page + blocks[i] * page_stride, bytes);
}
