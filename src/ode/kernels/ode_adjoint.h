/* Ends a solve. With an adjoint, that goes back over the tape, and the solve may have to run again:
 * from a checkpoint, for entries that the tape has lost, or from the start with shorter steps.
 *
 * The steps suit the state, and may be too long for its gradient, as they are from an equilibrium.
 * So each derivative's estimated error must be within ODE_GRADIENT_MARGIN · rtol of the sum of the
 * sizes of its terms. To that is added a small share of what it would be if the states were
 * proportional to the parameter, since one that cancels or has died out has no digits to give. */
#ifndef OFG_ODE_KERNELS_ODE_ADJOINT_H
#define OFG_ODE_KERNELS_ODE_ADJOINT_H

#include "ode/kernels/ode_step.h"

#if ODE_REVERSES

#include "ode/kernels/ode_step_adjoint.h"

#define ODE_GRADIENT_MARGIN 30
#define ODE_GRADIENT_SHARE 1e-4
#define ODE_LEAST_GRADIENT_ERROR 1e-11

/* Past this relative error, the state has not seen what the gradient follows. */
#define ODE_BLIND_ERROR 1e-2

/* An adjoint this large may be about to overflow, from steps that are unstable for it. */
#define ODE_NEAR_OVERFLOW 1e200

/* How far the adjoints have come. This lasts through the replays. */
typedef struct ode_sweep {
  ode_adjoints adjoints;
  real shift[2];   /* of the derivative of a change's time */
  ofg_index count; /* of the entries that are left */
  ofg_index first; /* the first that the last replay has written */
  bool has_grown;
  ode_tape tape; /* these three from the end of the solve */
  bool may_gain; /* from the stiff method */
  double final_time;
} ode_sweep;

/* `places` are in p, and may be outside it where a branch that is not taken reads a table. */
OFG_INLINE void ode_add_reads(ode_notes *notes, int count, const real *places, real (*reads)[2]) {
  ODE_EACH(r, count) {
    if (!(places[r] >= 0 && places[r] < OFG_PARAMETERS)) continue;
    real *sums = notes->sums[(int)places[r]];
    sums[0] += reads[r][0];
    sums[1] += reads[r][1];
    sums[2] += fabs(reads[r][0]);
  }
}

OFG_INLINE void ode_enter_entry(ode_system *system, int slot, const ode_entry *entry) {
  system->t0[slot] = entry->t0;
  system->first[slot] = entry->first;
  system->last[slot] = entry->last;
  system->segment[slot] = entry->segment;
}

OFG_INLINE void ode_pull_step(ode_system *system, int slot, const ode_entry *entry,
                              ode_adjoints *a) {
  real reads[ODE_RHS_READS + 1][2] = {{0}}, places[ODE_RHS_READS + 1];
  ode_enter_entry(system, slot, entry);
  if (ODE_GUARDS && entry->kind == ODE_TAPED_LINE) {
    ODE_BOTH(w) {
      real weights[ODE_STATES], pulled[ODE_PULLED];
      ODE_EACH(i, ODE_STATES) weights[i] = entry->amount * a->y[i][w];
      ode_pull_slope(system, slot, entry->t, entry->y, weights, pulled);
      ODE_EACH(i, ODE_STATES) a->y[i][w] += pulled[i];
      ODE_EACH(r, ODE_RHS_READS) reads[r][w] = pulled[ODE_STATES + r];
    }
  } else {
    stepper_pull(system, slot, entry, a->has_terms, a, reads);
    a->has_terms = false;
  }
  ODE_GATHER_MODEL(system, slot);
  ode_rhs_places(p, &system->data[slot], &system->segment[slot], places);
  ode_add_reads(ode_notes_of(system, slot), ODE_RHS_READS, places, reads);
}

/* Adds to the adjoints of the interpolant's coefficients, for a value at a fraction of the step. */
OFG_INLINE void ode_pull_inside(ode_adjoints *a, double place, real (*adjoint)[2]) {
  real power = 1;
  ODE_EACH(m, ODE_TERMS) {
    ODE_EACH(i, ODE_STATES) {
      ODE_BOTH(w) a->terms[m][i][w] = (a->has_terms ? a->terms[m][i][w] : 0) + power * adjoint[i][w];
    }
    power *= place;
  }
  a->has_terms = true;
}

OFG_INLINE void ode_pull_start(const ode_system *system, int slot, ode_adjoints *a) {
#if ODE_HAS_INITIAL_STATE
  ODE_GATHER_MODEL(system, slot);
  real reads[ODE_INITIAL_READS + 1][2], places[ODE_INITIAL_READS + 1];
  ODE_BOTH(w) {
    real weights[ODE_STATES], pulled[ODE_INITIAL_READS + 1];
    ODE_EACH(i, ODE_STATES) weights[i] = a->y[i][w];
    ode_initial_pullback(p, &system->data[slot], weights, pulled, places);
    ODE_EACH(r, ODE_INITIAL_READS) reads[r][w] = pulled[r];
  }
  ode_add_reads(ode_notes_of(system, slot), ODE_INITIAL_READS, places, reads);
#else
  real places[ODE_STATES];
  ODE_EACH(i, ODE_STATES) places[i] = i;
  ode_add_reads(ode_notes_of(system, slot), ODE_STATES, places, a->y);
#endif
  ODE_EACH(i, ODE_STATES) ODE_BOTH(w) a->y[i][w] = 0;
}

#if ODE_EVENTS

OFG_INLINE void ode_pull_event(const ode_system *system, int slot, const ode_entry *entry,
                               ode_sweep *sweep) {
  ODE_GATHER_MODEL(system, slot);
  const real t = entry->t0 + entry->t;
  real reads[ODE_EVENT_READS + 1][2], places[ODE_EVENT_READS + 1];
  ODE_BOTH(w) {
    real weights[ODE_STATES], pulled[ODE_STATES + ODE_EVENT_READS + 1];
    ODE_EACH(i, ODE_STATES) weights[i] = sweep->adjoints.y[i][w];
    ode_event_pullback(&entry->index, &t, entry->y, p, &system->data[slot], weights, pulled, places);
    ODE_EACH(i, ODE_STATES) sweep->adjoints.y[i][w] = pulled[i];
    ODE_EACH(r, ODE_EVENT_READS) reads[r][w] = pulled[ODE_STATES + r];
    sweep->shift[w] += pulled[ODE_STATES + ODE_EVENT_READS];
  }
  ode_add_reads(ode_notes_of(system, slot), ODE_EVENT_READS, places, reads);
}

#endif

OFG_INLINE void ode_pull_entry(ode_system *system, int slot, const ode_entry *entry,
                               ode_sweep *sweep) {
  ode_adjoints *a = &sweep->adjoints;
  const int kind = entry->kind;
  if (kind == ODE_TAPED_STEP || (ODE_GUARDS && kind == ODE_TAPED_LINE)) {
    ode_pull_step(system, slot, entry, a);
    real size = 0;
    ODE_EACH(i, ODE_STATES) size += fabs(a->y[i][0]) + fabs(a->y[i][1]);
    sweep->has_grown |= size > ODE_NEAR_OVERFLOW && size < OFG_INFINITY;
    ODE_BOTH(w) sweep->shift[w] = 0;
  } else if (kind == ODE_TAPED_RECORD) {
    ODE_EACH(i, ODE_STATES) a->y[i][0] += entry->y[i];
  } else if (kind == ODE_TAPED_INSIDE || (ODE_GUARDS && kind == ODE_TAPED_CUT)) {
    real adjoint[ODE_STATES][2];
    ODE_EACH(i, ODE_STATES) ODE_BOTH(w) {
      adjoint[i][w] = ODE_GUARDS && kind == ODE_TAPED_CUT ? a->y[i][w] : w ? 0 : entry->y[i];
      if (ODE_GUARDS && kind == ODE_TAPED_CUT) a->y[i][w] = 0;
    }
    ode_pull_inside(a, entry->amount, adjoint);
  } else if (kind == ODE_TAPED_START) {
    ode_pull_start(system, slot, a);
  } else if (kind == ODE_TAPED_EMPTY) {
    ODE_EACH(i, ODE_STATES) ODE_BOTH(w) a->y[i][w] = i == entry->index ? 0 : a->y[i][w];
  } else if (ODE_GUARDS && kind == ODE_TAPED_SHIFT) {
    ODE_EACH(i, ODE_STATES) ODE_BOTH(w) sweep->shift[w] += entry->y[i] * a->y[i][w];
  } else if (ODE_GUARDS && kind == ODE_TAPED_TIMING) {
    ODE_EACH(i, ODE_STATES) ODE_BOTH(w) {
      if (entry->y[i] != 0) a->y[i][w] += entry->y[i] * sweep->shift[w];
    }
    ODE_BOTH(w) sweep->shift[w] = 0;
  }
#if ODE_EVENTS
  if (kind == ODE_TAPED_EVENT) ode_pull_event(system, slot, entry, sweep);
#endif
}

/* Goes back over all that the tape holds. */
OFG_INLINE void ode_pull_tape(ode_system *system, int slot, ode_sweep *kept) {
  const ode_entry *entries = ode_notes_of(system, slot)->entries;
  ode_sweep sweep = *kept;
  if (sweep.count - ODE_TAPE_ENTRIES > sweep.first) sweep.first = sweep.count - ODE_TAPE_ENTRIES;
  for (; sweep.count > sweep.first; sweep.count--)
    ode_pull_entry(system, slot, entries + ((sweep.count - 1) & (ODE_TAPE_ENTRIES - 1)), &sweep);
  *kept = sweep;
}

OFG_INLINE void ode_start_sweep(const ode_job *job, const ode_progress *at, ode_notes *notes,
                                ode_sweep *sweep) {
  const ode_sweep fresh = {{{{0}}}};
  *sweep = fresh;
  sweep->tape = at->results.tape;
  sweep->count = sweep->tape.count;
  sweep->final_time = at->final_time;
  sweep->may_gain = ODE_MAY_SWITCH && job->stiff_cost > 0 &&
                    ode_steps(&at->report) >
                        job->stiff_cost * ode_stiff_steps(sweep->tape.records, at->events);
  ODE_LOOP(k, OFG_PARAMETERS) notes->sums[k][0] = notes->sums[k][1] = notes->sums[k][2] = 0;
}

/* Writes the gradient, and returns its worst relative error; or NaN if it is not finite. */
OFG_INLINE real ode_write_gradient(const ode_job *job, ofg_index member, const ode_system *system,
                                   int slot, const ode_sweep *sweep) {
  ODE_GATHER_P(system, slot);
  const ode_notes *notes = ode_notes_of(system, slot);
  const real least = ODE_GRADIENT_SHARE * sweep->tape.scale / job->rtol;
  real worst = 0, zero = 0;
  ODE_LOOP(j, ODE_REVERSED) {
    const int k = ode_reversed(j);
    const real *sums = notes->sums[k];
    const real size = sums[2] + least / fmax(fabs(p[k]), 1.0);
    OFG_AT(model_derivative(job->views, k), member, 0) = sums[0];
    if (fabs(sums[1]) > worst * size) worst = fabs(sums[1]) / size;
    zero += 0 * sums[0] + 0 * sums[1];
  }
  return worst + zero;
}

/* Sets the limits on the next solve's steps, or says why there is to be none. A tolerance is of no
 * use where the state is blind, but only the steps' reach. */
OFG_INLINE ode_outcome ode_refine(const ode_job *job, real error, real allowed, ode_sweep *sweep) {
  ode_tape *tape = &sweep->tape;
  const bool is_blind = !(error < ODE_BLIND_ERROR);
  if (error != error && !sweep->has_grown) return ODE_RESULT_NOT_FINITE;
  if (is_blind && sweep->may_gain) return ODE_PROVED_STIFF;
  const real shrink = is_blind ? 4 : fmin(1.2 * sqrt(sqrt(error / allowed)), 8.0);
  tape->most_reach = (float)(fmin(tape->reach, 1.0) / shrink);
  if (!is_blind)
    tape->strictness = (float)fmin(tape->strictness * shrink * shrink * shrink * shrink * shrink,
                                   fmax(job->rtol * 1e13, 1.0));
  return ODE_DONE;
}

/* Returns whether the solve has been set up to run again. */
OFG_INLINE bool ode_conclude(const ode_job *job, ode_progress *at, ode_stores *stores,
                             ode_sweep *sweep, ode_system *system, ode_stepper *stepper, int slot) {
  const ofg_index member = at->results.member;
  const bool is_replay = at->results.tape.limit != ODE_NO_LIMIT;
  if (!is_replay || at->report.outcome != ODE_DONE) ode_end(job, at, system, slot);
  if (at->report.outcome != ODE_DONE) return false;
  if (!is_replay) ode_start_sweep(job, at, ode_notes_of(system, slot), sweep);
  ode_pull_tape(system, slot, sweep);
  if (sweep->count > 0 && ode_restore_checkpoint(at, system, stepper, slot, sweep->count)) {
    sweep->first = at->results.tape.count;
    at->results.tape.skips_arrival = !ode_has_arrived(at);
    return true;
  }
  if (sweep->count == 0) {
    const real error = ode_write_gradient(job, member, system, slot, sweep);
    const real allowed = fmax(ODE_GRADIENT_MARGIN * job->rtol, ODE_LEAST_GRADIENT_ERROR);
    if (error <= fmin(allowed, ODE_BLIND_ERROR)) return false;
    const ode_outcome outcome = ode_refine(job, error, allowed, sweep);
    if (outcome != ODE_DONE) {
      job->reports[member].outcome = outcome;
      job->reports[member].time = sweep->final_time;
      ode_flag_outcome(job, outcome);
      return false;
    }
  }
  /* The start is not read again, since it passed its checks before. */
  ode_begin(job, member, 0, at, stores, system, stepper, slot);
  at->results.tape.most_reach = sweep->tape.most_reach;
  at->results.tape.strictness = sweep->tape.strictness;
  if (sweep->count > 0) at->results.tape.limit = sweep->count;
  sweep->first = 0;
  return true;
}

#else

typedef char ode_sweep;

OFG_INLINE bool ode_conclude(const ode_job *job, ode_progress *at, ode_stores *stores,
                             ode_sweep *sweep, ode_system *system, ode_stepper *stepper, int slot) {
  ode_end(job, at, system, slot);
  return false;
}

#endif

#endif
