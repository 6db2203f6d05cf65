/* On rank 0: fits a call's arrays to ports, packs its inputs and delivers its outputs. */
#ifndef OFG_MPI_PORTS_H
#define OFG_MPI_PORTS_H

#include "plan.h"

/* What an array may be: an item of `size` elements for each position along `axis`. */
typedef struct port_rule {
  int64_t axis;
  int64_t size;
  /* Or one item: an input that all share, or an output that receives a sum. */
  bool may_be_one;
  /* Whether a job can sum its own items of such an output, so that less travels. */
  bool job_sums;
  int64_t content;
} port_rule;

/* Each of these adds the next port of the call. An output with NULL data adds an absent one. */
void port_add_absent(checked_call *call);
ofg_status port_add_input(const ofg_mpi_plan *plan, checked_call *call, const ofg_array *given,
                          const char *label, port_rule rule);
ofg_status port_add_output(const ofg_mpi_plan *plan, checked_call *call, const ofg_array *given,
                           const char *label, port_rule rule);

/* How many numbers a job gets or gives through a port, apart from the inputs that all share. */
static inline int64_t port_numbers(const port *each, int64_t direction, const span *at) {
  if (each->direction != direction || (direction == PORT_INPUT && each->axis == AXIS_NONE))
    return 0;
  return each->size * at->count[each->axis];
}

int64_t layout_numbers(const layout *shapes, int64_t direction, const span *at);

void ports_pack(ofg_mpi_plan *plan, const checked_call *call);

/* Rejects, and writes nothing, if a result overflows in a sum or in the caller's type. If
 * `has_rejects`, jobs have left NaN in their results. */
ofg_status ports_deliver(ofg_mpi_plan *plan, const checked_call *call, bool has_rejects);

#endif
