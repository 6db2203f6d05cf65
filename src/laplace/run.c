/* Runs an evaluation: the search for the mode, and then what the call asks for. */
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "laplace/laplace.h"

void laplace_deliver(const operand *output, const double *values, int64_t count) {
  if (!output->is_present) return;
  if (!output->is_shared) {
    const ofg_array lists = ofg_rows(values, output->array.size, count);
    array_copy(&output->array, &lists);
    return;
  }
  for (int64_t k = 0; k < output->array.size; k++) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += values[k * count + i];
    array_set(&output->array, 0, k, sum);
  }
}

static ofg_status take_memory(laplace_run *run) {
  device *host = run->plan->host;
  TRY(workspace_reserve_state(run->space, sizeof(laplace_memory)));
  laplace_memory *memory = run->memory = run->space->state;
  memory->host = host;
  if (!memory->queue)
    TRY(host->table->queue_create(host->handle, run->space->settings->threads, &memory->queue));
  double **vectors[] = {&run->at.f,        &run->at.first,      &run->at.w,     &run->trial.f,
                        &run->trial.first, &run->trial.w,       &run->a,        &run->factored,
                        &run->residual,    &run->last_residual, &run->newton_a, &run->newton_f,
                        &run->direction_a, &run->direction_f,   &run->third,    &run->variance,
                        &run->implicit_a,  &run->first_adjoint, &run->spare};
  enum { VECTORS = sizeof vectors / sizeof *vectors };
  const int64_t doubles = VECTORS * run->n + laplace_rows_room(run->plan) + 1;
  TRY(buffer_reserve(host, &memory->vectors, MEMORY_DEVICE, doubles * (int64_t)sizeof(double)));
  double *next = memory->vectors.address;
  for (int i = 0; i < VECTORS; i++, next += run->n) *vectors[i] = next;
  return laplace_stage_rows(run, next);
}

static ofg_status check_inputs(const laplace_arguments *in) {
  TRY(model_check_finite(&in->prior.kernel, 0));
  TRY(gp_check_noise(&in->prior.noise, 0, in->prior.noise.array.count, 0));
  return operand_check_finite(&in->start, 0);
}

/* All that needs the method. */
static ofg_status approximate(laplace_run *run, double *value) {
  const int64_t n = run->n;
  TRY(laplace_borrow(run));
  TRY(run->method->open(run));
  TRY(laplace_find_mode(run));
  TRY(laplace_visit(run, &run->at, run->third));
  TRY(laplace_correct(run));
  double log_determinant = 0;
  TRY(laplace_moments(run, &log_determinant));
  *value = run->at.value - (laplace_dot(run->a, run->at.f, n) + log_determinant) / 2;
  if (!isfinite(*value)) return fail(OFG_REJECT_NOT_FINITE, "the log density is not finite");
  /* The distance does not see an error in `a` that a singular K takes to 0. The last step does. */
  laplace_add_correction(run, run->residual, run->newton_a, run->newton_f);
  laplace_add(run->a, 1, run->newton_a, n);
  laplace_add(run->at.f, 1, run->newton_f, n);
  return run->in->has_gradient ? laplace_differentiate(run) : OFG_OK;
}

static ofg_status evaluate(laplace_run *run) {
  const laplace_arguments *in = run->in;
  TRY(check_inputs(in));
  TRY(take_memory(run));
  double value = 0;
  TRY(laplace_give_back(run, approximate(run, &value)));
  if (in->form == LAPLACE_PREDICT) TRY(laplace_predict(run));
  const operand *outputs[] = {&in->value, &in->mode, &in->variance, &in->precision,
                              &in->first_adjoint};
  const double *results[] = {&value, run->at.f, run->variance, run->at.w, run->first_adjoint};
  for (size_t i = 0; i < sizeof results / sizeof *results; i++) {
    laplace_deliver(outputs[i], results[i], 1);
    TRY(operand_check_delivered(outputs[i]));
  }
  if (in->steps.is_present) array_set(&in->steps.array, 0, 0, (double)run->steps);
  return OFG_OK;
}

static ofg_status evaluate_by(const laplace_method *method, const laplace_arguments *in,
                              workspace *space, bool *needs_dense) {
  laplace_run run;
  memset(&run, 0, sizeof run); /* a graph is found by the bytes of its jobs, padding included */
  run.in = in;
  run.plan = in->plan;
  run.method = method;
  run.space = space;
  run.n = in->plan->n;
  const ofg_status status = evaluate(&run);
  *needs_dense = run.prior.needs_dense;
  return status;
}

ofg_status laplace_evaluate(const laplace_arguments *in, workspace *space) {
  bool needs_dense = false;
  ofg_status status = evaluate_by(in->plan->method, in, space, &needs_dense);
  if (needs_dense && ofg_is_reject(status)) {
    status = evaluate_by(&laplace_dense_method, in, space, &needs_dense);
    /* Where that does not fit, the first method's reject stands. */
    if (status == OFG_ERROR_MEMORY) status = evaluate_by(in->plan->method, in, space, &needs_dense);
  }
  if (in->status.is_present) array_set(&in->status.array, 0, 0, status);
  return status;
}
