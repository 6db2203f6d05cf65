/* Divides a variant's work among solves, and sizes the memory of each. */
#include "base/counts.h"
#include "ode/ensemble/routines.h"
#include "ode/kernels/rodas5p.h"

/* The most components that one solve carries, if a state and one column do not exceed it. On a GPU
 * each takes 18 of a thread's 255 registers; on the CPU the bound is the time to compile. */
enum { GPU_COMPONENTS = 12, CPU_COMPONENTS = 96 };

/* A GPU has room to run this many solves at full speed. Up to that, a solve for each column is
 * quicker than one for all, though it repeats the state's work. */
enum { GPU_SOLVES_AT_ONCE = 16384 };

/* With several parts, the code grows as columns times parameters. */
enum { MOST_SEEDS = 1024 };

/* At least four solves step together on the CPU. Eight do where there are members enough to keep
 * several threads busy: fewer if those fill one register, and more if they take two. */
enum { CPU_WIDTH = 4, CPU_MEMBERS_FOR_ONE_REGISTER = 32, CPU_MEMBERS_FOR_TWO = 256 };

/* The most components for which the CPU unrolls the stiff method's stages, and for which a step is
 * so cheap that a member gains nothing from several slots. */
enum { CPU_SMALL_SOLVE = 16 };

/* Past these in the right-hand side, a compiler is slow to vectorise it, or gives up. */
enum { MOST_VECTOR_LOADS = 512, MOST_VECTOR_OPERATIONS = 5000 };

/* More components than these, or half as many with an adjoint, take only four slots. That keeps a
 * solve within 400 kB of the stack. */
enum { MOST_WIDE_COMPONENTS = 128 };

/* On the CPU a tape has about so many bytes, and so have its checkpoints. A GPU has the fewest. */
enum { CPU_TAPE_BYTES = 512 << 10, FEWEST_TAPE_ENTRIES = 256, FEWEST_CHECKPOINTS = 32 };

enum { SHARED_BANKS_BYTES = 128 };

static int64_t count_components(const ode_plan *plan, const ode_layout *layout) {
  return plan->states * (1 + layout->columns);
}

/* A solve that outgrows its registers lives in the caches, and is fastest if few enough run at once
 * to fit there. Returns the warps to run on a multiprocessor, or 0 for any number where not even
 * one would fit. */
static int64_t warps_that_fit(const ode_variant *variant, int64_t components) {
  if (variant->is_stiff) return components <= 32 ? 4 : 0;
  return components <= 16 ? 4 : components <= 32 ? 2 : components <= 64 ? 1 : 0;
}

/* A bound on the numbers in an ode_segment, but for a few. */
static int64_t count_segment(const ode_plan *plan, const ode_layout *layout) {
  return plan->segments.reals.count + plan->segments.ints.count +
         plan->dosing.inlet_count * (1 + layout->columns) + 3 * (int64_t)ode_guard_count(plan);
}

/* A bound on the size of an ode_team (ode/kernels/ode_slots.h) for each slot, whichever the method.
 */
static int64_t bound_part_bytes(const ode_plan *plan, const ode_layout *layout) {
  int64_t width = 1 + layout->columns;
  int64_t segment = count_segment(plan, layout);
  int64_t numbers =
      (13 * plan->states + (layout->has_long_p ? 0 : layout->parameters) + 8) * width +
      plan->states + 3 * segment + 6 * (int64_t)ode_guard_count(plan) + layout->direct +
      plan->model.count + 128 + layout->picks + 2 * ODE_OWN_QUEUE +
      (plan->dosing.inlet_count + 1) * (width + 1);
  if (plan->dosing.has_steady_states)
    numbers += 3 * plan->states * (width + plan->states + 1) +
               2 * (plan->dosing.inlet_count + 1) * (width + 1) + width + 32;
  return round_up(numbers * (int64_t)sizeof(double), WORKSPACE_ALIGNMENT);
}

static int64_t count_kept(const ode_plan *plan, int64_t fewest, int64_t bytes_each) {
  while (!plan->base.device->traits.is_gpu && 2 * fewest * bytes_each <= CPU_TAPE_BYTES)
    fewest *= 2;
  return fewest;
}

/* Sizes the scratch memory of an undivided solve, whichever the method: its long p, and then an
 * ode_notes (ode/kernels/ode_checkpoints.h). */
static void size_scratch(const ode_plan *plan, ode_variant *variant, ode_layout *layout) {
  const int64_t p_bytes = round_up(layout->parameters * 8, WORKSPACE_ALIGNMENT);
  variant->part_bytes = layout->has_long_p ? p_bytes : 0;
  if (!variant->reverses) return;
  const int64_t entry_bytes = 8 * (9 * plan->states + count_segment(plan, layout) + 12);
  const int64_t checkpoint_bytes = bound_part_bytes(plan, layout) + 64 * plan->states;
  layout->tape_entries = count_kept(plan, FEWEST_TAPE_ENTRIES, entry_bytes);
  layout->checkpoints = count_kept(plan, FEWEST_CHECKPOINTS, checkpoint_bytes);
  variant->part_bytes += 3 * p_bytes + layout->checkpoints * checkpoint_bytes +
                         round_up((layout->tape_entries + 1) * entry_bytes, WORKSPACE_ALIGNMENT);
}

/* Gives the columns evenly to at most so many parts. */
static void share_columns(ode_variant *variant, ode_layout *layout, int64_t parts) {
  layout->columns = divide_up(layout->sensitivities, larger(1, parts));
  variant->parts = layout->columns ? (int)divide_up(layout->sensitivities, layout->columns) : 1;
}

static int64_t count_fewest_parts(const ode_plan *plan, const ode_layout *layout,
                                  int64_t components) {
  int64_t most = larger(1, components / plan->states - 1);
  if (layout->sensitivities > most)
    most = smaller(most, larger(1, MOST_SEEDS / layout->parameters));
  return divide_up(layout->sensitivities, most);
}

/* A bound on a member's share of ode/kernels/ode_stages.h. */
static int64_t bound_member_bytes(const ode_plan *plan, const ode_variant *variant,
                                  const ode_layout *layout) {
  const int64_t each = plan->is_single ? sizeof(float) : sizeof(double);
  const int64_t rows = RODAS5P_STAGES + 1;
  const int64_t common = each * ((rows + 2) * plan->states + plan->jacobian.entries);
  return round_up(common, SHARED_BANKS_BYTES) +
         round_up(variant->parts * ((rows * layout->columns + 1) * plan->states | 1) * each, each);
}

static void divide_for_gpu(const ode_plan *plan, ode_variant *variant, ode_layout *layout,
                           bool is_undivided) {
  const device_traits *gpu = &plan->base.device->traits;
  share_columns(variant, layout,
                is_undivided ? 1
                : plan->model.members * layout->sensitivities <= GPU_SOLVES_AT_ONCE
                    ? layout->sensitivities
                    : count_fewest_parts(plan, layout, GPU_COMPONENTS));
  if (variant->parts > ODE_WARP) variant->parts = (int)round_up(variant->parts, ODE_WARP);
  variant->width = 1;
  const int64_t size = count_components(plan, layout);
  layout->unrolls_stages =
      size <= (variant->reverses ? ODE_MOST_UNROLLED_IN_REVERSE : ODE_MOST_UNROLLED);
  if (size <= GPU_COMPONENTS) return;
  if (variant->is_stiff && !plan->jacobian.is_dense && !variant->reverses) {
    const int64_t bytes = bound_member_bytes(plan, variant, layout);
    if (bytes <= ode_shared_room(plan)) {
      variant->member_bytes = bytes;
      layout->unrolls_stages = false;
      return;
    }
  }
  const int64_t lanes = variant->parts > ODE_WARP ? ODE_WARP : ODE_WARP - ODE_WARP % variant->parts;
  variant->warps = gpu->multiprocessors * warps_that_fit(variant, size) * ODE_WARP / lanes;
}

/* The slots that a thread steps together. Where members are too few to fill them, each is divided
 * into more parts. */
static int fill_slots(const ode_plan *plan, ode_variant *variant, ode_layout *layout,
                      bool is_undivided) {
  const int64_t members = plan->model.members;
  const bool has_wide_registers = plan->base.device->traits.vector_doubles >= 2 * CPU_WIDTH;
  const bool is_long =
      (1 + variant->reverses) * count_components(plan, layout) > MOST_WIDE_COMPONENTS;
  const int widest = has_wide_registers && !is_long ? 2 * CPU_WIDTH : CPU_WIDTH;
  const bool is_small = count_components(plan, layout) <= CPU_SMALL_SOLVE;
  if (!is_undivided && !is_small && members > 0 && members * variant->parts < widest &&
      members * layout->sensitivities > 2)
    share_columns(variant, layout, widest / members);
  const int64_t solves = members * variant->parts;
  if (solves < (is_small ? CPU_WIDTH : CPU_WIDTH - 1)) return 1;
  if (variant->parts == 1)
    return !is_long && members >=
                           (has_wide_registers ? CPU_MEMBERS_FOR_ONE_REGISTER : CPU_MEMBERS_FOR_TWO)
               ? 2 * CPU_WIDTH
               : CPU_WIDTH;
  const int width = solves > CPU_WIDTH ? widest : CPU_WIDTH;
  share_columns(variant, layout,
                variant->parts > width ? round_up(variant->parts, width)
                                       : width / (width / variant->parts));
  return width;
}

/* A dense matrix's pivots differ from slot to slot. */
static bool can_vectorise(const ode_plan *plan) {
  const lang_census *slopes = &plan->census;
  return !plan->is_exact && !(plan->is_stiff && plan->jacobian.is_dense) && !slopes->has_loops &&
         slopes->loads <= MOST_VECTOR_LOADS && slopes->operations <= MOST_VECTOR_OPERATIONS;
}

static void divide_for_cpu(const ode_plan *plan, ode_variant *variant, ode_layout *layout,
                           bool is_undivided) {
  share_columns(variant, layout,
                is_undivided ? 1 : count_fewest_parts(plan, layout, CPU_COMPONENTS));
  const bool has_slots = can_vectorise(plan);
  variant->width = has_slots ? fill_slots(plan, variant, layout, is_undivided) : 1;
  if (plan->jacobian.is_dense) variant->width = 1;
  if (variant->parts > 1 && !plan->is_exact)
    variant->part_bytes =
        bound_part_bytes(plan, layout) + has_slots * LANG_MOST_HELD * (int64_t)sizeof(double);
  /* Vectors gain little from unrolled stages, which take long to compile. */
  const int most_unrolled = variant->reverses ? ODE_MOST_UNROLLED_IN_REVERSE : ODE_MOST_UNROLLED;
  layout->unrolls_stages = count_components(plan, layout) <= (variant->width > 1 ? most_unrolled / 2
                                                              : variant->is_stiff ? CPU_SMALL_SOLVE
                                                                                  : most_unrolled);
}

/* Both methods have the same parts, so that they can share a launch's reports. */
void ode_divide_work(const ode_plan *plan, ode_variant *variant, ode_layout *layout) {
  layout->has_long_p = layout->parameters > ODE_MOST_UNROLLED &&
                       (variant->reverses || ode_has_many_parameters(plan));
  const bool is_undivided = variant->reverses || layout->has_long_p;
  if (plan->base.device->traits.is_gpu)
    divide_for_gpu(plan, variant, layout, is_undivided);
  else
    divide_for_cpu(plan, variant, layout, is_undivided);
  if (variant->parts == 1) size_scratch(plan, variant, layout);
}
