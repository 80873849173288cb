// Matrix products on tensor cores: out = epilogue(x * transpose(weights)).
//
// Every tiled kernel sums each split of the inner dimension from zero in rising
// order, and the splits are then added in rising order, by finish_splits or by
// folding. So for a given split_length they all give the same bits.
//
// Weights are fetched before the previous kernel is awaited. That keeps the
// memory busy while a step's small kernels run.
//
// Matrix is PlainWeights or QuantizedWeights. Every kernel also serves a stack of experts.
#pragma once

#include "epilogue.cuh"
#include "shared_tile.cuh"

// The part of a product that one block computes.
struct Share {
  int expert, first_weight;
  int first_row, rows;  // rows may be more than the block takes, or none

  // The row of x for one of the share's. Those past the last repeat it, and their sums are never written.
  DEVICE int source(const LinearArguments& a, int row) const {
    const int slot = first_row + min(row, rows - 1);
    return a.sources ? a.sources[slot] : slot;
  }
};

// A plain product's blocks take the tiles that the caller names. With experts the grid is
// [tile of rows][tile of weights], and each expert's part of it is renumbered so that blocks
// with the same weights are neighbours. They run together, and the weights leave memory once.
template <int ROWS, int WEIGHTS>
DEVICE Share share_of_block(const LinearArguments& a, int row_tile, int weight_tile) {
  if (!a.tiles) return {0, weight_tile * WEIGHTS, row_tile * ROWS, a.rows - row_tile * ROWS};
  const ExpertTile tile = a.tiles[blockIdx.y];
  if (tile.slots == 0) return {};
  const unsigned block = (blockIdx.y - tile.first_tile) * gridDim.x + blockIdx.x, row_tiles = divide_up(tile.slots, ROWS);
  const int skipped = block % row_tiles * ROWS;
  return {tile.expert, int(block / row_tiles) * WEIGHTS, tile.first_slot + skipped, tile.slots - skipped};
}

// Nothing of an expert can be fetched until routing has ended.
DEVICE void start_product(const LinearArguments& a) {
  allow_next_kernel();
  if (a.tiles) await_previous_kernel();
}

// For a few rows, where only the weights' bandwidth counts. Weights go from
// global memory straight to the tensor cores, in blocks small enough to keep
// every SM busy, whose warps share out the inner dimension.
template <class Format, class Matrix>
DEVICE void direct_product(const LinearArguments& a) {
  constexpr int IN_FLIGHT = Matrix::PATCHES_IN_FLIGHT, WARP_COLUMNS = IN_FLIGHT * ROW_MULTIPLE;
  start_product(a);
  const Share share = share_of_block<DIRECT_ROWS, PATCH_WEIGHTS>(a, 0, blockIdx.x);
  if (share.rows == 0) return;
  const Matrix weights(a.weights, share.expert, share.first_weight);
  const int group = lane_index() / 4, member = lane_index() % 4, stride = a.weights.stride, round = warp_count() * WARP_COLUMNS;

  // Every load starts before the first is needed. Past the end of a row there are zeros.
  typename Matrix::Patch patches[IN_FLIGHT];
  const auto fetch = [&](int start) {
    UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
      patches[i] = {};
      if (start + i * ROW_MULTIPLE < stride) patches[i] = weights.load_patch(start + i * ROW_MULTIPLE);
    }
  };
  fetch(warp_index() * WARP_COLUMNS);
  await_previous_kernel();

  const Half* x = a.x + size_t(share.source(a, group)) * stride;
  const int row = share.first_row + group, weight_row = share.first_weight + 4 * member;
  const bool finishes = warp_index() == 0 && group < share.rows && weight_row < a.weights.rows;
  const Residual<4> residual = finishes ? load_residual<4>(a.epilogue, row, weight_row) : Residual<4>{};
  float sums[4] = {};
  DO_NOT_UNROLL for (int start = warp_index() * WARP_COLUMNS; start < stride; start += round) {
    Bytes16 in[2 * IN_FLIGHT] = {};
    UNROLL for (int i = 0; i < 2 * IN_FLIGHT; i++) {
      const int column = start + i / 2 * ROW_MULTIPLE;
      if (column < stride) in[i] = load<Bytes16>(x + column + Matrix::column_of_piece(i % 2));
    }
    __syncwarp();
    // These are not the columns that mma expects of a lane, but both operands differ alike.
    UNROLL for (int k = 0; k < 4 * IN_FLIGHT; k++) {
      mma(Format(), sums, weights.as_a(patches[k / 4], k % 4), in[k / 2].at[k % 2 * 2], in[k / 2].at[k % 2 * 2 + 1]);
    }
    fetch(start + round);
  }

  const auto parts = reinterpret_cast<float(*)[DIRECT_ROWS][PATCH_WEIGHTS]>(shared_memory());
  UNROLL for (int i = 0; i < 4; i++) parts[warp_index()][2 * member + i % 2][group + i / 2 * 8] = sums[i];
  __syncthreads();
  if (!finishes) return;
  const Affine<4> affine = load_affine<4>(a.epilogue, share.expert, weight_row);
  Sums<4> total = {};
  UNROLL for (int warp = 0; warp < DIRECT_WARPS; warp++) {
    if (warp < warp_count()) accumulate(total, load<Sums<4>>(&parts[warp][group][4 * member]));
  }
  finish<Format>(a.epilogue, row, weight_row, total, affine, residual);
}

// A block computes ROWS rows by TILE_WEIGHTS weight rows, with its warps in a grid
// of DOWN by ACROSS, fed by a ring of STAGES copies in flight. It takes split
// blockIdx.z, or, if it FOLDS, every split in turn.
template <class Format, class Matrix, int ROWS, int DOWN, int ACROSS, int STAGES, bool FOLDS>
struct TiledProduct {
  static constexpr int DEPTH = ROW_MULTIPLE, THREADS = DOWN * ACROSS * WARP;
  static constexpr int WARP_ROWS = ROWS / DOWN, WARP_WEIGHTS = TILE_WEIGHTS / ACROSS;
  using Tile = SharedTile<DEPTH>;
  using WarpSums = float[WARP_ROWS / 16][WARP_WEIGHTS / 8][4];

  static DEVICE Share own_share(const LinearArguments& a) { return share_of_block<ROWS, TILE_WEIGHTS>(a, blockIdx.x, blockIdx.y); }
  static DEVICE int warp_row() { return warp_index() / ACROSS * WARP_ROWS; }
  static DEVICE int warp_weight() { return warp_index() % ACROSS * WARP_WEIGHTS; }

  // A stage holds rows of x, then weights.
  static DEVICE Tile staged_x(int step) { return {shared_memory() + step % STAGES * (ROWS * Tile::ROW_BYTES + Matrix::STAGE_BYTES)}; }
  static DEVICE char* staged_weights(int step) { return staged_x(step).from(ROWS).base; }

  // The chunks of x that a thread copies to each stage.
  struct Inputs {
    static constexpr int ROWS_AT_ONCE = THREADS / Tile::CHUNKS, PASSES = ROWS / ROWS_AT_ONCE;
    unsigned offsets[PASSES];  // in chunks

    DEVICE Inputs(const LinearArguments& a, const Share& share) {
      UNROLL for (int i = 0; i < PASSES; i++) {
        const unsigned row = share.source(a, i * ROWS_AT_ONCE + threadIdx.x / Tile::CHUNKS);
        offsets[i] = row * (a.weights.stride / 8) + threadIdx.x % Tile::CHUNKS;
      }
    }

    DEVICE void fetch_stage(Tile to, const Half* first_row) const {
      UNROLL for (int i = 0; i < PASSES; i++) {
        char* chunk = to.from(i * ROWS_AT_ONCE).chunk(threadIdx.x / Tile::CHUNKS, threadIdx.x % Tile::CHUNKS);
        copy_async(chunk, reinterpret_cast<const Bytes16*>(first_row) + offsets[i]);
      }
    }
  };

  static DEVICE void fold(WarpSums& total, WarpSums& sums) {
    UNROLL for (int i = 0; i < WARP_ROWS / 16; i++) {
      UNROLL for (int j = 0; j < WARP_WEIGHTS / 8; j++) {
        UNROLL for (int c = 0; c < 4; c++) total[i][j][c] += sums[i][j][c], sums[i][j][c] = 0;
      }
    }
  }

  // Sums pass through shared memory, so that neighbouring threads write along a row.
  static DEVICE auto share_sums(const WarpSums& sums) {
    const auto rows = reinterpret_cast<float(*)[SUMS_STRIDE]>(shared_memory());
    UNROLL for (int i = 0; i < WARP_ROWS / 8; i++) {
      UNROLL for (int j = 0; j < WARP_WEIGHTS / 8; j++) {
        const float* pair = &sums[i / 2][j][i % 2 * 2];
        store(&rows[warp_row() + 8 * i + lane_index() / 4][warp_weight() + 8 * j + lane_index() % 4 * 2],
              Packed<float, 2>{{pair[0], pair[1]}});
      }
    }
    __syncthreads();
    return rows;
  }

  static DEVICE void write(const LinearArguments& a, const WarpSums& sums) {
    constexpr int THREADS_A_ROW = TILE_WEIGHTS / 4, ROWS_AT_ONCE = THREADS / THREADS_A_ROW;
    const auto rows = share_sums(sums);
    // The share is found again, since the loop has no registers to keep it in.
    const Share share = own_share(a);
    const int column = threadIdx.x % THREADS_A_ROW * 4, own_row = threadIdx.x / THREADS_A_ROW;
    const int weight_row = share.first_weight + column, live = min(ROWS, share.rows);
    if (weight_row >= a.weights.rows) return;
    if (a.partials) {
      float* to = a.partials + (size_t(blockIdx.z) * a.rows + share.first_row) * a.partial_stride + weight_row;
      UNROLL for (int row = 0; row < ROWS; row += ROWS_AT_ONCE) {
        if (own_row + row < live) store(to + size_t(own_row + row) * a.partial_stride, load<Sums<4>>(&rows[own_row + row][column]));
      }
      return;
    }
    const auto residual_of = [&](int row) {
      return row < live ? load_residual<4>(a.epilogue, share.first_row + row, weight_row) : Residual<4>{};
    };
    const Affine<4> affine = load_affine<4>(a.epilogue, share.expert, weight_row);
    Residual<4> next = residual_of(own_row);
    DO_NOT_UNROLL for (int row = own_row; row < live; row += ROWS_AT_ONCE) {
      const Residual<4> residual = next;
      next = residual_of(row + ROWS_AT_ONCE);
      finish<Format>(a.epilogue, share.first_row + row, weight_row, load<Sums<4>>(&rows[row][column]), affine, residual);
    }
  }

  // The columns that a block sums: so many steps of DEPTH from start on, in splits of split_steps.
  struct Columns {
    int start, steps, split_steps;
  };

  static DEVICE void fetch_weights(const Matrix& weights, const Columns& columns, int step) {
    weights.template fetch_stage<THREADS>(staged_weights(step), columns.start + step * DEPTH);
  }

  static DEVICE void fetch_first_weights(const Matrix& weights, const Columns& columns) {
    DO_NOT_UNROLL for (int step = 0; step < min(STAGES - 1, columns.steps); step++) fetch_weights(weights, columns, step);
  }

  // Follows fetch_first_weights. fetch_x(step) fills staged_x(step), and use(sums) finds the stages free.
  template <class FetchX, class Use>
  static DEVICE void multiply(const Matrix& weights, const Columns& columns, FetchX fetch_x, Use use) {
    const int steps = columns.steps;
    await_previous_kernel();
    DO_NOT_UNROLL for (int step = 0; step < STAGES - 1; step++) {
      if (step < steps) fetch_x(step);
      commit_copies();
    }

    WarpSums sums = {}, total = {};
    int next_fold = columns.split_steps;
    DO_NOT_UNROLL for (int step = 0; step < steps; step++) {
      // The barrier publishes this step's stage, and frees the last step's.
      await_copies<STAGES - 2>();
      __syncthreads();
      if (const int ahead = step + STAGES - 1; ahead < steps) fetch_weights(weights, columns, ahead), fetch_x(ahead);
      commit_copies();
      weights.multiply(sums, staged_x(step).from(warp_row()), staged_weights(step), warp_weight());
      if (FOLDS && step + 1 == min(next_fold, steps)) fold(total, sums), next_fold += columns.split_steps;
    }
    __syncthreads();
    use(FOLDS ? total : sums);
  }

  static DEVICE void run(const LinearArguments& a) {
    const int start = blockIdx.z * a.split_length, split_steps = a.split_length / DEPTH;
    const Columns columns = {start, FOLDS ? a.weights.stride / DEPTH : min(split_steps, (a.weights.stride - start) / DEPTH), split_steps};
    start_product(a);
    const Share share = own_share(a);
    if (share.rows == 0) return;
    const Matrix weights(a.weights, share.expert, share.first_weight);
    fetch_first_weights(weights, columns);
    const Inputs inputs(a, share);
    const auto fetch_x = [&](int step) { inputs.fetch_stage(staged_x(step), a.x + start + step * DEPTH); };
    multiply(weights, columns, fetch_x, [&](const WarpSums& sums) { write(a, sums); });
  }
};
