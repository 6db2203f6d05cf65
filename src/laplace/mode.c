/* Finds the mode of the log posterior, log p(y | f) - aᵀ f / 2.
 *
 * With a factor at the present W, a step is Newton's. A factor costs many solves, though, so an
 * older one serves as the preconditioner of conjugate gradients for as long as that is cheaper. The
 * search ends with a factor at the mode itself. Distances are Newton's decrement, √(rᵀ Σ r) for the
 * gradient r, which counts posterior standard deviations. */
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "laplace/laplace.h"

/* It stands for any W that is smaller. Its inverse and the factor's entries stay in range. */
static const double LEAST_W = 1e-100;

/* A factor whose W is this close, relatively, counts as the present one. */
static const double SAME_W = 1e-11;

/* Within this distance of the mode, the log posterior is a quadratic, and its slopes may be no more
 * than rounding. */
static const double NEAR = 1e-5;

/* A line search ends where the slope is this part of what it was. */
static const double FLAT = 0.1;

/* The rounding of a log likelihood, relative to its size. */
static const double VALUE_ROUNDING = 1e-9;

/* Of the squared length of `a`. */
static const double MOST_CANCELLATION = 1e6;

/* What is kept of the largest W, where that leaves no factor. */
static const double SOFTENING = 1e-6;

/* About how many steps follow a new factor, and the most that must go by before one. */
enum { STEPS_AFTER_FACTOR = 5, MOST_STEPS_BEFORE_FACTOR = 4 };
enum { MOST_TRIALS = 200 };

static double positive(double w) { return w > LEAST_W ? w : LEAST_W; }

static ofg_status factor(laplace_run *run) {
  for (int64_t i = 0; i < run->n; i++) run->factored[i] = positive(run->at.w[i]);
  return run->method->factor(run);
}

static bool is_factor_current(const laplace_run *run) {
  for (int64_t i = 0; i < run->n; i++)
    if (fabs(positive(run->at.w[i]) - run->factored[i]) > SAME_W * run->factored[i]) return false;
  return true;
}

/* Far from the mode, 1 / W can be below the rounding of a singular K. A smaller W still gives a
 * direction, so this factors with one, as long as the W that fails keeps falling. It says whether
 * to solve again. */
static bool soften(laplace_run *run, ofg_status *status) {
  if (*status != OFG_REJECT_NOT_POSITIVE_DEFINITE || run->prior.needs_dense) return false;
  double largest = 0;
  for (int64_t i = 0; i < run->n; i++) largest = fmax(largest, run->factored[i]);
  if (is_factor_current(run)) {
    if (run->failed_w > 0 && largest > run->failed_w / 2) return false;
    run->failed_w = largest;
  }
  if (SOFTENING * largest < 1) return false;
  for (int64_t i = 0; i < run->n; i++)
    run->factored[i] = fmin(run->factored[i], SOFTENING * largest);
  return (*status = run->method->factor(run)) == OFG_OK;
}

/* Solves for the gradient, and gives the squared distance to the mode. Rounding makes that negative
 * if what is left lies where K is singular. */
static ofg_status measure(laplace_run *run, double *square) {
  double *older = run->last_residual;
  run->last_residual = run->residual;
  run->residual = older;
  for (int64_t i = 0; i < run->n; i++) run->residual[i] = run->at.first[i] - run->a[i];
  ofg_status status = OFG_OK;
  do status = run->method->solve(run, run->residual, run->newton_a, run->newton_f);
  while (soften(run, &status));
  TRY(status);
  *square = laplace_dot(run->residual, run->newton_f, run->n);
  if (isfinite(*square)) return OFG_OK;
  return fail(OFG_REJECT_NOT_FINITE, "Newton's method did not converge: a step is not finite");
}

/* Moves to f = Σ (W f + r), and to its own `a`. */
static ofg_status jump(laplace_run *run, const double *r) {
  for (int64_t i = 0; i < run->n; i++) run->residual[i] = run->factored[i] * run->at.f[i] + r[i];
  TRY(run->method->solve(run, run->residual, run->a, run->at.f));
  return laplace_visit(run, &run->at, NULL);
}

/* A guess has no `a`, so the search starts from a whole Newton step beyond it. */
static ofg_status begin(laplace_run *run) {
  const operand *start = &run->in->start;
  const ofg_array f = ofg_vector(run->at.f, run->n);
  memset(run->a, 0, (size_t)run->n * sizeof(double));
  memset(run->at.f, 0, (size_t)run->n * sizeof(double));
  if (start->is_present) array_copy(&f, &start->array);
  TRY(laplace_visit(run, &run->at, NULL));
  TRY(factor(run));
  return start->is_present ? jump(run, run->at.first) : OFG_OK;
}

/* Each step leaves f off K a by the rounding of its own size. Where `a` has been far larger than it
 * is now, a jump that would otherwise go nowhere takes that away. */
static ofg_status renew_factor(laplace_run *run, double *largest) {
  TRY(factor(run));
  if (*largest <= MOST_CANCELLATION * laplace_dot(run->a, run->a, run->n)) return OFG_OK;
  *largest = 0;
  double square = 0;
  if (run->failed_w > 0) TRY(measure(run, &square)); /* which softens the factor, if it must */
  return jump(run, run->a);
}

/* The log posterior along the direction, but for the likelihood: -(cross t + square t² / 2). */
typedef struct line {
  double cross, square;
  double slope; /* of the whole, at 0 */
} line;

/* The negated second derivative along the direction. */
static double curvature_at(const laplace_run *run, const line *along, const laplace_site *site) {
  double sum = along->square;
  for (int64_t i = 0; i < run->n; i++)
    sum += site->w[i] * run->direction_f[i] * run->direction_f[i];
  return sum;
}

/* Visits the trial site at length t. Its slope is NaN if the likelihood fails there, or if the log
 * posterior has fallen though it still rises. */
static ofg_status try_length(laplace_run *run, const line *along, double t, double *slope) {
  *slope = NAN;
  for (int64_t i = 0; i < run->n; i++) run->trial.f[i] = run->at.f[i] + t * run->direction_f[i];
  const ofg_status status = laplace_visit(run, &run->trial, NULL);
  if (status != OFG_OK) return ofg_is_reject(status) ? OFG_OK : status;
  const double gain = run->trial.value - run->at.value - t * (along->cross + t * along->square / 2);
  if (!run->plan->family && gain < -VALUE_ROUNDING * (fabs(run->at.value) + (double)run->n))
    return OFG_OK;
  *slope =
      laplace_dot(run->trial.first, run->direction_f, run->n) - along->cross - t * along->square;
  return OFG_OK;
}

/* Newton's method on the slope, within a bracket. `length` is 0 if no step gains. Otherwise the
 * trial site is there. */
static ofg_status search_line(laplace_run *run, const line *along, bool is_near, double *length) {
  const double curvature = curvature_at(run, along, &run->at);
  double t = curvature > 0 ? along->slope / curvature : 1;
  if (!(t > 0 && isfinite(t))) t = 1;
  double low = 0;
  double high = INFINITY;
  double last_move = INFINITY;
  double slope = NAN;
  for (int trial = 0; trial < MOST_TRIALS && high - low > 1e-3 * low; trial++) {
    TRY(try_length(run, along, t, &slope));
    *length = t;
    if (isfinite(slope) && (is_near || fabs(slope) <= FLAT * along->slope)) return OFG_OK;
    *(slope > 0 && isfinite(slope) ? &low : &high) = t;
    double next = isfinite(slope) ? t + slope / curvature_at(run, along, &run->trial) : NAN;
    /* On the steep side of an exponential, Newton's steps do not shrink. */
    if (!(next > low && next < fmin(high, 10 * t) && fabs(next - t) < last_move / 2))
      next = isinf(high) ? 4 * t : low > 0 ? sqrt(low * high) : high / 4;
    last_move = fabs(next - t);
    t = next;
  }
  *length = low;
  return low > 0 ? try_length(run, along, low, &slope) : OFG_OK;
}

/* Takes a step along Newton's direction plus `memory` times the last one. */
static ofg_status step(laplace_run *run, double memory, bool is_near, bool *has_moved) {
  const int64_t n = run->n;
  for (int64_t i = 0; i < n; i++) {
    run->direction_a[i] = run->newton_a[i] + (memory > 0 ? memory * run->direction_a[i] : 0);
    run->direction_f[i] = run->newton_f[i] + (memory > 0 ? memory * run->direction_f[i] : 0);
  }
  const line along = {laplace_dot(run->a, run->direction_f, n),
                      laplace_dot(run->direction_a, run->direction_f, n),
                      laplace_dot(run->residual, run->direction_f, n)};
  double length = 0;
  if (along.slope > 0 || is_near) TRY(search_line(run, &along, is_near, &length));
  *has_moved = length > 0;
  if (!*has_moved) return OFG_OK;
  laplace_add(run->a, length, run->direction_a, n);
  const laplace_site left = run->at;
  run->at = run->trial;
  run->trial = left;
  return OFG_OK;
}

/* Whether a new factor should reach the tolerance sooner than steps that gain as the last did. */
static bool is_slow(const laplace_run *run, int age, double distance, double last_distance) {
  const double cost = run->method->factor_cost(run);
  if (age < fmin(cost / 2, MOST_STEPS_BEFORE_FACTOR)) return false;
  return cost < 2 ||
         distance * pow(distance / last_distance, cost + STEPS_AFTER_FACTOR) > run->plan->tolerance;
}

ofg_status laplace_find_mode(laplace_run *run) {
  const laplace_plan *plan = run->plan;
  TRY(begin(run));
  int age = 0;              /* of the factor, in steps */
  double last = INFINITY;   /* the distance before the last step, if that had the same factor */
  double before = INFINITY; /* the last that a current factor gave */
  double largest = 0;       /* of the squared lengths of `a` */
  for (;; run->steps++) {
    double square = 0;
    TRY(measure(run, &square));
    const double distance = sqrt(fabs(square));
    const bool is_current = is_factor_current(run);
    const bool is_there = distance <= plan->tolerance;
    /* Where Newton's steps no longer gain, the rest is rounding. */
    if (is_current && (is_there || (distance <= NEAR && distance >= before))) return OFG_OK;
    if (is_current) before = distance;
    if (run->steps >= plan->max_steps)
      return fail(
          OFG_REJECT_TOO_MANY_STEPS,
          "Newton's method did not converge in %lld steps: the latent values are still %.2g "
          "standard deviations from their mode",
          (long long)plan->max_steps, distance);

    double memory = 0; /* Polak and Ribière's */
    if (isfinite(last) && square > 0)
      memory = (square - laplace_dot(run->last_residual, run->newton_f, run->n)) / (last * last);
    bool has_moved = false;
    TRY(step(run, memory, square <= NEAR * NEAR, &has_moved));
    if (!has_moved && is_current && !(memory > 0))
      return fail(OFG_REJECT_STEP_TOO_SMALL,
                  "Newton's method did not converge: no step gains, though the latent values are "
                  "%.2g standard deviations from a mode; the log likelihood must be smooth there",
                  distance);
    largest = fmax(largest, laplace_dot(run->a, run->a, run->n));
    const bool wants_factor = is_there || !has_moved || is_slow(run, ++age, distance, last);
    last = has_moved ? distance : INFINITY;
    if (!wants_factor || is_factor_current(run)) continue;
    TRY(renew_factor(run, &largest));
    age = 0;
    last = INFINITY;
  }
}
