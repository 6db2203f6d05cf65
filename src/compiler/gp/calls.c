/* Leaves large Cholesky factors, and what is done with them, to a GP's plan.
 *
 * At first a factor is only promised: it has a buffer, which nothing writes. A product with it or a
 * normal density then becomes a site that factors the matrix itself. If the survey finds that
 * anything else reads the buffer, the function is translated again, with a site for the factor. If
 * nothing uses it, a density still finds out whether it exists, since Stan would reject. */
#include <math.h>
#include <string.h>

#include "compiler/gp/covariance.h"

enum {
  MOST_COLUMNS = 4096,    /* more are better as rows of the term */
  MOST_PRECOMPUTED = 128, /* points, where the matrix is data */
  MOST_DIMENSIONS = 64
};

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

static tensor *new_opaque(translator *to, lang_type type, const lang_node *dims, const char *name) {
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

static tensor *use_factor(translator *to, solver_kind kind, const factorisation *of,
                          tensor *columns, const tensor *shape) {
  to->ir->promised[of->number].is_checked |= count_runs(to->ir, of->place).least > 0;
  return call_solver(to, kind, of, columns, shape);
}

/* A site takes columns as an array of their rows, so that groups lie end to end. */
static tensor *new_columns(translator *to, const tensor *matrix, lang_node count) {
  return tensor_allocate(to, (lang_type){LANG_VECTOR, 1}, (lang_node[]){matrix->dims[0], count},
                         NO_NODE, "columns");
}

static lang_node log_density(translator *to, const factorisation *of, tensor *residuals) {
  const tensor *scalar = tensor_shape(to, type_of(LANG_REAL), NULL);
  const lang_node density = use_factor(to, SOLVER_GP_MARGINAL, of, residuals, scalar)->scalar;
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

static tensor *factor(translator *to, tensor **arguments, bool is_from_lower) {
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
  made.factor = new_opaque(to, matrix->type, dims, "factor");
  if (is_needed)
    tensor_copy(
        to, made.factor,
        call_solver(to, SOLVER_GP_FACTOR, &made, tensor_scalar(to, NODE_ZERO), made.factor));
  else
    ir->promised[made.number] = (ir_promise){made.factor->buffer};
  if (!is_needed && to->request->factors.unused >> made.number & 1) {
    const lang_node column[] = {dims[0], NODE_TRUE};
    log_density(to, &made,
                tensor_allocate(to, (lang_type){LANG_VECTOR, 1}, column, NODE_ZERO, "zeros"));
  }
  to->gps->latest = memcpy(job_new(to->job, 1, sizeof made), &made, sizeof made);
  return made.factor;
}

/* Their uses */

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

/* A matrix as diag(scales) times a factor. The scales are NULL if they are all 1. */
typedef struct scaled_factor {
  const factorisation *of;
  tensor *scales;
} scaled_factor;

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
          count_runs(ir, of->place).most <= MOST_COLUMNS);
}

static scaled_factor find_factor(translator *to, tensor **matrix, bool may_share) {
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

static bool are_few(const translator *to, lang_node columns) {
  return ir_is_constant(to->ir, columns) && ir_number(to->ir, columns) > 0 &&
         ir_number(to->ir, columns) <= MOST_COLUMNS;
}

static tensor *multiply(translator *to, const expression *call, tensor **arguments) {
  const tensor *z = arguments[1];
  if (!type_is(arguments[0]->type, LANG_MATRIX) || !are_few(to, tensor_columns(z))) return NULL;
  const scaled_factor found = find_factor(to, arguments, z->rank == 1);
  if (!found.of) return NULL;
  const tensor *matrix = arguments[0];
  tensor_check_equal(to, call->location, z->dims[0], matrix->dims[1], matrix, z, DOES_NOT_GO);
  tensor *columns = new_columns(to, matrix, tensor_columns(z));
  sweep each = sweep_begin(to, columns);
  ir_store(to->ir, columns->buffer, tensor_place(to, columns, each.at), tensor_at(to, z, each.at));
  sweep_end(to, &each);
  const tensor *f = use_factor(to, SOLVER_GP_LATENT, found.of, columns, columns);
  tensor *product = new_opaque(to, call->type, columns->dims, "latent");
  each = sweep_begin(to, columns);
  const lang_node scale = found.scales ? tensor_at(to, found.scales, each.at) : NODE_ONE;
  ir_store(to->ir, product->buffer, tensor_place(to, product, each.at),
           ir_multiply(to->ir, tensor_at(to, f, each.at), scale));
  sweep_end(to, &each);
  return product;
}

static lang_node sum_logarithms(translator *to, const tensor *scales) {
  ir_form *ir = to->ir;
  const int total = ir_allocate(ir, false, NODE_TRUE, NODE_ZERO, "logarithms");
  const sweep each = sweep_begin(to, scales);
  ir_accumulate(ir, total, NODE_FALSE,
                graph_unary(to->graph, OP_LOG, tensor_at(to, scales, each.at)));
  sweep_end(to, &each);
  return ir_load(ir, total, NODE_FALSE);
}

static bool is_summed(const translator *to) { return to->inside.call == to->gps->summed; }

/* The arguments are y and mu, each a vector or an array of them, and the factor. */
static tensor *multi_normal(translator *to, tensor **arguments) {
  ir_form *ir = to->ir;
  const lang_location where = to->inside.call->location;
  const tensor *array = arguments[arguments[0]->rank == 1];
  const lang_node count = array->rank == 1 ? NODE_TRUE : array->dims[0];
  const scaled_factor found =
      are_few(to, count) ? find_factor(to, &arguments[2], array->rank == 1 && is_summed(to))
                         : (scaled_factor){0};
  if (!found.of) return NULL;
  const tensor *matrix = arguments[2];
  for (int k = 0; k < 2; k++) {
    const tensor *given = arguments[k];
    tensor_check_equal(to, where, given->dims[given->rank - 1], matrix->dims[0], given, matrix,
                       DOES_NOT_GO);
    if (given->rank == 2) tensor_check_alike(to, where, given, array, DOES_NOT_GO);
  }
  const lang_node scaling = found.scales ? sum_logarithms(to, found.scales) : NODE_ZERO;
  tensor *residuals = new_columns(to, matrix, count);
  const sweep each = sweep_begin(to, residuals);
  const lang_node at[] = {each.at[1], each.at[0]};
  const lang_node y = tensor_at(to, arguments[0], at + (arguments[0]->rank == 1));
  const lang_node mu = tensor_at(to, arguments[1], at + (arguments[1]->rank == 1));
  const lang_node scale = found.scales ? tensor_at(to, found.scales, each.at) : NODE_ONE;
  ir_store(ir, residuals->buffer, tensor_place(to, residuals, each.at),
           ir_binary(ir, OP_DIVIDE, ir_binary(ir, OP_SUBTRACT, y, mu), scale));
  sweep_end(to, &each);
  const lang_node density = log_density(to, found.of, residuals);
  return tensor_scalar(to,
                       lang_subtract(to->graph, density, lang_multiply(to->graph, scaling, count)));
}

static void check_scales(translator *to, const tensor *scales) {
  const sweep each = sweep_begin(to, scales);
  const lang_node is_positive =
      ir_binary(to->ir, OP_LESS, NODE_ZERO, tensor_at(to, scales, each.at));
  translate_check(to, (failure){to->ir->where, graph_not(to->graph, is_positive)},
                  "a diagonal element is not positive");
  sweep_end(to, &each);
}

/* Of a factor, only the scales need a check. */
static tensor *checked_factor(translator *to, tensor **arguments) {
  const scaled_factor found = find_factor(to, arguments, true);
  if (!found.of) return NULL;
  if (found.scales) check_scales(to, found.scales);
  translate_check(to,
                  (failure){to->ir->where, ir_with(to->ir, OP_EQUAL, arguments[0]->dims[0], 0),
                            .is_fatal = true},
                  "the container is empty");
  return arguments[0];
}

static tensor *is_factor(translator *to, tensor **arguments) {
  const scaled_factor found = find_factor(to, arguments, false);
  return found.of && !found.scales
             ? tensor_scalar(to, ir_binary(to->ir, OP_LESS, NODE_FALSE, arguments[0]->dims[0]))
             : NULL;
}

/* Built-in kernels */

static tensor *note_kernel(translator *to, const expression *call, tensor **arguments) {
  kernel_value made = {.name =
                           job_copy(to->job, call->name, strlen(call->name) - strlen("_kernel"))};
  for (int i = 0; i < call->operand_count; i++) {
    const lang_node size = arguments[i]->dims[0];
    if (!ir_is_constant(to->ir, size) || ir_number(to->ir, size) > MOST_DIMENSIONS) return NULL;
    for (int k = 0; k < ir_number(to->ir, size); k++)
      JOB_APPEND(to->job, lang_node, made.arguments.nodes, made.arguments.count,
                 tensor_at(to, arguments[i], (lang_node[]){ir_int(to->ir, k)}));
  }
  if (arguments[0]->dims[0] != arguments[1]->dims[0]) return NULL;
  made.dimensions = (int)ir_number(to->ir, arguments[0]->dims[0]);
  tensor *value = translate_call(to, call->definition, arguments, NULL);
  made.value = value->scalar;
  JOB_APPEND(to->job, kernel_value, to->gps->kernels, to->gps->kernel_count, made);
  return value;
}

tensor *translate_for_gp(translator *to, const expression *call, tensor **arguments) {
  if (to->ir->purpose != IR_FOR_TERM || to->request->factors.fallback == FACTORS_INLINE)
    return NULL;
  if (call->builtin)
    return call->builtin->whole == WHOLE_MULTIPLY ? multiply(to, call, arguments) : NULL;
  if (!call->definition->is_built_in) return NULL;
  if (word_is_in(call->name, "cholesky_decompose factor_symmetric__"))
    return factor(to, arguments, call->name[0] == 'c');
  if (strcmp(call->name, "multi_normal__") == 0) return multi_normal(to, arguments);
  if (strcmp(call->name, "offgrad_is_cholesky_factor") == 0) return is_factor(to, arguments);
  if (strcmp(call->name, "checked_factor__") == 0) return checked_factor(to, arguments);
  return to->inside.call->builtin && strncmp(to->inside.call->name, "gp_", 3) == 0 &&
                 call->type.base == LANG_REAL && strstr(call->name, "_kernel")
             ? note_kernel(to, call, arguments)
             : NULL;
}
