/* Finds the steady state of a regimen: the z that one interval, the *period*, takes to itself.
 *
 * The solve leaves its own doses aside, and runs the period from the row's time again and again. If
 * that takes z to P(z), with the Jacobian J in the state, then all later periods would lead to
 * about
 *
 *   P(z) + (J + J² + ...) (P(z) - z)
 *
 * The whole series is Newton's step. It is summed by doubling, up to a *horizon*, so an iteration
 * only ever looks forward in time. So it keeps what the system conserves, and does not settle where
 * the system would not. The sensitivities have the same J, and converge with the state.
 *
 * J is a difference of periods, whose states have the same bits in all of a member's parts. The
 * parts share their *misses*, in the place of the error of the next period's first step. */
#ifndef OFG_ODE_KERNELS_ODE_STEADY_H
#define OFG_ODE_KERNELS_ODE_STEADY_H

#include "ode/kernels/ode_occasion.h"

#if ODE_HAS_STEADY_STATES

enum {
  ODE_MOST_ITERATIONS = 60,
  ODE_PLAIN_ITERATIONS = ODE_IS_EXACT ? 0 : 2, /* which come before any Jacobian */
  ODE_LAST_HORIZON = ODE_IS_EXACT ? 24 : 20,   /* in doublings */
  ODE_FIRST_HORIZON = ODE_IS_EXACT ? ODE_LAST_HORIZON : 8
};

typedef real ode_square_matrix[ODE_STATES][ODE_STATES];

typedef struct ode_steady {
  /* What the solve goes back to. */
  ode_queue queue;
  ode_infusions infusions;
  real rates[ODE_RATES + 1];
  real added[ODE_SIZE];
  double first, last;

  int index; /* of the row's first ode_dose */
  double period;
  bool is_constant;           /* the regimen is an infusion, so that any period serves */
  real rate[1 + ODE_COLUMNS]; /* that infusion's */

  int iteration;
  int probed; /* the state that is nudged in this period, or -1 */
  int horizon;
  bool needs_jacobian;
  bool is_fresh;     /* the last step had a Jacobian of its own */
  bool is_truncated; /* the series had not converged at the horizon */
  bool is_unjudged;  /* the parts have yet to share the miss */
  float miss;        /* the last step, in units of the tolerance */
  float last_miss;
  bool state_is_slow; /* a share of its last residual outlasts the horizon */
  bool state_has_converged;
  int worst; /* the state of that */
  real start[ODE_SIZE];
  real end[ODE_SIZE];
  real peaks[ODE_STATES];
  ode_square_matrix series, power, square;
} ode_steady;

/* Where periods are exact, the search's own algebra takes most of the time. */
#if ODE_IS_EXACT && ODE_STATES <= 5
#define ODE_EACH_STEADY(i) OFG_UNROLL for (int i = 0; i < ODE_STATES; i++) if (!ODE_IS_LEFT_OUT(i))
#else
#define ODE_EACH_STEADY(i) ODE_LOOP(i, ODE_STATES) if (!ODE_IS_LEFT_OUT(i))
#endif

OFG_INLINE void ode_note_peaks(ode_progress *at, int slot, ode_vector z) {
  ode_steady *s = at->dosing.steady;
  if (s->probed < 0) ODE_EACH(i, ODE_STATES) s->peaks[i] = fmax(s->peaks[i], fabs(z[i][slot]));
}

/* A size for a state, in which `share` of its peak counts too. */
OFG_INLINE real ode_steady_size(const ode_steady *s, int i, real share) {
  return fmax(fabs(s->start[i]), fabs(s->end[i])) + share * s->peaks[i];
}

/* A linear system may take any nudge, and a large one loses fewest digits. */
OFG_OUTLINE real ode_nudge(const ode_steady *s, int i, real rtol) {
  real largest = 0;
  ODE_EACH_STEADY(k) largest = fmax(largest, ode_steady_size(s, k, 1));
  const real size = ode_steady_size(s, i, ODE_IS_EXACT ? 1 : 1e-3);
  const real scale = size > 0 ? size : largest > 0 ? 1e-6 * largest : 1e-6;
  return ODE_IS_EXACT ? 1e6 * fmax(scale, 1e-100) : fmin(sqrt(fmax(rtol, 1e-12)), 1e-2) * scale;
}

/* From J in `power`, sums the series. It also ends where a mode has grown far. */
OFG_OUTLINE void ode_sum_periods(ode_steady *s, real rtol) {
  real sizes[ODE_STATES];
  ODE_EACH_STEADY(i) {
    sizes[i] = ode_nudge(s, i, rtol);
    ODE_EACH_STEADY(j) s->series[i][j] = s->power[i][j];
  }
  s->is_truncated = true;
  ODE_LOOP(doubling, s->horizon) {
    bool is_negligible = true, has_grown = false;
    ODE_EACH_STEADY(i) {
      has_grown |= !(fabs(s->power[i][i]) < 10);
      ODE_EACH_STEADY(j) is_negligible &= fabs(s->power[i][j]) * sizes[j] <= 1e-17 * sizes[i];
    }
    s->is_truncated = !is_negligible;
    if (is_negligible || has_grown) return;
    ODE_EACH_STEADY(j) {
      real later[ODE_STATES];
      ODE_EACH_STEADY(i) {
        later[i] = s->square[i][j] = 0;
        ODE_EACH_STEADY(k) {
          later[i] += s->power[i][k] * s->series[k][j];
          s->square[i][j] += s->power[i][k] * s->power[k][j];
        }
      }
      ODE_EACH_STEADY(i) s->series[i][j] += later[i];
    }
    ODE_EACH_STEADY(i) ODE_EACH_STEADY(j) s->power[i][j] = s->square[i][j];
  }
}

/* Moves `start` on, and gives the miss. The model may need a state's sign, so a look ahead that
 * would change one is cut short. `weights` and `least` are as in ode/kernels/ode_tolerance.h. */
OFG_OUTLINE float ode_extrapolate(ode_steady *s, real rtol, const real *weights,
                                  const real *least) {
  real sizes[ODE_STATES], share = 1, miss = 0;
  ODE_EACH_STEADY(i) sizes[i] = rtol * ode_steady_size(s, i, 1e-9) + least[i] + 1e-290;
  real residual = 0, left = 0;
  ODE_EACH_STEADY(i) {
    real sum = 0;
    ODE_EACH_STEADY(j) sum += s->power[i][j] * (s->end[j] - s->start[j]);
    residual = fmax(residual, fabs(s->end[i] - s->start[i]) / sizes[i]);
    left = fmax(left, fabs(sum) / sizes[i]);
  }
  s->state_is_slow = left > 1e-2 * residual;
  ODE_LOOP(c, 1 + ODE_COLUMNS) {
    real *start = s->start + c * ODE_STATES, ahead[ODE_STATES];
    const real *end = s->end + c * ODE_STATES;
    bool is_rounding = true; /* which the series would only magnify */
    ODE_EACH_STEADY(i) {
      const real size = fabs(end[i]) + (c ? 1e-2 * fabs(s->end[i]) * weights[c - 1] : 0);
      is_rounding &= fabs(end[i] - start[i]) <= 1e-14 * size;
    }
    ODE_EACH_STEADY(i) {
      ahead[i] = 0;
      ODE_EACH_STEADY(j) ahead[i] += is_rounding ? 0 : s->series[i][j] * (end[j] - start[j]);
      if (c > 0 || !(end[i] * start[i] > 0 && ahead[i] / end[i] < -0.99)) continue;
      if (!ODE_IS_EXACT && fabs(ahead[i]) > sizes[i])
        share = fmin(share, -0.99 * end[i] / ahead[i]);
      if (ODE_IS_EXACT && fabs(1 + ahead[i] / end[i]) < 1e-9) ahead[i] = -end[i];
    }
    ODE_EACH_STEADY(i) {
      const real step = fabs(end[i] + ahead[i] - start[i]);
      const real own = step / (c ? rtol * fabs(end[i]) + sizes[i] * weights[c - 1] : sizes[i]);
      if (c == 0 && !(own <= miss)) s->worst = i;
      miss = fmax(miss, own < 1e30 ? own : 1e30);
      if (c == 0) s->state_has_converged = miss <= 1;
      start[i] = end[i] + share * ahead[i];
    }
  }
  return (float)miss;
}

/* Whether the last step has found the steady state. Rounding, or the solver's own error, may keep a
 * slow system's steps from getting smaller, so later iterations allow for more. */
OFG_OUTLINE bool ode_judge_iteration(ode_steady *s, real rtol) {
  const float miss = s->miss, last = s->last_miss;
  s->last_miss = miss;
  if (s->iteration <= ODE_PLAIN_ITERATIONS) {
    s->needs_jacobian = s->iteration == ODE_PLAIN_ITERATIONS;
    return false;
  }
  const bool sees_far = !s->is_truncated || s->horizon == ODE_LAST_HORIZON;
  const bool is_trusted = ODE_IS_EXACT || s->is_fresh || miss <= 0.3F * last || miss < 1e-3F;
  const real allowed = fmin(ldexp(1.0, 2 * (s->iteration - (ODE_IS_EXACT ? 3 : 12))), 1000.0);
  if (sees_far && is_trusted && miss <= fmax(1.0, fmin(allowed, 1e-3 / rtol))) return true;
  s->needs_jacobian = !ODE_IS_EXACT && !(miss <= 0.1F * last);
  /* A far horizon magnifies the error of J in what is conserved, so it waits until it is needed. */
  const bool has_stalled = s->state_has_converged ? miss > 0.5F * last : s->state_is_slow;
  if (!sees_far && (miss <= 1 || has_stalled)) {
    s->horizon = miss <= 1 ? ODE_LAST_HORIZON : s->horizon + 4;
    s->needs_jacobian = true;
  } else if (sees_far && s->is_truncated && s->is_constant && s->iteration < 16) {
    s->period *= 4;
    s->needs_jacobian = true;
  }
  return false;
}

typedef enum ode_search {
  ODE_SEARCH_GOES_ON,
  ODE_SEARCH_HAS_FOUND,
  ODE_SEARCH_HAS_FAILED
} ode_search;

/* Takes in the end of a period. `*miss` receives one that the parts must share. */
OFG_OUTLINE ode_search ode_end_period(ode_steady *s, const real *z, real rtol, const real *weights,
                                      const real *least, float *miss) {
  const real tolerance = ODE_IS_EXACT ? 1e-10 : fmin(rtol, 1e-4);
  if (s->probed >= 0) {
    const real nudge = ode_nudge(s, s->probed, rtol);
    ODE_EACH_STEADY(i) s->power[i][s->probed] = (z[i] - s->end[i]) / nudge;
  } else {
    const double period = s->period;
    if (ODE_SHARES_MISSES && s->is_unjudged && ode_judge_iteration(s, tolerance))
      return ODE_SEARCH_HAS_FOUND;
    s->is_unjudged = false;
    if (s->period != period) return ODE_SEARCH_GOES_ON;
    ODE_LOOP(i, ODE_SIZE) s->end[i] = z[i];
  }
  if (s->needs_jacobian) {
    do s->probed++;
    while (s->probed < ODE_STATES && ODE_IS_LEFT_OUT(s->probed));
    if (s->probed < ODE_STATES) return ODE_SEARCH_GOES_ON;
    ode_sum_periods(s, rtol);
  }
  s->probed = -1;
  s->is_fresh = s->needs_jacobian;
  s->needs_jacobian = false;
  const float own = ode_extrapolate(s, tolerance, weights, least);
  ODE_EACH_STEADY(i) if (!ofg_is_finite(s->start[i])) return ODE_SEARCH_HAS_FAILED;
  if (++s->iteration == ODE_MOST_ITERATIONS) return ODE_SEARCH_HAS_FAILED;
  *miss = s->miss = own;
  s->is_unjudged = ODE_SHARES_MISSES;
  return !ODE_SHARES_MISSES && ode_judge_iteration(s, tolerance) ? ODE_SEARCH_HAS_FOUND
                                                                 : ODE_SEARCH_GOES_ON;
}

OFG_INLINE void ode_begin_search(const ode_job *job, ode_progress *at, ode_system *system, int slot,
                                 ode_vector z) {
  ode_dosing *dosing = &at->dosing;
  ode_steady *s = dosing->steady;
  s->index = dosing->queue.items[0].edge / 2;
  const ode_dose *dose = &job->doses[s->index];
  ode_pop(&dosing->queue, false, dosing->successor);
  if (dose->ss == 1) ode_cancel_doses(dosing, &system->segment[slot]);
  s->queue = dosing->queue;
  s->infusions = dosing->infusions;
  ODE_EACH(k, ODE_RATES) s->rates[k] = system->segment[slot].rates[k];
  ODE_EACH(i, ODE_SIZE) s->added[i] = dose->ss == 1 ? 0 : z[i][slot];
  s->first = system->first[slot];
  s->last = system->last[slot];

  s->is_constant = dose->ii == 0;
  const double left = at->span - at->pace.reached;
  s->period = !s->is_constant ? dose->ii : fmax(left > 0 ? left : 1, 1e-6 * at->pace.reached);
  ODE_EACH(c, 1 + ODE_COLUMNS) s->rate[c] = dosing->change[c];
  s->iteration = s->worst = 0;
  s->probed = -1;
  s->horizon = ODE_FIRST_HORIZON;
  s->needs_jacobian = ODE_PLAIN_ITERATIONS == 0;
  s->is_unjudged = false;
  s->last_miss = 0;
  ode_initialise(&at->results, system, slot, z);
  ODE_EACH(i, ODE_SIZE)
  s->start[i] = dose->ss == 2 && ODE_IS_LEFT_OUT(i % ODE_STATES) ? 0 : z[i][slot];
  ODE_LOOP(i, ODE_STATES) {
    s->peaks[i] = 0;
    ODE_LOOP(j, ODE_STATES) s->series[i][j] = s->power[i][j] = 0;
  }
  dosing->queue.items += dosing->queue.count; /* the row itself has room there */
  dosing->is_in_period = true;
}

OFG_INLINE void ode_begin_period(ode_progress *at, ode_system *system, int slot,
                                 const ode_dose *dose, real rtol, ode_vector z) {
  ode_dosing *dosing = &at->dosing;
  const ode_steady *s = dosing->steady;
  const real nudge = s->probed < 0 ? 0 : ode_nudge(s, s->probed, rtol);
  ODE_EACH(i, ODE_SIZE) z[i][slot] = (ode_real)(s->start[i] + (i == s->probed ? nudge : 0));
  ode_cancel_doses(dosing, &system->segment[slot]);
  dosing->unread = s->index + 1;
  dosing->is_held = s->is_constant;
  if (s->is_constant) ode_infuse(&dosing->infusions, &system->segment[slot], dose->cmt, 1, s->rate);
  at->span = dosing->period_end = at->pace.reached + s->period;
  at->due = OFG_INFINITY;
  at->cursor[1] = -1;
  system->first[slot] = ode_just_after(dose->time, dose->time + s->period);
  system->last[slot] = ODE_HAS_CURVES ? dose->time + s->period : system->first[slot];
}

OFG_INLINE void ode_end_search(ode_progress *at, ode_system *system, int slot, ode_vector z) {
  ode_dosing *dosing = &at->dosing;
  const ode_steady *s = dosing->steady;
  ODE_EACH(i, ODE_SIZE) z[i][slot] = (ode_real)(s->added[i] + s->start[i]);
  dosing->queue = s->queue;
  dosing->infusions = s->infusions;
  ODE_EACH(k, ODE_RATES) system->segment[slot].rates[k] = s->rates[k];
  dosing->unread = s->index + 1;
  dosing->is_held = dosing->is_in_period = false;
  at->span = at->final_time - system->t0[slot];
  at->due = *at->time - system->t0[slot];
  at->cursor[1] = OFG_INFINITY;
  system->first[slot] = s->first;
  system->last[slot] = s->last;
}

/* At a row of steady state, or at the end of one of its periods. Either way the solve goes back to
 * the row's time, where it must seek its switch and its dose again. */
OFG_INLINE ode_outcome ode_pass_steady_state(const ode_job *job, ode_progress *at,
                                             ode_system *system, int slot, ode_vector z) {
  ode_steady *s = at->dosing.steady;
  ode_search search = ODE_SEARCH_GOES_ON;
  if (at->dosing.is_in_period) {
    real end[ODE_SIZE], weights[ODE_COLUMNS + 1], least[ODE_STATES];
    float miss = -1;
    ODE_EACH(i, ODE_SIZE) end[i] = z[i][slot];
    ODE_EACH(c, ODE_COLUMNS)
    weights[c] = fmin(system->weight[1 + c][slot] / system->weight[0][slot], 1.0);
    ODE_EACH(i, ODE_STATES) least[i] = ODE_IS_EXACT ? 0 : ode_tolerance(system, slot, 0, i, 0, 0);
    search = ode_end_period(s, end, job->rtol, weights, least, &miss);
#if ODE_SHARES_MISSES
    system->miss[slot] = search == ODE_SEARCH_GOES_ON ? miss : -1;
#endif
  } else {
    ode_begin_search(job, at, system, slot, z);
  }
  const ode_dose *dose = &job->doses[s->index];
  ode_start_pace(&at->pace, ode_ensemble_caution());
  at->pace.reached = dose->time - system->t0[slot];
  at->cursor[0] = dose->time;
  ODE_EACH(i, ODE_OWN_SCALE * ODE_SIZE) system->floor[i][slot] = 0;
  if (search == ODE_SEARCH_HAS_FAILED)
    return ode_refuse_dose(system, slot, ODE_NO_STEADY_STATE, s->worst);
  if (search == ODE_SEARCH_HAS_FOUND)
    ode_end_search(at, system, slot, z);
  else
    ode_begin_period(at, system, slot, dose, job->rtol, z);
  return ODE_DONE;
}

#endif

#endif
