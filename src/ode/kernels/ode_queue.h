/* The starts and ends of doses that lie ahead of a solve, as a binary heap. Lags reorder doses at
 * every evaluation. A row has one item for its next start and one for its next end, however many
 * repeats it has. */
#ifndef OFG_ODE_KERNELS_ODE_QUEUE_H
#define OFG_ODE_KERNELS_ODE_QUEUE_H

#include "base/kernels/portable.h"
#include "ode/kernels/ode_job.h"

typedef struct ode_queue {
  ode_pending *items;
  int count;
} ode_queue;

/* At one time, rows come in their order, and then repeats. */
OFG_INLINE bool ode_precedes(ode_pending a, ode_pending b) {
  if (a.key != b.key) return a.key < b.key;
  return (a.repeat != 0) != (b.repeat != 0) ? a.repeat == 0 : a.edge < b.edge;
}

OFG_INLINE void ode_push(ode_queue *queue, ode_pending item) {
  int place = queue->count++;
  for (; place > 0 && ode_precedes(item, queue->items[(place - 1) / 2]); place = (place - 1) / 2)
    queue->items[place] = queue->items[(place - 1) / 2];
  queue->items[place] = item;
}

/* Takes out the first item. With `has_next`, `next` comes in. */
OFG_INLINE void ode_pop(ode_queue *queue, bool has_next, ode_pending next) {
  if (!has_next) next = queue->items[--queue->count];
  int place = 0;
  for (int child = 1; child < queue->count; place = child, child = 2 * child + 1) {
    child += child + 1 < queue->count && ode_precedes(queue->items[child + 1], queue->items[child]);
    if (!ode_precedes(queue->items[child], next)) break;
    queue->items[place] = queue->items[child];
  }
  queue->items[place] = next;
}

#endif
