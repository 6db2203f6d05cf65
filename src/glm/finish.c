/* Waits for a regression's evaluation, checks its results and delivers them. */
#include "core/array.h"
#include "core/error.h"
#include "glm/glm.h"

/* A result, and where its elements are in staging memory. */
typedef struct result {
  const operand *output;
  const double *staged;
} result;

static void add_runs(const glm_evaluation *e) {
  for (int64_t run = 1; run < e->runs; run++)
    for (int64_t i = 0; i < e->run_size; i++) e->sums[i] += e->sums[run * e->run_size + i];
}

static ofg_array staged_array(result one) {
  return ofg_items(one.staged, one.output->array.size, one.output->array.count);
}

/* Zero times a number is zero only if that is finite. Unlike a search, this vectorises. */
static bool is_finite(result one) {
  int64_t count = one.output->array.size * one.output->array.count;
  double zeros[4] = {0};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4)
    for (int j = 0; j < 4; j++) zeros[j] += 0 * one.staged[i + j];
  for (; i < count; i++) zeros[0] += 0 * one.staged[i];
  return zeros[0] + zeros[1] + zeros[2] + zeros[3] == 0;
}

static ofg_status deliver(const glm_evaluation *e, const result *results, int count) {
  for (int i = 0; i < count; i++)
    if (results[i].output->is_present && !is_finite(results[i]))
      return glm_explain(e, results[i].output);
  for (int i = 0; i < count; i++) {
    ofg_array staged = staged_array(results[i]);
    if (results[i].output->is_present) array_copy(&results[i].output->array, &staged);
    TRY(operand_check_delivered(results[i].output));
  }
  return OFG_OK;
}

ofg_status glm_finish(const glm_evaluation *e) {
  TRY(channel_finish(e->channel));
  add_runs(e);
  if (e->form != GLM_LOG_LIKELIHOOD) return deliver(e, &(result){&e->product, e->sums}, 1);
  /* A bad parameter spoils the value, unless there is no row to use it. */
  if (e->plan->rows == 0) TRY(glm_check_parameters(e));
  if (!isfinite(e->sums[GLM_VALUE])) return glm_explain(e, &e->value);
  const result results[] = {
      {&e->value, e->sums + GLM_VALUE},
      {&e->d_beta, e->sums + GLM_D_BETA},
      {&e->d_alpha, e->row_d_alpha ? e->row_d_alpha : e->sums + GLM_D_ALPHA},
      {&e->d_auxiliary, e->row_d_auxiliary ? e->row_d_auxiliary : e->sums + GLM_D_AUXILIARY},
      {&e->pointwise, e->row_values},
  };
  return deliver(e, results, sizeof results / sizeof *results);
}
