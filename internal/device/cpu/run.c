// Runs a list of operations, each spread over a rank's pool, on all ranks at once.
#include "delta_scratch.h"
#include "latent_layout.h"
#include "layout.h"
#include "pool.h"

struct call {
  const struct kernel *kernel;
  const struct op *op;
  const struct step *step;
};

static void run_items(void *context, int first, int end, int thread) {
  const struct call *call = context;
  char *scratch = call->step->scratch ? call->step->scratch + thread * call->step->scratch_bytes : NULL;
  call->kernel->run(call->op, call->step, first, end, scratch);
}

static void run_rank(const struct ranks *ranks, int rank) {
  const struct rank *own = &ranks->rank[rank];
  const struct job *job = &own->job;
  for (const struct op *op = job->ops; op < job->ops + job->op_count; op++) {
    if (op->kind == OP_BARRIER) {
      baton_barrier_wait(ranks->barrier, own->neighbour);
      continue;
    }
    struct call call = {&ranks->kernels->by_kind[op->kind], op, &job->step};
    baton_pool_run(own->pool, call.kernel->count(op, &job->step), run_items, &call);
  }
  baton_barrier_wait(ranks->barrier, own->neighbour);
}

void baton_run(struct ranks *ranks) {
  baton_barrier_wait(ranks->barrier, NULL);
  run_rank(ranks, 0);
}

void baton_serve_rank(struct ranks *ranks, int rank) {
  for (baton_barrier_wait(ranks->barrier, NULL); !ranks->closing; baton_barrier_wait(ranks->barrier, NULL)) run_rank(ranks, rank);
}

size_t baton_latent_scratch_bytes(struct kv_layer kv) { return plan_latent_scratch(&kv).floats * sizeof(float); }

size_t baton_latent_partial_bytes(struct kv_layer kv) { return partial_floats(&kv) * sizeof(float); }

size_t baton_matrix_bytes(struct matrix m) { return 2 * m.pairs * panel_bytes(&m); }

size_t baton_attention_scratch_bytes(struct op op, int longest) {
  return plan_attention_scratch(&op, longest).bytes;
}

size_t baton_delta_scratch_bytes(struct delta_net layer) { return plan_delta_scratch(&layer).floats * sizeof(float); }
