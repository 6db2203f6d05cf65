/* Translates a call of a solver; see compiler/solver.h. Before the sites are known, a call records
 * its sizes and inputs, which passes/sites.c reads. Counters find a member's place in each list,
 * and the data decides them, so no loop has to carry one. */
#include <string.h>

#include "compiler/lower/translate.h"

/* Gives a new counter's value, and then advances it. */
static lang_node count_on(translator *to, int64_t first, lang_node step) {
  ir_form *ir = to->ir;
  const int counter = ir_allocate_at(ir, 0, true, NODE_TRUE, NODE_FALSE, "counter")->buffer;
  const lang_node before = ir_load(ir, counter, NODE_FALSE);
  ir_store(ir, counter, NODE_FALSE, ir_add(ir, before, step));
  return ir_with(ir, OP_ADD, before, first);
}

/* The next member's part of a list that starts at `first`. */
static tensor *next_member(translator *to, const tensor *shape, int buffer, int64_t first) {
  tensor *part = tensor_dense(to, shape->type, shape->dims, buffer);
  part->offset = count_on(to, first, tensor_size(to, shape));
  return part;
}

static int solved_buffer(translator *to, int *buffer, int argument, int64_t size) {
  if (*buffer) return *buffer;
  *buffer = ir_new_buffer(to->ir, IR_PARAMETER, false, ir_int(to->ir, size), "solved");
  to->ir->buffers[*buffer]->argument = argument;
  return *buffer;
}

/* The survey */

static void record(translator *to, int list, lang_node value) {
  ir_statement *made = ir_emit(to->ir, IR_RECORD);
  made->number = list;
  made->condition = NODE_TRUE;
  made->culprit = value;
}

static int new_list(translator *to, bool is_int) {
  ir_form *ir = to->ir;
  JOB_APPEND(to->job, ir_list, ir->lists, ir->list_count, ((ir_list){is_int}));
  return ir->list_count - 1;
}

/* Whether every member is given the same part of the data. */
static bool is_invariant(const translator *to, const tensor *input) {
  const ir_form *ir = to->ir;
  bool holds = input->buffer != NO_BUFFER && ir->buffers[input->buffer]->role == IR_DATA &&
               ir_is_constant(ir, input->offset);
  for (int axis = 0; holds && axis < input->rank; axis++)
    holds = ir_is_constant(ir, input->dims[axis]) && ir_is_constant(ir, input->strides[axis]);
  return holds;
}

/* A site has a list of its results' sizes, and for each input one of dimensions and one of
 * elements. */
static void record_call(translator *to, solver_site *site, tensor **inputs, const tensor *result) {
  ir_form *ir = to->ir;
  const lang_node is_first = ir_with(ir, OP_EQUAL, count_on(to, 0, NODE_TRUE), 0);
  record(to, new_list(to, true), tensor_size(to, result));
  for (int i = 0; i < site->input_count; i++) {
    const tensor *input = inputs[i];
    site->inputs[i] = (solver_input){input->type, .is_shared = is_invariant(to, input)};
    ir_open(ir);
    const int dims = new_list(to, true);
    const int elements = new_list(to, input->type.base == LANG_INT);
    for (int axis = 0; axis < input->rank; axis++) record(to, dims, input->dims[axis]);
    const sweep each = sweep_begin(to, input);
    record(to, elements, tensor_at(to, input, each.at));
    sweep_end(to, &each);
    const ir_block recording = ir_close(ir);
    ir_branch(ir, site->inputs[i].is_shared ? is_first : NODE_TRUE, recording, (ir_block){0});
  }
}

/* The results */

/* The operands are the results, and then a Jacobian and a change for each input. A change is the
 * input less its own value: 0, with the input's derivative. */
static lang_node linearised_element(translator *to, const tensor *self, const lang_node *at) {
  ir_form *ir = to->ir;
  const tensor *results = self->operands[0];
  const int last = self->rank - 1;
  const lang_node width = self->rank ? self->dims[last] : NODE_TRUE;
  const lang_node row = self->rank ? at[last] : NODE_FALSE;
  lang_node run = NODE_FALSE;
  for (int axis = 0; axis < last; axis++)
    run = ir_add(ir, ir_multiply(ir, run, self->dims[axis]), at[axis]);
  const int sum = ir_allocate(ir, false, NODE_TRUE, NODE_ZERO, "change");
  for (int i = 1; i < self->operand_count; i += 2) {
    const tensor *jacobian = self->operands[i];
    const tensor *change = self->operands[i + 1];
    const lang_node columns = tensor_size(to, change);
    const lang_node column = ir_open_loop(ir, columns, false)->result;
    const lang_node place =
        ir_multiply(ir, ir_add(ir, ir_multiply(ir, run, columns), column), width);
    const lang_node partial =
        ir_load(ir, jacobian->buffer, ir_add(ir, jacobian->offset, ir_add(ir, place, row)));
    ir_accumulate(ir, sum, NODE_FALSE,
                  ir_multiply(ir, partial, ir_load(ir, change->buffer, column)));
    ir_close_loop(ir, NODE_FALSE);
  }
  return ir_add(ir, tensor_at(to, results, at), ir_load(ir, sum, NODE_FALSE));
}

static tensor *change_of(translator *to, const tensor *input) {
  tensor *change = tensor_allocate(to, input->type, input->dims, NO_NODE, "change");
  const sweep each = sweep_begin(to, input);
  const lang_node element = tensor_at(to, input, each.at);
  ir_store(to->ir, change->buffer, tensor_place(to, change, each.at),
           ir_binary(to->ir, OP_SUBTRACT, element, graph_unary(to->graph, OP_DETACH, element)));
  sweep_end(to, &each);
  return change;
}

static tensor *linearise(translator *to, const solver_site *site, tensor **inputs,
                         tensor *results) {
  tensor **operands = job_new(to->job, 2 * (size_t)site->input_count + 1, sizeof(tensor *));
  int count = 0;
  operands[count++] = results;
  for (int i = 0; i < site->input_count; i++) {
    if (site->inputs[i].is_data) continue;
    const lang_node size =
        ir_multiply(to->ir, tensor_size(to, results), tensor_size(to, inputs[i]));
    operands[count++] = next_member(to, tensor_shape(to, type_of(LANG_VECTOR), &size),
                                    results->buffer, site->inputs[i].jacobian);
    operands[count++] = change_of(to, inputs[i]);
  }
  expression *call = job_new(to->job, 1, sizeof *call);
  call->type = results->type;
  return tensor_by_rule(to, call, results->dims, linearised_element, operands, count);
}

static tensor *read_results(translator *to, const solver_site *site, tensor **inputs,
                            const tensor *shape, lang_location where) {
  ir_form *ir = to->ir;
  const solver_sites *all = to->request->solvers;
  const int buffer = site->is_linearised
                         ? solved_buffer(to, &ir->solved, ARGUMENT_SOLVED, all->solved_size)
                         : solved_buffer(to, &ir->pulled, ARGUMENT_PULLED, all->pulled_size);
  tensor *results = next_member(to, shape, buffer, site->result);
  /* A solver on the term's own stream says only this much. */
  const lang_node size = tensor_size(to, shape);
  const lang_node last =
      ir_load(ir, buffer, ir_with(ir, OP_ADD, ir_add(ir, results->offset, size), -1));
  const lang_node is_nan = graph_not(to->graph, ir_binary(ir, OP_EQUAL, last, last));
  translate_check(to, (failure){where, graph_and(to->graph, ir_truth(ir, size), is_nan)},
                  "%s has failed", site->is.name);
  return site->is_linearised && to->request->goal >= TERM_GRADIENT
             ? linearise(to, site, inputs, results)
             : tensor_loaded(to, results);
}

/* A GP's kernel follows from the code before it, in which earlier sites take several forms. */
static bool is_as_surveyed(const solver_site *surveyed, const solver_site *site) {
  const char *before = surveyed->is.source ? surveyed->is.source : surveyed->is.function;
  const char *now = site->is.source ? site->is.source : site->is.function;
  return surveyed->is.kind == site->is.kind && surveyed->input_count == site->input_count &&
         (before && now ? strcmp(before, now) == 0 : before == now);
}

tensor *translate_solver(translator *to, const solver_description *solver, lang_location where,
                         tensor **inputs, int input_count, const tensor *shape) {
  ir_form *ir = to->ir;
  const term_request *request = to->request;
  if (ir->purpose != IR_FOR_TERM)
    refuse_construct(to->job, where, job_printf(to->job, "%s, outside a term,", solver->name));
  if (to->is_measuring)
    return tensor_loaded(to, tensor_allocate(to, shape->type, shape->dims, NODE_ZERO, "unsolved"));
  if (ir->site_count == SOLVER_MOST_SITES)
    job_fail(to->job, OFG_ERROR_LIMIT, where,
             "there are more calls of solvers than the limit of %d", SOLVER_MOST_SITES);
  for (int i = 0; i < input_count; i++) inputs[i] = tensor_settle(to, inputs[i], "input");
  const int number = ir->site_count;
  const solver_site described = {
      *solver, job_printf(to->job, "%s:%d:%d", where.file, where.line, where.column),
      .inputs = job_new(to->job, (size_t)input_count, sizeof(solver_input)), input_count};
  JOB_APPEND(to->job, solver_site, ir->sites, ir->site_count, described);
  const solver_site *site = request->solvers ? &request->solvers->sites[number] : NULL;
  if (site && (number >= request->solvers->count || !is_as_surveyed(site, &described)))
    job_fail(to->job, OFG_ERROR_UNSUPPORTED, where, "%s differs from what the survey found",
             solver->name);
  if (site && (!request->gathered || site < request->gathered))
    return read_results(to, site, inputs, shape, where);
  if (!site) record_call(to, &ir->sites[number], inputs, shape);
  for (int i = 0; site && site == request->gathered && i < input_count; i++)
    if (!site->inputs[i].is_data)
      tensor_copy(to, next_member(to, inputs[i], ir->result, site->inputs[i].offset), inputs[i]);
  const int unsolved = solved_buffer(to, &ir->unsolved, ARGUMENT_SOLVED, INT32_MAX);
  return tensor_loaded(to, tensor_dense(to, shape->type, shape->dims, unsolved));
}

/* Stan's ODE solvers */

tensor *translate_ode(translator *to, const expression *call, tensor **inputs) {
  const int first_argument = ODE_INPUT_CONTROLS + (int)strlen(call->ode->controls);
  for (int i = 0; i < call->operand_count; i++)
    inputs[i] = tensor_as(to, inputs[i],
                          i < first_argument ? type_promoted(inputs[i]->type)
                                             : call->rhs->formals[i - first_argument + 2].type);
  const lang_node dims[LANG_MAX_RANK] = {inputs[ODE_INPUT_TS]->dims[0],
                                         inputs[ODE_INPUT_Y0]->dims[0]};
  const solver_description solver = {SOLVER_ODE, call->name, call->rhs->name, .ode = call->ode};
  return translate_solver(to, &solver, call->location, inputs, call->operand_count,
                          tensor_shape(to, call->type, dims));
}

tensor *translate_events(translator *to, const expression *call, tensor **inputs) {
  for (int i = 0; i < EVENTS_INPUT_COUNT; i++)
    inputs[i] = tensor_as(to, inputs[i], events_input_type(i));
  const lang_node dims[LANG_MAX_RANK] = {tensor_at(to, inputs[EVENTS_STATES], NULL),
                                         inputs[EVENTS_TIME]->dims[0]};
  const solver_description solver = {SOLVER_EVENTS, "Torsten's solver", call->rhs->name};
  return translate_solver(to, &solver, call->location, inputs, EVENTS_INPUT_COUNT,
                          tensor_shape(to, call->type, dims));
}
