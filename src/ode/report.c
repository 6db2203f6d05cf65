/* Turns the kernel's reports into statuses and messages. */
#include "core/array.h"
#include "core/error.h"
#include "ode/ode.h"

const ode_report *ode_decisive_report(const ode_report *reports, int parts) {
  const ode_report *decisive = reports;
  for (const ode_report *part = reports + 1; part < reports + parts; part++)
    if (decisive->outcome == ODE_DONE
            ? part->outcome != ODE_DONE || part->evaluations > decisive->evaluations
            : part->outcome != ODE_DONE && part->time < decisive->time)
      decisive = part;
  return decisive;
}

ofg_status ode_report_status(const ode_report *report) {
  switch (report->outcome) {
  case ODE_DONE:
    return OFG_OK;
  case ODE_RHS_CHECK:
  case ODE_OBSERVATION_CHECK:
    return report->check < 0 ? OFG_ERROR_MODEL : OFG_REJECT_DOMAIN;
  case ODE_TOO_MANY_STEPS:
    return OFG_REJECT_TOO_MANY_STEPS;
  case ODE_STEP_TOO_SMALL:
    return OFG_REJECT_STEP_TOO_SMALL;
  default:
    return OFG_REJECT_NOT_FINITE;
  }
}

static void explain_check(ode_plan *plan, const ode_function *function, const ode_report *report) {
  pthread_mutex_lock(&plan->base.compile_lock); /* a new variant may be adding to the graph */
  lang_report_check(function->graph, report->check < 0 ? -report->check : report->check,
                    report->culprit);
  pthread_mutex_unlock(&plan->base.compile_lock);
}

static void explain_result(const ode_evaluation *e, int64_t member) {
  if (e->form == ODE_LOG_LIKELIHOOD) {
    error_set("the log likelihood or its gradient is not finite");
    return;
  }
  error_set("the solution or its derivatives are not finite");
  for (int64_t record = ode_first_record(e->plan, member);
       e->form == ODE_PULLBACK && record < ode_first_record(e->plan, member + 1); record++)
    if (operand_check_finite(&e->y, record) != OFG_OK) return;
}

ofg_status ode_explain(const ode_evaluation *e, int64_t member, const ode_report *report) {
  switch (report->outcome) {
  case ODE_INPUT_NOT_FINITE:
    model_check_finite(&e->arguments, member);
    return fail(OFG_REJECT_NOT_FINITE, "member %lld: %s", (long long)member + 1, ofg_last_error());
  case ODE_RHS_NOT_FINITE:
    error_set("the right-hand side or its derivatives are not finite");
    break;
  case ODE_RHS_CHECK:
    explain_check(e->plan, &e->plan->rhs, report);
    break;
  case ODE_OBSERVATION_CHECK:
    explain_check(e->plan, &e->plan->observation, report);
    break;
  case ODE_TOO_MANY_STEPS:
    error_set("the solver reached its limit of %d steps (max_steps, or Stan's max_num_steps); the "
              "system may be stiff here",
              e->plan->job.max_steps);
    break;
  case ODE_STEP_TOO_SMALL:
    error_set("the step size vanished; the solution may blow up here, or the right-hand side may "
              "stop being finite");
    break;
  default:
    explain_result(e, member);
  }
  return fail(ode_report_status(report), "member %lld, at t = %.10g: %s", (long long)member + 1,
              report->time, ofg_last_error());
}
