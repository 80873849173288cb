// A matrix product, and one tile of it in floats.

// c[row][column] = sum over k in [from, to) of a[row][k] * b[k][column].
// If it resumes, the sums go on from what c holds.
//
// b is read as stored, a panel of columns at a time. Its rows come in runs,
// which may lie anywhere: one for weights, and one for each block of values.
//
// If b is quantized, it is one run and from is 0.
struct product {
  const float *a;
  float *c;
  size_t a_stride, c_stride; // in floats
  int from, to;
  bool resumes;

  const struct run *b;
  int run_length;
  size_t b_stride, panel_stride; // in bytes
  enum dtype dtype;              // of b, or of its scales
  enum code code;
  int group;
};

// A tile needs registers for its sums, for its shorter side, for one element of
// its longer side, and for a constant that widening may use.
#define TILE_FITS(rows, panels) VECS_FIT(rows, (panels) * PANEL_VECS)
#define VECS_FIT(rows, vecs) ((rows) * (vecs) + ((rows) < (vecs) ? (rows) : (vecs)) + 2 <= REGISTERS)

enum { MAX_TILE_ROWS = TILE_FITS(12, 1) ? 12 : 6, MAX_TILE_PANELS = 4 };

// The shape and dtype of a tile. They are constants wherever it is used, so that
// its sums live in registers.
struct tile {
  int rows, panels;
  enum dtype dtype;
  enum code code;
};

// A tile's part in prefetching each run's later memory. The tiles of a product
// fetch it between them at an even pace, so that memory is busy all the while
// they compute, and not just under the first to read a panel.
struct share {
  size_t offset; // into the later memory, in bytes
  size_t pace;   // bytes for each panel and k
};

// A lower tile already waits for memory all the time.
enum { MIN_SHARING_ROWS = 3 };

typedef vec tile_sums[MAX_TILE_ROWS][MAX_TILE_PANELS * PANEL_VECS];

// Moves float8 values into float16, which divides them by this. The mask drops the second copy of the sign.
enum { F8_DIVISOR = 256 };
INLINE vec load_f8(const char *panel, int v) { return vec_of_f16(load_signed_bytes(panel) * 128 & ~0x4000, v); }

INLINE vec load_from_panel(enum dtype dtype, const char *panel, int v) {
  switch (dtype) {
  case DTYPE_BF16: return vec_load_bf16(panel, v);
  case DTYPE_F16: return vec_load_f16(panel + 2 * v * LANES);
  case DTYPE_F8: return load_f8(panel, v);
  default: return vec_load((const float *)panel + v * LANES);
  }
}

// Takes sums from column order to that of load_from_panel, or back.
INLINE void swap_order(struct tile t, tile_sums sums) {
  if (t.dtype != DTYPE_BF16) return;
  UNROLLED for (int r = 0; r < t.rows; r++)
    UNROLLED for (int i = 0; i < t.panels; i++) swap_bf16_order(&sums[r][i * PANEL_VECS]);
}

// Adds the term for one k, with a and b pointing at it.
INLINE void add_term(struct tile t, tile_sums sums, const struct product *p, const float *a, const char *b) {
  const int vecs = t.panels * PANEL_VECS;
  // Only the shorter side of the tile fits in registers beside the sums, so the
  // longer side moves slowest. The compiler merges the repeated loads.
  UNROLLED for (int n = 0; n < t.rows * vecs; n++) {
    int r = t.rows > vecs ? n / vecs : n % t.rows, v = t.rows > vecs ? n % vecs : n / t.rows;
    vec right = load_from_panel(t.dtype, b + v / PANEL_VECS * p->panel_stride, v % PANEL_VECS);
    sums[r][v] = vec_fma(vec_set(a[r * p->a_stride]), right, sums[r][v]);
  }
}

// Computes the tile of c that starts at (row, panel).
INLINE void compute_tile(struct tile t, const struct product *p, int row, int panel, struct share share) {
  const int vecs = t.panels * PANEL_VECS;
  const float *a = p->a + row * p->a_stride;
  float *c = p->c + row * p->c_stride + panel * PANEL;

  tile_sums sums;
  UNROLLED for (int r = 0; r < t.rows; r++)
    UNROLLED for (int v = 0; v < vecs; v++) sums[r][v] = vec_set(0);
  if (p->resumes) {
    UNROLLED for (int r = 0; r < t.rows; r++)
      UNROLLED for (int v = 0; v < vecs; v++) sums[r][v] = vec_load(c + r * p->c_stride + v * LANES);
    swap_order(t, sums);
  }

  const struct run *run = p->b + p->from / p->run_length;
  for (int k = p->from, skipped = k % p->run_length; k < p->to; run++, skipped = 0) {
    const char *b = run->at + skipped * p->b_stride + panel * p->panel_stride;
    const char *later = run->later + share.offset;
    for (int end = min_int(k - skipped + p->run_length, p->to); k < end; k++, b += p->b_stride) {
      UNROLLED for (int i = 0; i < t.panels; i++, later += share.pace) {
        __builtin_prefetch(b + i * p->panel_stride + run->ahead);
        if (t.rows >= MIN_SHARING_ROWS) __builtin_prefetch(later);
      }
      add_term(t, sums, p, a + k, b);
    }
  }

  swap_order(t, sums);
  UNROLLED for (int r = 0; r < t.rows; r++)
    UNROLLED for (int v = 0; v < vecs; v++) vec_store(c + r * p->c_stride + v * LANES, sums[r][v]);
}
