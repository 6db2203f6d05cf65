/* Terms that factor a large covariance matrix, against a plain Cholesky factorisation in C. */
#include <math.h>
#include <stdio.h>

#include "../../support/term.h"

enum { MOST_POINTS = 200 };

/* The parameters are a magnitude, a length scale, a noise variance, and then z. */
enum { MAGNITUDE, SCALE, NOISE, Z };

#define FORMALS                                                                                    \
  "(real a, real l, real s, vector z, array[] real t, data vector y, array[] int sizes) {\n"       \
  "int N = rows(y);\n"
#define FUNCTION "real f" FORMALS

#define BUILT_IN "matrix[N, N] K = add_diag(gp_exponential_cov(t, a, l), s);\n"
#define BY_HAND                                                                                    \
  "matrix[N, N] K;\n"                                                                              \
  "for (i in 1:N) {\n"                                                                             \
  "  K[i, i] = square(a) + s;\n"                                                                   \
  "  for (j in (i + 1):N) {\n"                                                                     \
  "    K[i, j] = square(a) * exp(-abs(t[i] - t[j]) / l);\n"                                        \
  "    K[j, i] = K[i, j]; } }\n"
/* No kernel can be made of this. */
#define AS_MATRIX BUILT_IN "K[2, 1] = K[1, 2];\n"

typedef struct points {
  reals t;
  reals y;
  int32_t sizes[4];
  int groups;
} points;

static points new_points(int first, int second, int third, int fourth) {
  const int count = first + second + third + fourth;
  return (points){new_spread(count, 0, 20, 3),
                  new_spread(count, -1, 1, 5),
                  {first, second, third, fourth},
                  count > first ? 4 : 1};
}

static term_case on_points(const char *source, const points *data) {
  const reals theta = new_spread(Z + data->y.count, -1, 1, 7);
  theta.at[MAGNITUDE] = 1.3;
  theta.at[SCALE] = 0.7;
  theta.at[NOISE] = 0.2;
  term_case term = new_term_case(new_context(), source, theta);
  for (int k = 0; k < Z; k++) term_add_parameter(&term, 0, 0);
  term_add_parameter(&term, data->y.count, 0);
  term_add_reals(&term, data->t, 0);
  term_add_reals(&term, data->y, 0);
  term_add_ints(&term, data->sizes, data->groups);
  return term;
}

static double complex factor[MOST_POINTS][MOST_POINTS];

static void factorise(const double complex *theta, const double *t, int n) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) {
      double complex rest =
          theta[MAGNITUDE] * theta[MAGNITUDE] * cexp(-fabs(t[i] - t[j]) / theta[SCALE]);
      for (int k = 0; k < j; k++) rest -= factor[i][k] * factor[j][k];
      factor[i][j] = i == j ? csqrt(rest + theta[NOISE]) : rest / factor[j][j];
    }
}

/* Of y around z, and summed over the groups. */
static double complex marginal(const double complex *theta, const void *known) {
  const points *data = known;
  double complex total = 0;
  double complex white[MOST_POINTS];
  for (int group = 0, first = 0; group < data->groups; first += data->sizes[group++]) {
    factorise(theta, data->t.at + first, data->sizes[group]);
    for (int i = 0; i < data->sizes[group]; i++) {
      white[i] = data->y.at[first + i] - theta[Z + first + i];
      for (int k = 0; k < i; k++) white[i] -= factor[i][k] * white[k];
      white[i] /= factor[i][i];
      total -= 0.5 * white[i] * white[i] + clog(factor[i][i]) + 0.5 * log(2 * M_PI);
    }
  }
  return total;
}

/* The product of y and sin(L z), likewise. */
static double complex latent(const double complex *theta, const void *known) {
  const points *data = known;
  double complex total = 0;
  for (int group = 0, first = 0; group < data->groups; first += data->sizes[group++]) {
    factorise(theta, data->t.at + first, data->sizes[group]);
    for (int i = 0; i < data->sizes[group]; i++) {
      double complex f = 0;
      for (int k = 0; k <= i; k++) f += factor[i][k] * theta[Z + first + k];
      total += data->y.at[first + i] * csin(f);
    }
  }
  return total;
}

static void assert_right(const char *source, points data, term_reference *reference, int sites) {
  const term_case term = on_points(source, &data);
  assert_int_equal(ofg_term_solver_count(new_term_plan(&term)), sites);
  assert_term_right(&term, reference, &data);
}

#define MARGINAL "return multi_normal_lpdf(y | z, K); }"
#define LATENT "return dot_product(y, sin(cholesky_decompose(K) * z)); }"

static void a_marginal_likelihood_is_one_call(UNUSED_STATE) {
  assert_right(FUNCTION BUILT_IN MARGINAL, new_points(150, 0, 0, 0), marginal, 1);
  assert_right(FUNCTION BY_HAND MARGINAL, new_points(50, 0, 0, 0), marginal, 1);
  assert_right(FUNCTION AS_MATRIX MARGINAL, new_points(70, 0, 0, 0), marginal, 1);
}

static void a_latent_process_is_one_call(UNUSED_STATE) {
  assert_right(FUNCTION BUILT_IN LATENT, new_points(50, 0, 0, 0), latent, 1);
  assert_right(FUNCTION BY_HAND LATENT, new_points(150, 0, 0, 0), latent, 1);
  assert_right(FUNCTION AS_MATRIX LATENT, new_points(70, 0, 0, 0), latent, 1);
}

static void a_factor_that_is_read_is_formed(UNUSED_STATE) {
  assert_right(FUNCTION BUILT_IN
               "matrix[N, N] L = cholesky_decompose(K);\n"
               "return dot_product(y, sin(rows_dot_product(L, rep_matrix(z', N)))); }",
               new_points(70, 0, 0, 0), latent, 1);
}

static void a_later_loop_shares_the_factor(UNUSED_STATE) {
  const points data = new_points(70, 0, 0, 0);
  assert_right(FUNCTION BY_HAND
               "matrix[N, N] L = cholesky_decompose(K); vector[N] f = rep_vector(0, N);\n"
               "for (k in 1:4) f += L * (0.1 * k * z);\n"
               "return dot_product(y, sin(f)); }",
               data, latent, 1);
  assert_right("void g_lp(vector y, vector z, matrix L) {\n"
               "  for (k in 1:3) target += multi_normal_cholesky_lpdf(y | z, L); }\n"
               "void f_lp" FORMALS BUILT_IN "g_lp(y, z, cholesky_decompose(K));\n"
               "target += -2 * multi_normal_lpdf(y | z, K); }",
               data, marginal, 2);
}

#define EACH_GROUP(statement)                                                                      \
  FUNCTION                                                                                         \
  "real total = 0; int at = 1;\n"                                                                  \
  "for (n in sizes) {\n"                                                                           \
  "  if (n == 0) continue;\n"                                                                      \
  "  matrix[n, n] K = gp_exponential_cov(segment(t, at, n), a, l);\n"                              \
  "  for (i in 1:n) K[i, i] += s;\n"                                                               \
  "  " statement "\n"                                                                              \
  "  at += n; }\n"                                                                                 \
  "return total; }"

static void groups_are_one_batch(UNUSED_STATE) {
  const points data = new_points(30, 0, 140, 1);
  assert_right(EACH_GROUP("total += multi_normal_lpdf(segment(y, at, n) | segment(z, at, n), K);"),
               data, marginal, 1);
  assert_right(EACH_GROUP("total += dot_product(segment(y, at, n),\n"
                          "  sin(cholesky_decompose(K) * segment(z, at, n)));"),
               data, latent, 1);
}

static void a_use_that_cannot_be_a_call_reads_the_factor(UNUSED_STATE) {
  assert_right(FUNCTION BUILT_IN "matrix[N, N] L = cholesky_decompose(K);\n"
                                 "return a < 0 ? 0 : dot_product(y, sin(L * z)); }",
               new_points(70, 0, 0, 0), latent, 1);
}

static void what_is_small_or_cannot_be_a_call_stays_in_the_term(UNUSED_STATE) {
  assert_right(FUNCTION BUILT_IN MARGINAL, new_points(23, 0, 0, 0), marginal, 0);
  assert_right(FUNCTION "if (a < 0) return 0;\n" BUILT_IN MARGINAL, new_points(30, 0, 0, 0),
               marginal, 0);
}

/* Its matrix alone would take 0.8 GB. */
static void no_term_forms_the_matrix(UNUSED_STATE) {
  const char *sources[] = {FUNCTION BUILT_IN MARGINAL, FUNCTION BY_HAND LATENT};
  for (int k = 0; k < COUNT(sources); k++) {
    const points data = new_points(10000, 0, 0, 0);
    const term_case term = on_points(sources[k], &data);
    double work = 0;
    double span = 0;
    ofg_plan *plan = new_term_plan(&term);
    assert_ok(ofg_term_work(plan, &work, &span));
    assert_int_equal(ofg_term_solver_count(plan), 1);
    assert_true(span < 1e4 && work < 1.3e11);
  }
}

/* Gaps of 1,000 length scales cut it into copies of one short series. */
static void a_series_may_be_too_long_for_a_matrix(UNUSED_STATE) {
  enum { EACH = 100, COPIES = 1000 };
  const points one = new_points(EACH, 0, 0, 0), all = new_points(EACH * COPIES, 0, 0, 0);
  const char *sources[] = {FUNCTION BUILT_IN MARGINAL, FUNCTION BY_HAND MARGINAL};
  for (int copy = 0; copy < COPIES; copy++)
    for (int i = 0; i < EACH; i++) {
      all.t.at[copy * EACH + i] = one.t.at[i] + 720.0 * copy;
      all.y.at[copy * EACH + i] = one.y.at[i];
    }
  for (int k = 0; k < COUNT(sources); k++) {
    const term_case term = on_points(sources[k], &all);
    double complex theta[Z + EACH];
    for (int i = 0; i < Z + EACH; i++) theta[i] = term.theta.at[i];
    for (int i = EACH; i < EACH * COPIES; i++) term.theta.at[Z + i] = term.theta.at[Z + i % EACH];
    assert_close(term_evaluate(new_term_plan(&term), &term)->value.at[0],
                 COPIES * creal(marginal(theta, &one)), 1e-10);
  }
  const term_case formed = on_points(FUNCTION AS_MATRIX MARGINAL, &all);
  ofg_plan *plan = NULL;
  assert_fails(term_create(&formed, &plan), OFG_ERROR_LIMIT, "more elements");
}

static void a_setting_asks_for_vecchias_approximation(UNUSED_STATE) {
  const points data = new_points(60, 0, 0, 0);
  const term_case term = on_points(FUNCTION BUILT_IN MARGINAL, &data);
  const double exact = term_evaluate(new_term_plan(&term), &term)->value.at[0];
  assert_ok(ofg_context_set(term.context, "gp_neighbours", "2"));
  const double error = fabs(term_evaluate(new_term_plan(&term), &term)->value.at[0] / exact - 1);
  assert_true(error > 1e-6 && error < 0.1);
  assert_ok(ofg_context_set(term.context, "gp_neighbours", "59"));
  assert_term_right(&term, marginal, &data);
}

static void a_matrix_that_has_no_factor_is_rejected(UNUSED_STATE) {
  const char *sources[] = {FUNCTION BY_HAND "return fmax(multi_normal_lpdf(y | z, K), -1e9); }",
                           FUNCTION BY_HAND LATENT, FUNCTION AS_MATRIX MARGINAL,
                           FUNCTION BY_HAND
                           "matrix[N, N] unused = cholesky_decompose(K); return a; }"};
  for (int k = 0; k < COUNT(sources); k++) {
    const points data = new_points(40, 0, 0, 0);
    const term_case term = on_points(sources[k], &data);
    ofg_plan *plan = new_term_plan(&term);
    term.theta.at[NOISE] = -1.5;
    const ofg_status status = ofg_term_log_density(plan, &new_term_evaluation(&term, 1)->call);
    assert_true(status != OFG_OK && !ofg_is_fatal(status));
    term.theta.at[NOISE] = 0.2;
    term_evaluate(plan, &term);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_marginal_likelihood_is_one_call),
      TEST(a_latent_process_is_one_call),
      TEST(a_factor_that_is_read_is_formed),
      TEST(a_later_loop_shares_the_factor),
      TEST(groups_are_one_batch),
      TEST(a_use_that_cannot_be_a_call_reads_the_factor),
      TEST(what_is_small_or_cannot_be_a_call_stays_in_the_term),
      TEST(no_term_forms_the_matrix),
      TEST(a_series_may_be_too_long_for_a_matrix),
      TEST(a_setting_asks_for_vecchias_approximation),
      TEST(a_matrix_that_has_no_factor_is_rejected),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
