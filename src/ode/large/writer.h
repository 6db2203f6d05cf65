/* What the files that write a large system's routines share. */
#ifndef OFG_ODE_LARGE_WRITER_H
#define OFG_ODE_LARGE_WRITER_H

#include "ode/large/large.h"

/* The parameters that say where a pass is taken. */
#define LARGE_POINT_PARAMETERS                                                                     \
  "const large_at *at, const int *position, const real *t, const real *p, "                        \
  "const model_data *data, const ode_segment *segment, "

/* Each read is a loop of its own to compile. */
enum { LARGE_MOST_STENCIL_READS = 32 };

/* A direction has a state, a time and temporaries. */
enum { LARGE_DIRECTION_LINKS = 3 };

typedef struct large_stencils {
  lang_stencils found;
  int read_count; /* for an adjoint; -1 if they are too many, or one is not in step with the cells
                   */
  large_stencil_read reads[LARGE_MOST_STENCIL_READS];
  lang_node partials[LARGE_MOST_STENCIL_READS];
} large_stencils;

typedef struct large_writer {
  ode_plan *plan;
  ode_variant *variant;
  large_stencils stencils;
} large_writer;

/* For a variant that has the rest of its shape. */
ofg_status large_find_stencils(large_writer *w);

/* `along` links the right-hand side's arrays to a direction. */
ofg_status large_write_stencil_reads(const large_writer *w, const lang_seed *along, text *out);

#endif
