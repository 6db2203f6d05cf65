/* Finds the loops whose rows are independent. Where indices come from data, it looks at the data.
 */
#include "compiler/passes/passes.h"

/* A branch around a loop of more rows than this moves inside it. */
enum { MOST_BRANCHED_ROWS = 32 };

typedef struct inspection {
  ir_form *ir;
  const ir_nest *outer;
  const ir_statement *loop;
  int buffer;
  int64_t size;
  bool only_adds;
  bool has_one_index;
  lang_node index;
  int32_t *owners; /* by element: its iteration, from 1 */
  bool is_shared;
} inspection;

static bool is_access(const ir_statement *statement, int buffer) {
  return statement->buffer == buffer && (statement->kind == IR_LOAD || ir_is_write(statement));
}

static void inspect(void *context, ir_statement *statement) {
  inspection *found = context;
  if (!is_access(statement, found->buffer)) return;
  found->only_adds &= statement->kind == IR_ACCUMULATE;
  found->has_one_index &= found->index == NO_NODE || found->index == statement->index;
  found->index = statement->index;
}

static bool claim(void *context, int64_t row, double index) {
  (void)row;
  const inspection *found = context;
  if (index < 0 || index >= (double)found->size) return true;
  const int32_t own = (int32_t)found->ir->facts[found->loop->result].value + 1;
  int32_t *owner = &found->owners[(int64_t)index];
  if (*owner == 0) *owner = own;
  return *owner == own;
}

static void claim_all(void *context, ir_statement *statement, const ir_nest *inner) {
  inspection *found = context;
  if (!is_access(statement, found->buffer) || found->is_shared) return;
  ir_nest nest = *found->outer;
  for (int k = 0; k < inner->depth; k++) nest.loops[nest.depth++] = inner->loops[k];
  found->is_shared =
      !ir_enumerate(found->ir, &nest, found->outer->depth + 1, statement->index, claim, found);
}

/* Whether an index is a multiple of the loop's own, plus what the loop does not change. */
static bool is_strided(ir_form *ir, const ir_statement *loop, lang_node index) {
  const graph_node node = ir_node(ir, index);
  const int depth = ir_facts_of(ir, loop->result)->depth;
  for (int k = 0; k < 2 && node.op >= OP_ADD && node.op <= OP_MULTIPLY; k++) {
    const lang_node other = node.operands[1 - k];
    const bool is_fixed = node.op == OP_MULTIPLY
                              ? ir_is_constant(ir, other) && ir_number(ir, other) != 0
                              : ir_facts_of(ir, other)->depth < depth;
    if (is_fixed) return is_strided(ir, loop, node.operands[k]);
  }
  return index == loop->result;
}

static sharing find_sharing(inspection found) {
  ir_form *ir = found.ir;
  ir_spend(ir, (int64_t)found.loop->weight / 16);
  found.only_adds = found.has_one_index = true;
  found.index = NO_NODE;
  ir_for_all(found.loop->body, inspect, &found);
  if (found.index == NO_NODE || (found.has_one_index && is_strided(ir, found.loop, found.index)))
    return SHARING_OWN;
  if (found.only_adds && found.size < ir_number(ir, found.loop->count)) return SHARING_SUMMED;
  found.owners = ir_hold(ir, found.size, sizeof *found.owners);
  ir_for_nested((ir_statement *)found.loop, claim_all, &found);
  ir_release(ir, found.owners);
  return !found.is_shared ? SHARING_OWN : found.only_adds ? SHARING_SUMMED : SHARING_CARRIED;
}

sharing loop_sharing(ir_form *ir, ir_statement *loop, int buffer) {
  const int64_t size = ir->buffers[buffer]->capacity;
  return size == IR_UNKNOWN_SIZE
             ? SHARING_CARRIED
             : find_sharing((inspection){ir, &(ir_nest){.depth = 0}, loop, buffer, size});
}

bool loop_owns_within(ir_form *ir, const ir_nest *outer, const ir_statement *loop, int buffer,
                      int64_t size) {
  return find_sharing((inspection){ir, outer, loop, buffer, size}) == SHARING_OWN;
}

static bool has_rows(const ir_form *ir, const ir_statement *loop, int least) {
  return loop->kind == IR_FOR && ir_is_constant(ir, loop->count) &&
         ir_number(ir, loop->count) >= least && !ir_has_break(loop) && !loop->is_while;
}

bool loop_is_parallel(ir_form *ir, ir_statement *loop) {
  if (!has_rows(ir, loop, 2)) return false;
  for (int i = 0; i < loop->write_count; i++)
    if (loop_sharing(ir, loop, loop->writes[i]) == SHARING_CARRIED) return false;
  return true;
}

/* Branches */

static bool holds_rows(const ir_form *ir, ir_block block) {
  IR_EACH(each, block) {
    if (has_rows(ir, each, MOST_BRANCHED_ROWS + 1)) return true;
    if (each->kind == IR_IF && (holds_rows(ir, each->body) || holds_rows(ir, each->otherwise)))
      return true;
  }
  return false;
}

static ir_block guarded(ir_form *ir, lang_node condition, ir_block body) {
  if (condition == NODE_TRUE) return body;
  ir_open(ir);
  ir_branch(ir, condition, body, (ir_block){0});
  return ir_close(ir);
}

/* Appends a block's statements to the program, each under the condition. */
static void distribute(ir_form *ir, ir_block block, lang_node condition) {
  lang_graph *graph = ir->graph;
  for (int i = 0; i < block.count; i++) {
    ir_statement *each = block.items[i];
    ir_block alone = {0};
    ir_append(ir, &alone, each);
    if (each->kind == IR_IF && holds_rows(ir, alone)) {
      distribute(ir, each->body, graph_and(graph, condition, each->condition));
      distribute(ir, each->otherwise,
                 graph_and(graph, condition, graph_not(graph, each->condition)));
      continue;
    }
    if (each->kind == IR_ALLOCATE && !ir_is_constant(ir, each->size))
      each->size = graph_select(graph, condition, each->size, NODE_FALSE);
    if (each->kind == IR_ALLOCATE && each->fill == NO_NODE && condition != NODE_TRUE)
      each->fill = ir->buffers[each->buffer]->is_int ? NODE_FALSE : NODE_ZERO;
    if (has_rows(ir, each, 2))
      each->body = guarded(ir, condition, each->body);
    else if (each->kind != IR_ALLOCATE)
      alone = guarded(ir, condition, alone);
    IR_EACH(placed, alone) ir_append(ir, &ir->scopes[0].block, placed);
  }
}

void pass_parallelise(ir_form *ir, const term_request *request) {
  ir_begin(ir);
  distribute(ir, ir->program, NODE_TRUE);
  ir->program = ir_end(ir);
  pass_simplify(ir, request);
  ir_block program = {0};
  IR_EACH(each, ir->program) {
    each->is_parallel = loop_is_parallel(ir, each);
    if (!each->is_parallel && has_rows(ir, each, 2))
      privatise_scratch(ir, each, &program);
    else
      ir_append(ir, &program, each);
  }
  if (program.count == ir->program.count) return;
  ir->program = program;
  pass_simplify(ir, request);
  IR_EACH(each, ir->program) each->is_parallel = loop_is_parallel(ir, each);
}
