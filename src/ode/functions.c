/* Binds an ensemble's Stan functions. */
#include "base/error.h"
#include "ode/ode.h"

static bool is_scalar(lang_type type, lang_base base) {
  return type.base == base && type.array_rank == 0;
}

static bool is_list(lang_type type) {
  return is_scalar(type, LANG_VECTOR) || (type.base == LANG_REAL && type.array_rank == 1);
}

int ode_declare(const ode_plan *plan, lang_graph *graph, const char *name, int64_t size) {
  return lang_declare(graph, &(lang_array){name, .size = size, .is_single = plan->is_single});
}

static bool has_passes(const ode_plan *plan, const ode_function *applied) {
  return plan->is_large && applied != &plan->dose;
}

/* A large system's states are read through a function; see ode/kernels/large_access.h. */
static int declare_state(const ode_plan *plan, const ode_function *applied, lang_array state) {
  state.is_call = state.is_varying = has_passes(plan, applied);
  if (state.is_call) state.expression = "large_state(at, ";
  return lang_declare(applied->graph, &state);
}

static ofg_status translate(const ode_plan *plan, const lang_function *function,
                            const lang_actual *actuals, ode_function *applied) {
  lang_graph *graph = applied->graph;
  if (!has_passes(plan, applied))
    return lang_call(graph, plan->model.program, function, actuals, &applied->result);
  applied->position =
      lang_declare(graph, &(lang_array){"position", .size = 1, .is_int = true, .is_varying = true});
  applied->temps =
      lang_declare(graph, &(lang_array){"large_temp(at, ", .is_varying = true, .is_call = true});
  TRY(lang_call_large(graph, plan->model.program, function, actuals, applied->position,
                      applied->temps, &applied->passes));
  applied->result.size = applied->passes.passes[applied->passes.count - 1].count;
  return OFG_OK;
}

/* The function's tables follow its arguments. */
static ofg_status call(ode_plan *plan, const lang_function *function, const lang_actual *actuals,
                       ode_function *applied) {
  model_keep_tables(&plan->model, &plan->base, applied->graph);
  TRY(translate(plan, function, actuals, applied));
  for (; applied->end < plan->model.count; applied->end++)
    applied->arrays[applied->end] = plan->model.arguments[applied->end].array;
  return OFG_OK;
}

/* Applies a function whose second argument is the array `second`. Its first is the array `leading`,
 * or if that is NULL, the model's argument `first`. The model's later arguments are the rest. */
static ofg_status apply(ode_plan *plan, const lang_function *function, const lang_array *leading,
                        const lang_array *second, int first, ode_function *applied) {
  TRY(lang_graph_create(&applied->graph));
  applied->first = first;
  applied->end = plan->model.count;
  applied->state = declare_state(plan, applied, *second);
  lang_actual actuals[OFG_MAX_ARGUMENTS + 2] = {{0}, {applied->state, {second->size}}};
  if (leading) actuals[0].array = applied->first_array = lang_declare(applied->graph, leading);
  int position = leading ? 2 : 0;
  for (int i = first; i < applied->end; i++) {
    actuals[position] = model_declare(&plan->model, applied->graph, i);
    applied->arrays[i] = actuals[position].array;
    position = position ? position + 1 : 2;
  }
  return call(plan, function, actuals, applied);
}

static ofg_status check_states(const ode_plan *plan, const lang_function *function,
                               const ode_function *applied) {
  if (applied->result.size == plan->states) return OFG_OK;
  return fail(OFG_ERROR_SHAPE, "%s returns %lld elements, but there are %lld states",
              function->name, (long long)applied->result.size, (long long)plan->states);
}

static ofg_status bind_rhs(ode_plan *plan, const ofg_ode_spec *spec) {
  static const char role[] = "right-hand side";
  static const lang_formal y0 = {"y0", {LANG_VECTOR, 0}, false};
  const lang_function *rhs = NULL;
  TRY(model_find(&plan->model, &spec->rhs, 2, role, &rhs));
  if (!is_scalar(rhs->formals[0].type, LANG_REAL) || !is_list(rhs->formals[1].type) ||
      !is_list(rhs->result))
    return model_refuse(rhs, role, "vector f(real t, vector y, ...)");
  TRY(model_add(&plan->model, &plan->base, &y0, &(ofg_argument){.dims = {plan->states}},
                OFG_SHARED));
  TRY(model_add_all(&plan->model, &plan->base, rhs, &spec->rhs, OFG_PER_MEMBER));
  const lang_array state = {"z", .size = plan->states, .is_single = plan->is_single};
  TRY(apply(plan, rhs, &(lang_array){"t", .size = 1, .is_time = true}, &state, 1, &plan->rhs));
  return check_states(plan, rhs, &plan->rhs);
}

static ofg_status bind_dose_model(ode_plan *plan, const ofg_function *wanted) {
  static const char role[] = "dose model";
  const lang_function *dose = NULL;
  TRY(model_find(&plan->model, wanted, 2, role, &dose));
  if (!is_scalar(dose->formals[0].type, LANG_INT) || !is_scalar(dose->formals[1].type, LANG_REAL) ||
      !(is_list(dose->result) || is_scalar(dose->result, LANG_REAL)))
    return model_refuse(dose, role, "vector d(int cmt, real amt, ...)");
  TRY(model_add_all(&plan->model, &plan->base, dose, wanted, OFG_PER_DOSE));
  TRY(apply(plan, dose, &(lang_array){"cmt", .size = 1, .is_int = true},
            &(lang_array){"amt", .size = 1}, plan->rhs.end, &plan->dose));
  if (plan->dose.result.size >= 1 && plan->dose.result.size <= ODE_DOSE_TERMS) return OFG_OK;
  return fail(OFG_ERROR_SHAPE,
              "%s returns %lld elements, but a dose model returns the amount, then perhaps the "
              "lag, the duration and the rate",
              dose->name, (long long)plan->dose.result.size);
}

/* Applies a function to its first `supplied` actuals, and then to arguments of its own. */
static ofg_status call_with_own(ode_plan *plan, const lang_function *function,
                                const ofg_function *wanted, lang_actual *actuals, int supplied,
                                ode_function *applied) {
  applied->first = plan->model.count;
  TRY(model_add_all(&plan->model, &plan->base, function, wanted, OFG_PER_MEMBER));
  applied->end = plan->model.count;
  for (int i = applied->first; i < applied->end; i++, supplied++) {
    actuals[supplied] = model_declare(&plan->model, applied->graph, i);
    applied->arrays[i] = actuals[supplied].array;
  }
  return call(plan, function, actuals, applied);
}

static ofg_status bind_guard(ode_plan *plan, const ofg_function *wanted) {
  static const char role[] = "guard";
  const lang_function *function = NULL;
  TRY(model_find(&plan->model, wanted, 2, role, &function));
  if (!is_scalar(function->formals[0].type, LANG_REAL) || !is_list(function->formals[1].type) ||
      !(is_list(function->result) || is_scalar(function->result, LANG_REAL)))
    return model_refuse(function, role, "vector g(real t, vector y, ...)");
  ode_function *guard = &plan->guard;
  guard->graph = plan->rhs.graph;
  guard->first_array = plan->rhs.first_array;
  guard->state = plan->rhs.state;
  lang_actual actuals[OFG_MAX_ARGUMENTS + 2] = {{guard->first_array},
                                                {guard->state, {plan->states}}};
  TRY(call_with_own(plan, function, wanted, actuals, 2, guard));
  plan->guards.event_location = function->location;
  return check_limit(guard->result.size, ODE_MOST_EVENTS, "elements in the guard");
}

static ofg_status bind_events(ode_plan *plan, const ofg_ode_spec *spec) {
  static const char role[] = "event function";
  if (!spec->guard.name || !spec->event.name)
    return fail(OFG_ERROR_ARGUMENT,
                "events need both a guard and an event function, but the %s is missing",
                spec->guard.name ? role : "guard");
  TRY(bind_guard(plan, &spec->guard));
  const lang_function *function = NULL;
  TRY(model_find(&plan->model, &spec->event, 3, role, &function));
  if (!is_scalar(function->formals[0].type, LANG_INT) ||
      !is_scalar(function->formals[1].type, LANG_REAL) || !is_list(function->formals[2].type) ||
      !is_list(function->result))
    return model_refuse(function, role, "vector e(int i, real t, vector y, ...)");
  ode_function *event = &plan->event;
  TRY(lang_graph_create(&event->graph));
  event->first_array = lang_declare(event->graph, &(lang_array){"t", .size = 1});
  event->state = declare_state(
      plan, event, (lang_array){"z", .size = plan->states, .is_single = plan->is_single});
  const lang_array number = {plan->is_large ? "large_event_number(at, " : "number", .size = 1,
                             .is_int = true, .is_call = plan->is_large};
  lang_actual actuals[OFG_MAX_ARGUMENTS + 3] = {
      {lang_declare(event->graph, &number)}, {event->first_array}, {event->state, {plan->states}}};
  TRY(call_with_own(plan, function, &spec->event, actuals, 3, event));
  return check_states(plan, function, event);
}

static ofg_status bind_initial_state(ode_plan *plan, const ofg_function *wanted) {
  static const char role[] = "initial state";
  const lang_function *function = NULL;
  TRY(model_find(&plan->model, wanted, 1, role, &function));
  if (!is_list(function->formals[0].type) || !is_list(function->result))
    return model_refuse(function, role, "vector h(vector y0, ...)");
  ode_function *initial = &plan->initial;
  TRY(lang_graph_create(&initial->graph));
  lang_actual actuals[OFG_MAX_ARGUMENTS + 1] = {model_declare(&plan->model, initial->graph, 0)};
  if (plan->is_large)
    actuals[0].array = declare_state(plan, initial, (lang_array){.size = plan->states});
  initial->state = actuals[0].array;
  TRY(call_with_own(plan, function, wanted, actuals, 1, initial));
  return check_states(plan, function, initial);
}

static ofg_status bind_observation_model(ode_plan *plan, const ofg_ode_spec *spec) {
  static const char role[] = "observation model";
  const lang_function *density = NULL;
  TRY(model_find(&plan->model, &spec->observation_model, 2, role, &density));
  if (!is_list(density->formals[1].type) || !is_scalar(density->result, LANG_REAL))
    return model_refuse(density, role, "real g(T observation, vector y, ...)");
  if (!spec->observations.data)
    return fail(OFG_ERROR_ARGUMENT, "there is an observation model, but observations has no data");
  lang_formal observations = {"observations", density->formals[0].type, true};
  TRY(model_add(&plan->model, &plan->base, &observations, &spec->observations, OFG_PER_RECORD));
  TRY(model_add_all(&plan->model, &plan->base, density, &spec->observation_model, OFG_PER_RECORD));
  return apply(plan, density, NULL, &(lang_array){"z", .size = plan->output_count},
               plan->solve_arguments, &plan->observation);
}

ofg_status ode_bind_functions(ode_plan *plan, const ofg_ode_spec *spec) {
  if (!spec->source.text) return fail(OFG_ERROR_ARGUMENT, "the source's text is NULL");
  TRY(lang_parse(&spec->source, &plan->model.program));
  TRY(bind_rhs(plan, spec));
  if (spec->doses.model.name) TRY(bind_dose_model(plan, &spec->doses.model));
  if (spec->initial_state.name) TRY(bind_initial_state(plan, &spec->initial_state));
  if (spec->guard.name || spec->event.name) TRY(bind_events(plan, spec));
  plan->solve_arguments = plan->model.count;
  if (spec->observation_model.name) TRY(bind_observation_model(plan, spec));
  return ode_check_tables(plan, false);
}
