/* The three public forms of a term's evaluation, which check a call and then run it. */
#include "base/error.h"
#include "runtime/request.h"
#include "term/term.h"

static ofg_status check_goal(term_evaluation *e, const ofg_term_call *call) {
  const term_plan *plan = e->plan;
  if (e->goal == TERM_PULLBACK)
    return operand_input(plan->base.device, &call->adjoint, "adjoint",
                         (operand_shape){plan->size, 1}, &e->adjoint);
  TRY(operand_refuse(&call->adjoint, "adjoint", "ofg_term_pullback"));
  if (e->goal == TERM_GRADIENT && plan->rank > 0)
    return fail(OFG_ERROR_ARGUMENT,
                "%s returns no scalar, so it is no log density; use ofg_term_evaluate and "
                "ofg_term_pullback",
                plan->function->name);
  for (int i = 0; e->goal == TERM_VALUE && i < e->parameters.count; i++) {
    const operand *derivative = &e->parameters.derivatives[i];
    TRY(operand_refuse(&derivative->array, derivative->label,
                       "ofg_term_log_density and ofg_term_pullback"));
  }
  return OFG_OK;
}

static ofg_status check(ofg_plan *base, const void *given, int goal, void *checked, dispatch *how) {
  static const char *const names[] = {[TERM_VALUE] = "ofg_term_evaluate",
                                      [TERM_GRADIENT] = "ofg_term_log_density",
                                      [TERM_PULLBACK] = "ofg_term_pullback"};
  ofg_term_call call;
  TRY(PLAN_READ_STRUCT(ofg_term_call, stream, &call, given));
  *how = (dispatch){names[goal], call.request, call.stream};
  term_plan *plan = (term_plan *)base;
  if (plan->division == OFG_TERM_WHOLE)
    return fail(OFG_ERROR_ARGUMENT, "a plan of OFG_TERM_WHOLE takes no calls; evaluate its parts");
  term_evaluation *e = checked;
  const int count = e->parameters.count = plan->bound.count;
  e->plan = plan;
  e->goal = (term_goal)goal;
  e->adjoint = (operand){0};
  TRY(model_read_inputs(&plan->bound, base->device, 0, call.parameters, call.parameter_count,
                        (operand_shape){1, 1}, &e->parameters));
  TRY(check_goal(e, &call));
  TRY(operand_output(&call.value, "value", (operand_shape){plan->size, 1}, &e->value));
  e->value.is_density = goal == TERM_GRADIENT;
  TRY(operand_int_output(&call.status, "status", (operand_shape){1, 1}, &e->status));
  TRY(dispatch_locate(how, base->device, e->parameters.inputs, count));
  TRY(dispatch_locate(how, base->device, e->parameters.derivatives, count));
  TRY(dispatch_locate(how, base->device, &e->adjoint, 1));
  TRY(dispatch_locate(how, base->device, &e->value, 1));
  TRY(dispatch_locate(how, base->device, &e->status, 1));
  if (plan->sites.count && how->on_device)
    return fail(OFG_ERROR_ARGUMENT,
                "%s is on the device, but a term that calls %s takes host arrays", how->on_device,
                plan->sites.sites[0].is.name);
  how->has_host_steps = plan->sites.count > 0;
  e->wanted = 0;
  for (int i = 0; i < count; i++)
    if (e->parameters.derivatives[i].is_present) e->wanted |= term_bit_of(i);
  return OFG_OK;
}

static ofg_status evaluate(ofg_plan *plan, const ofg_term_call *call, term_goal goal) {
  static const evaluation_kind kind = {&term_kind,  sizeof(term_evaluation),
                                       check,       term_start,
                                       term_finish, offsetof(ofg_term_call, request)};
  term_evaluation e;
  return request_evaluate(&kind, plan, call, (int)goal, &e);
}

ofg_status ofg_term_log_density(ofg_plan *plan, const ofg_term_call *call) {
  return evaluate(plan, call, TERM_GRADIENT);
}
ofg_status ofg_term_evaluate(ofg_plan *plan, const ofg_term_call *call) {
  return evaluate(plan, call, TERM_VALUE);
}
ofg_status ofg_term_pullback(ofg_plan *plan, const ofg_term_call *call) {
  return evaluate(plan, call, TERM_PULLBACK);
}
