/* The state-space method, whose numerics start in gp/kernels/series_model.h. */
#ifndef OFG_GP_SERIES_SERIES_H
#define OFG_GP_SERIES_SERIES_H

#include "gp/gp.h"

/* Fills the plan's `series` if the kernel's terms have a state-space form. `actuals` are the two
 * points, and then the model's arguments. */
ofg_status series_write_code(gp_plan *plan, const lang_node *terms, const lang_actual *actuals);

/* An estimate for one point, and for a call, in operations of the dense algebra. */
double series_point_work(int states);
double series_work(const gp_plan *plan, int64_t columns);

bool series_is_sorted(const gp_plan *plan, const ofg_array *x);

/* Sorts the points, and cuts them into chunks. */
ofg_status series_prepare(gp_plan *plan, const ofg_array *x);

typedef struct series_task {
  gp_form form; /* any but the factor and its pullback */
  int64_t columns;
  int64_t joint_points;  /* of a prediction that needs their covariance */
  bool has_point_slopes; /* the gradient is wanted for a noise that each point has */
  bool is_contrast;      /* these two as in a series_job */
  bool is_smoothing;
  bool has_variances; /* of a prediction */
} series_task;

/* The doubles of scratch memory that a task needs. */
int64_t series_room(const gp_plan *plan, const series_task *task);

/* Enqueues a task, up to each group's report. The job has its inputs and outputs, which are on the
 * device, and this sets the rest. */
ofg_status series_enqueue(gp_plan *plan, channel *on, const series_task *task, double *scratch,
                          gp_job *job);

#endif
