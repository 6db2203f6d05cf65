/* The ensemble kernel: it shares members among threads, and keeps each member's parts in step. The
 * generated code before this file ends by including a stepper, and ode_adjoint.h or ode_leap.h. */
#include "ode/kernels/ode_report.h"

OFG_INLINE bool ode_is_wanted(const ode_job *job, ofg_index member) {
  if (!job->is_second_launch) return true;
  return ode_decisive_report(job->reports + member * ODE_PARTS, ODE_PARTS)->outcome ==
         ODE_PROVED_STIFF;
}

/* For one of the solves that a launch has in hand at once. */
OFG_INLINE real *ode_scratch_at(const ode_job *job, ofg_index solve) {
  return (real *)(job->scratch + solve * ODE_PART_BYTES);
}

#ifdef __CUDACC__

/* A member's parts are neighbouring lanes of a warp or, if there are more than 32, a whole block.
 */
#define ODE_THREADS (ODE_PARTS > 32 ? ODE_PARTS : 32)

/* In the place of a part's error, this ends the member's other parts. */
#define ODE_HAS_ENDED ((float)OFG_INFINITY)

/* All threads call it together. */
OFG_INLINE float ode_worst_of_parts(float own) {
  enum { LANES = ODE_PARTS > 32 ? 32 : ODE_PARTS };
  const int lane = threadIdx.x % 32, part = lane % LANES;
  OFG_UNROLL
  for (int step = 1; step < LANES; step *= 2)
    own = fmaxf(own, __shfl_sync(~0U, own, lane - part + (part + step) % LANES));
  if (ODE_PARTS <= 32) return own;
  __syncthreads();
  if (lane == 0) ofg_shared[threadIdx.x / 32] = own;
  __syncthreads();
  for (int warp = 0; warp < ODE_PARTS / 32; warp++) own = fmaxf(own, (float)ofg_shared[warp]);
  return own;
}

/* How many of a warp's threads the condition holds for. It also brings them back into step, which
 * after the branches of an event a GPU may otherwise never do. */
OFG_INLINE int ode_count_lanes(bool condition) { return __popc(__ballot_sync(~0U, condition)); }

/* In each of the next four, all threads take a solve from its start to its end together. */

#if ODE_IS_EXACT

OFG_INLINE void ode_advance(const ode_job *job, ode_progress *at, ode_system *system,
                            ode_stepper *stepper, bool goes_on) {
  ode_propagators kept;
  ode_memory memory;
  if (goes_on) ode_start_memory(system, &memory, &kept);
  while (ode_count_lanes(goes_on)) {
    goes_on = goes_on && ode_arrive(job, at, system, stepper, 0);
    goes_on =
        ode_count_lanes(goes_on) && goes_on && ode_leap(job, at, system, stepper, &memory, &kept);
  }
}

#elif ODE_HAS_EVENTS

/* While some of a warp's threads take a record or an event, the rest stand by. So a thread that has
 * come to a stop waits until a third of those at work have. A crossing costs far more, and is held
 * back until half have one. */
OFG_INLINE void ode_advance(const ode_job *job, ode_progress *at, ode_system *system,
                            ode_stepper *stepper, bool goes_on) {
  goes_on = ode_worst_of_parts(goes_on ? 0 : ODE_HAS_ENDED) == 0;
  bool waits = goes_on, is_held = false;
  float error = 0;
  while (ode_count_lanes(goes_on)) {
    const int waiting = ode_count_lanes(waits);
    const int stepping = ode_count_lanes(goes_on && !waits && !is_held);
    if (waits && 2 * waiting >= stepping) {
      goes_on = ode_arrive(job, at, system, stepper, 0);
      waits = false;
    }
    if (goes_on && !waits && !is_held) goes_on = ode_prepare(job, at, system, stepper, 0);
    const bool steps = goes_on && !waits && !is_held;
    if (ode_count_lanes(steps) && steps) {
      stepper_try(stepper, system, 0, at->pace.accepted);
      error = ode_step_error(system, stepper, 0);
    }
    error = ode_worst_of_parts(goes_on ? error : ODE_HAS_ENDED);
    if (ODE_PARTS > 1 && error == ODE_HAS_ENDED) goes_on = waits = is_held = false;
    const bool has_stepped = goes_on && (steps || is_held);
#if ODE_GUARDS
    if (has_stepped && !is_held && error <= 1)
      is_held = ode_ends_outside(&at->watch, system, stepper, 0);
    if (2 * ode_count_lanes(is_held) >= ode_count_lanes(goes_on)) is_held = false;
#endif
    if (!has_stepped || is_held) continue;
    ode_judge(job, at, system, stepper, 0, error);
    waits = ode_has_arrived(at);
  }
}

#elif ODE_PARTS > 1

OFG_INLINE void ode_advance(const ode_job *job, ode_progress *at, ode_system *system,
                            ode_stepper *stepper, bool goes_on) {
  do {
    float error = ODE_HAS_ENDED;
    if (goes_on && ode_arrive(job, at, system, stepper, 0) &&
        ode_prepare(job, at, system, stepper, 0)) {
      stepper_try(stepper, system, 0, at->pace.accepted);
      error = ode_step_error(system, stepper, 0);
    }
    error = ode_worst_of_parts(error);
    goes_on = error != ODE_HAS_ENDED;
    if (goes_on) ode_judge(job, at, system, stepper, 0, error);
  } while (ode_count_lanes(goes_on));
}

#else

/* The threads wait for each other at each record if a step is cheap beside a record. */
OFG_INLINE void ode_advance(const ode_job *job, ode_progress *at, ode_system *system,
                            ode_stepper *stepper, bool goes_on) {
  while (goes_on && ode_arrive(job, at, system, stepper, 0)) do {
      if (!ode_prepare(job, at, system, stepper, 0)) return;
      stepper_try(stepper, system, 0, at->pace.accepted);
      ode_judge(job, at, system, stepper, 0, ode_step_error(system, stepper, 0));
    } while (STEPPER_INTERPOLATES && ODE_SIZE <= 6 && !ode_has_arrived(at));
}

#endif

/* All threads call it together, whether or not their member `exists`. */
OFG_INLINE void ode_solve(const ode_job *job, ofg_index member, int part, bool exists) {
  ode_progress at;
  ode_system system;
  ode_stepper stepper;
  ode_stores stores;
  if (ODE_PART_BYTES)
    system.scratch =
        ode_scratch_at(job, blockIdx.x * (ofg_index)job->members_at_once + threadIdx.x);
  bool goes_on = exists && ode_begin(job, member, part, &at, &stores, &system, &stepper, 0);
#if ODE_REVERSES
  ode_sweeps sweep;
  for (bool is_open = exists; ode_count_lanes(is_open); is_open = goes_on) {
    ode_advance(job, &at, &system, &stepper, goes_on);
    ode_count_lanes(true);
    goes_on = is_open && ode_conclude(job, &at, &stores, &sweep, &system, &stepper);
  }
#else
  ode_advance(job, &at, &system, &stepper, goes_on);
  if (exists) ode_end(job, &at, &system, 0);
#endif
  if (ODE_PICKS) __syncthreads();
  if (exists && part == 0) ode_sum_stretches(job, &at);
}

/* Left to itself, the assembler may give a solve that spills anyway far fewer registers. */
#if ODE_SIZE > 12
#define ODE_BOUNDS __launch_bounds__(ODE_THREADS, 1)
#else
#define ODE_BOUNDS __launch_bounds__(ODE_THREADS)
#endif

extern "C" __global__ void ODE_BOUNDS ode_ensemble(const ode_job __grid_constant__ job) {
  if (job.may_be_idle && !job.flags->has_stiff_member) return;
  const ofg_index first = blockIdx.x * (ofg_index)job.members_per_block;
  const int own = threadIdx.x / ODE_PARTS;
  for (int done = 0; done < job.members_per_block && first + done < job.members;
       done += job.members_at_once) {
    const ofg_index member = first + done + own;
    ode_solve(&job, member, threadIdx.x % ODE_PARTS,
              own < job.members_at_once && member < job.members && ode_is_wanted(&job, member));
  }
}

#elif ODE_IS_EXACT

/* No step has an error to share, so the parts run one after another. */
OFG_KERNEL(ode_ensemble, ode_job) {
  const ofg_index first = block * job->members_per_block;
  for (ofg_index member = first; member < first + job->members_per_block && member < job->members;
       member++) {
    for (int part = ODE_PARTS - 1; part >= 0 && !(ODE_PARTS > 1 && ofg_is_interrupted()); part--) {
      ode_progress at;
      ode_system system;
      ode_stepper stepper;
      ode_stores stores;
      ode_propagators kept;
      ode_memory memory;
      bool goes_on = ode_begin(job, member, part, &at, &stores, &system, &stepper, 0);
      ode_start_memory(&system, &memory, &kept);
      while (goes_on && ode_arrive(job, &at, &system, &stepper, 0))
        goes_on = ode_leap(job, &at, &system, &stepper, &memory, &kept);
      ode_end(job, &at, &system, 0);
      if (part == 0) ode_sum_stretches(job, &at);
    }
  }
}

#elif ODE_WIDTH == 1

typedef struct ode_part {
  ode_progress at;
  ode_system system;
  ode_stepper stepper;
  ode_stores stores;
} ode_part;

_Static_assert(ODE_PARTS == 1 || sizeof(ode_part) <= ODE_PART_BYTES, "a part outgrows its scratch");

OFG_INLINE void ode_advance(const ode_job *job, ode_part *parts, bool goes_on) {
  ode_part *const end = parts + ODE_PARTS;
  for (bool has_arrived = true; goes_on; has_arrived = ode_has_arrived(&parts->at)) {
    float error = 0;
    for (ode_part *p = parts; p < end; p++) {
      if ((has_arrived && !ode_arrive(job, &p->at, &p->system, &p->stepper, 0)) ||
          !ode_prepare(job, &p->at, &p->system, &p->stepper, 0)) {
        goes_on = false;
        continue;
      }
      stepper_try(&p->stepper, &p->system, 0, p->at.pace.accepted);
      const float own = ode_step_error(&p->system, &p->stepper, 0);
      error = own > error ? own : error;
    }
    for (ode_part *p = parts; p < end && goes_on; p++)
      ode_judge(job, &p->at, &p->system, &p->stepper, 0, error);
  }
}

OFG_INLINE void ode_solve(const ode_job *job, ofg_index member, ode_part *parts) {
  ode_part *const end = parts + ODE_PARTS;
  ode_sweeps sweep;
  bool goes_on = true;
  for (ode_part *p = parts; p < end; p++)
    goes_on &=
        ode_begin(job, member, (int)(p - parts), &p->at, &p->stores, &p->system, &p->stepper, 0);
  do {
    ode_advance(job, parts, goes_on);
    for (ode_part *p = parts; p < end; p++)
      goes_on = ode_conclude(job, &p->at, &p->stores, &sweep, &p->system, &p->stepper);
  } while (goes_on);
  ode_sum_stretches(job, &parts->at);
}

OFG_KERNEL(ode_ensemble, ode_job) {
#if ODE_PARTS == 1
  ode_part parts[1];
  parts->system.scratch = ODE_PART_BYTES ? ode_scratch_at(job, block) : 0;
#else
  ode_part *parts = (ode_part *)ode_scratch_at(job, block * ODE_PARTS);
#endif
  const ofg_index first = block * job->members_per_block;
  for (ofg_index member = first; member < first + job->members_per_block && member < job->members;
       member++)
    if (ode_is_wanted(job, member) && !(ODE_PARTS > 1 && ofg_is_interrupted()))
      ode_solve(job, member, parts);
}

#else

/* Every slot steps, busy or not, so all solves run the same instructions and a solve's bits do not
 * depend on its neighbours. */
OFG_OUTLINE void ode_step_slots(ode_stepper *__restrict__ stepper, ode_system *__restrict__ system,
                                const real *__restrict__ advances) {
  ODE_EACH_SLOT(slot) stepper_try(stepper, system, slot, advances[slot] != 0);
}

/* A slot whose solve has ended takes the next one. With an adjoint it first waits for the
 * others, and all go back together. */
OFG_KERNEL(ode_ensemble, ode_job) {
  ofg_index next = block * job->members_per_block;
  const ofg_index end =
      job->members - next < job->members_per_block ? job->members : next + job->members_per_block;
  ode_progress at[ODE_WIDTH];
  ode_system system = {{{0}}};
  ode_stepper stepper = {{0}};
  bool is_busy[ODE_WIDTH] = {false};
  real advances[ODE_WIDTH] = {0};
  ode_stores stores[ODE_WIDTH];
  ode_sweeps sweeps = {0};
  bool has_turned[ODE_WIDTH] = {false}, runs_again[ODE_WIDTH] = {false};
  if (ODE_PART_BYTES) system.scratch = ode_scratch_at(job, block * ODE_WIDTH);
  /* A slot that never gets a solve still needs arguments that the model can take. */
  const ode_results any = {next};
  for (int slot = 0; slot < ODE_WIDTH; slot++) ode_load(job, &any, &system, slot, stepper.before);
  for (;;) {
    bool has_work = false;
    for (int slot = 0; slot < ODE_WIDTH; slot++)
      while (is_busy[slot] || runs_again[slot] || (next < end && !has_turned[slot])) {
        bool goes_on = true;
        if (is_busy[slot])
          ode_judge(job, &at[slot], &system, &stepper, slot,
                    ode_step_error(&system, &stepper, slot));
        else if (runs_again[slot])
          runs_again[slot] = false;
        else if (ode_is_wanted(job, next++))
          goes_on = ode_begin(job, next - 1, 0, &at[slot], &stores[slot], &system, &stepper, slot);
        else
          continue;
        if (goes_on && (!is_busy[slot] || ode_has_arrived(&at[slot])))
          goes_on = ode_arrive(job, &at[slot], &system, &stepper, slot);
        is_busy[slot] = goes_on && ode_prepare(job, &at[slot], &system, &stepper, slot);
        advances[slot] = is_busy[slot] && at[slot].pace.accepted;
        has_work |= is_busy[slot];
        if (is_busy[slot]) break;
        has_turned[slot] = ode_turn(job, &at[slot], &sweeps, &system, slot);
        ode_sum_stretches(job, &at[slot]);
      }
    if (has_work) {
      ode_step_slots(&stepper, &system, advances);
      continue;
    }
    ode_pull_tapes(&sweeps, &system);
    for (int slot = 0; slot < ODE_WIDTH; slot++) {
      runs_again[slot] = has_turned[slot] && ode_resume(job, &at[slot], &stores[slot], &sweeps,
                                                        &system, &stepper, slot);
      has_turned[slot] = false;
      has_work |= runs_again[slot];
    }
    if (!has_work && next == end) return;
  }
}

#endif
