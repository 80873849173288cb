// The tiles of a product with int8 or int4 weights.

// c[row][column] is a chain over blocks. Each link is the block's sum of products, which is
// an integer, times the product of its two scales.
struct integer_product {
  const void *a; // input blocks
  const char *b; // [2][blocks]
  float *c;      // [rows][PAIR]
  int blocks;
  // A tile prefetches so many cache lines for each block and panel, from later on.
  const char *later;
  int later_lines;
};

// A tile of one panel reads memory in order, and prefetches this far ahead. Several streams at once are a third slower.
enum { LINE_BYTES = 64, STREAM_PREFETCH_BYTES = 4096 };

INLINE const char *prefetch_lines(const char *at, int lines) {
  _Pragma("GCC unroll 1") for (int i = 0; i < lines; i++, at += LINE_BYTES) __builtin_prefetch(at, 0, 2);
  return at;
}

// Vector v of a panel's words, which are 32 bits each.
INLINE unsigned_lanes load_words(const void *panel, int v) {
  unsigned_lanes words;
  memcpy(&words, (const char *)panel + v * sizeof words, sizeof words);
  return words;
}

// Takes the sums of a block's first half to the scale of its second, and rounds them to integers again. That is a third of the work of a link.
INLINE int_lanes rescale(int_lanes sums, float ratio, float addend) { return (int_lanes)vec_fma((vec)sums, vec_set(ratio), vec_set(addend)); }

INLINE void add_link(float *total, int_lanes sums, vec weight_scales, float input_scale) {
  vec_store(total, vec_fma((vec)sums - vec_set(SUM_BASE), weight_scales * vec_set(input_scale), vec_load(total)));
}

typedef int_lanes integer_sums[MAX_TILE_ROWS][2 * PANEL_VECS];

// Adds the products of one half of a block. The second panel's block is stride after the first's.
INLINE void add_int8_half(struct tile t, integer_sums sums, const struct input_block *a, const struct int8_block *b, size_t stride, int half) {
  const int vecs = t.panels * PANEL_VECS;
  UNROLLED for (int r = 0; r < t.rows; r++)
    UNROLLED for (int v = 0; v < vecs; v++) {
      const struct input_block *own = a + r;
      sums[r][v] = half == 0 ? (int_lanes)vec_set(float_of(own->int8_start)) : rescale(sums[r][v], own->ratio, own->int8_addend);
    }
  _Pragma("GCC unroll 1") for (int i = 0; i < HALF_BLOCK / QUAD; i++) {
    const int k = half * HALF_BLOCK / QUAD + i;
    if (t.panels == 1) __builtin_prefetch((const char *)b->values[k] + STREAM_PREFETCH_BYTES);
    // The order is that of add_term.
    UNROLLED for (int n = 0; n < t.rows * vecs; n++) {
      const int r = t.rows > vecs ? n / vecs : n % t.rows, v = t.rows > vecs ? n % vecs : n / t.rows;
      const unsigned_lanes weights = load_words(b[v / PANEL_VECS * stride].values[k], v % PANEL_VECS);
      sums[r][v] = add_quad_products(sums[r][v], weights, a[r].values + k * QUAD);
    }
  }
}

// Adds the tile at (row, panel) to c.
INLINE void compute_int8_tile(struct tile t, const struct integer_product *p, int row, int panel) {
  const int later_lines = p->later_lines * t.panels;
  const size_t blocks = p->blocks;
  const struct input_block *a = row_of_blocks(p->a, blocks, row);
  const struct int8_block *b = (const struct int8_block *)p->b + panel * blocks;
  const char *later = p->later;
  float *c = p->c + row * PAIR + panel * PANEL;

  for (const struct input_block *end = a + blocks * INPUT_ROWS; a < end; a += INPUT_ROWS, b++) {
    later = prefetch_lines(later, later_lines);
    integer_sums sums;
    add_int8_half(t, sums, a, b, blocks, 0);
    add_int8_half(t, sums, a, b, blocks, 1);
    UNROLLED for (int i = 0; i < t.panels; i++) {
      vec scales[PANEL_VECS];
      UNROLLED for (int v = 0; v < PANEL_VECS; v++) scales[v] = vec_load_bf16((const char *)b[i * blocks].scales, v);
      swap_bf16_order(scales);
      UNROLLED for (int r = 0; r < t.rows; r++)
        UNROLLED for (int v = 0; v < PANEL_VECS; v++)
          add_link(c + r * PAIR + i * PANEL + v * LANES, sums[r][i * PANEL_VECS + v], scales[v], a[r].scale);
    }
  }
}

// Adds vector v of one block of a panel to each row's c.
INLINE void add_int4_block(int rows, const struct input_block *a, const struct int4_block *b, int v, float *c) {
  const unsigned_lanes packed = load_words(b->scales, v);
  int_lanes sums[MAX_TILE_ROWS];
  UNROLLED for (int r = 0; r < rows; r++) sums[r] = (int_lanes)vec_set(SUM_BASE);
  UNROLLED for (int g = 0; g < INT4_GROUPS; g++) {
    const unsigned_lanes first = load_words(b->codes[2 * g], v), second = load_words(b->codes[2 * g + 1], v);
    const unsigned_lanes codes[] = {first & 0x0f0f0f0f, first >> 4 & 0x0f0f0f0f, second & 0x0f0f0f0f, second >> 4 & 0x0f0f0f0f};
    const int_lanes multiples = MULTIPLE_OF(int_lanes, packed, g);
    UNROLLED for (int r = 0; r < rows; r++) {
      if (g == INT4_GROUPS / 2) sums[r] = rescale(sums[r], a[r].ratio, a[r].int4_addend);
      sums[r] = add_group_products(sums[r], codes, multiples, a[r].values + g * INT4_GROUP, &a[r].int4_offsets[g]);
    }
  }
  UNROLLED for (int r = 0; r < rows; r++) add_link(c + r * PAIR + v * LANES, sums[r], (vec)UNIT_BITS(packed), a[r].scale);
}

// Adds so many rows of one panel to c.
INLINE void compute_int4_tile(int rows, const struct integer_product *p, int row, int panel) {
  const int later_lines = p->later_lines;
  const size_t blocks = p->blocks;
  const struct input_block *a = row_of_blocks(p->a, blocks, row);
  const struct int4_block *b = (const struct int4_block *)p->b + panel * blocks;
  const char *later = p->later;
  float *c = p->c + row * PAIR + panel * PANEL;

  for (const struct input_block *end = a + blocks * INPUT_ROWS; a < end; a += INPUT_ROWS, b++) {
    later = prefetch_lines(later, later_lines);
    UNROLLED for (size_t at = 0; at < sizeof *b; at += LINE_BYTES) __builtin_prefetch((const char *)b + at + STREAM_PREFETCH_BYTES);
    _Pragma("GCC unroll 1") for (int v = 0; v < PANEL_VECS; v++) add_int4_block(rows, a, b, v, c);
  }
}

// Each weight times its group's multiple fits a byte, so int4 blocks are int8 blocks with the same sums.
INLINE void expand_int4(struct int8_block *restrict to, const struct int4_block *restrict from, size_t count) {
  typedef uint16_t halves __attribute__((vector_size(sizeof(vec))));
  for (; count > 0; count--, to++, from++) {
    for (int lane = 0; lane < PANEL; lane++) to->scales[lane] = UNIT_BITS(from->scales[lane]) >> 16;
    for (int v = 0; v < PANEL_VECS; v++)
      UNROLLED for (int g = 0; g < INT4_GROUPS; g++) {
        // One multiplication serves two bytes, since neither result overflows.
        const unsigned_lanes low = (unsigned_lanes)MULTIPLE_OF(int_lanes, load_words(from->scales, v), g) & 0xffff;
        const halves multiples = (halves)(low | low << 16), zeros = INT8_BIAS * 0x101 - multiples * (INT4_BIAS * 0x101);
        UNROLLED for (int k = g * INT4_GROUP / QUAD; k < (g + 1) * INT4_GROUP / QUAD; k++) {
          const halves weights = (halves)(load_words(from->codes[k / 2], v) >> k % 2 * 4 & 0x0f0f0f0f) * multiples + zeros;
          memcpy(to->values[k][v * LANES], &weights, sizeof weights);
        }
      }
  }
}
