/* Finds that a system is linear between its stops, and writes what its exact solution needs:
 *
 *   ode_links               the elements of A that are not always 0
 *   ode_inputs              those of u and v
 *   ode_algebraic_states    z, of which the algebraic states follow from the others
 *   ode_input, ode_ramp     the state that each element of u enters, and the element of u for each
 * of v ode_sources             the elements of the extended vector that reach a state, as bits
 *
 * ode/kernels/ode_propagator.h explains these. */
#include <string.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "ode/ensemble/routines.h"

enum { MOST = ODE_MOST_EXACT_STATES };

static ofg_status differentiate(const ode_plan *plan, const lang_node *slopes,
                                lang_node matrix[MOST][MOST]) {
  lang_graph *graph = plan->rhs.graph;
  for (int j = 0; j < plan->states; j++) {
    lang_node direction[MOST];
    lang_node column[MOST];
    for (int i = 0; i < plan->states; i++) direction[i] = lang_real(graph, i == j);
    TRY(lang_forward(graph, slopes, plan->states, &(lang_seed){plan->rhs.state, .nodes = direction},
                     1, column));
    for (int i = 0; i < plan->states; i++) matrix[i][j] = column[i];
  }
  return OFG_OK;
}

/* The one algebraic state that an equation has, beyond those that are solved; or -1. */
static int only_unknown(const ode_plan *plan, int equation, const bool *is_solved) {
  int found = -1;
  for (int j = 0; j < plan->states; j++) {
    if (is_solved[j] || lang_is_zero(plan->rhs.graph, plan->linear.matrix[equation][j])) continue;
    if (found >= 0) return -1;
    found = j;
  }
  return found;
}

/* Solves the algebraic equations one by one. Others would need pivots, which the stiff method has.
 */
static ofg_status solve_algebraic(ode_plan *plan, bool *has_solved) {
  lang_graph *graph = plan->rhs.graph;
  lang_node *states = plan->linear.algebraic;
  const int n = (int)plan->states;
  bool is_solved[MOST];
  for (int i = 0; i < n; i++) {
    is_solved[i] = !mass_is_algebraic(&plan->mass, n, i);
    states[i] = is_solved[i] ? lang_load(graph, plan->rhs.state, i) : lang_real(graph, 0);
  }
  int left = plan->mass.algebraic_count;
  for (int i = 0; i < n && left; i++) {
    const int j = mass_is_algebraic(&plan->mass, n, i) ? only_unknown(plan, i, is_solved) : -1;
    if (j < 0) continue;
    lang_node rest = plan->slopes[i];
    TRY(lang_substitute(graph, &rest, 1, plan->rhs.state, states));
    states[j] =
        lang_subtract(graph, lang_real(graph, 0),
                      lang_multiply(graph, rest, lang_invert(graph, plan->linear.matrix[i][j])));
    is_solved[j] = true;
    left--;
    i = -1;
  }
  *has_solved = left == 0;
  return OFG_OK;
}

static int list_nonzero(const ode_plan *plan, const lang_node *nodes, int *list) {
  int count = 0;
  for (int i = 0; i < plan->states; i++)
    if (!lang_is_zero(plan->rhs.graph, nodes[i])) list[count++] = i;
  return count;
}

ofg_status ode_find_linearity(ode_plan *plan, int first_varying_array) {
  const ode_function *rhs = &plan->rhs;
  ode_linear_plan *linear = &plan->linear;
  const int n = (int)plan->states;
  if (n > MOST || ode_guard_count(plan) || plan->mass.is_coupled) return OFG_OK;
  bool holds = false;
  TRY(lang_is_affine(rhs->graph, plan->slopes, n, rhs->first_array, rhs->state, &holds));
  if (holds) TRY(differentiate(plan, plan->slopes, linear->matrix));
  if (holds) TRY(solve_algebraic(plan, &holds));
  if (!holds) return OFG_OK;
  lang_node zeros[MOST];
  for (int i = 0; i < n; i++) {
    zeros[i] = lang_real(rhs->graph, 0);
    linear->inputs[i] = mass_is_algebraic(&plan->mass, n, i) ? zeros[i] : plan->slopes[i];
  }
  if (plan->mass.algebraic_count) {
    TRY(lang_substitute(rhs->graph, linear->inputs, n, rhs->state, linear->algebraic));
    TRY(differentiate(plan, linear->inputs, linear->matrix));
  }
  TRY(lang_substitute(rhs->graph, linear->inputs, n, rhs->state, zeros));
  lang_node one = lang_real(rhs->graph, 1);
  TRY(lang_forward(rhs->graph, linear->inputs, n, &(lang_seed){rhs->first_array, .nodes = &one}, 1,
                   linear->ramps));
  for (int i = 0; i < n; i++) {
    bool is_constant = false;
    TRY(ode_is_constant(plan, linear->matrix[i], first_varying_array, &is_constant));
    linear->varies |= !is_constant;
  }
  int list[MOST];
  plan->is_exact =
      n + list_nonzero(plan, linear->inputs, list) + list_nonzero(plan, linear->ramps, list) <=
      ODE_MOST_EXACT_COLUMNS;
  return OFG_OK;
}

bool ode_skips_repeats(const ode_plan *plan) {
  int list[MOST];
  return plan->is_exact && plan->dosing.has_repeats &&
         !list_nonzero(plan, plan->linear.ramps, list);
}

/* Routines */

/* Each node is followed by its derivative for each column; or with `z`, as that array has them. */
static ofg_status write_duals(ode_writer *w, lang_routine routine, const char *output,
                              const lang_node *nodes, int count, const int *z) {
  lang_graph *graph = w->plan->rhs.graph;
  const int64_t width = 1 + w->layout->columns;
  lang_node *duals = memory_new((size_t)(count * (width + 1) + 1), sizeof *duals);
  if (!duals) return OFG_ERROR_MEMORY;
  lang_node *column = memcpy(duals + count * width, nodes, (size_t)count * sizeof *nodes);
  const int directions = ode_declare_directions(w, graph);
  ofg_status status = OFG_OK;
  for (int64_t c = 0; c < width && status == OFG_OK; c++) {
    if (c) ode_seed_slopes(w, directions, c - 1, z);
    if (c) status = ode_tangent(w, &w->plan->rhs, nodes, count, column);
    for (int k = 0; k < count; k++) duals[z ? c * count + k : k * width + c] = column[k];
  }
  routine.outputs = &(lang_output){output, duals, count * width};
  routine.output_count = 1;
  if (status == OFG_OK) status = lang_emit(graph, &routine, w->out);
  memory_free(duals);
  return status;
}

static ofg_status write_links(ode_writer *w, uint64_t *sources) {
  const ode_plan *plan = w->plan;
  lang_node links[MOST * MOST];
  int count = 0;
  text_printf(w->out, "#define ODE_EACH_LINK");
  for (int j = 0; j < plan->states; j++) {
    sources[j] |= UINT64_C(1) << j;
    for (int i = 0; i < plan->states; i++) {
      if (lang_is_zero(plan->rhs.graph, plan->linear.matrix[i][j])) continue;
      text_printf(w->out, " ODE_LINK(%d, %d, %d)", count, i, j);
      links[count++] = plan->linear.matrix[i][j];
      sources[i] |= UINT64_C(1) << j;
    }
  }
  text_printf(w->out, "\n");
  ode_define(w->out, "ODE_LINKS", count);
  ode_define(w->out, "ODE_MATRIX_VARIES", plan->linear.varies);
  const lang_routine routine = {"ode_links",
                                "const real *p, const ode_real *seed, const model_data *data, "
                                "const ode_segment *segment, real *links",
                                .skips_checks = true};
  return write_duals(w, routine, "links", links, count, NULL);
}

static ofg_status write_inputs(ode_writer *w, uint64_t *sources) {
  const ode_plan *plan = w->plan;
  int inputs[MOST];
  int ramps[MOST];
  lang_node nodes[2 * MOST];
  const int input_count = list_nonzero(plan, plan->linear.inputs, inputs);
  int ramp_count = 0;
  for (int k = 0; k < input_count; k++) {
    const int i = inputs[k];
    nodes[k] = plan->linear.inputs[i];
    sources[i] |= UINT64_C(1) << (plan->states + k);
    if (lang_is_zero(plan->rhs.graph, plan->linear.ramps[i])) continue;
    nodes[input_count + ramp_count] = plan->linear.ramps[i];
    sources[i] |= UINT64_C(1) << (plan->states + input_count + ramp_count);
    ramps[ramp_count++] = k;
  }
  ode_define(w->out, "ODE_INPUTS", input_count);
  ode_define(w->out, "ODE_RAMPS", ramp_count);
  ode_write_list("ode_input", inputs, input_count, w->out);
  ode_write_list("ode_ramp", ramps, ramp_count, w->out);
  const lang_routine routine = {"ode_inputs", ODE_POINT_PARAMETERS "real *inputs, real *culprit",
                                .moving = "segment->reals"};
  return write_duals(w, routine, "inputs", nodes, input_count + ramp_count, NULL);
}

/* The depth bounds the order of the first term of any element of a propagator. */
static void write_sources(int64_t n, uint64_t *sources, text *out) {
  for (int k = 0; k < n; k++)
    for (int i = 0; i < n; i++)
      if (sources[i] >> k & 1) sources[i] |= sources[k];
  int64_t reached = 0;
  int64_t depth = 0;
  text_printf(out, "OFG_INLINE unsigned long long ode_sources(int i) {\n");
  for (int i = 0; i < n; i++) {
    text_printf(out, "  if (i == %d) return 0x%llxULL;\n", i, (unsigned long long)sources[i]);
    reached += __builtin_popcountll(sources[i]);
    const uint64_t inputs = sources[i] >> n;
    depth = larger(depth, __builtin_popcountll(sources[i] ^ inputs << n) - 1 +
                              smaller(__builtin_popcountll(inputs), 2));
  }
  text_printf(out, "  return 0;\n}\n\n");
  ode_define(out, "ODE_REACHED", reached);
  ode_define(out, "ODE_DEPTH", depth);
}

ofg_status ode_write_linear(ode_writer *w) {
  const ode_plan *plan = w->plan;
  uint64_t sources[MOST] = {0};
  TRY(write_links(w, sources));
  TRY(write_inputs(w, sources));
  write_sources(plan->states, sources, w->out);
  if (!plan->mass.algebraic_count) return OFG_OK;
  const int z = ode_declare(plan, plan->rhs.graph, "z", plan->states * (1 + w->layout->columns));
  const lang_routine routine = {"ode_algebraic_states",
                                ODE_POINT_PARAMETERS "real *found, real *culprit", .moving = "z"};
  return write_duals(w, routine, "found", plan->linear.algebraic, (int)plan->states, &z);
}
