// Access to a key head's recurrent state, whose pieces are scattered over the cache.
#include "delta_scratch.h"

// A matrix is worked on in tiles of columns. A tile keeps three vectors in registers for
// each of its own, and with a key of 128 it fits the first-level cache.
#define STATE_VECS (REGISTERS / 8)
#define STATE_TILE (STATE_VECS * LANES)

// One key head of one state.
struct head_state {
  char *data; // its piece of block 0
  const int32_t *blocks;
  size_t page_bytes;
  int shift, floats;
};

INLINE struct head_state head_state(const struct delta_net *d, const struct step *step, int list, int head) {
  return (struct head_state){d->data + (head * sizeof(float) << d->piece_shift), step->blocks + list + d->first_block, d->page_bytes, d->piece_shift,
                             d->pieces << d->piece_shift};
}

INLINE float *state_at(struct head_state s, int index) {
  return (float *)(s.data + s.blocks[index >> s.shift] * s.page_bytes) + (index & ((1 << s.shift) - 1));
}

// The floats from index to the end of its piece.
INLINE int rest_of_piece(struct head_state s, int index) { return (1 << s.shift) - (index & ((1 << s.shift) - 1)); }

enum direction { FROM_CACHE, TO_CACHE };

INLINE void move_floats(enum direction direction, float *cached, float *own, int count) {
  memcpy(direction == TO_CACHE ? cached : own, direction == TO_CACHE ? own : cached, count * sizeof(float));
}

// Moves the state's floats from index on.
INLINE void move_run(enum direction direction, struct head_state s, int index, float *own, int count) {
  for (int done = 0, length; done < count; done += length) {
    length = min_int(count - done, rest_of_piece(s, index + done));
    move_floats(direction, state_at(s, index + done), own + done, length);
  }
}

// The processor cannot foresee where the next piece lies.
INLINE void prefetch_tile_row(struct head_state s, int index) {
  const float *row = state_at(s, min_int(index, s.floats - 1));
  UNROLLED for (int i = 0; i < STATE_TILE; i += PANEL) __builtin_prefetch(row + i);
}

INLINE void move_matrices(enum direction direction, const struct delta_net *d, struct head_state s, float *matrices, int columns) {
  enum { AHEAD = 1024 };
  const int keys = d->key_size, size = d->value_size;
  int index = 0;
  for (int value = 0; value < d->values; value++)
    for (int row = 0; row < keys; row++, index += size)
      for (int column = 0; column < size; column += STATE_TILE) {
        float *own = matrices + (value * columns + column) * keys + row * STATE_TILE;
        const int at = index + column, count = min_int(size - column, STATE_TILE);
        if (count < STATE_TILE || rest_of_piece(s, at) < STATE_TILE) {
          move_run(direction, s, at, own, count);
          continue;
        }
        float *cached = state_at(s, at);
        prefetch_tile_row(s, at + AHEAD);
        UNROLLED for (int i = 0; i < STATE_TILE; i += LANES)
          vec_store((direction == TO_CACHE ? cached : own) + i, vec_load((direction == TO_CACHE ? own : cached) + i));
      }
}

// Zeroes what follows the state's values.
INLINE void clear_padding(struct head_state s, int index) {
  if (index < s.floats) memset(state_at(s, index), 0, rest_of_piece(s, index) * sizeof(float));
}

// Where a tile's rows are read and written: in scratch memory, or else from one state in the cache to another.
struct state_tile {
  bool in_cache;
  float *own;
  struct head_state from, to;
  int index, next, stride; // where in a state this tile and the next begin, and the distance of rows
};

INLINE float *tile_row(const struct state_tile *tile, enum direction direction, int row) {
  if (!tile->in_cache) return tile->own + row * STATE_TILE;
  return state_at(direction == TO_CACHE ? tile->to : tile->from, tile->index + row * tile->stride);
}
