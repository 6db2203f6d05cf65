/* Contexts: settings, counters, the choice of back end, and the report on the machine. */
#include <limits.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../support/gp.h"

static const struct {
  const char *key, *variable, *value;
} BAD_SETTINGS[] = {
    {"backend", "OFFGRAD_BACKEND", "opencl"},  {"backend", "OFFGRAD_BACKEND", "cuda:first"},
    {"backend", "OFFGRAD_BACKEND", "cuda:-1"}, {"threads", "OFFGRAD_THREADS", "-3"},
    {"threads", "OFFGRAD_THREADS", "2cores"},  {"verify", "OFFGRAD_VERIFY", "maybe"},
};

static ofg_status create_gp(ofg_context *context, ofg_plan **plan) {
  gp_problem problem = new_gp_problem(3, 2);
  ofg_gp_spec spec = gp_spec(context, &problem);
  return ofg_gp_create(context, &spec, plan);
}

static void the_version_matches_the_header_and_each_status_has_a_text(UNUSED_STATE) {
  assert_string_equal(ofg_version(), OFG_VERSION);
  for (ofg_status status = -1; status <= OFG_ERROR_NOT_FASTER + 1; status++) {
    bool is_code = (status >= OFG_OK && status <= OFG_REJECT_EVENTS) ||
                   (status >= OFG_FIRST_FATAL && status <= OFG_ERROR_NOT_FASTER);
    assert_int_equal(strcmp(ofg_status_text(status), "unknown status") != 0, is_code);
  }
  assert_string_equal(ofg_status_text(OFG_ERROR_MEMORY), "out of memory");
}

static void bad_settings_are_named_and_change_nothing(UNUSED_STATE) {
  ofg_context *context = new_context();
  assert_fails(ofg_context_set(context, "colour", "red"), OFG_ERROR_ARGUMENT, "colour");
  for (int k = 0; k < COUNT(BAD_SETTINGS); k++)
    assert_fails(ofg_context_set(context, BAD_SETTINGS[k].key, BAD_SETTINGS[k].value),
                 OFG_ERROR_ARGUMENT, BAD_SETTINGS[k].key, BAD_SETTINGS[k].value);
  gp_problem problem = new_gp_problem(3, 2);
  assert_gp_right(new_gp_plan(context, gp_spec(context, &problem)), &problem);
}

static void bad_settings_in_the_environment_are_named(UNUSED_STATE) {
  for (int k = 0; k < COUNT(BAD_SETTINGS); k++) {
    ofg_context *context = NULL;
    set_environment(BAD_SETTINGS[k].variable, BAD_SETTINGS[k].value);
    assert_fails(ofg_context_create(&context), OFG_ERROR_ARGUMENT, BAD_SETTINGS[k].variable,
                 BAD_SETTINGS[k].value);
    assert_null(context);
    set_environment(BAD_SETTINGS[k].variable, NULL);
  }
}

static void the_environment_gives_defaults_that_a_setting_overrides(UNUSED_STATE) {
  set_environment("OFFGRAD_BACKEND", "cuda:63");
  ofg_context *context = NULL;
  assert_ok(ofg_context_create(&context));
  ofg_plan *plan = NULL;
  assert_int_equal(create_gp(context, &plan), OFG_ERROR_BACKEND);
  assert_ok(ofg_context_set(context, "backend", backend_name()));
  assert_ok(create_gp(context, &plan));
  keep_plan(plan);
  ofg_context_destroy(context);
}

static void a_plan_keeps_the_settings_it_was_made_with(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_gp_problem(3, 2);
  ofg_plan *plan = new_gp_plan(context, gp_spec(context, &problem));
  assert_ok(ofg_context_set(context, "backend", on_gpu() ? "cpu" : "cuda:63"));
  assert_gp_right(plan, &problem);
  assert_on_backend(plan);
}

static void cuda_never_falls_back(UNUSED_STATE) {
  ofg_context *context = new_context();
  ofg_plan *plan = NULL;
  assert_ok(ofg_context_set(context, "backend", "cuda:63"));
  assert_int_equal(create_gp(context, &plan), OFG_ERROR_BACKEND);
  assert_null(plan);

  assert_ok(ofg_context_set(context, "backend", "cuda"));
  ofg_status status = create_gp(context, &plan);
  if (status == OFG_OK)
    assert_memory_equal(ofg_plan_backend(plan), "cuda:", strlen("cuda:"));
  else
    assert_int_equal(status, OFG_ERROR_BACKEND);
  ofg_plan_destroy(plan);
}

static void auto_always_finds_the_same_working_back_end(UNUSED_STATE) {
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "backend", "auto"));
  gp_problem problem = new_gp_problem(3, 2);
  ofg_plan *first = NULL, *second = NULL;
  assert_ok(create_gp(context, &first));
  assert_ok(create_gp(context, &second));
  assert_string_equal(ofg_plan_backend(first), ofg_plan_backend(second));
  assert_gp_right(first, &problem);
  ofg_plan_destroy(first);
  ofg_plan_destroy(second);
}

static void counters_start_at_zero_and_belong_to_one_context(UNUSED_STATE) {
  static const char *const names[] = {"evaluations",       "allocations",         "data_hits",
                                      "data_bytes_copied", "data_bytes_uploaded", "bytes_to_device",
                                      "bytes_from_device", "compilations",        "code_cache_hits",
                                      "host_bytes",        "device_bytes"};
  ofg_context *idle = new_context(), *busy = new_context();
  gp_problem problem = new_gp_problem(10, 2);
  ofg_plan *plan = new_gp_plan(busy, gp_spec(busy, &problem));
  for (int k = 0; k < 3; k++) gp_evaluate(plan, &problem, GP_GRADIENT);

  for (int k = 0; k < COUNT(names); k++) assert_int_equal(counter(idle, names[k]), 0);
  assert_int_equal(counter(busy, "evaluations"), 3);
  assert_int_equal(counter(busy, "data_bytes_copied"), 20 * sizeof(double));
  assert_true(counter(busy, "allocations") > 0);
  assert_true(counter(busy, "host_bytes") > 0);
  assert_int_equal(counter(busy, "device_bytes") > 0, on_gpu());
  assert_int_equal(counter(busy, "data_bytes_uploaded") > 0, on_gpu());
  assert_int_equal(counter(busy, "bytes_to_device") > 0, on_gpu());
  assert_int_equal(counter(busy, "bytes_from_device") > 0, on_gpu());

  int64_t value;
  assert_fails(ofg_context_counter(idle, "flops", &value), OFG_ERROR_ARGUMENT, "flops");
}

enum { REPORT_BYTES = 8192 };

static void the_report_covers_every_back_end(UNUSED_STATE) {
  ofg_context *context = new_context();
  char *report = new_guarded(REPORT_BYTES);
  assert_ok(ofg_context_describe(context, report, REPORT_BYTES));
  assert_mentions(report, "cpu");
  assert_mentions(report, "cuda");

  report = new_guarded(REPORT_BYTES);
  assert_ok(ofg_context_set(context, "backend", "cuda:63"));
  assert_int_equal(ofg_context_describe(context, report, REPORT_BYTES), OFG_ERROR_BACKEND);
  assert_mentions(report, "cpu");
}

static void the_report_is_cut_to_fit(UNUSED_STATE) {
  char *report = new_guarded(16);
  assert_ok(ofg_context_describe(new_context(), report, 16));
  assert_int_equal(strnlen(report, 16), 15);
}

/* The command holds the library's code, and must not take itself for the library. The copy has no
 * module, so its report says where it looked. */
static void the_command_looks_in_lib_whatever_its_folder_is_called(UNUSED_STATE) {
  static const char script[] =
      "[ -e \"${1%/*}/../../bin/offgrad\" ] || exit 77; "
      "mkdir -p \"$2/liboffgrad/bin\" && cp \"${1%/*}/../../bin/offgrad\" \"$2/liboffgrad/bin\" && "
      "\"$2/liboffgrad/bin/offgrad\" info | grep -qF /liboffgrad/bin/../lib/offgrad/cuda.so";
  char self[PATH_MAX] = "";
  assert_true(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
  const char *arguments[] = {"sh", "-c", script, "sh", self, new_directory(), NULL};
  pid_t child = 0;
  int status = -1;
  assert_int_equal(posix_spawn(&child, "/bin/sh", NULL, NULL, (char *const *)arguments, environ),
                   0);
  assert_int_equal(waitpid(child, &status, 0), child);
  if (WIFEXITED(status) && WEXITSTATUS(status) == 77) skip(); /* a build of the library alone */
  assert_int_equal(status, 0);
}

static void null_arguments_are_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  int64_t value;
  char report[16];
  assert_fails(ofg_context_create(NULL), OFG_ERROR_ARGUMENT, "NULL");
  assert_fails(ofg_context_set(NULL, "threads", "1"), OFG_ERROR_ARGUMENT, "context");
  assert_fails(ofg_context_set(context, NULL, "1"), OFG_ERROR_ARGUMENT, "key");
  assert_fails(ofg_context_set(context, "threads", NULL), OFG_ERROR_ARGUMENT, "value");
  assert_fails(ofg_context_counter(NULL, "evaluations", &value), OFG_ERROR_ARGUMENT, "context");
  assert_fails(ofg_context_counter(context, NULL, &value), OFG_ERROR_ARGUMENT, "name");
  assert_fails(ofg_context_counter(context, "evaluations", NULL), OFG_ERROR_ARGUMENT, "value");
  assert_fails(ofg_context_describe(NULL, report, sizeof report), OFG_ERROR_ARGUMENT, "context");
  assert_fails(ofg_context_describe(context, NULL, sizeof report), OFG_ERROR_ARGUMENT, "report");
  ofg_context_destroy(NULL);
  ofg_data_release(NULL);
  ofg_plan_destroy(NULL);
}

static void a_struct_from_a_later_version_works_unless_it_sets_a_new_field(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_gp_problem(3, 2);
  ofg_plan *plan = new_gp_plan(context, gp_spec(context, &problem));
  gp_evaluation *evaluation = new_gp_evaluation(&problem, GP_GRADIENT);
  struct {
    ofg_gp_call call;
    int64_t new_field;
  } later = {evaluation->call, 1};
  later.call.struct_size = sizeof later;
  assert_fails(ofg_gp_marginal(plan, &later.call), OFG_ERROR_ARGUMENT, "struct_size");
  later.new_field = 0;
  assert_ok(ofg_gp_marginal(plan, &later.call));
  assert_gp_close(evaluation->result, gp_reference(&problem, GP_GRADIENT), 1e-12);
}

static void a_wrong_struct_size_is_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  gp_problem problem = new_gp_problem(3, 2);
  ofg_gp_spec spec = gp_spec(context, &problem);
  ofg_plan *plan = new_gp_plan(context, spec);
  assert_fails(ofg_gp_marginal(plan, &(ofg_gp_call){0}), OFG_ERROR_ARGUMENT, "struct_size", "0");
  ofg_gp_call never_zeroed;
  memset(&never_zeroed, 0x11, sizeof never_zeroed);
  assert_fails(ofg_gp_marginal(plan, &never_zeroed), OFG_ERROR_ARGUMENT, "struct_size");
  spec.struct_size = offsetof(ofg_gp_spec, counts); /* no release was that short */
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_ARGUMENT, "sizeof(ofg_gp_spec)");
  spec.struct_size = -8;
  assert_fails(ofg_gp_create(context, &spec, &plan), OFG_ERROR_ARGUMENT, "struct_size", "-8");
  assert_fails(ofg_ode_create(context, &(ofg_ode_spec){0}, &plan), OFG_ERROR_ARGUMENT,
               "struct_size", "0");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(the_version_matches_the_header_and_each_status_has_a_text),
      TEST(bad_settings_are_named_and_change_nothing),
      TEST(bad_settings_in_the_environment_are_named),
      TEST(the_environment_gives_defaults_that_a_setting_overrides),
      TEST(a_plan_keeps_the_settings_it_was_made_with),
      TEST(cuda_never_falls_back),
      TEST(auto_always_finds_the_same_working_back_end),
      TEST(counters_start_at_zero_and_belong_to_one_context),
      TEST(the_report_covers_every_back_end),
      TEST(the_report_is_cut_to_fit),
      TEST(the_command_looks_in_lib_whatever_its_folder_is_called),
      TEST(null_arguments_are_refused),
      TEST(a_struct_from_a_later_version_works_unless_it_sets_a_new_field),
      TEST(a_wrong_struct_size_is_refused),
  };
  return cmocka_run_group_tests_name("context", tests, NULL, NULL);
}
