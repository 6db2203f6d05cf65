/* LU with partial pivoting on LAPACK, whose bits do not depend on the number of threads. */
#ifndef OFG_CPU_LU_H
#define OFG_CPU_LU_H

#include <stdint.h>

#include "cpu/pool.h"

int64_t lu_pivot_bytes(int n);

/* Overwrites a column-major matrix of order n with its factors. */
void lu_decompose(pool *workers, int threads, int n, double *matrix, void *pivots);

/* Overwrites `count` columns of length n with their solutions. */
void lu_substitute(int n, const double *matrix, const void *pivots, double *columns, int count);

#endif
