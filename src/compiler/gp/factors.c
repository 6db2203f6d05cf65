/* Leaves large Cholesky factors to a GP's plan.
 *
 * At first a factor is only promised: it has a buffer, which nothing writes. A product with it or a
 * normal density then becomes a site that factors the matrix itself. If the survey finds that
 * anything else reads the buffer, the function is translated again, with a site for the factor. If
 * nothing uses it, a density still finds out whether it exists, since Stan would reject. */
#include <math.h>
#include <string.h>

#include "compiler/gp/covariance.h"

enum { MOST_PRECOMPUTED = 128 }; /* points, where the matrix is data */

struct factorisation {
  int number;
  covariance matrix;
  const tensor *given;
  uint32_t version; /* of its buffer */
  bool is_from_lower;
  tensor *factor;
  ir_place place;
  const factorisation *earlier;
};

static bool is_here(const translator *to, ir_place place) {
  return place.depth == to->ir->depth && ir_is_open(to->ir, place);
}

typedef struct runs {
  double least;
  double most;
} runs;

/* How often the innermost block runs, for each time that an open one does. */
static runs count_runs(ir_form *ir, ir_place outer) {
  runs count = {1, 1};
  for (int depth = outer.depth + 1; depth <= ir->depth; depth++) {
    const ir_statement *loop = ir->scopes[depth].loop;
    count.least *= loop && ir_facts_of(ir, loop->count)->low > 0;
    count.most *= loop ? ir_facts_of(ir, loop->count)->high : 1;
  }
  return count;
}

tensor *tensor_allocate_opaque(translator *to, lang_type type, const lang_node *dims,
                               const char *name) {
  tensor *made = tensor_allocate(to, type, dims, NO_NODE, name);
  to->ir->buffers[made->buffer]->is_opaque = true;
  return made;
}

static tensor *call_solver(translator *to, solver_kind kind, const factorisation *of,
                           tensor *columns, const tensor *shape) {
  const covariance *matrix = &of->matrix;
  const expression *call = to->inside.call;
  const solver_description solver = {kind, call->symbol ? "cholesky_decompose" : call->name,
                                     matrix->function, matrix->source,
                                     .shares_matrix = !is_here(to, of->place)};
  tensor **inputs = job_new(to->job, (size_t)matrix->input_count, sizeof(tensor *));
  memcpy(inputs, matrix->inputs, (size_t)matrix->input_count * sizeof(tensor *));
  inputs[GP_INPUT_COLUMNS] = columns;
  if (to->request->dump && !to->request->gathered)
    text_printf(to->request->dump, "== line %d %s %s\n%s", call->location.line,
                kind == SOLVER_GP_FACTOR ? "forms the factor of" : "has a GP with",
                matrix->source     ? "a generated kernel"
                : matrix->function ? job_printf(to->job, "the kernel %s", matrix->function)
                                   : "a matrix",
                matrix->source ? matrix->source : "");
  return translate_solver(to, &solver, call->location, inputs, matrix->input_count, shape);
}

tensor *factor_use(translator *to, solver_kind kind, const factorisation *of, tensor *columns,
                   const tensor *shape) {
  to->ir->promised[of->number].is_checked |= count_runs(to->ir, of->place).least > 0;
  return call_solver(to, kind, of, columns, shape);
}

lang_node factor_log_density(translator *to, const factorisation *of, tensor *residuals) {
  const tensor *scalar = tensor_shape(to, type_of(LANG_REAL), NULL);
  const lang_node density = factor_use(to, SOLVER_GP_MARGINAL, of, residuals, scalar)->scalar;
  /* With its arrays on the device, a plan rejects by giving negative infinity. */
  const lang_node is_rejected =
      graph_not(to->graph, ir_binary(to->ir, OP_LESS, lang_real(to->graph, -INFINITY), density));
  translate_check(to, (failure){to->inside.call->location, is_rejected},
                  "the covariance matrix is not positive definite");
  return density;
}

/* Factors */

static bool is_data(ir_form *ir, const matrix_entries *entries) {
  const uint32_t stamp = ir_new_stamp(ir);
  node_list all = {0};
  ir_collect(ir, entries->lower, stamp, &all);
  ir_collect(ir, entries->diagonal, stamp, &all);
  for (int i = 0; i < all.count; i++) {
    const graph_node node = ir_node(ir, all.nodes[i]);
    if (node.op == OP_READ ? ir->buffers[node.array]->role != IR_DATA
                           : node.op == OP_VARIABLE && !node.is_int)
      return false;
  }
  return true;
}

/* As Stan's cholesky_decompose does, this gives the whole gradient to the lower triangle. */
static tensor *from_lower(translator *to, const tensor *matrix) {
  tensor *made = tensor_allocate(to, matrix->type, matrix->dims, NO_NODE, "from_lower");
  lang_graph *graph = to->graph;
  const sweep each = sweep_begin(to, matrix);
  const lang_node own = tensor_at(to, matrix, each.at);
  const lang_node across = tensor_at(to, matrix, (lang_node[]){each.at[1], each.at[0]});
  const lang_node upper =
      ir_add(to->ir, graph_unary(graph, OP_DETACH, own),
             ir_binary(to->ir, OP_SUBTRACT, across, graph_unary(graph, OP_DETACH, across)));
  ir_store(to->ir, made->buffer, tensor_place(to, made, each.at),
           graph_select(graph, ir_binary(to->ir, OP_LESS, each.at[0], each.at[1]), upper, own));
  sweep_end(to, &each);
  return made;
}

/* Returns false if the term is to factor it. A plan for a matrix has just one group. */
static bool describe(translator *to, tensor *matrix, bool is_from_lower, covariance *found) {
  ir_form *ir = to->ir;
  const bool is_in_loop = ir->scopes[ir->depth].loop_count > 0;
  trace *known = trace_statements(to, matrix->dims[0]);
  matrix_entries entries;
  const bool has_entries = trace_entries(known, matrix, &entries);
  const bool is_precomputed = has_entries && is_data(ir, &entries) &&
                              ir_facts_of(ir, matrix->dims[0])->high <= MOST_PRECOMPUTED;
  const bool has_kernel = has_entries && !is_precomputed &&
                          covariance_describe(to, known, &entries, matrix->dims[0], found);
  trace_free(known);
  if (has_kernel || is_precomputed || is_in_loop) return has_kernel;
  *found = (covariance){.inputs = job_new(to->job, GP_INPUT_NOISE, sizeof(tensor *)),
                        .input_count = GP_INPUT_NOISE};
  found->inputs[GP_INPUT_POINTS] =
      is_from_lower ? from_lower(to, matrix) : tensor_duplicate(to, matrix, "covariance");
  return true;
}

static tensor *earlier_factor(const translator *to, const tensor *matrix, bool is_from_lower) {
  for (const factorisation *each = to->gps->latest; each; each = each->earlier) {
    const tensor *given = each->given;
    if (is_here(to, each->place) && given->buffer == matrix->buffer &&
        each->version == to->ir->buffers[given->buffer]->version &&
        given->offset == matrix->offset && given->dims[0] == matrix->dims[0] &&
        given->strides[0] == matrix->strides[0] && given->strides[1] == matrix->strides[1] &&
        (each->matrix.function || each->is_from_lower == is_from_lower))
      return each->factor;
  }
  return NULL;
}

static bool may_be_large(const translator *to, const tensor *matrix) {
  return ir_facts_of(to->ir, matrix->dims[0])->high >= GP_LEAST_POINTS;
}

static void settle(translator *to, tensor **matrix) {
  if ((*matrix)->buffer == NO_BUFFER) *matrix = tensor_duplicate(to, *matrix, "matrix");
}

tensor *factor_matrix(translator *to, tensor **arguments, bool is_from_lower) {
  ir_form *ir = to->ir;
  if (!may_be_large(to, arguments[0])) return NULL;
  settle(to, arguments);
  tensor *matrix = arguments[0];
  tensor_check_equal(to, ir->where, matrix->dims[1], matrix->dims[0], matrix, matrix,
                     " is not square, and so" DOES_NOT_GO);
  tensor *earlier = earlier_factor(to, matrix, is_from_lower);
  if (earlier) return earlier;
  if (ir->factor_count == SOLVER_MOST_SITES)
    job_fail(to->job, OFG_ERROR_LIMIT, ir->where, "there are more factors than the limit of %d",
             SOLVER_MOST_SITES);
  factorisation made = {ir->factor_count++,
                        .given = matrix,
                        .version = ir->buffers[matrix->buffer]->version,
                        .is_from_lower = is_from_lower,
                        .place = ir_here(ir),
                        .earlier = to->gps->latest};
  const bool is_needed = to->request->factors.needed >> made.number & 1;
  if ((is_needed && ir->scopes[ir->depth].loop_count > 0) ||
      !describe(to, matrix, is_from_lower, &made.matrix))
    return NULL;
  const lang_node dims[] = {matrix->dims[0], matrix->dims[0]};
  made.factor = tensor_allocate_opaque(to, matrix->type, dims, "factor");
  if (is_needed)
    tensor_copy(
        to, made.factor,
        call_solver(to, SOLVER_GP_FACTOR, &made, tensor_scalar(to, NODE_ZERO), made.factor));
  else
    ir->promised[made.number] = (ir_promise){made.factor->buffer};
  if (!is_needed && to->request->factors.unused >> made.number & 1) {
    const lang_node column[] = {dims[0], NODE_TRUE};
    factor_log_density(
        to, &made, tensor_allocate(to, (lang_type){LANG_VECTOR, 1}, column, NODE_ZERO, "zeros"));
  }
  to->gps->latest = memcpy(job_new(to->job, 1, sizeof made), &made, sizeof made);
  return made.factor;
}

/* Finding one again */

/* What multiplies `part` in a product or a quotient, or NO_NODE. */
static lang_node cofactor(ir_form *ir, lang_node product, lang_node part, int depth) {
  const graph_node node = ir_node(ir, product);
  if (product == part) return NODE_ONE;
  const int choices = depth == 4 ? 0 : node.op == OP_MULTIPLY ? 2 : node.op == OP_DIVIDE;
  for (int k = 0; k < choices; k++) {
    const lang_node rest = cofactor(ir, node.operands[k], part, depth + 1);
    if (rest != NO_NODE) return ir_binary(ir, node.op, rest, node.operands[1 - k]);
  }
  return NO_NODE;
}

/* The node by which each row of a matrix is a multiple of the factor's, or NO_NODE. */
static lang_node scale_of(trace *known, const matrix_entries *matrix, const tensor *factor) {
  const position_space *space = trace_space(known);
  matrix_entries own;
  if (!trace_entries(known, factor, &own)) return NO_NODE;
  const lang_node scale = cofactor(space->ir, matrix->diagonal, own.diagonal, 0);
  const bool fits = scale != NO_NODE && cofactor(space->ir, matrix->lower, own.lower, 0) == scale &&
                    cofactor(space->ir, matrix->upper, own.upper, 0) ==
                        at_positions(space, scale, space->column, space->column);
  return fits ? scale : NO_NODE;
}

static tensor *compute_scales(translator *to, const trace *known, lang_node scale, lang_node size) {
  if (scale == NODE_ONE) return NULL;
  tensor *scales = tensor_allocate(to, type_of(LANG_VECTOR), &size, NO_NODE, "scales");
  const sweep each = sweep_begin(to, scales);
  ir_store(to->ir, scales->buffer, each.at[0], trace_compute(known, scale, each.at[0]));
  sweep_end(to, &each);
  return scales;
}

/* A loop must not factor one matrix again and again. Its iterations may be columns instead. */
static bool can_use(const translator *to, const factorisation *of, bool may_share) {
  ir_form *ir = to->ir;
  return is_here(to, of->place) ||
         (may_share && to->request->factors.fallback == FACTORS_AS_FOUND && of->matrix.function &&
          ir_is_open(ir, of->place) && ir->scopes[of->place.depth].loop_count == 0 &&
          count_runs(ir, of->place).most <= FACTOR_MOST_COLUMNS);
}

scaled_factor factor_find(translator *to, tensor **matrix, bool may_share) {
  bool has_candidate = false;
  for (const factorisation *each = to->gps->latest; each; each = each->earlier) {
    if (each->factor == *matrix && can_use(to, each, may_share)) return (scaled_factor){each};
    has_candidate |= can_use(to, each, may_share);
  }
  scaled_factor found = {0};
  const lang_node *dims = (*matrix)->dims;
  if (!has_candidate || !may_be_large(to, *matrix) ||
      ir_binary(to->ir, OP_EQUAL, dims[0], dims[1]) == NODE_FALSE)
    return found;
  settle(to, matrix);
  trace *known = trace_statements(to, dims[0]);
  matrix_entries entries;
  const bool has_entries = trace_is_size(known, dims[1]) && trace_entries(known, *matrix, &entries);
  for (const factorisation *each = to->gps->latest; has_entries && each; each = each->earlier) {
    if (!can_use(to, each, may_share) || !trace_is_size(known, each->factor->dims[0])) continue;
    const lang_node scale = scale_of(known, &entries, each->factor);
    if (scale == NO_NODE) continue;
    found = (scaled_factor){each, compute_scales(to, known, scale, dims[0])};
    break;
  }
  trace_free(known);
  return found;
}
