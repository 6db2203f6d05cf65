/* The tolerance of each component of z, for a solve that one thread holds.
 *
 * With the user's atol, it is  rtol |z| + atol · weight.  A column's weight is 1 / max(1, |θ|) for
 * its parameter θ, so that a large parameter's small sensitivities are not lost under atol.
 *
 * Without one it is  rtol (|z| + floor),  and each floor is in its component's own units:
 *
 *   a state    has none, so it keeps its digits through any trough. Only one that rises from 0, or
 *              that is mere rounding, has one for a while; see ode/kernels/ode_floors.h
 *   a depot    has a share of its peak, since it cannot grow again; see src/ode/depots.c. So
 *              has a state that washes out, while the system's `washout` is that share
 *   a column   has a hundredth of its peak, but at most |y| · weight, where the weight is 1 / |θ|.
 *              It falls when its state does, and is at least a billionth of |y| / max(1, |θ|),
 * since a column that cancels is mere rounding */
#ifndef OFG_ODE_KERNELS_ODE_TOLERANCE_H
#define OFG_ODE_KERNELS_ODE_TOLERANCE_H

#include "ode/kernels/ode_norm.h"
#include "ode/kernels/ode_stiffness.h"
#include "ode/kernels/ode_system.h"

/* The coefficients of a stepper's interpolant. */
#define ODE_TERMS 5

#define ODE_COLUMN_SHARE ((ode_real)0.01)
#define ODE_LEAST_COLUMN_SHARE ((ode_real)1e-9)
#define ODE_WASHOUT_SHARE ((ode_real)1e-9)
#define ODE_FLOOR_FADE ((ode_real)0.95)

OFG_INLINE ode_real ode_larger(ode_real a, ode_real b) { return a > b ? a : b; }
OFG_INLINE ode_real ode_smaller(ode_real a, ode_real b) { return a < b ? a : b; }

/* `parameters` has the size of each column's. */
OFG_INLINE void ode_start_tolerances(const ode_job *job, ode_system *system, int slot,
                                     const real *parameters) {
  const real atol = ODE_OWN_SCALE || ODE_HAS_ATOLS || ODE_IS_EXACT ? 1 : job->atol;
  system->rtol = (ode_real)job->rtol;
  system->atols = job->atols;
  system->washout[slot] = 0;
  system->weight[0][slot] = (ode_real)atol;
  ODE_EACH(c, ODE_COLUMNS) {
    real weight = ODE_OWN_SCALE ? 1 / parameters[c] : atol / fmax(parameters[c], 1.0);
    system->weight[1 + c][slot] = (ode_real)fmax(weight, (real)ODE_UNDERFLOW);
  }
  ODE_EACH(i, ODE_OWN_SCALE * ODE_SIZE) system->floor[i][slot] = 0;
}

/* For one state's element of a column, which goes from `before` to `after`. */
OFG_INLINE ode_real ode_tolerance(const ode_system *system, int slot, int column, int state,
                                  ode_real before, ode_real after) {
  const ode_real weight = system->weight[column][slot];
  const ode_real absolute =
      ODE_OWN_SCALE
          ? system->rtol * system->floor[column * ODE_STATES + state][slot] + ODE_UNDERFLOW
      : ODE_HAS_ATOLS ? (ode_real)system->atols[state] * weight + ODE_UNDERFLOW
                      : weight;
  return absolute + ((ode_real)0.5 * system->rtol) * (ODE_ABS(before) + ODE_ABS(after));
}

/* Takes in one state's errors in the first columns, in units of their tolerances. */
OFG_INLINE void ode_take_errors(ode_worst *worst, const ode_system *system, int slot, int columns,
                                int state, ode_vector error, ode_vector before, ode_vector after) {
  ODE_WHOLE(column, columns) {
    const int i = column * ODE_STATES + state;
    const ode_real tolerance =
        ode_tolerance(system, slot, column, state, before[i][slot], after[i][slot]);
    ode_take_worst(worst, ode_rough_ratio(error[i][slot], tolerance));
  }
}

/* The largest of all states'. */
OFG_INLINE ode_real ode_norm(const ode_system *system, int slot, int columns, ode_vector error,
                             ode_vector before, ode_vector after) {
  ode_worst worst = {0};
  ODE_EACH(state, ODE_STATES)
  ode_take_errors(&worst, system, slot, columns, state, error, before, after);
  return ode_worst_size(&worst);
}

/* The same for all columns, within a step. */
OFG_INLINE void ode_step_norm(const ode_system *system, int slot, ode_vector error,
                              ode_vector before, ode_vector after, ode_real *norms) {
  ode_worst worst[ODE_INNER] = {{0}};
  ODE_EACH_ELEMENT(state, ODE_STATES)
  ode_take_errors(&worst[ODE_OWN], system, slot, 1 + ODE_COLUMNS, state, error, before, after);
  ODE_INNER_SLOTS norms[slot] = ode_worst_size(&worst[ODE_OWN]);
}

OFG_INLINE void ode_allow_washout(ode_system *system, int slot, bool is_allowed) {
  ODE_EACH(state, ODE_OWN_SCALE * ODE_STATES) {
    if (ode_washes_out(state) && ode_depot_share(state) == 0 && system->washout[slot] > 0 &&
        !is_allowed)
      system->floor[state][slot] = 0;
  }
  system->washout[slot] = is_allowed ? ODE_WASHOUT_SHARE : 0;
}

/* Within a step, moves the floors on of each solve that advances from `before` to `after`. */
OFG_INLINE void ode_follow_scales(ode_system *system, int slot, const real *advancing,
                                  ode_vector before, ode_vector after) {
  ODE_EACH_ELEMENT(state, ODE_OWN_SCALE * ODE_STATES) {
    const bool advances = advancing[slot] != 0;
    const ode_real size = ODE_ABS(after[state][slot]);
    const ode_real old = system->floor[state][slot];
    const ode_real share = ode_depot_share(state) > 0 ? (ode_real)ode_depot_share(state)
                           : ode_washes_out(state)    ? system->washout[slot]
                                                      : 0;
    const ode_real floor = share > 0    ? ode_larger(old, share * size)
                           : size > old ? 0
                                        : ODE_FLOOR_FADE * old;
    ode_set_if(advances, &system->floor[state][slot], floor);
    const ode_real was = ODE_ABS(before[state][slot]) + old + ODE_UNDERFLOW;
    const ode_real now = size + floor + ODE_UNDERFLOW;
    const ode_real fall = ode_smaller(ode_rough_ratio(now, was), 1);
    ODE_WHOLE(c, ODE_COLUMNS) {
      const int i = (1 + c) * ODE_STATES + state;
      const ode_real peak =
          ode_larger(fall * system->floor[i][slot], ODE_COLUMN_SHARE * ODE_ABS(after[i][slot]));
      const ode_real weight = system->weight[1 + c][slot];
      const ode_real least = now * (ODE_LEAST_COLUMN_SHARE * ode_smaller(weight, 1));
      ode_set_if(advances, &system->floor[i][slot],
                 ode_larger(ode_smaller(peak, now * weight), least));
    }
  }
}

#if ODE_OWN_SCALE

/* A bound on the rounding error of each component's slope. */
OFG_INLINE void ode_slope_rounding(const ode_system *system, int slot, double elapsed,
                                   const ode_real *z, ode_real *rounding) {
  ODE_GATHER_MODEL(system, slot);
  const real t = ode_model_time(system, slot, elapsed);
  const real time_size = fabs(t);
  ode_real sizes[ODE_SIZE];
  ODE_EACH(i, ODE_SIZE) sizes[i] = ODE_ABS(z[i]);
  ode_rhs_rounding(&t, z, ODE_MODEL(system, slot), &time_size, sizes, rounding);
  ODE_EACH(i, ODE_SIZE) rounding[i] = ofg_is_finite(rounding[i]) ? ODE_EPSILON * rounding[i] : 0;
}

#endif

/* The state alone decides, so that all parts agree. One that is 0, or nearly so, has no scale yet
 * where tolerances follow the states. */
OFG_INLINE double ode_first_step(const ode_system *system, int slot, ode_vector z, ode_vector slope,
                                 double span) {
  ode_vector known;
  ODE_EACH(i, ODE_STATES) {
    bool is_rising = ODE_OWN_SCALE && 1e-9 * span * ODE_ABS(slope[i][slot]) > ODE_ABS(z[i][slot]);
    known[i][slot] = is_rising || ODE_IS_ALGEBRAIC(i) ? 0 : slope[i][slot];
  }
  return ode_first_length(ode_norm(system, slot, 1, z, z, z),
                          ode_norm(system, slot, 1, known, z, z), span, 1);
}

#endif
