/* Dosing records that are refused, and doses that reject their member. */
#include <math.h>

#include "../../support/ode_doses.h"

static const double TIMES[] = {0.5, 2, 4};

typedef struct study {
  dosing_record rows[6];
} study;

/* The row that tests spoil, and how messages name it. */
enum { SPOILED = 4 };
#define THAT_ROW "member 2", "dosing record 3"

static const study RIGHT = {{{0, 0.1, 1, 5, 1},
                             {0, 1.1, 1, 5, 2},
                             {1, 0.25, 1, 5, 1},
                             {1, 0.75, 1, 5, 2, .rate = 4},
                             {1, 1.5, 1, 5, 1},
                             {2, 0.1, 1, 5, 2}}};

static ofg_status create_with(dosing_record row, const char *model) {
  study spoiled = RIGHT;
  row.member = 1;
  spoiled.rows[SPOILED] = row;
  ofg_context *context = new_context();
  ensemble problem = new_dosed_ensemble(REGIMEN(spoiled.rows), TIMES, COUNT(TIMES));
  ofg_ode_spec spec = dosed_spec(context, &problem);
  spec.doses.model.name = model;
  if (!model) spec.doses.model = (ofg_function){0};
  return ode_create_status(context, spec);
}

#define CREATE(...) create_with((dosing_record){1, __VA_ARGS__}, "dose")
#define assert_refused(call, ...) assert_fails(call, OFG_ERROR_ARGUMENT, THAT_ROW, __VA_ARGS__)

static void wrong_times_are_refused(UNUSED_STATE) {
  assert_ok(CREATE(0.75, 1, 5, 1));
  assert_refused(CREATE(0.625, 1, 5, 1), "0.625");
  assert_refused(CREATE(NAN, 1, 5, 1), "nan");
  assert_refused(CREATE(INFINITY, 1, 5, 1), "inf");

  ofg_context *context = new_context();
  ensemble problem = new_dosed_ensemble(REGIMEN(RIGHT.rows), TIMES, COUNT(TIMES));
  problem.t0.at[1] = 0.375;
  assert_fails(ode_create_status(context, dosed_spec(context, &problem)), OFG_ERROR_ARGUMENT,
               "member 2", "dosing record 1", "t0", "0.25");
}

static void a_compartment_that_does_not_exist_is_refused(UNUSED_STATE) {
  assert_refused(CREATE(1.5, 1, 5, 7), "cmt", "7");
  assert_refused(CREATE(1.5, 1, 5, 3), "cmt");
  assert_refused(CREATE(1.5, 1, 5, 0), "cmt", "0");
  assert_refused(CREATE(1.5, 4, 5, -1), "cmt", "-1");
  assert_refused(CREATE(1.5, 2, 0, -3), "cmt", "-3");
}

static void wrong_amounts_and_rates_are_refused(UNUSED_STATE) {
  assert_refused(CREATE(1.5, 1, -5, 1), "amt", "-5");
  assert_refused(CREATE(1.5, 1, NAN, 1), "amt", "nan");
  assert_refused(CREATE(1.5, 1, INFINITY, 1), "amt", "inf");
  assert_refused(CREATE(1.5, 1, 5, 1, .rate = -1), "rate", "-1", "fourth");
  assert_refused(CREATE(1.5, 1, 5, 1, .rate = -2.5), "rate", "-2.5");
  assert_refused(CREATE(1.5, 1, 5, 1, .rate = NAN), "rate", "nan");
  assert_refused(CREATE(1.5, 1, 5, 1, .rate = INFINITY), "rate", "inf");
}

static void a_modelled_duration_needs_a_model_of_it(UNUSED_STATE) {
  const dosing_record row = {1, 1.5, 1, 5, 1, .rate = -2};
  assert_ok(create_with(row, "dose"));
  assert_refused(create_with(row, "lagged"), "duration");
  assert_refused(create_with(row, NULL), "duration");
}

static void wrong_codes_and_repeats_are_refused(UNUSED_STATE) {
  assert_refused(CREATE(1.5, 101, 5, 1), "evid", "101");
  assert_refused(CREATE(1.5, -1, 5, 1), "evid", "-1");
  assert_refused(CREATE(1.5, 1, 5, 1, .ii = 1, .addl = -4), "addl", "-4");
  assert_refused(CREATE(1.5, 1, 5, 1, .ii = 0, .addl = 4), "ii");
  assert_refused(CREATE(1.5, 1, 5, 1, .ii = -0.5, .addl = 4), "ii", "-0.5");
  assert_refused(CREATE(1.5, 1, 5, 1, .ii = NAN, .addl = 4), "ii", "nan");
  /* It cannot come before a record that the row above it follows. */
  assert_refused(CREATE(0.75, 1, 5, 1, .before_records = 1), "before_records");
}

static void steady_states_that_make_no_sense_are_refused(UNUSED_STATE) {
  assert_fails(CREATE(1.5, 1, 5, 1, .ii = 12, .ss = 3), OFG_ERROR_UNSUPPORTED, THAT_ROW, "ss is 3");
  assert_refused(CREATE(1.5, 1, 5, 1, .ii = 12, .ss = -1), "ss is -1");
  assert_refused(CREATE(1.5, 1, 5, 1, .ss = 1), "ii must be positive");
  assert_refused(CREATE(1.5, 1, 0, 1, .rate = 2, .ii = 12, .ss = 1), "constant infusion");
}

static void columns_that_do_not_add_up_are_refused(UNUSED_STATE) {
  ofg_context *context = new_context();
  ensemble problem = new_dosed_ensemble(REGIMEN(RIGHT.rows), TIMES, COUNT(TIMES));
  const ofg_ode_spec right = dosed_spec(context, &problem);
  ofg_ode_spec spec = right;
  spec.doses.counts = put(context, ofg_int_items((int32_t[]){2, 3, 4}, 1, 3));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_SHAPE, "counts", "9", "6");
  spec.doses.counts = put(context, ofg_int_items((int32_t[]){2, -3, 7}, 1, 3));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "doses' counts", "member 2",
               "-3");
  spec.doses.counts = put(context, ofg_int_items((int32_t[]){2, 4}, 1, 2));
  assert_fails(ode_create_status(context, spec), OFG_ERROR_SHAPE, "counts", "2", "3");

  ofg_data *five_reals = put(context, ofg_items(new_spread(5, 1, 2, 2).at, 1, 5));
  spec = right;
  spec.doses.amt = five_reals;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_SHAPE, "amt", "5", "6");
  spec.doses.amt = NULL;
  assert_fails(ode_create_status(context, spec), OFG_ERROR_ARGUMENT, "amt");
  spec = right;
  spec.doses.cmt = put(context, ofg_vector((double[]){1, 2, 1, 2, 1.25, 2}, 6));
  assert_refused(ode_create_status(context, spec), "cmt", "1.25");
  spec = right;
  spec.doses.model.argument_count = 1;
  add_argument(&spec.doses.model, (ofg_argument){five_reals, OFG_PER_DOSE});
  assert_fails(ode_create_status(context, spec), OFG_ERROR_SHAPE, "delay", "5", "6");
}

static void a_wrong_lag_or_duration_rejects_its_member(UNUSED_STATE) {
  study lagged = RIGHT;
  lagged.rows[SPOILED] = (dosing_record){1, 1.5, 1, 5, 1, .rate = -2, .delay = 1};
  ofg_context *context = new_context();
  ensemble problem = new_dosed_ensemble(REGIMEN(lagged.rows), TIMES, COUNT(TIMES));
  ofg_plan *plan = new_ode_plan(context, dosed_spec(context, &problem));
  const struct {
    int element;
    double value;
    const char *name;
  } faults[] = {{LAG, -0.125, "lag"}, {DURATION, -1, "duration"}};
  for (ode_form form = 0; form < FORM_COUNT; form++)
    for (int k = 0; k < COUNT(faults); k++) {
      double *element = &problem.theta.at[DOSED_THETA + faults[k].element];
      *element = faults[k].value;
      ode_evaluation *evaluation = new_ode_evaluation(&problem, form);
      assert_fails(ode_run(plan, evaluation), OFG_REJECT_DOMAIN, THAT_ROW, faults[k].name);
      assert_only_this_member_failed(&problem, evaluation, 1, OFG_REJECT_DOMAIN);
      *element = 0.3;
    }
  assert_every_form_right(plan, &problem, SOLUTION_ERROR);
}

static void limits_bound_endless_repeats(UNUSED_STATE) {
  assert_fails(CREATE(1.5, 1, 5, 1, .ii = 1e-9, .addl = 2000000000), OFG_ERROR_LIMIT, THAT_ROW);

  study endless = RIGHT;
  endless.rows[SPOILED] = (dosing_record){1, 1.5, 1, 1e-3, 1, .ii = 1e-5, .addl = 100000};
  ofg_context *context = new_context();
  ensemble problem = new_dosed_ensemble(REGIMEN(endless.rows), TIMES, COUNT(TIMES));
  ofg_ode_spec spec = dosed_spec(context, &problem);
  spec.max_steps = 2000;
  ode_evaluation *evaluation = new_ode_evaluation(&problem, LOG_LIKELIHOOD);
  assert_fails(ode_run(new_ode_plan(context, spec), evaluation), OFG_REJECT_TOO_MANY_STEPS,
               "member 2");
  endless.rows[SPOILED].addl = 0;
  assert_only_this_member_failed(&problem, evaluation, 1, OFG_REJECT_TOO_MANY_STEPS);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(wrong_times_are_refused),
      TEST(a_compartment_that_does_not_exist_is_refused),
      TEST(wrong_amounts_and_rates_are_refused),
      TEST(a_modelled_duration_needs_a_model_of_it),
      TEST(wrong_codes_and_repeats_are_refused),
      TEST(steady_states_that_make_no_sense_are_refused),
      TEST(columns_that_do_not_add_up_are_refused),
      TEST(a_wrong_lag_or_duration_rejects_its_member),
      TEST(limits_bound_endless_repeats),
  };
  return cmocka_run_group_tests_name("ode dose errors", tests, NULL, NULL);
}
