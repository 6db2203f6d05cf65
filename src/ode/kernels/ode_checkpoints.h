/* A fixed number of copies of a solve, from which it writes again what its tape no longer holds.
 *
 * Each pass may use half of those that are free. It takes one whenever it has filled the tape, and
 * if it runs out, it drops every other one and doubles their spacing. So the passes over any step
 * grow as the logarithm of the steps. */
#ifndef OFG_ODE_KERNELS_ODE_CHECKPOINTS_H
#define OFG_ODE_KERNELS_ODE_CHECKPOINTS_H

#include "ode/kernels/ode_progress.h"

#if ODE_REVERSES

/* All of a stepper's fields have an element of eight bytes for each slot. */
#define ODE_STEPPER_WORDS ((int)(sizeof(ode_stepper) / sizeof(real) / ODE_WIDTH))

typedef struct ode_checkpoint {
  ode_progress at;
#if ODE_WIDTH > 1
  real stepper[ODE_STEPPER_WORDS];
#else
  ode_stepper stepper;
#endif
  double t0, first, last;
  real floor[ODE_OWN_SCALE ? ODE_SIZE : 1];
  real washout;
  ode_segment segment;
  ode_pending queue[ODE_HAS_DOSES ? ODE_OWN_QUEUE : 1];
} ode_checkpoint;

typedef struct ode_checkpoints {
  int count;
  int first; /* of those that the pass in hand may use */
  int end;
  ofg_index spacing;
  ode_checkpoint list[ODE_CHECKPOINTS];
} ode_checkpoints;

/* A solve's scratch memory, after p. */
typedef struct ode_notes {
  ode_checkpoints checkpoints;
  /* For each element of p: the derivative, an estimate of its error, and the sum of the sizes of
   * its terms. */
  real sums[OFG_PARAMETERS][3];
  ode_entry entries[ODE_TAPE_ENTRIES + 1];
} ode_notes;

typedef char ode_notes_must_fit[sizeof(ode_notes) + ODE_P_BYTES <= ODE_PART_BYTES ? 1 : -1];

OFG_INLINE ode_notes *ode_notes_of(const ode_system *system, int slot) {
  return (ode_notes *)((char *)ode_scratch_of(system, slot) + ODE_P_BYTES);
}

/* Readies a pass from where the tape stands. */
OFG_INLINE void ode_start_pass(ode_checkpoints *all, ode_tape *tape, ofg_index limit) {
  all->first = all->count;
  all->end = all->first + (ODE_CHECKPOINTS - all->first) / 4 * 2;
  all->spacing = ODE_TAPE_ENTRIES;
  tape->limit = limit;
  tape->next_mark = all->end > all->first ? tape->count + all->spacing : ODE_NO_LIMIT;
}

OFG_INLINE void ode_start_tape(ode_tape *tape, const ode_system *system, int slot) {
  ode_notes *notes = ode_notes_of(system, slot);
  tape->entries = notes->entries;
  tape->refinement.most_reach = (float)OFG_INFINITY;
  tape->refinement.strictness = 1;
  notes->checkpoints.count = 0;
  ode_start_pass(&notes->checkpoints, tape, ODE_NO_LIMIT);
}

OFG_OUTLINE void ode_thin_checkpoints(ode_checkpoints *all) {
  const int kept = (all->end - all->first) / 2;
  ODE_LOOP(i, kept) all->list[all->first + i] = all->list[all->first + 2 * i + 1];
  all->count = all->first + kept;
  all->spacing *= 2;
}

/* For a solve whose step has just been accepted. */
OFG_INLINE void ode_take_checkpoint(ode_progress *at, const ode_system *system,
                                    const ode_stepper *stepper, int slot) {
  ode_checkpoints *all = &ode_notes_of(system, slot)->checkpoints;
  ode_checkpoint *kept = &all->list[all->count++];
  kept->at = *at;
#if ODE_WIDTH > 1
  ODE_LOOP(i, ODE_STEPPER_WORDS)
  __builtin_memcpy(&kept->stepper[i], (const real *)stepper + i * ODE_WIDTH + slot, sizeof(real));
#else
  kept->stepper = *stepper;
#endif
  kept->t0 = system->t0[slot];
  kept->first = system->first[slot];
  kept->last = system->last[slot];
  ODE_EACH(i, ODE_OWN_SCALE * ODE_SIZE) kept->floor[i] = system->floor[i][slot];
  kept->washout = system->washout[slot];
  kept->segment = system->segment[slot];
  ODE_LOOP(i, ODE_HAS_DOSES * at->dosing.queue.count) kept->queue[i] = at->dosing.queue.items[i];
  if (all->count == all->end) ode_thin_checkpoints(all);
  at->results.tape.next_mark = at->results.tape.count + all->spacing;
}

/* Takes the solve back to the last checkpoint before the tape's `limit`, if there is one. */
OFG_INLINE bool ode_restore_checkpoint(ode_progress *at, ode_system *system, ode_stepper *stepper,
                                       int slot, ofg_index limit) {
  ode_checkpoints *all = &ode_notes_of(system, slot)->checkpoints;
  while (all->count > 0 && all->list[all->count - 1].at.results.tape.count >= limit) all->count--;
  if (all->count == 0) return false;
  const ode_checkpoint *kept = &all->list[all->count - 1];
  *at = kept->at;
#if ODE_WIDTH > 1
  ODE_LOOP(i, ODE_STEPPER_WORDS)
  __builtin_memcpy((real *)stepper + i * ODE_WIDTH + slot, &kept->stepper[i], sizeof(real));
#else
  *stepper = kept->stepper;
#endif
  system->t0[slot] = kept->t0;
  system->first[slot] = kept->first;
  system->last[slot] = kept->last;
  ODE_EACH(i, ODE_OWN_SCALE * ODE_SIZE) system->floor[i][slot] = kept->floor[i];
  system->washout[slot] = kept->washout;
  system->segment[slot] = kept->segment;
  system->check[slot] = 0;
  ODE_LOOP(i, ODE_HAS_DOSES * at->dosing.queue.count) at->dosing.queue.items[i] = kept->queue[i];
  ode_start_pass(all, &at->results.tape, limit);
  return true;
}

#endif

#endif
