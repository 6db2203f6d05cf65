/* The ensemble kernel: it takes each solve from its start to its last record. The generated code
 * before this file ends by including a stepper. */
#include "kernels/ode_events.h"

/* Whether steps must end anywhere but at the last record. */
#define ODE_HAS_STOPS (ODE_HAS_EVENTS || !STEPPER_INTERPOLATES)

OFG_INLINE ode_outcome ode_load(const ode_job *job, const ode_results *results, ode_system *system,
                                int slot, ode_vector z) {
  real p[OFG_PARAMETERS];
  model_parameters_at(job->views, results->member, p);
  ODE_EACH(k, OFG_PARAMETERS) system->p[k][slot] = p[k];
  system->data[slot] = model_data_at(job->views, job->first + results->member, 0);
  system->t0[slot] = job->t0.data ? OFG_AT(job->t0, job->first + results->member, 0) : 0;
  system->rtol = (ode_real)job->rtol;
  system->atol = (ode_real)job->atol;
  system->check[slot] = system->culprit[slot] = system->seed[0][slot] = 0;
#if ODE_PARTS > 1
  ODE_EACH(column, ODE_COLUMNS) {
    int varied = ode_column(results->part * ODE_COLUMNS + column);
    OFG_UNROLL
    for (int k = 0; k < OFG_PARAMETERS; k++)
      system->seed[column * OFG_PARAMETERS + k][slot] = k == varied;
  }
#endif
  return ode_initialise(results, system, slot, z);
}

/* Both of the next functions return whether the solve goes on. */
OFG_INLINE bool ode_begin(const ode_job *job, ofg_index solve, ode_progress *at, ode_system *system,
                          ode_stepper *stepper, int slot) {
  const ode_progress fresh = {{solve / ODE_PARTS, (int)(solve % ODE_PARTS)}};
  *at = fresh;
  ofg_index member = job->first + at->results.member;
  at->record = job->offsets ? job->offsets[member] : member * job->records_each;
  at->end = job->offsets ? job->offsets[member + 1] : at->record + job->records_each;
  at->time = job->times + (job->shares_times ? 0 : at->record);
  ode_outcome start = ode_load(job, &at->results, system, slot, stepper->after);
  double t0 = system->t0[slot];
  ODE_GATHER(real, p, system->p, OFG_PARAMETERS, slot);
  if (!ode_all_finite(p, OFG_PARAMETERS)) return ode_stop(at, ODE_INPUT_NOT_FINITE, t0);
  if (at->record == at->end) return false;
  if (start != ODE_DONE) return ode_stop(at, start, t0);

  system->last[slot] = at->final_time = at->time[at->end - at->record - 1];
  system->first[slot] = ode_just_after(t0, at->final_time);
  at->stop = at->span = at->final_time - t0;
  at->due = *at->time - t0;
  at->history = ODE_LEAST_LEVEL;
  at->accepted = true;
  stepper_clear(stepper, slot);
#if ODE_HAS_EVENTS
  at->cursor[0] = t0; /* switches at the start have passed, and doses have not */
  at->cursor[1] = at->h_after_event = OFG_INFINITY;
  at->dosing.next.time = -OFG_INFINITY;
  at->dosing.open = job->dose_offsets ? job->dose_offsets[member] : 0;
  at->dosing.end = job->dose_offsets ? job->dose_offsets[member + 1] : job->doses_each;
#else
  if (at->span == 0 && !ODE_ALGEBRAIC) return true;
  ode_outcome outcome = stepper_restart(stepper, system, slot, 0, &at->report.restarts);
  if (outcome != ODE_DONE) return ode_stop(at, outcome, t0);
  at->h = ode_first_step(system, slot, stepper->after, STEPPER_END_SLOPE(stepper), at->span);
#endif
  return true;
}

OFG_INLINE double ode_next_stop(const ode_progress *at) {
  return !ODE_HAS_STOPS ? at->span : STEPPER_INTERPOLATES ? at->stop : fmin(at->stop, at->due);
}

#ifdef __CUDACC__
#define ODE_IS_INTERRUPTED(steps) false
#else
/* The CPU back end sets this when it loads the code. */
bool (*_Atomic ofg_is_interrupted)(void);
#define ODE_IS_INTERRUPTED(steps)                                                                  \
  (__builtin_expect(((steps)&255) == 255, 0) && ofg_is_interrupted())
#endif

OFG_INLINE bool ode_is_spent(const ode_job *job, const ode_progress *at) {
  int steps = at->report.accepted_steps + at->report.rejected_steps;
  return steps >= job->max_steps || ODE_IS_INTERRUPTED(steps);
}

/* Sets up the next step. */
OFG_INLINE bool ode_prepare(const ode_job *job, ode_progress *at, ode_system *system,
                            ode_stepper *stepper, int slot) {
  double left = ode_next_stop(at) - at->reached;
  at->is_last = 1.01 * at->h >= left;
  bool is_stuck = !at->is_last && ode_is_too_short(at->h, at->reached);
  if (is_stuck || system->check[slot] < 0 || ode_is_spent(job, at)) {
    bool is_stiff = ODE_HAS_EVENTS ? at->is_stiff : stepper_is_stiff(stepper, slot);
    return ode_stop(at,
                    system->check[slot] ? ODE_RHS_CHECK
                    : is_stuck          ? ODE_STEP_TOO_SMALL
                    : is_stiff          ? ODE_TOO_STIFF
                                        : ODE_TOO_MANY_STEPS,
                    system->t0[slot] + at->reached);
  }
  stepper->t[slot] = at->reached;
  /* Two equal steps to a stop make less error than a long one and a short one. */
  stepper->h[slot] = at->is_last ? left : ODE_HAS_STOPS ? fmin(at->h, 0.5 * left) : at->h;
  system->check[slot] = 0;
  return true;
}

/* A stage of a step that is too long may leave the model's domain though the solution does not, so
 * a failed check only shortens the step. It is reported if that does not help. */
OFG_INLINE void ode_judge(const ode_job *job, ode_progress *at, const ode_system *system,
                          const ode_stepper *stepper, int slot) {
  ode_real error = system->check[slot] ? (ode_real)OFG_NAN : stepper->error[slot];
  float factor = ode_step_factor(error, ODE_SAFETY, !at->accepted, &at->history);
  double h = stepper->h[slot];
  at->accepted = error <= 1;
  at->report.accepted_steps += at->accepted;
  at->report.rejected_steps += !at->accepted;
  if (at->accepted) at->reached = at->is_last ? ode_next_stop(at) : at->reached + h;
  /* A step that a stop cut short is no reason to keep the next one short. */
  at->h = ODE_HAS_STOPS && factor >= 1 ? fmax(at->h, h * factor) : h * factor;
  if (!ODE_HAS_EVENTS) return;
  if (at->accepted && at->follows_event) {
    at->h_after_event = at->h;
    at->follows_event = false;
  }
  if (ode_is_spent(job, at)) at->is_stiff = stepper_is_stiff(stepper, slot);
}

OFG_INLINE void ode_end(const ode_job *job, ode_progress *at, const ode_system *system, int slot) {
  at->report.check = (int)system->check[slot];
  at->report.culprit = system->culprit[slot];
  ode_write_totals(job, &at->results);
  job->reports[at->results.member * ODE_PARTS + at->results.part] = at->report;
#ifdef __CUDACC__
  if (at->report.outcome != ODE_DONE) *(volatile int *)job->any_failed = 1;
#else
  if (at->report.outcome != ODE_DONE) __atomic_store_n(job->any_failed, 1, __ATOMIC_RELAXED);
#endif
}

#if ODE_WIDTH == 1

OFG_INLINE bool ode_step(const ode_job *job, ode_progress *at, ode_system *system,
                         ode_stepper *stepper) {
  if (!ode_prepare(job, at, system, stepper, 0)) return false;
  stepper_try(stepper, system, 0, at->accepted);
  ode_judge(job, at, system, stepper, 0);
  return true;
}

/* While some of a warp's threads take a record or an event, the rest stand by. All of them call
 * ode_solve together, whether or not their solve `exists`. */
#if ODE_HAS_EVENTS

/* How many of a warp's threads the condition holds for. It also brings them back into step, which
 * after the branches of an event a GPU may otherwise never do. */
OFG_INLINE int ode_count_lanes(bool condition) {
#ifdef __CUDA_ARCH__
  return __popc(__ballot_sync(~0U, condition));
#else
  return condition;
#endif
}

/* A thread that has come to a stop waits until a third of those at work have. */
OFG_INLINE void ode_solve(const ode_job *job, ofg_index solve, bool exists) {
  ode_progress at;
  ode_system system;
  ode_stepper stepper;
  bool goes_on = exists && ode_begin(job, solve, &at, &system, &stepper, 0);
  int moved[ODE_MOVED_DOSES];
  if (ODE_INLETS) at.dosing.moved = moved;
  bool waits = goes_on;
  for (;;) {
    int waiting = ode_count_lanes(waits);
    int stepping = ode_count_lanes(goes_on && !waits);
    if (waiting + stepping == 0) break;
    if (waits && 2 * waiting >= stepping) {
      goes_on = ode_arrive(job, &at, &system, &stepper, 0);
      waits = false;
    }
    if (!ode_count_lanes(goes_on && !waits) || !goes_on || waits) continue;
    goes_on = ode_step(job, &at, &system, &stepper);
    waits = goes_on && (at.due <= at.reached || at.stop <= at.reached);
  }
  if (exists) ode_end(job, &at, &system, 0);
}

#else

/* The threads wait for each other at each record if a step is cheap beside a record. */
#define ODE_MEETS_AT_RECORDS (STEPPER_INTERPOLATES && ODE_SIZE <= 6)

OFG_INLINE void ode_solve(const ode_job *job, ofg_index solve, bool exists) {
  if (!exists) return;
  ode_progress at;
  ode_system system;
  ode_stepper stepper;
  bool goes_on = ode_begin(job, solve, &at, &system, &stepper, 0);
  while (goes_on && ode_arrive(job, &at, &system, &stepper, 0)) do {
      goes_on = ode_step(job, &at, &system, &stepper);
    } while (ODE_MEETS_AT_RECORDS && goes_on && at.due > at.reached);
  ode_end(job, &at, &system, 0);
}

#endif

OFG_INLINE void ode_solve_range(const ode_job *job, ofg_index first, ofg_index count) {
#ifdef __CUDACC__
  for (ofg_index done = 0; done < count; done += blockDim.x)
    ode_solve(job, first + done + threadIdx.x, done + threadIdx.x < count);
#else
  for (ofg_index done = 0; done < count; done++) ode_solve(job, first + done, true);
#endif
}

#else

/* Every slot steps, busy or not, so all solves run the same instructions and a solve's bits do not
 * depend on its neighbours. */
OFG_OUTLINE void ode_step_slots(ode_stepper *__restrict__ stepper, ode_system *__restrict__ system,
                                const real *__restrict__ advances) {
  ODE_EACH_SLOT(slot) stepper_try(stepper, system, slot, advances[slot] != 0);
}

/* A slot whose solve has ended takes the next one. */
OFG_INLINE void ode_solve_range(const ode_job *job, ofg_index first, ofg_index count) {
  ode_progress at[ODE_WIDTH];
  ode_system system = {{{0}}};
  ode_stepper stepper = {{0}};
  bool is_busy[ODE_WIDTH] = {false};
  real advances[ODE_WIDTH] = {0};
  int moved[ODE_WIDTH][ODE_MOVED_DOSES];
  /* A slot that never gets a solve still needs arguments that the model can take. */
  const ode_results any = {first / ODE_PARTS};
  for (int slot = 0; slot < ODE_WIDTH; slot++) ode_load(job, &any, &system, slot, stepper.before);
  for (ofg_index started = 0, ended = 0;;) {
    for (int slot = 0; slot < ODE_WIDTH; slot++)
      while (is_busy[slot] || started < count) {
        bool goes_on = true;
        if (is_busy[slot])
          ode_judge(job, &at[slot], &system, &stepper, slot);
        else
          goes_on = ode_begin(job, first + started++, &at[slot], &system, &stepper, slot);
        if (ODE_INLETS) at[slot].dosing.moved = moved[slot];
        is_busy[slot] = goes_on && ode_arrive(job, &at[slot], &system, &stepper, slot) &&
                        ode_prepare(job, &at[slot], &system, &stepper, slot);
        advances[slot] = is_busy[slot] && at[slot].accepted;
        if (is_busy[slot]) break;
        ode_end(job, &at[slot], &system, slot);
        ended++;
      }
    if (ended == count) return;
    ode_step_slots(&stepper, &system, advances);
  }
}

#endif

OFG_KERNEL(ode_ensemble, ode_job) {
  ofg_index first = block * job->solves_per_block;
  ofg_index left = job->members * ODE_PARTS - first;
  ode_solve_range(job, first, left < job->solves_per_block ? left : job->solves_per_block);
}
