/* Makes and frees plans: places the jobs, and sends each rank the data of its own. */
#include "plan.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "balance.h"

/* MPI's counts are ints, so long data goes in pieces. */
static const int64_t PIECE_BYTES = 1 << 30;

/* A parcel is this head, and then for each array its ofg_array and its elements. */
typedef struct parcel_head {
  span at;
  int64_t array_count;
} parcel_head;

/* How many jobs and arrays a rank gets, and the bytes of its largest parcel. */
typedef struct consignment {
  int64_t jobs, arrays, bytes;
} consignment;

typedef struct courier {
  job_source *read_job;
  void *source;
  char *parcel;
  consignment *consignments; /* for each rank */
} courier;

ofg_mpi_plan *plan_new(ofg_mpi_team *team, const plan_kind *kind) {
  ofg_mpi_plan *plan = allocate_counted(team->context, 1, sizeof *plan);
  int *tables = allocate_counted(team->context, team->size, 4 * sizeof *tables);
  if (!plan || !tables) {
    free_counted(plan);
    free_counted(tables);
    return NULL;
  }
  *plan = (ofg_mpi_plan){.team = team, .kind = kind, .next = team->plans, .references = 1};
  plan->includes.context = team->context;
  plan->input_counts = tables;
  plan->input_offsets = plan->input_counts + team->size;
  plan->output_counts = plan->input_offsets + team->size;
  plan->output_offsets = plan->output_counts + team->size;
  team->plans = plan;
  team->references++;
  return plan;
}

void ofg_mpi_plan_destroy(ofg_mpi_plan *plan) {
  if (!plan || --plan->references > 0) return;
  for (job *mine = plan->jobs; mine < plan->jobs + plan->job_count; mine++)
    if (mine->state && plan->spec.free_state) plan->spec.free_state(mine->state);
  for (int64_t i = 0; i < plan->data_count; i++) ofg_data_release(plan->data[i]);
  ofg_mpi_team *team = plan->team;
  team->counters.jobs -= plan->job_count;
  ofg_mpi_plan **link = &team->plans;
  while (*link != plan) link = &(*link)->next;
  *link = plan->next;
  free_counted(plan->jobs);
  free_counted(plan->data);
  free_counted(plan->postings);
  free_counted(plan->dealt);
  for (int axis = 0; axis < AXES; axis++) free_counted(plan->items.starts[axis]);
  free_counted(plan->includes.readings);
  free_counted(plan->shared.numbers);
  free_counted(plan->inputs.numbers);
  free_counted(plan->outputs.numbers);
  free_counted(plan->delivery.numbers);
  free_counted(plan->input_counts);
  free_counted(plan);
  team_release(team);
}

ofg_status plan_post(ofg_mpi_plan *plan, int64_t count) {
  if (count < 0 || count >= INT32_MAX)
    return fail(OFG_ERROR_SHAPE, "there cannot be %lld jobs", (long long)count);
  plan->postings = allocate_counted(plan->team->context, count, sizeof *plan->postings);
  if (!plan->postings) return OFG_ERROR_MEMORY;
  plan->posting_count = count;
  return OFG_OK;
}

ofg_status plan_check_cost(double cost) {
  if (cost >= 0 && isfinite(cost)) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "the cost is %g, but must be finite and not negative", cost);
}

/* Members are dealt, so the first that fails need not be in the first shard that does. Its number
 * comes from the message: asking for members' statuses would cost every call a transfer. */
static int64_t place_of(const ofg_mpi_plan *plan, const job *mine) {
  static const char member[] = "member ";
  const char *message = ofg_last_error();
  bool names_one = plan->kind->unit && !strncmp(message, member, strlen(member));
  int64_t number = names_one ? strtoll(message + strlen(member), NULL, 10) : 0;
  return number > 0 ? number : mine->at.index + 1;
}

void plan_keep_worst(failure *worst, const ofg_mpi_plan *plan, const job *mine, ofg_status status) {
  if (status == OFG_OK) return;
  int64_t place = place_of(plan, mine);
  bool is_same_class = ofg_is_reject(status) == ofg_is_reject(worst->status);
  if (worst->status != OFG_OK && (is_same_class ? place >= worst->place : ofg_is_reject(status)))
    return;
  /* Only these messages have sizes, which are the shard's. */
  if (plan->kind->unit && (status == OFG_ERROR_SHAPE || status == OFG_ERROR_LIMIT))
    set_message("in a shard of %lld %ss: %s", (long long)mine->at.count[AXIS_OWN], plan->kind->unit,
                ofg_last_error());
  *worst = (failure){status, mine->at.index + 1, place};
  snprintf(worst->message, sizeof worst->message, "%s", ofg_last_error());
}

static ofg_status place(ofg_mpi_plan *plan) {
  ofg_context *context = plan->team->context;
  work_item *items = allocate_counted(context, plan->posting_count, sizeof *items);
  if (!items) return OFG_ERROR_MEMORY;
  for (int64_t i = 0; i < plan->posting_count; i++) items[i].cost = plan->postings[i].cost;
  ofg_status status = balance(context, items, plan->posting_count, plan->team->size);
  for (int64_t i = 0; i < plan->posting_count; i++) plan->postings[i].rank = items[i].bin;
  free_counted(items);
  return status;
}

static int64_t padded_bytes(const ofg_array *array) {
  return (elements(array) * element_bytes(array) + 7) / 8 * 8;
}

/* Measures a job's parcel, and also writes it unless `parcel` is NULL. */
static ofg_status pack(const courier *c, const posting *each, char *parcel, consignment *size) {
  const ofg_array *arrays = NULL;
  parcel_head head = {each->at};
  TRY(c->read_job(c->source, each->at.index, &arrays, &head.array_count));
  if (parcel) memcpy(parcel, &head, sizeof head);
  *size = (consignment){1, head.array_count, sizeof head};
  for (const ofg_array *array = arrays; array < arrays + head.array_count; array++) {
    if (parcel) {
      memcpy(parcel + size->bytes, array, sizeof *array);
      array_pack(array, parcel + size->bytes + sizeof *array);
    }
    size->bytes += (int64_t)sizeof *array + padded_bytes(array);
  }
  return OFG_OK;
}

static ofg_status unpack(ofg_mpi_plan *plan, job *mine, const char *parcel) {
  const parcel_head *head = (const parcel_head *)parcel;
  plan->team->counters.jobs++;
  mine->at = head->at;
  mine->data = plan->data + plan->data_count;
  for (parcel += sizeof *head; mine->data_count < head->array_count; mine->data_count++) {
    const ofg_array *sent = (const ofg_array *)parcel;
    ofg_array array = ofg_items((const double *)(sent + 1), sent->size, sent->count);
    array.type = sent->type;
    TRY(ofg_data_put(plan->team->context, OFG_UID_FROM_CONTENT, &array,
                     &mine->data[mine->data_count]));
    plan->data_count++;
    parcel += (int64_t)sizeof array + padded_bytes(&array);
  }
  return OFG_OK;
}

/* On rank 0: completes the postings, and says what each rank will get. */
static ofg_status consign(ofg_mpi_plan *plan, courier *c) {
  c->consignments =
      allocate_counted(plan->team->context, plan->team->size, sizeof *c->consignments);
  if (!c->consignments) return OFG_ERROR_MEMORY;
  for (int64_t index = 0; index < plan->posting_count; index++) {
    span *at = &plan->postings[index].at;
    at->index = index;
    at->count[AXIS_NONE] = 1;
    for (int axis = AXIS_OWN; axis < AXES; axis++) {
      at->first[axis] = plan->totals[axis];
      plan->totals[axis] += at->count[axis];
    }
  }
  plan->totals[AXIS_NONE] = 1;
  TRY(place(plan));
  for (posting *each = plan->postings; each < plan->postings + plan->posting_count; each++) {
    consignment size, *to = &c->consignments[each->rank];
    TRY(pack(c, each, NULL, &size));
    to->jobs++;
    to->arrays += size.arrays;
    if (size.bytes > to->bytes) to->bytes = size.bytes;
    if (size.bytes > c->consignments[0].bytes) c->consignments[0].bytes = size.bytes;
  }
  return OFG_OK;
}

/* Moves a parcel from rank 0 to `rank`, both of which call this. */
static void carry(ofg_mpi_team *team, int rank, char *parcel, int64_t bytes) {
  if (team->rank == 0)
    MPI_Send(&bytes, 1, MPI_INT64_T, rank, 0, team->ranks);
  else
    MPI_Recv(&bytes, 1, MPI_INT64_T, 0, 0, team->ranks, MPI_STATUS_IGNORE);
  for (int64_t done = 0; done < bytes; done += PIECE_BYTES) {
    int piece = (int)(bytes - done < PIECE_BYTES ? bytes - done : PIECE_BYTES);
    if (team->rank == 0)
      MPI_Send(parcel + done, piece, MPI_BYTE, rank, 0, team->ranks);
    else
      MPI_Recv(parcel + done, piece, MPI_BYTE, 0, 0, team->ranks, MPI_STATUS_IGNORE);
  }
  team->counters.data_bytes += bytes;
}

/* After a failure, a rank still takes its other parcels, so that rank 0 is not left waiting. */
static ofg_status deliver(ofg_mpi_plan *plan, const courier *c, int64_t jobs) {
  ofg_mpi_team *team = plan->team;
  failure worst = {OFG_OK};
  for (int64_t i = 0; i < (team->rank == 0 ? plan->posting_count : jobs); i++) {
    int rank = team->rank == 0 ? plan->postings[i].rank : team->rank;
    consignment size = {0};
    if (team->rank == 0) pack(c, &plan->postings[i], c->parcel, &size); /* it worked before */
    if (rank != 0) carry(team, rank, c->parcel, size.bytes);
    if (rank != team->rank || worst.status != OFG_OK) continue;
    job *mine = &plan->jobs[plan->job_count++];
    plan_keep_worst(&worst, plan, mine, unpack(plan, mine, c->parcel));
  }
  if (plan->kind->prepare && worst.status == OFG_OK)
    for (job *mine = plan->jobs; mine < plan->jobs + plan->job_count; mine++)
      plan_keep_worst(&worst, plan, mine, plan->kind->prepare(plan, mine));
  return team_settle_jobs(team, &worst, &(bool){false});
}

static ofg_status distribute(ofg_mpi_plan *plan, courier *c) {
  ofg_mpi_team *team = plan->team;
  TRY(team_settle(team, team->rank == 0 ? consign(plan, c) : OFG_OK));
  consignment mine;
  MPI_Scatter(c->consignments, sizeof mine, MPI_BYTE, &mine, sizeof mine, MPI_BYTE, 0, team->ranks);
  plan->jobs = allocate_counted(team->context, mine.jobs, sizeof *plan->jobs);
  plan->data = allocate_counted(team->context, mine.arrays, sizeof(ofg_data *));
  c->parcel = allocate_counted(team->context, mine.bytes, 1);
  TRY(team_settle(team, plan->jobs && plan->data && c->parcel ? OFG_OK : OFG_ERROR_MEMORY));
  return deliver(plan, c, mine.jobs);
}

ofg_status plan_scatter(ofg_mpi_team *team, ofg_mpi_plan *plan, ofg_status status,
                        job_source *read_job, void *source, ofg_mpi_plan **result) {
  courier c = {read_job, source};
  status = team_settle(team, status);
  if (status == OFG_OK) status = distribute(plan, &c);
  free_counted(c.parcel);
  free_counted(c.consignments);
  if (status != OFG_OK) {
    ofg_mpi_plan_destroy(plan);
    return status;
  }
  plan->serial = ++team->last_serial;
  *result = plan;
  return OFG_OK;
}
