/* The public forms of a Laplace approximation, which check a call and then run it. */
#include <stddef.h>
#include <string.h>

#include "base/counts.h"
#include "base/error.h"
#include "laplace/laplace.h"
#include "runtime/request.h"

static const char *const form_names[] = {"ofg_laplace_marginal", "ofg_laplace_predict"};

enum { EITHER_FORM = -1 };

#define FIELD(name, form)                                                                          \
  { #name, offsetof(ofg_laplace_call, name), form }

/* Which form uses each of the call's arrays. */
static const struct {
  const char *name;
  size_t offset;
  int form;
} fields[] = {
    FIELD(noise_variance.value, EITHER_FORM),
    FIELD(noise_variance.derivative, LAPLACE_MARGINAL),
    FIELD(y, EITHER_FORM),
    FIELD(mean.value, EITHER_FORM),
    FIELD(mean.derivative, LAPLACE_MARGINAL),
    FIELD(start, EITHER_FORM),
    FIELD(mode, EITHER_FORM),
    FIELD(variance, EITHER_FORM),
    FIELD(precision, EITHER_FORM),
    FIELD(value, LAPLACE_MARGINAL),
    FIELD(first_adjoint, LAPLACE_MARGINAL),
    FIELD(x_new, LAPLACE_PREDICT),
    FIELD(new_noise_variance, LAPLACE_PREDICT),
    FIELD(new_mean, LAPLACE_PREDICT),
    FIELD(new_variance, LAPLACE_PREDICT),
    FIELD(new_covariance, LAPLACE_PREDICT),
    FIELD(normals, LAPLACE_PREDICT),
    FIELD(draws, LAPLACE_PREDICT),
    FIELD(status, EITHER_FORM),
    FIELD(steps, EITHER_FORM),
};

static ofg_status refuse_device(const ofg_array *array, const char *name) {
  if (array->location != OFG_DEVICE) return OFG_OK;
  return fail(OFG_ERROR_UNSUPPORTED,
              "%s is on the device, but the Laplace approximation takes its steps on the host",
              name);
}

static ofg_status check_fields(const ofg_laplace_call *call, laplace_form form) {
  for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
    const ofg_array *array = (const ofg_array *)((const char *)call + fields[i].offset);
    if (fields[i].form != EITHER_FORM && fields[i].form != (int)form)
      TRY(operand_refuse(array, fields[i].name, form_names[fields[i].form]));
    TRY(refuse_device(array, fields[i].name));
  }
  if (!call->terms || form == LAPLACE_PREDICT) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "the call sets terms, which is only for ofg_laplace_predict");
}

static int count_parameters(const model *bound) {
  int count = 0;
  for (int i = 0; i < bound->count; i++) count += !bound->arguments[i].data;
  return count;
}

static ofg_status check_parameters(laplace_arguments *in) {
  const ofg_laplace_call *call = &in->call;
  const gp_plan *gp = in->prior.plan;
  in->prior_count = gp->is_matrix ? 1 : count_parameters(&gp->model);
  const int own = count_parameters(&in->plan->model);
  if (call->parameter_count != in->prior_count + own)
    return fail(OFG_ERROR_SHAPE,
                "parameter_count is %lld, but the GP takes %d parameters and the likelihood %d",
                (long long)call->parameter_count, in->prior_count, own);
  if (call->parameter_count && !call->parameters)
    return fail(OFG_ERROR_ARGUMENT, "the call's parameters are NULL");
  for (int i = 0; i < call->parameter_count; i++) {
    const ofg_input *given = &call->parameters[i];
    TRY(refuse_device(&given->value, "a parameter"));
    TRY(refuse_device(&given->derivative, "a parameter's derivative"));
    if (in->form == LAPLACE_PREDICT)
      TRY(operand_refuse(&given->derivative, "a parameter's derivative", form_names[0]));
    in->has_gradient |= given->derivative.data != NULL;
    if (i < in->prior_count) in->prior_parameters[i] = *given;
  }
  return OFG_OK;
}

static ofg_status read_prior(laplace_arguments *in) {
  const ofg_gp_call call = {sizeof call, in->prior_parameters, in->prior_count,
                            in->call.noise_variance};
  TRY(gp_read_covariance(in->prior.plan, &call, &in->prior));
  if (in->form == LAPLACE_MARGINAL || !in->prior.plan->is_matrix) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "ofg_laplace_predict needs a GP with a kernel, not a matrix");
}

static ofg_status read_likelihood(laplace_arguments *in) {
  const laplace_plan *plan = in->plan;
  const ofg_laplace_call *call = &in->call;
  if (!plan->graph) {
    static const char owner[] = "a plan with a family or a source";
    TRY(operand_refuse(&call->y, "y", owner));
    TRY(operand_refuse(&call->mean.value, "mean", owner));
    TRY(operand_refuse(&call->mean.derivative, "the derivative for mean", owner));
    if (call->callback) return OFG_OK;
    return fail(OFG_ERROR_ARGUMENT, "the plan has no family or source, so a call needs a callback");
  }
  if (call->callback)
    return fail(OFG_ERROR_ARGUMENT, "the call has a callback, but the plan has its own likelihood");
  const operand_shape each = {1, plan->rows, "observation", true};
  TRY(operand_input(NULL, &call->y, "y", (operand_shape){plan->rows, 1}, &in->y));
  if (!operand_is_omitted(&call->mean.value))
    TRY(operand_input(NULL, &call->mean.value, "mean", each, &in->mean));
  TRY(operand_output(&call->mean.derivative, "the derivative for mean", each, &in->d_mean));
  in->likelihood.count = plan->model.count;
  const int64_t own = call->parameter_count - in->prior_count;
  return model_read_inputs(&plan->model, NULL, 0, own ? call->parameters + in->prior_count : NULL,
                           own, each, &in->likelihood);
}

static ofg_status read_outputs(laplace_arguments *in) {
  const ofg_laplace_call *call = &in->call;
  const operand_shape one = {1, 1};
  const operand_shape points = {in->plan->n, 1};
  TRY(operand_output(&call->value, "value", one, &in->value));
  TRY(operand_output(&call->mode, "mode", points, &in->mode));
  TRY(operand_output(&call->variance, "variance", points, &in->variance));
  TRY(operand_output(&call->precision, "precision", points, &in->precision));
  TRY(operand_output(&call->first_adjoint, "first_adjoint", points, &in->first_adjoint));
  TRY(operand_int_output(&call->steps, "steps", one, &in->steps));
  return operand_int_output(&call->status, "status", one, &in->status);
}

static ofg_status check(ofg_plan *base, const void *given, int form, void *checked, dispatch *how) {
  laplace_arguments *in = memset(checked, 0, sizeof *in);
  in->plan = (laplace_plan *)base;
  in->form = (laplace_form)form;
  in->prior.plan = (gp_plan *)plan_for_thread(in->plan->gp);
  in->prior.form = GP_MARGINAL;
  TRY(PLAN_READ_STRUCT(ofg_laplace_call, request, &in->call, given));
  *how = (dispatch){form_names[form], in->call.request, .has_host_steps = true};
  TRY(check_fields(&in->call, in->form));
  TRY(check_parameters(in));
  TRY(read_prior(in));
  TRY(read_likelihood(in));
  if (!operand_is_omitted(&in->call.start))
    TRY(operand_input(NULL, &in->call.start, "start", (operand_shape){in->plan->n, 1}, &in->start));
  TRY(read_outputs(in));
  in->has_gradient |=
      in->prior.has_gradient || in->d_mean.is_present || in->first_adjoint.is_present;
  return OFG_OK;
}

/* The host takes part in every step, so nothing is left to wait for. */
static ofg_status start(void *checked, workspace *space) {
  return laplace_evaluate(checked, space);
}

static ofg_status finish(void *checked, workspace *space) {
  (void)checked;
  (void)space;
  return OFG_OK;
}

static ofg_status evaluate(ofg_plan *plan, const ofg_laplace_call *call, laplace_form form) {
  static const evaluation_kind kind = {&laplace_kind, sizeof(laplace_arguments),
                                       check,         start,
                                       finish,        offsetof(ofg_laplace_call, request)};
  laplace_arguments checked;
  return request_evaluate(&kind, plan, call, (int)form, &checked);
}

ofg_status ofg_laplace_marginal(ofg_plan *plan, const ofg_laplace_call *call) {
  return evaluate(plan, call, LAPLACE_MARGINAL);
}

ofg_status ofg_laplace_predict(ofg_plan *plan, const ofg_laplace_call *call) {
  return evaluate(plan, call, LAPLACE_PREDICT);
}
