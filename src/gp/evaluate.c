/* The public forms of a GP's evaluation, which check a call and then run it. */
#include <stddef.h>

#include "base/error.h"
#include "gp/gp.h"
#include "runtime/data.h"
#include "runtime/request.h"

static const char *const form_names[] = {
    "ofg_gp_marginal",          "ofg_gp_latent",  "ofg_gp_latent_pullback", "ofg_gp_cholesky",
    "ofg_gp_cholesky_pullback", "ofg_gp_predict", "ofg_gp_leave_one_out"};

#define IN(form) (1U << (form))
#define DIFFERENTIATING (IN(GP_MARGINAL) | IN(GP_LATENT_PULLBACK) | IN(GP_CHOLESKY_PULLBACK))
#define FIELD(name, forms)                                                                         \
  { #name, offsetof(ofg_gp_call, name), forms }

/* Which forms use each of the call's arrays. */
static const struct {
  const char *name;
  size_t offset;
  unsigned forms;
} fields[] = {
    FIELD(noise_variance.derivative, DIFFERENTIATING),
    FIELD(y.value, IN(GP_MARGINAL) | IN(GP_PREDICT) | IN(GP_LEAVE_ONE_OUT)),
    FIELD(y.derivative, IN(GP_MARGINAL)),
    FIELD(value, IN(GP_MARGINAL)),
    FIELD(z.value, IN(GP_LATENT) | IN(GP_LATENT_PULLBACK)),
    FIELD(z.derivative, IN(GP_LATENT_PULLBACK)),
    FIELD(f, IN(GP_LATENT)),
    FIELD(f_adjoint, IN(GP_LATENT_PULLBACK)),
    FIELD(factor, IN(GP_CHOLESKY)),
    FIELD(factor_adjoint, IN(GP_CHOLESKY_PULLBACK)),
    FIELD(x_new, IN(GP_PREDICT)),
    FIELD(new_noise_variance, IN(GP_PREDICT)),
    FIELD(mean, IN(GP_PREDICT) | IN(GP_LEAVE_ONE_OUT)),
    FIELD(variance, IN(GP_PREDICT) | IN(GP_LEAVE_ONE_OUT)),
    FIELD(covariance, IN(GP_PREDICT)),
    FIELD(normals, IN(GP_PREDICT)),
    FIELD(draws, IN(GP_PREDICT)),
    FIELD(log_densities, IN(GP_LEAVE_ONE_OUT)),
};

static ofg_status check_form(const gp_plan *plan, const ofg_gp_call *call, gp_form form) {
  for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
    if (!(fields[i].forms & IN(form)) &&
        ((const ofg_array *)((const char *)call + fields[i].offset))->data)
      return fail(OFG_ERROR_ARGUMENT, "the call sets %s, which %s does not use", fields[i].name,
                  form_names[form]);
  if ((call->terms || call->sets) && form != GP_PREDICT)
    return fail(OFG_ERROR_ARGUMENT, "the call sets %s, which %s does not use",
                call->terms ? "terms" : "sets", form_names[form]);
  if (plan->terms < GP_MOST_TERMS && call->terms >> plan->terms)
    return fail(OFG_ERROR_ARGUMENT, "the call asks for a term beyond the kernel's %d", plan->terms);
  if (plan->offsets && IN(form) & (IN(GP_CHOLESKY) | IN(GP_CHOLESKY_PULLBACK) | IN(GP_PREDICT)))
    return fail(OFG_ERROR_ARGUMENT, "%s needs a plan of one group, made without counts",
                form_names[form]);
  if (plan->is_matrix && form == GP_PREDICT)
    return fail(OFG_ERROR_ARGUMENT, "ofg_gp_predict needs a plan with a kernel, not a matrix");
  return OFG_OK;
}

static operand_shape matrix_shape(int64_t rows, int64_t columns) {
  return (operand_shape){rows, columns, "column", false};
}

/* A matrix of `rows` rows has an item for each column. Anything else can only be one column. */
static int64_t count_columns(const ofg_array *array, int64_t rows) {
  array = operand_peek(array);
  return array->size == rows && array->count > 0 ? array->count : 1;
}

static ofg_status read_noise_per(const gp_plan *plan, const ofg_gp_call *call, bool *is_per_point) {
  if (call->noise_per < 0 || call->noise_per > OFG_GP_PER_GROUP)
    return fail(OFG_ERROR_ARGUMENT, "noise_per is %lld, which is none of OFG_GP_PER_*",
                (long long)call->noise_per);
  const ofg_array *noise = &call->noise_variance.value;
  int64_t elements = operand_elements(noise);
  *is_per_point = call->noise_per == OFG_GP_PER_POINT;
  if (call->noise_per || elements == 1 || operand_is_omitted(noise)) return OFG_OK;
  *is_per_point = elements == plan->n || elements != plan->model.members;
  if (elements != plan->n || !plan->is_noise_ambiguous) return OFG_OK;
  return fail(
      OFG_ERROR_SHAPE,
      "noise_variance has %lld elements, which may be for the points or for the groups; say "
      "which with noise_per, or in Stan name it point_noise_variance or group_noise_variance",
      (long long)elements);
}

ofg_status gp_read_covariance(const gp_plan *plan, const ofg_gp_call *call, gp_arguments *in) {
  device *on = plan->base.device;
  operand_shape per_group = {1, plan->model.members, "group", true};
  in->kernel.count = plan->model.count;
  if (!plan->is_matrix) {
    TRY(model_read_inputs(&plan->model, on, 0, call->parameters, call->parameter_count, per_group,
                          &in->kernel));
  } else if (call->parameter_count != 1 || !call->parameters) {
    return fail(OFG_ERROR_SHAPE, "parameter_count is %lld, but this plan takes 1 parameter, K",
                (long long)call->parameter_count);
  } else {
    operand_shape square = matrix_shape(plan->n, plan->n);
    TRY(operand_input(NULL, &call->parameters->value, "K", square, &in->matrix));
    TRY(operand_output(&call->parameters->derivative, "the derivative for K", square,
                       &in->d_matrix));
  }

  const ofg_input *noise = &call->noise_variance;
  TRY(read_noise_per(plan, call, &in->noise_per_point));
  operand_shape shape =
      in->noise_per_point ? (operand_shape){1, plan->n, "point", true} : per_group;
  if (!operand_is_omitted(&noise->value))
    TRY(operand_input(on, &noise->value, "noise_variance", shape, &in->noise));
  TRY(operand_output(&noise->derivative, "the derivative for noise_variance", shape, &in->d_noise));

  in->has_gradient = in->d_noise.is_present || in->d_matrix.is_present;
  for (int i = 0; i < in->kernel.count; i++)
    in->has_gradient = in->has_gradient || in->kernel.derivatives[i].is_present;
  if (!in->has_gradient || IN(in->form) & DIFFERENTIATING) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT,
              "the call asks for a parameter's derivative, which %s does not give",
              form_names[in->form]);
}

int64_t gp_count_new_points(const gp_plan *plan, const ofg_array *x_new) {
  x_new = operand_peek(x_new);
  return x_new->size == plan->dimensions || x_new->count != 1 || plan->dimensions > 1 ? x_new->count
                                                                                      : x_new->size;
}

static ofg_status read_prediction(const gp_plan *plan, const ofg_gp_call *call, gp_arguments *in) {
  const int64_t k = gp_count_new_points(plan, &call->x_new);
  TRY(check_limit(k, GP_MOST_POINTS, "new points"));
  TRY(operand_input(NULL, &call->x_new, "x_new",
                    (operand_shape){plan->dimensions, k, "new point", false}, &in->x_new));
  if (!operand_is_omitted(&call->new_noise_variance))
    TRY(operand_input(plan->base.device, &call->new_noise_variance, "new_noise_variance",
                      (operand_shape){1, k, "new point", true}, &in->new_noise));
  TRY(operand_output(&call->mean, "mean", matrix_shape(k, in->columns), &in->mean));
  TRY(operand_output(&call->variance, "variance", matrix_shape(k, 1), &in->variance));
  TRY(operand_output(&call->covariance, "covariance", matrix_shape(k, k), &in->square));
  if (!call->draws.data) return OFG_OK;
  operand_shape draws = matrix_shape(k, count_columns(&call->draws, k));
  TRY(check_limit(draws.count, GP_MOST_COLUMNS, "draws"));
  if (draws.count % in->columns)
    return fail(OFG_ERROR_SHAPE, "there are %lld draws, which is no multiple of y's %lld columns",
                (long long)draws.count, (long long)in->columns);
  TRY(operand_input(plan->base.device, &call->normals, "normals", draws, &in->normals));
  return operand_output(&call->draws, "draws", draws, &in->out);
}

static ofg_status read_form(const gp_plan *plan, const ofg_gp_call *call, gp_arguments *in) {
  device *on = plan->base.device;
  operand_shape square = matrix_shape(plan->n, plan->n);
  if (in->form == GP_CHOLESKY) return operand_output(&call->factor, "factor", square, &in->square);
  if (in->form == GP_CHOLESKY_PULLBACK)
    return operand_input(NULL, &call->factor_adjoint, "factor_adjoint", square, &in->adjoint);

  bool is_latent = in->form == GP_LATENT || in->form == GP_LATENT_PULLBACK;
  const ofg_input *rows = is_latent ? &call->z : &call->y;
  in->columns = count_columns(&rows->value, plan->n);
  TRY(check_limit(in->columns, GP_MOST_COLUMNS, is_latent ? "columns of z" : "columns of y"));
  operand_shape shape = matrix_shape(plan->n, in->columns);
  TRY(operand_input(on, &rows->value, is_latent ? "z" : "y", shape, &in->rows));
  switch (in->form) {
  case GP_MARGINAL:
    TRY(operand_output(&call->value, "value",
                       (operand_shape){1, plan->model.members, "group", true}, &in->value));
    in->value.is_density = true;
    return operand_output(&rows->derivative, "the derivative for y", shape, &in->out);
  case GP_LATENT:
    return operand_output(&call->f, "f", shape, &in->out);
  case GP_LATENT_PULLBACK:
    TRY(operand_input(on, &call->f_adjoint, "f_adjoint", shape, &in->adjoint));
    return operand_output(&rows->derivative, "the derivative for z", shape, &in->out);
  case GP_LEAVE_ONE_OUT:
    TRY(operand_output(&call->mean, "mean", shape, &in->mean));
    TRY(operand_output(&call->variance, "variance", matrix_shape(plan->n, 1), &in->variance));
    return operand_output(&call->log_densities, "log_densities", shape, &in->out);
  default:
    return read_prediction(plan, call, in);
  }
}

static ofg_status locate(gp_arguments *in, dispatch *how) {
  device *on = in->plan->base.device;
  operand *others[] = {&in->matrix,  &in->d_matrix, &in->noise,  &in->d_noise,   &in->rows,
                       &in->adjoint, &in->out,      &in->square, &in->value,     &in->status,
                       &in->mean,    &in->variance, &in->x_new,  &in->new_noise, &in->normals};
  enum { OTHERS = sizeof others / sizeof(operand *) };
  for (int i = 0; i < OTHERS; i++) TRY(dispatch_locate(how, on, others[i], 1));
  TRY(dispatch_locate(how, on, in->kernel.inputs, in->kernel.count));
  TRY(dispatch_locate(how, on, in->kernel.derivatives, in->kernel.count));
  /* Cached matrices and new points, which the host would otherwise stage. */
  for (int i = 0; how->on_device && i < OTHERS; i++)
    if (others[i]->cached && !others[i]->resident)
      TRY(data_address(others[i]->cached, on, false, (void **)&others[i]->resident));
  return OFG_OK;
}

static ofg_status check(ofg_plan *base, const void *given, int form, void *checked, dispatch *how) {
  gp_plan *plan = (gp_plan *)base;
  ofg_gp_call call;
  TRY(PLAN_READ_STRUCT(ofg_gp_call, stream, &call, given));
  *how = (dispatch){form_names[form], call.request, call.stream};
  TRY(check_form(plan, &call, (gp_form)form));
  gp_arguments *in = &((gp_checked *)checked)->in;
  *in = (gp_arguments){plan, (gp_form)form, .terms = call.terms};
  TRY(gp_read_covariance(plan, &call, in));
  TRY(read_form(plan, &call, in));
  TRY(operand_int_output(&call.status, "status",
                         (operand_shape){1, plan->model.members, "group", false}, &in->status));
  TRY(locate(in, how));
  TRY(gp_choose_call_method(in, how->on_device));
  if (!how->on_device) how->wanted = in->factor_name = gp_name_factor(in);
  how->has_host_steps = gp_has_matrices(in);
  return OFG_OK;
}

static ofg_status evaluate(ofg_plan *plan, const ofg_gp_call *call, gp_form form) {
  static const evaluation_kind kind = {
      &gp_kind, sizeof(gp_checked), check, gp_start, gp_finish, offsetof(ofg_gp_call, request)};
  gp_checked checked;
  return request_evaluate(&kind, plan, call, (int)form, &checked);
}

ofg_status ofg_gp_marginal(ofg_plan *plan, const ofg_gp_call *call) {
  return evaluate(plan, call, GP_MARGINAL);
}

ofg_status ofg_gp_latent(ofg_plan *plan, const ofg_gp_call *call) {
  return evaluate(plan, call, GP_LATENT);
}

ofg_status ofg_gp_latent_pullback(ofg_plan *plan, const ofg_gp_call *call) {
  return evaluate(plan, call, GP_LATENT_PULLBACK);
}

ofg_status ofg_gp_cholesky(ofg_plan *plan, const ofg_gp_call *call) {
  return evaluate(plan, call, GP_CHOLESKY);
}

ofg_status ofg_gp_cholesky_pullback(ofg_plan *plan, const ofg_gp_call *call) {
  return evaluate(plan, call, GP_CHOLESKY_PULLBACK);
}

ofg_status ofg_gp_predict(ofg_plan *plan, const ofg_gp_call *call) {
  ofg_gp_call known;
  if (plan_check_kind(plan, &gp_kind) != OFG_OK ||
      PLAN_READ_STRUCT(ofg_gp_call, stream, &known, call) != OFG_OK || !known.sets)
    return evaluate(plan, call, GP_PREDICT);
  if (known.request) *known.request = NULL;
  TRY(check_form((gp_plan *)plan, &known, GP_PREDICT));
  return gp_predict_sets((gp_plan *)plan, known);
}

ofg_status ofg_gp_leave_one_out(ofg_plan *plan, const ofg_gp_call *call) {
  return evaluate(plan, call, GP_LEAVE_ONE_OUT);
}
