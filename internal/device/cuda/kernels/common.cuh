// Arithmetic that several kernels share.
//
// Kernels are compiled without contraction: a multiply-add is fused only where
// it is written as fmaf. So two kernels with the same formula give the same bits.
#pragma once

#include "instructions.cuh"

using Uint64 = unsigned long long;

constexpr int WARP = 32;
constexpr float LOG2_E = 1.4426950408889634f;

// Declares name_bf16 and name_f16. In the body, Format is the type and a the arguments.
#define KERNEL_PAIR(name, Arguments, threads, blocks, ...) \
  KERNEL(name##_bf16, Arguments, threads, blocks) {        \
    using Format = BFloat16;                               \
    __VA_ARGS__;                                           \
  }                                                        \
  KERNEL(name##_f16, Arguments, threads, blocks) {         \
    using Format = Float16;                                \
    __VA_ARGS__;                                           \
  }

DEVICE int lane_index() { return threadIdx.x % WARP; }
DEVICE int warp_index() { return threadIdx.x / WARP; }
DEVICE int warp_count() { return blockDim.x / WARP; }

// The start of a kernel that has nothing to fetch early.
DEVICE void follow_previous_kernel() {
  allow_next_kernel();
  await_previous_kernel();
}

DEVICE float infinity() { return __uint_as_float(0x7f800000); }
DEVICE bool is_finite(float x) { return fabsf(x) < infinity(); }

// These two are good to about 2^-22 of 1, which is far better than tanh.approx.
DEVICE float logistic(float x) { return __fdividef(1, 1 + fast_exp2(-LOG2_E * x)); }
DEVICE float fast_tanh(float x) { return fmaf(2, logistic(2 * x), -1); }

DEVICE int divide_up(int n, int divisor) { return (n + divisor - 1) / divisor; }

template <class Format>
DEVICE Half narrow(float x) {
  return Half(narrow_pair(Format(), x, 0));
}

template <class Format, int N>
DEVICE void widen_all(float (&values)[2 * N], const Packed<unsigned, N>& pairs) {
  UNROLL for (int i = 0; i < N; i++) {
    values[2 * i] = widen(Format(), Half(pairs.at[i]));
    values[2 * i + 1] = widen(Format(), Half(pairs.at[i] >> 16));
  }
}

template <class Format, int N>
DEVICE void store_narrowed(void* to, const float (&values)[N]) {
  Packed<unsigned, N / 2> pairs;
  UNROLL for (int i = 0; i < N / 2; i++) pairs.at[i] = narrow_pair(Format(), values[2 * i], values[2 * i + 1]);
  store(to, pairs);
}

struct Add {
  template <class V>
  DEVICE V operator()(V x, V y) const {
    return x + y;
  }
};

struct Larger {
  DEVICE float operator()(float x, float y) const { return fmaxf(x, y); }
  DEVICE Uint64 operator()(Uint64 x, Uint64 y) const { return x > y ? x : y; }
};

// Combines the values of LANES neighbouring lanes. All of them get the same bits.
template <int LANES, class V, class Combine>
DEVICE V reduce_lanes(V value, Combine combine) {
  UNROLL for (int mask = 1; mask < LANES; mask *= 2) value = combine(value, exchange(value, mask));
  return value;
}

// Combines the values of a block, through shared room for one value a warp.
// Zero must be neutral.
template <class V, class Combine>
DEVICE V reduce_block(V value, Combine combine, V* room) {
  value = reduce_lanes<WARP>(value, combine);
  if (lane_index() == 0) room[warp_index()] = value;
  __syncthreads();
  value = lane_index() < warp_count() ? room[lane_index()] : V(0);
  __syncthreads();
  return reduce_lanes<WARP>(value, combine);
}

// Where a row of a matrix is stored, if so many of its leading rows are gates.
DEVICE int stored_row(int row, int gates) {
  if (gates == 0) return row;
  return row < gates ? 2 * row : 2 * (row - gates) + 1;
}

// The key of a position in its block. A latent layer has only head 0.
DEVICE char* key_in_block(const KVLayer& kv, int block, int head, int position) {
  const int slot = position & ((1 << kv.block_shift) - 1);
  return kv.data + size_t(block) * kv.page_bytes + unsigned(2 * head * kv.value_offset + slot * kv.head_size * kv.element_bytes);
}
