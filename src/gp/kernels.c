/* Sizes the GP's kernels for the device, compiles them when they are first used, and launches them.
 */
#include "base/counts.h"
#include "base/error.h"
#include "gp/gp.h"
#include "runtime/code.h"

/* Below this many operations, waking the CPU's other threads costs more than it saves. */
static const double LIGHT_WORK = 1e6;

/* What precedes a kernel's file, and how it is launched. */
enum {
  MODEL = 1,
  CHOICE = 2,      /* of terms, for a prediction */
  MODE_SHAPES = 4, /* alone, they let plans share code whatever their hyperparameters are */
  MODE_ROUTINES = 8,
  IN_PACKS = 16, /* see gp/kernels/gp_pack.h */
  IN_WARPS = 32  /* a block is one warp */
};

#define WALK(is_latent, summarises, goes_back)                                                     \
  {                                                                                                \
    "gp/kernels/series_walk.h", "series_walk", MODE_SHAPES | IN_PACKS,                             \
        "#define IS_LATENT " #is_latent "\n#define SUMMARISES " #summarises                        \
        "\n#define GOES_BACK " #goes_back "\n"                                                     \
  }

static const struct {
  const char *file;
  const char *name;
  unsigned needs;
  const char *definitions;
} sources[GP_KERNEL_SMALL + 1] = {
    [GP_KERNEL_COVARIANCE] = {"gp/kernels/gp_core.h", "gp_covariance", MODEL},
    [GP_KERNEL_LOAD_ROWS] = {"gp/kernels/gp_core.h", "gp_load_rows", MODEL},
    [GP_KERNEL_STORE_WEIGHTS] = {"gp/kernels/gp_core.h", "gp_store_weights", MODEL},
    [GP_KERNEL_CONTRACT] = {"gp/kernels/gp_core.h", "gp_contract", MODEL},
    [GP_KERNEL_SUMMARISE] = {"gp/kernels/gp_core.h", "gp_summarise", MODEL},
    [GP_KERNEL_TRANSPOSED_PRODUCT] = {"gp/kernels/gp_pullback.h", "gp_transposed_product"},
    [GP_KERNEL_SCAN_TOTALS] = {"gp/kernels/gp_pullback.h", "gp_scan_totals"},
    [GP_KERNEL_SCAN] = {"gp/kernels/gp_pullback.h", "gp_scan"},
    [GP_KERNEL_TRANSPOSE] = {"gp/kernels/gp_pullback.h", "gp_transpose"},
    [GP_KERNEL_HALVE] = {"gp/kernels/gp_pullback.h", "gp_halve"},
    [GP_KERNEL_NEW_COVARIANCE] = {"gp/kernels/gp_core.h", "gp_covariance", MODEL | CHOICE},
    [GP_KERNEL_CROSS] = {"gp/kernels/gp_predict.h", "gp_cross", MODEL | CHOICE},
    [GP_KERNEL_CLAMP_VARIANCES] = {"gp/kernels/gp_predict.h", "gp_clamp_variances", MODEL | CHOICE},
    [GP_KERNEL_MOMENTS] = {"gp/kernels/gp_predict.h", "gp_moments", MODEL | CHOICE},
    [GP_KERNEL_DIAGNOSE_NEW_POINT] = {"gp/kernels/gp_predict.h", "gp_diagnose_new_point",
                                      MODEL | CHOICE},
    [GP_KERNEL_LEAVE_ONE_OUT] = {"gp/kernels/gp_predict.h", "gp_leave_one_out", MODEL | CHOICE},
    [GP_KERNEL_SCREEN] = {"gp/kernels/gp_verdict.h", "gp_screen", MODEL},
    [GP_KERNEL_VERDICT] = {"gp/kernels/gp_verdict.h", "gp_verdict", MODEL},
    [GP_KERNEL_SERIES_PREPARE] = {"gp/kernels/series_ends.h", "series_prepare",
                                  MODEL | MODE_ROUTINES},
    [GP_KERNEL_SERIES_ELEMENTS] = WALK(0, 1, 0),
    [GP_KERNEL_SERIES_FILTER] = WALK(0, 0, 0),
    [GP_KERNEL_SERIES_SMOOTH] = WALK(0, 1, 1),
    [GP_KERNEL_SERIES_LATENT_ELEMENTS] = WALK(1, 1, 0),
    [GP_KERNEL_SERIES_LATENT] = WALK(1, 0, 0),
    [GP_KERNEL_SERIES_LATENT_PULLBACK] = WALK(1, 1, 1),
    [GP_KERNEL_SERIES_JOIN] = {"gp/kernels/series_scan.h", "series_join", MODE_SHAPES},
    [GP_KERNEL_SERIES_SPLIT] = {"gp/kernels/series_scan.h", "series_split", MODE_SHAPES},
    [GP_KERNEL_SERIES_ADD_SLOPES] = {"gp/kernels/series_ends.h", "series_add_slopes",
                                     MODEL | MODE_ROUTINES},
    [GP_KERNEL_SERIES_SUMMARISE] = {"gp/kernels/series_ends.h", "series_summarise",
                                    MODEL | MODE_ROUTINES},
    [GP_KERNEL_SERIES_REFILTER] = {"gp/kernels/series_predict.h", "series_refilter", MODE_SHAPES},
    [GP_KERNEL_SERIES_CONDITION] = {"gp/kernels/series_predict.h", "series_condition", MODE_SHAPES},
    [GP_KERNEL_SERIES_LINK] = {"gp/kernels/series_predict.h", "series_link", MODE_SHAPES},
    [GP_KERNEL_SERIES_DOWNDATE] = {"gp/kernels/series_predict.h", "series_downdate", MODE_SHAPES},
    [GP_KERNEL_VECCHIA_ROWS] = {"gp/kernels/vecchia_rows.h", "vecchia_rows", MODEL | IN_PACKS,
                                "#define IS_PREDICTION 0\n"},
    [GP_KERNEL_VECCHIA_GATHER] = {"gp/kernels/vecchia_points.h", "vecchia_gather", MODEL},
    [GP_KERNEL_VECCHIA_CLEAR] = {"gp/kernels/vecchia_points.h", "vecchia_clear", MODEL},
    [GP_KERNEL_VECCHIA_SOLVE] = {"gp/kernels/vecchia_points.h", "vecchia_solve", MODEL | IN_WARPS},
    [GP_KERNEL_VECCHIA_SUMMARISE] = {"gp/kernels/vecchia_points.h", "vecchia_summarise", MODEL},
    [GP_KERNEL_VECCHIA_NEW_ROWS] = {"gp/kernels/vecchia_rows.h", "vecchia_rows",
                                    MODEL | CHOICE | IN_PACKS, "#define IS_PREDICTION 1\n"},
    [GP_KERNEL_VECCHIA_DOWNDATE] = {"gp/kernels/vecchia_joint.h", "vecchia_downdate",
                                    MODEL | CHOICE},
    [GP_KERNEL_TILES] = {"dense/kernels/tiles.cuh", "tile_tasks"},
    [GP_KERNEL_SMALL] = {"gp/kernels/gp_small.cuh", "gp_small", MODEL},
};

/* The shapes of dense/kernels/tiles.cuh. A plan takes the first that suits its size and fits. */
static const gp_tiling tilings[] = {
    {.tile = 128, .slab = 32, .stages = 3, .blocks_at_once = 1, .above = 4096},
    {.tile = 128, .slab = 16, .stages = 4, .blocks_at_once = 1, .above = 4096},
    {.tile = 64, .slab = 16, .stages = 4, .blocks_at_once = 3, .above = -1},
    {.tile = 64, .slab = 16, .stages = 2, .blocks_at_once = 1, .above = -1},
};

/* These mirror the use of shared memory in kernels/cuda. */
enum { SHARED_HEADER = 80 };

static int tile_bytes(const gp_tiling *tiling) {
  int64_t columns = larger(2 * tiling->slab * tiling->stages, tiling->tile + 8);
  return (SHARED_HEADER + (int)columns * (tiling->tile + 4)) * 8;
}

static int small_bytes(int tile) {
  return (SHARED_HEADER + 2 * tile + (tile + 16) * (tile + 4)) * 8;
}

/* Small tiles shorten the chain of diagonal tiles and waste less on triangles; large ones move less
 * memory for each operation. The choice never depends on the number of threads. */
void gp_choose_tiles(gp_plan *plan, int64_t largest) {
  plan->small_limit = -1;
  if (!plan->base.device->traits.is_gpu) {
    plan->tiling.tile = largest <= 768 ? 96 : largest <= 1536 ? 192 : largest <= 4096 ? 288 : 384;
    return;
  }
  const gp_tiling *tiling = tilings;
  while (largest <= tiling->above || tile_bytes(tiling) > plan_shared_bytes(&plan->base)) tiling++;
  plan->tiling = *tiling;
  for (int size_class = 0; size_class < GP_SMALL_CLASSES && !plan->is_matrix; size_class++)
    if (small_bytes(GP_SMALLEST_CLASS << size_class) <= plan_shared_bytes(&plan->base))
      plan->small_limit = GP_SMALLEST_CLASS << size_class;
}

static int small_tile(gp_kernel_id kernel) {
  return GP_SMALLEST_CLASS << (kernel - GP_KERNEL_SMALL);
}

static ofg_status compile(gp_plan *plan, gp_kernel_id kernel, backend_kernel **found) {
  device *on = plan->base.device;
  if (kernel == GP_KERNEL_TILES && on->traits.tile_kernel) {
    *found = on->traits.tile_kernel;
    return OFG_OK;
  }
  int64_t source = smaller(kernel, GP_KERNEL_SMALL);
  text before = {0};
  if (kernel == GP_KERNEL_TILES)
    text_printf(
        &before, "#define TILE %d\n#define SLAB %d\n#define STAGES %d\n#define BLOCKS_AT_ONCE %d\n",
        plan->tiling.tile, plan->tiling.slab, plan->tiling.stages, plan->tiling.blocks_at_once);
  if (kernel >= GP_KERNEL_SMALL) text_printf(&before, "#define TILE %d\n", small_tile(kernel));
  const unsigned needs = sources[source].needs;
  if (needs & CHOICE && plan->terms > 1) text_printf(&before, "#define GP_SELECTS_TERMS\n");
  if (sources[source].definitions) text_printf(&before, "%s", sources[source].definitions);
  /* Kernels without a model serve every plan, and read no views. */
  text_printf(&before, "%s",
              needs & MODEL ? text_string(&plan->code) : "#define OFG_ARGUMENTS 1\n");
  if (needs & (MODE_SHAPES | MODE_ROUTINES))
    text_append(&before, plan->series.code.bytes,
                needs & MODE_ROUTINES ? plan->series.code.length : plan->series.shape_length);
  ofg_status status = text_status(&before);
  if (status == OFG_OK)
    status = code_kernel(on, &plan->base.settings, sources[source].file, text_string(&before),
                         sources[source].name, found);
  text_free(&before);
  return status;
}

ofg_status gp_launch(gp_plan *plan, channel *on, gp_kernel_id kernel, const void *job,
                     int64_t blocks, double work) {
  if (blocks == 0) return OFG_OK;
  backend_kernel *found = plan->kernels[kernel];
  if (!found) {
    TRY(compile(plan, kernel, &found));
    plan->kernels[kernel] = found;
  }
  launch_shape shape = {blocks, OFG_LANES, SHARED_HEADER * 8, work < LIGHT_WORK};
  shape.job_bytes =
      (int)(offsetof(gp_job, views) + 2 * larger(plan->model.count, 1) * sizeof(view));
  if (kernel == GP_KERNEL_TILES) {
    shape.job_bytes = sizeof(tile_job);
    shape.threads = 2 * plan->tiling.tile;
    shape.shared_bytes = tile_bytes(&plan->tiling);
  } else if (kernel >= GP_KERNEL_SMALL) {
    shape.threads = 2 * small_tile(kernel);
    shape.shared_bytes = small_bytes(small_tile(kernel));
  } else if (sources[kernel].needs & IN_PACKS) {
    shape.threads = GP_GPU_PACK;
  } else if (sources[kernel].needs & IN_WARPS) {
    shape.threads = 32;
  }
  return channel_launch(on, found, job, shape);
}
