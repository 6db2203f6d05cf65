/* Solves a site that factors a covariance matrix. Its members are the groups of one GP's plan. */
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "base/memory.h"
#include "gp/gp.h"
#include "term/solver.h"

/* Of the dense algebra, in the time of one addition elsewhere. */
static const double OPERATIONS_AT_ONCE = 8;

static bool is_matrix(const solver_site *site) { return !site->is.function; }

static int64_t points_of(const solver_site *site, int64_t member) {
  const solver_input *points = &site->inputs[GP_INPUT_POINTS];
  return points->dims[points->is_shared ? 0 : 2 * member];
}

static int64_t groups_of(const solver_site *site) {
  return site->is.shares_matrix ? 1 : site->members;
}

/* What the plan takes of an input: with what is shared repeated, and a shared matrix's just once.
 */
static int64_t size_of(const solver_site *site, int which) {
  const solver_input *input = &site->inputs[which];
  const int64_t all = input->size * (input->is_shared ? site->members : 1);
  return site->is.shares_matrix && which != GP_INPUT_COLUMNS ? all / site->members : all;
}

static bool has_noise_per_point(const solver_site *site) {
  return site->inputs[GP_INPUT_NOISE].type.array_rank > 0;
}

/* A list that is laid out like an input's, on the host. */
static ofg_array shaped_like(const solver_site *site, int which, const double *first) {
  const int64_t size = size_of(site, which);
  const int32_t *dims = site->inputs[which].dims;
  if (which == GP_INPUT_COLUMNS)
    return site->is.shares_matrix ? ofg_items(first, dims[0], site->members)
                                  : ofg_rows(first, size / dims[1], dims[1]);
  const int64_t width = dims[lang_type_rank(site->inputs[which].type) - 1];
  return ofg_items(first, width, size / width);
}

/* After an error here, the term does its own factoring. */
static ofg_status survey(const solver_site *site, double *work) {
  const solver_input *points = &site->inputs[GP_INPUT_POINTS];
  if (!is_matrix(site) && !points->is_data) return fail(OFG_ERROR_MODEL, "the points are not data");
  for (const solver_input *each = site->inputs; each < site->inputs + site->input_count; each++)
    if (each->is_data && !numbers_are_finite(each->values, each->size))
      return fail(OFG_ERROR_MODEL, "its data is not finite");
  bool has_large = false;
  for (int64_t member = 0; member < groups_of(site); member++) {
    has_large |= points_of(site, member) >= GP_LEAST_POINTS;
    *work += gp_group_work(points_of(site, member)) / OPERATIONS_AT_ONCE;
  }
  return has_large ? OFG_OK : fail(OFG_ERROR_MODEL, "all its matrices are small");
}

static bool is_linearised(const solver_site *site) { return site->is.kind == SOLVER_GP_MARGINAL; }

/* The plan */

static ofg_status put(ofg_context *context, ofg_array array, ofg_data **data) {
  return ofg_data_put(context, OFG_UID_FROM_CONTENT, &array, data);
}

static ofg_status put_input(term_solver *solver, ofg_context *context, int which) {
  const solver_input *input = &solver->site->inputs[which];
  if (which >= GP_INPUT_ARGUMENTS && input->is_shared) return solver_put(solver, context, which, 1);
  const int64_t size = size_of(solver->site, which);
  double *all = memory_new((size_t)size, sizeof *all);
  if (!all) return OFG_ERROR_MEMORY;
  for (int64_t i = 0; i < size; i++) all[i] = ((const double *)input->values)[i % input->size];
  const ofg_status status =
      put(context, shaped_like(solver->site, which, all), &solver->data[which]);
  memory_free(all);
  return status;
}

static ofg_status put_counts(const solver_site *site, ofg_context *context, ofg_data **counts) {
  ofg_array array = ofg_int_items(site->inputs[GP_INPUT_POINTS].dims, 1, site->members);
  array.item_stride = site->inputs[GP_INPUT_POINTS].is_shared ? 0 : 2;
  return groups_of(site) > 1 ? put(context, array, counts) : OFG_OK;
}

/* The device must suit a factor, which is dense. A generated kernel's coordinates need not be
 * places, so only built-in ones have neighbours. */
static void choose_method(const solver_site *site, ofg_context *context, ofg_gp_spec *spec) {
  settings chosen;
  context_settings(context, &chosen);
  const int neighbours = chosen.gp_neighbours;
  if (site->is.kind == SOLVER_GP_FACTOR) {
    spec->method = OFG_GP_DENSE;
  } else if (neighbours && !site->is.source) {
    spec->method = OFG_GP_VECCHIA;
    spec->neighbours = neighbours;
  }
}

static ofg_status create_with_kernel(term_solver *solver, ofg_context *context) {
  const solver_site *site = solver->site;
  ofg_argument arguments[OFG_MAX_ARGUMENTS] = {0};
  for (int i = GP_INPUT_ARGUMENTS; i < site->input_count; i++) {
    const solver_input *input = &site->inputs[i];
    const bool is_per_member = input->is_data && !input->is_shared;
    arguments[i - GP_INPUT_ARGUMENTS] = (ofg_argument){
        solver->data[i], is_per_member ? OFG_PER_MEMBER : OFG_SHARED, {input->dims[0]}};
  }
  ofg_gp_spec spec = {sizeof spec,
                      {site->is.source, "kernel"},
                      {site->is.function, arguments, site->input_count - GP_INPUT_ARGUMENTS},
                      solver->data[GP_INPUT_POINTS]};
  choose_method(site, context, &spec);
  TRY(put_counts(site, context, &spec.counts));
  const ofg_status status = ofg_gp_create(context, &spec, &solver->plan);
  ofg_data_release(spec.counts);
  solver->takes_device_arrays = is_linearised(site) && !site->is.shares_matrix;
  return status;
}

static ofg_status create(term_solver *solver, ofg_context *context, const ofg_source *source) {
  (void)source;
  const solver_site *site = solver->site;
  for (int i = site->is.kind == SOLVER_GP_FACTOR; i < site->input_count; i++)
    if (site->inputs[i].is_data) TRY(put_input(solver, context, i));
  return is_matrix(site) ? ofg_gp_create_matrix(context, points_of(site, 0), &solver->plan)
                         : create_with_kernel(solver, context);
}

/* Evaluations */

static ofg_array array_of(const solver_site *site, int which, const solver_call *call,
                          const double *first) {
  const ofg_array array = shaped_like(site, which, first);
  return call->is_on_device ? ofg_on_device(array) : array;
}

static ofg_input input_of(const term_solver *solver, int which, const solver_call *call) {
  const solver_site *site = solver->site;
  const solver_input *input = &site->inputs[which];
  if (input->is_data) return (ofg_input){ofg_cached(solver->data[which])};
  ofg_input made = {array_of(site, which, call, call->gathered + input->offset)};
  if (call->wants_jacobians)
    made.derivative = array_of(site, which, call, call->solved + input->jacobian);
  if (call->adjoints)
    made.derivative = array_of(site, which, call, call->gathered_adjoints + input->offset);
  return made;
}

static ofg_status evaluate_form(const term_solver *solver, const solver_call *call,
                                ofg_gp_call *request) {
  const solver_site *site = solver->site;
  const double *results = call->adjoints ? call->adjoints : call->solved + site->result;
  if (site->is.kind == SOLVER_GP_MARGINAL) {
    request->y = input_of(solver, GP_INPUT_COLUMNS, call);
    request->value = solver_items(call, results, 1, groups_of(site));
    return ofg_gp_marginal(solver->plan, request);
  }
  if (site->is.kind == SOLVER_GP_LATENT) {
    request->z = input_of(solver, GP_INPUT_COLUMNS, call);
    *(call->adjoints ? &request->f_adjoint : &request->f) =
        array_of(site, GP_INPUT_COLUMNS, call, results);
    return (call->adjoints ? ofg_gp_latent_pullback : ofg_gp_latent)(solver->plan, request);
  }
  *(call->adjoints ? &request->factor_adjoint : &request->factor) =
      solver_items(call, results, points_of(site, 0), points_of(site, 0));
  return (call->adjoints ? ofg_gp_cholesky_pullback : ofg_gp_cholesky)(solver->plan, request);
}

/* Of a shared matrix, the plan writes only the first member's value and derivatives. */
static void clear_outputs(const solver_site *site, const solver_call *call) {
  if (call->adjoints) {
    memset(call->gathered_adjoints, 0, (size_t)site->gathered_size * sizeof(double));
    return;
  }
  memset(call->solved + site->result, 0, (size_t)site->result_size * sizeof(double));
  for (const solver_input *each = site->inputs;
       call->wants_jacobians && each < site->inputs + site->input_count; each++)
    memset(call->solved + each->jacobian, 0, (size_t)each->jacobian_size * sizeof(double));
}

static ofg_status evaluate(const term_solver *solver, const solver_call *call) {
  const solver_site *site = solver->site;
  ofg_input parameters[OFG_MAX_ARGUMENTS];
  ofg_gp_call request = {sizeof request, parameters, .stream = call->stream};
  if (is_matrix(site)) {
    parameters[request.parameter_count++] = input_of(solver, GP_INPUT_POINTS, call);
  } else {
    request.noise_variance = input_of(solver, GP_INPUT_NOISE, call);
    request.noise_per = has_noise_per_point(site) ? OFG_GP_PER_POINT : OFG_GP_PER_GROUP;
  }
  for (int i = GP_INPUT_ARGUMENTS; i < site->input_count; i++)
    if (!site->inputs[i].is_data) parameters[request.parameter_count++] = input_of(solver, i, call);
  if (site->is.shares_matrix) clear_outputs(site, call);
  /* The only such error is a matrix that is not symmetric, which Stan rejects. */
  const ofg_status status = evaluate_form(solver, call, &request);
  return status == OFG_ERROR_MODEL ? OFG_REJECT_DOMAIN : status;
}

const solver_table gp_solver_table = {survey, is_linearised, create, evaluate, evaluate};
