// Linear layers. An item is a block of rows times a pair of panels, and
// consecutive items share their rows. With experts, the rows are slots.

enum {
  // A block's inputs are read again for every panel, so they should stay in L2.
  BLOCK_INPUT_BYTES = 288 << 10,
  // How far each panel is read ahead. Tiles that share no other prefetching need enough to hide the whole latency of memory.
  WEIGHT_PREFETCH_BYTES = 512,
  LOW_TILE_PREFETCH_BYTES = 2048,
};

// The most rows in a block, for inputs of so many floats.
INLINE int block_rows(int width) {
  int fit = BLOCK_INPUT_BYTES / sizeof(float) / width / MAX_TILE_ROWS * MAX_TILE_ROWS;
  return fit < MAX_BLOCK_ROWS / 4 ? MAX_BLOCK_ROWS / 4 : min_int(fit, MAX_BLOCK_ROWS);
}

// Integers are multiplied so fast that low blocks would wait for the weights. Their inputs are read in order, which a far cache can keep up with.
INLINE int block_height(const struct op *op) { return op->kind == OP_INTEGER_LINEAR ? MAX_BLOCK_ROWS : block_rows(op->in.width); }

INLINE int count_blocks(const struct op *op) {
  return op->routes.blocks ? *op->routes.block_count : divide_up(op->rows, block_height(op));
}

INLINE struct row_block block_at(const struct op *op, int index) {
  if (op->routes.blocks) return op->routes.blocks[index];
  const int height = block_height(op);
  return (struct row_block){0, index * height, min_int(height, op->rows - index * height)};
}

static TARGET int count_linear(const struct op *op, const struct step *step) { return count_blocks(op) * op->matrix.pairs; }

INLINE const char *weights_of_item(const struct op *op, int item) {
  const struct matrix *m = &op->matrix;
  return m->data + 2 * ((size_t)block_at(op, item / m->pairs).expert * m->pairs + item % m->pairs) * panel_bytes(m);
}

// A block's inputs. Those that lie apart, or need a scale, are first copied to scratch.
INLINE const float *inputs_of_block(const struct op *op, struct row_block block, float *scratch) {
  const int32_t *sources = op->gathers ? op->routes.sources + block.first : NULL;
  const float scale = op->matrix.code == CODE_E4M3 ? E4M3_INPUT_SCALE : 1;
  if (scale == 1 && (!sources || sources[block.rows - 1] - sources[0] == block.rows - 1))
    return buffer_row(&op->in, sources ? sources[0] : block.first);
  for (int r = 0; r < block.rows; r++) {
    const float *from = buffer_row(&op->in, sources ? sources[r] : block.first + r);
    float *to = scratch + r * op->in.stride;
    memcpy(to, from, op->in.width * sizeof(float));
    for (int i = 0; scale != 1 && i < op->in.width; i += LANES) vec_store(to + i, vec_load(to + i) * vec_set(scale));
  }
  return scratch;
}

INLINE vec with_bias(const float *bias, const float *sums, int output) {
  vec y = vec_load(sums);
  if (bias) y = y + vec_load(bias + output);
  return y;
}

// Turns one row's sums for a pair of panels into outputs.
INLINE void finish_pair(const struct op *op, const float *bias, float *out, const float *sums, int pair) {
  int count = op->matrix.gated ? PANEL : PAIR;
  for (int i = 0; i < count; i += LANES) {
    int output = pair * count + i;
    vec y = activate(op->activation, op->limit, with_bias(bias, sums + i, output));
    if (op->matrix.gated) {
      vec value = with_bias(bias, sums + PANEL + i, op->matrix.outputs + output);
      if (op->activation == ACTIVATION_CLAMPED_SWIGLU)
        value = vec_min(vec_set(op->limit), vec_max(vec_set(-op->limit), value)) + vec_set(1);
      y = y * value;
    }
    y = y * vec_set(op->scale);
    if (op->add) y = y + vec_load(out + output);
    vec_store(out + output, y);
  }
}

// The sums are [block.rows][pairs * PAIR], from the given pair on.
INLINE void finish_items(const struct op *shared, struct row_block block, const float *sums, int pair, int pairs) {
  const struct op copy = *shared, *op = &copy; // which no store to the outputs can change
  const float *bias = op->bias ? op->bias + block.expert * (op->matrix.gated ? 2 : 1) * op->matrix.outputs : NULL;
  for (int r = 0; r < block.rows; r++)
    for (int i = 0; i < pairs; i++) finish_pair(op, bias, buffer_row(&op->out, block.first + r), sums + (r * pairs + i) * PAIR, pair + i);
}

// The product of a block's inputs with adjacent panels of weights.
INLINE struct product product_with(const struct op *op, const float *inputs, const struct run *weights) {
  const struct matrix *m = &op->matrix;
  return (struct product){
      .a = inputs, .a_stride = op->in.stride, .to = m->inputs,
      .b = weights, .run_length = m->code == CODE_NONE ? m->inputs : words_in_row(m),
      .dtype = m->dtype, .code = m->code, .group = m->group,
      .b_stride = PANEL * dtype_size(m->dtype), .panel_stride = panel_bytes(m),
  };
}

// Computes MAX_TILE_PANELS strips of so many items each, for a block whose few rows wait for memory.
// A tile takes one panel of each strip, and so reads long streams. With adjacent panels, every
// stream would break off at every tile.
static TARGET void multiply_strips(const struct op *op, struct row_block block, const float *inputs, int first, int length) {
  enum { WIDTH = MAX_TILE_PANELS * PANEL, MAX_ROWS = MIN_SHARING_ROWS - 1 };
  const size_t bytes = panel_bytes(&op->matrix);
  _Alignas(64) float halves[MAX_ROWS * 2 * WIDTH], sums[MAX_ROWS * PAIR];
  struct run weights = {weights_of_item(op, first), LOW_TILE_PREFETCH_BYTES, weights_of_item(op, first)};
  struct product p = product_with(op, inputs, &weights);
  p.c_stride = 2 * WIDTH, p.panel_stride = 2 * length * bytes;
  for (int i = 0; i < length; i++) {
    for (int half = 0; half < 2; half++, weights.at += bytes) {
      p.c = halves + half * WIDTH;
      multiply(&p, block.rows, MAX_TILE_PANELS);
    }
    for (int strip = 0; strip < MAX_TILE_PANELS; strip++) {
      for (int half = 0; half < 2 * block.rows; half++) memcpy(sums + half * PANEL, halves + half * WIDTH + strip * PANEL, PANEL * sizeof(float));
      finish_items(op, block, sums, first % op->matrix.pairs + strip * length + i, 1);
    }
  }
}

static TARGET void linear(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  const struct matrix *m = &op->matrix;
  const int items = count_linear(op, step);
  _Alignas(64) float sums[MAX_BLOCK_ROWS * PAIR];
  const float *inputs = NULL;
  for (int item = first, pairs; item < end; item += pairs) {
    const struct row_block block = block_at(op, item / m->pairs);
    const int pair = item % m->pairs, left = min_int(end - item, m->pairs - pair);
    const bool is_low = block.rows < MIN_SHARING_ROWS;
    if (item == first || pair == 0) inputs = inputs_of_block(op, block, (float *)scratch);
    if (is_low && left >= MAX_TILE_PANELS) {
      pairs = left - left % MAX_TILE_PANELS;
      multiply_strips(op, block, inputs, item, pairs / MAX_TILE_PANELS);
      continue;
    }
    // Few rows need the widest tiles, which span two items.
    pairs = block.rows <= MAX_TILE_ROWS / 2 && left > 1 ? 2 : 1;
    struct run weights = {weights_of_item(op, item), is_low ? LOW_TILE_PREFETCH_BYTES : WEIGHT_PREFETCH_BYTES, weights_of_item(op, (item + pairs) % items)};
    struct product p = product_with(op, inputs, &weights);
    p.c = sums, p.c_stride = pairs * PAIR;
    multiply(&p, block.rows, 2 * pairs);
    finish_items(op, block, sums, pair, pairs);
  }
}
