// Causal attention over a latent layer. All heads read the same vector, so the queries of
// a tile, head after head and token after token, are the rows of two large products.
//
// The positions are cut at the multiples of LATENT_SPAN. Each span has a softmax of its own, and
// the spans are folded together in order. An item is up to LATENT_QUERIES queries with all their
// spans. If that would leave threads idle, an item has one span, and merge_latent does the same
// folding afterwards. The bits are the same either way.
#include "latent_layout.h"

static TARGET void store_latent(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  const struct kv_layer *kv = &op->kv;
  const int half = op->frequencies;
  float *key = (float *)scratch;
  EACH_ROW_OF_GROUPS(row, op, first, end) {
    memcpy(key, buffer_row(&op->in, row), kv->head_size * sizeof(float));
    if (half > 0) {
      const float *rotation = step->rotations + op->offset + (size_t)row * (2 * half + 1);
      rotate(key + kv->latent, key + kv->latent + half, rotation, half);
      for (int head = 0; head < op->heads; head++) {
        float *turning = buffer_row(&op->out, row) + head * kv->head_size + kv->latent;
        rotate(turning, turning + half, rotation, half);
      }
    }
    const struct row *token = &step->rows[row];
    const int block = block_of(kv, step->blocks + token->table, token->position / kv->block_size);
    store_head(kv, latent_at(kv, block, token->position % kv->block_size), 1, key, kv->key_scale);
  }
}

// The queries of one item.
struct latent_queries {
  const struct kv_layer *kv;
  const int32_t *table;
  int heads;
  int tile_row, tile_position;
  int first, count; // among those of the tile; count may be negative
};

INLINE int token_of(const struct latent_queries *q, int query) { return (q->first + query) / q->heads; }

INLINE int head_of(const struct latent_queries *q, int query) { return (q->first + query) % q->heads; }

// Where the positions end that a query sees.
INLINE int end_of(const struct latent_queries *q, int query) { return q->tile_position + token_of(q, query) + 1; }

INLINE const char *latent_of(const struct latent_queries *q, int position) {
  return latent_at(q->kv, block_of(q->kv, q->table, position / q->kv->block_size), position % q->kv->block_size);
}

// What a stored value is worth once it is widened.
INLINE float latent_unit(const struct kv_layer *kv) { return kv->dtype == DTYPE_F8 ? F8_DIVISOR * kv->key_scale : 1; }

// The queries become the columns of the first product, so that the cache is read as it lies.
INLINE void transpose_queries(const struct op *op, const struct latent_queries *q, float *panels) {
  const int size = q->kv->head_size;
  const float scale = op->scale * latent_unit(q->kv);
  for (int first = 0; first < q->count; first += PANEL, panels += size * PANEL) {
    const float *from[PANEL];
    for (int lane = 0; lane < PANEL; lane++) {
      const int query = min_int(first + lane, q->count - 1);
      from[lane] = buffer_row(&op->in, q->tile_row + token_of(q, query)) + head_of(q, query) * size;
    }
    for (int i = 0; i < size; i++)
      for (int lane = 0; lane < PANEL; lane++) panels[i * PANEL + lane] = from[lane][i] * scale;
  }
}

INLINE void widen_panels(enum dtype dtype, float *to, const char *from, int count) {
  for (int i = 0; i < count; i += PANEL) {
    vec panel[PANEL_VECS];
    for (int v = 0; v < PANEL_VECS; v++) panel[v] = load_from_panel(dtype, from + i * dtype_size(dtype), v);
    if (dtype == DTYPE_BF16) swap_bf16_order(panel);
    for (int v = 0; v < PANEL_VECS; v++) vec_store(to + i + v * LANES, panel[v]);
  }
}

INLINE void widen_key(const struct kv_layer *kv, float *to, const char *from) {
  switch (kv->dtype) {
  case DTYPE_BF16: widen_panels(DTYPE_BF16, to, from, kv->head_size); break;
  case DTYPE_F16: widen_panels(DTYPE_F16, to, from, kv->head_size); break;
  case DTYPE_F32: widen_panels(DTYPE_F32, to, from, kv->head_size); break;
  case DTYPE_F8: widen_panels(DTYPE_F8, to, from, kv->head_size); break;
  }
}

// Writes each query's scores for the positions in [from, to) to its row of weights.
INLINE void score_span(const struct latent_queries *q, int from, int to, float *room) {
  const struct latent_scratch plan = plan_latent_scratch(q->kv);
  const int size = q->kv->head_size;
  struct run queries = {.at = (const char *)(room + plan.queries)};
  const struct product p = {
      .a = room + plan.keys, .a_stride = plan.key_stride, .c = room + plan.scores, .c_stride = LATENT_QUERIES, .to = size,
      .b = &queries, .run_length = size, .dtype = DTYPE_F32, .b_stride = PANEL * sizeof(float), .panel_stride = size * PANEL * sizeof(float),
  };
  queries.later = queries.at;
  for (int first = from; first < to; first += LATENT_KEYS_AT_ONCE) {
    const int keys = min_int(LATENT_KEYS_AT_ONCE, to - first);
    for (int key = 0; key < keys; key++) widen_key(q->kv, room + plan.keys + key * plan.key_stride, latent_of(q, first + key));
    multiply(&p, keys, divide_up(q->count, PANEL));
    for (int query = 0; query < q->count; query++)
      for (int key = 0; key < LATENT_KEYS_AT_ONCE; key++)
        room[plan.weights + query * plan.weight_stride + first - from + key] = p.c[key * LATENT_QUERIES + query];
  }
}

// Writes the partial of each query that sees a position of the span which starts at from.
static TARGET void attend_span(const struct latent_queries *q, int from, float *partials, float *room) {
  const struct kv_layer *kv = q->kv;
  const struct latent_scratch plan = plan_latent_scratch(kv);
  const int longest = end_of(q, q->count - 1), to = min_int(from + LATENT_SPAN, longest), stride = partial_floats(kv);
  score_span(q, from, to, room);
  for (int query = 0; query < q->count; query++) {
    float *weights = room + plan.weights + query * plan.weight_stride, *partial = partials + query * stride;
    const int length = min_int(to, end_of(q, query)) - from;
    if (length <= 0) continue;
    memset(partial, 0, partial_peak(kv) * sizeof(float));
    pad_to_panel(weights, length, -INFINITY);
    partial[partial_peak(kv)] = largest(weights, length);
    partial[partial_total(kv)] = exponentiate(weights, length, -INFINITY);
  }

  // A run is the part of a block that lies in the span. Summing prefetches the next span.
  const int run_length = min_int(kv->block_size, LATENT_SPAN & -LATENT_SPAN);
  struct run runs[LATENT_SPAN / MIN_BLOCK_SIZE];
  for (int i = 0, position = from; position < to; i++, position += run_length)
    runs[i] = (struct run){.at = latent_of(q, position), .later = latent_of(q, position + LATENT_SPAN < longest ? position + LATENT_SPAN : position)};
  struct product p = {
      .a_stride = plan.weight_stride, .c_stride = stride, .resumes = true,
      .b = runs, .run_length = run_length, .dtype = kv->dtype, .b_stride = slot_bytes(kv), .panel_stride = PANEL * dtype_size(kv->dtype),
  };
  // Each token's first query starts a product over the one position that earlier tokens do not
  // see. Zero weights would not do for a mask, as in weigh_values.
  for (int query = 0; query < q->count; query += q->heads - head_of(q, query)) {
    p.a = room + plan.weights + query * plan.weight_stride, p.c = partials + query * stride;
    p.to = max_int(min_int(to, end_of(q, query)) - from, 0);
    if (p.from < p.to) multiply(&p, q->count - query, partial_peak(kv) / PANEL);
    p.from = p.to;
  }
}

// Adds a span's partial to that of the spans before it.
INLINE void fold_span(const struct kv_layer *kv, float *folded, const float *latest, int span) {
  const int peak = partial_peak(kv), total = partial_total(kv);
  if (span == 0) {
    memcpy(folded, latest, (total + 1) * sizeof(float));
    return;
  }
  const float highest = latest[peak] > folded[peak] ? latest[peak] : folded[peak];
  const vec kept = vec_exp(vec_set(folded[peak] - highest)), added = vec_exp(vec_set(latest[peak] - highest));
  float totals[LANES];
  vec_store(totals, vec_fma(vec_set(latest[total]), added, vec_set(folded[total]) * kept));
  for (int i = 0; i < peak; i += LANES) vec_store(folded + i, vec_fma(vec_load(latest + i), added, vec_load(folded + i) * kept));
  folded[peak] = highest, folded[total] = totals[0];
}

INLINE void finish_latent(const struct op *op, int row, int head, const float *restrict folded) {
  float *restrict out = buffer_row(&op->out, row) + head * op->kv.latent;
  const float scale = latent_unit(&op->kv) / folded[partial_total(&op->kv)];
  for (int i = 0; i < op->kv.latent; i++) out[i] = folded[i] * scale;
}

// The shared partials are [spans][rows][heads].
INLINE float *shared_partial(const struct op *op, int span, int query) {
  return op->partials + ((size_t)span * op->rows * op->heads + query) * partial_floats(&op->kv);
}

INLINE int items_of_queries(const struct op *op, const struct step *step) { return op->partials ? divide_up(step->longest, LATENT_SPAN) : 1; }

static TARGET int count_attend_latent(const struct op *op, const struct step *step) {
  int most_tokens = 0;
  for (int i = 0; i < step->tile_count; i++) most_tokens = max_int(most_tokens, step->tiles[i].tokens);
  return divide_up(most_tokens * op->heads, LATENT_QUERIES) * step->tile_count * items_of_queries(op, step);
}

static TARGET void attend_latent(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  const struct kv_layer *kv = &op->kv;
  const struct latent_scratch plan = plan_latent_scratch(kv);
  const int items_each = items_of_queries(op, step), stride = partial_floats(kv);
  float *room = (float *)scratch;
  for (int item = first; item < end; item++) {
    const struct query_tile *tile = &step->tiles[item / items_each % step->tile_count];
    const struct row *row = &step->rows[tile->first_row];
    const int first_query = item / items_each / step->tile_count * LATENT_QUERIES, own_span = item % items_each;
    const struct latent_queries q = {
        .kv = kv, .table = step->blocks + row->table, .heads = op->heads, .tile_row = tile->first_row, .tile_position = row->position,
        .first = first_query, .count = min_int(LATENT_QUERIES, tile->tokens * op->heads - first_query),
    };
    if (q.count <= 0 || own_span * LATENT_SPAN >= end_of(&q, q.count - 1)) continue;
    if (item == first || own_span == 0) transpose_queries(op, &q, room + plan.queries);
    if (op->partials) {
      attend_span(&q, own_span * LATENT_SPAN, shared_partial(op, own_span, q.tile_row * q.heads + q.first), room);
      continue;
    }
    for (int span = 0; span * LATENT_SPAN < end_of(&q, q.count - 1); span++) {
      attend_span(&q, span * LATENT_SPAN, room + plan.latest, room);
      for (int query = 0; query < q.count; query++)
        if (span * LATENT_SPAN < end_of(&q, query)) fold_span(kv, room + plan.folded + query * stride, room + plan.latest + query * stride, span);
    }
    for (int query = 0; query < q.count; query++) finish_latent(op, q.tile_row + token_of(&q, query), head_of(&q, query), room + plan.folded + query * stride);
  }
}

// An item is one query.
static int count_merge_latent(const struct op *op, const struct step *step) { return op->rows * op->heads; }

static TARGET void merge_latent(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  for (int query = first; query < end; query++) {
    const int row = query / op->heads;
    for (int span = 0; span * LATENT_SPAN <= step->rows[row].position; span++) fold_span(&op->kv, (float *)scratch, shared_partial(op, span, query), span);
    finish_latent(op, row, query % op->heads, (float *)scratch);
  }
}
