/* Passes a guard's crossing, brings all modes into line after any change, and fires events. */
#ifndef OFG_ODE_KERNELS_ODE_MODES_H
#define OFG_ODE_KERNELS_ODE_MODES_H

#include "ode/kernels/ode_agenda.h"
#include "ode/kernels/ode_sliding.h"

#if ODE_GUARDS

OFG_INLINE ode_outcome ode_blame_guard(ode_system *system, int slot, int k, ode_outcome outcome) {
  system->culprit[slot] = k;
  return outcome;
}

OFG_INLINE real ode_own_mode(int k, real value) {
  if (ode_guard_at(k).kind == ODE_ROUNDING)
    return value == floor(value) ? value : floor(value) + 0.5;
  return value < 0 ? -0.5 : value > 0 ? 0.5 : value;
}

OFG_INLINE bool ode_has_changed(real value, real last, real margin) {
  return value != last && !(fabs(value - last) <= margin) && (value == value || last == last);
}

ODE_SELDOM ode_outcome ode_restart_apart(ode_progress *at, ode_system *system, ode_stepper *stepper,
                                         int slot) {
  return ode_restart(at, system, stepper, slot);
}

/* Crossings */

/* Counts a crossing, and returns how often its guard has stuttered. */
OFG_INLINE int ode_count_crossing(ode_watch *watch, int k, double reached, double least_gap,
                                  real rate, real margin) {
  const double gap = reached - watch->last_time;
  if (gap > fmax(1e-11 * reached, least_gap) && !(fabs(rate) * gap <= margin))
    ODE_FOR(j, ODE_GUARDS) watch->stutters[j] = 0;
  watch->last = k;
  watch->last_time = reached;
  watch->crossings++;
  const int stutters = ODE_GET(watch->stutters, k);
  ODE_SET(watch->stutters, k, stutters + (stutters < 100));
  return stutters;
}

/* The time τ of a crossing moves by  dτ/dθ = -(g_y S + g_θ) / (g_t + g_y y'). */
OFG_INLINE void ode_crossing_shift(ode_progress *at, const ode_system *system, ode_stepper *stepper,
                                   int slot, int k, real rate, real *shift) {
  ode_real y[ODE_STATES];
  ode_state_of(stepper->after, slot, y);
  ODE_FOR(c, ODE_COLUMNS) {
    real column[ODE_STATES], changes[ODE_GUARDS];
    ODE_EACH(i, ODE_STATES) column[i] = stepper->after[(1 + c) * ODE_STATES + i][slot];
    ode_differentiate_guards(system, slot, at->pace.reached, y, 0, column,
                             ode_column(at->results.part * ODE_COLUMNS + c), changes);
    const real moves = -ODE_GET(changes, k) / rate;
    shift[c] = ofg_is_finite(moves) ? moves : 0;
  }
#if ODE_REVERSES
  real timing[ODE_STATES];
  ODE_LOOP(j, ODE_STATES) {
    real unit[ODE_STATES], changes[ODE_GUARDS];
    ODE_EACH(i, ODE_STATES) unit[i] = i == j;
    ode_differentiate_guards(system, slot, at->pace.reached, y, 0, unit, -1, changes);
    const real moves = -ODE_GET(changes, k) / rate;
    timing[j] = ofg_is_finite(moves) ? moves : 0;
  }
  ode_tape_vector(&at->results.tape, ODE_TAPED_TIMING, 1, timing);
#endif
}

/* Changes the mode of the guard that has ended the step, and gives the derivatives of that time. A
 * guard that the interpolant took out, though the slope leads back in, only gets a wider range. So
 * does a kink that stutters. */
ODE_SELDOM ode_outcome ode_pass_crossing(ode_progress *at, ode_system *system, ode_stepper *stepper,
                                         int slot, real *shift) {
  ode_watch *watch = &at->watch;
  ode_segment *segment = &system->segment[slot];
  const ode_crossing crossing = watch->ahead;
  const int k = crossing.guard;
  const ode_guard guard = ode_guard_at(k);
  const real mode = ODE_GET(segment->modes, k);
  const double reached = at->pace.reached;
  ode_real y[ODE_STATES];
  real rates[ODE_GUARDS], margins[ODE_GUARDS];
  ode_state_of(stepper->after, slot, y);
  ODE_FOR(event, ODE_EVENTS) {
    const int j = ODE_MODES + event;
    watch->is_tied[event] = j != k && (watch->is_tied[event] || watch->values[j] > watch->high[j]);
  }
  const real located = ODE_GET(watch->values, k);
  ode_read_guards(system, slot, reached, y, watch->values);
  ode_guard_rates(system, stepper, slot, reached, rates);
  ode_find_margins(system, slot, reached, y, margins);
  const real rate = ODE_GET(rates, k), margin = ODE_GET(margins, k);
  const real outward = crossing.direction * rate;
  const bool is_touch = outward < 0, is_start = mode == floor(mode);
  const double least_gap = is_touch ? 1e-3 * stepper->h[slot] : 0;
  const int stutters = ode_count_crossing(watch, k, reached, least_gap, rate, margin);
  const bool may_stutter = guard.is_continuous || is_touch || crossing.direction == 0;
  watch->ahead.guard = ODE_NO_GUARD;
  watch->allowance = -1;
  if (may_stutter)
    watch->allowance = fmin(
        crossing.depth, ldexp(fmax(margin, 1e-12 * crossing.depth), 3 * stutters + 6 * is_touch));
  watch->onward = guard.kind <= ODE_ROUNDING && !may_stutter && !is_start ? crossing.direction : 0;
  if (!may_stutter && stutters >= ODE_MOST_STUTTERS)
    return ode_blame_guard(system, slot, k, ODE_CROSSINGS_PILE_UP);
  ODE_EACH(c, ODE_COLUMNS) shift[c] = 0;
  if (outward > 0 && !is_start && !guard.is_continuous)
    ode_crossing_shift(at, system, stepper, slot, k, rate, shift);
#if ODE_SURFACES
  watch->approach = *segment;
  if (guard.kind == ODE_WEIGHT) {
    ode_end_slide(segment, guard.surface, crossing.direction > 0);
    return ODE_DONE;
  }
#endif
  if (is_touch) return ODE_DONE;
  ODE_SET(segment->modes, k,
          crossing.direction == 0 ? ode_own_mode(k, located)
                                  : mode + (is_start ? 0.5 : 1) * crossing.direction);
  if (guard.kind == ODE_EVENT) ODE_SET(watch->fires, k - ODE_MODES, crossing.direction > 0);
  return ODE_DONE;
}

/* Modes */

typedef struct ode_resolution {
  real values[ODE_READINGS];
  real margins[ODE_GUARDS];
  real last_modes[ODE_MODES + 1];
  unsigned char flips[ODE_MODES + 1]; /* since an algebraic state last moved */
  int flipped;                        /* the last condition to change its mode */
  bool has_settled;                   /* the algebraic states have been solved for at least once */
} ode_resolution;

/* Gives each condition whose guard has jumped the mode of its new value. One that goes back and
 * forth with the algebraic states has no side to stay on, and slides. Returns whether any mode has
 * changed. */
OFG_INLINE bool ode_follow_guards(ode_watch *watch, ode_segment *segment, ode_resolution *r) {
  bool has_changed = false;
  ODE_FOR(k, ODE_MODES) r->last_modes[k] = segment->modes[k];
  ODE_FOR(k, ODE_MODES) {
    const bool has_jumped = ode_has_changed(r->values[k], watch->values[k], r->margins[k]);
    watch->values[k] = r->values[k];
    if (!has_jumped) continue;
    if (k == watch->last) watch->onward = 0;
#if ODE_SURFACES
    if (ode_slides_on(segment, k)) {
      if (r->flips[k] > 2) continue;
      ode_end_slide(segment, ode_guard_at(k).surface, false);
      has_changed = true;
    }
#endif
    segment->modes[k] = ode_own_mode(k, r->values[k]);
    if (!ode_has_changed(segment->modes[k], r->last_modes[k], 0)) continue;
    r->flipped = k;
    r->flips[k] += r->has_settled;
    has_changed = true;
  }
#if ODE_SURFACES
  ODE_FOR(k, ODE_MODES * (ODE_ALGEBRAIC > 0)) {
    const int surface = ode_guard_at(k).surface;
    if (r->flips[k] > 2 && surface >= 0 && ODE_GET(segment->slides, surface) == 0 &&
        segment->modes[k] != r->last_modes[k])
      ode_start_slide(watch, segment, surface, r->last_modes);
  }
#endif
  return has_changed;
}

/* An event fires if its guard has jumped past 0. On its surface, it is armed if it is falling. */
OFG_INLINE void ode_arm_events(ode_watch *watch, ode_segment *segment, const ode_resolution *r,
                               const real *rates, double reached) {
  ODE_FOR(event, ODE_EVENTS) {
    const int k = ODE_MODES + event;
    const real value = r->values[k];
    const real margin = r->margins[k] + 4 * fabs(rates[k]) * ODE_TIME_ROUNDING * reached;
    real *mode = &segment->modes[k];
    bool *fires = &watch->fires[event];
    const bool has_jumped = ode_has_changed(value, watch->values[k], margin);
    const bool has_just_crossed = k == watch->last && watch->last_time == reached && !has_jumped;
    if (has_jumped) {
      if (k == watch->last) watch->last_time = nextafter(reached, -OFG_INFINITY);
      *fires |= *mode <= 0 && value > 0;
      *mode = ode_own_mode(k, value);
    }
    if (*fires)
      *mode = 0.5;
    else if (*mode >= 0 && rates[k] <= 0 && (fabs(value) <= margin || has_just_crossed))
      *mode = rates[k] < 0 ? -0.5 : 0;
  }
}

/* A tied event has a crossing of its own, since other parameters may move its time. If the change
 * before it has taken that away, it fires as part of that change. */
OFG_INLINE void ode_untie_events(ode_watch *watch, const ode_resolution *r, const real *rates) {
  bool is_busy = watch->ahead.guard != ODE_NO_GUARD;
  ODE_FOR(event, ODE_EVENTS) is_busy |= watch->fires[event];
  ODE_FOR(event, ODE_EVENTS) {
    const int k = ODE_MODES + event;
    if (!watch->is_tied[event]) continue;
    if (ode_has_changed(r->values[k], watch->values[k], r->margins[k]) || !(rates[k] > 0)) {
      watch->is_tied[event] = false;
      watch->fires[event] = is_busy = true;
    } else if (!is_busy) {
      const ode_crossing own = {k, 1, r->margins[k]};
      watch->ahead = own;
      is_busy = true;
    }
  }
}

OFG_INLINE void ode_set_ranges(ode_watch *watch, const ode_system *system, int slot,
                               const ode_resolution *r) {
  const ode_segment *segment = &system->segment[slot];
  ODE_FOR(k, ODE_READINGS) watch->values[k] = r->values[k];
  ODE_FOR(k, ODE_GUARDS) {
    const real mode = segment->modes[k];
    const int kind = ode_guard_at(k).kind;
    const bool has_one_surface = kind == ODE_COMPARISON || kind == ODE_EVENT;
    const real margin = k != watch->last ? r->margins[k]
                        : watch->allowance < 0
                            ? r->margins[k] * ode_rough_ratio(ODE_EPSILON, ode_margin_share(system))
                            : fmax(watch->allowance, r->margins[k]);
    watch->low[k] =
        has_one_surface && mode < 0 ? -OFG_INFINITY : fmin(floor(mode), r->values[k] - margin);
    watch->high[k] =
        has_one_surface && mode > 0 ? OFG_INFINITY : fmax(ceil(mode), r->values[k] + margin);
    if (mode != mode || ode_slides_on(segment, k))
      watch->low[k] = -OFG_INFINITY, watch->high[k] = OFG_INFINITY;
  }
}

/* After a crossing whose new side pushes the solution back, it slides between the two. */
OFG_INLINE ode_outcome ode_slide_back(ode_watch *watch, ode_system *system, int slot) {
  const int surface = ode_guard_at(watch->last).surface;
  if (surface < 0) return ode_blame_guard(system, slot, watch->last, ODE_SLIDING_IS_UNSUPPORTED);
#if ODE_SURFACES
  ode_segment *segment = &system->segment[slot];
  const ode_segment beyond = *segment;
  *segment = watch->approach;
  ode_start_slide(watch, segment, surface, beyond.modes);
#endif
  return ODE_DONE;
}

/* Restarts after a change, with modes that agree with their guards. */
ODE_SELDOM ode_outcome ode_resolve(ode_progress *at, ode_system *system, ode_stepper *stepper,
                                   int slot) {
  ode_watch *watch = &at->watch;
  ode_segment *segment = &system->segment[slot];
  const double reached = at->pace.reached;
  ode_resolution r = {{0}};
  real rates[ODE_GUARDS], approached[ODE_MODES + 1];
  ODE_FOR(k, ODE_MODES) approached[k] = watch->values[k];
  bool is_stale = true;
  ODE_ROLLED for (int round = 0; round < 32 + 4 * ODE_GUARDS; round++) {
    ode_real y[ODE_STATES];
    ode_state_of(stepper->after, slot, y);
    ode_read_guards(system, slot, reached, y, r.values);
    ode_find_margins(system, slot, reached, y, r.margins);
    bool has_changed = ode_follow_guards(watch, segment, &r);
#if ODE_SURFACES
    has_changed = has_changed || ode_end_worst_slide(watch, segment, r.values, r.margins) ||
                  ode_lean_on_surfaces(system, stepper, slot, reached);
#endif
    is_stale |= has_changed;
    if (has_changed) continue;
    if (is_stale) {
      const ode_outcome outcome = ode_restart_apart(at, system, stepper, slot);
      if (outcome != ODE_DONE) return outcome;
      ode_note_origin(at, system, stepper, slot);
      is_stale = false;
      r.has_settled = true;
      if (ODE_ALGEBRAIC) continue;
    }
    ode_guard_rates(system, stepper, slot, reached, rates);
    if (watch->onward && watch->onward * ODE_GET(rates, watch->last) < 0) {
      const ode_outcome outcome = ode_slide_back(watch, system, slot);
      if (outcome != ODE_DONE) return outcome;
      ODE_FOR(k, ODE_MODES) watch->values[k] = approached[k];
      watch->onward = 0;
      is_stale = true;
      continue;
    }
    ode_forget_origin(at);
    ode_untie_events(watch, &r, rates);
    ode_arm_events(watch, segment, &r, rates, reached);
    ode_set_ranges(watch, system, slot, &r);
    watch->onward = 0;
#if ODE_SURFACES
    if (!ode_slides_are_independent(system, stepper, slot, reached))
      return ode_blame_guard(system, slot, watch->last, ODE_SLIDING_IS_AMBIGUOUS);
#endif
    return ODE_DONE;
  }
  return ode_blame_guard(system, slot, r.flipped, ODE_MODES_CYCLE);
}

/* Events */

OFG_INLINE int ode_next_event(const ode_watch *watch) {
  ODE_FOR(event, ODE_EVENTS) if (watch->fires[event]) return event;
  return -1;
}

#if ODE_EVENTS

/* Applies the first event that is due. The function e takes the sensitivities along the moving time
 * of the event:  S becomes  e_y (S + y' shift) + e_t shift + e_θ. */
ODE_SELDOM ode_outcome ode_fire_event(ode_progress *at, ode_system *system, ode_stepper *stepper,
                                      int slot, const real *shift, int fired) {
  const int event = ode_next_event(&at->watch), number = event + 1;
  if (fired > ODE_MOST_STUTTERS * (ODE_EVENTS + 8))
    return ode_blame_guard(system, slot, ODE_MODES + event, ODE_CROSSINGS_PILE_UP);
  ODE_SET(at->watch.fires, event, false);
  ODE_GATHER_MODEL(system, slot);
  const real t = system->t0[slot] + at->pace.reached;
  real velocity[ODE_STATES];
  ode_real z[ODE_SIZE], changed[ODE_SIZE];
  stepper_velocity(stepper, system, slot, at->pace.reached, velocity);
  ODE_FOR(i, ODE_SIZE) {
    const real moves = i < ODE_STATES ? 0 : shift[i / ODE_STATES - 1];
    z[i] =
        stepper->after[i][slot] + (moves != 0 ? (ode_real)(moves * velocity[i % ODE_STATES]) : 0);
  }
#if ODE_REVERSES
  ode_tape *tape = &at->results.tape;
  ode_tape_vector(tape, ODE_TAPED_SHIFT, 1, velocity);
  ode_tape_point(tape, ODE_TAPED_EVENT, 0, system, slot, at->pace.reached, stepper->after)->index =
      number;
#endif
  system->check[slot] = ode_event_function(&number, &t, z, p, seed, &system->data[slot], shift,
                                           changed, &system->culprit[slot]);
  if (system->check[slot]) return ODE_EVENT_CHECK;
  if (!ode_is_finite(changed, ODE_SIZE)) return ODE_EVENT_NOT_FINITE;
  ODE_FOR(i, ODE_STATES) if (ODE_IS_ALGEBRAIC(i) && changed[i] != z[i]) ode_forget_origin(at);
  ODE_FOR(i, ODE_SIZE) stepper->after[i][slot] = changed[i];
  ode_clear_carry(&stepper->carry, slot);
  return ODE_DONE;
}

#endif

#endif

#endif
