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

/* With a shared input repeated for each member. */
static int64_t size_of(const solver_site *site, int input) {
  return site->inputs[input].size * (site->inputs[input].is_shared ? site->members : 1);
}

static bool has_noise_per_point(const solver_site *site) {
  return site->inputs[GP_INPUT_NOISE].type.array_rank > 0;
}

static int64_t columns_of(const solver_site *site) {
  return site->inputs[GP_INPUT_COLUMNS].dims[1];
}

/* After an error here, the term does its own factoring. */
static ofg_status survey(const solver_site *site, double *work) {
  const solver_input *points = &site->inputs[GP_INPUT_POINTS];
  if (!is_matrix(site) && !points->is_data) return fail(OFG_ERROR_MODEL, "the points are not data");
  for (const solver_input *each = site->inputs; each < site->inputs + site->input_count; each++)
    if (each->is_data && !numbers_are_finite(each->values, each->size))
      return fail(OFG_ERROR_MODEL, "its data is not finite");
  bool has_large = false;
  for (int64_t member = 0; member < site->members; member++) {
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

/* Caches an input that has a row for each point, as rows or as columns. */
static ofg_status put_rows(term_solver *solver, ofg_context *context, int which, int64_t width) {
  const solver_input *input = &solver->site->inputs[which];
  const int64_t size = size_of(solver->site, which);
  double *all = memory_new((size_t)size, sizeof *all);
  if (!all) return OFG_ERROR_MEMORY;
  for (int64_t done = 0; done < size; done += input->size)
    memcpy(all + done, input->values, (size_t)input->size * sizeof *all);
  const ofg_status status = put(context,
                                which == GP_INPUT_COLUMNS ? ofg_rows(all, size / width, width)
                                                          : ofg_items(all, width, size / width),
                                &solver->data[which]);
  memory_free(all);
  return status;
}

static ofg_status put_counts(const solver_site *site, ofg_context *context, ofg_data **counts) {
  ofg_array array = ofg_int_items(site->inputs[GP_INPUT_POINTS].dims, 1, site->members);
  array.item_stride = site->inputs[GP_INPUT_POINTS].is_shared ? 0 : 2;
  return site->members > 1 ? put(context, array, counts) : OFG_OK;
}

static ofg_status create_with_kernel(term_solver *solver, ofg_context *context) {
  const solver_site *site = solver->site;
  ofg_argument arguments[OFG_MAX_ARGUMENTS] = {0};
  for (int i = GP_INPUT_ARGUMENTS; i < site->input_count; i++) {
    const solver_input *input = &site->inputs[i];
    const bool is_per_member = input->is_data && !input->is_shared;
    if (input->is_data) TRY(solver_put(solver, context, i, is_per_member ? site->members : 1));
    arguments[i - GP_INPUT_ARGUMENTS] = (ofg_argument){
        solver->data[i], is_per_member ? OFG_PER_MEMBER : OFG_SHARED, {input->dims[0]}};
  }
  TRY(put_rows(solver, context, GP_INPUT_POINTS, site->inputs[GP_INPUT_POINTS].dims[1]));
  if (site->inputs[GP_INPUT_NOISE].is_data) TRY(put_rows(solver, context, GP_INPUT_NOISE, 1));
  ofg_gp_spec spec = {sizeof spec,
                      {site->is.source, "kernel"},
                      {site->is.function, arguments, site->input_count - GP_INPUT_ARGUMENTS},
                      solver->data[GP_INPUT_POINTS]};
  TRY(put_counts(site, context, &spec.counts));
  const ofg_status status = ofg_gp_create(context, &spec, &solver->plan);
  ofg_data_release(spec.counts);
  solver->takes_device_arrays = is_linearised(site);
  return status;
}

static ofg_status create(term_solver *solver, ofg_context *context, const ofg_source *source) {
  (void)source;
  const solver_site *site = solver->site;
  if (site->is.kind != SOLVER_GP_FACTOR && site->inputs[GP_INPUT_COLUMNS].is_data)
    TRY(put_rows(solver, context, GP_INPUT_COLUMNS, columns_of(site)));
  if (!is_matrix(site)) return create_with_kernel(solver, context);
  if (site->inputs[GP_INPUT_POINTS].is_data)
    TRY(solver_put(solver, context, GP_INPUT_POINTS, points_of(site, 0)));
  return ofg_gp_create_matrix(context, points_of(site, 0), &solver->plan);
}

/* Evaluations */

/* A list that is laid out like an input's. */
static ofg_array shaped_like(const solver_site *site, int which, const solver_call *call,
                             const double *first) {
  const int64_t size = size_of(site, which);
  if (which == GP_INPUT_COLUMNS) {
    const ofg_array columns = ofg_rows(first, size / columns_of(site), columns_of(site));
    return call->is_on_device ? ofg_on_device(columns) : columns;
  }
  const int64_t width = which == GP_INPUT_NOISE ? 1 : site->inputs[which].dims[0];
  return solver_items(call, first, width, size / width);
}

static ofg_input input_of(const term_solver *solver, int which, const solver_call *call) {
  const solver_site *site = solver->site;
  const solver_input *input = &site->inputs[which];
  if (input->is_data) return (ofg_input){ofg_cached(solver->data[which])};
  ofg_input made = {shaped_like(site, which, call, call->gathered + input->offset)};
  if (call->wants_jacobians)
    made.derivative = shaped_like(site, which, call, call->solved + input->jacobian);
  if (call->adjoints)
    made.derivative = shaped_like(site, which, call, call->gathered_adjoints + input->offset);
  return made;
}

static ofg_status evaluate_form(const term_solver *solver, const solver_call *call,
                                ofg_gp_call *request) {
  const solver_site *site = solver->site;
  const double *results = call->adjoints ? call->adjoints : call->solved + site->result;
  if (site->is.kind == SOLVER_GP_MARGINAL) {
    request->y = input_of(solver, GP_INPUT_COLUMNS, call);
    request->value = solver_items(call, results, 1, site->members);
    return ofg_gp_marginal(solver->plan, request);
  }
  if (site->is.kind == SOLVER_GP_LATENT) {
    request->z = input_of(solver, GP_INPUT_COLUMNS, call);
    *(call->adjoints ? &request->f_adjoint : &request->f) =
        shaped_like(site, GP_INPUT_COLUMNS, call, results);
    return (call->adjoints ? ofg_gp_latent_pullback : ofg_gp_latent)(solver->plan, request);
  }
  *(call->adjoints ? &request->factor_adjoint : &request->factor) =
      solver_items(call, results, points_of(site, 0), points_of(site, 0));
  return (call->adjoints ? ofg_gp_cholesky_pullback : ofg_gp_cholesky)(solver->plan, request);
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
  /* The only such error is a matrix that is not symmetric, which Stan rejects. */
  const ofg_status status = evaluate_form(solver, call, &request);
  return status == OFG_ERROR_MODEL ? OFG_REJECT_DOMAIN : status;
}

const solver_table gp_solver_table = {survey, is_linearised, create, evaluate, evaluate};
