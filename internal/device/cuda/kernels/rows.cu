// The operations that treat each row of a step by itself. Block x takes row x.
#include "codes.cuh"
#include "epilogue.cuh"

// Eight columns of a row.
using Chunk = float[8];

template <class Format>
DEVICE void load_chunk(Chunk& values, const Half* from) {
  widen_all<Format>(values, load<Bytes16>(from));
}

DEVICE void load_constants(Chunk& values, const float* vector, int column, float otherwise) {
  UNROLL for (int first = 0; first < 8; first += 4) {
    Packed<float, 4> four = {{otherwise, otherwise, otherwise, otherwise}};
    if (vector) four = load<Packed<float, 4>>(vector + column + first);
    UNROLL for (int i = 0; i < 4; i++) values[first + i] = four.at[i];
  }
}

// Eight columns of a table's row. Those of a quantized one are not rounded to Format.
template <class Format>
DEVICE void load_table_chunk(Chunk& values, const TableShard& table, int row, int column) {
  const Weights& w = table.weights;
  if (w.code == CODE_NONE) return load_chunk<Format>(values, reinterpret_cast<const Half*>(w.data) + size_t(row) * w.stride + column);
  const Placement<Format> place(w.code);
  const int bits = code_bits(w.code), band = row / PATCH_WEIGHTS, row_in_band = row % PATCH_WEIGHTS;
  const char* words = code_word(w, band, row_in_band, column / 8 * (bits / 4));
  const float scale = widen(Format(), row_scales(w, band, row_in_band)[(column >> w.group_shift) * PATCH_WEIGHTS]);
  const float zero = widen(Format(), Half(place.zero)), factor = table.factors[row];
  Bytes16 placed;
  UNROLL for (int pair = 0; pair < 4; pair++) {
    const unsigned word = load<unsigned>(words + pair * bits / 16 * 4);
    placed.at[pair] = place(__funnelshift_r(word, word, pair * bits % 16) & place.mask);
  }
  widen_all<Format>(values, placed);
  UNROLL for (int i = 0; i < 8; i++) values[i] = column + i < table.width ? (values[i] + zero) * scale * factor : 0;
}

template <class Format>
DEVICE void embed(const EmbedArguments& a) {
  follow_previous_kernel();
  int token = a.rows[blockIdx.x].token;
  if (token < 0) token = a.drawn[~token].token;
  TableShard table = {};
  UNROLL for (const TableShard& shard : a.shards) {
    if (unsigned(token - shard.first_row) < shard.weights.rows) table = shard;
  }
  DO_NOT_UNROLL for (int column = 8 * threadIdx.x; column < table.weights.stride; column += 8 * blockDim.x) {
    Chunk x;
    load_table_chunk<Format>(x, table, token - table.first_row, column);
    store_narrowed<Format>(a.out + size_t(blockIdx.x) * table.weights.stride + column, x);
  }
}

template <class Format>
DEVICE void add_positions(const PositionArguments& a) {
  follow_previous_kernel();
  const int row = a.offset + a.rows[blockIdx.x].position, stride = a.table.weights.stride;
  Half* out = a.out + size_t(blockIdx.x) * stride;
  DO_NOT_UNROLL for (int column = 8 * threadIdx.x; column < stride; column += 8 * blockDim.x) {
    Chunk x, position;
    load_chunk<Format>(x, out + column);
    load_table_chunk<Format>(position, a.table, row, column);
    UNROLL for (int i = 0; i < 8; i++) x[i] += position[i];
    store_narrowed<Format>(out + column, x);
  }
}

template <class Format>
DEVICE void scale(const ScaleArguments& a) {
  follow_previous_kernel();
  Half* row = a.x + size_t(blockIdx.x) * a.stride;
  DO_NOT_UNROLL for (int column = 8 * threadIdx.x; column < a.width; column += 8 * blockDim.x) {
    Chunk x;
    load_chunk<Format>(x, row + column);
    UNROLL for (int i = 0; i < 8; i++) x[i] = column + i < a.width ? x[i] * a.factor : 0;
    store_narrowed<Format>(row + column, x);
  }
}

template <class Format>
DEVICE void gate(const GateArguments& a) {
  follow_previous_kernel();
  const int column = 8 * (blockIdx.y * blockDim.x + threadIdx.x);
  if (column >= a.width) return;
  Half* at = a.x + size_t(blockIdx.x) * a.stride + column;
  Chunk x, gates;
  load_chunk<Format>(x, at);
  load_chunk<Format>(gates, a.gates + size_t(blockIdx.x) * a.gate_stride + (a.one_gate ? 0 : column));
  UNROLL for (int i = 0; i < 8; i++) x[i] = column + i < a.width ? times_logistic(x[i], a.one_gate ? gates[0] : gates[i]) : 0;
  store_narrowed<Format>(at, x);
}

// A thread's chunks of a row. It keeps the first, which for most models is the only one.
template <class Format>
struct OwnChunks {
  const Half* row;
  int width;
  Bytes16 first;

  DEVICE OwnChunks(const Half* row, int width) : row(row), width(width), first(at(8 * threadIdx.x)) {}

  DEVICE Bytes16 at(int column) const { return column < width ? load<Bytes16>(row + column) : Bytes16{}; }

  template <class Visit>
  DEVICE void each(Visit visit) const {
    Bytes16 packed = first;
    DO_NOT_UNROLL for (int column = 8 * threadIdx.x; column < width; packed = at(column += 8 * blockDim.x)) {
      Chunk x;
      widen_all<Format>(x, packed);
      visit(column, x);
    }
  }

  // The mean over the row of term(x). Its order depends on the block's size alone.
  template <class Term>
  DEVICE float mean(Term term) const {
    float sum = 0;
    each([&](int column, const Chunk& x) {
      UNROLL for (int i = 0; i < 8; i++) sum += column + i < width ? term(x[i]) : 0;
    });
    return reduce_block(sum, Add(), reinterpret_cast<float*>(shared_memory())) / width;
  }
};

template <class Format, bool FINISHES>
DEVICE void norm(const NormArguments& a) {
  allow_next_kernel();
  if (a.weight && 8 * threadIdx.x < a.width) prefetch_to_l2(a.weight + 8 * threadIdx.x);
  await_previous_kernel();
  // A finishing block may have more threads than norm has. They add zeros, which changes no bit.
  if (FINISHES) finish_own_row<Format>(a.product);
  const OwnChunks<Format> row(a.x + size_t(blockIdx.x) * a.stride, a.width);
  const float center = a.centered ? row.mean([](float x) { return x; }) : 0;
  const float scale = 1 / sqrtf(row.mean([=](float x) { return (x - center) * (x - center); }) + a.epsilon);
  row.each([&](int column, Chunk& x) {
    Chunk weight, bias;
    load_constants(weight, a.weight, column, 1), load_constants(bias, a.bias, column, 0);
    UNROLL for (int i = 0; i < 8; i++) x[i] = column + i < a.width ? fmaf((x[i] - center) * scale, weight[i], bias[i]) : 0;
    Half* out = a.out + size_t(blockIdx.x) * a.stride + column;
    if (a.add) {
      Chunk before;
      load_chunk<Format>(before, out);
      UNROLL for (int i = 0; i < 8; i++) x[i] += before[i];
    }
    store_narrowed<Format>(out, x);
  });
}

// A warp takes a head, so the order of its sum depends on the head's size alone.
template <class Format>
DEVICE void norm_heads(const NormHeadsArguments& a) {
  follow_previous_kernel();
  const int head = blockIdx.y * warp_count() + warp_index();
  if (head >= a.heads) return;
  Half* x = a.x + size_t(blockIdx.x) * a.stride + head * a.head_size;
  const float* weight = a.weight + head * a.head_size;
  float squares = 0;
  for (int i = lane_index(); i < a.head_size; i += WARP) {
    const float element = widen(Format(), x[i]);
    squares = fmaf(element, element, squares);
  }
  const float scale = 1 / sqrtf(reduce_lanes<WARP>(squares, Add()) / a.head_size + a.epsilon);
  for (int i = lane_index(); i < a.head_size; i += WARP) x[i] = narrow<Format>(widen(Format(), x[i]) * scale * weight[i]);
}

// Moves rows towards the front in place. One thread takes a chunk of every row,
// in rising order, so nothing is overwritten before it is read.
KERNEL(keep_rows, KeepRowsArguments, 64, 1) {
  constexpr int IN_FLIGHT = 8;
  follow_previous_kernel();
  const int column = 8 * (blockIdx.x * blockDim.x + threadIdx.x);
  if (column >= a.stride) return;
  DO_NOT_UNROLL for (int first = a.first; first < a.end; first += IN_FLIGHT) {
    Bytes16 moved[IN_FLIGHT];
    UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
      moved[i] = load<Bytes16>(a.x + size_t(a.sources[min(first + i, a.end - 1)]) * a.stride + column);
    }
    UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
      if (first + i < a.end) store(a.x + size_t(first + i) * a.stride + column, moved[i]);
    }
  }
}

KERNEL_PAIR(embed, EmbedArguments, 1024, 1, embed<Format>(a))
KERNEL_PAIR(add_positions, PositionArguments, 1024, 1, add_positions<Format>(a))
KERNEL_PAIR(scale, ScaleArguments, 512, 4, scale<Format>(a))
KERNEL_PAIR(gate, GateArguments, 256, 4, gate<Format>(a))
KERNEL_PAIR(norm, NormArguments, 512, 4, norm<Format, false>(a))
KERNEL_PAIR(finish_norm, NormArguments, 512, 2, norm<Format, true>(a))
KERNEL_PAIR(norm_heads, NormHeadsArguments, 256, 4, norm_heads<Format>(a))
