/* Dosing records for tests, and oral dosing with its exact solution by superposition. */
#include "ode_doses.h"

static ofg_data *put_column(ofg_context *context, regimen doses, size_t offset, int32_t type) {
  int64_t element = type == OFG_INT32 ? sizeof(int32_t) : sizeof(double);
  ofg_array column =
      ofg_items((const double *)((const char *)doses.records + offset), 1, doses.count);
  column.type = type;
  column.item_stride = (int64_t)sizeof(dosing_record) / element;
  return put(context, column);
}

#define REALS(field) put_column(context, doses, offsetof(dosing_record, field), OFG_FLOAT64)
#define INTEGERS(field) put_column(context, doses, offsetof(dosing_record, field), OFG_INT32)

ofg_doses put_doses(ofg_context *context, regimen doses, int64_t members) {
  int32_t *counts = new_ints(members);
  for (int64_t member = 0; member < members; member++) counts[member] = 0;
  for (int k = 0; k < doses.count; k++) counts[doses.records[k].member]++;
  return (ofg_doses){.counts = put(context, ofg_int_items(counts, 1, members)),
                     .time = REALS(time),
                     .amt = REALS(amt),
                     .cmt = INTEGERS(cmt),
                     .rate = REALS(rate),
                     .evid = INTEGERS(evid),
                     .ii = REALS(ii),
                     .addl = INTEGERS(addl),
                     .ss = INTEGERS(ss),
                     .before_records = INTEGERS(before_records)};
}

/* Adds what becomes of the state `from` between the times `start` and t. The rates must differ. */
static void add_decay(const double complex *theta, const double complex from[2],
                      double complex start, double t, double complex *y) {
  double complex ka = theta[ABSORPTION], ke = theta[ELIMINATION];
  double complex depot = cexp(-ka * (t - start)), central = cexp(-ke * (t - start));
  y[0] += from[0] * depot;
  y[1] += from[1] * central + from[0] * ka / (ka - ke) * (central - depot);
}

static void add_dose(const double complex *theta, const dosing_record *dose, double complex start,
                     double t, double complex *y) {
  double complex amount =
      dose->amt * theta[POTENCY] * (dose->cmt == 1 ? theta[BIOAVAILABILITY] : 1);
  if (dose->rate == 0) {
    const double complex bolus[2] = {dose->cmt == 1 ? amount : 0, dose->cmt == 2 ? amount : 0};
    add_decay(theta, bolus, start, t, y);
    return;
  }
  double complex ka = theta[ABSORPTION], ke = theta[ELIMINATION];
  double complex duration = dose->rate > 0 ? amount / dose->rate : theta[DURATION];
  double complex end = start + duration, rate = amount / duration;
  double complex depot = ramp_response(ka, creal(start) - 1, t, start, end, rate, 0);
  double complex central = ramp_response(ke, creal(start) - 1, t, start, end, rate, 0);
  if (dose->cmt == 1) y[0] += depot;
  y[1] += dose->cmt == 1 ? ka / (ka - ke) * (central - depot) : central;
}

/* Adds what the doses before a row of steady state come to. Those that are over by its time are a
 * geometric series in each of the two rates. */
static void add_past(const double complex *theta, const dosing_record *row, double t,
                     double complex *y) {
  const double complex ka = theta[ABSORPTION], ke = theta[ELIMINATION];
  if (row->ii == 0) {
    add_decay(theta, (double complex[]){row->cmt == 1 ? row->rate / ka : 0, row->rate / ke},
              row->time, t, y);
    return;
  }
  const double complex start = row->time + row->delay * theta[LAG];
  const double duration =
      row->rate < 0 ? creal(theta[DURATION])
      : row->rate > 0
          ? creal(row->amt * theta[POTENCY] * (row->cmt == 1 ? theta[BIOAVAILABILITY] : 1)) /
                row->rate
          : 0;
  int k = 1;
  for (; creal(start) + duration - k * row->ii >= row->time; k++)
    if (creal(start) - k * row->ii < t) add_dose(theta, row, start - k * row->ii, t, y);
  double complex left[2] = {0};
  add_dose(theta, row, start - k * row->ii, row->time, left);
  const double complex fast = 1 / (1 - cexp(-ka * row->ii)), slow = 1 / (1 - cexp(-ke * row->ii));
  const double complex absorbing = -left[0] * ka / (ka - ke);
  add_decay(theta,
            (double complex[]){left[0] * fast, (left[1] - absorbing) * slow + absorbing * fast},
            row->time, t, y);
}

static bool is_seen(double time, bool before_records, double t) {
  return time < t || (time == t && before_records);
}

static const dosing_record *first_row(const regimen *doses, int64_t member) {
  int low = 0;
  for (int high = doses->count; low < high;) {
    int middle = (low + high) / 2;
    if (doses->records[middle].member < member)
      low = middle + 1;
    else
      high = middle;
  }
  return doses->records + low;
}

static void dosed_solution(const ensemble *problem, int64_t member, double t,
                           const double complex *y0, const double complex *theta,
                           double complex *y) {
  const regimen *doses = problem->known;
  y[0] = y[1] = 0;
  add_decay(theta, y0, problem->t0.at[member], t, y);
  const dosing_record *end = doses->records + doses->count;
  for (const dosing_record *row = first_row(doses, member); row < end && row->member == member;
       row++) {
    if (row->evid >= 3 && is_seen(row->time, row->before_records, t)) {
      y[0] = y[1] = 0;
      add_decay(theta, y0, row->time, t, y);
    }
    if (row->ss == 1 && row->time <= t) y[0] = y[1] = 0;
    if (row->ss && row->time <= t) add_past(theta, row, t, y);
    for (int k = 0;
         !(row->ss && row->ii == 0) && (row->evid == 1 || row->evid == 4) && k <= row->addl; k++) {
      double complex start = row->time + k * row->ii + row->delay * theta[LAG];
      if (!is_seen(creal(start), row->before_records && creal(start) == row->time, t)) break;
      add_dose(theta, row, start, t, y);
    }
  }
}

static const ode_model DOSED = {
    "vector rhs(real t, vector y, vector rates) {\n"
    "  real absorbed = rates[1] * y[1];\n"
    "  return append_row([-absorbed, absorbed - rates[2] * y[2]]', rep_vector(0, rows(y) - 2));\n"
    "}\n"
    "vector dose(int cmt, real amt, vector q, data real delay) {\n"
    "  return [(cmt == 1 ? q[1] : 1) * q[2] * amt, delay * q[3], q[4]]';\n"
    "}\n"
    "vector lagged(int cmt, real amt, vector q, data real delay) {\n"
    "  return head(dose(cmt, amt, q, delay), 2);\n"
    "}\n"
    "vector amount(int cmt, real amt, vector q, data real delay) {\n"
    "  return head(dose(cmt, amt, q, delay), 1);\n"
    "}\n" NORMAL_OBSERVATIONS,
    2, DOSED_THETA, dosed_solution, DOSED_THETA - BIOAVAILABILITY};

ensemble new_dosed_ensemble(regimen doses, const double *times, int count) {
  int64_t members = doses.records[doses.count - 1].member + 1;
  ensemble problem = new_regular_ensemble(DOSED, members, times, count);
  for (int64_t member = 0; member < members; member++)
    problem.theta.at[member * DOSED_THETA + ABSORPTION] += 1.5;
  regimen *known = new_guarded(sizeof *known);
  *known = doses;
  problem.known = known;
  return problem;
}

ofg_ode_spec dosed_spec(ofg_context *context, const ensemble *problem) {
  const regimen doses = *(const regimen *)problem->known;
  ofg_ode_spec spec = ode_spec(context, problem);
  spec.doses = put_doses(context, doses, problem->members);
  spec.doses.model.name = "dose";
  add_argument(&spec.doses.model, (ofg_argument){.dims = {problem->model.dose_theta_size}});
  add_argument(&spec.doses.model, (ofg_argument){REALS(delay), OFG_PER_DOSE});
  return spec;
}

void set_theta(const ensemble *problem, int element, double value) {
  for (int64_t member = 0; member < problem->members; member++)
    problem->theta.at[member * problem->model.theta_size + element] = value;
}
