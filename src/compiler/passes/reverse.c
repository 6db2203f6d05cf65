/* Reverse mode. Each block is followed backward, and each buffer has an adjoint of its size.
 *
 * The reversed code uses the program's own nodes, which are simply computed again. Only what was
 * loaded from a buffer that still changes goes on the tape, at the end of its block. A parallel
 * loop needs no tape between rows: each row is reversed right after it has run. If the adjoints of
 * the loop's results are known beforehand that happens in its own place, and otherwise in a twin.
 */
#include "compiler/passes/passes.h"

/* It is `value` where `guard` holds, and elsewhere 0, whatever `value` may be there. So the side of
 * a select that is not taken adds nothing, even where its derivative is not finite. */
typedef struct adjoint {
  lang_node value;
  lang_node guard;
  int depth;  /* of the node's block */
  int buffer; /* for what inner blocks add, or 0, which is never an adjoint's number */
} adjoint;

typedef struct reverser {
  ir_form *ir;
  adjoint *nodes;
  int *buffers;     /* the adjoint of each, or 0 */
  lang_node *seeds; /* by buffer, in a loop that is reversed in its place: its adjoint's value */
  int seed;         /* the buffer of the result's adjoint, or NO_BUFFER if that is 1 */
  bool may_fuse;
  ir_block *before; /* for each of the program's own statements, those that are to precede it */
} reverser;

static lang_node plain(const reverser *back, lang_node value, lang_node guard) {
  return graph_select(back->ir->graph, guard, value, NODE_ZERO);
}

static bool is_active(const reverser *back, lang_node node) {
  return !ir_node(back->ir, node).is_int && !ir_facts_of(back->ir, node)->is_data;
}

static void contribute(reverser *back, lang_node node, lang_node value, lang_node guard) {
  ir_form *ir = back->ir;
  if (!is_active(back, node) || lang_is_zero(ir->graph, value) || guard == NODE_FALSE) return;
  adjoint *own = &back->nodes[node];
  if (own->depth < ir->depth) {
    if (!own->buffer)
      own->buffer = ir_allocate_at(ir, own->depth, false, NODE_TRUE, NODE_ZERO, "adjoint")->buffer;
    ir_accumulate(ir, own->buffer, NODE_FALSE, plain(back, value, guard));
  } else if (own->value == NODE_ZERO || own->guard == guard) {
    own->value = lang_add(ir->graph, own->value, value);
    own->guard = guard;
  } else {
    own->value =
        lang_add(ir->graph, plain(back, own->value, own->guard), plain(back, value, guard));
    own->guard = graph_or(ir->graph, own->guard, guard);
  }
}

/* The inner blocks may not have run at all. */
static adjoint take(reverser *back, lang_node node) {
  ir_form *ir = back->ir;
  if (back->nodes[node].buffer) {
    const lang_node inner = ir_load(ir, back->nodes[node].buffer, NODE_FALSE);
    contribute(back, node, inner, graph_not(ir->graph, ir_binary(ir, OP_EQUAL, inner, NODE_ZERO)));
  }
  const adjoint taken = back->nodes[node];
  back->nodes[node] = (adjoint){NODE_ZERO};
  return taken;
}

static void add_to_element(reverser *back, int buffer, lang_node index, adjoint added) {
  if (back->buffers[buffer])
    ir_accumulate(back->ir, back->buffers[buffer], index, plain(back, added.value, added.guard));
}

static void reverse_node(reverser *back, lang_node id) {
  lang_graph *graph = back->ir->graph;
  const graph_node node = ir_node(back->ir, id);
  const adjoint own = take(back, id);
  if (own.value == NODE_ZERO) return;
  if (node.op == OP_READ) {
    add_to_element(back, node.array, node.operands[0], own);
  } else if (node.op == OP_SELECT) {
    contribute(back, node.operands[1], own.value, graph_and(graph, own.guard, node.operands[0]));
    contribute(back, node.operands[2], own.value,
               graph_and(graph, own.guard, graph_not(graph, node.operands[0])));
  } else {
    for (int k = 0; k < 2 && node.operands[k] != NO_NODE; k++)
      if (is_active(back, node.operands[k]))
        contribute(back, node.operands[k],
                   lang_multiply(graph, own.value, graph_partial(graph, id, k)), own.guard);
  }
}

static void reverse_write(reverser *back, const ir_statement *write) {
  ir_form *ir = back->ir;
  const int own = back->buffers[write->buffer];
  lang_node value = back->seeds[write->buffer];
  if (write->buffer == ir->result) {
    value = back->seed == NO_BUFFER ? NODE_ONE : ir_load(ir, back->seed, write->index);
  } else if (own && value == NO_NODE) {
    value = ir_load(ir, own, write->index);
    if (write->kind == IR_STORE) ir_store(ir, own, write->index, NODE_ZERO);
  }
  /* An element that nothing has read, as under a branch that was not taken, adds nothing. */
  if (value != NO_NODE)
    contribute(back, write->value, value,
               graph_not(ir->graph, ir_binary(ir, OP_EQUAL, value, NODE_ZERO)));
}

/* Blocks */

static ir_statement *new_access(ir_form *ir, ir_kind kind, int buffer, lang_node value) {
  ir_statement *made = ir_new_statement(ir, kind);
  made->buffer = buffer;
  made->index = NODE_FALSE;
  *(kind == IR_LOAD ? &made->result : &made->value) = value;
  return made;
}

/* Appends to a block, but before its break. */
static void append_within(ir_form *ir, ir_block *block, ir_statement *statement) {
  ir_append(ir, block, statement);
  if (block->count < 2 || block->items[block->count - 2]->kind != IR_BREAK) return;
  block->items[block->count - 1] = block->items[block->count - 2];
  block->items[block->count - 2] = statement;
}

static void count_trips(ir_form *ir, ir_block *block) {
  ir_block counted = {0};
  IR_EACH(each, *block) {
    each->trips = each->count;
    if (!ir_has_break(each)) {
      ir_append(ir, &counted, each);
      continue;
    }
    ir_statement *allocation = ir_new_statement(ir, IR_ALLOCATE);
    allocation->buffer = ir_new_buffer(ir, IR_LOCAL, true, allocation->size = NODE_TRUE, "trips");
    allocation->fill = NODE_FALSE;
    append_within(
        ir, &each->body,
        new_access(ir, IR_STORE, allocation->buffer, ir_with(ir, OP_ADD, each->result, 1)));
    ir_append(ir, &counted, allocation);
    ir_append(ir, &counted, each);
    ir_append(ir, &counted,
              new_access(ir, IR_LOAD, allocation->buffer, each->trips = ir_variable(ir, true)));
  }
  *block = counted;
}

static void count_all_trips(void *context, ir_statement *statement) {
  count_trips(context, &statement->body);
  count_trips(context, &statement->otherwise);
}

static void tape_loads(ir_form *ir, ir_block *block) {
  const int count = block->count;
  const int first = ir->tape_count;
  for (int i = 0; i < count; i++) {
    if (block->items[i]->kind != IR_LOAD) continue;
    ir_statement *push = ir_new_statement(ir, IR_PUSH);
    push->value = block->items[i]->result;
    push->number = ir->tape_count++;
    append_within(ir, block, push);
  }
  for (int i = block->count - 1; i >= 0 && ir->tape_count > first; i--) {
    if (block->items[i]->kind != IR_PUSH) continue;
    ir_statement *pop = ir_emit(ir, IR_POP);
    pop->result = block->items[i]->value;
    pop->number = block->items[i]->number;
  }
}

static void reverse_rows(reverser *back, ir_statement *loop, ir_block *before);
static void reverse_block(reverser *back, ir_block *block, bool is_taped);

static void reverse_construct(reverser *back, ir_statement *forward) {
  ir_form *ir = back->ir;
  if (forward->kind == IR_IF) {
    ir_open(ir);
    reverse_block(back, &forward->body, true);
    const ir_block body = ir_close(ir);
    ir_open(ir);
    reverse_block(back, &forward->otherwise, true);
    /* Lanes may take both sides, so the second must come off the tape first. */
    const ir_block otherwise = ir_close(ir);
    if (ir_contains(body, IR_POP) && ir_contains(otherwise, IR_POP))
      ir_branch(ir, graph_not(ir->graph, forward->condition), otherwise, body);
    else
      ir_branch(ir, forward->condition, body, otherwise);
    return;
  }
  ir_statement *loop = ir_new_statement(ir, IR_FOR);
  loop->count = forward->trips;
  loop->result = forward->result;
  loop->is_downward = true;
  loop->is_while = forward->is_while && forward->trips == forward->count;
  ir_enter_loop(ir, loop, false);
  reverse_block(back, &forward->body, true);
  ir_close_loop(ir, NODE_FALSE);
}

/* Appends the reverse to the innermost open block. */
static void reverse_block(reverser *back, ir_block *block, bool is_taped) {
  ir_form *ir = back->ir;
  if (is_taped) tape_loads(ir, block);
  IR_EACH(each, *block) {
    if (each->kind == IR_LET || each->kind == IR_LOAD) back->nodes[each->result].depth = ir->depth;
    if (each->kind == IR_ALLOCATE && !ir->buffers[each->buffer]->is_int)
      back->buffers[each->buffer] = ir_allocate(ir, false, each->size, NODE_ZERO, "adjoint");
  }
  for (int i = block->count - 1; i >= 0; i--) {
    ir_statement *each = block->items[i];
    if (each->kind == IR_LET) reverse_node(back, each->result);
    if (each->kind == IR_LOAD)
      add_to_element(back, each->buffer, each->index, take(back, each->result));
    if (ir_is_write(each)) reverse_write(back, each);
    if (each->is_parallel)
      reverse_rows(back, each, &back->before[i]);
    else if (each->kind == IR_IF || each->kind == IR_FOR)
      reverse_construct(back, each);
  }
}

/* Parallel loops. The buffers that they allocate have the stamp. */

typedef struct row_survey {
  reverser *back;
  uint32_t stamp;
  bool can_fuse;
  ir_block *before;
  int *snapshots; /* by buffer */
} row_survey;

static bool is_outer(const row_survey *rows, const ir_statement *access) {
  return access->buffer != NO_BUFFER &&
         rows->back->ir->buffers[access->buffer]->visit != rows->stamp;
}

static void find_seeds(void *context, ir_statement *each) {
  row_survey *rows = context;
  reverser *back = rows->back;
  ir_form *ir = back->ir;
  if (each->kind == IR_ALLOCATE) ir->buffers[each->buffer]->visit = rows->stamp;
  if (!is_outer(rows, each) || !back->buffers[each->buffer]) return;
  const bool is_sum = each->kind == IR_ACCUMULATE && ir->buffers[each->buffer]->capacity == 1;
  const lang_node seed = is_sum ? ir_peek(ir, back->buffers[each->buffer], NODE_FALSE) : NO_NODE;
  rows->can_fuse &= seed != NO_NODE && ir_is_constant(ir, seed);
  back->seeds[each->buffer] = seed;
}

static ir_block clone(ir_form *ir, ir_block block) {
  ir_block cloned = {0};
  IR_EACH(each, block) {
    ir_statement *twin = ir_new_statement(ir, each->kind);
    *twin = *each;
    twin->body = clone(ir, each->body);
    twin->otherwise = clone(ir, each->otherwise);
    ir_append(ir, &cloned, twin);
  }
  return cloned;
}

/* A twin must load what the loop did, so it has a copy of such a buffer as it was before the loop.
 */
static void take_snapshot(void *context, ir_statement *load) {
  const row_survey *rows = context;
  ir_form *ir = rows->back->ir;
  if (load->kind != IR_LOAD || !is_outer(rows, load) || rows->snapshots[load->buffer]) return;
  const ir_buffer *original = ir->buffers[load->buffer];
  ir_statement *allocation = ir_new_statement(ir, IR_ALLOCATE);
  ir_statement *loop = ir_new_statement(ir, IR_FOR);
  allocation->size = loop->count = original->size;
  allocation->buffer = rows->snapshots[load->buffer] =
      ir_new_buffer(ir, IR_LOCAL, original->is_int, original->size, "snapshot");
  loop->result = ir_variable(ir, true);
  loop->is_parallel = original->capacity > 1;
  const lang_node element = ir_variable(ir, original->is_int);
  ir_append(ir, &loop->body, new_access(ir, IR_LOAD, load->buffer, element));
  ir_append(ir, &loop->body, new_access(ir, IR_STORE, allocation->buffer, element));
  IR_EACH(each, loop->body) each->index = loop->result;
  ir_append(ir, rows->before, allocation);
  ir_append(ir, rows->before, loop);
}

/* Leaves a twin no effect but on its snapshots. */
static void silence(const row_survey *rows, ir_block *block) {
  int kept = 0;
  IR_EACH(each, *block) {
    silence(rows, &each->body);
    silence(rows, &each->otherwise);
    if (each->kind == IR_CHECK || (is_outer(rows, each) && !rows->snapshots[each->buffer]))
      continue;
    if (is_outer(rows, each)) each->buffer = rows->snapshots[each->buffer];
    block->items[kept++] = each;
  }
  block->count = kept;
}

static void forget_seeds(reverser *back, const ir_statement *loop) {
  for (int i = 0; i < loop->write_count; i++) back->seeds[loop->writes[i]] = NO_NODE;
}

static void reverse_rows(reverser *back, ir_statement *loop, ir_block *before) {
  ir_form *ir = back->ir;
  row_survey rows = {back, ir_new_stamp(ir), back->may_fuse, before};
  ir_for_all(loop->body, find_seeds, &rows);
  ir_statement *reversed = loop;
  if (!rows.can_fuse) {
    forget_seeds(back, loop);
    rows.snapshots = ir_hold(ir, ir->buffer_count, sizeof(int));
    ir_for_all(loop->body, take_snapshot, &rows);
    reversed = clone(ir, (ir_block){&loop, 1}).items[0];
  }
  ir_enter_loop(ir, reversed, false);
  reverse_block(back, &reversed->body, false);
  const ir_block backward = ir_close(ir);
  forget_seeds(back, loop);
  if (!rows.can_fuse) {
    silence(&rows, &reversed->body);
    ir_release(ir, rows.snapshots);
    ir_append(ir, &ir->scopes[0].block, reversed);
  }
  IR_EACH(each, backward) ir_append(ir, &reversed->body, each);
}

/* The program */

static void add_derivatives(reverser *back, const term_request *request, int count) {
  ir_form *ir = back->ir;
  for (int i = 0; i < count; i++) {
    const ir_buffer *input = ir->buffers[i];
    back->seeds[i] = NO_NODE;
    if (input->role != IR_PARAMETER ||
        (input->argument < ARGUMENT_PULLED ? !(request->wanted & term_bit_of(input->argument))
                                           : input->argument != ARGUMENT_PULLED))
      continue;
    back->buffers[i] =
        ir_new_buffer(ir, IR_OUTPUT, false, input->size, job_printf(ir->job, "d_%s", input->name));
    ir->buffers[back->buffers[i]]->argument = input->argument;
  }
  if (request->goal == TERM_PULLBACK)
    back->seed = ir_new_buffer(ir, IR_PARAMETER, false, ir->buffers[ir->result]->size, "adjoint");
}

static bool is_fixed_allocation(const ir_form *ir, const ir_statement *each) {
  return each->kind == IR_ALLOCATE && ir_is_constant(ir, each->size);
}

void pass_reverse(ir_form *ir, const term_request *request) {
  ir_begin(ir);
  ir_for_all(ir->program, count_all_trips, ir);
  count_trips(ir, &ir->program);
  ir_block forward = ir->program;
  reverser back = {ir,
                   ir_hold(ir, ir->graph->node_count, sizeof(adjoint)),
                   ir_hold(ir, ir->buffer_count, sizeof(int)),
                   ir_hold(ir, ir->buffer_count, sizeof(lang_node)),
                   NO_BUFFER,
                   true,
                   job_new(ir->job, (size_t)forward.count + 1, sizeof(ir_block))};
  add_derivatives(&back, request, ir->buffer_count);
  IR_EACH(each, forward)
  back.may_fuse &= each->kind != IR_ALLOCATE || is_fixed_allocation(ir, each);
  reverse_block(&back, &forward, false);

  const ir_block backward = ir_end(ir);
  ir->program = (ir_block){0};
  IR_EACH(each, backward) {
    if (is_fixed_allocation(ir, each)) ir_append(ir, &ir->program, each);
  }
  for (int i = 0; i < forward.count; i++) {
    IR_EACH(each, back.before[i]) ir_append(ir, &ir->program, each);
    ir_append(ir, &ir->program, forward.items[i]);
  }
  IR_EACH(each, backward) {
    if (!is_fixed_allocation(ir, each)) ir_append(ir, &ir->program, each);
  }
}
