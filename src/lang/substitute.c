/* Copies the part of a graph that depends on a leaf, with another node in the leaf's place. */
#include <stdlib.h>

#include "lang/graph.h"

node_list graph_reach_loops(lang_job *job, lang_graph *graph, const lang_node *roots,
                            int64_t count) {
  node_list all = {0};
  for (int64_t i = 0; i < count; i++) JOB_APPEND(job, lang_node, all.nodes, all.count, roots[i]);
  for (node_list reached = {0};;) {
    int before = reached.count;
    reached = graph_reach(job, graph, all.nodes, all.count, 0, false);
    int listed = all.count;
    for (int i = 0; i < reached.count && reached.count > before; i++) {
      const graph_loop *loop = &graph->loops[graph->nodes[reached.nodes[i]].loop];
      if (loop->condition != reached.nodes[i]) continue;
      const lang_node parts[] = {loop->guard, loop->entry, loop->iterations};
      for (int k = 0; k < COUNT_OF(parts); k++)
        JOB_APPEND(job, lang_node, all.nodes, all.count, parts[k]);
    }
    if (all.count == listed) return reached;
  }
}

lang_node graph_apply(lang_graph *graph, const graph_node *node, const lang_node *operands) {
  if (node->op == OP_LOAD) return graph_load(graph, node->array, operands[0]);
  if (node->op == OP_SELECT) return graph_select(graph, operands[0], operands[1], operands[2]);
  if (node->operands[1] == NO_NODE) return graph_unary(graph, node->op, operands[0]);
  return graph_binary(graph, node->op, operands[0], operands[1]);
}

typedef struct substitution {
  lang_graph *graph;
  node_list order;
  bool *depends;     /* by place in the order */
  lang_node *copies; /* the same */
  bool *loop_depends;
  int *loop_copies;
  bool *is_closed;
  int host_loop; /* the innermost in which the new node varies */
} substitution;

static int place_of(const substitution *s, lang_node node) {
  const lang_node *found =
      bsearch(&node, s->order.nodes, (size_t)s->order.count, sizeof node, graph_compare_nodes);
  return found ? (int)(found - s->order.nodes) : -1;
}

static bool depends(const substitution *s, lang_node node) {
  int place = place_of(s, node);
  return place >= 0 && s->depends[place];
}

static lang_node copy_of(const substitution *s, lang_node node) {
  return depends(s, node) ? s->copies[place_of(s, node)] : node;
}

/* A loop is copied whole if any of its carried values depends on the leaf. */
static substitution trace(lang_job *job, lang_graph *graph, const lang_node *roots, int count,
                          lang_node leaf) {
  substitution s = {graph, graph_reach_loops(job, graph, roots, count)};
  s.depends = job_new(job, (size_t)s.order.count, sizeof(bool));
  s.loop_depends = job_new(job, (size_t)graph->loop_count, sizeof(bool));
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (int i = 0; i < s.order.count; i++) {
      const graph_node *node = &graph->nodes[s.order.nodes[i]];
      if (s.depends[i]) continue;
      bool found =
          s.order.nodes[i] == leaf || (node->op == OP_CARRIED && s.loop_depends[node->loop]);
      for (int k = 0; k < 3; k++) found |= depends(&s, node->operands[k]);
      if (!found) continue;
      s.depends[i] = true;
      if (node->op == OP_CARRIED) s.loop_depends[node->loop] = true;
      has_changed = graph->loop_count > 1;
    }
  }
  return s;
}

bool graph_depends(lang_job *job, lang_graph *graph, const lang_node *roots, int count,
                   lang_node leaf) {
  substitution s = {graph, graph_reach(job, graph, roots, count, 0, false)};
  return place_of(&s, leaf) >= 0;
}

static void close_copy(substitution *s, int old) {
  lang_graph *graph = s->graph;
  s->is_closed[old] = true;
  for (int i = 0; i < s->order.count; i++) {
    graph_node node = graph->nodes[s->order.nodes[i]];
    if (node.op == OP_CARRIED && node.loop == old)
      graph_bind(graph, s->copies[i], copy_of(s, node.operands[0]), copy_of(s, node.operands[1]));
  }
  graph_loop *copy = &graph->loops[s->loop_copies[old]];
  copy->guard = copy_of(s, graph->loops[old].guard);
  copy->entry = copy_of(s, graph->loops[old].entry);
  copy->iterations = copy_of(s, graph->loops[old].iterations);
}

static lang_node copy_node(substitution *s, lang_node old) {
  lang_graph *graph = s->graph;
  graph_node node = graph->nodes[old];
  if (node.op == OP_CARRIED) {
    int parent = graph->loops[node.loop].parent;
    if (!s->loop_copies[node.loop])
      s->loop_copies[node.loop] =
          graph_open_loop(graph, s->loop_copies[parent]  ? s->loop_copies[parent]
                                 : parent > s->host_loop ? parent
                                                         : s->host_loop);
    return graph_carry(graph, s->loop_copies[node.loop], node.is_int);
  }
  if (node.op == OP_RESULT) {
    int loop = graph->nodes[node.operands[0]].loop;
    if (!s->is_closed[loop]) close_copy(s, loop);
    return graph_result(graph, copy_of(s, node.operands[0]));
  }
  lang_node operands[3] = {0};
  for (int k = 0; k < 3 && node.operands[k] != NO_NODE; k++)
    operands[k] = copy_of(s, node.operands[k]);
  return graph_apply(graph, &node, operands);
}

void graph_substitute(lang_job *job, lang_graph *graph, lang_node *roots, int count, lang_node leaf,
                      lang_node replacement) {
  if (leaf == replacement) return;
  substitution s = trace(job, graph, roots, count, leaf);
  s.copies = job_new(job, (size_t)s.order.count, sizeof(lang_node));
  s.loop_copies = job_new(job, (size_t)graph->loop_count, sizeof(int));
  s.is_closed = job_new(job, (size_t)graph->loop_count, sizeof(bool));
  s.host_loop = graph->nodes[replacement].loop;
  for (int i = 0; i < s.order.count; i++) {
    if (s.depends[i])
      s.copies[i] = s.order.nodes[i] == leaf ? replacement : copy_node(&s, s.order.nodes[i]);
    if (graph->status != OFG_OK) job_quit(job, graph_status(graph));
  }
  for (int i = 0; i < count; i++) roots[i] = copy_of(&s, roots[i]);
}
