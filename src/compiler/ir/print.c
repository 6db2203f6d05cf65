/* Writes the form as text. A node is shown before its first use in each block that needs it. */
#include "compiler/ir/form.h"

const char *ir_op_name(graph_op op) {
#define FUNCTION_NAME(op, function) [op] = #function,
  static const char *const names[] = {[OP_ADD] = "+",
                                      [OP_SUBTRACT] = "-",
                                      [OP_MULTIPLY] = "*",
                                      [OP_DIVIDE] = "/",
                                      [OP_NEGATE] = "-",
                                      [OP_LESS] = "<",
                                      [OP_LESS_EQUAL] = "<=",
                                      [OP_EQUAL] = "==",
                                      [OP_AT_MOST] = "<=",
                                      [OP_NOT] = "!",
                                      [OP_AND] = "&",
                                      [OP_OR] = "|",
                                      [OP_MODULUS] = "%",
                                      [OP_TO_INT] = "int",
                                      [OP_TO_REAL] = "real",
                                      [OP_DETACH] = "detach",
                                      GRAPH_UNARY_FUNCTIONS(FUNCTION_NAME)
                                          GRAPH_BINARY_FUNCTIONS(FUNCTION_NAME)};
#undef FUNCTION_NAME
  return names[op];
}

typedef struct printer {
  ir_form *ir;
  text *out;
  int *names;      /* by node, from 1 */
  int *shown;      /* by node: 1 more than the depth of the block that shows it */
  node_list trail; /* those shown in the open blocks */
  int name_count;
  int depth;
} printer;

static const char *name_of(printer *print, lang_node id) {
  lang_job *job = print->ir->job;
  if (id == NO_NODE) return "none";
  if (ir_is_constant(print->ir, id))
    return job_printf(job, "%g", graph_number(print->ir->graph, id));
  if (!print->names[id]) print->names[id] = ++print->name_count;
  return job_printf(job, "v%d", print->names[id]);
}

static const char *buffer_name(const printer *print, int buffer) {
  const ir_buffer *named = print->ir->buffers[buffer];
  if (named->argument >= 0 || named->role == IR_OUTPUT) return named->name;
  return job_printf(print->ir->job, "%s#%d", named->name, buffer);
}

static void indent(const printer *print) { text_printf(print->out, "%*s", 2 * print->depth, ""); }

static bool is_unshown(void *context, lang_node id) {
  const printer *print = context;
  return !print->shown[id] && ir_node(print->ir, id).operands[0] != NO_NODE;
}

static void show_node(void *context, lang_node id) {
  printer *print = context;
  const graph_node node = ir_node(print->ir, id);
  print->shown[id] = print->depth + 1;
  JOB_APPEND(print->ir->job, lang_node, print->trail.nodes, print->trail.count, id);
  const char *a = name_of(print, node.operands[0]);
  const char *b = node.op == OP_READ ? NULL : name_of(print, node.operands[1]);
  const bool is_unary = node.operands[1] == NO_NODE;
  indent(print);
  text_printf(print->out, "%s = ", name_of(print, id));
  if (node.op == OP_READ)
    text_printf(print->out, "%s[%s]\n", buffer_name(print, node.array), a);
  else if (node.op == OP_SELECT)
    text_printf(print->out, "%s ? %s : %s\n", a, b, name_of(print, node.operands[2]));
  else if (node.op > OP_MODULUS)
    text_printf(print->out, "%s(%s%s%s)\n", ir_op_name(node.op), a, is_unary ? "" : ", ",
                is_unary ? "" : b);
  else if (is_unary)
    text_printf(print->out, "%s%s\n", ir_op_name(node.op), a);
  else
    text_printf(print->out, "%s %s %s\n", a, ir_op_name(node.op), b);
}

static void show_block(printer *print, ir_block block);

static void show_inner(printer *print, ir_block block) {
  print->depth++;
  show_block(print, block);
  print->depth--;
  node_list *trail = &print->trail;
  while (trail->count > 0 && print->shown[trail->nodes[trail->count - 1]] > print->depth + 1)
    print->shown[trail->nodes[--trail->count]] = 0;
}

static void show_head(printer *print, const ir_statement *each) {
  text *out = print->out;
  const char *first = name_of(print, each->operands[0]);
  const char *second = name_of(print, each->operands[1]);
  const char *buffer = each->buffer == NO_BUFFER ? "" : buffer_name(print, each->buffer);
  const char *result = each->kind == IR_FREEZE ? "" : name_of(print, each->result);
  indent(print);
  if (each->kind == IR_ALLOCATE)
    text_printf(out, "allocate %s[%s], fill %s", buffer, first, second);
  if (each->kind == IR_LOAD) text_printf(out, "%s = load %s[%s]", result, buffer, second);
  if (each->kind == IR_STORE) text_printf(out, "%s[%s] = %s", buffer, second, first);
  if (each->kind == IR_ACCUMULATE) text_printf(out, "%s[%s] += %s", buffer, second, first);
  if (each->kind == IR_KNOTS) text_printf(out, "knots in %s", buffer);
  if (each->kind == IR_RECORD)
    text_printf(out, "record %s in list %d if %s", second, each->number, first);
  if (each->kind == IR_FREEZE) text_printf(out, "freeze %s", buffer);
  if (each->kind == IR_CHECK)
    text_printf(out, "fail if %s: %s", first, print->ir->checks[each->number].before);
  if (each->kind == IR_IF) text_printf(out, "if %s", first);
  if (each->kind == IR_FOR)
    text_printf(out, "%sfor %s below %s%s", each->is_parallel ? "parallel " : "", result, first,
                each->is_downward  ? ", downward"
                : each->joins_wave ? ", in the same wave"
                                   : "");
  if (each->kind == IR_BREAK) text_printf(out, "break if %s", first);
  if (each->kind == IR_PUSH) text_printf(out, "push %s", first);
  if (each->kind == IR_POP) text_printf(out, "%s = pop", result);
  text_printf(out, "\n");
}

static void show_block(printer *print, ir_block block) {
  const ir_visitor showing = {is_unshown, show_node, print};
  IR_EACH(each, block) {
    if (each->kind == IR_LET) {
      ir_traverse(print->ir, each->result, &showing);
      continue;
    }
    for (int k = 0; k < (each->kind == IR_CHECK ? 1 : 3); k++)
      ir_traverse(print->ir, each->operands[k], &showing);
    show_head(print, each);
    show_inner(print, each->body);
    if (each->otherwise.count == 0) continue;
    indent(print);
    text_printf(print->out, "else\n");
    show_inner(print, each->otherwise);
  }
}

void ir_print(ir_form *ir, ir_block block, text *out) {
  printer print = {ir, out, ir_hold(ir, ir->graph->node_count, sizeof(int)),
                   ir_hold(ir, ir->graph->node_count, sizeof(int))};
  show_block(&print, block);
  ir_release(ir, print.shown);
  ir_release(ir, print.names);
}
