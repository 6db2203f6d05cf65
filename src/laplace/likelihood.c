/* Evaluates the likelihood on the host: by its rows' kernels, or by the caller's callback. */
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "laplace/laplace.h"
#include "runtime/code.h"

/* Below this many rows, waking other threads costs more than it saves. */
enum { LIGHT_ROWS = 20000 };

/* The mean, and the lists of laplace_rows_job but for the gradient's. */
enum { ROW_LISTS = 9 };

static int64_t parameter_elements(const laplace_plan *plan) {
  return model_parameter_elements(&plan->model, plan->model.count);
}

static int64_t point_of(const laplace_plan *plan, int64_t row) {
  return plan->index ? plan->index[row] - 1 : row;
}

int64_t laplace_rows_room(const laplace_plan *plan) {
  const int64_t elements = parameter_elements(plan);
  return plan->graph ? plan->rows * (ROW_LISTS + 1 + 2 * elements) + elements : 0;
}

static ofg_status check_outcome(const laplace_plan *plan, int64_t row, double y) {
  if (!plan->has_counts)
    return isfinite(y) ? OFG_OK
                       : fail(OFG_REJECT_NOT_FINITE, "y[%lld] is %g, but must be finite",
                              (long long)row + 1, y);
  const double least = plan->family ? 0 : -INT32_MAX;
  double most = plan->family ? plan->family->most_count : INT32_MAX;
  if (plan->trials) {
    const int32_t *trials = plan->trials->values.data;
    most = trials[data_elements(plan->trials) == 1 ? 0 : row];
  }
  if (y >= least && y <= most && y == (int32_t)y) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT,
              "y[%lld] is %.15g, but must be a whole number from %.0f to %s%.0f",
              (long long)row + 1, y, least, plan->trials ? "its trials, " : "", most);
}

/* Copies an input, item after item, and rejects if it is not finite. */
static ofg_status stage(const operand *input, double *to) {
  const ofg_array staged = ofg_items(to, input->array.size, input->array.count);
  array_copy(&staged, &input->array);
  int64_t row = 0;
  int64_t element = 0;
  if (!array_find_not_finite(&staged, &row, &element)) return OFG_OK;
  const ofg_status status = operand_check_finite(input, row);
  if (staged.count == 1) return status;
  return fail(status, "observation %lld: %s", (long long)row + 1, ofg_last_error());
}

ofg_status laplace_stage_rows(laplace_run *run, double *room) {
  const laplace_plan *plan = run->plan;
  const laplace_arguments *in = run->in;
  if (!plan->graph) return OFG_OK;
  laplace_rows_job *job = &run->rows;
  const int64_t rows = job->rows = plan->rows;
  double **lists[ROW_LISTS] = {&run->mean,          &job->y,      &job->eta,   &job->value,
                               &job->first,         &job->second, &job->third, &job->first_adjoint,
                               &job->second_adjoint};
  for (int i = 0; i < ROW_LISTS; i++, room += rows) *lists[i] = room;
  job->gradient = room;
  room += rows * (1 + parameter_elements(plan));

  const ofg_array y = ofg_vector(job->y, rows);
  array_copy(&y, &in->y.array);
  for (int64_t row = 0; row < rows; row++) TRY(check_outcome(plan, row, job->y[row]));
  double shared = 0;
  if (in->mean.is_present) TRY(stage(&in->mean, in->mean.is_shared ? &shared : run->mean));
  if (!in->mean.is_present || in->mean.is_shared)
    for (int64_t row = 0; row < rows; row++) run->mean[row] = shared;
  for (int i = 0; i < plan->model.count; i++) {
    const operand *input = &in->likelihood.inputs[i];
    job->views[i] = (view){plan->model.arguments[i].address};
    if (!input->is_present) continue;
    TRY(stage(input, room));
    job->views[i] = (view){room, 1, input->is_shared ? 0 : input->array.size};
    room += input->array.size * input->array.count;
  }
  return OFG_OK;
}

static ofg_status launch(laplace_run *run, laplace_row_kernel which) {
  static const char *const names[] = {"laplace_slopes", "laplace_terms", "laplace_pullback",
                                      "laplace_diagnose"};
  laplace_plan *plan = run->plan;
  backend_kernel *kernel = plan->row_kernels[which];
  if (!kernel) {
    TRY(code_kernel(plan->host, &plan->base.settings, "laplace/kernels/laplace_rows.h",
                    text_string(&plan->code), names[which], &kernel));
    plan->row_kernels[which] = kernel;
  }
  const launch_shape shape = {which == LAPLACE_DIAGNOSE ? 1
                                                        : divide_up(plan->rows, LAPLACE_BLOCK_ROWS),
                              .is_light = plan->rows < LIGHT_ROWS};
  return plan->host->table->launch(run->memory->queue, kernel, &run->rows, &shape);
}

static ofg_status explain_row(laplace_run *run) {
  laplace_rows_job *job = &run->rows;
  laplace_report report = {0};
  while (report.row < job->rows && isfinite(job->first[report.row] + job->second[report.row]))
    report.row++;
  if (report.row == job->rows)
    return fail(OFG_REJECT_NOT_FINITE, "the log likelihood's derivatives overflow in their sum");
  job->report = &report;
  ofg_status status = launch(run, LAPLACE_DIAGNOSE);
  job->report = NULL;
  TRY(status);
  if (report.check)
    status = lang_report_check(run->plan->graph, report.check < 0 ? -report.check : report.check,
                               report.culprit);
  else
    status = fail(OFG_REJECT_NOT_FINITE, "at eta = %g, %s is not finite", job->eta[report.row],
                  isfinite(report.culprit) ? "a derivative of the log likelihood"
                                           : "the log likelihood");
  return fail(status, "observation %lld: %s", (long long)report.row + 1, ofg_last_error());
}

/* Sets each point's element to `sign` times the sum of its rows'. */
static void gather(const laplace_plan *plan, const double *rows, double sign, double *points) {
  if (!plan->index) {
    for (int64_t i = 0; i < plan->n; i++) points[i] = sign * rows[i];
    return;
  }
  memset(points, 0, (size_t)plan->n * sizeof *points);
  for (int64_t row = 0; row < plan->rows; row++) points[point_of(plan, row)] += sign * rows[row];
}

static bool has_finite_slopes(const laplace_site *site, int64_t n) {
  return numbers_are_finite(site->first, n) && numbers_are_finite(site->w, n);
}

static ofg_status visit_rows(laplace_run *run, laplace_site *site, double *third) {
  const laplace_plan *plan = run->plan;
  const laplace_rows_job *job = &run->rows;
  for (int64_t row = 0; row < plan->rows; row++)
    job->eta[row] = run->mean[row] + site->f[point_of(plan, row)];
  /* The families are log-concave, so slopes alone guide their search. */
  const bool has_values = third || !plan->family;
  TRY(launch(run, has_values ? LAPLACE_TERMS : LAPLACE_SLOPES));
  gather(plan, job->first, 1, site->first);
  gather(plan, job->second, -1, site->w);
  if (third) gather(plan, job->third, 1, third);
  site->value = 0;
  for (int64_t row = 0; has_values && row < plan->rows; row++) site->value += job->value[row];
  return has_finite_slopes(site, plan->n) ? OFG_OK : explain_row(run);
}

ofg_status laplace_visit(laplace_run *run, laplace_site *site, double *third) {
  if (run->plan->graph) return visit_rows(run, site, third);
  const ofg_laplace_call *call = &run->in->call;
  TRY(call->callback(call->user, site->f, &site->value, site->first, site->w,
                     run->in->has_gradient ? third : NULL));
  for (int64_t i = 0; i < run->n; i++) site->w[i] = -site->w[i];
  if (isfinite(site->value) && has_finite_slopes(site, run->n)) return OFG_OK;
  return fail(OFG_REJECT_NOT_FINITE, "the log likelihood or one of its derivatives is not finite");
}

/* The lists of an argument's gradient. */
static const double *gradient_of(const laplace_run *run, int argument) {
  return run->rows.gradient + (1 + run->plan->model.arguments[argument].offset) * run->plan->rows;
}

static ofg_status check_gradient(const operand *output, const double *lists, int64_t rows) {
  if (!output->is_present || numbers_are_finite(lists, output->array.size * rows)) return OFG_OK;
  return fail(OFG_REJECT_NOT_FINITE, "%s is not finite", output->label);
}

ofg_status laplace_pull_back_rows(laplace_run *run) {
  const laplace_plan *plan = run->plan;
  const laplace_arguments *in = run->in;
  bool is_wanted = in->d_mean.is_present;
  for (int i = 0; i < plan->model.count; i++) is_wanted |= in->likelihood.derivatives[i].is_present;
  if (!is_wanted) return OFG_OK;
  for (int64_t row = 0; row < plan->rows; row++) {
    run->rows.first_adjoint[row] = run->first_adjoint[point_of(plan, row)];
    run->rows.second_adjoint[row] = run->variance[point_of(plan, row)] / 2;
  }
  TRY(launch(run, LAPLACE_PULLBACK));
  for (int i = 0; i < plan->model.count; i++)
    TRY(check_gradient(&in->likelihood.derivatives[i], gradient_of(run, i), plan->rows));
  return check_gradient(&in->d_mean, run->rows.gradient, plan->rows);
}

ofg_status laplace_deliver_rows(const laplace_run *run) {
  const laplace_arguments *in = run->in;
  laplace_deliver(&in->d_mean, run->rows.gradient, run->plan->rows);
  for (int i = 0; i < run->plan->model.count; i++) {
    laplace_deliver(&in->likelihood.derivatives[i], gradient_of(run, i), run->plan->rows);
    TRY(operand_check_delivered(&in->likelihood.derivatives[i]));
  }
  return operand_check_delivered(&in->d_mean);
}
