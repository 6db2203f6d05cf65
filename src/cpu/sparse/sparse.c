/* Chooses among the methods, and runs the chosen one. */
#include <math.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "cpu/sparse/methods.h"
#include "runtime/interrupt.h"

/* No method beats a band with this few diagonals beside the main one. */
enum { NARROW_BAND = 12 };

static ofg_status choose(sparse_plan *plan, const sparse_graph *graph, int solves) {
  const sparse_method *const methods[] = {&band_method, &klu_method, &fronts_method};
  for (int i = 0; i < 3 && (i == 0 || plan->below + plan->above > NARROW_BAND); i++) {
    sparse_cost cost = {INFINITY};
    TRY(interrupt_status());
    TRY(methods[i]->estimate(plan, graph, &cost));
    if (i > 0 && cost.factor + solves * cost.solve >= plan->cost.factor + solves * plan->cost.solve)
      continue;
    plan->method = methods[i];
    plan->cost = cost;
  }
  return OFG_OK;
}

ofg_status sparse_plan_create(const sparse_pattern *pattern, int solves, sparse_plan **plan) {
  if (!(*plan = memory_new(1, sizeof **plan))) return OFG_ERROR_MEMORY;
  (*plan)->pattern = pattern;
  sparse_graph graph = {0};
  ofg_status status = sparse_graph_create(pattern, &graph);
  if (status == OFG_OK) status = choose(*plan, &graph, solves);
  sparse_graph_clear(&graph);
  if (status == OFG_OK) return status;
  sparse_plan_free(*plan);
  *plan = NULL;
  return status;
}

sparse_cost sparse_plan_cost(const sparse_plan *plan) { return plan->cost; }

void sparse_plan_free(sparse_plan *plan) {
  if (!plan) return;
  memory_free(plan->band_places);
  memory_free(plan->least_fill);
  front_tree_clear(&plan->tree);
  suitesparse_clear(plan);
  memory_free(plan);
}

ofg_status sparse_plan_complete(sparse_plan *plan) {
  if (plan->method != &fronts_method || plan->tree.fronts) return OFG_OK;
  return front_tree_create(plan->pattern, plan->least_fill, &plan->tree);
}

int64_t sparse_work_bytes(const sparse_plan *plan) { return plan->method->work_bytes(plan); }

static bool are_finite(const double *entries, int count) {
  for (int at = 0; at < count; at++)
    if (!isfinite(entries[at])) return false;
  return true;
}

ofg_status sparse_factor(sparse_lu *lu, const double *entries) {
  const sparse_plan *plan = lu->plan;
  sparse_release(lu);
  if (!are_finite(entries, plan->pattern->starts[plan->pattern->n])) return OFG_OK;
  TRY(plan->method->factor(lu, entries));
  /* A front takes pivots only from among its own, and KLU takes them from anywhere. */
  if (!lu->method && plan->method == &fronts_method) TRY(klu_method.factor(lu, entries));
  return interrupt_status();
}

void sparse_solve(const sparse_lu *lu, double *const *columns, int count) {
  for (int first = 0; first < count; first += SPARSE_GROUP) {
    sparse_group group = {.count = (int)smaller(count - first, SPARSE_GROUP)};
    for (int k = 0; k < SPARSE_GROUP; k++)
      group.columns[k] = columns[first + smaller(k, group.count - 1)];
    if (lu->method) lu->method->solve(lu, &group);
    for (int i = 0; !lu->method && i < lu->plan->pattern->n; i++)
      for (int k = 0; k < group.count; k++) group.columns[k][i] = NAN;
  }
}
