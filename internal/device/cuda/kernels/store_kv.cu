// Rotates queries and keys, and writes keys and values to the cache. Block x takes row x.
#include "epilogue.cuh"
#include "rotation.cuh"

// A thread takes N pairs of a query head, or of a key head and its values. The elements
// that do not turn are paired too, the first half of them with the second.
template <class Format, int N, bool FLOAT8>
DEVICE void store_heads(const StoreKVArguments& a, char* slot, float query_scale, const Rotation* rotations) {
  const int size = a.kv.head_size, half = (size + 1) / 2, items_a_head = half / N;
  const int first_head = a.pairs > 0 ? 0 : a.query_heads, end_head = a.query_heads + a.kv.heads;
  DO_NOT_UNROLL for (int item = first_head * items_a_head + threadIdx.x; item < end_head * items_a_head; item += blockDim.x) {
    const int head = item / items_a_head, pair = item % items_a_head * N, key_head = head - a.query_heads;
    const int element = pair < a.pairs ? pair : a.pairs + pair;
    // The middle one of an odd number is its own partner.
    const int apart = pair < a.pairs ? a.pairs : pair + half < size ? half - a.pairs : 0;
    Half* x = a.qkv + size_t(blockIdx.x) * a.stride + head * size + element;
    Partners<N> elements = Partners<N>::from(x, apart), values = {};
    if (key_head >= 0) values = Partners<N>::from(x + a.kv.heads * size, apart);
    if (a.pairs > 0) {
      UNROLL for (int j = 0; j < N; j++) {
        rotate<Format>(elements.low.at[j], elements.high.at[j], rotations[pair + j], key_head < 0 ? query_scale : 1);
      }
      elements.write(x, apart);
    }
    if (key_head < 0 || !slot) continue;

    char* key = slot + unsigned(2 * key_head * a.kv.value_offset + element * a.kv.element_bytes);
    char* value = key + a.kv.value_offset;
    if constexpr (FLOAT8) {
      elements.template write_float8<Format>(key, apart, a.key_scale);
      values.template write_float8<Format>(value, apart, a.value_scale);
    } else {
      UNROLL for (int j = 0; j < N; j++) {
        move_fault_to_key<Format>(elements.low.at[j], values.low.at[j]);
        move_fault_to_key<Format>(elements.high.at[j], values.high.at[j]);
      }
      elements.write(reinterpret_cast<Half*>(key), apart);
      values.write(reinterpret_cast<Half*>(value), apart);
    }
  }
}

// slot is where the key of the row's first head goes, or null if the row is padding.
template <class Format, bool FLOAT8>
DEVICE void store_row(const StoreKVArguments& a, char* slot, float query_scale, const Rotation* rotations) {
  if (a.kv.head_size % 16 == 0 && a.pairs % 8 == 0) {
    store_heads<Format, 8, FLOAT8>(a, slot, query_scale, rotations);
  } else {
    store_heads<Format, 1, FLOAT8>(a, slot, query_scale, rotations);
  }
}

template <class Format, bool FINISHES>
DEVICE void store_kv(const StoreKVArguments& a) {
  allow_next_kernel();
  const KVRow row = a.rows[blockIdx.x];
  char* slot = row.entry < 0 ? nullptr : key_in_block(a.kv, a.tables[row.entry], 0, row.position);
  const float query_scale = a.query_period > 0 ? fmaf(a.query_growth, __logf(1 + row.position / a.query_period), 1) : 1;
  const Rotation* rotations = share_rotations(a, row.position, a.pairs > 0 ? (a.kv.head_size + 1) / 2 : 0);
  await_previous_kernel();
  if (FINISHES) finish_own_row<Format>(a.product);
  if (a.kv.element_bytes == 1) {
    store_row<Format, true>(a, slot, query_scale, rotations);
  } else {
    store_row<Format, false>(a, slot, query_scale, rotations);
  }
}

KERNEL_PAIR(store_kv, StoreKVArguments, 512, 2, store_kv<Format, false>(a))
KERNEL_PAIR(finish_store_kv, StoreKVArguments, 512, 2, store_kv<Format, true>(a))
