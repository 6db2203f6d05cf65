/* Rewrites the constructs that stand for others. */
#include <string.h>

#include "compiler/front/syntax.h"

/* One slice holds everything, since the compiler shares out the rows itself. */
void rewrite_reduce_sum(lang_job *job, expression *call) {
  if (call->operand_count < 3 || call->operands[0]->kind != EXPRESSION_VARIABLE)
    job_fail(job, OFG_ERROR_MODEL, call->location, "%s takes a function, an array and a grain size",
             call->name);
  expression *sliced = call->operands[1];
  call->name = call->operands[0]->name;
  const char *suffix = strrchr(call->name, '_');
  call->has_bar = suffix && word_is_in(suffix, "_lpdf _lpmf _lupdf _lupmf");
  call->operands[0] = sliced;
  call->operands[1] = expression_int(job, call->location, 1);
  call->operands[2] = expression_new(job, EXPRESSION_CALL, call->location, sliced, NULL, NULL);
  call->operands[2]->name = call->operands[2]->symbol = "size";
}

/* The function leaves the operands, and the controls go before its arguments. */
void rewrite_ode(lang_job *job, expression *call, const ode_signature *solver) {
  if (call->operands[0]->kind != EXPRESSION_VARIABLE)
    job_fail(job, OFG_ERROR_MODEL, call->location, "%s takes a function first", call->name);
  call->ode = solver;
  call->rhs_name = call->operands[0]->name;
  call->operand_count--;
  expression **arguments = ++call->operands + ODE_INPUT_CONTROLS;
  for (int k = 0; solver->is_old && solver->controls[k]; k++) {
    expression *control = arguments[ODE_OLD_ARGUMENTS + k];
    memmove(arguments + k + 1, arguments + k, ODE_OLD_ARGUMENTS * sizeof(expression *));
    arguments[k] = control;
  }
}

bool is_map_rect(const expression *node) {
  return node->kind == EXPRESSION_CALL && !node->definition && word_is_in(node->name, "map_rect");
}

/* The jobs are the rows of a loop. Their results may differ in length, so a first loop finds where
 * each starts. A sum of the results needs none of that. */
program_function *rewrite_map_rect(lang_job *job, expression *call, bool is_summed) {
  if (call->operand_count != 5 || call->operands[0]->kind != EXPRESSION_VARIABLE)
    job_fail(job, OFG_ERROR_MODEL, call->location,
             "map_rect takes a function, a vector, and arrays of vectors, reals and integers");
  const char *result =
      job_printf(job, "%s(phi, theta[j], x_r[j], x_i[j])", call->operands[0]->name);
  const char *body =
      is_summed ? job_printf(job,
                             "real all = 0;"
                             "for (j in 1 : jobs) all += sum_all__(%s);"
                             "return [all]';",
                             result)
                : job_printf(job,
                             "array[jobs + 1] int before = rep_array(0, jobs + 1);"
                             "for (j in 1 : jobs) before[j + 1] = before[j] + result_rows__(%s);"
                             "vector[before[jobs + 1]] all;"
                             "for (j in 1 : jobs) all[before[j] + 1 : before[j + 1]] = %s;"
                             "return all;",
                             result, result);
  const char *source =
      job_printf(job,
                 "vector map_rect(vector phi, array[] vector theta, data array[,] real x_r, "
                 "array[,] int x_i) {"
                 "int jobs = size(theta);"
                 "if (size(x_r) != jobs || size(x_i) != jobs)"
                 "  fatal_error(\"the parameters and the data are for different numbers of jobs\");"
                 "%s }",
                 body);
  call->operands++;
  call->operand_count--;
  program_function *function = job_new(job, 1, sizeof *function);
  *function = program_read_function(&(token_reader){job, lex_formula(job, source, call->location)});
  return function;
}

/* The variate is a0__, the other operands follow, and the bounds are low__ and high__. */
static const char *operand_text(lang_job *job, const expression *call, int which, bool is_indexed) {
  return job_printf(job, "a%d__%s", which,
                    is_indexed && !type_is_scalar(call->operands[which]->type) ? "[i__]" : "");
}

static const char *call_text(lang_job *job, const expression *call, const char *suffix,
                             const char *variate, bool is_indexed) {
  const char *rest = "";
  for (int i = 1; i < call->operand_count; i++)
    rest =
        job_printf(job, "%s%s%s", rest, i > 1 ? ", " : "", operand_text(job, call, i, is_indexed));
  return job_printf(job, "%s_%s(%s | %s)", call->name, suffix, variate, rest);
}

static const char *truncation_text(lang_job *job, const statement *tilde, bool is_discrete) {
  const expression *call = tilde->value;
  const bool has_low = tilde->item_count && tilde->items[0];
  const bool has_high = tilde->item_count && tilde->items[1];
  if (!has_low && !has_high) return "";
  const char *below = is_discrete ? "low__ - 1" : "low__";
  const char *mass = has_high ? call_text(job, call, "lcdf", "high__", true)
                              : call_text(job, call, "lccdf", below, true);
  if (has_low && has_high)
    mass = job_printf(job, "log_diff_exp(%s, %s)", mass, call_text(job, call, "lcdf", below, true));
  const char *variate = operand_text(job, call, 0, true);
  const char *loop = "";
  for (int i = 0; i < call->operand_count; i++)
    if (!type_is_scalar(call->operands[i]->type))
      loop = job_printf(job, "for (i__ in 1 : size(a%d__))", i);
  return job_printf(job, "%s target += %s < %s || %s > %s ? negative_infinity() : -%s;", loop,
                    variate, has_low ? "low__" : "negative_infinity()", variate,
                    has_high ? "high__" : "positive_infinity()", mass);
}

static statement *new_statement(lang_job *job, statement made) {
  return memcpy(job_new(job, 1, sizeof made), &made, sizeof made);
}

static statement *bound_before(lang_job *job, statement *next, const char *name,
                               expression *value) {
  if (!value) return next;
  return new_statement(job, (statement){STATEMENT_BIND, value->location, .next = next, .name = name,
                                        .value = value});
}

void rewrite_tilde(lang_job *job, statement *tilde, bool is_discrete) {
  const expression *call = tilde->value;
  const char *source =
      job_printf(job, "{ target += %s; %s }",
                 call_text(job, call, is_discrete ? "lupmf" : "lupdf", "a0__", false),
                 truncation_text(job, tilde, is_discrete));
  statement *body = parse_body(job, lex_formula(job, source, call->location));
  for (int i = tilde->item_count - 1; i >= 0; i--)
    body = bound_before(job, body, i ? "high__" : "low__", tilde->items[i]);
  for (int i = call->operand_count - 1; i >= 0; i--)
    body = bound_before(job, body, operand_text(job, call, i, false), call->operands[i]);
  *tilde = (statement){STATEMENT_BLOCK, tilde->location, .next = tilde->next, .body = body,
                       .slot = tilde->slot};
}

/* A variable of a for-each loop, with a name that no model can spell. */
static expression *hidden_variable(lang_job *job, const statement *loop, int which) {
  expression *made = expression_new(job, EXPRESSION_VARIABLE, loop->location, NULL, NULL, NULL);
  made->name = job_printf(job, "%d %d", loop->slot, which);
  return made;
}

/* for (counter in 1:measure(container)) body */
static statement *count_through(lang_job *job, const expression *counter, const char *measure,
                                expression *container, statement *body) {
  lang_location where = counter->location;
  expression *last = expression_new(job, EXPRESSION_CALL, where, container, NULL, NULL);
  last->name = last->symbol = measure;
  return new_statement(job, (statement){STATEMENT_LOOP, where, .body = body, .name = counter->name,
                                        .last = last, .value = expression_int(job, where, 1)});
}

/* As stanc does: a variable is read as the loop goes, and any other container is evaluated first. A
 * matrix takes a loop within a loop, so a break ends only its row. */
void rewrite_for_each(lang_job *job, statement *loop) {
  lang_location where = loop->location;
  expression *given = loop->value;
  expression *container =
      given->kind == EXPRESSION_VARIABLE ? given : hidden_variable(job, loop, 0);
  expression *row = hidden_variable(job, loop, 1);
  expression *column = type_is(given->type, LANG_MATRIX) ? hidden_variable(job, loop, 2) : NULL;
  expression *element = expression_new(job, EXPRESSION_INDEX, where, container, row, column);
  statement *body =
      new_statement(job, (statement){STATEMENT_BIND, where, .next = loop->body, .name = loop->name,
                                     .value = element, .is_element = true});
  body = new_statement(job, (statement){STATEMENT_BLOCK, where, .body = body});
  if (column) body = count_through(job, column, "cols", container, body);
  body = count_through(job, row, column ? "rows" : "size", container, body);
  if (container != given)
    body = new_statement(job, (statement){STATEMENT_BIND, where, .next = body,
                                          .name = container->name, .value = given});
  *loop = (statement){STATEMENT_BLOCK, where, .next = loop->next, .body = body, .slot = loop->slot};
}
