/* Forked children, as made by Python's multiprocessing and R's mclapply. The first test must run
 * before anything in this process starts CUDA. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support_gp.h"
#include "support_ode.h"

enum { EXIT_NO_GPU = 77, DEADLOCK_SECONDS = 120 };

/* Large enough for the CPU back end to use its threads. */
typedef struct models {
  ofg_context *context;
  gp_problem gp;
  ensemble ode;
  ofg_plan *gp_plan;
  ofg_plan *ode_plan;
} models;

static models new_models(ofg_context *context) {
  assert_ok(ofg_context_set(context, "threads", "2"));
  models m = {context, new_gp_problem(200, 2), new_ragged_ensemble(ORAL, 500, 3), NULL, NULL};
  m.gp_plan = new_gp_plan(context, gp_spec(context, &m.gp));
  m.ode_plan = new_ode_plan(context, ode_spec(context, &m.ode));
  return m;
}

static void assert_models_right(const models *m) {
  assert_gp_right(m->gp_plan, &m->gp);
  assert_ode_right(m->ode_plan, &m->ode, LOG_LIKELIHOOD);
}

static void in_child(void (*body)(const void *), const void *argument) {
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    /* Otherwise a failed assertion would go on to the next test, in both processes. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    alarm(DEADLOCK_SECONDS);
    body(argument);
    _exit(tear_down(NULL) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  int status = 0;
  assert_true(child > 0);
  assert_int_equal(waitpid(child, &status, 0), child);
  if (WIFSIGNALED(status)) fail_msg("the child died of signal %d", WTERMSIG(status));
  if (WEXITSTATUS(status) == EXIT_NO_GPU) skip_without_gpu();
  assert_int_equal(WEXITSTATUS(status), EXIT_SUCCESS);
}

static void start_in_inherited_context(const void *context) {
  if (!backend_works()) _exit(EXIT_NO_GPU);
  models m = new_models((ofg_context *)context);
  assert_models_right(&m);
}

static void a_child_forked_before_the_first_plan_works(UNUSED_STATE) {
  ofg_context *context = NULL;
  assert_ok(ofg_context_create(&context));
  assert_ok(ofg_context_set(context, "backend", backend_name()));
  put(context, ofg_vector((double[]){1, 2}, 2));
  in_child(start_in_inherited_context, context);
  ofg_context_destroy(context);
}

static void use_inherited_cpu_plans(const void *inherited) {
  assert_models_right(inherited);
  models fresh = new_models(new_context());
  assert_models_right(&fresh);
}

static void use_inherited_cuda_plans(const void *inherited) {
  const models *m = inherited;
  gp_evaluation *evaluation = new_gp_evaluation(&m->gp, GP_GRADIENT);
  assert_fails(ofg_gp_marginal(m->gp_plan, &evaluation->call), OFG_ERROR_FORK, "spawn");
  assert_fails(ode_run(m->ode_plan, new_ode_evaluation(&m->ode, LOG_LIKELIHOOD)), OFG_ERROR_FORK,
               "spawn");
  ofg_context *context = new_context();
  ofg_gp_spec spec = gp_spec(context, &m->gp);
  ofg_plan *plan = NULL;
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_FORK, "spawn");

  assert_ok(ofg_context_set(context, "backend", "cpu"));
  assert_ok(ofg_gp_create(context, &spec, &plan));
  assert_gp_right(plan, &m->gp);
  ofg_plan_destroy(plan);
}

static void a_child_forked_after_evaluations_has_the_cpu_but_not_cuda(UNUSED_STATE) {
  models m = new_models(new_context());
  assert_models_right(&m);
  in_child(on_gpu() ? use_inherited_cuda_plans : use_inherited_cpu_plans, &m);
  assert_models_right(&m);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_child_forked_before_the_first_plan_works),
      TEST(a_child_forked_after_evaluations_has_the_cpu_but_not_cuda),
  };
  return cmocka_run_group_tests_name("fork", tests, NULL, NULL);
}
