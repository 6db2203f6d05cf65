/* Runs a GP's evaluation: stages it, has its method enqueue the work, and delivers. */
#include <string.h>

#include "base/array.h"
#include "base/counts.h"
#include "base/error.h"
#include "base/hash.h"
#include "gp/gp.h"

/* Predictions that need no joint covariance take the new points this many at a time. */
enum { LEAST_CHUNK = 1024, MOST_CHUNK = 4096 };

enum { FEW_BYTES = 4096 };

static digest hash_operand(digest before, const operand *input) {
  uint64_t header[] = {input->is_present, input->cached ? input->cached->serial : 0};
  digest hash = hash_bytes(before, header, sizeof header);
  return input->is_present && !input->cached ? hash_array(hash, &input->array) : hash;
}

bool gp_keeps_inverse(const gp_arguments *in) {
  return in->form == GP_LEAVE_ONE_OUT ||
         (in->form == GP_MARGINAL && in->out.is_present && !in->has_gradient);
}

/* A marginal likelihood's gradient in C is seldom wanted twice for one C, and a group that runs in
 * one block leaves no factor. */
static bool keeps_factor(const gp_arguments *in) {
  const gp_plan *plan = in->plan;
  if (in->method != &gp_dense_method) return false;
  if (in->form != GP_MARGINAL) return true;
  return !in->has_gradient &&
         (in->columns > 1 || plan->small_limit < (plan->offsets ? 0 : plan->n));
}

digest gp_name_factor(const gp_arguments *in) {
  if (!keeps_factor(in)) return (digest){0};
  digest name = hash_bytes((digest){0}, (bool[]){gp_keeps_inverse(in), in->noise_per_point}, 2);
  for (int i = 0; i < in->kernel.count; i++) name = hash_operand(name, &in->kernel.inputs[i]);
  name = hash_operand(hash_operand(name, &in->matrix), &in->noise);
  name.low |= 1;
  return name;
}

static bool may_lack_noise(const operand *noise) {
  if (!noise->is_present || noise->array.location == OFG_DEVICE) return true;
  if (noise->array.type != OFG_FLOAT64) return true;
  const double *variances = noise->array.data;
  bool has_zero = false;
  for (int64_t i = 0; i < noise->array.count; i++)
    has_zero |= variances[i * noise->array.item_stride] == 0;
  return has_zero;
}

static gp_shape shape_of(const gp_plan *plan, const gp_arguments *in) {
  gp_shape shape = {.columns = in->columns, .is_linear = in->method != &gp_dense_method};
  shape.uses_small = !shape.is_linear && in->form == GP_MARGINAL && in->columns == 1;
  shape.has_probes =
      (in->form == GP_MARGINAL || in->form == GP_LEAVE_ONE_OUT) && may_lack_noise(&in->noise);
  if (in->form != GP_PREDICT) return shape;
  shape.draws = in->out.is_present ? in->out.array.count : 0;
  shape.is_joint = in->out.is_present || in->square.is_present;
  shape.new_points = in->x_new.array.count;
  if (!shape.is_joint)
    shape.new_points = smaller(shape.new_points, larger(LEAST_CHUNK, smaller(plan->n, MOST_CHUNK)));
  return shape;
}

static int64_t noise_items(const gp_evaluation *e) {
  return e->in->noise_per_point ? e->plan->n : e->plan->model.members;
}

bool gp_has_matrices(const gp_arguments *in) {
  return in->plan->is_matrix || in->form == GP_CHOLESKY || in->form == GP_CHOLESKY_PULLBACK ||
         in->form == GP_PREDICT;
}

/* The leading dimension of the largest matrix that travels in panels, or 0. */
static int64_t panel_rows(const gp_evaluation *e) {
  const gp_arguments *in = e->in;
  if (!gp_has_matrices(in) || e->space->is_on_stream) return 0;
  if (in->form == GP_PREDICT)
    return in->square.is_present && e->schedule->shape.new_points
               ? e->schedule->target.layout.groups->ld
               : 0;
  return e->schedule->layout.groups->ld;
}

static int64_t input_room(const gp_evaluation *e) {
  const gp_arguments *in = e->in;
  int64_t room =
      operand_input_room(&in->noise, noise_items(e)) + operand_input_room(&in->rows, in->columns);
  for (int i = 0; i < in->kernel.count; i++)
    room += operand_input_room(&in->kernel.inputs[i], e->plan->model.members);
  if (in->form == GP_LATENT_PULLBACK) room += operand_input_room(&in->adjoint, in->columns);
  return room;
}

static int64_t output_room(const gp_evaluation *e) {
  const gp_arguments *in = e->in;
  int64_t groups = e->plan->model.members;
  int64_t room = channel_room(groups * (int64_t)sizeof(gp_report)) +
                 operand_output_room(&in->d_noise, noise_items(e)) +
                 operand_output_room(&in->value, groups);
  for (int i = 0; i < in->kernel.count; i++)
    room += operand_output_room(&in->kernel.derivatives[i], groups);
  if (in->form == GP_PREDICT) return room;
  return room + operand_output_room(&in->out, in->columns) +
         operand_output_room(&in->mean, in->columns) + operand_output_room(&in->variance, 1);
}

static ofg_status reserve(gp_evaluation *e, int64_t panel_bytes) {
  const gp_arguments *in = e->in;
  const gp_schedule *schedule = e->schedule;
  int64_t room = channel_room(panel_bytes) + channel_room(sizeof *e->verdict) + input_room(e) +
                 gp_counters_room(schedule) + output_room(e);
  if (in->form == GP_PREDICT) room += gp_prediction_room(in, schedule);
  /* Growing later would lose the factor that the pullback is to reuse. */
  bool awaits_pullback = in->form == GP_LATENT || in->form == GP_CHOLESKY;
  int64_t doubles =
      in->has_gradient || awaits_pullback ? schedule->layout.end : schedule->prediction_end;
  ofg_status status =
      workspace_reserve(e->space, 1, room, larger(doubles, 1) * (int64_t)sizeof(double));
  return schedule->shape.is_linear ? status : gp_advise(e->plan, status);
}

/* Sends the inputs, and takes staging memory for the outputs. */
static ofg_status stage(gp_evaluation *e) {
  const gp_arguments *in = e->in;
  gp_job *job = &e->job;
  int64_t groups = e->plan->model.members;
  int64_t ld = panel_rows(e);
  e->panel_columns = gp_panel_columns(ld);
  int64_t panel_bytes = 2 * e->panel_columns * ld * (int64_t)sizeof(double);
  TRY(reserve(e, panel_bytes));
  channel *on = e->channel = workspace_channel(e->space, 0);
  void *unused = NULL;
  e->panel = channel_take(on, panel_bytes, &unused);
  if (!gp_has_matrices(in))
    channel_hold(on);
  else if (e->space->is_on_stream)
    TRY(channel_take_zeros(on, sizeof *e->verdict, (void **)&e->verdict));

  /* Past the single-block kernels, many blocks read each parameter, and counters travel along. */
  bool has_tiles = e->schedule->layout.group_count > 0;
  if (!has_tiles && !e->schedule->shape.is_linear) channel_route(on, input_room(e));
  int64_t inputs_start = on->used;
  gp_layout_describe(&e->schedule->layout, e->space->scratch.address, job);
  job->x = e->plan->x;
  job->noise_per_point = in->noise_per_point;
  job->has_gradient = in->has_gradient;
  job->leaves_one_out = in->form == GP_LEAVE_ONE_OUT;
  job->terms = in->terms;
  model_pack(&e->plan->model, &in->kernel, on, 0, groups, job->views);
  job->noise = operand_pack(on, &in->noise, 0, noise_items(e));
  job->in = operand_pack(on, &in->rows, 0, in->columns);
  if (in->form == GP_LATENT_PULLBACK) job->adjoint = operand_pack(on, &in->adjoint, 0, in->columns);
  if (has_tiles) TRY(gp_take_counters(e));
  TRY(channel_send(on, inputs_start, on->used));

  /* A method of linear cost writes its outputs far apart, and so not to the host. */
  channel_route(on, e->schedule->shape.is_linear && output_room(e) > FEW_BYTES ? ROUTE_MIRRORED
                                                                               : output_room(e));
  e->outputs_start = on->used;
  e->reports = channel_take(on, groups * (int64_t)sizeof(gp_report), (void **)&job->reports);
  job->value = gp_expect(e, &in->value, groups, GP_ITEM_PER_GROUP);
  job->d_noise = gp_expect(e, &in->d_noise, noise_items(e),
                           in->noise_per_point ? GP_ITEM_PER_POINT : GP_ITEM_PER_GROUP);
  for (int i = 0; i < in->kernel.count; i++)
    job->views[in->kernel.count + i] =
        gp_expect(e, &in->kernel.derivatives[i], groups, GP_ITEM_PER_GROUP);
  if (in->form == GP_PREDICT) return OFG_OK;
  job->out = gp_expect(e, &in->out, in->columns, GP_ELEMENT_PER_POINT);
  job->mean = gp_expect(e, &in->mean, in->columns, GP_ELEMENT_PER_POINT);
  job->variance = gp_expect(e, &in->variance, 1, GP_ELEMENT_PER_POINT);
  return OFG_OK;
}

/* What follows a factor that has passed. */
static ofg_status fetch_matrices(gp_evaluation *e) {
  const gp_arguments *in = e->in;
  const gp_layout *layout = &e->schedule->layout;
  if (in->form == GP_PREDICT) return gp_predict(e);
  if (in->square.is_present)
    return gp_fetch_matrix(e, &in->square, e->job.factor, layout->groups->ld, false);
  if (in->d_matrix.is_present)
    return gp_fetch_matrix(e, &in->d_matrix, e->job.gram, layout->groups->ld, true);
  return OFG_OK;
}

static ofg_status start(gp_evaluation *e) {
  const gp_arguments *in = e->in;
  gp_shape shape = shape_of(e->plan, in);
  if (shape.is_linear) shape.method_room = in->method->room(in, &shape);
  TRY(gp_schedule_for(e->plan, e->space, shape, &e->schedule));
  TRY(stage(e));
  e->has_factor = in->factor_name.low && digest_equal(e->space->kept, in->factor_name);
  e->space->kept = (digest){0};
  TRY(in->method->enqueue(e));
  if (!e->space->is_on_stream) {
    TRY(channel_fetch(e->channel, e->outputs_start, e->channel->used));
    return channel_submit(e->channel);
  }
  TRY(gp_deliver_on_stream(e));
  if (!e->verdict) return OFG_OK;
  TRY(fetch_matrices(e));
  return gp_conclude(e);
}

bool gp_needs_dense(const gp_evaluation *e) {
  for (int64_t group = 0; !e->plan->is_method_asked && group < e->plan->model.members; group++)
    if (e->reports[group].outcome == GP_MODES_CANCEL || e->reports[group].outcome == GP_MODES_ALIKE)
      return true;
  return false;
}

static ofg_status begin(gp_checked *call, workspace *space) {
  gp_evaluation *e = memset(&call->run, 0, sizeof call->run);
  e->in = &call->in;
  e->plan = e->in->plan;
  e->space = space;
  return start(e);
}

/* Where the dense method does not fit, the first one runs again, to deliver its rejects. */
static ofg_status repeat_densely(gp_checked *call, workspace *space) {
  call->in.method = &gp_dense_method;
  ofg_status status = begin(call, space);
  if (status == OFG_ERROR_MEMORY) {
    workspace_drain(space);
    call->in.method = call->in.plan->method;
    status = begin(call, space);
  }
  return status == OFG_OK ? channel_finish(call->run.channel) : status;
}

static ofg_status finish(gp_checked *call, workspace *space) {
  gp_evaluation *e = &call->run;
  TRY(channel_finish(e->channel));
  if (e->in->method == &gp_series_method && gp_needs_dense(e)) TRY(repeat_densely(call, space));
  TRY(gp_deliver(e));
  e->space->kept = e->in->factor_name;
  return fetch_matrices(e);
}

/* A plan without counts has its one status here, whichever step gave it. */
static ofg_status record(const gp_evaluation *e, ofg_status status) {
  if (e->in->status.is_present && !e->plan->offsets && !e->space->is_on_stream)
    array_set(&e->in->status.array, 0, 0, status);
  return status;
}

ofg_status gp_start(void *checked, workspace *space) {
  const ofg_status status = begin(checked, space);
  return status == OFG_OK ? status : record(&((gp_checked *)checked)->run, status);
}

ofg_status gp_finish(void *checked, workspace *space) {
  return record(&((gp_checked *)checked)->run, finish(checked, space));
}
