/* The ensemble kernel on a GPU, where each solve is a thread. */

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
      stepper_try(stepper, system, 0);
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
      stepper_try(stepper, system, 0);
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
      stepper_try(stepper, system, 0);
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
    goes_on = is_open && ode_turn(job, &at, &sweep, &system, 0);
    if (goes_on) ode_pull_tapes(&sweep, &system);
    goes_on = goes_on && ode_resume(job, &at, &stores, &sweep, &system, &stepper, 0);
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
