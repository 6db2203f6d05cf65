/* Derivatives only append to a graph, so it is enough to shorten its lists. */
#include "ode/rollback.h"

#include "lang/graph.h"

ofg_status ode_set_mark(const ode_plan *plan, ode_mark *mark) {
  lang_graph *const graphs[ODE_GRAPHS] = {plan->rhs.graph, plan->dose.graph, plan->initial.graph,
                                          plan->observation.graph};
  for (int i = 0; i < ODE_GRAPHS; i++) {
    lang_graph *graph = mark->each[i].graph = graphs[i];
    if (!graph) continue;
    TRY(graph_status(graph));
    mark->each[i].nodes = graph->node_count;
    mark->each[i].arrays = graph->array_count;
    mark->each[i].loops = graph->loop_count;
  }
  return OFG_OK;
}

void ode_roll_back(const ode_mark *mark) {
  for (int i = 0; i < ODE_GRAPHS; i++) {
    lang_graph *graph = mark->each[i].graph;
    if (!graph) continue;
    graph->node_count = mark->each[i].nodes;
    graph->array_count = mark->each[i].arrays;
    graph->loop_count = mark->each[i].loops;
    graph->status = OFG_OK;
    /* A table that seems half full is built again before its next use. */
    while (graph->table_size > 2 * (size_t)graph->node_count) graph->table_size /= 2;
  }
}
