/* Moves what every iteration of a loop would repeat before the loop, such as the factor of a
 * covariance that all rows share. Nodes need none of this, since they have no place yet.
 *
 * A statement of the body varies, and is marked, if it uses a node or a buffer that varies. */
#include "compiler/passes/passes.h"

enum { MOST_ROUNDS = 16 };

typedef struct hoister {
  ir_form *ir;
  uint32_t *nodes; /* each of these has the loop's stamp if it varies */
  uint32_t *buffers;
  uint32_t loop;
  uint32_t round; /* nodes have it once judged, and buffers once a statement that varies has read */
  bool varies;    /* the statement in hand */
  bool has_changed;
} hoister;

static bool is_unjudged(void *context, lang_node node) {
  const hoister *hoist = context;
  return ir_facts_of(hoist->ir, node)->visit != hoist->round;
}

static void judge_node(void *context, lang_node id) {
  const hoister *hoist = context;
  const graph_node node = ir_node(hoist->ir, id);
  ir_facts_of(hoist->ir, id)->visit = hoist->round;
  for (int k = 0; k < 3 && node.operands[k] != NO_NODE; k++)
    if (hoist->nodes[node.operands[k]] == hoist->loop) hoist->nodes[id] = hoist->loop;
}

static bool node_varies(hoister *hoist, lang_node node) {
  ir_traverse(hoist->ir, node, &(ir_visitor){is_unjudged, judge_node, hoist});
  return node != NO_NODE && hoist->nodes[node] == hoist->loop;
}

/* A reject before it may be there to prevent an error, or a loop without end. */
static bool must_stay(ir_form *ir, const ir_statement *each) {
  if (each->kind == IR_CHECK) return ir->checks[each->number].is_fatal;
  if (each->kind == IR_ALLOCATE) return !ir_is_constant(ir, each->size);
  return each->kind == IR_BREAK || each->kind == IR_KNOTS || each->kind == IR_RECORD ||
         ir_may_take_long(ir, each);
}

static void judge_statement(void *context, ir_statement *each) {
  hoister *hoist = context;
  if (hoist->varies) return;
  hoist->varies = must_stay(hoist->ir, each);
  /* The third operand of a check is only the row for its message. */
  for (int k = 0; k < 2; k++) hoist->varies |= node_varies(hoist, each->operands[k]);
  if (each->buffer == NO_BUFFER) return;
  hoist->varies |= hoist->buffers[each->buffer] == hoist->loop ||
                   (ir_is_write(each) && hoist->ir->buffers[each->buffer]->visit == hoist->round);
}

static void spread(void *context, ir_statement *each) {
  hoister *hoist = context;
  if (each->buffer == NO_BUFFER) return;
  hoist->ir->buffers[each->buffer]->visit = hoist->round;
  if (each->kind == IR_LOAD || hoist->buffers[each->buffer] == hoist->loop) return;
  hoist->buffers[each->buffer] = hoist->loop;
  hoist->has_changed = true;
}

/* Returns whether an inner loop is among what does not vary. */
static bool mark_varying(hoister *hoist, const ir_statement *loop) {
  hoist->nodes[loop->result] = hoist->loop = ir_new_stamp(hoist->ir);
  for (int i = 0; i < loop->write_count; i++) hoist->buffers[loop->writes[i]] = hoist->loop;
  for (int round = 0; round < MOST_ROUNDS; round++) {
    bool has_loop = false;
    hoist->round = ir_new_stamp(hoist->ir);
    hoist->has_changed = false;
    ir_spend(hoist->ir, (int64_t)loop->weight / 64);
    IR_EACH(each, loop->body) {
      const ir_block alone = {(ir_statement **)each_at, 1};
      hoist->varies = false;
      ir_for_all(alone, judge_statement, hoist);
      each->is_marked = hoist->varies;
      has_loop |= !hoist->varies && each->kind == IR_FOR;
      if (hoist->varies && each->result != NO_NODE) hoist->nodes[each->result] = hoist->loop;
      if (hoist->varies) ir_for_all(alone, spread, hoist);
    }
    if (!has_loop || !hoist->has_changed) return has_loop;
  }
  return false;
}

static void drop_row(void *context, ir_statement *each) {
  if (each->kind == IR_CHECK && node_varies(context, each->row)) each->row = NO_NODE;
}

/* Returns whether anything has moved. */
static bool hoist_within(hoister *hoist, ir_block *block) {
  ir_form *ir = hoist->ir;
  ir_block all = {0};
  bool has_moved = false;
  IR_EACH(outer, *block) {
    has_moved |= hoist_within(hoist, &outer->body);
    has_moved |= hoist_within(hoist, &outer->otherwise);
    if (outer->kind == IR_FOR && ir_facts_of(ir, outer->count)->low > 0) {
      const bool moves = mark_varying(hoist, outer);
      ir_block kept = {0};
      IR_EACH(each, outer->body) {
        const bool stays = each->is_marked || !moves;
        each->is_marked = false;
        if (!stays) ir_for_all((ir_block){(ir_statement **)each_at, 1}, drop_row, hoist);
        ir_append(ir, stays ? &kept : &all, each);
      }
      outer->body = kept;
      has_moved |= moves;
    }
    ir_append(ir, &all, outer);
  }
  *block = all;
  return has_moved;
}

void pass_hoist(ir_form *ir, const term_request *request) {
  hoister hoist = {ir, ir_hold(ir, ir->graph->node_count, sizeof(uint32_t)),
                   ir_hold(ir, ir->buffer_count, sizeof(uint32_t))};
  const bool has_moved = hoist_within(&hoist, &ir->program);
  ir_release(ir, hoist.buffers);
  ir_release(ir, hoist.nodes);
  if (has_moved) pass_simplify(ir, request);
}
