/* Finds built-in functions that are written in Stan. Only those that a model calls are read.
 *
 * In the library's files, a function starts at the start of a line, with its name on that line, and
 * ends with a line that starts with a closing brace. None may call itself. The type of a formal
 * may be one of the plurals below, which makes an overload for each type that it stands for. */
#include <string.h>

#include "base/embedded.h"
#include "compiler/front/program.h"

static const char FOLDER[] = "compiler/library/builtin_";
static const char KERNELS[] = "compiler/library/gp_kernels.stan";

static const struct {
  const char *name;
  const char *types[5];
} plurals[] = {{"ints ", {"int", "array[] int"}},
               {"places ", {"array[] real", "array[] vector"}},
               {"reals ", {"real", "vector"}},
               {"row_vectors ", {"row_vector", "matrix"}},
               {"vectors ", {"vector", "row_vector", "array[] vector", "array[] row_vector"}}};

static void add_overloads(lang_job *job, const char *source, lang_location call, overloads *found) {
  for (int i = 0; i < COUNT_OF(plurals); i++) {
    const char *at = strstr(source, plurals[i].name);
    if (!at || at > strchr(source, '{')) continue;
    for (const char *const *type = plurals[i].types; *type; type++)
      add_overloads(job,
                    job_printf(job, "%.*s%s%s", (int)(at - source), source, *type, strchr(at, ' ')),
                    call, found);
    return;
  }
  token_reader reader = {job, lex_formula(job, source, call)};
  program_function *function = job_new(job, 1, sizeof *function);
  *function = program_read_function(&reader);
  program_function **list = (program_function **)found->functions;
  JOB_APPEND(job, program_function *, list, found->count, function);
  found->functions = list;
}

static void find_in(lang_job *job, const char *file, const char *pattern, lang_location call,
                    overloads *found) {
  for (const char *at = strstr(file, pattern); at; at = strstr(at + 1, pattern)) {
    const char *start = at;
    while (start > file && start[-1] != '\n') start--;
    if (*start == ' ' || *start == '/') continue;
    const char *end = strstr(at, "\n}") + 2;
    add_overloads(job, job_copy(job, start, (size_t)(end - start)), call, found);
  }
}

overloads library_overloads(lang_job *job, const char *name, lang_location call, bool is_inside) {
  overloads found = {0};
  const char *pattern = job_printf(job, " %s(", name);
  for (const embedded_file *file = embedded_files; file->name; file++)
    if (strncmp(file->name, FOLDER, strlen(FOLDER)) == 0 ||
        (is_inside && strcmp(file->name, KERNELS) == 0))
      find_in(job, file->text, pattern, call, &found);
  return found;
}
