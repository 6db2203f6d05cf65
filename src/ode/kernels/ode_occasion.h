/* Starts a solve's clock. A member whose clock restarts has several occasions, and each is solved
 * as if it were a member of its own, into the same results. */
#ifndef OFG_ODE_KERNELS_ODE_OCCASION_H
#define OFG_ODE_KERNELS_ODE_OCCASION_H

#include "ode/kernels/ode_doses.h"

/* On Lotka-Volterra problems a safety factor of 0.85 rejects 1% of explicit steps where 0.9 rejects
 * 8%, for less error. The stiff method rejects few with either. */
OFG_INLINE ode_caution ode_ensemble_caution(void) {
  const ode_caution caution = {STEPPER_INTERPOLATES ? 0.85F : 0.9F, -13};
  return caution;
}

/* Readies the solve of the records that are left, from the state `after` at t0. */
OFG_INLINE void ode_start_clock(ode_progress *at, ode_system *system, ode_stepper *stepper,
                                int slot) {
  const double t0 = system->t0[slot];
  system->last[slot] = at->final_time = at->time[at->end - at->record - 1];
  system->first[slot] = ode_just_after(t0, at->final_time);
  at->stop = at->span = at->final_time - t0;
  at->due = *at->time - t0;
  ode_start_pace(&at->pace, ode_ensemble_caution());
  stepper_clear(stepper, slot);
#if ODE_GUARDS
  ode_start_watch(&at->watch, &system->segment[slot]);
#endif
#if ODE_HAS_EVENTS
  at->cursor[0] = t0; /* switches at the start have passed, and doses have not */
  at->cursor[1] = OFG_INFINITY;
#endif
#if ODE_HAS_DOSES
  ode_start_doses(&at->dosing, &system->segment[slot],
                  ODE_SPLITS_BOLUSES ? ode_first_interval(at->time, at->end - at->record, t0) : 0);
#endif
}

#if ODE_HAS_OCCASIONS

/* Narrows the solve to the records and doses of `at->occasion`. */
OFG_INLINE void ode_enter_occasion(ode_progress *at, ode_system *system, int slot) {
  const ode_occasion occasion = *at->occasion;
  if (occasion.t0 == occasion.t0) system->t0[slot] = occasion.t0;
  at->end = occasion.records == ODE_ALL_RECORDS ? at->member_end : at->record + occasion.records;
  at->dosing.unread = occasion.first_dose;
  at->dosing.end = occasion.end_dose;
}

#endif

/* Finds a member's first occasion, or else all of its doses. */
OFG_INLINE void ode_find_doses(const ode_job *job, ofg_index member, ode_progress *at,
                               ode_system *system, int slot) {
#if ODE_HAS_OCCASIONS
  at->member_end = at->end;
  at->occasion = job->occasions + (job->dose_offsets ? job->dose_offsets[member] : 0);
  ode_enter_occasion(at, system, slot);
#elif ODE_HAS_DOSES
  ode_list_doses(job, member, &at->dosing);
#endif
}

/* Where a solve has stopped after a record: starts the next occasion, if there is one to solve. */
OFG_INLINE bool ode_next_occasion(ode_progress *at, ode_system *system, ode_stepper *stepper,
                                  int slot) {
#if ODE_HAS_OCCASIONS
  if (at->report.outcome != ODE_DONE || at->end == at->member_end) return false;
  at->occasion++;
  at->time++;
  ode_enter_occasion(at, system, slot);
  ode_initialise(&at->results, system, slot, stepper->after); /* the start has checked it */
  ODE_TAPE(ode_tape_entry(&at->results.tape, ODE_TAPED_START, 0));
  ode_forget_origin(at);
  ODE_EACH(i, ODE_OWN_SCALE * ODE_SIZE) system->floor[i][slot] = 0;
  ode_start_clock(at, system, stepper, slot);
#endif
  return ODE_HAS_OCCASIONS;
}

#endif
