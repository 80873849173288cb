// Multiplies each head of a row by a matrix of its own. The grid is [head][tile of weights][tile of rows].
//
// A head's matrix is so small that memory bounds the product at every number of rows.
// So one tiling serves, with no splits, and a row's bits never depend on the others.
#include "plain_weights.cuh"
#include "product.cuh"

template <class Format>
struct HeadProduct {
  // latent.go repeats these sizes.
  static constexpr int ROWS = 64;
  using Product = TiledProduct<Format, PlainWeights<Format>, ROWS, 2, 4, 4, false>;
  using WarpSums = typename Product::WarpSums;

  const HeadLinearArguments& a;
  // The head in the block's first row.
  const Half* x;
  Half* out;
  int rows;
  // Heads lie end to end, so only these sizes leave their chunks aligned. Every large model has them.
  bool in_chunks;

  DEVICE explicit HeadProduct(const HeadLinearArguments& a)
      : a(a), x(a.x + size_t(blockIdx.x) * ROWS * a.x_stride + blockIdx.z * (a.columns + a.kept)),
        out(a.out + size_t(blockIdx.x) * ROWS * a.out_stride + blockIdx.z * (a.weights.rows + a.kept)),
        rows(min(ROWS, a.rows - int(blockIdx.x) * ROWS)), in_chunks((a.columns | a.weights.rows | a.kept) % 8 == 0) {}

  // What follows a head's inputs is not the padding that its weights have, so it becomes zeros here.
  DEVICE void fetch_x(int step) const {
    constexpr int CHUNKS = Product::Tile::CHUNKS;
    const int chunk = threadIdx.x % CHUNKS, column = step * ROW_MULTIPLE + 8 * chunk;
    UNROLL for (int pass = 0; pass < ROWS; pass += Product::THREADS / CHUNKS) {
      const int row = pass + threadIdx.x / CHUNKS;
      char* to = Product::staged_x(step).chunk(row, chunk);
      const int count = row < rows ? a.columns - column : 0;
      const Half* from = count > 0 ? x + unsigned(row * a.x_stride + column) : x;
      if (in_chunks) {
        copy_async(to, from, count > 0);
      } else {
        DO_NOT_UNROLL for (int i = 0; i < 8; i++) store(to + 2 * i, i < count ? from[i] : Half(0));
      }
    }
  }

  // Outputs leave in pieces of type Piece. The blocks of a head share out those that it keeps.
  template <class Piece>
  DEVICE void write(const float (*sums)[SUMS_STRIDE]) const {
    constexpr int N = sizeof(Piece) / sizeof(Half);
    DO_NOT_UNROLL for (unsigned i = N * threadIdx.x; i < rows * TILE_WEIGHTS; i += N * Product::THREADS) {
      const int row = i / TILE_WEIGHTS, column = i % TILE_WEIGHTS, weight_row = blockIdx.y * TILE_WEIGHTS + column;
      if (weight_row >= a.weights.rows) continue;
      Half* to = out + size_t(row) * a.out_stride + weight_row;
      if constexpr (N == 1) {
        *to = narrow<Format>(sums[row][column]);
      } else {
        store_narrowed<Format>(to, load<Sums<N>>(&sums[row][column]).at);
      }
    }
    DO_NOT_UNROLL for (int i = N * (blockIdx.y * blockDim.x + threadIdx.x); i < rows * a.kept; i += N * gridDim.y * blockDim.x) {
      const int row = i / a.kept, element = i % a.kept;
      store(out + unsigned(row * a.out_stride + a.weights.rows + element), load<Piece>(x + unsigned(row * a.x_stride + a.columns + element)));
    }
  }

  DEVICE void run() const {
    allow_next_kernel();
    const PlainWeights<Format> weights(a.weights, blockIdx.z, blockIdx.y * TILE_WEIGHTS);
    const typename Product::Columns columns = {0, a.weights.stride / ROW_MULTIPLE};
    Product::fetch_first_weights(weights, columns);
    Product::multiply(weights, columns, [&](int step) { fetch_x(step); }, [&](const WarpSums& sums) {
      const auto shared = Product::share_sums(sums);
      in_chunks ? write<Bytes16>(shared) : write<Half>(shared);
    });
  }
};

KERNEL_PAIR(linear_heads, HeadLinearArguments, 256, 2, HeadProduct<Format>(a).run())
