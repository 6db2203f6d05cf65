/* Puts a member's doses in order, for ensembles and large systems alike. A row joins the queue as
 * its time comes. Before this file come ODE_EACH, ODE_LOOP, and an ode_system that has a t0, a
 * check, a culprit and a segment for each slot. */
#ifndef OFG_ODE_KERNELS_ODE_SCHEDULE_H
#define OFG_ODE_KERNELS_ODE_SCHEDULE_H

#include "ode/kernels/ode_dosing.h"
#include "ode/kernels/ode_pace.h"

/* Each is a value, and then its derivative for each column. */
typedef struct ode_dose_terms {
  real amount[1 + ODE_DOSE_COLUMNS];
  real lag[1 + ODE_DOSE_COLUMNS];
  real duration[1 + ODE_DOSE_COLUMNS];
  real rate[1 + ODE_DOSE_COLUMNS];
} ode_dose_terms;

/* The includer defines this. It sets the terms that the dose model returns, and gives its check. */
OFG_INLINE int ode_run_dose_model(const ode_job *job, ofg_index member, ode_system *system,
                                  int slot, const ode_dose *dose, ode_dose_terms *terms);

OFG_INLINE bool ode_is_usable(const real *term) {
  bool is_finite = true;
  ODE_EACH(c, 1 + ODE_DOSE_COLUMNS) is_finite &= ofg_is_finite(term[c]);
  return is_finite;
}

OFG_INLINE ode_outcome ode_refuse_dose(ode_system *system, int slot, ode_outcome outcome,
                                       real culprit) {
  system->culprit[slot] = culprit;
  return outcome;
}

OFG_INLINE ode_outcome ode_model_dose(const ode_job *job, ofg_index member, ode_system *system,
                                      int slot, const ode_dose *dose, ode_dose_terms *terms) {
  ODE_EACH(c, 1 + ODE_DOSE_COLUMNS)
  terms->amount[c] = terms->lag[c] = terms->duration[c] = terms->rate[c] = 0;
  if (dose->cmt <= ODE_RESET) return ODE_DONE;
  terms->amount[0] = dose->amt;
#if ODE_HAS_DOSE_MODEL
  system->check[slot] = ode_run_dose_model(job, member, system, slot, dose, terms);
  if (system->check[slot]) return ODE_DOSE_CHECK;
  const bool has_rate = dose->rate > 0 || dose->rate == ODE_MODELLED_RATE;
  if (!ode_is_usable(terms->amount) || (has_rate && terms->amount[0] < 0))
    return ode_refuse_dose(system, slot, ODE_DOSE_AMOUNT, terms->amount[0]);
  if (!ode_is_usable(terms->lag) || terms->lag[0] < 0)
    return ode_refuse_dose(system, slot, ODE_DOSE_LAG, terms->lag[0]);
  if (dose->rate == ODE_MODELLED_DURATION) {
    bool is_usable = ode_is_usable(terms->duration) && terms->duration[0] >= 0;
    return is_usable ? ODE_DONE
                     : ode_refuse_dose(system, slot, ODE_DOSE_DURATION, terms->duration[0]);
  }
  if (ODE_MODELS_DURATION && dose->rate == ODE_MODELLED_RATE) {
    const real duration = terms->amount[0] / terms->rate[0];
    ODE_EACH(c, 1 + ODE_DOSE_COLUMNS) {
      terms->duration[c] =
          c ? (terms->amount[c] - duration * terms->rate[c]) / terms->rate[0] : duration;
    }
    bool is_usable =
        ode_is_usable(terms->rate) && terms->rate[0] > 0 && ode_is_usable(terms->duration);
    return is_usable ? ODE_DONE : ode_refuse_dose(system, slot, ODE_DOSE_RATE, terms->rate[0]);
  }
#endif
  ODE_EACH(c, 1 + ODE_DOSE_COLUMNS) {
    terms->duration[c] = dose->rate > 0 ? terms->amount[c] / dose->rate : c ? 0 : dose->duration;
  }
  return ODE_DONE;
}

/* An infusion's rate. Its `length` is the duration after rounding, so that all of it is given. */
OFG_INLINE void ode_rate_of(const ode_dose *dose, const ode_dose_terms *terms, double length,
                            real *rate) {
  rate[0] = length > 0 ? terms->amount[0] / length : dose->rate;
  ODE_EACH(c, ODE_DOSE_COLUMNS) {
    rate[1 + c] =
        dose->rate > 0 ? 0 : (terms->amount[1 + c] - rate[0] * terms->duration[1 + c]) / length;
  }
}

OFG_INLINE void ode_stop_infusions(ode_infusions *all, ode_segment *segment) {
  ODE_EACH(k, ODE_RATES) segment->rates[k] = all->lost[k] = 0;
  ODE_EACH(inlet, ODE_INLETS) all->running[inlet] = 0;
}

/* Adds to a sum of two doubles, so that a large rate leaves no trace in the small ones it passes.
 */
OFG_INLINE void ode_add_rate(real *rate, real *lost, real added) {
  const real sum = *rate + added, taken = sum - *rate;
  const real rest = *lost + ((*rate - (sum - taken)) + (added - taken));
  *rate = sum + rest;
  *lost = rest - (*rate - sum);
}

/* Starts `count` infusions of this rate, or ends one if that is -1. */
OFG_INLINE void ode_infuse(ode_infusions *all, ode_segment *segment, int cmt, int count,
                           const real *rate) {
  ODE_EACH(inlet, ODE_INLETS) {
    if (ode_inlet(inlet) != cmt) continue;
    all->running[inlet] += count;
    ODE_EACH(c, 1 + ODE_DOSE_COLUMNS) {
      const int k = c * ODE_INLETS + inlet;
      ode_add_rate(&segment->rates[k], &all->lost[k], count * rate[c]);
      if (all->running[inlet] == 0) segment->rates[k] = all->lost[k] = 0;
    }
  }
}

/* Events pass in the order of their keys, which are their times, or a few roundings less for a dose
 * that `leads` (see ode_dose). The product is exact, so a key's bits do not depend on fusing. */
OFG_INLINE double ode_key(double t0, double elapsed, bool leads) {
  return leads ? elapsed - 0x1p-49 * fmax(fabs(t0 + elapsed), elapsed) : elapsed;
}

/* An infusion too short for the clock is a bolus. So is one whose modelled duration D is so short
 * that its derivative, a difference of terms in 1 / D, would be mere rounding. An empty one at a
 * given rate stays, for its gradient. */
OFG_INLINE bool ode_is_infusion(const ode_dosing *dosing, const ode_dose *dose,
                                const ode_dose_terms *terms, double t0) {
  const double first = dose->time - t0 + terms->lag[0];
  double shortest =
      4 * fmax(ode_slack(t0, first),
               ode_slack(t0, fma((double)dose->repeats + dose->has_past, dose->ii, first)));
#if ODE_SPLITS_BOLUSES
  if (dose->rate < 0) shortest = fmax(shortest, 0x1p-36 * dosing->first_interval);
#endif
  return ODE_INLETS && (terms->duration[0] > shortest || (dose->rate > 0 && terms->amount[0] == 0));
}

#if ODE_SPLITS_BOLUSES

/* As the duration D of an amount A leaves 0, the sensitivities jump by
 *
 *   (the mean over u in [0, 1] of f(y + u A)  -  f(y + A)) dD/dθ
 *
 * So the bolus is given in pieces, each moving as if it came at its own share of D. The jumps at
 * the pieces add up to the trapezoidal rule for that mean, in the logit of u. That also resolves a
 * slope that saturates at a small share of the dose. */
#define ODE_PIECES 64
#define ODE_LOGIT_STEP 0.4

/* The share of the bolus that so many pieces give. */
OFG_INLINE real ode_logistic(real pieces) {
  return 1 / (1 + exp(ODE_LOGIT_STEP * (0.5 * ODE_PIECES - pieces)));
}

/* Turns the next event, a whole bolus, into its next piece. */
OFG_INLINE void ode_cut_piece(ode_dosing *dosing, const real *duration) {
  const real size = (dosing->piece == ODE_PIECES - 1 ? 1 : ode_logistic(dosing->piece + 1)) -
                    (dosing->piece == 0 ? 0 : ode_logistic(dosing->piece));
  /* Its share of D is the sum of the rule's weights, step · u (1 - u), up to it. By Euler and
   * Maclaurin that is a series in the logistic function u at its middle. */
  const real u = ode_logistic(dosing->piece + 0.5), v = u * (1 - u);
  const real square = ODE_LOGIT_STEP * ODE_LOGIT_STEP;
  const real moment = u - square / 24 * v * (1 - 2 * u) * (1 - 7 * square / 240 * (1 - 12 * v));
  ODE_EACH(c, 1 + ODE_DOSE_COLUMNS) dosing->change[c] *= size;
  ODE_EACH(c, ODE_DOSE_COLUMNS) dosing->next.shift[c] += moment * duration[1 + c];
}

#endif

/* When one of a row's doses starts or ends. No part of a steady state is before its row. */
OFG_INLINE double ode_edge_time(const ode_dose *dose, const ode_dose_terms *terms, double t0,
                                int repeat, bool is_end) {
  const double start = fma((double)repeat, dose->ii, dose->time) - t0 + terms->lag[0];
  const double time = is_end ? start + terms->duration[0] : start;
  return ODE_HAS_STEADY_STATES ? fmax(time, dose->time - t0) : time;
}

/* Beyond this many intervals, a steady state's lag and duration are refused. */
#define ODE_MOST_OVERLAP 1e6

/* Puts a row's first start and end in the queue. */
OFG_INLINE ode_outcome ode_queue_dose(ode_dosing *dosing, ode_system *system, int slot,
                                      const ode_dose *dose, int index,
                                      const ode_dose_terms *terms) {
  const double t0 = system->t0[slot];
  const bool is_dose = dose->cmt > ODE_RESET && !dose->ss;
  const bool is_infusion = is_dose && ode_is_infusion(dosing, dose, terms, t0);
  const real lag = is_dose ? terms->lag[0] : 0;
  ode_pending start = {0, 2 * index, 0}, end = {0, 2 * index + 1, 0};
  if (ODE_HAS_STEADY_STATES && dose->has_past) {
    const real reach = (lag + terms->duration[0]) / dose->ii;
    if (reach > ODE_MOST_OVERLAP) return ode_refuse_dose(system, slot, ODE_DOSE_OVERLAP, reach);
    start.repeat = -(int)(lag / dose->ii);
    end.repeat = -(int)reach;
    real rate[1 + ODE_DOSE_COLUMNS];
    ode_rate_of(dose, terms, terms->duration[0], rate);
    if (is_infusion && start.repeat > end.repeat)
      ode_infuse(&dosing->infusions, &system->segment[slot], dose->cmt, start.repeat - end.repeat,
                 rate);
  }
  start.key = is_dose ? ode_edge_time(dose, terms, t0, start.repeat, false) : dose->time - t0;
  start.key = ode_key(t0, start.key, dose->leads && lag == 0);
  end.key = ode_edge_time(dose, terms, t0, end.repeat, true);
  ODE_LOOP(is_end, 1 + is_infusion) ode_push(&dosing->queue, is_end ? end : start);
  dosing->is_held = dose->cmt == ODE_RESET || dose->ss || ODE_IS_IN_PERIOD(dosing);
  return ODE_DONE;
}

/* Describes the queue's first item. */
OFG_INLINE void ode_plan_dose(ode_dosing *dosing, const ode_dose *dose, const ode_dose_terms *terms,
                              double t0) {
  const ode_pending first = dosing->queue.items[0];
  const bool is_end = first.edge % 2, is_dose = dose->cmt > ODE_RESET && !dose->ss;
  const bool is_infusion = is_dose && ode_is_infusion(dosing, dose, terms, t0);
  const double start = ode_edge_time(dose, terms, t0, first.repeat, false);
  const double end = ode_edge_time(dose, terms, t0, first.repeat, true);
  dosing->next.time = !is_dose ? dose->time - t0 : is_end ? end : start;
  dosing->cmt = dose->ss ? ODE_STEADY_STATE : dose->cmt;
  dosing->infusion = !is_infusion ? 0 : is_end ? -1 : 1;
  /* A lagged dose follows the records of its time. An infusion's end changes no state, and must not
   * keep a dose at its time behind the records. */
  const bool is_on_time = !is_dose || (terms->lag[0] == 0 && first.repeat == 0);
  dosing->records_after = is_end ? ODE_ALL_RECORDS : is_on_time ? dose->records_after : 0;
  ODE_EACH(c, 1 + ODE_DOSE_COLUMNS) dosing->change[c] = terms->amount[c];
  if (is_infusion)
    ode_rate_of(dose, terms, first.repeat < 0 ? terms->duration[0] : end - start, dosing->change);
  /* That of a constant infusion to a steady state. */
  ODE_EACH(c, ODE_HAS_STEADY_STATES * (1 + ODE_DOSE_COLUMNS)) {
    if (dose->ss) dosing->change[c] = dose->rate < 0 ? terms->rate[c] : c ? 0 : dose->rate;
  }
  ODE_EACH(c, ODE_DOSE_COLUMNS) {
    dosing->next.shift[c] = is_dose ? terms->lag[1 + c] + (is_end ? terms->duration[1 + c] : 0) : 0;
  }
  dosing->has_successor = first.repeat < dose->repeats && !ODE_IS_IN_PERIOD(dosing);
  dosing->successor = first;
  dosing->successor.key = ode_edge_time(dose, terms, t0, ++dosing->successor.repeat, is_end);
#if ODE_SPLITS_BOLUSES
  dosing->is_piece = ODE_DOSE_COLUMNS && is_dose && dose->rate < 0 && !is_infusion;
  if (dosing->is_piece) ode_cut_piece(dosing, terms->duration);
#endif
}

/* Whether the first row that is not in the queue could come before all that is. */
OFG_INLINE bool ode_is_row_due(const ode_job *job, const ode_dosing *dosing, double t0,
                               double span) {
  if (dosing->is_held || dosing->unread == dosing->end) return false;
  const double nominal = job->doses[dosing->unread].time - t0;
  return nominal <= span + ode_slack(t0, span) &&
         (dosing->queue.count == 0 || ode_key(t0, nominal, true) <= dosing->queue.items[0].key);
}

/* Finds the next dosing event within the span. A dose that fails leaves its number in the report.
 */
OFG_INLINE ode_outcome ode_find_next_dose(const ode_job *job, ofg_index member, double span,
                                          ode_dosing *dosing, ode_system *system, int slot,
                                          ode_report *report) {
  const double t0 = system->t0[slot];
  ode_dose_terms terms;
  for (int modelled = -1;;) {
    const bool reads = ode_is_row_due(job, dosing, t0, span);
    if (!reads && dosing->queue.count == 0) break;
    const int index = reads ? (int)dosing->unread++ : dosing->queue.items[0].edge / 2;
    const ode_dose *dose = &job->doses[index];
    ode_outcome outcome =
        index == modelled ? ODE_DONE : ode_model_dose(job, member, system, slot, dose, &terms);
    modelled = index;
    if (outcome == ODE_DONE && reads)
      outcome = ode_queue_dose(dosing, system, slot, dose, index, &terms);
    if (outcome != ODE_DONE) {
      report->dose = dose->number;
      return outcome;
    }
    if (reads) continue;
    ode_plan_dose(dosing, dose, &terms, t0);
    return ODE_DONE;
  }
  dosing->next.time = OFG_INFINITY;
#if ODE_HAS_STEADY_STATES
  if (dosing->is_in_period) dosing->next.time = dosing->period_end;
  dosing->cmt = ODE_END_OF_PERIOD;
  ODE_EACH(c, ODE_DOSE_COLUMNS) dosing->next.shift[c] = 0;
#endif
  return ODE_DONE;
}

OFG_INLINE void ode_cancel_doses(ode_dosing *dosing, ode_segment *segment) {
  dosing->queue.count = 0;
  dosing->is_held = false;
  ode_stop_infusions(&dosing->infusions, segment);
}

OFG_INLINE void ode_start_doses(ode_dosing *dosing, ode_segment *segment, double first_interval) {
  ode_cancel_doses(dosing, segment);
#if ODE_SPLITS_BOLUSES
  dosing->first_interval = first_interval;
  dosing->piece = 0;
#endif
}

/* Takes the event that has been given out of the queue, and says whether it did. A bolus in pieces
 * stays until its last. */
OFG_INLINE bool ode_retire_dose(ode_dosing *dosing) {
#if ODE_SPLITS_BOLUSES
  if (dosing->is_piece) dosing->piece = (dosing->piece + 1) % ODE_PIECES;
  if (dosing->piece) return false;
#endif
  ode_pop(&dosing->queue, dosing->has_successor, dosing->successor);
  return true;
}

OFG_INLINE void ode_list_doses(const ode_job *job, ofg_index member, ode_dosing *dosing) {
  dosing->unread = job->dose_offsets ? job->dose_offsets[member] : 0;
  dosing->end = job->dose_offsets ? job->dose_offsets[member + 1] : job->doses_each;
}

#endif
