// Turns rows into the input blocks that a product with int8 or int4 weights takes.

INLINE int32_t magnitude_bits(float x) { return bits_of(x) & 0x7fffffff; }

// The largest magnitude of a value or of a pair's sum, or NaN if there is one. The floor keeps the inverse of a scale finite.
INLINE float block_peak(const float x[BLOCK]) {
  int32_t peak = bits_of(0x1p-60f);
  for (int i = 0; i < BLOCK; i += 2)
    peak = max_int(peak, max_int(magnitude_bits(x[i] + x[i + 1]), max_int(magnitude_bits(x[i]), magnitude_bits(x[i + 1]))));
  return float_of(peak);
}

// A value that is not finite spoils its block's scale, and so still shows in the result.
INLINE void quantize_block(struct input_block *restrict block, const float *restrict x) {
  const float peak = block_peak(x), inverse = peak < INFINITY ? INT8_MAX / peak : 0;
  int32_t wide[BLOCK], total = 0;
  // Adding 1.5 * 2^23 leaves the nearest integer, ties to even, in the low bits.
  for (int i = 0; i < BLOCK; i++) wide[i] = bits_of(x[i] * inverse + 0x1.8p23f) - bits_of(0x1.8p23f);
  for (int i = 0; i < BLOCK; i++) block->values[i] = wide[i];
  if (!(peak < INFINITY)) memset(wide, 0, sizeof wide), memset(block->values, 0, BLOCK);
  for (int g = 0; g < INT4_GROUPS; g++) {
    int32_t sum = 0;
    _Pragma("GCC unroll 1") for (int i = 0; i < INT4_GROUP; i++) sum += wide[g * INT4_GROUP + i];
    block->int4_offsets[g] = (uint16_t)(-INT4_BIAS * sum), total += sum;
  }
  block->int8_offset = -INT8_BIAS * total, block->scale = peak / INT8_MAX;
}

static TARGET void quantize(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  const int whole = op->in.width / BLOCK, rest = op->in.width % BLOCK;
  EACH_ROW_OF_GROUPS(row, op, first, end) {
    const float *x = buffer_row(&op->in, row);
    struct input_block *blocks = (struct input_block *)buffer_row(&op->out, row);
    for (int i = 0; i < whole; i++) quantize_block(&blocks[i], x + i * BLOCK);
    if (rest > 0) {
      float last[BLOCK] = {0};
      memcpy(last, x + whole * BLOCK, rest * sizeof(float));
      quantize_block(&blocks[whole], last);
    }
  }
}
