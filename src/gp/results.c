/* Judges a GP's results, explains its failures and delivers its outputs. */
#include <math.h>

#include "base/array.h"
#include "base/error.h"
#include "gp/gp.h"

view gp_expect(gp_evaluation *e, const operand *output, int64_t count, gp_division division) {
  if (!output->is_present) return (view){0};
  gp_output *listed = &e->outputs[e->output_count++];
  listed->operand = output;
  listed->division = division;
  return operand_expect(e->channel, output, count, &listed->staged);
}

static ofg_array group_part(const gp_plan *plan, const gp_output *output, int64_t group) {
  int64_t first = gp_first_point(plan, group);
  int64_t n = gp_group_size(plan, group);
  if (output->division == GP_ITEM_PER_GROUP) return array_items(&output->staged, group, 1);
  return output->division == GP_ITEM_PER_POINT ? array_items(&output->staged, first, n)
                                               : array_elements(&output->staged, first, n);
}

ofg_status gp_check_noise(const operand *noise, int64_t first, int64_t count, int64_t before) {
  for (int64_t item = first; noise->is_present && item < first + count; item++) {
    double value = array_get(&noise->array, noise->is_shared ? 0 : item, 0);
    if (value >= 0 && isfinite(value)) continue;
    if (noise->array.count == 1 && before == 0)
      error_set("%s is %g", noise->label, value);
    else
      error_set("%s[%lld] is %g", noise->label, (long long)before + item + 1, value);
    return fail(isfinite(value) ? OFG_REJECT_DOMAIN : OFG_REJECT_NOT_FINITE,
                "%s, but must be finite and not negative", ofg_last_error());
  }
  return OFG_OK;
}

ofg_status gp_check_columns(const operand *matrix, int64_t first, int64_t count, int64_t before) {
  ofg_array rows = array_elements(&matrix->array, first, count);
  int64_t column = 0;
  int64_t row = 0;
  if (!matrix->is_present || !array_find_not_finite(&rows, &column, &row)) return OFG_OK;
  double value = array_get(&rows, column, row);
  if (rows.count == 1)
    return fail(OFG_REJECT_NOT_FINITE, "%s[%lld] is %g, but must be finite", matrix->label,
                (long long)(before + first + row + 1), value);
  return fail(OFG_REJECT_NOT_FINITE, "%s[%lld, %lld] is %g, but must be finite", matrix->label,
              (long long)(before + first + row + 1), (long long)column + 1, value);
}

static ofg_status check_inputs(const gp_evaluation *e, int64_t group) {
  const gp_arguments *in = e->in;
  int64_t first = gp_first_point(e->plan, group);
  int64_t n = gp_group_size(e->plan, group);
  int64_t before = e->plan->points_before;
  TRY(model_check_finite(&in->kernel, group));
  TRY(in->noise_per_point ? gp_check_noise(&in->noise, first, n, before)
                          : gp_check_noise(&in->noise, group, 1, e->plan->groups_before));
  TRY(gp_check_columns(&in->rows, first, n, before));
  return in->form == GP_LATENT_PULLBACK ? gp_check_columns(&in->adjoint, first, n, before) : OFG_OK;
}

ofg_status gp_explain(const gp_evaluation *e, int64_t group, const gp_report *report,
                      const char *subject) {
  TRY(check_inputs(e, group));
  switch (report->outcome) {
  case GP_CHECK:
    return lang_report_check(e->plan->graph, report->check < 0 ? -report->check : report->check,
                             report->culprit);
  case GP_ENTRY_NOT_FINITE:
    return fail(OFG_REJECT_NOT_FINITE, "entry [%d, %d] of %s is %g, but must be finite",
                report->row + 1, report->column + 1, subject, report->culprit);
  case GP_NOT_POSITIVE_DEFINITE:
    return fail(OFG_REJECT_NOT_POSITIVE_DEFINITE,
                "%s is not positive definite: its leading minor %d is singular or negative; a "
                "larger noise variance may help",
                subject, report->row + 1);
  case GP_NO_VARIANCE_LEFT:
    return fail(OFG_REJECT_NOT_POSITIVE_DEFINITE,
                "%s is not positive definite: the points near point %d leave it no variance; a "
                "larger noise variance may help",
                subject, report->row + 1);
  case GP_NOT_SYMMETRIC:
    return fail(OFG_ERROR_MODEL,
                "the kernel is not symmetric: entry [%d, %d] of %s is %.10g, but differs when its "
                "two points change places",
                report->row + 1, report->column + 1, subject, report->culprit);
  case GP_LOST_TO_ROUNDING:
    return fail(OFG_REJECT_NOT_POSITIVE_DEFINITE,
                "%s is not positive definite beyond rounding, which would put a relative error of "
                "about %.1g in the log density; a positive noise variance may help",
                subject, report->culprit);
  case GP_MODES_CANCEL:
    return fail(OFG_REJECT_NOT_POSITIVE_DEFINITE,
                "the kernel's modes nearly cancel at these hyperparameters, so the state-space "
                "method would lose %s to rounding; the dense method has no such loss, %s",
                subject,
                e->plan->is_method_asked ? "so ask for it" : "but was not possible for this call");
  case GP_MODES_ALIKE:
    return fail(OFG_REJECT_NOT_POSITIVE_DEFINITE,
                "the kernel's modes are too alike for so small a noise, so the state-space method "
                "would lose the gradient for %s to rounding; a larger noise variance or the dense "
                "method may help",
                subject);
  default:
    return fail(OFG_REJECT_NOT_FINITE, "a result or a gradient is not finite");
  }
}

/* Fails the groups that have passed so far but have an output that is not finite. */
static void check_outputs(gp_evaluation *e) {
  int64_t item = 0;
  int64_t element = 0;
  for (const gp_output *output = e->outputs; output < e->outputs + e->output_count; output++) {
    ofg_array flat = ofg_vector(output->staged.data, output->staged.size * output->staged.count);
    if (!array_find_not_finite(&flat, &item, &element)) continue;
    for (int64_t group = 0; group < e->plan->model.members; group++) {
      ofg_array part = group_part(e->plan, output, group);
      if (e->reports[group].outcome == GP_DONE && array_find_not_finite(&part, &item, &element))
        e->reports[group].outcome = GP_RESULT_NOT_FINITE;
    }
  }
}

ofg_status gp_deliver(gp_evaluation *e) {
  static const char subject[] = "the covariance matrix";
  const gp_plan *plan = e->plan;
  check_outputs(e);
  if (!plan->offsets && e->reports->outcome != GP_DONE)
    return gp_explain(e, 0, e->reports, subject);
  int64_t failed = -1;
  ofg_status worst = OFG_OK;
  for (int64_t group = 0; group < plan->model.members; group++) {
    const gp_report *report = &e->reports[group];
    ofg_status status = report->outcome == GP_DONE ? OFG_OK : gp_explain(e, group, report, subject);
    if (e->in->status.is_present) array_set(&e->in->status.array, group, 0, status);
    if (status == OFG_OK) continue;
    for (int i = 0; i < e->output_count; i++) {
      ofg_array lost = group_part(plan, &e->outputs[i], group);
      array_fill(&lost, NAN);
    }
    if (failed < 0 || (ofg_is_fatal(status) && !ofg_is_fatal(worst))) {
      failed = group;
      worst = status;
    }
  }
  double sums[MAX_PARAMETER_ELEMENTS];
  for (int i = 0; i < e->output_count; i++)
    operand_unpack(e->channel, e->outputs[i].operand, &e->outputs[i].staged, 0, sums);
  for (int i = 0; failed < 0 && i < e->output_count; i++)
    TRY(operand_check_delivered(e->outputs[i].operand));
  if (failed < 0) return OFG_OK;
  gp_explain(e, failed, &e->reports[failed], subject);
  return fail(worst, "group %lld: %s", (long long)(plan->groups_before + failed + 1),
              ofg_last_error());
}
