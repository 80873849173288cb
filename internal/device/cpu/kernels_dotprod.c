// The one kernel that NEON's dot product speeds up.
#include "ops.h"

#ifdef __aarch64__
#define QUAD_PRODUCT "sdot"
#include "vector_neon.h"

#include "kernels.h"

struct kernel baton_integer_linear_dotprod(void) { return (struct kernel){count_linear, integer_linear}; }
#else
struct kernel baton_integer_linear_dotprod(void) { return (struct kernel){0}; }
#endif
