// How a recurrent layer divides a thread's scratch memory, which serves one key head at a time.
#ifndef BATON_DELTA_SCRATCH_H
#define BATON_DELTA_SCRATCH_H

#include "scalar.h"

enum {
  // The most tokens that a tile of the state takes before the next tile has its turn.
  DELTA_RUN = 2 * PANEL,
  // Every set's tiles of columns divide this.
  WIDEST_STATE_TILE = 4 * PANEL,
};

SCALAR int delta_channels(const struct delta_net *d) { return 2 * d->key_size + d->values * d->value_size; }

// These count floats.
struct delta_scratch {
  int columns, channel_stride; // value_size and the channels, padded
  size_t matrices;             // [values][tiles][key_size][a tile's columns]
  size_t tail;                 // [taps - 1][channels], as the step found it
  size_t convolved;            // [DELTA_RUN][channel_stride]
  size_t results;              // [DELTA_RUN][columns]
  size_t floats;
};

SCALAR struct delta_scratch plan_delta_scratch(const struct delta_net *d) {
  struct delta_scratch s = {
      .columns = round_up(d->value_size, WIDEST_STATE_TILE),
      // The last tile of values may overhang. An odd number of cache lines spreads the rows over the cache's sets.
      .channel_stride = round_up(delta_channels(d), PAIR) + WIDEST_STATE_TILE + PANEL,
  };
  s.tail = s.matrices + (size_t)d->values * d->key_size * s.columns;
  s.convolved = s.tail + round_up((d->taps - 1) * delta_channels(d), PANEL) + PANEL;
  s.results = s.convolved + DELTA_RUN * s.channel_stride;
  s.floats = s.results + DELTA_RUN * s.columns;
  return s;
}

#endif
