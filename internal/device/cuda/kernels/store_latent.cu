// Rotates the queries and the key of a latent layer, and writes that key to the cache. Block x takes row x.
#include "rotation.cuh"

// A thread takes N of the pairs that turn, in a query or the key, or N pairs of the key's other
// elements, the first half of which are paired with the second. It returns a NaN if it met a fault, or else 0.
template <class Format, int N>
DEVICE Half store_pairs(const StoreLatentArguments& a, char* slot, const Rotation* rotations) {
  const int still = a.kv.head_size - 2 * a.pairs, half = (still + 1) / 2, turning = (a.query_heads + 1) * a.pairs;
  Half* const queries = a.queries + size_t(blockIdx.x) * a.query_stride;
  Half* const key = a.key + size_t(blockIdx.x) * a.key_stride;
  Half fault = 0;
  DO_NOT_UNROLL for (int item = N * threadIdx.x; item < turning + half; item += N * blockDim.x) {
    const bool turns = item < turning;
    const int head = turns ? item / a.pairs : a.query_heads, pair = item - (turns ? head * a.pairs : turning);
    // The middle one of an odd number is its own partner.
    const int element = turns ? still + pair : pair, apart = turns ? a.pairs : pair + half < still ? half : 0;
    Half* x = (head < a.query_heads ? queries + head * a.kv.head_size : key) + element;
    Partners<N> elements = Partners<N>::from(x, apart);
    if (turns) {
      UNROLL for (int j = 0; j < N; j++) rotate<Format>(elements.low.at[j], elements.high.at[j], rotations[pair + j], 1);
    }
    if (head < a.query_heads) {
      elements.write(x, apart);
    } else if (slot && a.kv.element_bytes == 1) {
      elements.template write_float8<Format>(slot + element, apart, a.key_scale);
    } else if (slot) {
      UNROLL for (int j = 0; j < N; j++) {
        move_fault_to_key<Format>(fault, elements.low.at[j]), move_fault_to_key<Format>(fault, elements.high.at[j]);
      }
      elements.write(reinterpret_cast<Half*>(slot) + element, apart);
    }
  }
  return fault;
}

template <class Format>
DEVICE void store_latent(const StoreLatentArguments& a) {
  allow_next_kernel();
  const KVRow row = a.rows[blockIdx.x];
  char* slot = row.entry < 0 ? nullptr : key_in_block(a.kv, a.tables[row.entry], 0, row.position);
  const Rotation* rotations = share_rotations(a, row.position, a.pairs);
  await_previous_kernel();
  const bool in_chunks = a.kv.head_size % 16 == 0 && a.pairs % 8 == 0;
  const Half fault = in_chunks ? store_pairs<Format, 8>(a, slot, rotations) : store_pairs<Format, 1>(a, slot, rotations);
  // The key's last element is no part of the value, and another thread may have written it.
  __syncthreads();
  if (fault != 0) reinterpret_cast<Half*>(slot)[a.kv.head_size - 1] = fault;
}

KERNEL_PAIR(store_latent, StoreLatentArguments, 512, 2, store_latent<Format>(a))
