/* Stages and launches one chunk, and then reads its reports and delivers its results. */
#include "ode/ensemble/chunk.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "ode/large/large.h"

static int64_t report_bytes(const ode_evaluation *e, const chunk *c) {
  return c->members * e->variant->parts * (int64_t)sizeof(ode_report);
}

static int64_t input_room(const ode_evaluation *e, const chunk *c) {
  int64_t bytes = e->form == ODE_PULLBACK ? operand_input_room(&e->y, c->records) : 0;
  for (int i = 0; i < e->arguments.count; i++)
    bytes += operand_input_room(&e->arguments.inputs[i], c->members);
  return bytes;
}

static int64_t output_room(const ode_evaluation *e, const chunk *c) {
  int64_t bytes = e->form == ODE_SOLVE ? operand_output_room(&e->y, c->records)
                                       : operand_output_room(&e->value, c->members);
  for (int i = 0; i < e->arguments.count; i++)
    bytes += operand_output_room(&e->arguments.derivatives[i],
                                 e->form == ODE_SOLVE ? c->records : c->members);
  return bytes;
}

static int64_t queue_bytes(const ode_evaluation *e, const chunk *c) {
  const int64_t room = e->plan->job.queue_room;
  return room > ODE_OWN_QUEUE && !e->plan->is_large
             ? c->members * e->variant->parts * room * (int64_t)sizeof(ode_pending)
             : 0;
}

static int64_t stretch_bytes(const ode_evaluation *e, const chunk *c) {
  return c->members * e->stretch_room * e->variant->stretch_bytes;
}

int64_t ode_chunk_room(const ode_evaluation *e, const chunk *c) {
  return input_room(e, c) + channel_room(queue_bytes(e, c)) + channel_room(stretch_bytes(e, c)) +
         channel_room(sizeof(ode_flags)) + channel_room(report_bytes(e, c)) + output_room(e, c) +
         (e->plan->is_large ? channel_room(LARGE_DRIVE_BYTES) : 0);
}

size_t ode_count_sums(const ode_evaluation *e) {
  const bool has_y0 = e->plan->is_large && e->arguments.derivatives[0].is_present;
  return (size_t)(model_parameter_elements(&e->plan->model, e->plan->model.count) +
                  has_y0 * e->plan->states);
}

static bool wants_reports(const ode_evaluation *e) {
  return e->status.is_present || e->accepted_steps.is_present || e->rejected_steps.is_present ||
         e->evaluations.is_present || e->failure_time.is_present;
}

/* With one record each, y may be the array of y0, which a second launch reads again. */
static view expect_records(const ode_evaluation *e, const chunk *c, const operand *output,
                           ofg_array *staged) {
  return e->plan->is_large || e->plan->model.records <= e->plan->model.members
             ? operand_expect(c->channel, output, c->records, staged)
             : operand_expect_in_place(c->channel, output, c->first_record, c->records, staged);
}

ofg_status ode_start_chunk(const ode_evaluation *e, chunk *c) {
  channel *on = c->channel;
  ode_job *job = c->job;
  memcpy(job, &e->plan->job, offsetof(ode_job, views));
  job->stiff_cost = e->stiff_cost;
  job->stretch_room = e->stretch_room;
  job->first = c->first;
  job->members = c->members;
  job->first_record = c->first_record;
  bool is_large = e->plan->is_large && c->members > 0;
  if (!is_large) channel_hold(on);
  channel_route(on, is_large ? ROUTE_MIRRORED : input_room(e, c));
  /* Only a solve's first chunk, or a reset, reads y0. */
  for (int i = c->resumes && !e->plan->dosing.has_resets; i < e->arguments.count; i++)
    job->views[i] = model_pack_one(&e->plan->model, &e->arguments, i, on, c->first, c->members);
  if (e->form == ODE_PULLBACK) job->y = operand_pack(on, &e->y, c->first_record, c->records);
  TRY(channel_send(on, 0, on->used));

  channel_route(on, ROUTE_MIRRORED);
  channel_take(on, queue_bytes(e, c), (void **)&job->queues);
  channel_take(on, stretch_bytes(e, c), &job->stretches);
  channel_route(on, sizeof *c->flags);
  c->flags = (const ode_flags *)(on->host + on->used);
  if (on->space->is_on_stream && e->stiff_cost == 0)
    channel_take(on, sizeof *c->flags, (void **)&job->flags); /* which no one reads */
  else
    TRY(channel_take_zeros(on, sizeof *c->flags, (void **)&job->flags));
  /* Unless the call wants them, the reports stay on the device until a member has failed. */
  channel_route(on, wants_reports(e) ? report_bytes(e, c) + output_room(e, c) : ROUTE_MIRRORED);
  c->outputs_start = on->used;
  c->reports = channel_take(on, report_bytes(e, c), (void **)&job->reports);
  c->device_reports = job->reports;
  if (!wants_reports(e)) {
    c->outputs_start = on->used;
    channel_route(on, output_room(e, c));
  }
  if (e->form == ODE_SOLVE) job->y = expect_records(e, c, &e->y, &c->y);
  job->value = operand_expect(on, &e->value, c->members, &c->value);
  for (int i = 0; i < e->arguments.count; i++)
    job->views[e->arguments.count + i] =
        e->form == ODE_SOLVE
            ? expect_records(e, c, &e->arguments.derivatives[i], &c->derivatives[i])
            : operand_expect(on, &e->arguments.derivatives[i], c->members, &c->derivatives[i]);

  if (is_large) {
    int64_t outputs_end = on->used;
    TRY(large_launch(e, c));
    return channel_fetch(on, c->outputs_start, outputs_end);
  }
  TRY(ode_launch(e, c));
  if (on->space->is_on_stream && e->stiff_cost > 0) TRY(ode_launch_again(e, c));
  TRY(channel_fetch(on, c->outputs_start, on->used));
  return channel_submit(on);
}

/* Overwrites a failed member's results with NaN. The records before the failure stand. */
static void fill_failed_with_nan(const ode_evaluation *e, const chunk *c, int64_t member,
                                 const ode_report *report) {
  int64_t first = member;
  int64_t end = member + 1;
  if (e->form == ODE_SOLVE) {
    const ode_plan *plan = e->plan;
    int64_t start = ode_first_record(plan, c->first + member);
    first = larger(start - c->first_record, 0);
    end = smaller(ode_first_record(plan, c->first + member + 1) - c->first_record, c->records);
    int64_t time = c->first_record + first - (plan->job.shares_times ? start : 0);
    while (!plan->dosing.has_occasions && first < end &&
           array_get(&plan->times->values, 0, time++) < report->time)
      first++;
  }
  for (int i = 0; i <= e->arguments.count; i++) {
    const ofg_array *staged = i < e->arguments.count ? &c->derivatives[i]
                              : e->form == ODE_SOLVE ? &c->y
                                                     : &c->value;
    ofg_array lost = array_items(staged, first, end - first);
    array_fill(&lost, NAN);
  }
}

static void set_statistic(const operand *output, int64_t member, double value) {
  if (output->is_present) array_set(&output->array, member, 0, value);
}

static void read_reports(const ode_evaluation *e, const chunk *c, ode_totals *all) {
  int parts = e->variant->parts;
  for (int64_t i = 0; i < c->members; i++) {
    const ode_report *report = ode_decisive_report(c->reports + i * parts, parts);
    ofg_status status = ode_report_status(report);
    int64_t member = c->first + i;
    set_statistic(&e->status, member, status);
    set_statistic(&e->accepted_steps, member, report->accepted_steps);
    set_statistic(&e->rejected_steps, member, report->rejected_steps);
    set_statistic(&e->evaluations, member, report->evaluations);
    set_statistic(&e->failure_time, member, status == OFG_OK ? NAN : report->time);
    if (status == OFG_OK) continue;
    fill_failed_with_nan(e, c, i, report);
    if (all->failed_member < 0 ||
        (ofg_is_fatal(status) && !ofg_is_fatal(ode_report_status(&all->failure)))) {
      all->failed_member = member;
      all->failure = *report;
    }
  }
}

ofg_status ode_finish_chunk(const ode_evaluation *e, const chunk *c, ode_totals *all) {
  TRY(channel_finish(c->channel));
  if (c->flags->has_stiff_member) {
    const int64_t outputs_end = c->channel->used;
    TRY(e->plan->is_large ? large_launch_members_again(e, c) : ode_launch_again(e, c));
    TRY(channel_fetch(c->channel, c->outputs_start, outputs_end));
    TRY(channel_finish(c->channel));
  }
  all->lacks_room |= c->flags->lacks_room;
  all->has_lost_adjoint |= c->flags->has_lost_adjoint;
  if (c->is_partial && e->form != ODE_SOLVE) return OFG_OK;
  if (c->flags->has_failure && !wants_reports(e)) {
    TRY(channel_fetch_from(c->channel, c->reports, c->device_reports, report_bytes(e, c)));
    TRY(channel_finish(c->channel));
  }
  if (c->flags->has_failure || wants_reports(e)) read_reports(e, c, all);
  if (e->form == ODE_SOLVE) operand_unpack(c->channel, &e->y, &c->y, c->first_record, NULL);
  operand_unpack(c->channel, &e->value, &c->value, c->first, &all->value);
  const model *bound = &e->plan->model;
  const int64_t end_of_p = model_parameter_elements(bound, bound->count); /* a large y0's place */
  for (int i = 0; i < e->arguments.count; i++)
    operand_unpack(c->channel, &e->arguments.derivatives[i], &c->derivatives[i],
                   e->form == ODE_SOLVE ? c->first_record : c->first,
                   all->derivatives +
                       (bound->arguments[i].is_in_p ? bound->arguments[i].offset : end_of_p));
  return OFG_OK;
}

ofg_status ode_conclude(const ode_evaluation *e, const ode_totals *all) {
  if (all->failed_member >= 0) return ode_explain(e, all->failed_member, &all->failure);
  for (int i = 0; i < e->arguments.count; i++)
    TRY(operand_check_delivered(&e->arguments.derivatives[i]));
  return operand_check_delivered(e->form == ODE_SOLVE ? &e->y : &e->value);
}
