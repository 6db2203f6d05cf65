/* Vecchia's approximation: exact with all neighbours, and otherwise its own definition. */
#include <math.h>
#include <string.h>

#include "../../support/gp.h"

static ofg_gp_spec vecchia_spec(ofg_context *context, const gp_problem *problem, int64_t neighbours,
                                int64_t order) {
  ofg_gp_spec spec = gp_spec(context, problem);
  spec.method = OFG_GP_VECCHIA;
  spec.neighbours = neighbours;
  spec.order = order;
  return spec;
}

static ofg_plan *vecchia_plan(const gp_problem *problem, int64_t neighbours, int64_t order) {
  ofg_context *context = new_context();
  return new_gp_plan(context, vecchia_spec(context, problem, neighbours, order));
}

static void all_neighbours_give_every_form_exactly(UNUSED_STATE) {
  static const int64_t sizes[] = {0, 1, 3, 4, 37, 70};
  for (int k = 0; k < COUNT(sizes); k++) {
    gp_problem problem = new_gp_problem(sizes[k], 2);
    set_gp_columns(&problem, 1 + k % 2);
    set_gp_new_points(&problem, 11);
    if (k % 3) problem.noise_variance = new_spread(problem.n, 0.05, 0.5, 11);
    ofg_plan *given = vecchia_plan(&problem, 1000, OFG_GP_GIVEN);
    ofg_plan *max_min = vecchia_plan(&problem, 1000, OFG_GP_MAX_MIN);
    for (gp_form form = 0; form < GP_FORM_COUNT; form++) {
      if (form == GP_CHOLESKY || form == GP_CHOLESKY_PULLBACK) continue;
      assert_gp_form_right(given, &problem, form);
      if (form != GP_LATENT && form != GP_LATENT_PULLBACK)
        assert_gp_form_right(max_min, &problem, form);
    }
  }
}

static void groups_are_independent(UNUSED_STATE) {
  static const int32_t counts[] = {3, 0, 21, 1, 8, 17};
  gp_problem problem = new_gp_batch(counts, COUNT(counts));
  ofg_plan *plan = vecchia_plan(&problem, 20, OFG_GP_GIVEN);
  for (gp_form form = 0; form < GP_CHOLESKY; form++) assert_gp_form_right(plan, &problem, form);
  problem.theta.at[2 * 4 + 1] = -1;
  gp_evaluation *evaluation = new_gp_evaluation(&problem, GP_GRADIENT);
  assert_fails(gp_run(plan, evaluation), OFG_REJECT_DOMAIN, "group 5", "length scale");
  assert_true(isfinite(evaluation->result.value.at[5]));
}

static double distance(const gp_problem *problem, int64_t i, const double *to) {
  return hypot(problem->x.at[2 * i] - to[0], problem->x.at[2 * i + 1] - to[1]);
}

/* By exhaustive search. */
static int32_t *max_min_order(const gp_problem *problem) {
  double low[] = {INFINITY, INFINITY}, high[] = {-INFINITY, -INFINITY};
  for (int64_t i = 0; i < 2 * problem->n; i++) {
    low[i % 2] = fmin(low[i % 2], problem->x.at[i]);
    high[i % 2] = fmax(high[i % 2], problem->x.at[i]);
  }
  const double middle[] = {(low[0] + high[0]) / 2, (low[1] + high[1]) / 2};
  int32_t *order = new_ints(problem->n);
  for (int rank = 0; rank < problem->n; rank++) {
    double best = -INFINITY;
    for (int i = 0; i < problem->n; i++) {
      double gap = rank ? INFINITY : -distance(problem, i, middle);
      for (int k = 0; k < rank; k++)
        gap = fmin(gap, distance(problem, i, &problem->x.at[2 * order[k]]));
      if (gap <= best) continue;
      best = gap;
      order[rank] = i;
    }
  }
  return order;
}

/* The GP of the nearest `count` among the first `known` of the order, with room for one more. */
static gp_problem nearest_to(const gp_problem *problem, const int32_t *order, int known, int count,
                             const double *point) {
  gp_problem small = new_gp_problem(count + 1, 2);
  small.n = 0;
  for (int k = 0; k < known; k++) {
    int nearer = 0;
    for (int j = 0; j < known; j++)
      nearer += distance(problem, order[j], point) < distance(problem, order[k], point);
    if (nearer >= count) continue;
    memcpy(&small.x.at[2 * small.n], &problem->x.at[2 * order[k]], 2 * sizeof(double));
    small.y.at[small.n++] = problem->y.at[order[k]];
  }
  return small;
}

/* No two distances are equal, as they would be among a Weyl sequence's points. */
static gp_problem new_scattered(int64_t n) {
  gp_problem problem = new_gp_problem(n, 2);
  for (int64_t i = 0; i < 2 * n; i++) problem.x.at[i] = 4 * weyl(i * i + 7 * i, 3);
  return problem;
}

static void the_density_is_the_product_of_conditionals_on_the_nearest(UNUSED_STATE) {
  enum { POINTS = 150, NEIGHBOURS = 6 };
  gp_problem problem = new_scattered(POINTS);
  int32_t *orders[] = {max_min_order(&problem), new_ints(POINTS)};
  for (int i = 0; i < POINTS; i++) orders[OFG_GP_GIVEN][i] = i;
  for (int which = 0; which < COUNT(orders); which++) {
    double sums[4] = {0};
    for (int rank = 0; rank < POINTS; rank++) {
      const int64_t point = orders[which][rank];
      const double *x = &problem.x.at[2 * point];
      gp_problem small = nearest_to(&problem, orders[which], rank, NEIGHBOURS, x);
      memcpy(&small.x.at[2 * small.n], x, 2 * sizeof(double));
      small.y.at[small.n] = problem.y.at[point];
      for (int sign = -1; sign <= 1; sign += 2, small.n++) {
        small.y.count = small.n;
        const gp_result part = gp_reference(&small, GP_GRADIENT);
        const double terms[] = {part.value.at[0], part.d_theta.at[0], part.d_theta.at[1],
                                part.d_noise_variance.at[0]};
        for (int k = 0; k < 4; k++) sums[k] += sign * terms[k];
      }
    }
    const gp_result actual =
        gp_evaluate(vecchia_plan(&problem, NEIGHBOURS, which), &problem, GP_GRADIENT);
    assert_close(actual.value.at[0], sums[0], 1e-11);
    assert_all_close(actual.d_theta, ((reals){sums + 1, 2}), 1e-10);
    assert_close(actual.d_noise_variance.at[0], sums[3], 1e-10);
  }
}

static void a_prediction_is_that_of_the_nearest(UNUSED_STATE) {
  gp_problem problem = new_scattered(150);
  set_gp_new_points(&problem, 20);
  int32_t *all = new_ints(150);
  for (int i = 0; i < 150; i++) all[i] = i;
  const gp_result actual =
      gp_evaluate(vecchia_plan(&problem, 9, OFG_GP_MAX_MIN), &problem, GP_JOINT);
  for (int64_t i = 0; i < 20; i++) {
    gp_problem small = nearest_to(&problem, all, 150, 9, &problem.x_new.at[2 * i]);
    small.y.count = small.n;
    set_gp_new_points(&small, 1);
    small.x_new = slice(problem.x_new, 2 * i, 2);
    small.new_noise_variance = slice(problem.new_noise_variance, i, 1);
    const gp_result expected = gp_reference(&small, GP_MOMENTS);
    assert_close(actual.mean.at[i], expected.mean.at[0], 1e-11);
    assert_close(actual.variance.at[i], expected.variance.at[0], 1e-11);
    assert_close(actual.covariance.at[i * 21], expected.variance.at[0], 1e-11);
  }
}

static double dot(reals a, reals b) {
  double sum = 0;
  for (int64_t i = 0; i < a.count; i++) sum += a.at[i] * b.at[i];
  return sum;
}

/* If f = L z, then fᵀ C⁻¹ f = zᵀ z. */
static void the_latent_form_has_the_marginal_form_for_its_density(UNUSED_STATE) {
  gp_problem problem = new_scattered(700);
  problem.noise_variance = new_spread(problem.n, 0.05, 0.5, 11);
  ofg_plan *plan = vecchia_plan(&problem, 10, OFG_GP_MAX_MIN);
  gp_problem drawn = problem;
  drawn.y = gp_evaluate(plan, &problem, GP_LATENT).f;
  assert_close(-dot(drawn.y, gp_evaluate(plan, &drawn, GP_GRADIENT).d_y), dot(problem.y, problem.y),
               1e-11);

  const gp_result slopes = gp_evaluate(plan, &problem, GP_LATENT_PULLBACK);
  double *inputs[] = {&problem.theta.at[1], &problem.noise_variance.at[5], &problem.y.at[600]};
  const double expected[] = {slopes.d_theta.at[1], slopes.d_noise_variance.at[5],
                             slopes.d_y.at[600]};
  for (int k = 0; k < COUNT(inputs); k++) {
    const double centre = *inputs[k];
    double difference = 0;
    for (int sign = -1; sign <= 1; sign += 2) {
      *inputs[k] = centre + sign * 1e-5;
      difference += sign * dot(gp_evaluate(plan, &problem, GP_LATENT).f, problem.f_adjoint) / 2e-5;
    }
    *inputs[k] = centre;
    assert_close(difference, expected[k], 1e-6);
  }
}

static void repeated_points_need_noise(UNUSED_STATE) {
  gp_problem problem = new_scattered(2000);
  for (int64_t i = 2; i < 4000; i++) problem.x.at[i] = problem.x.at[i % 6];
  ofg_plan *plan = vecchia_plan(&problem, 4, OFG_GP_MAX_MIN);
  assert_true(isfinite(gp_evaluate(plan, &problem, GP_VALUE).value.at[0]));
  problem.noise_variance.at[0] = 0;
  assert_fails(gp_run(plan, new_gp_evaluation(&problem, GP_VALUE)),
               OFG_REJECT_NOT_POSITIVE_DEFINITE, "no variance");
  set_gp_new_points(&problem, 2);
  assert_fails(gp_run(plan, new_gp_evaluation(&problem, GP_MOMENTS)),
               OFG_REJECT_NOT_POSITIVE_DEFINITE, "new point 1", "neighbours");
}

static void what_it_cannot_do_is_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_scattered(600);
  ofg_plan *plan = NULL;
  ofg_gp_spec spec = vecchia_spec(context, &problem, -1, OFG_GP_GIVEN);
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_ARGUMENT, "neighbours is -1");
  spec.neighbours = 512;
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_LIMIT, "neighbours", "511");
  spec = vecchia_spec(context, &problem, 5, 2);
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_ARGUMENT, "order is 2");
  spec.method = OFG_GP_AUTO;
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_ARGUMENT, "only for", "vecchia");
  plan = vecchia_plan(&problem, 5, OFG_GP_GIVEN);
  assert_fails(gp_run(plan, new_gp_evaluation(&problem, GP_CHOLESKY)), OFG_ERROR_ARGUMENT,
               "no factor");
  set_gp_new_points(&problem, 2);
  problem.noise_variance = new_spread(problem.n, 0.05, 0.5, 11);
  problem.noise_variance.at[300] = -1e-3;
  for (gp_form form = GP_VALUE; form <= GP_MOMENTS; form += GP_MOMENTS)
    assert_fails(gp_run(plan, new_gp_evaluation(&problem, form)), OFG_REJECT_DOMAIN,
                 "noise_variance[301]");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(all_neighbours_give_every_form_exactly),
      TEST(groups_are_independent),
      TEST(the_density_is_the_product_of_conditionals_on_the_nearest),
      TEST(a_prediction_is_that_of_the_nearest),
      TEST(the_latent_form_has_the_marginal_form_for_its_density),
      TEST(repeated_points_need_noise),
      TEST(what_it_cannot_do_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
