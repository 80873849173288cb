// Moving a key head's recurrent state between its scattered pieces in the cache and scratch memory.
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
  int shift;
};

INLINE struct head_state head_state(const struct delta_net *d, const struct step *step, int list, int head) {
  return (struct head_state){d->data + (head * sizeof(float) << d->piece_shift), step->blocks + list + d->first_block, d->page_bytes, d->piece_shift};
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

// Goes through the cache in order. The processor cannot foresee the next piece, so that is prefetched.
INLINE void move_matrices(enum direction direction, const struct delta_net *d, struct head_state s, float *matrices, int columns) {
  enum { AHEAD = 1024 };
  const int keys = d->key_size, size = d->value_size, last = (d->pieces << s.shift) - 1;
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
        const float *later = state_at(s, min_int(at + AHEAD, last));
        UNROLLED for (int i = 0; i < STATE_TILE; i += LANES) {
          if (i % PANEL == 0) __builtin_prefetch(later + i);
          vec_store((direction == TO_CACHE ? cached : own) + i, vec_load((direction == TO_CACHE ? own : cached) + i));
        }
      }
}

// Zeroes what follows the state's values.
INLINE void clear_padding(const struct delta_net *d, struct head_state s, int index) {
  if (index < d->pieces << s.shift) memset(state_at(s, index), 0, rest_of_piece(s, index) * sizeof(float));
}
