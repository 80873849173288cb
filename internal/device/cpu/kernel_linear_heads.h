// A product for each head. An item is one head of a block of rows, and consecutive items share their head.

static int count_linear_heads(const struct op *op, const struct step *step) { return op->heads * divide_up(op->rows, MAX_BLOCK_ROWS); }

static TARGET void linear_heads(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  enum { WIDTH = MAX_TILE_PANELS * PANEL };
  const struct matrix *m = &op->matrix;
  const int blocks = divide_up(op->rows, MAX_BLOCK_ROWS), in_size = op->in.width / op->heads, out_size = op->out.width / op->heads;
  // A head's last panel may overhang the next head, which is another item's.
  _Alignas(64) float sums[MAX_BLOCK_ROWS * WIDTH];
  for (int item = first; item < end; item++) {
    const int head = item / blocks, row = item % blocks * MAX_BLOCK_ROWS, rows = min_int(MAX_BLOCK_ROWS, op->rows - row);
    const float *in = buffer_row(&op->in, row) + head * in_size;
    float *out = buffer_row(&op->out, row) + head * out_size;
    for (int output = 0; output < m->outputs; output += WIDTH) {
      const int count = min_int(WIDTH, m->outputs - output);
      const char *at = m->data + ((size_t)head * 2 * m->pairs + output / PANEL) * panel_bytes(m);
      // Panels are short here, so each prefetches the one that will take its place in the tile.
      const struct run weights = {at, MAX_TILE_PANELS * panel_bytes(m), at};
      const struct product p = {
          .a = in, .a_stride = op->in.stride, .c = sums, .c_stride = WIDTH, .to = m->inputs,
          .b = &weights, .run_length = m->inputs, .dtype = m->dtype, .b_stride = PANEL * dtype_size(m->dtype), .panel_stride = panel_bytes(m),
      };
      multiply(&p, rows, divide_up(count, PANEL));
      for (int r = 0; r < rows; r++) memcpy(out + r * op->out.stride + output, sums + r * WIDTH, count * sizeof(float));
    }
    for (int r = 0; r < rows; r++) memcpy(out + r * op->out.stride + m->outputs, in + r * op->in.stride + m->inputs, (in_size - m->inputs) * sizeof(float));
  }
}
