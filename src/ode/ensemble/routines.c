/* Writes the routines of one variant:
 *
 *   ode_rhs                 the slope of z
 *   ode_rhs_rounding        a bound on that slope's rounding
 *   ode_curves              a step's excess over the curves in time
 *   ode_event_function      z after an event
 *   ode_coupling            the change in the columns' slopes, along a change of time and state
 *   ode_switches            a segment's constants, and its end
 *   ode_dose_model          a dose's amount, lag, duration and rate
 *   ode_initial_state       z at the start, if a function gives it
 *   ode_observe             a record's log density
 *
 * Each wanted element of y0 or of another parameter is a column of sensitivities, which forward
 * mode advances, unless an adjoint gives its derivative; see adjoint.c. The observation model's own
 * are not: it is differentiated in reverse. */
#include "ode/ensemble/routines.h"

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"

static bool is_wanted(const ode_writer *w, int argument) {
  return (w->variant->wanted & ~w->variant->tabled) >> argument & 1;
}

/* Derivatives */

/* Points a seed at the writer's nodes for each array that may vary. */
static int gather_arguments(ode_writer *w, const ode_function *function, lang_seed *seeds) {
  int count = 0;
  for (int i = function->first; i < function->end; i++)
    if (is_wanted(w, i))
      seeds[count++] =
          (lang_seed){function->arrays[i], .nodes = w->seeds + w->plan->model.arguments[i].offset};
  return count;
}

static int gather_seeds(ode_writer *w, const ode_function *function, lang_seed *seeds) {
  const ode_plan *plan = w->plan;
  int count = 0;
  bool has_time = function == &plan->rhs || function == &plan->event;
  if (has_time || (function == &plan->initial && is_wanted(w, 0)))
    seeds[count++] = (lang_seed){function->state, .nodes = w->seeds};
  if (has_time) seeds[count++] = (lang_seed){function->first_array, .nodes = &w->time_seed};
  if (function == &plan->observation)
    seeds[count++] = (lang_seed){function->state, .nodes = w->adjoints};
  if (function == &plan->rhs) {
    seeds[count++] = (lang_seed){plan->dosing.rates, .nodes = w->rate_seeds};
    count += gather_arguments(w, &plan->guard, seeds + count);
    count += ode_seed_picks(w, seeds + count);
  }
  return count + gather_arguments(w, function, seeds + count);
}

ofg_status ode_tangent(ode_writer *w, const ode_function *function, const lang_node *values,
                       int64_t count, lang_node *tangents) {
  lang_seed seeds[OFG_MAX_ARGUMENTS + 3];
  int seed_count = gather_seeds(w, function, seeds);
  return lang_forward(function->graph, values, count, seeds, seed_count, tangents);
}

int ode_declare_directions(const ode_writer *w, lang_graph *graph) {
  return ode_declare(w->plan, graph, "seed", w->layout->columns * w->layout->parameters);
}

/* Seeds the parameters along a column. One part knows its directions now, so their zeros drop out.
 * Several share one code. */
static void seed_column(ode_writer *w, lang_graph *graph, int directions, int64_t column) {
  const ode_layout *layout = w->layout;
  for (int64_t k = 0; k < layout->sensitivities; k++)
    w->seeds[layout->varied[k]] =
        w->variant->parts == 1
            ? lang_real(graph, k == column)
            : lang_load(graph, directions, column * layout->parameters + layout->varied[k]);
}

void ode_seed_slopes(ode_writer *w, int directions, int64_t column, const int *z) {
  const ode_plan *plan = w->plan;
  lang_graph *graph = plan->rhs.graph;
  seed_column(w, graph, directions, column);
  for (int64_t i = 0; i < plan->states; i++)
    w->seeds[i] = z ? lang_load(graph, *z, (1 + column) * plan->states + i) : lang_real(graph, 0);
  for (int64_t k = 0; k < plan->dosing.inlet_count; k++)
    w->rate_seeds[k] = lang_load(graph, w->rates, (1 + column) * plan->dosing.inlet_count + k);
}

/* Adds the Jacobian in the state, times each column of sensitivities, to that column's slope. */
static ofg_status add_jacobian_products(ode_writer *w, int z) {
  const ode_plan *plan = w->plan;
  lang_graph *graph = plan->rhs.graph;
  int64_t states = plan->states;
  lang_node jacobian_column[ODE_MOST_STATES];
  const lang_seed seed = {plan->rhs.state, .nodes = w->seeds};
  for (int64_t j = 0; j < states; j++) {
    for (int64_t k = 0; k < states; k++) w->seeds[k] = lang_real(graph, k == j);
    TRY(lang_forward(graph, plan->slopes, states, &seed, 1, jacobian_column));
    for (int64_t at = states; at < states * (1 + w->layout->columns); at += states)
      for (int64_t i = 0; i < states; i++)
        w->outputs[at + i] =
            lang_add(graph, w->outputs[at + i],
                     lang_multiply(graph, jacobian_column[i], lang_load(graph, z, at + j)));
  }
  return OFG_OK;
}

/* Routines */

/* `z` is the array of the state and its columns. */
static ofg_status write_rounding(ode_writer *w, int z) {
  const ode_function *rhs = &w->plan->rhs;
  int64_t size = w->plan->states * (1 + w->layout->columns);
  int sizes = ode_declare(w->plan, rhs->graph, "sizes", size);
  const lang_seed seeds[] = {
      {rhs->state, sizes},
      {z, sizes},
      {rhs->first_array, lang_declare(rhs->graph, &(lang_array){"time_size", .size = 1})}};
  TRY(lang_bound_rounding(rhs->graph, w->outputs, size, seeds, 3, w->outputs + size));
  lang_routine routine = {"ode_rhs_rounding",
                          ODE_POINT_PARAMETERS
                          "const real *time_size, const ode_real *sizes, ode_real *bounds",
                          &(lang_output){"bounds", w->outputs + size, size},
                          1,
                          true,
                          w->plan->mass.algebraic_count == 0};
  return lang_emit(rhs->graph, &routine, w->out);
}

/* Leaves the slope of z in the writer's outputs. */
static ofg_status write_rhs(ode_writer *w) {
  const ode_plan *plan = w->plan;
  lang_graph *graph = plan->rhs.graph;
  int64_t states = plan->states;
  int64_t columns = w->layout->columns;
  int64_t inlets = plan->dosing.inlet_count;
  int z = ode_declare(plan, graph, "z", states * (1 + columns));
  w->rates = lang_declare(graph, &(lang_array){"segment->rates", .size = inlets * (1 + columns)});
  int directions = ode_declare_directions(w, graph);
  /* With more columns than states, forming the Jacobian once beats a sweep for each column. */
  bool shares_jacobian = columns > states;
  for (int64_t i = 0; i < states; i++) w->outputs[i] = plan->slopes[i];
  for (int64_t column = 0; column < columns; column++) {
    ode_seed_slopes(w, directions, column, shares_jacobian ? NULL : &z);
    TRY(ode_tangent(w, &plan->rhs, plan->slopes, states, w->outputs + (1 + column) * states));
  }
  if (shares_jacobian) TRY(add_jacobian_products(w, z));
  lang_routine routine = {"ode_rhs", ODE_POINT_PARAMETERS "ode_real *slope, real *culprit",
                          &(lang_output){"slope", w->outputs, states * (1 + columns)}, 1,
                          .moving = "z"};
  TRY(ode_emit_for_steps(w, &routine));
  return plan->has_own_scale ? write_rounding(w, z) : OFG_OK;
}

static ofg_status write_curves(const ode_writer *w) {
  lang_routine routine = {"ode_curves",
                          ODE_POINT_PARAMETERS "const real *last, const real *share, real *excess",
                          &(lang_output){"excess", &w->plan->excess, 1}, 1, true};
  return lang_emit(w->plan->rhs.graph, &routine, w->out);
}

static ofg_status write_coupling(ode_writer *w) {
  const ode_plan *plan = w->plan;
  lang_graph *graph = plan->rhs.graph;
  int64_t states = plan->states;
  int64_t count = states * w->layout->columns;
  int change = ode_declare(plan, graph, "change", states);
  lang_node drift = lang_load(graph, ode_declare(plan, graph, "drift", 1), 0);
  for (int64_t i = 0; i < states; i++) w->seeds[i] = lang_load(graph, change, i);
  const lang_seed seeds[] = {{plan->rhs.state, .nodes = w->seeds},
                             {plan->rhs.first_array, .nodes = &drift}};
  lang_node *coupled = w->outputs + states + count;
  TRY(lang_forward(graph, w->outputs + states, count, seeds, 2, coupled));
  lang_routine routine = {"ode_coupling",
                          ODE_POINT_PARAMETERS
                          "const ode_real *drift, const ode_real *change, ode_real *coupled",
                          &(lang_output){"coupled", coupled, count}, 1, true};
  return ode_emit_for_steps(w, &routine);
}

static ofg_status write_switches(ode_writer *w) {
  const ode_plan *plan = w->plan;
  const lang_segments *segments = &plan->segments;
  lang_graph *graph = plan->rhs.graph;
  int directions = ode_declare_directions(w, graph);
  for (int64_t column = 0; column < w->layout->columns; column++) {
    seed_column(w, graph, directions, column);
    TRY(ode_tangent(w, &plan->rhs, segments->end, 1, &w->outputs[column]));
  }
  lang_output outputs[] = {{"end", segments->end, 2},
                           {"shift", w->outputs, w->layout->columns},
                           segments->reals,
                           segments->ints};
  lang_routine routine = {"ode_switches",
                          "const real *p, const ode_real *seed, const model_data *data, "
                          "ode_segment *segment, real *end, real *shift",
                          outputs, 4, true};
  return lang_emit(graph, &routine, w->out);
}

static ofg_status write_dose_model(ode_writer *w) {
  static const char *const names[] = {"amount", "lag", "duration", "rate"};
  const ode_function *dose = &w->plan->dose;
  int64_t width = 1 + w->layout->columns;
  int directions = ode_declare_directions(w, dose->graph);
  lang_output outputs[ODE_DOSE_TERMS];
  for (int64_t term = 0; term < dose->result.size; term++) {
    lang_node *nodes = w->outputs + term * width;
    outputs[term] = (lang_output){names[term], nodes, width};
    nodes[0] = dose->result.nodes[term];
    for (int64_t column = 0; column < w->layout->columns; column++) {
      seed_column(w, dose->graph, directions, column);
      TRY(ode_tangent(w, dose, nodes, 1, nodes + 1 + column));
    }
  }
  lang_routine routine = {
      "ode_dose_model",
      "const int *cmt, const real *amt, const real *p, const ode_real *seed, "
      "const model_data *data, real *amount, real *lag, real *duration, real *rate, "
      "real *culprit",
      outputs, (int)dose->result.size};
  return lang_emit(dose->graph, &routine, w->out);
}

static ofg_status write_initial_state(ode_writer *w) {
  const ode_function *initial = &w->plan->initial;
  int64_t states = w->plan->states;
  int directions = ode_declare_directions(w, initial->graph);
  for (int64_t i = 0; i < states; i++) w->outputs[i] = initial->result.nodes[i];
  for (int64_t column = 0; column < w->layout->columns; column++) {
    seed_column(w, initial->graph, directions, column);
    TRY(ode_tangent(w, initial, w->outputs, states, w->outputs + (1 + column) * states));
  }
  lang_routine routine = {
      "ode_initial_state",
      "const real *p, const ode_real *seed, const model_data *data, ode_real *z, real *culprit",
      &(lang_output){"z", w->outputs, states * (1 + w->layout->columns)}, 1};
  return lang_emit(initial->graph, &routine, w->out);
}

static ofg_status write_event_function(ode_writer *w) {
  const ode_function *event = &w->plan->event;
  int64_t states = w->plan->states;
  int64_t columns = w->layout->columns;
  int directions = ode_declare_directions(w, event->graph);
  int z = ode_declare(w->plan, event->graph, "z", states * (1 + columns));
  int shift = lang_declare(event->graph, &(lang_array){"shift", .size = columns});
  for (int64_t i = 0; i < states; i++) w->outputs[i] = event->result.nodes[i];
  for (int64_t column = 0; column < columns; column++) {
    seed_column(w, event->graph, directions, column);
    for (int64_t i = 0; i < states; i++)
      w->seeds[i] = lang_load(event->graph, z, (1 + column) * states + i);
    w->time_seed = lang_load(event->graph, shift, column);
    TRY(ode_tangent(w, event, w->outputs, states, w->outputs + (1 + column) * states));
  }
  w->time_seed = lang_real(event->graph, 0);
  lang_routine routine = {"ode_event_function",
                          "const int *number, const real *t, const ode_real *z, const real *p, "
                          "const ode_real *seed, const model_data *data, const real *shift, "
                          "ode_real *changed, real *culprit",
                          &(lang_output){"changed", w->outputs, states * (1 + columns)}, 1};
  return lang_emit(event->graph, &routine, w->out);
}

static ofg_status write_observation_model(ode_writer *w) {
  const ode_function *density = &w->plan->observation;
  const ode_layout *layout = w->layout;
  lang_seed seeds[OFG_MAX_ARGUMENTS];
  int seed_count = gather_seeds(w, density, seeds);
  lang_node one = lang_real(density->graph, 1);
  TRY(lang_reverse(density->graph, density->result.nodes, &one, 1, seeds, seed_count));
  for (int64_t k = 0; k < layout->direct; k++)
    w->outputs[k] = w->seeds[layout->varied[layout->sensitivities + k]];
  lang_output outputs[] = {
      {"value", density->result.nodes, 1},
      {"adjoint", w->adjoints, layout->columns || w->variant->reverses ? w->plan->output_count : 0},
      {"direct", w->outputs, layout->direct}};
  lang_routine routine = {"ode_observe",
                          "const real *z, const real *p, const model_data *data, real *value, "
                          "real *adjoint, real *direct, real *culprit",
                          outputs, 3};
  return lang_emit(density->graph, &routine, w->out);
}

static ofg_status write_all(ode_writer *w) {
  const ode_plan *plan = w->plan;
  TRY(ode_write_preamble(w));
  TRY(write_rhs(w));
  if (w->variant->is_stiff) {
    TRY(write_coupling(w));
    TRY(ode_write_matrix(w));
  }
  if (w->variant->tabled) TRY(ode_write_picks(w));
  if (plan->is_exact) TRY(ode_write_linear(w));
  if (plan->has_branches) TRY(ode_write_constraints(plan, w->out));
  if (!lang_is_zero(plan->rhs.graph, plan->excess)) TRY(write_curves(w));
  if (ode_guard_count(plan)) TRY(ode_write_guards(w));
  if (plan->guards.event_count) TRY(write_event_function(w));
  if (plan->segments.has_switches) TRY(write_switches(w));
  if (ode_has_dose_model(plan)) TRY(write_dose_model(w));
  if (plan->initial.graph) TRY(write_initial_state(w));
  if (w->variant->form == ODE_LOG_LIKELIHOOD) TRY(write_observation_model(w));
  if (w->variant->reverses) TRY(ode_write_pullbacks(w));
  if (w->variant->width > 1) TRY(ode_write_hold(w));
  text_printf(w->out, "\n#include \"ode/kernels/ode_%s.h\"\n#include \"ode/kernels/ode_%s.h\"\n",
              plan->is_exact         ? "exact"
              : w->variant->is_stiff ? "stiff"
                                     : "explicit",
              plan->is_exact ? "leap" : "adjoint");
  return text_status(w->out);
}

ofg_status ode_write_routines(ode_plan *plan, const ode_variant *variant, const ode_layout *layout,
                              text *out) {
  ode_writer w = {plan, variant, layout, out};
  int64_t each = larger(2 * plan->states, ODE_DOSE_TERMS);
  w.outputs =
      memory_new((size_t)(each * (1 + layout->columns) + layout->direct), sizeof(lang_node));
  w.seeds = memory_new((size_t)layout->parameters, sizeof(lang_node));
  ofg_status status = w.outputs && w.seeds ? write_all(&w) : OFG_ERROR_MEMORY;
  memory_free(w.seeds);
  memory_free(w.outputs);
  return status;
}
