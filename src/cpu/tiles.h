/* Runs tile tasks (kernels/tile_task.h) on OpenBLAS. */
#ifndef OFG_CPU_TILES_H
#define OFG_CPU_TILES_H

#include "kernels/view.h"

/* Runs task number `block` of a tile_job. */
void tiles_run_task(const void *job, ofg_index block);

/* Between these calls OpenBLAS uses no threads of its own, since its results depend on how many it
 * has. They nest, and the last one restores the host's setting. */
void tiles_enter(void);
void tiles_leave(void);

/* How many threads may be in OpenBLAS at once, before it complains on stderr. */
int tiles_most_threads(void);

/* OpenBLAS's version and the kernels that it has chosen. */
const char *tiles_library(void);

#endif
