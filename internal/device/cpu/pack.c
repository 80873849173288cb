// Packs weights into panels as they are loaded.
#include "layout.h"

enum { CHUNK = 512 };

// There is a loop for each type, so that each is vectorized.
SCALAR void widen(float *wide, const char *src, enum dtype from, int count) {
  switch (from) {
  case DTYPE_BF16: for (int i = 0; i < count; i++) wide[i] = load_as(DTYPE_BF16, src, i); break;
  case DTYPE_F16: for (int i = 0; i < count; i++) wide[i] = load_as(DTYPE_F16, src, i); break;
  default: for (int i = 0; i < count; i++) wide[i] = load_as(DTYPE_F32, src, i); break;
  }
}

// Returns count values of src in the type to: src itself, or a copy in room.
static const char *convert(float room[CHUNK], enum dtype to, const char *src, enum dtype from, int count) {
  if (from == to) return src;
  float wide[CHUNK];
  widen(wide, src, from, count);
  store_as(to, (char *)room, 1, wide, count);
  return (const char *)room;
}

SCALAR void copy_element(char *dst, const char *src, size_t size) {
  if (size == 2) memcpy(dst, src, 2);
  else memcpy(dst, src, 4);
}

void baton_pack_rows(const struct matrix *m, int first, int count, const char *src, enum dtype from) {
  const size_t size = dtype_size(m->dtype);
  float room[CHUNK];
  for (int row = first; row < first + count; row++)
    for (int column = 0, n; column < m->inputs; column += n, src += n * dtype_size(from)) {
      n = min_int(CHUNK, m->inputs - column);
      const char *values = convert(room, m->dtype, src, from, n);
      char *dst = matrix_row(m, row) + column * size * PANEL;
      for (int i = 0; i < n; i++) copy_element(dst + i * size * PANEL, values + i * size, size);
    }
}

// The next word of a row's codes, of which so many bytes are left.
SCALAR uint32_t word_of_codes(const char *codes, int left) {
  uint32_t word = 0;
  if (left >= WORD) memcpy(&word, codes, WORD);
  else memcpy(&word, codes, left);
  return word;
}

void baton_pack_codes(const struct matrix *m, int first, int count, const char *codes, const float *scales, float factor) {
  const size_t scale_size = dtype_size(m->dtype);
  for (int row = first; row < first + count; row++) {
    const struct place place = place_of_row(m, row);
    ((float *)place.panel)[place.lane] = factor / code_unit(m->code);
    char *group = place.panel + PANEL * sizeof(float);
    for (int column = 0; column < m->inputs; column += m->group) {
      store_as(m->dtype, group + place.lane * scale_size, 1, scales++, 1);
      group += PANEL * scale_size;
      for (int left = min_int(m->group, m->inputs - column) / codes_per_byte(m->code); left > 0; left -= WORD) {
        uint32_t word = word_of_codes(codes, left);
        if (m->code == CODE_INT4) word ^= 0x88888888;
        memcpy(group + place.lane * WORD, &word, WORD);
        codes += min_int(left, WORD), group += PANEL * WORD;
      }
    }
  }
}

// The weights past a row's end meet only inputs of 0, so they may be anything.
void baton_pack_int8(const struct matrix *m, int first, int count, const char *codes, const float *scales) {
  for (int row = first; row < first + count; row++, codes += m->inputs) {
    const struct place place = place_of_row(m, row);
    struct int8_block *blocks = (struct int8_block *)place.panel;
    for (int i = 0; i < m->inputs; i += QUAD) {
      const uint32_t biased = word_of_codes(codes + i, m->inputs - i) ^ 0x80808080;
      memcpy(blocks[i / BLOCK].values[i % BLOCK / QUAD][place.lane], &biased, QUAD);
    }
    for (int i = 0; i < divide_up(m->inputs, BLOCK); i++) blocks[i].scales[place.lane] = bits_of(*scales++) >> 16;
  }
}

// Moves four codes from 16 bits to the low halves of four bytes.
SCALAR uint32_t spread_codes(uint32_t x) {
  x = (x | x << 8) & 0x00ff00ff;
  return (x | x << 4) & 0x0f0f0f0f;
}

void baton_pack_int4(const struct matrix *m, int first, int count, const char *codes, const uint32_t *packed_scales) {
  for (int row = first; row < first + count; row++, codes += m->inputs / 2) {
    const struct place place = place_of_row(m, row);
    struct int4_block *blocks = (struct int4_block *)place.panel;
    for (int i = 0; i < m->inputs; i += 2 * QUAD) {
      const uint32_t word = word_of_codes(codes + i / 2, (m->inputs - i) / 2), quads = spread_codes(word & 0xffff) | spread_codes(word >> 16) << 4;
      memcpy(blocks[i / BLOCK].codes[i % BLOCK / (2 * QUAD)][place.lane], &quads, QUAD);
    }
    for (int i = 0; i < divide_up(m->inputs, BLOCK); i++) blocks[i].scales[place.lane] = *packed_scales++;
  }
}
