/* Arrays on a plan's GPU. The CUDA driver is loaded at run time, so the benchmark builds without
 * the toolkit. A failure of the driver ends the program. */
#ifndef BENCH_DEVICE_H
#define BENCH_DEVICE_H

#include "offgrad.h"

/* Makes the plan's GPU the one that the rest use. It fails if the plan is on the CPU. */
ofg_status device_choose(const ofg_plan *plan);

/* A copy of a contiguous array of reals. */
ofg_array device_copy(ofg_array host);
void device_copy_back(ofg_array host, ofg_array copy);
void device_free(ofg_array copy);

/* Waits for the default stream. */
void device_wait(void);

#endif
