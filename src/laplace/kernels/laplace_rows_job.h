/* What the library hands to the kernels of a likelihood. Each list has an element for each row. */
#ifndef OFG_LAPLACE_KERNELS_LAPLACE_ROWS_JOB_H
#define OFG_LAPLACE_KERNELS_LAPLACE_ROWS_JOB_H

#include "base/kernels/view.h"

enum { LAPLACE_BLOCK_ROWS = 1024 };

typedef struct laplace_report {
  ofg_index row;
  int check; /* or 0 if the row's results are merely not finite */
  double culprit;
} laplace_report;

typedef struct laplace_rows_job {
  ofg_index rows;
  double *y, *eta;
  double *value, *first, *second, *third; /* NaN in `first` stands for any failure */
  double *first_adjoint, *second_adjoint;
  double *gradient; /* a list for the mean, and then one for each element of p */
  laplace_report *report;
  view views[2 * OFG_ARGUMENTS];
} laplace_rows_job;

#endif
