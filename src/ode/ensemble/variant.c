/* Chooses the variant for a call, and compiles its kernel. */
#include "base/counts.h"
#include "base/error.h"
#include "base/memory.h"
#include "ode/large/large.h"
#include "ode/rollback.h"
#include "runtime/code.h"

/* On the CPU an adjoint costs about as much as this many columns, or as fewer where a solve with
 * those would outgrow the vector registers and its own would not. */
enum { ADJOINT_COLUMNS = 8, ADJOINT_COLUMNS_OF_WIDE_SOLVE = 3, WIDE_SOLVE = 16 };

/* A GPU runs columns side by side, so an adjoint gains only once they fill it twice, and only on a
 * member of some size. One that outgrows a thread's registers costs as much as more columns. */
enum { GPU_ADJOINT_SOLVES = 32768, GPU_ADJOINT_COMPONENTS = 64, GPU_COLUMNS_OF_SPILLED = 24 };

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
  if (!plan->is_large || !variant->reverses) list_derivatives(plan, variant, &layout);
  if (plan->is_large) {
    variant->parts = variant->width = 1;
    layout.columns = layout.sensitivities;
    return large_compile(plan, variant, &layout);
  }
  if (variant->is_stiff && !plan->is_stiff) TRY(analyse_for_take_over(plan));
  ode_divide_work(plan, variant, &layout);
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
  if (status == OFG_OK) {
    plan->variants = variant;
    return OFG_OK;
  }
  large_free_reads(plan->base.device, variant);
  memory_free(variant);
  return status;
}

ofg_status ode_find_variant(ode_plan *plan, const ode_variant *key, const ode_variant **variant) {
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

static bool gains_on_gpu(const ode_plan *plan, int64_t columns, int64_t left) {
  const bool spills = plan->states * (1 + left) > ODE_MOST_UNROLLED_IN_REVERSE;
  return plan->model.members * (columns - left) >= GPU_ADJOINT_SOLVES &&
         plan->states * (1 + columns) > GPU_ADJOINT_COMPONENTS &&
         columns >= (1 + left) * (spills ? GPU_COLUMNS_OF_SPILLED : ADJOINT_COLUMNS);
}

static bool gains_on_cpu(const ode_plan *plan, int64_t columns, int64_t left) {
  const bool is_wide =
      plan->states * (1 + columns) > WIDE_SOLVE ||
      model_parameter_elements(&plan->model, plan->model.count) > ODE_MOST_UNROLLED;
  const bool regains_registers =
      is_wide && plan->states * (1 + left) <= ODE_MOST_UNROLLED_IN_REVERSE;
  return columns - left >= (regains_registers ? ADJOINT_COLUMNS_OF_WIDE_SOLVE : ADJOINT_COLUMNS);
}

/* `columns` are those that forward mode would take. A call on a stream could not return to them if
 * its adjoint failed. */
static bool prefers_adjoint(const ode_plan *plan, uint64_t wanted, int64_t columns,
                            bool is_on_device) {
  const gradient_choice choice = plan->base.settings.ode_gradient;
  if (!plan->needs_column) return false;
  const int64_t left = ode_count_columns(plan, wanted, true);
  if (left == ode_count_columns(plan, wanted, false) || !is_undivided(plan, left)) return false;
  if (ode_has_many_parameters(plan) && !is_undivided(plan, columns)) return true;
  if (choice != GRADIENT_AUTO) return choice == GRADIENT_ADJOINT;
  if (!plan->base.device->traits.is_gpu) return gains_on_cpu(plan, columns, left);
  return !is_on_device && gains_on_gpu(plan, columns, left);
}

ofg_status ode_variant_for(ode_plan *plan, int form, uint64_t wanted, bool is_on_device,
                           const ode_variant **variant) {
  ode_variant key = {.form = form, .wanted = wanted, .is_stiff = plan->is_stiff};
  if (plan->is_large) return large_variant_for(plan, key, is_on_device, variant);
  int64_t saved = 0;
  /* Stretches may need more room, and so a second run, which only the host can start. */
  if (form != ODE_SOLVE && !is_on_device) key.tabled = ode_tabled_arguments(plan, wanted, &saved);
  const int64_t columns = ode_count_columns(plan, wanted, false) - saved;
  key.reverses = form != ODE_SOLVE && prefers_adjoint(plan, wanted, columns, is_on_device);
  if (key.reverses) key.tabled = 0;
  if (!key.reverses && ode_has_many_parameters(plan) && !is_undivided(plan, columns))
    return fail(OFG_ERROR_LIMIT,
                "the sensitivities to %lld elements are too many for a system whose parameters "
                "have more than %d; a pullback or a log likelihood gives their gradient",
                (long long)columns, MAX_PARAMETER_ELEMENTS);
  return ode_find_variant(plan, &key, variant);
}

bool ode_may_give_up_adjoint(const ode_evaluation *e) {
  if (e->plan->is_large) return !large_must_reverse(e->plan, e->variant->wanted);
  return e->plan->base.settings.ode_gradient == GRADIENT_AUTO && !ode_has_many_parameters(e->plan);
}

ofg_status ode_give_up_adjoint(ode_evaluation *e) {
  const ode_variant key = {
      .form = e->form, .wanted = e->variant->wanted, .is_stiff = e->plan->is_stiff};
  return ode_find_variant(e->plan, &key, &e->variant);
}

ofg_status ode_take_over(const ode_evaluation *e, const ode_variant **variant) {
  const ode_variant *own = e->variant;
  TRY(ode_find_variant(
      e->plan, &(ode_variant){NULL, own->form, own->wanted, own->tabled, own->reverses, true},
      variant));
  if (!(*variant)->kernel) *variant = own;
  return OFG_OK;
}
