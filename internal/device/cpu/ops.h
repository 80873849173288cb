// What Go and C share: the layout of memory, and the list of operations that
// Go queues and C runs. Go has checked every size and index before C sees it.
#ifndef BATON_OPS_H
#define BATON_OPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
  // A panel is 16 columns of a product's right side, the unit of every layout.
  PANEL = 16,
  // Matrices and the rows of buffers are padded to whole pairs of panels, so
  // that no kernel has a scalar tail that could round unlike its vector body.
  PAIR = 2 * PANEL,
  // The most tokens in a query tile: a multiple of every tile height.
  QUERY_TILE_TOKENS = 12,
  // Products with int8 or int4 weights sum this many inputs as integers, a QUAD at a time.
  BLOCK = 64,
  HALF_BLOCK = BLOCK / 2,
  QUAD = 4,
  INPUT_ROWS = 12, // whose input blocks lie together: a multiple of every tile height
  INT4_GROUP = 16,
  INT4_GROUPS = BLOCK / INT4_GROUP,
  // These are added to such weights, since x86 multiplies unsigned bytes by signed ones.
  INT8_BIAS = 128,
  INT4_BIAS = 8,
  // Prequantized weights are laid out in words of this many bytes.
  WORD = 4,
  MAX_BLOCK_ROWS = 96, // that a linear layer takes over its weights at once
  // Latent attention takes this many queries at once, and has a softmax for each
  // span of this many positions. The span is part of what it computes.
  LATENT_QUERIES = 64,
  LATENT_SPAN = 192,
  // These are as in package device.
  MIN_BLOCK_SIZE = 8,
  MAX_EXPERTS = 1024,
  MAX_CHOSEN = 32,
  MAX_RANKS = 8,
  MAX_STATE_SAVES = 4,
  MAX_DELTA_TAPS = 8,
};

// These have the values of device.DType, device.Code and device.Activation.
enum dtype { DTYPE_BF16 = 1, DTYPE_F16, DTYPE_F32, DTYPE_F8 };
enum code { CODE_NONE, CODE_INT8, CODE_E4M3, CODE_E2M1, CODE_INT4, CODE_BLOCK_INT4 };
enum activation {
  ACTIVATION_IDENTITY,
  ACTIVATION_RELU,
  ACTIVATION_SILU,
  ACTIVATION_GELU_TANH,
  ACTIVATION_SOFT_CAP,
  ACTIVATION_CLAMPED_SWIGLU,
};

// float [rows][stride]. Elements past width hold anything, and affect nothing.
struct buffer {
  float *data;
  int width;
  size_t stride;
};

// A block of inputs to a product with int8 or int4 weights. Values 2i and 2i + 1 add up to
// at most 128 either way, so that their products with any two weights add up within 16 bits.
struct input_block {
  int8_t values[BLOCK];
  // Each half has its own scale. The first's is ratio times the second's.
  float scale, ratio;
  // What the sums start from, and what rescale adds to them, with the weights' bias taken out.
  int32_t int8_start;
  float int8_addend, int4_addend;
  uint32_t int4_offsets[INT4_GROUPS]; // take it out of each group's sum, as an int16_t
};

// A panel's int8 weights for one block of inputs.
struct int8_block {
  uint8_t values[BLOCK / QUAD][PANEL][QUAD];
  uint16_t scales[PANEL]; // bfloat16
};

// The same for int4. The low halves of four bytes are one quad, and their high halves the next.
struct int4_block {
  uint8_t codes[BLOCK / QUAD / 2][PANEL][QUAD];
  uint32_t scales[PANEL]; // packed, as package quantize describes
};

// Weights, as [experts][panels]. A panel holds 16 outputs. In a gated matrix the even
// panels are gates, each for the panel after it. By its code, a panel is
//   CODE_NONE        dtype [inputs][PANEL]
//   CODE_INT8        int8_block [blocks]
//   CODE_BLOCK_INT4  int4_block [blocks]
//   any other        float factors[PANEL], and then for each group
//                      dtype scales[PANEL]
//                      char codes[words][PANEL][WORD]
//                    where a code of CODE_INT4 is in two's complement
struct matrix {
  char *data;
  int outputs, inputs, pairs;
  enum dtype dtype;
  enum code code;
  int group;
  bool gated;
};

// One layer of the KV cache, as [blocks], page_bytes apart, of [heads] of
//   keys   [block_size / key_group][head_size][key_group]
//   values [block_size][head_size]
// Keys are transposed so that both of attention's products run over panels.
// A latent layer has only keys, as [block_size][head_size].
struct kv_layer {
  char *data;
  size_t page_bytes;
  int heads, head_size, block_size, key_group;
  int window, latent;
  int group, groups; // a block table is [blocks][groups]
  enum dtype dtype;
  float key_scale, value_scale; // 1 unless the type is DTYPE_F8
};

// A recurrent layer and its part of the cache, as device.DeltaNet and device.StateGroup describe them.
struct delta_net {
  char *data; // the layer's page of block 0
  size_t page_bytes;
  int first_block, pieces; // its entries in a state's list of blocks
  int piece_shift;         // a piece has 1 << piece_shift floats
  int heads, key_size, value_size, values, taps;
  const float *convolution, *decay, *decay_bias;
  struct buffer rates;
};

// One sequence of a step with recurrent layers. Its lists of blocks are places in step.blocks.
struct recurrence {
  int32_t first_row, rows;
  bool resumes; // otherwise its state is zero
  int32_t state, save_count;
  struct state_save {
    int32_t rows, blocks; // after so many of its rows
  } saves[MAX_STATE_SAVES];
};

// One token of a step.
struct row {
  int32_t token, position;
  int32_t table; // where its sequence's block table starts in step.blocks
};

// Consecutive tokens of one sequence, which attention takes together.
struct query_tile {
  int32_t first_row, tokens;
};

// One of a row's experts. Slots number a step's choices, expert after expert.
struct choice {
  int32_t expert, slot;
  float weight;
};

// Consecutive rows that one matrix of a stack multiplies together.
struct row_block {
  int32_t expert, first, rows;
};

// Where a step's rows go in one layer of experts.
struct routes {
  struct choice *choices; // [rows][chosen]
  int32_t *sources;       // the row of each slot
  struct row_block *blocks;
  int32_t *block_count;
  int experts, chosen;
  int first_held, held; // the experts that this rank has; blocks count from the first
};

// Memory of any rank that an operation reads. It stands for count columns, rows of a
// table or experts, from first on.
struct source {
  const void *data;
  size_t stride; // of a buffer, in floats
  int first, count;
};

struct step {
  int tile_count;
  int longest; // the length of the longest sequence
  const struct row *rows;
  const struct query_tile *tiles;
  int recurrence_count;
  const struct recurrence *recurrences;
  const int32_t *blocks;
  const struct source *sources;
  const float *rotations; // for each rotation, [rows] of cosines, sines and the queries' scale
  char *scratch;          // [threads][scratch_bytes]
  size_t scratch_bytes;
};

enum op_kind {
  OP_EMBED,
  OP_SCALE,
  OP_GATE,
  OP_NORM,
  OP_NORM_HEADS,
  OP_QUANTIZE,
  OP_LINEAR,
  OP_INTEGER_LINEAR,
  OP_ROUTE,
  OP_SORT_ROUTES,
  OP_MIX,
  OP_STORE_KV,
  OP_ATTEND,
  OP_LINEAR_HEADS,
  OP_STORE_LATENT,
  OP_ATTEND_LATENT,
  OP_MERGE_LATENT,
  OP_COPY_COLUMNS,
  OP_RECUR,
  OP_KINDS,
  OP_BARRIER, // which has no kernel
};

// One queued operation; device.Queue says what each computes. OP_INTEGER_LINEAR is
// for int8 and int4 weights, and takes input_block [rows / INPUT_ROWS][blocks][INPUT_ROWS], which OP_QUANTIZE has written.
struct op {
  enum op_kind kind;
  int rows; // of the step, or its slots
  struct buffer out, in;
  struct matrix matrix;       // embed, linear
  bool add;                   // embed, norm, linear, mix: add to out
  bool by_position;           // embed: look up offset + position, not the token
  int offset;                 // embed; norm_heads: the first column; store_kv: into step.rotations
  const float *weight, *bias; // norms, linear, route, attend (sinks): padded by a PAIR, or NULL
  enum activation activation; // linear
  float scale;                // scale, linear, attend
  float limit;                // linear, attend (the soft cap)
  bool centered;              // norm
  float epsilon;              // norms
  int heads, head_size;       // norm_heads; linear_heads and the latent kernels have only heads
  float *partials;            // attend_latent, merge_latent: NULL unless threads take a query's spans apart
  struct routes routes;       // route, sort_routes, mix, and linear with experts
  bool gathers;               // linear with experts: in has the step's rows, and not slots
  bool sigmoid, normalize;    // route
  int groups, kept_groups;    // route
  struct kv_layer kv;         // store_kv, attend
  int frequencies;            // store_kv
  struct delta_net delta;     // recur, with weight and epsilon for its norm
  int first_source, sources;  // embed, mix, copy_columns: a run of step.sources
};

// A kernel divides an operation into items that are independent of each other,
// and computes any range of them.
struct kernel {
  int (*count)(const struct op *op, const struct step *step);
  void (*run)(const struct op *op, const struct step *step, int first, int end, char *scratch);
};

// A kernel for each operation, for one instruction set.
struct kernels {
  struct kernel by_kind[OP_KINDS];
};

// Each returns NULL if this processor cannot run the set.
const struct kernels *baton_kernels_avx512(void);
const struct kernels *baton_kernels_avx2(void);
const struct kernels *baton_kernels_neon(void);
const struct kernels *baton_kernels_plain(void);
const struct kernels *baton_kernels_wide(void);

// OP_INTEGER_LINEAR for extensions of those sets. The caller checks that the processor has them.
struct kernel baton_integer_linear_avx512_vnni(void);
struct kernel baton_integer_linear_avx_vnni(void);
struct kernel baton_integer_linear_dotprod(void);

// The threads of a device, and the operations that each rank is to run next.
struct ranks {
  const struct kernels *kernels;
  struct barrier *barrier;
  bool closing;
  struct rank {
    // While it waits for other ranks, its leader helps with the work of neighbour, unless that is NULL.
    struct pool *pool, *neighbour;
    struct job {
      const struct op *ops;
      int op_count;
      struct step step;
    } job;
  } rank[MAX_RANKS];
};

// Runs every rank's ops in order. The caller leads rank 0. All ranks must have as many barriers.
void baton_run(struct ranks *ranks);

// Leads one of the other ranks, until a round of the barrier finds closing set.
void baton_serve_rank(struct ranks *ranks, int rank);

// The scratch memory that latent attention needs on each thread, and the size of one query's result for one span.
size_t baton_latent_scratch_bytes(struct kv_layer kv);
size_t baton_latent_partial_bytes(struct kv_layer kv);

// The scratch memory that attention needs on each thread.
size_t baton_attention_scratch_bytes(struct op op, int longest);

// The same for a recurrent layer.
size_t baton_delta_scratch_bytes(struct delta_net layer);

// The size of one expert's weights.
size_t baton_matrix_bytes(struct matrix m);

// Store whole rows of one expert, as device.Matrix describes it.
void baton_pack_rows(const struct matrix *m, int first, int count, const char *src, enum dtype from);
void baton_pack_codes(const struct matrix *m, int first, int count, const char *codes, const float *scales, float factor);
void baton_pack_int8(const struct matrix *m, int first, int count, const char *codes, const float *scales);
void baton_pack_int4(const struct matrix *m, int first, int count, const char *codes, const uint32_t *packed_scales);

// Copies so many bytes of each of count blocks from src to their places in one page of a KV cache.
void baton_scatter_blocks(char *page, size_t page_stride, const int32_t *blocks, size_t count, const char *src, size_t src_stride, size_t bytes);
// The inverse of that.
void baton_gather_blocks(const char *page, size_t page_stride, const int32_t *blocks, size_t count, char *dst, size_t dst_stride, size_t bytes);

#endif
