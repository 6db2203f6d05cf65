/* What a solve writes down for its adjoint, which ode/kernels/ode_adjoint.h reads backward. Each
 * entry stands for the linear map that a column of sensitivities would go through. The tape is a
 * ring, which holds the last ODE_TAPE_ENTRIES. A stepper's file comes before this one. */
#ifndef OFG_ODE_KERNELS_ODE_TAPE_H
#define OFG_ODE_KERNELS_ODE_TAPE_H

#include "ode/kernels/ode_refinement.h"
#include "ode/kernels/ode_tolerance.h"

#if ODE_REVERSES

/* With S for a column, and σ for the derivative of a change's time: */
typedef enum ode_entry_kind {
  ODE_TAPED_START,  /* S is that of the initial state */
  ODE_TAPED_STEP,   /* from y at t, of the length `amount`, with what its stepper has kept */
  ODE_TAPED_RECORD, /* y is the record's adjoint, at the end of the last step */
  ODE_TAPED_INSIDE, /* the same, at the fraction `amount` of it */
  ODE_TAPED_CUT,    /* the last step stands only up to the fraction `amount` */
  ODE_TAPED_LINE,   /* a step of Euler's method from y at t, of the length `amount` */
  ODE_TAPED_EMPTY,  /* the element `index` of S is 0 */
  ODE_TAPED_TIMING, /* σ is y · S */
  ODE_TAPED_SHIFT,  /* S gains y σ */
  ODE_TAPED_EVENT   /* the event function takes y at t, and the number `index` */
} ode_entry_kind;

typedef struct ode_entry {
  int kind;
  int index;
  double amount;
  real y[ODE_STATES];
  double t;
  double t0; /* these four are the system's */
  double first;
  double last;
  ode_segment segment;
  real kept[STEPPER_KEPT][ODE_STATES];
} ode_entry;

typedef struct ode_tape {
  ode_entry *entries;  /* with one to spare, for what lies past the limit */
  ofg_index count;     /* since the start of the solve */
  ofg_index limit;     /* at which a replay stops */
  ofg_index next_mark; /* the count at which a checkpoint is due */
  ofg_index records;
  real weight; /* the sum over those of each adjoint's size */
  real scale;  /* the same, each times its state's tolerance */
  real peak;   /* of all states, in a run after the first */
  float reach; /* the most so far of a step's length over the time to the next record */
  ode_refinement refinement;
  bool skips_arrival;
} ode_tape;

#define ODE_NO_LIMIT 0x7fffffffffffffffLL

/* A thread's slots have more tapes than the CPU follows by itself. */
#define ODE_ENTRIES_AHEAD 2
OFG_INLINE void ode_expect_entry(const ode_tape *tape, ofg_index place) {
#ifndef __CUDACC__
  const char *entry = (const char *)(tape->entries + (place & (ODE_TAPE_ENTRIES - 1)));
  for (int done = 0; done < (int)sizeof(ode_entry) && done < 512; done += 64)
    __builtin_prefetch(entry + done);
#endif
}

OFG_INLINE ode_entry *ode_tape_entry(ode_tape *tape, ode_entry_kind kind, double amount) {
  const ofg_index place = tape->count++;
  ode_entry *entry =
      tape->entries + (place < tape->limit ? place & (ODE_TAPE_ENTRIES - 1) : ODE_TAPE_ENTRIES);
  entry->kind = kind;
  entry->amount = amount;
  return entry;
}

/* An entry for which the model is evaluated again, at the state of z and an elapsed time. */
OFG_INLINE ode_entry *ode_tape_point(ode_tape *tape, ode_entry_kind kind, double amount,
                                     const ode_system *system, int slot, double t, ode_vector z) {
  ode_entry *entry = ode_tape_entry(tape, kind, amount);
  ODE_EACH(i, ODE_STATES) entry->y[i] = z[i][slot];
  entry->t = t;
  entry->t0 = system->t0[slot];
  entry->first = system->first[slot];
  entry->last = system->last[slot];
  entry->segment = system->segment[slot];
  return entry;
}

/* The fraction `part` of the step stands, and the next record is `due`. */
OFG_INLINE void ode_tape_step(ode_tape *tape, const ode_system *system, ode_stepper *stepper,
                              int slot, double part, double due) {
  ode_entry *entry = ode_tape_point(tape, ODE_TAPED_STEP, stepper->h[slot], system, slot,
                                    stepper->t[slot], stepper->before);
  ODE_EACH_STAGE
  for (int stage = 0; stage < STEPPER_KEPT; stage++)
    ODE_EACH(i, ODE_STATES) entry->kept[stage][i] = stepper->kept[stage][i][slot];
  if (tape->refinement.count > 0)
    ODE_EACH(i, ODE_STATES) tape->peak = fmax(tape->peak, fabs(entry->y[i]));
  if (part < 1) ode_tape_entry(tape, ODE_TAPED_CUT, part);
  if (stepper->h[slot] > tape->reach * due) tape->reach = (float)(stepper->h[slot] / due);
}

OFG_INLINE void ode_tape_emptying(ode_tape *tape, int state) {
  ode_tape_entry(tape, ODE_TAPED_EMPTY, 0)->index = state;
}

/* For the two kinds that give σ, or take it. Only a crossing's moves with what is reversed. */
OFG_INLINE void ode_tape_vector(ode_tape *tape, ode_entry_kind kind, real factor, const real *y) {
  if (!ODE_GUARDS) return;
  ode_entry *entry = ode_tape_entry(tape, kind, 0);
  ODE_EACH(i, ODE_STATES) entry->y[i] = factor != 0 ? factor * y[i] : 0;
}

/* `place` is the record's fraction of the last step. */
OFG_INLINE void ode_tape_record(ode_tape *tape, const ode_system *system, int slot, double place,
                                const real *y, const real *adjoint) {
  ode_entry *entry = ode_tape_entry(tape, place < 1 ? ODE_TAPED_INSIDE : ODE_TAPED_RECORD, place);
  ODE_EACH(i, ODE_STATES) entry->y[i] = 0;
  tape->records++;
  ODE_EACH(i, ODE_OUTPUTS) {
    if (!ode_is_weighed(i)) continue;
    const int state = ode_output(i);
    entry->y[state] += adjoint[i];
    tape->weight += fabs(adjoint[i]);
    tape->scale += fabs(adjoint[i]) * ode_tolerance(system, slot, 0, state, y[state], y[state]);
  }
}

/* A replay starts as a new solve does, with an arrival, though its checkpoint may have had none. */
OFG_INLINE bool ode_skips_arrival(ode_tape *tape) {
  const bool skips = tape->skips_arrival;
  tape->skips_arrival = false;
  return skips;
}

#define ODE_TAPE(statement) statement

#else

#define ODE_TAPE(statement)

#endif

#endif
