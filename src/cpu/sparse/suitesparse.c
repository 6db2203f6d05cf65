/* What SuiteSparse gives: the order of least degrees, and KLU. Both take columns, so they see the
 * transpose. */
#include "base/error.h"
#include "base/memory.h"
#include "cpu/sparse/methods.h"
#include "runtime/context.h"

#ifdef HAS_SUITESPARSE

#include <camd.h>
#include <klu.h>
#include <string.h>

static const char PURPOSE[] = "a sparse factorisation";

static ofg_status out_of_memory(void) {
  return fail(OFG_ERROR_MEMORY, "out of host memory for %s", PURPOSE);
}

ofg_status suitesparse_order(const sparse_pattern *pattern, const int *stages, int *order,
                             sparse_fill *fill) {
  double info[CAMD_INFO];
  if (camd_order(pattern->n, pattern->starts, pattern->columns, order, NULL, info, stages) < 0)
    return out_of_memory();
  *fill = (sparse_fill){info[CAMD_LNZ], info[CAMD_NMULTSUBS_LU], info[CAMD_DMAX]};
  return OFG_OK;
}

static int64_t symbolic_bytes(const sparse_plan *plan) {
  return plan->pattern->n * (int64_t)(3 * sizeof(int) + sizeof(double));
}

void suitesparse_clear(sparse_plan *plan) {
  klu_common common;
  klu_defaults(&common);
  klu_symbolic *symbolic = plan->klu;
  if (symbolic) memory_tally -= symbolic_bytes(plan);
  klu_free_symbolic(&symbolic, &common);
}

/* KLU first makes the matrix block triangular, so a network without cycles has no fill. */
static ofg_status klu_estimate(sparse_plan *plan, const sparse_graph *graph, sparse_cost *cost) {
  (void)graph;
  const sparse_pattern *pattern = plan->pattern;
  klu_common common;
  klu_defaults(&common);
  const klu_symbolic *found = plan->klu =
      klu_analyze(pattern->n, pattern->starts, pattern->columns, &common);
  if (!found) return common.status == KLU_OUT_OF_MEMORY ? out_of_memory() : OFG_OK;
  memory_tally += symbolic_bytes(plan);
  const double n = pattern->n, entries = found->lnz + found->unz + found->nzoff;
  plan->klu_bytes = 100 * n + 15 * entries;
  *cost = (sparse_cost){40 * n + 12 * entries + 0.35 * found->est_flops, 10 * n + 1.2 * entries,
                        plan->klu_bytes};
  return OFG_OK;
}

/* Has the budget count so many bytes for the factors. */
static ofg_status charge(sparse_lu *lu, int64_t bytes) {
  if (bytes > lu->klu_bytes)
    TRY(context_charge(lu->context, false, bytes - lu->klu_bytes, PURPOSE));
  else
    context_refund(lu->context, false, lu->klu_bytes - bytes);
  context_note_peak(lu->context);
  lu->klu_bytes = bytes;
  return OFG_OK;
}

static ofg_status klu_decompose(sparse_lu *lu, const double *entries) {
  const sparse_pattern *pattern = lu->plan->pattern;
  TRY(charge(lu, (int64_t)lu->plan->klu_bytes));
  klu_common common;
  klu_defaults(&common);
  lu->klu =
      klu_factor(pattern->starts, pattern->columns, (double *)entries, lu->plan->klu, &common);
  if (common.status == KLU_OUT_OF_MEMORY) return out_of_memory();
  if (common.status < KLU_OK)
    return fail(OFG_ERROR_LIMIT,
                "the sparse factors of order %d are past KLU's limit of 2^31 words", pattern->n);
  if (common.status == KLU_OK) lu->method = &klu_method;
  return charge(lu, (int64_t)common.memusage);
}

static void klu_substitute(const sparse_lu *lu, const sparse_group *group) {
  klu_common common;
  klu_defaults(&common);
  const int n = lu->plan->pattern->n;
  const size_t bytes = (size_t)n * sizeof(double);
  char *together = lu->work;
  for (int k = 0; k < group->count; k++) memcpy(together + k * bytes, group->columns[k], bytes);
  klu_tsolve(lu->plan->klu, lu->klu, n, group->count, lu->work, &common);
  for (int k = 0; k < group->count; k++) memcpy(group->columns[k], together + k * bytes, bytes);
}

void sparse_release(sparse_lu *lu) {
  klu_common common;
  klu_defaults(&common);
  klu_numeric *numeric = lu->klu;
  klu_free_numeric(&numeric, &common);
  context_refund(lu->context, false, lu->klu_bytes);
  *lu = (sparse_lu){lu->plan, lu->context, lu->work};
}

/* Fronts have as much. */
static int64_t klu_work_bytes(const sparse_plan *plan) {
  return plan->pattern->n * (int64_t)sizeof(sparse_lanes);
}

const sparse_method klu_method = {klu_estimate, klu_work_bytes, klu_decompose, klu_substitute};

#else

ofg_status suitesparse_order(const sparse_pattern *pattern, const int *stages, int *order,
                             sparse_fill *fill) {
  (void)pattern, (void)stages, (void)order, (void)fill;
  return fail(OFG_ERROR_UNSUPPORTED, "offgrad was built without SuiteSparse");
}

void suitesparse_clear(sparse_plan *plan) { (void)plan; }

void sparse_release(sparse_lu *lu) { lu->method = NULL; }

static ofg_status klu_estimate(sparse_plan *plan, const sparse_graph *graph, sparse_cost *cost) {
  (void)plan, (void)graph, (void)cost;
  return OFG_OK;
}

const sparse_method klu_method = {klu_estimate};

#endif
