/* Runs the members of a large system side by side, in an ensemble's chunks. On the CPU each thread
 * drives whole solves, and on a GPU each block does. */
#include <stdio.h>

#include "base/counts.h"
#include "base/error.h"
#include "ode/large/large.h"

/* A member is to be small enough that many fit in the scratch memory, and its records in a chunk.
 */
enum { MOST_ELEMENTS = 1 << 16, MOST_ENTRIES = 1 << 20, MOST_RECORD_ELEMENTS = 4 << 20 };
enum { MOST_SCRATCH_BYTES = 1 << 30 };

int64_t large_most_records(const ode_plan *plan) {
  int64_t most = plan->job.records_each;
  for (int64_t member = 0; plan->offsets && member < plan->model.members; member++)
    most = larger(most, ode_record_count(plan, member));
  return most;
}

bool large_may_run_together(const ode_plan *plan, const ode_variant *variant) {
  const large_shape *shape = &variant->shape;
  const double width = shape->form == ODE_SOLVE ? shape->width : shape->form == ODE_PULLBACK;
  const bool has_own_threads = plan->base.device->traits.is_gpu
                                   ? !large_is_resident(plan, variant)
                                   : shape->is_stiff && !shape->is_sparse;
  return !has_own_threads && plan->model.members >= larger(2, large_count_blocks(plan, shape)) &&
         plan->states * shape->width <= MOST_ELEMENTS &&
         large_product_entries(plan) <= MOST_ENTRIES &&
         (double)large_most_records(plan) * (double)plan->output_count * width <=
             MOST_RECORD_ELEMENTS;
}

/* Of one solve. It is a multiple of the alignment. */
static int64_t count_bytes(const ode_evaluation *e, int64_t lu_bytes) {
  return large_lay_out(e, NULL, lu_bytes, &(large_job){0}, &(large_host_memory){0});
}

static int64_t count_slots(const ode_evaluation *e, int64_t members, int64_t bytes) {
  const ofg_plan *plan = &e->plan->base;
  const device_traits *traits = &plan->device->traits;
  if (!e->variant->shape.is_together) return 1;
  const int64_t workers = traits->is_gpu ? traits->multiprocessors : plan->settings.threads;
  return larger(1, smaller(smaller(members, workers), MOST_SCRATCH_BYTES / bytes));
}

typedef struct member_launch {
  const ode_evaluation *e;
  const chunk *c;
  char *scratch;
  int64_t lu_bytes;
  int64_t slot_bytes;
  _Atomic int64_t next;
  _Atomic ofg_status status;
  char message[ERROR_BYTES]; /* of the first failure, whose thread may be another */
} member_launch;

static bool is_wanted(const chunk *c, int64_t member) {
  return !c->job->is_second_launch || c->reports[member].outcome == ODE_PROVED_STIFF;
}

/* Without a channel, the calling thread runs all operations itself. */
static ofg_status drive_members(member_launch *all, int64_t slot, channel *on) {
  const ode_evaluation *e = all->e;
  large_job job = {0};
  large_host_memory memory = {0};
  large_lay_out(e, all->scratch + slot * all->slot_bytes, all->lu_bytes, &job, &memory);
  memory.totals = on ? channel_take(on, LARGE_DRIVE_BYTES, &(void *){NULL}) : job.totals;
  for (int64_t member; all->status == OFG_OK && (member = all->next++) < all->c->members;) {
    if (!is_wanted(all->c, member)) continue;
    job.common = *all->c->job;
    large_narrow_to_member(&job.common, member, e->arguments.count, e->form);
    large_set_member(e, &job);
    TRY(large_drive(e, on, &job, &memory, &(large_progress){0}));
  }
  return OFG_OK;
}

static void drive_slot(const void *given, ofg_index slot) {
  member_launch *all = *(member_launch *const *)given;
  const ofg_status status = drive_members(all, slot, NULL);
  if (status != OFG_OK &&
      atomic_compare_exchange_strong(&all->status, &(ofg_status){OFG_OK}, status))
    snprintf(all->message, sizeof all->message, "%s", ofg_last_error());
}

static ofg_status launch_blocks(const member_launch *all, int64_t slots) {
  const ode_evaluation *e = all->e;
  large_job job = {.common = *all->c->job, .slot_bytes = all->slot_bytes};
  large_lay_out(e, all->scratch, 0, &job, &(large_host_memory){0});
  launch_shape shape = large_launch_shape(e->plan, e->variant, 1);
  shape.blocks = slots;
  return channel_launch(all->c->channel, e->variant->kernel, &job, shape);
}

ofg_status large_launch_members(const ode_evaluation *e, const chunk *c) {
  workspace *space = c->channel->space;
  member_launch all = {e, c};
  TRY(large_count_lu_bytes(e, space, &all.lu_bytes));
  all.slot_bytes = count_bytes(e, all.lu_bytes);
  const int64_t slots = count_slots(e, c->members, all.slot_bytes);
  TRY(workspace_reserve(space, space->channel_count, space->channel_bytes, slots * all.slot_bytes));
  all.scratch = space->scratch.address;
  if (!e->variant->shape.is_together) return drive_members(&all, 0, c->channel);
  if (space->device->traits.is_gpu) return launch_blocks(&all, slots);
  TRY(channel_launch(c->channel, (backend_kernel *)drive_slot, &(member_launch *){&all},
                     (launch_shape){slots}));
  return all.status == OFG_OK ? OFG_OK : fail(all.status, "%s", all.message);
}

ofg_status large_launch_members_again(const ode_evaluation *e, const chunk *c) {
  ode_evaluation again = *e;
  TRY(ode_take_over(e, &again.variant));
  TRY(channel_fetch_from(c->channel, c->reports, c->device_reports,
                         c->members * (int64_t)sizeof *c->reports));
  TRY(channel_finish(c->channel));
  c->job->stiff_cost = 0;
  c->job->is_second_launch = true;
  return large_launch_members(&again, c);
}
