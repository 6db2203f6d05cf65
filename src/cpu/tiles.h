/* Runs tile tasks (kernels/tile_task.h) on OpenBLAS. */
#ifndef OFG_CPU_TILES_H
#define OFG_CPU_TILES_H

#include "kernels/view.h"
#include "offgrad/status.h"

/* Runs task number `block` of a tile_job. */
void tiles_run_task(const void *job, ofg_index block);

/* Between these calls OpenBLAS uses no threads of its own, since its results depend on how many it
 * has. They nest, and the last one restores the host's setting. */
void tiles_enter(void);
void tiles_leave(void);

/* Lowers `threads` to as many as may be in OpenBLAS at once, and fails if that is none. */
ofg_status tiles_limit_threads(int *threads);

/* OpenBLAS's version and the kernels that it has chosen. */
const char *tiles_library(void);

#endif
