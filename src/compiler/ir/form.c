/* A form's memory, and walks over its nodes and statements. */
#include "compiler/ir/form.h"

#include <math.h>

#include "base/memory.h"

enum { MOST_UNROLLED = 32, MOST_UNROLLED_WEIGHT = 1600 };

void ir_clear(ir_form *ir) {
  lang_graph_free(ir->graph);
  memory_free(ir->facts);
  memory_free(ir->stack);
  for (int i = 0; i < ir->held_count; i++) memory_free(ir->held[i]);
  memory_free(ir->held);
}

void ir_spend(ir_form *ir, int64_t steps) {
  if (ir->graph->status != OFG_OK) job_quit(ir->job, graph_status(ir->graph));
  if ((ir->steps += steps) > LANG_MAX_STEPS)
    job_fail(ir->job, OFG_ERROR_LIMIT, ir->where, "compiling takes more than the limit of %d steps",
             LANG_MAX_STEPS);
}

static void *grown(ir_form *ir, void *items, int *capacity, size_t size) {
  void *larger = memory_resize(items, 2 * (size_t)*capacity + 16, size);
  if (!larger) job_quit(ir->job, OFG_ERROR_MEMORY);
  *capacity = 2 * *capacity + 16;
  return larger;
}

void *ir_hold(ir_form *ir, int64_t count, size_t size) {
  if (ir->held_count == ir->held_capacity)
    ir->held = grown(ir, ir->held, &ir->held_capacity, sizeof *ir->held);
  void *memory = memory_new((size_t)count + 1, size);
  if (!memory) job_quit(ir->job, OFG_ERROR_MEMORY);
  return ir->held[ir->held_count++] = memory;
}

void *ir_give(ir_form *ir, const void *memory) {
  for (int i = ir->held_count - 1; i >= 0; i--) {
    void *found = ir->held[i];
    if (found != memory) continue;
    ir->held[i] = ir->held[--ir->held_count];
    return found;
  }
  return NULL;
}

void ir_release(ir_form *ir, const void *memory) { memory_free(ir_give(ir, memory)); }

/* Nodes */

static void push(ir_form *ir, lang_node id) {
  if (ir->stack_count == ir->stack_capacity)
    ir->stack = grown(ir, ir->stack, &ir->stack_capacity, sizeof *ir->stack);
  ir->stack[ir->stack_count++] = id;
}

/* On the stack, a node whose operands have been pushed is complemented. */
void ir_traverse(ir_form *ir, lang_node root, const ir_visitor *visitor) {
  if (root == NO_NODE || !visitor->is_pending(visitor->context, root)) return;
  const int base = ir->stack_count;
  for (push(ir, root); ir->stack_count > base;) {
    const lang_node id = ir->stack[--ir->stack_count];
    if (id < 0) {
      visitor->visit(visitor->context, ~id);
      ir_spend(ir, 1);
    } else if (visitor->is_pending(visitor->context, id)) {
      push(ir, ~id);
      const graph_node node = ir_node(ir, id);
      for (int k = 2; k >= 0; k--)
        if (node.operands[k] != NO_NODE) push(ir, node.operands[k]);
    }
  }
}

typedef struct collection {
  ir_form *ir;
  uint32_t stamp;
  node_list *list;
} collection;

static bool is_uncollected(void *context, lang_node node) {
  collection *all = context;
  return ir_facts_of(all->ir, node)->visit != all->stamp;
}

static void collect(void *context, lang_node node) {
  collection *all = context;
  ir_facts_of(all->ir, node)->visit = all->stamp;
  JOB_APPEND(all->ir->job, lang_node, all->list->nodes, all->list->count, node);
}

void ir_collect(ir_form *ir, lang_node root, uint32_t stamp, node_list *list) {
  ir_traverse(ir, root, &(ir_visitor){is_uncollected, collect, &(collection){ir, stamp, list}});
}

void ir_pass_origin(const lang_graph *from, lang_node node, lang_graph *to) {
  if (from->nodes[node].op == OP_EQUAL || graph_is_piecewise(from, &from->nodes[node]))
    to->origin = graph_origin_of(from, node);
}

int ir_cost(graph_op op) {
  if (op == OP_CONSTANT || op == OP_VARIABLE || op == OP_TO_REAL || op == OP_DETACH) return 0;
  return op > OP_SQRT ? 8 : op == OP_SQRT || op == OP_DIVIDE ? 3 : 1;
}

/* Statements */

bool ir_may_take_long(ir_form *ir, const ir_statement *each) {
  return (each->kind == IR_FOR || each->kind == IR_ALLOCATE) &&
         (each->is_while || ir_has_break(each) || !ir_facts_of(ir, each->count)->is_data);
}

void ir_for_all(ir_block block, void (*visit)(void *context, ir_statement *), void *context) {
  IR_EACH(each, block) {
    visit(context, each);
    ir_for_all(each->body, visit, context);
    ir_for_all(each->otherwise, visit, context);
  }
}

bool ir_contains(ir_block block, ir_kind kind) {
  IR_EACH(each, block) {
    if (each->kind == kind || ir_contains(each->body, kind) || ir_contains(each->otherwise, kind))
      return true;
  }
  return false;
}

static void visit_nested(ir_statement *statement, ir_nest *nest, ir_nested_visitor *visit,
                         void *context) {
  visit(context, statement, nest);
  const bool is_loop = statement->kind == IR_FOR;
  const bool may_skip = !is_loop || ir_has_break(statement);
  if (is_loop) nest->loops[nest->depth++] = statement;
  nest->branches += may_skip;
  IR_EACH(each, statement->body) visit_nested(each, nest, visit, context);
  IR_EACH(each, statement->otherwise) visit_nested(each, nest, visit, context);
  nest->branches -= may_skip;
  nest->depth -= is_loop;
}

void ir_for_nested(ir_statement *statement, ir_nested_visitor *visit, void *context) {
  ir_nest nest;
  nest.depth = nest.branches = 0;
  visit_nested(statement, &nest, visit, context);
}

bool ir_is_unrolled(const ir_form *ir, double count, double weight) {
  if (ir->purpose == IR_FOR_PASSES && count > LANG_FEW_ELEMENTS) return false;
  return count <= 1 || (count <= MOST_UNROLLED && count * weight <= MOST_UNROLLED_WEIGHT);
}

static void note_write(ir_form *ir, ir_statement *construct, int buffer, uint32_t stamp) {
  if (ir->buffers[buffer]->visit == stamp) return;
  ir->buffers[buffer]->visit = stamp;
  JOB_APPEND(ir->job, int, construct->writes, construct->write_count, buffer);
}

static void gather_writes(ir_form *ir, ir_statement *construct, ir_block block, uint32_t stamp) {
  IR_EACH(each, block) {
    if (each->kind == IR_ALLOCATE) ir->buffers[each->buffer]->visit = stamp;
    if (ir_is_write(each)) note_write(ir, construct, each->buffer, stamp);
    for (int i = 0; i < each->write_count; i++) note_write(ir, construct, each->writes[i], stamp);
  }
}

typedef struct weighing {
  collection seen;
  double weight;
} weighing;

static void weigh(void *context, lang_node node) {
  weighing *scale = context;
  ir_facts_of(scale->seen.ir, node)->visit = scale->seen.stamp;
  scale->weight += ir_cost(ir_node(scale->seen.ir, node).op);
}

static double survey(ir_form *ir, ir_block block, uint32_t stamp) {
  weighing scale = {{ir, stamp}};
  IR_EACH(each, block) {
    scale.weight++;
    for (int k = 0; k < 3; k++)
      ir_traverse(ir, each->operands[k], &(ir_visitor){is_uncollected, weigh, &scale});
    if (each->kind != IR_FOR && each->kind != IR_IF) continue;
    each->weight = survey(ir, each->body, stamp) + survey(ir, each->otherwise, stamp);
    double count = each->kind == IR_FOR ? ir_facts_of(ir, each->count)->high : 1;
    scale.weight += each->weight * (ir_is_unrolled(ir, count, each->weight) ? fmax(count, 0) : 1);
    uint32_t written = ir_new_stamp(ir);
    each->writes = NULL;
    each->write_count = 0;
    gather_writes(ir, each, each->body, written);
    gather_writes(ir, each, each->otherwise, written);
  }
  return scale.weight;
}

void ir_survey(ir_form *ir, ir_block block) { survey(ir, block, ir_new_stamp(ir)); }
