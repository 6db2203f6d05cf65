/* Finds the parameters that are tables, and their picks; see ode/kernels/ode_stretches.h. */
#include "base/error.h"
#include "ode/ensemble/routines.h"

/* A stretch's own columns should save at least this many. */
enum { FEWEST_SAVED = 3 };

ofg_status ode_find_picks(ode_plan *plan) {
  const ode_function *rhs = &plan->rhs;
  ode_pick_plan *picks = &plan->picks;
  if (!plan->segments.has_switches || ode_guard_count(plan) || plan->has_branches ||
      plan->is_single || ode_has_many_parameters(plan))
    return OFG_OK;
  for (int i = rhs->first; i < rhs->end; i++) {
    const model_argument *argument = &plan->model.arguments[i];
    if (argument->data) continue;
    lang_node *indices = picks->indices + picks->count;
    int count = 0;
    bool is_excluded = false;
    TRY(lang_find_indices(rhs->graph, plan->slopes, plan->states, rhs->arrays[i], indices,
                          ODE_MOST_PICKS - picks->count, &count));
    if (count <= 0 || count >= argument->size) continue;
    TRY(lang_find_reads(rhs->graph, plan->segments.end, 1, rhs->arrays[i], NULL, &is_excluded));
    if (!is_excluded) TRY(ode_reads_motion(plan, indices, count, &is_excluded));
    for (int k = 0; k < count && !is_excluded; k++) picks->arguments[picks->count++] = i;
    if (!is_excluded && argument->size + 1 > picks->room) picks->room = argument->size + 1;
  }
  return OFG_OK;
}

uint64_t ode_tabled_arguments(const ode_plan *plan, uint64_t wanted, int64_t *saved) {
  uint64_t tabled = 0;
  *saved = -plan->states;
  for (int k = 0; k < plan->picks.count; k++) {
    const int argument = plan->picks.arguments[k];
    if (!(wanted >> argument & 1)) continue;
    *saved += (tabled >> argument & 1 ? 0 : plan->model.arguments[argument].size) - 1;
    tabled |= UINT64_C(1) << argument;
  }
  if (*saved < FEWEST_SAVED) *saved = 0;
  return *saved ? tabled : 0;
}

int ode_list_picks(const ode_plan *plan, uint64_t tabled, int *picks) {
  int count = 0;
  for (int k = 0; k < plan->picks.count; k++)
    if (tabled >> plan->picks.arguments[k] & 1) picks[count++] = k;
  return count;
}

int ode_seed_picks(ode_writer *w, lang_seed *seeds) {
  const ode_plan *plan = w->plan;
  int picks[ODE_MOST_PICKS];
  const int count = ode_list_picks(plan, w->variant->tabled, picks);
  int seed_count = 0;
  for (int k = 0; k < count; k++) {
    const int array = plan->rhs.arrays[plan->picks.arguments[picks[k]]];
    if (seed_count == 0 || seeds[seed_count - 1].array != array)
      seeds[seed_count++] =
          (lang_seed){array, .nodes = w->seeds + w->layout->parameters - count + k,
                      .indices = plan->picks.indices + picks[k]};
    seeds[seed_count - 1].index_count++;
  }
  return seed_count;
}

ofg_status ode_write_picks(ode_writer *w) {
  const ode_plan *plan = w->plan;
  lang_graph *graph = plan->rhs.graph;
  int picks[ODE_MOST_PICKS];
  lang_node places[ODE_MOST_PICKS];
  const int count = ode_list_picks(plan, w->variant->tabled, picks);
  for (int k = 0; k < count; k++) {
    const int64_t offset = plan->model.arguments[plan->picks.arguments[picks[k]]].offset;
    places[k] =
        lang_add(graph, lang_real(graph, (double)offset + 0.5), plan->picks.indices[picks[k]]);
  }
  int elements[MAX_PARAMETER_ELEMENTS];
  int element_count = 0;
  for (int i = 0; i < plan->model.count; i++)
    for (int e = 0; w->variant->tabled >> i & 1 && e < plan->model.arguments[i].size; e++)
      elements[element_count++] = (int)plan->model.arguments[i].offset + e;
  ode_define(w->out, "ODE_TABLED", element_count);
  ode_write_list("ode_tabled", elements, element_count, w->out);
  const lang_routine routine = {"ode_picks",
                                "const real *p, const ode_real *seed, const model_data *data, "
                                "const ode_segment *segment, real *picks",
                                &(lang_output){"picks", places, count}, 1, true};
  return lang_emit(graph, &routine, w->out);
}
