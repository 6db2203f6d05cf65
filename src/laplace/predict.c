/* Predictions. The approximate posterior is the exact one for the observations f + a / W with the
 * noise 1 / W, so the GP's own prediction gives it. */
#include "base/array.h"
#include "base/error.h"
#include "laplace/laplace.h"

/* Turns `a` into the observations that the GP solves to it, given f = K a. */
static void observe(const laplace_run *run, const double *f, double *a) {
  for (int64_t i = 0; i < run->n; i++) a[i] = f[i] + a[i] / run->factored[i];
}

/* The GP's call, with no output yet. */
static ofg_gp_call condition(laplace_run *run) {
  const laplace_arguments *in = run->in;
  double *noise = run->residual;
  laplace_spread_noise(run, noise);
  for (int64_t i = 0; i < run->n; i++) noise[i] += 1 / run->factored[i];
  observe(run, run->at.f, run->a);
  return (ofg_gp_call){sizeof(ofg_gp_call),
                       in->prior_parameters,
                       in->prior_count,
                       {ofg_vector(noise, run->n)},
                       {ofg_vector(run->a, run->n)},
                       .x_new = in->call.x_new,
                       .new_noise_variance = in->call.new_noise_variance,
                       .terms = in->call.terms};
}

/* Sets the draws to the mean plus the covariance's factor times the normals. */
static ofg_status draw(const laplace_run *run, int64_t points, const double *mean,
                       const double *covariance) {
  const ofg_laplace_call *call = &run->in->call;
  const ofg_input matrix = {ofg_items(covariance, points, points)};
  const ofg_gp_call latent = {sizeof latent, &matrix, 1, .z = {call->normals}, .f = call->draws};
  ofg_plan *plan = NULL;
  TRY(ofg_gp_create_matrix(run->plan->base.context, points, &plan));
  const ofg_status status = ofg_gp_latent(plan, &latent);
  ofg_plan_destroy(plan);
  TRY(status);
  operand draws;
  const operand_shape shape = {points, call->draws.size * call->draws.count / points};
  TRY(operand_output(&call->draws, "draws", shape, &draws));
  for (int64_t c = 0; c < shape.count; c++)
    for (int64_t i = 0; i < points; i++)
      array_set(&draws.array, c, i, mean[i] + array_get(&draws.array, c, i));
  return OFG_OK;
}

static ofg_status deliver(const ofg_array *to, const char *label, const ofg_array *from) {
  operand output;
  TRY(operand_output(to, label, (operand_shape){from->size, from->count, "column"}, &output));
  if (output.is_present) array_copy(&output.array, from);
  return operand_check_delivered(&output);
}

/* Each column q of the correction adds m mᵀ to the covariance, where m = K(new, known) q. */
static ofg_status predict_corrected(laplace_run *run, ofg_gp_call *gp, int64_t k) {
  const ofg_laplace_call *call = &run->in->call;
  const laplace_correction *all = &run->correction;
  const bool is_joint = call->new_covariance.data || call->draws.data;
  const double doubles = (double)k * (double)(2 + all->count + (is_joint ? k : 0));
  buffer *memory = &run->memory->prediction;
  if (doubles * sizeof(double) > (double)memory->bytes)
    TRY(device_check_room(run->plan->host, doubles * sizeof(double)));
  TRY(buffer_reserve(run->plan->host, memory, MEMORY_DEVICE, (int64_t)(doubles * sizeof(double))));
  double *mean = memory->address;
  double *variance = mean + k;
  double *columns = variance + k;
  double *covariance = columns + k * all->count;

  for (int64_t c = 0; c < all->count; c++) observe(run, all->p + c * run->n, all->q + c * run->n);
  ofg_gp_call along = *gp;
  along.y.value = ofg_items(all->q, run->n, all->count);
  along.mean = ofg_items(columns, k, all->count);
  TRY(ofg_gp_predict(&run->in->prior.plan->base, &along));
  gp->mean = ofg_vector(mean, k);
  gp->variance = ofg_vector(variance, k);
  if (is_joint) gp->covariance = ofg_items(covariance, k, k);
  TRY(ofg_gp_predict(&run->in->prior.plan->base, gp));
  for (const double *m = columns; m < covariance; m += k)
    for (int64_t j = 0; j < k; j++) {
      variance[j] += m[j] * m[j];
      if (is_joint) laplace_add(covariance + j * k, m[j], m, k);
    }
  if (call->draws.data) TRY(draw(run, k, mean, covariance));
  TRY(deliver(&call->new_mean, "new_mean", &gp->mean));
  TRY(deliver(&call->new_variance, "new_variance", &gp->variance));
  return deliver(&call->new_covariance, "new_covariance", &gp->covariance);
}

ofg_status laplace_predict(laplace_run *run) {
  const ofg_laplace_call *call = &run->in->call;
  gp_plan *prior = run->in->prior.plan;
  ofg_gp_call gp = condition(run);
  const int64_t points = operand_elements(&call->x_new) / prior->dimensions;
  if (run->correction.count > 0 && points > 0) return predict_corrected(run, &gp, points);
  gp.mean = call->new_mean;
  gp.variance = call->new_variance;
  gp.covariance = call->new_covariance;
  gp.normals = call->normals;
  gp.draws = call->draws;
  return ofg_gp_predict(&prior->base, &gp);
}
