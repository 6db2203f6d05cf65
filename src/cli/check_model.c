/* CmdStan's command line, and the files that it reads and writes. */
#include "cli/check_model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "stan/bind/forms.h"

enum { MOST_WORDS = 32 };
static const char profile_title[] = "offgrad profile of";

/* `method` ends with NULL, and a NULL `backend` is the user's. The seed is fixed, since transformed
 * data may draw random numbers. */
static ofg_status run_method(built_model *model, const char *backend, const char *const *method) {
  char data[WORD_BYTES];
  char output[WORD_BYTES];
  char diagnostics[WORD_BYTES];
  char profiles[WORD_BYTES];
  const char *words[MOST_WORDS] = {model->executable};
  int count = 1;
  while (*method) words[count++] = *method++;
  if (model->options->data) {
    snprintf(data, sizeof data, "file=%s", model->options->data);
    words[count++] = "data";
    words[count++] = data;
  }
  remove(runner_path(model->run, "", "output.csv", output));
  const char *rest[] = {"random",
                        "seed=1",
                        "output",
                        runner_path(model->run, "file=", "output.csv", output),
                        runner_path(model->run, "diagnostic_file=", "point.csv", diagnostics),
                        runner_path(model->run, "profile_file=", "profile.csv", profiles),
                        "sig_figs=18"};
  memcpy(words + count, rest, sizeof rest);
  if (backend) TRY(runner_set("OFFGRAD_BACKEND", backend));
  return runner_run(model->run, words);
}

/* One transition of so many leapfrog steps. Only one that is kept writes its point. */
static ofg_status run_sampler(built_model *model, const char *backend, double step, double steps,
                              bool is_kept) {
  char step_size[64];
  char length[64];
  char start[WORD_BYTES] = "init=2";
  snprintf(step_size, sizeof step_size, "stepsize=%.17g", step);
  snprintf(length, sizeof length, "int_time=%.17g", (steps + 0.5) * step);
  if (model->options->parameters)
    snprintf(start, sizeof start, "init=%s", model->options->parameters);
  const char *warmup = is_kept ? "num_warmup=0" : "num_warmup=1";
  const char *draws = is_kept ? "num_samples=1" : "num_samples=0";
  TRY(run_method(model, backend,
                 (const char *[]){"sample", warmup, draws, "adapt", "engaged=0", "algorithm=hmc",
                                  "engine=static", length, "metric=unit_e", step_size, start,
                                  NULL}));
  return model->run->succeeded ? OFG_OK : built_model_failure(model, backend);
}

ofg_status built_model_failure(const built_model *model, const char *backend) {
  const char *said = text_string(&model->run->printed);
  const char *last_setting = strstr(said, "\nnum_threads = ");
  if (last_setting) said = strchrnul(last_setting + 1, '\n');
  said += strspn(said, "\n");
  const char *profile = strstr(said, profile_title);
  if (!model->options->parameters && strstr(said, "Initialization between")) {
    const char *first = strstr(said, "Rejecting initial value");
    const char *second = first ? strstr(first + 1, "Rejecting initial value") : NULL;
    fwrite(said, 1, second ? (size_t)(second - said) : 0, stderr);
    return fail(OFG_ERROR_MODEL,
                "%s rejects all random initial values; give some with --parameters",
                model->options->model);
  }
  fwrite(said, 1, profile ? (size_t)(profile - said) : strlen(said), stderr);
  return fail(OFG_ERROR_MODEL, "%s failed on %s", model->options->model,
              backend ? backend : model->options->data);
}

/* The next line that is not a comment, in memory from getline. */
static bool read_line(FILE *file, char **line, size_t *capacity) {
  while (getline(line, capacity, file) > 0)
    if (**line != '#' && **line != '\n') return true;
  return false;
}

/* Reads `count` numbers, after passing over `skipped`. */
static bool read_numbers(const char *line, int skipped, int count, double *numbers) {
  for (int i = 0; i < skipped + count; i++) {
    char *end = NULL;
    double number = strtod(line, &end);
    if (end == line) return false;
    if (i >= skipped) numbers[i - skipped] = number;
    line = end + (*end == ',');
  }
  return true;
}

/* The columns are the sampler's own, and then the positions, the momenta and the gradient. */
static ofg_status parse_point(built_model *model, const char *row) {
  size_t columns = 1;
  for (const char *at = model->header; *at; at++) columns += *at == ',';
  model->names = memory_new(columns, sizeof(char *));
  model->point = memory_new(columns, sizeof(double));
  if (!model->names || !model->point) return OFG_ERROR_MEMORY;
  int own = 0;
  char *rest = model->header;
  for (char *name; (name = strsep(&rest, ",\n")) && *name;) {
    if (ends_with(name, "__"))
      own++;
    else
      model->names[model->size++] = name;
  }
  model->size /= 3;
  if (model->size == 0) return fail(OFG_ERROR_MODEL, "the model has no parameters");
  if (read_numbers(row, own, model->size, model->point)) return OFG_OK;
  return fail(OFG_ERROR_MODEL, "%s wrote a point that is not whole", model->options->model);
}

static ofg_status read_point(built_model *model) {
  char path[WORD_BYTES];
  char *row = NULL;
  size_t header_capacity = 0;
  size_t row_capacity = 0;
  FILE *file = fopen(runner_path(model->run, "", "point.csv", path), "re");
  bool is_whole = file && read_line(file, &model->header, &header_capacity) &&
                  read_line(file, &row, &row_capacity);
  ofg_status status =
      is_whole ? parse_point(model, row)
               : fail(OFG_ERROR_MODEL, "%s wrote no draw; is it a model that CmdStan built?",
                      model->options->model);
  if (file) fclose(file);
  free(row);
  return status;
}

ofg_status built_model_start(built_model *model) {
  if (model->options->parameters) { /* the sampler would draw those that are missing, unasked */
    char values[WORD_BYTES];
    snprintf(values, sizeof values, "constrained_params=%s", model->options->parameters);
    TRY(run_method(model, "cpu", (const char *[]){"log_prob", values, NULL}));
    if (!model->run->succeeded) return built_model_failure(model, "cpu");
  }
  /* Only the sampler writes unconstrained values, so it takes a step too short to move them. */
  TRY(runner_set("OFFGRAD_PROFILE", "1"));
  TRY(run_sampler(model, "cpu", 1e-100, 1, true));
  TRY(runner_set("OFFGRAD_PROFILE", "0"));
  TRY(read_point(model));
  if (strstr(text_string(&model->run->printed), profile_title)) return OFG_OK;
  return fail(OFG_ERROR_MODEL, "%s makes no call to offgrad with this data", model->options->model);
}

ofg_status built_model_profile(built_model *model) {
  TRY(runner_set("OFFGRAD_PROFILE", "1"));
  return run_sampler(model, NULL, 1e-100, 1, true);
}

void built_model_free(built_model *model) {
  memory_free(model->names);
  memory_free(model->point);
  free(model->header);
}

static double displaced(const built_model *model, const displacement *move, int i) {
  double along = move->element == ALL_ELEMENTS ? move->direction[i] : move->element == i;
  return model->point[i] + move->step * along;
}

static ofg_status write_points(const built_model *model, const displacement *moves, int count) {
  char path[WORD_BYTES];
  FILE *file = fopen(runner_path(model->run, "", "points.json", path), "we");
  if (!file) return fail(OFG_ERROR_ARGUMENT, "cannot write %s", path);
  fputs("{\"params_r\": [", file);
  for (int row = 0; row < count; row++) {
    fputs(row ? ",\n[" : "[", file);
    for (int i = 0; i < model->size; i++)
      fprintf(file, "%s%.16e", i ? "," : "", displaced(model, &moves[row], i));
    fputs("]", file);
  }
  fputs("]}\n", file);
  bool is_written = !ferror(file);
  if (fclose(file) == 0 && is_written) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "cannot write %s", path);
}

ofg_status built_model_evaluate(built_model *model, const char *backend, const displacement *moves,
                                int count, double *values, double *gradient, int *reached) {
  char word[WORD_BYTES];
  TRY(write_points(model, moves, count));
  runner_path(model->run, "unconstrained_params=", "points.json", word);
  TRY(run_method(model, backend, (const char *[]){"log_prob", word, NULL}));

  *reached = 0;
  char *line = NULL;
  size_t capacity = 0;
  FILE *file = fopen(runner_path(model->run, "", "output.csv", word), "re");
  bool has_header = file && read_line(file, &line, &capacity);
  while (has_header && *reached < count && read_line(file, &line, &capacity) &&
         read_numbers(line, 0, 1, &values[*reached]) &&
         (*reached > 0 || !gradient || read_numbers(line, 1, model->size, gradient)))
    ++*reached;
  if (file) fclose(file);
  free(line);
  return OFG_OK;
}

/* CmdStan reports milliseconds, so the transition grows until it takes a few hundred. Its steps are
 * too short to matter, but long enough that no evaluation repeats the last. */
ofg_status built_model_time(built_model *model, const char *backend, double *seconds) {
  static const char label[] = "Elapsed Time:";
  const double enough = 0.25;
  const double most_gradients = 1e6;
  for (double gradients = 4;;) { /* a transition starts with one more than its steps */
    TRY(run_sampler(model, backend, 1e-12, gradients - 1, false));
    const char *report = strstr(text_string(&model->run->printed), label);
    if (!report) return built_model_failure(model, backend);
    double elapsed = strtod(report + strlen(label), NULL);
    *seconds = elapsed / gradients;
    if (elapsed >= enough || gradients >= most_gradients) return OFG_OK;
    gradients = fmin(ceil(gradients * 2 * enough / fmax(elapsed, 1e-3)), most_gradients);
  }
}
