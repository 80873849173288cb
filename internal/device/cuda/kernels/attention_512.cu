// Attention with heads of up to 512 elements.
#include "attention.cuh"

SLICED_ATTENTION_KERNELS(512, 2, STAGE_KEYS / 2, 3)
