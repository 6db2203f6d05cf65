/* Finds a function's switches in time. */
#include "compiler/passes/timing.h"

typedef struct analysis {
  const lang_graph *graph;
  int time;
  int state;
  int like_state; /* -1 if every varying array is */
  timing found;
  bool takes_state_as_time;
} analysis;

static bool has(const analysis *pass, lang_node node, int trait) {
  return pass->found.traits[node] & trait;
}

static bool is_in_wild_loop(const analysis *pass, const graph_node *node) {
  for (int loop = node->loop; loop; loop = pass->graph->loops[loop].parent)
    if (has(pass, pass->graph->loops[loop].condition, TIMING_WILD)) return true;
  return false;
}

static int inherited(const analysis *pass, lang_node id) {
  const graph_node *node = &pass->graph->nodes[id];
  const graph_loop *loop = &pass->graph->loops[node->loop];
  const uint8_t *traits = pass->found.traits;
  if (loop->condition == id)
    return traits[loop->entry] | (traits[loop->guard] & TIMING_SWITCHED) |
           traits[node->operands[1]];
  int all = 0;
  for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++) all |= traits[node->operands[k]];
  if (node->op != OP_LOAD) return all;
  if (node->array == pass->time || (pass->takes_state_as_time && node->array == pass->state))
    return all | TIMING_LINEAR;
  if (node->array == pass->state ||
      (pass->like_state < 0 ? pass->graph->arrays[node->array].is_varying
                            : node->array == pass->like_state))
    return all | TIMING_WILD;
  return pass->graph->arrays[node->array].is_parameter ? all | TIMING_ACTIVE : all;
}

/* The traits of an operation that has an operand linear in time. */
static int after_linear(const analysis *pass, const graph_node *node, int all, bool *is_switch) {
  int steps = (all & ~(TIMING_LINEAR | TIMING_ACTIVE)) | TIMING_SWITCHED;
  bool second_is_linear =
      node->operands[1] != NO_NODE && has(pass, node->operands[1], TIMING_LINEAR);
  switch (node->op) {
  case OP_LOAD:
  case OP_CARRIED:
  case OP_RESULT:
  case OP_SELECT:
  case OP_ADD:
  case OP_SUBTRACT:
  case OP_NEGATE:
  case OP_DETACH:
    return all;
  case OP_MULTIPLY:
    return second_is_linear && has(pass, node->operands[0], TIMING_LINEAR) ? TIMING_WILD : all;
  case OP_DIVIDE:
    return second_is_linear ? TIMING_WILD : all;
  case OP_ABS:
  case OP_FMOD:
    *is_switch = !second_is_linear && !is_in_wild_loop(pass, node);
    return *is_switch ? all | TIMING_SWITCHED : TIMING_WILD;
  case OP_LESS:
  case OP_LESS_EQUAL:
  case OP_EQUAL:
  case OP_TO_INT:
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_TRUNC:
    *is_switch = !is_in_wild_loop(pass, node);
    return *is_switch ? steps : TIMING_WILD;
  case OP_GUESS:
    return (all & TIMING_ACTIVE) || is_in_wild_loop(pass, node) ? TIMING_WILD : steps;
  default:
    return all | TIMING_WILD;
  }
}

static bool sweep(analysis *pass) {
  bool has_changed = false;
  pass->found.has_switches = false;
  for (int i = 0; i < pass->found.order.count; i++) {
    lang_node id = pass->found.order.nodes[i];
    const graph_node *node = &pass->graph->nodes[id];
    int traits = inherited(pass, id);
    bool is_switch = false;
    if ((traits & (TIMING_LINEAR | TIMING_WILD)) == TIMING_LINEAR)
      traits = after_linear(pass, node, traits, &is_switch);
    if (node->is_int || node->op == OP_DETACH) traits &= ~TIMING_ACTIVE;
    has_changed |= (traits & ~pass->found.traits[id]) != 0;
    pass->found.traits[id] |= (uint8_t)traits;
    pass->found.is_switch[id] = is_switch;
    pass->found.has_switches |= is_switch;
  }
  return has_changed;
}

static timing analyse(lang_job *job, lang_graph *graph, node_list roots, analysis pass) {
  pass.found.order = graph_reach_loops(job, graph, roots.nodes, roots.count);
  pass.found.traits = job_new(job, (size_t)graph->node_count, sizeof(uint8_t));
  pass.found.is_switch = job_new(job, (size_t)graph->node_count, sizeof(bool));
  for (int64_t steps = 0; sweep(&pass);)
    if ((steps += pass.found.order.count) > LANG_MAX_STEPS)
      job_quit(job, fail(OFG_ERROR_LIMIT,
                         "finding the switches in time takes more than the limit of %d steps",
                         LANG_MAX_STEPS));
  return pass.found;
}

timing timing_analyse(lang_job *job, lang_graph *graph, node_list roots, int time, int state) {
  return analyse(job, graph, roots, (analysis){graph, time, state, -1});
}

typedef struct search {
  lang_graph *graph;
  const lang_result *result;
  analysis loose;
  bool has_found;
} search;

static void find_varying_switch(lang_job *job, void *context) {
  search *s = context;
  node_list roots = {(lang_node *)s->result->nodes, (int)s->result->size};
  timing strict = timing_analyse(job, s->graph, roots, s->loose.time, s->loose.state);
  timing loose = analyse(job, s->graph, roots, s->loose);
  for (int i = 0; i < loose.order.count; i++) {
    lang_node id = loose.order.nodes[i];
    s->has_found |=
        loose.is_switch[id] && !strict.is_switch[id] && s->graph->nodes[id].op != OP_EQUAL;
  }
}

ofg_status lang_has_varying_switch(lang_graph *graph, const lang_segment_names *names,
                                   const lang_result *result, int like_state, bool *has) {
  search s = {graph, result, {graph, names->time, names->state, like_state}};
  ofg_status status = job_run(find_varying_switch, &s, NULL);
  *has = s.has_found;
  return status;
}

typedef struct affine_test {
  lang_graph *graph;
  node_list roots;
  analysis pass;
  bool holds;
} affine_test;

static void test_affine(lang_job *job, void *context) {
  affine_test *test = context;
  const lang_node failure = graph_first_failure(job, test->graph, 0).code;
  if (test->graph->status != OFG_OK) job_quit(job, graph_status(test->graph));
  node_list roots = {0};
  for (int i = 0; i <= test->roots.count; i++)
    JOB_APPEND(job, lang_node, roots.nodes, roots.count, i ? test->roots.nodes[i - 1] : failure);
  const timing found = analyse(job, test->graph, roots, test->pass);
  test->holds = !found.has_switches;
  for (int i = 0; i < found.order.count; i++) {
    const lang_node id = found.order.nodes[i];
    test->holds &= !(found.traits[id] & TIMING_WILD) &&
                   !(test->graph->nodes[id].op == OP_DETACH && timing_is_linear(&found, id));
  }
}

ofg_status lang_is_affine(lang_graph *graph, const lang_node *nodes, int count, int time, int state,
                          bool *is_affine) {
  affine_test test = {
      graph, {(lang_node *)nodes, count}, {graph, time, state, -1, .takes_state_as_time = true}};
  const ofg_status status = job_run(test_affine, &test, NULL);
  *is_affine = test.holds;
  return status;
}
