/* What comes before and after each step of an adaptive method. Functions that return a truth value
 * say whether the solve goes on. */
#ifndef OFG_ODE_KERNELS_ODE_STEP_H
#define OFG_ODE_KERNELS_ODE_STEP_H

#include "ode/kernels/ode_crossing.h"
#include "ode/kernels/ode_floors.h"
#include "ode/kernels/ode_solve.h"

#define ODE_STOPS_AT_RECORDS (!STEPPER_INTERPOLATES || ODE_ACCUMULATORS)

/* Whether steps must end anywhere but at the last record. */
#define ODE_HAS_STOPS (ODE_HAS_EVENTS || ODE_STOPS_AT_RECORDS)

OFG_INLINE double ode_next_stop(const ode_progress *at) {
  double stop = !ODE_HAS_STOPS         ? at->span
                : ODE_STOPS_AT_RECORDS ? fmin(at->stop, at->due)
                                       : at->stop;
#if ODE_GUARDS
  stop = fmin(stop, at->watch.aim);
#endif
  return stop;
}

/* Whether the last step has brought the solve to a record or an event. */
OFG_INLINE bool ode_has_arrived(const ode_progress *at) {
#if ODE_GUARDS
  if (at->watch.ahead.guard != ODE_NO_GUARD) return true;
#endif
  return at->due <= at->pace.reached || (ODE_HAS_EVENTS && at->stop <= at->pace.reached);
}

OFG_INLINE bool ode_is_spent(const ode_job *job, const ode_progress *at) {
  return ode_steps(&at->report) >= job->max_steps || ODE_IS_INTERRUPTED(ode_steps(&at->report));
}

/* The longest step toward the stop in which no curve in time can hide a pulse. */
OFG_INLINE double ode_choose_step(ode_progress *at, const ode_system *system, ode_stepper *stepper,
                                  int slot) {
  for (;;) {
    const double h = ode_step_toward(&at->pace, ode_next_stop(at), ODE_HAS_STOPS);
    real excess = 0;
#if ODE_HAS_CURVES
    ODE_GATHER_MODEL(system, slot);
    ODE_GATHER(ode_real, z, stepper->after, ODE_STATES, slot);
    const real first = ode_model_time(system, slot, at->pace.reached);
    const real last = ode_model_time(system, slot, at->pace.reached + h);
    const real share = ode_fraction(h, at->span);
    if (at->pace.accepted) ode_curves(&first, z, ODE_MODEL(system, slot), &last, &share, &excess);
#endif
    if (!ode_yield_to_curves(&at->pace, h, excess)) return h;
  }
}

/* The time whose rounding bounds a step from below. A branch may be singular at its surface, as
 * sqrt(y) is, so just after a crossing the state may take steps that the clock does not show. */
OFG_INLINE double ode_clock_at(const ode_progress *at) {
#if ODE_GUARDS
  if (at->pace.reached - at->watch.last_time <= 1e-12 * at->pace.reached)
    return 1e-20 * at->pace.reached;
#endif
  return at->pace.reached;
}

/* Sets up the next step. */
OFG_INLINE bool ode_prepare(const ode_job *job, ode_progress *at, ode_system *system,
                            ode_stepper *stepper, int slot) {
  if (ODE_HAS_MAX_STEP) ode_limit_pace(&at->pace, job->max_step);
#if ODE_REVERSES
  if (at->results.tape.count >= at->results.tape.limit) return false;
  ode_limit_pace(&at->pace, at->results.tape.refinement.most_reach * at->due);
#endif
  const double h = ode_choose_step(at, system, stepper, slot);
  ode_outcome outcome = ode_obstacle(&at->pace, ode_clock_at(at), ode_is_spent(job, at),
                                     system->check[slot], at->is_stiff);
  if (ODE_MAY_SWITCH && at->stiff_evidence >= ODE_STIFF_EVIDENCE) outcome = ODE_PROVED_STIFF;
  if (outcome != ODE_DONE) {
    if (outcome == ODE_TOO_STIFF && job->stiff_cost > 0) outcome = ODE_PROVED_STIFF;
#if ODE_GUARDS
    if (outcome == ODE_TOO_MANY_STEPS && at->watch.crossings > job->max_steps / 8)
      system->culprit[slot] = at->watch.last;
    else if (outcome == ODE_TOO_MANY_STEPS)
      system->culprit[slot] = ODE_NO_GUARD;
#endif
    return ode_stop(at, outcome, system->t0[slot] + at->pace.reached);
  }
  stepper->t[slot] = at->pace.reached;
  stepper->h[slot] = h;
  stepper->advances[slot] = at->pace.accepted;
  system->check[slot] = 0;
  return true;
}

/* A stage of a step that is too long may leave the model's domain though the solution does not, so
 * a failed check only shortens the step. It is reported if that does not help. */
OFG_INLINE float ode_step_error(const ode_system *system, const ode_stepper *stepper, int slot) {
#if ODE_SHARES_MISSES
  if (system->miss[slot] >= 0) return system->miss[slot];
#endif
  return system->check[slot] ? ODE_NOT_FINITE : (float)stepper->error[slot];
}

OFG_INLINE void ode_test_stiffness(const ode_job *job, ode_progress *at, const ode_system *system,
                                   const ode_stepper *stepper, int slot) {
#if STEPPER_INTERPOLATES
  const bool is_spent = ode_steps(&at->report) >= job->max_steps;
  if (!is_spent &&
      !(ODE_MAY_SWITCH && ode_is_worth_testing(&at->pace, &at->report, job->stiff_cost, at->span,
                                               at->end - at->record, at->events)))
    return;
  const ode_stiffness found = stepper_stiffness(stepper, system, slot);
  at->is_stiff = ode_is_held_by_stability(found);
  if (ODE_MAY_SWITCH && !is_spent)
    ode_weigh_stiffness(&at->stiff_evidence, found, job->stiff_cost, job->rtol);
#endif
}

/* An ordinary rejection is not worth a look. One far past the tolerance, or a second in a row, may
 * come from a component that has no scale yet. */
OFG_INLINE void ode_study_rejection(ode_progress *at, ode_system *system, ode_stepper *stepper,
                                    int slot, float error, bool is_repeated) {
  const bool is_finite = error < ODE_NOT_FINITE;
  if (is_finite &&
      !(ODE_OWN_SCALE && (is_repeated || error > 30 || at->report.rejected_steps % 8 == 0)))
    return;
  ode_bury_dead(stepper, slot);
#if ODE_OWN_SCALE
  if (is_finite)
    ode_raise_floors(system, stepper, slot, fmin(at->stop, at->due) - at->pace.reached,
                     at->report.rejected_steps);
#endif
}

#if ODE_GUARDS

/* Looks for an edge where a step has failed, or where steps have all but vanished. */
OFG_INLINE void ode_mind_edges(ode_progress *at, ode_system *system, ode_stepper *stepper, int slot,
                               float error) {
  ode_pace *pace = &at->pace;
  const bool has_failed = error == ODE_NOT_FINITE || (ODE_HAS_EDGES && error > 1);
  if (!(has_failed || ode_is_too_short(1e-2 * pace->h, pace->reached)) || ode_has_arrived(at))
    return;
  ODE_FOR(i, ODE_SIZE) {
    if (pace->accepted) break;
    stepper->after[i][slot] = stepper->before[i][slot];
    STEPPER_END_SLOPE(stepper)[i][slot] = STEPPER_START_SLOPE(stepper)[i][slot];
  }
  const double length = ode_reach_edge(&at->watch, system, stepper, slot, pace->reached, at->span);
  if (length != length) return;
  ODE_TAPE(ode_tape_point(&at->results.tape, ODE_TAPED_LINE, length, system, slot, pace->reached,
                          stepper->after));
  pace->reached = fmin(pace->reached + length, fmin(ode_next_stop(at), at->due));
  pace->accepted = true;
  pace->h = fmax(pace->h, 1e-9 * at->span);
  at->watch.aim = OFG_INFINITY;
  system->check[slot] = 0;
}

#endif

#define ODE_ERROR_OF_LOST_BRANCH 20 /* which halves the step */

/* Accepts or rejects the step, by the worst error of all the member's parts. */
OFG_INLINE void ode_judge(const ode_job *job, ode_progress *at, ode_system *system,
                          ode_stepper *stepper, int slot, float error) {
#if ODE_SHARES_MISSES
  if (system->miss[slot] >= 0) {
    at->dosing.steady->miss = error;
    system->miss[slot] = -1;
    at->pace.accepted = false;
    return;
  }
#endif
  ODE_TAPE(if (error < ODE_HUGE) error = (float)fmin(
               (double)error * at->results.tape.refinement.strictness, (double)ODE_HUGE));
  const bool was_accepted = at->pace.accepted;
  const double stop = ode_next_stop(at);
  double part = 1;
#if ODE_HAS_BRANCHES
  if (error <= 1 && stepper->h[slot] > 10 * ODE_LEAST_POLE_SHARE * at->pace.reached &&
      !ode_step_keeps_branch(system, slot, stepper->t[slot], stepper->h[slot], stepper->before,
                             stepper->after))
    error = ODE_ERROR_OF_LOST_BRANCH;
#endif
#if ODE_GUARDS
  if (error <= 1) part = ode_scan_step(&at->watch, system, stepper, slot);
  if (part != part) {
    at->pace.accepted = false;
    at->report.rejected_steps++;
    return;
  }
#endif
  ode_judge_step(&at->pace, &at->report, ode_ensemble_caution(), stepper->h[slot], error, stop,
                 ODE_HAS_STOPS);
  if (!ODE_HAS_EVENTS) at->pace.follows_event = false;
  if (part < 1)
    at->pace.reached = fmin(stepper->t[slot] + part * stepper->h[slot], at->pace.reached);
  ODE_TAPE(if (at->pace.accepted)
               ode_tape_step(&at->results.tape, system, stepper, slot, part, at->due));
  ode_test_stiffness(job, at, system, stepper, slot);
  if (!at->pace.accepted) ode_study_rejection(at, system, stepper, slot, error, !was_accepted);
#if ODE_GUARDS
  ode_mind_edges(at, system, stepper, slot, error);
#endif
  ODE_TAPE(if (at->pace.accepted && at->results.tape.count >= at->results.tape.next_mark)
               ode_take_checkpoint(at, system, stepper, slot));
}

#endif
