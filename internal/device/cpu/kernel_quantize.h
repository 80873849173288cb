// Turns rows into the input blocks that a product with int8 or int4 weights takes.

enum {
  // A block's ratio is a whole number of steps, so that its addends are exact, and is small enough to keep a sum below 2^22.
  RATIO_STEPS = 4096,
  MAX_RATIO = 7,
  // Blocks are taken this many at a time, so that their divisions are vectors too.
  BLOCKS_AT_ONCE = 16,
};

INLINE vec magnitude(vec x) { return (vec)((int_lanes)x & INT32_MAX); }

// The bits of the largest magnitude of a value or of a pair's sum. The floor keeps the inverse of a scale finite.
INLINE int32_t peak_of_half(const float x[HALF_BLOCK]) {
  typedef uint64_t pairs __attribute__((vector_size(sizeof(vec))));
  vec peaks = vec_set(0x1p-60f);
  UNROLLED for (int i = 0; i < HALF_BLOCK; i += LANES) {
    const vec values = vec_load(x + i), sums = values + (vec)((pairs)values >> 32);
    peaks = vec_max(vec_min(vec_max(magnitude(sums), magnitude(values)), vec_set(INFINITY)), peaks); // NaN counts as infinity
  }
  return largest_lane((int_lanes)peaks);
}

// Returns the sum of the half's values.
INLINE int32_t quantize_half(struct input_block *block, int half, const float *x, float inverse) {
  int_lanes both = {0}; // the first group's sum, and 2^16 times the second's
  UNROLLED for (int i = 0; i < HALF_BLOCK; i += LANES) {
    const int_lanes rounded = (int_lanes)(vec_load(x + i) * vec_set(inverse) + vec_set(SUM_BASE)) - (int_lanes)vec_set(SUM_BASE);
    store_bytes(block->values + half * HALF_BLOCK + i, rounded);
    both += rounded * (i < INT4_GROUP ? 1 : 0x10000);
  }
  const int32_t total = sum_of_lanes(both), first = (int16_t)total, second = (total - first) >> 16;
  block->int4_offsets[2 * half] = (uint16_t)(-INT4_BIAS * first), block->int4_offsets[2 * half + 1] = (uint16_t)(-INT4_BIAS * second);
  return first + second;
}

INLINE void quantize_blocks(struct input_block *restrict blocks, const float *restrict x, int count) {
  int32_t peaks[2][BLOCKS_AT_ONCE];
  float scales[BLOCKS_AT_ONCE], ratios[BLOCKS_AT_ONCE], inverses[2][BLOCKS_AT_ONCE];
  for (int i = 0; i < BLOCKS_AT_ONCE; i++) peaks[0][i] = peaks[1][i] = bits_of(1);
  for (int i = 0; i < count; i++) peaks[0][i] = peak_of_half(x + i * BLOCK), peaks[1][i] = peak_of_half(x + i * BLOCK + HALF_BLOCK);
  for (int i = 0; i < BLOCKS_AT_ONCE; i++) {
    const float first = float_of(peaks[0][i]), second = float_of(max_int(peaks[1][i], bits_of(first / MAX_RATIO)));
    const float exact = first / second * RATIO_STEPS, nearest = exact + SUM_BASE - SUM_BASE;
    ratios[i] = (nearest + (bits_of(nearest) < bits_of(exact))) / RATIO_STEPS; // rounded upwards
    scales[i] = second / INT8_MAX, inverses[0][i] = INT8_MAX / (second * ratios[i]), inverses[1][i] = INT8_MAX / second;
  }
  for (int i = 0; i < count; i++, x += BLOCK) {
    struct input_block *block = &blocks[i * INPUT_ROWS];
    if (!(scales[i] < INFINITY)) {
      *block = (struct input_block){.scale = NAN}; // so that a value that is not finite still shows in the result
      continue;
    }
    block->scale = scales[i], block->ratio = ratios[i], block->int4_addend = SUM_BASE - SUM_BASE * ratios[i];
    block->int8_start = bits_of(SUM_BASE) - QUAD_BIAS * quantize_half(block, 0, x, inverses[0][i]);
    block->int8_addend = block->int4_addend - QUAD_BIAS * quantize_half(block, 1, x + HALF_BLOCK, inverses[1][i]);
  }
}

static TARGET void quantize(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  const int whole = op->in.width / BLOCK, rest = op->in.width % BLOCK;
  EACH_ROW_OF_GROUPS(row, op, first, end) {
    const float *x = buffer_row(&op->in, row);
    struct input_block *blocks = row_of_blocks(op->out.data, divide_up(op->in.width, BLOCK), row);
    for (int i = 0; i < whole; i += BLOCKS_AT_ONCE) quantize_blocks(&blocks[i * INPUT_ROWS], x + i * BLOCK, min_int(whole - i, BLOCKS_AT_ONCE));
    if (rest > 0) {
      float last[BLOCK] = {0};
      memcpy(last, x + whole * BLOCK, rest * sizeof(float));
      quantize_blocks(&blocks[whole * INPUT_ROWS], last, 1);
    }
  }
}
