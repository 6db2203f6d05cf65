/* Moves what every iteration of a loop would repeat before the loop, such as the factor of a
 * covariance that all rows share. Nodes need none of this, since they have no place yet.
 *
 * A statement varies if it uses a node or a buffer that varies. One that does not is marked, and
 * moves, if the data shows that the loop reaches it at least once. */
#include "compiler/passes/passes.h"

enum { MOST_ROUNDS = 16, MOST_DEPTH = 6 };

typedef struct hoister {
  ir_form *ir;
  uint32_t *nodes; /* each of these has the loop's stamp if it varies */
  uint32_t *buffers;
  uint32_t loop;
  uint32_t round;  /* buffers have it once a statement that varies has read them */
  uint32_t judged; /* of nodes; it is renewed when more variables may come to vary */
  bool varies;     /* the statement in hand */
  bool has_changed;
  bool has_loop; /* among what is marked */
  ir_nest nest;
} hoister;

static bool is_unjudged(void *context, lang_node node) {
  const hoister *hoist = context;
  return ir_facts_of(hoist->ir, node)->visit != hoist->judged && hoist->nodes[node] != hoist->loop;
}

static void judge_node(void *context, lang_node id) {
  const hoister *hoist = context;
  const graph_node node = ir_node(hoist->ir, id);
  ir_facts_of(hoist->ir, id)->visit = hoist->judged;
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

static void let_vary(hoister *hoist, int buffer) {
  hoist->has_changed |= hoist->buffers[buffer] != hoist->loop;
  hoist->buffers[buffer] = hoist->loop;
}

static void spread(void *context, ir_statement *each) {
  hoister *hoist = context;
  if (each->buffer == NO_BUFFER) return;
  hoist->ir->buffers[each->buffer]->visit = hoist->round;
  if (each->kind != IR_LOAD) let_vary(hoist, each->buffer);
}

static bool find_truth(void *is_found, int64_t row, double holds) {
  (void)row;
  return !(*(bool *)is_found = holds != 0);
}

static bool is_reached(hoister *hoist, lang_node condition) {
  bool is_found = false;
  ir_enumerate(hoist->ir, &hoist->nest, hoist->nest.depth, condition, find_truth, &is_found);
  return is_found;
}

static void mark_block(hoister *hoist, ir_block block, lang_node condition, int depth);

/* A loop or a branch that varies itself. */
static void mark_inside(hoister *hoist, ir_statement *construct, lang_node condition, int depth) {
  lang_graph *graph = hoist->ir->graph;
  for (int i = 0; i < construct->write_count; i++) let_vary(hoist, construct->writes[i]);
  if (construct->kind == IR_IF) {
    const lang_node own = construct->condition;
    mark_block(hoist, construct->body, graph_and(graph, condition, own), depth);
    mark_block(hoist, construct->otherwise, graph_and(graph, condition, graph_not(graph, own)),
               depth);
    return;
  }
  hoist->nodes[construct->result] = hoist->loop;
  hoist->nest.loops[hoist->nest.depth++] = construct;
  mark_block(hoist, construct->body, condition, ir_has_break(construct) ? MOST_DEPTH : depth);
  hoist->nest.depth--;
}

static void mark_block(hoister *hoist, ir_block block, lang_node condition, int depth) {
  if (depth == MOST_DEPTH || !ir_contains(block, IR_FOR) || !is_reached(hoist, condition)) {
    ir_for_all(block, spread, hoist);
    return;
  }
  hoist->judged = ir_new_stamp(hoist->ir);
  IR_EACH(each, block) {
    hoist->varies = false;
    ir_for_all((ir_block){(ir_statement **)each_at, 1}, judge_statement, hoist);
    each->is_marked = !hoist->varies;
    hoist->has_loop |= each->is_marked && each->kind == IR_FOR;
    if (each->is_marked) continue;
    if (each->result != NO_NODE) hoist->nodes[each->result] = hoist->loop;
    if (each->kind == IR_FOR || each->kind == IR_IF)
      mark_inside(hoist, each, condition, depth + 1);
    else
      spread(hoist, each);
  }
}

/* Returns whether the marks are final, and an inner loop has one. */
static bool mark_shared(hoister *hoist, ir_statement *loop) {
  hoist->loop = ir_new_stamp(hoist->ir);
  for (int round = 0; round < MOST_ROUNDS; round++) {
    hoist->round = ir_new_stamp(hoist->ir);
    hoist->has_changed = hoist->has_loop = false;
    ir_spend(hoist->ir, (int64_t)loop->weight / 64);
    mark_inside(hoist, loop, NODE_TRUE, 0);
    if (!hoist->has_loop || !hoist->has_changed) return hoist->has_loop;
  }
  return false;
}

static void drop_row(void *context, ir_statement *each) {
  if (each->kind == IR_CHECK && node_varies(context, each->row)) each->row = NO_NODE;
}

/* Clears the marks. Unless `before` is NULL, the statements that had one go there. */
static void take_marked(hoister *hoist, ir_block *block, ir_block *before) {
  int kept = 0;
  IR_EACH(each, *block) {
    const bool moves = each->is_marked && before;
    each->is_marked = false;
    take_marked(hoist, &each->body, before);
    take_marked(hoist, &each->otherwise, before);
    if (moves) {
      ir_for_all((ir_block){(ir_statement **)each_at, 1}, drop_row, hoist);
      ir_append(hoist->ir, before, each);
    } else {
      block->items[kept++] = each;
    }
  }
  block->count = kept;
}

/* Returns whether anything has moved. */
static bool hoist_within(hoister *hoist, ir_block *block) {
  ir_block all = {0};
  bool has_moved = false;
  IR_EACH(each, *block) {
    has_moved |= hoist_within(hoist, &each->body);
    has_moved |= hoist_within(hoist, &each->otherwise);
    if (each->kind == IR_FOR) {
      const bool moves = mark_shared(hoist, each);
      take_marked(hoist, &each->body, moves ? &all : NULL);
      has_moved |= moves;
    }
    ir_append(hoist->ir, &all, each);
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
