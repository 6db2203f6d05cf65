/* What making the plan of a large system adds to an ensemble's. */
#include "base/error.h"
#include "ode/large/large.h"

#include <math.h>
#include <stdio.h>

/* The `auto` rule, from the microseconds of a short solve. A GPU's hardly depend on the states, and
 * the CPU's are per state, of which a matrix's entry costs about an eighth. */
static const double GPU_SOLVE = 200;
static const double GPU_RECORD = 5.5;
static const double CPU_SOLVE = 1.5;
static const double CPU_RECORD = 0.004;
static const double ENTRY_COST = 0.125;
static const double GPU_STIFF_STATES = 250;
static const double WEAK_GPU_FACTOR = 4;

/* Under `auto`, the stiff method takes over only while a dense matrix is at most 512 MB, and while
 * sparse factors are at most 2 GB, or small beside the method's vectors. A step of it costs at
 * least three explicit ones. A dense matrix adds a Jacobian of one evaluation for each state, and
 * an LU that runs so many times as fast. On a GPU, explicit steps are far cheaper beside those. */
enum { MOST_TAKE_OVER_STATES = 8192, SMALL_FACTOR_BYTES_PER_STATE = 256, LEAST_STIFF_COST = 3 };
static const double MOST_TAKE_OVER_BYTES = 0x1p31;
static const double LU_SPEED = 450;
static const double GPU_STIFF_OVERHEAD = 300;
static const double GPU_STIFF_FACTOR = 8;

/* Microseconds of a GPU's explicit step, and of each element in it; and those that the host adds to
 * a stiff one for each state, between a band's and a mesh's. */
static const double GPU_STEP = 20;
static const double GPU_ELEMENT = 1e-4;
static const double HOST_SPARSE_STATE = 0.5;

ofg_status large_check(ode_plan *plan, const ofg_ode_spec *spec) {
  long long states = plan->states;
  snprintf(plan->base.title, TITLE_BYTES, "a system of %lld states", states);
  if (spec->mass && (spec->doses.time || spec->guard.name || spec->accumulators))
    return fail(OFG_ERROR_LIMIT,
                "with %lld states the system is large, so with a mass matrix it takes no doses, "
                "events or accumulators",
                states);
  if (spec->mass && spec->method == OFG_ODE_RK45)
    return fail(OFG_ERROR_ARGUMENT,
                "with %lld states the system is large, so its mass matrix needs the stiff method, "
                "and not the explicit one",
                states);
  plan->is_stiff = spec->method == OFG_ODE_STIFF || spec->mass;
  return OFG_OK;
}

const ode_function *large_function(const ode_plan *plan, int role) {
  const ode_function *all[] = {&plan->rhs, &plan->guard, &plan->event, &plan->initial,
                               &plan->observation};
  return all[role];
}

double large_product_entries(const ode_plan *plan) {
  double entries = 0;
  for (int i = 0; i < plan->rhs.passes.count; i++)
    entries += (double)plan->rhs.passes.passes[i].count * plan->rhs.passes.passes[i].columns;
  return entries;
}

ofg_status large_count_early_reads(const ode_function *function, int64_t *reads) {
  for (int i = 0; i + 1 < function->passes.count; i++)
    TRY(lang_count_reads(function->graph, function->passes.passes[i].value, function->state,
                         reads));
  return OFG_OK;
}

static float dense_stiff_cost(const ode_plan *plan, const large_shape *shape) {
  if (plan->states > MOST_TAKE_OVER_STATES) return 0;
  double n = (double)plan->states;
  double work = n + ENTRY_COST * large_product_entries(plan);
  double cost = LEAST_STIFF_COST + (n + n * n * n / (LU_SPEED * work)) /
                                       (ODE_EXPLICIT_EVALUATIONS * (1 + shape->columns));
  return (float)(plan->base.device->traits.is_gpu ? GPU_STIFF_OVERHEAD + GPU_STIFF_FACTOR * cost
                                                  : cost);
}

static bool may_take_over(const ode_plan *plan) {
  const sparse_plan *lu = plan->large.jacobian.lu;
  const double most =
      fmax(MOST_TAKE_OVER_BYTES, SMALL_FACTOR_BYTES_PER_STATE * (double)plan->states);
  return lu ? sparse_plan_cost(lu).bytes <= most : plan->states <= MOST_TAKE_OVER_STATES;
}

static float sparse_stiff_cost(const ode_plan *plan, const large_shape *shape) {
  if (!may_take_over(plan)) return 0;
  return (float)(LEAST_STIFF_COST + large_sparse_cost(&plan->large.jacobian, shape->columns));
}

float large_least_stiff_cost(const ode_plan *plan, const large_shape *shape) {
  if (plan->job.stiff_cost == 0) return 0;
  if (!plan->base.device->traits.is_gpu) return LEAST_STIFF_COST;
  if (plan->large.has_early_reads) return dense_stiff_cost(plan, shape);
  const double n = (double)plan->states;
  return (float)(GPU_STIFF_OVERHEAD +
                 HOST_SPARSE_STATE * n / (GPU_STEP + GPU_ELEMENT * n * shape->width));
}

ofg_status large_stiff_cost(ode_plan *plan, const large_shape *shape, float *cost) {
  if (plan->base.device->traits.is_gpu) return OFG_OK; /* whose estimate stands */
  if (!plan->large.has_jacobian) {
    pthread_mutex_lock(&plan->base.compile_lock);
    const ofg_status status = large_find_jacobian(plan, NULL);
    pthread_mutex_unlock(&plan->base.compile_lock);
    TRY(status);
  }
  *cost = plan->large.jacobian.lu ? sparse_stiff_cost(plan, shape) : dense_stiff_cost(plan, shape);
  return OFG_OK;
}

ofg_status large_prepare_matrix(ode_plan *plan) {
  ode_large_plan *large = &plan->large;
  TRY(large_find_jacobian(plan, NULL));
  if (!plan->is_stiff && !may_take_over(plan))
    return fail(OFG_ERROR_LIMIT, "the stiff method's matrix is too large for it to take over");
  if (!large->jacobian.lu) return OFG_OK;
  const sparse_pattern *pattern = &large->jacobian.pattern;
  const int *parts[] = {pattern->starts, pattern->columns};
  const int64_t counts[] = {pattern->n + 1, pattern->starts[pattern->n]};
  for (int k = 0; k < 2; k++) {
    if (large->rows[k]) continue;
    if (plan->base.device->traits.is_gpu)
      TRY(buffer_upload(plan->base.device, &large->row_copies[k], parts[k],
                        counts[k] * (int64_t)sizeof(int)));
    large->rows[k] = plan->base.device->traits.is_gpu ? large->row_copies[k].address : parts[k];
  }
  return sparse_plan_complete(large->jacobian.lu);
}

launch_shape large_launch_shape(const ode_plan *plan, const ode_variant *variant, int blocks) {
  launch_shape shape = {blocks, LARGE_THREADS, LARGE_SUM_BYTES,
                        .is_cooperative = blocks > 1 && large_is_resident(plan, variant)};
  for (int role = 0; role < LARGE_FUNCTIONS; role++) {
    const lang_passes *passes = &large_function(plan, role)->passes;
    for (int i = 0; i < passes->count; i++)
      if (passes->passes[i].kind == LANG_PASS_PRODUCT) shape.shared_bytes = LARGE_PRODUCT_BYTES;
  }
  return shape;
}

/* Only a switch could throw an algebraic state off its branch, and only if the system is not
 * linear.
 */
static ofg_status find_branches(ode_plan *plan) {
  const ode_function *rhs = &plan->rhs;
  if (!plan->large.has_algebraic || !plan->segments.has_switches) return OFG_OK;
  int direction = lang_declare(rhs->graph, &(lang_array){"direction", .size = INT32_MAX});
  const lang_seed seeds[] = {{rhs->state, direction}, {rhs->temps, direction}};
  for (int i = 0; i < 2 * rhs->passes.count && !plan->has_branches; i++) {
    const lang_pass *pass = &rhs->passes.passes[i / 2];
    lang_node tangent = 0;
    if (pass->kind != LANG_PASS_PRODUCT)
      TRY(lang_forward(rhs->graph, &pass->value, 1, seeds, 2, &tangent));
    TRY(lang_find_reads(rhs->graph, &tangent, 1, seeds[i % 2].array, NULL, &plan->has_branches));
  }
  return OFG_OK;
}

static double gain_on_gpu(const ode_plan *plan) {
  if (plan->is_stiff) return plan->large.jacobian.lu ? 0 : (double)plan->states / GPU_STIFF_STATES;
  double records = (double)plan->model.records / fmax(1, (double)plan->model.members);
  double states = (double)plan->states + ENTRY_COST * large_product_entries(plan);
  return states * (CPU_SOLVE + CPU_RECORD * records) / (GPU_SOLVE + GPU_RECORD * records);
}

static ofg_status check_matrix(const ode_plan *plan, device *host) {
  const sparse_plan *lu = plan->large.jacobian.lu;
  const long long states = plan->states;
  const double bytes = lu ? sparse_plan_cost(lu).bytes : 8 * (double)states * (double)states;
  if (!lu && states > LARGE_MOST_DENSE_STATES)
    return fail(
        OFG_ERROR_LIMIT,
        "states is %lld, but the limit for the stiff method with a dense matrix is %d: this "
        "one would take %.1f GB; it is dense because the right-hand side has a long sum or product "
        "of the states, or reads them "
        "at an index that shared integers do not decide",
        states, LARGE_MOST_DENSE_STATES, 1e-9 * bytes);
  const ofg_status status = device_check_room(lu ? host : plan->base.device, bytes);
  if (status == OFG_OK) return status;
  return fail(status, "the stiff method's %s matrix of order %lld: %s", lu ? "sparse" : "dense",
              states, ofg_last_error());
}

static ofg_status prepare_changes(ode_plan *plan, const ofg_ode_spec *spec) {
  plan->guards.event_count = (int)plan->guard.result.size;
  TRY(ode_schedule_doses(plan, spec));
  if (plan->dosing.has_steady_states)
    TRY(check_limit(plan->states, ODE_MOST_STEADY_STATES,
                    "states in a system with steady-state records"));
  if (plan->dosing.has_occasions)
    return fail(OFG_ERROR_LIMIT,
                "with %lld states the system is large, and its clock cannot restart at a reset; "
                "make each occasion a member",
                (long long)plan->states);
  if (plan->accumulator_count == 0) return OFG_OK;
  return buffer_upload(plan->base.device, &plan->large.accumulators, plan->accumulators,
                       plan->accumulator_count * (int64_t)sizeof *plan->accumulators);
}

ofg_status large_prepare(ode_plan *plan, const ofg_ode_spec *spec) {
  if (spec->mass) {
    TRY(plan_hold_finite(&plan->base, spec->mass, "mass"));
    TRY(mass_check_shape(spec->mass, plan->states));
  }
  int64_t early_reads = 0;
  TRY(large_count_early_reads(&plan->rhs, &early_reads));
  plan->large.has_early_reads = early_reads > 0;
  if (plan->is_stiff) TRY(large_find_jacobian(plan, spec->mass));
  TRY(plan_choose_device(&plan->base, gain_on_gpu(plan), WEAK_GPU_FACTOR));
  TRY(prepare_changes(plan, spec));
  TRY(large_find_timing(plan));
  device *host = NULL;
  TRY(device_cpu(plan->base.context, &host));
  TRY(data_address(spec->ts, host, false, (void **)&plan->large.times));
  if (spec->outputs)
    TRY(data_address(spec->outputs, plan->base.device, true, &plan->large.outputs));
  if (!plan->is_stiff) return OFG_OK;
  TRY(check_matrix(plan, host));
  if (spec->mass) TRY(large_upload_mass(plan, spec->mass));
  return find_branches(plan);
}
