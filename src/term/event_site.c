/* Turns Torsten's event tables into NONMEM's, and their parameters by row into few for each member.
 *
 * A program often repeats a subject's parameters in each of its rows. Elements that are equal at
 * the site's probe count as one parameter, and each evaluation checks that they still are. */
#include "term/event_site.h"

#include <math.h>
#include <string.h>

#include "base/counts.h"

/* Past these, a solve that restarts its sensitivities at each row, as Stan's does, is faster. */
enum { MOST_PARAMETERS = 128, MOST_STATES = 128 };

/* The intervals that the search for a steady state may integrate, each with the steps of a stop. */
enum { MOST_STEADY_INTERVALS = 200 };

/* One member's part of an input. */
typedef struct event_input {
  const solver_input *whole;
  int64_t first;
  int rows;
  int width;
} event_input;

typedef struct int_list {
  int32_t *items;
  int count;
} int_list;

typedef struct subject {
  event_input inputs[EVENTS_INPUT_COUNT];
  int_list occasions; /* the first row of each */
  int_list slots;
  int_list rhs;   /* the elements of theta that are its parameters */
  int_list doses; /* places among the gathered inputs */
} subject;

typedef struct mapper {
  const solver_site *site;
  event_ensemble *out;
  lang_job *job;
  subject *subjects;
  subject *own;
  int row;
  double busy_until; /* the subject's doses so far have all been given by then */
  /* By compartment: the first row after the last dose's with another biovar or tlag, and the
   * slots of that dose's. */
  int changes[MOST_STATES];
  int dose_slots[MOST_STATES][2];
} mapper;

static _Noreturn void refuse(const mapper *map, const char *reason) {
  job_quit(map->job, fail(OFG_ERROR_UNSUPPORTED, "subject %d, row %d: %s",
                          (int)(map->own - map->subjects) + 1, map->row + 1, reason));
}

static void append(const mapper *map, int_list *list, int64_t item) {
  JOB_APPEND(map->job, int32_t, list->items, list->count, (int32_t)item);
}

static void add(const mapper *map, event_column_name name, double value) {
  event_column *column = &map->out->columns[name];
  column->values = job_grow(map->job, column->values, (size_t)column->count,
                            column->is_int ? sizeof(int32_t) : sizeof(double));
  if (column->is_int)
    ((int32_t *)column->values)[column->count++] = (int32_t)value;
  else
    ((double *)column->values)[column->count++] = value;
}

/* Inputs */

static int64_t place_of(const event_input *input, int row, int k) {
  return input->first + (int64_t)(input->rows > 1 ? row : 0) * input->width + k;
}

static double value_at(const solver_input *whole, int64_t place) {
  if (!whole->values) return NAN;
  return whole->type.base == LANG_INT ? ((const int32_t *)whole->values)[place]
                                      : ((const double *)whole->values)[place];
}

static double element(const mapper *map, int which, int row, int k) {
  const event_input *input = &map->own->inputs[which];
  return value_at(input->whole, place_of(input, row, k));
}

static double cell(const mapper *map, int which) { return element(map, which, map->row, 0); }

/* Whether a later row has the same element. A parameter's is then noted as a twin. */
static bool repeats(const mapper *map, int which, int row, int later, int k) {
  const event_input *input = &map->own->inputs[which];
  if (input->rows == 1) return true;
  const double value = element(map, which, row, k);
  if (value != element(map, which, later, k) || !isfinite(value)) return false;
  const int64_t offset = input->whole->offset;
  if (!input->whole->is_data)
    map->out->twins[offset + place_of(input, later, k)] =
        (int32_t)(1 + offset + place_of(input, row, k));
  return true;
}

static void read_inputs(const mapper *map, int64_t member) {
  for (int i = 0; i < EVENTS_INPUT_COUNT; i++) {
    const solver_input *whole = &map->site->inputs[i];
    const int rank = lang_type_rank(whole->type);
    const int32_t *dims = whole->dims + (whole->is_shared ? 0 : member * rank);
    event_input *input = &map->own->inputs[i];
    *input = (event_input){whole, 0, rank > 0 ? dims[0] : 1, rank > 1 ? dims[1] : 1};
    const event_input *before = member > 0 ? &map->own[-1].inputs[i] : input;
    if (member > 0 && !whole->is_shared)
      input->first = before->first + (int64_t)before->rows * before->width;
    const int rows = map->own->inputs[EVENTS_TIME].rows;
    const bool is_by_row = i >= EVENTS_TIME && i < EVENTS_CONTROLS;
    if (input->width != before->width)
      refuse(map, "theta, x_r and x_i must have the same size for all subjects");
    if (!whole->is_data && (i < EVENTS_THETA || i > EVENTS_TLAG))
      refuse(map, "time, amt, rate and ii must be data");
    if ((is_by_row &&
         (rows == 0 || (input->rows != rows && (i < EVENTS_THETA || input->rows != 1)))) ||
        ((i == EVENTS_BIOVAR || i == EVENTS_TLAG) && input->width < map->out->states))
      refuse(map, "the arguments' sizes do not match");
  }
}

/* Occasions */

static bool is_dose(const mapper *map) {
  return cell(map, EVENTS_EVID) == 1 || cell(map, EVENTS_EVID) == 4;
}

static bool row_repeats(const mapper *map, int which, int row) {
  bool holds = true;
  for (int k = 0; k < map->own->inputs[which].width; k++)
    holds &= repeats(map, which, row, map->row, k);
  return holds;
}

static void start_occasion(const mapper *map) {
  subject *own = map->own;
  const event_input *theta = &own->inputs[EVENTS_THETA];
  const int count = own->occasions.count;
  for (int k = 0; k < theta->width; k++) {
    const bool is_new =
        count == 0 || !repeats(map, EVENTS_THETA, own->occasions.items[count - 1], map->row, k);
    if (is_new) append(map, &own->rhs, place_of(theta, map->row, k));
    append(map, &own->slots,
           is_new ? own->rhs.count : own->slots.items[own->slots.count - theta->width]);
  }
  append(map, &own->occasions, map->row);
  if (!theta->whole->is_data && count > 0 && own->rhs.count > MOST_PARAMETERS)
    refuse(map, "theta changes too often, in more than 128 elements");
}

/* A row's parameters count if time passes before it, or if it is at steady state. */
static void find_occasions(mapper *map) {
  const int_list *occasions = &map->own->occasions;
  double steady_time = NAN;
  for (map->row = 0; map->row < map->own->inputs[EVENTS_TIME].rows; map->row++) {
    const bool is_steady = is_dose(map) && cell(map, EVENTS_SS) != 0;
    if (is_steady) steady_time = cell(map, EVENTS_TIME);
    if (!is_steady &&
        (map->row == 0 || cell(map, EVENTS_TIME) == element(map, EVENTS_TIME, map->row - 1, 0)))
      continue;
    const int last = occasions->count ? occasions->items[occasions->count - 1] : -1;
    if (last >= 0 && row_repeats(map, EVENTS_THETA, last) && row_repeats(map, EVENTS_X_R, last) &&
        row_repeats(map, EVENTS_X_I, last))
      continue;
    if (last >= 0 && element(map, EVENTS_TIME, map->row - 1, 0) == steady_time)
      refuse(map, "theta, x_r or x_i changes at the time of a steady state");
    start_occasion(map);
  }
  map->row = 0;
  if (occasions->count == 0) start_occasion(map);
}

/* Members with fewer occasions repeat their last. */
static void add_occasions(const mapper *map) {
  const subject *own = map->own;
  const event_input *theta = &own->inputs[EVENTS_THETA];
  for (int i = 0; i < map->out->occasions; i++) {
    const int occasion = i < own->occasions.count ? i : own->occasions.count - 1;
    const int row = own->occasions.items[occasion];
    add(map, COLUMN_KNOTS, element(map, EVENTS_TIME, occasion ? row - 1 : 0, 0));
    for (int k = 0; k < theta->width; k++)
      add(map, COLUMN_SLOTS, own->slots.items[occasion * theta->width + k]);
    for (int k = 0; k < own->inputs[EVENTS_X_R].width; k++)
      add(map, COLUMN_X_R, element(map, EVENTS_X_R, row, k));
    for (int k = 0; k < own->inputs[EVENTS_X_I].width; k++)
      add(map, COLUMN_X_I, element(map, EVENTS_X_I, row, k));
  }
}

/* Doses */

typedef struct dosing_record {
  double values[COLUMN_DOSE_COUNTS];
} dosing_record;

static void add_record(const mapper *map, dosing_record record) {
  record.values[COLUMN_TIME] = cell(map, EVENTS_TIME);
  for (event_column_name i = 0; i < COLUMN_DOSE_COUNTS; i++) add(map, i, record.values[i]);
}

/* Unlike NONMEM's reset, this leaves infusions and repeats to go on. */
static void add_emptying(const mapper *map, int first, int last) {
  for (int cmt = first; cmt <= last && map->row > 0; cmt++)
    add_record(map, (dosing_record){{[COLUMN_EVID] = 2, [COLUMN_CMT] = -cmt}});
}

/* Finds how long a compartment's biovar and tlag hold from this row, and gives them slots. */
static void follow_dose_parameters(mapper *map, int k) {
  subject *own = map->own;
  int *change = &map->changes[k];
  if (*change > map->row) return;
  for (*change = map->row + 1; *change < own->inputs[EVENTS_TIME].rows; ++*change)
    if (!repeats(map, EVENTS_BIOVAR, map->row, *change, k) ||
        !repeats(map, EVENTS_TLAG, map->row, *change, k))
      break;
  for (int i = 0; i < 2; i++) {
    const event_input *input = &own->inputs[EVENTS_BIOVAR + i];
    if (input->whole->is_data) continue;
    append(map, &own->doses, input->whole->offset + place_of(input, map->row, k));
    map->dose_slots[k][i] = own->doses.count;
  }
  if (own->doses.count > MOST_PARAMETERS) refuse(map, "biovar or tlag changes too often");
}

/* A bolus of this row's amount, without its lag. */
static dosing_record bolus_of(mapper *map, double *scale) {
  const int k = (int)cell(map, EVENTS_CMT) - 1;
  if (k < 0 || k >= map->out->states) refuse(map, "there is no such compartment");
  follow_dose_parameters(map, k);
  *scale = map->dose_slots[k][0] ? 1 : element(map, EVENTS_BIOVAR, map->row, k);
  return (dosing_record){{[COLUMN_AMT] = *scale * cell(map, EVENTS_AMT),
                          [COLUMN_EVID] = 1,
                          [COLUMN_CMT] = k + 1,
                          [COLUMN_BIOVAR_SLOT] = map->dose_slots[k][0]}};
}

static void make_steady(const mapper *map, double scale, dosing_record *dose) {
  double *values = dose->values;
  if (values[COLUMN_DUR] > values[COLUMN_II])
    refuse(map, "an infusion at steady state is longer than its interval");
  if (values[COLUMN_II] == 0 && values[COLUMN_BIOVAR_SLOT] != 0)
    refuse(map, "a constant infusion's biovar must be data");
  if (values[COLUMN_II] == 0) values[COLUMN_RATE] = scale * cell(map, EVENTS_RATE);
  const bool overwrites = cell(map, EVENTS_SS) != 2 || cell(map, EVENTS_EVID) == 4;
  const bool has_pending = map->busy_until >= cell(map, EVENTS_TIME);
  if (overwrites && has_pending) add_emptying(map, 1, (int)map->out->states);
  values[COLUMN_SS] = overwrites && !has_pending ? 1 : 2;
}

static void add_dose(mapper *map) {
  double scale = 1;
  dosing_record dose = bolus_of(map, &scale);
  double *values = dose.values;
  const int k = (int)values[COLUMN_CMT] - 1;
  const double given_lag = element(map, EVENTS_TLAG, map->row, k);
  const double lag = map->dose_slots[k][1] ? INFINITY : given_lag > 1e-12 ? given_lag : 0;
  const bool is_steady = cell(map, EVENTS_SS) != 0;
  const bool resets = cell(map, EVENTS_EVID) == 4;
  values[COLUMN_LAG_SLOT] = map->dose_slots[k][1];
  values[COLUMN_KNOWN_LAG] = isinf(lag) ? 0 : lag;
  values[COLUMN_ADDL] = cell(map, EVENTS_ADDL);
  if (is_steady || values[COLUMN_ADDL] > 0) values[COLUMN_II] = cell(map, EVENTS_II);
  if (cell(map, EVENTS_RATE) > 0)
    values[COLUMN_DUR] = cell(map, EVENTS_AMT) / cell(map, EVENTS_RATE);
  if (lag > 0 && (is_steady || resets)) refuse(map, "a steady state or a reset may lag");
  if (resets && values[COLUMN_ADDL] > 0) refuse(map, "a reset is repeated");
  const double span = lag + values[COLUMN_ADDL] * values[COLUMN_II] + values[COLUMN_DUR];
  const double end = cell(map, EVENTS_TIME) + span;
  if (map->changes[k] < map->own->inputs[EVENTS_TIME].rows &&
      end > element(map, EVENTS_TIME, map->changes[k] - 1, 0))
    refuse(map, "biovar or tlag may change before all of this dose is given");
  if (is_steady)
    make_steady(map, scale, &dose);
  else if (resets)
    add_emptying(map, 1, (int)map->out->states);
  if (span > 0) map->busy_until = fmax(map->busy_until, end);
  map->out->has_lags |= lag > 0;
  add_record(map, dose);
}

/* Each row is a record, after whatever it does. */
static void add_row(mapper *map) {
  const int evid = (int)cell(map, EVENTS_EVID);
  const int cmt = (int)cell(map, EVENTS_CMT);
  double scale = 1;
  if (is_dose(map)) add_dose(map);
  if (evid == 3) add_emptying(map, 1, (int)map->out->states);
  if (evid == 2 && cmt < 0 && cmt >= -map->out->states) add_emptying(map, -cmt, -cmt);
  if (evid == 8) {
    const dosing_record dose = bolus_of(map, &scale);
    add_emptying(map, cmt, cmt);
    add_record(map, dose);
  }
  add_record(map, (dosing_record){{[COLUMN_CMT] = 1}});
  add(map, COLUMN_TS, cell(map, EVENTS_TIME));
}

static void add_rows(mapper *map) {
  event_ensemble *out = map->out;
  const int64_t before = out->columns[COLUMN_TIME].count;
  const int rows = map->own->inputs[EVENTS_TIME].rows;
  const double last_time = element(map, EVENTS_TIME, rows - 1, 0);
  double stops = rows;
  double steady_states = 0;
  map->busy_until = -INFINITY;
  memset(map->changes, 0, (size_t)out->states * sizeof *map->changes);
  add(map, COLUMN_T0, element(map, EVENTS_TIME, 0, 0));
  for (map->row = 0; map->row < rows; map->row++) {
    add_row(map);
    steady_states += is_dose(map) && cell(map, EVENTS_SS) != 0;
    if (is_dose(map) && cell(map, EVENTS_ADDL) > 0)
      stops +=
          fmin(cell(map, EVENTS_ADDL), (last_time - cell(map, EVENTS_TIME)) / cell(map, EVENTS_II));
  }
  add(map, COLUMN_RECORD_COUNTS, rows);
  add(map, COLUMN_DOSE_COUNTS, (double)(out->columns[COLUMN_TIME].count - before));
  out->stops += stops + steady_states * (double)(out->states + 4);
  out->most_stops = fmax(out->most_stops, stops + steady_states * MOST_STEADY_INTERVALS);
}

/* The ensemble */

static void add_parameters(const mapper *map, int64_t member) {
  const event_ensemble *out = map->out;
  const subject *own = map->own;
  const solver_input *theta = &map->site->inputs[EVENTS_THETA];
  for (int k = 0; k < out->rhs.size; k++) {
    const bool is_own = k < own->rhs.count;
    out->rhs.places[member * out->rhs.size + k] =
        is_own ? (int32_t)theta->offset + own->rhs.items[k] : -1;
    if (theta->is_data) add(map, COLUMN_THETA, is_own ? value_at(theta, own->rhs.items[k]) : 0);
  }
  for (int k = 0; k < out->doses.size; k++)
    out->doses.places[member * out->doses.size + k] =
        k < own->doses.count ? own->doses.items[k] : -1;
}

/* Gives a column an item for each member, or one for all if they are the same. */
static void divide(event_column *column, int64_t members) {
  column->size = column->count / members;
  const size_t bytes = (size_t)column->size * (column->is_int ? sizeof(int32_t) : sizeof(double));
  const char *values = column->values;
  const bool is_shared =
      bytes == 0 || memcmp(values, values + bytes, bytes * (size_t)(members - 1)) == 0;
  column->count = is_shared ? 1 : members;
}

static void map_site(lang_job *job, void *context) {
  mapper *map = context;
  event_ensemble *out = map->out;
  const solver_site *site = map->site;
  map->job = job;
  map->own = map->subjects = job_new(job, (size_t)site->members, sizeof(subject));
  out->states = (int64_t)value_at(&site->inputs[EVENTS_STATES], 0);
  if (!site->inputs[EVENTS_STATES].is_shared || out->states < 1 || out->states > MOST_STATES)
    refuse(map, "all subjects must have the same number of compartments, from 1 to 128");
  out->twins = job_new(job, (size_t)site->gathered_size + 1, sizeof(int32_t));
  for (event_column_name i = 0; i < COLUMN_COUNT; i++)
    out->columns[i] = (event_column){.size = 1,
                                     .is_int = (i >= COLUMN_EVID && i <= COLUMN_RECORD_COUNTS) ||
                                               i == COLUMN_X_I || i == COLUMN_SLOTS};
  for (int64_t member = 0; member < site->members; member++) {
    const subject *own = map->own = &map->subjects[member];
    map->row = 0;
    read_inputs(map, member);
    find_occasions(map);
    add_rows(map);
    out->occasions = larger(out->occasions, own->occasions.count);
    out->rhs.size = larger(out->rhs.size, own->rhs.count);
    out->doses.size = larger(out->doses.size, own->doses.count);
  }
  out->rhs.places = job_new(job, (size_t)(site->members * out->rhs.size) + 1, sizeof(int32_t));
  out->doses.places = job_new(job, (size_t)(site->members * out->doses.size) + 1, sizeof(int32_t));
  for (int64_t member = 0; member < site->members; member++) {
    map->own = &map->subjects[member];
    add_occasions(map);
    add_parameters(map, member);
  }
  for (event_column_name i = COLUMN_THETA; i <= COLUMN_KNOTS; i++)
    divide(&out->columns[i], site->members);
  if (site->inputs[EVENTS_THETA].is_data) out->rhs.size = 0;
}

ofg_status event_site_map(const solver_site *site, lang_arena *arena, event_ensemble *out) {
  *out = (event_ensemble){0};
  return job_run(map_site, &(mapper){site, out}, arena);
}
