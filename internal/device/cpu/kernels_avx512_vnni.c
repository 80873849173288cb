// The one kernel that AVX-512 VNNI speeds up.
#include "ops.h"

#ifdef __x86_64__
#define QUAD_PRODUCT "vpdpbusd"
#define PAIR_PRODUCT "vpdpwssd"
#include "vector_avx512.h"

#include "kernels.h"

struct kernel baton_integer_linear_avx512_vnni(void) { return (struct kernel){count_linear, integer_linear}; }
#else
struct kernel baton_integer_linear_avx512_vnni(void) { return (struct kernel){0}; }
#endif
