/* Translates loops. They stay loops, unless a recursion inside needs to know their index. */
#include <math.h>
#include <string.h>

#include "compiler/lower/translate.h"

enum { MOST_BISECTIONS = 31 }; /* of a table's rows */

/* Recursions */

static bool statements_recurse(translator *to, const statement *first);

static bool recurses(translator *to, const expression *node) {
  if (!node) return false;
  ir_spend(to->ir, 1);
  for (int i = 0; i < node->operand_count; i++)
    if (recurses(to, node->operands[i])) return true;
  if (!node->definition || node->definition->is_built_in) return false;
  signed char *known = &to->recursions[program_index(to->program, node->definition->signature)];
  if (*known == 0) {
    translate_descend(to, node->location);
    *known = 1; /* so it is, if the search comes back here */
    *known = statements_recurse(to, node->definition->body) ? 1 : -1;
    to->nesting--;
  }
  return *known > 0;
}

static bool statements_recurse(translator *to, const statement *first) {
  bool found = false;
  for (const statement *each = first; each && !found; each = each->next) {
    translate_descend(to, each->location);
    for (int i = 0; i < each->item_count; i++) found |= recurses(to, each->items[i]);
    found = found || recurses(to, each->target) || recurses(to, each->value) ||
            recurses(to, each->condition) || recurses(to, each->last) ||
            statements_recurse(to, each->body) || statements_recurse(to, each->otherwise);
    to->nesting--;
  }
  return found;
}

typedef struct iterations {
  const statement *loop;
  lang_node first;
  int64_t done;
  int64_t count;
} iterations;

static exits unroll(translator *to, const void *context) {
  iterations rest = *(const iterations *)context;
  exits ends = {NODE_FALSE, NODE_FALSE, NODE_FALSE};
  while (rest.done < rest.count && ends.breaks == NODE_FALSE) {
    to->slots[rest.loop->slot] =
        tensor_scalar(to, ir_with(to->ir, OP_ADD, rest.first, rest.done++));
    ends = translate_statement(to, rest.loop->body);
  }
  lang_node returns = ends.returns;
  if (rest.done < rest.count)
    returns =
        graph_or(to->graph, returns, translate_unless(to, ends.breaks, unroll, &rest).returns);
  return (exits){returns, returns, returns};
}

/* Bounds */

static bool mentions(const expression *node, int slot) {
  if (!node) return false;
  for (int i = 0; i < node->operand_count; i++)
    if (mentions(node->operands[i], slot)) return true;
  return node->kind == EXPRESSION_VARIABLE && node->slot == slot;
}

/* Whether a target is a variable that the expression mentions, or a part of one. */
static bool assigns(const expression *target, const expression *read) {
  const expression *root = target_root(target);
  for (int i = 0; i < root->operand_count; i++)
    if (assigns(root->operands[i], read)) return true;
  return root->kind == EXPRESSION_VARIABLE && mentions(read, root->slot);
}

/* Stan reads a loop's bound before each iteration. No assignment changes a size. */
static bool changes_bound(const statement *first, const expression *bound) {
  if (bound->kind == EXPRESSION_CALL && bound->builtin &&
      word_is_in(bound->name, "size rows cols num_elements") &&
      bound->operands[0]->kind == EXPRESSION_VARIABLE)
    return false;
  for (const statement *each = first; each; each = each->next) {
    if ((each->target && assigns(each->target, bound)) || changes_bound(each->body, bound) ||
        changes_bound(each->otherwise, bound))
      return true;
  }
  return false;
}

static bool is_target(const translator *to, const loop_source *source, const expression *target,
                      int buffer) {
  const expression *root = target_root(target);
  for (int i = 0; i < root->operand_count; i++)
    if (is_target(to, source, root->operands[i], buffer)) return true;
  return root->kind == EXPRESSION_VARIABLE && root->slot < source->loop->slot &&
         tensor_reads(to, source->slots[root->slot], buffer);
}

static bool may_assign(const translator *to, const loop_source *source, const statement *first,
                       int buffer) {
  for (const statement *each = first; each; each = each->next)
    if ((each->target && is_target(to, source, each->target, buffer)) ||
        may_assign(to, source, each->body, buffer) ||
        may_assign(to, source, each->otherwise, buffer))
      return true;
  return false;
}

bool loop_may_assign(const translator *to, const ir_statement *loop, int buffer) {
  return !loop->source || may_assign(to, loop->source, loop->source->loop->body, buffer);
}

static lang_node count_between(translator *to, lang_node first, lang_node last) {
  ir_form *ir = to->ir;
  if (first == NODE_TRUE) return last;
  const lang_node count = ir_with(ir, OP_ADD, ir_binary(ir, OP_SUBTRACT, last, first), 1);
  if (ir_is_constant(ir, count) && !ir_is_constant(ir, first)) return count;
  if (!ir_may_overflow(ir, OP_SUBTRACT, last, first)) return count;
  return graph_select(to->graph, ir_binary(ir, OP_LESS, last, first), NODE_FALSE, count);
}

typedef struct loop_test {
  const statement *loop;
  lang_node index;
} loop_test;

/* Gives the test's failure as a break. */
static exits test(translator *to, const void *context) {
  const loop_test *next = context;
  const statement *loop = next->loop;
  const lang_node goes_on =
      loop->condition
          ? ir_truth(to->ir, translate_scalar(to, loop->condition))
          : ir_binary(to->ir, OP_LESS_EQUAL, next->index, translate_scalar(to, loop->last));
  const lang_node ends = graph_not(to->graph, goes_on);
  return (exits){ends, ends, NODE_FALSE};
}

/* Loops */

/* A loop of the user's is. So are the solves of multi_normal and its kin, which invert in Stan. */
static bool is_taped(const translator *to) {
  const expression *call = to->inside.call;
  return !call || (call->name && strncmp(call->name, "multi_", strlen("multi_")) == 0 &&
                   strcmp(to->frame->function->signature->name, "mdivide_left_tri_low") == 0);
}

static exits translate_body(translator *to, const statement *node, lang_node first, lang_node last,
                            lang_node count, int limit) {
  ir_form *ir = to->ir;
  const lang_node outer_row = to->row;
  ir->where = node->location;
  ir_statement *loop = ir_open_loop(ir, count, false);
  loop->is_while = limit > 0;
  loop->is_taped = is_taped(to);
  loop->number = to->is_in_table_search ? MOST_BISECTIONS : 0;
  const lang_node index = ir_add(ir, first, loop->result);
  const loop_source source = {node, to->slots, first, last};
  loop->source = memcpy(job_new(to->job, 1, sizeof source), &source, sizeof source);
  /* Sums of bounds would let a triangle's inner index pass the last. */
  if (last != NO_NODE && ir->purpose == IR_FOR_TERM) {
    const double most = ir_facts_of(ir, last)->high;
    ir_facts *bounds = ir_facts_of(ir, index);
    bounds->high = fmax(bounds->low, fmin(bounds->high, most));
  }
  if (outer_row == NO_NODE) to->row = index;
  if (loop->is_while && ir->purpose == IR_FOR_TERM)
    translate_check(to, (failure){node->location, ir_with(ir, OP_EQUAL, loop->result, limit)},
                    "the loop has passed the limit of %d iterations", limit);
  if (!node->condition) to->slots[node->slot] = tensor_scalar(to, index);
  const exits ends = translate_statement(to, node->body);
  lang_node stop = ends.breaks;
  if (loop->is_while)
    stop = graph_or(
        to->graph, stop,
        translate_unless(to, stop, test, &(loop_test){node, ir_with(ir, OP_ADD, index, 1)}).breaks);
  lang_node returns = NODE_FALSE;
  int flag = NO_BUFFER;
  if (ends.returns != NODE_FALSE) {
    flag = ir_allocate_at(ir, ir->depth - 1, true, NODE_TRUE, NODE_FALSE, "returned")->buffer;
    ir_store(ir, flag, NODE_FALSE, ends.returns);
  }
  ir_close_loop(ir, stop);
  to->row = outer_row;
  if (flag != NO_BUFFER) returns = ir_truth(ir, ir_load(ir, flag, NODE_FALSE));
  return (exits){returns, returns, returns};
}

exits translate_loop(translator *to, const statement *loop) {
  ir_form *ir = to->ir;
  const lang_node first = loop->condition ? NODE_TRUE : translate_scalar(to, loop->value);
  if (loop->condition || changes_bound(loop->body, loop->last)) {
    const int limit = to->row == NO_NODE ? LANG_MAX_OUTER_ITERATIONS : LANG_MAX_ITERATIONS;
    const lang_node count = graph_select(to->graph, test(to, &(loop_test){loop, first}).breaks,
                                         NODE_FALSE, ir_int(ir, limit + 1));
    return count == NODE_FALSE ? (exits){NODE_FALSE, NODE_FALSE, NODE_FALSE}
                               : translate_body(to, loop, first, NO_NODE, count, limit);
  }
  const lang_node last = translate_scalar(to, loop->last);
  const lang_node count = count_between(to, first, last);
  if (ir_is_constant(ir, count) &&
      (ir_number(ir, count) <= 1 ||
       (ir_number(ir, count) <= LANG_MOST_LISTED && statements_recurse(to, loop->body))))
    return unroll(to, &(iterations){loop, first, 0, ir_number(ir, count)});
  return translate_body(to, loop, first, last, count, 0);
}
