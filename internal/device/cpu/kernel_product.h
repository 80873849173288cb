// The one matrix product, behind linear layers and both halves of attention.

INLINE void compute_float_tile(int rows, int panels, const struct product *p, int row, int panel, struct share share) {
  switch (p->dtype) {
  case DTYPE_BF16: compute_tile((struct tile){rows, panels, DTYPE_BF16}, p, row, panel, share); break;
  case DTYPE_F16: compute_tile((struct tile){rows, panels, DTYPE_F16}, p, row, panel, share); break;
  case DTYPE_F32: compute_tile((struct tile){rows, panels, DTYPE_F32}, p, row, panel, share); break;
  case DTYPE_F8: compute_tile((struct tile){rows, panels, DTYPE_F8}, p, row, panel, share); break;
  }
}

INLINE void compute_quantized_tile(int rows, int panels, const struct product *p, int row, int panel, struct share share) {
  switch (p->code) {
  case CODE_E4M3: compute_coded_tile((struct tile){rows, panels, .code = CODE_E4M3}, p, row, panel, share); break;
  case CODE_E2M1: compute_coded_tile((struct tile){rows, panels, .code = CODE_E2M1}, p, row, panel, share); break;
  default: compute_coded_tile((struct tile){rows, panels, .code = CODE_INT4}, p, row, panel, share); break;
  }
}

// Each shape is a function of its own, which keeps its loop's pointers in
// registers. Shapes that do not fit compile to nothing and are never called.
#define DEFINE_TILE(rows, panels)                                                                                   \
  static TARGET void tile_##rows##x##panels(const struct product *p, int row, int panel, struct share share) {      \
    if (TILE_FITS(rows, panels)) compute_float_tile(rows, panels, p, row, panel, share);                            \
  }                                                                                                                 \
  static TARGET void quantized_##rows##x##panels(const struct product *p, int row, int panel, struct share share) { \
    if (TILE_FITS(rows, panels)) compute_quantized_tile(rows, panels, p, row, panel, share);                        \
  }
#define DEFINE_TILES(rows) DEFINE_TILE(rows, 1) DEFINE_TILE(rows, 2) DEFINE_TILE(rows, 4)
#define LIST_TILE(rows, panels) [panels] = {tile_##rows##x##panels, quantized_##rows##x##panels}
#define LIST_TILES(rows) [rows] = {LIST_TILE(rows, 1), LIST_TILE(rows, 2), LIST_TILE(rows, 4)},
#define EACH_TILE_HEIGHT(DO) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(12)

EACH_TILE_HEIGHT(DEFINE_TILES)
static void (*const tiles[][MAX_TILE_PANELS + 1][2])(const struct product *, int, int, struct share) = {
    EACH_TILE_HEIGHT(LIST_TILES)};

// The last rows are split evenly, since a low tile has too few sums to keep the units busy.
INLINE int tile_height(int rows_left) {
  if (rows_left >= 12) return MAX_TILE_ROWS;
  return rows_left > 6 ? divide_up(rows_left, 2) : rows_left;
}

// Computes rows x panels of c. With few rows the tiles grow wider, to keep
// enough independent sums in flight.
static TARGET void multiply(const struct product *p, int rows, int panels) {
  struct share share = {.pace = divide_up(p->code == CODE_NONE ? PANEL * dtype_size(p->dtype) : PANEL * WORD, divide_up(rows, MAX_TILE_ROWS))};
  for (int panel = 0, width = MAX_TILE_PANELS; panel < panels; panel += width) {
    while (width > panels - panel || !TILE_FITS(tile_height(rows), width)) width /= 2;
    for (int row = 0, height; row < rows; row += height) {
      height = tile_height(rows - row);
      tiles[height][width][p->code != CODE_NONE](p, row, panel, share);
      share.offset += width * p->run_length * share.pace;
    }
  }
}
