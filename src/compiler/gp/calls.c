/* The built-in functions that take a factor to a GP's plan, or that tell it of a kernel. */
#include <string.h>

#include "compiler/gp/covariance.h"

enum { MOST_DIMENSIONS = 64 }; /* of a kernel that is named */

/* A site takes columns as an array of their rows, so that groups lie end to end. */
static tensor *new_columns(translator *to, const tensor *matrix, lang_node count) {
  return tensor_allocate(to, (lang_type){LANG_VECTOR, 1}, (lang_node[]){matrix->dims[0], count},
                         NO_NODE, "columns");
}

static bool are_few(const translator *to, lang_node columns) {
  return ir_is_constant(to->ir, columns) && ir_number(to->ir, columns) > 0 &&
         ir_number(to->ir, columns) <= FACTOR_MOST_COLUMNS;
}

static tensor *multiply(translator *to, const expression *call, tensor **arguments) {
  const tensor *z = arguments[1];
  if (!type_is(arguments[0]->type, LANG_MATRIX) || !are_few(to, tensor_columns(z))) return NULL;
  const scaled_factor found = factor_find(to, arguments, z->rank == 1);
  if (!found.of) return NULL;
  const tensor *matrix = arguments[0];
  tensor_check_equal(to, call->location, z->dims[0], matrix->dims[1], matrix, z, DOES_NOT_GO);
  tensor *columns = new_columns(to, matrix, tensor_columns(z));
  sweep each = sweep_begin(to, columns);
  ir_store(to->ir, columns->buffer, tensor_place(to, columns, each.at), tensor_at(to, z, each.at));
  sweep_end(to, &each);
  const tensor *f = factor_use(to, SOLVER_GP_LATENT, found.of, columns, columns);
  tensor *product = tensor_allocate_opaque(to, call->type, columns->dims, "latent");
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
      are_few(to, count) ? factor_find(to, &arguments[2], array->rank == 1 && is_summed(to))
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
  const lang_node density = factor_log_density(to, found.of, residuals);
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
  const scaled_factor found = factor_find(to, arguments, true);
  if (!found.of) return NULL;
  if (found.scales) check_scales(to, found.scales);
  translate_check(to,
                  (failure){to->ir->where, ir_with(to->ir, OP_EQUAL, arguments[0]->dims[0], 0),
                            .is_fatal = true},
                  "the container is empty");
  return arguments[0];
}

static tensor *is_factor(translator *to, tensor **arguments) {
  const scaled_factor found = factor_find(to, arguments, false);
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
    return factor_matrix(to, arguments, call->name[0] == 'c');
  if (strcmp(call->name, "multi_normal__") == 0) return multi_normal(to, arguments);
  if (strcmp(call->name, "offgrad_is_cholesky_factor") == 0) return is_factor(to, arguments);
  if (strcmp(call->name, "checked_factor__") == 0) return checked_factor(to, arguments);
  return to->inside.call->builtin && strncmp(to->inside.call->name, "gp_", 3) == 0 &&
                 call->type.base == LANG_REAL && strstr(call->name, "_kernel")
             ? note_kernel(to, call, arguments)
             : NULL;
}
