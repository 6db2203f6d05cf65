/* Vecchia's approximation: each point given its neighbours, as one small dense GP for each row.
 *
 * With the neighbours' covariance N, their covariances c with the point, and b = N⁻¹ c, the point
 * has the variance d = C - b·c left. Its row of L⁻¹ is w = (-b, 1) / √d, and its innovation is
 * e = w·y. For a multiplier a, which is e in the marginal form and the adjoint of z in the latent
 * one, the small covariance has the adjoint (w sᵀ + s wᵀ) / 2, where
 *
 *   s = N⁻¹ (a y) + w (a e - 1) / 2      with no 1 in the latent form, whose y is f
 *
 * Code before this file defines IS_PREDICTION. The rows are then new points, and w is (-b, 1). */
#include "gp/kernels/gp_model.h"
#include "gp/kernels/gp_pack.h"

/* A loop over the lanes of a pack that is in memory. It is left whole, to be vectorised. */
#ifdef __CUDACC__
#define NOT_UNROLLED _Pragma("unroll 1")
#define EACH_STORED(lane) for (int lane = 0; lane < 1; lane++)
#else
#define NOT_UNROLLED _Pragma("GCC unroll 1")
#define EACH_STORED(lane) OFG_INDEPENDENT NOT_UNROLLED for (int lane = 0; lane < PACK_LANES; lane++)
#endif

#define EACH_IN_TILE(i) OFG_UNROLL for (int i = 0; i < VECCHIA_TILE; i++)
/* Runs over the lower triangle a few rows at a time. A GPU's caches hold little for each thread,
 * and this reads each column's point once for all of those rows. */
#define EACH_ENTRY(i, j, size)                                                                     \
  for (int i0_ = 0; i0_ < (size); i0_ += VECCHIA_TILE)                                             \
    for (int j = 0; j < i0_ + VECCHIA_TILE; j++)                                                   \
  NOT_UNROLLED for (int i = j > i0_ ? j : i0_; i < i0_ + VECCHIA_TILE; i++)
#define AT(array, i) (array)[(i)*PACK_STRIDE]
#define STORED(array, i, lane) ((double *)&AT(array, i))[lane]

enum { IS_HELD = GP_DIMENSIONS <= VECCHIA_HELD_DIMENSIONS };

/* Lanes past the last row, and rows that pad a group, have no members. */
typedef struct rows {
  const gp_job *job;
  gp_model model;
  gp_group group;
  ofg_index first;
  int size, last;
  const int *members[PACK_LANES];
  /* The lower triangle by rows, and then vectors. The factor's diagonal is inverted. */
  stored_pack *matrix, *is_member, *diagonal, *w, *s, *y, *x;
} rows;

OFG_INLINE stored_pack *row_of(const rows *r, int i) { return &AT(r->matrix, i * (i + 1) / 2); }

OFG_INLINE const real *member_point(const rows *r, int j, int lane) {
  const int member = r->members[lane][j] < 0 ? r->members[lane][r->last] : r->members[lane][j];
  if (!IS_PREDICTION) return r->job->x + (member < 0 ? r->group.first : member) * GP_DIMENSIONS;
  const bool is_new = j == r->last || r->members[lane][j] < 0;
  return (is_new ? r->job->x : r->job->known.x) +
         (ofg_index)(member < 0 ? 0 : member) * GP_DIMENSIONS;
}

/* Declares the point of member j, for a loop over the stored lanes. */
#define POINT(name, j)                                                                             \
  real name##_held[IS_HELD ? GP_DIMENSIONS : 1];                                                   \
  OFG_UNROLL for (int k = 0; IS_HELD && k < GP_DIMENSIONS; k++) name##_held[k] =                   \
      STORED(r->x, (j)*GP_DIMENSIONS + k, lane);                                                   \
  const real *name = IS_HELD ? name##_held : member_point(r, j, lane)

OFG_INLINE void open_rows(rows *r, const gp_job *job, ofg_index block, ofg_index first) {
  const int size = (int)job->vecchia.size;
  r->job = job;
  r->first = first;
  r->size = size;
  r->last = size - 1;
  r->group = job->groups[IS_PREDICTION ? 0 : job->vecchia.groups[first / GP_CPU_PACK]];
  gp_load_model(job, &r->group, &r->model);
  r->matrix = gp_own_scratch(job, block, job->vecchia.own_size);
  r->is_member = row_of(r, size);
  r->diagonal = &AT(r->is_member, size);
  r->w = &AT(r->diagonal, size);
  r->s = &AT(r->w, size);
  r->y = &AT(r->s, size);
  r->x = &AT(r->y, size);
  PACK_EACH(lane) r->members[lane] = job->vecchia.members + (first + lane) * size;
  const view noise = job->vecchia.noise;
  for (int j = 0; j < size; j++) PACK_EACH(lane) {
      const int member = r->members[lane][j];
      const bool has_noise = member >= 0 && noise.data && !(IS_PREDICTION && j == r->last);
      STORED(r->is_member, j, lane) = member >= 0;
      STORED(r->diagonal, j, lane) =
          has_noise ? OFG_AT(noise, job->vecchia.noise_per_point ? member : r->group.index, 0) : 0;
      for (int k = 0; IS_HELD && k < GP_DIMENSIONS; k++)
        STORED(r->x, j * GP_DIMENSIONS + k, lane) = member_point(r, j, lane)[k];
    }
}

/* Padding is a point of unit variance, on which nothing depends. */
OFG_INLINE void fill(const rows *r) {
  gp_model model = r->model;
  EACH_ENTRY(i, j, r->size) {
    stored_pack *row = row_of(r, i);
#ifdef GP_SELECTS_TERMS
    for (int t = 0; t < GP_TERMS; t++) model.chosen[t] = i < r->last || gp_has_term(r->job, t);
#endif
    EACH_STORED(lane) {
      POINT(a, i);
      POINT(b, j);
      const real entry = gp_symmetric_entry(&model, a, b);
      STORED(row, j, lane) = STORED(r->is_member, j, lane) > 0 ? entry : i == j;
    }
    if (i == j) AT(r->diagonal, i) = AT(row, i) += AT(r->diagonal, i);
  }
}

/* Factors a tile at a time, which stays in registers. Returns d, and NaN if an earlier pivot fails.
 */
OFG_INLINE pack factor(const rows *r) {
  pack d = pack_of(0);
  for (int i0 = 0; i0 < r->size; i0 += VECCHIA_TILE)
    for (int j0 = 0; j0 <= i0; j0 += VECCHIA_TILE) {
      stored_pack *left[VECCHIA_TILE], *right[VECCHIA_TILE];
      pack tile[VECCHIA_TILE][VECCHIA_TILE];
      EACH_IN_TILE(i) left[i] = row_of(r, i0 + i);
      EACH_IN_TILE(j) right[j] = row_of(r, j0 + j);
      /* Above the diagonal, this reads on into the next row, and the results are dropped. */
      EACH_IN_TILE(i) EACH_IN_TILE(j) tile[i][j] = AT(left[i], j0 + j);
      for (int k = 0; k < j0; k++)
        EACH_IN_TILE(i) EACH_IN_TILE(j) tile[i][j] -= AT(left[i], k) * AT(right[j], k);
      if (j0 < i0) {
        EACH_IN_TILE(j) EACH_IN_TILE(i) {
          EACH_IN_TILE(k) if (k < j) tile[i][j] -= tile[i][k] * AT(right[j], j0 + k);
          tile[i][j] *= AT(right[j], j0 + j);
        }
        EACH_IN_TILE(i) EACH_IN_TILE(j) AT(left[i], j0 + j) = tile[i][j];
        continue;
      }
      EACH_IN_TILE(j) {
        EACH_IN_TILE(i) EACH_IN_TILE(k) if (k < j && i >= j) tile[i][j] -= tile[i][k] * tile[j][k];
        d = tile[j][j];
        tile[j][j] = 1.0 / pack_sqrt(PACK_IF(d > GP_LEAST_PIVOT * AT(r->diagonal, j0 + j), d,
                                             pack_of(OFG_NAN)));
        EACH_IN_TILE(i) if (i > j) tile[i][j] *= tile[j][j];
        EACH_IN_TILE(i) if (i >= j) AT(left[i], j0 + j) = tile[i][j];
      }
    }
  return d;
}

/* These two solve with the neighbours' factor, and with its transpose, a tile at a time. They leave
 * the last element 0. */
OFG_INLINE void solve_forward(const rows *r, stored_pack *x) {
  for (int i0 = 0; i0 < r->size; i0 += VECCHIA_TILE) {
    pack sums[VECCHIA_TILE];
    EACH_IN_TILE(i) sums[i] = AT(x, i0 + i);
    for (int k = 0; k < i0; k++) EACH_IN_TILE(i) sums[i] -= AT(row_of(r, i0 + i), k) * AT(x, k);
    EACH_IN_TILE(i) {
      const stored_pack *row = row_of(r, i0 + i);
      EACH_IN_TILE(k) if (k < i) sums[i] -= AT(row, i0 + k) * sums[k];
      AT(x, i0 + i) = sums[i] = i0 + i == r->last ? pack_of(0) : sums[i] * AT(row, i0 + i);
    }
  }
}

OFG_INLINE void solve_backward(const rows *r, stored_pack *x) {
  for (int i0 = r->size - VECCHIA_TILE; i0 >= 0; i0 -= VECCHIA_TILE) {
    pack sums[VECCHIA_TILE];
    EACH_IN_TILE(i) sums[i] = AT(x, i0 + i);
    for (int k = r->last - 1; k >= i0 + VECCHIA_TILE; k--)
      EACH_IN_TILE(i) sums[i] -= AT(row_of(r, k), i0 + i) * AT(x, k);
    EACH_IN_TILE(back) {
      const int i = VECCHIA_TILE - 1 - back;
      EACH_IN_TILE(k) if (k > i) sums[i] -= AT(row_of(r, i0 + k), i0 + i) * sums[k];
      AT(x, i0 + i) = sums[i] =
          i0 + i == r->last ? pack_of(0) : sums[i] * AT(row_of(r, i0 + i), i0 + i);
    }
  }
}

/* Sets w to `scale` times (-b, 1). */
OFG_INLINE void find_weights(const rows *r, pack scale) {
  for (int j = 0; j < r->last; j++) AT(r->w, j) = -scale * AT(row_of(r, r->last), j);
  solve_backward(r, r->w);
  AT(r->w, r->last) = scale;
}

OFG_INLINE void write_rows(const rows *r, double *to, const stored_pack *from) {
  if (to) PACK_EACH(lane) for (int j = 0; j < r->size; j++) {
      to[(r->first + lane) * r->size + j] = STORED(from, j, lane);
    }
}

/* Reads a column at the first `count` members, and returns w·y. */
OFG_INLINE pack innovation(const rows *r, ofg_index column, int count) {
  const view values = r->job->vecchia.values;
  for (int j = 0; j < count; j++) PACK_EACH(lane) {
      const int member = r->members[lane][j];
      STORED(r->y, j, lane) = member < 0 ? 0 : OFG_AT(values, column, member);
    }
  pack e = pack_of(0);
  for (int j = 0; j < count; j++) e += AT(r->w, j) * AT(r->y, j);
  return e;
}

#if IS_PREDICTION

OFG_KERNEL(vecchia_rows, gp_job) {
  const gp_known *known = &job->known;
  GP_EACH_PACK(first, known->new_points) {
    rows r;
    open_rows(&r, job, block, first);
    fill(&r);
    const pack explained = AT(r.diagonal, r.last) - factor(&r);
    find_weights(&r, pack_of(1));
    write_rows(&r, job->vecchia.weights, r.w);
    PACK_EACH(lane) if (first + lane < known->new_points) {
      known->explained[first + lane] = PACK_LANE(explained, lane);
    }
    for (ofg_index c = 0; c < known->columns; c++) {
      const pack mean = -innovation(&r, c, r.last);
      PACK_EACH(lane) if (first + lane < known->new_points) {
        known->means[(first + lane) * known->rows_ld + c] = PACK_LANE(mean, lane);
      }
    }
  }
}

#else

OFG_INLINE void write_total(const rows *r, int which, pack total) {
  const gp_linear_job *all = &r->job->linear;
  PACK_EACH(lane) all->totals[which * all->parts + r->first + lane] = PACK_LANE(total, lane);
}

/* Contracts the adjoint with the kernel's derivatives. */
OFG_INLINE void pull_back(const rows *r) {
  real sums[OFG_PARAMETERS + 1][PACK_LANES] = {{0}};
  const gp_model model = r->model;
  EACH_ENTRY(i, j, r->size) {
    const real share = i == j ? 0.5 : 1;
    EACH_STORED(lane) {
      POINT(a, i);
      POINT(b, j);
      const real both = share * (STORED(r->w, i, lane) * STORED(r->s, j, lane) +
                                 STORED(r->s, i, lane) * STORED(r->w, j, lane));
      real gradient[OFG_PARAMETERS + 1], culprit = 0;
      gp_kernel_pullback(a, b, model.p, &model.data, &both, gradient, &culprit);
      OFG_UNROLL
      for (int k = 0; k < OFG_PARAMETERS; k++) sums[k][lane] += gradient[k];
    }
  }
  OFG_UNROLL
  for (int k = 0; k < OFG_PARAMETERS; k++)
    write_total(r, GP_TOTAL_GRADIENT + k, *(const stored_pack *)sums[k]);
}

/* Leaves the sum of a y in s, and returns that of a e. */
OFG_INLINE pack add_columns(const rows *r) {
  const vecchia_job *all = &r->job->vecchia;
  pack sum = pack_of(0);
  for (int j = 0; j < r->size; j++) AT(r->s, j) = pack_of(0);
  for (ofg_index c = 0; all->values.data && c < r->job->columns; c++) {
    const pack e = innovation(r, c, r->size);
    pack a = e;
    PACK_EACH(lane) if (all->multipliers && r->members[lane][r->last] >= 0) {
      double *multiplier = all->multipliers + c * r->job->linear.points + r->members[lane][r->last];
      if (all->latent) PACK_LANE(a, lane) = *multiplier;
      *multiplier = PACK_LANE(a, lane);
    }
    for (int j = 0; j < r->last; j++) AT(r->s, j) += a * AT(r->y, j);
    sum += a * e;
  }
  return sum;
}

OFG_KERNEL(vecchia_rows, gp_job) {
  GP_EACH_PACK(first, job->linear.parts) {
    rows r;
    open_rows(&r, job, block, first);
    const pack is_row = AT(r.is_member, r.last), infinity = pack_of(OFG_INFINITY);
    const pack noise = PACK_IF(is_row > 0.0, AT(r.diagonal, r.last), pack_of(1));
    fill(&r);
    const pack d = factor(&r), root = AT(row_of(&r, r.last), r.last);
    pack failure;
    PACK_EACH(lane) PACK_LANE(failure, lane) = r.members[lane][r.last];
    failure = PACK_IF(root > 0.0, infinity, failure);
    write_total(&r, GP_TOTAL_FAILURE,
                PACK_IF((noise >= 0.0) & (noise < infinity), failure, -infinity));
    write_total(&r, GP_TOTAL_LEAST_NOISE, noise);
    write_total(&r, GP_TOTAL_CURVATURE, infinity);
    write_total(&r, GP_TOTAL_LOG_NOISE_SLOPE, pack_of(0));
    find_weights(&r, is_row * root);
    write_rows(&r, job->vecchia.weights, r.w);

    const pack squares = add_columns(&r), columns = is_row * (double)job->columns;
    pack spread = pack_of(0);
    for (int j = 0; j < r.size; j++) spread += AT(r.diagonal, j) * AT(r.w, j) * AT(r.w, j);
    write_total(&r, GP_TOTAL_VALUE, -0.5 * (squares + columns * (pack_log(d) + GP_LOG_TWO_PI)));
    write_total(&r, GP_TOTAL_SIZE, columns + squares);
    write_total(&r, GP_TOTAL_ERROR, spread * (columns + squares));
    pack slope = pack_of(0);
    if (job->has_gradient && job->vecchia.values.data) {
      solve_forward(&r, r.s);
      solve_backward(&r, r.s);
      const pack along = 0.5 * (job->vecchia.latent ? squares : squares - columns);
      for (int j = 0; j < r.size; j++) {
        AT(r.s, j) += along * AT(r.w, j);
        slope += AT(r.y, j) = AT(r.s, j) * AT(r.w, j);
      }
      write_rows(&r, job->vecchia.slopes, r.y);
      pull_back(&r);
    }
    write_total(&r, GP_TOTAL_NOISE_SLOPE, slope);
  }
}

#endif
