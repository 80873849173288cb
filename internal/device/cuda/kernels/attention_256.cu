// Attention with heads of up to 256 elements.
#include "attention.cuh"

SLICED_ATTENTION_KERNELS(256, 4, STAGE_KEYS, 3)
