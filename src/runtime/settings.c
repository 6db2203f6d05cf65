/* Reads settings from strings and from the environment. */
#include "runtime/settings.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"

static bool parse_integer(const char *value, long least, long most, int *result) {
  char *end = NULL;
  errno = 0;
  long number = strtol(value, &end, 10);
  if (end == value || *end || errno || number < least || number > most) return false;
  *result = (int)number;
  return true;
}

typedef struct kept_path {
  struct kept_path *next;
  char text[];
} kept_path;

/* Points the setting at the caller's string, which keep_path then copies. */
static bool parse_path(const char *value, const char **result) {
  if (!*value || strlen(value) >= SETTING_BYTES) return false;
  *result = value;
  return true;
}

static ofg_status keep_path(settings *all, const char **path) {
  kept_path *kept = all->paths;
  while (kept && strcmp(kept->text, *path) != 0) kept = kept->next;
  if (!kept) {
    kept = memory_new(1, sizeof *kept + strlen(*path) + 1);
    if (!kept) return OFG_ERROR_MEMORY;
    memcpy(kept->text, *path, strlen(*path));
    kept->next = all->paths;
    all->paths = kept;
  }
  *path = kept->text;
  return OFG_OK;
}

void settings_free(settings *all) {
  while (all->paths) {
    kept_path *kept = all->paths;
    all->paths = kept->next;
    memory_free(kept);
  }
}

static bool parse_backend(settings *all, const char *value) {
  int gpu = 0;
  if (!strcmp(value, "auto"))
    all->backend = BACKEND_AUTO;
  else if (!strcmp(value, "cpu"))
    all->backend = BACKEND_CPU;
  else if (!strcmp(value, "cuda:any"))
    all->backend = BACKEND_ANY_GPU;
  else if (!strcmp(value, "cuda:all"))
    all->backend = BACKEND_ALL_GPUS;
  else if (!strcmp(value, "cuda") ||
           (!strncmp(value, "cuda:", 5) && parse_integer(value + 5, 0, MAX_GPUS - 1, &gpu)))
    all->backend = BACKEND_CUDA;
  else
    return false;
  all->gpu = gpu;
  all->names_gpu = strchr(value, ':') != NULL;
  return true;
}

static bool parse_local_rank(settings *all, const char *value) {
  return parse_integer(value, 0, INT32_MAX, &all->local_rank);
}

static bool parse_threads(settings *all, const char *value) {
  return parse_integer(value, 1, MAX_THREADS, &all->threads);
}

static bool parse_shared_memory(settings *all, const char *value) {
  return parse_integer(value, 48L * 1024, 1L << 30, &all->shared_memory);
}

static bool parse_gp_neighbours(settings *all, const char *value) {
  return parse_integer(value, 0, 511, &all->gp_neighbours);
}

static bool parse_memory_budget(settings *all, const char *value) {
  static const char units[] = "KMG";
  char *end = NULL;
  double bytes = 0;
  if (text_read_number(value, &end, &bytes) != OFG_OK) return false;
  const char *unit = *end ? strchr(units, *end) : NULL;
  if (end == value || end[unit != NULL]) return false;
  if (unit) bytes *= 1 << 10 * (unit - units + 1);
  if (!(bytes == 0 || (bytes >= 1 && bytes <= 1e18))) return false;
  all->memory_budget = (int64_t)bytes;
  return true;
}

static bool parse_in_place(settings *all, const char *value) {
  int choice = IN_PLACE_AUTO;
  if (strcmp(value, "auto") != 0 && !parse_integer(value, 0, 1, &choice)) return false;
  all->in_place = (in_place_choice)choice;
  return true;
}

static bool parse_ode_gradient(settings *all, const char *value) {
  all->ode_gradient = !strcmp(value, "forward")   ? GRADIENT_FORWARD
                      : !strcmp(value, "adjoint") ? GRADIENT_ADJOINT
                                                  : GRADIENT_AUTO;
  return all->ode_gradient != GRADIENT_AUTO || !strcmp(value, "auto");
}

static bool parse_flag(const char *value, bool *flag) {
  int on = 0;
  if (!parse_integer(value, 0, 1, &on)) return false;
  *flag = on;
  return true;
}

static bool parse_verify(settings *all, const char *value) {
  return parse_flag(value, &all->verify);
}

static bool parse_tighten(settings *all, const char *value) {
  return parse_flag(value, &all->tighten);
}

static bool parse_profile(settings *all, const char *value) {
  return parse_flag(value, &all->profile);
}

static bool parse_dump(settings *all, const char *value) { return parse_flag(value, &all->dump); }

static bool parse_cache_dir(settings *all, const char *value) {
  return parse_path(value, &all->cache_dir);
}

static bool parse_cc(settings *all, const char *value) { return parse_path(value, &all->cc); }

static const struct setting {
  const char *key;
  const char *variable;
  const char *expected;
  bool (*parse)(settings *all, const char *value);
} known[] = {
    {"backend", "OFFGRAD_BACKEND", "auto, cpu, cuda, cuda:N, cuda:any or cuda:all", parse_backend},
    {"local_rank", "OFFGRAD_LOCAL_RANK", "a whole number from 0", parse_local_rank},
    {"threads", "OFFGRAD_THREADS", "a whole number from 1 to 1024", parse_threads},
    {"shared_memory", "OFFGRAD_SHARED_MEMORY", "a number of bytes from 49152", parse_shared_memory},
    {"gp_neighbours", "OFFGRAD_GP_NEIGHBOURS", "a whole number from 0 to 511", parse_gp_neighbours},
    {"memory_budget", "OFFGRAD_MEMORY_BUDGET", "a number of bytes, which may end in K, M or G",
     parse_memory_budget},
    {"in_place", "OFFGRAD_IN_PLACE", "auto, 0 or 1", parse_in_place},
    {"profile", "OFFGRAD_PROFILE", "0 or 1", parse_profile},
    {"dump", "OFFGRAD_DUMP", "0 or 1", parse_dump},
    {"verify", "OFFGRAD_VERIFY", "0 or 1", parse_verify},
    {"tighten", "OFFGRAD_TIGHTEN", "0 or 1", parse_tighten},
    {"ode_gradient", "OFFGRAD_ODE_GRADIENT", "auto, forward or adjoint", parse_ode_gradient},
    {"cache_dir", "OFFGRAD_CACHE_DIR", "a path of under 1024 bytes", parse_cache_dir},
    {"cc", "OFFGRAD_CC", "a program's name or path", parse_cc},
};
enum { KNOWN = sizeof known / sizeof *known };

static ofg_status apply(const struct setting *setting, const char *name, settings *all,
                        const char *value) {
  settings next = *all;
  if (!setting->parse(&next, value))
    return fail(OFG_ERROR_ARGUMENT, "%s is \"%.200s\", but must be %s", name, value,
                setting->expected);
  if (next.cache_dir != all->cache_dir) TRY(keep_path(&next, &next.cache_dir));
  if (next.cc != all->cc) TRY(keep_path(&next, &next.cc));
  *all = next;
  return OFG_OK;
}

ofg_status settings_set(settings *all, const char *key, const char *value) {
  for (int i = 0; i < KNOWN; i++)
    if (!strcmp(key, known[i].key)) return apply(&known[i], key, all, value);
  return fail(OFG_ERROR_ARGUMENT, "there is no setting \"%.200s\"", key);
}

static int usable_cores(void) {
  cpu_set_t set;
  long cores = sched_getaffinity(0, sizeof set, &set) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                      : (long)CPU_COUNT(&set);
  return cores < 1 ? 1 : cores > MAX_THREADS ? MAX_THREADS : (int)cores;
}

static void default_cache_dir(char *path) {
  const char *cache = getenv("XDG_CACHE_HOME");
  const char *home = getenv("HOME");
  int length = 0;
  if (cache && *cache == '/')
    length = snprintf(path, SETTING_BYTES, "%s/offgrad/code", cache);
  else if (home && *home == '/')
    length = snprintf(path, SETTING_BYTES, "%s/.cache/offgrad/code", home);
  if (length >= SETTING_BYTES) *path = '\0';
}

ofg_status settings_init(settings *all) {
  *all = (settings){
      .backend = BACKEND_AUTO, .threads = usable_cores(), .in_place = IN_PLACE_AUTO, .cc = "cc"};
  char cache_dir[SETTING_BYTES] = "";
  default_cache_dir(cache_dir);
  const char *kept = cache_dir;
  TRY(keep_path(all, &kept));
  all->cache_dir = kept;
  for (int i = 0; i < KNOWN; i++) {
    const char *value = getenv(known[i].variable);
    if (value && *value) TRY(apply(&known[i], known[i].variable, all, value));
  }
  return OFG_OK;
}
