/* What the library hands to the kernel that judges a GP's results on the device. */
#ifndef OFG_GP_KERNELS_GP_VERDICT_JOB_H
#define OFG_GP_KERNELS_GP_VERDICT_JOB_H

#include "gp/kernels/gp_job.h"
#include "runtime/kernels/transfer_job.h"

/* How an output's staged array divides among the groups. */
typedef enum gp_division { GP_ITEM_PER_GROUP, GP_ITEM_PER_POINT, GP_ELEMENT_PER_POINT } gp_division;

/* A call stages a derivative for each argument, and at most this many more outputs. */
enum { GP_OTHER_OUTPUTS = 4 };

typedef struct gp_staged {
  typed_view values;
  ofg_index size;
  ofg_index count;
  gp_division division;
} gp_staged;

typedef struct gp_verdict_job {
  const gp_group *groups;
  gp_report *reports; /* may be NULL */
  view noise;
  ofg_index noise_points; /* 0 if the noise has an item for each group */
  view variance;          /* of new points, or with NULL data */
  typed_view status;
  int keeps_failure; /* one that `status` holds already */
  int spans;         /* of a group, if gp_screen has looked through the outputs; else 0 */
  int output_count;
  gp_staged outputs[OFG_ARGUMENTS + GP_OTHER_OUTPUTS];
} gp_verdict_job;

#endif
