/* The stepper of a linear system. It goes from each stop to the next at once, in
 * ode/kernels/ode_leap.h, and needs a slope only where a parameter moves a stop. */
#ifndef OFG_ODE_KERNELS_ODE_EXACT_H
#define OFG_ODE_KERNELS_ODE_EXACT_H

#include "ode/kernels/ode_propagator.h"
#include "ode/kernels/ode_results.h"
#include "ode/kernels/ode_tolerance.h"

/* Where duals are vectors, the state stays in them until something needs it in `after`. */
#define ODE_KEEPS_DUALS (ODE_LANES > 1)

typedef struct ode_stepper {
  ode_dual y[ODE_STATES];
  bool is_exposed; /* `after` has the state, and `y` does not */
  ode_vector after;
  ode_vector slope;
  ode_carry carry;
} ode_stepper;

#define STEPPER_INTERPOLATES 0
#define STEPPER_EVALUATIONS 1
#define STEPPER_END_SLOPE(s) ((s)->slope)

OFG_INLINE void stepper_clear(ode_stepper *s, int slot) { s->is_exposed = true; }

OFG_INLINE void stepper_write_out(const ode_dual *y, ode_real *z) {
  ODE_ALL(i, ODE_STATES) {
    z[i] = ODE_VALUE(y[i]);
    ODE_ALL(c, ODE_COLUMNS) z[(1 + c) * ODE_STATES + i] = ODE_TANGENT(y[i], c);
  }
}

OFG_INLINE void stepper_expose(ode_stepper *s) {
  if (ODE_KEEPS_DUALS && !s->is_exposed) stepper_write_out(s->y, (ode_real *)s->after);
  s->is_exposed = true;
}

OFG_INLINE void stepper_get(const ode_stepper *s, ode_dual *y) {
  if (ODE_KEEPS_DUALS && !s->is_exposed)
    ODE_ALL(i, ODE_STATES) y[i] = s->y[i];
  else
    ODE_ALL(i, ODE_STATES) y[i] = ode_dual_of(s->after[i], ODE_STATES);
}

OFG_INLINE void stepper_set(ode_stepper *s, const ode_dual *y) {
  if (ODE_KEEPS_DUALS)
    ODE_ALL(i, ODE_STATES) s->y[i] = y[i];
  else
    stepper_write_out(y, (ode_real *)s->after);
  s->is_exposed = !ODE_KEEPS_DUALS;
}

OFG_INLINE ode_outcome stepper_take_record(const ode_job *job, ode_stepper *s, ode_system *system,
                                           ode_results *results, ofg_index record, bool is_last) {
#if ODE_KEEPS_DUALS && ODE_FORM != ODE_SOLVE
  ode_dual y[ODE_STATES];
  real state[ODE_STATES], adjoint[ODE_OUTPUTS];
  stepper_get(s, y);
  ODE_ALL(i, ODE_STATES) state[i] = ODE_VALUE(y[i]);
  const ode_outcome outcome = ode_weigh_record(job, system, 0, results, record, state, adjoint);
  if (outcome != ODE_DONE) return outcome;
  ode_dual sum = ode_constant(0);
  __builtin_memcpy(sum.tangents, results->gradient, sizeof sum.tangents);
  ODE_ALL(i, ODE_OUTPUTS) if (ode_is_weighed(i)) ode_add_share(&sum, adjoint[i], &y[ode_output(i)]);
  __builtin_memcpy(results->gradient, sum.tangents, sizeof sum.tangents);
  /* A sum that is not finite stays so. */
  return !is_last || ode_all_finite(results->gradient, ODE_COLUMNS) ? ODE_DONE
                                                                    : ODE_RESULT_NOT_FINITE;
#else
  stepper_expose(s);
  return ode_take_record(job, system, 0, results, record, (const ode_real *)s->after, 1);
#endif
}

/* Sets the algebraic states, and finds the slope. */
OFG_INLINE ode_outcome stepper_restart(ode_stepper *s, ode_system *system, int slot, double elapsed,
                                       int *evaluations) {
  stepper_expose(s);
  ++*evaluations;
#if ODE_ALGEBRAIC
  ODE_GATHER_MODEL(system, slot);
  const real t = ode_model_time(system, slot, elapsed);
  ode_real found[ODE_SIZE];
  system->check[slot] = ode_algebraic_states(
      &t, (const ode_real *)s->after, ODE_MODEL(system, slot), found, &system->culprit[slot]);
  if (system->check[slot]) return ODE_RHS_CHECK;
  bool is_finite = true;
  ODE_EACH(i, ODE_SIZE) {
    if (!ODE_IS_ALGEBRAIC(i % ODE_STATES)) continue;
    s->after[i][slot] = found[i];
    is_finite &= ofg_is_finite(found[i]);
  }
  if (!is_finite) return ODE_ALGEBRAIC_SINGULAR;
  if (!ODE_EVENTS_MOVE) return ODE_DONE;
#endif
  return ode_first_slope(system, slot, elapsed, s->after, s->slope);
}

#endif
