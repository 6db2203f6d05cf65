/* One evaluation of any plan: meet, send parameters, run the jobs, settle, and gather results. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "ports.h"

/* The words of an evaluation's note. */
enum { SERIAL, HAS_FAILED, HAS_NEW_SHAPES };

static int64_t nanoseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static ofg_status reserve(const ofg_mpi_plan *plan, buffer *block, int64_t numbers) {
  if (numbers > INT32_MAX)
    return fail(OFG_ERROR_LIMIT, "an evaluation would move %lld numbers, and the limit is %d",
                (long long)numbers, INT32_MAX);
  if (block->numbers && block->capacity >= numbers) return OFG_OK;
  free_counted(block->numbers);
  *block = (buffer){allocate_counted(plan->team->context, numbers, sizeof(double)), numbers};
  return block->numbers ? OFG_OK : OFG_ERROR_MEMORY;
}

/* Sizes a buffer for the jobs that this rank knows: all of them on rank 0, and its own elsewhere.
 */
static ofg_status fit_buffer(ofg_mpi_plan *plan, int64_t direction, buffer *block, int *counts,
                             int *offsets) {
  const ofg_mpi_team *team = plan->team;
  memset(counts, 0, (size_t)team->size * sizeof *counts);
  int64_t total = 0;
  for (int64_t i = 0; i < (team->rank == 0 ? plan->posting_count : plan->job_count); i++) {
    const span *at = team->rank == 0 ? &plan->postings[i].at : &plan->jobs[i].at;
    int64_t numbers = layout_numbers(&plan->shapes, direction, at);
    if ((total += numbers) > INT32_MAX) break;
    counts[team->rank == 0 ? plan->postings[i].rank : team->rank] += (int)numbers;
  }
  for (int rank = 1; rank < team->size; rank++)
    offsets[rank] = offsets[rank - 1] + counts[rank - 1];
  return reserve(plan, block, total);
}

static ofg_status fit_buffers(ofg_mpi_plan *plan, const checked_call *call) {
  int64_t shared = 0, delivered = 0;
  plan->has_inputs = false;
  for (int64_t i = 0; i < plan->shapes.count; i++) {
    const port *each = &plan->shapes.ports[i];
    if (each->direction == PORT_INPUT && each->axis == AXIS_NONE) shared += each->size;
    if (each->direction == PORT_INPUT && each->axis != AXIS_NONE) plan->has_inputs = true;
    if (each->direction == PORT_OUTPUT && call) delivered += elements(&call->arrays[i]);
  }
  TRY(reserve(plan, &plan->shared, shared));
  plan->shared_count = (int)shared;
  TRY(reserve(plan, &plan->delivery, delivered));
  TRY(fit_buffer(plan, PORT_INPUT, &plan->inputs, plan->input_counts, plan->input_offsets));
  return fit_buffer(plan, PORT_OUTPUT, &plan->outputs, plan->output_counts, plan->output_offsets);
}

static ofg_status adopt_shapes(ofg_mpi_plan *plan, const checked_call *call) {
  if (call) plan->shapes = call->shapes;
  MPI_Bcast(&plan->shapes, sizeof plan->shapes, MPI_BYTE, 0, plan->team->ranks);
  ofg_status status = team_settle(plan->team, fit_buffers(plan, call));
  if (status != OFG_OK) plan->shapes.count = 0;
  return status;
}

static bool has_new_shapes(const ofg_mpi_plan *plan, const checked_call *call) {
  int64_t delivered = 0;
  for (int64_t i = 0; i < call->shapes.count; i++)
    if (call->shapes.ports[i].direction == PORT_OUTPUT) delivered += elements(&call->arrays[i]);
  return call->shapes.form != plan->shapes.form || call->shapes.count != plan->shapes.count ||
         delivered > plan->delivery.capacity ||
         memcmp(call->shapes.ports, plan->shapes.ports,
                (size_t)call->shapes.count * sizeof(port)) != 0;
}

/* Every job runs even after one has failed, so that the verdict does not depend on placement. */
static void run_jobs(ofg_mpi_plan *plan, failure *worst) {
  double *inputs = plan->inputs.numbers, *outputs = plan->outputs.numbers;
  for (job *mine = plan->jobs; mine < plan->jobs + plan->job_count; mine++) {
    ofg_array parts[MAX_PORTS];
    double *shared = plan->shared.numbers;
    for (int64_t i = 0; i < plan->shapes.count; i++) {
      const port *each = &plan->shapes.ports[i];
      parts[i] = (ofg_array){0};
      if (each->direction == PORT_ABSENT) continue;
      double **next = each->direction == PORT_OUTPUT ? &outputs
                      : each->axis == AXIS_NONE      ? &shared
                                                     : &inputs;
      parts[i] = ofg_items(*next, each->size, mine->at.count[each->axis]);
      *next += elements(&parts[i]);
      if (each->content == PORT_REALS) continue;
      parts[i].type = OFG_INT64;
      memset(parts[i].data, 0, (size_t)elements(&parts[i]) * sizeof(int64_t));
    }
    mine->request = NULL;
    plan->includes.job = mine->at.index + 1;
    mine->status = plan->kind->run(plan, mine, parts);
    plan_keep_worst(worst, plan, mine, mine->status);
  }
  for (job *mine = plan->jobs; mine < plan->jobs + plan->job_count; mine++) {
    if (!mine->request) continue;
    mine->status = ofg_request_wait(mine->request);
    plan_keep_worst(worst, plan, mine, mine->status);
  }
}

static bool has_statuses(const layout *shapes) {
  for (int64_t i = 0; i < shapes->count; i++)
    if (shapes->ports[i].content == PORT_STATUSES) return true;
  return false;
}

/* Makes doubles of a job's integers, in their place. Returns whether a status is not 0. */
static bool widen_integers(const layout *shapes, const job *mine, double *numbers) {
  bool has_failed = false;
  for (const port *each = shapes->ports; each < shapes->ports + shapes->count; each++) {
    const int64_t count = port_numbers(each, PORT_OUTPUT, &mine->at);
    for (int64_t e = 0; each->content != PORT_REALS && e < count; e++) {
      int64_t integer = 0;
      memcpy(&integer, numbers + e, sizeof integer);
      numbers[e] = (double)integer;
      has_failed |= each->content == PORT_STATUSES && integer != 0;
    }
    numbers += count;
  }
  return has_failed;
}

static void fill_as_failed(const layout *shapes, const job *mine, double *numbers) {
  for (const port *each = shapes->ports; each < shapes->ports + shapes->count; each++) {
    const double fills[] = {
        [PORT_REALS] = NAN, [PORT_INTEGERS] = 0, [PORT_STATUSES] = mine->status};
    for (int64_t e = 0; e < port_numbers(each, PORT_OUTPUT, &mine->at); e++)
      *numbers++ = fills[each->content];
  }
}

/* A reject that none of a shard's members owns becomes that of them all. */
static void finish_outputs(ofg_mpi_plan *plan) {
  double *numbers = plan->outputs.numbers;
  for (const job *mine = plan->jobs; mine < plan->jobs + plan->job_count; mine++) {
    if (!widen_integers(&plan->shapes, mine, numbers) && mine->status != OFG_OK)
      fill_as_failed(&plan->shapes, mine, numbers);
    numbers += layout_numbers(&plan->shapes, PORT_OUTPUT, &mine->at);
  }
}

static int64_t bytes_moved(const ofg_mpi_team *team, const int *counts) {
  int64_t numbers = 0;
  for (int rank = 1; rank < team->size; rank++) numbers += counts[rank];
  return numbers * (int64_t)sizeof(double);
}

/* Rank 0's own part is the start of its buffers, and stays in place. */
static void send_parameters(ofg_mpi_plan *plan) {
  ofg_mpi_team *team = plan->team;
  if (plan->shared_count > 0)
    MPI_Bcast(plan->shared.numbers, plan->shared_count, MPI_DOUBLE, 0, team->ranks);
  if (plan->has_inputs)
    MPI_Scatterv(plan->inputs.numbers, plan->input_counts, plan->input_offsets, MPI_DOUBLE,
                 team->rank == 0 ? MPI_IN_PLACE : plan->inputs.numbers,
                 plan->input_counts[team->rank], MPI_DOUBLE, 0, team->ranks);
  int64_t copies = team->rank == 0 ? team->size - 1 : 1;
  team->counters.parameter_bytes +=
      copies * plan->shared_count * (int64_t)sizeof(double) + bytes_moved(team, plan->input_counts);
}

static void gather_results(ofg_mpi_plan *plan) {
  ofg_mpi_team *team = plan->team;
  MPI_Gatherv(team->rank == 0 ? MPI_IN_PLACE : plan->outputs.numbers,
              plan->output_counts[team->rank], MPI_DOUBLE, plan->outputs.numbers,
              plan->output_counts, plan->output_offsets, MPI_DOUBLE, 0, team->ranks);
  team->counters.result_bytes += bytes_moved(team, plan->output_counts);
}

/* What follows the meeting. `status` is this rank's verdict on its own arguments, and `call` is
 * rank 0's. */
static ofg_status take_part(ofg_mpi_team *team, ofg_mpi_plan *plan, ofg_status status,
                            const checked_call *call) {
  const note *leading = &team->notes[0];
  bool may_have_failed = false;
  for (int rank = 0; rank < team->size; rank++) {
    const note *other = &team->notes[rank];
    may_have_failed |= other->operation == SERVE || other->words[HAS_FAILED];
    if (other->operation == EVALUATE && other->words[SERIAL] != leading->words[SERIAL])
      return fail(OFG_ERROR_UID,
                  "ranks 0 and %d evaluate different plans: the team's numbers %lld and %lld", rank,
                  (long long)leading->words[SERIAL], (long long)other->words[SERIAL]);
  }
  if (may_have_failed) TRY(team_settle(team, status));
  if (status != OFG_OK) return status; /* the settling has returned already */
  if (leading->words[HAS_NEW_SHAPES]) TRY(adopt_shapes(plan, call));

  if (call) ports_pack(plan, call);
  send_parameters(plan);
  failure worst = {OFG_OK};
  int64_t start = nanoseconds();
  team->is_in_job = true;
  ofg_context_watch_includes(team->context, includes_note, &plan->includes);
  run_jobs(plan, &worst);
  ofg_context_watch_includes(team->context, NULL, NULL);
  team->is_in_job = false;
  team->counters.busy_nanoseconds += nanoseconds() - start;
  bool has_read_includes = includes_have_news(&plan->includes);
  status = team_settle_jobs(team, &worst, &has_read_includes);
  if (has_read_includes) TRY(includes_compare(team, &plan->includes));
  const ofg_status verdict = status;
  if (!ofg_is_reject(verdict) || !has_statuses(&plan->shapes)) TRY(verdict);
  finish_outputs(plan);
  gather_results(plan);
  /* Only rank 0 can fail now, and a broadcast does not make it wait for the others. */
  status = call ? ports_deliver(plan, call, verdict != OFG_OK) : OFG_OK;
  MPI_Bcast(&status, 1, MPI_INT32_T, 0, team->ranks);
  return status == OFG_OK ? verdict : team_settle(team, call ? status : OFG_OK);
}

static ofg_status check(const ofg_mpi_plan *plan, const plan_kind *kind, const void *given,
                        checked_call *call) {
  if (plan->kind != kind)
    return fail(OFG_ERROR_ARGUMENT, "the plan is %s, and not %s", plan->kind->name, kind->name);
  if (plan->team->rank == 0) return kind->read_call(plan, given, call);
  if (!given) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "the call must be NULL here, since only rank 0 gets results");
}

ofg_status plan_evaluate(ofg_mpi_plan *plan, const plan_kind *kind, const void *given) {
  if (!plan) return fail(OFG_ERROR_ARGUMENT, "the plan is NULL");
  checked_call call;
  call.shapes.form = call.shapes.count = 0;
  bool is_root = plan->team->rank == 0;
  ofg_status status = check(plan, kind, given, &call);
  note mine = {EVALUATE, {[SERIAL] = plan->serial, [HAS_FAILED] = status != OFG_OK}};
  mine.words[HAS_NEW_SHAPES] = is_root && status == OFG_OK && has_new_shapes(plan, &call);
  TRY(team_meet(plan->team, mine));
  return take_part(plan->team, plan, status, is_root ? &call : NULL);
}

ofg_status ofg_mpi_serve(ofg_mpi_team *team) {
  for (;;) {
    TRY(team_meet(team, (note){SERVE}));
    if (team->notes[0].operation == SERVE) return OFG_OK;
    ofg_mpi_plan *plan = team->plans;
    while (plan && plan->serial != team->notes[0].words[SERIAL]) plan = plan->next;
    take_part(team, plan,
              plan ? OFG_OK : fail(OFG_ERROR_UID, "the plan has been destroyed on this rank"),
              NULL);
  }
}
