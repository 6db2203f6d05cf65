/* NVRTC, from source to a CUBIN for one card. */
#include "compiler.h"

#include <dlfcn.h>
#include <limits.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

enum { MAX_TARGETS = 64, OLDEST_CUDA = 12 };

ofg_status compiler_check_target(int capability) {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  if (major < OLDEST_CUDA)
    return fail(OFG_ERROR_BACKEND, "offgrad was built with CUDA %d.%d, but needs %d or later",
                major, minor, OLDEST_CUDA);
  int count = 0;
  int targets[MAX_TARGETS];
  if (nvrtcGetNumSupportedArchs(&count) || count > MAX_TARGETS || nvrtcGetSupportedArchs(targets))
    return OFG_OK; /* compiling will tell */
  for (int i = 0; i < count; i++)
    if (targets[i] == capability) return OFG_OK;
  return fail(OFG_ERROR_BACKEND,
              "CUDA %d.%d cannot compile for compute capability %d.%d; rebuild offgrad with %s "
              "toolkit",
              major, minor, capability / 10, capability % 10,
              count > 0 && capability < targets[0] ? "an older" : "a newer");
}

void compiler_identify(int capability, text *identity) {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  text_printf(identity, "nvrtc %d.%d sm_%d\n", major, minor, capability);
}

void *compiler_open_neighbour(const char *soname) {
  Dl_info nvrtc;
  const char *slash = dladdr((void *)nvrtcVersion, &nvrtc) ? strrchr(nvrtc.dli_fname, '/') : NULL;
  if (!slash) return NULL;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s/%s", (int)(slash - nvrtc.dli_fname), nvrtc.dli_fname, soname);
  return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* NVRTC asks the loader for this by name, and NVIDIA's wheels are on no library path. */
static void load_builtins(void) {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  char soname[64];
  snprintf(soname, sizeof soname, "libnvrtc-builtins.so.%d.%d", major, minor);
  compiler_open_neighbour(soname);
}

static ofg_status report(nvrtcProgram program, nvrtcResult result) {
  size_t bytes = 0;
  char *log = nvrtcGetProgramLogSize(program, &bytes) ? NULL : memory_new(bytes + 1, 1);
  if (log) nvrtcGetProgramLog(program, log);
  error_set("NVRTC failed (%s): %s", nvrtcGetErrorString(result), log ? log : "");
  memory_free(log);
  return OFG_ERROR_COMPILER;
}

static ofg_status build(nvrtcProgram program, int capability, text *binary) {
  char target[32];
  snprintf(target, sizeof target, "-arch=sm_%d", capability);
  const char *options[] = {target, "-w"};
  size_t bytes = 0;
  nvrtcResult result = nvrtcCompileProgram(program, sizeof options / sizeof *options, options);
  if (result == NVRTC_SUCCESS) result = nvrtcGetCUBINSize(program, &bytes);
  if (result != NVRTC_SUCCESS) return report(program, result);
  char *cubin = memory_new(bytes, 1);
  if (!cubin) return OFG_ERROR_MEMORY;
  result = nvrtcGetCUBIN(program, cubin);
  text_append(binary, cubin, bytes);
  memory_free(cubin);
  return result == NVRTC_SUCCESS ? text_status(binary) : report(program, result);
}

ofg_status compiler_run(int capability, const char *source, text *binary) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_builtins);
  nvrtcProgram program = NULL;
  nvrtcResult result = nvrtcCreateProgram(&program, source, "offgrad.cu", 0, NULL, NULL);
  if (result != NVRTC_SUCCESS)
    return fail(OFG_ERROR_COMPILER, "NVRTC failed: %s", nvrtcGetErrorString(result));
  ofg_status status = build(program, capability, binary);
  nvrtcDestroyProgram(&program);
  return status;
}
