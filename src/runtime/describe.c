/* The report behind `offgrad info`: each device compiles and runs a small kernel. */
#include <stdio.h>

#include "base/error.h"
#include "base/trust.h"
#include "runtime/code.h"
#include "runtime/fork_lock.h"
#include "runtime/workspace.h"

static ofg_status run_probe(workspace *space, backend_kernel *kernel) {
  TRY(workspace_reserve(space, 1, WORKSPACE_ALIGNMENT, 0));
  channel *only = workspace_channel(space, 0);
  double *on_device = NULL;
  double *number = channel_take(only, sizeof *number, (void **)&on_device);
  *number = 3;
  TRY(channel_send(only, 0, only->used));
  TRY(channel_launch(only, kernel, &on_device, (launch_shape){.blocks = 1, .threads = 1}));
  TRY(channel_fetch(only, 0, only->used));
  TRY(channel_finish(only));
  return *number == 9 ? OFG_OK : fail(OFG_ERROR_DEVICE, "a test kernel gave %g, not 9", *number);
}

static ofg_status probe(device *on, const settings *chosen) {
  backend_kernel *kernel = NULL;
  TRY(code_kernel(on, chosen, "runtime/kernels/probe.h", "", "probe", &kernel));
  workspace space = {.device = on, .settings = chosen};
  ofg_status status = run_probe(&space, kernel);
  workspace_clear(&space);
  return status;
}

/* The probe may have come from the code cache, where a new model's code will not be. */
static void note_missing_compiler(device *on, const settings *chosen, text *out) {
  text unused = {0};
  if (on->table->identify(on->handle, chosen->cc, &unused, &unused) != OFG_OK)
    text_printf(out, "  but only for code that is cached: %s\n", ofg_last_error());
  text_free(&unused);
}

/* `gpu` is a GPU's index, or -1 for the CPU. */
static ofg_status try_device(ofg_context *context, const settings *chosen, int gpu, text *out) {
  device *on = NULL;
  ofg_status status = gpu < 0 ? device_cpu(context, &on) : device_gpu(context, gpu, &on);
  if (status == OFG_OK) status = probe(on, chosen);
  text_printf(out, gpu < 0 ? "cpu: " : "cuda:%d: ", gpu);
  if (status != OFG_OK)
    text_printf(out, "does not work: %s\n", ofg_last_error());
  else if (gpu < 0)
    text_printf(out, "works: %s, %d threads, compiler %s\n", on->traits.description,
                chosen->threads, chosen->cc);
  else
    text_printf(out, "works: %s\n", on->traits.description);
  if (status == OFG_OK && gpu < 0) note_missing_compiler(on, chosen, out);
  return status;
}

static ofg_status describe(ofg_context *context, char *report, int64_t capacity) {
  settings chosen;
  context_settings(context, &chosen);
  int gpus = 0;
  if (chosen.backend == BACKEND_CUDA && !chosen.names_gpu && device_count_gpus(&gpus) == OFG_OK)
    chosen.gpu = chosen.local_rank % gpus;
  static const char *const choices[] = {"auto", "cpu", "cuda:%d", "cuda:any", "cuda:all"};
  text out = {0};
  text_printf(&out, "offgrad %s\nback end: ", OFG_VERSION);
  text_printf(&out, choices[chosen.backend], chosen.gpu);
  text_printf(&out, "\ncode cache: %s\n", *chosen.cache_dir ? chosen.cache_dir : "none");
  if (*chosen.cache_dir && !trust_own_directory(chosen.cache_dir))
    text_printf(&out, "  not used, so each run compiles again: %s\n", ofg_last_error());
  try_device(context, &chosen, -1, &out);

  if (device_count_gpus(&gpus) != OFG_OK)
    text_printf(&out, "cuda: does not work: %s\n", ofg_last_error());
  for (int gpu = 0; gpu < gpus; gpu++) try_device(context, &chosen, gpu, &out);
  snprintf(report, (size_t)capacity, "%s", text_string(&out));

  /* Trying the chosen device last leaves its message. `auto` needs the CPU for small problems. */
  ofg_status status =
      try_device(context, &chosen, chosen.backend >= BACKEND_CUDA ? chosen.gpu : -1, &out);
  if (status == OFG_OK) status = text_status(&out);
  text_free(&out);
  return status;
}

ofg_status ofg_context_describe(ofg_context *context, char *report, int64_t capacity) {
  REQUIRE(context);
  REQUIRE(report);
  if (capacity < 1) return fail(OFG_ERROR_ARGUMENT, "the report's capacity must be positive");
  TRY(fork_lock_enter());
  return fork_lock_leave(describe(context, report, capacity));
}
