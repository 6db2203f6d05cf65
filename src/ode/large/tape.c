/* The entries of a large system's solve, and the places of its checkpoints. */
#include "ode/large/tape.h"

#include <string.h>

#include "base/counts.h"
#include "base/memory.h"

enum { FEWEST_CHECKPOINTS = 48, CHECKPOINT_BYTES = 32 << 20 };

int tape_room(int64_t states) {
  return (int)larger(
      FEWEST_CHECKPOINTS,
      smaller(TAPE_MOST_CHECKPOINTS, CHECKPOINT_BYTES / (int64_t)sizeof(double) / states));
}

void tape_start(large_tape *tape, int64_t states) {
  tape->entries = tape->first_entries;
  tape->entry_room = TAPE_FIRST_ENTRIES;
  tape->entry_count = tape->count = 0;
  tape->room = tape_room(states);
  tape->spacing = 1;
  for (int i = 0; i < tape->room; i++) tape->checkpoints[i].slot = i;
}

void tape_free(large_tape *tape) {
  if (tape->entries != tape->first_entries) memory_free(tape->entries);
}

int tape_push(large_tape *tape, int64_t entry) {
  tape->checkpoints[tape->count].entry = entry;
  return tape->checkpoints[tape->count++].slot;
}

static void thin(large_tape *tape) {
  tape->count = (tape->count + 1) / 2;
  tape->spacing *= 2;
  for (int i = 1; i < tape->count; i++) {
    const tape_checkpoint dropped = tape->checkpoints[i];
    tape->checkpoints[i] = tape->checkpoints[i + i];
    tape->checkpoints[i + i] = dropped;
  }
}

ofg_status tape_add(large_tape *tape, const tape_entry *entry, int *slot) {
  if (tape->entry_count == tape->entry_room) {
    tape_entry *grown = memory_resize(NULL, (size_t)tape->entry_room * 2, sizeof *grown);
    if (!grown) return OFG_ERROR_MEMORY;
    memcpy(grown, tape->entries, (size_t)tape->entry_count * sizeof *grown);
    tape_free(tape);
    tape->entries = grown;
    tape->entry_room *= 2;
  }
  const int64_t number = tape->entry_count++;
  tape->entries[number] = *entry;
  if (number % tape->spacing == 0 && tape->count >= tape->room * 3 / 4) thin(tape);
  *slot = number % tape->spacing == 0 ? tape_push(tape, number) : -1;
  return OFG_OK;
}

tape_checkpoint tape_last_before(large_tape *tape, int64_t entry) {
  while (tape->checkpoints[tape->count - 1].entry > entry) tape->count--;
  return tape->checkpoints[tape->count - 1];
}

int64_t tape_stride(const large_tape *tape, int64_t distance) {
  const int free = tape->room - tape->count;
  return distance <= free + 1 ? 1 : divide_up(distance, 1 + (free + 1) / 2);
}
