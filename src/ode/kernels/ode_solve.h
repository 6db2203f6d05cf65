/* One solve: its start and its end. */
#ifndef OFG_ODE_KERNELS_ODE_SOLVE_H
#define OFG_ODE_KERNELS_ODE_SOLVE_H

#include "ode/kernels/ode_arrival.h"
#include "ode/kernels/ode_checkpoints.h"

OFG_INLINE ode_outcome ode_load(const ode_job *job, const ode_results *results, ode_system *system,
                                int slot, ode_vector z) {
  real sizes[ODE_COLUMNS + 1];
#if ODE_HAS_LONG_P
  real *p = ode_scratch_of(system, slot);
#else
  real p[OFG_PARAMETERS];
#endif
  model_parameters_at(job->views, results->member, p);
  ODE_EACH(k, ODE_HAS_LONG_P ? 0 : OFG_PARAMETERS) system->p[k][slot] = p[k];
  system->data[slot] = model_data_at(job->views, job->first + results->member, 0);
  system->t0[slot] = job->t0.data ? OFG_AT(job->t0, job->first + results->member, 0) : 0;
  system->check[slot] = system->culprit[slot] = system->seed[0][slot] = 0;
  ODE_EACH(column, ODE_COLUMNS) {
    int varied = ode_column((ODE_PARTS > 1 ? results->part : 0) * ODE_COLUMNS + column);
    sizes[column] = ODE_HAS_LONG_P ? fabs(p[varied]) : varied >= OFG_PARAMETERS;
    OFG_UNROLL
    for (int k = 0; k < (ODE_HAS_LONG_P ? 0 : ODE_DIRECTIONS); k++) {
      if (ODE_PARTS > 1) system->seed[column * ODE_DIRECTIONS + k][slot] = k == varied;
      if (k == varied && k < OFG_PARAMETERS) sizes[column] = fabs(p[k]);
    }
  }
  ode_start_tolerances(job, system, slot, sizes);
#if ODE_SHARES_MISSES
  system->miss[slot] = -1;
#endif
  return ode_initialise(results, system, slot, z);
}

/* What a solve indexes at run time, and so cannot keep in a GPU's registers. */
typedef struct ode_stores {
  ode_pending queue[ODE_HAS_DOSES && !ODE_HAS_LONG_QUEUE ? ODE_OWN_QUEUE : 1];
#if ODE_HAS_STEADY_STATES
  ode_steady steady;
#endif
} ode_stores;

/* `member` is counted within the launch. Returns whether the solve goes on. */
OFG_INLINE bool ode_begin(const ode_job *job, ofg_index member, int part, ode_progress *at,
                          ode_stores *stores, ode_system *system, ode_stepper *stepper, int slot) {
  const ode_progress fresh = {{member, part}};
  *at = fresh;
  ODE_TAPE(ode_start_tape(&at->results.tape, system, slot));
  if (ODE_HAS_DOSES)
    at->dosing.queue.items = ODE_HAS_LONG_QUEUE
                                 ? job->queues + (member * ODE_PARTS + part) * job->queue_room
                                 : stores->queue;
#if ODE_HAS_STEADY_STATES
  at->dosing.steady = &stores->steady;
#endif
  member += job->first;
  at->record = job->offsets ? job->offsets[member] : member * job->records_each;
  at->end = job->offsets ? job->offsets[member + 1] : at->record + job->records_each;
  at->time = job->times + (job->shares_times ? 0 : at->record);
  ode_outcome start = ode_load(job, &at->results, system, slot, stepper->after);
  double t0 = system->t0[slot];
  ODE_GATHER_P(system, slot);
  if (!ode_all_finite(p, OFG_PARAMETERS)) return ode_stop(at, ODE_INPUT_NOT_FINITE, t0);
  if (at->record == at->end) return false;
  if (start != ODE_DONE) return ode_stop(at, start, t0);

  ODE_TAPE(ode_tape_entry(&at->results.tape, ODE_TAPED_START, 0));
  ode_find_doses(job, member, at, system, slot);
  ode_start_clock(at, system, stepper, slot);
#if !ODE_HAS_EVENTS
  if (at->span == 0 && !ODE_ALGEBRAIC) return true;
  ode_outcome outcome = ode_restart(at, system, stepper, slot);
  if (outcome != ODE_DONE) return ode_stop(at, outcome, t0);
  at->pace.h = ode_first_step(system, slot, stepper->after, STEPPER_END_SLOPE(stepper), at->span);
#endif
  return true;
}

#ifdef __CUDACC__
#define ODE_IS_INTERRUPTED(steps) false
#else
/* The CPU back end sets this when it loads the code. */
bool (*_Atomic ofg_is_interrupted)(void);
#define ODE_IS_INTERRUPTED(steps)                                                                  \
  (__builtin_expect(((steps)&255) == 255, 0) && ofg_is_interrupted())
#endif

OFG_INLINE void ode_end(const ode_job *job, ode_progress *at, const ode_system *system, int slot) {
#if ODE_HAS_STEADY_STATES
  if (at->dosing.is_in_period) {
    at->report.dose = job->doses[at->dosing.steady->index].number;
    at->report.time = job->doses[at->dosing.steady->index].time;
  }
#endif
  at->report.check = (int)system->check[slot];
  at->report.culprit = system->culprit[slot];
  ode_count_evaluations(&at->report, STEPPER_EVALUATIONS);
#if ODE_PICKS
  real last[ODE_SIZE] = {0}; /* no later stretch reads it */
  ode_close_stretch(job, at, last, 1);
#endif
  ode_write_totals(job, &at->results);
  job->reports[at->results.member * ODE_PARTS + at->results.part] = at->report;
  ode_flag_outcome(job, at->report.outcome);
}

#endif
