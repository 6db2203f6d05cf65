/* Checks dosing records, and writes each member's doses and resets out in the order of time. */
#include <math.h>
#include <stdlib.h>

#include "core/array.h"
#include "core/error.h"
#include "core/memory.h"
#include "ode/ode.h"

enum { EVID_OBSERVATION, EVID_DOSE, EVID_OTHER, EVID_RESET, EVID_RESET_AND_DOSE };

/* In all members together, with repeats. */
enum { MOST_DOSES = 1 << 25 };

typedef struct dosing_record {
  double time, amt, cmt, rate, evid, ii, addl, ss, before_records;
} dosing_record;

typedef struct schedule {
  ode_plan *plan;
  const ofg_doses *given;
  int64_t *rows; /* each member's first dosing record; NULL if members share them */
  int64_t *offsets;
  ode_dose *doses; /* NULL in the first pass, which only checks and counts */
  int64_t count;
  bool is_inlet[ODE_MOST_STATES];
} schedule;

static double cell(const ofg_data *column, int64_t row, double otherwise) {
  return column ? array_get(&column->values, 0, row) : otherwise;
}

static dosing_record record_at(const ofg_doses *d, int64_t row) {
  return (dosing_record){
      cell(d->time, row, 0), cell(d->amt, row, 0),  cell(d->cmt, row, 1),
      cell(d->rate, row, 0), cell(d->evid, row, 1), cell(d->ii, row, 0),
      cell(d->addl, row, 0), cell(d->ss, row, 0),   cell(d->before_records, row, 0)};
}

static bool gives(const dosing_record *r) {
  return r->evid == EVID_DOSE || r->evid == EVID_RESET_AND_DOSE;
}
static bool resets(const dosing_record *r) {
  return r->evid == EVID_RESET || r->evid == EVID_RESET_AND_DOSE;
}

ofg_status ode_count_doses(ode_plan *plan, const ofg_doses *given) {
  const ofg_doses *d = given;
  ofg_data *const columns[] = {d->time, d->amt,  d->cmt, d->rate,          d->evid,
                               d->ii,   d->addl, d->ss,  d->before_records};
  static const char *const names[] = {"time", "amt",  "cmt", "rate",          "evid",
                                      "ii",   "addl", "ss",  "before_records"};
  bool has_any = d->counts || d->model.name;
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) has_any |= columns[i] != NULL;
  if (!has_any) return OFG_OK;
  if (!d->time || !d->amt)
    return fail(OFG_ERROR_ARGUMENT, "the dosing records need both time and amt");
  plan->model.doses = data_elements(d->time);
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (columns[i] && data_elements(columns[i]) != plan->model.doses)
      return fail(OFG_ERROR_SHAPE, "the doses' %s has %lld elements, but their time has %lld",
                  names[i], (long long)data_elements(columns[i]), (long long)plan->model.doses);
  if (plan->model.doses > INT32_MAX)
    return fail(OFG_ERROR_LIMIT, "there are more dosing records than the limit of %d", INT32_MAX);
  if (d->counts && data_elements(d->counts) != plan->model.members)
    return fail(OFG_ERROR_SHAPE, "the doses' counts has %lld elements, but there are %lld members",
                (long long)data_elements(d->counts), (long long)plan->model.members);
  return OFG_OK;
}

static bool is_whole(double x, double least, double most) {
  return x >= least && x <= most && x == floor(x);
}

static ofg_status check_dose(const ode_plan *plan, const dosing_record *r) {
  if (r->ss != 0)
    return fail(OFG_ERROR_UNSUPPORTED,
                "ss is %g, but steady-state records are not supported; give the earlier doses with "
                "addl and ii",
                r->ss);
  if (!is_whole(r->cmt, 1, (double)plan->states))
    return fail(OFG_ERROR_ARGUMENT, "cmt is %g, but the compartments are 1 to %lld", r->cmt,
                (long long)plan->states);
  if (!(r->amt >= 0 && isfinite(r->amt)))
    return fail(OFG_ERROR_ARGUMENT, "amt is %g, but must be finite and not negative", r->amt);
  if (r->rate == ODE_MODELLED_DURATION && plan->dose.result.size < 3)
    return fail(OFG_ERROR_ARGUMENT,
                "the rate is negative: -2 needs a dose model that returns a duration");
  if (r->rate != ODE_MODELLED_DURATION && !(r->rate >= 0 && isfinite(r->rate)))
    return fail(
        OFG_ERROR_ARGUMENT,
        "rate is %g, but must be finite and not negative, or -2 for the dose model's duration",
        r->rate);
  if (!is_whole(r->addl, 0, INT32_MAX))
    return fail(OFG_ERROR_ARGUMENT, "addl is %g, but must be a whole number that is not negative",
                r->addl);
  if (r->addl > 0 && !(r->ii > 0 && isfinite(r->ii)))
    return fail(OFG_ERROR_ARGUMENT, "ii is %g, but must be positive and finite where addl is %g",
                r->ii, r->addl);
  for (int64_t i = 0; i < plan->states; i++)
    if (mass_is_algebraic(&plan->mass, plan->states, i) &&
        mass_share(&plan->mass, plan->states, i, (int64_t)r->cmt - 1) != 0)
      return fail(OFG_ERROR_ARGUMENT, "cmt is %g, but a dose cannot enter an algebraic equation",
                  r->cmt);
  return OFG_OK;
}

/* `last` is the latest earlier record that doses or resets, if its evid is not 0. */
static ofg_status check_record(const ode_plan *plan, const dosing_record *r,
                               const dosing_record *last, double t0) {
  if (!is_whole(r->evid, EVID_OBSERVATION, EVID_RESET_AND_DOSE))
    return fail(OFG_ERROR_ARGUMENT,
                "evid is %g, but must be 1 (dose), 3 (reset), 4 (both), or 0 or 2 (neither)",
                r->evid);
  if (!gives(r) && !resets(r)) return OFG_OK;
  if (!isfinite(r->time))
    return fail(OFG_ERROR_ARGUMENT, "the time is %g, but must be finite", r->time);
  if (r->time < (last->evid ? last->time : t0))
    return fail(OFG_ERROR_ARGUMENT, "the time %.10g is before %s, %.10g; times must be sorted",
                r->time, last->evid ? "the last dose's" : "t0", last->evid ? last->time : t0);
  if (!is_whole(r->before_records, 0, 1))
    return fail(OFG_ERROR_ARGUMENT, "before_records is %g, but must be 0 or 1", r->before_records);
  if (last->evid && r->time == last->time && r->before_records > last->before_records)
    return fail(OFG_ERROR_ARGUMENT,
                "before_records is 1, but is 0 for an earlier dose at the same time");
  return gives(r) ? check_dose(plan, r) : OFG_OK;
}

static ofg_status append(schedule *s, ode_dose dose) {
  if (s->count == MOST_DOSES)
    return fail(OFG_ERROR_LIMIT, "with their repeats, the doses pass the limit of %d", MOST_DOSES);
  if (s->doses) s->doses[s->count] = dose;
  s->count++;
  return OFG_OK;
}

/* Appends what a record does up to `horizon`. Its repeats end at the next reset. */
static ofg_status expand(schedule *s, const dosing_record *r, ode_dose dose, double horizon,
                         double next_reset) {
  if (!(r->time <= horizon)) return OFG_OK;
  dose.time = r->time;
  dose.cmt = ODE_RESET;
  dose.is_before_records = (int)r->before_records;
  if (resets(r)) TRY(append(s, dose));
  if (!gives(r)) return OFG_OK;
  dose.amt = r->amt;
  dose.rate = r->rate;
  dose.cmt = (int)r->cmt;
  s->is_inlet[dose.cmt - 1] |= r->rate != 0;
  double cancelled =
      next_reset * (1 - copysign(1e-15, next_reset)); /* a repeat's time is rounded */
  TRY(append(s, dose));
  dose.is_repeat = true;
  dose.is_before_records = false;
  for (int64_t k = 1; k <= (int64_t)r->addl; k++) {
    dose.time = r->time + (double)k * r->ii;
    if (dose.time > horizon || dose.time >= cancelled) break;
    TRY(append(s, dose));
  }
  return OFG_OK;
}

static int compare_doses(const void *left, const void *right) {
  const ode_dose *a = left;
  const ode_dose *b = right;
  if (a->time != b->time) return a->time < b->time ? -1 : 1;
  if (a->is_repeat != b->is_repeat) return a->is_repeat - b->is_repeat;
  return a->row != b->row ? a->row - b->row : a->cmt - b->cmt; /* a reset precedes its dose */
}

static void put_in_order(ode_dose *doses, int64_t count) {
  qsort(doses, (size_t)count, sizeof *doses, compare_doses);
  double next_lead = INFINITY;
  for (int64_t i = count - 1; i >= 0; i--) {
    doses[i].leads = doses[i].is_before_records || doses[i].cmt == ODE_RESET;
    if (doses[i].leads) next_lead = doses[i].time;
    doses[i].next_lead = next_lead;
  }
}

static ofg_status blame(ofg_status status, int64_t member, int64_t number) {
  if (status == OFG_OK) return status;
  if (member < 0)
    return fail(status, "dosing record %lld: %s", (long long)number, ofg_last_error());
  return fail(status, "member %lld, dosing record %lld: %s", (long long)member + 1,
              (long long)number, ofg_last_error());
}

/* A `member` of -1 stands for all of them. */
static ofg_status add_member(schedule *s, int64_t member, int64_t first, int64_t end, double t0,
                             double horizon) {
  horizon += 1e-15 * (fabs(horizon) + fabs(t0)); /* a time may have been rounded past it */
  dosing_record last = {0};
  for (int64_t row = first; !s->doses && row < end; row++) {
    dosing_record r = record_at(s->given, row);
    TRY(blame(check_record(s->plan, &r, &last, t0), member, row - first + 1));
    if (gives(&r) || resets(&r)) last = r;
  }
  int64_t start = s->count;
  double next_reset = INFINITY;
  for (int64_t row = end - 1; row >= first; row--) {
    dosing_record r = record_at(s->given, row);
    ode_dose dose = {.row = (int)row, .number = (int)(row - first + 1)};
    TRY(blame(expand(s, &r, dose, horizon, next_reset), member, dose.number));
    if (resets(&r)) next_reset = r.time;
  }
  if (s->doses) put_in_order(s->doses + start, s->count - start);
  return OFG_OK;
}

static double last_time(const ode_plan *plan, int64_t member) {
  int64_t end = ode_first_record(plan, member + 1);
  if (end == ode_first_record(plan, member)) return -INFINITY;
  return array_get(&plan->times->values, 0,
                   (plan->job.shares_times ? plan->job.records_each : end) - 1);
}

static ofg_status add_members(schedule *s) {
  ode_plan *plan = s->plan;
  int64_t members = plan->model.members;
  s->count = 0;
  if (!s->rows) {
    double t0 = -INFINITY;
    double horizon = -INFINITY;
    for (int64_t member = 0; member < members; member++) {
      t0 = fmax(t0, ode_start_time(plan, member));
      horizon = fmax(horizon, last_time(plan, member));
    }
    return add_member(s, members == 1 ? 0 : -1, 0, plan->model.doses, t0, horizon);
  }
  for (int64_t member = 0; member < members; member++) {
    TRY(add_member(s, member, s->rows[member], s->rows[member + 1], ode_start_time(plan, member),
                   last_time(plan, member)));
    s->offsets[member + 1] = s->count;
  }
  return OFG_OK;
}

static ofg_status upload(schedule *s) {
  ode_plan *plan = s->plan;
  ode_dosing_plan *dosing = &plan->dosing;
  dosing->has_doses = s->count > 0;
  if (!dosing->has_doses) return OFG_OK;
  for (int i = 0; i < plan->states; i++)
    if (s->is_inlet[i]) dosing->inlets[dosing->inlet_count++] = i + 1;
  TRY(buffer_upload(plan->base.device, &dosing->doses, s->doses,
                    s->count * (int64_t)sizeof *s->doses));
  if (s->offsets)
    TRY(buffer_upload(plan->base.device, &dosing->offsets, s->offsets,
                      (plan->model.members + 1) * (int64_t)sizeof *s->offsets));
  plan->job.doses = dosing->doses.address;
  plan->job.dose_offsets = dosing->offsets.address;
  plan->job.doses_each = s->count;
  return OFG_OK;
}

static ofg_status write_schedule(schedule *s) {
  const model *bound = &s->plan->model;
  if (s->given->counts) {
    ofg_status status =
        plan_offsets(s->given->counts, "member", bound->doses, "dosing records", &s->rows);
    if (status == OFG_ERROR_MEMORY) return status;
    if (status != OFG_OK) return fail(status, "the doses' %s", ofg_last_error());
    s->offsets = memory_new((size_t)bound->members + 1, sizeof *s->offsets);
    if (!s->offsets) return OFG_ERROR_MEMORY;
  }
  TRY(add_members(s));
  s->doses = memory_new((size_t)s->count, sizeof *s->doses);
  if (!s->doses) return OFG_ERROR_MEMORY;
  TRY(add_members(s));
  return upload(s);
}

ofg_status ode_schedule_doses(ode_plan *plan, const ofg_doses *given) {
  if (!given->time) return OFG_OK;
  schedule s = {plan, given};
  ofg_status status = write_schedule(&s);
  memory_free(s.rows);
  memory_free(s.offsets);
  memory_free(s.doses);
  return status;
}
