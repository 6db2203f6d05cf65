/* Runs loops. A short one unrolls. One whose length only the run knows stays a loop of the graph.
 * So does a long one, unless its body needs a known counter. */
#include <math.h>

#include "compiler/scalar/scalarise.h"

enum {
  MOST_UNROLLED_ITERATIONS = 64,
  MOST_UNROLLED_COPIES = 4096, /* of a body, by all the loops around it */
  FEWEST_KEPT_ITERATIONS = 8,
  /* A choice among more elements than this costs more than unrolling the loop that makes it, unless
   * that has many iterations for each element. */
  MOST_CHOICES = 16,
  MOST_VISITS = 16,
  /* Reverse mode needs to know which of a parameter's elements are read. */
  MOST_PARAMETER_READS = 512,
  MOST_SERIAL_ITERATIONS = 4096 /* of a loop that each element of a large system runs for itself */
};

void scalar_body(scalariser *run, const ir_statement *loop) {
  ir_nest *nest = run->large ? &run->large->nest : NULL;
  if (nest) nest->loops[nest->depth++] = loop;
  scalar_block(run, loop->body);
  if (nest) nest->depth--;
  run->ir->where = loop->where;
}

/* The body's stop, after it has run. */
static lang_node run_body(scalariser *run, const ir_statement *loop, lang_node index) {
  run->values[loop->result] = index;
  scalar_body(run, loop);
  if (run->is_dead) return NODE_TRUE;
  return ir_has_break(loop) ? scalar_value(run, loop->body.items[loop->body.count - 1]->condition)
                            : NODE_FALSE;
}

/* Loops of the graph */

typedef struct kept_buffer {
  cell *cells; /* its own, which for a field are NULL */
  cell *carried;
} kept_buffer;

static kept_buffer carry(scalariser *run, const ir_statement *loop, int which, int id) {
  scalar_buffer *buffer = &run->buffers[which];
  if (!buffer->cells && buffer->size > LANG_MOST_LISTED)
    scalar_refuse(
        run, loop->where,
        "in a large system, a loop whose iterations depend on each other, or may end early,");
  const kept_buffer kept = {buffer->cells, scalar_new_cells(run, buffer->size)};
  for (int64_t i = 0; i < buffer->size; i++) {
    cell *each = &kept.carried[i];
    each->value = graph_carry(run->graph, id, run->ir->buffers[which]->is_int);
  }
  buffer->cells = scalar_new_cells(run, buffer->size);
  for (int64_t i = 0; i < buffer->size; i++) buffer->cells[i].value = kept.carried[i].value;
  return kept;
}

static void bind_buffer(scalariser *run, int which, kept_buffer kept) {
  scalar_buffer *buffer = &run->buffers[which];
  const cell *next = buffer->cells;
  buffer->cells = kept.cells;
  for (int64_t i = 0; i < buffer->size; i++)
    graph_bind(run->graph, kept.carried[i].value,
               scalar_element(run, which, lang_int(run->graph, (int32_t)i)),
               run->is_dead ? kept.carried[i].value : next[i].value);
}

static void take_results(scalariser *run, int which, kept_buffer kept) {
  for (int64_t i = 0; i < run->buffers[which].size; i++) {
    const lang_node result = graph_result(run->graph, kept.carried[i].value);
    if (kept.cells)
      scalar_set(run, &kept.cells[i], result);
    else
      field_add_write(run, which, run->ir->where, lang_int(run->graph, (int32_t)i), result, false);
  }
}

/* Carries out what the last iteration computed, or zero if there was none. */
static lang_node carry_last(lang_graph *graph, int loop, lang_node next) {
  const bool is_int = graph->nodes[next].is_int;
  const lang_node carried = graph_carry(graph, loop, is_int);
  graph_bind(graph, carried, is_int ? NODE_FALSE : NODE_ZERO, next);
  return carried;
}

/* The rest of a loop, which goes on from the index `first` if `entry` holds. A failure ends it, and
 * takes effect after it. */
static void keep(scalariser *run, const ir_statement *loop, int64_t first, lang_node entry) {
  lang_graph *graph = run->graph;
  if (run->loop_depth == LANG_MAX_LOOP_DEPTH)
    job_fail(run->job, OFG_ERROR_LIMIT, loop->where, "loops nest deeper than the limit of %d",
             LANG_MAX_LOOP_DEPTH);
  const scalariser outside = *run;
  const lang_node count = scalar_value(run, loop->count);
  const int first_failure = graph->failure_count;
  const int id = graph_open_loop(graph, run->loop);
  const lang_node running = graph_carry(graph, id, true);
  const lang_node iterations = graph_carry(graph, id, true);
  const lang_node counter = graph_carry(graph, id, true);
  kept_buffer *kept = job_new(run->job, (size_t)loop->write_count + 1, sizeof *kept);
  for (int i = 0; i < loop->write_count; i++) kept[i] = carry(run, loop, loop->writes[i], id);
  graph->loops[id].guard = run->guard;
  graph->loops[id].entry = entry;
  graph->loops[id].iterations = iterations;

  run->guard = NODE_TRUE;
  run->loop = id;
  run->loop_depth++;
  run->iterations = graph_binary(graph, OP_ADD, iterations, NODE_TRUE);
  const char *message =
      job_printf(run->job, "%s:%d:%d: the loop has passed the limit of %d iterations",
                 loop->where.file, loop->where.line, loop->where.column, LANG_MAX_ITERATIONS);
  graph_add_check(
      graph, (graph_check){message},
      graph_binary(graph, OP_LESS_EQUAL, lang_int(graph, LANG_MAX_ITERATIONS), iterations),
      NODE_ZERO);
  const lang_node stop = run_body(run, loop, counter);
  const lang_node next = graph_binary(graph, OP_ADD, counter, NODE_TRUE);
  const lang_node repeats =
      graph_and(graph, graph_not(graph, stop),
                loop->is_while ? NODE_TRUE : graph_binary(graph, OP_LESS, next, count));
  const bool is_counted = !loop->is_while && graph_is_constant(graph, count);
  graph->loops[id].has_exit = loop->is_while || stop != NODE_FALSE;
  graph->loops[id].most_iterations =
      is_counted ? (int)fmin(graph_number(graph, count), LANG_MAX_ITERATIONS) : loop->number;

  const graph_failure failure = graph_first_failure(run->job, graph, first_failure);
  graph->failure_count = first_failure;
  graph_bind(graph, running, graph_and(graph, outside.guard, entry),
             graph_and(graph, repeats, graph_not(graph, failure.condition)));
  graph_bind(graph, iterations, outside.iterations, run->iterations);
  graph_bind(graph, counter, lang_int(graph, (int32_t)first), next);
  run->guard = outside.guard;
  run->loop = outside.loop;
  run->loop_depth--;
  for (int i = 0; i < loop->write_count; i++) bind_buffer(run, loop->writes[i], kept[i]);
  const lang_node code = carry_last(graph, id, failure.code);
  const lang_node culprit = carry_last(graph, id, failure.culprit);

  run->is_dead = false;
  for (int i = 0; i < loop->write_count; i++) take_results(run, loop->writes[i], kept[i]);
  const lang_node failed = graph_result(graph, code);
  graph_add_failure(graph, (graph_failure){graph_and(graph, run->guard, graph_truth(graph, failed)),
                                           failed, graph_result(graph, culprit)});
  run->iterations = run->loop ? graph_result(graph, iterations) : NODE_FALSE;
}

/* What a known counter would spare. Nodes and buffers that change with it have the stamp. */

typedef struct dependence {
  scalariser *run;
  uint32_t stamp;
  double most_iterations; /* that are worth unrolling */
} dependence;

static bool changes(const dependence *found, lang_node node) {
  return node != NO_NODE && ir_facts_of(found->run->ir, node)->visit == found->stamp;
}

static bool is_parameter(const scalariser *run, int buffer) {
  return run->ir->buffers[buffer]->argument >= 0 &&
         run->graph->arrays[run->buffers[buffer].array].is_parameter;
}

static void follow(void *context, ir_statement *each) {
  dependence *found = context;
  ir_form *ir = found->run->ir;
  const graph_node let = ir_node(ir, each->kind == IR_LET ? each->result : NODE_ZERO);
  const lang_node *operands = each->kind == IR_LET ? let.operands : each->operands;
  const bool varies = changes(found, operands[0]) || changes(found, operands[1]) ||
                      changes(found, operands[2]) ||
                      (each->kind == IR_LOAD && ir->buffers[each->buffer]->visit == found->stamp);
  ir_spend(ir, 1);
  if (varies && each->result != NO_NODE) ir_facts_of(ir, each->result)->visit = found->stamp;
  if (varies && ir_is_write(each)) ir->buffers[each->buffer]->visit = found->stamp;
  if (varies && each->kind == IR_ALLOCATE) found->most_iterations = INFINITY;
  if (varies && let.op == OP_READ && is_parameter(found->run, let.array) && !found->run->large)
    found->most_iterations =
        fmax(found->most_iterations, MOST_PARAMETER_READS / found->run->copies);
  if ((each->kind != IR_LOAD && !ir_is_write(each)) || !changes(found, each->index)) return;
  const ir_buffer *buffer = ir->buffers[each->buffer];
  const double size =
      (double)(buffer->capacity >= 0 ? buffer->capacity : found->run->buffers[each->buffer].size);
  if (size > MOST_CHOICES && !found->run->large)
    found->most_iterations = fmax(found->most_iterations, size * MOST_VISITS);
}

static bool is_unrolled(scalariser *run, const ir_statement *loop, double iterations) {
  if (loop->is_product) return false;
  if (loop->is_elementwise && (!run->large || iterations <= LANG_MOST_LISTED)) return true;
  if (iterations <= MOST_UNROLLED_ITERATIONS &&
      (iterations < FEWEST_KEPT_ITERATIONS || iterations * run->copies <= MOST_UNROLLED_COPIES))
    return true;
  dependence found = {run, ir_new_stamp(run->ir)};
  ir_facts_of(run->ir, loop->result)->visit = found.stamp;
  for (int i = 0; i < loop->write_count; i++)
    run->ir->buffers[loop->writes[i]]->visit = found.stamp;
  ir_for_all(loop->body, follow, &found);
  return iterations <= found.most_iterations;
}

/* Unrolling */

typedef struct loop_remainder {
  const ir_statement *loop;
  int64_t first;
  int64_t count;
} loop_remainder;

static void unroll_rest(scalariser *run, const void *context, bool has_stopped) {
  if (has_stopped) return;
  const loop_remainder *rest = context;
  for (int64_t i = rest->first; i < rest->count; i++) {
    const lang_node stop = run_body(run, rest->loop, lang_int(run->graph, (int32_t)i));
    if (stop == NODE_FALSE) continue;
    if (run->branch_depth > LANG_MAX_BLOCK_DEPTH && stop != NODE_TRUE && i + 1 < rest->count)
      keep(run, rest->loop, i + 1, graph_not(run->graph, stop));
    else if (i + 1 < rest->count)
      scalar_branch(run, stop, unroll_rest, &(loop_remainder){rest->loop, i + 1, rest->count});
    return;
  }
}

/* Its count is a select between the limit and 0, by the first test. */
static void run_while(scalariser *run, const ir_statement *loop) {
  lang_graph *graph = run->graph;
  const lang_node count = scalar_value(run, loop->count);
  const graph_node select = graph->nodes[count];
  lang_node goes_on = count == NODE_FALSE ? NODE_FALSE : NODE_TRUE;
  if (select.op == OP_SELECT)
    goes_on = select.operands[1] == NODE_FALSE ? graph_not(graph, select.operands[0])
                                               : select.operands[0];
  const double copies = run->copies;
  int64_t done = 0;
  for (; goes_on == NODE_TRUE && is_unrolled(run, loop, (double)done + 1); done++) {
    run->copies = copies * (double)(done + 1);
    goes_on = graph_not(graph, run_body(run, loop, lang_int(graph, (int32_t)done)));
    run->copies = copies;
  }
  if (goes_on != NODE_FALSE) keep(run, loop, done, goes_on);
}

void scalar_loop(scalariser *run, const ir_statement *loop) {
  if (loop->is_while) {
    run_while(run, loop);
    return;
  }
  const lang_node count = scalar_value(run, loop->count);
  const double iterations =
      graph_is_constant(run->graph, count) ? graph_number(run->graph, count) : NAN;
  if (iterations <= 0 || (run->large && nest_run(run, loop))) return;
  if (!isnan(iterations) && is_unrolled(run, loop, iterations)) {
    const double copies = run->copies;
    run->copies *= iterations;
    unroll_rest(run, &(loop_remainder){loop, 0, (int64_t)iterations}, false);
    run->copies = copies;
    return;
  }
  if (run->large && iterations > MOST_SERIAL_ITERATIONS)
    scalar_refuse(
        run, loop->where,
        "in a large system, a loop whose iterations depend on each other, or may end early,");
  keep(run, loop, 0, graph_binary(run->graph, OP_LESS, NODE_FALSE, count));
}
