// Joins the spans of the rows whose keys were cut up. A thread makes four outputs at a time.
#include "softmax.cuh"

template <class Format>
DEVICE void merge_four(const AttendArguments& a, const KVRow& row, int head, int element) {
  constexpr int IN_FLIGHT = 16;
  float peak = -infinity(), total = 0, sum[4] = {};
  DO_NOT_UNROLL for (int first = 0; first < row.partials; first += IN_FLIGHT) {
    Packed<float, 2> peaks_and_totals[IN_FLIGHT];
    Packed<float, 4> sums[IN_FLIGHT];
    UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
      const float* partial = partial_at(a, row.first_partial + min(first + i, row.partials - 1), head);
      peaks_and_totals[i] = load<Packed<float, 2>>(partial), sums[i] = load<Packed<float, 4>>(partial + PARTIAL_HEADER + element);
    }
    UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
      // A repeat of the last span counts as an empty one.
      const Blend blend(peak, first + i < row.partials ? peaks_and_totals[i].at[0] : -infinity());
      peak = blend.peak, total = blend(total, peaks_and_totals[i].at[1]);
      UNROLL for (int j = 0; j < 4; j++) sum[j] = blend(sum[j], sums[i].at[j]);
    }
  }
  const float scale = output_scale(a, head, peak, total);
  Half* out = a.out + size_t(blockIdx.x) * a.out_stride + head * a.value_size;
  UNROLL for (int j = 0; j < 4; j++) {
    if (element + j < a.value_size) out[element + j] = narrow<Format>(normalize(sum[j], scale));
  }
}

template <class Format>
DEVICE void merge_attention(const AttendArguments& a) {
  allow_next_kernel();
  const KVRow row = a.rows[blockIdx.x];
  await_previous_kernel();
  if (row.partials == 0) return;
  const int columns = a.query_heads * a.padded_head_size;
  DO_NOT_UNROLL for (int column = 4 * (blockIdx.y * blockDim.x + threadIdx.x); column < columns; column += 4 * gridDim.y * blockDim.x) {
    merge_four<Format>(a, row, column / a.padded_head_size, column % a.padded_head_size);
  }
}

KERNEL_PAIR(merge_attention, AttendArguments, 64, 8, merge_attention<Format>(a))
