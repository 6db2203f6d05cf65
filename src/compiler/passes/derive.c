/* Forward and reverse differentiation. Both only add nodes to the graph, so they compose. */
#include <stdlib.h>

#include "compiler/ir/graph.h"

/* After this many sweeps for the carried values that have a tangent, all are given one. */
enum { MOST_ACTIVITY_SWEEPS = 16 };

typedef struct derivation {
  lang_graph *graph;
  const lang_node *outputs;
  int64_t count;
  const lang_seed *seeds;
  int seed_count;
  const lang_node *adjoints; /* in reverse mode */
  lang_node *results;        /* in forward mode */
  bool bounds_rounding;      /* forward mode adds up sizes, and each operation's own rounding */

  lang_job *job;
  lang_node **seeded;       /* by array: its seed's nodes, or NULL */
  const lang_seed **listed; /* by array: its seed, if that has indices */
  int *linked;              /* by array: 1 more than the array of its tangents, or 0 */
  int64_t steps;

  /* The forward pass. Its tables are indexed by the nodes that existed before it. */
  node_list order;
  bool *is_active;
  lang_node *tangents;
  node_list unbound; /* carried nodes whose tangents await their operands */
} derivation;

static void spend(derivation *pass, int64_t steps) {
  pass->steps += steps;
  if (pass->graph->status != OFG_OK) job_quit(pass->job, graph_status(pass->graph));
  if (pass->steps > LANG_MAX_STEPS)
    job_quit(pass->job, fail(OFG_ERROR_LIMIT,
                             "differentiating the model takes more than the limit of %d steps",
                             LANG_MAX_STEPS));
}

static void index_seeds(derivation *pass, lang_job *job) {
  pass->job = job;
  spend(pass, 0);
  pass->seeded = job_new(job, (size_t)pass->graph->array_count, sizeof(lang_node *));
  pass->linked = job_new(job, (size_t)pass->graph->array_count, sizeof(int));
  pass->listed = job_new(job, (size_t)pass->graph->array_count, sizeof(lang_seed *));
  for (int i = 0; i < pass->seed_count; i++) {
    int array = pass->seeds[i].array;
    if (array < 0 || array >= pass->graph->array_count || pass->graph->arrays[array].is_int)
      job_quit(job, fail(OFG_ERROR_ARGUMENT, "seed %d names no real array", i));
    pass->seeded[array] = pass->seeds[i].nodes;
    if (pass->seeds[i].indices) pass->listed[array] = &pass->seeds[i];
    if (!pass->seeds[i].nodes) pass->linked[array] = 1 + pass->seeds[i].tangents;
  }
}

static int64_t size_of(const lang_graph *graph, const lang_seed *seed) {
  return seed->indices ? seed->index_count : graph->arrays[seed->array].size;
}

/* The elements of its seed that a load may read: one, or with an index that only the run knows,
 * all. */
typedef struct span {
  int64_t first;
  int64_t end;
} span;

static span span_of(derivation *pass, const graph_node *load) {
  const lang_graph *graph = pass->graph;
  const lang_seed *listed = pass->listed[load->array];
  if (listed) {
    const lang_node *found = bsearch(load->operands, listed->indices, (size_t)listed->index_count,
                                     sizeof *found, graph_compare_nodes);
    if (!found) job_quit(pass->job, fail(OFG_ERROR_COMPILER, "a seed does not list an index"));
    return (span){found - listed->indices, found - listed->indices + 1};
  }
  int64_t first = (int64_t)graph_number(graph, load->operands[0]);
  if (graph_is_constant(graph, load->operands[0])) return (span){first, first + 1};
  spend(pass, graph->arrays[load->array].size);
  return (span){0, graph->arrays[load->array].size};
}

/* Forward mode */

static bool may_overflow(const lang_graph *graph, lang_node id, int depth) {
  const graph_node *node = &graph->nodes[id];
  if (node->op == OP_EXP || node->op == OP_EXPM1 || node->op == OP_COSH) return true;
  if (depth == 0 || (node->op != OP_ADD && node->op != OP_SUBTRACT && node->op != OP_MULTIPLY))
    return false;
  return may_overflow(graph, node->operands[0], depth - 1) ||
         may_overflow(graph, node->operands[1], depth - 1);
}

/* The array whose consecutive elements are the seed, from *start on, or -1. */
static int array_behind(const lang_graph *graph, const lang_node *seed, int64_t size,
                        lang_node *start) {
  const graph_node *first = &graph->nodes[seed[0]];
  for (int64_t i = 0; i < size; i++) {
    const graph_node *each = &graph->nodes[seed[i]];
    if (each->op != OP_LOAD || each->array != first->array ||
        !graph_is_constant(graph, each->operands[0]) ||
        graph_number(graph, each->operands[0]) !=
            graph_number(graph, first->operands[0]) + (double)i)
      return -1;
  }
  *start = first->operands[0];
  return first->array;
}

static lang_node load_tangent(derivation *pass, const graph_node *load) {
  lang_graph *graph = pass->graph;
  const lang_node *seed = pass->seeded[load->array];
  if (pass->linked[load->array])
    return graph_load(graph, pass->linked[load->array] - 1, load->operands[0]);
  if (!seed) return NODE_ZERO;
  lang_node index = load->operands[0];
  span read = span_of(pass, load);
  if (pass->listed[load->array] || graph_is_constant(graph, index)) return seed[read.first];
  lang_node start = NO_NODE;
  int array = array_behind(graph, seed, read.end, &start);
  if (array >= 0) return graph_load(graph, array, graph_binary(graph, OP_ADD, index, start));
  lang_node tangent = NODE_ZERO;
  for (int64_t i = 0; i < read.end; i++)
    if (!lang_is_zero(graph, seed[i]))
      tangent = graph_select(graph, graph_with_int(graph, OP_EQUAL, index, i), seed[i], tangent);
  return tangent;
}

static bool sweep_activity(derivation *pass, bool assumes_all) {
  bool has_changed = false;
  spend(pass, pass->order.count);
  for (int i = 0; i < pass->order.count; i++) {
    lang_node id = pass->order.nodes[i];
    graph_node node = pass->graph->nodes[id];
    if (pass->is_active[id]) continue;
    bool is_active = node.op == OP_LOAD ? !lang_is_zero(pass->graph, load_tangent(pass, &node))
                                        : node.op == OP_CARRIED && assumes_all;
    for (int k = 0; k < 3 && node.operands[k] != NO_NODE; k++)
      is_active |= pass->is_active[node.operands[k]];
    pass->is_active[id] = is_active;
    has_changed |= is_active;
  }
  return has_changed;
}

/* A carried value needs its tangent before the body has shown whether that is zero. */
static void find_active_nodes(derivation *pass) {
  for (int i = 0; i < pass->order.count; i++) pass->is_active[pass->order.nodes[i]] = false;
  for (int sweep = 0; sweep_activity(pass, sweep == MOST_ACTIVITY_SWEEPS);) sweep++;
}

/* A loop's results follow its whole body, so by now the operands' tangents exist. A `loop` of 0
 * stands for all. */
static void bind_tangents(derivation *pass, int loop) {
  int kept = 0;
  for (int i = 0; i < pass->unbound.count; i++) {
    lang_node id = pass->unbound.nodes[i];
    const graph_node *node = &pass->graph->nodes[id];
    if (node->loop == loop || loop == 0)
      graph_bind(pass->graph, pass->tangents[id], pass->tangents[node->operands[0]],
                 pass->tangents[node->operands[1]]);
    else
      pass->unbound.nodes[kept++] = id;
  }
  spend(pass, kept);
  pass->unbound.count = kept;
}

static lang_node tangent_of(derivation *pass, lang_node id) {
  lang_graph *graph = pass->graph;
  graph_node node = graph->nodes[id];
  const lang_node *tangents = pass->tangents;
  switch (node.op) {
  case OP_LOAD:
    return load_tangent(pass, &node);
  case OP_SELECT:
    return graph_select(graph, node.operands[0], tangents[node.operands[1]],
                        tangents[node.operands[2]]);
  case OP_CARRIED:
    if (!pass->is_active[id]) return NODE_ZERO;
    pass->unbound.nodes[pass->unbound.count++] = id;
    return graph_carry(graph, node.loop, false);
  case OP_RESULT:
    bind_tangents(pass, graph->nodes[node.operands[0]].loop);
    return pass->is_active[id] ? graph_result(graph, tangents[node.operands[0]]) : NODE_ZERO;
  default:
    break;
  }
  lang_node sum = NODE_ZERO;
  for (int k = 0; k < 2 && node.operands[k] != NO_NODE; k++) {
    lang_node tangent = tangents[node.operands[k]];
    if (lang_is_zero(graph, tangent)) continue;
    lang_node partial = graph_partial(graph, id, k);
    if (pass->bounds_rounding) partial = graph_unary(graph, OP_ABS, partial);
    lang_node term = lang_multiply(graph, partial, tangent);
    /* In 1 / (1 + exp(x)), a divisor that overflows leaves 0, and not 0 times infinity. */
    if (node.op == OP_DIVIDE && k == 1 && may_overflow(graph, node.operands[1], 3))
      term =
          graph_select(graph, graph_binary(graph, OP_EQUAL, partial, NODE_ZERO), NODE_ZERO, term);
    sum = lang_add(graph, sum, term);
  }
  /* The rounding of a product is within what its operands bring. */
  bool rounds = node.op > OP_DETACH || node.op == OP_ADD || node.op == OP_SUBTRACT;
  if (pass->bounds_rounding && rounds && !lang_is_zero(graph, sum))
    sum = lang_add(graph, sum, graph_unary(graph, OP_ABS, id));
  return sum;
}

static void prepare_forward(derivation *pass, const lang_node *outputs, int64_t count) {
  size_t node_count = (size_t)pass->graph->node_count;
  pass->order = graph_reach(pass->job, pass->graph, outputs, count, 0, true);
  pass->is_active = job_new(pass->job, node_count, sizeof(bool));
  pass->tangents = job_new(pass->job, node_count, sizeof(lang_node)); /* all NODE_ZERO */
  pass->unbound.nodes = job_new(pass->job, (size_t)pass->order.count, sizeof(lang_node));
}

static void sweep_forward(derivation *pass) {
  if (pass->graph->loop_count > 1) find_active_nodes(pass);
  for (int i = 0; i < pass->order.count; i++)
    pass->tangents[pass->order.nodes[i]] = tangent_of(pass, pass->order.nodes[i]);
  spend(pass, pass->order.count);
}

static void run_forward(lang_job *job, void *context) {
  derivation *pass = context;
  index_seeds(pass, job);
  prepare_forward(pass, pass->outputs, pass->count);
  sweep_forward(pass);
  bind_tangents(pass, 0); /* of outputs that vary in a loop */
  for (int64_t i = 0; i < pass->count; i++) pass->results[i] = pass->tangents[pass->outputs[i]];
}

ofg_status lang_forward(lang_graph *graph, const lang_node *outputs, int64_t count,
                        const lang_seed *seeds, int seed_count, lang_node *tangents) {
  derivation pass = {graph, outputs, count, seeds, seed_count, .results = tangents};
  return job_run(run_forward, &pass, NULL);
}

ofg_status lang_bound_rounding(lang_graph *graph, const lang_node *outputs, int64_t count,
                               const lang_seed *seeds, int seed_count, lang_node *bounds) {
  derivation pass = {graph, outputs, count, seeds, seed_count, NULL, bounds, true};
  return job_run(run_forward, &pass, NULL);
}

/* Reverse mode */

/* An adjoint is `value` where `condition` holds, and 0 elsewhere. The condition travels with it
 * through the partials of a branch, so that their NaNs are masked after the product, not before. */
typedef struct adjoint {
  lang_node value;
  lang_node condition;
} adjoint;

static lang_node masked(lang_graph *graph, adjoint term) {
  return graph_select(graph, term.condition, term.value, NODE_ZERO);
}

static void accumulate(lang_graph *graph, adjoint *sum, adjoint term) {
  if (lang_is_zero(graph, term.value) || term.condition == NODE_FALSE) return;
  if (lang_is_zero(graph, sum->value) || sum->condition == term.condition) {
    *sum = (adjoint){lang_add(graph, sum->value, term.value), term.condition};
  } else if (graph_and(graph, sum->condition, term.condition) == NODE_FALSE) {
    sum->value = graph_select(graph, term.condition, term.value, sum->value);
    sum->condition = graph_or(graph, sum->condition, term.condition);
  } else {
    sum->value = lang_add(graph, masked(graph, *sum), masked(graph, term));
    sum->condition = graph_or(graph, sum->condition, term.condition);
  }
}

static void pull_into_seed(derivation *pass, const graph_node *load, adjoint term) {
  lang_graph *graph = pass->graph;
  lang_node *gradient = pass->seeded[load->array];
  if (!gradient) return;
  span read = span_of(pass, load);
  for (int64_t i = read.first; i < read.end; i++) {
    lang_node is_read = pass->listed[load->array]
                            ? term.condition
                            : graph_and(graph, term.condition,
                                        graph_with_int(graph, OP_EQUAL, load->operands[0], i));
    gradient[i] = lang_add(graph, gradient[i], masked(graph, (adjoint){term.value, is_read}));
  }
}

static void pull_back(derivation *pass, adjoint *adjoints, lang_node id) {
  lang_graph *graph = pass->graph;
  graph_node node = graph->nodes[id];
  adjoint own = adjoints[id];
  if (node.op == OP_LOAD) {
    pull_into_seed(pass, &node, own);
    return;
  }
  for (int k = 0; k < 3 && node.operands[k] != NO_NODE; k++) {
    if (!pass->is_active[node.operands[k]]) continue;
    adjoint term = own;
    if (node.op == OP_SELECT) {
      lang_node is_taken = k == 1 ? node.operands[0] : graph_not(graph, node.operands[0]);
      term.condition = graph_and(graph, own.condition, is_taken);
    } else if (node.op == OP_DIVIDE && k == 1) {
      /* The partial of 1 / y overflows for a tiny y, where its product with the adjoint may not. */
      lang_node by_log = graph_unary(graph, OP_NEGATE, lang_multiply(graph, own.value, id));
      term.value = lang_multiply(graph, by_log, lang_invert(graph, node.operands[1]));
      if (may_overflow(graph, node.operands[1], 3)) /* as in forward mode */
        term.condition =
            graph_and(graph, own.condition,
                      graph_not(graph, graph_binary(graph, OP_EQUAL, term.value, NODE_ZERO)));
    } else {
      term.value = lang_multiply(graph, own.value, graph_partial(graph, id, k));
    }
    accumulate(graph, &adjoints[node.operands[k]], term);
  }
}

/* Flags the elements of a seed that the nodes of the forward pass read. */
static bool *find_elements_read(derivation *pass, const lang_seed *seed) {
  bool *is_read = job_new(pass->job, (size_t)size_of(pass->graph, seed), sizeof(bool));
  for (int i = 0; i < pass->order.count; i++) {
    const graph_node *node = &pass->graph->nodes[pass->order.nodes[i]];
    if (node->op != OP_LOAD || node->array != seed->array) continue;
    span read = span_of(pass, node);
    for (int64_t k = read.first; k < read.end; k++) is_read[k] = true;
  }
  return is_read;
}

/* A loop cannot run backward without a tape, so the gradient of its results comes from forward
 * mode, with a tangent for each element that they depend on. Starting at the arguments, not at the
 * loop's own inputs, keeps the NaNs of branches not taken out of the product. */
static void pull_through_loops(derivation *pass, const adjoint *adjoints, node_list results) {
  lang_graph *graph = pass->graph;
  prepare_forward(pass, results.nodes, results.count);
  for (int s = 0; s < pass->seed_count; s++) pass->seeded[pass->seeds[s].array] = NULL;
  for (int s = 0; s < pass->seed_count; s++) {
    lang_seed seed = pass->seeds[s];
    int64_t size = size_of(graph, &seed);
    const bool *is_read = find_elements_read(pass, &seed);
    lang_node *unit = job_new(pass->job, (size_t)size, sizeof *unit);
    pass->seeded[seed.array] = unit;
    for (int64_t element = 0; element < size; element++) {
      if (!is_read[element]) continue;
      unit[element] = NODE_ONE;
      sweep_forward(pass);
      unit[element] = NODE_ZERO;
      for (int i = 0; i < results.count; i++) {
        adjoint term = adjoints[results.nodes[i]];
        term.value = lang_multiply(graph, term.value, pass->tangents[results.nodes[i]]);
        seed.nodes[element] = lang_add(graph, seed.nodes[element], masked(graph, term));
      }
    }
    pass->seeded[seed.array] = NULL;
  }
}

static void run_reverse(lang_job *job, void *context) {
  derivation *pass = context;
  lang_graph *graph = pass->graph;
  index_seeds(pass, job);
  adjoint *adjoints = job_new(job, (size_t)graph->node_count, sizeof *adjoints);
  pass->is_active = job_new(job, (size_t)graph->node_count, sizeof(bool));
  node_list order = graph_reach(job, graph, pass->outputs, pass->count, 0, true);
  for (int i = 0; i < order.count; i++) {
    const graph_node *node = &graph->nodes[order.nodes[i]];
    bool *is_active = &pass->is_active[order.nodes[i]];
    *is_active = node->op == OP_RESULT || (node->op == OP_LOAD && pass->seeded[node->array]);
    for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++)
      *is_active |= pass->is_active[node->operands[k]];
  }
  for (int64_t i = 0; i < pass->count; i++)
    accumulate(graph, &adjoints[pass->outputs[i]], (adjoint){pass->adjoints[i], NODE_TRUE});
  for (int s = 0; s < pass->seed_count; s++)
    for (int64_t i = 0; i < size_of(graph, &pass->seeds[s]); i++)
      pass->seeds[s].nodes[i] = NODE_ZERO;

  node_list loop_results = {0};
  for (int i = order.count - 1; i >= 0; i--) {
    lang_node id = order.nodes[i];
    if (lang_is_zero(graph, adjoints[id].value)) continue;
    if (graph->nodes[id].op == OP_RESULT)
      JOB_APPEND(job, lang_node, loop_results.nodes, loop_results.count, id);
    else
      pull_back(pass, adjoints, id);
  }
  if (loop_results.count > 0) pull_through_loops(pass, adjoints, loop_results);
  spend(pass, 0);
}

ofg_status lang_reverse(lang_graph *graph, const lang_node *outputs, const lang_node *adjoints,
                        int64_t count, const lang_seed *seeds, int seed_count) {
  derivation pass = {graph, outputs, count, seeds, seed_count, .adjoints = adjoints};
  return job_run(run_reverse, &pass, NULL);
}
