/* Finds depots: states that merely empty into others, as a dose's does into the blood.
 *
 * A depot's slope reads only itself and depots before it. Every slope that reads it does so with a
 * constant coefficient, and one of them has a loss of its own. So it cannot grow again by itself,
 * and while it matters to that state, that state's tolerance keeps the steps short enough for it.
 * It is spared the steps that relative accuracy would take all the way down to underflow.
 *
 * A state *washes out* if others enter its slope only as added terms, and any cycle that it is in
 * has rates that change with nothing else. Having fallen far, it cannot grow again but by new
 * input. It is spared those steps while an event comes before the next record. */
#include "base/error.h"
#include "ode/ensemble/routines.h"

/* The share of its peak down to which a depot keeps its relative accuracy. */
static const char UNSEEN_SHARE[] = "1e-3";
static const char SHOWN_SHARE[] = "1e-6";

typedef bool read_table[ODE_MOST_STATES][ODE_MOST_STATES]; /* by slope and state */

ofg_status ode_is_constant(const ode_plan *plan, const lang_node *nodes, int first_varying_array,
                           bool *constant) {
  const ode_function *rhs = &plan->rhs;
  lang_mark mark;
  TRY(lang_set_mark(rhs->graph, &mark));
  bool varies = false;
  for (int array = 0; array < mark.arrays && !varies; array++)
    if (array == rhs->state || array == rhs->first_array || array >= first_varying_array)
      TRY(lang_find_reads(rhs->graph, nodes, plan->states, array, NULL, &varies));
  *constant = !varies;
  return OFG_OK;
}

static bool has_depots_pattern(const ode_plan *plan, read_table reads, int64_t state) {
  bool feeds = false;
  for (int64_t j = 0; j < plan->states; j++) {
    if (j == state) continue;
    if (reads[state][j] && !plan->is_depot[j]) return false;
    feeds |= reads[j][state] && reads[j][j];
  }
  return feeds && reads[state][state];
}

ofg_status ode_find_depots(ode_plan *plan, int first_varying_array) {
  const ode_function *rhs = &plan->rhs;
  const int64_t n = plan->states;
  read_table reads = {{false}};
  bool is_tested[ODE_MOST_STATES] = {false};
  for (int64_t i = 0; i < n; i++)
    TRY(lang_find_reads(rhs->graph, &plan->slopes[i], 1, rhs->state, reads[i], NULL));
  for (int64_t i = 0; i < n; i++) {
    if (is_tested[i] || mass_is_algebraic(&plan->mass, n, i) || !has_depots_pattern(plan, reads, i))
      continue;
    lang_node direction[ODE_MOST_STATES];
    lang_node column[ODE_MOST_STATES];
    for (int64_t k = 0; k < n; k++) direction[k] = lang_real(rhs->graph, k == i);
    TRY(lang_forward(rhs->graph, plan->slopes, n, &(lang_seed){rhs->state, .nodes = direction}, 1,
                     column));
    TRY(ode_is_constant(plan, column, first_varying_array, &plan->is_depot[i]));
    is_tested[i] = true;
    if (plan->is_depot[i]) i = -1; /* an earlier state may follow it */
  }
  return OFG_OK;
}

/* Sets `feeds` to whether a state reaches another through any chain of slopes. */
static void close_reads(int64_t n, read_table reads, read_table feeds) {
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < n; j++) feeds[j][i] = reads[i][j] || i == j;
  for (int64_t k = 0; k < n; k++)
    for (int64_t i = 0; i < n; i++)
      for (int64_t j = 0; j < n && feeds[i][k]; j++) feeds[i][j] |= feeds[k][j];
}

/* A state that reaches no cycle of slopes, such as an AUC, has no steady state of its own. */
ofg_status ode_find_left_out(ode_plan *plan) {
  const ode_function *rhs = &plan->rhs;
  const int64_t n = plan->states;
  TRY(check_limit(n, ODE_MOST_STEADY_STATES, "states in a system with steady-state records"));
  if (plan->segments.is_periodic)
    return fail(
        OFG_ERROR_UNSUPPORTED,
        "a steady state needs a right-hand side that stays as it is at its record, but this "
        "one has a schedule that repeats, by fmod or a rounding of the time; give the "
        "earlier doses with addl");
  read_table reads = {{false}};
  read_table feeds;
  bool is_watched[ODE_MOST_STATES] = {false};
  TRY(lang_find_reads(rhs->graph, plan->guard.result.nodes, plan->guard.result.size, rhs->state,
                      is_watched, NULL));
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < n; j++)
      if (mass_share(&plan->mass, n, i, j) != 0)
        TRY(lang_find_reads(rhs->graph, &rhs->result.nodes[j], 1, rhs->state, reads[i], NULL));
  close_reads(n, reads, feeds);
  for (int64_t i = 0; i < n; i++) {
    bool *is_left_out = &plan->dosing.is_left_out[i];
    *is_left_out = true;
    for (int64_t j = 0; j < n; j++)
      for (int64_t k = 0; k < n && feeds[i][j]; k++)
        *is_left_out &= !is_watched[j] && !(reads[j][k] && feeds[j][k]);
  }
  return OFG_OK;
}

/* Whether the derivatives in one state, of the slopes in its cycle, read nothing but that state. */
static ofg_status is_self_contained(const ode_plan *plan, read_table feeds, int64_t state,
                                    bool *is_contained) {
  const ode_function *rhs = &plan->rhs;
  const int64_t n = plan->states;
  lang_node direction[ODE_MOST_STATES];
  lang_node cycle[ODE_MOST_STATES];
  lang_node column[ODE_MOST_STATES];
  int64_t count = 0;
  for (int64_t k = 0; k < n; k++) {
    direction[k] = lang_real(rhs->graph, k == state);
    if (feeds[k][state] && feeds[state][k]) cycle[count++] = rhs->result.nodes[k];
  }
  TRY(lang_forward(rhs->graph, cycle, count, &(lang_seed){rhs->state, .nodes = direction}, 1,
                   column));
  bool is_read[ODE_MOST_STATES] = {false};
  bool reads_time = false;
  TRY(lang_find_reads(rhs->graph, column, count, rhs->first_array, NULL, &reads_time));
  TRY(lang_find_reads(rhs->graph, column, count, rhs->state, is_read, NULL));
  *is_contained = !reads_time;
  for (int64_t k = 0; k < n; k++) *is_contained &= k == state || !is_read[k];
  return OFG_OK;
}

ofg_status ode_find_washouts(ode_plan *plan) {
  const ode_function *rhs = &plan->rhs;
  const int64_t n = plan->states;
  if (!(plan->dosing.has_doses || plan->segments.has_switches) || plan->event.graph ||
      plan->accumulator_count || plan->mass.is_coupled)
    return OFG_OK;
  read_table reads = {{false}};
  read_table feeds;
  for (int64_t i = 0; i < n; i++)
    TRY(lang_find_reads(rhs->graph, &rhs->result.nodes[i], 1, rhs->state, reads[i], NULL));
  close_reads(n, reads, feeds);
  for (int64_t i = 0; i < n; i++) plan->washes_out[i] = reads[i][i];
  for (int64_t i = 0; i < n; i++) {
    bool is_contained = false;
    if (plan->washes_out[i] && !mass_is_algebraic(&plan->mass, n, i))
      TRY(is_self_contained(plan, feeds, i, &is_contained));
    for (int64_t k = 0; k < n && !is_contained; k++)
      if (feeds[k][i] && feeds[i][k]) plan->washes_out[k] = false;
  }
  return OFG_OK;
}

/* One that the observation model reads keeps all its digits. */
ofg_status ode_write_depots(const ode_plan *plan, int form, text *out) {
  const ode_function *density = &plan->observation;
  bool is_read[ODE_MOST_STATES] = {false};
  bool is_shown[ODE_MOST_STATES] = {false};
  if (form == ODE_LOG_LIKELIHOOD)
    TRY(lang_find_reads(density->graph, density->result.nodes, 1, density->state, is_read, NULL));
  for (int64_t i = 0; i < plan->output_count; i++)
    is_shown[ode_output_state(plan, i)] |= form != ODE_LOG_LIKELIHOOD || is_read[i];
  text_printf(out, "OFG_INLINE bool ode_is_weighed(int output) {\n");
  for (int i = 0; form == ODE_LOG_LIKELIHOOD && i < plan->output_count; i++)
    if (!is_read[i]) text_printf(out, "  if (output == %d) return false;\n", i);
  text_printf(out, "  return true;\n}\n\n");
  text_printf(out, "OFG_INLINE double ode_depot_share(int state) {\n");
  for (int i = 0; i < plan->states; i++)
    if (plan->is_depot[i] && !(is_shown[i] && form == ODE_LOG_LIKELIHOOD))
      text_printf(out, "  if (state == %d) return %s;\n", i,
                  is_shown[i] ? SHOWN_SHARE : UNSEEN_SHARE);
  text_printf(out, "  return 0;\n}\n\nOFG_INLINE bool ode_washes_out(int state) {\n");
  for (int i = 0; i < plan->states; i++)
    if (plan->washes_out[i]) text_printf(out, "  if (state == %d) return true;\n", i);
  text_printf(out, "  return false;\n}\n\n");
  return OFG_OK;
}
