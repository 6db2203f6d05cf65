/* Predictions for many sets of hyperparameters in one call, such as a posterior's draws. */
#include <math.h>
#include <stdio.h>

#include "base/array.h"
#include "base/error.h"
#include "gp/gp.h"

enum { MOST_PARTS = OFG_MAX_ARGUMENTS + 8 };

/* The arrays of one set's call, and the whole ones that they are items of. */
typedef struct parts {
  int64_t sets;
  int count;
  ofg_array *each[MOST_PARTS];
  operand wholes[MOST_PARTS];
} parts;

static ofg_status add_part(parts *all, ofg_array *array, const char *label, int64_t size,
                           bool is_output) {
  if (is_output ? !array->data : operand_is_omitted(array)) return OFG_OK;
  if (array->location == OFG_DEVICE)
    return fail(OFG_ERROR_ARGUMENT, "%s is on the device, but with sets it must not be", label);
  const operand_shape shape = {size, all->sets, "set", !is_output};
  operand *whole = &all->wholes[all->count];
  all->each[all->count++] = array;
  return is_output ? operand_output(array, label, shape, whole)
                   : operand_input(NULL, array, label, shape, whole);
}

static ofg_status add_inputs(const gp_plan *plan, ofg_gp_call *call, ofg_input *parameters,
                             int64_t new_points, parts *all) {
  int64_t next = 0;
  for (const model_argument *each = plan->model.arguments;
       each < plan->model.arguments + plan->model.count && next < call->parameter_count; each++) {
    if (each->data) continue;
    parameters[next] = call->parameters[next];
    TRY(add_part(all, &parameters[next++].value, each->label, each->size, false));
  }
  call->parameters = parameters;
  TRY(add_part(all, &call->noise_variance.value, "noise_variance",
               call->noise_per == OFG_GP_PER_POINT ? plan->n : 1, false));
  TRY(add_part(all, &call->y.value, "y", plan->n, false));
  TRY(add_part(all, &call->new_noise_variance, "new_noise_variance", 1, false));
  return add_part(all, &call->normals, "normals", new_points, false);
}

ofg_status gp_predict_sets(gp_plan *plan, ofg_gp_call call) {
  parts all = {call.sets};
  TRY(check_limit(call.sets, GP_MOST_COLUMNS, "sets"));
  if (call.sets < 0) return fail(OFG_ERROR_ARGUMENT, "sets is negative");
  if (call.request || call.covariance.data)
    return fail(OFG_ERROR_ARGUMENT, "the call sets %s, which does not go with sets",
                call.request ? "request" : "covariance");
  if (call.parameter_count > 0 && !call.parameters)
    return fail(OFG_ERROR_ARGUMENT, "the call's parameters are NULL");
  const int64_t new_points = gp_count_new_points(plan, &call.x_new);
  ofg_input parameters[OFG_MAX_ARGUMENTS];
  operand statuses;
  TRY(operand_int_output(&call.status, "status", (operand_shape){1, call.sets, "set"}, &statuses));
  if (call.status.location == OFG_DEVICE)
    return fail(OFG_ERROR_ARGUMENT, "status is on the device, but with sets it must not be");
  TRY(add_inputs(plan, &call, parameters, new_points, &all));
  const int first_output = all.count;
  TRY(add_part(&all, &call.mean, "mean", new_points, true));
  TRY(add_part(&all, &call.variance, "variance", new_points, true));
  TRY(add_part(&all, &call.draws, "draws", new_points, true));
  call.status = (ofg_array){0};
  call.sets = 0;
  call.struct_size = sizeof call;

  ofg_status first = OFG_OK;
  char message[ERROR_BYTES];
  for (int64_t set = 0; set < all.sets; set++) {
    for (int i = 0; i < all.count; i++)
      *all.each[i] = array_items(&all.wholes[i].array, all.wholes[i].is_shared ? 0 : set, 1);
    const ofg_status status = ofg_gp_predict(&plan->base, &call);
    if (ofg_is_fatal(status)) return status;
    if (statuses.is_present) array_set(&statuses.array, set, 0, status);
    if (status == OFG_OK) continue;
    for (int i = first_output; i < all.count; i++) array_fill(all.each[i], NAN);
    if (first != OFG_OK) continue;
    first = status;
    snprintf(message, sizeof message, "set %lld: %s", (long long)set + 1, ofg_last_error());
  }
  return first == OFG_OK ? first : fail(first, "%s", message);
}
