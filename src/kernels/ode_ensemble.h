/* The ensemble kernel: each thread takes one solve from its start to its last record. */
#include "kernels/ode_explicit.h"
#include "kernels/ode_results.h"

/* A step shorter than this fraction of the elapsed time no longer separates its stages. */
#define ODE_SHORTEST_STEP 4e-15

OFG_INLINE void ode_load(const ode_job *job, const ode_results *results, ode_system *system,
                         real *z) {
  model_parameters_at(job->views, results->member, system->p);
  system->data = model_data_at(job->views, job->first + results->member, 0);
  system->t0 = job->t0.data ? OFG_AT(job->t0, job->first + results->member, 0) : 0;
  system->relative_tolerance = job->relative_tolerance;
  system->absolute_tolerance = job->absolute_tolerance;
  system->check = 0;
  system->culprit = 0;
  ODE_EACH(i, ODE_STATES) z[i] = system->p[i];
  ODE_EACH(column, ODE_COLUMNS) {
    int varied = ode_column(results->part * ODE_COLUMNS + column);
    ODE_EACH(i, ODE_STATES) z[(1 + column) * ODE_STATES + i] = i == varied;
#if ODE_PARTS > 1
    OFG_UNROLL
    for (int k = 0; k < OFG_PARAMETERS; k++)
      system->seed[column * OFG_PARAMETERS + k] = k == varied;
#endif
  }
}

/* Fills in the report's step counts, and its time, which after a failure is when that happened. */
OFG_INLINE ode_outcome ode_integrate(const ode_job *job, ode_system *system, ode_results *results,
                                     ode_report *report) {
  ofg_index member = job->first + results->member;
  ofg_index record = job->offsets ? job->offsets[member] : member * job->records_each;
  ofg_index end = job->offsets ? job->offsets[member + 1] : record + job->records_each;
  const double *time = job->times + (job->shares_times ? 0 : record);
  ode_stepper stepper;
  ode_load(job, results, system, stepper.after);
  report->time = system->t0;
  if (!ode_all_finite(system->p, OFG_PARAMETERS)) return ODE_INPUT_NOT_FINITE;
  if (record == end) return ODE_DONE;

  double span = time[end - record - 1] - system->t0;
  const real *slope = stepper_start(&stepper, system, span > 0);
  if (system->check) return ODE_RHS_CHECK;
  if (!ode_all_finite(slope, ODE_SIZE)) return ODE_RHS_NOT_FINITE;
  double h = ode_first_step(system, stepper.after, slope, span);
  double reached = 0;
  double due = *time - system->t0;
  float history = -13;
  bool accepted = true;
  for (;;) {
    if (accepted) {
      while (due <= reached) {
        real z[ODE_SIZE];
        stepper_interpolate(&stepper, due, z);
        ode_outcome outcome = ode_take_record(job, system, results, record, z);
        if (outcome != ODE_DONE) report->time = *time;
        if (outcome != ODE_DONE || ++record == end) return outcome;
        due = *++time - system->t0;
      }
      stepper_advance(&stepper, reached);
    }
    bool is_last = 1.01 * h >= span - reached;
    bool is_stuck = !is_last && h <= ODE_SHORTEST_STEP * reached + 1e-300;
    if (is_stuck || system->check < 0 ||
        report->accepted_steps + report->rejected_steps >= job->max_steps) {
      report->time = system->t0 + reached;
      return system->check ? ODE_RHS_CHECK : is_stuck ? ODE_STEP_TOO_SMALL : ODE_TOO_MANY_STEPS;
    }
    if (is_last) h = span - reached;

    /* A stage of a step that is too long may leave the model's domain though the solution does not,
     * so a failed check only shortens the step. It is reported if that does not help. */
    system->check = 0;
    real error = stepper_try(&stepper, system, h);
    if (system->check) error = OFG_NAN;
    float factor = ode_step_factor(error, !accepted, &history);
    accepted = error <= 1;
    report->accepted_steps += accepted;
    report->rejected_steps += !accepted;
    if (accepted) reached = is_last ? span : reached + h;
    h *= factor;
  }
}

OFG_INLINE void ode_solve(const ode_job *job, ofg_index solve) {
  ode_results results = {solve / ODE_PARTS, (int)(solve % ODE_PARTS)};
  ode_report report = {0};
  ode_system system;
  report.outcome = ode_integrate(job, &system, &results, &report);
  report.check = system.check;
  report.culprit = system.culprit;
  ode_write_totals(job, &results);
  job->reports[solve] = report;
#ifdef __CUDACC__
  if (report.outcome != ODE_DONE) atomicOr(job->any_failed, 1);
#else
  if (report.outcome != ODE_DONE) __atomic_store_n(job->any_failed, 1, __ATOMIC_RELAXED);
#endif
}

OFG_KERNEL(ode_ensemble, ode_job) {
  ofg_index first = block * job->solves_per_block;
  ofg_index left = job->members * ODE_PARTS - first;
  OFG_EACH_LANE(lane, 0, left < job->solves_per_block ? left : job->solves_per_block) {
    ode_solve(job, first + lane);
  }
}
