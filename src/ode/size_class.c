/* Tells bindings what follows from the size of a plan's system. */
#include "ode/large/large.h"

int ofg_ode_is_large(const ofg_plan *plan) {
  return plan && plan->kind == &ode_kind && ((const ode_plan *)plan)->is_large;
}

int ofg_ode_takes_device_arrays(const ofg_plan *plan, int64_t derivatives) {
  if (!ofg_ode_is_large(plan)) return plan && plan->kind == &ode_kind;
  return !((const ode_plan *)plan)->is_stiff && derivatives <= LARGE_MOST_COLUMNS;
}
