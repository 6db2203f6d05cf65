/* Runs the system's C compiler, with no shell, to make a shared object for this processor. */
#include "cpu/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/machine.h"
#include "base/memory.h"
#include "runtime/interrupt.h"

enum { MAX_OUTPUT_BYTES = 1 << 30, POLL_NANOSECONDS = 1000000 };

/* Nothing here reorders arithmetic or assumes that numbers are finite. GCC would merge a sine and a
 * cosine into a call that it cannot vectorise, unless they are not its built-ins. */
static const char *const flags[] = {
    "-std=gnu11",
    "-O3",
    "-fPIC",
    "-shared",
    "-w",
    "-fno-math-errno",
    "-fno-trapping-math",
#if defined(__x86_64__)
    "-march=native",
    "-mprefer-vector-width=512",
    "-fno-builtin-cos",
#elif defined(__aarch64__)
    "-mcpu=native",
#endif
};
enum { FLAGS = sizeof flags / sizeof *flags };

static bool is_program(const char *path, struct stat *info) {
  return !stat(path, info) && S_ISREG(info->st_mode) && !access(path, X_OK);
}

static ofg_status find_compiler(const char *cc, char *path, struct stat *info) {
  const char *search = getenv("PATH");
  if (!search) search = "/usr/local/bin:/usr/bin:/bin";
  if (strchr(cc, '/')) {
    snprintf(path, PATH_MAX, "%s", cc);
    if (is_program(path, info)) return OFG_OK;
    search = "";
  }
  while (*search) {
    int length = (int)strcspn(search, ":");
    snprintf(path, PATH_MAX, "%.*s/%s", length, search, cc);
    if (length > 0 && is_program(path, info)) return OFG_OK;
    search += length + (search[length] == ':');
  }
  return fail(OFG_ERROR_COMPILER,
              "the C compiler \"%s\" was not found; the CPU back end needs one at run time, so "
              "install gcc or clang (on Debian or Ubuntu: `apt install gcc libc6-dev`), or name it "
              "in OFFGRAD_CC",
              cc);
}

ofg_status cpu_identify(backend_device *cpu, const char *cc, text *target, text *compiler) {
  (void)cpu;
  for (int i = 0; i < FLAGS; i++) text_printf(target, " %s", flags[i]);
  machine_identify(target);
  char path[PATH_MAX];
  struct stat info;
  TRY(find_compiler(cc, path, &info));
  text_printf(compiler, "%s %lld %lld", path, (long long)info.st_size, (long long)info.st_mtime);
  return OFG_OK;
}

static ofg_status write_file(const char *path, const char *content) {
  FILE *file = fopen(path, "we");
  bool written = file && fputs(content, file) >= 0;
  if (file && fclose(file)) written = false;
  return written ? OFG_OK : fail(OFG_ERROR_COMPILER, "cannot write %s: %s", path, strerror(errno));
}

/* The caller's environment, but with `entry` for TMPDIR. */
static char **environment_with(char *entry) {
  size_t count = 0;
  while (environ && environ[count]) count++;
  char **copy = memory_new(count + 2, sizeof *copy);
  if (!copy) return NULL;
  copy[0] = entry;
  for (size_t i = 0, kept = 1; i < count; i++)
    if (strncmp(environ[i], "TMPDIR=", strlen("TMPDIR=")) != 0) copy[kept++] = environ[i];
  return copy;
}

/* Returns 0, or the errno. The library's own threads block signals, which a child must not. */
static int spawn(const char *const *arguments, char **environment, int group, const char *log,
                 pid_t *child) {
  sigset_t signals;
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                (group ? POSIX_SPAWN_SETPGROUP : 0)));
  posix_spawnattr_setpgroup(&attributes, group);
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGTERM);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  int error = posix_spawn(child, arguments[0], &actions, &attributes, (char *const *)arguments,
                          environment);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  return error;
}

static ofg_status run(const char *const *arguments, const compile_request *request,
                      const char *log) {
  char temporary[PATH_MAX];
  snprintf(temporary, sizeof temporary, "TMPDIR=%s", request->directory);
  char **environment = environment_with(temporary);
  if (!environment) return OFG_ERROR_MEMORY;
  pid_t child = 0;
  int error = spawn(arguments, environment, request->group, log, &child);
  memory_free(environment);
  if (error)
    return fail(OFG_ERROR_COMPILER, "cannot run the C compiler %s: %s", arguments[0],
                strerror(error));
  /* A host that ignores SIGCHLD leaves no status; the missing output then tells of a failure. */
  int result = 0;
  while (waitpid(child, &result, WNOHANG) == 0) {
    if (interrupt_has_come()) kill(child, SIGKILL);
    nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
  }
  TRY(interrupt_status());
  if (WIFEXITED(result) && WEXITSTATUS(result) == 0) return OFG_OK;
  text said = {0};
  text_append_file(&said, log, ERROR_BYTES);
  error_set("the C compiler %s failed: %s", arguments[0], text_string(&said));
  text_free(&said);
  return OFG_ERROR_COMPILER;
}

ofg_status cpu_compile(backend_device *cpu, const compile_request *request, text *binary) {
  (void)cpu;
  char compiler[PATH_MAX];
  char source[PATH_MAX];
  char object[PATH_MAX];
  char log[PATH_MAX];
  struct stat info;
  TRY(find_compiler(request->cc, compiler, &info));
  snprintf(source, sizeof source, "%s/kernel.c", request->directory);
  snprintf(object, sizeof object, "%s/kernel.so", request->directory);
  snprintf(log, sizeof log, "%s/log", request->directory);
  const char *arguments[FLAGS + 6] = {compiler, source, "-o", object, "-lm"};
  memcpy(arguments + 5, flags, sizeof flags);

  TRY(write_file(source, request->source));
  TRY(run(arguments, request, log));
  int error = text_append_file(binary, object, MAX_OUTPUT_BYTES);
  TRY(text_status(binary));
  if (!error) return OFG_OK;
  return fail(OFG_ERROR_COMPILER, "the C compiler %s left no output: %s", compiler,
              strerror(error));
}
