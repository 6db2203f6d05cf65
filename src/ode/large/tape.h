/* What a large system's solve writes down for its adjoint: an entry for each step and each change,
 * and the state before some of them, in a fixed number of slots.
 *
 * The solve fills three quarters of the slots, and then drops every other checkpoint. On the way
 * back, each replay takes half of those that are free. So the passes over any step grow as the
 * logarithm of the steps. */
#ifndef OFG_ODE_LARGE_TAPE_H
#define OFG_ODE_LARGE_TAPE_H

#include <stdint.h>

#include "ode/kernels/large_job.h"
#include "offgrad/status.h"

enum { TAPE_MOST_CHECKPOINTS = 256, TAPE_FIRST_ENTRIES = 256 };

typedef struct tape_entry {
  ode_action action;
  int event;
  bool has_crossed; /* as in a large_progress */
  double t;
  union {
    double h;
    large_dose dose;
  };
  double cursor[2]; /* of its segment */
  int64_t record;   /* the first after its start */
} tape_entry;

typedef struct tape_checkpoint {
  int64_t entry;
  int slot;
} tape_checkpoint;

typedef struct large_tape {
  tape_entry first_entries[TAPE_FIRST_ENTRIES]; /* so that a short solve allocates nothing */
  tape_entry *entries;
  int64_t entry_count;
  int64_t entry_room;
  tape_checkpoint checkpoints[TAPE_MOST_CHECKPOINTS]; /* past `count`, the slots are free */
  int count;
  int room;
  int64_t spacing;
} large_tape;

/* The slots for so many states. */
int tape_room(int64_t states);

void tape_start(large_tape *tape, int64_t states);
void tape_free(large_tape *tape);

/* Gives the slot for the state before the entry, or -1 if that is not to be kept. */
ofg_status tape_add(large_tape *tape, const tape_entry *entry, int *slot);

/* For the way back. The first drops the checkpoints after an entry, and gives the last that is
 * left. The second spaces new ones over so many entries from there, and the third gives the slot of
 * one. */
tape_checkpoint tape_last_before(large_tape *tape, int64_t entry);
int64_t tape_stride(const large_tape *tape, int64_t distance);
int tape_push(large_tape *tape, int64_t entry);

#endif
