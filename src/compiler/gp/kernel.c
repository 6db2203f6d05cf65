/* Turns a matrix's entries into a kernel: the names of built-in ones, or else Stan source. */
#include <math.h>
#include <string.h>

#include "compiler/emit/numbers.h"
#include "compiler/gp/covariance.h"

/* Within the limits of a GP's plan. */
enum { MOST_LINES = 1000, MOST_SCALARS = 256, MOST_ARGUMENTS = 24, MOST_LOOKED_UP = 32 };

typedef struct node_note {
  int positions;
  bool is_data;
  const char *name; /* in the source */
} node_note;

typedef struct kernel_writer {
  translator *to;
  const trace *known;
  const position_space *space;
  node_note *notes; /* by node */
  bool has_failed;
  node_list coordinates; /* of the row's point */
  /* Vectors of scalars that are the same for all entries. A source has parameters, and then data.
   */
  node_list vectors[MOST_ARGUMENTS];
  int vector_count;
  node_list tables; /* buffers, which follow those */
  const char *lines[MOST_LINES];
  int line_count;
} kernel_writer;

static const char *give_up(kernel_writer *out) {
  out->has_failed = true;
  return "";
}

/* Counts from 1. */
static int place_in(kernel_writer *out, node_list *list, lang_node node) {
  for (int i = 0; i < list->count; i++)
    if (list->nodes[i] == node) return i + 1;
  JOB_APPEND(out->to->job, lang_node, list->nodes, list->count, node);
  return list->count;
}

/* An integer counts as data here, and the survey makes sure. */
static void take_notes(kernel_writer *out, lang_node root) {
  ir_form *ir = out->to->ir;
  node_list order = {0};
  ir_collect(ir, root, ir_new_stamp(ir), &order);
  out->notes = ir_hold(ir, ir->graph->node_count, sizeof *out->notes);
  for (const lang_node *id = order.nodes; id < order.nodes + order.count; id++) {
    const graph_node node = ir_node(ir, *id);
    node_note *note = &out->notes[*id];
    note->positions = (*id == out->space->row) * ON_ROW + (*id == out->space->column) * ON_COLUMN;
    note->is_data = node.is_int || (node.op == OP_READ ? ir->buffers[node.array]->role == IR_DATA
                                                       : node.op != OP_VARIABLE);
    for (int k = 0; k < 3 && node.operands[k] != NO_NODE; k++) {
      note->positions |= out->notes[node.operands[k]].positions;
      note->is_data &= out->notes[node.operands[k]].is_data;
    }
  }
}

static bool is_finite_data(const ir_buffer *buffer) {
  return buffer->role == IR_DATA && isfinite(buffer->low) && isfinite(buffer->high);
}

static bool is_coordinate(const kernel_writer *out, lang_node id) {
  const ir_form *ir = out->to->ir;
  const graph_node node = ir_node(ir, id);
  const node_note note = out->notes[id];
  return note.is_data && (note.positions == ON_ROW || note.positions == ON_COLUMN) &&
         (node.is_int || (node.op == OP_READ && is_finite_data(ir->buffers[node.array])));
}

static lang_node on_row(const kernel_writer *out, lang_node node) {
  return at_positions(out->space, node, out->space->row, out->space->row);
}

/* Built-in kernels */

/* Each must take the same two points. */
static const char *name_builtin(kernel_writer *out, const kernel_value *kernel) {
  const bool is_first = out->vector_count == 0;
  const lang_node *arguments = kernel->arguments.nodes;
  const int dimensions = kernel->dimensions;
  if (out->vector_count == MOST_ARGUMENTS || (!is_first && dimensions != out->coordinates.count))
    return give_up(out);
  for (int k = 0; k < dimensions; k++) {
    const lang_node a = arguments[k];
    const lang_node b = arguments[dimensions + k];
    const graph_node read = ir_node(out->to->ir, a);
    if (is_first)
      JOB_APPEND(out->to->job, lang_node, out->coordinates.nodes, out->coordinates.count,
                 on_row(out, a));
    if (!out->notes[a].positions ||
        !is_coordinate(out, read.op == OP_TO_REAL ? read.operands[0] : a) ||
        positions_in(out->space, a) != positions_in(out->space, arguments[0]) ||
        b != at_positions(out->space, a, out->space->column, out->space->row) ||
        on_row(out, a) != out->coordinates.nodes[k])
      return give_up(out);
  }
  const node_list theta = {kernel->arguments.nodes + 2 * (ptrdiff_t)dimensions,
                           kernel->arguments.count - 2 * dimensions};
  for (int k = 0; k < theta.count; k++)
    if (positions_in(out->space, theta.nodes[k])) return give_up(out);
  out->vectors[out->vector_count++] = theta;
  return kernel->name;
}

static const char *name_tree(kernel_writer *out, lang_node id, int depth) {
  const kernel_value *kernel = trace_kernel(out->known, id);
  const graph_node node = ir_node(out->to->ir, id);
  if (out->has_failed || depth == MOST_ARGUMENTS) return give_up(out);
  if (kernel) return name_builtin(out, kernel);
  if (node.op != OP_ADD && node.op != OP_MULTIPLY) return give_up(out);
  const char *left = name_tree(out, node.operands[0], depth + 1);
  return job_printf(out->to->job, depth ? "(%s %s %s)" : "%s %s %s", left, ir_op_name(node.op),
                    name_tree(out, node.operands[1], depth + 1));
}

/* Source. All its values are reals. */

static const char *spell(kernel_writer *out, lang_node id, int depth);

static const char *spell_constant(kernel_writer *out, double number) {
  if (isnan(number)) return "not_a_number()";
  if (isinf(number)) return number > 0 ? "positive_infinity()" : "negative_infinity()";
  return job_printf(out->to->job, "(%s)", strchr(spell_real(number).text, ')') + 1);
}

/* A side of a select that is not chosen may have any index. */
static const char *spell_look_up(kernel_writer *out, int which, const char *index) {
  const ir_buffer *buffer = out->to->ir->buffers[which];
  if (buffer->capacity <= 0 ||
      (buffer->role == IR_DATA ? !is_finite_data(buffer) : buffer->capacity > MOST_LOOKED_UP))
    return give_up(out);
  const int table = place_in(out, &out->tables, which);
  return job_printf(out->to->job, "table%d[min(max(to_int(%s), 0), rows(table%d) - 1) + 1]", table,
                    index, table);
}

/* In Stan, with a letter for each operand; or NULL. None may reject, since both sides of a select
 * are computed, and the term has the checks. */
static const char *pattern_of(const graph_node *node) {
  switch (node->op) {
  case OP_SELECT:
    return "A != 0 ? B : C";
  case OP_DIVIDE:
    return node->is_int ? "trunc(A / B)" : "A / B";
  case OP_NEGATE:
    return "-A";
  case OP_NOT:
    return "A == 0";
  case OP_AND:
    return "A * B";
  case OP_OR:
    return "A + B != 0";
  case OP_MODULUS:
    return "fmod(A, B)";
  case OP_TO_INT:
    return "trunc(A)";
  case OP_TO_REAL:
    return "A";
  case OP_ABS:
    return "abs(A)";
  case OP_LOG1P:
    return "A < -1 ? not_a_number() : log1p(A)";
  case OP_ACOSH:
    return "A < 1 ? not_a_number() : acosh(A)";
  case OP_ATANH:
    return "abs(A) > 1 ? not_a_number() : atanh(A)";
  case OP_LGAMMA:
  case OP_LGAMMA_POSITIVE:
    return "lgamma(A)";
  case OP_INV_LOGIT:
    return "inv_logit(A)";
  case OP_LOG1P_EXP:
    return "log1p_exp(A)";
  case OP_LOG1M_EXP:
    return "log1m_exp(A)";
  default:
    return NULL;
  }
}

static const char *spell_operation(kernel_writer *out, const graph_node *node, const char **x) {
  lang_job *job = out->to->job;
  const char *pattern = pattern_of(node);
  const char *spelled = "";
  for (const char *at = pattern; at && *at; at++)
    spelled = *at >= 'A' && *at <= 'C' ? job_printf(job, "%s%s", spelled, x[*at - 'A'])
                                       : job_printf(job, "%s%c", spelled, *at);
  if (pattern) return spelled;
  const char *name = ir_op_name(node->op);
  if (node->op <= OP_AT_MOST) return job_printf(job, "%s %s %s", x[0], name, x[1]);
  if (!builtin_exists(name)) return give_up(out);
  return job_printf(job, "%s(%s%s%s)", name, x[0], x[1] ? ", " : "", x[1] ? x[1] : "");
}

static const char *spell_anew(kernel_writer *out, lang_node id, int depth) {
  lang_job *job = out->to->job;
  const graph_node node = ir_node(out->to->ir, id);
  const node_note note = out->notes[id];
  if (node.op == OP_CONSTANT) return spell_constant(out, node.number);
  if (!note.positions)
    return job_printf(job, "%s[%d]", note.is_data ? "known" : "theta",
                      place_in(out, &out->vectors[note.is_data], id));
  if (is_coordinate(out, id))
    return job_printf(job, "%c[%d]", note.positions == ON_ROW ? 'a' : 'b',
                      place_in(out, &out->coordinates, on_row(out, id)));
  const char *operands[3] = {NULL};
  for (int k = 0; k < (node.op == OP_READ ? 1 : 3) && node.operands[k] != NO_NODE; k++)
    operands[k] = spell(out, node.operands[k], depth + 1);
  if (out->has_failed || out->line_count == MOST_LINES) return give_up(out);
  out->lines[out->line_count] = node.op == OP_READ ? spell_look_up(out, node.array, operands[0])
                                                   : spell_operation(out, &node, operands);
  return job_printf(job, "v%d", out->line_count++);
}

static const char *spell(kernel_writer *out, lang_node id, int depth) {
  if (out->has_failed || depth == MOST_LINES) return give_up(out);
  if (!out->notes[id].name) out->notes[id].name = spell_anew(out, id, depth);
  return out->notes[id].name;
}

static const char *write_source(kernel_writer *out, lang_node kernel) {
  lang_job *job = out->to->job;
  const char *result = spell(out, kernel, 0);
  out->vector_count = 2;
  const char *source = "real kernel(vector a, vector b";
  for (int k = 0; k < 2; k++)
    if (out->vectors[k].count)
      source = job_printf(job, "%s, vector %s", source, k ? "known" : "theta");
  for (int k = 1; k <= out->tables.count; k++)
    source = job_printf(job, "%s, vector table%d", source, k);
  source = job_printf(job, "%s) {\n", source);
  for (int i = 0; i < out->line_count; i++)
    source = job_printf(job, "%s  real v%d = %s;\n", source, i, out->lines[i]);
  return job_printf(job, "%s  return %s;\n}\n", source, result);
}

static bool is_one_formula(const position_space *space, const matrix_entries *entries) {
  ir_form *ir = space->ir;
  const lang_node lower = at_positions(space, entries->lower, space->row, space->column);
  bool is_one = lower == at_positions(space, entries->upper, space->column, space->row);
  if (entries->lower != entries->upper) return is_one;
  const ofg_status status = lang_prove_symmetric(ir->graph, lower, ir_node(ir, space->row).array,
                                                 ir_node(ir, space->column).array, &is_one);
  if (status != OFG_OK) job_quit(ir->job, status);
  return is_one;
}

/* The kernel is 0 for a point with itself, and the noise is the whole diagonal. So the diagonal may
 * have a formula of its own, as may each triangle. The plan checks that those two agree. */
static lang_node off_diagonal(const position_space *space, const matrix_entries *entries) {
  ir_form *ir = space->ir;
  const lang_node row = space->row;
  const lang_node column = space->column;
  const lang_node lower = at_positions(space, entries->lower, row, column);
  const lang_node upper = at_positions(space, entries->upper, column, row);
  const lang_node either =
      is_one_formula(space, entries)
          ? lower
          : graph_select(ir->graph, ir_binary(ir, OP_LESS, column, row), lower, upper);
  return graph_select(ir->graph, ir_binary(ir, OP_EQUAL, row, column), NODE_ZERO, either);
}

/* Inputs */

/* An array of vectors, with one for each of `count` rows; or with NO_NODE, a vector. */
static tensor *compute(const kernel_writer *out, node_list nodes, lang_node count) {
  translator *to = out->to;
  const lang_node width = ir_int(to->ir, nodes.count);
  const lang_node dims[] = {count, width};
  const bool is_array = count != NO_NODE;
  tensor *made = tensor_allocate(to, (lang_type){LANG_VECTOR, is_array}, dims + !is_array, NO_NODE,
                                 "kernel_input");
  const lang_node row = is_array ? ir_open_loop(to->ir, count, false)->result : NODE_FALSE;
  for (int k = 0; k < nodes.count; k++)
    ir_store(to->ir, made->buffer, ir_with(to->ir, OP_ADD, ir_multiply(to->ir, row, width), k),
             trace_compute(out->known, nodes.nodes[k], row));
  if (is_array) ir_close_loop(to->ir, NODE_FALSE);
  return made;
}

static void make_inputs(const kernel_writer *out, lang_node size, lang_node noise,
                        covariance *found) {
  translator *to = out->to;
  found->inputs = job_new(to->job, GP_INPUT_ARGUMENTS + MOST_ARGUMENTS, sizeof(tensor *));
  found->inputs[GP_INPUT_POINTS] = compute(out, out->coordinates, size);
  found->inputs[GP_INPUT_NOISE] =
      compute(out, (node_list){&noise, 1}, positions_in(out->space, noise) ? size : NO_NODE);
  found->input_count = GP_INPUT_ARGUMENTS;
  for (int k = 0; k < out->vector_count; k++)
    if (out->vectors[k].count)
      found->inputs[found->input_count++] = compute(out, out->vectors[k], NO_NODE);
  for (int k = 0; k < out->tables.count; k++) {
    const ir_buffer *buffer = to->ir->buffers[out->tables.nodes[k]];
    tensor *table = tensor_dense(to, type_of(LANG_VECTOR), &buffer->size, out->tables.nodes[k]);
    found->inputs[found->input_count++] =
        buffer->role == IR_LOCAL ? tensor_duplicate(to, table, "table") : table;
  }
}

static bool is_within_limits(const kernel_writer *out) {
  int scalars = out->tables.count * MOST_LOOKED_UP;
  for (int k = 0; k < out->vector_count; k++) scalars += out->vectors[k].count;
  return !out->has_failed && scalars <= MOST_SCALARS && out->coordinates.count > 0 &&
         out->coordinates.count <= MOST_SCALARS;
}

static kernel_writer *new_writer(translator *to, const trace *known, lang_node root) {
  kernel_writer *out = job_new(to->job, 1, sizeof *out);
  *out = (kernel_writer){to, known, trace_space(known)};
  take_notes(out, root);
  return out;
}

static bool describe_builtins(translator *to, const trace *known, const matrix_entries *entries,
                              lang_node size, covariance *found) {
  const position_space *space = trace_space(known);
  if (entries->upper != entries->lower &&
      entries->upper != at_positions(space, entries->lower, space->column, space->row))
    return false;
  kernel_writer *out = new_writer(to, known, entries->lower);
  const char *names = name_tree(out, entries->lower, 0);
  const lang_node noise = ir_increment(to->ir, entries->diagonal, on_row(out, entries->lower));
  ir_release(to->ir, out->notes);
  if (!is_within_limits(out) || noise == NO_NODE || ir_facts_of(to->ir, noise)->low < 0)
    return false;
  *found = (covariance){names};
  make_inputs(out, size, noise, found);
  return true;
}

/* Folds what follows from a distance of 0. A divisor that all points share is taken not to be 0. */
static lang_node fold_no_distance(void *context, lang_node original, lang_node built) {
  const kernel_writer *out = context;
  const ir_form *ir = out->to->ir;
  const graph_node node = ir_node(ir, built), before = ir_node(ir, original);
  const lang_node *of = node.operands;
  if (node.is_int || node.op != before.op) return built;
  if (node.op == OP_SUBTRACT && of[0] == of[1] && is_coordinate(out, before.operands[0]))
    return NODE_ZERO;
  if (node.op == OP_DIVIDE && ir_is_constant(ir, of[0]) && graph_number(ir->graph, of[0]) == 0 &&
      !out->notes[before.operands[1]].positions)
    return NODE_ZERO;
  return built;
}

static lang_node at_no_distance(translator *to, const trace *known, lang_node node) {
  kernel_writer *out = new_writer(to, known, node);
  node = rebuild(&(rebuilder){to->ir, NULL, fold_no_distance, out}, node);
  ir_release(to->ir, out->notes);
  return node;
}

/* A kernel of one coordinate, whose formula also gives the diagonal but for a noise. Left whole, it
 * may have a state-space form. */
static bool describe_series(translator *to, const trace *known, const matrix_entries *entries,
                            lang_node size, covariance *found) {
  const position_space *space = trace_space(known);
  if (!is_one_formula(space, entries)) return false;
  const lang_node kernel = at_positions(space, entries->lower, space->row, space->column);
  const lang_node prior =
      at_no_distance(to, known, at_positions(space, kernel, space->row, space->row));
  const lang_node noise = ir_increment(to->ir, at_no_distance(to, known, entries->diagonal), prior);
  if (noise == NO_NODE || positions_in(space, prior) || ir_facts_of(to->ir, noise)->low < 0)
    return false;
  kernel_writer *out = new_writer(to, known, kernel);
  const char *source = write_source(out, kernel);
  ir_release(to->ir, out->notes);
  if (!is_within_limits(out) || out->coordinates.count > 1) return false;
  *found = (covariance){"kernel", source};
  make_inputs(out, size, noise, found);
  return true;
}

bool covariance_describe(translator *to, const trace *known, const matrix_entries *entries,
                         lang_node size, covariance *found) {
  if (describe_builtins(to, known, entries, size, found) ||
      describe_series(to, known, entries, size, found))
    return true;
  const lang_node kernel = off_diagonal(trace_space(known), entries);
  kernel_writer *out = new_writer(to, known, kernel);
  const char *source = write_source(out, kernel);
  ir_release(to->ir, out->notes);
  if (!is_within_limits(out)) return false;
  *found = (covariance){"kernel", source};
  make_inputs(out, size, entries->diagonal, found);
  return true;
}
