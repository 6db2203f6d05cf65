/* Makes and frees plans: places the jobs, and sends each rank the data of its own. */
#include "plan.h"

#include <stdlib.h>
#include <string.h>

/* MPI's counts are ints, so long data goes in pieces. */
static const int64_t PIECE_BYTES = 1 << 30;

/* A parcel is this head, and then for each array its ofg_array and its elements. */
typedef struct parcel_head {
  span at;
  int64_t array_count;
} parcel_head;

typedef struct courier {
  job_source *read_job;
  void *source;
  char *parcel;
  /* For each rank: how many jobs it gets, and the bytes of its largest parcel. */
  struct consignment {
    int64_t jobs, bytes;
  } * consignments;
} courier;

ofg_mpi_plan *plan_new(ofg_mpi_team *team, const plan_kind *kind) {
  ofg_mpi_plan *plan = allocate(1, sizeof *plan);
  int *tables = allocate(team->size, 4 * sizeof *tables);
  if (!plan || !tables) {
    free(plan);
    free(tables);
    return NULL;
  }
  *plan = (ofg_mpi_plan){.team = team, .kind = kind, .next = team->plans, .references = 1};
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
  for (job *mine = plan->jobs; mine < plan->jobs + plan->job_count; mine++) {
    if (mine->state && plan->spec.free_state) plan->spec.free_state(mine->state);
    for (int64_t i = 0; i < mine->data_count; i++) ofg_data_release(mine->data[i]);
    free(mine->data);
  }
  ofg_mpi_team *team = plan->team;
  team->counters.jobs -= plan->job_count;
  ofg_mpi_plan **link = &team->plans;
  while (*link != plan) link = &(*link)->next;
  *link = plan->next;
  free(plan->jobs);
  free(plan->postings);
  free(plan->shared.numbers);
  free(plan->inputs.numbers);
  free(plan->outputs.numbers);
  free(plan->delivery.numbers);
  free(plan->input_counts);
  free(plan);
  team_release(team);
}

ofg_status plan_post(ofg_mpi_plan *plan, int64_t count) {
  if (count < 0 || count >= INT32_MAX)
    return fail(OFG_ERROR_SHAPE, "there cannot be %lld jobs", (long long)count);
  plan->postings = allocate(count, sizeof *plan->postings);
  if (!plan->postings) return OFG_ERROR_MEMORY;
  plan->posting_count = count;
  return OFG_OK;
}

ofg_status plan_blame(const ofg_mpi_plan *plan, const job *mine, ofg_status status) {
  if (status == OFG_OK || !plan->kind->unit) return status;
  long long first = mine->at.first[AXIS_OWN], count = mine->at.count[AXIS_OWN];
  return fail(status, "in the shard of %ss %lld to %lld, which counts them from 1: %s",
              plan->kind->unit, first + 1, first + count, ofg_last_error());
}

static int by_index(const void *left, const void *right) {
  int64_t a = ((const posting *)left)->at.index, b = ((const posting *)right)->at.index;
  return (a > b) - (a < b);
}

static int by_falling_cost(const void *left, const void *right) {
  double a = ((const posting *)left)->cost, b = ((const posting *)right)->cost;
  return a == b ? by_index(left, right) : a < b ? 1 : -1;
}

/* Longest first, each to the rank with the least so far: within 4/3 of the best (Graham, 1969). */
static ofg_status place(ofg_mpi_plan *plan, struct consignment *consignments) {
  double *loads = allocate(plan->team->size, sizeof *loads);
  if (!loads) return OFG_ERROR_MEMORY;
  posting *all = plan->postings;
  qsort(all, (size_t)plan->posting_count, sizeof *all, by_falling_cost);
  for (posting *each = all; each < all + plan->posting_count; each++) {
    int best = 0;
    for (int rank = 1; rank < plan->team->size; rank++)
      if (loads[rank] < loads[best] ||
          (loads[rank] == loads[best] && consignments[rank].jobs < consignments[best].jobs))
        best = rank;
    each->rank = best;
    loads[best] += each->cost;
    consignments[best].jobs++;
  }
  qsort(all, (size_t)plan->posting_count, sizeof *all, by_index);
  free(loads);
  return OFG_OK;
}

static int64_t padded_bytes(const ofg_array *array) {
  return (elements(array) * element_bytes(array) + 7) / 8 * 8;
}

/* Measures a job's parcel, and also writes it unless `parcel` is NULL. */
static ofg_status pack(const courier *c, const posting *each, char *parcel, int64_t *bytes) {
  const ofg_array *arrays = NULL;
  parcel_head head = {each->at};
  TRY(c->read_job(c->source, each->at.index, &arrays, &head.array_count));
  if (parcel) memcpy(parcel, &head, sizeof head);
  *bytes = sizeof head;
  for (const ofg_array *array = arrays; array < arrays + head.array_count; array++) {
    if (parcel) {
      memcpy(parcel + *bytes, array, sizeof *array);
      array_pack(array, parcel + *bytes + sizeof *array);
    }
    *bytes += (int64_t)sizeof *array + padded_bytes(array);
  }
  return OFG_OK;
}

static ofg_status unpack(ofg_mpi_plan *plan, const char *parcel) {
  const parcel_head *head = (const parcel_head *)parcel;
  job *mine = &plan->jobs[plan->job_count++];
  plan->team->counters.jobs++;
  mine->at = head->at;
  mine->data = allocate(head->array_count, sizeof(ofg_data *));
  if (!mine->data) return OFG_ERROR_MEMORY;
  for (parcel += sizeof *head; mine->data_count < head->array_count; mine->data_count++) {
    const ofg_array *sent = (const ofg_array *)parcel;
    ofg_array array = ofg_items((const double *)(sent + 1), sent->size, sent->count);
    array.type = sent->type;
    TRY(ofg_data_put(plan->team->context, OFG_UID_FROM_CONTENT, &array,
                     &mine->data[mine->data_count]));
    parcel += (int64_t)sizeof array + padded_bytes(&array);
  }
  return OFG_OK;
}

/* On rank 0: completes the postings, and says what each rank will get. */
static ofg_status consign(ofg_mpi_plan *plan, courier *c) {
  c->consignments = allocate(plan->team->size, sizeof *c->consignments);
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
  TRY(place(plan, c->consignments));
  for (posting *each = plan->postings; each < plan->postings + plan->posting_count; each++) {
    int64_t bytes = 0;
    TRY(pack(c, each, NULL, &bytes));
    if (bytes > c->consignments[each->rank].bytes) c->consignments[each->rank].bytes = bytes;
    if (bytes > c->consignments[0].bytes) c->consignments[0].bytes = bytes;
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
  ofg_status status = OFG_OK;
  for (int64_t i = 0; i < (team->rank == 0 ? plan->posting_count : jobs); i++) {
    int rank = team->rank == 0 ? plan->postings[i].rank : team->rank;
    int64_t bytes = 0;
    if (team->rank == 0) pack(c, &plan->postings[i], c->parcel, &bytes); /* it worked before */
    if (rank != 0) carry(team, rank, c->parcel, bytes);
    if (rank == team->rank && status == OFG_OK) status = unpack(plan, c->parcel);
  }
  int64_t latest = plan->job_count - 1;
  for (int64_t i = 0; plan->kind->prepare && status == OFG_OK && i < plan->job_count; i++) {
    status = plan_blame(plan, &plan->jobs[i], plan->kind->prepare(plan, &plan->jobs[i]));
    latest = i;
  }
  return team_settle(team, status, status == OFG_OK ? 0 : plan->jobs[latest].at.index + 1);
}

static ofg_status distribute(ofg_mpi_plan *plan, courier *c) {
  ofg_mpi_team *team = plan->team;
  TRY(team_settle(team, team->rank == 0 ? consign(plan, c) : OFG_OK, 0));
  struct consignment mine;
  MPI_Scatter(c->consignments, 2, MPI_INT64_T, &mine, 2, MPI_INT64_T, 0, team->ranks);
  plan->jobs = allocate(mine.jobs, sizeof *plan->jobs);
  c->parcel = allocate(mine.bytes, 1);
  TRY(team_settle(team, plan->jobs && c->parcel ? OFG_OK : OFG_ERROR_MEMORY, 0));
  return deliver(plan, c, mine.jobs);
}

ofg_status plan_scatter(ofg_mpi_team *team, ofg_mpi_plan *plan, ofg_status status,
                        job_source *read_job, void *source, ofg_mpi_plan **result) {
  courier c = {read_job, source};
  status = team_settle(team, status, 0);
  if (status == OFG_OK) status = distribute(plan, &c);
  free(c.parcel);
  free(c.consignments);
  if (status != OFG_OK) {
    ofg_mpi_plan_destroy(plan);
    return status;
  }
  plan->serial = ++team->last_serial;
  *result = plan;
  return OFG_OK;
}
