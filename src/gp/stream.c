/* Judges and delivers a GP's results on the caller's stream, for arrays that are on the device. */
#include <string.h>

#include "base/counts.h"
#include "base/error.h"
#include "gp/gp.h"

void gp_open_transfers(const gp_evaluation *e, transfers *list) {
  if (e->verdict)
    transfers_open_strict(list, e->channel, e->verdict);
  else
    transfers_open(list, e->channel, &e->in->status);
}

ofg_status gp_transfer_matrix(const gp_evaluation *e, transfer_form form, const operand *matrix,
                              double *at, int64_t ld) {
  typed_view given = typed_view_of_operand(matrix);
  typed_view own = {at, 1, ld, TYPED_FLOAT64};
  bool is_sent = form == TRANSFER_LOWER || form == TRANSFER_FROM_SYMMETRIC;
  transfers list;
  gp_open_transfers(e, &list);
  transfers_add(&list, form, is_sent ? own : given, is_sent ? given : own, matrix->array.size,
                matrix->array.size);
  return transfers_close(&list);
}

static void describe(const gp_evaluation *e, gp_verdict_job *job) {
  job->reports = e->job.reports;
  job->noise = e->job.noise;
  memset(&job->variance, 0, sizeof job->variance);
  job->noise_points = e->in->noise_per_point ? e->plan->n : 0;
  job->status = e->verdict ? (typed_view){e->verdict, .type = TYPED_INT32}
                           : typed_view_of_operand(&e->in->status);
  job->keeps_failure = e->verdict != NULL;
  job->spans = job->output_count = 0;
}

static ofg_status judge(const gp_evaluation *e, const gp_layout *layout, gp_verdict_job *job) {
  job->groups = layout->device_groups;
  return gp_launch(e->plan, e->channel, GP_KERNEL_VERDICT, job, layout->group_count, 0);
}

static ofg_status judge_long_groups(const gp_evaluation *e, gp_verdict_job *job) {
  enum { SPAN_POINTS = 2048 };
  const int64_t groups = e->plan->model.members;
  job->groups = e->plan->tables.groups;
  job->spans = (int)(e->plan->n / larger(groups, 1) / SPAN_POINTS + 1);
  TRY(gp_launch(e->plan, e->channel, GP_KERNEL_SCREEN, job, groups * job->spans, 0));
  return gp_launch(e->plan, e->channel, GP_KERNEL_VERDICT, job, groups, 0);
}

ofg_status gp_deliver_on_stream(gp_evaluation *e) {
  gp_verdict_job job;
  describe(e, &job);
  for (const gp_output *output = e->outputs; output < e->outputs + e->output_count; output++) {
    gp_staged *listed = &job.outputs[job.output_count++];
    *listed = (gp_staged){typed_view_of(&output->staged), output->staged.size, output->staged.count,
                          output->division};
    listed->values.is_density = output->operand->is_density;
  }
  for (int i = 0; i < GP_SMALL_CLASSES; i++) TRY(judge(e, &e->schedule->small[i], &job));
  TRY(judge(e, &e->schedule->layout, &job));
  if (e->schedule->shape.is_linear) TRY(judge_long_groups(e, &job));
  transfers list;
  gp_open_transfers(e, &list);
  for (const gp_output *output = e->outputs; output < e->outputs + e->output_count; output++)
    transfers_deliver(&list, output->operand, &output->staged, 0, NULL);
  return transfers_close(&list);
}

ofg_status gp_judge_new_points(gp_evaluation *e, int64_t count) {
  gp_verdict_job job;
  describe(e, &job);
  job.noise_points = count;
  job.variance = e->job.variance;
  if (!e->schedule->shape.is_joint) job.reports = NULL; /* nothing was factored */
  return judge(e, &e->schedule->target.layout, &job);
}

ofg_status gp_conclude(const gp_evaluation *e) {
  const gp_arguments *in = e->in;
  const operand *outputs[OFG_MAX_ARGUMENTS + 7] = {
      &in->d_matrix, &in->d_noise, &in->out, &in->square, &in->value, &in->mean, &in->variance};
  int count = 7;
  for (int i = 0; i < in->kernel.count; i++) outputs[count++] = &in->kernel.derivatives[i];
  return transfers_conclude(e->channel, e->verdict, &in->status, outputs, count);
}
