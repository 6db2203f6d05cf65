/* offgrad-bench: times workloads through the public ABI, and prints a JSON line for each. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "workload.h"

static const bench_family *const FAMILIES[] = {&gp_marginal_family,     &gp_value_family,
                                               &gp_latent_family,       &gp_batch_family,
                                               &gp_series_family,       &gp_vecchia_family,
                                               &gp_plain_family,        &gp_composite_family,
                                               &gp_builtins_family,     &gp_laplace_family,
                                               &gp_counts_family,       &glm_logit_family,
                                               &glm_normal_family,      &glm_negbin_family,
                                               &glm_multiply_family,    &glm_transposed_family,
                                               &ode_lv_family,          &ode_robertson_family,
                                               &ode_hires_family,       &ode_brusselator_family,
                                               &ode_chain_family,       &ode_stiff_chain_family,
                                               &ode_thermal_family,     &ode_thermostat_family,
                                               &ode_network_family,     &ode_seir_family,
                                               &ode_oral_family,        &ode_steady_oral_family,
                                               &ode_lorenz_family,      &ode_lorenz_resident_family,
                                               &ode_stencil_family,     &ode_dense_family,
                                               &ode_rod_family,         &ode_grid_family,
                                               &ode_growth_family,      &ode_field_family,
                                               &ode_stiff_field_family, NULL};

enum { MIN_SAMPLES = 3, MAX_SAMPLES = 100000, MEMBERS_SHOWN = 8, EXIT_USAGE = 2 };

/* The warm-up lets a GPU's clocks rise, which one short call does not. */
static const double WARM_UP_SECONDS = 0.1, TIMED_SECONDS = 0.5;

typedef struct workload {
  const bench_family *family;
  bench_size size;
} workload;

typedef struct timing {
  double first_call_seconds;
  double median_seconds;
  int samples;
} timing;

static ofg_status measure(const bench_family *family, ofg_plan *plan, void *problem,
                          timing *result) {
  static double samples[MAX_SAMPLES];
  double start = now();
  ofg_status status = family->evaluate(plan, problem);
  result->first_call_seconds = now() - start;

  for (start = now(); status == OFG_OK && now() - start < WARM_UP_SECONDS;)
    status = family->evaluate(plan, problem);

  int count = 0;
  double total = 0;
  while (status == OFG_OK && count < MAX_SAMPLES &&
         (count < MIN_SAMPLES || total < TIMED_SECONDS)) {
    start = now();
    status = family->evaluate(plan, problem);
    samples[count] = now() - start;
    total += samples[count++];
  }
  if (status != OFG_OK) return status;
  result->median_seconds = median(samples, count);
  result->samples = count;
  return OFG_OK;
}

static void print_list(const char *key, const double *values, int64_t count) {
  printf(", \"%s\": [", key);
  for (int64_t i = 0; i < count; i++) printf("%s%.17g", i ? ", " : "", values[i]);
  printf("]");
}

static void report(const char *name, bench_size size, const char *backend, timing time,
                   bench_result result) {
  int without_device = (int)strcspn(backend, ":");
  printf("{\"workload\": \"%s\", \"peer\": \"offgrad\", \"backend\": \"%.*s\", \"ms\": %.6g, "
         "\"first_call_s\": %.4g, \"value_sum\": %.17g",
         name, without_device, backend, 1e3 * time.median_seconds, time.first_call_seconds,
         result.value_sum);
  print_list("gradient_head", result.gradient_head, result.gradient_count);
  if (size.tolerance > 0 && result.values) {
    int64_t shown = size.count < MEMBERS_SHOWN ? size.count : MEMBERS_SHOWN;
    print_list("values", result.values, shown);
    print_list("gradients", result.gradients, shown * result.gradient_size);
  }
  printf("}\n");
  fflush(stdout);
  fprintf(stderr, "%-24s %-7s %11.3f ms  of %6d calls  first %5.2f s  value %.10g\n", name, backend,
          1e3 * time.median_seconds, time.samples, time.first_call_seconds, result.value_sum);
}

static void write_name(workload work, char *name, size_t capacity) {
  const int64_t sizes[] = {work.size.count, work.size.each, work.size.parameters, 0};
  size_t length = (size_t)snprintf(name, capacity, "%s", work.family->name);
  for (int k = 0; sizes[k]; k++)
    length += (size_t)snprintf(name + length, capacity - length, "%c%lld", k ? 'x' : '-',
                               (long long)sizes[k]);
  if (work.size.tolerance > 0)
    snprintf(name + length, capacity - length, "@%g", work.size.tolerance);
}

static bool run(ofg_context *context, workload work) {
  assert(work.family);
  char name[128];
  write_name(work, name, sizeof name);
  ofg_plan *plan = NULL;
  ofg_status status;
  timing time;
  void *problem = work.family->create(context, work.size, &plan, &status);
  if (status == OFG_OK) status = measure(work.family, plan, problem, &time);
  if (status == OFG_OK)
    report(name, work.size, ofg_plan_backend(plan), time, work.family->summarise(problem));
  else
    fprintf(stderr, "%-24s failed: %s\n", name, ofg_last_error());
  ofg_plan_destroy(plan);
  work.family->destroy(problem);
  return status == OFG_OK;
}

/* Reads the number after the character at `*at`, and moves past it. The upper limit keeps a product
 * of two sizes in range. */
static bool parse_size(char **at, int64_t *size) {
  *size = strtoll(*at + 1, at, 10);
  return *size >= 1 && *size <= INT32_MAX;
}

/* The family is NULL if the name is not that of a workload. */
static workload parse(const char *name) {
  char *at = memrchr(name, '-', strcspn(name, "@"));
  if (!at) return (workload){0};
  size_t length = (size_t)(at - name);
  bench_size size = {0};
  if (!parse_size(&at, &size.count) || (*at == 'x' && !parse_size(&at, &size.each)) ||
      (*at == 'x' && !parse_size(&at, &size.parameters)))
    return (workload){0};
  if (*at == '@' && strncmp(name, "ode-", strlen("ode-")) == 0) {
    size.tolerance = strtod(at + 1, &at);
    if (!(size.tolerance > 0)) return (workload){0};
  }
  if (*at) return (workload){0};
  for (const bench_family *const *family = FAMILIES; *family; family++)
    if (strlen((*family)->name) == length && strncmp((*family)->name, name, length) == 0 &&
        (*family)->further_sizes == (size.each > 0) + (size.parameters > 0))
      return (workload){*family, size};
  return (workload){0};
}

static void print_usage(FILE *stream) {
  static const char *const patterns[] = {"N", "GxN", "GxNxP"};
  fprintf(stream, "usage: offgrad-bench [WORKLOAD ...]\n\nWorkloads, for any sizes G, N and P:");
  for (const bench_family *const *family = FAMILIES; *family; family++)
    fprintf(stream, "\n  %s-%s", (*family)->name, patterns[(*family)->further_sizes]);
  fprintf(stream,
          "\n\nAn ode workload may end in another relative tolerance, as in ode-lv-64@1e-9.\n"
          "\nWith none, it runs those that have a bar on the back end in use: the one that\n"
          "OFFGRAD_BACKEND names, or else the GPU if one works. The CPU's bars are for\n"
          "OFFGRAD_THREADS=1.\n");
}

/* Bars belong to a back end, so `auto` must not choose one per workload. */
static ofg_status choose_backend(ofg_context *context, bool *on_gpu) {
  const char *named = getenv("OFFGRAD_BACKEND");
  if (named && *named && strcmp(named, "auto") != 0) {
    *on_gpu = strcmp(named, "cpu") != 0;
    return OFG_OK;
  }
  char description[8192];
  *on_gpu = ofg_context_set(context, "backend", "cuda") == OFG_OK &&
            ofg_context_describe(context, description, sizeof description) == OFG_OK;
  return *on_gpu ? OFG_OK : ofg_context_set(context, "backend", "cpu");
}

static int run_defaults(ofg_context *context, bool on_gpu) {
  int failures = 0;
  for (const bench_family *const *family = FAMILIES; *family; family++)
    for (const bench_size *size = on_gpu ? (*family)->gpu_sizes : (*family)->cpu_sizes; size->count;
         size++)
      failures += !run(context, (workload){*family, *size});
  return failures;
}

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
      print_usage(stdout);
      return EXIT_SUCCESS;
    }
    if (!parse(argv[i]).family) {
      fprintf(stderr, "offgrad-bench: there is no workload '%s'\n", argv[i]);
      print_usage(stderr);
      return EXIT_USAGE;
    }
  }
  ofg_context *context = NULL;
  bool on_gpu;
  int failures = 0;
  if (ofg_context_create(&context) != OFG_OK || choose_backend(context, &on_gpu) != OFG_OK) {
    fprintf(stderr, "offgrad-bench: %s\n", ofg_last_error());
    failures++;
  } else if (argc == 1) {
    failures = run_defaults(context, on_gpu);
  } else {
    for (int i = 1; i < argc; i++) failures += !run(context, parse(argv[i]));
  }
  ofg_context_destroy(context);
  return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
