/* Checks the solver's settings, and chooses its method. */
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/array.h"
#include "base/error.h"
#include "base/memory.h"
#include "ode/large/large.h"

enum { DEFAULT_MAX_STEPS = 100000 };
static const double DEFAULT_RTOL = 1e-6;

/* Below these, rounding would pass for error. The first of each pair is for doubles. */
static const double LEAST_RTOL[] = {1e-14, 1e-6};
static const double LEAST_ATOL[] = {DBL_MIN, 1e-30};

/* The setting `tighten` divides the tolerances by the first, and takes at least so many steps. */
static const double TIGHTER = 1000;
static const double TIGHT_STEPS = 2000;

/* What a stiff step of an ensemble costs in explicit ones, and what each state adds to that. */
static const float STIFF_COST = 3;
static const float STIFF_COST_PER_STATE = 0.06F;

static const char *precision_of(const ode_plan *plan) {
  return plan->is_single ? "single" : "double";
}

static ofg_status check_atol(const ode_plan *plan, const char *name, double atol) {
  if (!(atol > 0 && isfinite(atol)))
    return fail(OFG_ERROR_ARGUMENT, "%s is %g, but must be positive and finite", name, atol);
  if (atol < LEAST_ATOL[plan->is_single])
    return fail(OFG_ERROR_ARGUMENT, "%s is %g, but must be at least %g in %s precision", name, atol,
                LEAST_ATOL[plan->is_single], precision_of(plan));
  return OFG_OK;
}

static ofg_status read_state_atol(ode_plan *plan, const ofg_ode_spec *spec) {
  if (spec->atol != 0) return fail(OFG_ERROR_ARGUMENT, "give atol or state_atol, and not both");
  TRY(plan_hold(&plan->base, spec->state_atol, "atol"));
  if (data_elements(spec->state_atol) != plan->states)
    return fail(OFG_ERROR_SHAPE, "atol has %lld elements, but there are %lld states",
                (long long)data_elements(spec->state_atol), (long long)plan->states);
  for (int64_t i = 0; i < plan->states; i++) {
    double atol = array_get(&spec->state_atol->values, 0, i);
    if (atol >= LEAST_ATOL[plan->is_single] && isfinite(atol)) continue;
    char name[32];
    snprintf(name, sizeof name, "atol[%lld]", (long long)i + 1);
    return check_atol(plan, name, atol);
  }
  return OFG_OK;
}

static ofg_status read_tolerances(ode_plan *plan, const ofg_ode_spec *spec) {
  if (spec->precision != OFG_FLOAT64 && spec->precision != OFG_FLOAT32)
    return fail(OFG_ERROR_ARGUMENT, "precision is %lld, but must be OFG_FLOAT64 or OFG_FLOAT32",
                (long long)spec->precision);
  plan->is_single = spec->precision == OFG_FLOAT32;
  double rtol = plan->job.rtol = spec->rtol ? spec->rtol : DEFAULT_RTOL;
  if (!(rtol >= LEAST_RTOL[plan->is_single] && rtol < 1))
    return fail(OFG_ERROR_ARGUMENT, "rtol is %g, but must be from %g and below 1 in %s precision",
                rtol, LEAST_RTOL[plan->is_single], precision_of(plan));
  plan->job.atol = spec->atol;
  plan->has_own_scale = spec->atol == 0 && !spec->state_atol;
  if (spec->state_atol) return read_state_atol(plan, spec);
  return plan->has_own_scale ? OFG_OK : check_atol(plan, "atol", spec->atol);
}

static ofg_status read_limits(ode_plan *plan, const ofg_ode_spec *spec) {
  if (spec->max_steps < 0 || spec->max_steps > INT32_MAX)
    return fail(OFG_ERROR_ARGUMENT, "max_steps is %lld, but must be from 1 to %d",
                (long long)spec->max_steps, INT32_MAX);
  if (!(spec->max_step >= 0))
    return fail(OFG_ERROR_ARGUMENT, "max_step is %g, but must be positive", spec->max_step);
  plan->job.max_steps = spec->max_steps ? (int)spec->max_steps : DEFAULT_MAX_STEPS;
  plan->job.max_step = spec->max_step ? spec->max_step : INFINITY;
  return OFG_OK;
}

static ofg_status choose_method(ode_plan *plan, const ofg_ode_spec *spec) {
  if (spec->method < OFG_ODE_AUTO || spec->method > OFG_ODE_STIFF)
    return fail(OFG_ERROR_ARGUMENT,
                "method is %lld, which is none of OFG_ODE_AUTO, OFG_ODE_RK45 and OFG_ODE_STIFF",
                (long long)spec->method);
  if (spec->mass && plan->states <= ODE_MOST_STATES) {
    TRY(plan_hold_finite(&plan->base, spec->mass, "mass"));
    TRY(mass_reduce(spec->mass, plan->states, &plan->mass));
  }
  if (plan->mass.algebraic_count && spec->method == OFG_ODE_RK45)
    return fail(OFG_ERROR_ARGUMENT, "the mass matrix is singular, so the system needs the stiff "
                                    "method, and not the explicit one");
  plan->may_be_exact = spec->method == OFG_ODE_AUTO && !plan->is_single;
  plan->is_stiff = spec->method == OFG_ODE_STIFF || plan->mass.algebraic_count;
  plan->is_large =
      plan->states > (plan->is_stiff && (spec->mass || plan->is_too_long) ? ODE_MOST_STIFF_STATES
                                                                          : ODE_MOST_STATES);
  plan->model.large_count = plan->is_large;
  plan->model.most_elements = plan->is_large ? LARGE_MOST_STATES : ODE_MOST_PARAMETERS;
  if (plan->is_large) TRY(large_check(plan, spec));
  if (spec->method == OFG_ODE_AUTO && !plan->is_stiff)
    plan->job.stiff_cost = STIFF_COST + STIFF_COST_PER_STATE * (float)plan->states;
  return OFG_OK;
}

/* The list first has a flag for each state. */
static ofg_status read_accumulators(ode_plan *plan, ofg_data *given) {
  TRY(plan_hold(&plan->base, given, "accumulators"));
  if (data_elements(given) && !array_is_int(&given->values))
    return fail(OFG_ERROR_ARGUMENT, "accumulators must be integers, but its data is real");
  int *list = plan->accumulators = memory_new((size_t)plan->states, sizeof *list);
  if (!list) return OFG_ERROR_MEMORY;
  for (int64_t i = 0; i < data_elements(given); i++) {
    double state = array_get(&given->values, 0, i);
    if (state < 1 || state > (double)plan->states)
      return fail(OFG_ERROR_ARGUMENT,
                  "accumulators[%lld] is %g, but must be a state from 1 to %lld", (long long)i + 1,
                  state, (long long)plan->states);
    if (mass_is_algebraic(&plan->mass, plan->states, (int)state - 1))
      return fail(OFG_ERROR_ARGUMENT, "accumulators[%lld] is %g, but that state is algebraic",
                  (long long)i + 1, state);
    list[(int)state - 1] = true;
  }
  for (int i = 0; i < plan->states; i++)
    if (list[i]) list[plan->accumulator_count++] = i;
  return OFG_OK;
}

static double tightened(const ode_plan *plan, double tolerance, double least) {
  return plan->base.settings.tighten && tolerance > least ? fmax(tolerance / TIGHTER, least)
                                                          : tolerance;
}

static void tighten(ode_plan *plan) {
  plan->is_single = false;
  plan->job.rtol = tightened(plan, plan->job.rtol, 100 * LEAST_RTOL[0]);
  plan->job.atol = tightened(plan, plan->job.atol, LEAST_ATOL[0]);
  plan->job.max_steps = (int)fmin(10.0 * plan->job.max_steps + 10 * TIGHT_STEPS, INT32_MAX);
  double longest = 0;
  for (int64_t member = 0; member < plan->model.members; member++)
    for (int64_t i = 0; i < ode_record_count(plan, member); i++) /* the clock may restart */
      longest = fmax(longest, ode_record_time(plan, member, i) - ode_start_time(plan, member));
  if (longest > 0) plan->job.max_step = fmin(plan->job.max_step, longest / TIGHT_STEPS);
}

ofg_status ode_upload_atols(ode_plan *plan, const ofg_data *given) {
  double *atols = memory_new((size_t)plan->states, sizeof *atols);
  if (!atols) return OFG_ERROR_MEMORY;
  for (int64_t i = 0; i < plan->states; i++)
    atols[i] = tightened(plan, array_get(&given->values, 0, i), LEAST_ATOL[0]);
  ofg_status status =
      buffer_upload(plan->base.device, &plan->atols, atols, plan->states * (int64_t)sizeof *atols);
  plan->job.atols = plan->atols.address;
  memory_free(atols);
  return status;
}

ofg_status ode_read_options(ode_plan *plan, const ofg_ode_spec *spec) {
  TRY(read_tolerances(plan, spec));
  TRY(read_limits(plan, spec));
  if (plan->base.settings.tighten) tighten(plan);
  TRY(choose_method(plan, spec));
  return spec->accumulators ? read_accumulators(plan, spec->accumulators) : OFG_OK;
}
