/* Chooses between a large system's sensitivities and its adjoint. */
#include <math.h>

#include "base/error.h"
#include "ode/large/large.h"

/* In columns of sensitivities, an adjoint costs so much, and so much more for each element that one
 * slope reads. A GPU solves with sensitivities in one launch, so there it waits until it must. */
enum { ADJOINT_COLUMNS = 6, READ_COLUMNS = 2 };

/* Its steps end at records, which explicit ones otherwise pass. */
static const double TYPICAL_STEPS = 50;

/* The first argument with which the sensitivities are too many, or -1. The observation model's
 * parameters have a limit of their own. */
static int find_excess(const ode_plan *plan, uint64_t wanted, int64_t *columns) {
  *columns = 0;
  for (int i = 0; i < plan->model.count; i++) {
    if (i == plan->solve_arguments) *columns = 0;
    if (wanted >> i & 1) *columns += plan->model.arguments[i].size;
    if (*columns > LARGE_MOST_COLUMNS) return i;
  }
  return -1;
}

bool large_must_reverse(const ode_plan *plan, uint64_t wanted) {
  return find_excess(plan, wanted, &(int64_t){0}) >= 0 ||
         (wanted && plan->base.settings.ode_gradient == GRADIENT_ADJOINT);
}

static bool gains(const ode_plan *plan, uint64_t wanted, double reads_of_slope) {
  const double records = (double)plan->model.records / fmax(1, (double)plan->model.members);
  const double steps = plan->is_stiff ? 1 : 1 + records / TYPICAL_STEPS;
  return plan->base.settings.ode_gradient == GRADIENT_AUTO && !plan->base.device->traits.is_gpu &&
         (double)ode_count_columns(plan, wanted, false) >
             steps * (ADJOINT_COLUMNS + READ_COLUMNS * reads_of_slope);
}

static const char *find_obstacle(const ode_plan *plan, const ode_variant *variant) {
  return plan->is_single        ? "it is in single precision"
         : plan->large.has_mass ? "it has a mass matrix"
         : plan->dosing.has_resets && variant->wanted & 1
             ? "a reset returns it to y0, whose gradient is wanted"
             : NULL;
}

ofg_status large_prepare_adjoint(ode_plan *plan, ode_variant *variant) {
  variant->obstacle = find_obstacle(plan, variant);
  if (!variant->obstacle) TRY(large_list_reads(plan, variant));
  if (!variant->obstacle && !large_must_reverse(plan, variant->wanted) &&
      !gains(plan, variant->wanted, (double)variant->adjoint->slope_entries / (double)plan->states))
    variant->obstacle = "sensitivities cost less";
  if (variant->obstacle) large_free_reads(plan->base.device, variant);
  return !variant->obstacle && variant->shape.is_sparse ? large_transpose_jacobian(plan) : OFG_OK;
}

ofg_status large_variant_for(ode_plan *plan, ode_variant key, bool is_on_device,
                             const ode_variant **variant) {
  const char *obstacle = key.form == ODE_SOLVE ? "the call asks for sensitivities"
                         : is_on_device        ? "the call's arrays are on the device"
                                               : NULL;
  key.reverses = !obstacle && (large_must_reverse(plan, key.wanted) || gains(plan, key.wanted, 1));
  if (key.reverses) {
    TRY(ode_find_variant(plan, &key, variant));
    if (!(obstacle = (*variant)->obstacle)) return OFG_OK;
  }
  int64_t columns = 0;
  const int excess = find_excess(plan, key.wanted, &columns);
  if (excess >= 0)
    return fail(OFG_ERROR_LIMIT,
                "with %s the call wants derivatives for %lld elements, but a large system's limit "
                "is %d without an adjoint, and it has none because %s",
                plan->model.arguments[excess].label, (long long)columns, LARGE_MOST_COLUMNS,
                obstacle);
  key.reverses = false;
  return ode_find_variant(plan, &key, variant);
}
