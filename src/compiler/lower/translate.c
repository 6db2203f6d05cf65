/* The translation's entry point, its function calls and its checks. */
#include "compiler/lower/translate.h"

#include <stdio.h>
#include <string.h>

void translate_descend(translator *to, lang_location where) {
  to->ir->where = where;
  ir_spend(to->ir, 1);
  if (++to->nesting > LANG_MAX_TOTAL_NESTING)
    job_fail(to->job, OFG_ERROR_LIMIT, where,
             "the code and its calls nest deeper than the limit of %d", LANG_MAX_TOTAL_NESTING);
}

/* Checks */

void translate_check(translator *to, failure check, const char *format, ...) {
  ir_form *ir = to->ir;
  if (check.condition == NODE_FALSE || to->is_measuring) return;
  va_list arguments;
  va_start(arguments, format);
  const char *message = job_vprintf(to->job, format, arguments);
  va_end(arguments);
  const expression *call = to->inside.call;
  if (call)
    message = job_printf(to->job, "%s%s: %s", call->symbol ? "operator " : "",
                         call->symbol ? call->symbol : call->name, message);
  if (ir->check_count == STAGE_MOST_CHECKS)
    job_fail(to->job, OFG_ERROR_LIMIT, check.where, "there are more checks than the limit of %d",
             STAGE_MOST_CHECKS);
  const graph_check added = {job_printf(to->job, "%s:%d:%d: %s", check.where.file, check.where.line,
                                        check.where.column, message),
                             check.after, check.is_fatal, check.is_fatal && !check.is_users};
  JOB_APPEND(to->job, graph_check, ir->checks, ir->check_count, added);
  ir_check(ir, ir->check_count - 1, check.condition, check.after ? check.culprit : NO_NODE,
           ir->purpose == IR_FOR_TERM   ? to->row
           : check.element == NODE_ZERO ? NO_NODE
                                        : check.element);
}

ofg_status term_report(const graph_check *check, double culprit, int64_t row) {
  const ofg_status status = check->is_fatal ? OFG_ERROR_MODEL : OFG_REJECT_DOMAIN;
  char place[40] = "";
  if (row) snprintf(place, sizeof place, ", in row %lld", (long long)row);
  if (!check->after) return fail(status, "%s%s", check->before, place);
  return fail(status, "%s%.10g%s%s", check->before, culprit, check->after, place);
}

lang_node translate_arithmetic(translator *to, lang_location where, graph_op op, lang_node left,
                               lang_node right) {
  ir_form *ir = to->ir;
  const lang_node result = ir_binary(ir, op, left, right);
  /* A table's own integers are places in it. */
  if (!ir_node(ir, result).is_int || op < OP_ADD || op > OP_DIVIDE || to->is_in_table_search ||
      to->is_in_linear_table || !ir_may_overflow(ir, op, left, right))
    return result;
  const lang_node exact = ir_binary(ir, op, graph_unary(to->graph, OP_TO_REAL, left), right);
  const lang_node overflows = graph_or(to->graph, ir_with(ir, OP_LESS, exact, INT32_MIN),
                                       ir_binary(ir, OP_LESS, ir_int(ir, INT32_MAX), exact));
  translate_check(
      to,
      (failure){where, overflows, exact,
                ", which overflows an int; write one operand as a real, such as 1.0 * n", true},
      "the result is ");
  return result;
}

/* Calls */

/* A search cannot tell that its knots are out of order, and a scan would cost every call. */
static void note_knots(translator *to, const tensor *knots) {
  if (to->ir->purpose == IR_FOR_TERM || knots->buffer == NO_BUFFER || knots->rank != 1) return;
  ir_statement *note = ir_emit(to->ir, IR_KNOTS);
  note->buffer = knots->buffer;
  memcpy(note->operands, (lang_node[]){knots->offset, knots->strides[0], knots->dims[0]},
         sizeof note->operands);
}

tensor *translate_call(translator *to, const definition *function, tensor **arguments,
                       stan_scope *scope) {
  const lang_function *signature = function->signature;
  if (to->call_depth == LANG_MAX_CALL_DEPTH)
    job_fail(to->job, OFG_ERROR_LIMIT, to->ir->where,
             "calls of %s nest deeper than the limit of %d; recursion must end by sizes or "
             "constants",
             signature->name, LANG_MAX_CALL_DEPTH);
  if (to->is_in_table_search && strcmp(signature->name, "offgrad_guess") == 0 &&
      signature->formal_count == 1 && type_is(arguments[0]->type, LANG_REAL))
    return tensor_scalar(to, graph_unary(to->graph, OP_TO_INT,
                                         graph_unary(to->graph, OP_GUESS, arguments[0]->scalar)));
  tensor **slots = job_new(to->job, (size_t)function->slot_count, sizeof(tensor *));
  for (int i = 0; i < signature->formal_count; i++) {
    const lang_formal *formal = &signature->formals[i];
    slots[i] = tensor_as(to, tensor_settle(to, arguments[i], formal->name), formal->type);
  }
  const translator caller = *to;
  const int first_buffer = to->ir->buffer_count;
  call_frame called = {function, holder_here(to, signature->result), scope};
  to->slots = slots;
  to->frame = &called;
  to->call_depth++;
  to->is_in_linear_table |= strcmp(signature->name, "offgrad_linear") == 0;
  to->is_in_table_search = strcmp(signature->name, "offgrad_knot") == 0;
  if (to->is_in_table_search && signature->formal_count == 2) note_knots(to, slots[1]);
  const exits ends = translate_statement(to, function->body);
  const bool is_void = signature->result.base == LANG_VOID;
  if (!is_void && !always_returns(function->body, false))
    translate_check(
        to, (failure){signature->location, graph_not(to->graph, ends.returns), .is_fatal = true},
        "%s ends without returning a value", signature->name);
  *to = caller;
  ir_spend(to->ir, (to->ir->buffer_count - first_buffer) / 64);
  for (int i = first_buffer; i < to->ir->buffer_count; i++) to->ir->buffers[i]->is_variable = false;
  if (is_void) return NULL;
  return called.only_result ? called.only_result : holder_take(to, &called.result);
}

/* The term */

static tensor *bind_argument(translator *to, const lang_formal *formal, const term_argument *given,
                             int which) {
  ir_form *ir = to->ir;
  const int rank = lang_type_rank(formal->type);
  lang_node dims[LANG_MAX_RANK] = {0};
  for (int axis = 0; axis < rank; axis++) dims[axis] = ir_int(ir, given->dims[axis]);
  const lang_node size = tensor_size(to, tensor_shape(to, formal->type, dims));
  const int made =
      ir_new_buffer(ir, given->is_data ? IR_DATA : IR_PARAMETER, given->is_int, size, formal->name);
  ir_buffer *buffer = ir->buffers[made];
  buffer->argument = which;
  buffer->values = given->values;
  if (given->is_data)
    ir_measure(buffer->values, buffer->is_int, buffer->capacity, &buffer->low, &buffer->high);
  tensor *viewed = tensor_dense(to, formal->type, dims, made);
  if (given->is_row_major) {
    viewed->strides[rank - 2] = dims[rank - 1];
    viewed->strides[rank - 1] = NODE_TRUE;
  }
  return tensor_loaded(to, viewed);
}

static void make_result(translator *to, const tensor *shape) {
  ir_form *ir = to->ir;
  ir->dims = ir_new_buffer(ir, IR_OUTPUT, false, ir_int(ir, shape->rank), "dims");
  for (int axis = 0; axis < shape->rank; axis++)
    ir_store(ir, ir->dims, ir_int(ir, axis), shape->dims[axis]);
  ir->result = ir_new_buffer(ir, IR_OUTPUT, false, tensor_size(to, shape), "result");
}

static void store_result(translator *to, const lang_function *function, tensor *result) {
  if (result->rank > OFG_MAX_RANK)
    job_fail(to->job, OFG_ERROR_LIMIT, function->location,
             "the result of %s has more dimensions than the limit of %d", function->name,
             OFG_MAX_RANK);
  make_result(to, result);
  tensor_copy(to, tensor_dense(to, type_promoted(result->type), result->dims, to->ir->result),
              result);
}

void translate_term(ir_form *ir, const term_request *request) {
  const lang_function *function = request->function;
  const bool is_target = adds_to_target(function->name);
  if (is_target && ir->purpose != IR_FOR_TERM)
    refuse_construct(ir->job, function->location, "an _lp function, outside a term,");
  if (!is_target && function->result.base == LANG_VOID && ir->purpose == IR_FOR_TERM)
    job_fail(ir->job, OFG_ERROR_MODEL, function->location,
             "%s returns no value, and its name does not end in _lp, so it is no term",
             function->name);
  bool has_tuple = type_is_tuple(function->result);
  for (int i = 0; i < function->formal_count; i++)
    has_tuple |= type_is_tuple(function->formals[i].type);
  if (has_tuple)
    refuse_construct(ir->job, function->location,
                     "a tuple that goes to or from the outermost function");
  const definition *definitions = typecheck_reachable(ir->job, request->program, function);
  translator to = {ir,
                   ir->job,
                   ir->graph,
                   .row = NO_NODE,
                   .definitions = definitions,
                   .program = request->program,
                   .request = request,
                   .gps = job_new(ir->job, 1, sizeof(gp_notes)),
                   .recursions = job_new(ir->job, (size_t)request->program->function_count, 1)};
  ir_begin(ir);
  to.target = ir_allocate(ir, false, NODE_TRUE, NODE_ZERO, "target");
  tensor **arguments = job_new(ir->job, (size_t)function->formal_count, sizeof(tensor *));
  for (int i = 0; i < function->formal_count; i++)
    arguments[i] = bind_argument(&to, &function->formals[i], &request->arguments[i], i);
  if (request->gathered) {
    const lang_node size = ir_int(ir, request->gathered->gathered_size);
    make_result(&to, tensor_shape(&to, type_of(LANG_VECTOR), &size));
  }
  const definition *outermost = &definitions[program_index(request->program, function)];
  tensor *result =
      translate_call(&to, outermost, arguments, scope_of_term(ir->job, request, outermost));
  if (is_target) result = tensor_scalar(&to, ir_load(ir, to.target, NODE_FALSE));
  if (!result)
    result = tensor_allocate(&to, type_of(LANG_VECTOR), (lang_node[]){NODE_FALSE}, NO_NODE, "none");
  ir->where = function->location;
  if (!request->gathered) store_result(&to, function, result);
  ir->program = ir_end(ir);
  ir->where = function->location;
}
