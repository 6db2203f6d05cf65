/* Chooses a GP's method and its device, and has what the methods of linear cost share. */
#include <stdio.h>
#include <string.h>

#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "gp/series/series.h"

static const double WEAK_GPU_FACTOR = 160;

/* A smaller GP that lacks memory would lack it by any method. */
enum { LEAST_ADVISED_POINTS = 2000 };

/* Blocks that take packs have at most this much scratch memory, unless a few need more. */
enum { MOST_OWN_DOUBLES = 64 << 20, BLOCKS_FOR_A_THREAD = 4, BLOCKS_FOR_A_MULTIPROCESSOR = 16 };

/* An interrupt is heard only between blocks. */
enum { MOST_FOR_A_CPU_BLOCK = 16384 };

int64_t gp_largest_group(const gp_plan *plan) {
  int64_t largest = 0;
  for (int64_t group = 0; group < plan->model.members; group++)
    largest = larger(largest, gp_group_size(plan, group));
  return largest;
}

/* Each further column costs the dense method two solves, and the other all its work again. */
static bool is_series_cheaper(const gp_plan *plan, int64_t columns) {
  double dense = 0;
  for (int64_t group = 0; group < plan->model.members; group++) {
    const int64_t n = gp_group_size(plan, group);
    dense += gp_group_work(n) + 4.0 * (double)(columns - 1) * (double)n * (double)n;
  }
  return series_work(plan, columns) < dense;
}

static ofg_status find_method(gp_plan *plan, int64_t asked) {
  plan->is_method_asked = asked != OFG_GP_AUTO;
  if (asked == OFG_GP_AUTO)
    asked = plan->series.states && is_series_cheaper(plan, 1) ? OFG_GP_STATE_SPACE : OFG_GP_DENSE;
  static const gp_method *const methods[] = {&gp_dense_method, &gp_series_method,
                                             &gp_vecchia_method};
  for (size_t i = 0; i < sizeof methods / sizeof(gp_method *); i++)
    if (methods[i]->number == asked) plan->method = methods[i];
  if (!plan->method)
    return fail(OFG_ERROR_ARGUMENT, "method is %lld, which is none of a GP's methods",
                (long long)asked);
  if (plan->method != &gp_series_method || plan->series.states) return OFG_OK;
  if (plan->dimensions > 1)
    return fail(OFG_ERROR_ARGUMENT,
                "the state-space method needs points of one dimension, but x has %lld",
                (long long)plan->dimensions);
  return fail(OFG_ERROR_MODEL,
              "the kernel has no state-space form of up to %d states; sums and products of "
              "exponential, matern32, matern52, oscillator and cosine have one",
              MOST_STATES);
}

ofg_status gp_choose_method(gp_plan *plan, int64_t asked, const ofg_array *x) {
  TRY(find_method(plan, asked));
  double size = plan->method->size(plan);
  plan->series.is_sorted = plan->series.states && series_is_sorted(plan, x);
  /* The latent form of such points is dense, so the device must suit that. */
  if (!plan->is_method_asked && !plan->series.is_sorted) size = gp_dense_method.size(plan);
  TRY(plan_choose_device(&plan->base, size, WEAK_GPU_FACTOR));
  snprintf(plan->base.title, TITLE_BYTES,
           plan->offsets ? "a GP of %lld points in %lld groups" : "a GP of %lld points",
           (long long)plan->n, (long long)plan->model.members);
  gp_choose_tiles(plan, gp_largest_group(plan));
  plan->series.is_dense_on_device = plan->series.may_cancel && !plan->is_method_asked &&
                                    plan->base.device->traits.is_gpu &&
                                    gp_check_dense_room(plan, 2) == OFG_OK;
  return plan->method->prepare(plan, x);
}

ofg_status gp_choose_call_method(gp_arguments *in, bool is_on_device) {
  const gp_plan *plan = in->plan;
  const bool is_latent = in->form == GP_LATENT || in->form == GP_LATENT_PULLBACK;
  const bool is_factor = in->form == GP_CHOLESKY || in->form == GP_CHOLESKY_PULLBACK;
  in->method = plan->method;
  if (plan->method == &gp_vecchia_method && is_factor)
    return fail(OFG_ERROR_ARGUMENT,
                "the method vecchia gives no factor; the latent form gives L z");
  if (in->form == GP_PREDICT && plan->method->stage_new_points && is_on_device)
    return fail(OFG_ERROR_ARGUMENT, "the method vecchia finds new points' neighbours on the host, "
                                    "so a prediction's arrays must be there");
  if (plan->method != &gp_series_method) return OFG_OK;
  if (is_latent && !plan->series.is_sorted && plan->is_method_asked)
    return fail(OFG_ERROR_ARGUMENT,
                "L z depends on the order of the points, and the state-space method gives it only "
                "if they are in increasing order; sort x");
  if (is_factor || (is_on_device && plan->series.is_dense_on_device) ||
      (is_latent && !plan->series.is_sorted) ||
      (!plan->is_method_asked && in->columns > 1 && !is_series_cheaper(plan, in->columns)))
    in->method = &gp_dense_method;
  return OFG_OK;
}

ofg_status gp_advise(const gp_plan *plan, ofg_status status) {
  if (status != OFG_ERROR_MEMORY || plan->is_matrix ||
      gp_largest_group(plan) < LEAST_ADVISED_POINTS)
    return status;
  const char *advice =
      plan->method == &gp_series_method
          ? "the state-space method gives no factor, and L z only for points in increasing order"
      : plan->series.states ? "the method state_space is exact for this kernel, in linear memory"
      : plan->dimensions == 1
          ? "the method vecchia approximates any kernel in linear memory, and state_space is exact "
            "for sums and products of exponential, matern32, matern52, oscillator and cosine"
          : "the method vecchia approximates any kernel in linear memory";
  return fail(status, "%s, for the matrices of a dense GP; %s", ofg_last_error(), advice);
}

ofg_status gp_keep_table(gp_plan *plan, const void *table, int64_t bytes, void *address) {
  buffer *kept = &plan->tables.buffers[plan->tables.buffer_count++];
  TRY(buffer_upload(plan->base.device, kept, table, bytes));
  memcpy(address, &kept->address, sizeof kept->address);
  return OFG_OK;
}

ofg_status gp_keep_parts(gp_plan *plan, const int *first_parts) {
  gp_tables *tables = &plan->tables;
  const int64_t count = plan->model.members;
  tables->linear.parts = first_parts[count];
  tables->linear.points = plan->n;
  TRY(gp_keep_table(plan, first_parts, (count + 1) * (int64_t)sizeof(int),
                    &tables->linear.first_parts));
  gp_group *groups = memory_new((size_t)count, sizeof *groups);
  if (!groups) return OFG_ERROR_MEMORY;
  for (int64_t i = 0; i < count; i++)
    groups[i] = (gp_group){i, gp_first_point(plan, i), gp_group_size(plan, i)};
  const ofg_status status =
      gp_keep_table(plan, groups, count * (int64_t)sizeof *groups, &tables->groups);
  memory_free(groups);
  return status;
}

/* No result depends on the number. */
int64_t gp_pack_blocks(const gp_plan *plan, int64_t count, int64_t own, int64_t *room) {
  const device_traits *traits = &plan->base.device->traits;
  const int64_t pack = gp_pack_size(plan);
  const int64_t threads = plan->base.settings.threads;
  int64_t blocks = traits->is_gpu ? BLOCKS_FOR_A_MULTIPROCESSOR * larger(traits->multiprocessors, 1)
                   : threads > 1  ? BLOCKS_FOR_A_THREAD * threads
                                  : 1;
  if (!traits->is_gpu) blocks = larger(blocks, count / MOST_FOR_A_CPU_BLOCK);
  blocks = smaller(blocks, larger(MOST_OWN_DOUBLES / (pack * larger(own, 1)), 1));
  blocks = smaller(blocks, divide_up(count, pack));
  *room = blocks * pack * own;
  return blocks;
}

double *gp_take(gp_scratch *from, int64_t doubles) {
  double *taken = from->base ? from->base + from->used : NULL;
  from->used += round_up(doubles, 16);
  return taken;
}
