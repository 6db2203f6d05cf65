#include "laplace.h"

#include <math.h>
#include <string.h>

typedef double complex number;

static const char student_source[] =
    "real robust(real y, real eta, real scale) { return student_t_lpdf(y | 4, eta, scale); }";

static int64_t point_of(const laplace_problem *problem, int64_t row) {
  return problem->index ? problem->index[row] - 1 : row;
}

static double outcome(const laplace_problem *problem, int64_t row) {
  const double *x = problem->gp.x.at + 2 * point_of(problem, row);
  const double eta = 0.5 + sin(x[0]) * cos(x[1]), u = weyl(row, 5);
  switch (problem->family) {
  case OFG_GLM_NORMAL_ID:
    return eta + u - 0.5;
  case OFG_GLM_BERNOULLI_LOGIT:
    return u < 1 / (1 + exp(-eta));
  case OFG_GLM_BINOMIAL_LOGIT:
    return floor(u * (problem->trials[row] + 1));
  case LAPLACE_STUDENT:
    return eta + 0.3 * (u - 0.5) + (row % 9 == 4 ? 6 : 0);
  default:
    return floor(2 * u * exp(1 + eta));
  }
}

laplace_problem new_laplace_problem(int family, int64_t n, int64_t rows) {
  laplace_problem problem = {new_gp_problem(n, 2), family, rows < 0 ? n : rows};
  problem.gp.noise_variance.count = 0;
  if (rows >= 0) problem.index = new_ints(rows);
  problem.trials = new_ints(problem.rows);
  problem.y = new_reals(problem.rows);
  for (int64_t row = 0; row < problem.rows; row++) {
    if (problem.index) problem.index[row] = 1 + (int32_t)((double)n * pow(weyl(row, 13), 2));
    problem.trials[row] = (int32_t)(row % 7);
    problem.y.at[row] = outcome(&problem, row);
  }
  problem.mean = new_spread(1, 0.4, 0.6, 2);
  if (family == OFG_GLM_NORMAL_ID || family == OFG_GLM_NEG_BINOMIAL_2_LOG ||
      family == LAPLACE_STUDENT)
    problem.auxiliary = new_spread(1, 0.5, 0.7, 3);
  return problem;
}

ofg_laplace_spec laplace_spec(ofg_context *context, const laplace_problem *problem) {
  static const ofg_argument scale = {0};
  ofg_laplace_spec spec = {sizeof spec, .family = problem->family};
  if (problem->gp.kernel) {
    spec.gp = new_gp_plan(context, gp_spec(context, &problem->gp));
  } else {
    assert_ok(ofg_gp_create_matrix(context, problem->gp.n, &spec.gp));
    keep_plan(spec.gp);
  }
  if (problem->index) spec.index = put(context, ofg_int_items(problem->index, 1, problem->rows));
  if (problem->family == OFG_GLM_BINOMIAL_LOGIT)
    spec.trials = put(context, ofg_int_items(problem->trials, 1, problem->rows));
  if (problem->family != LAPLACE_STUDENT) return spec;
  spec.family = 0;
  spec.source.text = student_source;
  spec.likelihood = (ofg_function){NULL, &scale, 1};
  return spec;
}

ofg_plan *new_laplace_plan(ofg_context *context, ofg_laplace_spec spec) {
  ofg_plan *plan = NULL;
  assert_ok(ofg_laplace_create(context, &spec, &plan));
  return keep_plan(plan);
}

static ofg_input input_of(reals values, reals *derivative) {
  if (values.count == 0) return (ofg_input){0};
  return (ofg_input){ofg_vector(values.at, values.count), new_output(derivative, values.count, 1)};
}

laplace_evaluation *new_laplace_evaluation(const laplace_problem *problem) {
  laplace_evaluation *e = memset(new_guarded(sizeof *e), 0, sizeof *e);
  const int64_t n = problem->gp.n;
  e->parameters[0] = input_of(problem->gp.theta, &e->d_theta);
  e->parameters[1] = input_of(problem->auxiliary, &e->d_auxiliary);
  e->call = (ofg_laplace_call){sizeof e->call,
                               e->parameters,
                               1 + (problem->auxiliary.count > 0),
                               input_of(problem->gp.noise_variance, &e->d_noise_variance),
                               ofg_vector(problem->y.at, problem->rows),
                               input_of(problem->mean, &e->d_mean),
                               .mode = new_output(&e->mode, n, 1),
                               .variance = new_output(&e->variance, n, 1),
                               .precision = new_output(&e->precision, n, 1),
                               .value = new_output(&e->value, 1, 1),
                               .status = ofg_int_items(&e->status, 1, 1),
                               .steps = ofg_int_items(&e->steps, 1, 1)};
  return e;
}

/* The reference */

enum { THETA, NOISE, MEAN, AUXILIARY, INPUTS };

typedef struct reference {
  const laplace_problem *problem;
  int64_t n;
  int stepped; /* the input that has a complex step, or -1 */
  number *k, *lu, *f, *a, *first, *w;
  int32_t *pivots;
  number value;
} reference;

static reals input_at(const laplace_problem *problem, int which) {
  const reals inputs[] = {problem->gp.theta, problem->gp.noise_variance, problem->mean,
                          problem->auxiliary};
  return inputs[which];
}

/* Of the complex step. For a matrix it is symmetric. */
static double direction(const laplace_problem *problem, int which, int64_t i) {
  const int64_t n = problem->gp.n;
  if (which == THETA && !problem->gp.kernel) i = (i / n + 1) * (i % n + 1);
  return weyl(i, 17) - 0.3;
}

static number element(const reference *r, int which, int64_t i) {
  const reals all = input_at(r->problem, which);
  if (all.count == 0) return 0;
  if (all.count == 1) i = 0;
  return all.at[i] + (r->stepped == which ? I * COMPLEX_STEP * direction(r->problem, which, i) : 0);
}

static number kernel(const reference *r, const double *a, const double *b) {
  const gp_problem *gp = &r->problem->gp;
  number theta[MAX_HYPERPARAMETERS];
  for (int64_t i = 0; i < gp->theta.count; i++) theta[i] = element(r, THETA, i);
  return gp->kernel(a, b, gp->dimensions, theta);
}

/* A row's log likelihood, and its first two derivatives. */
static void differentiate(const reference *r, int64_t row, number eta, number *out) {
  const double y = r->problem->y.at[row];
  const number s = element(r, AUXILIARY, row), gap = y - eta, rate = cexp(eta);
  const int family = r->problem->family;
  if (family == OFG_GLM_NORMAL_ID) {
    out[0] = -gap * gap / (2 * s * s) - clog(s) - log(2 * M_PI) / 2;
    out[1] = gap / (s * s);
    out[2] = -1 / (s * s);
  } else if (family == LAPLACE_STUDENT) {
    const number spread = 4 * s * s + gap * gap;
    out[0] = log(0.375) - clog(s) - 2.5 * clog(spread / (4 * s * s));
    out[1] = 5 * gap / spread;
    out[2] = 5 * (gap * gap - 4 * s * s) / (spread * spread);
  } else if (family == OFG_GLM_POISSON_LOG) {
    out[0] = y * eta - rate - lgamma(y + 1);
    out[1] = y - rate;
    out[2] = -rate;
  } else if (family == OFG_GLM_NEG_BINOMIAL_2_LOG) {
    out[0] = y * eta + s * clog(s) - (y + s) * clog(s + rate) - lgamma(y + 1);
    for (int k = 0; k < y; k++) out[0] += clog(s + k);
    out[1] = y - (y + s) * rate / (s + rate);
    out[2] = -(y + s) * s * rate / ((s + rate) * (s + rate));
  } else {
    const double trials = family == OFG_GLM_BINOMIAL_LOGIT ? r->problem->trials[row] : 1;
    out[0] = y * eta - trials * clog(1 + rate) + lgamma(trials + 1) - lgamma(y + 1) -
             lgamma(trials - y + 1);
    out[1] = y - trials * rate / (1 + rate);
    out[2] = -trials * rate / ((1 + rate) * (1 + rate));
  }
}

/* Factors I + W K by rows, and returns its log determinant. */
static number factor(reference *r) {
  const int64_t n = r->n;
  number *lu = r->lu, sum = 0;
  for (int64_t i = 0; i < n * n; i++) lu[i] = (i / n == i % n) + r->w[i / n] * r->k[i];
  for (int64_t j = 0; j < n; j++) {
    int64_t best = j;
    for (int64_t i = j; i < n; i++)
      if (fabs(creal(lu[i * n + j])) > fabs(creal(lu[best * n + j]))) best = i;
    r->pivots[j] = (int32_t)best;
    for (int64_t c = 0; c < n; c++) {
      const number kept = lu[j * n + c];
      lu[j * n + c] = lu[best * n + c];
      lu[best * n + c] = kept;
    }
    sum += clog(creal(lu[j * n + j]) < 0 ? -lu[j * n + j] : lu[j * n + j]);
    for (int64_t i = j + 1; i < n; i++) {
      const number ratio = lu[i * n + j] /= lu[j * n + j];
      for (int64_t c = j + 1; c < n; c++) lu[i * n + c] -= ratio * lu[j * n + c];
    }
  }
  return sum;
}

static void solve(const reference *r, number *x) {
  const int64_t n = r->n;
  for (int64_t i = 0; i < n; i++) {
    const number kept = x[r->pivots[i]];
    x[r->pivots[i]] = x[i];
    x[i] = kept;
    for (int64_t c = 0; c < i; c++) x[i] -= r->lu[i * n + c] * x[c];
  }
  for (int64_t i = n - 1; i >= 0; i--) {
    for (int64_t c = i + 1; c < n; c++) x[i] -= r->lu[i * n + c] * x[c];
    x[i] /= r->lu[i * n + i];
  }
}

static number dot(const number *x, const number *y, int64_t n) {
  number sum = 0;
  for (int64_t i = 0; i < n; i++) sum += x[i] * y[i];
  return sum;
}

static number *new_numbers(int64_t count) { return new_guarded(count * (int64_t)sizeof(number)); }

static reference approximate(const laplace_problem *problem, reals start, int stepped) {
  const gp_problem *gp = &problem->gp;
  const int64_t n = gp->n;
  reference r = {problem,
                 n,
                 stepped,
                 new_numbers(n * n),
                 new_numbers(n * n),
                 new_numbers(n),
                 new_numbers(n),
                 new_numbers(n),
                 new_numbers(n),
                 new_ints(n)};
  for (int64_t i = 0; i < n; i++) {
    r.f[i] = start.at[i];
    r.a[i] = 0;
    for (int64_t j = 0; j < n; j++)
      r.k[i * n + j] =
          gp->kernel ? kernel(&r, gp->x.at + i * gp->dimensions, gp->x.at + j * gp->dimensions)
                     : element(&r, THETA, i * n + j);
    r.k[i * n + i] += element(&r, NOISE, i);
  }
  for (int step = 0; step < 3; step++) {
    r.value = -dot(r.a, r.f, n) / 2;
    for (int64_t i = 0; i < n; i++) r.first[i] = r.w[i] = 0;
    for (int64_t row = 0; row < problem->rows; row++) {
      const int64_t i = point_of(problem, row);
      number terms[3];
      differentiate(&r, row, element(&r, MEAN, row) + r.f[i], terms);
      r.value += terms[0];
      r.first[i] += terms[1];
      r.w[i] -= terms[2];
    }
    r.value -= factor(&r) / 2;
    for (int64_t i = 0; i < n; i++) r.a[i] = r.w[i] * r.f[i] + r.first[i];
    solve(&r, r.a);
    for (int64_t i = 0; i < n; i++) r.f[i] = dot(r.k + i * n, r.a, n);
  }
  return r;
}

reals laplace_reference_mode(const laplace_problem *problem) {
  const reals mode = new_spread(problem->gp.n, 0, 0, 2);
  for (int round = 0; round < 4; round++) {
    const reference r = approximate(problem, mode, -1);
    for (int64_t i = 0; i < mode.count; i++) mode.at[i] = creal(r.f[i]);
  }
  return mode;
}

/* What the data explain of the covariance of two values, given theirs with the latent ones. */
static double explained(const reference *r, const number *one, const number *other, number *room) {
  for (int64_t i = 0; i < r->n; i++) room[i] = r->w[i] * other[i];
  solve(r, room);
  return creal(dot(one, room, r->n));
}

void assert_laplace_result_right(const laplace_problem *problem, const laplace_evaluation *actual,
                                 double tolerance) {
  const int64_t n = problem->gp.n;
  const reference r = approximate(problem, actual->mode, -1);
  number *room = new_numbers(n);
  assert_close(actual->value.at[0], creal(r.value), tolerance);
  for (int64_t i = 0; i < n; i++) {
    const number *row = r.k + i * n;
    assert_close(actual->mode.at[i], creal(r.f[i]), tolerance);
    assert_close(actual->precision.at[i], creal(r.w[i]), 10 * tolerance);
    assert_close(actual->variance.at[i], creal(row[i]) - explained(&r, row, row, room), tolerance);
  }
  const reals gradients[INPUTS] = {actual->d_theta, actual->d_noise_variance, actual->d_mean,
                                   actual->d_auxiliary};
  for (int which = 0; which < INPUTS; which++) {
    double slope = 0;
    for (int64_t i = 0; i < gradients[which].count; i++)
      slope += gradients[which].at[i] * direction(problem, which, i);
    if (gradients[which].count == 0) continue;
    assert_close(slope, cimag(approximate(problem, actual->mode, which).value) / COMPLEX_STEP,
                 10 * tolerance);
  }
}

laplace_evaluation *assert_laplace_right(ofg_plan *plan, const laplace_problem *problem,
                                         double tolerance) {
  laplace_evaluation *e = new_laplace_evaluation(problem);
  e->status = -1;
  assert_ok(ofg_laplace_marginal(plan, &e->call));
  assert_int_equal(e->status, OFG_OK);
  assert_laplace_result_right(problem, e, tolerance);
  return e;
}

gp_result laplace_reference_prediction(const laplace_problem *problem, reals mode) {
  const gp_problem *gp = &problem->gp;
  const int64_t n = gp->n, k = gp->new_points, d = gp->dimensions;
  const reference r = approximate(problem, mode, -1);
  gp_result result = {.mean = new_reals(k),
                      .variance = new_reals(k),
                      .covariance = new_reals(k * k),
                      .draws = new_reals(k * gp->draws)};
  number *cross = new_numbers(k * n), *room = new_numbers(n);
  for (int64_t i = 0; i < k * n; i++)
    cross[i] = kernel(&r, gp->x_new.at + i / n * d, gp->x.at + i % n * d);
  double *l = new_reals(k * k).at;
  for (int64_t i = 0; i < k; i++) {
    result.mean.at[i] = creal(dot(cross + i * n, r.a, n));
    for (int64_t j = 0; j <= i; j++) {
      double entry = creal(kernel(&r, gp->x_new.at + i * d, gp->x_new.at + j * d)) -
                     explained(&r, cross + i * n, cross + j * n, room);
      if (i == j) result.variance.at[i] = entry += gp->new_noise_variance.at[i];
      result.covariance.at[i * k + j] = result.covariance.at[j * k + i] = entry;
      for (int64_t c = 0; c < j; c++) entry -= l[i * k + c] * l[j * k + c];
      l[i * k + j] = i == j ? sqrt(entry) : entry / l[j * k + j];
    }
    for (int64_t c = 0; c < gp->draws; c++) {
      double *draw = &result.draws.at[c * k + i];
      *draw = result.mean.at[i];
      for (int64_t j = 0; j <= i; j++) *draw += l[i * k + j] * gp->normals.at[c * k + j];
    }
  }
  return result;
}
