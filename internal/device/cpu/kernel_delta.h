// Gated DeltaNet. An item is one key head of one sequence. It reads each part of its state
// before it saves that part, so a save may overwrite the state that the step began with.

static int count_recur(const struct op *op, const struct step *step) { return step->recurrence_count * op->delta.heads; }

struct delta_item {
  const struct op *op;
  const struct recurrence *sequence;
  const struct step *step;
  int head, channels;
  struct delta_scratch plan;
  float *scratch;
  // The matrices go straight from the state to its one save. Otherwise they are copied to scratch memory.
  bool in_cache;
};

// True of plain decode, where copies would take longer than the token's arithmetic.
INLINE bool works_in_cache(const struct delta_net *d, const struct recurrence *s) {
  const bool tiles_are_whole = d->value_size % STATE_TILE == 0 && 1 << d->piece_shift >= STATE_TILE;
  return tiles_are_whole && s->resumes && s->rows == 1 && s->save_count == 1 && s->saves[0].rows == 1;
}

// A token's inputs, where the sequence's first row is token 0. Earlier tokens have only their channels.
INLINE float *delta_inputs(const struct delta_item *item, int token) {
  const struct delta_net *d = &item->op->delta;
  if (token < 0) return item->scratch + item->plan.tail + (d->taps - 1 + token) * item->channels;
  return buffer_row(&item->op->in, item->sequence->first_row + token) + item->head * (item->channels + d->values * d->value_size);
}

INLINE void load_state(const struct delta_item *item) {
  const struct delta_net *d = &item->op->delta;
  // The columns that pad a tile must not keep numbers that are slow to compute with.
  if (!item->sequence->resumes || d->value_size % STATE_TILE != 0) memset(item->scratch, 0, item->plan.convolved * sizeof(float));
  if (!item->sequence->resumes) return;
  const struct head_state state = head_state(d, item->step, item->sequence->state, item->head);
  if (!item->in_cache) move_matrices(FROM_CACHE, d, state, item->scratch + item->plan.matrices, item->plan.columns);
  move_run(FROM_CACHE, state, d->values * d->key_size * d->value_size, item->scratch + item->plan.tail, (d->taps - 1) * item->channels);
}

INLINE void save_state(const struct delta_item *item, const struct state_save *save) {
  const struct delta_net *d = &item->op->delta;
  const struct head_state state = head_state(d, item->step, save->blocks, item->head);
  if (!item->in_cache) move_matrices(TO_CACHE, d, state, item->scratch + item->plan.matrices, item->plan.columns);
  int index = d->values * d->key_size * d->value_size;
  for (int token = save->rows - (d->taps - 1); token < save->rows; token++, index += item->channels)
    move_run(TO_CACHE, state, index, delta_inputs(item, token), item->channels);
  clear_padding(state, index);
}

INLINE void scale_to_length(float *x, int size, float length) {
  const float scale = length / sqrtf(head_mean_square(x, size) * size + 1e-6f);
  for (int i = 0; i < size; i++) x[i] *= scale;
}

// Computes a token's query, key and values.
INLINE void convolve(const struct delta_item *item, int token, float *out) {
  const struct delta_net *d = &item->op->delta;
  const int channels = item->channels, taps = d->taps;
  const float *weights = d->convolution + item->head * taps * channels, *inputs[MAX_DELTA_TAPS];
  for (int tap = 0; tap < taps; tap++) inputs[tap] = delta_inputs(item, token - (taps - 1) + tap);
  // A head's inputs are a short part of each row, which the processor does not prefetch by itself.
  enum { TOKENS_AHEAD = 4 };
  const float *later = delta_inputs(item, min_int(token + TOKENS_AHEAD, item->sequence->rows - 1));
  for (int i = 0; i < channels; i += LANES) {
    __builtin_prefetch(later + i);
    if (i < d->values * d->value_size) __builtin_prefetch(later + channels + i, 0, 2);
    vec sum = vec_set(0);
    for (int tap = 0; tap < taps; tap++) sum = vec_fma(vec_load(weights + tap * channels + i), vec_load(inputs[tap] + i), sum);
    vec_store(out + i, times_sigmoid(sum, sum));
  }
  scale_to_length(out, d->key_size, 1 / sqrtf(d->key_size));
  scale_to_length(out + d->key_size, d->key_size, 1);
}

// What a value head does with each token of a run: the factor on its matrix, and the strength of its update.
struct delta_rates {
  float decay[DELTA_RUN], strength[DELTA_RUN];
};

INLINE struct delta_rates compute_rates(const struct delta_item *item, int value, int first, int tokens) {
  const struct delta_net *d = &item->op->delta;
  const int index = item->head * d->values + value;
  struct delta_rates rates = {0};
  for (int t = 0; t < tokens; t++) {
    const float *row = buffer_row(&d->rates, item->sequence->first_row + first + t) + item->head * 2 * d->values;
    rates.strength[t] = row[value];
    rates.decay[t] = row[d->values + value] + d->decay_bias[index];
  }
  for (int t = 0; t < tokens; t += LANES) {
    vec_store(rates.strength + t, times_sigmoid(vec_set(1), vec_load(rates.strength + t)));
    vec_store(rates.decay + t, vec_exp(vec_set(d->decay[index]) * softplus(vec_load(rates.decay + t))));
  }
  return rates;
}

// Takes one tile of a matrix S through a run of tokens. The pass that updates S for a token also
// computes Sᵀ k for the next. That is the same chain as the one that starts a run, so it
// does not matter where runs are cut.
INLINE void advance_tile(const struct delta_item *item, struct state_tile tile, const float *values, float *results, const struct delta_rates *rates, int tokens) {
  // Where keys or values are zero, S would decay into subnormals and stay there. This is added to keep
  // it above them. Even summed over the longest context it is far too small to show beside the norm's epsilon.
  const vec floor = vec_set(0x1p-60f);
  enum { ROWS_AHEAD = 16 };
  const int keys = item->op->delta.key_size, stride = item->plan.channel_stride;
  const float *query = item->scratch + item->plan.convolved;
  vec recalled[STATE_VECS] = {0};
  for (int i = 0; i < keys; i++) {
    if (tile.in_cache) prefetch_tile_row(tile.from, tile.index + (i + ROWS_AHEAD) * tile.stride);
    const float *from = tile_row(&tile, FROM_CACHE, i);
    UNROLLED for (int v = 0; v < STATE_VECS; v++) recalled[v] = vec_fma(vec_set(query[keys + i]), vec_load(from + v * LANES), recalled[v]);
  }

  for (int t = 0; t < tokens; t++, query += stride, values += stride, results += item->plan.columns) {
    const float *key = query + keys, *next_key = t + 1 < tokens ? key + stride : key;
    const vec decay = vec_set(rates->decay[t]);
    vec update[STATE_VECS], result[STATE_VECS];
    UNROLLED for (int v = 0; v < STATE_VECS; v++) {
      update[v] = vec_fma(-decay, recalled[v], vec_load(values + v * LANES)) * vec_set(rates->strength[t]);
      result[v] = recalled[v] = vec_set(0);
    }
    for (int i = 0; i < keys; i++) {
      const vec k = vec_set(key[i]), q = vec_set(query[i]), next = vec_set(next_key[i]);
      if (tile.in_cache) prefetch_tile_row(tile.from, tile.next + i * tile.stride);
      const float *from = tile_row(&tile, FROM_CACHE, i);
      float *to = tile_row(&tile, TO_CACHE, i);
      UNROLLED for (int v = 0; v < STATE_VECS; v++) {
        const vec s = vec_fma(vec_load(from + v * LANES), decay, vec_fma(k, update[v], floor));
        vec_store(to + v * LANES, s);
        result[v] = vec_fma(q, s, result[v]);
        recalled[v] = vec_fma(next, s, recalled[v]);
      }
    }
    UNROLLED for (int v = 0; v < STATE_VECS; v++) vec_store(results + v * LANES, result[v]);
  }
}

// Norms and gates a value head's result. The next head's outputs follow at once, so nothing may overhang.
INLINE void write_output(const struct delta_item *item, int value, int token, float *result) {
  const struct op *op = item->op;
  const int size = op->delta.value_size;
  const float *gates = delta_inputs(item, token) + item->channels + value * size;
  const vec scale = vec_set(1 / sqrtf(head_mean_square(result, size) + op->epsilon));
  for (int i = 0; i < size; i += LANES) {
    const vec gate = vec_load(gates + i);
    vec_store(result + i, vec_load(result + i) * scale * vec_load(op->weight + i) * times_sigmoid(gate, gate));
  }
  memcpy(buffer_row(&op->out, item->sequence->first_row + token) + (item->head * op->delta.values + value) * size, result, size * sizeof(float));
}

INLINE void advance(const struct delta_item *item, int first, int tokens) {
  const struct delta_net *d = &item->op->delta;
  const struct delta_scratch *plan = &item->plan;
  float *convolved = item->scratch + plan->convolved, *results = item->scratch + plan->results;
  for (int t = 0; t < tokens; t++) convolve(item, first + t, convolved + t * plan->channel_stride);
  for (int value = 0; value < d->values; value++) {
    const struct delta_rates rates = compute_rates(item, value, first, tokens);
    const float *values = convolved + 2 * d->key_size + value * d->value_size;
    for (int column = 0; column < d->value_size; column += STATE_TILE) {
      if (item->in_cache) {
        const int matrix = d->key_size * d->value_size, index = value * matrix + column;
        const struct state_tile tile = {
            .in_cache = true,
            .from = head_state(d, item->step, item->sequence->state, item->head),
            .to = head_state(d, item->step, item->sequence->saves[0].blocks, item->head),
            .index = index,
            .next = column + STATE_TILE < d->value_size ? index + STATE_TILE : (value + 1) * matrix,
            .stride = d->value_size,
        };
        advance_tile(item, tile, values + column, results + column, &rates, 1);
      } else {
        const struct state_tile tile = {.own = item->scratch + plan->matrices + (value * plan->columns + column) * d->key_size};
        advance_tile(item, tile, values + column, results + column, &rates, tokens);
      }
    }
    for (int t = 0; t < tokens; t++) write_output(item, value, first + t, results + t * plan->columns);
  }
}

static TARGET void recur(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  const struct delta_net *d = &op->delta;
  for (int index = first; index < end; index++) {
    const struct recurrence *sequence = &step->recurrences[index / d->heads];
    const struct delta_item item = {
        op, sequence, step, index % d->heads, delta_channels(d), plan_delta_scratch(d), (float *)scratch, works_in_cache(d, sequence),
    };
    load_state(&item);
    int done = 0;
    for (int save = 0; save <= sequence->save_count; save++) {
      const bool saves = save < sequence->save_count;
      const int stop = saves ? sequence->saves[save].rows : sequence->rows;
      for (int tokens; done < stop; done += tokens) {
        tokens = min_int(stop - done, DELTA_RUN);
        advance(&item, done, tokens);
      }
      if (saves) save_state(&item, &sequence->saves[save]);
    }
  }
}
