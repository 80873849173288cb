// Causal attention over paged KV, on tensor cores, with a running softmax.
//
// One routine serves prefill and decode. The rows of an mma are the query heads
// that share a key head, token after token, so that KV is read once for them all.
// If there are too few queries to fill the GPU, the keys are cut into spans,
// which merge_attention joins. A tile has only the keys that its tokens' windows reach.
//
// Invariant prefill takes keys in decode's steps, and folds at the multiples of
// INVARIANT_SPAN with merge_attention's formula. Masked keys change no bit, so
// a token's result is the same whichever of them computes it.
//
// A latent layer has one key head, and its values are the first elements of its keys. The kernels for
// 576 elements fetch both at once. Any narrower kernel serves too: it sums whole keys, and writes only the values.
//
// Each padded size of head has a file of kernels, so that a worker loads only those of its model.
#pragma once

#include "kv_fetch.cuh"
#include "softmax.cuh"

// The queries that one key head has in a tile, from the one numbered `first` on.
struct Queries {
  int key_head, sharing;  // query heads for each key head
  int tile_row, tile_position;
  int first, count;  // count may be negative

  DEVICE Queries(const AttendArguments& a, const AttentionTile& tile, int first)
      : key_head(blockIdx.x % a.kv.heads), sharing(a.query_heads / a.kv.heads), tile_row(tile.row),
        tile_position(tile.position), first(first), count(tile.tokens * sharing - first) {}

  DEVICE int token(int query) const { return unsigned(first + query) / sharing; }
  DEVICE int row(int query) const { return tile_row + token(query); }
  DEVICE int position(int query) const { return tile_position + token(query); }
  DEVICE int head(int query) const { return key_head * sharing + unsigned(first + query) % sharing; }
};

// Each of WARPS warps takes MMAS times MMA_ROWS queries, and the keys pass through a
// ring of STAGES stages of KEYS each.
//
// A warp has registers for HEAD_SLICE elements of a head. Wider heads are cut into slices,
// each with warps and stages of its own, which meet only to add up their scores.
template <class Format, int PADDED_SIZE, int WARPS, int MMAS, int KEYS, int STAGES, bool FOLDS>
struct Attention {
  using Slice = HeadSlice<PADDED_SIZE, WARPS>;
  using Tile = typename Slice::Tile;
  using Fetch = KVFetch<Format, Slice, KEYS>;
  static constexpr int SIZE = Slice::SIZE, SLICES = Slice::COUNT;
  static constexpr int ROWS_AT_ONCE = WARP / Tile::CHUNKS;  // with a chunk for each lane
  static constexpr int WARP_QUERIES = MMAS * MMA_ROWS, BLOCK_QUERIES = WARPS * WARP_QUERIES;
  // A lane has a share of the queries group, group + 8, and so on.
  static constexpr int LANE_QUERIES = 2 * MMAS;
  // One mma's queries stay in registers, and only pass through the stage that is
  // filled last. More leave no registers for that, and stay behind the stages.
  static constexpr bool HOLDS_QUERIES = MMAS == 1;
  static_assert(!HOLDS_QUERIES || BLOCK_QUERIES <= Fetch::TILES * KEYS, "the queries fit one stage");
  static_assert(HOLDS_QUERIES || !Slice::LATENT, "only a stage has room for the queries' tails");
  static constexpr int SLICE_ROWS = STAGES * Fetch::STAGE_ROWS + (HOLDS_QUERIES ? 0 : BLOCK_QUERIES);

  // A lane's columns of a warp's rows, as the C of mma holds them.
  template <int COLUMNS>
  struct Fragments {
    float c[MMAS][COLUMNS / 8][4] = {};

    // Of lane query q, the column 8 * j + 2 * member + i.
    DEVICE float& operator()(int q, int j, int i) { return c[q / 2][j][q % 2 * 2 + i]; }
    DEVICE float operator()(int q, int j, int i) const { return c[q / 2][j][q % 2 * 2 + i]; }
  };
  using Scores = Fragments<KEYS>;

  struct Softmax {
    float peak[LANE_QUERIES];
    float total[LANE_QUERIES] = {};  // of this lane's keys, until gather_totals
    Fragments<SIZE> sums;

    DEVICE Softmax() {
      UNROLL for (int q = 0; q < LANE_QUERIES; q++) peak[q] = -infinity();
    }

    DEVICE void gather_totals() {
      UNROLL for (int q = 0; q < LANE_QUERIES; q++) total[q] = reduce_lanes<4>(total[q], Add());
    }

    DEVICE void take_over(Softmax& later) {
      later.gather_totals();
      UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
        const Blend blend(peak[q], later.peak[q]);
        peak[q] = blend.peak, total[q] = blend(total[q], later.total[q]);
        UNROLL for (int j = 0; j < SIZE / 8; j++) {
          UNROLL for (int i = 0; i < 2; i++) sums(q, j, i) = blend(sums(q, j, i), later.sums(q, j, i));
        }
      }
      later = Softmax();
    }
  };

  static DEVICE int first_of_block(const AttendArguments& a) { return blockIdx.x / a.kv.heads * BLOCK_QUERIES; }

  static DEVICE Tile room_of_slice(int slice) { return Tile{shared_memory()}.from(slice * SLICE_ROWS); }

  static DEVICE Tile stage(int step) { return room_of_slice(Slice::index()).from(step % STAGES * Fetch::STAGE_ROWS); }

  // Where a warp's queries arrive, and its outputs leave.
  static DEVICE Tile own_tile() {
    return room_of_slice(Slice::index()).from((HOLDS_QUERIES ? STAGES - 1 : STAGES) * Fetch::STAGE_ROWS + Slice::warp() * WARP_QUERIES);
  }

  static DEVICE typename Slice::TailTile own_tails() { return Fetch::tails_of(stage(STAGES - 1)).from(Slice::warp() * WARP_QUERIES); }

  static DEVICE void fetch_queries(const AttendArguments& a, const Queries& queries) {
    const auto locate = [&](int query) {
      return reinterpret_cast<const char*>(a.qkv + size_t(queries.row(query)) * a.qkv_stride + queries.head(query) * a.kv.head_size);
    };
    Slice::template fetch_ragged<WARP_QUERIES>(a, own_tile(), Slice::first(), sizeof(Half), 0, queries.count, locate);
    if constexpr (Slice::LATENT) {
      Slice::template fetch_ragged<WARP_QUERIES>(a, own_tails(), Slice::first_of_tail(), sizeof(Half), 0, queries.count, locate);
    }
  }

  using HeldQueries = Bytes16[HOLDS_QUERIES ? Slice::WIDTH / 16 : 1];

  static DEVICE void score(Scores& scores, const HeldQueries& held, Tile keys) {
    UNROLL for (int k = 0; k < Slice::WIDTH / 16; k++) {
      Bytes16 queries[MMAS];
      UNROLL for (int m = 0; m < MMAS; m++) {
        if constexpr (HOLDS_QUERIES) {
          queries[m] = held[k];
        } else {
          queries[m] = own_tile().from(m * MMA_ROWS).as_a(k);
        }
      }
      UNROLL for (int j = 0; j < KEYS / 16; j++) {
        const Bytes16 key = k < SIZE / 16 ? keys.from(16 * j).as_b(k) : Fetch::tails_of(keys).from(16 * j).as_b(k - SIZE / 16);
        UNROLL for (int m = 0; m < MMAS; m++) {
          mma(Format(), scores.c[m][2 * j], queries[m], key.at[0], key.at[1]);
          mma(Format(), scores.c[m][2 * j + 1], queries[m], key.at[2], key.at[3]);
        }
      }
    }
  }

  // Every slice adds the same parts in the same order, and so gets the same bits.
  static DEVICE void add_slices(Scores& scores) {
    static_assert(MMAS == 1, "only one mma's scores have room");
    using Four = Packed<float, 4>;
    const auto parts = reinterpret_cast<Four(*)[WARPS][KEYS / 8][WARP]>(room_of_slice(SLICES).base);
    UNROLL for (int j = 0; j < KEYS / 8; j++) {
      const float* c = scores.c[0][j];
      parts[Slice::index()][Slice::warp()][j][lane_index()] = {{c[0], c[1], c[2], c[3]}};
    }
    __syncthreads();
    scores = Scores();
    UNROLL for (int slice = 0; slice < SLICES; slice++) {
      UNROLL for (int j = 0; j < KEYS / 8; j++) {
        const Four part = parts[slice][Slice::warp()][j][lane_index()];
        UNROLL for (int i = 0; i < 4; i++) scores.c[0][j][i] += part.at[i];
      }
    }
  }

  static DEVICE void cap(Scores& scores, float scale) {
    UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
      UNROLL for (int j = 0; j < KEYS / 8; j++) {
        UNROLL for (int i = 0; i < 2; i++) scores(q, j, i) = fast_tanh(scores(q, j, i) * scale);
      }
    }
  }

  // A later key is at a negative distance, which as an unsigned number is beyond any window.
  static DEVICE void mask(Scores& scores, const Queries& queries, int first_key, unsigned window) {
    UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
      const unsigned distance = queries.position(lane_index() / 4 + 8 * q) - (first_key + lane_index() % 4 * 2);
      UNROLL for (int j = 0; j < KEYS / 8; j++) {
        UNROLL for (int i = 0; i < 2; i++) scores(q, j, i) = distance - (8 * j + i) < window ? scores(q, j, i) : -infinity();
      }
    }
  }

  // Turns scores into weights, and moves what has been summed to the new peak.
  // The scale is positive, so it can be applied after the largest score is found.
  static DEVICE void weigh(Scores& scores, float scale, Softmax& softmax) {
    UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
      float largest = fmaxf(scores(q, 0, 0), scores(q, 0, 1));
      UNROLL for (int j = 1; j < KEYS / 8; j++) largest = fmaxf(largest, fmaxf(scores(q, j, 0), scores(q, j, 1)));
      const float peak = fmaxf(softmax.peak[q], reduce_lanes<4>(largest, Larger()) * scale);
      const float origin = origin_of(peak), shrink = fast_exp2(softmax.peak[q] - origin);
      softmax.peak[q] = peak, softmax.total[q] *= shrink;
      UNROLL for (int i = 0; i < 2; i++) {
        UNROLL for (int j = 0; j < KEYS / 8; j++) softmax.total[q] += scores(q, j, i) = fast_exp2(scores(q, j, i) * scale - origin);
        UNROLL for (int j = 0; j < SIZE / 8; j++) softmax.sums(q, j, i) *= shrink;
      }
    }
  }

  // Two neighbouring C of an mma have the layout of one A.
  static DEVICE void add_values(Softmax& softmax, const Scores& weights, Tile values) {
    UNROLL for (int k = 0; k < KEYS / 16; k++) {
      Bytes16 narrowed[MMAS];
      UNROLL for (int m = 0; m < MMAS; m++) {
        UNROLL for (int i = 0; i < 4; i++) {
          const int q = 2 * m + i % 2, j = 2 * k + i / 2;
          narrowed[m].at[i] = narrow_pair(Format(), weights(q, j, 0), weights(q, j, 1));
        }
      }
      UNROLL for (int j = 0; j < SIZE / 16; j++) {
        const Bytes16 value = values.from(16 * k).transposed_as_b(j);
        UNROLL for (int m = 0; m < MMAS; m++) {
          mma(Format(), softmax.sums.c[m][2 * j], narrowed[m], value.at[0], value.at[1]);
          mma(Format(), softmax.sums.c[m][2 * j + 1], narrowed[m], value.at[2], value.at[3]);
        }
      }
    }
  }

  static DEVICE void write_partials(const AttendArguments& a, const Queries& queries, int span, const Softmax& softmax) {
    UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
      const int query = lane_index() / 4 + 8 * q, member = lane_index() % 4;
      if (query >= queries.count) continue;
      float* to = partial_at(a, a.rows[queries.row(query)].first_partial + span, queries.head(query));
      if (member == 0 && Slice::index() == 0) store(to, Packed<float, 2>{{softmax.peak[q], softmax.total[q]}});
      UNROLL for (int j = 0; j < SIZE / 8; j++) {
        store(to + PARTIAL_HEADER + Slice::first() + 8 * j + 2 * member,
              Packed<float, 2>{{softmax.sums(q, j, 0), softmax.sums(q, j, 1)}});
      }
    }
  }

  // Outputs pass through the warp's own tile, and leave in whole chunks.
  static DEVICE void write_outputs(const AttendArguments& a, const Queries& queries, const Softmax& softmax) {
    const Tile tile = own_tile();
    UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
      const float scale = output_scale(a, queries.head(lane_index() / 4 + 8 * q), softmax.peak[q], softmax.total[q]);
      UNROLL for (int j = 0; j < SIZE / 8; j++) {
        const float pair[2] = {normalize(softmax.sums(q, j, 0), scale), normalize(softmax.sums(q, j, 1), scale)};
        store_narrowed<Format>(tile.chunk(lane_index() / 4 + 8 * q, j) + lane_index() % 4 * 4, pair);
      }
    }
    __syncwarp();
    const int size = a.value_size, chunk = lane_index() % Tile::CHUNKS, live = min(queries.count, WARP_QUERIES);
    const int element = Slice::first() + 8 * chunk;
    if (element >= size) return;
    DO_NOT_UNROLL for (int query = lane_index() / Tile::CHUNKS; query < live; query += ROWS_AT_ONCE) {
      const char* from = tile.chunk(query, chunk);
      Half* to = a.out + size_t(queries.row(query)) * a.out_stride + queries.head(query) * size + element;
      if (size % 8 == 0) {
        store(to, load<Bytes16>(from));
      } else {
        DO_NOT_UNROLL for (int i = 0; i < min(8, size - element); i++) to[i] = load<Half>(from + 2 * i);
      }
    }
  }

  // The tile is read again, since the loop has no registers to keep it in.
  static DEVICE void write(const AttendArguments& a, const Softmax& softmax) {
    const AttentionTile tile = a.tiles[blockIdx.y];
    const Queries queries(a, tile, first_of_block(a) + Slice::warp() * WARP_QUERIES);
    if (tile.span >= 0) {
      write_partials(a, queries, tile.span, softmax);
    } else {
      write_outputs(a, queries, softmax);
    }
  }

  static DEVICE void run(const AttendArguments& a) {
    allow_next_kernel();
    AttentionTile tile = a.tiles[blockIdx.y];
    const Queries of_block(a, tile, first_of_block(a));
    const Queries queries(a, tile, of_block.first + Slice::warp() * WARP_QUERIES);
    if (WARPS == 1) Fetch::prefetch(a, tile, queries.key_head, (STAGES - 1) * KEYS);
    await_previous_kernel();
    if (of_block.count <= 0) return;
    tile.end_key = min(tile.end_key, of_block.position(min(of_block.count, BLOCK_QUERIES) - 1) + 1);
    tile.first_key = max(tile.first_key, of_block.position(0) + 1 - a.window);
    // Steps start at fixed positions, so that a token meets its keys in the same company in any tile.
    const auto first_of_step = [&](int step) { return (tile.first_key & ~(KEYS - 1)) + step * KEYS; };
    const int steps = tile.first_key < tile.end_key ? divide_up(tile.end_key - first_of_step(0), KEYS) : 0;
    const auto fetch_stage = [&](int step) {
      if (step < steps) Fetch::start(a, tile, queries.key_head, first_of_step(step), stage(step));
      commit_copies();
    };

    fetch_queries(a, queries);
    commit_copies();
    DO_NOT_UNROLL for (int step = 0; step < STAGES - 1; step++) fetch_stage(step);
    await_copies<STAGES - 1>();
    __syncwarp();
    HeldQueries held = {};
    if (HOLDS_QUERIES) {
      UNROLL for (int k = 0; k < Slice::WIDTH / 16; k++) held[k] = k < SIZE / 16 ? own_tile().as_a(k) : own_tails().as_a(k - SIZE / 16);
    }

    const int first_position = queries.position(0);
    const int last_position = queries.count > 0 ? queries.position(min(queries.count, WARP_QUERIES) - 1) : -1;
    Softmax softmax, folded;
    DO_NOT_UNROLL for (int step = 0; step < steps; step++) {
      // The barrier publishes this step's stage, and frees the last step's.
      await_copies<STAGES - 2>();
      Fetch::finish(a, stage(step));
      __syncthreads();
      fetch_stage(step + STAGES - 1);
      const int first_key = first_of_step(step), last_key = first_key + KEYS - 1;
      // Slices meet at a barrier, so none of their warps may skip a step.
      if (SLICES > 1 || (first_key <= last_position && last_key > first_position - a.window)) {
        Scores scores;
        score(scores, held, stage(step));
        if constexpr (SLICES > 1) add_slices(scores);
        if (!Slice::LATENT && a.cap_scale != 0) cap(scores, a.cap_scale);
        if (last_key > first_position || first_key <= last_position - a.window) mask(scores, queries, first_key, a.window);
        weigh(scores, a.scale, softmax);
        add_values(softmax, scores, Fetch::values_of(stage(step)));
      }
      if (FOLDS && ((first_key + KEYS) % INVARIANT_SPAN == 0 || step + 1 == steps)) folded.take_over(softmax);
    }
    if (!FOLDS) softmax.gather_totals();
    __syncthreads();
    write(a, FOLDS ? folded : softmax);
  }
};

// attention_shape.go repeats each kernel's sizes.
#define ATTENTION_KERNEL(name, SIZE, WARPS, MMAS, KEYS, STAGES, FOLDS, blocks)                    \
  KERNEL_PAIR(name##_##SIZE, AttendArguments, (HeadSlice<SIZE, WARPS>::COUNT * WARPS * WARP), blocks, \
              Attention<Format, SIZE, WARPS, MMAS, KEYS, STAGES, FOLDS>::run(a))

// Invariant prefill keeps two sets of sums, which leaves registers for one mma's queries.
#define ATTENTION_KERNELS(SIZE)                                 \
  ATTENTION_KERNEL(decode, SIZE, 1, 1, STAGE_KEYS, 3, false, 4)  \
  ATTENTION_KERNEL(prefill, SIZE, 4, 2, STAGE_KEYS, 4, false, 2) \
  ATTENTION_KERNEL(invariant_prefill, SIZE, 4, 1, STAGE_KEYS, 3, true, 2)

// Two stages of sliced heads are what the smallest GPUs have shared memory for. One prefill serves both modes.
#define SLICED_ATTENTION_KERNELS(SIZE, PREFILL_WARPS, KEYS, DECODE_BLOCKS) \
  ATTENTION_KERNEL(decode, SIZE, 1, 1, KEYS, 2, false, DECODE_BLOCKS)      \
  ATTENTION_KERNEL(invariant_prefill, SIZE, PREFILL_WARPS, 1, KEYS, 2, true, 1)
