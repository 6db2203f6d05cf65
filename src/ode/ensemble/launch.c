/* Shares the members of an ensemble's chunk among blocks, and launches them. */
#include "base/counts.h"
#include "base/error.h"
#include "ode/ensemble/chunk.h"

/* On the CPU a block fills its slots up to this many times, so that few stand idle at its end. */
enum { MOST_REFILLS = 8 };

/* Where solves have scratch memory, these bound how many are in hand at once. */
enum { PART_BLOCKS_PER_THREAD = 2, MOST_SCRATCH_BYTES = 256 << 20 };

/* A large GPU takes more, so that each multiprocessor has a warp of adjoints. */
enum { MULTIPROCESSOR_SCRATCH_BYTES = 8 << 20 };

/* A multiprocessor has this many schedulers. */
enum { WARPS_AT_FULL_SPEED = 4 };

/* A launch that will probably find nothing to do has few blocks. */
enum { MOST_IDLE_BLOCKS = 2048 };

/* Of a block on the CPU, or a thread of a GPU. The stiff method's takes no more. */
static int64_t scratch_share(const ode_evaluation *e) {
  return round_up(e->variant->parts, e->variant->width) * e->variant->part_bytes;
}

/* Of a thread of the CPU. */
static int64_t members_in_hand(const ode_variant *variant) {
  return larger(1, variant->width / variant->parts);
}

static int64_t count_scratch_shares(const ode_evaluation *e, int64_t members) {
  const int multiprocessors = e->plan->base.device->traits.multiprocessors;
  const int64_t bytes =
      larger(MOST_SCRATCH_BYTES, multiprocessors * (int64_t)MULTIPROCESSOR_SCRATCH_BYTES);
  int64_t fitting = larger(1, bytes / scratch_share(e));
  if (e->plan->base.device->traits.is_gpu) return smaller(members, fitting);
  members = divide_up(members, members_in_hand(e->variant));
  int64_t threads = e->plan->base.settings.threads;
  return smaller(smaller(members, fitting), threads > 1 ? PART_BLOCKS_PER_THREAD * threads : 1);
}

int64_t ode_scratch_bytes(const ode_evaluation *e, int64_t members) {
  if (!e->variant->part_bytes) return 0;
  const int64_t shares = count_scratch_shares(e, members);
  const bool is_gpu = e->plan->base.device->traits.is_gpu;
  return (is_gpu ? shares + smaller(shares, ODE_WARP) : shares) * scratch_share(e);
}

/* The members of a warp wait for each other, so they are spread over as many warps as a GPU can run
 * at full speed. Warps whose steps are long slow each other down, so those are filled first. */
static int64_t members_at_once(const ode_evaluation *e, const ode_variant *variant,
                               const chunk *c) {
  const bool is_long = variant->reverses || variant->member_bytes;
  int64_t most = larger(1, ODE_WARP / variant->parts);
  int64_t room = (is_long ? 1 : WARPS_AT_FULL_SPEED) * e->plan->base.device->traits.multiprocessors;
  if (variant->warps) room = smaller(room, variant->warps);
  if (variant->member_bytes) most = smaller(most, ode_shared_room(e->plan) / variant->member_bytes);
  if (variant->part_bytes) most = smaller(most, larger(1, count_scratch_shares(e, c->members)));
  return smaller(most, larger(1, divide_up(c->in_flight, larger(room, 1))));
}

static int64_t members_per_block(const ode_evaluation *e, const ode_variant *variant,
                                 const chunk *c) {
  const ofg_plan *plan = &e->plan->base;
  if (plan->device->traits.is_gpu) {
    /* The chunks in flight share the warps that fit. */
    int64_t at_once = c->job->members_at_once;
    int64_t warps = divide_up(c->in_flight, at_once) * divide_up(variant->parts, ODE_WARP);
    int64_t turns = variant->warps ? divide_up(warps, variant->warps) : 1;
    if (c->job->may_be_idle) turns = larger(turns, divide_up(warps, MOST_IDLE_BLOCKS));
    if (variant->part_bytes && c->members)
      turns = larger(turns, divide_up(c->members, count_scratch_shares(e, c->members)));
    return at_once * larger(1, turns);
  }
  if (variant->part_bytes && c->members)
    return divide_up(c->members, count_scratch_shares(e, c->members));
  int64_t refills = c->members / members_in_hand(variant) / (4 * plan->settings.threads);
  return members_in_hand(variant) * larger(1, smaller(refills, MOST_REFILLS));
}

static ofg_status launch(const ode_evaluation *e, const ode_variant *variant, const chunk *c) {
  ode_job *job = c->job;
  job->members_at_once = (int)members_at_once(e, variant, c);
  job->members_per_block = (int)members_per_block(e, variant, c);
  const workspace *space = c->channel->space;
  if (variant->part_bytes)
    job->scratch =
        (char *)space->scratch.address + (space->is_on_stream ? ode_sums_bytes(e->plan) : 0);
  const launch_shape shape = {
      .blocks = divide_up(c->members, job->members_per_block),
      .threads = (int)larger(variant->parts, ODE_WARP),
      .shared_bytes =
          variant->parts > ODE_WARP || variant->member_bytes
              ? (int)(ODE_WARP * sizeof(double) + job->members_at_once * variant->member_bytes)
              : 0,
      .job_bytes = (int)(offsetof(ode_job, views) + 2 * e->arguments.count * sizeof(view))};
  return channel_launch(c->channel, variant->kernel, job, shape);
}

ofg_status ode_launch(const ode_evaluation *e, const chunk *c) { return launch(e, e->variant, c); }

ofg_status ode_launch_again(const ode_evaluation *e, const chunk *c) {
  const ode_variant *variant = NULL;
  TRY(ode_take_over(e, &variant));
  c->job->stiff_cost = 0;
  c->job->is_second_launch = true;
  c->job->may_be_idle = c->channel->space->is_on_stream;
  return launch(e, variant, c);
}
