/* Members of middling size, however they are divided among a CPU's slots or a GPU's threads. */
#include "../../support/ode.h"

/* Each odd state reacts into the next. The rate is one element of a table for each unit of time up
 * to 3, times a power of theta[3] that grows along the states. */
static const char PAIRS[] = "#include offgrad_tables.stan\n"
                            "vector rhs(real t, vector y, vector p) {\n"
                            "  vector[rows(y)] dy;\n"
                            "  real rate = offgrad_hold(t, 0, 1, p[1:3]);\n"
                            "  for (k in 1:rows(y) %/% 2) {\n"
                            "    dy[2 * k] = rate * p[4] ^ (k % 3) * square(y[2 * k - 1]);\n"
                            "    dy[2 * k - 1] = -dy[2 * k];\n"
                            "  }\n"
                            "  return dy;\n"
                            "}\n" NORMAL_OBSERVATIONS;

static double complex integrate_rate(const double complex *theta, double t) {
  return t < 1   ? theta[0] * t
         : t < 2 ? theta[0] + theta[1] * (t - 1)
                 : theta[0] + theta[1] + theta[2] * (t - 2);
}

static void pairs_solution(const ensemble *problem, int64_t member, double t,
                           const double complex *y0, const double complex *theta,
                           double complex *y) {
  const double complex rate =
      integrate_rate(theta, t) - integrate_rate(theta, problem->t0.at[member]);
  const double complex factors[] = {theta[3], theta[3] * theta[3], 1};
  for (int64_t i = 0; i < problem->model.states; i += 2) {
    y[i] = 1 / (1 / y0[i] + factors[i / 2 % 3] * rate);
    y[i + 1] = y0[i + 1] + y0[i] - y[i];
  }
}

static void assert_pairs_right(int64_t states, int64_t members, int method, ode_form form) {
  ofg_context *context = new_context();
  const ensemble problem =
      new_ragged_ensemble((ode_model){PAIRS, states, 4, pairs_solution}, members, 7);
  ofg_ode_spec spec = ode_spec(context, &problem);
  spec.method = method;
  assert_ode_right(new_ode_plan(context, spec), &problem, form);
}

static void one_member_has_its_columns_side_by_side(UNUSED_STATE) {
  assert_pairs_right(6, 1, OFG_ODE_STIFF, SOLVE);
}

static void members_of_several_parts_take_turns(UNUSED_STATE) {
  assert_pairs_right(12, 11, OFG_ODE_STIFF, SOLVE);
  assert_pairs_right(12, 11, OFG_ODE_RK45, SOLVE);
}

static void a_member_has_more_parts_than_run_at_once(UNUSED_STATE) {
  assert_pairs_right(34, 3, OFG_ODE_STIFF, SOLVE);
}

static void gradients_of_many_members(UNUSED_STATE) {
  assert_pairs_right(18, 37, OFG_ODE_STIFF, LOG_LIKELIHOOD);
  assert_pairs_right(18, 37, OFG_ODE_RK45, PULLBACK);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(one_member_has_its_columns_side_by_side),
      TEST(members_of_several_parts_take_turns),
      TEST(a_member_has_more_parts_than_run_at_once),
      TEST(gradients_of_many_members),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
