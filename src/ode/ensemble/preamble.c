/* Writes the sizes and tables that come before a variant's routines:
 *
 *   ode_column, ode_direct  the index in p of each wanted derivative
 *   ode_inlet               the cmt of each compartment that receives infusions
 *   ode_output              the state that each element of a record shows
 *   ode_accumulator         each state that restarts at records
 *   ODE_SHARE               what a unit dose into an equation adds to a state */
#include <float.h>
#include <math.h>

#include "ode/ensemble/routines.h"

void ode_define(text *out, const char *name, int64_t value) {
  text_printf(out, "#define %s %lld\n", name, (long long)value);
}

/* A double that reads back exactly, whatever the locale. */
static void write_number(double number, text *out) {
  int exponent = 0;
  double digits = ldexp(frexp(number, &exponent), DBL_MANT_DIG);
  text_printf(out, "%s0x%llxp%d, ", number < 0 ? "-" : "", (unsigned long long)fabs(digits),
              exponent - DBL_MANT_DIG);
}

static void write_tables(const ode_writer *w) {
  const ode_plan *plan = w->plan;
  long long n = plan->states;
  if (plan->mass.is_coupled) {
    text_printf(w->out, "OFG_TABLE ode_real ODE_MASS[%lld][%lld] = {", n, n);
    for (int64_t at = 0; at < n * n; at++) write_number(plan->mass.reduced[at], w->out);
    text_printf(w->out, "};\n");
  }
  if (!plan->dosing.has_doses || !plan->mass.transform) {
    text_printf(w->out, "#define ODE_SHARE(state, equation) ((state) == (equation))\n");
    return;
  }
  text_printf(w->out,
              "#define ODE_SHARE(state, equation) ODE_TRANSFORM[state][equation]\n"
              "OFG_DEVICE_TABLE real ODE_TRANSFORM[%lld][%lld] = {",
              n, n);
  for (int64_t at = 0; at < n * n; at++) write_number(plan->mass.transform[at], w->out);
  text_printf(w->out, "};\n");
}

void ode_write_list(const char *name, const int *list, int64_t count, text *out) {
  text_printf(out, "OFG_INLINE int %s(int k) {\n", name);
  for (int64_t end = 1; end <= count; end++)
    if (end == count || list[end] != list[end - 1] + 1)
      text_printf(out, "  if (k < %lld) return k + %lld;\n", (long long)end,
                  (long long)(list[end - 1] - (end - 1)));
  text_printf(out, "  return -1;\n}\n\n");
}

void ode_write_sizes(const ode_plan *plan, int form, const ode_layout *layout, text *out) {
  ode_define(out, "OFG_MEETS_SINGLES", plan->is_single);
  model_write(&plan->model, ode_argument_count(plan, form),
              form == ODE_SOLVE ? plan->output_count : 1, out);
  ode_define(out, "ODE_FORM", form);
  ode_define(out, "ODE_SINGLE", plan->is_single);
  ode_define(out, "ODE_STATES", plan->states);
  ode_define(out, "ODE_OUTPUTS", plan->output_count);
  ode_define(out, "ODE_COLUMNS", layout->columns);
  ode_define(out, "ODE_DOSE_COLUMNS", layout->columns + layout->pulls_doses);
  ode_define(out, "ODE_PICKS", layout->picks);
  ode_define(out, "ODE_DIRECTIONS", layout->parameters);
  ode_define(out, "ODE_DIRECT", layout->direct);
  ode_define(out, "ODE_SWITCHES", plan->segments.has_switches);
  ode_define(out, "ODE_HELD_REALS", plan->segments.reals.count);
  ode_define(out, "ODE_HELD_INTS", plan->segments.ints.count);
  ode_define(out, "ODE_HAS_DOSES", plan->dosing.has_doses);
  ode_define(out, "ODE_HAS_DOSE_MODEL", ode_has_dose_model(plan));
  ode_define(out, "ODE_MODELS_DURATION", plan->dose.result.size >= ODE_TERMS_WITH_DURATION);
  ode_define(out, "ODE_HAS_OCCASIONS", plan->dosing.has_occasions);
  ode_define(out, "ODE_HAS_STEADY_STATES", plan->dosing.has_steady_states);
  ode_define(out, "ODE_IS_EXACT", plan->is_exact);
  ode_define(out, "ODE_INLETS", plan->dosing.inlet_count);
  ode_define(out, "ODE_OWN_SCALE", plan->has_own_scale);
  ode_define(out, "ODE_HAS_ATOLS", plan->job.atols != NULL);
  ode_define(out, "ODE_MODES", plan->guards.conditions.mode_count);
  ode_define(out, "ODE_EVENTS", plan->guards.event_count);
  ode_define(out, "ODE_SURFACES", plan->guards.surface_count);
  ode_define(out, "ODE_ACCUMULATORS", plan->accumulator_count);
  ode_write_list("ode_inlet", plan->dosing.inlets, plan->dosing.inlet_count, out);
}

ofg_status ode_write_preamble(const ode_writer *w) {
  const ode_plan *plan = w->plan;
  const ode_layout *layout = w->layout;
  ode_write_sizes(plan, w->variant->form, layout, w->out);
  ode_define(w->out, "ODE_PARTS", w->variant->parts);
  ode_define(w->out, "ODE_WIDTH", w->variant->width);
  ode_define(w->out, "ODE_UNROLLS_STAGES", layout->unrolls_stages);
  ode_define(w->out, "ODE_HAS_LONG_QUEUE", plan->job.queue_room > ODE_OWN_QUEUE);
  ode_define(w->out, "ODE_SKIPS_REPEATS", ode_skips_repeats(plan));
  ode_define(w->out, "ODE_HAS_INITIAL_STATE", plan->initial.graph != NULL);
  ode_define(w->out, "ODE_PART_BYTES", w->variant->part_bytes);
  ode_define(w->out, "ODE_MEMBER_BYTES", w->variant->member_bytes);
  ode_define(w->out, "ODE_HAS_LONG_P", layout->has_long_p);
  ode_define(w->out, "ODE_REVERSES", w->variant->reverses);
  ode_define(w->out, "ODE_TAPE_ENTRIES", layout->tape_entries);
  ode_define(w->out, "ODE_CHECKPOINTS", layout->checkpoints);
  ode_define(w->out, "ODE_MAY_SWITCH", !w->variant->is_stiff && plan->job.stiff_cost > 0);
  ode_define(w->out, "ODE_HAS_MAX_STEP", plan->job.max_step < INFINITY);
  ode_define(w->out, "ODE_HAS_CURVES", !lang_is_zero(plan->rhs.graph, plan->excess));
  ode_define(w->out, "ODE_HAS_BRANCHES", plan->has_branches);
  ode_define(w->out, "ODE_EVENTS_MOVE", plan->segments.can_move || ode_has_dose_model(plan));
  ode_define(w->out, "ODE_ALGEBRAIC", plan->mass.algebraic_count);
  ode_define(w->out, "ODE_MASS_IS_COUPLED", plan->mass.is_coupled);
  ode_define(w->out, "ODE_DENSE", plan->jacobian.is_dense);
  ode_define(w->out, "ODE_IS_AUTONOMOUS", !plan->jacobian.drifts);
  text_printf(w->out,
              "#define ODE_IS_ALGEBRAIC(i) (ODE_ALGEBRAIC && 0x%llxULL >> (i) & 1)\n"
              "#include \"ode/kernels/ode_segment.h\"\n\n",
              (unsigned long long)ode_algebraic_set(plan));
  unsigned long long left_out = 0;
  for (int i = 0; i < ODE_MOST_STEADY_STATES; i++)
    left_out |= (unsigned long long)plan->dosing.is_left_out[i] << i;
  text_printf(w->out, "#define ODE_IS_LEFT_OUT(i) (0x%llxULL >> (i) & 1)\n", left_out);
  write_tables(w);
  int outputs[ODE_MOST_STATES];
  for (int64_t i = 0; i < plan->output_count; i++) outputs[i] = (int)ode_output_state(plan, i);
  ode_write_list("ode_output", outputs, plan->output_count, w->out);
  ode_write_list("ode_column", layout->varied, layout->sensitivities, w->out);
  ode_write_list("ode_direct", layout->varied + layout->sensitivities, layout->direct, w->out);
  ode_write_list("ode_accumulator", plan->accumulators, plan->accumulator_count, w->out);
  return ode_write_depots(plan, w->variant->form, w->out);
}
