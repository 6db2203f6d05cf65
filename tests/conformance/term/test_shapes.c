/* Each shape of model that the passes treat in a way of its own, against the same function in C. */
#include <math.h>

#include "../../support/term.h"

typedef struct table {
  int rows;
  int groups;
  int32_t *group;
  reals y;
} table;

static table new_table(int rows, int groups) {
  return (table){rows, groups, new_groups(rows, groups, 2), new_spread(rows, -1, 1, 3)};
}

/* Takes a vector with an element for each group, a scalar, and then the table's columns. */
static term_case on_table(ofg_context *context, const char *source, const table *data) {
  term_case term = new_term_case(context, source, new_spread(data->groups + 1, 0.2, 1.2, 5));
  term_add_parameter(&term, data->groups, 0);
  term_add_parameter(&term, 0, 0);
  term_add_ints(&term, data->group, data->rows);
  term_add_reals(&term, data->y, 0);
  return term;
}

#define FUNCTION(name) name "(vector a, real s, array[] int g, data vector y) {\n"

static void assert_right_on(const char *source, table data, term_reference *reference) {
  const term_case term = on_table(new_context(), source, &data);
  assert_term_right(&term, reference, &data);
}

static double complex normal_at(double complex y, double complex mean, double complex sd) {
  return -0.5 * (y - mean) * (y - mean) / (sd * sd) - clog(sd) - 0.5 * log(2 * M_PI);
}

/* Gathers */

static const char GATHER[] = FUNCTION("void f_lp") "y ~ normal(a[g], s); }";

static double complex gather(const double complex *theta, const void *known) {
  const table *data = known;
  double complex sum = 0;
  for (int n = 0; n < data->rows; n++)
    sum += normal_at(data->y.at[n], theta[data->group[n] - 1], theta[data->groups]);
  return sum;
}

static void gathers_of_every_size(UNUSED_STATE) {
  const int sizes[][2] = {{0, 3}, {1, 1}, {33, 5}, {1001, 40}, {1007, 3000}};
  for (int k = 0; k < COUNT(sizes); k++)
    assert_right_on(GATHER, new_table(sizes[k][0], sizes[k][1]), gather);
}

static void one_group_with_half_of_the_rows(UNUSED_STATE) {
  table data = new_table(20001, 3000);
  for (int n = 0; n < data.rows; n += 2) data.group[n] = 17;
  assert_right_on(GATHER, data, gather);
}

static void other_data_and_sizes_need_no_compiling(UNUSED_STATE) {
  ofg_context *context = new_context();
  int64_t compiled = 0;
  for (int scale = 1; scale <= 10; scale *= 10) {
    const table data = new_table(2000 * scale + 3, 300 * scale);
    const term_case term = on_table(context, GATHER, &data);
    assert_term_right(&term, gather, &data);
    const int64_t now = counter(context, "compilations") + counter(context, "code_cache_hits");
    assert_true(scale == 1 ? now > 0 : now == compiled);
    compiled = now;
  }
}

static void bits_do_not_depend_on_the_threads(UNUSED_STATE) {
  const table data = new_table(on_gpu() ? 3000 : 200000, 300);
  const term_evaluation *results[2];
  for (int k = 0; k < 2; k++) {
    ofg_context *context = new_context();
    assert_ok(ofg_context_set(context, "threads", k ? "5" : "1"));
    const term_case term = on_table(context, GATHER, &data);
    results[k] = term_evaluate(new_term_plan(&term), &term);
  }
  assert_same_bits(results[1]->value, results[0]->value);
  assert_same_bits(results[1]->gradient, results[0]->gradient);
}

/* A scatter, which is read again, and a function of the whole sum */

static double complex scatter(const double complex *theta, const void *known) {
  const table *data = known;
  double complex sum = 0;
  for (int k = 0; k < data->groups; k++) {
    double complex total = 0;
    for (int n = 0; n < data->rows; n++)
      if (data->group[n] == k + 1) total += cexp(theta[data->groups] * data->y.at[n]);
    sum += csin(total * theta[k]);
  }
  return sum * sum;
}

static void a_scatter_inside_a_function_of_a_sum(UNUSED_STATE) {
  assert_right_on(FUNCTION("real f") "vector[rows(a)] totals = rep_vector(0, rows(a));\n"
                                     "for (n in 1:rows(y)) totals[g[n]] += exp(s * y[n]);\n"
                                     "totals .*= a;\n"
                                     "return square(sum(sin(totals))); }",
                  new_table(1500, 300), scatter);
}

/* Work that all rows share, beside a local that they start from and then change */

static double complex shared_work(const double complex *theta, const void *known) {
  const table *data = known;
  double complex sum = 0;
  for (int n = 0; n < data->rows; n++) {
    double complex walk = 0, seen = 0;
    for (int k = 0; k < data->groups; k++) {
      walk = csin(walk + theta[k]);
      if (k + 1 == data->group[n]) seen = walk;
    }
    if (data->y.at[n] > 0) sum += seen * data->y.at[n] + seen * seen * theta[data->groups];
  }
  return sum;
}

static void what_rows_share_is_computed_once(UNUSED_STATE) {
  const table data = new_table(500, 300);
  const term_case term = on_table(
      new_context(),
      FUNCTION(
          "void f_lp") "for (n in 1:rows(y)) if (y[n] > 0) {\n"
                       "  vector[rows(a)] walk; vector[2] own = [s, 0]';\n"
                       "  for (k in 1:rows(a)) walk[k] = sin(a[k] + (k > 1 ? walk[k - 1] : 0));\n"
                       "  own[2] = walk[g[n]];\n"
                       "  target += own[2] * (y[n] + prod(own)); } }",
      &data);
  assert_term_right(&term, shared_work, &data);
  double work = 0, span = 0;
  assert_ok(ofg_term_work(new_term_plan(&term), &work, &span));
  assert_true(work < data.rows * data.groups);
}

/* Matrices of which each row has a part, and one in which it writes the next row's */

static double complex parts(const double complex *theta, const void *known) {
  const table *data = known;
  double complex sum = 0;
  for (int n = 0; n < data->rows; n++)
    for (int k = 1; k <= data->group[n]; k++) {
      const double complex element = cexp(theta[k - 1] * data->y.at[n]);
      sum += element * (element + theta[data->groups]) * csin(element);
    }
  return sum;
}

static void rows_with_parts_of_a_matrix(UNUSED_STATE) {
  assert_right_on(
      FUNCTION("void f_lp") "int N = rows(y), K = rows(a);\n"
                            "matrix[N, K] u; array[N] vector[K] v; array[N + 1] vector[K] w;\n"
                            "for (n in 1:N) for (k in 1:g[n]) u[n, k] = exp(a[k] * y[n]);\n"
                            "for (n in 1:N) for (k in 1:g[n]) v[n, k] = u[n, k] + s;\n"
                            "for (n in 1:N) for (k in 1:g[n]) w[n + 1, k] = sin(u[n, k]);\n"
                            "for (n in 1:N) for (k in 1:g[n]) target += u[n, k] * v[n, k] * w[n + "
                            "1, k]; }",
      new_table(101, 6), parts);
}

/* Loops of three lengths, which may run at once, and add to the same derivatives */

static double complex with_priors(const double complex *theta, const void *known) {
  const table *data = known;
  double complex sum = gather(theta, known);
  for (int k = 0; k < data->groups; k++)
    sum += normal_at(theta[k], 0, theta[data->groups]) + (k > 0) * normal_at(theta[k], 1, 2);
  return sum;
}

static void independent_loops(UNUSED_STATE) {
  assert_right_on(
      FUNCTION("void f_lp") "a ~ normal(0, s); y ~ normal(a[g], s); a[2:] ~ normal(1, 2); }",
      new_table(2001, 300), with_priors);
}

/* While loops that the data decides */

static void while_loops_on_data_are_parallel(UNUSED_STATE) {
  const table data = new_table(101, 6);
  const term_case term = on_table(new_context(),
                                  FUNCTION("void f_lp") "int n = 1;\n"
                                                        "while (n <= rows(y)) {\n"
                                                        "  int k = 0;\n"
                                                        "  while (1) {\n"
                                                        "    k += 1; real u = exp(a[k] * y[n]);\n"
                                                        "    target += u * (u + s) * sin(u);\n"
                                                        "    if (k == g[n]) break; }\n"
                                                        "  n += 1; } }",
                                  &data);
  assert_term_right(&term, parts, &data);
  double work = 0, span = 0;
  assert_ok(ofg_term_work(new_term_plan(&term), &work, &span));
  assert_true(span < work / 10);
}

/* An index that a parameter decides */

static double complex chosen(const double complex *theta, const void *known) {
  const table *data = known;
  double complex sum = 0;
  for (int n = 0; n < data->rows; n++)
    sum += theta[(int)(fabs(creal(theta[data->groups]) * data->y.at[n]) * 200)] *
           theta[data->group[n] - 1];
  return sum;
}

static void an_index_from_a_parameter(UNUSED_STATE) {
  assert_right_on(
      FUNCTION(
          "real f") "if (s < 0) return 0;\n"
                    "real total = 0;\n"
                    "for (n in 1:rows(y)) total += a[1 + to_int(abs(s * y[n]) * 200)] * a[g[n]];\n"
                    "return total; }",
      new_table(500, 300), chosen);
}

/* Ragged rows, by a position that moves. The first table's groups are then the lengths. */

static double complex ragged(const double complex *theta, const void *known) {
  const table *data = known;
  double complex sum = 0;
  for (int k = 0, first = 0; k < data->groups; first += data->group[k++]) {
    double complex total = 0;
    for (int n = first; n < first + data->group[k]; n++) total += cexp(theta[k] * data->y.at[n]);
    sum += clog(theta[data->groups] + total);
  }
  return sum;
}

static void ragged_rows_even_and_uneven(UNUSED_STATE) {
  static const char source[] =
      FUNCTION("real f") "int first = 1;\n"
                         "real total = 0;\n"
                         "for (k in 1:rows(a)) {\n"
                         "  total += log(s + sum(exp(a[k] * segment(y, first, g[k]))));\n"
                         "  first += g[k];\n"
                         "}\n"
                         "return total; }";
  for (int longest = 0; longest <= 3000; longest += 3000) {
    table data = new_table(4000, 100);
    for (int k = 0; k < data.groups; k++) data.group[k] = k == 7 ? longest : k % 9;
    assert_right_on(source, data, ragged);
  }
}

/* Recurrences */

static double complex recurrence(const double complex *theta, const void *known) {
  const table *data = known;
  double complex level = 0;
  double complex sum = 0;
  for (int n = 0; n < data->rows; n++) level = ctanh(theta[data->groups] * level + data->y.at[n]);
  for (int k = 0; k < data->groups; k++) {
    double complex x = level;
    for (int n = 0; n < 10 * data->group[k] && creal(x) < 20; n++)
      x = x * theta[k] + 1 + data->y.at[n] * csin(x);
    sum += x;
  }
  return sum;
}

/* The tapes are far longer than the pool is at first. */
static void recurrences_before_and_inside_rows(UNUSED_STATE) {
  assert_right_on(FUNCTION("real f") "real level = 0;\n"
                                     "for (each in y) level = tanh(s * level + each);\n"
                                     "real total = 0;\n"
                                     "for (k in 1:rows(a)) {\n"
                                     "  real x = level;\n"
                                     "  int n = 1;\n"
                                     "  while (x < 20) {\n"
                                     "    if (n > 10 * g[k]) break;\n"
                                     "    x = x * a[k] + 1 + y[n] * sin(x);\n"
                                     "    n += 1;\n"
                                     "  }\n"
                                     "  total += x;\n"
                                     "}\n"
                                     "return total; }",
                  new_table(6000, 45), recurrence);
}

/* Locals whose size each row computes */

static double complex sized(const double complex *theta, const void *known) {
  const table *data = known;
  double complex sum = 0;
  for (int n = 0; n < data->rows; n++) {
    double complex running = 0;
    for (int k = 0; k < data->group[n]; k++)
      sum += ccos((running += theta[k] * data->y.at[n]) * theta[data->groups]);
  }
  return sum;
}

static void locals_of_a_size_that_varies(UNUSED_STATE) {
  assert_right_on(FUNCTION("real f") "real total = 0;\n"
                                     "for (n in 1:rows(y)) {\n"
                                     "  vector[g[n]] sums = cumulative_sum(head(a, g[n]) * y[n]);\n"
                                     "  total += sum(cos(sums * s));\n"
                                     "}\n"
                                     "return total; }",
                  new_table(50, 400), sized);
}

/* A side that is not taken */

static double complex guarded(const double complex *theta, const void *known) {
  const table *data = known;
  double complex sum = 0;
  for (int n = 0; n < data->rows; n++) {
    const double complex x = theta[data->group[n] - 1] * data->y.at[n];
    sum += creal(x) > 0 ? csqrt(x) + clog(x) : theta[data->groups];
  }
  return sum;
}

static void a_side_not_taken_adds_no_nan(UNUSED_STATE) {
  assert_right_on(FUNCTION("real f") "real total = 0;\n"
                                     "for (n in 1:rows(y)) {\n"
                                     "  real x = a[g[n]] * y[n];\n"
                                     "  if (x <= 0) { total += s; continue; }\n"
                                     "  total += sqrt(x) + log(x) + (y[n] > 2 ? sqrt(-s) : 0);\n"
                                     "}\n"
                                     "return total; }",
                  new_table(100, 10), guarded);
}

/* Arrays with a pullback */

enum { ROWS = 301, COLUMNS = 40, OUTPUTS = 2 };

static double complex product_at(const double complex *theta, const double *x, int n, int j) {
  double complex sum = 0;
  for (int k = 0; k < COLUMNS; k++) sum += x[n + k * ROWS] * theta[k + j * COLUMNS];
  return cexp(sum);
}

static double complex weighted_product(const double complex *theta, const void *known) {
  double complex sum = 0;
  for (int i = 0; i < ROWS * OUTPUTS; i++)
    sum += weyl(i, 11) * product_at(theta, known, i % ROWS, i / ROWS);
  return sum;
}

static void a_matrix_and_its_pullback(UNUSED_STATE) {
  term_case term =
      new_term_case(new_context(), "matrix f(matrix B, data matrix X) { return exp(X * B); }",
                    new_spread(COLUMNS * OUTPUTS, -1, 1, 2));
  const reals x = new_spread(ROWS * COLUMNS, -0.3, 0.3, 3);
  term_add_parameter(&term, COLUMNS, OUTPUTS);
  term_add_reals(&term, x, COLUMNS);
  ofg_plan *plan = new_term_plan(&term);
  int64_t rank = 0;
  int64_t dims[OFG_MAX_RANK];
  assert_ok(ofg_term_result_dims(plan, &rank, dims));
  assert_true(rank == 2 && dims[0] == ROWS && dims[1] == OUTPUTS);
  double work = 0;
  double span = 0;
  assert_ok(ofg_term_work(plan, &work, &span));
  assert_true(work >= ROWS * COLUMNS * OUTPUTS && span > 0 && span < work / OUTPUTS);
  term_evaluation *e = new_term_evaluation(&term, ROWS * OUTPUTS);
  const reals adjoint = new_spread(ROWS * OUTPUTS, 0, 1, 11);
  e->call.adjoint = ofg_vector(adjoint.at, adjoint.count);
  assert_ok(ofg_term_pullback(plan, &e->call));
  double weighted = 0;
  for (int i = 0; i < ROWS * OUTPUTS; i++) weighted += adjoint.at[i] * e->value.at[i];
  assert_term_equals(&term, weighted, e->gradient, weighted_product, x.at);
  term_evaluation *plain = new_term_evaluation(&term, ROWS * OUTPUTS);
  plain->inputs[0].derivative = (ofg_array){0};
  assert_ok(ofg_term_evaluate(plan, &plain->call));
  assert_all_close(plain->value, e->value, 1e-14);
}

/* The CPU's lanes have an exp, a log and a log1p of their own. */
static void elementary_functions_keep_their_digits(UNUSED_STATE) {
  enum { POINTS = 4000 };
  const double edges[] = {1,     1 + 0x1p-52, 1 - 0x1p-53, 4.9e-324, 2e-308,
                          1e-17, 1.7e308,     M_SQRT2,     709.7,    745};
  term_case term = new_term_case(
      new_context(),
      "array[] vector f(vector x) {\n"
      "  return {log(x), log1p(x), exp(-x), exp(fmin(x, 709.7)), log1p(-x ./ (1 + 2 * x))}; }",
      new_reals(POINTS));
  for (int i = 0; i < POINTS; i++)
    term.theta.at[i] = i < COUNT(edges) ? edges[i] : exp((i % 2 ? 1400 : 14) * (weyl(i, 2) - 0.5));
  term_add_parameter(&term, POINTS, 0);
  term_evaluation *e = new_term_evaluation(&term, 5 * POINTS);
  e->inputs[0].derivative = (ofg_array){0};
  assert_ok(ofg_term_evaluate(new_term_plan(&term), &e->call));
  for (int i = 0; i < POINTS; i++) {
    const long double x = term.theta.at[i];
    const long double exact[] = {logl(x), log1pl(x), expl(-x), expl(fmin((double)x, 709.7)),
                                 log1pl(-(double)x / (1 + 2 * (double)x))};
    for (int k = 0; k < COUNT(exact); k++)
      if (!(fabsl(e->value.at[k * POINTS + i] - exact[k]) <= 3.4e-16L * fabsl(exact[k]) + 5e-324L))
        fail_msg("function %d of %.17Lg is %.17g, not %.17Lg", k + 1, x,
                 e->value.at[k * POINTS + i], exact[k]);
  }
}

static long double exact_log_Phi(long double x) {
  const long double tail = erfcl(fabsl(x) / sqrtl(2)) / 2;
  return x > 0 ? log1pl(-tail) : logl(tail);
}

/* So they have these. The bound on log Phi allows for the rounding of x squared. */
static void special_functions_keep_their_digits(UNUSED_STATE) {
  enum { POINTS = 4000, FUNCTIONS = 8 };
  term_case term = new_term_case(
      new_context(),
      "array[] vector f(vector x) {\n"
      "  vector[rows(x)] log_Phi;\n"
      "  for (n in 1:rows(x)) log_Phi[n] = std_normal_lcdf(x[n]);\n"
      "  return {expm1(x), log1m_exp(-abs(x)), erfc(x), hypot(x, 1e-3), hypot(1e300, 1e300 * x),\n"
      "          pow(abs(x), 1.7), pow(abs(x), floor(x)), log_Phi}; }",
      new_reals(POINTS));
  for (int i = 0; i < POINTS; i++)
    term.theta.at[i] = i % 2 ? 52 * weyl(i, 2) - 26 : (i % 4 - 1) * exp(-40 * weyl(i, 3));
  term_add_parameter(&term, POINTS, 0);
  term_evaluation *e = new_term_evaluation(&term, FUNCTIONS * POINTS);
  e->inputs[0].derivative = (ofg_array){0};
  assert_ok(ofg_term_evaluate(new_term_plan(&term), &e->call));
  for (int i = 0; i < POINTS; i++) {
    const long double x = term.theta.at[i];
    const long double size = fabsl(x);
    const long double exact[FUNCTIONS][2] = {
        {expm1l(x), 1},
        {size < 1 ? logl(-expm1l(-size)) : log1pl(-expl(-size)), 1},
        {erfcl(x), 1.5},
        {hypotl(x, 1e-3), 1},
        {hypotl(1e300, 1e300 * (double)x), 1},
        {powl(size, 1.7), 5},
        {powl(size, floorl(x)), 1},
        {exact_log_Phi(x), 1.5 + (x > 0) * x * x / 2}};
    for (int k = 0; k < FUNCTIONS; k++)
      if (!(fabsl(e->value.at[k * POINTS + i] / exact[k][0] - 1) <= 8e-16L * exact[k][1]))
        fail_msg("function %d of %.17Lg is %.17g, not %.17Lg", k + 1, x,
                 e->value.at[k * POINTS + i], exact[k][0]);
  }
}

/* Models round and compare these, as matrix_exp does with the power of 2 that scales it. */
static void exact_results_are_exact(UNUSED_STATE) {
  enum { POINTS = 16, FUNCTIONS = 10 };
  term_case term = new_term_case(
      new_context(),
      "array[] vector f(vector k) {\n"
      "  vector[rows(k)] e;\n"
      "  for (n in 1:rows(k)) e[n] = matrix_exp([[0, k[n]], [0, 0]])[1, 2];\n"
      "  return {pow(2, -k), pow(0.5, k), pow(10, k), pow(-3, k), pow(k .* k, k ./ (2 * k)),\n"
      "          pow(k, k ./ k + 4), exp2(k), log2(exp2(k)), log10(pow(10, k)), e}; "
      "}",
      new_reals(POINTS));
  for (int i = 0; i < POINTS; i++) term.theta.at[i] = i + 1;
  term_add_parameter(&term, POINTS, 0);
  term_evaluation *e = new_term_evaluation(&term, FUNCTIONS * POINTS);
  e->inputs[0].derivative = (ofg_array){0};
  assert_ok(ofg_term_evaluate(new_term_plan(&term), &e->call));
  double twos = 1;
  double tens = 1;
  double threes = 1;
  for (int k = 1; k <= POINTS; k++) {
    twos *= 2, tens *= 10, threes *= -3;
    const double exact[FUNCTIONS] = {1 / twos,          1 / twos, tens, threes, k,
                                     k * k * k * k * k, twos,     k,    k,      k};
    for (int f = 0; f < FUNCTIONS; f++)
      if (e->value.at[f * POINTS + k - 1] != exact[f])
        fail_msg("function %d of %d is %.17g, not %.17g", f + 1, k, e->value.at[f * POINTS + k - 1],
                 exact[f]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(gathers_of_every_size),
      TEST(one_group_with_half_of_the_rows),
      TEST(other_data_and_sizes_need_no_compiling),
      TEST(bits_do_not_depend_on_the_threads),
      TEST(a_scatter_inside_a_function_of_a_sum),
      TEST(what_rows_share_is_computed_once),
      TEST(rows_with_parts_of_a_matrix),
      TEST(independent_loops),
      TEST(while_loops_on_data_are_parallel),
      TEST(an_index_from_a_parameter),
      TEST(ragged_rows_even_and_uneven),
      TEST(recurrences_before_and_inside_rows),
      TEST(locals_of_a_size_that_varies),
      TEST(a_side_not_taken_adds_no_nan),
      TEST(a_matrix_and_its_pullback),
      TEST(elementary_functions_keep_their_digits),
      TEST(special_functions_keep_their_digits),
      TEST(exact_results_are_exact),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
