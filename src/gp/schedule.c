/* A workspace's schedules: the layouts and tile programs for the last few shapes of call. */
#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "gp/gp.h"

enum { SCHEDULES = 6 };

/* Past this many doubles in one matrix, offsets could overflow before memory is found to be short.
 */
static const double MOST_DOUBLES = 1e13;

typedef struct schedules {
  uint64_t clock;
  gp_schedule *each[SCHEDULES]; /* made when first needed */
} schedules;

static void clear(gp_schedule *schedule, device *on) {
  gp_layout_clear(&schedule->layout, on);
  gp_layout_clear(&schedule->target.layout, on);
  for (int i = 0; i < GP_SMALL_CLASSES; i++) gp_layout_clear(&schedule->small[i], on);
  for (int i = 0; i < schedule->program_count; i++) buffer_free(on, &schedule->programs[i].tasks);
  *schedule = (gp_schedule){0};
}

void gp_schedules_free(workspace *space) {
  schedules *all = space->state;
  for (int i = 0; all && i < SCHEDULES && all->each[i]; i++) {
    clear(all->each[i], space->device);
    memory_free(all->each[i]);
  }
}

static ofg_status open_layout(const gp_plan *plan, int64_t columns, int64_t groups,
                              gp_layout *layout) {
  *layout = (gp_layout){.tile = plan->tiling.tile,
                        .is_padded = plan->base.device->traits.is_gpu,
                        .columns = columns,
                        .parameters = model_parameter_elements(&plan->model, plan->model.count),
                        .groups = memory_new((size_t)groups, sizeof(gp_group))};
  return layout->groups ? OFG_OK : OFG_ERROR_MEMORY;
}

/* Makes a layout of the groups with more than `above` points and at most `most`. */
static ofg_status select_groups(const gp_plan *plan, int64_t columns, int64_t above, int64_t most,
                                gp_layout *layout) {
  TRY(open_layout(plan, columns, plan->model.members, layout));
  for (int64_t group = 0; group < plan->model.members; group++) {
    int64_t n = gp_group_size(plan, group);
    if (n > above && n <= most)
      layout->groups[layout->group_count++] =
          (gp_group){.index = group, .first = gp_first_point(plan, group), .n = n};
  }
  return OFG_OK;
}

/* The new points come after the factor and its rows, in the place of a G that they never need. */
static ofg_status place_target(const gp_plan *plan, gp_schedule *schedule) {
  const gp_layout *known = &schedule->layout;
  gp_target *target = &schedule->target;
  int64_t points = schedule->shape.new_points;
  TRY(device_check_room(plan->base.device, (double)points * (double)points > MOST_DOUBLES
                                               ? (double)points * (double)points * sizeof(double)
                                               : 0));
  TRY(open_layout(plan, schedule->shape.draws, 1, &target->layout));
  target->layout.groups[target->layout.group_count++] = (gp_group){.n = points};
  gp_layout_place(&target->layout, known->gram);
  const gp_group *group = target->layout.groups;
  target->means = schedule->shape.is_joint ? target->layout.gram : known->gram;
  target->cross = target->means + group->padded * known->rows_ld;
  schedule->prediction_end =
      target->cross + group->ld * (schedule->shape.is_linear ? 1 : known->points);
  TRY(device_check_room(plan->base.device,
                        (double)(schedule->prediction_end - known->gram) * sizeof(double)));
  return gp_layout_upload(&target->layout, plan->base.device);
}

static ofg_status build(const gp_plan *plan, gp_schedule *schedule) {
  device *on = plan->base.device;
  int64_t columns = schedule->shape.columns;
  int64_t above = schedule->shape.is_linear ? INT64_MAX : -1;
  if (!schedule->shape.is_linear && plan->method != &gp_dense_method)
    TRY(gp_check_dense_room(plan, 1));
  for (int i = 0; schedule->shape.uses_small && GP_SMALLEST_CLASS << i <= plan->small_limit; i++) {
    TRY(select_groups(plan, columns, above, GP_SMALLEST_CLASS << i, &schedule->small[i]));
    TRY(gp_layout_upload(&schedule->small[i], on));
    above = GP_SMALLEST_CLASS << i;
  }
  TRY(select_groups(plan, columns, above, INT64_MAX, &schedule->layout));
  schedule->layout.has_probes = schedule->shape.has_probes;
  gp_layout_place(&schedule->layout, schedule->shape.method_room);
  TRY(gp_layout_upload(&schedule->layout, on));
  schedule->prediction_end = schedule->layout.gram;
  return schedule->shape.new_points ? place_target(plan, schedule) : OFG_OK;
}

static bool is_same(gp_shape a, gp_shape b) {
  return a.columns == b.columns && a.new_points == b.new_points && a.draws == b.draws &&
         a.is_joint == b.is_joint && a.uses_small == b.uses_small && a.has_probes == b.has_probes &&
         a.is_linear == b.is_linear && a.method_room == b.method_room;
}

ofg_status gp_schedule_for(gp_plan *plan, workspace *space, gp_shape shape,
                           gp_schedule **schedule) {
  TRY(workspace_reserve_state(space, sizeof(schedules)));
  schedules *all = space->state;
  gp_schedule *found = NULL;
  for (int i = 0; i < SCHEDULES && all->each[i] && !found; i++)
    if (all->each[i]->last_use && is_same(all->each[i]->shape, shape)) found = all->each[i];
  if (!found) {
    for (int i = 0; i < SCHEDULES && !(found && found->last_use == 0); i++) {
      if (!all->each[i]) all->each[i] = memory_new(1, sizeof(gp_schedule));
      if (!all->each[i]) return OFG_ERROR_MEMORY;
      if (!found || all->each[i]->last_use < found->last_use) found = all->each[i];
    }
    if (found->last_use && space->has_stream_work) workspace_drain(space);
    clear(found, space->device);
    found->shape = shape;
    TRY(build(plan, found));
  }
  found->last_use = ++all->clock;
  *schedule = found;
  return OFG_OK;
}

ofg_status gp_schedule_program(gp_schedule *schedule, device *on, const gp_layout *layout,
                               unsigned parts, const gp_program **program) {
  gp_program *found = schedule->programs;
  gp_program *end = found + schedule->program_count;
  while (found < end && (found->layout != layout || found->parts != parts)) found++;
  *program = found;
  if (found < end) return OFG_OK;
  text tasks = {0};
  gp_program_write(layout, &schedule->target, parts, &tasks);
  *found = (gp_program){layout, parts, .count = (int64_t)(tasks.length / sizeof(tile_task))};
  ofg_status status = text_status(&tasks);
  if (status == OFG_OK)
    status = buffer_upload(on, &found->tasks, tasks.bytes, (int64_t)tasks.length);
  text_free(&tasks);
  schedule->program_count += status == OFG_OK;
  return status;
}
