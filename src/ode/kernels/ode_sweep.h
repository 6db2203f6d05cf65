/* Takes the adjoints back over the entries of the tapes. A thread's slots take their steps
 * together.
 */
#ifndef OFG_ODE_KERNELS_ODE_SWEEP_H
#define OFG_ODE_KERNELS_ODE_SWEEP_H

#include "ode/kernels/ode_checkpoints.h"
#include "ode/kernels/ode_step_adjoint.h"

/* An adjoint this large may be about to overflow, from steps that are unstable for it. */
#define ODE_NEAR_OVERFLOW 1e200

/* How far one slot has come. This lasts through the replays. */
typedef struct ode_sweep {
  ofg_index count;    /* of the entries that are left */
  ofg_index first;    /* the first that the tape holds; zero both in a slot that has no solve */
  ofg_index replayed; /* the first that the last replay has written */
  real shift[2];      /* the adjoints of the derivative of a change's time */
  bool has_grown;
  ode_tape tape; /* these three from the end of the solve */
  bool may_gain; /* from the stiff method */
  double final_time;
} ode_sweep;

typedef struct ode_sweeps {
  ode_adjoints adjoints;
  ode_sweep slots[ODE_WIDTH];
} ode_sweeps;

#define ODE_EACH_ADJOINT(i, which) ODE_EACH(i, ODE_STATES) ODE_BOTH(which)

OFG_INLINE void ode_start_sweep(ode_sweeps *all, const ode_system *system, int slot,
                                const ode_tape *tape) {
  const ode_sweep fresh = {tape->count, 0, 0, {0, 0}, false, *tape};
  all->slots[slot] = fresh;
  ODE_EACH_ADJOINT(i, w) {
    all->adjoints.y[i][w][slot] = 0;
    ODE_EACH(m, ODE_TERMS) all->adjoints.terms[m][i][w][slot] = 0;
  }
  ode_notes *notes = ode_notes_of(system, slot);
  ODE_LOOP(k, OFG_PARAMETERS) notes->sums[k][0] = notes->sums[k][1] = notes->sums[k][2] = 0;
}

/* `place` is in p, or may be outside it where a branch that is not taken reads a table. */
OFG_INLINE void ode_add_read(const ode_system *system, int slot, real place, real adjoint,
                             real error) {
  if (!(place >= 0 && place < OFG_PARAMETERS)) return;
  real *sums = ode_notes_of(system, slot)->sums[(int)place];
  sums[0] += adjoint;
  sums[1] += error;
  sums[2] += fabs(adjoint);
}

OFG_INLINE void ode_enter_entry(ode_system *system, int slot, const ode_entry *entry) {
  system->t0[slot] = entry->t0;
  system->first[slot] = entry->first;
  system->last[slot] = entry->last;
  system->segment[slot] = entry->segment;
}

OFG_INLINE void ode_load_step(ode_adjoints *a, ode_system *system, int slot,
                              const ode_entry *entry) {
  ode_enter_entry(system, slot, entry);
  if (ODE_HAS_EVENTS) ode_refresh_slot(system, slot);
  a->t[slot] = entry->t;
  a->h[slot] = entry->amount;
  ODE_EACH(i, ODE_STATES) a->start[i][slot] = entry->y[i];
  ODE_EACH_STAGE
  for (int stage = 0; stage < STEPPER_KEPT; stage++)
    ODE_EACH(i, ODE_STATES) a->kept[stage][i][slot] = entry->kept[stage][i];
}

/* Takes in what a step has read of p. */
OFG_INLINE void ode_leave_step(ode_sweeps *all, const ode_system *system, int slot) {
  const ode_adjoints *a = &all->adjoints;
  ode_sweep *sweep = &all->slots[slot];
  ODE_GATHER_P(system, slot);
  real places[ODE_RHS_READS + 1], size = 0;
  ode_rhs_places(p, &system->data[slot], &system->segment[slot], places);
  ODE_EACH(r, ODE_RHS_READS)
  ode_add_read(system, slot, places[r], a->reads[r][0][slot], a->reads[r][1][slot]);
  ODE_EACH(i, ODE_STATES) size += fabs(a->y[i][0][slot]);
  if (size > ODE_NEAR_OVERFLOW && size < OFG_INFINITY) sweep->has_grown = true;
  ODE_EACH(w, ODE_GUARDS ? 2 : 0) sweep->shift[w] = 0;
}

/* Adds to the adjoints of the interpolant's coefficients, for a value at a fraction of the step. */
OFG_INLINE void ode_pull_inside(ode_adjoints *a, int slot, int which, int i, double place,
                                real adjoint) {
  ODE_EACH(m, ODE_TERMS) {
    a->terms[m][i][which][slot] += adjoint;
    adjoint *= place;
  }
}

OFG_INLINE void ode_pull_start(ode_adjoints *a, const ode_system *system, int slot) {
#if ODE_HAS_INITIAL_STATE
  ODE_GATHER_P(system, slot);
  real weights[ODE_STATES], pulled[2][ODE_INITIAL_READS + 1], places[ODE_INITIAL_READS + 1];
  ODE_LOOP(w, 2) {
    ODE_EACH(i, ODE_STATES) weights[i] = a->y[i][w][slot];
    ode_initial_pullback(p, &system->data[slot], weights, pulled[w], places);
  }
  ODE_LOOP(r, ODE_INITIAL_READS) ode_add_read(system, slot, places[r], pulled[0][r], pulled[1][r]);
#else
  ODE_EACH(i, ODE_STATES) ode_add_read(system, slot, i, a->y[i][0][slot], a->y[i][1][slot]);
#endif
  ODE_EACH_ADJOINT(i, w) a->y[i][w][slot] = 0;
}

#if ODE_EVENTS

OFG_INLINE void ode_pull_event(ode_sweeps *all, const ode_system *system, int slot,
                               const ode_entry *entry) {
  enum { TIME = ODE_STATES + ODE_EVENT_READS };
  ODE_GATHER_P(system, slot);
  const real t = entry->t0 + entry->t;
  real weights[ODE_STATES], pulled[2][TIME + 1], places[ODE_EVENT_READS + 1];
  ODE_BOTH(w) {
    ODE_EACH(i, ODE_STATES) weights[i] = all->adjoints.y[i][w][slot];
    ode_event_pullback(&entry->index, &t, entry->y, p, &system->data[slot], weights, pulled[w],
                       places);
    ODE_EACH(i, ODE_STATES) all->adjoints.y[i][w][slot] = pulled[w][i];
    all->slots[slot].shift[w] += pulled[w][TIME];
  }
  ODE_LOOP(r, ODE_EVENT_READS)
  ode_add_read(system, slot, places[r], pulled[0][ODE_STATES + r], pulled[1][ODE_STATES + r]);
}

#endif

/* For the entries that only guards bring. */
OFG_INLINE void ode_pull_crossing(ode_sweeps *all, ode_system *system, int slot,
                                  const ode_entry *entry) {
  ode_adjoints *a = &all->adjoints;
  real *shift = all->slots[slot].shift;
  if (entry->kind == ODE_TAPED_CUT) {
    ODE_EACH_ADJOINT(i, w) {
      ode_pull_inside(a, slot, w, i, entry->amount, a->y[i][w][slot]);
      a->y[i][w][slot] = 0;
    }
  } else if (entry->kind == ODE_TAPED_SHIFT) {
    ODE_EACH_ADJOINT(i, w) shift[w] += entry->y[i] * a->y[i][w][slot];
  } else if (entry->kind == ODE_TAPED_TIMING) {
    ODE_EACH_ADJOINT(i, w) if (entry->y[i] != 0) a->y[i][w][slot] += entry->y[i] * shift[w];
    ODE_BOTH(w) shift[w] = 0;
  } else if (entry->kind == ODE_TAPED_LINE) {
    ode_enter_entry(system, slot, entry);
    ODE_GATHER_MODEL(system, slot);
    const real t = ode_model_time(system, slot, entry->t);
    ODE_BOTH(w) {
      real weights[ODE_STATES], pulled[ODE_PULLED];
      ODE_EACH(i, ODE_STATES) weights[i] = entry->amount * a->y[i][w][slot];
      ode_rhs_pullback(&t, entry->y, ODE_MODEL(system, slot), weights, pulled);
      ODE_EACH(i, ODE_STATES) a->y[i][w][slot] += pulled[i];
      ODE_EACH(r, ODE_RHS_READS) a->reads[r][w][slot] = pulled[ODE_STATES + r];
    }
    ode_leave_step(all, system, slot);
  }
#if ODE_EVENTS
  if (entry->kind == ODE_TAPED_EVENT) ode_pull_event(all, system, slot, entry);
#endif
}

/* Goes back to the slot's next step, and loads that. Returns whether the tape holds one. */
OFG_INLINE bool ode_seek_step(ode_sweeps *all, ode_system *system, int slot) {
  ode_adjoints *a = &all->adjoints;
  ode_sweep *sweep = &all->slots[slot];
  while (sweep->count > sweep->first) {
    const ode_entry *entry = sweep->tape.entries + (--sweep->count & (ODE_TAPE_ENTRIES - 1));
    const int kind = entry->kind;
    ode_expect_entry(&sweep->tape, sweep->count - ODE_ENTRIES_AHEAD);
    if (kind == ODE_TAPED_STEP) {
      ode_load_step(a, system, slot, entry);
      return true;
    }
    if (kind == ODE_TAPED_RECORD) {
      ODE_EACH(i, ODE_STATES) a->y[i][0][slot] += entry->y[i];
    } else if (STEPPER_INTERPOLATES && kind == ODE_TAPED_INSIDE) {
      ODE_EACH(i, ODE_STATES) ode_pull_inside(a, slot, 0, i, entry->amount, entry->y[i]);
    } else if (kind == ODE_TAPED_START) {
      ode_pull_start(a, system, slot);
    } else if (kind == ODE_TAPED_EMPTY) {
      ODE_EACH_ADJOINT(i, w) a->y[i][w][slot] = i == entry->index ? 0 : a->y[i][w][slot];
    } else if (ODE_GUARDS) {
      ode_pull_crossing(all, system, slot, entry);
    }
  }
  return false;
}

/* Goes back over all that the tapes hold. */
OFG_INLINE void ode_pull_tapes(ode_sweeps *all, ode_system *system) {
  for (;;) {
    bool has_work = false;
    ODE_LOOP(slot, ODE_WIDTH) {
      const bool moves = ode_seek_step(all, system, slot);
      all->adjoints.moves[slot] = moves;
      has_work |= moves;
    }
    if (!has_work) return;
    ode_pull_steps(&all->adjoints, system);
    ODE_LOOP(slot, ODE_WIDTH) if (all->adjoints.moves[slot] != 0) ode_leave_step(all, system, slot);
  }
}

#endif
