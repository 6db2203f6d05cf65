/* Cuts a problem into shards of about equal cost. */
#include <math.h>

#include "balance.h"
#include "shard.h"

/* Shards follow from the problem alone, since a plan's bits may depend on its size. */
enum { MOST_DEFAULT_SHARDS = 64 };

int64_t problem_first_item(const problem *whole, int64_t axis, int64_t unit) {
  return unit_first_item(whole->items, axis, unit);
}

int64_t problem_items(const problem *whole, int64_t axis, int64_t unit) {
  return problem_first_item(whole, axis, unit + 1) - problem_first_item(whole, axis, unit);
}

static ofg_status find_starts(ofg_mpi_plan *plan, problem *whole) {
  whole->items = &plan->items;
  for (int axis = AXIS_OWN + 1; axis < AXES; axis++) {
    plan->items.each[axis] = whole->each[axis];
    if (!whole->counts[axis]) continue;
    const int32_t *counts = ofg_data_view(whole->counts[axis]).data;
    int64_t *starts = allocate_counted(plan->team->context, whole->units + 1, sizeof *starts);
    if (!starts) return OFG_ERROR_MEMORY;
    for (int64_t unit = 0; unit < whole->units; unit++)
      starts[unit + 1] = starts[unit] + counts[unit];
    plan->items.starts[axis] = starts;
  }
  return OFG_OK;
}

static double cost_of(const problem *whole, int64_t unit) {
  return whole->cost ? whole->cost(whole, unit) : 1;
}

static void add_unit(posting *shard, const problem *whole, int64_t unit, double cost) {
  shard->cost += cost;
  for (int axis = AXIS_OWN; axis < AXES; axis++)
    shard->at.count[axis] += problem_items(whole, axis, unit);
}

/* Each shard takes at least one unit, and then more until it has its share of what is left. */
static void cut_into_runs(ofg_mpi_plan *plan, const problem *whole, double left) {
  int64_t unit = 0;
  for (int64_t later = plan->posting_count - 1; later >= 0; later--) {
    posting *shard = &plan->postings[plan->posting_count - 1 - later];
    double share = later ? left / (double)(later + 1) : INFINITY;
    for (; unit < whole->units - later; unit++) {
      double cost = cost_of(whole, unit);
      if (shard->at.count[AXIS_OWN] > 0 && shard->cost + cost / 2 > share) break;
      add_unit(shard, whole, unit, cost);
    }
    left -= shard->cost;
  }
}

static ofg_status deal_items(ofg_mpi_plan *plan, const problem *whole, work_item *items) {
  for (int64_t unit = 0; unit < whole->units; unit++) items[unit].cost = cost_of(whole, unit);
  TRY(balance(plan->team->context, items, whole->units, plan->posting_count));
  posting *shards = plan->postings;
  for (int64_t unit = 0; unit < whole->units; unit++)
    add_unit(&shards[items[unit].bin], whole, unit, items[unit].cost);
  for (int64_t i = 1; i < plan->posting_count; i++)
    shards[i].offset = shards[i - 1].offset + shards[i - 1].at.count[AXIS_OWN];
  for (int32_t unit = 0; unit < whole->units; unit++)
    plan->dealt[shards[items[unit].bin].offset++] = unit + 1;
  return OFG_OK;
}

static ofg_status deal(ofg_mpi_plan *plan, const problem *whole) {
  plan->dealt = allocate_counted(plan->team->context, whole->units, sizeof *plan->dealt);
  if (!plan->dealt) return OFG_ERROR_MEMORY;
  work_item *items = allocate_counted(plan->team->context, whole->units, sizeof *items);
  ofg_status status = items ? deal_items(plan, whole, items) : OFG_ERROR_MEMORY;
  free_counted(items);
  return status;
}

ofg_status problem_cut(ofg_mpi_plan *plan, problem *whole, int64_t shards) {
  if (shards < 0)
    return fail(OFG_ERROR_ARGUMENT, "shards is %lld, which is negative", (long long)shards);
  TRY(find_starts(plan, whole));
  double total = 0; /* of the costs, which for dealt units are too rough to choose a number by */
  for (int64_t unit = 0; unit < whole->units; unit++)
    total += whole->is_dealt ? 1 : cost_of(whole, unit);
  if (shards == 0) shards = (int64_t)fmin(total / whole->least_cost, MOST_DEFAULT_SHARDS);
  if (shards > whole->units) shards = whole->units;
  TRY(plan_post(plan, shards > 0 ? shards : 1));
  if (whole->is_dealt && shards > 1) return deal(plan, whole);
  cut_into_runs(plan, whole, total);
  return OFG_OK;
}
