// Where things lie in the working memory of latent attention.
#ifndef BATON_LATENT_LAYOUT_H
#define BATON_LATENT_LAYOUT_H

#include "layout.h"

// Keys are widened so many at a time, which is the height of the tallest tile.
enum { LATENT_KEYS_AT_ONCE = 12 };

SCALAR char *latent_at(const struct kv_layer *kv, int block, int slot) { return kv->data + block * kv->page_bytes + slot * slot_bytes(kv); }

// A partial is one query's softmax over some positions, but for the division. It is the weighted
// sums of the latents, and then a panel that starts with the highest score and the sum of the weights.
SCALAR int partial_peak(const struct kv_layer *kv) { return round_up(kv->latent, PANEL); }

SCALAR int partial_total(const struct kv_layer *kv) { return partial_peak(kv) + 1; }

SCALAR int partial_floats(const struct kv_layer *kv) { return partial_peak(kv) + PANEL; }

// One thread's scratch memory, as offsets in floats.
struct latent_scratch {
  size_t key_stride, weight_stride;
  size_t queries;         // [LATENT_QUERIES / PANEL][head_size][PANEL]
  size_t keys;            // [LATENT_KEYS_AT_ONCE][key_stride]
  size_t scores;          // [LATENT_KEYS_AT_ONCE][LATENT_QUERIES]
  size_t weights;         // [LATENT_QUERIES][weight_stride]
  size_t latest, folded;  // [LATENT_QUERIES] of partials
  size_t floats;
};

SCALAR struct latent_scratch plan_latent_scratch(const struct kv_layer *kv) {
  // Odd numbers of cache lines spread rows over the cache's sets.
  struct latent_scratch s = {.key_stride = round_up(kv->head_size, PAIR) + PANEL, .weight_stride = round_up(LATENT_SPAN, PAIR) + PANEL};
  s.keys = s.queries + (size_t)LATENT_QUERIES * kv->head_size;
  s.scores = s.keys + LATENT_KEYS_AT_ONCE * s.key_stride;
  s.weights = s.scores + LATENT_KEYS_AT_ONCE * LATENT_QUERIES;
  s.latest = s.weights + LATENT_QUERIES * s.weight_stride;
  s.folded = s.latest + (size_t)LATENT_QUERIES * partial_floats(kv);
  s.floats = s.folded + (size_t)LATENT_QUERIES * partial_floats(kv);
  return s;
}

#endif
