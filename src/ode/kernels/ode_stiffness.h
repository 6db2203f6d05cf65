/* The rule by which `auto` leaves a member to the stiff method, for ensembles and large systems
 * alike. It looks only at the solve in hand. */
#ifndef OFG_ODE_KERNELS_ODE_STIFFNESS_H
#define OFG_ODE_KERNELS_ODE_STIFFNESS_H

#include "ode/kernels/ode_pace.h"

/* Norms from an explicit step, in units of the tolerance. */
typedef struct ode_stiffness {
  float slopes; /* between its last two stages */
  float states; /* the same, over h */
  float change; /* over the step */
} ode_stiffness;

/* Stability limits h times the dominant eigenvalue to 3.5. */
OFG_INLINE bool ode_is_held_by_stability(ode_stiffness found) {
  return found.slopes > 1.5F * found.states;
}

#define ODE_STEPS_BETWEEN_TESTS 8
#define ODE_STIFF_EVIDENCE 3

/* The stiff method stops at each record, and takes about ten steps after each event. */
OFG_INLINE double ode_stiff_steps(ofg_index records, double events) {
  return 60 + 2 * (double)records + 10 * events;
}

/* Whether to test this step: the explicit steps that are left would cost more than a whole solve by
 * the stiff method. */
OFG_INLINE bool ode_is_worth_testing(const ode_pace *pace, const ode_report *report,
                                     float stiff_cost, double span, ofg_index records_left,
                                     int events) {
  if (ode_steps(report) % ODE_STEPS_BETWEEN_TESTS != 0) return false;
  const double stiff_steps =
      ode_stiff_steps(records_left, events ? events * (span / pace->reached) : 0);
  return stiff_cost > 0 && pace->accepted &&
         span - pace->reached > stiff_steps * stiff_cost * pace->h;
}

/* The stiff method gains only where accuracy would allow steps that are longer by its cost. It
 * allows a relative change of about 5 rtol^(1/5). Returns whether the member has proved stiff. */
OFG_INLINE bool ode_weigh_stiffness(int *evidence, ode_stiffness found, float stiff_cost,
                                    double rtol) {
  const float most_change = 5 * ode_rough_exp2(-0.8F * ode_rough_log2((float)rtol));
  const bool gains = ode_is_held_by_stability(found) && stiff_cost * found.change < most_change;
  *evidence = gains ? *evidence + 1 : *evidence - (*evidence > 0);
  return *evidence >= ODE_STIFF_EVIDENCE;
}

#endif
