// Conversions between the host's layouts and the device's.
#include "codes.cuh"

constexpr int LAYOUT_THREADS = 256;

template <class Format>
DEVICE void pack(const PackArguments& a) {
  DO_NOT_UNROLL for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < a.count; i += gridDim.x * blockDim.x) {
    float value;
    if (a.dtype == DTYPE_FLOAT32) {
      value = static_cast<const float*>(a.values)[i];
    } else {
      const Half bits = static_cast<const Half*>(a.values)[i];
      value = a.dtype == DTYPE_BFLOAT16 ? widen(BFloat16(), bits) : widen(Float16(), bits);
    }
    const int row = a.first_row + (a.first_column + i) / a.columns, column = (a.first_column + i) % a.columns;
    a.out[size_t(stored_row(row, a.gates)) * a.stride + column] = narrow<Format>(value);
  }
}

// Stores the scales and the factor of the saved row blockIdx.x.
template <class Format>
DEVICE void pack_scales(const PackCodesArguments& a, int band, int row_in_band) {
  const Weights& w = a.weights;
  const float* scales = a.scales + size_t(blockIdx.x) * a.groups;
  float unit = power_of_two(-126);
  DO_NOT_UNROLL for (int i = threadIdx.x; i < a.groups; i += blockDim.x) unit = fmaxf(unit, fabsf(scales[i]));
  unit = reduce_block(unit, Larger(), reinterpret_cast<float*>(shared_memory()));
  // Division by a power of two keeps short scales exact. Of long ones, the largest becomes exact.
  if (a.short_scales) unit = fminf(__uint_as_float((__float_as_uint(unit) + 0x7fffff) & 0x7f800000), power_of_two(127));
  Half* to = row_scales(w, band, row_in_band);
  DO_NOT_UNROLL for (int i = threadIdx.x; i < stored_groups(w); i += blockDim.x) {
    const float scale = scales[min((i << w.group_shift) / a.group, a.groups - 1)];
    to[i * PATCH_WEIGHTS] = narrow<Format>(scale / unit * power_of_two(Format::EXPONENT_BIAS));
  }
  if (threadIdx.x == 0) a.factors[band * PATCH_WEIGHTS + row_in_band] = a.factor * unit * power_of_two(-Placement<Format>(w.code).bias);
}

// Block x takes a saved row. No byte belongs to two rows, so rows may be written at the same time.
template <class Format>
DEVICE void pack_codes(const PackCodesArguments& a) {
  const Weights& w = a.weights;
  const int row = stored_row(a.first_row + blockIdx.x, a.gates), band = band_of(w, a.expert, row), row_in_band = row % PATCH_WEIGHTS;
  const int bits = code_bits(w.code);
  const unsigned char* codes = a.codes + size_t(blockIdx.x) * a.row_bytes;
  DO_NOT_UNROLL for (int word = threadIdx.x; 4 * word < a.row_bytes; word += blockDim.x) {
    // The codes of even columns go to the low half, and the others to the high half.
    unsigned halves = 0;
    UNROLL for (int i = 0; i < 4; i++) {
      unsigned byte = 4 * word + i < a.row_bytes ? codes[4 * word + i] : 0;
      if (w.code == CODE_INT8 && byte >= 0x80) byte = 0x80 | (0x100 - byte);
      halves |= bits == 8 ? byte << (i % 2 * 16 + i / 2 * 8) : (byte % 16 | byte / 16 << 16) << 4 * i;
    }
    store(code_word(w, band, row_in_band, word), __funnelshift_l(halves, halves, Placement<Format>(w.code).shift));
  }
  pack_scales<Format>(a, band, row_in_band);
}

KERNEL_PAIR(pack, PackArguments, LAYOUT_THREADS, 1, pack<Format>(a))
KERNEL_PAIR(pack_codes, PackCodesArguments, LAYOUT_THREADS, 1, pack_codes<Format>(a))

// Moves head blockIdx.y of the run's block blockIdx.x. The exchange layout
// is the CPU's, whose keys are [slot / key_group][dimension][slot % key_group].
// A latent head has groups of one slot, and no values of its own.
template <class Element, bool EXPORTS>
DEVICE void exchange_head(const ExchangeArguments& a) {
  const int size = a.kv.head_size, count = size << a.kv.block_shift;
  const bool has_values = a.kv.value_offset > 0;
  const int head = blockIdx.y * (has_values ? 2 * count : count);
  Element* pool = reinterpret_cast<Element*>(key_in_block(a.kv, a.blocks[blockIdx.x], 0, 0)) + head;
  Element* run = reinterpret_cast<Element*>(a.run + size_t(blockIdx.x) * a.kv.page_bytes) + head;
  DO_NOT_UNROLL for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const int slot = i / size, in_group = slot % a.key_group, key = (slot - in_group) * size + i % size * a.key_group + in_group;
    if (EXPORTS) {
      const bool live = int(blockIdx.x << a.kv.block_shift) + slot < a.live_slots;
      run[key] = live ? pool[i] : 0;
      if (has_values) run[count + i] = live ? pool[count + i] : 0;
    } else {
      pool[i] = run[key];
      if (has_values) pool[count + i] = run[count + i];
    }
  }
}

template <bool EXPORTS>
DEVICE void exchange_blocks(const ExchangeArguments& a) {
  if (a.kv.element_bytes == 1) {
    exchange_head<unsigned char, EXPORTS>(a);
  } else {
    exchange_head<Half, EXPORTS>(a);
  }
}

KERNEL(export_blocks, ExchangeArguments, LAYOUT_THREADS, 1) { exchange_blocks<true>(a); }
KERNEL(import_blocks, ExchangeArguments, LAYOUT_THREADS, 1) { exchange_blocks<false>(a); }
