/* The steps that the forms of a GP's evaluation are made of. */
#include <string.h>

#include "core/error.h"
#include "gp/gp.h"

/* The most tile programs between two sends. */
enum { PROGRAMS_AT_ONCE = 6 };

static int64_t counters_each(const gp_schedule *schedule) {
  return gp_program_counters(&schedule->layout, &schedule->target);
}

int64_t gp_counters_room(const gp_schedule *schedule) {
  return channel_room(PROGRAMS_AT_ONCE * counters_each(schedule) * (int64_t)sizeof(int));
}

void gp_take_counters(gp_evaluation *e) {
  int64_t bytes = gp_counters_room(e->schedule);
  memset(channel_take(e->channel, bytes, (void **)&e->counters), 0, (size_t)bytes);
}

ofg_status gp_over(gp_evaluation *e, gp_kernel_id kernel, const gp_layout *layout, gp_table table) {
  static const double block_work[GP_TABLES] = {
      [GP_PAIRS] = 2e5, [GP_POINTS] = 5e4, [GP_COLUMNS] = 2e3, [GP_SCANS] = 5e4};
  int64_t blocks = layout->block_counts[table];
  e->job.blocks = layout->blocks[table];
  return gp_launch(e->plan, e->channel, kernel, &e->job, blocks,
                   (double)blocks * block_work[table]);
}

ofg_status gp_tiles(gp_evaluation *e, const gp_layout *layout, unsigned parts) {
  if (layout->group_count == 0 || !parts) return OFG_OK;
  const gp_program *program = NULL;
  TRY(gp_schedule_program(e->schedule, e->space->device, layout, parts, &program));
  tile_job job = {e->space->scratch.address, program->tasks.address, e->counters, layout->tile};
  e->counters += counters_each(e->schedule);
  /* The few tasks of a single tile follow one another. */
  double points = (double)layout->points;
  return gp_launch(e->plan, e->channel, GP_KERNEL_TILES, &job, program->count,
                   program->count > 8 ? points * points * points + (double)program->count * 1e4
                                      : 0);
}

ofg_status gp_summarise(gp_evaluation *e, const gp_layout *layout) {
  return gp_launch(e->plan, e->channel, GP_KERNEL_SUMMARISE, &e->job, layout->group_count,
                   100.0 * (double)layout->points);
}

ofg_status gp_await(gp_evaluation *e) {
  TRY(channel_fetch(e->channel, e->outputs_start, e->channel->used));
  return channel_finish(e->channel);
}
