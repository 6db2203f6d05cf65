/* The Laplace approximation on the state-space method.
 *
 * With D = W⁻¹, a solve is the smoother's answer to the observations D r with the noise D. The
 * prior's own noise N joins D there, since the smoother's process has none. */
#include <math.h>
#include <string.h>

#include "base/counts.h"
#include "base/error.h"
#include "gp/series/series.h"
#include "laplace/laplace.h"

static const series_task SMOOTHING = {GP_MARGINAL, 1, .is_smoothing = true};

/* Two columns, whose weights x and y give the gradient for the adjoint (x xᵀ - y yᵀ - G) / 2, where
 * G = (K + D)⁻¹. */
static series_task contrast_task(const laplace_run *run) {
  return (series_task){GP_MARGINAL, 2, .is_contrast = true,
                       .has_point_slopes = run->in->prior.d_noise.is_present};
}

static view vector_view(const laplace_run *run, double *staged) {
  return (view){laplace_on_device(run, staged), 1, run->n};
}

static ofg_status open_method(laplace_run *run) {
  gp_evaluation *e = &run->prior.gp;
  const series_task contrast = contrast_task(run);
  const int64_t doubles = e->in->has_gradient ? series_room(e->plan, &contrast) : 0;
  TRY(laplace_reserve(run, 0, larger(doubles, series_room(e->plan, &SMOOTHING))));
  laplace_hold(run);
  model_pack(&e->plan->model, &e->in->kernel, e->channel, 0, 1, e->job.views);
  TRY(channel_send(e->channel, 0, e->channel->used));
  laplace_take_vectors(run);
  e->job.noise = (view){laplace_on_device(run, run->prior.noise), 1, 1};
  e->job.noise_per_point = true;
  e->job.in = vector_view(run, run->prior.in);
  e->job.out_scale = 1;
  laplace_spread_noise(run, run->spare);
  return OFG_OK;
}

static double factor_cost(const laplace_run *run) {
  (void)run;
  return 0;
}

static ofg_status factor(laplace_run *run) {
  const double *own = run->spare;
  for (int64_t i = 0; i < run->n; i++) run->prior.noise[i] = own[i] + 1 / run->factored[i];
  laplace_hold(run);
  return laplace_send(run, run->prior.noise, 1);
}

/* Runs a task on prior.in, for the outputs that the job has. */
static ofg_status perform(laplace_run *run, const series_task *task, gp_job *job) {
  gp_evaluation *e = &run->prior.gp;
  e->plan->base.context->counters.factorisations++;
  laplace_hold(run);
  TRY(laplace_send(run, run->prior.in, (int)task->columns));
  TRY(series_enqueue(e->plan, e->channel, task, e->space->scratch.address, job));
  return laplace_wait_for_report(run);
}

static ofg_status solve(laplace_run *run, const double *r, double *a, double *f) {
  const laplace_prior *prior = &run->prior;
  const int64_t n = run->n;
  for (int64_t i = 0; i < n; i++) prior->in[i] = r[i] / run->factored[i];
  gp_job job = prior->gp.job;
  job.out = vector_view(run, prior->out);
  job.mean = vector_view(run, prior->out + n);
  TRY(perform(run, &SMOOTHING, &job));
  const double *own = run->spare;
  for (int64_t i = 0; i < n; i++) {
    a[i] = prior->out[i];
    f[i] = prior->out[n + i] + own[i] * a[i];
  }
  return OFG_OK;
}

/* The log density of zeros is the determinant's alone. */
static ofg_status moments(laplace_run *run, double *variance, double *log_determinant) {
  const laplace_prior *prior = &run->prior;
  const int64_t n = run->n;
  *log_determinant = 0;
  if (n == 0) return OFG_OK;
  memset(prior->in, 0, (size_t)laplace_vector_bytes(run));
  gp_job job = prior->gp.job;
  job.variance = vector_view(run, prior->out);
  job.value = vector_view(run, prior->out + n);
  TRY(perform(run, &SMOOTHING, &job));
  const double *own = run->spare;
  long double sum = -2 * prior->out[n];
  for (int64_t i = 0; i < n; i++) {
    const double share = 1 / (1 + own[i] * run->factored[i]);
    variance[i] = share * (own[i] + share * prior->out[i]);
    sum += log(run->factored[i] / (2 * M_PI));
  }
  *log_determinant = (double)sum;
  return OFG_OK;
}

/* Of the prior's parameters in their order, and of each point's noise. */
typedef struct gradient_sums {
  double parameters[MAX_PARAMETER_ELEMENTS];
  double *noise;
} gradient_sums;

/* Adds `times` the gradient for prior.in to the sums, and leaves those in the staged outputs. */
static ofg_status add_gradient(laplace_run *run, double times, gradient_sums *sums) {
  const gp_evaluation *e = &run->prior.gp;
  const series_task task = contrast_task(run);
  gp_job job = e->job;
  if (task.has_point_slopes) job.d_noise = (view){laplace_on_device(run, run->prior.out), 1, 1};
  TRY(perform(run, &task, &job));
  double *sum = sums->parameters;
  for (const gp_output *output = e->outputs; output < e->outputs + e->output_count; output++) {
    double *staged = output->staged.data;
    const int64_t count = output->staged.size * output->staged.count;
    if (output->operand == &e->in->d_noise) {
      laplace_add(sums->noise, times, run->prior.out, run->n);
      memset(staged, 0, (size_t)count * sizeof *staged);
      for (int64_t i = 0; i < run->n; i++) staged[count == 1 ? 0 : i] += sums->noise[i];
    } else {
      for (int64_t k = 0; k < count; k++) staged[k] = *sum++ += times * staged[k];
    }
  }
  return OFG_OK;
}

/* The adjoint is that of x = a + u and y = u. Each column q of the correction adds that of x = q
 * and y = 0, less that of zeros. Weights w come from the observations K w + D w. */
static ofg_status pull_back(laplace_run *run) {
  const laplace_correction *all = &run->correction;
  const int64_t n = run->n;
  double *x = run->prior.in;
  double *y = x + n;
  gradient_sums sums = {.noise = memset(run->spare, 0, (size_t)laplace_vector_bytes(run))};
  laplace_expect_gradient(run);
  for (int64_t i = 0; i < n; i++) {
    y[i] = run->first_adjoint[i] + run->implicit_a[i] / run->factored[i];
    x[i] = run->at.f[i] + run->a[i] / run->factored[i] + y[i];
  }
  TRY(add_gradient(run, 1, &sums));
  if (all->count > 0) {
    memset(x, 0, 2 * (size_t)laplace_vector_bytes(run));
    TRY(add_gradient(run, -(double)all->count, &sums));
  }
  for (int64_t c = 0; c < all->count; c++) {
    for (int64_t i = 0; i < n; i++) x[i] = all->p[c * n + i] + all->q[c * n + i] / run->factored[i];
    TRY(add_gradient(run, 1, &sums));
  }
  return gp_deliver(&run->prior.gp);
}

const laplace_method laplace_series_method = {open_method, factor_cost, factor,
                                              solve,       moments,     pull_back};
