/* Finds the switches and curves of a large system's right-hand side and guard, and refuses the
 * conditions that its solver cannot follow. */
#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "ode/large/large.h"

static const char *name_of(const ode_plan *plan, const ode_function *function) {
  return function == &plan->rhs ? "right-hand side" : "guard";
}

/* There could be as many such times as states, and passing over them would give wrong numbers. */
static ofg_status refuse_varying_switches(ode_plan *plan, const ode_function *function) {
  const lang_pass *passes = function->passes.passes;
  int64_t reads = 0;
  TRY(large_count_early_reads(function, &reads));
  for (int i = 0; i < function->passes.count; i++) {
    bool has = false;
    TRY(lang_has_varying_switch(
        function->graph, &(lang_segment_names){function->first_array, function->state},
        &(lang_result){&passes[i].value, 1}, reads ? function->temps : function->state, &has));
    if (has)
      return fail(OFG_ERROR_UNSUPPORTED,
                  "the %s switches at a time that varies from element to element, or "
                  "that comes from a long sum, "
                  "and a large system cannot stop there; compare t with scalars, outside the loop, "
                  "and choose among the results inside it",
                  name_of(plan, function));
  }
  return OFG_OK;
}

/* The passes' nodes are frozen together, as if they were one result. */
static ofg_status freeze(ode_plan *plan) {
  const int count = large_count_timed_passes(plan);
  lang_node *nodes = memory_new(3 * (size_t)count, sizeof *nodes);
  if (!nodes) return OFG_ERROR_MEMORY;
  lang_result all = {nodes};
  for (int i = 0; i < count; i++) {
    const lang_pass *pass = large_timed_pass(plan, i);
    nodes[all.size++] = pass->value;
    nodes[all.size++] = pass->code;
    nodes[all.size++] = pass->culprit;
  }
  ofg_status status = ode_freeze(plan, &all);
  const lang_node *frozen = all.nodes;
  for (int i = 0; i < count; i++) {
    lang_pass *pass = large_timed_pass(plan, i);
    pass->value = *frozen++;
    pass->code = *frozen++;
    pass->culprit = *frozen++;
  }
  memory_free(nodes);
  return status;
}

/* Only curves in time are enclosed over a step. `motion` starts with the time. */
static ofg_status refuse_pulses(ode_plan *plan, lang_motion motion, const lang_pass *pass) {
  bool may_pulse = false;
  if (pass->kind != LANG_PASS_PRODUCT && plan->job.max_step == INFINITY)
    TRY(lang_may_pulse(plan->guard.graph, (lang_motion){motion.moving + 1, motion.count - 1},
                       pass->value, &may_pulse));
  if (!may_pulse) return OFG_OK;
  const lang_location where = plan->guards.event_location;
  return fail(OFG_ERROR_UNSUPPORTED,
              "%s:%d:%d: the guard takes the state through a function such as exp or sin, and with "
              "%lld states the system is large, so a step could pass over a crossing; compare that "
              "function's argument instead, or set max_step",
              where.file, where.line, where.column, (long long)plan->states);
}

/* A condition that is not located leaves out the movement of its time, which is right only where
 * the right-hand side does not jump. A pass's temporaries move if it reads anything that does. */
static ofg_status refuse_jumps(ode_plan *plan, const ode_function *function) {
  lang_moving moving[2 + LANG_MAX_PASSES + 1] = {{function->first_array, 0, 1},
                                                 {function->state, 0, plan->states}};
  lang_motion motion = {moving, 2};
  for (const lang_pass *pass = function->passes.passes;
       pass < function->passes.passes + function->passes.count; pass++) {
    bool moves = false;
    for (int i = 0; i < motion.count && !moves; i++) {
      if (pass->kind == LANG_PASS_PRODUCT)
        moves =
            i >= 2 && moving[i].first < pass->from + pass->columns && pass->from < moving[i].end;
      else
        TRY(lang_find_reads(function->graph, &pass->value, 1, moving[i].array, NULL, &moves));
    }
    if (!moves || pass->kind == LANG_PASS_CHECK) continue;
    lang_jump jump = {0};
    if (pass->kind != LANG_PASS_PRODUCT)
      TRY(lang_find_jump(function->graph, motion, pass->value, &jump));
    if (jump.exists)
      return fail(OFG_ERROR_UNSUPPORTED,
                  "%s:%d:%d: the %s may jump at this condition on the state or on a "
                  "curve in time, and with %lld states the system is large, and cannot locate it; "
                  "write a kink with fmin, fmax or abs, and smooth a jump, as inv_logit does",
                  jump.where.file, jump.where.line, jump.where.column, name_of(plan, function),
                  (long long)plan->states);
    if (function == &plan->guard) TRY(refuse_pulses(plan, motion, pass));
    if (jump.has_linear_table) TRY(ode_check_tables(plan, true));
    moving[motion.count++] = (lang_moving){
        function->temps, pass->to, pass->to + (pass->kind == LANG_PASS_SUM ? 1 : pass->count)};
  }
  return OFG_OK;
}

/* Only the right-hand side's temporaries are at hand when a step is chosen. */
static ofg_status bound_curves(ode_plan *plan) {
  for (int i = 0; i < large_count_timed_passes(plan); i++) {
    const lang_pass *pass = large_timed_pass(plan, i);
    lang_node *excess = &plan->large.excesses[i];
    if (pass->kind != LANG_PASS_PRODUCT) TRY(ode_bound_curves(plan, &pass->value, 1, excess));
    bool reads_temps = false;
    if (large_timed_function(plan, i) == &plan->guard)
      TRY(lang_find_reads(plan->guard.graph, excess, 1, plan->guard.temps, NULL, &reads_temps));
    if (reads_temps)
      return fail(OFG_ERROR_UNSUPPORTED,
                  "the guard has a curve in time whose argument comes from a long sum, and a large "
                  "system cannot follow it; pass that sum as an argument");
  }
  return OFG_OK;
}

ofg_status large_find_timing(ode_plan *plan) {
  TRY(refuse_varying_switches(plan, &plan->rhs));
  TRY(refuse_varying_switches(plan, &plan->guard));
  TRY(freeze(plan));
  TRY(refuse_jumps(plan, &plan->rhs));
  TRY(refuse_jumps(plan, &plan->guard));
  return bound_curves(plan);
}
