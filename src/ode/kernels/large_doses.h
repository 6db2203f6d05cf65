/* The operations that give a large system's doses. One thread keeps their order, as an ensemble's
 * does. With an adjoint, the dose model has one column: that of the source in hand. */
#ifndef OFG_ODE_KERNELS_LARGE_DOSES_H
#define OFG_ODE_KERNELS_LARGE_DOSES_H

#include "ode/kernels/large_pull.h"

#if ODE_HAS_DOSES

#define ODE_EACH(i, count) LARGE_ROLLED for (int i = 0; i < (count); i++)
#define ODE_LOOP ODE_EACH

typedef struct ode_system {
  large_at at;
  const real *p;
  ode_segment *segment;
  double t0[1];
  real check[1];
  real culprit[1];
} ode_system;

#include "ode/kernels/ode_schedule.h"

typedef char large_dosing_must_fit[sizeof(ode_dosing) <= LARGE_DOSING_BYTES ? 1 : -1];

OFG_INLINE int ode_run_dose_model(const ode_job *job, ofg_index member, ode_system *system,
                                  int slot, const ode_dose *dose, ode_dose_terms *terms) {
#if ODE_HAS_DOSE_MODEL
  const model_data data = model_data_at(job->views, job->first + member, dose->row);
  large_at at = system->at;
  for (at.column = 1; at.column <= ODE_DOSE_COLUMNS; at.column++)
    large_dose_tangents(&at, &dose->cmt, &dose->amt, system->p, &data, terms->amount + at.column,
                        terms->lag + at.column, terms->duration + at.column,
                        terms->rate + at.column, system->culprit);
  return large_dose_model(&at, &dose->cmt, &dose->amt, system->p, &data, terms->amount, terms->lag,
                          terms->duration, terms->rate, system->culprit);
#else
  return 0;
#endif
}

OFG_INLINE int large_inlet_of(int cmt) {
  int found = 0;
  ODE_EACH(inlet, ODE_INLETS) found = ode_inlet(inlet) == cmt ? inlet : found;
  return found;
}

/* A bolus, or an emptying. `change` has an element for each column. */
OFG_INLINE void large_change_state(const large_job *job, int vector, int cmt, const real *change) {
  ODE_EACH(column, LARGE_WIDTH) {
    ode_real *state = large_vector(job, vector, column) + (cmt < 0 ? -cmt : cmt) - 1;
    *state = cmt < 0 ? 0 : *state + (ode_real)change[column];
  }
}

OFG_INLINE void large_give_dose(const large_job *job, const large_op *op, ode_dosing *dosing) {
  ode_segment *segment = (ode_segment *)job->segment;
  if (dosing->cmt == ODE_RESET) {
    ode_cancel_doses(dosing, segment);
    return;
  }
  if (dosing->infusion)
    ode_infuse(&dosing->infusions, segment, dosing->cmt, dosing->infusion, dosing->change);
  else
    large_change_state(job, op->to, dosing->cmt, dosing->change);
  job->totals[LARGE_NEW_RATE] = segment->rates[large_inlet_of(dosing->cmt)];
  ode_retire_dose(dosing);
}

/* Gives the next dosing event to the vector `to`, or without one starts the doses. Then it
 * describes the one after that in the totals. `t` is the span. */
OFG_INLINE void large_advance_doses(const large_job *job, const large_op *op) {
  ode_dosing *dosing = (ode_dosing *)job->dosing;
  LARGE_DECLARE_P(job);
  ode_system system = {{job, op}, p, (ode_segment *)job->segment, {job->t0}};
  if (op->to == LARGE_NO_VECTOR) {
    dosing->queue.items = job->queue;
    ode_list_doses(&job->common, job->common.first, dosing);
    ode_start_doses(dosing, system.segment, op->numbers[0]);
  } else {
    large_give_dose(job, op, dosing);
  }
  ode_report report = {0};
  double *totals = job->totals;
  totals[LARGE_OUTCOME] = ode_find_next_dose(&job->common, 0, op->t, dosing, &system, 0, &report);
  totals[LARGE_CODE] = system.check[0];
  totals[LARGE_CULPRIT] = system.culprit[0];
  totals[LARGE_FAILED_DOSE] = report.dose;
  double *next = totals + LARGE_NEXT_DOSE;
  for (int field = 0; field < LARGE_DOSE_FIELDS; field++) next[field] = 0;
  if (report.dose || (next[LARGE_DOSE_TIME] = dosing->next.time) == OFG_INFINITY) return;
  next[LARGE_DOSE_RECORDS_AFTER] = dosing->records_after;
  ODE_EACH(c, ODE_COLUMNS) next[LARGE_DOSE_MOVES] += dosing->next.shift[c] != 0;
  next[LARGE_DOSE_CMT] = dosing->cmt;
  next[LARGE_DOSE_INFUSION] = dosing->infusion;
  next[LARGE_DOSE_AMOUNT] = dosing->change[0];
  next[LARGE_DOSE_EDGE] = dosing->queue.items[0].edge;
  next[LARGE_DOSE_REPEAT] = dosing->queue.items[0].repeat;
#if ODE_SPLITS_BOLUSES
  next[LARGE_DOSE_PIECE] = dosing->piece;
#endif
}

#if LARGE_REVERSES

/* Gives the job's taped dose to the vector `to` again. An infusion's amount is its inlet's rate. */
OFG_INLINE void large_repeat_dose(const large_job *job, const large_op *op) {
  const large_dose *dose = &job->pull.dose;
  real *rates = ((ode_segment *)job->segment)->rates;
  ODE_EACH(inlet, dose->cmt == ODE_RESET ? ODE_INLETS : 0) rates[inlet] = 0;
  if (dose->infusion) rates[large_inlet_of(dose->cmt)] = dose->amount;
  if (!dose->infusion && dose->cmt != ODE_RESET)
    large_change_state(job, op->to, dose->cmt, &dose->amount);
}

/* A rate's adjoints are those of its inlet's slope, in the vector `kept`, summed over all later
 * stages. Without that vector they start from 0. */
OFG_INLINE void large_weigh_rates(const large_job *job, const large_op *op) {
  ODE_EACH(inlet, ODE_INLETS) LARGE_BOTH(w) {
    double *sum = &job->rate_adjoints[2 * inlet + w];
    *sum = op->kept == LARGE_NO_VECTOR
               ? 0
               : *sum + large_vector(job, op->kept, 1 + w)[ode_inlet(inlet) - 1];
  }
}

/* Takes the taped dose back from the adjoints in `to`, and those of its time in the numbers, to
 * each of the pull's elements of p. */
OFG_INLINE void large_pull_dose(const large_job *job, const large_op *op, ofg_index block) {
  const large_dose *given = &job->pull.dose;
  if (given->cmt < 0) {
    if (block == 0 && OFG_LEADER)
      LARGE_BOTH(w) large_vector(job, op->to, 1 + w)[-given->cmt - 1] = 0;
    return;
  }
  LARGE_DECLARE_P(job);
  const ode_dose *dose = &job->common.doses[given->edge / 2];
  LARGE_EACH(e, (ofg_index)job->pull.count, job, block) {
    const int k = job->pull.first + (int)e;
    ode_system system = {{job, op, 1, false, 0, true, LARGE_FIRST_PARAMETER + k}, p};
    ode_pending item = {0, given->edge, given->repeat};
    ode_dosing dosing;
    dosing.queue.items = &item;
#if ODE_SPLITS_BOLUSES
    dosing.first_interval = ((const ode_dosing *)job->dosing)->first_interval;
    dosing.piece = given->piece;
#endif
    ode_dose_terms terms;
    const bool is_usable = ode_model_dose(&job->common, 0, &system, 0, dose, &terms) == ODE_DONE;
    ode_plan_dose(&dosing, dose, &terms, job->t0);
    const real change = is_usable ? dosing.change[1] : OFG_NAN, shift = dosing.next.shift[0];
    LARGE_BOTH(w) {
      const real weight =
          given->infusion ? given->infusion * job->rate_adjoints[2 * large_inlet_of(given->cmt) + w]
                          : large_vector(job, op->to, 1 + w)[given->cmt - 1];
      large_sum_row(job, LARGE_TERM + w)[k] +=
          weight * change + (shift != 0 ? shift * op->numbers[w] : 0);
    }
  }
}

#endif

#endif

#endif
