// How the products read a matrix of codes, which they widen in registers. codes.cuh
// describes its layout, and plain_weights.cuh what each member is for.
#pragma once

#include "codes.cuh"
#include "shared_tile.cuh"

template <class Format, int BITS>
struct QuantizedWeights {
  using Tile = SharedTile<ROW_MULTIPLE>;
  static constexpr int PARTS = BITS / 4, PART_BYTES = 16 * WARP, BANDS = TILE_WEIGHTS / PATCH_WEIGHTS;
  // A stage holds a patch of each band, and then a word of scales for each lane of each patch.
  static constexpr int CODE_BYTES = BANDS * PARTS * PART_BYTES;
  static constexpr int PATCHES_IN_FLIGHT = QUANTIZED_PATCHES, STAGE_BYTES = CODE_BYTES + BANDS * WARP * 4;

  const Weights& w;
  const Placement<Format> place;
  int first_band, last_band;

  DEVICE QuantizedWeights(const Weights& w, int expert, int first_row)
      : w(w), place(BITS == 8 ? (w.code == CODE_INT8 ? CODE_INT8 : CODE_E4M3) : (w.code == CODE_E2M1 ? CODE_E2M1 : CODE_INT4)),
        first_band(band_of(w, expert, first_row)), last_band(band_of(w, expert, w.rows - 1)) {}

  struct Patch {
    Bytes16 parts[PARTS];
    unsigned scales;
  };

  static DEVICE int column_of_piece(int piece) { return lane_index() % 4 * LANE_COLUMNS + 8 * piece; }

  DEVICE const Half* scales_at(int band, int column) const { return band_scales(w, band) + (column >> w.group_shift) * PATCH_WEIGHTS; }

  DEVICE Patch load_patch(int column) const {
    const char* codes = band_codes(w, first_band, BITS) + patch_offset(column, BITS) + 16 * lane_index();
    Patch patch;
    UNROLL for (int i = 0; i < PARTS; i++) patch.parts[i] = load_once(codes + i * PART_BYTES);
    patch.scales = load<unsigned>(scales_at(first_band, column + column_of_piece(0)) + lane_index() / 4 * 2);
    return patch;
  }

  // The weights of one of the lane's eight pairs of columns, in its upper (0) or lower (1) row.
  DEVICE unsigned widen_pair(const Patch& patch, int row, int pair) const {
    constexpr int PAIRS_A_WORD = 16 / BITS;
    const int index = (8 * row + pair) / PAIRS_A_WORD;
    const unsigned word = patch.parts[index / 4].at[index % 4], scale = __byte_perm(patch.scales, 0, row == 0 ? 0x1010 : 0x3232);
    const unsigned placed = place(__funnelshift_r(word, word, pair % PAIRS_A_WORD * BITS) & place.mask);
    // The zero of an integer with an offset is a power of two, so its product with the scale is exact.
    return BITS == 8 ? multiply_pair<Format>(placed, scale) : fma_pair(Format(), placed, scale, multiply_pair<Format>(place.zero, scale));
  }

  DEVICE Bytes16 as_a(const Patch& patch, int k) const {
    return {{widen_pair(patch, 0, 2 * k), widen_pair(patch, 1, 2 * k), widen_pair(patch, 0, 2 * k + 1), widen_pair(patch, 1, 2 * k + 1)}};
  }

  template <int THREADS>
  DEVICE void fetch_stage(char* stage, int column) const {
    constexpr int PATCH_CHUNKS = PARTS * WARP, SCALE_CHUNKS = WARP / 4;
    UNROLL for (int pass = 0; pass < BANDS * PATCH_CHUNKS; pass += THREADS) {
      const int chunk = pass + threadIdx.x, band = min(first_band + chunk / PATCH_CHUNKS, last_band);
      copy_async(stage + 16 * chunk, band_codes(w, band, BITS) + patch_offset(column, BITS) + threadIdx.x % PATCH_CHUNKS * 16);
    }
    if (const int chunk = threadIdx.x; chunk < BANDS * SCALE_CHUNKS) {
      const int band = min(first_band + chunk / SCALE_CHUNKS, last_band), member = chunk % SCALE_CHUNKS / 2;
      copy_async(stage + CODE_BYTES + 16 * chunk, scales_at(band, column + member * LANE_COLUMNS) + chunk % 2 * 8);
    }
  }

  static DEVICE Patch staged_patch(const char* stage, int band) {
    Patch patch;
    UNROLL for (int i = 0; i < PARTS; i++) patch.parts[i] = load<Bytes16>(stage + (band * PARTS + i) * PART_BYTES + 16 * lane_index());
    patch.scales = load<unsigned>(stage + CODE_BYTES + 4 * (band * WARP + lane_index() % 4 * 8 + lane_index() / 4));
    return patch;
  }

  // A lane takes the same columns of x as of the weights, which ldmatrix would not give it.
  template <int DOWN, int ACROSS>
  DEVICE void multiply(float (&sums)[DOWN][ACROSS][4], Tile x, char* stage, int first_row) const {
    Patch patches[ACROSS / 2];
    UNROLL for (int j = 0; j < ACROSS / 2; j++) patches[j] = staged_patch(stage, first_row / PATCH_WEIGHTS + j);
    UNROLL for (int piece = 0; piece < 2; piece++) {
      Bytes16 in[2 * DOWN];
      UNROLL for (int i = 0; i < 2 * DOWN; i++) in[i] = load<Bytes16>(x.from(8 * i).chunk(lane_index() / 4, column_of_piece(piece) / 8));
      UNROLL for (int pair = 0; pair < 4; pair += 2) {
        UNROLL for (int j = 0; j < ACROSS; j++) {
          const unsigned b0 = widen_pair(patches[j / 2], j % 2, 4 * piece + pair);
          const unsigned b1 = widen_pair(patches[j / 2], j % 2, 4 * piece + pair + 1);
          UNROLL for (int i = 0; i < DOWN; i++) {
            const Bytes16 &upper = in[2 * i], &lower = in[2 * i + 1];
            mma(Format(), sums[i][j], {{upper.at[pair], lower.at[pair], upper.at[pair + 1], lower.at[pair + 1]}}, b0, b1);
          }
        }
      }
    }
  }
};
