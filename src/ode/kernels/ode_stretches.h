/* The gradient in a *table* of parameters, of which the right-hand side *picks* a few elements by
 * the time, such as a clearance for each occasion. A column for each element would cost their
 * number at every step.
 *
 * In a *stretch*, no pick changes. It has a column for each state at its start, and one for each
 * pick, which start afresh. With their last values C and their gradient g over the stretch's
 * records, a pass from the last stretch to the first gives
 *
 *   (the adjoint of its first state, the gradient in its picks)  =  g + Cᵀ (the next one's adjoint)
 */
#ifndef OFG_ODE_KERNELS_ODE_STRETCHES_H
#define OFG_ODE_KERNELS_ODE_STRETCHES_H

#include "ode/kernels/ode_report.h"
#include "ode/kernels/ode_steady.h"

#if ODE_PICKS

#define ODE_LOCAL_COLUMNS (ODE_STATES + ODE_PICKS)

typedef struct ode_stretch {
  ofg_index picks[ODE_PICKS]; /* in p */
  real gradient[ODE_LOCAL_COLUMNS];
  real columns[ODE_LOCAL_COLUMNS][ODE_STATES];
} ode_stretch;

OFG_INLINE ode_stretch *ode_stretches_of(const ode_job *job, const ode_progress *at) {
  return (ode_stretch *)job->stretches + at->results.member * job->stretch_room;
}

/* Stores this part's columns of z, whose elements are `stride` apart, and starts them again. */
OFG_INLINE void ode_close_stretch(const ode_job *job, ode_progress *at, real *z, int stride) {
  ode_stretch *closed = ode_stretches_of(job, at) + at->stretch_count - 1;
  ODE_EACH(c, ODE_COLUMNS) {
    const int local = ode_column(at->results.part * ODE_COLUMNS + c) - OFG_PARAMETERS;
    if (local < 0) continue;
    if (at->stretch_count) closed->gradient[local] = at->results.gradient[c];
    at->results.gradient[c] = 0;
    ODE_EACH(i, ODE_STATES) {
      real *element = &z[((1 + c) * ODE_STATES + i) * stride];
      if (at->stretch_count) closed->columns[local][i] = *element;
      *element = i == local;
    }
  }
}

/* Starts a stretch if a new segment has changed a pick. Returns whether the solve goes on. */
OFG_INLINE bool ode_follow_picks(const ode_job *job, ode_progress *at, ode_system *system,
                                 ode_stepper *stepper, int slot) {
  ODE_GATHER_MODEL(system, slot);
  real picks[ODE_PICKS];
  ode_picks(ODE_MODEL(system, slot), picks);
  bool is_same = at->stretch_count > 0;
  ODE_EACH(k, ODE_PICKS) is_same &= at->picks[k] == (int)picks[k];
  if (is_same) return true;
  if (at->stretch_count == job->stretch_room) {
    ode_raise_flag(&job->flags->lacks_room);
    return ode_stop(at, ODE_TOO_MANY_STEPS, system->t0[slot] + at->pace.reached);
  }
#if ODE_IS_EXACT
  stepper_expose(stepper);
#endif
#if ODE_HAS_STEADY_STATES
  if (at->dosing.is_in_period)
    ode_close_stretch(job, at, at->dosing.steady->added, 1);
  else
#endif
    ode_close_stretch(job, at, &stepper->after[0][slot], ODE_WIDTH);
  ode_stretch *opened = ode_stretches_of(job, at) + at->stretch_count++;
  ODE_EACH(k, ODE_PICKS) {
    at->picks[k] = (int)picks[k];
    if (at->results.part == 0) opened->picks[k] = at->picks[k];
  }
  return true;
}

/* For a member's first part, once all of them have ended. */
OFG_INLINE void ode_sum_stretches(const ode_job *job, const ode_progress *at) {
  if (ode_decisive_report(job->reports + at->results.member * ODE_PARTS, ODE_PARTS)->outcome !=
      ODE_DONE)
    return;
  real gradient[OFG_PARAMETERS] = {0};
  real adjoint[ODE_STATES] = {0};
  const ode_stretch *first = ode_stretches_of(job, at), *last = first + at->stretch_count - 1;
  for (const ode_stretch *each = last; each >= first; each--) {
    real sums[ODE_LOCAL_COLUMNS];
    ODE_EACH(local, ODE_LOCAL_COLUMNS) {
      sums[local] = each->gradient[local];
      ODE_EACH(i, ODE_STATES) sums[local] += each < last ? each->columns[local][i] * adjoint[i] : 0;
    }
    ODE_EACH(i, ODE_STATES) adjoint[i] = sums[i];
    ODE_EACH(k, ODE_PICKS) {
      const ofg_index pick = each->picks[k];
      if (pick >= 0 && pick < OFG_PARAMETERS) gradient[pick] += sums[ODE_STATES + k];
    }
  }
  bool is_finite = true;
  ODE_LOOP(k, ODE_TABLED) {
    const real sum = gradient[ode_tabled(k)];
    OFG_AT(model_derivative(job->views, ode_tabled(k)), at->results.member, 0) = sum;
    is_finite &= ofg_is_finite(sum);
  }
  if (is_finite) return;
  job->reports[at->results.member * ODE_PARTS].outcome = ODE_RESULT_NOT_FINITE;
  job->reports[at->results.member * ODE_PARTS].time = at->final_time;
  ode_raise_flag(&job->flags->has_failure);
}

#else

OFG_INLINE void ode_sum_stretches(const ode_job *job, const ode_progress *at) {}

#endif

#endif
