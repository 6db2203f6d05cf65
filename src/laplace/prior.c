/* What the methods share: a workspace of the GP's plan, and the traffic with its device. */
#include "base/array.h"
#include "base/error.h"
#include "base/memory.h"
#include "laplace/laplace.h"

ofg_status laplace_borrow(laplace_run *run) {
  gp_evaluation *e = &run->prior.gp;
  e->in = &run->in->prior;
  e->plan = e->in->plan;
  run->prior.tally = memory_tally;
  TRY(plan_acquire(&e->plan->base, (digest){0}, NULL, &e->space));
  e->space->kept = (digest){0};
  return OFG_OK;
}

/* The costs are this evaluation's, and the memory that the workspace has gained is the GP's. */
ofg_status laplace_give_back(laplace_run *run, ofg_status status) {
  gp_evaluation *e = &run->prior.gp;
  if (!e->space) return status;
  run->space->costs = e->space->costs;
  e->space->costs = (costs){0};
  status = plan_count_memory(&e->plan->base, run->prior.tally, status);
  if (ofg_is_reject(status)) workspace_drain(e->space);
  plan_release(&e->plan->base, e->space, ofg_is_reject(status) ? OFG_OK : status);
  return status;
}

int64_t laplace_noise_items(const laplace_run *run) {
  return run->in->prior.noise_per_point ? run->n : 1;
}

void laplace_spread_noise(const laplace_run *run, double *noise) {
  const operand *given = &run->in->prior.noise;
  const ofg_array each = ofg_items(noise, 1, run->n);
  if (given->is_present && given->array.count == run->n)
    array_copy(&each, &given->array);
  else
    array_fill(&each, given->is_present ? array_get(&given->array, 0, 0) : 0);
}

ofg_status laplace_reserve(laplace_run *run, int64_t own_bytes, int64_t scratch_doubles) {
  gp_evaluation *e = &run->prior.gp;
  const gp_arguments *in = e->in;
  int64_t room = own_bytes + 5 * channel_room(laplace_vector_bytes(run)) +
                 channel_room(sizeof(gp_report)) +
                 operand_output_room(&in->d_noise, laplace_noise_items(run));
  for (int i = 0; i < in->kernel.count; i++)
    room += operand_input_room(&in->kernel.inputs[i], 1) +
            operand_output_room(&in->kernel.derivatives[i], 1);
  TRY(workspace_reserve(e->space, 1, room, (scratch_doubles + 1) * (int64_t)sizeof(double)));
  e->channel = workspace_channel(e->space, 0);
  return OFG_OK;
}

void laplace_take_vectors(laplace_run *run) {
  laplace_prior *prior = &run->prior;
  gp_evaluation *e = &prior->gp;
  const int64_t bytes = laplace_vector_bytes(run);
  void *unused = NULL;
  prior->noise = channel_take(e->channel, bytes, &unused);
  prior->in = channel_take(e->channel, 2 * bytes, &unused);
  e->outputs_start = e->channel->used;
  prior->out = channel_take(e->channel, 2 * bytes, &unused);
  e->reports = channel_take(e->channel, sizeof(gp_report), (void **)&e->job.reports);
}

double *laplace_on_device(const laplace_run *run, double *staged) {
  const channel *on = run->prior.gp.channel;
  return on->is_mapped ? staged : (double *)(on->mirror + ((char *)staged - on->host));
}

bool laplace_hold(laplace_run *run) {
  if (run->prior.is_holding) return false;
  channel_hold(run->prior.gp.channel);
  return run->prior.is_holding = true;
}

ofg_status laplace_send(const laplace_run *run, double *staged, int vectors) {
  return channel_send_to(run->prior.gp.channel, laplace_on_device(run, staged), staged,
                         vectors * laplace_vector_bytes(run));
}

ofg_status laplace_wait(laplace_run *run) {
  gp_evaluation *e = &run->prior.gp;
  run->prior.is_holding = false;
  TRY(channel_fetch(e->channel, e->outputs_start, e->channel->used));
  TRY(channel_submit(e->channel));
  return channel_finish(e->channel);
}

ofg_status laplace_wait_for_report(laplace_run *run) {
  const gp_evaluation *e = &run->prior.gp;
  TRY(laplace_wait(run));
  if (e->reports->outcome == GP_DONE) return OFG_OK;
  run->prior.needs_dense = gp_needs_dense(e);
  return gp_explain(e, 0, e->reports, "the covariance matrix");
}

void laplace_expect_gradient(laplace_run *run) {
  gp_evaluation *e = &run->prior.gp;
  const gp_arguments *in = e->in;
  e->job.has_gradient = true;
  e->job.d_noise = gp_expect(e, &in->d_noise, laplace_noise_items(run),
                             in->noise_per_point ? GP_ITEM_PER_POINT : GP_ITEM_PER_GROUP);
  for (int i = 0; i < in->kernel.count; i++)
    e->job.views[in->kernel.count + i] =
        gp_expect(e, &in->kernel.derivatives[i], 1, GP_ITEM_PER_GROUP);
}
