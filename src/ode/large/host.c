/* Runs a large system's control on the host, with a launch for each operation. The CPU always does,
 * and a GPU does for the stiff method, whose LU is a library's. */
#include "base/counts.h"
#include "base/error.h"
#include "ode/large/large.h"

/* Below this many elements, waking the CPU's threads costs more than an operation on vectors. */
enum { LEAST_SHARED_ELEMENTS = 32768 };

typedef struct large_solver {
  large_job *job;
  large_shape shape;
  large_progress at;

  const ode_evaluation *evaluation;
  channel *channel;
  launch_shape launch;
  void *lu_work;
  sparse_lu sparse;
  double *totals; /* in staging memory */
  bool has_totals;
  ofg_status status; /* after a failure, operations do nothing, and every total is a fatal check */
} large_solver;

static int large_pass_kind(const large_solver *s, int pass) {
  int role = 0;
  while (pass >= s->shape.first_pass[role + 1]) role++;
  return large_function(s->evaluation->plan, role)
      ->passes.passes[pass - s->shape.first_pass[role]]
      .kind;
}

static void large_do(large_solver *s, large_op *op, bool is_stage) {
  (void)is_stage;
  large_job *job = s->job;
  if (op->sums != LARGE_NO_SUMS) op->parity = s->at.sums_parity = 1 - s->at.sums_parity;
  job->op = *op;
  s->has_totals &= op->sums < LARGE_TO_TOTALS && op->kind != LARGE_SEGMENT;
  launch_shape shape = s->launch;
  shape.is_light = (int64_t)s->shape.states * larger(op->end_column - op->first_column, 1) <
                       LEAST_SHARED_ELEMENTS &&
                   !(op->kind == LARGE_PASS && large_pass_kind(s, op->pass) == LARGE_PASS_PRODUCT);
  for (job->is_adding_up = 0;
       job->is_adding_up <= (op->sums != LARGE_NO_SUMS) && s->status == OFG_OK;
       job->is_adding_up++) {
    s->status = channel_launch(s->channel, s->evaluation->variant->kernel, job, shape);
    shape.is_light = true;
  }
}

static double large_total(large_solver *s, int index) {
  if (!s->has_totals && s->status == OFG_OK)
    s->status = channel_fetch_from(s->channel, s->totals, s->job->totals, LARGE_DRIVE_BYTES);
  if (!s->has_totals && s->status == OFG_OK) s->status = channel_finish(s->channel);
  s->has_totals = true;
  return s->status == OFG_OK ? s->totals[index] : -1;
}

#define LARGE_HAS_STIFF_METHOD 1
#include "ode/kernels/large_control.h"
#include "ode/large/stiff.h"

static void large_learn_stiff_cost(large_solver *s) {
  float *cost = &s->job->common.stiff_cost;
  if (*cost > 0 && s->status == OFG_OK)
    s->status = large_stiff_cost(s->evaluation->plan, &s->shape, cost);
}

ofg_status large_drive(const ode_evaluation *e, channel *on, large_job *job, void *lu_work,
                       large_progress *at) {
  void *unused = NULL;
  large_solver s = {job,
                    e->variant->shape,
                    .evaluation = e,
                    .channel = on,
                    .launch = large_launch_shape(e->plan, e->variant, job->blocks),
                    .lu_work = lu_work,
                    .totals = channel_take(on, LARGE_DRIVE_BYTES, &unused)};
  if (s.shape.is_sparse)
    s.sparse = (sparse_lu){e->plan->large.jacobian.lu, e->plan->base.context, lu_work};
  if (job->resumes) s.at = *at;
  large_advance(&s);
  if (s.shape.is_sparse) sparse_release(&s.sparse);
  *at = s.at;
  job->report = s.at.report;
  large_do(&s, &(large_op){LARGE_FINISH}, false);
  return s.status;
}
