/* Judges and delivers an ensemble's results on the caller's stream, for arrays on the device. */
#include "base/counts.h"
#include "base/error.h"
#include "ode/ensemble/chunk.h"
#include "ode/kernels/ode_verdict_job.h"
#include "runtime/code.h"
#include "runtime/transfer.h"

static void list_output(ode_verdict_job *job, const operand *output, const ofg_array *staged) {
  if (!output->is_present) return;
  ode_staged *listed = &job->outputs[job->output_count++];
  *listed = (ode_staged){typed_view_of(staged), staged->size};
  listed->values.is_density = output->is_density;
}

static ofg_status judge(const ode_evaluation *e, const chunk *c, backend_kernel *kernel) {
  const ode_job *common = &e->plan->job;
  ode_verdict_job job = {.first = c->first,
                         .members = c->members,
                         .first_record = c->first_record,
                         .offsets = common->offsets,
                         .records_each = common->records_each,
                         .times = common->occasions ? NULL : common->times,
                         .shares_times = common->shares_times,
                         .has_records = e->form == ODE_SOLVE,
                         .reports = c->device_reports,
                         .parts = e->variant->parts,
                         .status = typed_view_of_operand(&e->status),
                         .accepted_steps = typed_view_of_operand(&e->accepted_steps),
                         .rejected_steps = typed_view_of_operand(&e->rejected_steps),
                         .evaluations = typed_view_of_operand(&e->evaluations),
                         .failure_time = typed_view_of_operand(&e->failure_time)};
  for (int is_fatal = 0; is_fatal < 2; is_fatal++)
    for (int outcome = 0; outcome < ODE_MOST_OUTCOMES; outcome++)
      job.statuses[is_fatal][outcome] = (unsigned char)ode_report_status(
          &(ode_report){.outcome = outcome, .check = is_fatal ? -1 : 1});
  if (e->form == ODE_SOLVE) list_output(&job, &e->y, &c->y);
  list_output(&job, &e->value, &c->value);
  for (int i = 0; i < e->arguments.count; i++)
    list_output(&job, &e->arguments.derivatives[i], &c->derivatives[i]);
  return channel_launch(c->channel, kernel, &job,
                        (launch_shape){divide_up(c->members, OFG_LANES), OFG_LANES});
}

int64_t ode_sums_bytes(const ode_plan *plan) {
  const int64_t sums = 1 + model_parameter_elements(&plan->model, plan->model.count);
  return round_up(sums * (int64_t)sizeof(double), WORKSPACE_ALIGNMENT);
}

ofg_status ode_deliver_on_stream(const ode_evaluation *e, const chunk *c) {
  workspace *space = c->channel->space;
  backend_kernel *found = NULL;
  TRY(code_plain_kernel(space->device, space->settings, "ode/kernels/ode_verdict.h", "ode_verdict",
                        &space->device->verdict_kernel, &found));
  TRY(judge(e, c, found));
  double *sums = space->scratch.address;
  transfers list;
  transfers_open(&list, c->channel, &e->status);
  if (e->form == ODE_SOLVE) transfers_deliver(&list, &e->y, &c->y, c->first_record, NULL);
  transfers_deliver(&list, &e->value, &c->value, c->first, sums);
  for (int i = 0; i < e->arguments.count; i++)
    transfers_deliver(&list, &e->arguments.derivatives[i], &c->derivatives[i],
                      e->form == ODE_SOLVE ? c->first_record : c->first,
                      sums + 1 + e->plan->model.arguments[i].offset);
  return transfers_close(&list);
}
