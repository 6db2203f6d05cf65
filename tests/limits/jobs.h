/* Jobs in which one dimension has any size. Their inputs repeat one item, so a size may be far
 * larger than memory. */
#ifndef LIMITS_JOBS_H
#define LIMITS_JOBS_H

#include "../support/support.h"

typedef union job_call {
  ofg_gp_call gp;
  ofg_ode_call ode;
  ofg_glm_call glm;
} job_call;

typedef struct job {
  ofg_context *context;
  ofg_status status; /* of making the data and the plan */
  ofg_plan *plan;
  job_call call;
  ofg_input parameter;
  ofg_status (*evaluate)(const struct job *made);
} job;

/* Fills a job that has only its context. All that it makes lasts as long as one test. */
typedef void job_maker(job *made, int64_t size);

job_maker with_data_sets, with_data_elements, with_threads;
job_maker with_points, with_matrix_order, with_dimensions, with_length_scales, with_groups;
job_maker with_large_groups, with_y_columns, with_new_points, with_joint_points, with_draws;
job_maker with_members, with_records, with_states, with_stiff_states, with_large_states;
job_maker with_dense_stiff_states;
job_maker with_parameters, with_large_parameters, with_large_sensitivities, with_outputs,
    with_max_steps;
job_maker with_dosing_records, with_repeats, with_repeats_under_infusion;
job_maker with_repeats_under_infusions, with_simultaneous_doses, with_knots;
job_maker with_rows, with_columns, with_vectors;

#endif
