/* Derives the equations that an ensemble's steppers solve. */
#include <string.h>

#include "base/error.h"
#include "ode/ode.h"

ofg_status ode_freeze(ode_plan *plan, lang_result *result) {
  const lang_segment_names names = {plan->rhs.first_array, plan->rhs.state,
                                    "segment->cursor",     "segment->reals",
                                    "segment->ints",       plan->dosing.has_steady_states};
  return lang_freeze(plan->rhs.graph, &names, result, &plan->segments);
}

ofg_status ode_bound_curves(ode_plan *plan, const lang_node *nodes, int count, lang_node *excess) {
  lang_graph *graph = plan->rhs.graph;
  const lang_range time = {plan->rhs.first_array, plan->rhs.first_array,
                           lang_declare(graph, &(lang_array){"last", .size = 1})};
  int share = lang_declare(graph, &(lang_array){"share", .size = 1});
  return lang_bound_curves(graph, time, lang_load(graph, share, 0), nodes, count, excess);
}

ofg_status ode_reads_motion(const ode_plan *plan, const lang_node *nodes, int count, bool *reads) {
  const ode_function *rhs = &plan->rhs;
  TRY(lang_find_reads(rhs->graph, nodes, count, rhs->state, NULL, reads));
  return *reads ? OFG_OK : lang_find_reads(rhs->graph, nodes, count, rhs->first_array, NULL, reads);
}

/* Adds the infusions, and multiplies by the mass matrix's transform. */
static void reduce(ode_plan *plan, lang_node *nodes) {
  lang_graph *graph = plan->rhs.graph;
  ode_dosing_plan *dosing = &plan->dosing;
  int64_t n = plan->states;
  lang_node given[ODE_MOST_STATES];
  memcpy(given, nodes, (size_t)n * sizeof *given);
  dosing->rates = lang_declare(graph, &(lang_array){"segment->rates", .size = dosing->inlet_count});
  for (int inlet = 0; inlet < dosing->inlet_count; inlet++) {
    lang_node *equation = &given[dosing->inlets[inlet] - 1];
    *equation = lang_add(graph, *equation, lang_load(graph, dosing->rates, inlet));
  }
  for (int64_t i = 0; i < n; i++) {
    nodes[i] = lang_real(graph, 0);
    for (int64_t j = 0; j < n; j++) {
      lang_node share = lang_real(graph, mass_share(&plan->mass, n, i, j));
      nodes[i] = lang_add(graph, nodes[i], lang_multiply(graph, given[j], share));
    }
  }
}

/* The slopes and the events' guards go through the first steps together, as one result. */
ofg_status ode_derive_equations(ode_plan *plan) {
  const ode_function *rhs = &plan->rhs;
  ode_guard_plan *guards = &plan->guards;
  const int n = (int)plan->states;
  guards->event_count = (int)plan->guard.result.size;
  const int count = n + guards->event_count;
  lang_node nodes[ODE_MOST_STATES + ODE_MOST_EVENTS];
  for (int i = 0; i < count; i++)
    nodes[i] = i < n ? rhs->result.nodes[i] : plan->guard.result.nodes[i - n];
  lang_mark bound;
  TRY(lang_set_mark(rhs->graph, &bound));
  lang_result all = {nodes, count};
  TRY(ode_freeze(plan, &all));
  memmove(nodes, all.nodes, (size_t)count * sizeof *nodes);
  reduce(plan, nodes);

  const lang_moving moving[] = {{rhs->first_array, 0, 1}, {rhs->state, 0, n}};
  TRY(lang_hold_conditions(rhs->graph, (lang_motion){moving, 2}, "segment->modes", nodes, count,
                           &guards->conditions));
  memcpy(plan->slopes, nodes, (size_t)n * sizeof *nodes);
  memcpy(guards->events, nodes + n, (size_t)guards->event_count * sizeof *nodes);
  if (plan->dosing.has_steady_states) TRY(ode_find_left_out(plan));
  if (plan->may_be_exact && !ode_has_many_parameters(plan))
    TRY(ode_find_linearity(plan, bound.arrays));
  if (plan->is_exact) {
    plan->is_stiff = plan->has_own_scale = false;
    plan->job.stiff_cost = 0;
    return ode_find_picks(plan);
  }
  if (plan->has_own_scale) TRY(ode_find_depots(plan, bound.arrays));
  if (plan->has_own_scale) TRY(ode_find_washouts(plan));
  TRY(ode_find_branches(plan));
  TRY(ode_derive_sliding(plan));
  TRY(ode_find_picks(plan));
  TRY(lang_take_census(plan->rhs.graph, plan->slopes, (int)plan->states, &plan->census));
  TRY(ode_find_reversible(plan));
  TRY(ode_bound_curves(plan, plan->slopes, n, &plan->excess));
  return plan->is_stiff ? ode_analyse_jacobian(plan) : OFG_OK;
}
