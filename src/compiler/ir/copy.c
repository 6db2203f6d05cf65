/* Builds statements again. Constants fold and values are forwarded on the way, so a plain copy is
 * the pass that simplifies, and other passes are copies with a change. */
#include "compiler/ir/form.h"

enum { MOST_SELECTED_WEIGHT = 300 };

void copier_start(ir_copier *copier) {
  copier->predicate = NODE_TRUE;
  copier->depth = 0;
  copier->stamp = copier->scopes[0] = ir_new_stamp(copier->ir);
}

void copier_open(ir_copier *copier) {
  ir_form *ir = copier->ir;
  if (++copier->depth == COUNT_OF(copier->scopes))
    job_fail(ir->job, OFG_ERROR_LIMIT, ir->where, "the code nests too deeply");
  copier->scopes[copier->depth] = ir_new_stamp(ir);
}

void copier_close(ir_copier *copier) { copier->depth--; }

/* Nodes. A copy holds for as long as the innermost of the bindings that it used. */

static void remember(ir_copier *copier, lang_node node, lang_node copy, int depth) {
  ir_facts *facts = ir_facts_of(copier->ir, node);
  facts->copy = copy;
  facts->copied = (ir_place){depth, copier->scopes[depth]};
}

void copier_bind(ir_copier *copier, lang_node variable, lang_node value) {
  remember(copier, variable, value, copier->depth);
}

void copier_move(ir_copier *copier, int buffer, int to, lang_node offset) {
  ir_buffer *moved = copier->ir->buffers[buffer];
  moved->copy_stamp = copier->stamp;
  moved->copy = to;
  moved->copy_offset = offset;
}

static int copy_buffer(const ir_copier *copier, int buffer) {
  const ir_buffer *old = copier->ir->buffers[buffer];
  return old->copy_stamp == copier->stamp ? old->copy : buffer;
}

static lang_node moved_index(const ir_copier *copier, int buffer, lang_node index) {
  const ir_buffer *old = copier->ir->buffers[buffer];
  return old->copy_stamp == copier->stamp ? ir_add(copier->ir, old->copy_offset, index) : index;
}

static bool is_uncopied(void *context, lang_node node) {
  const ir_copier *copier = context;
  const ir_place place = ir_facts_of(copier->ir, node)->copied;
  return place.depth > copier->depth || copier->scopes[place.depth] != place.block;
}

static void copy_operation(void *context, lang_node id) {
  ir_copier *copier = context;
  ir_form *ir = copier->ir;
  const graph_node node = ir_node(ir, id);
  lang_node operands[3] = {NO_NODE, NO_NODE, NO_NODE};
  int depth = 0;
  for (int k = 0; k < 3 && node.operands[k] != NO_NODE; k++) {
    const ir_facts *operand = ir_facts_of(ir, node.operands[k]);
    operands[k] = operand->copy;
    if (operand->copied.depth > depth) depth = operand->copied.depth;
  }
  lang_node copy = id;
  if (node.op == OP_READ) {
    copy =
        ir_load(ir, copy_buffer(copier, node.array), moved_index(copier, node.array, operands[0]));
    if (node.operands[1] != NO_NODE) depth = copier->depth;
  } else if (operands[0] != NO_NODE) {
    ir_pass_origin(ir->graph, id, ir->graph);
    copy = ir_apply(ir, &node, operands);
  }
  remember(copier, id, copier->replace ? copier->replace(copier, copy) : copy, depth);
}

lang_node copy_node(ir_copier *copier, lang_node node) {
  if (node == NO_NODE) return node;
  ir_traverse(copier->ir, node, &(ir_visitor){is_uncopied, copy_operation, copier});
  return ir_facts_of(copier->ir, node)->copy;
}

/* Statements */

static void copy_in_scope(ir_copier *copier, ir_block block) {
  copier_open(copier);
  copy_block(copier, block);
  copier_close(copier);
}

static bool has_certain_failure(ir_block block) {
  IR_EACH(each, block) {
    if ((each->kind == IR_CHECK && each->condition == NODE_TRUE) ||
        has_certain_failure(each->body) || has_certain_failure(each->otherwise))
      return true;
  }
  return false;
}

/* A short branch without loops becomes selects, so that reverse mode need not compute it again. */
static bool becomes_selects(const ir_copier *copier, const ir_statement *branch) {
  const ir_block alone = {(ir_statement **)&branch, 1};
  if (copier->ir->purpose != IR_FOR_TERM && has_certain_failure(alone)) return false;
  return copier->unrolls && branch->weight <= MOST_SELECTED_WEIGHT && !ir_contains(alone, IR_FOR) &&
         !ir_contains(alone, IR_ALLOCATE);
}

static void copy_as_selects(ir_copier *copier, const ir_statement *branch, lang_node condition) {
  lang_graph *graph = copier->ir->graph;
  const lang_node outer = copier->predicate;
  copier->predicate = graph_and(graph, outer, condition);
  copy_in_scope(copier, branch->body);
  copier->predicate = graph_and(graph, outer, graph_not(graph, condition));
  copy_in_scope(copier, branch->otherwise);
  copier->predicate = outer;
}

static void copy_branch(ir_copier *copier, const ir_statement *branch) {
  ir_form *ir = copier->ir;
  const lang_node condition = copy_node(copier, branch->condition);
  if (ir_is_constant(ir, condition)) {
    copy_in_scope(copier, condition == NODE_TRUE ? branch->body : branch->otherwise);
    return;
  }
  if (becomes_selects(copier, branch)) {
    copy_as_selects(copier, branch, condition);
    return;
  }
  ir_open(ir);
  copy_in_scope(copier, branch->body);
  const ir_block body = ir_close(ir);
  ir_open(ir);
  copy_in_scope(copier, branch->otherwise);
  ir_branch(ir, condition, body, ir_close(ir));
}

lang_node copy_iteration(ir_copier *copier, const ir_statement *loop, lang_node index) {
  copier_open(copier);
  copier_bind(copier, loop->result, index);
  copy_block(copier, loop->body);
  lang_node stop = NODE_FALSE;
  if (ir_has_break(loop))
    stop = copy_node(copier, loop->body.items[loop->body.count - 1]->condition);
  copier_close(copier);
  return stop;
}

void copy_traits(ir_statement *copy, const ir_statement *loop) {
  copy->is_parallel = loop->is_parallel;
  copy->is_while = loop->is_while;
  copy->is_downward = loop->is_downward;
  copy->is_elementwise = loop->is_elementwise;
  copy->is_taped = loop->is_taped;
  copy->number = loop->number;
}

static bool may_be_flattened(ir_form *ir, int64_t count, const ir_statement *loop) {
  const ir_statement *outer = ir->depth == 1 ? ir->scopes[1].loop : NULL;
  return ir->awaits_flattening && outer && ir_facts_of(ir, outer->count)->high <= IR_FEW_ROWS &&
         count >= IR_FEWEST_SHARED_STEPS && (double)count * loop->weight >= IR_LEAST_SHARED_WORK;
}

static void copy_loop(ir_copier *copier, const ir_statement *loop) {
  ir_form *ir = copier->ir;
  const lang_node count = copy_node(copier, loop->count);
  if (copier->unrolls && ir_is_constant(ir, count) && !ir_has_break(loop) && !loop->is_downward &&
      ir_is_unrolled(ir, (double)ir_number(ir, count), loop->weight) &&
      !may_be_flattened(ir, ir_number(ir, count), loop)) {
    for (int64_t i = 0; i < ir_number(ir, count); i++) copy_iteration(copier, loop, ir_int(ir, i));
    return;
  }
  /* No iteration of a parallel loop reads what another has written. */
  for (int i = 0; i < loop->write_count && !loop->is_parallel; i++)
    ir_forget(ir, copy_buffer(copier, loop->writes[i]));
  ir_statement *copy = ir_open_loop(ir, count, true);
  copy_traits(copy, loop);
  ir_close_loop(ir, copy_iteration(copier, loop, copy->result));
}

static void copy_access(ir_copier *copier, const ir_statement *access) {
  ir_form *ir = copier->ir;
  const int buffer = copy_buffer(copier, access->buffer);
  const lang_node index = moved_index(copier, access->buffer, copy_node(copier, access->index));
  if (access->kind == IR_LOAD) {
    copier_bind(copier, access->result, ir_load(ir, buffer, index));
    return;
  }
  lang_node value = copy_node(copier, access->value);
  if (copier->predicate != NODE_TRUE)
    value = graph_select(ir->graph, copier->predicate, value,
                         access->kind == IR_STORE ? ir_load(ir, buffer, index) : NODE_ZERO);
  const lang_node old =
      ir->buffers[buffer]->depth == ir->depth ? ir_peek(ir, buffer, index) : NO_NODE;
  if (access->kind == IR_STORE)
    ir_store(ir, buffer, index, value);
  else if (old != NO_NODE)
    ir_store(ir, buffer, index, lang_add(ir->graph, old, value));
  else
    ir_accumulate(ir, buffer, index, value);
}

static void copy_tape(ir_copier *copier, const ir_statement *old) {
  ir_form *ir = copier->ir;
  const lang_node value = copy_node(copier, old->value);
  ir_statement *copy = ir_emit(ir, old->kind);
  copy->number = old->number;
  copy->value = value;
  if (old->kind == IR_PUSH) return;
  copy->result = ir_variable(ir, ir_node(ir, old->result).is_int);
  copier_bind(copier, old->result, copy->result);
}

static void copy_check(ir_copier *copier, const ir_statement *check) {
  const lang_node condition =
      graph_and(copier->ir->graph, copier->predicate, copy_node(copier, check->condition));
  const lang_node culprit = copy_node(copier, check->culprit);
  ir_check(copier->ir, check->number, condition, culprit, copy_node(copier, check->row));
}

static void copy_record(ir_copier *copier, const ir_statement *record) {
  const lang_node condition =
      graph_and(copier->ir->graph, copier->predicate, copy_node(copier, record->condition));
  const lang_node value = copy_node(copier, record->culprit);
  if (condition == NODE_FALSE) return;
  ir_statement *copy = ir_emit(copier->ir, IR_RECORD);
  copy->number = record->number;
  copy->condition = condition;
  copy->culprit = value;
}

void copy_statement(ir_copier *copier, const ir_statement *statement) {
  ir_form *ir = copier->ir;
  ir->where = statement->where;
  switch (statement->kind) {
  case IR_KNOTS: {
    ir_statement *knots = ir_new_statement(ir, IR_KNOTS);
    knots->buffer = copy_buffer(copier, statement->buffer);
    for (int k = 0; k < 3; k++) knots->operands[k] = copy_node(copier, statement->operands[k]);
    ir_append(ir, &ir->scopes[ir->depth].block, knots);
    break;
  }
  case IR_RECORD:
    copy_record(copier, statement);
    break;
  case IR_ALLOCATE: {
    const ir_buffer *old = ir->buffers[statement->buffer];
    const lang_node size = copy_node(copier, statement->size);
    copier_move(copier, statement->buffer,
                ir_allocate(ir, old->is_int, size, statement->fill, old->name), NODE_FALSE);
    break;
  }
  case IR_LOAD:
  case IR_STORE:
  case IR_ACCUMULATE:
    copy_access(copier, statement);
    break;
  case IR_CHECK:
    copy_check(copier, statement);
    break;
  case IR_IF:
    copy_branch(copier, statement);
    break;
  case IR_FOR:
    copy_loop(copier, statement);
    break;
  case IR_PUSH:
  case IR_POP:
    copy_tape(copier, statement);
    break;
  default: /* a loop copies its own break, and the others are made anew */
    break;
  }
}

/* Sets each buffer's `note` to the place in a block of the last statement that writes it. */
static void note_last_writes(ir_form *ir, ir_block block) {
  for (int i = 0; i < block.count; i++) {
    const ir_statement *each = block.items[i];
    if (each->kind == IR_ALLOCATE || ir_is_write(each)) ir->buffers[each->buffer]->note = i;
    for (int k = 0; k < each->write_count; k++) ir->buffers[each->writes[k]]->note = i;
  }
}

typedef struct frozen_list {
  int buffer;
  struct frozen_list *next;
} frozen_list;

/* For each statement of a block, the block's own buffers that it is the last to write. */
static frozen_list **find_frozen(ir_form *ir, ir_block block) {
  frozen_list **after = job_new(ir->job, (size_t)block.count, sizeof(frozen_list *));
  note_last_writes(ir, block);
  IR_EACH(each, block) {
    if (each->kind != IR_ALLOCATE || (ir->depth == 0 && !ir_is_constant(ir, each->size))) continue;
    frozen_list **list = &after[ir->buffers[each->buffer]->note];
    frozen_list *item = job_new(ir->job, 1, sizeof *item);
    *item = (frozen_list){each->buffer, *list};
    *list = item;
  }
  return after;
}

void copy_block(ir_copier *copier, ir_block block) {
  const ir_form *ir = copier->ir;
  const ir_statement *loop = ir->scopes[ir->depth].loop;
  const bool freezes = copier->freezes && (ir->depth == 0 || (loop && loop->is_parallel));
  frozen_list **frozen = freezes ? find_frozen(copier->ir, block) : NULL;
  for (int i = 0; i < block.count; i++) {
    if (!copier->intercept || !copier->intercept(copier, block.items[i]))
      copy_statement(copier, block.items[i]);
    for (const frozen_list *each = frozen ? frozen[i] : NULL; each; each = each->next)
      ir_freeze(copier->ir, copy_buffer(copier, each->buffer));
  }
}

void copy_program(ir_copier *copier) {
  ir_form *ir = copier->ir;
  ir_survey(ir, ir->program);
  ir_begin_again(ir);
  copier_start(copier);
  copy_block(copier, ir->program);
  ir->program = ir_end(ir);
  ir_survey(ir, ir->program);
}
