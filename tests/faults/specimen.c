/* The specimens, from the conformance suite's problems and references. */
#include "specimen.h"

#include <math.h>
#include <string.h>

#include "../support/device.h"
#include "../support/ode_doses.h"
#include "../support/ode_plate.h"

static specimen *new_specimen(double tolerance) {
  specimen *s = new_guarded(sizeof *s);
  *s = (specimen){.tolerance = tolerance};
  return s;
}

static void list_data(specimen *s, ofg_data **const *fields, int count) {
  for (int i = 0; i < count; i++)
    if (*fields[i]) s->data[s->data_count++] = fields[i];
}

#define LIST_DATA(s, ...)                                                                          \
  list_data((s), (ofg_data * *[]){__VA_ARGS__}, COUNT(((ofg_data **[]){__VA_ARGS__})))

/* Of a batch, only the last group is compared. */
static specimen *of_gp(ofg_context *context, gp_problem problem, gp_form form) {
  specimen *s = new_specimen(1e-10);
  if (problem.kernel) s->gp_spec = gp_spec(context, &problem);
  LIST_DATA(s, &s->gp_spec.x, &s->gp_spec.counts);
  s->order = problem.n;
  s->gp = new_gp_evaluation(&problem, form);
  gp_problem last = problem.counts ? gp_group(&problem, problem.groups - 1) : problem;
  gp_result expected = gp_reference(&last, form);
  for (int i = 0; i < GP_OUTPUT_COUNT; i++) {
    reals whole = s->gp->result.outputs[i];
    s->expected[i] = expected.outputs[i];
    if (whole.at)
      s->outputs[i] = slice(whole, whole.count - s->expected[i].count, s->expected[i].count);
  }
  return s;
}

specimen *new_gp_batch_specimen(ofg_context *context) {
  static const int32_t counts[] = {0, 130, 20};
  return of_gp(context, new_gp_batch(counts, COUNT(counts)), GP_GRADIENT);
}

specimen *new_gp_latent_specimen(ofg_context *context) {
  return of_gp(context, new_gp_problem(10, 2), GP_LATENT_PULLBACK);
}

specimen *new_gp_prediction_specimen(ofg_context *context) {
  gp_problem problem = new_gp_problem(10, 2);
  set_gp_new_points(&problem, 5);
  return of_gp(context, problem, GP_JOINT);
}

static double complex exponential_reference(const double *a, const double *b, int64_t dimensions,
                                            const double complex *theta) {
  (void)dimensions;
  return theta[0] * theta[0] * cexp(-fabs(*a - *b) / theta[1]);
}

specimen *new_gp_series_specimen(ofg_context *context) {
  gp_problem problem = new_gp_problem(40, 1);
  problem.kernel = exponential_reference;
  specimen *s = of_gp(context, problem, GP_GRADIENT);
  s->gp_spec.kernel.name = "exponential";
  s->gp_spec.method = OFG_GP_STATE_SPACE;
  return s;
}

specimen *new_gp_vecchia_specimen(ofg_context *context) {
  specimen *s = of_gp(context, new_gp_problem(10, 2), GP_GRADIENT);
  s->gp_spec.method = OFG_GP_VECCHIA;
  return s;
}

specimen *new_gp_matrix_specimen(ofg_context *context) {
  enum { N = 10 };
  gp_problem problem = new_gp_problem(N, 2);
  problem.kernel = NULL;
  problem.theta = new_reals(N * N);
  for (int j = 0; j < N; j++)
    for (int i = 0; i < N; i++) problem.theta.at[j * N + i] = exp(-0.3 * fabs((double)(i - j)));
  return of_gp(context, problem, GP_CHOLESKY_PULLBACK);
}

specimen *new_laplace_specimen(ofg_context *context) {
  const laplace_problem problem = new_laplace_problem(OFG_GLM_BERNOULLI_LOGIT, 10, -1);
  specimen *s = new_specimen(1e-9);
  s->gp_spec = gp_spec(context, &problem.gp);
  LIST_DATA(s, &s->gp_spec.x);
  s->laplace = new_laplace_evaluation(&problem);
  s->outputs[0] = s->laplace->mode;
  s->expected[0] = laplace_reference_mode(&problem);
  return s;
}

static ofg_status create_laplace(const specimen *s, ofg_context *context, ofg_plan **plan) {
  ofg_laplace_spec spec = {sizeof spec, .family = OFG_GLM_BERNOULLI_LOGIT};
  ofg_status status = ofg_gp_create(context, &s->gp_spec, &spec.gp);
  if (status == OFG_OK) status = ofg_laplace_create(context, &spec, plan);
  ofg_plan_destroy(spec.gp);
  return status;
}

static void list_ode_result(ode_result result, reals *list) {
  const reals all[] = {result.y, result.value, result.d_y0, result.d_theta, result.d_sigma};
  memcpy(list, all, sizeof all);
}

static specimen *of_ode(ofg_ode_spec given, ode_evaluation *evaluation, ode_result exact) {
  specimen *s = new_specimen(1e-4);
  ofg_ode_spec *spec = &s->ode_spec;
  ofg_doses *d = &spec->doses;
  *spec = given;
  spec->rtol = spec->atol = 1e-7;
  LIST_DATA(s, &spec->observations.data, &spec->t0, &spec->ts, &spec->counts, &spec->mass,
            &spec->outputs, &d->counts, &d->time, &d->amt, &d->cmt, &d->rate, &d->evid, &d->ii,
            &d->addl, &d->ss, &d->before_records);
  const ofg_function *functions[] = {&spec->rhs, &spec->initial_state, &d->model};
  for (int f = 0; f < COUNT(functions); f++)
    for (int i = 0; i < functions[f]->argument_count; i++)
      LIST_DATA(s, (ofg_data **)&functions[f]->arguments[i].data);
  s->ode = evaluation;
  list_ode_result(evaluation->result, s->outputs);
  list_ode_result(exact, s->expected);
  return s;
}

static ofg_data *put_identity(ofg_context *context, int64_t n) {
  reals identity = new_spread(n * n, 0, 0, 2);
  for (int64_t i = 0; i < n; i++) identity.at[i * (n + 1)] = 1;
  return put(context, ofg_items(identity.at, n, n));
}

static specimen *of_ensemble(ofg_ode_spec spec, const ensemble *problem, ode_form form) {
  return of_ode(spec, new_ode_evaluation(problem, form), ode_exact(problem, form));
}

specimen *new_ode_ensemble_specimen(ofg_context *context) {
  ensemble problem = new_ragged_ensemble(ORAL, 4, 2);
  return of_ensemble(ode_spec(context, &problem), &problem, LOG_LIKELIHOOD);
}

specimen *new_ode_dosed_specimen(ofg_context *context) {
  static const dosing_record records[] = {
      {.evid = 1, .amt = 2, .cmt = 1, .ii = 0.01, .addl = 70, .delay = 0.1},
      {.member = 1, .time = 0.2, .evid = 1, .amt = 1, .cmt = 2, .rate = 3}};
  ensemble problem = new_dosed_ensemble(REGIMEN(records), (double[]){1}, 1);
  return of_ensemble(dosed_spec(context, &problem), &problem, LOG_LIKELIHOOD);
}

/* The system is linear, so the default method solves it exactly. */
specimen *new_ode_steady_specimen(ofg_context *context) {
  static const dosing_record records[] = {
      {.evid = 1, .amt = 2, .cmt = 1, .ii = 0.01, .addl = 70, .ss = 1},
      {.member = 1, .time = 0.2, .evid = 1, .amt = 1, .cmt = 2, .rate = 3}};
  ensemble problem = new_dosed_ensemble(REGIMEN(records), (double[]){1}, 1);
  ofg_ode_spec spec = dosed_spec(context, &problem);
  spec.method = OFG_ODE_AUTO;
  return of_ensemble(spec, &problem, LOG_LIKELIHOOD);
}

specimen *new_ode_adjoint_specimen(ofg_context *context) {
  specimen *s = new_ode_ensemble_specimen(context);
  s->takes_adjoint = true;
  return s;
}

specimen *new_ode_stiff_specimen(ofg_context *context) {
  /* ORAL's equations, through a loop whose length only the run knows. */
  ensemble problem = new_ragged_ensemble(ORAL, 4, 2);
  problem.model.source = "vector rhs(real t, vector y, vector p, int parts) {\n"
                         "  real absorbed = 0;\n"
                         "  for (part in 1:parts) absorbed += p[1] * y[1] / parts;\n"
                         "  return [-absorbed, absorbed - p[2] * y[2]]';\n"
                         "}\n";
  ofg_ode_spec spec = ode_spec(context, &problem);
  ofg_data *parts = put(context, ofg_int_items((int32_t[]){1, 2, 3, 4}, 1, 4));
  add_argument(&spec.rhs, (ofg_argument){parts, OFG_PER_MEMBER});
  spec.method = OFG_ODE_STIFF;
  spec.mass = put_identity(context, 2);
  return of_ensemble(spec, &problem, SOLVE);
}

/* The plates' time is short, since the emulator takes long over each step. */
static specimen *of_plate(ofg_context *context, grid size, int64_t members, ode_form form) {
  large_system plate =
      new_plate(size, new_regular_ensemble(PLATE(SENSORS), members, (double[]){1e-5}, 1));
  return of_ode(plate_spec(context, &plate), new_large_evaluation(&plate, form),
                large_exact(&plate, form));
}

specimen *new_ode_large_specimen(ofg_context *context) {
  return of_plate(context, SMALL_GRID, 2, LOG_LIKELIHOOD);
}

specimen *new_ode_large_stiff_specimen(ofg_context *context) {
  specimen *s = of_plate(context, SMALL_GRID, 1, SOLVE);
  s->ode_spec.method = OFG_ODE_STIFF;
  s->ode_spec.mass = put_identity(context, s->ode_spec.states);
  LIST_DATA(s, &s->ode_spec.mass);
  return s;
}

specimen *new_ode_large_adjoint_specimen(ofg_context *context) {
  specimen *s = of_plate(context, SMALL_GRID, 2, PULLBACK);
  s->ode_spec.method = OFG_ODE_STIFF;
  s->takes_adjoint = true;
  return s;
}

static void list_glm_result(glm_result result, reals *list) {
  const reals all[] = {result.value, result.pointwise, result.d_alpha, result.d_beta};
  memcpy(list, all, sizeof all);
}

static specimen *of_regression(ofg_context *context, const regression *problem) {
  specimen *s = new_specimen(1e-11);
  s->glm_spec = glm_spec(context, problem);
  LIST_DATA(s, &s->glm_spec.x, &s->glm_spec.y, &s->glm_spec.trials);
  return s;
}

specimen *new_glm_likelihood_specimen(ofg_context *context) {
  regression problem = new_regression(OFG_GLM_BINOMIAL_LOGIT, 30, 3);
  specimen *s = of_regression(context, &problem);
  /* As integers, the outcomes need a converted copy. */
  int32_t *y = new_ints(problem.n);
  for (int64_t i = 0; i < problem.n; i++) y[i] = (int32_t)problem.y.at[i];
  s->glm_spec.y = put(context, ofg_int_items(y, problem.n, 1));
  glm_result result = new_glm_result(&problem);
  s->glm = glm_call(&problem, result);
  list_glm_result(result, s->outputs);
  list_glm_result(glm_reference(&problem), s->expected);
  return s;
}

specimen *new_glm_product_specimen(ofg_context *context) {
  enum { N = 600, K = 3, M = 2 };
  regression problem = new_regression(OFG_GLM_NONE, N, K);
  specimen *s = of_regression(context, &problem);
  reals right = new_spread(N * M, -1, 1, 11);
  s->outputs[0] = new_reals(K * M);
  reals expected = s->expected[0] = new_spread(K * M, 0, 0, 2);
  for (int entry = 0; entry < K * M; entry++)
    for (int i = 0; i < N; i++)
      expected.at[entry] += problem.x.at[entry % K * N + i] * right.at[entry / K * N + i];
  s->glm = (ofg_glm_call){.struct_size = sizeof s->glm,
                          .right = ofg_items(right.at, N, M),
                          .product = ofg_items(s->outputs[0].at, K, M)};
  return s;
}

/* It has a gather, and a recurrence that needs a tape. Each row adds a[g]^(g + 1). */
specimen *new_term_specimen(ofg_context *context) {
  enum { ROWS = 300, GROUPS = 70 };
  const reals a = new_spread(GROUPS, 0.9, 1.1, 3);
  const int32_t *groups = new_groups(ROWS, GROUPS, 5);
  specimen *s = new_specimen(1e-12);
  s->term_case = new_term_case(context,
                               "void f_lp(vector a, array[] int g) { for (n in 1:size(g)) {\n"
                               "real x = a[g[n]]; for (k in 1:g[n]) x *= a[g[n]]; target += x; } }",
                               a);
  term_add_parameter(&s->term_case, GROUPS, 0);
  term_add_ints(&s->term_case, groups, ROWS);
  LIST_DATA(s, &s->term_case.arguments[1].data);
  s->term = new_term_evaluation(&s->term_case, 1);
  s->outputs[0] = s->term->value;
  s->outputs[1] = s->term->gradient;
  s->expected[0] = new_spread(1, 0, 0, 2);
  s->expected[1] = new_spread(GROUPS, 0, 0, 2);
  for (const int32_t *g = groups; g < groups + ROWS; g++) {
    s->expected[0].at[0] += pow(a.at[*g - 1], *g + 1);
    s->expected[1].at[*g - 1] += (*g + 1) * pow(a.at[*g - 1], *g);
  }
  return s;
}

ofg_status specimen_create(const specimen *s, ofg_context *context, ofg_plan **plan) {
  assert_ok(ofg_context_set(context, "ode_gradient", s->takes_adjoint ? "adjoint" : "auto"));
  if (s->term) {
    term_case there = s->term_case;
    there.context = context;
    return term_create(&there, plan);
  }
  if (s->laplace) return create_laplace(s, context, plan);
  if (s->ode) return ofg_ode_create(context, &s->ode_spec, plan);
  if (!s->gp) return ofg_glm_create(context, &s->glm_spec, plan);
  return s->gp_spec.x ? ofg_gp_create(context, &s->gp_spec, plan)
                      : ofg_gp_create_matrix(context, s->order, plan);
}

ofg_plan *new_specimen_plan(const specimen *s, ofg_context *context) {
  ofg_plan *plan = NULL;
  assert_ok(specimen_create(s, context, &plan));
  return keep_plan(plan);
}

ofg_status specimen_run(specimen *s, ofg_plan *plan, bool as_request) {
  ofg_request *request = NULL;
  ofg_request ***field = s->gp        ? &s->gp->call.request
                         : s->ode     ? &s->ode->call.request
                         : s->term    ? &s->term->call.request
                         : s->laplace ? &s->laplace->call.request
                                      : &s->glm.request;
  *field = as_request ? &request : NULL;
  ofg_status status = s->gp               ? gp_run(plan, s->gp)
                      : s->ode            ? ode_run(plan, s->ode)
                      : s->term           ? ofg_term_log_density(plan, &s->term->call)
                      : s->laplace        ? ofg_laplace_marginal(plan, &s->laplace->call)
                      : s->glm.right.data ? ofg_glm_multiply_transposed(plan, &s->glm)
                                          : ofg_glm_log_likelihood(plan, &s->glm);
  *field = NULL;
  assert_int_equal(request != NULL, as_request && status == OFG_OK);
  return request ? ofg_request_wait(request) : status;
}

void specimen_to_device(specimen *s) {
  if (s->gp) {
    move_inputs_to_device(s->gp->parameters, s->gp->call.parameter_count);
    move_to_device(&s->gp->call.noise_variance.value, &s->gp->call.log_densities);
  } else if (s->ode) {
    move_inputs_to_device(&s->ode->call.y0, 1);
    move_inputs_to_device(s->ode->parameters, s->ode->call.parameter_count);
    move_to_device(&s->ode->call.y, &s->ode->call.failure_time);
  } else if (s->term) {
    move_inputs_to_device(s->term->inputs, s->term->call.parameter_count);
    move_to_device(&s->term->call.value, &s->term->call.status);
  } else {
    move_to_device(&s->glm.alpha.value, &s->glm.status);
  }
}

void assert_specimen_right(const specimen *s) {
  for (int i = 0; i < GP_OUTPUT_COUNT; i++) {
    assert_all_close(s->outputs[i], s->expected[i], s->tolerance);
    for (int64_t e = 0; e < s->outputs[i].count; e++) s->outputs[i].at[e] = NAN;
  }
}
