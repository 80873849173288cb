// Table look-ups. Tables are packed like any matrix, so that a tied head needs
// no second copy.

INLINE float table_entry(const struct matrix *m, struct place place, int i) {
  if (m->code == CODE_NONE) return load_as(m->dtype, place.panel, (size_t)i * PANEL + place.lane);
  return widen_integer(m->code, place.panel, place.lane, i);
}

static TARGET void embed(const struct op *op, const struct step *step, int first, int end, char *scratch) {
  EACH_ROW_OF_GROUPS(row, op, first, end) {
    const struct row *token = &step->rows[row];
    const int index = op->by_position ? op->offset + token->position : token->token;
    const struct source *source = source_of(op, step, index);
    struct matrix shard = op->matrix;
    shard.data = (char *)source->data, shard.outputs = source->count;
    const struct place place = place_of_row(&shard, index - source->first);
    float *out = buffer_row(&op->out, row);
    for (int i = 0; i < op->out.width; i++) {
      float x = table_entry(&op->matrix, place, i);
      out[i] = op->add ? out[i] + x : x;
    }
  }
}
