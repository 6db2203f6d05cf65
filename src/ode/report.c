/* Turns the kernel's reports into statuses and messages. */
#include <stdio.h>

#include "base/array.h"
#include "base/error.h"
#include "ode/ode.h"

ofg_status ode_report_status(const ode_report *report) {
  switch (report->outcome) {
  case ODE_DONE:
    return OFG_OK;
  case ODE_INITIAL_CHECK:
  case ODE_RHS_CHECK:
  case ODE_OBSERVATION_CHECK:
  case ODE_DOSE_CHECK:
  case ODE_EVENT_CHECK:
    return report->check < 0 ? OFG_ERROR_MODEL : OFG_REJECT_DOMAIN;
  case ODE_DOSE_AMOUNT:
  case ODE_DOSE_LAG:
  case ODE_DOSE_DURATION:
  case ODE_DOSE_RATE:
  case ODE_DOSE_OVERLAP:
  case ODE_NO_STEADY_STATE:
    return OFG_REJECT_DOMAIN;
  case ODE_ALGEBRAIC_SINGULAR:
  case ODE_ALGEBRAIC_UNSOLVED:
  case ODE_BRANCH_LOST:
    return OFG_REJECT_INCONSISTENT;
  case ODE_CROSSINGS_PILE_UP:
  case ODE_MODES_CYCLE:
  case ODE_SLIDING_IS_AMBIGUOUS:
  case ODE_SLIDING_IS_UNSUPPORTED:
    return OFG_REJECT_EVENTS;
  case ODE_TOO_STIFF:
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

static void explain_guard(const ode_plan *plan, const ode_report *report, const char *what) {
  const lang_location where = ode_guard_location(plan, (int)report->culprit);
  error_set("%s:%d:%d: %s", where.file, where.line, where.column, what);
}

static void explain_steps(const ode_plan *plan, const ode_report *report) {
  char limit[128];
  snprintf(limit, sizeof limit, "the solver reached its limit of %d steps (max_steps)",
           plan->job.max_steps);
  if (report->outcome == ODE_TOO_STIFF) {
    error_set("%s because the system is stiff here; choose the stiff method", limit);
  } else if (ode_guard_count(plan) && report->culprit >= 0) {
    explain_guard(plan, report, "this is crossed so often");
    error_set("%s that %s; its events may pile up", ofg_last_error(), limit);
  } else {
    error_set("%s%s", limit,
              plan->has_own_scale ? "; raise that, or give atol if tiny states do not matter" : "");
  }
}

ofg_status ode_explain(const ode_evaluation *e, int64_t member, const ode_report *report) {
  long long number = ode_member_number(e->plan, member);
  switch (report->outcome) {
  case ODE_INPUT_NOT_FINITE:
    model_check_finite(&e->arguments, member);
    return fail(OFG_REJECT_NOT_FINITE, "member %lld: %s", number, ofg_last_error());
  case ODE_INITIAL_NOT_FINITE:
    error_set("the initial state or its derivatives are not finite");
    break;
  case ODE_INITIAL_CHECK:
    explain_check(e->plan, &e->plan->initial, report);
    break;
  case ODE_RHS_NOT_FINITE:
    error_set("the right-hand side or its derivatives are not finite");
    break;
  case ODE_RHS_CHECK:
    explain_check(e->plan, &e->plan->rhs, report);
    break;
  case ODE_OBSERVATION_CHECK:
    explain_check(e->plan, &e->plan->observation, report);
    break;
  case ODE_DOSE_CHECK:
    explain_check(e->plan, &e->plan->dose, report);
    break;
  case ODE_DOSE_AMOUNT:
    error_set("the dose model's amount is %g, but must be finite with its derivatives, and not "
              "negative for an infusion",
              report->culprit);
    break;
  case ODE_DOSE_LAG:
    error_set(
        "the dose model's lag is %g, but must be finite with its derivatives, and not negative",
        report->culprit);
    break;
  case ODE_DOSE_DURATION:
    error_set("the dose model's duration is %g, but must be finite with its derivatives, and not "
              "negative",
              report->culprit);
    break;
  case ODE_DOSE_RATE:
    error_set("the dose model's rate is %g, but must be finite with its derivatives, and positive",
              report->culprit);
    break;
  case ODE_DOSE_OVERLAP:
    error_set(
        "the steady state's lag and duration come to %g intervals, and the limit is a million",
        report->culprit);
    break;
  case ODE_NO_STEADY_STATE:
    error_set("the system reaches no steady state under this regimen; state %d keeps changing",
              (int)report->culprit + 1);
    break;
  case ODE_ALGEBRAIC_SINGULAR:
    error_set("the algebraic equations are singular in the algebraic states: the system has an "
              "index above 1 here, or y0 is a poor first guess");
    break;
  case ODE_ALGEBRAIC_UNSOLVED:
    error_set("Newton's method found no consistent algebraic states; there may be none, or y0 may "
              "be a poor first guess");
    break;
  case ODE_TOO_STIFF:
  case ODE_TOO_MANY_STEPS:
    explain_steps(e->plan, report);
    break;
  case ODE_EVENT_CHECK:
    explain_check(e->plan, &e->plan->event, report);
    break;
  case ODE_EVENT_NOT_FINITE:
    error_set("the state after an event or its derivatives are not finite");
    break;
  case ODE_CROSSINGS_PILE_UP:
    explain_guard(e->plan, report, "events pile up here, with no time between them");
    break;
  case ODE_MODES_CYCLE:
    explain_guard(e->plan, report,
                  "this condition changes its own outcome, and has none that lasts");
    break;
  case ODE_SLIDING_IS_AMBIGUOUS:
    explain_guard(
        e->plan, report,
        "the solution slides here and on another surface, and is ambiguous, since the two "
        "switches do not act independently");
    break;
  case ODE_SLIDING_IS_UNSUPPORTED:
    explain_guard(
        e->plan, report,
        "the solution slides here, which the solver cannot follow: the condition is "
        "coupled to another jump or through the mass matrix, or its level varies in a long "
        "loop; add hysteresis");
    break;
  case ODE_BRANCH_LOST:
    error_set("an algebraic state cannot stay on its branch across this dose, switch or event");
    break;
  case ODE_STEP_TOO_SMALL:
    error_set("the step size vanished; the solution may blow up here, or the right-hand side%s may "
              "stop being finite",
              e->plan->guards.event_count ? " or a guard" : "");
    break;
  default:
    explain_result(e, member);
  }
  if (e->plan->is_single &&
      (report->outcome == ODE_TOO_MANY_STEPS || report->outcome == ODE_STEP_TOO_SMALL))
    error_set("%s. In single precision, rounding in the right-hand side may exceed the tolerances; "
              "loosen them, or use double precision",
              ofg_last_error());
  if (report->dose)
    return fail(ode_report_status(report), "member %lld, dosing record %d: %s", number,
                report->dose, ofg_last_error());
  return fail(ode_report_status(report), "member %lld, at t = %.10g: %s", number, report->time,
              ofg_last_error());
}
