/* The table of families, and the outcomes that each allows. */
#include <math.h>

#include "base/array.h"
#include "base/error.h"
#include "base/memory.h"
#include "glm/glm.h"

/* Below this count, the plain form of a density is within about 1e-9. */
enum { LARGE_COUNT = 1000000 };

#define AUXILIARY(label) .auxiliary = (label), .auxiliary_derivative = "the derivative for " label

static const glm_family families[] = {
    [OFG_GLM_NORMAL_ID] = {"normal_id", "normal_lpdf(y | eta, auxiliary)", AUXILIARY("sigma"),
                           .cost = 6},
    [OFG_GLM_BERNOULLI_LOGIT] = {"bernoulli_logit", "bernoulli_logit_lpmf(y | eta)",
                                 .most_count = 1, .cost = 30},
    [OFG_GLM_BINOMIAL_LOGIT] = {"binomial_logit", "binomial_logit_lpmf(y | trials, eta)",
                                .has_trials = true, .most_count = INT32_MAX, .cost = 30},
    [OFG_GLM_POISSON_LOG] = {"poisson_log", "poisson_log_lpmf(y | eta)", .most_count = INT32_MAX,
                             .cost = 15},
    [OFG_GLM_NEG_BINOMIAL_2_LOG] = {"neg_binomial_2_log",
                                    "neg_binomial_2_log_lpmf(y | eta, auxiliary)", AUXILIARY("phi"),
                                    .most_count = INT32_MAX, .cost = 90},
};
enum { FAMILIES = sizeof families / sizeof *families };

/* One element serves every row. */
static double at_row(const ofg_data *data, int64_t row) {
  return array_get(&data->values, 0, data_elements(data) == 1 ? 0 : row); /* the values are dense */
}

void glm_outcome_of(const glm_plan *plan, int64_t row, double *inputs) {
  inputs[GLM_Y] = at_row(plan->y, row);
  inputs[GLM_TRIALS] = plan->trials ? at_row(plan->trials, row) : 0;
}

static ofg_status hold_column(glm_plan *plan, ofg_data *data, const char *label, bool may_share) {
  if (!data)
    return fail(OFG_ERROR_ARGUMENT, "%s is NULL, but %s needs it", label, plan->family->name);
  TRY(plan_hold(&plan->base, data, label));
  int64_t elements = data_elements(data);
  if (data->values.size > 1 && data->values.count > 1)
    return fail(OFG_ERROR_SHAPE, "%s has %lld x %lld elements, but must be a vector", label,
                (long long)data->values.count, (long long)data->values.size);
  if (elements == plan->rows || (may_share && elements == 1)) return OFG_OK;
  return fail(OFG_ERROR_SHAPE, "%s has %lld elements, but x has %lld rows (of %lld columns)", label,
              (long long)elements, (long long)plan->rows, (long long)plan->columns);
}

static ofg_status check_count(const glm_plan *plan, const ofg_data *data, const char *label,
                              int64_t row, double most, const char *most_name) {
  double count = at_row(data, row);
  if (count >= 0 && count <= most && count == floor(count)) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT,
              "row %lld: %s is %.15g, but must be a whole number from 0 to %s%.0f",
              glm_row_number(plan, row), label, count, most_name, most);
}

static ofg_status check_row(const glm_plan *plan, int64_t row) {
  double most = plan->family->most_count;
  if (plan->trials) {
    TRY(check_count(plan, plan->trials, "trials", row, most, ""));
    return check_count(plan, plan->y, "y", row, at_row(plan->trials, row), "the row's trials, ");
  }
  if (most > 0) return check_count(plan, plan->y, "y", row, most, "");
  if (isfinite(at_row(plan->y, row))) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "row %lld: y is %g, but must be finite",
              glm_row_number(plan, row), at_row(plan->y, row));
}

ofg_status glm_find_family(int64_t number, const glm_family **family) {
  if (number <= OFG_GLM_NONE || number >= FAMILIES)
    return fail(OFG_ERROR_ARGUMENT, "family is %lld, which is none of OFG_GLM_*",
                (long long)number);
  *family = &families[number];
  return OFG_OK;
}

ofg_status glm_read_outcomes(glm_plan *plan, const ofg_glm_spec *spec) {
  if (spec->family == OFG_GLM_NONE)
    return spec->y || spec->trials
               ? fail(OFG_ERROR_ARGUMENT, "the spec has outcomes, but names no family")
               : OFG_OK;
  TRY(glm_find_family(spec->family, &plan->family));
  if (spec->trials && !plan->family->has_trials)
    return fail(OFG_ERROR_ARGUMENT, "the spec sets trials, which %s does not have",
                plan->family->name);
  TRY(hold_column(plan, spec->y, "y", false));
  if (plan->family->has_trials) TRY(hold_column(plan, spec->trials, "trials", true));
  plan->y = spec->y;
  plan->trials = spec->trials;
  for (int64_t row = 0; row < plan->rows; row++) {
    TRY(check_row(plan, row));
    double y = at_row(plan->y, row);
    double count = plan->trials ? fmin(y, at_row(plan->trials, row) - y) : y;
    plan->has_large_counts |= plan->family->most_count > 0 && count >= LARGE_COUNT;
  }
  return OFG_OK;
}

/* Uploads `count` numbers for each row: what `code` gives or, if that is NULL, the trials. */
static ofg_status tabulate(glm_plan *plan, const lang_bytecode *code, int count, buffer *table) {
  double *values = memory_new((size_t)(count * plan->rows), sizeof *values);
  if (!values) return OFG_ERROR_MEMORY;
  for (int64_t row = 0; row < plan->rows; row++) {
    double inputs[GLM_INPUTS] = {0};
    glm_outcome_of(plan, row, inputs);
    double results[GLM_MOST_HOISTED] = {inputs[GLM_TRIALS]};
    if (code) lang_interpret(code, inputs, results);
    for (int k = 0; k < count; k++) values[k * plan->rows + row] = results[k];
  }
  int64_t bytes = count * plan->rows * (int64_t)sizeof *values;
  ofg_status status = buffer_upload(plan->base.device, table, values, bytes);
  memory_free(values);
  return status;
}

static ofg_status prepare_density(glm_plan *plan) {
  lang_bytecode *constants = NULL;
  ofg_status status = glm_compile_density(plan, &constants);
  if (status == OFG_OK && plan->constant_count > 0)
    status = tabulate(plan, constants, plan->constant_count, &plan->constants);
  memory_free(constants);
  return status;
}

ofg_status glm_upload_outcomes(glm_plan *plan, const ofg_glm_spec *spec) {
  if (!plan->family) return OFG_OK;
  TRY(data_address(spec->y, plan->base.device, false, (void **)&plan->job.y));
  if (plan->trials) TRY(tabulate(plan, NULL, 1, &plan->row_trials));
  TRY(prepare_density(plan));
  plan->job.trials = plan->row_trials.address;
  plan->job.constants = plan->constants.address;
  return OFG_OK;
}
