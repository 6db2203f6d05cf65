/* Mass matrices, singular or not, and the consistency of algebraic states. */
#include <math.h>

#include "../../support/ode_doses.h"

/* A matrix as Stan data or as a mass matrix. Tests write it row by row. */
static ofg_data *put_matrix(ofg_context *context, const double *rows, int n) {
  reals columns = new_reals(n * n);
  for (int i = 0; i < n * n; i++) columns.at[i] = rows[i % n * n + i / n];
  return put(context, ofg_vector(columns.at, n * n));
}

static void add_matrix(ofg_context *context, ofg_function *function, const double *rows, int n) {
  add_argument(function, (ofg_argument){put_matrix(context, rows, n), OFG_SHARED, {n, n}});
}

/* Regular matrices: oral dosing, with both sides multiplied by the mass matrix */

static ofg_ode_spec mixed_spec(ofg_context *context, const ensemble *problem, const double *mass) {
  ofg_ode_spec spec = ode_spec(context, problem);
  spec.source.text = "vector rhs(real t, vector y, vector rates, data matrix mass) {\n"
                     "  return mass * [-rates[1] * y[1], rates[1] * y[1] - rates[2] * y[2]]';\n"
                     "}\n" NORMAL_OBSERVATIONS;
  add_matrix(context, &spec.rhs, mass, 2);
  spec.mass = put_matrix(context, mass, 2);
  return spec;
}

static void a_diagonal_mass_may_be_given_as_a_vector(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_ragged_ensemble(ORAL, 9, 5);
  /* Small is not singular. */
  ofg_ode_spec spec = mixed_spec(context, &problem, (double[]){-3e6, 0, 0, 2e-12});
  spec.mass = put(context, ofg_vector((double[]){-3e6, 2e-12}, 2));
  for (spec.method = OFG_ODE_RK45; spec.method <= OFG_ODE_STIFF; spec.method++)
    assert_ode_right(new_ode_plan(context, spec), &problem, LOG_LIKELIHOOD);
}

static void a_regular_mass_need_not_be_symmetric_or_have_a_diagonal(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_ragged_ensemble(ORAL, 9, 5);
  ofg_ode_spec spec = mixed_spec(context, &problem, (double[]){0, 2, -0.5, 3});
  for (spec.method = OFG_ODE_RK45; spec.method <= OFG_ODE_STIFF; spec.method++)
    assert_ode_right(new_ode_plan(context, spec), &problem, PULLBACK);
}

/* With no other term, mass * (y - y0) is the sum of what has been given. */
static void dosed_solution(const ensemble *problem, int64_t member, double t,
                           const double complex *y0, const double complex *p, double complex *y) {
  (void)problem, (void)member;
  double complex given[2] = {(t > 0.5 ? 6 : 0) + p[0] * t, ramp_response(0, 0, t, 1, 3, 2.5, 0)};
  y[0] = y0[0] + 3 * given[0] - 2 * given[1];
  y[1] = y0[1] + 0.5 * given[0];
}

static void doses_go_to_equations_and_not_to_states(UNUSED_STATE) {
  const ode_model model = {"vector rhs(real t, vector y, vector p) { return [p[1], 0]'; }", 2, 1,
                           dosed_solution};
  const dosing_record doses[] = {{0, 0.5, 1, 6, 1}, {0, 1, 1, 5, 2, .rate = 2.5}};
  ofg_context *context = new_context();
  ensemble problem = new_regular_ensemble(model, 1, (double[]){0.5, 0.75, 2, 4}, 4);
  ofg_ode_spec spec = ode_spec(context, &problem);
  spec.mass = put_matrix(context, (double[]){0, 2, -0.5, 3}, 2);
  spec.doses = put_doses(context, REGIMEN(doses), 1);
  for (spec.method = OFG_ODE_RK45; spec.method <= OFG_ODE_STIFF; spec.method++)
    assert_ode_right(new_ode_plan(context, spec), &problem, SOLVE);
}

/* Singular matrices. In the variables (x, z, w) = variables * y the system is x' = -a z, with two
 * coupled constraints that mean z = b x^2 and w = x z, and `equations` then mixes the three. From
 * further than 1.4 away, Newton's method without damping diverges on the arc tangent. */

static const char CONSTRAINED[] =
    "vector rhs(real t, vector y, vector p, data matrix equations, data matrix variables) {\n"
    "  vector[3] v = variables * y;\n"
    "  real z = p[2] * square(v[1]);\n"
    "  real gap = atan(v[3] - v[1] * v[2]);\n"
    "  return equations * [-p[1] * v[2], v[2] ^ 3 + v[2] - z ^ 3 - z + 0.5 * gap, gap]';\n"
    "}\n" NORMAL_OBSERVATIONS;

typedef struct mixing {
  double equations[9];
  double variables[9];
  double inverse_of_variables[9];
} mixing;

#define IDENTITY                                                                                   \
  { 1, 0, 0, 0, 1, 0, 0, 0, 1 }

static void constrained_solution(const ensemble *problem, int64_t member, double t,
                                 const double complex *y0, const double complex *p,
                                 double complex *y) {
  const mixing *mix = problem->known;
  double complex x = 0;
  for (int j = 0; j < 3; j++) x += mix->variables[j] * y0[j];
  x /= 1 + p[0] * p[1] * x * (t - problem->t0.at[member]);
  const double complex v[3] = {x, p[1] * x * x, p[1] * x * x * x};
  for (int i = 0; i < 3; i++) {
    y[i] = 0;
    for (int j = 0; j < 3; j++) y[i] += mix->inverse_of_variables[3 * i + j] * v[j];
  }
}

/* y0 is a guess, of up to 4 off in z and in w. Every other member has a record at the start. */
static ensemble new_constrained_ensemble(const mixing *mix) {
  ensemble problem =
      new_ragged_ensemble((ode_model){CONSTRAINED, 3, 2, constrained_solution}, 30, 5);
  problem.known = mix;
  for (int64_t member = 0; member < problem.members; member++) {
    double x = 0.5 + weyl(member, 23), z = problem.theta.at[2 * member + 1] * x * x;
    const double v[3] = {x, z + 8 * weyl(member, 29) - 4, x * z + 8 * weyl(member, 31) - 4};
    for (int i = 0; i < 3; i++) {
      const double *row = mix->inverse_of_variables + 3 * i;
      problem.y0.at[3 * member + i] = row[0] * v[0] + row[1] * v[1] + row[2] * v[2];
    }
    if (member % 2 == 0 && problem.counts[member])
      problem.times.at[problem.first_record[member]] = problem.t0.at[member];
  }
  return problem;
}

static ofg_ode_spec constrained_spec(ofg_context *context, const ensemble *problem) {
  const mixing *mix = problem->known;
  ofg_ode_spec spec = ode_spec(context, problem);
  add_matrix(context, &spec.rhs, mix->equations, 3);
  add_matrix(context, &spec.rhs, mix->variables, 3);
  double mass[9];
  for (int i = 0; i < 9; i++) mass[i] = mix->equations[i / 3 * 3] * mix->variables[i % 3];
  spec.mass = put_matrix(context, mass, 3);
  spec.method = OFG_ODE_AUTO;
  return spec;
}

static const mixing DIAGONAL = {{2, 0, 0, 0, 1, 0, 0, 0, -3}, IDENTITY, IDENTITY};

static void coupled_nonlinear_constraints_from_poor_guesses(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_constrained_ensemble(&DIAGONAL);
  ofg_plan *plan = new_ode_plan(context, constrained_spec(context, &problem));
  assert_every_form_right(plan, &problem, SOLUTION_ERROR);
}

static void equations_and_states_may_come_in_any_order(UNUSED_STATE) {
  /* The only mass is that of the last equation, on the second state. */
  const mixing permuted = {
      {0, 1, 0, 0, 0, 1, 1, 0, 0}, {0, 1, 0, 0, 0, 1, 1, 0, 0}, {0, 0, 1, 1, 0, 0, 0, 1, 0}};
  ofg_context *context = new_context();
  ensemble problem = new_constrained_ensemble(&permuted);
  assert_ode_right(new_ode_plan(context, constrained_spec(context, &problem)), &problem, SOLVE);
}

static void a_singular_mass_may_have_no_zeros(UNUSED_STATE) {
  /* The products that make the mass matrix are rounded, so it is singular only to rounding. */
  const mixing dense = {{0.7, 1, -0.2, 0.3, -0.4, 1.1, -1.3, 0.6, 0.9},
                        {0.1, 0.3, 0.7, 0, 1, 2, 0, 0, 1},
                        {10, -3, -1, 0, 1, -2, 0, 0, 1}};
  ofg_context *context = new_context();
  ensemble problem = new_constrained_ensemble(&dense);
  ofg_plan *plan = new_ode_plan(context, constrained_spec(context, &problem));
  assert_every_form_right(plan, &problem, 10 * SOLUTION_ERROR);
}

/* Jumps. 2 x' = -2 a z and 0 = z - g(t) x^2, so 1 / x grows by a times the integral of g. */

static const char JUMPING[] = "#include offgrad_tables.stan\n"
                              "vector rhs(real t, vector y, vector p) {\n"
                              "  real g = (t < p[3] ? 1 : p[2]) * offgrad_hold(t, [0, 1.5]', [1, "
                              "3]') * (t < 2.5 ? 1 : 0.5);\n"
                              "  return [-2 * p[1] * y[2], log(y[2] / (g * square(y[1])))]';\n"
                              "}\n"
                              "vector dose(int cmt, real amt, vector q, data real delay) {\n"
                              "  return [q[1] * amt, delay * q[2]]';\n"
                              "}\n" NORMAL_OBSERVATIONS;

static const dosing_record JUMPS[] = {
    {0, 0, 1, 3, 1, .delay = 1},          {0, 2, 1, 1, 1},    {0, 3, 1, 2, 1, .before_records = 1},
    {1, 0, 1, 1, 1, .before_records = 1}, {1, 1.75, 3, 0, 1}, {1, 2.25, 4, 2, 1},
    {2, 0.1, 1, 2, 1, .delay = 1}};

/* The integral of g from 0, for a switch between 0 and 1.5. */
static double complex exposure(const double complex *p, double complex t) {
  if (creal(t) < creal(p[2])) return t;
  double complex later = creal(t) < 1.5 ? t : creal(t) < 2.5 ? 3 * t - 3 : 1.5 * t + 0.75;
  return p[2] + p[1] * (later - p[2]);
}

static void jumping_solution(const ensemble *problem, int64_t member, double t,
                             const double complex *y0, const double complex *p, double complex *y) {
  (void)problem;
  double complex now = 0, x = y0[0];
  for (const dosing_record *row = JUMPS; row < JUMPS + COUNT(JUMPS); row++) {
    double complex next = row->time + row->delay * p[4];
    if (row->member != member || creal(next) > t || (creal(next) == t && !row->before_records))
      continue;
    x = row->evid >= 3 ? y0[0] : 1 / (1 / x + p[0] * (exposure(p, next) - exposure(p, now)));
    x += p[3] * row->amt / 2;
    now = next;
  }
  y[0] = 1 / (1 / x + p[0] * (exposure(p, t) - exposure(p, now)));
  y[1] = (t < creal(p[2]) ? 1 : p[1]) * (t < 1.5 ? 1 : t < 2.5 ? 3 : 1.5) * y[0] * y[0];
}

static ofg_ode_spec jumping_spec(ofg_context *context, const ensemble *problem, regimen doses) {
  ofg_ode_spec spec = ode_spec(context, problem);
  spec.mass = put(context, ofg_vector((double[]){2, 0}, 2));
  spec.method = OFG_ODE_AUTO;
  spec.doses = put_doses(context, doses, problem->members);
  spec.doses.model.name = "dose";
  reals delays = new_reals(doses.count);
  for (int k = 0; k < doses.count; k++) delays.at[k] = doses.records[k].delay;
  add_argument(&spec.doses.model, (ofg_argument){.dims = {2}});
  add_argument(&spec.doses.model,
               (ofg_argument){put(context, ofg_items(delays.at, 1, doses.count)), OFG_PER_DOSE});
  return spec;
}

static ensemble new_jumping_ensemble(void) {
  /* Records fall on the knot, on the constant switch, and on doses. */
  static const double times[] = {0, 0.15, 0.6, 1.3, 1.5, 1.75, 2, 2.1, 2.5, 3};
  return new_regular_ensemble((ode_model){JUMPING, 2, 5, jumping_solution, 2}, 3, times,
                              COUNT(times));
}

static void algebraic_states_are_consistent_after_every_jump(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_jumping_ensemble();
  ofg_plan *plan = new_ode_plan(context, jumping_spec(context, &problem, REGIMEN(JUMPS)));
  assert_every_form_right(plan, &problem, SOLUTION_ERROR);
}

static void a_dose_into_an_algebraic_equation_is_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_jumping_ensemble();
  const dosing_record doses[] = {{0, 0, 1, 3, 1}, {2, 0.5, 1, 1, 1}, {2, 1, 1, 1, 2}};
  assert_fails(ode_create_status(context, jumping_spec(context, &problem, REGIMEN(doses))),
               OFG_ERROR_ARGUMENT, "member 3", "dosing record 2", "algebraic");
}

/* Systems that cannot be solved, and plans that are wrong */

static void squared_solution(const ensemble *problem, int64_t member, double t,
                             const double complex *y0, const double complex *p, double complex *y) {
  (void)problem, (void)member;
  y[0] = y0[0] * exp(-t);
  y[1] = 2 * y[0] * y[0] / (p[1] + csqrt(p[1] * p[1] + 4 * p[0] * y[0] * y[0]));
}

/* With p = (0, 1), as the members have it, y' = -y and 0 = z - y^2, from (1, 0). */
static ensemble new_squared_ensemble(void) {
  const ode_model model = {"vector rhs(real t, vector y, vector p) {\n"
                           "  return [-y[1], (p[1] * y[2] + p[2]) * y[2] - square(y[1])]';\n"
                           "}\n",
                           2, 2, squared_solution};
  ensemble problem = new_regular_ensemble(model, 3, (double[]){0, 1}, 2);
  for (int i = 0; i < 6; i++) {
    problem.y0.at[i] = 1 - i % 2;
    problem.theta.at[i] = i % 2;
  }
  return problem;
}

static ofg_ode_spec squared_spec(ofg_context *context, const ensemble *problem) {
  ofg_ode_spec spec = ode_spec(context, problem);
  spec.mass = put(context, ofg_vector((double[]){1, 0}, 2));
  spec.method = OFG_ODE_AUTO;
  return spec;
}

static void an_inconsistent_start_is_repaired(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_squared_ensemble();
  ofg_plan *plan = new_ode_plan(context, squared_spec(context, &problem));
  reals y = ode_evaluate(plan, &problem, SOLVE).y;
  assert_all_close(slice(y, 0, 4), ((reals){(double[]){1, 1, exp(-1), exp(-2)}, 4}), 1e-9);
  assert_ode_right(plan, &problem, SOLVE);
}

static void a_constraint_with_no_solution_rejects_its_member(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_squared_ensemble();
  ofg_plan *plan = new_ode_plan(context, squared_spec(context, &problem));
  problem.theta.at[2] = -1;
  ode_evaluation *evaluation = new_ode_evaluation(&problem, SOLVE);
  assert_fails(ode_run(plan, evaluation), OFG_REJECT_INCONSISTENT, "member 2", "algebraic");
  assert_only_this_member_failed(&problem, evaluation, 1, OFG_REJECT_INCONSISTENT);
  assert_all_nan(slice(evaluation->result.y, 4, 4));
}

static void a_higher_index_that_only_values_show_rejects_its_member(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_squared_ensemble();
  ofg_plan *plan = new_ode_plan(context, squared_spec(context, &problem));
  problem.theta.at[3] = 0;
  /* At 0 the constraint holds, and still says nothing of z. */
  for (int start = 0; start < 2; start++) {
    problem.y0.at[2] = start;
    ode_evaluation *evaluation = new_ode_evaluation(&problem, SOLVE);
    assert_fails(ode_run(plan, evaluation), OFG_REJECT_INCONSISTENT, "member 2", "index");
    assert_only_this_member_failed(&problem, evaluation, 1, OFG_REJECT_INCONSISTENT);
  }
}

static void a_higher_index_that_the_structure_shows_is_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_squared_ensemble();
  ofg_ode_spec spec = squared_spec(context, &problem);
  spec.source.text = "vector rhs(real t, vector y, vector p) { return [y[2], y[1] - sin(t)]'; }";
  assert_fails(ode_create_status(context, spec), OFG_ERROR_MODEL, "index");

  /* Each constraint has an algebraic state, but it is the same one. */
  spec.source.text =
      "vector rhs(real t, vector y, vector p) { return [y[3], y[2] - t, y[2] - y[1]]'; }";
  spec.states = 3;
  spec.mass = put(context, ofg_vector((double[]){1, 0, 0}, 3));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_MODEL, "index");

  /* A pendulum in Cartesian coordinates, of index 3. */
  spec.source.text =
      "vector rhs(real t, vector y, vector p) {\n"
      "  return [y[3], y[4], -y[5] * y[1], -y[5] * y[2] - 1, dot_self(y[1:2]) - 1]';\n"
      "}";
  spec.states = 5;
  spec.mass = put(context, ofg_vector((double[]){1, 1, 1, 1, 0}, 5));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_MODEL, "index");
}

static void wrong_mass_matrices_are_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_squared_ensemble();
  ofg_ode_spec spec = squared_spec(context, &problem);
  spec.method = OFG_ODE_RK45;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "singular", "stiff");
  spec.mass = put_matrix(context, (double[]){1, 2, 3, 6}, 2);
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "singular", "stiff");
  spec.method = OFG_ODE_DEFAULT;
  spec.mass = put(context, ofg_vector((double[]){1, 1, 0}, 3));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_SHAPE, "mass", "3");
  spec.mass = put(context, ofg_vector((double[]){1, NAN}, 2));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "mass", "nan");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_diagonal_mass_may_be_given_as_a_vector),
      TEST(a_regular_mass_need_not_be_symmetric_or_have_a_diagonal),
      TEST(doses_go_to_equations_and_not_to_states),
      TEST(coupled_nonlinear_constraints_from_poor_guesses),
      TEST(equations_and_states_may_come_in_any_order),
      TEST(a_singular_mass_may_have_no_zeros),
      TEST(algebraic_states_are_consistent_after_every_jump),
      TEST(a_dose_into_an_algebraic_equation_is_refused),
      TEST(an_inconsistent_start_is_repaired),
      TEST(a_constraint_with_no_solution_rejects_its_member),
      TEST(a_higher_index_that_only_values_show_rejects_its_member),
      TEST(a_higher_index_that_the_structure_shows_is_refused),
      TEST(wrong_mass_matrices_are_refused),
  };
  return cmocka_run_group_tests_name("ode mass", tests, NULL, NULL);
}
