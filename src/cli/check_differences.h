/* Finite differences of a model's log density, which know nothing of its gradient. */
#ifndef OFG_CLI_CHECK_DIFFERENCES_H
#define OFG_CLI_CHECK_DIFFERENCES_H

#include "cli/check_model.h"

typedef struct difference {
  int element; /* or ALL_ELEMENTS */
  double slope;
  double uncertainty;
  double far_slope; /* another one, on which the longest steps agree; or NaN */
  double steepness; /* the root of the curvature: the slope one posterior deviation from a mode */
} difference;

typedef struct differences {
  int count;
  difference *each;
  double *direction; /* of ALL_ELEMENTS, with a length of 1 */
} differences;

/* On the CPU, where the log density at the point is `value`. If the options allow fewer elements
 * than there are, the last difference is along a direction that moves them all. */
ofg_status differences_take(built_model *model, double value, differences *out);
void differences_free(differences *taken);

#endif
