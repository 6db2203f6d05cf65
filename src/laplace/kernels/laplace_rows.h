/* A likelihood's kernels, which run on the host. The generated code before this file defines:
 *
 *   laplace_row_slopes     the first two derivatives in eta
 *   laplace_row_terms      the value, and the first three
 *   laplace_row_pullback   the gradient in eta and p of the value, plus the first two derivatives
 *                          times their adjoints */
#include "laplace/kernels/laplace_rows_job.h"

/* Runs `row` over the block's rows. */
#define EACH_ROW(row)                                                                              \
  const ofg_index first_ = block * LAPLACE_BLOCK_ROWS;                                             \
  const ofg_index end_ =                                                                           \
      job->rows - first_ < LAPLACE_BLOCK_ROWS ? job->rows : first_ + LAPLACE_BLOCK_ROWS;           \
  OFG_EACH_LANE(row, first_, end_)

/* Declares the inputs that each routine starts with, ROW_INPUTS. */
#define LOAD_ROW(row)                                                                              \
  real p[OFG_PARAMETERS + 1];                                                                      \
  model_parameters_at(job->views, row, p);                                                         \
  const model_data data = model_data_at(job->views, row, 0);                                       \
  const real y = job->y[row], eta = job->eta[row];                                                 \
  real culprit = 0
#define ROW_INPUTS &y, &eta, p, &data

OFG_KERNEL(laplace_slopes, laplace_rows_job) {
  EACH_ROW(row) {
    LOAD_ROW(row);
    real out[2];
    const int check = laplace_row_slopes(ROW_INPUTS, out, &culprit);
    job->first[row] = check ? OFG_NAN : out[0];
    job->second[row] = out[1];
  }
}

OFG_KERNEL(laplace_terms, laplace_rows_job) {
  EACH_ROW(row) {
    LOAD_ROW(row);
    real out[4];
    const int check = laplace_row_terms(ROW_INPUTS, out, &culprit);
    job->value[row] = out[0];
    job->first[row] = check || !ofg_is_finite(out[0]) ? OFG_NAN : out[1];
    job->second[row] = out[2];
    job->third[row] = out[3];
  }
}

OFG_KERNEL(laplace_pullback, laplace_rows_job) {
  EACH_ROW(row) {
    LOAD_ROW(row);
    const real adjoints[2] = {job->first_adjoint[row], job->second_adjoint[row]};
    real out[OFG_PARAMETERS + 1];
    laplace_row_pullback(ROW_INPUTS, adjoints, out);
    OFG_UNROLL
    for (int k = 0; k <= OFG_PARAMETERS; k++) job->gradient[k * job->rows + row] = out[k];
  }
}

/* One block says why the report's row has failed. */
OFG_KERNEL(laplace_diagnose, laplace_rows_job) {
  LOAD_ROW(job->report->row);
  real out[4];
  job->report->check = laplace_row_terms(ROW_INPUTS, out, &culprit);
  job->report->culprit = job->report->check ? culprit : out[0];
}
