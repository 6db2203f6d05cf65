/* Divides the work of one variant among solves, and compiles its kernel. */
#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "ode/large/large.h"
#include "ode/rollback.h"
#include "runtime/code.h"

/* The most components that one solve carries, if a state and one column do not exceed it. On a GPU
 * each takes 18 of a thread's 255 registers; on the CPU the bound is the time to compile. */
enum { GPU_COMPONENTS = 12, CPU_COMPONENTS = 96 };

/* A GPU has room to run this many solves at full speed. Up to that, a solve for each column is
 * quicker than one for all, though it repeats the state's work. */
enum { GPU_SOLVES_AT_ONCE = 16384 };

/* With several parts, the code grows as columns times parameters. */
enum { MOST_SEEDS = 1024 };

/* Solves that step together on the CPU: a vector register of four doubles, or twice that where
 * there are members enough to keep all threads busy. */
enum { CPU_WIDTH = 4, CPU_MANY_MEMBERS = 256 };

/* The most components for which the CPU unrolls the stiff method's stages. */
enum { CPU_UNROLLED_STIFF = 16 };

/* A tape has room for about so many bytes on the CPU, and on a GPU for the fewest entries. */
enum { CPU_TAPE_BYTES = 512 << 10, FEWEST_TAPE_ENTRIES = 256 };

/* An adjoint costs about as much as this many columns, or as fewer where a solve with those would
 * outgrow the vector registers and its own would not. A GPU runs columns side by side, and takes an
 * adjoint only where it must. */
enum { ADJOINT_COLUMNS = 8, ADJOINT_COLUMNS_OF_WIDE_SOLVE = 3, WIDE_SOLVE = 16 };

static void list_derivatives(const ode_plan *plan, const ode_variant *variant, ode_layout *layout) {
  const model *bound = &plan->model;
  layout->parameters = model_parameter_elements(bound, ode_argument_count(plan, variant->form));
  /* The columns of a stretch are directions past the end of p. */
  int picks[ODE_MOST_PICKS];
  layout->picks = ode_list_picks(plan, variant->tabled, picks);
  for (int64_t k = 0; variant->tabled && k < plan->states + layout->picks; k++)
    layout->varied[layout->sensitivities++] = (int)layout->parameters++;
  for (int i = 0; i < bound->count; i++)
    for (int64_t e = 0;
         (variant->wanted & ~variant->tabled) >> i & 1 && e < bound->arguments[i].size; e++) {
      if (variant->reverses && i < plan->solve_arguments &&
          !plan->needs_column[bound->arguments[i].offset + e])
        continue;
      layout->varied[layout->sensitivities + layout->direct] =
          (int)(bound->arguments[i].offset + e);
      *(i < plan->solve_arguments ? &layout->sensitivities : &layout->direct) += 1;
    }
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

/* A bound on the size of an ode_part (ode/kernels/ode_ensemble.h), whichever the method. */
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

/* Sizes the scratch memory of an undivided solve, whichever the method: its long p, and then an
 * ode_notes (ode/kernels/ode_checkpoints.h). */
static void size_scratch(const ode_plan *plan, ode_variant *variant, ode_layout *layout) {
  const int64_t p_bytes = round_up(layout->parameters * 8, WORKSPACE_ALIGNMENT);
  variant->part_bytes = layout->has_long_p ? p_bytes : 0;
  if (!variant->reverses) return;
  const int64_t entry_bytes = 8 * (9 * plan->states + count_segment(plan, layout) + 12);
  layout->tape_entries = FEWEST_TAPE_ENTRIES;
  while (!plan->base.device->traits.is_gpu &&
         2 * layout->tape_entries * entry_bytes <= CPU_TAPE_BYTES)
    layout->tape_entries *= 2;
  variant->part_bytes += 3 * p_bytes +
                         ODE_CHECKPOINTS * (bound_part_bytes(plan, layout) + 64 * plan->states) +
                         round_up((layout->tape_entries + 1) * entry_bytes, WORKSPACE_ALIGNMENT);
}

/* Both methods have the same parts, so that they can share a launch's reports. */
static void divide_work(const ode_plan *plan, ode_variant *variant, ode_layout *layout) {
  bool is_gpu = plan->base.device->traits.is_gpu;
  int64_t members = plan->model.members;
  int64_t components = is_gpu ? GPU_COMPONENTS : CPU_COMPONENTS;
  int64_t most = larger(1, components / plan->states - 1);
  if (layout->sensitivities > most)
    most = smaller(most, larger(1, MOST_SEEDS / layout->parameters));
  if (is_gpu && members * layout->sensitivities <= GPU_SOLVES_AT_ONCE) most = 1;
  layout->has_long_p = layout->parameters > ODE_MOST_UNROLLED &&
                       (variant->reverses || ode_has_many_parameters(plan));
  if (variant->reverses || layout->has_long_p) most = larger(1, layout->sensitivities);
  variant->parts = (int)larger(1, divide_up(layout->sensitivities, most));
  layout->columns = divide_up(layout->sensitivities, variant->parts);
  if (is_gpu && variant->parts > ODE_WARP) variant->parts = (int)round_up(variant->parts, ODE_WARP);
  if (!is_gpu && variant->parts > 1 && !plan->is_exact)
    variant->part_bytes = bound_part_bytes(plan, layout);
  if (variant->parts == 1) size_scratch(plan, variant, layout);
  int64_t size = plan->states * (1 + layout->columns);
  layout->unrolls_stages = size <= (variant->reverses              ? ODE_MOST_UNROLLED_IN_REVERSE
                                    : variant->is_stiff && !is_gpu ? CPU_UNROLLED_STIFF
                                                                   : ODE_MOST_UNROLLED);
  bool is_small = layout->unrolls_stages &&
                  (layout->parameters <= ODE_MOST_UNROLLED || layout->has_long_p) &&
                  variant->parts == 1 && !plan->jacobian.is_dense && !plan->is_exact;
  variant->width = !is_gpu && is_small && members >= CPU_WIDTH ? CPU_WIDTH : 1;
  if (variant->width > 1 && members >= CPU_MANY_MEMBERS) variant->width *= 2;
  int64_t lanes = variant->parts > ODE_WARP ? ODE_WARP : ODE_WARP - ODE_WARP % variant->parts;
  if (is_gpu && size > GPU_COMPONENTS)
    variant->warps = plan->base.device->traits.multiprocessors * warps_that_fit(variant, size) *
                     ODE_WARP / lanes;
}

/* On a GPU, each thread's dense matrix of more states would take too much of the card. */
static ofg_status analyse_for_take_over(ode_plan *plan) {
  TRY(ode_analyse_jacobian(plan));
  if (plan->jacobian.is_dense && plan->states > ODE_MOST_STIFF_STATES &&
      plan->base.device->traits.is_gpu)
    return fail(OFG_ERROR_LIMIT, "the stiff method's matrix is too large for a thread");
  return OFG_OK;
}

static ofg_status compile(ode_plan *plan, ode_variant *variant) {
  ode_layout layout = {0};
  list_derivatives(plan, variant, &layout);
  if (plan->is_large) {
    variant->parts = variant->width = 1;
    layout.columns = layout.sensitivities;
    return large_compile(plan, variant, &layout);
  }
  if (variant->is_stiff && !plan->is_stiff) TRY(analyse_for_take_over(plan));
  divide_work(plan, variant, &layout);
  variant->stretch_bytes =
      (layout.picks + (plan->states + layout.picks) * (plan->states + 1)) * (int64_t)sizeof(double);
  text code = {0};
  ofg_status status = ode_write_routines(plan, variant, &layout, &code);
  if (status == OFG_OK)
    status = code_kernel(plan->base.device, &plan->base.settings, "ode/kernels/ode_ensemble.h",
                         text_string(&code), "ode_ensemble", &variant->kernel);
  text_free(&code);
  return status;
}

static ofg_status add_variant(ode_plan *plan, const ode_variant *key) {
  ode_mark mark;
  TRY(ode_set_mark(plan, &mark));
  ode_variant *variant = memory_new(1, sizeof *variant);
  if (!variant) return OFG_ERROR_MEMORY;
  *variant = *key;
  variant->next = plan->variants;
  ofg_status status = compile(plan, variant);
  ode_roll_back(&mark);
  if (key->is_stiff && !plan->is_stiff) {
    memory_free(plan->jacobian.columns);
    plan->jacobian = (ode_jacobian){0};
    if (status == OFG_ERROR_LIMIT) status = OFG_OK; /* and there is no kernel */
  }
  if (status == OFG_OK)
    plan->variants = variant;
  else
    memory_free(variant);
  return status;
}

/* The key has the fields up to `is_stiff`. */
static ofg_status find_variant(ode_plan *plan, const ode_variant *key,
                               const ode_variant **variant) {
  pthread_mutex_lock(&plan->base.compile_lock);
  const ode_variant *found = plan->variants;
  while (found && (found->form != key->form || found->wanted != key->wanted ||
                   found->tabled != key->tabled || found->reverses != key->reverses ||
                   found->is_stiff != key->is_stiff))
    found = found->next;
  ofg_status status = found ? OFG_OK : add_variant(plan, key);
  *variant = found ? found : plan->variants;
  pthread_mutex_unlock(&plan->base.compile_lock);
  return status;
}

static bool is_undivided(const ode_plan *plan, int64_t columns) {
  return plan->states * (1 + columns) <= ODE_MOST_UNDIVIDED;
}

/* `columns` are those that forward mode would take. */
static bool prefers_adjoint(const ode_plan *plan, uint64_t wanted, int64_t columns) {
  const gradient_choice choice = plan->base.settings.ode_gradient;
  if (!plan->needs_column) return false;
  const int64_t left = ode_count_columns(plan, wanted, true);
  if (left == ode_count_columns(plan, wanted, false) || !is_undivided(plan, left)) return false;
  if (ode_has_many_parameters(plan) && !is_undivided(plan, columns)) return true;
  if (choice != GRADIENT_AUTO) return choice == GRADIENT_ADJOINT;
  const bool is_wide =
      plan->states * (1 + columns) > WIDE_SOLVE ||
      model_parameter_elements(&plan->model, plan->model.count) > ODE_MOST_UNROLLED;
  const bool regains_registers =
      is_wide && plan->states * (1 + left) <= ODE_MOST_UNROLLED_IN_REVERSE;
  return !plan->base.device->traits.is_gpu &&
         columns - left >= (regains_registers ? ADJOINT_COLUMNS_OF_WIDE_SOLVE : ADJOINT_COLUMNS);
}

ofg_status ode_variant_for(ode_plan *plan, int form, uint64_t wanted, bool is_on_device,
                           const ode_variant **variant) {
  ode_variant key = {.form = form, .wanted = wanted, .is_stiff = plan->is_stiff};
  int64_t saved = 0;
  /* Stretches may need more room, and so a second run, which only the host can start. */
  if (form != ODE_SOLVE && !is_on_device) key.tabled = ode_tabled_arguments(plan, wanted, &saved);
  const int64_t columns = ode_count_columns(plan, wanted, false) - saved;
  key.reverses = form != ODE_SOLVE && prefers_adjoint(plan, wanted, columns);
  if (key.reverses) key.tabled = 0;
  if (!key.reverses && ode_has_many_parameters(plan) && !is_undivided(plan, columns))
    return fail(OFG_ERROR_LIMIT,
                "the sensitivities to %lld elements are too many for a system whose parameters "
                "have more than %d; a pullback or a log likelihood gives their gradient",
                (long long)columns, MAX_PARAMETER_ELEMENTS);
  return find_variant(plan, &key, variant);
}

bool ode_may_give_up_adjoint(const ode_evaluation *e) {
  return e->plan->base.settings.ode_gradient == GRADIENT_AUTO && !ode_has_many_parameters(e->plan);
}

ofg_status ode_give_up_adjoint(ode_evaluation *e) {
  const ode_variant key = {
      .form = e->form, .wanted = e->variant->wanted, .is_stiff = e->plan->is_stiff};
  return find_variant(e->plan, &key, &e->variant);
}

ofg_status ode_take_over(const ode_evaluation *e, const ode_variant **variant) {
  const ode_variant *own = e->variant;
  TRY(find_variant(e->plan,
                   &(ode_variant){NULL, own->form, own->wanted, own->tabled, own->reverses, true},
                   variant));
  if (!(*variant)->kernel) *variant = own;
  return OFG_OK;
}
