/* What a solve does at each record and at its end, in each of the three forms. */
#ifndef OFG_ODE_KERNELS_ODE_RESULTS_H
#define OFG_ODE_KERNELS_ODE_RESULTS_H

#include "ode/kernels/ode_tape.h"

/* Zero it, then set the first two. */
typedef struct ode_results {
  ofg_index member; /* within the launch */
  int part;
  real value;
  real gradient[ODE_COLUMNS + (ODE_IS_EXACT ? 8 : 1)]; /* with room for whole vectors */
  real direct[ODE_DIRECT + 1]; /* the gradient in the observation model's own parameters */
#if ODE_REVERSES
  ode_tape tape;
#endif
} ode_results;

/* Where the derivative goes that one of this part's columns holds. The last part may have columns
 * to spare, which go nowhere. */
OFG_INLINE view ode_column_output(const ode_job *job, const ode_results *results, int column) {
  const int varied = ode_column(results->part * ODE_COLUMNS + column);
  return model_derivative(job->views, ODE_PICKS && varied >= OFG_PARAMETERS ? -1 : varied);
}

/* Element i of a record, from block `block` of z: 0 for the state, and then each column. */
OFG_INLINE ode_real ode_shown(const ode_real *z, int block, int i) {
  return z[block * ODE_STATES + ode_output(i)];
}

OFG_INLINE void ode_write_record(const ode_job *job, const ode_results *results, ofg_index record,
                                 const ode_real *z) {
  ofg_index item = record - job->first_record;
  if (results->part == 0 && job->y.data)
    ODE_EACH(i, ODE_OUTPUTS) OFG_WRITE(job->y, item, i, ode_shown(z, 0, i));
  ODE_EACH(column, ODE_COLUMNS) {
    view out = ode_column_output(job, results, column);
    if (out.data) ODE_EACH(i, ODE_OUTPUTS) OFG_WRITE(out, item, i, ode_shown(z, 1 + column, i));
  }
}

#if ODE_FORM != ODE_SOLVE

/* Gives the adjoint of each of a record's outputs, from the state y, and adds up all that does not
 * need the sensitivities. */
OFG_INLINE ode_outcome ode_weigh_record(const ode_job *job, ode_system *system, int slot,
                                        ode_results *results, ofg_index record, const ode_real *y,
                                        real *adjoint) {
#if ODE_FORM == ODE_PULLBACK
  ODE_EACH(i, ODE_OUTPUTS) adjoint[i] = OFG_READ(job->y, record - job->first_record, i);
#else
  real value;
  real direct[ODE_DIRECT + 1];
  model_data data = model_data_at(job->views, job->first + results->member, record);
  ODE_GATHER_P(system, slot);
  real shown[ODE_OUTPUTS];
  ODE_EACH(i, ODE_OUTPUTS) shown[i] = ode_shown(y, 0, i);
  system->check[slot] =
      ode_observe(shown, p, &data, &value, adjoint, direct, &system->culprit[slot]);
  if (system->check[slot]) return ODE_OBSERVATION_CHECK;
  results->value += value;
  ODE_EACH(k, ODE_DIRECT) results->direct[k] += direct[k];
#endif
  return ofg_is_finite(results->value) && ode_all_finite(results->direct, ODE_DIRECT)
             ? ODE_DONE
             : ODE_RESULT_NOT_FINITE;
}

#endif

/* Takes in the solution z at a record, which is at the fraction `place` of the last step. */
OFG_INLINE ode_outcome ode_take_record(const ode_job *job, ode_system *system, int slot,
                                       ode_results *results, ofg_index record, const ode_real *z,
                                       double place) {
#if ODE_FORM == ODE_SOLVE
  ode_write_record(job, results, record, z);
  return ode_is_finite(z, ODE_SIZE) ? ODE_DONE : ODE_RESULT_NOT_FINITE;
#else
  real adjoint[ODE_OUTPUTS];
  const ode_outcome outcome = ode_weigh_record(job, system, slot, results, record, z, adjoint);
  if (outcome != ODE_DONE) return outcome;
  ODE_TAPE(ode_tape_record(&results->tape, system, slot, place, z, adjoint));
  ODE_EACH(column, ODE_COLUMNS) {
    ODE_EACH(i, ODE_OUTPUTS) {
      if (ode_is_weighed(i)) results->gradient[column] += adjoint[i] * ode_shown(z, 1 + column, i);
    }
  }
  return ode_all_finite(results->gradient, ODE_COLUMNS) ? ODE_DONE : ODE_RESULT_NOT_FINITE;
#endif
}

/* Writes the member's totals. After a failure the library overwrites them. */
OFG_INLINE void ode_write_totals(const ode_job *job, const ode_results *results) {
#if ODE_FORM != ODE_SOLVE
  ODE_EACH(column, ODE_COLUMNS) {
    view out = ode_column_output(job, results, column);
    if (out.data) OFG_AT(out, results->member, 0) = results->gradient[column];
  }
  if (results->part > 0) return;
  if (job->value.data) OFG_AT(job->value, results->member, 0) = results->value;
  ODE_EACH(k, ODE_DIRECT) {
    view out = model_derivative(job->views, ode_direct(k));
    OFG_AT(out, results->member, 0) = results->direct[k];
  }
#endif
}

#endif
