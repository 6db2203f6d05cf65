/* Accounts for points where the log likelihood is convex, such as outliers under Student's t.
 *
 * A method's factor has a positive W. Lowering W[j] by d adds d s sᵀ / (1 - d s[j]) to Σ, where s
 * is Σ's column j, and multiplies the determinant of I + K W by that denominator. */
#include <math.h>
#include <string.h>

#include "base/counts.h"
#include "base/error.h"
#include "laplace/laplace.h"

/* A variance this far below 0, relative to the largest, is no rounding error. */
static const double VARIANCE_ROUNDING = 1e-6;

void laplace_add_correction(const laplace_run *run, const double *r, double *a, double *f) {
  const laplace_correction *all = &run->correction;
  const int64_t n = run->n;
  for (int64_t c = 0; c < all->count; c++) {
    const double along = laplace_dot(all->p + c * n, r, n);
    laplace_add(a, along, all->q + c * n, n);
    laplace_add(f, along, all->p + c * n, n);
  }
}

static ofg_status correct_point(laplace_run *run, int64_t j, double *unit) {
  laplace_correction *all = &run->correction;
  const int64_t n = run->n;
  double *p = all->p + all->count * n;
  double *q = all->q + all->count * n;
  unit[j] = 1;
  TRY(run->method->solve(run, unit, q, p));
  laplace_add_correction(run, unit, q, p);
  unit[j] = 0;
  const double drop = run->factored[j] - run->at.w[j];
  const double pivot = 1 - drop * p[j];
  if (!(pivot > 0))
    return fail(OFG_REJECT_NOT_POSITIVE_DEFINITE,
                "Newton's method ended at a saddle point, and not at a mode: the log likelihood is "
                "too convex at point %lld; another start may help",
                (long long)j + 1);
  const double scale = sqrt(drop / pivot);
  for (int64_t i = 0; i < n; i++) {
    p[i] *= scale;
    q[i] *= scale;
  }
  all->log_determinant += log(pivot);
  all->count++;
  return OFG_OK;
}

ofg_status laplace_correct(laplace_run *run) {
  const int64_t n = run->n;
  int64_t count = 0;
  /* The families are log-concave, so any negative W of theirs is rounding. */
  for (int64_t j = 0; !run->plan->family && j < n; j++) count += run->at.w[j] < 0;
  if (count == 0) return OFG_OK;
  int64_t room = 16; /* it seldom grows, though the count varies from call to call */
  while (room < count) room *= 2;
  room = smaller(room, n) * n;
  buffer *memory = &run->memory->corrections;
  TRY(buffer_reserve(run->plan->host, memory, MEMORY_DEVICE, 2 * room * (int64_t)sizeof(double)));
  run->correction.p = memory->address;
  run->correction.q = run->correction.p + room;
  double *unit = memset(run->last_residual, 0, (size_t)n * sizeof *unit);
  for (int64_t j = 0; j < n; j++)
    if (run->at.w[j] < 0) TRY(correct_point(run, j, unit));
  return OFG_OK;
}

ofg_status laplace_moments(laplace_run *run, double *log_determinant) {
  const laplace_correction *all = &run->correction;
  const int64_t n = run->n;
  double *variance = run->variance;
  TRY(run->method->moments(run, variance, log_determinant));
  *log_determinant += all->log_determinant;
  for (const double *p = all->p; all->count && p < all->p + all->count * n; p += n)
    for (int64_t i = 0; i < n; i++) variance[i] += p[i] * p[i];
  double largest = 0;
  for (int64_t i = 0; i < n; i++) largest = variance[i] > largest ? variance[i] : largest;
  for (int64_t i = 0; i < n; i++) {
    if (variance[i] < -VARIANCE_ROUNDING * largest)
      return fail(OFG_REJECT_NOT_POSITIVE_DEFINITE,
                  "the posterior variance of point %lld is %g, so the covariance matrix is not "
                  "positive definite",
                  (long long)i + 1, variance[i]);
    if (variance[i] < 0) variance[i] = 0;
  }
  return OFG_OK;
}
