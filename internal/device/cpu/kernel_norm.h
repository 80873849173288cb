// Scaling rows: by a constant, by gates, by RMSNorm and by LayerNorm.

static TARGET void scale_rows(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  EACH_ROW_OF_GROUPS(row, op, first, end) {
    float *x = buffer_row(&op->out, row);
    for (int i = 0; i < op->out.width; i += LANES) vec_store(x + i, vec_load(x + i) * vec_set(op->scale));
  }
}

static TARGET void gate_rows(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  EACH_ROW_OF_GROUPS(row, op, first, end) {
    float *x = buffer_row(&op->out, row);
    const float *gates = buffer_row(&op->in, row);
    for (int i = 0; i < op->out.width; i += LANES)
      vec_store(x + i, times_sigmoid(vec_load(x + i), op->in.width == 1 ? vec_set(*gates) : vec_load(gates + i)));
  }
}

INLINE float mean(float *x, int width) {
  pad_to_panel(x, width, 0);
  struct parts sum = {0};
  for (int i = 0; i < width; i += PANEL)
    for (int v = 0; v < PANEL_VECS; v++) sum.v[v] += vec_load(x + i + v * LANES);
  return total(&sum) / width;
}

INLINE float mean_square_distance(float *x, int width, float center) {
  pad_to_panel(x, width, center);
  struct parts sum = {0};
  for (int i = 0; i < width; i += PANEL)
    for (int v = 0; v < PANEL_VECS; v++) {
      vec distance = vec_load(x + i + v * LANES) - vec_set(center);
      sum.v[v] = vec_fma(distance, distance, sum.v[v]);
    }
  return total(&sum) / width;
}

static TARGET void norm(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  const int width = op->in.width;
  EACH_ROW_OF_GROUPS(row, op, first, end) {
    float *x = buffer_row(&op->in, row), *out = buffer_row(&op->out, row);
    float center = op->centered ? mean(x, width) : 0;
    float scale = 1 / sqrtf(mean_square_distance(x, width, center) + op->epsilon);
    for (int i = 0; i < width; i += LANES) {
      vec y = (vec_load(x + i) - vec_set(center)) * vec_set(scale);
      if (op->weight) y = y * vec_load(op->weight + i);
      if (op->bias) y = y + vec_load(op->bias + i);
      if (op->add) y = y + vec_load(out + i);
      vec_store(out + i, y);
    }
  }
}

// A head ends where the next begins, so its last panel is padded in a copy.
INLINE float head_mean_square(const float *x, int size) {
  const int whole = size / PANEL * PANEL;
  float last[PANEL] = {0};
  for (int i = whole; i < size; i++) last[i - whole] = x[i];
  struct parts sum = {0};
  for (int i = 0; i < size; i += PANEL)
    for (int v = 0; v < PANEL_VECS; v++) {
      vec element = vec_load((i < whole ? x + i : last) + v * LANES);
      sum.v[v] = vec_fma(element, element, sum.v[v]);
    }
  return total(&sum) / size;
}

static TARGET void norm_heads(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  const int size = op->head_size;
  EACH_ROW_OF_GROUPS(row, op, first, end) {
    for (int head = 0; head < op->heads; head++) {
      float *restrict x = buffer_row(&op->in, row) + op->offset + head * size;
      const float *restrict weight = op->weight + head * size;
      const float scale = 1 / sqrtf(head_mean_square(x, size) + op->epsilon);
      for (int i = 0; i < size; i++) x[i] = x[i] * scale * weight[i];
    }
  }
}
