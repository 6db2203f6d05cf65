/* What a set of nodes reads, and when. */
#include <stdlib.h>

#include "compiler/ir/graph.h"

/* A value that a loop reads from outside may be used by any iteration. */
static void use(lang_graph *graph, lang_node *usage, lang_node node, lang_node when) {
  if (graph->nodes[when].loop > graph->nodes[node].loop) when = NODE_TRUE;
  usage[node] = graph_or(graph, usage[node], when);
}

const lang_node *graph_usage(lang_job *job, lang_graph *graph, node_list roots, node_list order,
                             const bool *is_wanted) {
  lang_node *usage = job_new(job, (size_t)graph->node_count, sizeof *usage);
  bool *leads = job_new(job, (size_t)graph->node_count, sizeof *leads); /* to a wanted node */
  for (int i = 0; i < order.count; i++) {
    lang_node id = order.nodes[i];
    const graph_node *node = &graph->nodes[id];
    usage[id] = NODE_FALSE;
    leads[id] = is_wanted[id];
    for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++)
      leads[id] |= leads[node->operands[k]];
  }
  for (int i = 0; i < roots.count; i++) usage[roots.nodes[i]] = NODE_TRUE;
  for (int i = 0; i < order.count; i++) {
    const graph_node *node = &graph->nodes[order.nodes[i]];
    if (node->op == OP_CARRIED) usage[node->operands[0]] = usage[node->operands[1]] = NODE_TRUE;
  }
  for (int i = order.count - 1; i >= 0; i--) {
    const graph_node node = graph->nodes[order.nodes[i]];
    for (int k = 0; k < 3 && node.operands[k] != NO_NODE && node.op != OP_CARRIED; k++) {
      if (!leads[node.operands[k]]) continue;
      lang_node when = usage[order.nodes[i]];
      if (node.op == OP_SELECT && k > 0)
        when =
            graph_and(graph, when, k == 1 ? node.operands[0] : graph_not(graph, node.operands[0]));
      use(graph, usage, node.operands[k], when);
    }
  }
  if (graph->status != OFG_OK) job_quit(job, graph_status(graph));
  return usage;
}

typedef struct read_search {
  lang_graph *graph;
  const lang_node *nodes;
  int64_t count;
  int array;
  bool *is_read;
  bool reads_any;
} read_search;

static void find_reads(lang_job *job, void *context) {
  read_search *search = context;
  const lang_graph *graph = search->graph;
  node_list reached = graph_reach(job, search->graph, search->nodes, search->count, 0, false);
  for (int i = 0; i < reached.count; i++) {
    const graph_node *node = &graph->nodes[reached.nodes[i]];
    if (node->op != OP_LOAD || node->array != search->array) continue;
    search->reads_any = true;
    if (!search->is_read) return;
    if (graph_is_constant(graph, node->operands[0]))
      search->is_read[(int64_t)graph_number(graph, node->operands[0])] = true;
    else
      for (int64_t k = 0; k < graph->arrays[node->array].size; k++) search->is_read[k] = true;
  }
}

ofg_status lang_find_reads(lang_graph *graph, const lang_node *nodes, int64_t count, int array,
                           bool *is_read, bool *reads_any) {
  read_search search = {graph, nodes, count, array, is_read};
  ofg_status status = job_run(find_reads, &search, NULL);
  if (reads_any) *reads_any = search.reads_any;
  return status;
}

typedef struct listing {
  read_search roots;
  lang_node *listed;
  int most;
  int found;
} listing;

static void find_divisors(lang_job *job, void *context) {
  listing *search = context;
  lang_graph *graph = search->roots.graph;
  node_list reached = graph_reach(job, graph, search->roots.nodes, search->roots.count, 0, false);
  bool *reads = job_new(job, (size_t)graph->node_count, sizeof *reads);
  for (int i = 0; i < reached.count && search->found < search->most; i++) {
    const graph_node *node = &graph->nodes[reached.nodes[i]];
    bool *own = &reads[reached.nodes[i]];
    *own = node->op == OP_LOAD && node->array == search->roots.array;
    for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++) *own |= reads[node->operands[k]];
    if (node->op == OP_DIVIDE && !node->is_int && node->loop == 0 && reads[node->operands[1]])
      search->listed[search->found++] = node->operands[1];
  }
}

ofg_status lang_find_divisors(lang_graph *graph, const lang_node *nodes, int64_t count, int array,
                              lang_node *divisors, int most, int *found) {
  listing search = {{graph, nodes, count, array}, .most = most};
  search.listed = divisors;
  ofg_status status = job_run(find_divisors, &search, NULL);
  *found = search.found;
  return status;
}

static void find_indices(lang_job *job, void *context) {
  listing *search = context;
  lang_graph *graph = search->roots.graph;
  const node_list reached =
      graph_reach(job, graph, search->roots.nodes, search->roots.count, 0, true);
  for (int i = 0; i < reached.count && search->found >= 0; i++) {
    const graph_node *node = &graph->nodes[reached.nodes[i]];
    if (node->op != OP_LOAD || node->array != search->roots.array) continue;
    if (node->loop || search->found == search->most)
      search->found = -1;
    else
      search->listed[search->found++] = node->operands[0];
  }
  if (search->found > 0)
    qsort(search->listed, (size_t)search->found, sizeof(lang_node), graph_compare_nodes);
}

ofg_status lang_find_indices(lang_graph *graph, const lang_node *nodes, int64_t count, int array,
                             lang_node *indices, int most, int *found) {
  listing search = {{graph, nodes, count, array}, .most = most};
  search.listed = indices;
  const ofg_status status = job_run(find_indices, &search, NULL);
  *found = search.found;
  return status;
}
