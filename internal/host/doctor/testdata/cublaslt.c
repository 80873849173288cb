// Stands for cuBLASLt, of which doctor asks only the version.
#include <stddef.h>

size_t cublasLtGetVersion(void) { return 130102; }
