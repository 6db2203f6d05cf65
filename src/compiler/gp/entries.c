/* Works out the entries of a matrix of any size by running its statements on two rows and columns.
 *
 * The two positions are unknowns, and so stand for every pair. A loop over the positions runs for
 * just those. That is sound if no other iteration could write their elements, so each write must be
 * to an element that the loops around it name: [i, j] or [j, i] inside two, and [i, i] or a row i
 * inside one. A statement that does anything else leaves all that it writes unknown. A second run,
 * on one position, gives the diagonal. */
#include "compiler/gp/run.h"

enum { MOST_UNROLLED = 256, MOST_STEPS = 20000 };

struct trace {
  translator *to;
  run runs[2];       /* on two positions, and on one */
  node_list equal;   /* pairs of an integer and one that a check has found equal to it */
  bool *is_changing; /* by buffer: the statement in hand may write it */
  kernel_value *kernels;
  int kernel_count;
};

static lang_node resolve(void *context, lang_node original, lang_node built) {
  const run *on = context;
  const graph_node node = ir_node(on->space.ir, original);
  if (node.op == OP_VARIABLE && on->variables[node.array] != NO_NODE)
    return on->variables[node.array];
  const node_list equal = on->shared->equal;
  for (int i = 0; i < equal.count; i += 2)
    if (built == equal.nodes[i]) built = equal.nodes[i + 1];
  return built;
}

static void bind(run *on, lang_node variable, lang_node value) {
  on->variables[ir_node(on->space.ir, variable).array] = value;
}

/* Notes the built-in kernels whose values the latest node has needed. */
static void note_kernels(run *on) {
  trace *known = on->shared;
  translator *to = known->to;
  for (int i = 0; i < to->gps->kernel_count && on == known->runs; i++) {
    kernel_value made = to->gps->kernels[i];
    if (ir_facts_of(to->ir, made.value)->visit != on->values.stamp) continue;
    made.value = value_of(on, made.value);
    made.arguments.nodes = job_new(to->job, (size_t)made.arguments.count, sizeof(lang_node));
    for (int k = 0; k < made.arguments.count; k++)
      made.arguments.nodes[k] = value_of(on, to->gps->kernels[i].arguments.nodes[k]);
    JOB_APPEND(to->job, kernel_value, known->kernels, known->kernel_count, made);
  }
}

/* Statements. Each function returns whether it could follow all that was written. */

static bool run_statement(run *on, const ir_statement *each);

static bool writes(ir_block block) {
  return ir_contains(block, IR_STORE) || ir_contains(block, IR_ACCUMULATE);
}

static bool run_if(run *on, lang_node condition, ir_block block) {
  const lang_node outer = on->guard;
  bool follows = true;
  on->guard = graph_and(on->space.ir->graph, outer, condition);
  IR_EACH(each, block) follows = follows && (on->guard == NODE_FALSE || run_statement(on, each));
  on->guard = outer;
  return follows;
}

static bool run_iteration(run *on, const ir_statement *loop, lang_node counter, lang_node guard) {
  bind(on, loop->result, counter);
  on->values.stamp = 0;
  return run_if(on, guard, loop->body);
}

static bool run_positions(run *on, const ir_statement *loop) {
  const position_space *space = &on->space;
  const lang_node first = loop->source ? value_of(on, loop->source->first) : NODE_TRUE;
  const lang_node last = value_of(on, loop->source ? loop->source->last : loop->count);
  if (on->loop_count == 2 || index_compare(space, OP_LESS, NODE_FALSE, first) != NODE_TRUE ||
      index_compare(space, OP_LESS_EQUAL, last, space->size) != NODE_TRUE)
    return false;
  const lang_node positions[] = {space->column, space->row};
  bool follows = true;
  on->loop_count++;
  for (int k = space->column == NO_NODE; k < 2 && follows; k++) {
    const lang_node index = ir_with(space->ir, OP_ADD, positions[k], 1);
    on->loops[on->loop_count - 1] = positions[k];
    follows =
        run_iteration(on, loop, less(on, index, 1, first),
                      graph_and(space->ir->graph, index_compare(space, OP_LESS_EQUAL, first, index),
                                index_compare(space, OP_LESS_EQUAL, index, last)));
  }
  on->loop_count--;
  return follows;
}

static bool run_loop(run *on, const ir_statement *loop) {
  ir_form *ir = on->space.ir;
  if (loop->is_while || ir_has_break(loop)) return false;
  const lang_node count = value_of(on, loop->count);
  const lang_node shortfall = less(on, on->space.size, 1, count);
  if (!ir_is_constant(ir, count) || ir_number(ir, count) > MOST_UNROLLED ||
      shortfall == NODE_FALSE || shortfall == NODE_TRUE)
    return run_positions(on, loop);
  for (int64_t i = 0; i < ir_number(ir, count); i++)
    if (!run_iteration(on, loop, ir_int(ir, i), NODE_TRUE)) return false;
  return true;
}

static void allocate(run *on, const ir_statement *allocation, int version) {
  on->buffers[allocation->buffer] =
      (contents){.width = index_ratio(on->space.ir, value_of(on, allocation->size), on->space.size),
                 .fill = allocation->fill == NO_NODE ? NO_NODE : value_of(on, allocation->fill),
                 .version = version,
                 .loop_count = on->loop_count,
                 .guard = on->guard};
}

static bool run_statement(run *on, const ir_statement *each) {
  ir_form *ir = on->space.ir;
  if (++on->steps > MOST_STEPS) return false;
  switch (each->kind) {
  case IR_ALLOCATE:
    allocate(on, each, NO_VERSION);
    return true;
  case IR_LOAD: {
    const lang_node index = value_of(on, each->index);
    bind(on, each->result, element_load(on, each->buffer, index));
    /* An index must not come from a read that the statement itself may change. */
    return !ir->buffers[each->buffer]->is_int || element_peek(on, each->buffer, index) != NO_NODE ||
           !on->shared->is_changing[each->buffer];
  }
  case IR_STORE:
  case IR_ACCUMULATE:
    value_of(on, each->value);
    if (on->loop_count == 2) note_kernels(on);
    return element_write(on, each);
  case IR_IF: {
    const lang_node condition = value_of(on, each->condition);
    return run_if(on, condition, each->body) &&
           run_if(on, graph_not(ir->graph, condition), each->otherwise);
  }
  case IR_FOR:
    return !writes(each->body) || run_loop(on, each);
  default:
    return each->kind == IR_CHECK || each->kind == IR_RECORD;
  }
}

/* The statements of the open blocks */

typedef struct outcome {
  trace *known;
  bool is_over;
  bool is_followed;
} outcome;

static void note_write(void *context, ir_statement *each) {
  const outcome *of = context;
  if (!ir_is_write(each)) return;
  of->known->is_changing[each->buffer] = !of->is_over;
  for (int k = 0; k < 2 && of->is_over; k++) {
    contents *buffer = &of->known->runs[k].buffers[each->buffer];
    if (!of->is_followed || of->known->to->ir->buffers[each->buffer]->is_opaque)
      elements_forget(buffer);
    buffer->is_written = false;
    buffer->version += buffer->version != NO_VERSION;
  }
}

/* A load here is in scope, so it stands for its element from now on. */
static void keep_load(run *on, const ir_statement *load) {
  contents *buffer = &on->buffers[load->buffer];
  const lang_node index = value_of(on, load->index);
  if (!ir_is_constant(on->space.ir, index) || buffer->layout > LAYOUT_CONSTANT) return;
  const lang_node known = element_peek(on, load->buffer, index);
  if (known != NO_NODE && ir_node(on->space.ir, known).is_int) bind(on, load->result, known);
  if (known != NO_NODE) return;
  buffer->layout = LAYOUT_CONSTANT;
  element_put(on, load->buffer, index, load->result);
}

static void follow(trace *known, ir_statement *each) {
  outcome result = {known, .is_followed = true};
  ir_for_all((ir_block){&each, 1}, note_write, &result);
  for (run *on = known->runs; on < known->runs + 2 && result.is_followed; on++) {
    on->values.stamp = on->steps = 0;
    if (each->kind == IR_ALLOCATE)
      allocate(on, each, 0);
    else if (each->kind == IR_LOAD)
      keep_load(on, each);
    else
      result.is_followed = run_statement(on, each);
  }
  result.is_over = true;
  ir_for_all((ir_block){&each, 1}, note_write, &result);
}

/* An earlier iteration may have run any of the loop's assignments, or advanced a counter. */
static void enter_loop(trace *known, const ir_statement *loop) {
  const ir_form *ir = known->to->ir;
  for (int which = 0; which < ir->buffer_count; which++) {
    const ir_buffer *buffer = ir->buffers[which];
    if (buffer->is_variable ? !loop_may_assign(known->to, loop, which) : buffer->capacity != 1)
      continue;
    for (int k = 0; k < 2; k++) {
      contents *changed = &known->runs[k].buffers[which];
      elements_forget(changed);
      changed->version += changed->version != NO_VERSION;
    }
  }
}

/* A slice has a length of its own, until that is checked against another size. */
static void learn_from(trace *known, const ir_statement *check) {
  ir_form *ir = known->to->ir;
  const graph_node fails = ir_node(ir, check->condition);
  const graph_node test = fails.op == OP_NOT ? ir_node(ir, fails.operands[0]) : fails;
  if (fails.op != OP_NOT || test.op != OP_EQUAL || !ir_node(ir, test.operands[0]).is_int) return;
  known->runs->values.stamp = 0;
  const lang_node sides[] = {value_of(known->runs, test.operands[0]),
                             value_of(known->runs, test.operands[1])};
  const int k = ir_node(ir, sides[0]).op != OP_SELECT;
  if (sides[0] == sides[1] || ir_node(ir, sides[k]).op != OP_SELECT) return;
  JOB_APPEND(ir->job, lang_node, known->equal.nodes, known->equal.count, sides[k]);
  JOB_APPEND(ir->job, lang_node, known->equal.nodes, known->equal.count, sides[!k]);
}

static lang_node new_position(ir_form *ir, lang_node size) {
  const double most = ir_facts_of(ir, size)->high;
  const lang_node position = ir_variable(ir, true);
  ir_facts *facts = ir_facts_of(ir, position);
  facts->low = 0;
  facts->high = most - 1;
  return position;
}

static void start_run(trace *known, run *on) {
  ir_form *ir = known->to->ir;
  *on = (run){known, {ir}, {ir, NULL, resolve, on}, .guard = NODE_TRUE};
  on->buffers = ir_hold(ir, ir->buffer_count, sizeof *on->buffers);
  on->variables = ir_hold(ir, ir->variable_count, sizeof *on->variables);
  for (int i = 0; i < ir->buffer_count; i++)
    on->buffers[i] = (contents){.fill = NO_NODE, .version = NO_VERSION, .guard = NODE_TRUE};
  for (int i = 0; i < ir->variable_count; i++) on->variables[i] = NO_NODE;
}

trace *trace_statements(translator *to, lang_node size) {
  ir_form *ir = to->ir;
  trace *known = job_new(to->job, 1, sizeof *known);
  known->to = to;
  known->is_changing = ir_hold(ir, ir->buffer_count, sizeof(bool));
  const lang_node row = new_position(ir, size);
  const lang_node column = new_position(ir, size);
  for (int k = 0; k < 2; k++) start_run(known, &known->runs[k]);
  for (int depth = 0; depth <= ir->depth; depth++)
    IR_EACH(each, ir->scopes[depth].block) if (each->kind == IR_CHECK) learn_from(known, each);
  known->runs->values.stamp = 0;
  size = value_of(known->runs, size);
  for (int k = 0; k < 2; k++) {
    known->runs[k].space = (position_space){ir, size, row, k ? NO_NODE : column};
    known->runs[k].values.space = &known->runs[k].space;
  }
  for (int depth = 0; depth <= ir->depth; depth++) {
    if (ir->scopes[depth].loop) enter_loop(known, ir->scopes[depth].loop);
    IR_EACH(each, ir->scopes[depth].block) follow(known, each);
  }
  return known;
}

void trace_free(trace *known) {
  ir_release(known->to->ir, known->is_changing);
  for (int k = 0; k < 2; k++) {
    ir_release(known->to->ir, known->runs[k].buffers);
    ir_release(known->to->ir, known->runs[k].variables);
  }
}

/* Results */

const position_space *trace_space(const trace *known) { return &known->runs->space; }

bool trace_is_size(trace *known, lang_node integer) {
  known->runs->values.stamp = 0;
  return value_of(known->runs, integer) == trace_space(known)->size;
}

static lang_node entry_at(run *on, const tensor *matrix, lang_node row, lang_node column) {
  ir_form *ir = on->space.ir;
  on->values.stamp = 0;
  const lang_node index =
      value_of(on, tensor_place(on->shared->to, matrix, (lang_node[]){row, column}));
  return graph_unary(ir->graph, OP_TO_REAL, element_load(on, matrix->buffer, index));
}

/* A solver's results are left alone, since they take another form in each translation. */
static bool can_load(const trace *known, lang_node id) {
  const ir_form *ir = known->to->ir;
  const graph_node node = ir_node(ir, id);
  if (node.op != OP_READ) return true;
  if (node.operands[1] == NO_NODE) return ir->buffers[node.array]->argument < ARGUMENT_PULLED;
  const int version = known->runs->buffers[node.array].version;
  return version != NO_VERSION && version == ir_number(ir, node.operands[1]);
}

bool trace_entries(trace *known, const tensor *matrix, matrix_entries *entries) {
  ir_form *ir = known->to->ir;
  const position_space *space = trace_space(known);
  *entries = (matrix_entries){entry_at(&known->runs[0], matrix, space->row, space->column),
                              entry_at(&known->runs[0], matrix, space->column, space->row),
                              entry_at(&known->runs[1], matrix, space->row, space->row)};
  const uint32_t stamp = ir_new_stamp(ir);
  node_list all = {0};
  ir_collect(ir, entries->lower, stamp, &all);
  ir_collect(ir, entries->upper, stamp, &all);
  ir_collect(ir, entries->diagonal, stamp, &all);
  for (int i = 0; i < all.count; i++)
    if (!can_load(known, all.nodes[i])) return false;
  return true;
}

const kernel_value *trace_kernel(const trace *known, lang_node node) {
  for (int i = 0; i < known->kernel_count; i++)
    if (known->kernels[i].value == node) return &known->kernels[i];
  return NULL;
}

typedef struct computation {
  const position_space *space;
  lang_node row;
} computation;

static lang_node computed(void *context, lang_node original, lang_node built) {
  const computation *at = context;
  const graph_node node = ir_node(at->space->ir, built);
  if (original == at->space->row) return at->row;
  return node.op == OP_READ ? ir_load(at->space->ir, node.array, node.operands[0]) : built;
}

lang_node trace_compute(const trace *known, lang_node node, lang_node row) {
  const position_space *space = trace_space(known);
  return rebuild(&(rebuilder){space->ir, NULL, computed, &(computation){space, row}}, node);
}
