/* Checks dosing records, and places them among the records of their time. */
#include "ode/event_table.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/error.h"

/* Times that differ by this share of their size count as one. It covers the kernel's ode_slack. */
static const double TIME_ROUNDING = 1e-15;

/* A table that has both a rate and a duration has usually rounded one of them. */
static const double RATE_ROUNDING = 0.01;

static double cell(const ofg_data *column, int64_t row, double otherwise) {
  return column ? array_get(&column->values, 0, row) : otherwise;
}

dosing_record table_record(const ofg_ode_spec *spec, int64_t row) {
  const ofg_doses *d = &spec->doses;
  return (dosing_record){.time = cell(d->time, row, 0),
                         .amt = cell(d->amt, row, 0),
                         .cmt = cell(d->cmt, row, 1),
                         .rate = cell(d->rate, row, 0),
                         .dur = cell(spec->dose_dur, row, 0),
                         .evid = cell(d->evid, row, EVID_DOSE),
                         .ii = cell(d->ii, row, 0),
                         .addl = cell(d->addl, row, 0),
                         .ss = cell(d->ss, row, 0),
                         .before_records = cell(d->before_records, row, 0)};
}

ofg_status ode_count_doses(ode_plan *plan, const ofg_ode_spec *spec) {
  const ofg_doses *d = &spec->doses;
  ofg_data *const columns[] = {d->time, d->amt, d->cmt,  d->rate, spec->dose_dur,
                               d->evid, d->ii,  d->addl, d->ss,   d->before_records};
  static const char *const names[] = {"time", "amt", "cmt",  "rate", "dur",
                                      "evid", "ii",  "addl", "ss",   "before_records"};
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

static ofg_status check_infusion(const ode_plan *plan, const dosing_record *r) {
  if (!(r->dur >= 0 && isfinite(r->dur)))
    return fail(OFG_ERROR_ARGUMENT, "dur is %g, but must be finite and not negative", r->dur);
  if (r->rate == ODE_MODELLED_DURATION)
    return plan->dose.result.size >= ODE_TERMS_WITH_DURATION || r->dur > 0
               ? OFG_OK
               : fail(OFG_ERROR_ARGUMENT,
                      "the rate is negative: -2 needs a dose model that returns a duration");
  if (r->rate == ODE_MODELLED_RATE)
    return plan->dose.result.size >= ODE_DOSE_TERMS
               ? OFG_OK
               : fail(OFG_ERROR_ARGUMENT, "the rate is negative: -1 needs a dose model that "
                                          "returns a rate, as its fourth element");
  if (!(r->rate >= 0 && isfinite(r->rate)))
    return fail(OFG_ERROR_ARGUMENT,
                "rate is %g, but must be finite and not negative, or -1 for the dose model's rate, "
                "or -2 for its duration",
                r->rate);
  if (r->rate > 0 && r->dur > 0 && fabs(r->rate * r->dur - r->amt) > RATE_ROUNDING * r->amt)
    return fail(OFG_ERROR_ARGUMENT,
                "rate is %g and dur is %g, but amt is %g; give only one of them", r->rate, r->dur,
                r->amt);
  return OFG_OK;
}

static ofg_status check_steady_state(const dosing_record *r) {
  if (!is_whole(r->ss, 0, 2))
    return fail(r->ss == 3 ? OFG_ERROR_UNSUPPORTED : OFG_ERROR_ARGUMENT,
                "ss is %g, but must be 0, 1 (a steady state) or 2 (one that is added)", r->ss);
  if (record_infuses_constantly(r))
    return r->ii == 0 && r->addl == 0 ? OFG_OK
                                      : fail(OFG_ERROR_ARGUMENT,
                                             "ss is %g and amt is 0, which is a constant infusion, "
                                             "so ii and addl must be 0",
                                             r->ss);
  if (r->ss == 0 || (r->ii > 0 && isfinite(r->ii))) return OFG_OK;
  return fail(
      OFG_ERROR_ARGUMENT,
      "ss is %g, so ii must be positive and finite, but it is %g; a constant infusion has an "
      "amt of 0 and a rate",
      r->ss, r->ii);
}

static ofg_status check_dose(const ode_plan *plan, const dosing_record *r) {
  TRY(check_steady_state(r));
  if (!is_whole(r->cmt, 1, (double)plan->states))
    return fail(OFG_ERROR_ARGUMENT, "cmt is %g, but the compartments are 1 to %lld", r->cmt,
                (long long)plan->states);
  if (!(r->amt >= 0 && isfinite(r->amt)))
    return fail(OFG_ERROR_ARGUMENT, "amt is %g, but must be finite and not negative", r->amt);
  TRY(check_infusion(plan, r));
  if (!is_whole(r->addl, 0, INT32_MAX))
    return fail(OFG_ERROR_ARGUMENT, "addl is %g, but must be a whole number that is not negative",
                r->addl);
  if (r->addl > 0 && !(r->ii > 0 && isfinite(r->ii)))
    return fail(OFG_ERROR_ARGUMENT, "ii is %g, but must be positive and finite where addl is %g",
                r->ii, r->addl);
  for (int64_t i = 0; plan->mass.algebraic_count && i < plan->states; i++)
    if (mass_is_algebraic(&plan->mass, plan->states, i) &&
        mass_share(&plan->mass, plan->states, i, (int64_t)r->cmt - 1) != 0)
      return fail(OFG_ERROR_ARGUMENT, "cmt is %g, but a dose cannot enter an algebraic equation",
                  r->cmt);
  return OFG_OK;
}

ofg_status table_check_record(const ode_plan *plan, const dosing_record *r) {
  if (!is_whole(r->evid, EVID_OBSERVATION, EVID_RESET_AND_DOSE))
    return fail(OFG_ERROR_ARGUMENT,
                "evid is %g, but must be 0 (observation), 1 (dose), 2 (other), 3 (reset) or 4 "
                "(reset and dose)",
                r->evid);
  if (record_gives(r)) return check_dose(plan, r);
  if (!record_empties(r)) return OFG_OK;
  if (!is_whole(-r->cmt, 1, (double)plan->states))
    return fail(OFG_ERROR_ARGUMENT, "cmt is %g, but the compartments to empty are -1 to -%lld",
                r->cmt, (long long)plan->states);
  if (mass_is_algebraic(&plan->mass, plan->states, (int64_t)-r->cmt - 1))
    return fail(OFG_ERROR_ARGUMENT, "cmt is %g, but an algebraic state cannot be emptied", r->cmt);
  return OFG_OK;
}

ofg_status table_check_order(const dosing_record *r, const dosing_record *last, double t0) {
  if (!isfinite(r->time))
    return fail(OFG_ERROR_ARGUMENT, "the time is %g, but must be finite", r->time);
  if (r->time < (last ? last->time : t0))
    return fail(OFG_ERROR_ARGUMENT, "the time %.10g is before %s, %.10g; times must be sorted",
                r->time, last ? "the last dose's" : "t0", last ? last->time : t0);
  if (!is_whole(r->before_records, 0, 1))
    return fail(OFG_ERROR_ARGUMENT, "before_records is %g, but must be 0 or 1", r->before_records);
  if (last && r->time == last->time && r->before_records > last->before_records)
    return fail(OFG_ERROR_ARGUMENT,
                "before_records is 1, but is 0 for an earlier dose at the same time");
  return OFG_OK;
}

int64_t table_next_restart(const ofg_ode_spec *spec, int64_t first, int64_t end) {
  const ofg_doses *d = &spec->doses;
  for (int64_t row = first + 1; d->evid && row < end; row++)
    if (cell(d->time, row, 0) < cell(d->time, row - 1, 0)) {
      const dosing_record r = table_record(spec, row);
      if (record_resets(&r)) return row;
    }
  return end;
}

static int compare_observations(const void *left, const void *right) {
  const observation_row *a = left;
  const observation_row *b = right;
  if (a->time != b->time) return a->time < b->time ? -1 : 1;
  return (a->row > b->row) - (a->row < b->row);
}

void table_list_observations(table_occasion *o) {
  const ofg_doses *d = &o->spec->doses;
  for (int64_t row = o->first; d->evid && row < o->end; row++) {
    const observation_row seen = {cell(d->time, row, 0), row};
    if (cell(d->evid, row, 0) == EVID_OBSERVATION && isfinite(seen.time))
      o->observations[o->observation_count++] = seen;
  }
  if (o->observation_count > 1)
    qsort(o->observations, (size_t)o->observation_count, sizeof *o->observations,
          compare_observations);
}

int table_place(table_occasion *o, const dosing_record *r, int64_t row) {
  if (o->spec->doses.before_records)
    return r->before_records && r->evid != EVID_OBSERVATION ? ODE_ALL_RECORDS : 0;
  const double rounding = TIME_ROUNDING * fmax(fabs(r->time), r->time - o->t0);
  const double earliest = r->time - rounding;
  const double latest = r->time + rounding;
  const observation_row *seen = o->observations;
  int64_t above = o->observations_above;
  while (above < o->observation_count &&
         (seen[above].time < earliest || (seen[above].time <= latest && seen[above].row <= row)))
    above++;
  o->observations_above = above;
  if (above == o->observation_count || seen[above].time > latest) return 0;
  if (above == 0 || seen[above - 1].time < earliest) return ODE_ALL_RECORDS;
  o->splits_records = true;
  return (int)(o->observation_count - above);
}
