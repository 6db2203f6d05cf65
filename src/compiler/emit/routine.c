/* Writes nodes as a C function: one operation a line, in an order that runs each loop once. The
 * text is made of numbers, fixed spellings and the caller's expressions, never the model's words.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/emit/numbers.h"
#include "compiler/ir/graph.h"

/* Above this many nodes, copies of a function cost more compile time than its calls cost to run.
 * A node in a loop counts twice, since a call is a smaller share of its time. */
enum { MOST_INLINE_NODES = 2000 };

typedef struct store {
  const char *expression;
  int64_t index;
  struct store *next;
} store;

typedef struct emitter {
  lang_job *job;
  lang_graph *graph;
  const lang_routine *routine;
  text *out;
  int *names;      /* by node: the number of the variable that holds it */
  store **stores;  /* by node: the outputs that receive it */
  bool *is_single; /* by node: it is computed in floats */
  bool *moves;     /* by node: it depends on the routine's `moving` array or on the time */
  bool *varies;    /* by node: it depends on what varies in the routine's `slots` */
  int name_count;
  int indent;
} emitter;

/* Operands */

/* A whole number needs a cast only as a divisor, where compilers warn of an integer 0, and as an
 * argument, where C++ would choose an overload by it. */
static spelling spell_as(const emitter *emit, lang_node id, bool needs_cast) {
  const graph_node *node = &emit->graph->nodes[id];
  double number = node->number;
  spelling result;
  if (node->op != OP_CONSTANT) {
    snprintf(result.text, sizeof result.text, "%c%d", node->is_int ? 'i' : 'r', emit->names[id]);
    return result;
  }
  if (isnan(number)) return (spelling){"(real)OFG_NAN"};
  if (isinf(number))
    return number > 0 ? (spelling){"(real)OFG_INFINITY"} : (spelling){"(real)-OFG_INFINITY"};
  if (node->is_int && number == INT32_MIN) return (spelling){"(-2147483647 - 1)"};
  bool is_whole = number == floor(number) && fabs(number) < 1e6 && (number != 0 || id == NODE_ZERO);
  if (!node->is_int && (needs_cast || !is_whole)) return spell_real(number);
  snprintf(result.text, sizeof result.text, "%d", (int)number);
  return result;
}

static spelling spell(const emitter *emit, lang_node id) { return spell_as(emit, id, false); }

/* An operand of a node. Where the node is a float, a double is rounded first. */
static spelling spell_operand(const emitter *emit, lang_node id, int which, bool needs_cast) {
  lang_node operand = emit->graph->nodes[id].operands[which];
  spelling plain = spell_as(emit, operand, needs_cast);
  if (!emit->is_single[id] || emit->is_single[operand] || emit->graph->nodes[operand].is_int)
    return plain;
  spelling rounded;
  snprintf(rounded.text, sizeof rounded.text, "(float)%.40s", plain.text);
  return rounded;
}

static void find_singles(emitter *emit, node_list needed) {
  const lang_graph *graph = emit->graph;
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (int i = 0; i < needed.count; i++) {
      const graph_node *node = &graph->nodes[needed.nodes[i]];
      if (node->is_int || emit->is_single[needed.nodes[i]]) continue;
      bool is_single = node->op == OP_LOAD && graph->arrays[node->array].is_single;
      for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++)
        is_single |= emit->is_single[node->operands[k]];
      emit->is_single[needed.nodes[i]] = is_single;
      has_changed |= is_single;
    }
  }
}

static void find_moving(emitter *emit, node_list needed) {
  const lang_graph *graph = emit->graph;
  for (int i = 0; i < needed.count && emit->routine->moving; i++) {
    const graph_node *node = &graph->nodes[needed.nodes[i]];
    bool moves = node->op == OP_CARRIED;
    if (node->op == OP_LOAD)
      moves = graph->arrays[node->array].is_time ||
              strcmp(graph->arrays[node->array].expression, emit->routine->moving) == 0;
    for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++)
      moves |= emit->moves[node->operands[k]];
    emit->moves[needed.nodes[i]] = moves;
  }
}

/* Operations */

#define FUNCTION_NAME(op, function) [op] = #function,
static const char *const real_functions[] = {GRAPH_UNARY_FUNCTIONS(FUNCTION_NAME)
                                                 GRAPH_BINARY_FUNCTIONS(FUNCTION_NAME)};
#undef FUNCTION_NAME

static const char *const int_functions[OP_TO_INT + 1] = {
    [OP_ADD] = "ofg_int_add",           [OP_SUBTRACT] = "ofg_int_subtract",
    [OP_MULTIPLY] = "ofg_int_multiply", [OP_DIVIDE] = "ofg_int_divide",
    [OP_MODULUS] = "ofg_int_modulus",   [OP_TO_INT] = "ofg_to_int",
};

static const char *const symbols[OP_DETACH + 1] = {
    [OP_ADD] = "+",    [OP_SUBTRACT] = "-", [OP_MULTIPLY] = "*",    [OP_DIVIDE] = "/",
    [OP_NEGATE] = "-", [OP_LESS] = "<",     [OP_LESS_EQUAL] = "<=", [OP_EQUAL] = "==",
    [OP_NOT] = "!",    [OP_AND] = "&",      [OP_OR] = "|",          [OP_TO_REAL] = "(real)",
    [OP_DETACH] = "",  [OP_AT_MOST] = "<=",
};

static bool is_listed(const char *const *names, const char *expression) {
  while (*names && strcmp(*names, expression) != 0) names++;
  return *names != NULL;
}

static int stride_of(const emitter *emit, const char *expression) {
  const lang_slots *slots = emit->routine->slots;
  return slots && is_listed(slots->strided, expression) ? slots->stride : 1;
}

static void find_varying(emitter *emit, node_list needed) {
  const lang_graph *graph = emit->graph;
  const lang_slots *slots = emit->routine->slots;
  for (int i = 0; i < needed.count && slots && slots->varying; i++) {
    const graph_node *node = &graph->nodes[needed.nodes[i]];
    bool varies =
        node->loop != 0 || node->op == OP_RESULT ||
        (node->op == OP_LOAD && is_listed(slots->varying, graph->arrays[node->array].expression));
    for (int k = 0; k < 3 && node->operands[k] != NO_NODE; k++)
      varies |= emit->varies[node->operands[k]];
    emit->varies[needed.nodes[i]] = varies;
  }
}

/* Writes a load as one of those that the slots hold, if it can be. */
static bool write_held(emitter *emit, lang_node id) {
  lang_slots *slots = emit->routine->slots;
  const graph_node *node = &emit->graph->nodes[id];
  if (!slots || !slots->varying || emit->varies[id] ||
      (graph_is_constant(emit->graph, node->operands[0]) &&
       is_listed(slots->strided, emit->graph->arrays[node->array].expression)))
    return false;
  int place = 0;
  while (place < slots->held_count && slots->held[place] != id) place++;
  if (place == LANG_MOST_HELD) return false;
  if (place == slots->held_count) slots->held[slots->held_count++] = id;
  text_printf(emit->out, "held[%d]", place * slots->stride);
  return true;
}

static void write_element(emitter *emit, int which, lang_node index) {
  const lang_array *array = &emit->graph->arrays[which];
  const long long offset = array->offset;
  const int stride = stride_of(emit, array->expression);
  text_printf(emit->out, "%s%s", array->expression, array->is_call ? "" : "[");
  if (stride > 1) text_printf(emit->out, "%d * (", stride);
  const graph_node *place = &emit->graph->nodes[index];
  if (graph_is_constant(emit->graph, index)) {
    text_printf(emit->out, "%lld", offset + (long long)graph_number(emit->graph, index));
  } else {
    if (offset != 0) text_printf(emit->out, "%lldLL + ", offset);
    if (place->op == OP_LOAD && emit->graph->arrays[place->array].is_in_range)
      text_printf(emit->out, "%s", spell(emit, index).text);
    else
      text_printf(emit->out, "ofg_clamp(%s, %d)", spell(emit, index).text, (int)array->size - 1);
  }
  text_printf(emit->out, "%s%c", stride > 1 ? ")" : "", array->is_call ? ')' : ']');
}

static void write_operation(emitter *emit, lang_node id) {
  const graph_node *node = &emit->graph->nodes[id];
  const char *function = node->is_int ? int_functions[node->op] : real_functions[node->op];
  if (node->op == OP_DIVIDE && !node->is_int && !emit->is_single[id] && emit->moves[id] &&
      !emit->moves[node->operands[1]])
    function = "ofg_divide_by_steady";
  bool is_unary = node->operands[1] == NO_NODE;
  if (node->op == OP_LOAD) {
    if (!write_held(emit, id)) write_element(emit, node->array, node->operands[0]);
  } else if (node->op == OP_STORE) {
    write_element(emit, node->array, node->operands[1]);
    text_printf(emit->out, " = %s", spell(emit, node->operands[0]).text);
  } else if (node->op == OP_SELECT) {
    text_printf(emit->out, "%s ? %s : %s", spell(emit, node->operands[0]).text,
                spell_operand(emit, id, 1, false).text, spell_operand(emit, id, 2, false).text);
  } else if (function) {
    bool has_float_form = emit->is_single[id] && strncmp(function, "ofg_", 4) != 0;
    text_printf(emit->out, "%s%s(%s", function, has_float_form ? "f" : "",
                spell_operand(emit, id, 0, true).text);
    if (!is_unary) text_printf(emit->out, ", %s", spell_operand(emit, id, 1, true).text);
    text_printf(emit->out, ")");
  } else if (is_unary) {
    text_printf(emit->out, "%s%s", symbols[node->op], spell(emit, node->operands[0]).text);
  } else {
    text_printf(emit->out, "%s %s %s", spell_operand(emit, id, 0, false).text, symbols[node->op],
                spell_operand(emit, id, 1, node->op == OP_DIVIDE).text);
  }
}

/* Statements */

static void begin_line(emitter *emit) { text_printf(emit->out, "%*s", 2 * emit->indent, ""); }

/* Gives the node a new variable, and writes its declaration up to the initial value. */
static void begin_declaration(emitter *emit, lang_node id, const char *qualifier) {
  emit->names[id] = emit->name_count++;
  begin_line(emit);
  text_printf(emit->out, "%s%s %s = ", qualifier,
              emit->graph->nodes[id].is_int ? "int"
              : emit->is_single[id]         ? "float"
                                            : "real",
              spell(emit, id).text);
}

/* Outputs are stored as soon as they are known, which frees their registers. */
static void write_stores(emitter *emit, lang_node id) {
  for (const store *each = emit->stores[id]; each; each = each->next)
    text_printf(emit->out, "  %s[%lld] = %s;\n", each->expression,
                (long long)each->index * stride_of(emit, each->expression), spell(emit, id).text);
}

typedef struct scheduled {
  int stage;
  int result_of; /* the loop, or INT32_MAX for a node that is no result */
  lang_node id;
} scheduled;

static int compare_scheduled(const void *left, const void *right) {
  const scheduled *a = left;
  const scheduled *b = right;
  if (a->stage != b->stage) return a->stage - b->stage;
  return a->result_of != b->result_of ? a->result_of - b->result_of : a->id - b->id;
}

static void write_scope(emitter *emit, node_list needed, int loop);

/* Updates the carried values as if all at once: one that another takes over is copied first. */
static void write_updates(emitter *emit, node_list carried, int loop) {
  const graph_node *nodes = emit->graph->nodes;
  spelling *targets = job_new(emit->job, (size_t)carried.count, sizeof *targets);
  int *names = job_new(emit->job, (size_t)carried.count, sizeof *names);
  for (int i = 0; i < carried.count; i++) {
    targets[i] = spell(emit, carried.nodes[i]);
    names[i] = emit->names[carried.nodes[i]];
  }
  for (int i = 0; i < carried.count; i++) {
    lang_node next = nodes[carried.nodes[i]].operands[1];
    if (nodes[next].op != OP_CARRIED || nodes[next].loop != loop) continue;
    spelling original = spell(emit, next);
    begin_declaration(emit, next, "const ");
    text_printf(emit->out, "%s;\n", original.text);
  }
  for (int i = 0; i < carried.count; i++) {
    begin_line(emit);
    text_printf(emit->out, "%s = %s;\n", targets[i].text,
                spell(emit, nodes[carried.nodes[i]].operands[1]).text);
  }
  for (int i = 0; i < carried.count; i++) emit->names[carried.nodes[i]] = names[i];
}

/* Runs a loop with only the carried values that these results need. */
static void write_loop(emitter *emit, const scheduled *results, int count) {
  const graph_node *nodes = emit->graph->nodes;
  int loop = results[0].result_of;
  lang_node condition = emit->graph->loops[loop].condition;
  lang_node *roots = job_new(emit->job, (size_t)count + 1, sizeof *roots);
  for (int i = 0; i < count; i++) roots[i] = nodes[results[i].id].operands[0];
  roots[count] = condition;
  node_list needed = graph_reach(emit->job, emit->graph, roots, count + 1, loop, false);

  node_list carried = {0};
  for (int i = 0; i < needed.count; i++) {
    lang_node id = needed.nodes[i];
    if (nodes[id].op != OP_CARRIED || nodes[id].loop != loop) continue;
    JOB_APPEND(emit->job, lang_node, carried.nodes, carried.count, id);
    begin_declaration(emit, id, "");
    text_printf(emit->out, "%s;\n", spell(emit, nodes[id].operands[0]).text);
  }
  begin_line(emit);
  text_printf(emit->out, "while (%s) {\n", spell(emit, condition).text);
  emit->indent++;
  write_scope(emit, needed, loop);
  write_updates(emit, carried, loop);
  emit->indent--;
  begin_line(emit);
  text_printf(emit->out, "}\n");
  for (int i = 0; i < count; i++) {
    emit->names[results[i].id] = emit->names[roots[i]];
    write_stores(emit, results[i].id);
  }
}

/* Writes those of the needed nodes that vary in `loop`, and in no loop inside it. */
static void write_scope(emitter *emit, node_list needed, int loop) {
  const graph_node *nodes = emit->graph->nodes;
  scheduled *order = job_new(emit->job, (size_t)needed.count, sizeof *order);
  int count = 0;
  for (int i = 0; i < needed.count; i++) {
    const graph_node *node = &nodes[needed.nodes[i]];
    if (node->loop != loop || node->op == OP_CARRIED) continue;
    int result_of = node->op == OP_RESULT ? nodes[node->operands[0]].loop : INT32_MAX;
    order[count++] = (scheduled){node->stage, result_of, needed.nodes[i]};
  }
  qsort(order, (size_t)count, sizeof *order, compare_scheduled);
  for (int i = 0, end = 1; i < count; i = end++) {
    lang_node id = order[i].id;
    if (nodes[id].op == OP_RESULT) {
      while (end < count && order[end].result_of == order[i].result_of &&
             order[end].stage == order[i].stage)
        end++;
      write_loop(emit, &order[i], end - i);
      continue;
    }
    if (nodes[id].op != OP_CONSTANT) {
      begin_declaration(emit, id, "const ");
      write_operation(emit, id);
      text_printf(emit->out, ";\n");
    }
    write_stores(emit, id);
  }
}

/* A node that needs the stores of an output that has places. */
static lang_node store_in_places(lang_graph *graph, const lang_output *output) {
  int array = lang_declare(graph, &(lang_array){output->expression, .size = output->size});
  lang_node all = NODE_ZERO;
  for (int64_t i = 0; i < output->count; i++) {
    lang_node stored = graph_store(graph, array, output->places[i], output->nodes[i]);
    all = lang_add(graph, all, graph_reduce(graph, OP_ADD, stored));
  }
  return all;
}

static void write_routine(lang_job *job, void *context) {
  emitter *emit = context;
  lang_graph *graph = emit->graph;
  const lang_routine *routine = emit->routine;
  graph_failure failure =
      graph_first_failure(job, graph, routine->skips_checks ? graph->failure_count : 0);
  node_list roots = {0};
  for (int k = 0; k < routine->output_count; k++)
    if (routine->outputs[k].places)
      JOB_APPEND(job, lang_node, roots.nodes, roots.count,
                 store_in_places(graph, &routine->outputs[k]));
  if (graph->status != OFG_OK) job_quit(job, graph_status(graph));
  emit->job = job;
  emit->names = job_new(job, (size_t)graph->node_count, sizeof(int));
  emit->stores = job_new(job, (size_t)graph->node_count, sizeof(store *));
  emit->is_single = job_new(job, (size_t)graph->node_count, sizeof(bool));
  emit->varies = job_new(job, (size_t)graph->node_count, sizeof(bool));
  emit->moves = job_new(job, (size_t)graph->node_count, sizeof(bool));

  JOB_APPEND(job, lang_node, roots.nodes, roots.count, failure.code);
  JOB_APPEND(job, lang_node, roots.nodes, roots.count, failure.culprit);
  for (int k = routine->output_count - 1; k >= 0; k--) {
    const lang_output *output = &routine->outputs[k];
    for (int64_t i = output->count - 1; i >= 0 && !output->places; i--) {
      store *added = job_new(job, 1, sizeof *added);
      *added = (store){output->expression, i, emit->stores[output->nodes[i]]};
      emit->stores[output->nodes[i]] = added;
      JOB_APPEND(job, lang_node, roots.nodes, roots.count, output->nodes[i]);
    }
  }
  node_list needed = graph_reach(job, graph, roots.nodes, roots.count, 0, false);
  if (needed.count > LANG_MAX_EMITTED_NODES)
    job_quit(
        job,
        fail(OFG_ERROR_LIMIT,
             "the model and its derivatives need %d operations in one function; the limit is %d",
             needed.count, LANG_MAX_EMITTED_NODES));

  int weight = needed.count;
  for (int i = 0; i < needed.count; i++) weight += graph->nodes[needed.nodes[i]].loop != 0;
  find_singles(emit, needed);
  find_moving(emit, needed);
  find_varying(emit, needed);
  const bool is_outlined = !routine->slots && (routine->is_outlined || weight > MOST_INLINE_NODES);
  if (is_outlined && needed.count > MOST_INLINE_NODES) text_printf(emit->out, "OFG_LONG ");
  text_printf(emit->out, "%s int %s(%s) {\n", is_outlined ? "OFG_OUTLINE" : "OFG_INLINE",
              routine->name, routine->parameters);
  write_scope(emit, needed, 0);
  spelling code = spell(emit, failure.code);
  if (failure.code != NODE_FALSE)
    text_printf(emit->out, "  if (%s) *culprit = %s;\n", code.text,
                spell(emit, failure.culprit).text);
  text_printf(emit->out, "  return %s;\n}\n", code.text);
}

ofg_status lang_emit(lang_graph *graph, const lang_routine *routine, text *out) {
  emitter emit = {.graph = graph, .routine = routine, .out = out, .indent = 1};
  TRY(job_run(write_routine, &emit, NULL));
  return text_status(out);
}

typedef struct census_query {
  lang_graph *graph;
  const lang_node *nodes;
  int count;
  lang_census *found;
} census_query;

static void take_census(lang_job *job, void *context) {
  const census_query *query = context;
  const node_list needed = graph_reach(job, query->graph, query->nodes, query->count, 0, false);
  *query->found = (lang_census){needed.count};
  for (int i = 0; i < needed.count; i++) {
    const graph_node *node = &query->graph->nodes[needed.nodes[i]];
    query->found->loads += node->op == OP_LOAD;
    query->found->has_loops |= node->loop != 0;
  }
}

ofg_status lang_take_census(lang_graph *graph, const lang_node *nodes, int count,
                            lang_census *found) {
  return job_run(take_census, &(census_query){graph, nodes, count, found}, NULL);
}
