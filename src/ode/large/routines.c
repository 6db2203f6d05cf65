/* Writes and compiles the code of one variant of a large system:
 *
 *   large_parameter              an element of p
 *   large_pass_at, large_matrix  each pass, and the matrix of a product
 *   large_element                a pass's value at a position, or its first or second derivative
 *   large_curves                 a step's excess at one of a pass's large_curve_count positions
 *   large_switches               a segment's constants, its end, and that end's derivative
 *   large_dose_model             a dose's terms, whose derivatives large_dose_tangents gives
 *
 * One routine serves every column. ode/kernels/large_access.h tells it the column's direction. */
#include <stdio.h>
#include <string.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "ode/large/writer.h"
#include "runtime/code.h"

_Static_assert((int)LARGE_PASS_STORE == LANG_PASS_STORE && (int)LARGE_PASS_SUM == LANG_PASS_SUM &&
                   (int)LARGE_PASS_PRODUCT == LANG_PASS_PRODUCT &&
                   (int)LARGE_PASS_RESULT == LANG_PASS_RESULT,
               "the kernel numbers passes as the language does");

/* A right-hand side that reads more states than this for one is faster on a stored stage. */
enum { MOST_READS_IN_PLACE = 8 };

#define PARAMETERS LARGE_POINT_PARAMETERS "real *out, int *code, real *culprit"
#define CURVE_PARAMETERS LARGE_POINT_PARAMETERS "const real *last, const real *share, real *excess"

int64_t large_stride(const ode_plan *plan) {
  return round_up(larger(plan->states, plan->output_count), 32);
}

int64_t large_temp_count(const ode_plan *plan) {
  int64_t most = 0;
  for (int role = 0; role < LARGE_FUNCTIONS; role++)
    most = larger(most, large_function(plan, role)->passes.temp_count);
  return round_up(most, 8);
}

/* The links from a function's arrays to their tangents. */
typedef struct links {
  lang_seed first[OFG_MAX_ARGUMENTS + 3];
  int first_count;
  lang_seed second[LARGE_DIRECTION_LINKS + 1];
} links;

static lang_seed link_array(lang_graph *graph, int array, const char *call, int64_t offset,
                            int64_t size, bool is_single) {
  const lang_array tangents = {call, offset, size, .is_single = is_single, .is_call = true};
  return (lang_seed){array, lang_declare(graph, &tangents)};
}

static void link_arguments(const ode_plan *plan, const ode_variant *variant,
                           const ode_function *function, bool is_single, links *made) {
  for (int i = function->first; i < function->end; i++) {
    const model_argument *argument = &plan->model.arguments[i];
    if (variant->wanted >> i & 1)
      made->first[made->first_count++] =
          link_array(function->graph, function->arrays[i], "large_seed(at, ", argument->offset,
                     argument->size, is_single);
  }
}

static links link_all(const ode_plan *plan, const ode_variant *variant,
                      const ode_function *function) {
  lang_graph *graph = function->graph;
  bool is_single = plan->is_single && function != &plan->observation;
  int64_t states = function == &plan->observation ? plan->output_count : plan->states;
  int64_t temps = function->passes.temp_count;
  links made = {
      {link_array(graph, function->state, "large_state_tangent(at, ", 0, states, is_single),
       link_array(graph, function->temps, "large_temp_tangent(at, ", 0, temps, false)},
      2};
  link_arguments(plan, variant, function, is_single, &made);
  const bool is_stiff = function == &plan->rhs && variant->is_stiff;
  if (is_stiff || function == &plan->guard || function == &plan->event)
    made.first[made.first_count++] = link_array(
        graph, function->first_array,
        function == &plan->event ? "large_event_time_tangent(at, " : "large_time_tangent(at, ", 0,
        1, false);
  if (!is_stiff) return made;
  made.second[0] =
      link_array(graph, function->state, "large_state_along(at, ", 0, states, is_single);
  made.second[1] = link_array(graph, function->first_array, "large_time_along(at, ", 0, 1, false);
  made.second[2] = link_array(graph, function->temps, "large_temp_along(at, ", 0, temps, false);
  made.second[3] =
      link_array(graph, made.first[1].tangents, "large_temp_second(at, ", 0, temps, false);
  return made;
}

static int derivatives_of(const large_shape *shape, int role) {
  if (role == LARGE_RHS && shape->is_stiff) return shape->columns || shape->reverses ? 2 : 1;
  if (shape->reverses) return 1;
  if (role == LARGE_RHS && shape->has_own_scale) return 1;
  return shape->columns > 0 || (role == LARGE_OBSERVATION && shape->direct > 0);
}

static ofg_status write_pass(const ode_function *function, const links *seeds,
                             const lang_pass *pass, int number, int derivatives, text *out) {
  lang_node value = pass->value;
  for (int order = 0; order <= derivatives && pass->kind != LANG_PASS_PRODUCT; order++) {
    lang_node lower = value;
    if (order == 1)
      TRY(lang_forward(function->graph, &lower, 1, seeds->first, seeds->first_count, &value));
    if (order == 2)
      TRY(lang_forward(function->graph, &lower, 1, seeds->second, LARGE_DIRECTION_LINKS + 1,
                       &value));
    char name[32];
    snprintf(name, sizeof name, "large_pass_%d_%d", number, order);
    const lang_output outputs[] = {
        {"out", &value, 1}, {"code", &pass->code, 1}, {"culprit", &pass->culprit, 1}};
    TRY(lang_emit(function->graph, &(lang_routine){name, PARAMETERS, outputs, order ? 1 : 3, true},
                  out));
  }
  return OFG_OK;
}

/* The derivative of a segment's end. */
static ofg_status find_shift(const ode_plan *plan, const ode_variant *variant, lang_node *shift) {
  links seeds = {0};
  link_arguments(plan, variant, &plan->rhs, plan->is_single, &seeds);
  link_arguments(plan, variant, &plan->guard, plan->is_single, &seeds);
  return lang_forward(plan->rhs.graph, plan->segments.end, 1, seeds.first, seeds.first_count,
                      shift);
}

static ofg_status write_switches(const ode_plan *plan, const ode_variant *variant, text *out) {
  const lang_segments *segments = &plan->segments;
  lang_node shift = 0;
  TRY(find_shift(plan, variant, &shift));
  const lang_output outputs[] = {
      {"end", segments->end, 2}, {"shift", &shift, 1}, segments->reals, segments->ints};
  const lang_routine routine = {"large_switches",
                                "const large_at *at, const real *p, const model_data *data, "
                                "ode_segment *segment, real *end, real *shift",
                                outputs, 4, true};
  return lang_emit(plan->rhs.graph, &routine, out);
}

static ofg_status write_dose_model(const ode_plan *plan, const ode_variant *variant, text *out) {
  static const char *const names[] = {"amount", "lag", "duration", "rate"};
  const ode_function *dose = &plan->dose;
  links seeds = {0};
  link_arguments(plan, variant, dose, false, &seeds);
  lang_node tangents[ODE_DOSE_TERMS];
  TRY(lang_forward(dose->graph, dose->result.nodes, dose->result.size, seeds.first,
                   seeds.first_count, tangents));
  for (int order = 0; order < 2; order++) {
    lang_output outputs[ODE_DOSE_TERMS];
    for (int term = 0; term < dose->result.size; term++)
      outputs[term] = (lang_output){names[term], (order ? tangents : dose->result.nodes) + term, 1};
    const lang_routine routine = {
        order ? "large_dose_tangents" : "large_dose_model",
        "const large_at *at, const int *cmt, const real *amt, const real *p, const model_data "
        "*data, real *amount, real *lag, real *duration, real *rate, real *culprit",
        outputs, (int)dose->result.size, order};
    TRY(lang_emit(dose->graph, &routine, out));
  }
  return OFG_OK;
}

/* A pass whose curves are the same at all positions needs only one. */
static ofg_status write_curves(const ode_plan *plan, text *out) {
  const ode_function *rhs = &plan->rhs;
  const int timed = large_count_timed_passes(plan);
  int counts[2 * (LANG_MAX_PASSES + 1)] = {0};
  for (int i = 0; i < timed; i++) {
    const lang_node *excess = &plan->large.excesses[i];
    if (lang_is_zero(rhs->graph, *excess)) continue;
    bool varies = false;
    TRY(lang_find_reads(rhs->graph, excess, 1, large_timed_function(plan, i)->position, NULL,
                        &varies));
    counts[i] = varies ? large_timed_pass(plan, i)->count : 1;
    char name[32];
    snprintf(name, sizeof name, "large_curves_%d", i);
    const lang_routine routine = {name, CURVE_PARAMETERS, &(lang_output){"excess", excess, 1}, 1,
                                  true};
    TRY(lang_emit(rhs->graph, &routine, out));
  }
  ode_write_list("large_curve_count", counts, timed, out);
  text_printf(out, "OFG_INLINE void large_curves(int which, " CURVE_PARAMETERS ") {\n");
  for (int i = 0; i < timed; i++)
    if (counts[i])
      text_printf(out,
                  "  if (which == %d) large_curves_%d(at, position, t, p, data, segment, last, "
                  "share, excess);\n",
                  i, i);
  text_printf(out, "}\n");
  return OFG_OK;
}

/* The three tables grow side by side. */
typedef struct tables {
  text passes;
  text matrices;
  text elements;
} tables;

static void list_pass(const ode_function *function, const lang_pass *pass, int number,
                      int derivatives, tables *all) {
  text_printf(&all->passes,
              "  if (which == %d) {\n    const large_pass pass = {%d, %d, %d, %d, %d, %d, %d, "
              "%d};\n    return pass;\n  }\n",
              number, pass->kind, pass->count, pass->to, !lang_is_zero(function->graph, pass->code),
              pass->row_stride, pass->column_stride, pass->columns, pass->from);
  for (int i = function->first; i < function->end && pass->kind == LANG_PASS_PRODUCT; i++)
    if (function->arrays[i] == pass->matrix)
      text_printf(&all->matrices, "  if (which == %d) return data->argument%d + %d;\n", number, i,
                  pass->first);
  for (int order = 0; order <= derivatives && pass->kind != LANG_PASS_PRODUCT; order++)
    text_printf(&all->elements,
                "  if (which == %d && order == %d)\n    large_pass_%d_%d(at, position, t, p, data, "
                "segment, out, code, culprit);\n",
                number, order, number, order);
}

/* The phases of the right-hand side's stencils are numbered as passes after the last. */
static ofg_status write_stencils(const large_writer *w, const links *seeds, tables *all,
                                 text *out) {
  const ode_function *rhs = &w->plan->rhs;
  const large_shape *shape = &w->variant->shape;
  const lang_stencils found = w->stencils.found;
  lang_pass pass = rhs->passes.passes[rhs->passes.count - 1];
  if (shape->pulls_stencils) TRY(large_write_stencil_reads(w, seeds->second, out));
  ode_define(out, "LARGE_MOST_PHASES", LANG_MOST_PHASES);
  ode_define(out, "LARGE_STENCILS", found.count);
  ode_write_list("large_period", found.periods, found.count, out);
  pass.code = pass.culprit = lang_int(rhs->graph, 0);
  for (int stencil = 0, phase = 0; stencil < found.count; stencil++)
    for (const int end = phase + found.periods[stencil]; phase < end; phase++) {
      const int number = shape->first_pass[LARGE_FUNCTIONS] + phase;
      pass.value = found.values[phase];
      TRY(write_pass(rhs, seeds, &pass, number, derivatives_of(shape, LARGE_RHS), out));
      list_pass(rhs, &pass, number, derivatives_of(shape, LARGE_RHS), all);
    }
  return OFG_OK;
}

static ofg_status write_functions(const large_writer *w, tables *all, text *out) {
  const ode_plan *plan = w->plan;
  const ode_variant *variant = w->variant;
  const large_shape *shape = &variant->shape;
  for (int role = 0; role < LARGE_FUNCTIONS; role++) {
    const ode_function *function = large_function(plan, role);
    if (shape->first_pass[role] == shape->first_pass[role + 1]) continue;
    const links seeds = link_all(plan, variant, function);
    int derivatives = derivatives_of(shape, role);
    for (int i = 0; i < function->passes.count; i++) {
      TRY(write_pass(function, &seeds, &function->passes.passes[i], shape->first_pass[role] + i,
                     derivatives, out));
      list_pass(function, &function->passes.passes[i], shape->first_pass[role] + i, derivatives,
                all);
    }
    if (role == LARGE_RHS && shape->has_sweeps) TRY(write_stencils(w, &seeds, all, out));
  }
  if (shape->has_switches) TRY(write_switches(plan, variant, out));
  if (ode_has_dose_model(plan)) TRY(write_dose_model(plan, variant, out));
  TRY(write_curves(plan, out));
  TRY(text_status(&all->passes));
  TRY(text_status(&all->matrices));
  TRY(text_status(&all->elements));
  text_printf(out,
              "\nOFG_INLINE large_pass large_pass_at(int which) {\n%s  const large_pass none = "
              "{0};\n  return none;\n}\n\n"
              "OFG_INLINE const real *large_matrix(int which, const model_data *data) {\n%s  "
              "return 0;\n}\n\n"
              "OFG_INLINE void large_element(int which, int order, " PARAMETERS ") {\n%s}\n",
              text_string(&all->passes), text_string(&all->matrices), text_string(&all->elements));
  return text_status(out);
}

static void write_parameter(const model *bound, int count, text *out) {
  text_printf(out, "OFG_INLINE real large_parameter(const view *views, ofg_index k) {\n");
  for (int i = count - 1; i >= 0; i--) {
    const long long offset = bound->arguments[i].offset;
    if (bound->arguments[i].is_in_p)
      text_printf(out, "  if (k >= %lld) return OFG_READ(views[%d], 0, k - %lld);\n", offset, i,
                  offset);
  }
  text_printf(out, "  return 0;\n}\n\n");
}

static void write_shape(const large_shape *shape, text *out) {
  int fields[sizeof *shape / sizeof(int)];
  memcpy(fields, shape, sizeof fields);
  text_printf(out, "#define LARGE_SHAPE {");
  for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) text_printf(out, "%d, ", fields[i]);
  text_printf(out, "}\n");
}

static void write_preamble(const ode_plan *plan, const ode_variant *variant,
                           const ode_layout *layout, text *out) {
  const large_shape *shape = &variant->shape;
  const int *first = shape->first_pass;
  ode_write_sizes(plan, shape->form, layout, out);
  ode_define(out, "LARGE_STRIDE", large_stride(plan));
  ode_define(out, "LARGE_TEMPS", large_temp_count(plan));
  ode_define(out, "LARGE_PASSES", first[LARGE_FUNCTIONS]);
  ode_define(out, "LARGE_RHS_RESULT", first[LARGE_RHS + 1] - 1);
  ode_define(out, "LARGE_GUARD_RESULT", first[LARGE_GUARD + 1] - 1);
  ode_define(out, "LARGE_DOSING_BYTES", large_dosing_bytes(plan, shape));
  ode_define(out, "LARGE_IS_STIFF", shape->is_stiff);
  ode_define(out, "LARGE_HAS_SWEEPS", shape->has_sweeps);
  ode_define(out, "LARGE_IS_SPARSE", shape->is_sparse);
  ode_define(out, "LARGE_SOLVES_IN_PLACE", large_solves_in_place(plan, shape));
  ode_define(out, "LARGE_REVERSES", shape->reverses);
  ode_define(out, "LARGE_IS_TOGETHER", shape->is_together && plan->base.device->traits.is_gpu);
  ode_define(out, "LARGE_HAS_MASS", plan->large.has_mass);
  ode_define(out, "LARGE_HAS_CURVES", shape->has_curves);
  ode_define(out, "LARGE_IS_RESIDENT", large_is_resident(plan, variant));
  ode_define(out, "LARGE_COMBINES_IN_PLACE", shape->combines_in_place);
  ode_define(out, "LARGE_CHOOSES_OUTPUTS", plan->outputs != NULL);
  write_shape(shape, out);
  ode_write_list("ode_column", layout->varied, layout->sensitivities + layout->direct, out);
  write_parameter(&plan->model, ode_argument_count(plan, shape->form), out);
  text_printf(out, "#include \"ode/kernels/large_access.h\"\n\n");
}

static ofg_status find_shape(const ode_plan *plan, ode_variant *variant, const ode_layout *layout) {
  large_shape *shape = &variant->shape;
  *shape = (large_shape){(int)plan->states,
                         (int)layout->sensitivities,
                         (int)layout->direct,
                         variant->form,
                         variant->is_stiff,
                         plan->large.has_algebraic,
                         plan->segments.has_switches,
                         plan->dosing.has_doses,
                         plan->guards.event_count,
                         plan->accumulator_count,
                         .has_own_scale = plan->has_own_scale,
                         .has_branches = plan->has_branches,
                         .is_sparse = variant->is_stiff && plan->large.jacobian.lu,
                         .reverses = variant->reverses,
                         .has_sweeps = !plan->base.device->traits.is_gpu,
                         .width = variant->reverses ? 3 : 1 + (int)layout->sensitivities};
  lang_node shift = lang_real(plan->rhs.graph, 0);
  if (shape->reverses && plan->segments.can_move) TRY(find_shift(plan, variant, &shift));
  shape->pulls_switches = !lang_is_zero(plan->rhs.graph, shift);
  for (int i = plan->dose.first; i < plan->dose.end && shape->reverses && shape->has_doses; i++)
    shape->pulls_doses |= (int)(variant->wanted >> i & 1);
  for (int i = 0; i < large_count_timed_passes(plan); i++) {
    bool reads_temps = false;
    TRY(lang_find_reads(plan->rhs.graph, &plan->large.excesses[i], 1, plan->rhs.temps, NULL,
                        &reads_temps));
    shape->has_curves |= !lang_is_zero(plan->rhs.graph, plan->large.excesses[i]);
    shape->curves_read_temps |= reads_temps;
  }
  shape->looks_ahead = shape->has_curves && !plan->large.has_mass;
  for (int role = 0; role < LARGE_FUNCTIONS; role++) {
    bool is_used = role != LARGE_OBSERVATION || variant->form == ODE_LOG_LIKELIHOOD;
    shape->first_pass[role + 1] =
        shape->first_pass[role] + (is_used ? large_function(plan, role)->passes.count : 0);
  }
  int64_t reads = 0;
  for (int i = 0; i < plan->rhs.passes.count; i++)
    TRY(lang_count_reads(plan->rhs.graph, plan->rhs.passes.passes[i].value, plan->rhs.state,
                         &reads));
  shape->combines_in_place = large_is_resident(plan, variant) && reads <= MOST_READS_IN_PLACE;
  return OFG_OK;
}

ofg_status large_compile(ode_plan *plan, ode_variant *variant, ode_layout *layout) {
  if (variant->is_stiff) TRY(large_prepare_matrix(plan));
  TRY(find_shape(plan, variant, layout));
  layout->pulls_doses = variant->shape.pulls_doses;
  variant->shape.is_together = large_may_run_together(plan, variant);
  large_writer w = {plan, variant};
  if (variant->shape.has_sweeps) TRY(large_find_stencils(&w));
  if (variant->reverses) TRY(large_prepare_adjoint(plan, variant));
  if (variant->obstacle) return OFG_OK;
  text code = {0};
  tables all = {0};
  write_preamble(plan, variant, layout, &code);
  ode_define(&code, "LARGE_STENCIL_READS", larger(w.stencils.read_count, 0));
  ofg_status status = write_functions(&w, &all, &code);
  if (status == OFG_OK)
    status = code_kernel(plan->base.device, &plan->base.settings, "ode/kernels/large_system.h",
                         text_string(&code), "large_system", &variant->kernel);
  text_free(&code);
  text_free(&all.passes);
  text_free(&all.matrices);
  text_free(&all.elements);
  return status;
}
