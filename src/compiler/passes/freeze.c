/* Rewrites a function so that its switches follow a cursor, and not the time.
 *
 * Each linear value is also written as slope * t + offset, which gives the time at which a switch
 * changes. A switch has passed if that time, and then its rank, are not beyond the cursor's. So one
 * number decides both where the solver stops and which side it is on, whatever the rounding. */
#include <math.h>
#include <string.h>

#include "compiler/passes/timing.h"

typedef struct line {
  lang_node slope;
  lang_node offset;
} line;

typedef struct moment {
  lang_node time;
  lang_node rank;
} moment;

typedef struct new_loop {
  int id;
  bool is_closed;
  moment carried; /* its time is NODE_ZERO until the loop has a switch */
  moment next;    /* the first switch ahead of the cursor, so far */
} new_loop;

typedef struct freezer {
  lang_job *job;
  lang_graph *graph;
  const lang_segment_names *names;
  lang_result *result;
  lang_segments *segments;
  timing found;
  int old_nodes;
  int old_loops;
  moment cursor;
  bool is_periodic;

  /* These are indexed by the old nodes and loops. */
  lang_node *values;
  line *lines;
  int *ranks;
  new_loop *loops;
  node_list times; /* of the switches that parameters move; a rank is a place here, from 1 */
  node_list unbound;
} freezer;

static lang_node over(lang_graph *graph, lang_node a, lang_node b) {
  return lang_is_zero(graph, a) ? NODE_ZERO : graph_binary(graph, OP_DIVIDE, a, b);
}

static line line_of(const freezer *f, lang_node old) {
  return timing_is_linear(&f->found, old) ? f->lines[old] : (line){NODE_ZERO, f->values[old]};
}

/* Switches */

static lang_node is_beyond(lang_graph *graph, moment a, moment b) {
  lang_node later = graph_binary(graph, OP_LESS, b.time, a.time);
  if (a.rank == NODE_ZERO) return later;
  return graph_or(graph, later,
                  graph_and(graph, graph_binary(graph, OP_EQUAL, a.time, b.time),
                            graph_binary(graph, OP_LESS, b.rank, a.rank)));
}

static void offer(freezer *f, int old_loop, moment candidate, lang_node condition) {
  lang_graph *graph = f->graph;
  new_loop *loop = &f->loops[old_loop];
  if (condition == NODE_FALSE) return;
  if (old_loop && loop->carried.time == NODE_ZERO) {
    loop->carried.time = graph_carry(graph, loop->id, false);
    loop->carried.rank = graph_carry(graph, loop->id, false);
    loop->next = loop->carried;
  }
  lang_node is_first = graph_and(graph, condition, is_beyond(graph, loop->next, candidate));
  loop->next.time = graph_select(graph, is_first, candidate.time, loop->next.time);
  loop->next.rank = graph_select(graph, is_first, candidate.rank, loop->next.rank);
}

/* Switches whose times agree only by chance have other gradients, so they pass one at a time. */
static lang_node rank_of(freezer *f, lang_node old, lang_node time) {
  lang_graph *graph = f->graph;
  graph_node node = graph->nodes[old];
  int traits = f->found.traits[node.operands[0]];
  if (node.operands[1] != NO_NODE) traits |= f->found.traits[node.operands[1]];
  if (!(traits & TIMING_ACTIVE)) return NODE_ZERO;
  for (int i = 0; !f->ranks[old]; i++) {
    if (i == f->times.count) JOB_APPEND(f->job, lang_node, f->times.nodes, f->times.count, time);
    if (f->times.nodes[i] == time) f->ranks[old] = i + 1;
  }
  lang_node rank = lang_real(graph, f->ranks[old]);
  if (!node.loop) return rank;
  lang_node iteration = f->values[graph->loops[node.loop].iterations];
  return lang_add(graph, rank, lang_multiply(graph, iteration, lang_real(graph, LANG_MAX_NODES)));
}

/* Whether the switch is still ahead, in which case the segment may end there. */
static lang_node is_ahead(freezer *f, lang_node old, lang_node time, lang_node is_regular) {
  moment at = {time, rank_of(f, old, time)};
  lang_node ahead = is_beyond(f->graph, at, f->cursor);
  offer(f, f->graph->nodes[old].loop, at, graph_and(f->graph, is_regular, ahead));
  return ahead;
}

/* Whether a line crosses at a time that is a number. If not, its offset alone decides. */
static lang_node crosses(lang_graph *graph, lang_node slope, lang_node time) {
  return graph_and(graph, graph_not(graph, graph_binary(graph, OP_EQUAL, slope, NODE_ZERO)),
                   graph_binary(graph, OP_EQUAL, time, time));
}

static lang_node at_cursor(const freezer *f, line x) {
  return lang_add(f->graph, lang_multiply(f->graph, x.slope, f->cursor.time), x.offset);
}

static lang_node compare(freezer *f, lang_node old, graph_op op, line left, line right) {
  lang_graph *graph = f->graph;
  lang_node slope = lang_subtract(graph, left.slope, right.slope);
  lang_node time = over(graph, lang_subtract(graph, right.offset, left.offset), slope);
  lang_node is_regular = crosses(graph, slope, time);
  lang_node holds = NODE_FALSE;
  if (op != OP_EQUAL) {
    lang_node ahead = is_ahead(f, old, time, is_regular);
    holds = graph_select(graph, graph_binary(graph, OP_LESS, NODE_ZERO, slope), ahead,
                         graph_not(graph, ahead));
  }
  if (f->names->has_instants)
    holds = graph_select(graph, graph_binary(graph, OP_LESS, f->cursor.rank, NODE_ZERO),
                         graph_binary(graph, op, at_cursor(f, left), at_cursor(f, right)), holds);
  return graph_select(graph, is_regular, holds, graph_binary(graph, op, left.offset, right.offset));
}

static lang_node round_line(freezer *f, lang_node old, graph_op op, line x) {
  lang_graph *graph = f->graph;
  f->is_periodic = true;
  lang_node offset = op == OP_ROUND ? lang_add(graph, x.offset, lang_real(graph, 0.5)) : x.offset;
  lang_node rises = graph_binary(graph, OP_LESS, NODE_ZERO, x.slope);
  line up = {graph_select(graph, rises, x.slope, graph_unary(graph, OP_NEGATE, x.slope)),
             graph_select(graph, rises, offset, graph_unary(graph, OP_NEGATE, offset))};
  /* The guess may be a step off, either way. */
  lang_node guess = graph_unary(
      graph, OP_FLOOR, lang_add(graph, lang_multiply(graph, up.slope, f->cursor.time), up.offset));
  lang_node level = lang_add(graph, guess, lang_real(graph, 2));
  lang_node is_regular = NODE_FALSE;
  for (int k = 0; k < 3; k++) {
    lang_node edge = lang_add(graph, guess, lang_real(graph, k));
    lang_node time = over(graph, lang_subtract(graph, edge, up.offset), up.slope);
    if (k == 0) is_regular = crosses(graph, up.slope, time);
    level = lang_subtract(graph, level,
                          graph_unary(graph, OP_TO_REAL, is_ahead(f, old, time, is_regular)));
  }
  lang_node below =
      graph_select(graph, rises, level, lang_subtract(graph, lang_real(graph, -1), level));
  lang_node rounds_up = op == OP_CEIL    ? NODE_TRUE
                        : op == OP_TRUNC ? graph_binary(graph, OP_LESS, below, NODE_ZERO)
                                         : NODE_FALSE;
  return graph_select(graph, is_regular,
                      graph_select(graph, rounds_up, lang_add(graph, below, NODE_ONE), below),
                      graph_unary(graph, op, x.offset));
}

static lang_node negated_if(lang_graph *graph, lang_node condition, lang_node x) {
  return graph_select(graph, condition, graph_unary(graph, OP_NEGATE, x), x);
}

static lang_node rewrite_switch(freezer *f, lang_node old, const graph_node *node) {
  lang_graph *graph = f->graph;
  lang_node x = f->values[node->operands[0]];
  line first = line_of(f, node->operands[0]);
  if (node->op == OP_ABS) {
    lang_node is_negative = compare(f, old, OP_LESS, first, (line){NODE_ZERO, NODE_ZERO});
    f->lines[old] = (line){negated_if(graph, is_negative, first.slope),
                           negated_if(graph, is_negative, first.offset)};
    return negated_if(graph, is_negative, x);
  }
  if (node->op == OP_FMOD) {
    lang_node period = f->values[node->operands[1]];
    line turns = {over(graph, first.slope, period), over(graph, first.offset, period)};
    lang_node count = round_line(f, old, OP_TRUNC, turns);
    lang_node whole = graph_select(graph, graph_binary(graph, OP_EQUAL, count, NODE_ZERO),
                                   NODE_ZERO, lang_multiply(graph, period, count));
    f->lines[old] = (line){first.slope, lang_subtract(graph, first.offset, whole)};
    return lang_subtract(graph, x, whole);
  }
  if (node->op == OP_TO_INT)
    return graph_unary(graph, OP_TO_INT, round_line(f, old, OP_TRUNC, first));
  if (node->is_int) return compare(f, old, node->op, first, line_of(f, node->operands[1]));
  return round_line(f, old, node->op, first);
}

/* Loops */

static lang_node rewrite_carried(freezer *f, lang_node old, const graph_node *node) {
  lang_graph *graph = f->graph;
  new_loop *loop = &f->loops[node->loop];
  if (!loop->id)
    loop->id = graph_open_like(graph, node->loop, f->loops[graph->loops[node->loop].parent].id);
  lang_node carried = graph_carry(graph, loop->id, node->is_int);
  if (timing_is_linear(&f->found, old)) {
    f->lines[old].slope = graph_carry(graph, loop->id, false);
    f->lines[old].offset = graph_carry(graph, loop->id, false);
  }
  JOB_APPEND(f->job, lang_node, f->unbound.nodes, f->unbound.count, old);
  return carried;
}

/* A guard, less the tests that need the state. */
static lang_node tame(freezer *f, lang_node guard) {
  lang_node kept = NODE_TRUE;
  node_list parts = {0};
  JOB_APPEND(f->job, lang_node, parts.nodes, parts.count, guard);
  for (int i = 0; i < parts.count && i < LANG_MAX_TOTAL_NESTING; i++) {
    graph_node part = f->graph->nodes[parts.nodes[i]];
    if (!(f->found.traits[parts.nodes[i]] & TIMING_WILD))
      kept = graph_and(f->graph, kept, f->values[parts.nodes[i]]);
    else if (part.op == OP_AND)
      for (int k = 0; k < 2; k++)
        JOB_APPEND(f->job, lang_node, parts.nodes, parts.count, part.operands[k]);
  }
  return kept;
}

static void bind(freezer *f, lang_node old) {
  lang_graph *graph = f->graph;
  graph_node node = graph->nodes[old];
  graph_loop loop = graph->loops[node.loop];
  lang_node initial = timing_is_tame_condition(&f->found, graph, old)
                          ? graph_and(graph, tame(f, loop.guard), f->values[loop.entry])
                          : f->values[node.operands[0]];
  graph_bind(graph, f->values[old], initial, f->values[node.operands[1]]);
  if (!timing_is_linear(&f->found, old)) return;
  line first = line_of(f, node.operands[0]);
  line next = line_of(f, node.operands[1]);
  graph_bind(graph, f->lines[old].slope, first.slope, next.slope);
  graph_bind(graph, f->lines[old].offset, first.offset, next.offset);
}

static void close_loop(freezer *f, int old_loop) {
  lang_graph *graph = f->graph;
  new_loop *loop = &f->loops[old_loop];
  loop->is_closed = true;
  int kept = 0;
  for (int i = 0; i < f->unbound.count; i++) {
    lang_node old = f->unbound.nodes[i];
    if (graph->nodes[old].loop == old_loop)
      bind(f, old);
    else
      f->unbound.nodes[kept++] = old;
  }
  f->unbound.count = kept;
  if (loop->carried.time == NODE_ZERO) return;
  graph_bind(graph, loop->carried.time, lang_real(graph, INFINITY), loop->next.time);
  graph_bind(graph, loop->carried.rank, NODE_ZERO, loop->next.rank);
  moment first = {graph_result(graph, loop->carried.time), graph_result(graph, loop->carried.rank)};
  offer(f, graph->loops[old_loop].parent, first, NODE_TRUE);
}

static lang_node rewrite_result(freezer *f, lang_node old, const graph_node *node) {
  lang_graph *graph = f->graph;
  lang_node carried = node->operands[0];
  int old_loop = graph->nodes[carried].loop;
  if (!f->loops[old_loop].is_closed) close_loop(f, old_loop);
  if (timing_is_linear(&f->found, old))
    f->lines[old] = (line){graph_result(graph, f->lines[carried].slope),
                           graph_result(graph, f->lines[carried].offset)};
  return graph_result(graph, f->values[carried]);
}

/* Other operations */

static line rewrite_line(freezer *f, const graph_node *node) {
  lang_graph *graph = f->graph;
  if (node->op == OP_LOAD) return (line){NODE_ONE, NODE_ZERO};
  lang_node slopes[3] = {0};
  lang_node offsets[3] = {0};
  for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++) {
    line operand = line_of(f, node->operands[k]);
    slopes[k] = operand.slope;
    offsets[k] = operand.offset;
  }
  switch (node->op) {
  case OP_ADD:
    return (line){lang_add(graph, slopes[0], slopes[1]), lang_add(graph, offsets[0], offsets[1])};
  case OP_SUBTRACT:
    return (line){lang_subtract(graph, slopes[0], slopes[1]),
                  lang_subtract(graph, offsets[0], offsets[1])};
  case OP_MULTIPLY:
    return (line){lang_add(graph, lang_multiply(graph, slopes[0], offsets[1]),
                           lang_multiply(graph, offsets[0], slopes[1])),
                  lang_multiply(graph, offsets[0], offsets[1])};
  case OP_DIVIDE:
    return (line){over(graph, slopes[0], offsets[1]), over(graph, offsets[0], offsets[1])};
  case OP_SELECT:
    slopes[0] = offsets[0];
    break;
  default:
    break;
  }
  return (line){graph_apply(graph, node, slopes), graph_apply(graph, node, offsets)};
}

static lang_node rewrite(freezer *f, lang_node old) {
  graph_node node = f->graph->nodes[old];
  if (node.op == OP_CONSTANT) return old;
  if (graph_is_piecewise(f->graph, &node)) f->graph->origin = graph_origin_of(f->graph, old);
  if (node.op == OP_CARRIED) return rewrite_carried(f, old, &node);
  if (node.op == OP_RESULT) return rewrite_result(f, old, &node);
  if (f->found.is_switch[old]) return rewrite_switch(f, old, &node);
  if (node.op == OP_GUESS)
    return graph_unary(f->graph, OP_GUESS, at_cursor(f, line_of(f, node.operands[0])));
  if (timing_is_linear(&f->found, old)) f->lines[old] = rewrite_line(f, &node);
  lang_node operands[3] = {0};
  for (int k = 0; k < 3 && node.operands[k] != NO_NODE; k++)
    operands[k] = f->values[node.operands[k]];
  return graph_apply(f->graph, &node, operands);
}

/* Rewrites every node but those that `is_given` flags, which keep their values. */
static void rewrite_all(freezer *f, const bool *is_given) {
  f->loops = job_new(f->job, (size_t)f->old_loops, sizeof *f->loops);
  f->loops[0].next = (moment){lang_real(f->graph, INFINITY), NODE_ZERO};
  f->unbound.count = 0;
  for (int i = 0; i < f->found.order.count; i++) {
    lang_node old = f->found.order.nodes[i];
    if (!is_given[old]) f->values[old] = rewrite(f, old);
    if (f->graph->status != OFG_OK) job_quit(f->job, graph_status(f->graph));
  }
}

/* What a segment holds constant, such as a table's row, is computed once for the segment. */

static bool is_held(const freezer *f, lang_node old) {
  return f->found.traits[old] == TIMING_SWITCHED && f->graph->nodes[old].loop == 0;
}

/* Flags the nodes that the roots need, looking no further than a held one. */
static bool *find_needed(freezer *f, node_list roots) {
  bool *is_needed = job_new(f->job, (size_t)f->old_nodes, sizeof(bool));
  node_list queue = {0};
  for (int i = 0; i < roots.count; i++)
    JOB_APPEND(f->job, lang_node, queue.nodes, queue.count, roots.nodes[i]);
  for (int i = 0; i < queue.count; i++) {
    lang_node old = queue.nodes[i];
    if (old == NO_NODE || is_needed[old]) continue;
    is_needed[old] = true;
    const graph_node *node = &f->graph->nodes[old];
    const graph_loop *loop = &f->graph->loops[node->loop];
    const lang_node uses[] = {node->operands[0], node->operands[1], node->operands[2],
                              loop->guard,       loop->entry,       loop->iterations};
    for (int k = 0; k < (is_held(f, old) ? 0 : loop->condition == old ? 6 : 3); k++)
      JOB_APPEND(f->job, lang_node, queue.nodes, queue.count, uses[k]);
  }
  return is_needed;
}

static lang_output hold(freezer *f, const bool *is_needed, const char *expression, bool is_int) {
  lang_graph *graph = f->graph;
  node_list held = {0};
  for (lang_node old = 0; old < f->old_nodes; old++)
    if (is_needed[old] && is_held(f, old) && graph->nodes[old].is_int == is_int &&
        !graph_is_constant(graph, f->values[old]))
      JOB_APPEND(f->job, lang_node, held.nodes, held.count, old);
  int array = lang_declare(graph, &(lang_array){expression, .size = held.count, .is_int = is_int});
  lang_node *nodes = graph_allocate(graph, (size_t)held.count + 1, sizeof *nodes);
  if (!nodes) job_quit(f->job, graph_status(graph));
  for (int i = 0; i < held.count; i++) {
    nodes[i] = f->values[held.nodes[i]];
    f->values[held.nodes[i]] = graph_load(graph, array, lang_int(graph, i));
  }
  return (lang_output){expression, nodes, held.count};
}

/* Where a table is searched by what a step changes, its guess would make conditions of its own. */

static bool is_wild_guess(void *context, lang_node node) {
  const freezer *f = context;
  return f->graph->nodes[node].op == OP_GUESS && f->found.traits[node] & TIMING_WILD;
}

static lang_node no_guess(void *context, lang_node node, const lang_node *operands) {
  (void)context, (void)node, (void)operands;
  return NODE_ZERO;
}

static bool has_wild_guess(freezer *f) {
  for (int i = 0; i < f->found.order.count; i++)
    if (is_wild_guess(f, f->found.order.nodes[i])) return true;
  return false;
}

/* The roots are the result, and then the first failure's code and culprit. */
static void replace_function(freezer *f, const lang_node *roots) {
  lang_graph *graph = f->graph;
  const size_t size = (size_t)f->result->size;
  lang_node *nodes = graph_allocate(graph, size, sizeof *nodes);
  if (!nodes) job_quit(f->job, graph_status(graph));
  f->result->nodes = memcpy(nodes, roots, size * sizeof *nodes);
  graph->failure_count = 0;
  graph_add_failure(graph,
                    (graph_failure){graph_truth(graph, roots[size]), roots[size], roots[size + 1]});
}

static void run_freeze(lang_job *job, void *context) {
  freezer *f = context;
  lang_graph *graph = f->graph;
  f->job = job;
  graph_failure failure = graph_first_failure(job, graph, 0);
  if (graph->status != OFG_OK) job_quit(job, graph_status(graph));
  int size = (int)f->result->size;
  node_list roots = {job_new(job, (size_t)size + 2, sizeof(lang_node)), size + 2};
  for (int i = 0; i < size; i++) roots.nodes[i] = f->result->nodes[i];
  roots.nodes[size] = failure.code;
  roots.nodes[size + 1] = failure.culprit;
  f->found = timing_analyse(job, graph, roots, f->names->time, f->names->state);
  if (has_wild_guess(f)) {
    graph_rewrite(job, graph, roots.nodes, roots.count,
                  &(graph_rewriter){is_wild_guess, no_guess, f});
    replace_function(f, roots.nodes);
    f->found = timing_analyse(job, graph, roots, f->names->time, f->names->state);
  }
  if (!f->found.has_switches) return;

  f->old_nodes = graph->node_count;
  f->old_loops = graph->loop_count;
  f->values = job_new(job, (size_t)f->old_nodes, sizeof *f->values);
  f->lines = job_new(job, (size_t)f->old_nodes, sizeof *f->lines);
  f->ranks = job_new(job, (size_t)f->old_nodes, sizeof *f->ranks);
  int cursor = lang_declare(graph, &(lang_array){f->names->cursor, .size = 2});
  f->cursor = (moment){lang_load(graph, cursor, 0), lang_load(graph, cursor, 1)};
  bool *is_given = job_new(job, (size_t)f->old_nodes, sizeof(bool));
  rewrite_all(f, is_given);

  const bool *is_needed = find_needed(f, roots);
  *f->segments = (lang_segments){.has_switches = true,
                                 .can_move = f->times.count > 0,
                                 .is_periodic = f->is_periodic,
                                 .end = {f->loops[0].next.time, f->loops[0].next.rank},
                                 .reals = hold(f, is_needed, f->names->reals, false),
                                 .ints = hold(f, is_needed, f->names->ints, true)};
  for (lang_node old = 0; old < f->old_nodes; old++)
    is_given[old] = !is_needed[old] || is_held(f, old);
  rewrite_all(f, is_given);

  for (int i = 0; i < roots.count; i++) roots.nodes[i] = f->values[roots.nodes[i]];
  replace_function(f, roots.nodes);
}

ofg_status lang_freeze(lang_graph *graph, const lang_segment_names *names, lang_result *result,
                       lang_segments *segments) {
  *segments = (lang_segments){0};
  freezer f = {.graph = graph, .names = names, .result = result, .segments = segments};
  TRY(job_run(run_freeze, &f, NULL));
  return graph_status(graph);
}
