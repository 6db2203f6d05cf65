/* Writes the sizes, tables and routines of one variant:
 *
 *   ode_column, ode_direct  the index in p of each wanted derivative
 *   ode_inlet               the cmt of each compartment that receives infusions
 *   ode_output              the state that each element of a record shows
 *   ODE_SHARE               what a unit dose into an equation adds to a state
 *   ode_rhs                 the slope of z
 *   ode_coupling            the change in the columns' slopes, along a change of time and state
 *   ode_switches            a segment's constants, and its end
 *   ode_dose_model          a dose's amount, lag and duration
 *   ode_initial_state       z at the start, if a function gives it
 *   ode_observe             a record's log density
 *
 * Each wanted element of y0 or of another parameter is a column of sensitivities, which forward
 * mode advances. The observation model's own are not: it is differentiated in reverse. */
#include "ode/routines.h"

#include <float.h>
#include <math.h>

#include "core/counts.h"
#include "core/error.h"
#include "core/memory.h"

typedef struct writer {
  ode_plan *plan;
  const ode_variant *variant;
  const ode_layout *layout;
  text *out;
  lang_node *outputs; /* room for twice z, or for a dose's terms, or for the direct gradient */
  lang_node seeds[MAX_PARAMETER_ELEMENTS]; /* laid out like p, the state taking y0's place */
  lang_node rate_seeds[ODE_MOST_STATES];
  lang_node adjoints[ODE_MOST_STATES]; /* of a record */
} writer;

static bool is_wanted(const writer *w, int argument) { return w->variant->wanted >> argument & 1; }

/* Sizes and tables */

void ode_define(text *out, const char *name, int64_t value) {
  text_printf(out, "#define %s %lld\n", name, (long long)value);
}

/* A double that reads back exactly, whatever the locale. */
static void write_number(double number, text *out) {
  int exponent = 0;
  double digits = ldexp(frexp(number, &exponent), DBL_MANT_DIG);
  text_printf(out, "%s0x%llxp%d, ", number < 0 ? "-" : "", (unsigned long long)fabs(digits),
              exponent - DBL_MANT_DIG);
}

static void write_tables(const writer *w) {
  const ode_plan *plan = w->plan;
  long long n = plan->states;
  if (plan->mass.is_coupled) {
    text_printf(w->out, "OFG_TABLE ode_real ODE_MASS[%lld][%lld] = {", n, n);
    for (int64_t at = 0; at < n * n; at++) write_number(plan->mass.reduced[at], w->out);
    text_printf(w->out, "};\n");
  }
  if (!plan->dosing.has_doses || !plan->mass.transform) {
    text_printf(w->out, "#define ODE_SHARE(state, equation) ((state) == (equation))\n");
    return;
  }
  text_printf(w->out,
              "#define ODE_SHARE(state, equation) ODE_TRANSFORM[state][equation]\n"
              "OFG_DEVICE_TABLE real ODE_TRANSFORM[%lld][%lld] = {",
              n, n);
  for (int64_t at = 0; at < n * n; at++) write_number(plan->mass.transform[at], w->out);
  text_printf(w->out, "};\n");
}

void ode_write_list(const char *name, const int *list, int64_t count, text *out) {
  text_printf(out, "OFG_INLINE int %s(int k) {\n", name);
  for (int64_t end = 1; end <= count; end++)
    if (end == count || list[end] != list[end - 1] + 1)
      text_printf(out, "  if (k < %lld) return k + %lld;\n", (long long)end,
                  (long long)(list[end - 1] - (end - 1)));
  text_printf(out, "  return -1;\n}\n\n");
}

void ode_write_sizes(const ode_plan *plan, int form, const ode_layout *layout, text *out) {
  ode_define(out, "OFG_MEETS_SINGLES", plan->is_single);
  model_write(&plan->model, ode_argument_count(plan, form),
              form == ODE_SOLVE ? plan->output_count : 1, out);
  ode_define(out, "ODE_FORM", form);
  ode_define(out, "ODE_SINGLE", plan->is_single);
  ode_define(out, "ODE_STATES", plan->states);
  ode_define(out, "ODE_OUTPUTS", plan->output_count);
  ode_define(out, "ODE_COLUMNS", layout->columns);
  ode_define(out, "ODE_DIRECT", layout->direct);
  ode_define(out, "ODE_SWITCHES", plan->segments.has_switches);
  ode_define(out, "ODE_HELD_REALS", plan->segments.reals.count);
  ode_define(out, "ODE_HELD_INTS", plan->segments.ints.count);
  ode_define(out, "ODE_HAS_DOSES", plan->dosing.has_doses);
  ode_define(out, "ODE_INLETS", plan->dosing.inlet_count);
}

static void write_preamble(const writer *w) {
  const ode_plan *plan = w->plan;
  const ode_layout *layout = w->layout;
  bool has_dose_model = plan->dosing.has_doses && plan->dose.graph;
  ode_write_sizes(plan, w->variant->form, layout, w->out);
  ode_define(w->out, "ODE_PARTS", w->variant->parts);
  ode_define(w->out, "ODE_WIDTH", w->variant->width);
  ode_define(w->out, "ODE_UNROLLS_STAGES", layout->unrolls_stages);
  ode_define(w->out, "ODE_HAS_DOSE_MODEL", has_dose_model);
  ode_define(w->out, "ODE_HAS_INITIAL_STATE", plan->initial.graph != NULL);

  ode_define(w->out, "ODE_GATES_CURVE", plan->segments.has_gated_curve);
  ode_define(w->out, "ODE_EVENTS_MOVE", plan->segments.can_move || has_dose_model);
  ode_define(w->out, "ODE_ALGEBRAIC", plan->mass.algebraic_count);
  ode_define(w->out, "ODE_MASS_IS_COUPLED", plan->mass.is_coupled);
  ode_define(w->out, "ODE_DENSE", plan->jacobian.is_dense);
  ode_define(w->out, "ODE_IS_AUTONOMOUS", !plan->jacobian.drifts);
  text_printf(w->out,
              "#define ODE_IS_ALGEBRAIC(i) (ODE_ALGEBRAIC && 0x%llxULL >> (i) & 1)\n"
              "#include \"kernels/ode_segment.h\"\n\n",
              (unsigned long long)ode_algebraic_set(plan));
  write_tables(w);
  int outputs[ODE_MOST_STATES];
  for (int64_t i = 0; i < plan->output_count; i++) outputs[i] = (int)ode_output_state(plan, i);
  ode_write_list("ode_output", outputs, plan->output_count, w->out);
  ode_write_list("ode_inlet", plan->dosing.inlets, plan->dosing.inlet_count, w->out);
  ode_write_list("ode_column", layout->varied, layout->sensitivities, w->out);
  ode_write_list("ode_direct", layout->varied + layout->sensitivities, layout->direct, w->out);
}

/* Derivatives */

/* Points a seed at the writer's nodes for each array that may vary. */
static int gather_seeds(writer *w, const ode_function *function, lang_seed *seeds) {
  int count = 0;
  if (function == &w->plan->rhs || (function == &w->plan->initial && is_wanted(w, 0)))
    seeds[count++] = (lang_seed){function->state, .nodes = w->seeds};
  if (function == &w->plan->observation)
    seeds[count++] = (lang_seed){function->state, .nodes = w->adjoints};
  if (function == &w->plan->rhs)
    seeds[count++] = (lang_seed){w->plan->dosing.rates, .nodes = w->rate_seeds};
  for (int i = function->first; i < function->end; i++)
    if (is_wanted(w, i))
      seeds[count++] =
          (lang_seed){function->arrays[i], .nodes = w->seeds + w->plan->model.arguments[i].offset};
  return count;
}

static ofg_status tangent(writer *w, const ode_function *function, const lang_node *values,
                          int64_t count, lang_node *tangents) {
  lang_seed seeds[OFG_MAX_ARGUMENTS + 1];
  int seed_count = gather_seeds(w, function, seeds);
  return lang_forward(function->graph, values, count, seeds, seed_count, tangents);
}

static int declare_directions(const writer *w, lang_graph *graph) {
  return ode_declare(w->plan, graph, "seed", w->layout->columns * w->layout->parameters);
}

/* Seeds the parameters along a column. One part knows its directions now, so their zeros drop out.
 * Several share one code. */
static void aim(writer *w, lang_graph *graph, int directions, int64_t column) {
  const ode_layout *layout = w->layout;
  for (int64_t k = 0; k < layout->sensitivities; k++)
    w->seeds[layout->varied[k]] =
        w->variant->parts == 1
            ? lang_real(graph, k == column)
            : lang_load(graph, directions, column * layout->parameters + layout->varied[k]);
}

/* Adds the Jacobian in the state, times each column of sensitivities, to that column's slope. */
static ofg_status add_jacobian_products(writer *w, int z) {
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

/* Leaves the slope of z in the writer's outputs. */
static ofg_status write_rhs(writer *w) {
  const ode_plan *plan = w->plan;
  lang_graph *graph = plan->rhs.graph;
  int64_t states = plan->states;
  int64_t columns = w->layout->columns;
  int64_t inlets = plan->dosing.inlet_count;
  int z = ode_declare(plan, graph, "z", states * (1 + columns));
  int rates = lang_declare(graph, &(lang_array){"segment->rates", .size = inlets * (1 + columns)});
  int directions = declare_directions(w, graph);
  /* With more columns than states, forming the Jacobian once beats a sweep for each column. */
  bool shares_jacobian = columns > states;
  for (int64_t i = 0; i < states; i++) w->outputs[i] = plan->slopes[i];
  for (int64_t column = 0; column < columns; column++) {
    aim(w, graph, directions, column);
    for (int64_t i = 0; i < states; i++)
      w->seeds[i] =
          shares_jacobian ? lang_real(graph, 0) : lang_load(graph, z, (1 + column) * states + i);
    for (int64_t k = 0; k < inlets; k++)
      w->rate_seeds[k] = lang_load(graph, rates, (1 + column) * inlets + k);
    TRY(tangent(w, &plan->rhs, plan->slopes, states, w->outputs + (1 + column) * states));
  }
  if (shares_jacobian) TRY(add_jacobian_products(w, z));
  lang_routine routine = {"ode_rhs", ODE_POINT_PARAMETERS "ode_real *slope, real *culprit",
                          &(lang_output){"slope", w->outputs, states * (1 + columns)}, 1};
  return lang_emit(graph, &routine, w->out);
}

static ofg_status write_coupling(writer *w) {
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
  return lang_emit(graph, &routine, w->out);
}

static ofg_status write_switches(writer *w) {
  const ode_plan *plan = w->plan;
  const lang_segments *segments = &plan->segments;
  lang_graph *graph = plan->rhs.graph;
  int directions = declare_directions(w, graph);
  for (int64_t column = 0; column < w->layout->columns; column++) {
    aim(w, graph, directions, column);
    TRY(tangent(w, &plan->rhs, segments->end, 1, &w->outputs[column]));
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

static ofg_status write_dose_model(writer *w) {
  static const char *const names[] = {"amount", "lag", "duration"};
  const ode_function *dose = &w->plan->dose;
  int64_t width = 1 + w->layout->columns;
  int directions = declare_directions(w, dose->graph);
  lang_output outputs[ODE_DOSE_TERMS];
  for (int64_t term = 0; term < dose->result.size; term++) {
    lang_node *nodes = w->outputs + term * width;
    outputs[term] = (lang_output){names[term], nodes, width};
    nodes[0] = dose->result.nodes[term];
    for (int64_t column = 0; column < w->layout->columns; column++) {
      aim(w, dose->graph, directions, column);
      TRY(tangent(w, dose, nodes, 1, nodes + 1 + column));
    }
  }
  lang_routine routine = {
      "ode_dose_model",
      "const int *cmt, const real *amt, const real *p, const ode_real *seed, "
      "const model_data *data, real *amount, real *lag, real *duration, real *culprit",
      outputs, (int)dose->result.size};
  return lang_emit(dose->graph, &routine, w->out);
}

static ofg_status write_initial_state(writer *w) {
  const ode_function *initial = &w->plan->initial;
  int64_t states = w->plan->states;
  int directions = declare_directions(w, initial->graph);
  for (int64_t i = 0; i < states; i++) w->outputs[i] = initial->result.nodes[i];
  for (int64_t column = 0; column < w->layout->columns; column++) {
    aim(w, initial->graph, directions, column);
    TRY(tangent(w, initial, w->outputs, states, w->outputs + (1 + column) * states));
  }
  lang_routine routine = {
      "ode_initial_state",
      "const real *p, const ode_real *seed, const model_data *data, ode_real *z, real *culprit",
      &(lang_output){"z", w->outputs, states * (1 + w->layout->columns)}, 1};
  return lang_emit(initial->graph, &routine, w->out);
}

static ofg_status write_observation_model(writer *w) {
  const ode_function *density = &w->plan->observation;
  const ode_layout *layout = w->layout;
  lang_seed seeds[OFG_MAX_ARGUMENTS];
  int seed_count = gather_seeds(w, density, seeds);
  lang_node one = lang_real(density->graph, 1);
  TRY(lang_reverse(density->graph, density->result.nodes, &one, 1, seeds, seed_count));
  for (int64_t k = 0; k < layout->direct; k++)
    w->outputs[k] = w->seeds[layout->varied[layout->sensitivities + k]];
  lang_output outputs[] = {{"value", density->result.nodes, 1},
                           {"adjoint", w->adjoints, layout->columns ? w->plan->output_count : 0},
                           {"direct", w->outputs, layout->direct}};
  lang_routine routine = {"ode_observe",
                          "const real *z, const real *p, const model_data *data, real *value, "
                          "real *adjoint, real *direct, real *culprit",
                          outputs, 3};
  return lang_emit(density->graph, &routine, w->out);
}

static ofg_status write_all(writer *w) {
  const ode_plan *plan = w->plan;
  write_preamble(w);
  TRY(write_rhs(w));
  if (plan->is_stiff) {
    TRY(write_coupling(w));
    TRY(ode_write_matrix(plan, w->out));
  }
  if (plan->segments.has_switches) TRY(write_switches(w));
  if (plan->dosing.has_doses && plan->dose.graph) TRY(write_dose_model(w));
  if (plan->initial.graph) TRY(write_initial_state(w));
  if (w->variant->form == ODE_LOG_LIKELIHOOD) TRY(write_observation_model(w));
  text_printf(w->out, "\n#include \"kernels/ode_%s.h\"\n", plan->is_stiff ? "stiff" : "explicit");
  return text_status(w->out);
}

ofg_status ode_write_routines(ode_plan *plan, const ode_variant *variant, const ode_layout *layout,
                              text *out) {
  writer w = {plan, variant, layout, out};
  int64_t each = larger(2 * plan->states, ODE_DOSE_TERMS);
  w.outputs =
      memory_new((size_t)(each * (1 + layout->columns) + layout->direct), sizeof(lang_node));
  ofg_status status = w.outputs ? write_all(&w) : OFG_ERROR_MEMORY;
  memory_free(w.outputs);
  return status;
}
