// Rounds rows of weights to codes and scales, as package quantize describes them.
#ifndef BATON_ROUNDING_H
#define BATON_ROUNDING_H

#include <stdint.h>

enum { BLOCK = 64 };

// These have the values of device.DType.
enum saved_type { SAVED_BF16 = 1, SAVED_F16, SAVED_F32 };

// Widens count little-endian values, which need not be aligned.
void baton_widen_weights(float *weights, const char *saved, enum saved_type type, int count);

// Each takes one row, in whole blocks, and gives a scale for each group.
void baton_round_to_int8(int8_t *codes, float *scales, const float *weights, int blocks);
void baton_round_to_int4(uint8_t *codes, float *scales, uint32_t *packed_scales, const float *weights, int blocks);

#endif
