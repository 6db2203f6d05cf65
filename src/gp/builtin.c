/* The built-in kernels. They are Stan functions (compiler/library/gp_kernels.stan), so they take
 * the same path as a user's; adding one takes a function there and a row here, and its size in
 * mpi/gp.c. */
#include <ctype.h>
#include <string.h>

#include "base/embedded.h"
#include "base/error.h"
#include "gp/gp.h"

static const struct builtin {
  const char *name;
  int least;           /* hyperparameters, with one length scale */
  bool has_dimensions; /* there may be a length scale for each dimension */
  const char *meaning;
} builtins[] = {
    {"exp_quad", 2, true, "the magnitude and the length scale"},
    {"exponential", 2, true, "the magnitude and the length scale"},
    {"matern32", 2, true, "the magnitude and the length scale"},
    {"matern52", 2, true, "the magnitude and the length scale"},
    {"rational_quadratic", 3, true, "the magnitude, the length scale and the shape"},
    {"periodic", 3, false, "the magnitude, the length scale and the period"},
    {"oscillator", 3, false, "the magnitude, the length scale and the period"},
    {"cosine", 2, false, "the magnitude and the period"},
    {"dot_prod", 1, false, "sigma"},
};
enum { BUILTINS = sizeof builtins / sizeof *builtins };

static size_t word_length(const char *at) {
  size_t length = 0;
  while (isalnum((unsigned char)at[length]) || at[length] == '_') length++;
  return length;
}

static const struct builtin *find(const char *word) {
  for (int i = 0; i < BUILTINS; i++)
    if (strlen(builtins[i].name) == word_length(word) &&
        !memcmp(builtins[i].name, word, word_length(word)))
      return &builtins[i];
  return NULL;
}

static ofg_status refuse_name(const char *word) {
  text names = {0};
  for (int i = 0; i < BUILTINS; i++) text_printf(&names, "%s%s", i ? ", " : "", builtins[i].name);
  error_set("there is no source, and \"%.*s\" is not a built-in kernel; those are %s",
            (int)word_length(word), word, text_string(&names));
  text_free(&names);
  return OFG_ERROR_ARGUMENT;
}

/* Appends the expression as a list of terms, with each name turned into a call, and counts those.
 */
static ofg_status write_calls(const char *expression, bool is_numbered, text *source,
                              int64_t *terms) {
  bool wants_term = true;
  int depth = 0;
  const char *at = expression;
  for (; *at; at++) {
    if (wants_term && word_length(at)) {
      if (!find(at)) return refuse_name(at);
      *terms += 1;
      text_printf(source, "%s_kernel(a, b, theta%.0lld)", find(at)->name,
                  (long long)*terms * is_numbered);
      at += word_length(at) - 1;
      wants_term = false;
      continue;
    }
    bool fits = *at == ' ' || (wants_term ? *at == '(' : strchr(depth ? "+*)" : "+*", *at) != NULL);
    if (!fits) break;
    depth += (*at == '(') - (*at == ')');
    wants_term = wants_term || *at == '+' || *at == '*';
    text_append(source, *at == '+' && depth == 0 ? "," : at, 1);
  }
  if (!*at && !wants_term && depth == 0) return OFG_OK;
  return fail(
      OFG_ERROR_ARGUMENT,
      "the kernel \"%.200s\" goes wrong at character %d; it must be built-in kernels joined "
      "by + and *",
      expression, (int)(at - expression) + 1);
}

/* The next built-in that the expression names, after which `at` is left; or NULL. */
static const struct builtin *next_term(const char **at) {
  while (**at) {
    const struct builtin *found = find(*at);
    *at += word_length(*at) ? word_length(*at) : 1;
    if (found) return found;
  }
  return NULL;
}

static void list_defaults(ofg_function *kernel, ofg_argument *defaults) {
  const char *at = kernel->name;
  kernel->arguments = defaults;
  for (const struct builtin *term;
       kernel->argument_count < OFG_MAX_ARGUMENTS && (term = next_term(&at));)
    defaults[kernel->argument_count++] = (ofg_argument){.dims = {term->least}};
}

ofg_status gp_builtin_source(ofg_function *kernel, ofg_argument *defaults, text *source) {
  if (!kernel->name)
    return fail(OFG_ERROR_ARGUMENT, "the spec has no source text, and names no built-in kernel");
  if (kernel->argument_count == 0) list_defaults(kernel, defaults);
  text calls = {0};
  int64_t terms = 0;
  /* One argument is theta, and several are theta1, theta2, ...: "%.0lld" prints nothing for 0. */
  bool is_numbered = kernel->argument_count > 1;
  ofg_status status = write_calls(kernel->name, is_numbered, &calls, &terms);
  if (status == OFG_OK && terms != kernel->argument_count)
    status = fail(OFG_ERROR_SHAPE,
                  "the kernel \"%.200s\" takes %lld arguments, a vector for each built-in, but the "
                  "plan lists %lld",
                  kernel->name, (long long)terms, (long long)kernel->argument_count);
  text_printf(source, "%s\nvector kernel(vector a, vector b",
              embedded_find("compiler/library/gp_kernels.stan"));
  for (int64_t term = 1; term <= terms; term++)
    text_printf(source, ", vector theta%.0lld", (long long)term * is_numbered);
  text_printf(source, ") { return [%s]'; }\n", text_string(&calls));
  if (status == OFG_OK) status = text_status(&calls);
  text_free(&calls);
  return status == OFG_OK ? text_status(source) : status;
}

ofg_status gp_builtin_check(const char *expression, int64_t dimensions, const model *bound) {
  const model_argument *argument = bound->arguments;
  for (const struct builtin *kernel; (kernel = next_term(&expression));) {
    int64_t size = argument++->size;
    int64_t most = kernel->least + (kernel->has_dimensions ? dimensions - 1 : 0);
    if (size == kernel->least || size == most) continue;
    error_set("%s has %lld hyperparameters, but needs %d: %s", kernel->name, (long long)size,
              kernel->least, kernel->meaning);
    if (most > kernel->least)
      error_set("%s; or %lld, with a length scale for each dimension", ofg_last_error(),
                (long long)most);
    return OFG_ERROR_SHAPE;
  }
  return OFG_OK;
}
