/* The fixed rules that choose among Stan, the CPU and a GPU. They see only a term and its data. */
#include <stdio.h>

#include "base/error.h"
#include "term/term.h"

/* The `auto` rule, in additions: what one core does during a round trip to a GPU, and during one
 * addition of a single thread there. */
static const double GPU_TRIP_WORK = 6e5;
static const double GPU_THREAD_SLOWNESS = 100;
static const double WEAK_GPU_FACTOR = 4;

/* Nanoseconds of a gradient for each addition of the value. docs/performance.md has the
 * measurements. Stan's are near its best: vectorised densities for rows, and Eigen for algebra. */
typedef struct prices {
  double parallel;
  double serial;
} prices;

static const prices STAN = {0.3, 1.2};
static const prices STAN_ALGEBRA = {0.035, 0.08};
static const prices ONE_CORE = {0.04, 0.3};
static const double PER_PARAMETER = 6; /* to pass it to the term, and its derivative back */

/* Stan reads its data again for the derivatives, and no cache holds more elements than these. */
static const double CACHED_ELEMENTS = 4e6;
static const double PER_SECOND_READ = 0.4;

/* In nanoseconds. A fit must repay the compiler's second. On a GPU it must also repay CUDA's start,
 * and a call may wait about this long for the processes of other chains. */
static const double LEAST_SAVING = 4e4;
static const double LEAST_FOR_GPU = 5e5;
static const double MARGIN = 1.1;

/* Values alone take offgrad this part of a gradient's time, and each is copied to Stan, whose
 * prices hold for its values too. A fit has far fewer draws than gradients, so a draw must save
 * more. */
static const double VALUE_SHARE = 0.5;
static const double PER_VALUE = 5;
static const double LEAST_VALUE_SAVING = 2e5;

/* Of a gradient, or of a plan's values, in nanoseconds. A solver's time is that of one core on
 * either device. */
typedef struct estimates {
  double stan;
  double cpu;
  double gpu;
  double least_saving;
} estimates;

static double price(term_work work, prices of) {
  return of.parallel * (work.total - work.span) + of.serial * work.span;
}

static double gpu_work(const term_plan *plan) {
  return GPU_TRIP_WORK + GPU_THREAD_SLOWNESS * plan->all.span;
}

static estimates estimate(const term_plan *plan) {
  const term_work others = {plan->all.total - plan->algebra.total,
                            plan->all.span - plan->algebra.span};
  const double own_share = plan->is_for_values ? VALUE_SHARE : 1;
  double shared = own_share * ONE_CORE.serial * plan->solver_work;
  if (plan->is_for_values) shared += PER_VALUE * (double)plan->size;
  double stan = price(others, STAN) + price(plan->algebra, STAN_ALGEBRA);
  for (int i = 0; i < plan->bound.count; i++) {
    const model_argument *each = &plan->bound.arguments[i];
    const double size = (double)each->size;
    if (!each->data) shared += PER_PARAMETER * size;
    if (each->data && !plan->is_for_values && size > CACHED_ELEMENTS)
      stan += PER_SECOND_READ * size;
  }
  return (estimates){stan + STAN.serial * plan->solver_work,
                     shared + own_share * price(plan->all, ONE_CORE),
                     shared + ONE_CORE.parallel * gpu_work(plan),
                     plan->is_for_values ? LEAST_VALUE_SAVING : LEAST_SAVING};
}

static bool beats_stan(estimates time, double own) {
  return time.stan >= MARGIN * own && time.stan >= own + time.least_saving;
}

static ofg_status choose_if_faster(term_plan *plan, estimates time, double size) {
  ofg_plan *base = &plan->base;
  const bool is_auto = base->settings.backend == BACKEND_AUTO;
  const bool is_cpu_faster = beats_stan(time, time.cpu);
  const bool is_gpu_faster = beats_stan(time, time.gpu) && (!is_auto || time.stan >= LEAST_FOR_GPU);
  if (!is_cpu_faster && !is_gpu_faster) return OFG_ERROR_NOT_FASTER;
  TRY(plan_choose_device(base, is_gpu_faster ? size : 0, WEAK_GPU_FACTOR));
  return (base->device->traits.is_gpu ? is_gpu_faster : is_cpu_faster) ? OFG_OK
                                                                       : OFG_ERROR_NOT_FASTER;
}

ofg_status term_choose_device(term_plan *plan, bool only_if_faster) {
  double size = plan->all.total / gpu_work(plan);
  if (plan->division == OFG_TERM_PART_ON_CPU) size = 0;
  if (plan->division == OFG_TERM_PART_ON_GPU) size = WEAK_GPU_FACTOR;
  if (!only_if_faster) return plan_choose_device(&plan->base, size, WEAK_GPU_FACTOR);
  const estimates time = estimate(plan);
  const ofg_status status = choose_if_faster(plan, time, size);
  if (status != OFG_OK && status != OFG_ERROR_NOT_FASTER) return status;
  char verdict[ERROR_BYTES];
  snprintf(verdict, sizeof verdict,
           "the cost rule chooses %s for %s: it expects %s to take %.0f us in Stan, and %.0f on "
           "one core",
           status == OFG_OK ? "offgrad" : "Stan", plan->base.title,
           plan->is_for_values ? "its values" : "a gradient", 1e-3 * time.stan, 1e-3 * time.cpu);
  if (plan->base.settings.profile) fprintf(stderr, "offgrad: %s\n", verdict);
  return status == OFG_OK ? OFG_OK : fail(status, "%s", verdict);
}
