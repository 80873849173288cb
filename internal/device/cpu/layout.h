// Where things lie in the layouts that ops.h describes.
#ifndef BATON_LAYOUT_H
#define BATON_LAYOUT_H

#include "integers.h"
#include "scalar.h"

SCALAR float *buffer_row(const struct buffer *b, int row) { return b->data + row * b->stride; }

// The operation's source that stands for a row of a table, or for an expert.
SCALAR const struct source *source_of(const struct op *op, const struct step *step, int index) {
  const struct source *source = step->sources + op->first_source;
  while (index >= source->first + source->count) source++;
  return source;
}

SCALAR const float *source_row(const struct source *source, int row) { return (const float *)source->data + row * source->stride; }

SCALAR int codes_per_byte(enum code code) { return code == CODE_E4M3 ? 1 : 2; }

// The kernels widen a code to its value times this.
SCALAR float code_unit(enum code code) { return code == CODE_E4M3 ? 0x1p-24f : code == CODE_E2M1 ? 0x1p25f : 0x1p28f; }

SCALAR int words_in_row(const struct matrix *m) { return divide_up(m->inputs, WORD * codes_per_byte(m->code)); }

SCALAR size_t panel_bytes(const struct matrix *m) {
  const size_t inputs = m->inputs, size = dtype_size(m->dtype);
  switch (m->code) {
  case CODE_NONE: return inputs * PANEL * size;
  case CODE_INT8:
  case CODE_BLOCK_INT4: return divide_up(m->inputs, BLOCK) * block_bytes(m->code);
  default: return PANEL * (sizeof(float) + divide_up(m->inputs, m->group) * size + words_in_row(m) * WORD);
  }
}

// Where a row of the unpacked matrix lies.
struct place {
  char *panel;
  int lane;
};

SCALAR struct place place_of_row(const struct matrix *m, int row) {
  const int rows = m->gated ? 2 * m->outputs : m->outputs;
  char *expert = m->data + (size_t)(row / rows) * 2 * m->pairs * panel_bytes(m);
  row %= rows;
  int output = row < m->outputs ? row : row - m->outputs;
  int panel = m->gated ? 2 * (output / PANEL) + (row >= m->outputs) : output / PANEL;
  return (struct place){expert + panel * panel_bytes(m), output % PANEL};
}

// The first weight of a row of floats. The others follow at every PANEL-th element.
SCALAR char *matrix_row(const struct matrix *m, int row) {
  struct place place = place_of_row(m, row);
  return place.panel + place.lane * dtype_size(m->dtype);
}

SCALAR size_t slot_bytes(const struct kv_layer *kv) { return kv->head_size * dtype_size(kv->dtype); }

SCALAR char *head_in_block(const struct kv_layer *kv, int block, int head) {
  return kv->data + block * kv->page_bytes + (size_t)head * 2 * kv->block_size * slot_bytes(kv);
}

// The first element of a slot's key. The others follow at every key_group-th.
SCALAR char *key_at(const struct kv_layer *kv, int block, int head, int slot) {
  int lane = slot % kv->key_group;
  return head_in_block(kv, block, head) + (slot - lane) * slot_bytes(kv) + lane * dtype_size(kv->dtype);
}

SCALAR char *value_at(const struct kv_layer *kv, int block, int head, int slot) {
  return head_in_block(kv, block, head) + (kv->block_size + slot) * slot_bytes(kv);
}

// Entry i of the layer's block table for a row's sequence.
SCALAR int block_of(const struct kv_layer *kv, const int32_t *table, int i) { return table[i * kv->groups + kv->group]; }

SCALAR int first_seen(const struct kv_layer *kv, int position) {
  return kv->window > 0 ? max_int(0, position + 1 - kv->window) : 0;
}

SCALAR int query_heads(const struct op *op) { return op->in.width / op->kv.head_size - 2 * op->kv.heads; }

// A stretch of a product's right side, and what to prefetch while it is read.
struct run {
  const char *at;
  ptrdiff_t ahead;   // from each element to one that will be needed soon
  const char *later; // memory of the run's size that a later product will read
};

// One thread's scratch memory for attention, as byte offsets. Its rows are the
// tokens of a query tile times the query heads that share one key head.
struct attention_scratch {
  size_t head_stride, score_stride; // in floats
  size_t queries, outputs;          // float [rows][head_stride]
  size_t scores;                    // float [rows][score_stride]
  size_t totals;                    // float [rows]
  size_t runs;                      // struct run [blocks]
  size_t bytes;
};

SCALAR struct attention_scratch plan_attention_scratch(const struct op *op, int longest) {
  const int line = 64;
  if (op->kv.window > 0) longest = min_int(longest, op->kv.window + QUERY_TILE_TOKENS + max_int(op->kv.block_size, PANEL));
  int rows = QUERY_TILE_TOKENS * query_heads(op) / op->kv.heads;
  struct attention_scratch s = {
      .head_stride = round_up(op->kv.head_size, PANEL),
      // An odd number of cache lines spreads the rows over the cache's sets,
      // and leaves room for the last, overhanging panel of scores.
      .score_stride = round_up(longest, PAIR) + PANEL,
  };
  s.outputs = s.queries + rows * s.head_stride * sizeof(float);
  s.scores = s.outputs + rows * s.head_stride * sizeof(float);
  s.totals = s.scores + rows * s.score_stride * sizeof(float);
  s.runs = s.totals + round_up(rows * sizeof(float), line);
  s.bytes = s.runs + round_up(divide_up(longest, op->kv.block_size) * sizeof(struct run), line);
  return s;
}

#endif
