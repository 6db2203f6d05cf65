/* Writes the source of each kernel that a GPU would compile for the specimens, to the directory
 * that its argument names. The linker hands it the library's compilations and launches, so nothing
 * is run but the emulator's probe. */
#include <stdio.h>
#include <string.h>

#include "../faults/specimen.h"
#include "../support/ode_large.h"
#include "base/embedded.h"
#include "runtime/code.h"
#include "runtime/workspace.h"

static const char *directory;
static char no_kernel;

/* The assembler's names are those that the linker's --wrap gives. */
__typeof__(code_kernel) real_code_kernel __asm__("__real_code_kernel");
__typeof__(code_kernel) collect __asm__("__wrap_code_kernel");
__typeof__(code_plain_kernel) collect_plain __asm__("__wrap_code_plain_kernel");
__typeof__(channel_launch) real_launch __asm__("__real_channel_launch");
__typeof__(channel_launch) launch_probe __asm__("__wrap_channel_launch");

ofg_status collect(device *on, const settings *chosen, const char *root, const char *model,
                   const char *name, backend_kernel **kernel) {
  text source = {0};
  char path[4096];
  embedded_expand(model, root, &source);
  snprintf(path, sizeof path, "%s/%s-%08x.cu", directory, strrchr(root, '/') + 1,
           (unsigned)hash_bytes((digest){0}, source.bytes, source.length).low);
  FILE *file = fopen(path, "w");
  assert_non_null(file);
  fputs(text_string(&source), file);
  assert_int_equal(fclose(file), 0);
  text_free(&source);
  /* The host would ask for this one only after it had read a result. It takes the same model. */
  if (strcmp(name, "vecchia_gather") == 0)
    collect(on, chosen, "gp/kernels/vecchia_joint.h", model, "vecchia_downdate", kernel);
  *kernel = (backend_kernel *)&no_kernel;
  return strcmp(name, "probe") ? OFG_OK : real_code_kernel(on, chosen, root, model, name, kernel);
}

ofg_status collect_plain(device *on, const settings *chosen, const char *root, const char *name,
                         backend_kernel *_Atomic *slot, backend_kernel **kernel) {
  (void)slot;
  return collect(on, chosen, root, "", name, kernel);
}

ofg_status launch_probe(channel *on, backend_kernel *kernel, const void *job, launch_shape shape) {
  return kernel == (backend_kernel *)&no_kernel ? OFG_OK : real_launch(on, kernel, job, shape);
}

/* With device arrays the host reads no result, so it enqueues every kernel of a call. */
static void enqueue(specimen *s, ofg_context *context) {
  specimen_to_device(s);
  assert_ok(specimen_run(s, new_specimen_plan(s, context), false));
}

static void the_specimens(UNUSED_STATE) {
#define SPECIMEN_MAKER(name) new_##name##_specimen,
  specimen_maker *const makers[] = {SPECIMEN_LIST(SPECIMEN_MAKER)};
  ofg_context *context = new_context();
  for (int i = 0; i < COUNT(makers); i++) {
    specimen *s = makers[i](context);
    /* These take only host arrays. They compile, and then reject the totals that they read. */
    if (makers[i] == new_ode_large_stiff_specimen || makers[i] == new_ode_large_adjoint_specimen)
      assert_false(ofg_is_fatal(specimen_run(s, new_specimen_plan(s, context), false)));
    else if (!s->term && !s->laplace)
      enqueue(s, context);
  }
}

/* It compiles, and then grows its tape by what its kernels, which have not run, seem to ask. */
static void the_term(UNUSED_STATE) {
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "memory_budget", "50000000"));
  specimen *s = new_term_specimen(context);
  const ofg_status status = specimen_run(s, new_specimen_plan(s, context), false);
  assert_true(status == OFG_ERROR_MEMORY || !ofg_is_fatal(status));
}

static ofg_status refuse(void *user, const double *f, double *value, double *first, double *second,
                         double *third) {
  (void)user, (void)f, (void)value, (void)first, (void)second, (void)third;
  return OFG_REJECT_DOMAIN;
}

/* Its kernels have one source, which it compiles before it asks for the likelihood. */
static void the_laplace_approximation(UNUSED_STATE) {
  ofg_context *context = new_context();
  const laplace_problem problem = new_laplace_problem(OFG_GLM_POISSON_LOG, 10, -1);
  ofg_laplace_spec spec = laplace_spec(context, &problem);
  spec.family = 0;
  const ofg_input theta = {ofg_vector(problem.gp.theta.at, 2)};
  const ofg_laplace_call call = {sizeof call, &theta, 1, .callback = refuse};
  assert_int_equal(ofg_laplace_marginal(new_laplace_plan(context, spec), &call), OFG_REJECT_DOMAIN);
}

static void algebraic_equations_and_a_table_in_single_precision(UNUSED_STATE) {
  ofg_context *context = new_context();
  specimen *s = new_ode_ensemble_specimen(context);
  s->ode_spec.source.text = "#include offgrad_tables.stan\n"
                            "vector rhs(real t, vector y, vector p, vector table) {\n"
                            "  return p * offgrad_linear(t, table, table) - y;\n"
                            "}\n" NORMAL_OBSERVATIONS;
  add_reals(context, &s->ode_spec.rhs, (reals){(double[]){0, 1, 2}, 3});
  s->ode_spec.mass = put(context, ofg_vector((double[]){1, 0}, 2));
  s->ode_spec.method = OFG_ODE_AUTO;
  s->ode_spec.precision = OFG_FLOAT32;
  s->ode_spec.rtol = 1e-5;
  enqueue(s, context);
}

/* 96 KB is what a card of compute capability 7.0 has. */
static void the_other_shapes_of_tiles(UNUSED_STATE) {
  static const char *const shared_bytes[] = {"49152", "98304", "166912", "232448"};
  gp_problem problem = new_gp_batch((int32_t[]){50, 100, 4100}, 3);
  for (int i = 0; i < COUNT(shared_bytes); i++) {
    ofg_context *context = new_context();
    assert_ok(ofg_context_set(context, "shared_memory", shared_bytes[i]));
    specimen s = {gp_spec(context, &problem), .gp = new_gp_evaluation(&problem, GP_VALUE)};
    enqueue(&s, context);
  }
}

static void a_prediction_by_the_state_space_method(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_gp_problem(40, 1);
  set_gp_new_points(&problem, 3);
  specimen s = {gp_spec(context, &problem), .gp = new_gp_evaluation(&problem, GP_JOINT)};
  s.gp_spec.kernel.name = "exponential";
  s.gp_spec.method = OFG_GP_STATE_SPACE;
  enqueue(&s, context);
}

int main(int count, char **arguments) {
  directory = count > 1 ? arguments[1] : ".";
  const struct CMUnitTest tests[] = {
      TEST(the_specimens),
      TEST(the_term),
      TEST(the_laplace_approximation),
      TEST(algebraic_equations_and_a_table_in_single_precision),
      TEST(the_other_shapes_of_tiles),
      TEST(a_prediction_by_the_state_space_method),
  };
  return cmocka_run_group_tests_name("collect", tests, NULL, NULL);
}
