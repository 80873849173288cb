// The way of attention's keys and values from the paged cache to shared memory.
//
// Dead rows and padding become zeros, since even a weight of zero would not silence a NaN.
//
// Float8 rows arrive in half of their tile's chunks, and each lane then widens in place
// what it has fetched. So the rest of attention is the same for both kinds of cache.
#pragma once

#include "codes.cuh"
#include "shared_tile.cuh"

// A warp's slice of heads that are padded to PADDED_SIZE. Each slice has WARPS warps.
//
// Only latent heads have more than whole slices. Their values are the slices of their keys, and each
// slice also takes TAIL of the remaining elements, which count in the scores alone.
template <int PADDED_SIZE, int WARPS>
struct HeadSlice {
  static constexpr int SIZE = PADDED_SIZE < HEAD_SLICE ? PADDED_SIZE : HEAD_SLICE, COUNT = PADDED_SIZE / SIZE, WARP_COUNT = WARPS;
  static constexpr int TAIL = PADDED_SIZE % SIZE / COUNT, WIDTH = SIZE + TAIL;
  static constexpr bool LATENT = TAIL > 0;
  using Tile = SharedTile<SIZE>;
  using TailTile = SharedTile<TAIL>;

  static DEVICE int index() { return COUNT == 1 ? 0 : warp_index() / WARPS; }
  static DEVICE int warp() { return COUNT == 1 ? warp_index() : warp_index() % WARPS; }
  static DEVICE int first() { return index() * SIZE; }
  static DEVICE int first_of_tail() { return COUNT * SIZE + index() * TAIL; }

  // Rows move in pieces of 16 bytes. One of Float8 arrives in either of the two chunks that
  // it will fill, chosen so that eight neighbouring pieces cover all banks.
  static DEVICE int chunk_of_piece(int piece, int element_bytes) { return element_bytes == 1 ? 2 * piece + piece / 4 : piece; }

  // A warp copies ROWS rows of any head size, from element `first` on, and calls locate(row) for the live ones.
  template <int ROWS, int COLUMNS, class Locate>
  static DEVICE void fetch_ragged(const AttendArguments& a, SharedTile<COLUMNS> to, int first, int element_bytes, int first_live,
                                  int end_live, Locate locate) {
    const int row_bytes = a.kv.head_size * element_bytes, pieces = COLUMNS / 16 * element_bytes;
    const int piece = lane_index() & (pieces - 1), offset = first * element_bytes + 16 * piece;
    DO_NOT_UNROLL for (int row = lane_index() / pieces; row < ROWS; row += WARP / pieces) {
      const int bytes = row >= first_live && row < end_live ? row_bytes - offset : 0;
      const char* from = bytes > 0 ? locate(row) + offset : a.kv.data;
      char* chunk = to.chunk(row, chunk_of_piece(piece, element_bytes));
      if (row_bytes % 16 == 0) {
        copy_async(chunk, from, bytes > 0);
      } else {  // which no large model needs
        DO_NOT_UNROLL for (int i = 0; i < 16; i++) chunk[i] = i < bytes ? from[i] : 0;
      }
    }
  }
};

// Each warp of a slice fetches its share of a stage, which holds KEYS keys and then their values or tails.
// Only a tile's own keys are looked up, since the blocks before a window are gone.
template <class Format, class Slice, int KEYS>
struct KVFetch {
  using Tile = typename Slice::Tile;
  static constexpr int SIZE = Slice::SIZE, PADDED_SIZE = Slice::WIDTH * Slice::COUNT, SHARE = KEYS / Slice::WARP_COUNT;
  // A stage has so many whole tiles, and takes the room of so many of their rows.
  static constexpr int TILES = Slice::LATENT ? 1 : 2, STAGE_ROWS = KEYS * (TILES * SIZE + Slice::TAIL) / SIZE;

  static DEVICE Tile values_of(Tile stage) { return stage.from((TILES - 1) * KEYS); }
  static DEVICE typename Slice::TailTile tails_of(Tile stage) { return {stage.from(KEYS).base}; }

  static DEVICE const char* key_at(const AttendArguments& a, const AttentionTile& tile, int key_head, int key) {
    return key_in_block(a.kv, a.tables[tile.table + (key >> a.kv.block_shift) * a.table_stride], key_head, key);
  }

  // The previous kernel may still be writing the newest keys, so they can only be asked for.
  static DEVICE void prefetch(const AttendArguments& a, const AttentionTile& tile, int key_head, int count) {
    const int end = min(tile.first_key + count, tile.end_key);
    DO_NOT_UNROLL for (int key = tile.first_key + threadIdx.x; key < end; key += blockDim.x) {
      const char* at = key_at(a, tile, key_head, key);
      DO_NOT_UNROLL for (int i = 0; i < a.kv.head_size * a.kv.element_bytes; i += 128) {
        UNROLL for (int values = 0; values < TILES; values++) prefetch_to_l2(at + values * a.kv.value_offset + i);
      }
    }
  }

  // For heads without padding. Eight keys never straddle two blocks, so they are one run of memory.
  template <int ELEMENT_BYTES>
  static DEVICE void fetch_runs(const AttendArguments& a, Tile keys, const char* (&runs)[SHARE / 8], int first_live, int end_live) {
    constexpr int PIECES = SIZE / 16 * ELEMENT_BYTES, ROW_BYTES = PADDED_SIZE * ELEMENT_BYTES;
    const int piece = lane_index() % PIECES, own_row = lane_index() / PIECES, chunk = Slice::chunk_of_piece(piece, ELEMENT_BYTES);
    const int offset = own_row * ROW_BYTES + Slice::first() * ELEMENT_BYTES + 16 * piece;
    UNROLL for (int run = 0; run < SHARE / 8; run++) {
      UNROLL for (int pass = 0; pass < 8; pass += WARP / PIECES) {
        const char* from = runs[run] + offset + pass * ROW_BYTES;
        const bool live = unsigned(8 * run + pass + own_row - first_live) < unsigned(end_live - first_live);
        UNROLL for (int values = 0; values < TILES; values++) {
          copy_async(keys.from(values * KEYS + 8 * run).chunk(pass + own_row, chunk), from + values * a.kv.value_offset, live);
        }
      }
    }
  }

  static DEVICE void start(const AttendArguments& a, const AttentionTile& tile, int key_head, int first_key, Tile stage) {
    const int first = first_key + SHARE * Slice::warp(), first_live = tile.first_key - first, end_live = tile.end_key - first;
    const Tile keys = stage.from(SHARE * Slice::warp());
    if constexpr (Slice::LATENT) {
      Slice::template fetch_ragged<SHARE>(a, tails_of(stage).from(SHARE * Slice::warp()), Slice::first_of_tail(), a.kv.element_bytes, first_live,
                                          end_live, [&](int row) { return key_at(a, tile, key_head, first + row); });
    }
    if (a.kv.head_size != PADDED_SIZE || (SIZE < 64 && a.kv.element_bytes == 1)) {
      DO_NOT_UNROLL for (int values = 0; values < TILES; values++) {
        Slice::template fetch_ragged<SHARE>(a, keys.from(values * KEYS), Slice::first(), a.kv.element_bytes, first_live, end_live,
                                            [&](int row) { return key_at(a, tile, key_head, first + row) + values * a.kv.value_offset; });
      }
      return;
    }
    // A dead run borrows the address of the nearest live one.
    const char* runs[SHARE / 8];
    UNROLL for (int i = 0; i < SHARE / 8; i++) {
      runs[i] = key_at(a, tile, key_head, min(max(first + 8 * i, tile.first_key), tile.end_key - 1) & ~7);
    }
    if (a.kv.element_bytes == 2) {
      fetch_runs<2>(a, keys, runs, first_live, end_live);
    } else if constexpr (SIZE >= 64) {  // or else a run has fewer pieces than a warp has lanes
      fetch_runs<1>(a, keys, runs, first_live, end_live);
    }
  }

  // Widens the warp's share of COUNT tiles of KEYS rows each.
  template <int COUNT, int COLUMNS>
  static DEVICE void widen_tiles(SharedTile<COLUMNS> tiles) {
    constexpr int PIECES = COLUMNS / 16;
    const int chunk = Slice::chunk_of_piece(lane_index() % PIECES, 1);
    DO_NOT_UNROLL for (int row = lane_index() / PIECES; row < SHARE; row += WARP / PIECES) {
      const auto chunk_in = [&](int tile, int index) { return tiles.from(tile * KEYS + SHARE * Slice::warp()).chunk(row, index); };
      Bytes16 codes[COUNT];
      UNROLL for (int i = 0; i < COUNT; i++) codes[i] = load<Bytes16>(chunk_in(i, chunk));
      UNROLL for (int i = 0; i < 2 * COUNT; i++) {
        const Bytes16& from = codes[i / 2];
        const int to = chunk ^ i % 2;
        store(chunk_in(i / 2, to), widen_float8<Format>(to % 2 ? from.at[2] : from.at[0], to % 2 ? from.at[3] : from.at[1]));
      }
    }
  }

  // Comes after the lane has awaited its copies, and before the barrier that publishes them.
  static DEVICE void finish(const AttendArguments& a, Tile stage) {
    if (a.kv.element_bytes != 1) return;
    widen_tiles<TILES>(stage);
    if constexpr (Slice::LATENT) widen_tiles<1>(tails_of(stage));
  }
};
