/* Run-time checks. A failure is data, like any other value, so checks need no control flow. */
#include "compiler/ir/graph.h"

void graph_add_failure(lang_graph *graph, graph_failure failure) {
  if (failure.condition == NODE_FALSE) return;
  graph_failure *failures =
      graph_grow(graph, graph->failures, graph->failure_count, sizeof failure);
  if (!failures) return;
  graph->failures = failures;
  failures[graph->failure_count++] = failure;
}

void graph_add_check(lang_graph *graph, graph_check check, lang_node condition, lang_node culprit) {
  if (condition == NODE_FALSE) return;
  graph_check *checks = graph_grow(graph, graph->checks, graph->check_count, sizeof check);
  if (!checks) return;
  graph->checks = checks;
  check.before = graph_copy(graph, check.before);
  if (check.after) check.after = graph_copy(graph, check.after);
  checks[graph->check_count++] = check;
  lang_node code = lang_int(graph, check.is_fatal ? -graph->check_count : graph->check_count);
  culprit = graph_unary(graph, OP_TO_REAL, culprit);
  graph_add_failure(graph, (graph_failure){condition, code, culprit});
}

graph_failure graph_first_failure(lang_job *job, lang_graph *graph, int first) {
  /* A condition that an earlier check has tested cannot be the first to hold. */
  graph_failure *distinct = NULL;
  int count = 0;
  graph->visit++;
  for (int i = first; i < graph->failure_count; i++) {
    graph_node *condition = &graph->nodes[graph->failures[i].condition];
    if (condition->visit == graph->visit) continue;
    condition->visit = graph->visit;
    JOB_APPEND(job, graph_failure, distinct, count, graph->failures[i]);
  }
  graph_failure all = {.code = NODE_FALSE,
                       .culprit = count ? distinct[count - 1].culprit : NODE_ZERO};
  for (int i = count - 1; i >= 0; i--) {
    all.code = graph_select(graph, distinct[i].condition, distinct[i].code, all.code);
    all.culprit = graph_select(graph, distinct[i].condition, distinct[i].culprit, all.culprit);
  }
  all.condition = graph_truth(graph, all.code);
  return all;
}

void graph_add_knots(lang_graph *graph, lang_knots knots) {
  for (const lang_knots *each = graph->knots; each && each < graph->knots + graph->knots_count;
       each++)
    if (each->array == knots.array && each->first == knots.first && each->stride == knots.stride &&
        each->count == knots.count)
      return;
  lang_knots *all = graph_grow(graph, graph->knots, graph->knots_count, sizeof knots);
  if (!all) return;
  graph->knots = all;
  all[graph->knots_count++] = knots;
}

const lang_knots *lang_knots_used(const lang_graph *graph, int *count) {
  *count = graph->knots_count;
  return graph->knots;
}

ofg_status lang_report_check(const lang_graph *graph, int check, double culprit) {
  int64_t number = check < 0 ? -(int64_t)check : check;
  if (number < 1 || number > graph->check_count)
    return fail(OFG_ERROR_ARGUMENT, "the model has no check %d", check);
  const graph_check *failed = &graph->checks[number - 1];
  ofg_status status = failed->is_fatal ? OFG_ERROR_MODEL : OFG_REJECT_DOMAIN;
  if (!failed->after) return fail(status, "%s", failed->before);
  return fail(status, "%s%.10g%s", failed->before, culprit, failed->after);
}

bool lang_has_fatal_checks(const lang_graph *graph) {
  for (int i = 0; i < graph->check_count; i++)
    if (graph->checks[i].is_fatal) return true;
  return false;
}
