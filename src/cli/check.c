/* The steps of `offgrad check`, its verdicts and its report. */
#include "cli/check.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "cli/check_build.h"
#include "cli/check_differences.h"
#include "cli/marks.h"
#include "stan/bind/forms.h"

typedef struct result {
  char backend[32]; /* empty for a GPU that is not compared */
  double value;
  double *gradient;
} result;

typedef struct check {
  check_options unmarked; /* the user's, with copies in the place of marked files */
  char data_copy[WORD_BYTES];
  char parameters_copy[WORD_BYTES];
  built_model model;
  result cpu;
  result gpu;
  result tight; /* on the CPU, with the setting `tighten` */
  differences taken;
  check_verdict verdict;
} check;

/* The model uses this installation's library, so that what `offgrad info` says holds for it. */
static ofg_status choose_library(const runner *run) {
  char own[WORD_BYTES];
  const char *chosen = getenv("OFFGRAD_LIBRARY");
  snprintf(own, sizeof own, "%s/lib/liboffgrad.so.0", run->prefix);
  printf("library: %s\n", chosen && *chosen ? chosen : own);
  return chosen && *chosen ? OFG_OK : runner_set("OFFGRAD_LIBRARY", own);
}

/* Another process tries the GPU, so that this one holds none of it while the model runs. */
static ofg_status choose_gpu(runner *run, result *gpu) {
  const char *setting = getenv("OFFGRAD_BACKEND");
  bool is_asked = setting && *setting && strcmp(setting, "auto") != 0;
  snprintf(gpu->backend, sizeof gpu->backend, "%s", is_asked ? setting : "cuda");
  TRY(runner_set("OFFGRAD_BACKEND", gpu->backend));
  TRY(runner_run(run, (const char *[]){run->command, "info", NULL}));
  if (is_asked && !run->succeeded) {
    fputs(text_string(&run->printed), stderr);
    return fail(OFG_ERROR_DEVICE, "OFFGRAD_BACKEND is %s, which does not work", gpu->backend);
  }
  for (char *rest = run->printed.bytes, *line; (line = strsep(&rest, "\n"));)
    if (strncmp(line, "cpu:", 4) == 0 || strncmp(line, "cuda:", 5) == 0) puts(line);
  if (!run->succeeded || strcmp(gpu->backend, "cpu") == 0) gpu->backend[0] = '\0';
  return OFG_OK;
}

static ofg_status evaluate(built_model *model, result *out) {
  out->gradient = memory_new((size_t)model->size, sizeof(double));
  if (!out->gradient) return OFG_ERROR_MEMORY;
  int reached = 0;
  TRY(built_model_evaluate(model, out->backend, &(displacement){0}, 1, &out->value, out->gradient,
                           &reached));
  return reached ? OFG_OK : built_model_failure(model, out->backend);
}

/* Infinite if either is not finite. */
static double error_between(double a, double b, double least_scale) {
  if (!isfinite(a) || !isfinite(b)) return INFINITY;
  return a == b ? 0 : fabs(a - b) / fmax(fmax(fabs(a), fabs(b)), least_scale);
}

static bool is_tolerable(const check *state, double error) {
  return error <= state->model.options->tolerance;
}

/* Without the line's end. */
static void print_row(check *state, const char *name, double a, double b, double error,
                      check_verdict verdict) {
  static const char *const marks[] = {"", "  UNCLEAR", "  DISAGREES"};
  printf("  %-24s %18.10g %18.10g %9.1e%s", name, a, b, error, marks[verdict]);
  if (verdict > state->verdict) state->verdict = verdict;
}

static void judge(check *state, const char *name, double a, double b, double error) {
  print_row(state, name, a, b, error, is_tolerable(state, error) ? CHECK_AGREES : CHECK_DISAGREES);
}

static void judge_difference(check *state, const char *name, double ours, const difference *found) {
  double error = error_between(ours, found->slope, found->steepness);
  bool is_close = is_tolerable(state, error);
  bool is_rough =
      !is_close && isfinite(ours) && !(fabs(ours - found->slope) > 3 * found->uncertainty);
  bool has_stairs = is_close && !isnan(found->far_slope) &&
                    !is_tolerable(state, error_between(ours, found->far_slope, found->steepness));
  check_verdict verdict = is_close ? CHECK_AGREES : CHECK_DISAGREES;
  print_row(state, name, ours, found->slope, error,
            is_rough || has_stairs ? CHECK_UNCLEAR : verdict);
  if (is_rough) printf(": the differences are uncertain by %.1e", found->uncertainty);
  if (has_stairs) printf(": longer steps give %.3g", found->far_slope);
  printf("\n");
}

static void print_heading(const char *first, const char *second) {
  printf("  %-24s %18s %18s %9s\n", "", first, second, "error");
}

static double slope_along(const check *state, const result *of, const difference *row) {
  if (row->element != ALL_ELEMENTS) return of->gradient[row->element];
  double sum = 0;
  for (int j = 0; j < state->model.size; j++) sum += state->taken.direction[j] * of->gradient[j];
  return sum;
}

static const char *name_of(const check *state, const difference *row) {
  return row->element == ALL_ELEMENTS ? "(all at once)" : state->model.names[row->element];
}

static ofg_status compare_with_differences(check *state) {
  built_model *model = &state->model;
  printf("\nThe CPU's gradient against finite differences of its value\n");
  TRY(differences_take(model, state->cpu.value, &state->taken));
  print_heading("gradient", "differences");
  for (int i = 0; i < state->taken.count; i++) {
    const difference *found = &state->taken.each[i];
    judge_difference(state, name_of(state, found), slope_along(state, &state->cpu, found), found);
  }
  return OFG_OK;
}

/* Finite differences share a solver's error, such as a pulse that it steps over. */
static ofg_status compare_with_tighter(check *state) {
  const result *usual = &state->cpu;
  const result *tight = &state->tight;
  TRY(runner_set("OFFGRAD_TIGHTEN", "1"));
  ofg_status status = evaluate(&state->model, &state->tight);
  TRY(runner_set("OFFGRAD_TIGHTEN", "0"));
  if (status == OFG_ERROR_MODEL) {
    printf("\nAgainst a tighter ODE solve: UNCLEAR, since that solve fails\n");
    if (state->verdict == CHECK_AGREES) state->verdict = CHECK_UNCLEAR;
    return OFG_OK;
  }
  TRY(status);
  size_t bytes = (size_t)state->model.size * sizeof(double);
  if (usual->value == tight->value && memcmp(usual->gradient, tight->gradient, bytes) == 0)
    return OFG_OK;
  printf("\nAgainst a tighter ODE solve\n");
  print_heading("as given", "tighter");
  double largest = error_between(usual->value, tight->value, 1);
  judge(state, "log density", usual->value, tight->value, largest);
  for (int i = 0; i < state->taken.count; i++) {
    const difference *row = &state->taken.each[i];
    double a = slope_along(state, usual, row);
    double b = slope_along(state, tight, row);
    printf("\n");
    judge(state, name_of(state, row), a, b, error_between(a, b, row->steepness));
    largest = fmax(largest, error_between(a, b, row->steepness));
  }
  printf("\n");
  if (!is_tolerable(state, largest))
    puts("Lower rtol and atol, or if the right-hand side has a narrow pulse, set max_step.");
  return OFG_OK;
}

static ofg_status compare_with_gpu(check *state) {
  const result *cpu = &state->cpu;
  const result *gpu = &state->gpu;
  printf("\nThe GPU against the CPU%s\n", *gpu->backend ? "" : ": not compared");
  if (!*gpu->backend) return OFG_OK;
  TRY(evaluate(&state->model, &state->gpu));
  print_heading(gpu->backend, cpu->backend);
  judge(state, "log density", gpu->value, cpu->value, fabs(gpu->value - cpu->value));
  int worst = 0;
  double largest = 0;
  for (int i = 0; i < state->model.size; i++) {
    double error = error_between(gpu->gradient[i], cpu->gradient[i], 1);
    if (error > largest) {
      largest = error;
      worst = i;
    }
  }
  printf("\n");
  judge(state, state->model.names[worst], gpu->gradient[worst], cpu->gradient[worst], largest);
  printf("  (the worst of %d)\n", state->model.size);
  return OFG_OK;
}

static ofg_status compare_times(check *state) {
  double on_cpu = 0;
  double on_gpu = 0;
  printf("\nOne warm gradient of the whole model\n");
  TRY(built_model_time(&state->model, state->cpu.backend, &on_cpu));
  printf("  %-8s %10.4g ms\n", state->cpu.backend, 1e3 * on_cpu);
  if (!*state->gpu.backend) return OFG_OK;
  TRY(built_model_time(&state->model, state->gpu.backend, &on_gpu));
  printf("  %-8s %10.4g ms, %.3g times the CPU's speed\n", state->gpu.backend, 1e3 * on_gpu,
         on_cpu / on_gpu);
  return OFG_OK;
}

static void print_verdict(const check *state) {
  static const char *const verdicts[] = {
      "All agree", "UNCLEAR: the differences cannot tell if all agree", "FAILED: not all agree"};
  printf("\n%s within a tolerance of %g.%s\n", verdicts[state->verdict],
         state->model.options->tolerance, *state->gpu.backend ? "" : " No GPU was compared.");
  if (state->verdict != CHECK_UNCLEAR) return;
  puts("Try another point, tighter rtol and atol, or more jitter. If longer steps give another\n"
       "slope at every point, the log density has small jumps, which the gradient leaves out.");
}

/* The copy keeps the ending, by which CmdStan tells JSON from R's format. */
static ofg_status skip_mark(const runner *run, const char *name, const char **path,
                            char copy[WORD_BYTES]) {
  if (!*path) return OFG_OK;
  snprintf(copy, WORD_BYTES, "%s/%s%s", run->scratch, name,
           ends_with(*path, ".json") ? ".json" : ".R");
  text warning = {0};
  ofg_status status = copy_if_marked(run, *path, copy, &warning);
  fputs(text_string(&warning), stderr);
  if (warning.length > 0) *path = copy;
  text_free(&warning);
  return status;
}

static ofg_status run_steps(check *state, const check_options *options) {
  built_model *model = &state->model;
  TRY(skip_mark(model->run, "data", &state->unmarked.data, state->data_copy));
  TRY(skip_mark(model->run, "parameters", &state->unmarked.parameters, state->parameters_copy));
  TRY(runner_set("OFFGRAD_TIGHTEN", "0"));
  TRY(choose_library(model->run));
  TRY(choose_gpu(model->run, &state->gpu));
  if (ends_with(options->model, ".stan"))
    TRY(check_build(model->run, options, model->executable));
  else if (!realpath(options->model, model->executable)) /* a bare name is not for PATH */
    return fail(OFG_ERROR_ARGUMENT, "cannot find %s: %s", options->model, strerror(errno));

  TRY(built_model_start(model));
  TRY(evaluate(model, &state->cpu));
  printf("\nThe log density is %.12g at %s. There are %d unconstrained parameters.\n",
         state->cpu.value, options->parameters ? options->parameters : "a random point",
         model->size);
  TRY(compare_with_differences(state));
  TRY(compare_with_tighter(state));
  TRY(compare_with_gpu(state));
  TRY(compare_times(state));
  print_verdict(state);
  return OFG_OK;
}

ofg_status check_command(const check_options *options, check_verdict *verdict) {
  TRY(require_file(options->model));
  TRY(require_file(options->data));
  TRY(require_file(options->parameters));
  runner run;
  check state = {
      .unmarked = *options, .model = {&run, &state.unmarked}, .cpu = {"cpu"}, .tight = {"cpu"}};
  ofg_status status = runner_open(&run);
  if (status == OFG_OK) status = run_steps(&state, options);
  *verdict = state.verdict;
  differences_free(&state.taken);
  memory_free(state.cpu.gradient);
  memory_free(state.gpu.gradient);
  memory_free(state.tight.gradient);
  built_model_free(&state.model);
  runner_close(&run);
  return status;
}
