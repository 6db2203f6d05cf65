/* Each answer gets a member, whose weights pick that answer's state out of the last record. */
#include "ode_cases.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SOURCE_BYTES = 2048, MOST_NUMBERS = 16, MOST_CASES = 64 };

static const ode_case *first_case;
static case_coverage wanted_coverage;

static reals read_list(const char *list, int64_t ones) {
  reals read = new_reals(MOST_NUMBERS + ones);
  read.count = 0;
  for (char *end = NULL; *list; list = end) read.at[read.count++] = strtod(list, &end);
  for (int64_t i = 0; i < ones; i++) read.at[read.count++] = 1;
  return read;
}

static ofg_data *put_reals(ofg_context *context, reals values) {
  return put(context, ofg_items(values.at, 1, values.count));
}

static bool guard_has_theta(const ode_case *known) {
  return known->guard && strstr(known->guard, "p[");
}

static const char *write_source(const ode_case *known) {
  char *source = new_guarded(SOURCE_BYTES);
  bool is_body = strstr(known->rhs, "return");
  snprintf(
      source, SOURCE_BYTES,
      "vector rhs(real t, vector y, vector p) { %s%s%s }\n"
      "vector guard(real t, vector y%s) { return [%s]'; }\n"
      "vector event(int i, real t, vector y, vector p) { return before([%s]', y); }\n"
      "real weighed_lpdf(vector weights, vector y) { return dot_product(weights, y); }\n"
      "vector before(vector a, vector y) { return append_row(a, tail(y, rows(y) - rows(a))); }\n"
      "#include offgrad_tables.stan\n",
      is_body ? "" : "return before([", known->rhs, is_body ? "" : "]', rep_vector(0, rows(y)));",
      guard_has_theta(known) ? ", vector p" : "", known->guard ? known->guard : "0",
      known->event ? known->event : "0");
  return source;
}

typedef struct trial {
  const ode_case *known;
  int members;
  int64_t shown;
  reals y0;
  reals theta;
  reals times;
  reals weights;
} trial;

static trial new_trial(const ode_case *known) {
  trial made = {known, 1, .y0 = read_list(known->y0, known->idle_states),
                .theta = read_list(known->theta, 0), .times = read_list(known->times, 0)};
  made.shown = made.y0.count - known->idle_states;
  while (made.members < CASE_SIZE && known->answers[made.members].kind) made.members++;
  made.weights = new_reals(made.shown * made.times.count * made.members);
  memset(made.weights.at, 0, (size_t)made.weights.count * sizeof(double));
  for (int64_t m = 0; m < made.members && known->answers[m].kind; m++)
    made.weights.at[((m + 1) * made.times.count - 1) * made.shown + known->answers[m].state - 1] =
        1;
  return made;
}

static ofg_plan *new_case_plan(const trial *run, int64_t method) {
  const ode_case *known = run->known;
  ofg_context *context = new_context();
  const ofg_argument theta = {.dims = {run->theta.count}};
  const int32_t shown[CASE_SIZE] = {1, 2, 3, 4, 5, 6, 7, 8};
  ofg_array weights = ofg_items(run->weights.at, run->shown, run->times.count * run->members);
  ofg_ode_spec spec = {.struct_size = sizeof spec,
                       .source = {.text = write_source(known), .file_name = "model.stan"},
                       .rhs = {"rhs", &theta, 1},
                       .observation_model = {"weighed_lpdf"},
                       .observations = {put(context, weights), OFG_PER_RECORD},
                       .states = run->y0.count,
                       .members = run->members,
                       .ts = put(context, ofg_vector(run->times.at, run->times.count)),
                       .method = method,
                       .max_step = known->max_step,
                       .rtol = known->rtol,
                       .atol = known->atol,
                       .precision = known->is_single ? OFG_FLOAT32 : OFG_FLOAT64};
  if (known->idle_states) spec.outputs = put(context, ofg_int_items(shown, 1, run->shown));
  if (known->mass) spec.mass = put_reals(context, read_list(known->mass, known->idle_states));
  if (known->accumulator)
    spec.accumulators = put(context, ofg_int_items(&known->accumulator, 1, 1));
  if (known->guard) spec.guard = (ofg_function){"guard", &theta, guard_has_theta(known)};
  if (known->event) spec.event = (ofg_function){"event", &theta, 1};
  if (known->dose) {
    reals dose = read_list(known->dose, 0);
    spec.doses.time = put_reals(context, slice(dose, 0, 1));
    spec.doses.amt = put_reals(context, slice(dose, 1, 1));
  }
  return new_ode_plan(context, spec);
}

static void judge(const trial *run, const answer *wanted, double found, int64_t method, int form) {
  if (fabs(found - wanted->value) <= 1e-4 * (wanted->value ? fabs(wanted->value) : 1)) return;
  fail_msg("answer %d is %.9g, and not %.9g, by method %d in form %d",
           (int)(wanted - run->known->answers) + 1, found, wanted->value, (int)method, form);
}

static void try_form(const trial *run, ofg_plan *plan, int64_t method, ode_form form) {
  const ode_case *known = run->known;
  const int64_t records = run->times.count * run->members, size = run->theta.count;
  const int64_t rows = form == SOLVE ? run->shown : 1;
  const int64_t items = form == SOLVE ? records : run->members;
  reals y, value, d_y0 = new_reals(0), d_theta[3];
  ofg_input inputs[3];
  for (int i = 0; i < 3; i++)
    inputs[i] =
        (ofg_input){ofg_vector(run->theta.at, size), new_output(&d_theta[i], rows * size, items)};
  ofg_ode_call call = {.struct_size = sizeof call,
                       .y0 = {ofg_vector(run->y0.at, run->y0.count)},
                       .parameters = inputs,
                       .parameter_count = 1 + guard_has_theta(known) + (known->event != NULL)};
  const bool has_d_y0 = !known->idle_states || (known->takes_adjoint && form != SOLVE);
  if (has_d_y0) call.y0.derivative = new_output(&d_y0, rows * run->y0.count, items);
  if (form == SOLVE) call.y = new_output(&y, run->shown, records);
  if (form == PULLBACK) call.y_adjoint = ofg_items(run->weights.at, run->shown, records);
  if (form == LOG_LIKELIHOOD) call.value = new_output(&value, 1, run->members);
  ofg_status status = form == SOLVE      ? ofg_ode_solve(plan, &call)
                      : form == PULLBACK ? ofg_ode_pullback(plan, &call)
                                         : ofg_ode_log_likelihood(plan, &call);
  if (known->reject) {
    assert_fails(status, known->reject, known->complaint,
                 known->guard ? "model.stan:2" : "model.stan:1");
    return;
  }
  assert_ok(status);
  for (int64_t m = 0; m < run->members; m++) {
    const answer *wanted = &known->answers[m];
    const int64_t last = (m + 1) * run->times.count - 1, item = form == SOLVE ? last : m;
    const int64_t row = form == SOLVE ? wanted->state - 1 : 0;
    if (wanted->kind == STATE && form != PULLBACK)
      judge(run, wanted, form == SOLVE ? y.at[last * rows + row] : value.at[m], method, form);
    if (wanted->kind == BY_Y0 && has_d_y0)
      judge(run, wanted, d_y0.at[(item * run->y0.count + wanted->by - 1) * rows + row], method,
            form);
    if (wanted->kind != BY_THETA) continue;
    const int64_t at = (item * size + wanted->by - 1) * rows + row;
    double sum = 0;
    for (int i = 0; i < call.parameter_count; i++) sum += d_theta[i].at[at];
    judge(run, wanted, sum, method, form);
  }
}

static void try_case(void **state) {
  const ode_case *known = *state;
  const int turn = (int)(known - first_case);
  const trial run = new_trial(known);
  const bool needs_stiff = known->mass || known->is_too_stiff;
  const bool is_brief = is_emulated();
  for (int is_stiff = 0; is_stiff < 2; is_stiff++) {
    if (is_stiff && run.y0.count > 1000) break;
    if (!is_stiff && known->mass) continue;
    if (is_brief && !known->mass && run.y0.count <= 1000 && is_stiff != turn % 2) continue;
    const int64_t method = is_stiff ? OFG_ODE_STIFF : needs_stiff ? OFG_ODE_AUTO : OFG_ODE_RK45;
    ofg_plan *plan = new_case_plan(&run, method);
    /* A pullback has no value, so it cannot stand alone. */
    const int own = is_brief               ? 2 * (turn / 2 % 2)
                    : known->takes_adjoint ? 2 * ((turn + is_stiff) % 2)
                                           : (turn + is_stiff) % FORM_COUNT;
    for (int form = 0; form < FORM_COUNT; form++)
      if (form == own || (wanted_coverage == EVERY_FORM && !is_brief))
        try_form(&run, plan, method, form);
  }
  if (run.y0.count > 1000 || (is_brief && turn % 2)) return;
  ofg_plan *plan = new_case_plan(&run, OFG_ODE_AUTO);
  if (ofg_ode_is_exact(plan))
    try_form(&run, plan, OFG_ODE_AUTO, turn / 2 % 2 ? LOG_LIKELIHOOD : SOLVE);
}

int run_ode_cases(const char *title, const ode_case *cases, int count, case_coverage coverage) {
  struct CMUnitTest tests[MOST_CASES];
  if (count > MOST_CASES) return 1;
  for (int i = 0; i < count; i++)
    tests[i] = (struct CMUnitTest){cases[i].name, try_case, NULL, tear_down, (void *)&cases[i]};
  first_case = cases;
  wanted_coverage = coverage;
  return _cmocka_run_group_tests(title, tests, (size_t)count, NULL, NULL);
}
