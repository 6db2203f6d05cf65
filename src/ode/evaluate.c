/* The three public forms of an ensemble's evaluation, which check a call and then run it. */
#include "base/error.h"
#include "ode/large/large.h"
#include "runtime/request.h"

static ofg_status read_call(ode_evaluation *e, const ofg_ode_call *call) {
  const model *bound = &e->plan->model;
  device *on = e->plan->base.device;
  operand_shape per_record = {e->plan->output_count, bound->records, "record", false};
  operand_shape per_member = {1, bound->members, "member", false};
  operand_shape summable = {1, bound->members, "member", true};

  operand_shape derivative = e->form == ODE_SOLVE ? per_record : summable;
  e->arguments.count = ode_argument_count(e->plan, e->form);
  TRY(model_read_input(bound, on, 0, &call->y0, derivative, &e->arguments));
  TRY(model_read_inputs(bound, on, 1, call->parameters, call->parameter_count, derivative,
                        &e->arguments));
  if (e->form != ODE_SOLVE) TRY(operand_refuse(&call->y, "y", "ofg_ode_solve"));
  if (e->form != ODE_PULLBACK)
    TRY(operand_refuse(&call->y_adjoint, "y_adjoint", "ofg_ode_pullback"));
  if (e->form != ODE_LOG_LIKELIHOOD)
    TRY(operand_refuse(&call->value, "value", "ofg_ode_log_likelihood"));
  if (e->form == ODE_PULLBACK)
    TRY(operand_input(on, &call->y_adjoint, "y_adjoint", per_record, &e->y));
  else
    TRY(operand_output(&call->y, "y", per_record, &e->y));
  TRY(operand_output(&call->value, "value", summable, &e->value));
  e->value.is_density = true;
  TRY(operand_int_output(&call->status, "status", per_member, &e->status));
  TRY(operand_int_output(&call->accepted_steps, "accepted_steps", per_member, &e->accepted_steps));
  TRY(operand_int_output(&call->rejected_steps, "rejected_steps", per_member, &e->rejected_steps));
  TRY(operand_int_output(&call->evaluations, "evaluations", per_member, &e->evaluations));
  return operand_output(&call->failure_time, "failure_time", per_member, &e->failure_time);
}

/* Inputs and trajectories in single precision take half the time to move. Sums stay double. */
static void keep_singles(ode_evaluation *e) {
  operand_keep_single(&e->y);
  for (int i = 0; i < e->arguments.count; i++) {
    operand_keep_single(&e->arguments.inputs[i]);
    if (e->form == ODE_SOLVE) operand_keep_single(&e->arguments.derivatives[i]);
  }
}

static ofg_status locate(const ode_evaluation *e, dispatch *how) {
  device *on = e->plan->base.device;
  const operand *others[] = {
      &e->y,           &e->value,       &e->status, &e->accepted_steps, &e->rejected_steps,
      &e->evaluations, &e->failure_time};
  for (size_t i = 0; i < sizeof others / sizeof(const operand *); i++)
    TRY(dispatch_locate(how, on, others[i], 1));
  TRY(dispatch_locate(how, on, e->arguments.inputs, e->arguments.count));
  return dispatch_locate(how, on, e->arguments.derivatives, e->arguments.count);
}

static ofg_status check(ofg_plan *plan, const void *given, int form, void *checked, dispatch *how) {
  static const char *const names[] = {[ODE_SOLVE] = "ofg_ode_solve",
                                      [ODE_PULLBACK] = "ofg_ode_pullback",
                                      [ODE_LOG_LIKELIHOOD] = "ofg_ode_log_likelihood"};
  ofg_ode_call call;
  TRY(PLAN_READ_STRUCT(ofg_ode_call, stream, &call, given));
  *how = (dispatch){names[form], call.request, call.stream};
  ode_evaluation *e = checked;
  e->plan = (ode_plan *)plan;
  e->form = form;
  if (form == ODE_LOG_LIKELIHOOD && !e->plan->observation.graph)
    return fail(OFG_ERROR_ARGUMENT, "this plan has no observation model, so no log likelihood");
  TRY(read_call(e, &call));
  TRY(locate(e, how));
  if (how->on_device && e->plan->is_large && e->plan->is_stiff)
    return fail(OFG_ERROR_ARGUMENT,
                "%s is on the device, but a large stiff system's steps are chosen on the host, so "
                "it takes host arrays",
                how->on_device);
  if (e->plan->is_single) keep_singles(e);
  uint64_t wanted = 0;
  for (int i = 0; i < e->arguments.count; i++)
    wanted |= (uint64_t)e->arguments.derivatives[i].is_present << i;
  TRY(ode_variant_for(e->plan, form, wanted, how->on_device, &e->variant));
  e->stretch_room = e->variant->tabled ? e->plan->picks.room : 0;
  e->stiff_cost = !e->plan->is_large ? e->plan->job.stiff_cost
                  : how->on_device   ? 0
                                     : large_least_stiff_cost(e->plan, &e->variant->shape);
  how->has_host_steps = call.request && (e->variant->tabled || ode_has_chunks(e));
  return OFG_OK;
}

static ofg_status evaluate(ofg_plan *plan, const ofg_ode_call *call, int form) {
  static const evaluation_kind kind = {&ode_kind,  sizeof(ode_evaluation),         check, ode_start,
                                       ode_finish, offsetof(ofg_ode_call, request)};
  ode_evaluation e;
  return request_evaluate(&kind, plan, call, form, &e);
}

ofg_status ofg_ode_solve(ofg_plan *plan, const ofg_ode_call *call) {
  return evaluate(plan, call, ODE_SOLVE);
}

ofg_status ofg_ode_pullback(ofg_plan *plan, const ofg_ode_call *call) {
  return evaluate(plan, call, ODE_PULLBACK);
}

ofg_status ofg_ode_log_likelihood(ofg_plan *plan, const ofg_ode_call *call) {
  return evaluate(plan, call, ODE_LOG_LIKELIHOOD);
}
