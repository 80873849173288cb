// What several kernels share: items, sums and elementary functions.

// Kernels that do little for each row take several rows as one item.
enum { ROW_GROUP = 16 };

static int count_row_groups(const struct op *op, const struct step *step) {
  return divide_up(op->rows, ROW_GROUP);
}

#define EACH_ROW_OF_GROUPS(row, op, first, end) \
  for (int row = (first) * ROW_GROUP; row < min_int((end) * ROW_GROUP, (op)->rows); row++)

// A sum in progress: element i of the input goes to part i % PANEL.
struct parts {
  vec v[PANEL_VECS];
};

INLINE float total(const struct parts *parts) {
  float x[PANEL];
  for (int v = 0; v < PANEL_VECS; v++) vec_store(x + v * LANES, parts->v[v]);
  for (int half = PANEL / 2; half > 0; half /= 2)
    for (int i = 0; i < half; i++) x[i] += x[i + half];
  return x[0];
}

// Fills x from length up to a whole panel with a value that changes no sum.
INLINE void pad_to_panel(float *x, int length, float neutral) {
  for (int i = length; i % PANEL != 0; i++) x[i] = neutral;
}

// e^x within 3e-7. x is first limited to ±60, which its callers cannot tell
// from infinity, and which keeps slow subnormals out of their products.
INLINE vec vec_exp(vec x) {
  x = vec_min(vec_set(60), vec_max(vec_set(-60), x));
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds to an integer, in the low bits.
  const vec rounder = vec_set(0x1.8p23f + 127);
  vec biased = vec_fma(x, vec_set(1.44269504f), rounder), n = biased - rounder;
  vec r = vec_fma(n, vec_set(-0.693359375f), x); // ln 2 in two parts
  r = vec_fma(n, vec_set(2.12194440e-4f), r);

  vec series = vec_fma(r, vec_set(1.0f / 720), vec_set(1.0f / 120));
  series = vec_fma(series, r, vec_set(1.0f / 24));
  series = vec_fma(series, r, vec_set(1.0f / 6));
  series = vec_fma(series, r, vec_set(1.0f / 2));
  series = vec_fma(series, r, vec_set(1));
  series = vec_fma(series, r, vec_set(1));
  return series * vec_low_bits_to_exponent(biased);
}

INLINE float largest(const float *x, int length) {
  vec best[PANEL_VECS];
  for (int v = 0; v < PANEL_VECS; v++) best[v] = vec_set(-INFINITY);
  for (int i = 0; i < length; i += PANEL)
    for (int v = 0; v < PANEL_VECS; v++) best[v] = vec_max(vec_load(x + i + v * LANES), best[v]);
  float parts[PANEL], result = -INFINITY;
  for (int v = 0; v < PANEL_VECS; v++) vec_store(parts + v * LANES, best[v]);
  for (int i = 0; i < PANEL; i++) result = parts[i] > result ? parts[i] : result;
  return result;
}

// Softmax but for the division: replaces scores by weights, and returns their sum.
// A sink is one more score, which counts only in that sum, or else -INFINITY.
INLINE float exponentiate(float *scores, int length, float sink) {
  pad_to_panel(scores, length, -INFINITY);
  const vec peak = vec_max(vec_set(sink), vec_set(largest(scores, length)));
  struct parts sum = {0};
  for (int i = 0; i < length; i += PANEL)
    for (int v = 0; v < PANEL_VECS; v++) {
      vec weight = vec_exp(vec_load(scores + i + v * LANES) - peak);
      vec_store(scores + i + v * LANES, weight);
      sum.v[v] += weight;
    }
  if (sink == -INFINITY) return total(&sum);
  float of_sink[LANES];
  vec_store(of_sink, vec_exp(vec_set(sink) - peak));
  return total(&sum) + of_sink[0];
}

// x * sigmoid(y)
INLINE vec times_sigmoid(vec x, vec y) { return x / (vec_set(1) + vec_exp(-y)); }

// ln(1 + e^x), as max(x, 0) + 2 atanh(e / (2 + e)) with e = e^-|x|. That argument is at most 1/3.
INLINE vec softplus(vec x) {
  const vec e = vec_exp(vec_min(x, -x)), z = e / (vec_set(2) + e), square = vec_max(z * z, vec_set(0x1p-60f));
  vec series = vec_set(2.0f / 15);
  for (int power = 13; power > 0; power -= 2) series = vec_fma(series, square, vec_set(2.0f / power));
  return vec_fma(series, z, vec_max(vec_set(0), x));
}

// limit * tanh(x / limit)
INLINE vec soft_cap(vec x, float limit) {
  return vec_set(limit) - vec_set(2 * limit) / (vec_set(1) + vec_exp(x * vec_set(2 / limit)));
}

INLINE vec activate(enum activation activation, float limit, vec x) {
  switch (activation) {
  case ACTIVATION_RELU: return vec_max(vec_set(0), x);
  case ACTIVATION_SILU: return times_sigmoid(x, x);
  case ACTIVATION_GELU_TANH: {
    // (1 + tanh(y)) / 2 = sigmoid(2y), with y = sqrt(2/pi) (x + 0.044715 x^3).
    const float k = 1.59576912f;
    return times_sigmoid(x, x * vec_fma(x * x, vec_set(k * 0.044715f), vec_set(k)));
  }
  case ACTIVATION_SOFT_CAP: return soft_cap(x, limit);
  case ACTIVATION_CLAMPED_SWIGLU:
    x = vec_min(vec_set(limit), x);
    return times_sigmoid(x, x * vec_set(1.702f));
  default: return x;
  }
}
