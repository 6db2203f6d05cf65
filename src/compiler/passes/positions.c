/* Follows the integers of a pass through its positions, and with them the pattern of a Jacobian. */
#include "compiler/passes/positions.h"

#include "base/kernels/math.h"

enum { MOST_EXITS = 4096 };

/* A set is 0 if empty, -1 - e for the element e, or else the number of a union. */
typedef struct set_union {
  int sets[2];
  bool is_held; /* by the set that is being listed */
} set_union;

typedef position_fact fact;

/* What the code outside all loops computes, or what a loop computes for one result. */
typedef struct scope {
  node_list carried;
  node_list computed;
  fact *next;          /* for each carried value */
  bool moves_in_array; /* it reads the array at an index that varies */
} scope;

struct position_run {
  lang_node value;
  int position_array;
  int array;
  lang_graph *graph;
  lang_job *job;
  bool *is_needed; /* these three by node */
  fact *facts;
  scope **scopes;
  const scope *outermost;
  int position;
  set_union *unions; /* of this position, from 1 */
  int union_count;
  int union_room;
  int *elements; /* likewise */
  int element_room;
  bool is_known;
};

static int unite(position_run *run, int a, int b) {
  if (a == 0 || b == 0 || a == b) return a ? a : b;
  if (run->union_count == run->union_room)
    run->unions = job_grow(run->job, run->unions, (size_t)run->union_room++, sizeof *run->unions);
  run->unions[run->union_count++] = (set_union){{a, b}};
  return run->union_count;
}

/* Returns false, and leaves the integer unknown, if there are too many. */
static bool add_choice(fact *to, int choice) {
  for (int i = 0; i < to->count; i++)
    if (to->choices[i] == choice) return true;
  if (to->count == MOST_CHOICES) {
    to->count = 0;
    return false;
  }
  to->choices[to->count++] = choice;
  return true;
}

static bool may_be(const fact *truth, bool wanted) {
  for (int i = 0; i < truth->count; i++)
    if ((truth->choices[i] != 0) == wanted) return true;
  return truth->count == 0;
}

static fact either(position_run *run, const fact *a, const fact *b) {
  fact both = *a;
  both.set = unite(run, a->set, b->set);
  if (b->count == 0) both.count = 0;
  for (int i = 0; i < b->count && both.count > 0; i++) add_choice(&both, b->choices[i]);
  return both;
}

/* An element outside the array is no entry, since reading it fails a check. */
static void load(position_run *run, int which, const fact *index, fact *out) {
  const lang_array *array = &run->graph->arrays[which];
  if (which == run->position_array) add_choice(out, run->position);
  if (which == run->array && index->count == 0) run->is_known = false;
  for (int i = 0; i < index->count && array->size > 0; i++) {
    const int at = index->choices[i];
    if (array->known) add_choice(out, array->known[ofg_clamp(at, (int)array->size - 1)]);
    if (which == run->array && at >= 0 && at < array->size)
      out->set = unite(run, out->set, -1 - at);
  }
}

static void fold(graph_op op, const fact *a, const fact *b, fact *out) {
  for (int i = 0; i < a->count; i++)
    for (int j = 0; j < b->count; j++)
      if (!add_choice(out, (int)graph_fold(op, true, a->choices[i], b->choices[j]))) return;
  if (out->count == 0 && op >= OP_LESS && op <= OP_OR) *out = (fact){0, 2, {0, 1}};
}

static void run_loop(position_run *run, lang_node result);

static void evaluate(position_run *run, lang_node id) {
  const graph_node *node = &run->graph->nodes[id];
  const fact *a = &run->facts[node->operands[0]];
  const fact *b = &run->facts[node->operands[1] == NO_NODE ? NODE_FALSE : node->operands[1]];
  fact *out = &run->facts[id];
  out->set = out->count = 0;
  if (node->op == OP_RESULT) {
    run_loop(run, id);
  } else if (node->op == OP_LOAD) {
    load(run, node->array, a, out);
  } else if (node->op == OP_SELECT) {
    const fact *c = &run->facts[node->operands[2]];
    if (may_be(a, true) && may_be(a, false))
      *out = either(run, b, c);
    else
      *out = a->choices[0] ? *b : *c;
  } else if (node->is_int) {
    fold(node->op, a, b, out);
  } else {
    out->set = unite(run, a->set, b->set);
  }
}

static scope *new_scope(position_run *run, const lang_node *roots, int count, int loop) {
  const node_list reached = graph_reach(run->job, run->graph, roots, count, loop, false);
  scope *made = job_new(run->job, 1, sizeof *made);
  for (int i = 0; i < reached.count; i++) {
    const graph_node *node = &run->graph->nodes[reached.nodes[i]];
    made->moves_in_array |= node->op == OP_LOAD && node->array == run->array;
    if (!run->is_needed[reached.nodes[i]] || node->loop != loop || node->op == OP_CONSTANT)
      continue;
    node_list *list = node->op == OP_CARRIED ? &made->carried : &made->computed;
    JOB_APPEND(run->job, lang_node, list->nodes, list->count, reached.nodes[i]);
  }
  made->next = job_new(run->job, (size_t)made->carried.count + 1, sizeof *made->next);
  return made;
}

static void run_scope(position_run *run, const scope *own) {
  for (int i = 0; i < own->computed.count; i++) evaluate(run, own->computed.nodes[i]);
}

/* Gives all carried values their first or their second operand, at once. */
static void carry(position_run *run, const scope *own, int operand) {
  const lang_node *carried = own->carried.nodes;
  for (int i = 0; i < own->carried.count; i++)
    own->next[i] = run->facts[run->graph->nodes[carried[i]].operands[operand]];
  for (int i = 0; i < own->carried.count; i++) run->facts[carried[i]] = own->next[i];
}

/* Makes every carried integer unknown, and every real depend on `set` and on what any does. */
static int blur(position_run *run, const scope *own, int set) {
  const lang_node *carried = own->carried.nodes;
  for (int i = 0; i < own->carried.count; i++) set = unite(run, set, run->facts[carried[i]].set);
  for (int i = 0; i < own->carried.count; i++) run->facts[carried[i]] = (fact){set};
  return set;
}

/* Where only the run knows whether a loop goes on, its result is that of any exit. One blurred
 * iteration stands for all that remain, unless the loop's integers are worth following. */
static void run_loop(position_run *run, lang_node result) {
  const lang_node *roots = run->graph->nodes[result].operands;
  if (!run->scopes[result])
    run->scopes[result] = new_scope(run, roots, 2, run->graph->nodes[*roots].loop);
  const scope *own = run->scopes[result];
  const fact *value = &run->facts[roots[0]], *goes_on = &run->facts[roots[1]];
  fact *out = &run->facts[result];
  int exits = 0;
  carry(run, own, 0);
  for (int done = 0; run->is_known; done++) {
    if (may_be(goes_on, false)) *out = exits++ ? either(run, out, value) : *value;
    if (!may_be(goes_on, true)) return;
    const bool is_last =
        exits > (own->moves_in_array ? MOST_EXITS : 0) || done == LANG_MAX_ITERATIONS;
    const int set = is_last ? blur(run, own, out->set) : 0;
    run_scope(run, own);
    carry(run, own, 1);
    if (!is_last) continue;
    *out = (fact){blur(run, own, set)};
    return;
  }
}

/* The needed nodes are the reals that lead from the array to the value, and the integers that steer
 * those. */
static void find_needed(position_run *run) {
  const graph_node *nodes = run->graph->nodes;
  const node_list all = graph_reach(run->job, run->graph, &run->value, 1, 0, false);
  bool *matters = job_new(run->job, (size_t)run->graph->node_count, sizeof *matters);
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (int i = 0; i < all.count; i++) {
      const graph_node *node = &nodes[all.nodes[i]];
      bool found = node->is_int || run->array == NO_ARRAY ||
                   (node->op == OP_LOAD && node->array == run->array);
      for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++)
        found |= matters[node->operands[k]] && !nodes[node->operands[k]].is_int;
      has_changed |= found != matters[all.nodes[i]];
      matters[all.nodes[i]] = found;
    }
  }
  node_list needed = {0};
  JOB_APPEND(run->job, lang_node, needed.nodes, needed.count, run->value);
  run->is_needed[run->value] = true;
  for (int i = 0; i < needed.count; i++) {
    const graph_node *node = &nodes[needed.nodes[i]];
    for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++) {
      const lang_node operand = node->operands[k];
      if (run->is_needed[operand] || !matters[operand] || (node->is_int && !nodes[operand].is_int))
        continue;
      run->is_needed[operand] = true;
      JOB_APPEND(run->job, lang_node, needed.nodes, needed.count, operand);
    }
  }
}

/* Marks a union as held, or lists an element. */
static void hold(position_run *run, int set, int *count) {
  if (set > 0) run->unions[set - 1].is_held = true;
  if (set >= 0) return;
  if (*count == run->element_room)
    run->elements =
        job_grow(run->job, run->elements, (size_t)run->element_room++, sizeof *run->elements);
  run->elements[(*count)++] = -1 - set;
}

/* A union's parts precede it, so one pass backward finds all that a set holds. */
static int list_elements(position_run *run, int set) {
  int count = 0;
  hold(run, set, &count);
  for (int i = set - 1; i >= 0; i--)
    for (int k = 0; k < 2 && run->unions[i].is_held; k++) hold(run, run->unions[i].sets[k], &count);
  return count;
}

position_run *positions_open(lang_job *job, lang_graph *graph, lang_node value, int position,
                             int array) {
  position_run *run = job_new(job, 1, sizeof *run);
  *run = (position_run){value, position, array, graph, job};
  run->is_needed = job_new(job, (size_t)graph->node_count, sizeof *run->is_needed);
  run->facts = job_new(job, (size_t)graph->node_count, sizeof *run->facts);
  run->scopes = job_new(job, (size_t)graph->node_count, sizeof(scope *));
  for (lang_node id = 0; id < graph->node_count; id++)
    if (graph->nodes[id].is_int && graph_is_constant(graph, id))
      add_choice(&run->facts[id], (int)graph_number(graph, id));
  find_needed(run);
  run->outermost = new_scope(run, &value, 1, 0);
  return run;
}

const position_fact *positions_visit(position_run *run, int position) {
  run->position = position;
  run->union_count = 0;
  run->is_known = true;
  run_scope(run, run->outermost);
  return run->is_known ? run->facts : NULL;
}

typedef struct pattern_search {
  lang_graph *graph;
  const lang_pattern_query *query;
  bool is_found;
} pattern_search;

static void find_pattern(lang_job *job, void *context) {
  pattern_search *search = context;
  const lang_pattern_query *query = search->query;
  position_run *run =
      positions_open(job, search->graph, query->value, query->position, query->array);
  for (int i = 0; i < query->count; i++) {
    if (!positions_visit(run, i)) return;
    const int count = list_elements(run, run->facts[query->value].set);
    if (!query->visit(query->context, run->elements, count)) return;
  }
  search->is_found = true;
}

ofg_status lang_find_pattern(lang_graph *graph, const lang_pattern_query *query, bool *is_found) {
  pattern_search search = {graph, query};
  const ofg_status status = job_run(find_pattern, &search, NULL);
  *is_found = search.is_found;
  return status == OFG_ERROR_LIMIT ? OFG_OK : status;
}
