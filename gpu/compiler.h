/* Compiles kernels with NVRTC. This needs neither a GPU nor its driver. */
#ifndef OFG_GPU_COMPILER_H
#define OFG_GPU_COMPILER_H

#include "base/text.h"

/* `capability` is 90 for compute capability 9.0. */
ofg_status compiler_check_target(int capability);
void compiler_identify(int capability, text *identity);

/* Opens a library in NVRTC's own directory, or gives NULL. */
void *compiler_open_neighbour(const char *soname);

/* Appends a CUBIN to `binary`. */
ofg_status compiler_run(int capability, const char *source, text *binary);

#endif
