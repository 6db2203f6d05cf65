/* Finds the elements of p whose derivatives an adjoint can give, and writes the routines of
 * ode/kernels/ode_adjoint.h:
 *
 *   ode_rhs_pullback       the adjoints of the states, and of each read of p, from the slopes'
 *   ode_rhs_places         where in p those reads are
 *   ode_coupling_pullback  the same for the change in the slopes, along a change of time and state
 *   ode_initial_pullback   the same for the initial state, without the states
 *   ode_event_pullback     the same for an event, and then the adjoint of its time
 *
 * A read is an index at which a function loads an argument, so a table costs only what is read of
 * it at one time. */
#include "base/error.h"
#include "base/memory.h"
#include "ode/ensemble/routines.h"

/* Those of one function, argument by argument. */
typedef struct read_list {
  lang_node *indices; /* and then as many places, and the adjoints of the states, reads and time */
  int room;
  int count;
  lang_seed seeds[OFG_MAX_ARGUMENTS + 2];
  int offsets[OFG_MAX_ARGUMENTS];
  int seed_count;
} read_list;

/* The array through which a function reads an argument that is a parameter, or -1. */
static int array_of(const ode_plan *plan, const ode_function *function, int argument) {
  if (function == &plan->initial && argument == 0) return function->state;
  const bool is_own = argument >= function->first && argument < function->end;
  return is_own && !plan->model.arguments[argument].data ? function->arrays[argument] : -1;
}

static const lang_node *results_of(const ode_plan *plan, const ode_function *function) {
  return function == &plan->rhs ? plan->slopes : function->result.nodes;
}

static ofg_status make_room(const ode_plan *plan, const ode_function *function, read_list *list) {
  lang_mark mark;
  TRY(lang_set_mark(function->graph, &mark));
  *list = (read_list){.room = mark.nodes};
  list->indices = memory_new(3 * (size_t)list->room + (size_t)plan->states + 1, sizeof(lang_node));
  return list->indices ? OFG_OK : OFG_ERROR_MEMORY;
}

/* Says whether the reads could be listed. They cannot if an index varies in a loop, or in a step.
 */
static ofg_status list_reads(const ode_plan *plan, const ode_function *function, int argument,
                             read_list *list, bool *is_listed) {
  const int array = array_of(plan, function, argument);
  lang_node *indices = list->indices + list->count;
  int count = 0;
  if (array >= 0)
    TRY(lang_find_indices(function->graph, results_of(plan, function), plan->states, array, indices,
                          list->room - list->count, &count));
  bool moves = false;
  if (function == &plan->rhs && count > 0) TRY(ode_reads_motion(plan, indices, count, &moves));
  *is_listed = count >= 0 && !moves;
  if (!*is_listed || count == 0) return OFG_OK;
  list->offsets[list->seed_count] = (int)plan->model.arguments[argument].offset;
  list->seeds[list->seed_count++] = (lang_seed){array, .indices = indices, .index_count = count};
  list->count += count;
  return OFG_OK;
}

/* What keeps a column */

static void flag_argument(ode_plan *plan, int index) {
  const model_argument *argument = &plan->model.arguments[index];
  for (int64_t e = 0; argument->is_in_p && e < argument->size; e++)
    plan->needs_column[argument->offset + e] = true;
}

static ofg_status flag_unlisted(ode_plan *plan, const ode_function *function) {
  if (!function->graph) return OFG_OK;
  read_list list = {0};
  ofg_status status = make_room(plan, function, &list);
  for (int i = 0; i < plan->solve_arguments && status == OFG_OK; i++) {
    bool is_listed = true;
    status = list_reads(plan, function, i, &list, &is_listed);
    if (!is_listed) flag_argument(plan, i);
  }
  memory_free(list.indices);
  return status;
}

/* For nodes that decide the time of a jump. */
static ofg_status flag_reads(ode_plan *plan, const lang_node *nodes, int count) {
  for (int i = plan->rhs.first; i < plan->rhs.end; i++) {
    const model_argument *argument = &plan->model.arguments[i];
    bool reads_any = false;
    if (!argument->data)
      TRY(lang_find_reads(plan->rhs.graph, nodes, count, plan->rhs.arrays[i],
                          plan->needs_column + argument->offset, &reads_any));
  }
  return OFG_OK;
}

static const char *find_obstacle(const ode_plan *plan) {
  const lang_conditions *conditions = &plan->guards.conditions;
  for (int i = 0; i < conditions->count; i++)
    if (conditions->list[i].is_edge) return "a branch that may be singular where it starts";
  return plan->is_single                        ? "single precision"
         : plan->mass.algebraic_count           ? "algebraic equations"
         : plan->dosing.has_steady_states       ? "steady states"
         : plan->job.queue_room > ODE_OWN_QUEUE ? "many doses in progress at once"
                                                : NULL;
}

static ofg_status flag_columns(ode_plan *plan, int64_t elements) {
  plan->needs_column = memory_new((size_t)elements, sizeof(bool));
  if (!plan->needs_column) return OFG_ERROR_MEMORY;
  for (int i = plan->dose.first; i < plan->dose.end; i++) flag_argument(plan, i);
  for (int i = plan->guard.first; i < plan->guard.end; i++) flag_argument(plan, i);
  if (plan->segments.can_move) TRY(flag_reads(plan, plan->segments.end, 1));
  const lang_conditions *conditions = &plan->guards.conditions;
  for (int i = 0; i < conditions->count; i++)
    if (!conditions->list[i].is_continuous) TRY(flag_reads(plan, &conditions->list[i].guard, 1));
  TRY(flag_unlisted(plan, &plan->rhs));
  TRY(flag_unlisted(plan, &plan->initial));
  return flag_unlisted(plan, &plan->event);
}

ofg_status ode_find_reversible(ode_plan *plan) {
  const int64_t elements = model_parameter_elements(&plan->model, plan->solve_arguments);
  const char *obstacle = find_obstacle(plan);
  if (!obstacle) TRY(flag_columns(plan, elements));
  if (!ode_has_many_parameters(plan)) return OFG_OK;
  const int64_t all = model_parameter_elements(&plan->model, plan->model.count);
  TRY(check_limit(all - elements, MAX_PARAMETER_ELEMENTS,
                  "elements in the observation model's parameters"));
  if (obstacle)
    return fail(OFG_ERROR_LIMIT,
                "the parameters have %lld elements, and the limit is %d for a system with %s",
                (long long)all, MAX_PARAMETER_ELEMENTS, obstacle);
  const int64_t columns = ode_count_columns(plan, UINT64_MAX, true);
  if (plan->states * (1 + columns) <= ODE_MOST_UNDIVIDED) return OFG_OK;
  return fail(OFG_ERROR_LIMIT,
              "the parameters have %lld elements, and the limit is %d where so many (%lld) move a "
              "jump or a dose, or are read at the counter of a long loop",
              (long long)all, MAX_PARAMETER_ELEMENTS, (long long)columns);
}

int64_t ode_count_columns(const ode_plan *plan, uint64_t wanted, bool reverses) {
  int64_t count = 0;
  for (int i = 0; i < plan->solve_arguments; i++) {
    const model_argument *argument = &plan->model.arguments[i];
    for (int64_t e = 0; wanted >> i & 1 && argument->is_in_p && e < argument->size; e++)
      count += !reverses || plan->needs_column[argument->offset + e];
  }
  return count;
}

/* Code */

typedef struct pullback {
  const ode_function *function;
  const char *reads; /* the name of their number, unless that is defined */
  const char *name;  /* these two are the routine's, without its last parameters */
  const char *parameters;
  const lang_node *values; /* if they are not the function's results */
} pullback;

static ofg_status emit_pullback(ode_writer *w, const pullback *what, read_list *list) {
  const ode_plan *plan = w->plan;
  const ode_function *function = what->function;
  lang_graph *graph = function->graph;
  for (int i = 0; i < plan->solve_arguments; i++)
    if (w->variant->wanted >> i & 1) TRY(list_reads(plan, function, i, list, &(bool){false}));
  lang_node *places = list->indices + list->room, *pulled = places + list->room;
  int64_t count = function == &plan->initial ? 0 : plan->states;
  lang_node *place = places;
  for (int s = 0; s < list->seed_count; s++) {
    lang_seed *seed = &list->seeds[s];
    seed->nodes = pulled + count;
    count += seed->index_count;
    for (int k = 0; k < seed->index_count; k++)
      *place++ = lang_add(graph, lang_real(graph, list->offsets[s] + 0.5), seed->indices[k]);
  }
  if (function != &plan->initial)
    list->seeds[list->seed_count++] = (lang_seed){function->state, .nodes = pulled};
  if (function == &plan->event)
    list->seeds[list->seed_count++] = (lang_seed){function->first_array, .nodes = pulled + count++};

  lang_node weights[ODE_MOST_STATES];
  const int given = ode_declare(plan, graph, "weights", plan->states);
  for (int64_t i = 0; i < plan->states; i++) weights[i] = lang_load(graph, given, i);
  TRY(lang_reverse(graph, what->values ? what->values : results_of(plan, function), weights,
                   plan->states, list->seeds, list->seed_count));
  const lang_output outputs[] = {{"pulled", pulled, count}, {"places", places, list->count}};
  const bool is_rhs = function == &plan->rhs;
  const lang_routine back = {what->name, what->parameters, outputs, is_rhs ? 1 : 2,
                             true,       .moving = "z"};
  TRY(is_rhs ? ode_emit_for_steps(w, &back) : lang_emit(graph, &back, w->out));
  if (!what->reads) return OFG_OK;
  ode_define(w->out, what->reads, list->count);
  const lang_routine routine = {
      "ode_rhs_places",
      "const real *p, const model_data *data, const ode_segment *segment, real *places",
      outputs + 1, 1, true};
  return is_rhs ? lang_emit(graph, &routine, w->out) : OFG_OK;
}

static ofg_status write_pullback(ode_writer *w, pullback what) {
  if (!what.function->graph) return OFG_OK;
  read_list list = {0};
  ofg_status status = make_room(w->plan, what.function, &list);
  if (status == OFG_OK) status = emit_pullback(w, &what, &list);
  memory_free(list.indices);
  return status;
}

#define PULLED "const real *weights, real *pulled"

static ofg_status write_coupling_pullback(ode_writer *w) {
  const ode_plan *plan = w->plan;
  lang_graph *graph = plan->rhs.graph;
  const lang_seed seeds[] = {{plan->rhs.state, ode_declare(plan, graph, "change", plan->states)},
                             {plan->rhs.first_array, ode_declare(plan, graph, "drift", 1)}};
  lang_node changes[ODE_MOST_STATES];
  TRY(lang_forward(graph, plan->slopes, plan->states, seeds, 2, changes));
  return write_pullback(w, (pullback){&plan->rhs, NULL, "ode_coupling_pullback",
                                      ODE_POINT_PARAMETERS
                                      "const real *drift, const real *change, " PULLED,
                                      changes});
}

static ofg_status write_reversed(const ode_writer *w) {
  const ode_plan *plan = w->plan;
  int *elements = memory_new((size_t)w->layout->parameters, sizeof *elements);
  if (!elements) return OFG_ERROR_MEMORY;
  int count = 0;
  for (int i = 0; i < plan->solve_arguments; i++) {
    const model_argument *argument = &plan->model.arguments[i];
    for (int e = 0; w->variant->wanted >> i & 1 && e < argument->size; e++)
      if (!plan->needs_column[argument->offset + e]) elements[count++] = (int)argument->offset + e;
  }
  ode_define(w->out, "ODE_REVERSED", count);
  ode_write_list("ode_reversed", elements, count, w->out);
  memory_free(elements);
  return OFG_OK;
}

ofg_status ode_write_pullbacks(ode_writer *w) {
  const ode_plan *plan = w->plan;
  TRY(write_reversed(w));
  TRY(write_pullback(
      w, (pullback){&plan->rhs, "ODE_RHS_READS", "ode_rhs_pullback", ODE_POINT_PARAMETERS PULLED}));
  if (w->variant->is_stiff) TRY(write_coupling_pullback(w));
  TRY(write_pullback(w, (pullback){&plan->initial, "ODE_INITIAL_READS", "ode_initial_pullback",
                                   "const real *p, const model_data *data, " PULLED
                                   ", real *places"}));
  return write_pullback(w, (pullback){&plan->event, "ODE_EVENT_READS", "ode_event_pullback",
                                      "const int *number, const real *t, const real *z, "
                                      "const real *p, const model_data *data, " PULLED
                                      ", real *places"});
}
