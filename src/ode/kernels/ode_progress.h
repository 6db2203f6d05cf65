/* How far a solve has come, and the records that it passes. A stepper's file comes before this one.
 */
#ifndef OFG_ODE_KERNELS_ODE_PROGRESS_H
#define OFG_ODE_KERNELS_ODE_PROGRESS_H

#include "ode/kernels/ode_branch.h"
#include "ode/kernels/ode_dosing.h"
#include "ode/kernels/ode_guards.h"
#include "ode/kernels/ode_report.h"
#include "ode/kernels/ode_results.h"

/* See ode/kernels/ode_leap.h. */
typedef struct ode_skip {
  int periods; /* 0 unless the first of them is being run */
  int events;  /* that are left of it */
  double period;
  bool has_moved; /* the queue has, so the next event must be sought */
} ode_skip;

/* Times are elapsed times, unless they are said to be the model's. */
typedef struct ode_progress {
  ode_results results;
  ode_report report;
  ofg_index record; /* the next */
  ofg_index end;
  const double *time; /* of that record, for the model */
  double due;
  double span;
  double stop; /* no step goes past it */
  ode_pace pace;
  bool is_stiff;      /* stability held back the last step that the limit allowed */
  int stiff_evidence; /* see ode/kernels/ode_stiffness.h */
  int events;         /* that have passed */

  double final_time; /* of the last record, for the model */
  ode_event next_switch;
  real cursor[2]; /* the next switch's, or the last's until the next is sought */
  ode_dosing dosing;
#if ODE_SKIPS_REPEATS
  ode_skip skip;
#endif
#if ODE_PICKS
  int stretch_count; /* with the one that is open */
  int picks[ODE_PICKS];
#endif
#if ODE_HAS_OCCASIONS
  const ode_occasion *occasion;
  ofg_index member_end; /* `end` is the occasion's */
#endif
#if ODE_GUARDS
  ode_watch watch;
#endif
#if ODE_HAS_BRANCHES && ODE_HAS_EVENTS
  ode_origin origin;
#endif
} ode_progress;

/* Returns false, so that a caller can say with it that the solve does not go on. */
OFG_INLINE bool ode_stop(ode_progress *at, ode_outcome outcome, double time) {
  at->report.outcome = outcome;
  at->report.time = time;
  return false;
}

/* Readies a step from where the solve stands. After an event, the algebraic states first follow
 * their branch to the new equations. */
OFG_INLINE ode_outcome ode_restart(ode_progress *at, ode_system *system, ode_stepper *stepper,
                                   int slot) {
#if ODE_HAS_BRANCHES && ODE_HAS_EVENTS
  bool is_lost = at->origin.is_set &&
                 !ode_follow_branch(&at->origin, system, slot, at->pace.reached, stepper->after);
  at->origin.is_set = false;
  if (is_lost) {
    ode_outcome outcome =
        ode_first_slope(system, slot, at->pace.reached, stepper->after, STEPPER_END_SLOPE(stepper));
    return outcome == ODE_DONE ? ODE_BRANCH_LOST : outcome;
  }
#endif
  return stepper_restart(stepper, system, slot, at->pace.reached, &at->report.evaluations);
}

/* Notes where the algebraic states stand, before an event changes their equations. */
OFG_INLINE void ode_note_origin(ode_progress *at, const ode_system *system, ode_stepper *stepper,
                                int slot) {
#if ODE_HAS_BRANCHES && ODE_HAS_EVENTS
  ode_set_origin(&at->origin, system, slot, at->pace.reached, stepper->after);
#endif
}

/* Leaves the algebraic states as a first guess, with no branch to follow. */
OFG_INLINE void ode_forget_origin(ode_progress *at) {
#if ODE_HAS_BRANCHES && ODE_HAS_EVENTS
  at->origin.is_set = false;
#endif
}

/* Sets z to the initial state and its sensitivities, and says whether they can be used. */
OFG_INLINE ode_outcome ode_initialise(const ode_results *results, ode_system *system, int slot,
                                      ode_vector z) {
#if ODE_HAS_INITIAL_STATE
  ODE_GATHER_MODEL(system, slot);
  ode_real start[ODE_SIZE];
  system->check[slot] =
      ode_initial_state(p, seed, &system->data[slot], start, &system->culprit[slot]);
  ODE_EACH(i, ODE_SIZE) z[i][slot] = start[i];
  if (system->check[slot]) return ODE_INITIAL_CHECK;
  return ode_is_finite(start, ODE_SIZE) ? ODE_DONE : ODE_INITIAL_NOT_FINITE;
#else
  ODE_GATHER_P(system, slot);
  ODE_EACH(i, ODE_STATES) z[i][slot] = (ode_real)p[i];
  ODE_EACH(column, ODE_COLUMNS) {
    int varied = ode_column(results->part * ODE_COLUMNS + column);
    ODE_EACH(i, ODE_STATES) z[(1 + column) * ODE_STATES + i][slot] = i == varied;
  }
  return ODE_DONE;
#endif
}

/* Takes in the next record, which the last step has passed or `is_at_end` of. Returns whether the
 * solve goes on. */
OFG_INLINE bool ode_pass_record(const ode_job *job, ode_progress *at, ode_system *system,
                                ode_stepper *stepper, int slot, bool is_at_end) {
  /* Read now, so that a GPU has the work below to do while it waits. */
  double next = at->time[at->record + 1 < at->end];
#if ODE_IS_EXACT
  const ode_outcome outcome = stepper_take_record(job, stepper, system, &at->results, at->record,
                                                  at->record + 1 == at->end);
#else
  ode_real z[ODE_SIZE];
  if (is_at_end || !STEPPER_INTERPOLATES) ODE_EACH(i, ODE_SIZE) z[i] = stepper->after[i][slot];
#if STEPPER_INTERPOLATES
  else
    stepper_interpolate(stepper, slot, at->due, z);
#endif
  const double place = !ODE_REVERSES || is_at_end || !STEPPER_INTERPOLATES || stepper->h[slot] == 0
                           ? 1
                           : ode_fraction(at->due - stepper->t[slot], stepper->h[slot]);
  const ode_outcome outcome =
      ode_take_record(job, system, slot, &at->results, at->record, z, place);
#endif
  if (outcome != ODE_DONE) return ode_stop(at, outcome, *at->time);
  if (++at->record == at->end) return false;
  at->time++;
  at->due = next - system->t0[slot];
  return true;
}

#endif
