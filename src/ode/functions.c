/* Binds an ensemble's Stan functions, and derives the equations that the steppers solve. */
#include <math.h>

#include "core/array.h"
#include "core/error.h"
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

/* A large system's states are read through a function; see kernels/large_access.h. */
static int declare_state(const ode_plan *plan, lang_graph *graph, lang_array state) {
  if (plan->is_large) state.expression = "large_state(at, ";
  state.is_call = state.is_varying = plan->is_large;
  return lang_declare(graph, &state);
}

static ofg_status call(const ode_plan *plan, const lang_function *function,
                       const lang_actual *actuals, ode_function *applied) {
  lang_graph *graph = applied->graph;
  if (!plan->is_large)
    return lang_call(graph, plan->model.program, function, actuals, &applied->result);
  int position =
      lang_declare(graph, &(lang_array){"position", .size = 1, .is_int = true, .is_varying = true});
  applied->temps =
      lang_declare(graph, &(lang_array){"large_temp(at, ", .is_varying = true, .is_call = true});
  TRY(lang_call_large(graph, plan->model.program, function, actuals, position, applied->temps,
                      &applied->passes));
  applied->result.size = applied->passes.passes[applied->passes.count - 1].count;
  return OFG_OK;
}

/* Applies a function whose second argument is the array `second`. Its first is the array `leading`,
 * or if that is NULL, the model's argument `first`. The model's later arguments are the rest. */
static ofg_status apply(ode_plan *plan, const lang_function *function, const lang_array *leading,
                        const lang_array *second, int first, ode_function *applied) {
  TRY(lang_graph_create(&applied->graph));
  applied->first = first;
  applied->end = plan->model.count;
  applied->state = declare_state(plan, applied->graph, *second);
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
  if (plan->rhs.result.size == plan->states) return OFG_OK;
  return fail(OFG_ERROR_SHAPE, "%s returns %lld elements, but there are %lld states", rhs->name,
              (long long)plan->rhs.result.size, (long long)plan->states);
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
              "lag, then perhaps the duration",
              dose->name, (long long)plan->dose.result.size);
}

static ofg_status bind_initial_state(ode_plan *plan, const ofg_function *wanted) {
  static const char role[] = "initial state";
  const lang_function *function = NULL;
  TRY(model_find(&plan->model, wanted, 1, role, &function));
  if (!is_list(function->formals[0].type) || !is_list(function->result))
    return model_refuse(function, role, "vector h(vector y0, ...)");
  ode_function *initial = &plan->initial;
  initial->first = plan->model.count;
  TRY(model_add_all(&plan->model, &plan->base, function, wanted, OFG_PER_MEMBER));
  initial->end = plan->model.count;
  TRY(lang_graph_create(&initial->graph));
  lang_actual actuals[OFG_MAX_ARGUMENTS] = {model_declare(&plan->model, initial->graph, 0)};
  if (plan->is_large)
    actuals[0].array = declare_state(plan, initial->graph, (lang_array){.size = plan->states});
  initial->state = actuals[0].array;
  for (int i = initial->first, position = 1; i < initial->end; i++, position++) {
    actuals[position] = model_declare(&plan->model, initial->graph, i);
    initial->arrays[i] = actuals[position].array;
  }
  TRY(call(plan, function, actuals, initial));
  if (initial->result.size == plan->states) return OFG_OK;
  return fail(OFG_ERROR_SHAPE, "%s returns %lld elements, but there are %lld states",
              function->name, (long long)initial->result.size, (long long)plan->states);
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

/* Knots are finite and sorted, up to any padding. */
static ofg_status check_table(const model_argument *argument, int64_t item,
                              const lang_knots *knots) {
  double last = -INFINITY;
  for (int64_t k = 0; k < knots->count; k++) {
    double knot = array_get(&argument->data->values, 0,
                            item * argument->size + knots->first + k * knots->stride);
    bool is_padding = isnan(knot) || knot == INFINITY;
    if (is_padding ? k == 0 : knot == -INFINITY)
      return fail(OFG_ERROR_ARGUMENT, "row %lld of the knots in %s is %g, but must be finite",
                  (long long)k + 1, argument->label, knot);
    if (!is_padding && !(knot >= last))
      return fail(OFG_ERROR_ARGUMENT,
                  "row %lld of the knots in %s is %.10g, and follows %.10g; knots must be sorted",
                  (long long)k + 1, argument->label, knot, last);
    last = knot;
  }
  return OFG_OK;
}

static ofg_status check_tables(const ode_plan *plan, const ode_function *function) {
  int count = 0;
  const lang_knots *knots = function->graph ? lang_knots_used(function->graph, &count) : NULL;
  for (int k = 0; k < count; k++)
    for (int i = function->first; i < function->end; i++) {
      const model_argument *argument = &plan->model.arguments[i];
      if (function->arrays[i] != knots[k].array || !argument->data || argument->size == 0) continue;
      for (int64_t item = 0; item < data_elements(argument->data) / argument->size; item++) {
        ofg_status status = check_table(argument, item, &knots[k]);
        if (status != OFG_OK && argument->scope == OFG_PER_MEMBER)
          return fail(status, "member %lld: %s", (long long)item + 1, ofg_last_error());
        TRY(status);
      }
    }
  return OFG_OK;
}

ofg_status ode_bind_functions(ode_plan *plan, const ofg_ode_spec *spec) {
  if (!spec->source.text) return fail(OFG_ERROR_ARGUMENT, "the source's text is NULL");
  TRY(lang_parse(&spec->source, &plan->model.program));
  TRY(bind_rhs(plan, spec));
  if (spec->doses.model.name) TRY(bind_dose_model(plan, &spec->doses.model));
  if (spec->initial_state.name) TRY(bind_initial_state(plan, &spec->initial_state));
  plan->solve_arguments = plan->model.count;
  if (spec->observation_model.name) TRY(bind_observation_model(plan, spec));
  TRY(check_tables(plan, &plan->rhs));
  TRY(check_tables(plan, &plan->dose));
  TRY(check_tables(plan, &plan->initial));
  return check_tables(plan, &plan->observation);
}

ofg_status ode_freeze(ode_plan *plan, lang_result *result) {
  const lang_segment_names names = {plan->rhs.first_array, plan->rhs.state, "segment->cursor",
                                    "segment->reals", "segment->ints"};
  return lang_freeze(plan->rhs.graph, &names, result, &plan->segments);
}

ofg_status ode_derive_equations(ode_plan *plan) {
  ode_function *rhs = &plan->rhs;
  lang_graph *graph = rhs->graph;
  ode_dosing_plan *dosing = &plan->dosing;
  int64_t n = plan->states;
  TRY(ode_freeze(plan, &rhs->result));

  lang_node given[ODE_MOST_STATES];
  for (int64_t i = 0; i < n; i++) given[i] = rhs->result.nodes[i];
  dosing->rates = lang_declare(graph, &(lang_array){"segment->rates", .size = dosing->inlet_count});
  for (int inlet = 0; inlet < dosing->inlet_count; inlet++) {
    lang_node *equation = &given[dosing->inlets[inlet] - 1];
    *equation = lang_add(graph, *equation, lang_load(graph, dosing->rates, inlet));
  }
  for (int64_t i = 0; i < n; i++) {
    plan->slopes[i] = lang_real(graph, 0);
    for (int64_t j = 0; j < n; j++) {
      lang_node share = lang_real(graph, mass_share(&plan->mass, n, i, j));
      plan->slopes[i] = lang_add(graph, plan->slopes[i], lang_multiply(graph, given[j], share));
    }
  }
  return plan->is_stiff ? ode_analyse_jacobian(plan) : OFG_OK;
}
