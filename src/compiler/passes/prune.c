/* Drops what no output or check needs. A statement is marked, and a node or a buffer has the pass's
 * stamp, once it is found to be needed. */
#include "compiler/passes/passes.h"

typedef struct pruner {
  ir_form *ir;
  uint32_t stamp;
  bool *is_popped; /* by the number of a push */
  bool has_changed;
} pruner;

static bool is_unneeded(void *context, lang_node node) {
  const pruner *prune = context;
  return ir_facts_of(prune->ir, node)->visit != prune->stamp;
}

static void need_node(void *context, lang_node id) {
  const pruner *prune = context;
  const graph_node node = ir_node(prune->ir, id);
  ir_facts_of(prune->ir, id)->visit = prune->stamp;
  if (node.op == OP_READ) prune->ir->buffers[node.array]->visit = prune->stamp;
}

static void need(pruner *prune, ir_statement *statement) {
  if (statement->is_marked) return;
  statement->is_marked = prune->has_changed = true;
  for (int k = 0; k < 3; k++)
    ir_traverse(prune->ir, statement->operands[k], &(ir_visitor){is_unneeded, need_node, prune});
  if (statement->kind == IR_LOAD || statement->kind == IR_KNOTS)
    prune->ir->buffers[statement->buffer]->visit = prune->stamp;
  if (statement->kind == IR_POP) prune->is_popped[statement->number] = true;
  if (ir_has_break(statement)) need(prune, statement->body.items[statement->body.count - 1]);
}

static bool mark_block(pruner *prune, ir_block block);

static bool is_needed(pruner *prune, const ir_statement *statement) {
  switch (statement->kind) {
  case IR_ALLOCATE:
  case IR_STORE:
  case IR_ACCUMULATE: {
    const ir_buffer *buffer = prune->ir->buffers[statement->buffer];
    return buffer->role == IR_OUTPUT || buffer->visit == prune->stamp;
  }
  case IR_LOAD:
  case IR_FREEZE:
  case IR_POP:
    return !is_unneeded(prune, statement->result);
  case IR_PUSH:
    return prune->is_popped[statement->number];
  case IR_IF:
  case IR_FOR: {
    const bool has_otherwise = mark_block(prune, statement->otherwise);
    return mark_block(prune, statement->body) || has_otherwise;
  }
  default:
    return statement->kind == IR_CHECK || statement->kind == IR_KNOTS ||
           statement->kind == IR_RECORD;
  }
}

static bool mark_block(pruner *prune, ir_block block) {
  bool has_needed = false;
  ir_spend(prune->ir, block.count / 4);
  for (int i = block.count - 1; i >= 0; i--) {
    if (is_needed(prune, block.items[i])) need(prune, block.items[i]);
    has_needed |= block.items[i]->is_marked;
  }
  return has_needed;
}

static void sweep_block(ir_block *block) {
  int kept = 0;
  for (int i = 0; i < block->count; i++) {
    ir_statement *each = block->items[i];
    if (!each->is_marked) continue;
    each->is_marked = false;
    sweep_block(&each->body);
    sweep_block(&each->otherwise);
    block->items[kept++] = each;
  }
  block->count = kept;
}

void ir_prune(ir_form *ir) {
  pruner prune = {ir, ir_new_stamp(ir), job_new(ir->job, (size_t)ir->tape_count + 1, sizeof(bool)),
                  true};
  while (prune.has_changed) {
    prune.has_changed = false;
    mark_block(&prune, ir->program);
  }
  sweep_block(&ir->program);
  ir_survey(ir, ir->program);
}
