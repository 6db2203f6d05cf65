/* What a host or a library that is built on offgrad relies on: a source's text, memory that it has
 * the context count, and its own numbers in messages. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "../../support/support.h"

static const char KERNEL[] = "#include scale.stan\nreal k(real a, real b) { return scale(); }";

static void write_scale(const char *folder, const char *body) {
  char path[4096];
  snprintf(path, sizeof path, "%s/scale.stan", folder);
  FILE *file = fopen(path, "w");
  assert_non_null(file);
  fprintf(file, "real scale() {\n  return %s;\n}", body);
  assert_int_equal(fclose(file), 0);
}

static ofg_status create_gp(ofg_context *context, ofg_source source, ofg_plan **plan) {
  ofg_gp_spec spec = {sizeof spec, source, .x = put(context, ofg_vector(&(double){0}, 1))};
  ofg_status status = ofg_gp_create(context, &spec, plan);
  if (status == OFG_OK) keep_plan(*plan);
  return status;
}

static void assert_variance(ofg_plan *plan, double variance) {
  double y = 0, value = 0;
  ofg_gp_call call = {sizeof call, .y = {ofg_vector(&y, 1)}, .value = ofg_vector(&value, 1)};
  assert_ok(ofg_gp_marginal(plan, &call));
  assert_close(value, -log(2 * M_PI * variance) / 2, 1e-12);
}

static void free_source(void *text) { ofg_source_free(text); }

static void plans_and_expanded_sources_keep_their_includes(UNUSED_STATE) {
  ofg_context *context = new_context();
  const char *folders[] = {new_directory(), NULL};
  ofg_source source = {KERNEL, NULL, folders};
  char *good = NULL, *bad = NULL;
  ofg_plan *early = NULL, *late = NULL;
  assert_fails(ofg_source_expand(&source, &good), OFG_ERROR_MODEL, "scale.stan");
  assert_fails(ofg_source_expand(NULL, &good), OFG_ERROR_ARGUMENT, "NULL");
  write_scale(folders[0], "2");
  assert_ok(create_gp(context, source, &early));
  assert_ok(ofg_source_expand(&source, &good));
  hold(good, free_source);
  write_scale(folders[0], "unknown");
  assert_ok(ofg_source_expand(&source, &bad));
  hold(bad, free_source);
  assert_variance(early, 2);
  assert_ok(create_gp(context, (ofg_source){good}, &late));
  assert_variance(late, 2);
  assert_fails(create_gp(context, (ofg_source){bad}, &late), OFG_ERROR_MODEL, "scale.stan:2:10");
}

/* Edits the file after it has been read, which must not reach the plan. */
static ofg_status refuse_three(void *folder, const ofg_source *source, const char *expanded) {
  assert_string_equal(source->text, KERNEL);
  write_scale(folder, "3");
  return strstr(expanded, "return 3") ? ofg_fail(OFG_ERROR_MODEL, "edited") : OFG_OK;
}

static void a_watcher_sees_the_plans_own_text_and_may_refuse_it(UNUSED_STATE) {
  ofg_context *context = new_context();
  const char *folders[] = {new_directory(), NULL};
  ofg_source source = {KERNEL, NULL, folders};
  ofg_plan *plan = NULL;
  write_scale(folders[0], "2");
  assert_ok(ofg_context_watch_includes(context, refuse_three, (void *)folders[0]));
  assert_ok(create_gp(context, source, &plan));
  assert_variance(plan, 2);
  assert_fails(create_gp(context, source, &plan), OFG_ERROR_MODEL, "edited");
  assert_ok(ofg_context_watch_includes(context, NULL, NULL));
  assert_ok(create_gp(context, source, &plan));
}

static void charged_memory_counts_against_the_budget(UNUSED_STATE) {
  ofg_context *context = new_context();
  assert_ok(ofg_context_set(context, "memory_budget", "1000"));
  assert_ok(ofg_context_charge(context, 600, "tables"));
  assert_fails(ofg_context_charge(context, 600, "tables"), OFG_ERROR_MEMORY, "tables", "1000");
  assert_fails(ofg_context_charge(context, -1, "tables"), OFG_ERROR_ARGUMENT, "-1");
  ofg_context_refund(context, 600);
  assert_int_equal(bytes_in_use(context), 0);
  assert_int_equal(counter(context, "peak_bytes"), 600);
}

static void messages_use_the_callers_numbers(UNUSED_STATE) {
  ofg_context *context = new_context();
  ofg_plan *plan = NULL;
  ofg_data *pair = put(context, ofg_items((const double[]){1, -1}, 1, 2));
  ofg_ode_spec ode = {sizeof ode, .states = 1, .members = 2, .ts = pair, .member_numbers = pair};
  assert_fails(ofg_ode_create(context, &ode, &plan), OFG_ERROR_ARGUMENT, "integers");
  ode.member_numbers = put(context, ofg_int_items((const int32_t[]){7}, 1, 1));
  assert_fails(ofg_ode_create(context, &ode, &plan), OFG_ERROR_SHAPE, "member_numbers");
  ode.member_numbers = put(context, ofg_int_items((const int32_t[]){7, 42}, 2, 1));
  assert_fails(ofg_ode_create(context, &ode, &plan), OFG_ERROR_ARGUMENT, "member 42");

  ofg_glm_spec glm = {sizeof glm, OFG_GLM_POISSON_LOG, pair, pair};
  assert_fails(ofg_glm_create_part(context, &glm, 40, &plan), OFG_ERROR_ARGUMENT, "row 42");
  assert_fails(ofg_glm_create_part(context, &glm, -1, &plan), OFG_ERROR_ARGUMENT, "rows_before");
  ofg_gp_spec gp = {sizeof gp, .kernel = {"matern52"}, .x = pair, .points_before = -1};
  assert_fails(ofg_gp_create(context, &gp, &plan), OFG_ERROR_ARGUMENT, "points_before");
}

static void free_signature(void *signature) { ofg_signature_free(signature); }

static void a_signature_gives_names_types_and_ranks(UNUSED_STATE) {
  const char *folders[] = {new_directory(), NULL};
  write_scale(folders[0], "2");
  const ofg_source source = {"void add_lp(real a) {}\n"
                             "real twice(real a) { return a; } real twice(int a) { return a; }\n"
                             "real pair(tuple(real, int) p) { return p.1; }\n"
                             "row_vector f(array[] matrix m, data real d, int n) { return [d]; }\n"
                             "#include scale.stan\n",
                             NULL, folders};
  ofg_signature *head = NULL;
  assert_ok(ofg_source_signature(&source, NULL, "term", 3, &head));
  hold(head, free_signature);
  assert_string_equal(head->result.name, "f");
  assert_int_equal(head->result.type, OFG_TYPE_ROW_VECTOR);
  assert_int_equal(head->formal_count, 3);
  assert_string_equal(head->formals[0].name, "m");
  assert_int_equal(head->formals[0].type, OFG_TYPE_MATRIX);
  assert_int_equal(head->formals[0].rank, 3);
  assert_true(!head->formals[0].is_data && head->formals[1].is_data && head->formals[2].is_data);
  assert_ok(ofg_source_signature(&source, "add_lp", "term", 0, &head));
  hold(head, free_signature);
  assert_int_equal(head->result.type, OFG_TYPE_REAL);
  assert_fails(ofg_source_signature(&source, "f", "guard", 4, &head), OFG_ERROR_MODEL,
               "the guard f needs at least 4");
  assert_fails(ofg_source_signature(&source, "twice", "term", 0, &head), OFG_ERROR_MODEL,
               "2 overloads");
  assert_fails(ofg_source_signature(&source, "pair", "term", 0, &head), OFG_ERROR_MODEL,
               "p is tuple(real, int)");
  assert_fails(ofg_source_signature(&source, "g", "term", 0, &head), OFG_ERROR_MODEL,
               "whose functions are: add_lp, twice");
  assert_null(head);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(plans_and_expanded_sources_keep_their_includes),
      TEST(a_watcher_sees_the_plans_own_text_and_may_refuse_it),
      TEST(a_signature_gives_names_types_and_ranks),
      TEST(charged_memory_counts_against_the_budget),
      TEST(messages_use_the_callers_numbers),
  };
  return cmocka_run_group_tests_name("embedding", tests, NULL, NULL);
}
