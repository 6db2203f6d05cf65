/* Takes a large system's adjoint back through a change, as a part of adjoint.h. The jump in
 * ode/kernels/ode_agenda.h becomes an adjoint of the change's time, which an event passes on to
 * whatever set it off. */
#ifndef OFG_ODE_LARGE_CHANGES_H
#define OFG_ODE_LARGE_CHANGES_H

static bool has_time_adjoint(const large_solver *s, ode_action action) {
  return action == ODE_FIRE_EVENT || (action == ODE_PASS_SWITCH && s->shape.pulls_switches) ||
         (action == ODE_GIVE_DOSE && s->shape.pulls_doses);
}

static void large_note_change(large_solver *s, ode_action action) {
  const large_progress *at = &s->at;
  if (action == ODE_PASS_SWITCH && !s->shape.pulls_switches && !s->shape.events) return;
  const tape_entry entry = {.action = action,
                            .t = at->pace.reached,
                            .dose = at->dose,
                            .event = at->next_event,
                            .has_crossed = at->has_crossed && at->pace.reached > 0};
  note(s, entry, large_present(s));
}

static void large_note_rate(large_solver *s) {
  const double rate = large_total(s, LARGE_NEW_RATE);
  if (s->status != OFG_OK) return;
  large_dose *given = &s->tape->entries[s->tape->entry_count - 1].dose;
  if (given->infusion) given->amount = rate;
}

/* Computes the state after a change, and with `finds_slopes` the slopes before and after it. */
static void repeat_change(large_solver *s, const tape_entry *entry, bool finds_slopes) {
  const int before = large_present(s);
  large_op event = large_new_event(s, entry->event);
  if (finds_slopes) repeat_slope(s);
  s->at.flip = 1 - s->at.flip;
  const int after = large_present(s);
  s->job->pull.dose = entry->dose;
  if (entry->action == ODE_FIRE_EVENT)
    large_run(s, LARGE_EVENT, &event, false);
  else if (entry->action == ODE_GIVE_DOSE && entry->dose.cmt == ODE_RESET)
    large_initialise(s, false);
  else
    large_do(s, &(large_op){LARGE_COMBINE, {1, {before}, {1}}, after, .end_column = 1}, false);
  if (entry->action == ODE_GIVE_DOSE)
    large_do(s, &(large_op){LARGE_REPEAT_DOSE, .to = after}, false);
  if (entry->action == ODE_TAKE_RECORD)
    large_do(s, &(large_op){LARGE_EMPTY_ACCUMULATORS, .to = after, .end_column = 1}, false);
  if (finds_slopes && entry->action == ODE_PASS_SWITCH) large_seek_switch(s);
  if (finds_slopes) repeat_slope(s);
  s->at.flip = 1 - s->at.flip;
}

/* Adds `sign` times the products of the adjoints with one column of a vector to the time's. */
static void weigh_time(large_solver *s, int vector, int column, double sign) {
  large_op op = {LARGE_WEIGH_TIME, .to = ADJOINT,           .other = vector,
                 .end_column = 2,  .sums = LARGE_TO_TOTALS, .pass = column};
  large_do(s, &op, false);
  for (int w = 0; w < 2; w++) s->time_adjoints[w] += sign * large_total(s, LARGE_FIRST_SUM + w);
}

static void pull_event(large_solver *s, const tape_entry *entry) {
  large_op op = large_new_event(s, entry->event);
  op.to = LARGE_STAGE;
  large_run_early(s, LARGE_EVENT, &op, false);
  large_follow_slope(s, LARGE_EVENT, op);
  weigh_time(s, LARGE_STAGE, 1, 1);
  combine_adjoints(s, WEIGHTS, (large_point){1, {ADJOINT}, {1}});
  combine_adjoints(s, ADJOINT, (large_point){0});
  pull_function(s, LARGE_EVENT, op, WEIGHTS, ADJOINT);
  if (!entry->has_crossed) return;
  large_time_change(s, ODE_PASS_CROSSING, entry->event);
  const double rate = large_total(s, LARGE_FIRST_SUM);
  op = large_new_guards(s, entry->t, LARGE_GUARD_TANGENTS);
  op.event = entry->event;
  for (int w = 0; w < 2; w++) op.numbers[w] = -s->time_adjoints[w] / rate;
  large_run_early(s, LARGE_GUARD, &op, false);
  op.to = ADJOINT;
  if (rate > 0) pull_passes(s, LARGE_GUARD, op);
}

/* An operation that adds to the derivatives of a run of the model's arguments, from the time's
 * adjoints. */
static void pull_into_arguments(large_solver *s, large_op op, int first, int end) {
  const model *bound = &s->evaluation->plan->model;
  const int64_t start = model_parameter_elements(bound, first);
  s->job->pull.first = (int)start;
  s->job->pull.count = (int)(model_parameter_elements(bound, end) - start);
  op.to = ADJOINT;
  for (int w = 0; w < 2; w++) op.numbers[w] = s->time_adjoints[w];
  large_do(s, &op, false);
}

static void pull_dose(large_solver *s, const tape_entry *entry) {
  const ode_function *dose = &s->evaluation->plan->dose;
  s->job->pull.dose = entry->dose;
  if (entry->dose.cmt == ODE_RESET) {
    pull_start(s);
    combine_adjoints(s, ADJOINT, (large_point){0});
    weigh_rates(s, LARGE_NO_VECTOR);
  } else if (entry->dose.cmt < 0 || s->shape.pulls_doses) {
    pull_into_arguments(s, (large_op){LARGE_PULL_DOSE}, dose->first, dose->end);
  }
}

/* After repeat_change, with the slopes if the change has a time adjoint. */
static void pull_change(large_solver *s, const tape_entry *entry) {
  const ode_action action = entry->action;
  if (has_time_adjoint(s, action)) weigh_time(s, LARGE_SLOPE + 1 - s->at.flip, 0, -1);
  if (action == ODE_FIRE_EVENT)
    pull_event(s, entry);
  else if (has_time_adjoint(s, action))
    weigh_time(s, LARGE_SLOPE + s->at.flip, 0, 1);
  if (action == ODE_GIVE_DOSE) pull_dose(s, entry);
  if (action == ODE_PASS_SWITCH && s->shape.pulls_switches) {
    const large_op op = {LARGE_PULL_SWITCH, .numbers = {0, 0, entry->cursor[0], entry->cursor[1]}};
    pull_into_arguments(s, op, 0, s->evaluation->plan->solve_arguments);
  }
  if (action == ODE_TAKE_RECORD)
    large_do(
        s, &(large_op){LARGE_EMPTY_ACCUMULATORS, .to = ADJOINT, .first_column = 1, .end_column = 3},
        false);
}

#endif
