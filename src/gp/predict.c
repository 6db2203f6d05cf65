/* Predictions at new points, from what the method has left in the workspace.
 *
 * The new points have a layout of their own, so that their covariance is built, factored and
 * applied to normals by the same steps as that of a dense latent GP. */
#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "gp/gp.h"

int64_t gp_prediction_room(const gp_arguments *in, const gp_schedule *schedule) {
  int64_t points = schedule->shape.new_points;
  int64_t doubles = in->x_new.array.size + 1 + in->columns + 1 + 2 * schedule->shape.draws;
  /* Each of the six arrays above, and the report, is rounded up. */
  return points * doubles * (int64_t)sizeof(double) + 7 * channel_room(1) +
         gp_counters_room(schedule) +
         (in->method->new_point_bytes ? channel_room(in->method->new_point_bytes(in->plan, points))
                                      : 0);
}

static ofg_status check_inputs(const gp_arguments *in) {
  int64_t point = 0;
  int64_t element = 0;
  if (array_find_not_finite(&in->x_new.array, &point, &element))
    return fail(OFG_REJECT_NOT_FINITE, "x_new[%lld, %lld] is %g, but must be finite",
                (long long)point + 1, (long long)element + 1,
                array_get(&in->x_new.array, point, element));
  TRY(gp_check_noise(&in->new_noise, 0, in->x_new.array.count, 0));
  TRY(gp_check_columns(&in->normals, 0, in->x_new.array.count, 0));
  return gp_check_columns(&in->rows, 0, in->rows.array.size, 0);
}

static ofg_status stage_points(gp_evaluation *e, const ofg_array *staged, int64_t first) {
  const operand *x_new = &e->in->x_new;
  ofg_array given = array_items(&x_new->array, first, staged->count);
  if (!e->space->is_on_stream) {
    array_copy(staged, &given);
    return OFG_OK;
  }
  if (x_new->cached)
    given = ofg_items(x_new->resident + first * given.size, given.size, given.count);
  transfers list;
  gp_open_transfers(e, &list);
  transfers_add(&list, TRANSFER_COPY, typed_view_of(staged), typed_view_of(&given), given.size,
                given.count);
  return transfers_close(&list);
}

/* Stages `count` new points from `first`, and turns the job to them. */
static ofg_status stage(gp_evaluation *e, int64_t first, int64_t count) {
  const gp_arguments *in = e->in;
  const gp_layout *known = &e->schedule->layout;
  const gp_target *target = &e->schedule->target;
  double *scratch = e->space->scratch.address;
  channel *on = e->channel;
  gp_job *job = &e->job;
  const bool is_linear = e->schedule->shape.is_linear;
  gp_layout_describe(&target->layout, scratch, job);
  job->known = (gp_known){e->plan->x,
                          is_linear ? 0 : e->plan->n,
                          known->points,
                          scratch + target->cross,
                          scratch + target->means,
                          is_linear ? scratch + target->cross : NULL,
                          known->rows_ld,
                          in->columns,
                          count,
                          in->square.is_present && !in->out.is_present};
  job->noise_per_point = true;

  on->used = e->outputs_start;
  channel_route(on, ROUTE_MIRRORED);
  int64_t dimensions = in->x_new.array.size;
  ofg_array x =
      ofg_items(channel_take(on, count * dimensions * (int64_t)sizeof(double), (void **)&job->x),
                dimensions, count);
  TRY(stage_points(e, &x, first));
  if (in->method->stage_new_points) in->method->stage_new_points(e, x.data, count);
  job->noise = operand_pack(on, &in->new_noise, first, count);
  job->in = operand_pack(on, &in->normals, 0, e->schedule->shape.draws);
  TRY(gp_take_counters(e));
  return channel_send(on, e->outputs_start, on->used);
}

static ofg_status enqueue(gp_evaluation *e) {
  const gp_arguments *in = e->in;
  const gp_layout *fresh = &e->schedule->target.layout;
  if (e->schedule->shape.is_joint) TRY(gp_over(e, GP_KERNEL_NEW_COVARIANCE, fresh, GP_PAIRS));
  TRY(in->method->condition(e));
  if (in->square.is_present) {
    TRY(gp_over(e, GP_KERNEL_CLAMP_VARIANCES, fresh, GP_POINTS));
    TRY(gp_fetch_matrix(e, &in->square, e->job.factor, fresh->groups->ld, true));
  }
  if (in->out.is_present) {
    TRY(gp_over(e, GP_KERNEL_LOAD_ROWS, fresh, GP_POINTS));
    TRY(gp_tiles(e, fresh, GP_FACTOR | GP_COLOUR));
    TRY(gp_summarise(e, fresh));
  }
  TRY(gp_over(e, GP_KERNEL_MOMENTS, fresh, GP_POINTS));
  if (!e->job.known.widens) return OFG_OK;
  /* Without draws, the factor only shows that the covariance is one. */
  TRY(gp_tiles(e, fresh, GP_FACTOR));
  return gp_summarise(e, fresh);
}

/* `point` is the place, in the chunk from `first`, of a new point whose result is not finite. */
static ofg_status explain_point(gp_evaluation *e, const gp_report *report, int64_t first,
                                int64_t point) {
  e->job.column = point;
  TRY(gp_launch(e->plan, e->channel, GP_KERNEL_DIAGNOSE_NEW_POINT, &e->job, 1, 0));
  TRY(channel_fetch_from(e->channel, (void *)report, e->job.reports, sizeof *report));
  TRY(channel_finish(e->channel));
  ofg_status status = gp_explain(e, 0, report, "the covariance of the new and the known points");
  if (e->in->method == &gp_vecchia_method && report->outcome == GP_RESULT_NOT_FINITE)
    status =
        fail(OFG_REJECT_NOT_POSITIVE_DEFINITE, "the covariance of its neighbours is not positive "
                                               "definite; a larger noise variance may help");
  return fail(status, "new point %lld: %s", (long long)(first + point + 1), ofg_last_error());
}

static ofg_status check_variances(const ofg_array *staged, int64_t first) {
  for (int64_t i = 0; i < staged->size; i++)
    if (array_get(staged, 0, i) < 0)
      return fail(OFG_REJECT_NOT_POSITIVE_DEFINITE,
                  "new point %lld: the variance is %g, so the kernel is not positive definite",
                  (long long)(first + i + 1), array_get(staged, 0, i));
  return OFG_OK;
}

static ofg_status predict_chunk(gp_evaluation *e, int64_t first, int64_t count) {
  const gp_arguments *in = e->in;
  TRY(stage(e, first, count));
  int64_t results_start = e->channel->used;
  const gp_report *report = channel_take(e->channel, sizeof *report, (void **)&e->job.reports);
  operand parts[] = {in->mean, in->variance, in->out};
  view *views[] = {&e->job.mean, &e->job.variance, &e->job.out};
  ofg_array staged[3];
  for (int i = 0; i < 3; i++) {
    parts[i].array = array_elements(&parts[i].array, first, count);
    /* A joint distribution is judged by its variances, even if the caller does not want them. */
    const operand judged = {.array = ofg_vector(NULL, count), .is_present = true};
    const operand *part =
        views[i] == &e->job.variance && e->schedule->shape.is_joint && !parts[i].is_present
            ? &judged
            : &parts[i];
    *views[i] = operand_expect(e->channel, part, part->array.count, &staged[i]);
  }
  TRY(enqueue(e));
  if (e->space->is_on_stream) {
    TRY(gp_judge_new_points(e, count));
    transfers list;
    gp_open_transfers(e, &list);
    for (int i = 0; i < 3; i++) transfers_deliver(&list, &parts[i], &staged[i], 0, NULL);
    return transfers_close(&list);
  }
  TRY(channel_fetch(e->channel, results_start, e->channel->used));
  TRY(channel_finish(e->channel));
  TRY(check_variances(&staged[1], first));
  if (e->job.known.widens && report->outcome == GP_NOT_POSITIVE_DEFINITE)
    return fail(
        OFG_REJECT_NOT_POSITIVE_DEFINITE,
        "the predictive covariance of the first %d new points has a negative eigenvalue, so "
        "the kernel is not positive definite",
        report->row + 1);
  if (e->schedule->shape.is_joint && report->outcome != GP_DONE)
    return gp_explain(e, 0, report, "the predictive covariance");
  for (int i = 0; i < 3; i++) {
    int64_t column = 0;
    int64_t point = 0;
    if (array_find_not_finite(&staged[i], &column, &point))
      return explain_point(e, report, first, point);
  }
  for (int i = 0; i < 3; i++) {
    operand_unpack(e->channel, &parts[i], &staged[i], 0, NULL);
    TRY(operand_check_delivered(&parts[i]));
  }
  return OFG_OK;
}

ofg_status gp_predict(gp_evaluation *e) {
  if (!e->space->is_on_stream) TRY(check_inputs(e->in));
  int64_t points = e->in->x_new.array.count;
  int64_t chunk = e->schedule->shape.new_points;
  for (int64_t first = 0; first < points; first += chunk)
    TRY(predict_chunk(e, first, smaller(chunk, points - first)));
  return OFG_OK;
}
