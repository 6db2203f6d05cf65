/* Vecchia's approximation, whose numerics start in gp/kernels/vecchia_rows.h. */
#ifndef OFG_GP_VECCHIA_VECCHIA_H
#define OFG_GP_VECCHIA_VECCHIA_H

#include "gp/gp.h"

/* Checks the spec's neighbours and order, and keeps them. */
ofg_status vecchia_read_spec(gp_plan *plan, const ofg_gp_spec *spec);

/* Orders the points, finds their neighbours, and puts the tables on the device. */
ofg_status vecchia_prepare(gp_plan *plan, const ofg_array *x);

/* The members of a row. It has room for no more neighbours than a group has points. */
int64_t vecchia_row_size(const gp_plan *plan);

#endif
