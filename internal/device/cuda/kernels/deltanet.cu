// Gated DeltaNet, as device.DeltaNet defines it, in three kernels: the convolution, the
// recurrence and the gated norm. Only the second takes a sequence's tokens in turn.
//
// They pass float32 values on in `prepared`. A key head of a row has there its vectors (the query,
// the key, and each value head's value) with zeros up to vector_room, and then DELTA_FACTORS
// for each vector. The recurrence replaces a value with its head's output.
//
// No sum's order depends on anything but the layer's shape, so the bits are the same for every
// batch, chunk and number of ranks.
#include "epilogue.cuh"

// The limits of a set of kernels, and the neighbouring elements that a thread takes in one access.
// deltanet.go repeats them.
struct Usual {
  static constexpr int KEYS = 128, TAPS = 4, WIDTH = 4;
};

struct General {
  static constexpr int KEYS = 256, TAPS = 8, WIDTH = 1;
};

enum { QUERY, KEY, FIRST_VALUE };

template <int N>
using Floats = Packed<float, N>;

// A query's or a key's first factor is the one that normalizes it. A value's are its head's decay and rate of writing.
using Factors = Floats<DELTA_FACTORS>;

DEVICE int vectors_of_head(const DeltaArguments& a) { return FIRST_VALUE + a.values; }
DEVICE int channels_of_head(const DeltaArguments& a) { return 2 * a.key_size + a.values * a.value_size; }
DEVICE int factors_offset(const DeltaArguments& a, int vector) { return vectors_of_head(a) * a.vector_room + vector * DELTA_FACTORS; }

DEVICE float* prepared_head(const DeltaArguments& a, int row, int head) { return a.prepared + (size_t(row) * a.heads + head) * a.head_room; }

DEVICE const Half* inputs_of_head(const DeltaArguments& a, int row, int head) {
  return a.inputs + size_t(row) * a.input_stride + head * (channels_of_head(a) + a.values * a.value_size);
}

DEVICE float* state_element(const StateLayer& layer, int state, int head, int index) {
  char* page = layer.data + size_t(layer.blocks[state + (index >> layer.piece_shift)]) * layer.page_bytes;
  return reinterpret_cast<float*>(page) + unsigned((head << layer.piece_shift) + (index & ((1 << layer.piece_shift) - 1)));
}

template <class Format, int N>
DEVICE Floats<N> load_widened(const Half* from) {
  const auto halves = load<Packed<Half, N>>(from);
  Floats<N> values;
  UNROLL for (int i = 0; i < N; i++) values.at[i] = widen(Format(), halves.at[i]);
  return values;
}

// A warp takes one vector for the tokens of tile blockIdx.x.
//
// A tile is longer than the convolution's tail, so only a sequence's first tile reads that from the
// state. The thread that has read a channel's tail also writes it, for every save. So a save in place races with nothing.
template <class Format, class Limits>
struct Convolution {
  static constexpr int TAPS = Limits::TAPS, TAIL = TAPS - 1, WIDTH = Limits::WIDTH;
  static_assert(TAIL <= DELTA_TILE_TOKENS && DELTA_TILE_TOKENS <= WARP);
  using Channels = Floats<WIDTH>;

  const DeltaArguments& a;
  const DeltaSequence* sequence;
  int head, vector, first_row, first, tokens;

  // Tokens count from the sequence's first in this step.
  DEVICE Channels input(int token, int channel) const {
    return load_widened<Format, WIDTH>(inputs_of_head(a, first_row + token, head) + channel);
  }

  // The place of the input that came `back` tokens before a state was saved.
  DEVICE float* in_tail(int state, int back, int channel) const {
    return state_element(a.state, state, head, a.values * a.key_size * a.value_size + (a.taps - 1 - back) * channels_of_head(a) + channel);
  }

  // before[i] becomes the input i + 1 tokens before the tile.
  DEVICE void load_earlier(Channels (&before)[TAIL], int channel) const {
    const int state = sequence->state;
    UNROLL for (int i = 0; i < TAIL; i++) {
      if (i + 1 < a.taps && first > 0) before[i] = input(first - 1 - i, channel);
      if (i + 1 < a.taps && first == 0 && state >= 0) before[i] = load<Channels>(in_tail(state, i + 1, channel));
    }
  }

  DEVICE void save_tails(const Channels (&before)[TAIL], int channel) const {
    DO_NOT_UNROLL for (int s = 0; s < sequence->save_count; s++) {
      const StateSave save = sequence->saves[s];
      DO_NOT_UNROLL for (int back = 1; back < a.taps; back++) {
        Channels x = {};
        if (back <= save.tokens) x = input(save.tokens - back, channel);
        UNROLL for (int i = 0; i < TAIL; i++) x = back - save.tokens == i + 1 ? before[i] : x;
        store(in_tail(save.state, back, channel), x);
      }
    }
  }

  DEVICE void clear_padding() const {
    const int end = a.values * a.key_size * a.value_size + (a.taps - 1) * channels_of_head(a);
    DO_NOT_UNROLL for (int s = 0; s < sequence->save_count; s++) {
      DO_NOT_UNROLL for (int i = end + (vector * WARP + lane_index()) * WIDTH; i < a.state.floats; i += vectors_of_head(a) * WARP * WIDTH) {
        store(state_element(a.state, sequence->saves[s].state, head, i), Channels{});
      }
    }
  }

  // Takes WIDTH elements in each lane. It returns to lane i the sum of their squares for the tile's token i.
  DEVICE float convolve(int element) const {
    const bool live = element < (vector < FIRST_VALUE ? a.key_size : a.value_size);
    const int channel = min(vector, FIRST_VALUE) * a.key_size + max(vector - FIRST_VALUE, 0) * a.value_size + element;
    Channels weights[TAPS] = {}, before[TAIL] = {}, next = {};
    UNROLL for (int i = 0; i < TAPS; i++) {
      if (live && i < a.taps) weights[i] = load<Channels>(a.convolution + ((head + 1) * a.taps - 1 - i) * channels_of_head(a) + channel);
    }
    await_previous_kernel();
    if (live && tokens > 0) {
      next = input(first, channel);
      load_earlier(before, channel);
      if (first == 0) save_tails(before, channel);
    }
    float own_squares = 0;
    DO_NOT_UNROLL for (int token = 0; token < tokens; token++) {
      const Channels latest = next;
      if (live && token + 1 < tokens) next = input(first + token + 1, channel);
      Channels y;
      float squares = 0;
      UNROLL for (int j = 0; j < WIDTH; j++) {
        float sum = weights[0].at[j] * latest.at[j];
        UNROLL for (int i = 0; i < TAIL; i++) sum = i + 1 < a.taps ? fmaf(weights[i + 1].at[j], before[i].at[j], sum) : sum;
        y.at[j] = times_logistic(sum, sum);
        squares = fmaf(y.at[j], y.at[j], squares);
      }
      UNROLL for (int i = TAIL - 1; i > 0; i--) before[i] = before[i - 1];
      before[0] = latest;
      if (element < a.vector_room) store(prepared_head(a, first_row + first + token, head) + vector * a.vector_room + element, y);
      if (vector >= FIRST_VALUE) continue;
      squares = reduce_lanes<WARP>(squares, Add());
      if (lane_index() == token) own_squares = squares;
    }
    return own_squares;
  }

  DEVICE Factors factors(int row, float squares) const {
    if (vector < FIRST_VALUE) return {{(vector == QUERY ? a.query_scale : 1) / sqrtf(squares + 1e-6f)}};
    const int value = vector - FIRST_VALUE, value_head = head * a.values + value;
    const Half* rates = a.rates + size_t(row) * a.rate_stride + 2 * head * a.values + value;
    const float x = widen(Format(), rates[a.values]) + a.decay_bias[value_head];
    const float softplus = at_least(x, 0) + log1pf(expf(-fabsf(x)));
    return {{expf(a.decay[value_head] * softplus), logistic(widen(Format(), rates[0]))}};
  }

  static DEVICE void run(const DeltaArguments& a) {
    allow_next_kernel();
    const int index = blockIdx.y * warp_count() + warp_index();
    if (index >= a.heads * vectors_of_head(a)) return;
    const DeltaTile tile = a.tiles[blockIdx.x];
    const DeltaSequence* sequence = a.sequences + tile.sequence;
    const Convolution c = {
        a, sequence, index / vectors_of_head(a), index % vectors_of_head(a), sequence->row, tile.first, min(sequence->tokens - tile.first, DELTA_TILE_TOKENS),
    };
    float squares = 0;
    DO_NOT_UNROLL for (int start = 0; start < a.vector_room; start += WARP * WIDTH) squares += c.convolve(start + lane_index() * WIDTH);
    if (lane_index() < c.tokens) {
      const int row = c.first_row + c.first + lane_index();
      store(prepared_head(a, row, c.head) + factors_offset(a, c.vector), c.factors(row, squares));
    }
    if (c.first == 0) c.clear_padding();
  }
};

// A block takes some columns of one value head's matrix, for sequence blockIdx.z. Columns do not depend on each
// other, so they stay in registers from the first token to the last, and each is read and written by its own threads alone.
//
// Lane 2 * group + side has WIDTH columns of every GROUPS-th run of four rows. So two lanes read
// a whole sector of memory. Only the sums with the key are needed at once, and cross the warp by
// shuffles. Those with the query wait in shared memory until the end of a stage.
template <class Limits>
struct Recurrence {
  static constexpr int KEYS = Limits::KEYS, WIDTH = Limits::WIDTH, GROUPS = WARP / 2, ROWS = KEYS / GROUPS;
  static constexpr int WARP_COLUMNS = 2 * WIDTH, STAGE_TOKENS = 8;
  using Columns = Floats<WIDTH>;

  struct Token {
    float query[KEYS], key[KEYS], value[DELTA_WARPS * WARP_COLUMNS];
    Factors of_key, of_value;
  };

  struct Shared {
    Token stages[2 * STAGE_TOKENS];
    // The last group is padding, which spreads tokens over the banks.
    float parts[DELTA_WARPS][STAGE_TOKENS][GROUPS + 1][WARP_COLUMNS];
  };
  static_assert(sizeof(Shared) <= DELTA_SHARED_BYTES);

  const DeltaArguments& a;
  int head, value, block_column, first_row, tokens;
  Columns matrix[ROWS];

  static DEVICE Shared& shared() { return *reinterpret_cast<Shared*>(shared_memory()); }
  static DEVICE int key_row(int i) { return i / 4 * 4 * GROUPS + lane_index() / 2 * 4 + i % 4; }
  static DEVICE int column_in_block() { return warp_index() * WARP_COLUMNS + lane_index() % 2 * WIDTH; }

  template <class Visit>
  DEVICE void each_row(int state, Visit visit) {
    const int column = block_column + column_in_block();
    if (state < 0 || column >= a.value_size) return;
    UNROLL for (int i = 0; i < ROWS; i++) {
      if (key_row(i) < a.key_size) visit(matrix[i], state_element(a.state, state, head, (value * a.key_size + key_row(i)) * a.value_size + column));
    }
  }

  // Starts to copy the stage that begins at a token.
  DEVICE void fetch(int first) const {
    constexpr int FLOATS = sizeof(Token) / sizeof(float), OF_KEY = FLOATS - 2 * DELTA_FACTORS;
    const int count = min(tokens - first, STAGE_TOKENS), own = FIRST_VALUE + value;
    DO_NOT_UNROLL for (int i = 4 * threadIdx.x; i < FLOATS && count > 0; i += 4 * blockDim.x) {
      const int vector = i < 2 * KEYS ? i / KEYS : own, element = i < 2 * KEYS ? i % KEYS : block_column + i - 2 * KEYS;
      // The columns of warps that the block lacks are another block's, which overwrites them.
      const bool live = i >= OF_KEY || (element < a.vector_room && i - 2 * KEYS < warp_count() * WARP_COLUMNS);
      const int offset = i >= OF_KEY ? factors_offset(a, i == OF_KEY ? KEY : own) : live ? vector * a.vector_room + element : 0;
      const float* from = prepared_head(a, first_row + first, head) + offset;
      float* to = shared().stages[first % (2 * STAGE_TOKENS)].query + i;
      DO_NOT_UNROLL for (int t = 0; t < count; t++, to += FLOATS, from += a.heads * a.head_room) copy_async(to, from, live);
    }
    commit_copies();
  }

  static DEVICE void load_rows(float (&own)[ROWS], const float* vector) {
    UNROLL for (int i = 0; i < ROWS; i += 4) {
      const auto four = load<Floats<4>>(vector + key_row(i));
      UNROLL for (int j = 0; j < 4; j++) own[i + j] = four.at[j];
    }
  }

  DEVICE Columns own_rows_times(const float (&vector)[ROWS]) const {
    Columns sums = {};
    UNROLL for (int i = 0; i < ROWS; i++) {
      UNROLL for (int j = 0; j < WIDTH; j++) sums.at[j] = fmaf(matrix[i].at[j], vector[i], sums.at[j]);
    }
    return sums;
  }

  DEVICE void take(unsigned token) {
    const Token& t = shared().stages[token % (2 * STAGE_TOKENS)];
    float key[ROWS], query[ROWS];
    load_rows(key, t.key), load_rows(query, t.query);
    const float key_scale = t.of_key.at[0], decay = t.of_value.at[0], rate = t.of_value.at[1];
    const Columns wanted = load<Columns>(t.value + column_in_block());
    Columns recalled = own_rows_times(key);
    UNROLL for (int mask = 2; mask < WARP; mask *= 2) {
      UNROLL for (int j = 0; j < WIDTH; j++) recalled.at[j] += exchange(recalled.at[j], mask);
    }
    UNROLL for (int j = 0; j < WIDTH; j++) {
      const float change = rate * key_scale * fmaf(-decay * key_scale, recalled.at[j], wanted.at[j]);
      UNROLL for (int i = 0; i < ROWS; i++) matrix[i].at[j] = fmaf(key[i], change, matrix[i].at[j] * decay);
    }
    store(&shared().parts[warp_index()][token % STAGE_TOKENS][lane_index() / 2][lane_index() % 2 * WIDTH], own_rows_times(query));
  }

  DEVICE void write_outputs(int first, int count) const {
    __syncwarp();
    DO_NOT_UNROLL for (unsigned i = lane_index(); i < count * WARP_COLUMNS; i += WARP) {
      const int token = i / WARP_COLUMNS, column = block_column + warp_index() * WARP_COLUMNS + i % WARP_COLUMNS;
      float sum = 0;
      UNROLL for (int group = 0; group < GROUPS; group++) sum += shared().parts[warp_index()][token][group][i % WARP_COLUMNS];
      if (column < a.value_size) prepared_head(a, first_row + first + token, head)[(FIRST_VALUE + value) * a.vector_room + column] = sum;
    }
  }

  static DEVICE void run(const DeltaArguments& a) {
    allow_next_kernel();
    const DeltaSequence* sequence = a.sequences + blockIdx.z;
    Recurrence r = {a, int(blockIdx.y / a.values), int(blockIdx.y % a.values), int(blockIdx.x * warp_count() * WARP_COLUMNS), sequence->row, sequence->tokens, {}};
    const int state = sequence->state;
    r.each_row(state, [](Columns&, float* at) { prefetch_to_l2(at); });
    await_previous_kernel();
    r.fetch(0);
    r.each_row(state, [](Columns& row, float* at) { row = load<Columns>(at); });

    const auto tokens_before = [&](int save) { return save < sequence->save_count ? sequence->saves[save].tokens : r.tokens + 1; };
    int token = 0, save = 0, next_save = tokens_before(0);
    DO_NOT_UNROLL while (token < r.tokens || token == next_save) {
      if (token == next_save) {
        r.each_row(sequence->saves[save].state, [](Columns& row, float* at) { store(at, row); });
        next_save = tokens_before(++save);
        continue;
      }
      const int stage_start = token - token % STAGE_TOKENS, stage_end = min(stage_start + STAGE_TOKENS, r.tokens);
      if (token == stage_start) {
        // The barrier publishes this stage, and frees the last one and its parts.
        await_copies<0>();
        __syncthreads();
        r.fetch(stage_start + STAGE_TOKENS);
      }
      DO_NOT_UNROLL for (const int end = min(stage_end, next_save); token < end; token++) r.take(token);
      if (token == stage_end) r.write_outputs(stage_start, stage_end - stage_start);
    }
  }
};

// A warp takes one value head of row blockIdx.x.
template <class Format, int WIDTH>
DEVICE void gated_norm(const DeltaArguments& a) {
  const int row = blockIdx.x, value_head = blockIdx.y * warp_count() + warp_index(), head = value_head / a.values, value = value_head % a.values;
  const bool idle = head >= a.heads || a.rows[row].padding;
  follow_previous_kernel();
  if (idle) return;
  const float* outputs = prepared_head(a, row, head) + (FIRST_VALUE + value) * a.vector_room;
  const Half* gates = inputs_of_head(a, row, head) + channels_of_head(a) + value * a.value_size;
  const float query_scale = prepared_head(a, row, head)[factors_offset(a, QUERY)];
  float squares = 0;
  DO_NOT_UNROLL for (int i = lane_index() * WIDTH; i < a.value_size; i += WARP * WIDTH) {
    prefetch_to_l2(gates + i);
    const auto x = load<Floats<WIDTH>>(outputs + i);
    UNROLL for (int j = 0; j < WIDTH; j++) squares = fmaf(x.at[j] * query_scale, x.at[j] * query_scale, squares);
  }
  const float scale = query_scale / sqrtf(reduce_lanes<WARP>(squares, Add()) / a.value_size + a.epsilon);
  DO_NOT_UNROLL for (int i = lane_index() * WIDTH; i < a.value_size; i += WARP * WIDTH) {
    const auto x = load<Floats<WIDTH>>(outputs + i), weight = load<Floats<WIDTH>>(a.norm + i), z = load_widened<Format, WIDTH>(gates + i);
    Packed<Half, WIDTH> y;
    UNROLL for (int j = 0; j < WIDTH; j++) y.at[j] = narrow<Format>(x.at[j] * scale * weight.at[j] * times_logistic(z.at[j], z.at[j]));
    store(a.out + size_t(row) * a.out_stride + value_head * a.value_size + i, y);
  }
}

#define DELTA_KERNELS(name, Limits)                                                                                  \
  KERNEL_PAIR(delta_convolve_##name, DeltaArguments, DELTA_WARPS * WARP, 6, Convolution<Format, Limits>::run(a))     \
  KERNEL(delta_recur_##name, DeltaArguments, DELTA_WARPS * WARP, 4) { Recurrence<Limits>::run(a); }                  \
  KERNEL_PAIR(delta_norm_##name, DeltaArguments, DELTA_WARPS * WARP, 12, gated_norm<Format, Limits::WIDTH>(a))

DELTA_KERNELS(usual, Usual)
DELTA_KERNELS(general, General)
