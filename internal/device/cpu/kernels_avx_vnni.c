// The one kernel that AVX-VNNI speeds up.
#include "ops.h"

#ifdef __x86_64__
#define QUAD_PRODUCT "%{vex%} vpdpbusd"
#define PAIR_PRODUCT "%{vex%} vpdpwssd"
#include "vector_avx2.h"

#include "kernels.h"

struct kernel baton_integer_linear_avx_vnni(void) { return (struct kernel){count_linear, integer_linear}; }
#else
struct kernel baton_integer_linear_avx_vnni(void) { return (struct kernel){0}; }
#endif
