// Linear layers with int8 or int4 weights.

enum integer_tile { INT4_PANEL, INT8_PANEL, INT8_PAIR, INTEGER_TILES };

#define DEFINE_INTEGER_TILES(rows)                                                                  \
  static TARGET void int4_panel_##rows(const struct integer_product *p, int row, int panel) {       \
    if (rows <= MAX_TILE_ROWS) compute_int4_tile(rows, p, row, panel);                              \
  }                                                                                                 \
  static TARGET void int8_panel_##rows(const struct integer_product *p, int row, int panel) {       \
    if (rows <= MAX_TILE_ROWS) compute_int8_tile((struct tile){rows, 1}, p, row, panel);            \
  }                                                                                                 \
  static TARGET void int8_pair_##rows(const struct integer_product *p, int row, int panel) {        \
    if (TILE_FITS(MAX_TILE_ROWS, 2)) compute_int8_tile((struct tile){rows, 2}, p, row, panel);      \
  }
#define LIST_INTEGER_TILES(rows) [rows] = {int4_panel_##rows, int8_panel_##rows, int8_pair_##rows},

EACH_TILE_HEIGHT(DEFINE_INTEGER_TILES)
static void (*const integer_tiles[][INTEGER_TILES])(const struct integer_product *, int, int) = {EACH_TILE_HEIGHT(LIST_INTEGER_TILES)};

// Where one instruction multiplies and adds four bytes, int8's tiles are faster than int4's, and enough rows repay expand_int4.
INLINE bool expands_int4(int rows) {
#ifdef QUAD_PRODUCT
  return rows > 12;
#else
  return false;
#endif
}

static TARGET void sum_integers(const struct op *op, const struct item *item, char *scratch) {
  const int blocks = divide_up(op->matrix.inputs, BLOCK), rows = item->rows, panels = 2 * item->pairs;
  struct integer_product p = {
      .a = (const struct input_block *)item->inputs, .b = item->weights, .c = item->sums, .c_stride = panels * PANEL, .blocks = blocks,
      .later = item->later,
  };
  enum integer_tile kind = op->matrix.code == CODE_INT8 ? INT8_PANEL : INT4_PANEL;
  if (kind == INT4_PANEL && expands_int4(rows)) {
    expand_int4((struct int8_block *)scratch, (const struct int4_block *)p.b, (size_t)panels * blocks);
    p.b = scratch, kind = INT8_PANEL;
  }
  // Tiles that read the same weights share the work of prefetching the next item's, as those of floats do.
  if (tile_height(rows) < rows) {
    p.later_lines = divide_up(block_bytes(op->matrix.code), LINE_BYTES * max_int(divide_up(rows, MAX_TILE_ROWS), 2));
    if (kind == INT8_PANEL && TILE_FITS(MAX_TILE_ROWS, 2)) kind = INT8_PAIR;
  }
  memset(p.c, 0, rows * p.c_stride * sizeof(float));
  for (int panel = 0, width = kind == INT8_PAIR ? 2 : 1; panel < panels; panel += width)
    for (int row = 0, height; row < rows; row += height) {
      height = tile_height(rows - row);
      integer_tiles[height][kind](&p, row, panel);
      p.later += (size_t)width * blocks * p.later_lines * LINE_BYTES;
    }
}

static TARGET void integer_linear(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  run_linear(op, step, first, end, scratch, sum_integers);
}
