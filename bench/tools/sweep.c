/* offgrad-sweep: times both back ends at sizes around where they cross, and checks that `auto`
 * takes one that is within 1.5 times of the better. It needs a GPU. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../workload.h"

enum { MOST_SIZES = 14, MOST_SAMPLES = 4096 };
static const double WARM_UP_SECONDS = 0.01, TIMED_SECONDS = 0.03, MOST_LOSS = 1.5;

static const struct {
  const bench_family *family;
  bench_size sizes[MOST_SIZES];
} SWEEPS[] = {
    {&gp_marginal_family,
     {{4}, {8}, {16}, {24}, {32}, {40}, {48}, {64}, {96}, {128}, {192}, {512}}},

    {&gp_latent_family, {{8}, {16}, {32}, {48}, {64}, {96}, {128}, {192}, {512}}},
    {&gp_batch_family,
     {{2, 8},
      {4, 8},
      {8, 8},
      {16, 8},
      {32, 8},
      {128, 8},
      {2, 16},
      {4, 16},
      {16, 16},
      {2, 32},
      {4, 32},
      {16, 32},
      {4, 64}}},
    {&glm_logit_family,
     {{400, 20},
      {900, 20},
      {1100, 20},
      {5000, 20},
      {1400, 2},
      {1700, 2},
      {350, 100},
      {420, 100},
      {22, 2000},
      {28, 2000}}},
    {&glm_normal_family, {{1800, 20}, {2100, 20}, {5500, 2}, {7000, 2}}},
    {&glm_negbin_family, {{400, 20}, {500, 20}}},
    {&glm_multiply_family,
     {{1000, 20, 1},
      {4000, 20, 1},
      {5000, 20, 1},
      {20000, 20, 1},
      {10000, 2, 1},
      {80000, 2, 1},
      {80, 1000, 1},
      {160, 1000, 1}}},
    {&glm_transposed_family,
     {{1000, 20, 1},
      {4000, 20, 1},
      {5000, 20, 1},
      {20000, 20, 1},
      {10000, 2, 1},
      {80000, 2, 1},
      {80, 1000, 1},
      {160, 1000, 1}}},
    {&ode_lv_family, {{1}, {4}, {8}, {16}, {32}, {64}, {96}, {128}, {192}, {256}, {1024}}},
    {&ode_robertson_family, {{1}, {4}, {8}, {16}, {32}, {64}, {96}, {128}, {192}, {256}, {1024}}},
    {&ode_dense_family, {{130}, {256}}},
    {&ode_stencil_family, {{256}, {512}, {1024}, {2048}, {8192}, {32768}}},
    {&ode_growth_family, {{500}, {2000}, {8000}, {32000}}},
};

/* Makes the plan under the setting `backend`, says whether it is on a GPU, and gives the median
 * seconds of a call unless `seconds` is NULL. */
static void run(ofg_context *context, const char *backend, const bench_family *family,
                bench_size size, bool *is_on_gpu, double *seconds) {
  static double samples[MOST_SAMPLES];
  ofg_plan *plan = NULL;
  ofg_status status = OFG_OK;
  require(ofg_context_set(context, "backend", backend));
  void *problem = family->create(context, size, &plan, &status);
  require(status);
  if (is_on_gpu) *is_on_gpu = strcmp(ofg_plan_backend(plan), "cpu") != 0;
  if (seconds) {
    require(family->evaluate(plan, problem));
    for (double end = now() + WARM_UP_SECONDS; now() < end;)
      require(family->evaluate(plan, problem));
    int count = 0;
    for (double end = now() + TIMED_SECONDS; count < MOST_SAMPLES && (count < 3 || now() < end);) {
      double start = now();
      require(family->evaluate(plan, problem));
      samples[count++] = now() - start;
    }
    *seconds = median(samples, count);
  }
  ofg_plan_destroy(plan);
  family->destroy(problem);
}

int main(void) {
  ofg_context *context = NULL;
  require(ofg_context_create(&context));
  printf("%-16s %5s %5s %9s %9s  auto  over the better\n", "family", "size", "each", "cpu, us",
         "cuda, us");
  int losses = 0;
  for (size_t i = 0; i < sizeof SWEEPS / sizeof *SWEEPS; i++)
    for (const bench_size *size = SWEEPS[i].sizes; size->count; size++) {
      const bench_family *family = SWEEPS[i].family;
      double cpu = 0, gpu = 0;
      bool takes_gpu = false;
      run(context, "cpu", family, *size, NULL, &cpu);
      run(context, "cuda", family, *size, NULL, &gpu);
      run(context, "auto", family, *size, &takes_gpu, NULL);
      double loss = (takes_gpu ? gpu : cpu) / (gpu < cpu ? gpu : cpu);
      losses += loss > MOST_LOSS;
      printf("%-16s %5lld %5lld %9.1f %9.1f  %-4s  %.2f\n", family->name, (long long)size->count,
             (long long)size->each, 1e6 * cpu, 1e6 * gpu, takes_gpu ? "cuda" : "cpu", loss);
    }
  ofg_context_destroy(context);
  return losses ? EXIT_FAILURE : EXIT_SUCCESS;
}
