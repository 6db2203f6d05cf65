/* Solves all the subjects of a call of one of Torsten's numerical solvers as one ensemble. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "offgrad/ode.h"
#include "term/event_site.h"
#include "term/solver.h"

enum { CONTROL_RTOL, CONTROL_ATOL, CONTROL_STEPS, CONTROL_COUNT = 6 };

/* For the estimate: the steps from one record or dose to the next. */
static const double STEPS_FOR_STOP = 4;

static const char BY_OCCASION[] =
    "\nvector offgrad_pmx_by_occasion(real t, vector y, array[] real theta, data array[,] real x_r,"
    " array[,] int x_i, array[,] int slots, data vector knots) {\n"
    "  int k = offgrad_knot(t, knots);\n"
    "  return %s(t, y, theta[slots[k]], x_r[k], x_i[k]);\n}\n";

static const char DOSE_MODEL[] =
    "\nvector offgrad_pmx_dose(int cmt, real amt, int biovar, int tlag, data real known_lag%s) {\n"
    "%s  real lag = tlag ? own[tlag] : known_lag;\n"
    "  if (is_nan(lag)) reject(\"tlag is not a number\");\n"
    "  return [biovar ? own[biovar] * amt : amt%s]';\n}\n";

static bool wants_probe(const solver_site *site) {
  for (int i = EVENTS_THETA; i <= EVENTS_TLAG; i++)
    for (int64_t member = 0; !site->inputs[i].is_data && member < site->members; member++)
      if (site->inputs[i].dims[2 * member] > 1) return true;
  return false;
}

static ofg_status survey(const solver_site *site, double *work) {
  lang_arena arena = {0};
  event_ensemble ensemble;
  const ofg_status status = event_site_map(site, &arena, &ensemble);
  lang_arena_free(&arena);
  *work = ODE_STEP_WORK * STEPS_FOR_STOP * ensemble.stops * (double)ensemble.states *
          (double)(1 + ensemble.rhs.size + ensemble.doses.size);
  return status;
}

/* Sensitivities to every row's parameters would grow as the square of the rows. */
static bool is_linearised(const solver_site *site) {
  (void)site;
  return false;
}

/* The plan */

/* The strictest among the members. */
static double control(const solver_site *site, int which) {
  const solver_input *controls = &site->inputs[EVENTS_CONTROLS];
  double least = INFINITY;
  for (int64_t i = which; i < controls->size; i += CONTROL_COUNT)
    least = fmin(least, ((const double *)controls->values)[i]);
  return least;
}

static void write_source(const term_solver *solver, const char *own, text *out) {
  const event_ensemble *ensemble = solver->state;
  const bool has_parameters = ensemble->doses.size > 0;
  text_printf(out, "%s", own);
  if (ensemble->occasions > 1 && !strstr(own, "int offgrad_knot"))
    text_printf(out, "\n#include offgrad_tables.stan\n");
  if (ensemble->occasions > 1) text_printf(out, BY_OCCASION, solver->site->is.function);
  text_printf(out, DOSE_MODEL, has_parameters ? ", array[] real own" : "",
              has_parameters ? "" : "  array[1] real own = {0};\n",
              ensemble->has_lags ? ", lag > 1e-12 ? lag : 0" : "");
}

static ofg_argument by_member(const event_ensemble *ensemble, ofg_data *const *data,
                              event_column_name name, bool has_occasions) {
  const event_column *column = &ensemble->columns[name];
  ofg_argument argument = {data[name], column->count > 1 ? OFG_PER_MEMBER : OFG_SHARED};
  argument.dims[0] = has_occasions ? ensemble->occasions : column->size;
  argument.dims[1] = has_occasions ? column->size / ensemble->occasions : 0;
  return argument;
}

static ofg_status create_plan(term_solver *solver, ofg_context *context, const ofg_source *source,
                              ofg_data *const *data) {
  const solver_site *site = solver->site;
  const event_ensemble *ensemble = solver->state;
  const bool has_occasions = ensemble->occasions > 1;
  const ofg_argument rhs[] = {ensemble->rhs.size ? (ofg_argument){.dims = {ensemble->rhs.size}}
                                                 : by_member(ensemble, data, COLUMN_THETA, false),
                              by_member(ensemble, data, COLUMN_X_R, has_occasions),
                              by_member(ensemble, data, COLUMN_X_I, has_occasions),
                              by_member(ensemble, data, COLUMN_SLOTS, true),
                              by_member(ensemble, data, COLUMN_KNOTS, false)};
  const ofg_argument dose[] = {{data[COLUMN_BIOVAR_SLOT], OFG_PER_DOSE},
                               {data[COLUMN_LAG_SLOT], OFG_PER_DOSE},
                               {data[COLUMN_KNOWN_LAG], OFG_PER_DOSE},
                               {.dims = {ensemble->doses.size}}};
  ofg_ode_spec spec = {.struct_size = sizeof spec,
                       .source = *source,
                       .rhs = {has_occasions ? "offgrad_pmx_by_occasion" : site->is.function, rhs,
                               has_occasions ? 5 : 3},
                       .states = ensemble->states,
                       .members = site->members,
                       .t0 = data[COLUMN_T0],
                       .ts = data[COLUMN_TS],
                       .counts = data[COLUMN_RECORD_COUNTS],
                       .rtol = control(site, CONTROL_RTOL),
                       .atol = control(site, CONTROL_ATOL),
                       .max_steps = (int64_t)fmin(
                           ensemble->most_stops * control(site, CONTROL_STEPS), ODE_MOST_STEPS),
                       .doses = {data[COLUMN_DOSE_COUNTS], data[COLUMN_TIME], data[COLUMN_AMT],
                                 data[COLUMN_CMT], data[COLUMN_RATE], data[COLUMN_EVID],
                                 data[COLUMN_II], data[COLUMN_ADDL], data[COLUMN_SS]},
                       .dose_dur = data[COLUMN_DUR]};
  if (!(spec.rtol > 0 && spec.atol > 0 && spec.max_steps > 0))
    return fail(OFG_ERROR_MODEL, "a tolerance or a limit must be positive");
  if (ensemble->has_lags || ensemble->doses.size)
    spec.doses.model = (ofg_function){"offgrad_pmx_dose", dose, ensemble->doses.size ? 4 : 3};
  return ofg_ode_create(context, &spec, &solver->plan);
}

static ofg_status create(term_solver *solver, ofg_context *context, const ofg_source *source) {
  event_ensemble mapped;
  TRY(event_site_map(solver->site, &solver->arena, &mapped));
  ofg_status status = OFG_OK;
  if (!(solver->state = lang_arena_new(&solver->arena, 1, sizeof mapped, &status))) return status;
  memcpy(solver->state, &mapped, sizeof mapped);
  solver->scratch_size =
      mapped.states + 2 * solver->site->members * (mapped.rhs.size + mapped.doses.size);
  text whole = {0};
  write_source(solver, source->text, &whole);
  status = text_status(&whole);
  ofg_data *data[COLUMN_COUNT] = {0};
  for (int i = 0; i < COLUMN_COUNT && status == OFG_OK; i++) {
    const event_column *column = &mapped.columns[i];
    const ofg_array array = column->is_int
                                ? ofg_int_items(column->values, column->size, column->count)
                                : ofg_items(column->values, column->size, column->count);
    status = ofg_data_put(context, OFG_UID_FROM_CONTENT, &array, &data[i]);
  }
  const ofg_source extended = {text_string(&whole), source->file_name, source->include_paths};
  if (status == OFG_OK) status = create_plan(solver, context, &extended, data);
  for (int i = 0; i < COLUMN_COUNT; i++) ofg_data_release(data[i]);
  text_free(&whole);
  return status;
}

/* Evaluations */

static ofg_status check_twins(const term_solver *solver, const double *gathered) {
  const int32_t *twins = ((const event_ensemble *)solver->state)->twins;
  for (int64_t i = 0; i < solver->site->gathered_size; i++) {
    if (!twins[i] || gathered[i] == gathered[twins[i] - 1]) continue;
    return isnan(gathered[i])
               ? fail(OFG_REJECT_NOT_FINITE, "theta, biovar or tlag is not a number")
               : fail(OFG_ERROR_UNSUPPORTED, "the parameters decide at which rows theta, biovar or "
                                             "tlag changes");
  }
  return OFG_OK;
}

static ofg_status evaluate(const term_solver *solver, const solver_call *call) {
  const solver_site *site = solver->site;
  const event_ensemble *ensemble = solver->state;
  const int64_t states = ensemble->states;
  TRY(check_twins(solver, call->gathered));
  ofg_input parameters[2];
  const event_parameters *lists[2];
  ofg_ode_call request = {sizeof request, {ofg_vector(call->scratch, states)}, parameters};
  memset(call->scratch, 0, (size_t)states * sizeof(double));
  double *next = call->scratch + states;
  for (int i = 0; i < 2; i++) {
    const event_parameters *list = i ? &ensemble->doses : &ensemble->rhs;
    const int64_t count = list->size * site->members;
    if (count == 0) continue;
    for (int64_t k = 0; k < count; k++)
      next[k] = list->places[k] < 0 ? 0 : call->gathered[list->places[k]];
    lists[request.parameter_count] = list;
    parameters[request.parameter_count++] = (ofg_input){
        ofg_items(next, list->size, site->members),
        call->adjoints ? ofg_items(next + count, list->size, site->members) : (ofg_array){0}};
    next += 2 * count;
  }
  if (!call->adjoints) {
    request.y = ofg_items(call->solved + site->result, states, site->result_size / states);
    return ofg_ode_solve(solver->plan, &request);
  }
  request.y_adjoint = ofg_items(call->adjoints, states, site->result_size / states);
  TRY(ofg_ode_pullback(solver->plan, &request));
  memset(call->gathered_adjoints, 0, (size_t)site->gathered_size * sizeof(double));
  for (int i = 0; i < request.parameter_count; i++) {
    const double *derivatives = parameters[i].derivative.data;
    for (int64_t k = 0; k < lists[i]->size * site->members; k++)
      if (lists[i]->places[k] >= 0) call->gathered_adjoints[lists[i]->places[k]] += derivatives[k];
  }
  return OFG_OK;
}

const solver_table event_solver_table = {survey,   is_linearised, create,
                                         evaluate, evaluate,      wants_probe};
