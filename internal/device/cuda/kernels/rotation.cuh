// What the kernels that rotate heads and write them to the cache have in common.
#pragma once

#include "codes.cuh"

// The cosine and sine of one angle.
using Rotation = Packed<float, 2>;

// Two loads or stores of N elements each: from one element of a head on, and from its partner on.
template <int N>
struct Partners {
  Packed<Half, N> low, high;

  static DEVICE Partners from(const Half* at, int apart) { return {load<Packed<Half, N>>(at), load<Packed<Half, N>>(at + apart)}; }

  DEVICE void write(Half* at, int apart) const { store(at, low), store(at + apart, high); }

  template <class Format>
  DEVICE void write_float8(char* at, int apart, float scale) const {
    // The loop keeps one copy of the divisions' code.
    DO_NOT_UNROLL for (int side = 0; side < 2; side++) {
      Packed<unsigned char, N> codes;
      UNROLL for (int i = 0; i < N; i++) codes.at[i] = narrow_float8(widen(Format(), side == 0 ? low.at[i] : high.at[i]) / scale);
      store(at + side * apart, codes);
    }
  }
};

template <class Format>
DEVICE void rotate(Half& low, Half& high, Rotation by, float scale) {
  const float x = widen(Format(), low), y = widen(Format(), high), cosine = by.at[0], sine = by.at[1];
  const unsigned pair = narrow_pair(Format(), (x * cosine - y * sine) * scale, (y * cosine + x * sine) * scale);
  low = Half(pair), high = Half(pair >> 16);
}

// Fills shared memory with `count` rotations, of which those past a.pairs turn nothing.
// Every head turns by the same angles, and they depend on no other kernel.
template <class Arguments>
DEVICE const Rotation* share_rotations(const Arguments& a, int position, int count) {
  Rotation* rotations = reinterpret_cast<Rotation*>(shared_memory());
  DO_NOT_UNROLL for (int i = threadIdx.x; i < count; i += blockDim.x) {
    float cosine = 1, sine = 0;
    if (i < a.pairs) {
      sincosf(float(position) * a.frequencies[i], &sine, &cosine);
      cosine *= a.magnitude, sine *= a.magnitude;
    }
    rotations[i] = {{cosine, sine}};
  }
  __syncthreads();
  return rotations;
}

// Tensor cores multiply masked values by zero, so one that is not finite would
// spoil earlier tokens. A NaN in its key spoils just those that may see it.
template <class Format>
DEVICE void move_fault_to_key(Half& key, Half& value) {
  constexpr Half NAN_IN_BOTH_FORMATS = 0x7fff;
  if (!is_finite(widen(Format(), value))) key = NAN_IN_BOTH_FORMATS, value = 0;
}
