// Reads the blocks of int8 and int4 weights that ops.h describes, the same for every kernel set.
#ifndef BATON_INTEGERS_H
#define BATON_INTEGERS_H

#include "scalar.h"

// These read packed scales, as package quantize defines them, in one lane or in a vector.
#define UNIT_BITS(packed) ((packed) >> 20 << 19)
#define MULTIPLE_OF(signed_type, packed, group) ((signed_type)((packed) << (27 - 5 * (group))) >> 27)

// The bits of this float plus an integer below 2^22 are the float that is their sum. A block's sum starts from
// those bits, and so is an integer and a float at once. Adding it to a float rounds that to an integer, ties to even.
#define SUM_BASE 0x1.8p23f

SCALAR size_t block_bytes(enum code code) { return code == CODE_INT8 ? sizeof(struct int8_block) : sizeof(struct int4_block); }

// A row's first input block. The others follow at every INPUT_ROWS-th.
SCALAR struct input_block *row_of_blocks(const void *inputs, size_t blocks, int row) {
  return (struct input_block *)inputs + (row - row % INPUT_ROWS) * blocks + row % INPUT_ROWS;
}

// Weight i of one lane of a panel.
SCALAR float widen_integer(enum code code, const char *panel, int lane, int i) {
  const int k = i % BLOCK;
  if (code == CODE_INT8) {
    const struct int8_block *block = (const struct int8_block *)panel + i / BLOCK;
    return (block->values[k / QUAD][lane][k % QUAD] - INT8_BIAS) * widen_bf16(block->scales[lane]);
  }
  const struct int4_block *block = (const struct int4_block *)panel + i / BLOCK;
  const int stored = block->codes[k / (2 * QUAD)][lane][k % QUAD] >> 4 * (k / QUAD % 2) & 15;
  return (stored - INT4_BIAS) * MULTIPLE_OF(int32_t, block->scales[lane], k / INT4_GROUP) * float_of(UNIT_BITS(block->scales[lane]));
}

#endif
