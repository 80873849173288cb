// Linear layers with int8 or int4 weights.

_Static_assert(MAX_BLOCK_ROWS % INPUT_ROWS == 0 && INPUT_ROWS % MAX_TILE_ROWS == 0, "a tile's inputs must lie together");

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
  return rows >= INPUT_ROWS;
#else
  return false;
#endif
}

// Sums a pair of panels for so many rows. p.later is the next item's weights.
static TARGET void multiply_integers(struct integer_product p, enum code code, int rows, struct int8_block *expanded) {
  enum integer_tile kind = code == CODE_INT8 ? INT8_PANEL : INT4_PANEL;
  if (kind == INT4_PANEL && expands_int4(rows)) {
    expand_int4(expanded, (const struct int4_block *)p.b, 2 * (size_t)p.blocks);
    p.b = (const char *)expanded, kind = INT8_PANEL;
  }
  // Tiles that read the same weights share the work of prefetching the next item's, as those of floats do.
  if (tile_height(rows) < rows || rows >= INPUT_ROWS) {
    p.later_lines = divide_up(block_bytes(code), LINE_BYTES * divide_up(rows, tile_height(rows)));
    if (kind == INT8_PANEL && TILE_FITS(MAX_TILE_ROWS, 2)) kind = INT8_PAIR;
  }
  memset(p.c, 0, rows * PAIR * sizeof(float));
  for (int panel = 0, width = kind == INT8_PAIR ? 2 : 1; panel < 2; panel += width)
    for (int row = 0, height; row < rows; row += height) {
      height = tile_height(min_int(rows - row, INPUT_ROWS - row % INPUT_ROWS));
      integer_tiles[height][kind](&p, row, panel);
      p.later += (size_t)width * p.blocks * p.later_lines * LINE_BYTES;
    }
}

// A block's inputs. Those of an expert are first copied to room, so that they start a group of rows.
INLINE const void *integer_inputs(const struct op *op, struct row_block block, int blocks, void *room) {
  if (!op->routes.blocks) return row_of_blocks(op->in.data, blocks, block.first);
  for (int r = 0; r < block.rows; r++) {
    const struct input_block *from = row_of_blocks(op->in.data, blocks, op->gathers ? op->routes.sources[block.first + r] : block.first + r);
    struct input_block *to = row_of_blocks(room, blocks, r);
    for (int i = 0; i < blocks; i++) to[i * INPUT_ROWS] = from[i * INPUT_ROWS];
  }
  return room;
}

// Scratch has room for a pair of int8 panels, and then for an expert's inputs.
static TARGET void integer_linear(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  const struct matrix *m = &op->matrix;
  const int items = count_linear(op, step);
  _Alignas(64) float sums[MAX_BLOCK_ROWS * PAIR];
  struct integer_product p = {.c = sums, .blocks = divide_up(m->inputs, BLOCK)};
  struct int8_block *expanded = (struct int8_block *)scratch;
  for (int item = first; item < end; item++) {
    const struct row_block block = block_at(op, item / m->pairs);
    const int pair = item % m->pairs;
    if (item == first || pair == 0) p.a = integer_inputs(op, block, p.blocks, expanded + 2 * p.blocks);
    p.b = weights_of_item(op, item), p.later = weights_of_item(op, (item + 1) % items);
    multiply_integers(p, m->code, block.rows, expanded);
    finish_items(op, block, sums, pair, 1);
  }
}
