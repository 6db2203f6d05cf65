/* Copies the part of a graph that depends on some nodes, with others in their places. */
#include <stdlib.h>

#include "compiler/ir/graph.h"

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

node_list graph_with_loops(lang_job *job, const lang_graph *graph, const lang_node *roots,
                           int64_t count) {
  node_list all = {0};
  for (int64_t i = 0; i < count; i++) JOB_APPEND(job, lang_node, all.nodes, all.count, roots[i]);
  for (int64_t i = 0; i < count; i++)
    for (int loop = graph->nodes[roots[i]].loop; loop; loop = graph->loops[loop].parent)
      JOB_APPEND(job, lang_node, all.nodes, all.count, graph->loops[loop].condition);
  return all;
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
  node_list unbound; /* carried nodes whose copies await their operands */
  const graph_rewriter *rewriter;
} substitution;

static int place_of(const substitution *s, lang_node node) {
  if (s->order.count == 0) return -1;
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

static bool is_in_copied_loop(const substitution *s, const graph_node *carried) {
  int loop = carried->loop;
  while (loop && !s->loop_depends[loop]) loop = s->graph->loops[loop].parent;
  return loop != 0;
}

/* A loop is copied whole, with those inside it, if any of its carried values changes. */
static substitution trace(lang_job *job, lang_graph *graph, const lang_node *roots, int count,
                          const graph_rewriter *rewriter) {
  substitution s = {graph, graph_reach_loops(job, graph, roots, count), .rewriter = rewriter};
  s.depends = job_new(job, (size_t)s.order.count, sizeof(bool));
  s.loop_depends = job_new(job, (size_t)graph->loop_count, sizeof(bool));
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (int i = 0; i < s.order.count; i++) {
      const graph_node *node = &graph->nodes[s.order.nodes[i]];
      if (s.depends[i]) continue;
      bool found = rewriter->is_replaced(rewriter->context, s.order.nodes[i]) ||
                   (node->op == OP_CARRIED && is_in_copied_loop(&s, node));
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

/* Binds the copies that await it, of one loop or, for 0, of all. */
static void bind_copies(substitution *s, int loop) {
  lang_graph *graph = s->graph;
  int kept = 0;
  for (int i = 0; i < s->unbound.count; i++) {
    lang_node old = s->unbound.nodes[i];
    graph_node node = graph->nodes[old];
    if (loop && node.loop != loop) {
      s->unbound.nodes[kept++] = old;
      continue;
    }
    if (node.operands[0] == NO_NODE) continue; /* its loop is still being lowered */
    graph_bind(graph, copy_of(s, old), copy_of(s, node.operands[0]), copy_of(s, node.operands[1]));
    const graph_loop *original = &graph->loops[node.loop];
    graph_loop *copy = &graph->loops[s->loop_copies[node.loop]];
    if (original->condition != old) continue;
    copy->guard = copy_of(s, original->guard);
    copy->entry = copy_of(s, original->entry);
    copy->iterations = copy_of(s, original->iterations);
  }
  s->unbound.count = kept;
}

static lang_node copy_carried(substitution *s, lang_node old) {
  lang_graph *graph = s->graph;
  graph_node node = graph->nodes[old];
  int parent = graph->loops[node.loop].parent;
  int host = s->rewriter->host_loop;
  if (!s->loop_copies[node.loop])
    s->loop_copies[node.loop] = graph_open_like(graph, node.loop,
                                                s->loop_copies[parent] ? s->loop_copies[parent]
                                                : parent > host        ? parent
                                                                       : host);
  s->unbound.nodes[s->unbound.count++] = old;
  return graph_carry(graph, s->loop_copies[node.loop], node.is_int);
}

static lang_node copy_node(substitution *s, lang_node old) {
  lang_graph *graph = s->graph;
  const graph_rewriter *rewriter = s->rewriter;
  graph_node node = graph->nodes[old];
  lang_node operands[3] = {0};
  for (int k = 0; k < 3 && node.operands[k] != NO_NODE; k++)
    operands[k] = copy_of(s, node.operands[k]);
  if (graph_is_piecewise(graph, &node)) graph->origin = graph_origin_of(graph, old);
  if (rewriter->is_replaced(rewriter->context, old))
    return rewriter->replace(rewriter->context, old, operands);
  if (node.op == OP_CARRIED) return copy_carried(s, old);
  if (node.op != OP_RESULT) return graph_apply(graph, &node, operands);
  bind_copies(s, graph->nodes[node.operands[0]].loop);
  return graph_result(graph, operands[0]);
}

void graph_rewrite(lang_job *job, lang_graph *graph, lang_node *roots, int count,
                   const graph_rewriter *rewriter) {
  const graph_origin origin = graph->origin;
  substitution s = trace(job, graph, roots, count, rewriter);
  s.copies = job_new(job, (size_t)s.order.count, sizeof(lang_node));
  s.unbound.nodes = job_new(job, (size_t)s.order.count, sizeof(lang_node));
  s.loop_copies = job_new(job, (size_t)graph->loop_count, sizeof(int));
  for (int i = 0; i < s.order.count; i++) {
    if (s.depends[i]) s.copies[i] = copy_node(&s, s.order.nodes[i]);
    if (graph->status != OFG_OK) job_quit(job, graph_status(graph));
  }
  bind_copies(&s, 0);
  for (int i = 0; i < count; i++) roots[i] = copy_of(&s, roots[i]);
  graph->origin = origin;
}

typedef struct exchange {
  lang_node leaf;
  lang_node replacement;
} exchange;

static bool is_leaf(void *context, lang_node node) { return node == ((exchange *)context)->leaf; }

static lang_node replace_leaf(void *context, lang_node node, const lang_node *operands) {
  (void)node;
  (void)operands;
  return ((exchange *)context)->replacement;
}

void graph_substitute(lang_job *job, lang_graph *graph, lang_node *roots, int count, lang_node leaf,
                      lang_node replacement) {
  const graph_rewriter rewriter = {is_leaf, replace_leaf, &(exchange){leaf, replacement},
                                   graph->nodes[replacement].loop};
  if (leaf != replacement) graph_rewrite(job, graph, roots, count, &rewriter);
}

typedef struct array_substitution {
  lang_graph *graph;
  lang_node *nodes;
  int count;
  int array;
  const lang_node *elements;
  bool *reads; /* by node: the array */
} array_substitution;

static bool is_changed(void *context, lang_node id) {
  const array_substitution *all = context;
  const graph_node *node = &all->graph->nodes[id];
  if (node->op == OP_LOAD) return node->array == all->array;
  return all->reads[id] && !node->is_int && node->op >= OP_ADD && node->op <= OP_NEGATE;
}

static lang_node change(void *context, lang_node id, const lang_node *operands) {
  const array_substitution *all = context;
  const graph_node node = all->graph->nodes[id];
  if (node.op == OP_ADD) return lang_add(all->graph, operands[0], operands[1]);
  if (node.op == OP_SUBTRACT) return lang_subtract(all->graph, operands[0], operands[1]);
  if (node.op == OP_MULTIPLY) return lang_multiply(all->graph, operands[0], operands[1]);
  if (node.op != OP_LOAD)
    return lang_is_zero(all->graph, operands[0]) ? NODE_ZERO
                                                 : graph_apply(all->graph, &node, operands);
  lang_node chosen = all->elements[0];
  for (int64_t i = 1; i < all->graph->arrays[all->array].size; i++)
    chosen = graph_select(all->graph, graph_with_int(all->graph, OP_EQUAL, operands[0], i),
                          all->elements[i], chosen);
  return chosen;
}

static void substitute_array(lang_job *job, void *context) {
  array_substitution *all = context;
  const node_list order = graph_reach_loops(job, all->graph, all->nodes, all->count);
  all->reads = job_new(job, (size_t)all->graph->node_count, sizeof(bool));
  for (const lang_node *id = order.nodes; id < order.nodes + order.count; id++) {
    const graph_node *node = &all->graph->nodes[*id];
    all->reads[*id] = node->op == OP_LOAD && node->array == all->array;
    for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++)
      all->reads[*id] |= all->reads[node->operands[k]];
  }
  graph_rewrite(job, all->graph, all->nodes, all->count,
                &(graph_rewriter){is_changed, change, all});
}

ofg_status lang_substitute(lang_graph *graph, lang_node *nodes, int count, int array,
                           const lang_node *elements) {
  TRY(job_run(substitute_array, &(array_substitution){graph, nodes, count, array, elements}, NULL));
  return graph_status(graph);
}
