/* Runs a large system's control on the host, with a launch for each operation. The CPU always does,
 * and a GPU does for the stiff method, whose LU is a library's or the host's, and for an adjoint.
 */
#include "base/counts.h"
#include "base/error.h"
#include "cpu/pool.h"
#include "ode/kernels/ode_refinement.h"
#include "ode/large/large.h"
#include "ode/large/tape.h"
#include "runtime/interrupt.h"

/* Below this many elements, waking the CPU's threads costs more than an operation on vectors. */
enum { LEAST_SHARED_ELEMENTS = 32768 };

/* An adjoint's piece takes about as long as so many. */
enum { PIECE_ELEMENTS = 8 };

typedef struct large_solver {
  large_job *job;
  large_shape shape;
  large_progress at;

  const ode_evaluation *evaluation;
  channel *channel;
  launch_shape launch;
  const large_host_memory *memory;
  sparse_lu sparse[2]; /* of the matrix, and of its transpose */
  bool is_transposed;  /* the last to be factored */
  large_tape *tape;    /* these five for an adjoint */
  double time_adjoints[2];
  ode_refinement refinement;
  float reach;
  bool was_solved; /* the state, in some run */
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

static int64_t count_elements(const large_solver *s, const large_op *op) {
  if (op->kind == LARGE_MULTIPLY_TRANSPOSED ||
      (op->kind == LARGE_PASS && large_pass_kind(s, op->pass) == LARGE_PASS_PRODUCT))
    return INT64_MAX;
  if (large_is_solo(op->kind)) return 1;
  if (op->kind == LARGE_PULL_STENCILS) return PIECE_ELEMENTS * (int64_t)s->shape.states;
  if (op->kind == LARGE_PULL) return PIECE_ELEMENTS * (int64_t)s->job->pull.reads.piece_count;
  return (int64_t)s->shape.states * larger(op->end_column - op->first_column, 1);
}

static ofg_status launch(const large_solver *s, launch_shape shape) {
  backend_kernel *kernel = s->evaluation->variant->kernel;
  if (s->channel) return channel_launch(s->channel, kernel, s->job, shape);
  for (int64_t block = 0; block < shape.blocks; block++) ((block_function *)kernel)(s->job, block);
  return interrupt_status();
}

static void large_do(large_solver *s, large_op *op, bool is_stage) {
  (void)is_stage;
  large_job *job = s->job;
  if (op->sums != LARGE_NO_SUMS) op->parity = s->at.sums_parity = 1 - s->at.sums_parity;
  job->op = *op;
  s->has_totals &= op->sums < LARGE_TO_TOTALS && !large_is_solo(op->kind);
  launch_shape shape = s->launch;
  shape.is_light = count_elements(s, op) < LEAST_SHARED_ELEMENTS;
  for (job->is_adding_up = 0;
       job->is_adding_up <= (op->sums != LARGE_NO_SUMS) && s->status == OFG_OK;
       job->is_adding_up++) {
    s->status = launch(s, shape);
    shape.is_light = true;
  }
}

static double large_total(large_solver *s, int index) {
  double *totals = s->memory->totals;
  const bool fetches = s->channel && !s->has_totals;
  if (fetches && s->status == OFG_OK)
    s->status = channel_fetch_from(s->channel, totals, s->job->totals, LARGE_DRIVE_BYTES);
  if (fetches && s->status == OFG_OK) s->status = channel_finish(s->channel);
  s->has_totals = true;
  return s->status == OFG_OK ? totals[index] : -1;
}

#define LARGE_IS_ON_HOST 1
#include "ode/kernels/large_control.h"
#include "ode/large/stiff.h"

#include "ode/large/adjoint.h"

static void large_learn_stiff_cost(large_solver *s) {
  float *cost = &s->job->common.stiff_cost;
  if (*cost > 0 && s->status == OFG_OK)
    s->status = large_stiff_cost(s->evaluation->plan, &s->shape, cost);
}

ofg_status large_drive(const ode_evaluation *e, channel *on, large_job *job,
                       large_host_memory *memory, large_progress *at) {
  if (on) TRY(large_reserve_factors(e, on->space, memory));
  const large_jacobian *jacobian = &e->plan->large.jacobian;
  large_tape tape;
  large_solver s = {job,
                    e->variant->shape,
                    .evaluation = e,
                    .channel = on,
                    .launch = large_launch_shape(e->plan, e->variant, job->blocks),
                    .memory = memory,
                    .tape = &tape};
  const int matrices = s.shape.is_sparse ? 1 + s.shape.reverses : 0;
  for (int k = 0; k < matrices; k++)
    s.sparse[k] = (sparse_lu){k ? jacobian->transposed_lu : jacobian->lu, e->plan->base.context,
                              memory->lu_work[k]};
  if (job->resumes) s.at = *at;
  (s.shape.reverses ? large_solve_and_reverse : large_advance)(&s);
  for (int k = 0; k < matrices; k++) sparse_release(&s.sparse[k]);
  *at = s.at;
  job->report = s.at.report;
  const bool has_lost_adjoint =
      s.was_solved && job->report.outcome != ODE_DONE && job->report.outcome != ODE_PROVED_STIFF;
  large_do(&s, &(large_op){LARGE_FINISH, .other = has_lost_adjoint}, false);
  return s.status;
}
