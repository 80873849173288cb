// What the host and the kernels agree on. Each kernel takes one of these
// structs by value, and Go reads this file through cgo, so they cannot drift.
#ifndef BATON_ARGUMENTS_H
#define BATON_ARGUMENTS_H

#ifdef __cplusplus
#define ADDRESS(type) type*
#else
#define ADDRESS(type) unsigned long long
#endif

// Half is the bits of a bfloat16 or a float16.
typedef unsigned short Half;

// These follow device.DType, device.Activation and device.Code.
enum { DTYPE_BFLOAT16 = 1, DTYPE_FLOAT16, DTYPE_FLOAT32 };
enum { ACTIVATION_IDENTITY, ACTIVATION_RELU, ACTIVATION_SILU, ACTIVATION_GELU_TANH, ACTIVATION_SOFT_CAP, ACTIVATION_CLAMPED_SWIGLU };
enum { CODE_NONE, CODE_INT8, CODE_E4M3, CODE_E2M1, CODE_INT4 };

enum {
  // Rows of buffers and matrices are padded with zeros to a multiple of this,
  // and kernels keep the padding zero, so no product has a ragged inner edge.
  ROW_MULTIPLE = 64,

  PATCH_WEIGHTS = 16,    // weight rows in a patch, which has ROW_MULTIPLE columns
  DIRECT_ROWS = 8,       // the most rows in a block of a direct product, which takes one row of patches
  DIRECT_WARPS = 8,      // at most
  PLAIN_PATCHES = 2,     // that one of its warps takes at a time
  QUANTIZED_PATCHES = 4,
  TILE_WEIGHTS = 128,    // weight rows in a block of the tiled products
  SUMS_STRIDE = TILE_WEIGHTS + 8,  // of such a block's sums in shared memory, which spreads rows over the banks
  MAX_SPLITS = 8,        // parts that a product's inner dimension may be cut into
  WIDE_FINISH = 16,      // weight rows that a thread of finish_library takes

  MAX_RANKS = 8,
  MAX_COLUMN_RUNS = 3 * MAX_RANKS,

  ROUTE_WARPS = 8,  // each of which takes a row

  STAGE_KEYS = 32,       // the most in a stage of attention, whose registers hold no more scores
  HEAD_SLICE = 128,      // the most elements of a head that one warp takes
  WIDEST_LATENT_KEY = 4 * HEAD_SLICE + 64,  // of which the whole slices may be its value
  NO_WINDOW = 1 << 30,   // is beyond every position
  MMA_ROWS = 16,
  PARTIAL_HEADER = 4,    // floats before a partial result's sums: peak, total and padding
  INVARIANT_SPAN = 256,  // keys between the fixed points at which invariant attention folds

  MAX_STATE_SAVES = 4,
  DELTA_TILE_TOKENS = 16,  // that a warp convolves
  DELTA_WARPS = 4,         // at most, in a block of any kernel of Gated DeltaNet
  DELTA_SHARED_BYTES = 38 << 10,
  DELTA_FACTORS = 4,       // floats that go with each prepared vector

  SAMPLE_TOKEN_BITS = 23,
  SAMPLE_DIGIT_BITS = 11,
  SAMPLE_SHARED_BYTES = 8 * ((1 << SAMPLE_DIGIT_BITS) + 32 + 1),
  MAX_TOP_LOGPROBS = 20,

  // A block of a copy fits in the registers that decode's kernels leave over.
  COPY_THREADS = 64,
  COPY_WORDS = 8,  // 16-byte words that a thread has in flight
};

// One token of a step.
struct Row {
  int token;  // or, if negative, the complement of an index into the last step's Drawn
  int position;
  int padding;  // is set in the rows that fill a step up to the size of its graph
};

// A row, as the layers of one kind see it.
struct KVRow {
  int position;
  int entry;  // of the block table that says where its KV goes; negative for padding
  // Attention leaves a result for each span of keys, from this one on, or none.
  int first_partial, partials;
};

// One layer of a KV pool. In each block it is [head][key, value][slot][head_size].
// A latent layer has only the keys, and each begins with its value.
struct KVLayer {
  ADDRESS(char) data;
  int page_bytes;  // from one block to the next
  int heads, head_size;
  int value_offset;   // in bytes from a key to its value, which is 0 in a latent layer
  int element_bytes;  // 1 for Float8
  int block_shift;    // log2 of the slots in a block
};

// A matrix, or a stack of them. kernels/codes.cuh describes a quantized one.
struct Weights {
  ADDRESS(char) data;
  ADDRESS(Half) scales;
  int rows;  // of one expert
  int stride;
  int code;
  int group_shift;  // log2 of the columns that share a stored scale
};

// What becomes of a product's sums. A gated matrix is stored with each gate
// row just before its value row.
struct Epilogue {
  ADDRESS(void) out;
  ADDRESS(const float) factors;  // of a quantized matrix's rows, or null
  ADDRESS(const float) bias;     // may be null
  int stride, outputs;
  int activation, gated;
  float limit, scale;
  int add;        // to what out holds
  int float_out;  // out is float32; excludes add and gated
};

// A row's choice of an expert takes a slot, and an expert's slots are consecutive.
// They are cut into tiles, and each tile has a copy of this.
struct ExpertTile {
  int expert;
  int first_slot, slots;  // no slots marks padding
  int first_tile;
};

struct LinearArguments {
  ADDRESS(const Half) x;  // [rows][weights.stride]
  struct Weights weights;
  // With experts the output has a row for each slot. So has x, unless sources names each slot's row.
  ADDRESS(const struct ExpertTile) tiles;
  ADDRESS(const int) sources;
  // If set, [split][rows][partial_stride] is written instead of the epilogue's output.
  ADDRESS(float) partials;
  struct Epilogue epilogue;
  int rows;
  int split_length;  // a multiple of ROW_MULTIPLE
  int partial_stride, unused;
};

// A head of x is `columns` inputs and then `kept` elements, which follow the product in out's head.
struct HeadLinearArguments {
  ADDRESS(Half) out;
  ADDRESS(const Half) x;
  struct Weights weights;  // with a matrix for each head
  int rows, out_stride, x_stride;
  int columns, kept, unused;
};

struct Choice {
  int expert;  // negative in the rows that pad a step
  int slot;
  float weight;
};

struct RouteArguments {
  ADDRESS(const float) logits;
  ADDRESS(const float) bias;     // may be null
  ADDRESS(const float) factors;  // may be null
  ADDRESS(const struct Row) rows;
  ADDRESS(struct Choice) choices;  // [row_count][chosen]
  ADDRESS(int) sources;
  ADDRESS(struct ExpertTile) tiles;
  int row_count, logit_stride;
  int experts, chosen, groups, kept_groups, sigmoid, normalize;
  int tile_rows, tile_count;
  int first_held, held;  // the experts that this rank has, which alone get tiles
};

struct MixArguments {
  ADDRESS(Half) out;
  ADDRESS(const Half) results;  // a row for each slot
  ADDRESS(const struct Choice) choices;
  int width, stride, chosen, add;
};

struct FinishArguments {
  // [splits][rows][stride] of float32, or from cuBLASLt [rows][stride] of Half.
  ADDRESS(const void) sums;
  struct Epilogue epilogue;
  int rows, weight_rows, stride, splits;
};

struct NormArguments {
  struct FinishArguments product;  // whose output is x, for finish_norm
  ADDRESS(Half) out;
  ADDRESS(const Half) x;
  ADDRESS(const float) weight;  // may be null
  ADDRESS(const float) bias;    // may be null
  int width, stride, centered;
  float epsilon;
  int add, unused;  // add keeps what out holds
};

struct ScaleArguments {
  ADDRESS(Half) x;
  int width, stride;
  float factor;
  int unused;
};

struct GateArguments {
  ADDRESS(Half) x;
  ADDRESS(const Half) gates;
  int width, stride, gate_stride;
  int one_gate;  // serves the whole row
};

struct NormHeadsArguments {
  ADDRESS(Half) x;
  ADDRESS(const float) weight;  // [heads][head_size]
  int stride, heads, head_size;
  float epsilon;
};

struct TokenLogit {
  int token;
  float logit;
};

// The outcome of a draw. If peak is not finite the draw failed, and token is the culprit.
struct Drawn {
  unsigned long long total_weight;  // of the raw logits
  int token;
  float logit, peak;  // raw
  int unused;
  struct TokenLogit top[MAX_TOP_LOGPROBS];  // in no order
};

// The rows of a table that one rank holds.
struct TableShard {
  struct Weights weights;
  ADDRESS(const float) factors;  // of a quantized one's rows
  int first_row, width;
};

struct EmbedArguments {
  ADDRESS(Half) out;
  ADDRESS(const struct Row) rows;
  ADDRESS(const struct Drawn) drawn;
  struct TableShard shards[MAX_RANKS];
};

struct PositionArguments {
  ADDRESS(Half) out;
  struct TableShard table;
  ADDRESS(const struct Row) rows;
  int offset, unused;
};

// Columns of any rank's buffer. Here a float32 counts as two columns.
struct ColumnRun {
  ADDRESS(const Half) from;
  // If the rows are slots: the choices of the rank that has them, and the experts that it holds.
  ADDRESS(const struct Choice) choices;
  int stride, first, count, to;
  int first_held, held;
};

struct GatherArguments {
  ADDRESS(Half) out;
  ADDRESS(const struct Choice) choices;  // null unless the rows are slots
  struct ColumnRun runs[MAX_COLUMN_RUNS];
  int stride, unused;
};

struct KeepRowsArguments {
  ADDRESS(Half) x;
  ADDRESS(const int) sources;  // rising; row i takes row sources[i]
  int first, end, stride, unused;
};

// Values as they were saved, to be rounded into a matrix or a buffer.
struct PackArguments {
  ADDRESS(Half) out;
  ADDRESS(const void) values;
  int dtype, count;
  int first_row, first_column, columns;  // where values[0] belongs
  int gates;                             // rows that are gates
  int stride, unused;
};

// Whole rows of one expert as they were saved, to be placed in a quantized matrix.
struct PackCodesArguments {
  struct Weights weights;
  ADDRESS(float) factors;
  ADDRESS(const unsigned char) codes;  // [row][row_bytes]
  ADDRESS(const float) scales;         // [row][groups]
  int expert, first_row, gates;
  int row_bytes, groups, group;
  int short_scales;  // they have come from 16 bits or fewer
  float factor;
};

struct StoreKVArguments {
  struct FinishArguments product;  // whose output is qkv, for finish_store_kv
  ADDRESS(Half) qkv;
  ADDRESS(const struct KVRow) rows;
  ADDRESS(const int) tables;
  ADDRESS(const float) frequencies;
  struct KVLayer kv;
  int stride, query_heads;
  int pairs;  // that turn, or 0 with no frequencies
  int query_period;
  float magnitude, query_growth, key_scale, value_scale;
};

struct StoreLatentArguments {
  ADDRESS(Half) queries;
  ADDRESS(Half) key;
  ADDRESS(const struct KVRow) rows;
  ADDRESS(const int) tables;
  ADDRESS(const float) frequencies;
  struct KVLayer kv;
  int query_stride, key_stride, query_heads;
  int pairs;  // that turn, which end each head, or 0 with no frequencies
  float magnitude, key_scale;
};

// Consecutive tokens of one sequence, and a span of the keys that they see.
struct AttentionTile {
  int row, tokens;  // no tokens marks padding
  int position;     // of the first
  int table;        // the entry of position 0, which is left out if it lies before the window
  int first_key, end_key;
  int span;  // which of each row's partial results this gives, or -1 for the output itself
};

struct AttendArguments {
  ADDRESS(Half) out;
  ADDRESS(const Half) qkv;
  ADDRESS(const struct KVRow) rows;
  ADDRESS(const struct AttentionTile) tiles;
  ADDRESS(const int) tables;
  ADDRESS(const float) sinks;  // may be null
  ADDRESS(float) partials;     // [partial][query head][PARTIAL_HEADER + padded_head_size]
  struct KVLayer kv;
  int out_stride, qkv_stride, query_heads, padded_head_size;
  int table_stride;  // from one block's entry to the next
  int window;
  // A score, times log2(e), is scale * q.k, or scale * tanh(cap_scale * q.k) unless cap_scale is 0.
  float scale, cap_scale;
  float value_scale;
  int value_size;  // of a head of out
};

// Here and in DeltaSequence, a recurrent state is the index at which its list of blocks begins.
struct StateSave {
  int tokens;  // of the sequence's in this step, that come before the save
  int state;
};

struct DeltaSequence {
  int row, tokens;
  int state;  // negative if it is zero
  int save_count;
  struct StateSave saves[MAX_STATE_SAVES];
};

// Up to DELTA_TILE_TOKENS tokens of a sequence, from its token `first` in this step on.
struct DeltaTile {
  int sequence, first;
};

// One recurrent layer of a KV pool, as device.StateGroup describes it.
struct StateLayer {
  ADDRESS(char) data;
  ADDRESS(const int) blocks;  // the step's lists, moved on to the layer's first piece
  int page_bytes;
  int piece_shift;  // log2 of the floats in a piece
  int floats;       // of a head, with its padding
  int unused;
};

struct DeltaArguments {
  ADDRESS(Half) out;
  ADDRESS(const Half) inputs;
  ADDRESS(const Half) rates;
  ADDRESS(float) prepared;  // [row][head][head_room], which kernels/deltanet.cu describes
  ADDRESS(const float) convolution;
  ADDRESS(const float) decay;
  ADDRESS(const float) decay_bias;
  ADDRESS(const float) norm;
  ADDRESS(const struct Row) rows;
  ADDRESS(const struct DeltaSequence) sequences;
  ADDRESS(const struct DeltaTile) tiles;
  struct StateLayer state;
  int out_stride, input_stride, rate_stride;
  int heads, key_size, value_size, values, taps;  // heads are key heads
  int vector_room, head_room;
  float query_scale, epsilon;
};

struct Penalized {
  int token, times_in_output;
  float raw;  // the kernel's own note
};

struct Draw {
  unsigned long long random;
  double coldness;  // 1 / temperature, or 0 for greedy
  double top_p, repetition, frequency, presence;
  int top_k;         // 0 keeps all
  int top_logprobs;  // -1 without logprobs
  int first_penalized, penalized;
};

struct SampleArguments {
  ADDRESS(float) logits;
  ADDRESS(const struct Draw) draws;
  ADDRESS(struct Penalized) penalized;
  ADDRESS(const double) step_weights;
  ADDRESS(struct Drawn) drawn;
  int vocabulary, stride;
};

// Blocks of a pool, and the same blocks end to end in the exchange layout.
struct ExchangeArguments {
  ADDRESS(char) run;
  ADDRESS(const int) blocks;
  struct KVLayer kv;
  int live_slots;
  int key_group;  // slots that the exchange layout interleaves
};

// Run r of block b of layer l is at base + l * layer_stride + b * block_stride + r * run_stride.
struct Region {
  unsigned long long base;
  long long layer_stride;
  int block_stride, run_stride;
};

struct CopyArguments {
  struct Region to, from, places;
  ADDRESS(const int) to_blocks;  // null means 0, 1, 2, ...
  ADDRESS(const int) from_blocks;
  ADDRESS(unsigned long long) checksum;
  int layers, count, runs, run_words;
  int team_shift, unused;  // log2 of the threads that share a piece
};

#endif
