// Latent attention with keys of up to 576 elements, of which up to 512 are the value.
#include "attention.cuh"

SLICED_ATTENTION_KERNELS(576, 2, STAGE_KEYS, 2)
