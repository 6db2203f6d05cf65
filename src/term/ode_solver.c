/* Solves all the members of a call of one of Stan's ODE solvers as one ensemble. */
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "ode/ode.h"
#include "term/solver.h"

/* Past this many sensitivities, a gradient solves twice and stores none. */
enum { MOST_SENSITIVITIES = 1 << 24 };

/* With more parameters than this, a second solve costs little, and a pullback may take an adjoint.
 */
enum { MOST_LINEARISED = 20 };

/* For the estimate. */
static const double TYPICAL_STEPS = 50;

static int first_argument(const solver_site *site) {
  return ODE_INPUT_CONTROLS + (int)strlen(site->is.ode->controls);
}

static int64_t states_of(const solver_site *site) { return site->inputs[ODE_INPUT_Y0].dims[0]; }

static int64_t records_of(const solver_site *site, int64_t member) {
  const solver_input *ts = &site->inputs[ODE_INPUT_TS];
  return ts->dims[ts->is_shared ? 0 : member];
}

/* Stan's own conditions on the arguments */

static const char *name_of(const solver_site *site, int input) {
  static const char *const names[] = {"the initial state", "the initial time", "the output times"};
  return input < ODE_INPUT_CONTROLS     ? names[input]
         : input < first_argument(site) ? "a tolerance or a limit"
                                        : "an argument";
}

static ofg_status check_input(const solver_site *site, int which) {
  const solver_input *input = &site->inputs[which];
  const bool is_control = which >= ODE_INPUT_CONTROLS && which < first_argument(site);
  const char *name = name_of(site, which);
  if (!input->is_data && which != ODE_INPUT_Y0 && which < first_argument(site))
    return fail(OFG_ERROR_MODEL, "%s must be data", name);
  if (!input->is_even && which != ODE_INPUT_TS)
    return fail(OFG_ERROR_MODEL, "%s must have the same size in all of its calls", name);
  if (lang_type_rank(input->type) > OFG_MAX_RANK)
    return check_limit(lang_type_rank(input->type), OFG_MAX_RANK, "dimensions in an argument");
  if (!input->is_data || input->type.base == LANG_INT) return OFG_OK;
  const double *values = input->values;
  if (!numbers_are_finite(values, input->size))
    return fail(OFG_ERROR_MODEL, "%s must be finite", name);
  for (int64_t i = 0; is_control && i < input->size; i++)
    if (values[i] <= 0) return fail(OFG_ERROR_MODEL, "%s must be positive", name);
  return OFG_OK;
}

static ofg_status check_times(const solver_site *site) {
  const solver_input *t0 = &site->inputs[ODE_INPUT_T0];
  const solver_input *ts = &site->inputs[ODE_INPUT_TS];
  const double *times = ts->values;
  for (int64_t member = 0; member < site->members; member++) {
    if (records_of(site, member) == 0) return fail(OFG_ERROR_MODEL, "there are no output times");
    const double start = ((const double *)t0->values)[t0->is_shared ? 0 : member];
    if (start >= times[0])
      return fail(OFG_ERROR_MODEL, "the initial time is %g, but must be before %g", start,
                  times[0]);
    if (!ts->is_shared) times += records_of(site, member);
  }
  return OFG_OK;
}

static ofg_status survey(const solver_site *site, double *work) {
  TRY(check_limit(site->input_count - first_argument(site), OFG_MAX_ARGUMENTS - 1, "arguments"));
  for (int i = 0; i < site->input_count; i++) TRY(check_input(site, i));
  if (states_of(site) == 0) return fail(OFG_ERROR_MODEL, "the initial state is empty");
  TRY(check_times(site));
  const double columns = 1 + (double)site->gathered_size / (double)site->members;
  *work = ODE_STEP_WORK * columns *
          ((double)site->result_size + TYPICAL_STEPS * (double)(site->members * states_of(site)));
  return OFG_OK;
}

static bool is_linearised(const solver_site *site) {
  double sensitivities = 0;
  for (int i = 0; i < site->input_count; i++)
    sensitivities += (double)site->inputs[i].jacobian_size;
  return sensitivities <= MOST_SENSITIVITIES &&
         site->gathered_size <= MOST_LINEARISED * site->members;
}

/* The plan */

/* The strictest among the members, and among the controls of one letter. */
static double control(const solver_site *site, char letter, double otherwise) {
  const char *controls = site->is.ode->controls;
  double least = INFINITY;
  for (int k = 0; controls[k]; k++) {
    const solver_input *input = &site->inputs[ODE_INPUT_CONTROLS + k];
    for (int64_t i = 0; controls[k] == letter && i < input->size; i++)
      least = fmin(least, ((const double *)input->values)[i]);
  }
  return isinf(least) ? otherwise : least;
}

/* Stan limits the steps between two output times. */
static int64_t most_steps(const solver_site *site) {
  double records = 1;
  for (int64_t member = 0; member < site->members; member++)
    records = fmax(records, (double)records_of(site, member));
  return (int64_t)ceil(
      fmin(records * control(site, 's', site->is.ode->most_steps), ODE_MOST_STEPS));
}

static ofg_status put_inputs(term_solver *solver, ofg_context *context) {
  const solver_site *site = solver->site;
  for (int i = 0; i < site->input_count; i++) {
    const solver_input *input = &site->inputs[i];
    if (input->is_data && (i < ODE_INPUT_CONTROLS || i >= first_argument(site)))
      TRY(solver_put(solver, context, i,
                     input->is_shared ? 1
                     : input->is_even ? site->members
                                      : input->size));
  }
  return OFG_OK;
}

static ofg_status create(term_solver *solver, ofg_context *context, const ofg_source *source) {
  const solver_site *site = solver->site;
  TRY(put_inputs(solver, context));
  ofg_argument arguments[OFG_MAX_ARGUMENTS] = {0};
  const int first = first_argument(site);
  for (int i = first; i < site->input_count; i++) {
    const solver_input *input = &site->inputs[i];
    ofg_argument *argument = &arguments[i - first];
    argument->data = solver->data[i];
    argument->scope = input->is_data && !input->is_shared ? OFG_PER_MEMBER : OFG_SHARED;
    for (int axis = 0; axis < lang_type_rank(input->type); axis++)
      argument->dims[axis] = input->dims[axis];
  }
  ofg_ode_spec spec = {.struct_size = sizeof spec,
                       .source = *source,
                       .rhs = {site->is.function, arguments, site->input_count - first},
                       .states = states_of(site),
                       .members = site->members,
                       .t0 = solver->data[ODE_INPUT_T0],
                       .ts = solver->data[ODE_INPUT_TS],
                       .rtol = control(site, 'r', site->is.ode->tolerance),
                       .atol = control(site, 'a', site->is.ode->tolerance),
                       .max_steps = most_steps(site)};
  const solver_input *ts = &site->inputs[ODE_INPUT_TS];
  const ofg_array counts = ofg_int_items(ts->dims, 1, site->members);
  if (!ts->is_even) TRY(ofg_data_put(context, OFG_UID_FROM_CONTENT, &counts, &spec.counts));
  const ofg_status status = ofg_ode_create(context, &spec, &solver->plan);
  ofg_data_release(spec.counts);
  /* A large system that proves stiff goes on only with host arrays. */
  solver->takes_device_arrays = status == OFG_OK && !((const ode_plan *)solver->plan)->is_large;
  return status;
}

/* Evaluations */

static ofg_input parameter_of(const solver_site *site, const solver_input *input,
                              const solver_call *call) {
  const int64_t size = input->size / site->members;
  const int64_t states = states_of(site);
  ofg_input made = {solver_items(call, call->gathered + input->offset, size, site->members)};
  if (call->wants_jacobians)
    made.derivative = solver_items(call, call->solved + input->jacobian, states * size,
                                   site->result_size / states);
  if (call->adjoints)
    made.derivative = ofg_items(call->gathered_adjoints + input->offset, size, site->members);
  return made;
}

static ofg_status evaluate(const term_solver *solver, const solver_call *call) {
  const solver_site *site = solver->site;
  ofg_input parameters[OFG_MAX_ARGUMENTS];
  ofg_ode_call request = {sizeof request, .parameters = parameters, .stream = call->stream};
  const solver_input *y0 = &site->inputs[ODE_INPUT_Y0];
  request.y0 = y0->is_data ? (ofg_input){ofg_cached(solver->data[ODE_INPUT_Y0])}
                           : parameter_of(site, y0, call);
  for (int i = first_argument(site); i < site->input_count; i++)
    if (!site->inputs[i].is_data)
      parameters[request.parameter_count++] = parameter_of(site, &site->inputs[i], call);
  const int64_t states = states_of(site);
  if (call->adjoints) {
    request.y_adjoint = ofg_items(call->adjoints, states, site->result_size / states);
    return ofg_ode_pullback(solver->plan, &request);
  }
  request.y = solver_items(call, call->solved + site->result, states, site->result_size / states);
  return ofg_ode_solve(solver->plan, &request);
}

const solver_table ode_solver_table = {survey, is_linearised, create, evaluate, evaluate};
