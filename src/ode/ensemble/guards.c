/* Writes what ode/kernels/ode_guards.h needs:
 *
 *   ode_guard_at      each guard's kind
 *   ode_guards        their values, and then each surface's pull
 *   ode_guards_along  the derivatives of the conditions' and the events'
 *   ode_guard_ranges  enclosures of the guards and of their rates */
#include "base/error.h"
#include "base/memory.h"
#include "ode/ensemble/routines.h"

/* The guards in order, with a condition in a loop listed once. Each list has `count` nodes. */
typedef struct guard_nodes {
  int count;
  int unweighted; /* those before the weights */
  lang_node *places;
  lang_node *values; /* and then as many rates */
  lang_node *lows;   /* the same */
  lang_node *highs;
} guard_nodes;

enum { GUARD_LISTS = 7 };

lang_location ode_guard_location(const ode_plan *plan, int guard) {
  const ode_guard_plan *guards = &plan->guards;
  const lang_conditions *all = &guards->conditions;
  const int surface = guard - all->mode_count - guards->event_count;
  for (int i = 0; i < all->count; i++)
    if (surface >= 0 ? guards->surface_of[i] == surface
                     : guard < all->list[i].first + all->list[i].count)
      return all->list[i].where;
  return guards->event_location;
}

static void write_kinds(const ode_guard_plan *guards, text *out) {
  const lang_conditions *all = &guards->conditions;
  text_printf(
      out,
      "#include \"ode/kernels/ode_job.h\"\n\nOFG_DEVICE_TABLE ode_guard ODE_GUARD_KINDS[] = {");
  for (int i = 0; i < all->count; i++)
    for (int k = 0; k < all->list[i].count; k++)
      text_printf(out, "{%d, %d, %d, %d}, ",
                  all->list[i].is_rounding ? ODE_ROUNDING : ODE_COMPARISON,
                  all->list[i].is_continuous, guards->surface_of[i], all->list[i].is_edge);
  for (int i = 0; i < guards->event_count; i++) text_printf(out, "{%d, 0, -1}, ", ODE_EVENT);
  for (int i = 0; i < guards->surface_count; i++) text_printf(out, "{%d, 1, %d}, ", ODE_WEIGHT, i);
  text_printf(out, "};\nOFG_INLINE ode_guard ode_guard_at(int k) { return ODE_GUARD_KINDS[k]; }\n");
  bool has_edges = false;
  for (int i = 0; i < all->count; i++) has_edges |= all->list[i].is_edge;
  ode_define(out, "ODE_HAS_EDGES", has_edges);
}

static void list_guards(const ode_plan *plan, guard_nodes *list) {
  const ode_guard_plan *guards = &plan->guards;
  const lang_conditions *all = &guards->conditions;
  for (int i = 0; i < list->count; i++) {
    const int past = i - all->count;
    list->places[i] =
        past < 0 ? all->list[i].place : lang_int(plan->rhs.graph, all->mode_count + past);
    list->values[i] = past < 0                     ? all->list[i].guard
                      : past < guards->event_count ? guards->events[past]
                                                   : guards->weights[past - guards->event_count];
  }
}

static lang_output placed(const ode_plan *plan, const guard_nodes *list, const char *name,
                          const lang_node *nodes, int count) {
  return (lang_output){name, nodes, count, list->places, ode_guard_count(plan)};
}

static ofg_status write_values(const ode_writer *w, const guard_nodes *list) {
  const ode_plan *plan = w->plan;
  const lang_output outputs[] = {
      placed(plan, list, "values", list->values, list->count),
      {"(values + ODE_GUARDS)", plan->guards.pulls, plan->guards.surface_count}};
  const lang_routine routine = {"ode_guards", ODE_POINT_PARAMETERS "real *values", outputs, 2,
                                true};
  return lang_emit(plan->rhs.graph, &routine, w->out);
}

static ofg_status write_derivatives(ode_writer *w, const guard_nodes *list) {
  const ode_plan *plan = w->plan;
  lang_graph *graph = plan->rhs.graph;
  const lang_node zero = lang_real(graph, 0);
  int dy = lang_declare(graph, &(lang_array){"dy", .size = plan->states});
  const lang_node varied =
      lang_load(graph, lang_declare(graph, &(lang_array){"varied", .size = 1}), 0);
  for (int64_t k = 0; k < w->layout->sensitivities; k++) {
    const lang_node differs = lang_subtract(graph, varied, lang_real(graph, w->layout->varied[k]));
    w->seeds[w->layout->varied[k]] = lang_choose(graph, differs, zero, lang_real(graph, 1));
  }
  for (int64_t i = 0; i < plan->states; i++) w->seeds[i] = lang_load(graph, dy, i);
  for (int k = 0; k < plan->dosing.inlet_count; k++) w->rate_seeds[k] = zero;
  w->time_seed = lang_load(graph, lang_declare(graph, &(lang_array){"dt", .size = 1}), 0);
  TRY(ode_tangent(w, &plan->rhs, list->values, list->unweighted, list->lows));
  w->time_seed = zero;
  const lang_output output = placed(plan, list, "rates", list->lows, list->unweighted);
  const lang_routine routine = {"ode_guards_along",
                                ODE_POINT_PARAMETERS
                                "const real *dt, const real *dy, const real *varied, real *rates",
                                &output, 1, true};
  return lang_emit(graph, &routine, w->out);
}

/* The box has the time, the states and their rates, in that order. */
static lang_range declare_range(lang_graph *graph, int array, int64_t offset, int64_t size) {
  int low = lang_declare(graph, &(lang_array){"low", offset, size});
  return (lang_range){array < 0 ? low : array, low,
                      lang_declare(graph, &(lang_array){"high", offset, size})};
}

static ofg_status write_ranges(const ode_writer *w, const guard_nodes *list) {
  const ode_plan *plan = w->plan;
  const ode_function *rhs = &plan->rhs;
  lang_graph *graph = rhs->graph;
  const int count = list->count;
  lang_range ranges[3];
  ranges[0] = declare_range(graph, rhs->first_array, 0, 1);
  ranges[1] = declare_range(graph, rhs->state, 1, plan->states);
  ranges[2] = declare_range(graph, -1, 1 + plan->states, plan->states);
  lang_node one = lang_real(graph, 1);
  const lang_seed seeds[] = {{rhs->state, ranges[2].array}, {rhs->first_array, .nodes = &one}};
  TRY(lang_forward(graph, list->values, count, seeds, 2, list->values + count));
  TRY(lang_enclose(graph, ranges, 3, list->values, 2 * count, list->lows, list->highs));
  const lang_output outputs[] = {placed(plan, list, "lows", list->lows, count),
                                 placed(plan, list, "highs", list->highs, count),
                                 placed(plan, list, "rate_lows", list->lows + count, count),
                                 placed(plan, list, "rate_highs", list->highs + count, count)};
  const lang_routine routine = {"ode_guard_ranges",
                                ODE_POINT_PARAMETERS
                                "const real *low, const real *high, real *lows, "
                                "real *highs, real *rate_lows, real *rate_highs",
                                outputs, 4, true};
  return lang_emit(graph, &routine, w->out);
}

static ofg_status write_routines(ode_writer *w, guard_nodes *list) {
  write_kinds(&w->plan->guards, w->out);
  list_guards(w->plan, list);
  TRY(write_values(w, list));
  TRY(write_derivatives(w, list));
  return write_ranges(w, list);
}

ofg_status ode_write_guards(ode_writer *w) {
  const ode_guard_plan *guards = &w->plan->guards;
  const int unweighted = guards->conditions.count + guards->event_count;
  const int count = unweighted + guards->surface_count;
  lang_node *room = memory_new(GUARD_LISTS * (size_t)count, sizeof *room);
  if (!room) return OFG_ERROR_MEMORY;
  guard_nodes list = {count, unweighted, room, room + count, room + 3 * count, room + 5 * count};
  ofg_status status = write_routines(w, &list);
  memory_free(room);
  return status;
}
