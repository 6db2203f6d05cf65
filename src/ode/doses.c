/* Writes each member's doses, resets and emptyings out in the order of time, by occasion. */
#include <math.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "ode/event_table.h"

/* In all members together, with repeats. */
enum { MOST_DOSES = 1 << 25 };

/* A `member` that stands for all of them. */
enum { ALL_MEMBERS = -1 };

/* NONMEM keeps an emptied compartment off until a row of evid 2 turns it on, and starts with one
 * off if a sample empties it. For a compartment that only collects, as for urine, it comes to the
 * same to empty it again at that row. */
typedef struct compartment {
  bool is_inlet;
  bool is_dosed; /* these two in the occasion in hand */
  bool is_off;
} compartment;

typedef struct schedule {
  ode_plan *plan;
  const ofg_ode_spec *spec;
  int64_t *rows; /* each member's first dosing record; NULL if members share them */
  observation_row *observations;
  compartment *compartments;
  /* The first pass only checks and counts, and has none of these arrays. Without restarts there
   * are no occasions, and the offsets are of doses. */
  ode_dose *doses;
  ode_occasion *occasions;
  int64_t *offsets;
  int64_t count;
  int64_t with_repeats;
  int64_t occasion_count;
} schedule;

/* One occasion of one member, or of all. */
typedef struct stretch {
  table_occasion table;
  int64_t member;
  int64_t first_row;    /* the member's */
  int64_t first_record; /* the occasion's, within the member */
  bool has_restarts;    /* the member has other occasions */
  double horizon;       /* nothing after it is seen */
} stretch;

static ofg_status blame(const schedule *s, ofg_status status, const stretch *part, int64_t row) {
  const long long number = row - part->first_row + 1;
  if (status == OFG_OK) return status;
  if (part->member == ALL_MEMBERS)
    return fail(status, "dosing record %lld: %s", number, ofg_last_error());
  return fail(status, "member %lld, dosing record %lld: %s",
              ode_member_number(s->plan, part->member), number, ofg_last_error());
}

static ofg_status append(schedule *s, ode_dose dose) {
  if ((s->with_repeats += 1 + (int64_t)dose.repeats) > MOST_DOSES)
    return fail(OFG_ERROR_LIMIT, "with their repeats, the doses pass the limit of %d", MOST_DOSES);
  if (s->doses) s->doses[s->count] = dose;
  s->count++;
  return OFG_OK;
}

/* How many of a row's repeats are not after `horizon`, and before the next reset. */
static int count_repeats(const dosing_record *r, double horizon, double next_reset) {
  if (r->addl == 0) return 0;
  /* A repeat's time is rounded. */
  const double cancelled = next_reset * (1 - copysign(1e-15, next_reset));
  int64_t low = 0;
  for (int64_t high = (int64_t)r->addl + 1; high - low > 1;) {
    const int64_t middle = (low + high) / 2;
    const double time = fma((double)middle, r->ii, r->time);
    *(time > horizon || time >= cancelled ? &high : &low) = middle;
  }
  return (int)low;
}

/* Without rows of evid 0 to say otherwise, a record at the time of a steady state is its trough. */
static ofg_status add_steady_state(schedule *s, const table_occasion *table, const dosing_record *r,
                                   ode_dose dose) {
  ode_dosing_plan *dosing = &s->plan->dosing;
  dosing->has_steady_states = true;
  dose.ss = (unsigned char)r->ss;
  if (table->observation_count == 0) dose.records_after = ODE_ALL_RECORDS;
  return append(s, dose);
}

static ofg_status add_dose(schedule *s, const stretch *part, const dosing_record *r, ode_dose dose,
                           double next_reset) {
  const bool has_modelled_duration = s->plan->dose.result.size >= ODE_TERMS_WITH_DURATION;
  const bool takes_dur =
      r->rate == 0 || (r->rate == ODE_MODELLED_DURATION && !has_modelled_duration);
  dose.amt = r->amt;
  dose.rate = takes_dur ? 0 : r->rate;
  dose.duration = takes_dur ? r->dur : 0;
  dose.cmt = (int)r->cmt;
  s->compartments[dose.cmt - 1].is_inlet |= dose.rate != 0 || dose.duration != 0;
  dose.ii = r->addl > 0 || r->ss != 0 ? r->ii : 0;
  if (r->ss != 0) TRY(add_steady_state(s, &part->table, r, dose));
  if (record_infuses_constantly(r)) return OFG_OK;
  dose.has_past = r->ss != 0;
  dose.repeats = count_repeats(r, part->horizon, next_reset);
  s->plan->dosing.has_repeats |= dose.repeats > 0;
  return append(s, dose);
}

/* The time of the first row below `row` that cancels repeats. `*found` is that row, from which the
 * next search goes on. */
static double find_next_reset(const table_occasion *table, int64_t row, int64_t *found) {
  if (!table->spec->doses.evid && !table->spec->doses.ss) return INFINITY;
  for (*found = *found > row ? *found : row + 1; *found < table->end; ++*found) {
    const dosing_record r = table_record(table->spec, *found);
    if (record_resets(&r) || (record_gives(&r) && r.ss == 1)) return r.time;
  }
  return INFINITY;
}

/* The one that a row names, or NULL. */
static compartment *compartment_of(const schedule *s, const dosing_record *r) {
  const double cmt = fabs(r->cmt);
  return cmt >= 1 && cmt <= (double)s->plan->states ? &s->compartments[(int)cmt - 1] : NULL;
}

static ofg_status check_rows(const schedule *s, const stretch *part) {
  for (int64_t row = part->table.first; row < part->table.end; row++) {
    const dosing_record r = table_record(s->spec, row);
    if (!s->doses) TRY(blame(s, table_check_record(s->plan, &r), part, row));
    compartment *named = compartment_of(s, &r);
    if (named) named->is_dosed = named->is_off = false;
  }
  for (int64_t row = part->table.first; row < part->table.end; row++) {
    const dosing_record r = table_record(s->spec, row);
    compartment *named = compartment_of(s, &r);
    if (!named) continue;
    named->is_dosed |= record_gives(&r);
    named->is_off |= record_empties(&r) && r.evid == EVID_OBSERVATION;
  }
  return OFG_OK;
}

/* The compartment that a row empties, or 0. */
static int emptied_by(const schedule *s, const dosing_record *r) {
  compartment *named = compartment_of(s, r);
  if (record_gives(r) || record_resets(r) || !named) return 0;
  const bool turns_on = r->evid == EVID_OTHER && named->is_off && !named->is_dosed;
  named->is_off = r->cmt < 0;
  return r->cmt < 0 || turns_on ? (int)fabs(r->cmt) : 0;
}

static ofg_status add_rows(schedule *s, stretch *part) {
  table_occasion *table = &part->table;
  TRY(check_rows(s, part));
  dosing_record last = {.time = NAN};
  for (int64_t row = table->first, reset_row = 0; row < table->end; row++) {
    const dosing_record r = table_record(s->spec, row);
    const int emptied = emptied_by(s, &r);
    if (!emptied && !record_gives(&r) && !record_resets(&r)) continue;
    TRY(blame(s, table_check_order(&r, isnan(last.time) ? NULL : &last, table->t0), part, row));
    last = r;
    if (r.time > part->horizon) continue;
    const ode_dose change = {.time = r.time,
                             .cmt = emptied ? -emptied : ODE_RESET,
                             .row = (int)row,
                             .number = (int)(row - part->first_row + 1),
                             .records_after = table_place(table, &r, row)};
    s->plan->dosing.has_resets |= record_resets(&r);
    if (emptied || record_resets(&r)) TRY(blame(s, append(s, change), part, row));
    if (!record_gives(&r)) continue;
    const double next_reset = r.addl ? find_next_reset(table, row, &reset_row) : INFINITY;
    TRY(blame(s, add_dose(s, part, &r, change, next_reset), part, row));
  }
  return OFG_OK;
}

static void mark_leaders(ode_dose *doses, int64_t count) {
  double next_lead = INFINITY;
  for (int64_t i = count - 1; i >= 0; i--) {
    doses[i].leads = doses[i].records_after > 0 || doses[i].cmt <= ODE_RESET || doses[i].ss ||
                     doses[i].time == next_lead;
    if (doses[i].leads) next_lead = doses[i].time;
  }
}

/* Where times alone cannot tell which record is which row, the rows must list the records. */
static ofg_status match_records(const ode_plan *plan, const stretch *part, int64_t member,
                                bool is_last) {
  const table_occasion *table = &part->table;
  const int64_t left = ode_record_count(plan, member) - part->first_record;
  int64_t k = 0;
  while (k < table->observation_count && k < left &&
         table->observations[k].time == ode_record_time(plan, member, part->first_record + k))
    k++;
  if (k == table->observation_count && (k == left || !is_last)) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT,
              "member %lld: %s, so its dosing records need a row of evid 0 for each record in ts, "
              "and no other; they differ at record %lld",
              ode_member_number(plan, member),
              part->has_restarts ? "its clock restarts at a reset"
                                 : "a dose lies between two observations of its own time",
              (long long)(part->first_record + k + 1));
}

static ofg_status check_records(const schedule *s, const stretch *part, bool is_last) {
  const bool is_shared = part->member == ALL_MEMBERS;
  const int64_t end = is_shared ? s->plan->model.members : part->member + 1;
  for (int64_t member = is_shared ? 0 : part->member; member < end; member++) {
    const bool starts = part->table.first == part->first_row;
    const int64_t count =
        part->has_restarts ? part->table.observation_count : ode_record_count(s->plan, member);
    if (part->has_restarts || part->table.splits_records)
      TRY(match_records(s->plan, part, member, is_last));
    TRY(ode_check_times(s->plan, member, part->first_record, count,
                        starts ? ode_start_time(s->plan, member) : part->table.t0));
  }
  return OFG_OK;
}

static double last_time(const ode_plan *plan, int64_t member) {
  const int64_t count = ode_record_count(plan, member);
  return count ? ode_record_time(plan, member, count - 1) : -INFINITY;
}

static ofg_status add_occasion(schedule *s, stretch *part, bool is_last) {
  table_occasion *table = &part->table;
  table_list_observations(table);
  const int64_t records = table->observation_count;
  if (part->has_restarts)
    part->horizon = records ? table->observations[records - 1].time : -INFINITY;
  /* A time may have been rounded past the last record's. */
  if (isfinite(part->horizon)) part->horizon += 1e-15 * (fabs(part->horizon) + fabs(table->t0));
  const int64_t start = s->count;
  TRY(add_rows(s, part));
  if (!s->doses && s->spec->doses.evid) TRY(check_records(s, part, is_last));
  if (s->doses) mark_leaders(s->doses + start, s->count - start);
  s->plan->job.queue_room = larger(s->plan->job.queue_room, 2 * (s->count - start));
  if (part->has_restarts && !records) return OFG_OK;
  if (s->occasions)
    s->occasions[s->occasion_count] =
        (ode_occasion){table->first == part->first_row ? NAN : table->t0, start, s->count,
                       part->has_restarts ? records : ODE_ALL_RECORDS};
  s->occasion_count++;
  return OFG_OK;
}

static ofg_status add_member(schedule *s, int64_t member, int64_t first, int64_t end, double t0,
                             double horizon) {
  stretch part = {.member = member, .first_row = first, .horizon = horizon};
  do {
    const int64_t restart = table_next_restart(s->spec, first, end);
    part.table = (table_occasion){s->spec, first, restart, t0, s->observations};
    part.has_restarts |= restart < end;
    TRY(add_occasion(s, &part, restart == end));
    part.first_record += part.table.observation_count;
    first = restart;
    if (first < end) t0 = table_record(s->spec, first).time;
  } while (first < end);
  s->plan->dosing.has_occasions |= part.has_restarts;
  return OFG_OK;
}

static ofg_status add_members(schedule *s) {
  ode_plan *plan = s->plan;
  int64_t members = plan->model.members;
  s->count = s->with_repeats = s->occasion_count = 0;
  if (!s->rows) {
    double t0 = -INFINITY;
    double horizon = -INFINITY;
    for (int64_t member = 0; member < members; member++) {
      t0 = fmax(t0, ode_start_time(plan, member));
      horizon = fmax(horizon, last_time(plan, member));
    }
    return add_member(s, members == 1 ? 0 : ALL_MEMBERS, 0, plan->model.doses, t0, horizon);
  }
  for (int64_t member = 0; member < members; member++) {
    TRY(add_member(s, member, s->rows[member], s->rows[member + 1], ode_start_time(plan, member),
                   last_time(plan, member)));
    if (s->offsets) s->offsets[member + 1] = s->occasions ? s->occasion_count : s->count;
  }
  return OFG_OK;
}

static ofg_status upload(schedule *s) {
  ode_plan *plan = s->plan;
  ode_dosing_plan *dosing = &plan->dosing;
  dosing->has_doses = s->count > 0;
  for (int i = 0; i < plan->states; i++) {
    if (!s->compartments[i].is_inlet) continue;
    if (dosing->inlet_count == ODE_MOST_STATES)
      return fail(OFG_ERROR_LIMIT, "infusions enter more compartments than the limit of %d",
                  ODE_MOST_STATES);
    dosing->inlets[dosing->inlet_count++] = i + 1;
  }
  if (dosing->has_doses)
    TRY(buffer_upload(plan->base.device, &dosing->doses, s->doses,
                      s->count * (int64_t)sizeof *s->doses));
  if (s->occasions && s->occasion_count)
    TRY(buffer_upload(plan->base.device, &dosing->occasions, s->occasions,
                      s->occasion_count * (int64_t)sizeof *s->occasions));
  if (s->offsets && (dosing->has_doses || dosing->has_occasions))
    TRY(buffer_upload(plan->base.device, &dosing->offsets, s->offsets,
                      (plan->model.members + 1) * (int64_t)sizeof *s->offsets));
  plan->job.doses = dosing->doses.address;
  plan->job.occasions = dosing->occasions.address;
  plan->job.dose_offsets = dosing->offsets.address;
  plan->job.doses_each = s->count;
  return OFG_OK;
}

static ofg_status write_schedule(schedule *s) {
  const model *bound = &s->plan->model;
  const ofg_doses *given = &s->spec->doses;
  if (given->counts) {
    ofg_status status =
        plan_offsets(given->counts, "member", bound->doses, "dosing records", &s->rows);
    if (status == OFG_ERROR_MEMORY) return status;
    if (status != OFG_OK) return fail(status, "the doses' %s", ofg_last_error());
  }
  int64_t most_rows = s->rows ? 0 : bound->doses;
  for (int64_t member = 0; s->rows && member < bound->members; member++)
    most_rows = larger(most_rows, s->rows[member + 1] - s->rows[member]);
  s->observations = memory_new(given->evid ? (size_t)most_rows : 0, sizeof *s->observations);
  s->compartments = memory_new((size_t)s->plan->states, sizeof *s->compartments);
  if (!s->observations || !s->compartments) return OFG_ERROR_MEMORY;
  TRY(add_members(s));
  const bool has_occasions = s->plan->dosing.has_occasions;
  s->doses = memory_new((size_t)s->count, sizeof *s->doses);
  if (has_occasions) s->occasions = memory_new((size_t)s->occasion_count, sizeof *s->occasions);
  if (s->rows) s->offsets = memory_new((size_t)bound->members + 1, sizeof *s->offsets);
  if (!s->doses || (has_occasions && !s->occasions) || (s->rows && !s->offsets))
    return OFG_ERROR_MEMORY;
  TRY(add_members(s));
  return upload(s);
}

ofg_status ode_schedule_doses(ode_plan *plan, const ofg_ode_spec *spec) {
  if (!spec->doses.time) return OFG_OK;
  schedule s = {plan, spec};
  ofg_status status = write_schedule(&s);
  memory_free(s.rows);
  memory_free(s.observations);
  memory_free(s.compartments);
  memory_free(s.doses);
  memory_free(s.occasions);
  memory_free(s.offsets);
  return status;
}
