/* Ends a solve. With an adjoint, that goes back over the tape, and the solve may have to run again:
 * from a checkpoint, for entries that the tape has lost, or from the start with shorter steps.
 *
 * The allowed error of ode/kernels/ode_refinement.h is relative to the sum of the sizes of a
 * derivative's terms. To that is added a small share of what it would be if the states were
 * proportional to the parameter, since one that cancels or has died out has no digits to give. */
#ifndef OFG_ODE_KERNELS_ODE_ADJOINT_H
#define OFG_ODE_KERNELS_ODE_ADJOINT_H

#include "ode/kernels/ode_step.h"

#if ODE_REVERSES

#include "ode/kernels/ode_sweep.h"

#define ODE_GRADIENT_SHARE 1e-4

typedef struct ode_gradient_error {
  real worst; /* relative; NaN if the gradient is not finite */
  real allowed;
  real miss; /* as in ode_refinement */
} ode_gradient_error;

OFG_INLINE ode_gradient_error ode_write_gradient(const ode_job *job, ofg_index member,
                                                 const ode_system *system, int slot,
                                                 const ode_sweep *sweep) {
  ODE_GATHER_P(system, slot);
  const ode_notes *notes = ode_notes_of(system, slot);
  const real least = ODE_GRADIENT_SHARE * sweep->tape.scale / job->rtol;
  ode_gradient_error error = {0, ode_allowed_gradient_error(job->rtol), 0};
  real zero = 0;
  ODE_LOOP(j, ODE_REVERSED) {
    const int k = ode_reversed(j);
    const real *sums = notes->sums[k];
    const real unit = ofg_greatest(fabs(p[k]), 1), own = fabs(sums[1]);
    const real size = sums[2] + least / unit;
    OFG_AT(model_derivative(job->views, k), member, 0) = sums[0];
    if (own > error.worst * size) error.worst = own / size;
    if (own > error.allowed * size) error.miss = fmax(error.miss, own * unit);
    zero += 0 * sums[0] + 0 * sums[1];
  }
  error.worst += zero;
  return error;
}

/* Whether the error is that of rounding: it is tiny, and twice the steps have left it as it was.
 * That is so where a state and its derivatives are 0 because their slopes cancel. */
OFG_INLINE bool ode_is_noise(ode_gradient_error error, const ode_tape *tape) {
  const ode_refinement *last = &tape->refinement;
  return error.worst == error.worst && tape->count >= 2 * last->count &&
         error.miss < ODE_GRADIENT_NOISE * tape->weight * tape->peak &&
         8 * error.miss > last->miss && error.miss < 64 * last->miss;
}

/* Sets the limits on the next solve's steps, or says why there is to be none. */
OFG_INLINE ode_outcome ode_refine(const ode_job *job, ode_gradient_error error, ode_sweep *sweep) {
  ode_refinement *next = &sweep->tape.refinement;
  const bool is_blind = !(error.worst < ODE_BLIND_ERROR);
  if (error.worst != error.worst && !sweep->has_grown) return ODE_RESULT_NOT_FINITE;
  if (is_blind && sweep->may_gain) return ODE_PROVED_STIFF;
  ode_tighten(next, error.worst, sweep->tape.reach, job->rtol);
  next->count = sweep->tape.count;
  next->miss = error.miss;
  return ODE_DONE;
}

OFG_INLINE void ode_lose_adjoint(const ode_job *job, int outcome) {
  if (outcome != ODE_DONE && outcome != ODE_PROVED_STIFF)
    ode_raise_flag(&job->flags->has_lost_adjoint);
}

/* For a solve that has stopped. Returns whether its tape awaits ode_pull_tapes. */
OFG_INLINE bool ode_turn(const ode_job *job, ode_progress *at, ode_sweeps *all,
                         const ode_system *system, int slot) {
  const bool is_replay = at->results.tape.limit != ODE_NO_LIMIT;
  if (!is_replay || at->report.outcome != ODE_DONE) ode_end(job, at, system, slot);
  if (at->results.tape.refinement.count > 0) ode_lose_adjoint(job, at->report.outcome);
  if (at->report.outcome != ODE_DONE) return false;
  ode_sweep *sweep = &all->slots[slot];
  if (!is_replay) {
    ode_start_sweep(all, system, slot, &at->results.tape);
    sweep->final_time = at->final_time;
    sweep->may_gain =
        ODE_MAY_SWITCH && job->stiff_cost > 0 &&
        ode_steps(&at->report) > job->stiff_cost * ode_stiff_steps(sweep->tape.records, at->events);
  }
  sweep->first = sweep->count - ODE_TAPE_ENTRIES;
  if (sweep->first < sweep->replayed) sweep->first = sweep->replayed;
  return true;
}

/* After ode_pull_tapes. Returns whether the solve has been set up to run again. */
OFG_INLINE bool ode_resume(const ode_job *job, ode_progress *at, ode_stores *stores,
                           ode_sweeps *all, ode_system *system, ode_stepper *stepper, int slot) {
  ode_sweep *sweep = &all->slots[slot];
  const ofg_index member = at->results.member;
  if (sweep->count > 0 && ode_restore_checkpoint(at, system, stepper, slot, sweep->count)) {
    sweep->replayed = at->results.tape.count;
    at->results.tape.skips_arrival = !ode_has_arrived(at);
    return true;
  }
  if (sweep->count == 0) {
    const ode_gradient_error error = ode_write_gradient(job, member, system, slot, sweep);
    if (error.worst <= error.allowed || ode_is_noise(error, &sweep->tape)) return false;
    const ode_outcome outcome = ode_refine(job, error, sweep);
    if (outcome != ODE_DONE) {
      job->reports[member].outcome = outcome;
      job->reports[member].time = sweep->final_time;
      ode_flag_outcome(job, outcome);
      ode_lose_adjoint(job, outcome);
      return false;
    }
  }
  /* The start is not read again, since it passed its checks before. */
  ode_begin(job, member, 0, at, stores, system, stepper, slot);
  at->results.tape.refinement = sweep->tape.refinement;
  if (sweep->count > 0) at->results.tape.limit = sweep->count;
  sweep->replayed = 0;
  return true;
}

#else

typedef char ode_sweeps;

#define ode_turn(job, at, all, system, slot) (ode_end(job, at, system, slot), false)
#define ode_pull_tapes(all, system) (void)0
#define ode_resume(job, at, stores, all, system, stepper, slot) false

#endif

#endif
