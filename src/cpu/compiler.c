/* Runs the system's C compiler, with no shell, to make a shared object for this processor. */
#include "cpu/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/error.h"
#include "cpu/machine.h"

enum { MAX_OUTPUT_BYTES = 1 << 30 };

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
              "install gcc or clang, or name it in OFFGRAD_CC",
              cc);
}

ofg_status cpu_identify(backend_device *cpu, const char *cc, text *identity) {
  (void)cpu;
  char path[PATH_MAX];
  struct stat info;
  TRY(find_compiler(cc, path, &info));
  text_printf(identity, "%s %lld %lld", path, (long long)info.st_size, (long long)info.st_mtime);
  for (int i = 0; i < FLAGS; i++) text_printf(identity, " %s", flags[i]);
  machine_identify(identity);
  return OFG_OK;
}

static ofg_status write_file(const char *path, const char *content) {
  FILE *file = fopen(path, "we");
  bool written = file && fputs(content, file) >= 0;
  if (file && fclose(file)) written = false;
  return written ? OFG_OK : fail(OFG_ERROR_COMPILER, "cannot write %s: %s", path, strerror(errno));
}

static ofg_status run(const char *const *arguments, const char *log) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  int error = posix_spawn(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error)
    return fail(OFG_ERROR_COMPILER, "cannot run the C compiler %s: %s", arguments[0],
                strerror(error));
  /* A host that ignores SIGCHLD leaves no status; the missing output then tells of a failure. */
  int result = 0;
  while (waitpid(child, &result, 0) < 0 && errno == EINTR) continue;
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

  ofg_status status = write_file(source, request->source);
  if (status == OFG_OK) status = run(arguments, log);
  int error = status == OFG_OK ? text_append_file(binary, object, MAX_OUTPUT_BYTES) : 0;
  if (error)
    status =
        fail(OFG_ERROR_COMPILER, "the C compiler %s left no output: %s", compiler, strerror(error));
  unlink(source);
  unlink(object);
  unlink(log);
  return status;
}
