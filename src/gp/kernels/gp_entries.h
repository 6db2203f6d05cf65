/* The entries of K, and the check that a kernel is symmetric.
 *
 * The generated code before this file defines GP_DIMENSIONS, GP_IS_MATRIX, GP_IS_PROVED_SYMMETRIC,
 * gp_kernel, gp_kernel_pullback and, if symmetry is not proved, gp_kernel_rounding. With
 * GP_SELECTS_TERMS, the entries are those of gp_chosen_kernel, which sums some of GP_TERMS. */
#ifndef OFG_GP_KERNELS_GP_ENTRIES_H
#define OFG_GP_KERNELS_GP_ENTRIES_H

#include "base/kernels/launch.h"
#include "gp/kernels/gp_job.h"
#include "runtime/kernels/symmetry.h"

typedef struct gp_model {
  real p[OFG_PARAMETERS + 1];
  model_data data;
  const real *x; /* the group's points */
#ifdef GP_SELECTS_TERMS
  real chosen[GP_TERMS];
#endif
} gp_model;

OFG_INLINE void gp_load_model(const gp_job *job, const gp_group *group, gp_model *model) {
  model_parameters_at(job->views, group->index, model->p);
  model->data = model_data_at(job->views, group->index, 0);
  model->x = job->x + group->first * GP_DIMENSIONS;
#ifdef GP_SELECTS_TERMS
  for (int term = 0; term < GP_TERMS; term++) model->chosen[term] = gp_has_term(job, term);
#endif
}

OFG_INLINE const real *gp_point(const gp_model *model, ofg_index i) {
  return model->x + i * GP_DIMENSIONS;
}

/* A failed check gives NaN, which spoils the pivot of that row; gp_diagnose then finds the cause.
 */
OFG_INLINE real gp_entry(const gp_model *model, const real *a, const real *b) {
  real k;
  real culprit = 0;
#ifdef GP_SELECTS_TERMS
  return gp_chosen_kernel(a, b, model->p, &model->data, model->chosen, &k, &culprit) ? OFG_NAN : k;
#else
  return gp_kernel(a, b, model->p, &model->data, &k, &culprit) ? OFG_NAN : k;
#endif
}

#if GP_IS_PROVED_SYMMETRIC

OFG_INLINE real gp_if_symmetric(const gp_model *model, const real *a, const real *b, real k,
                                real across) {
  return k;
}

OFG_INLINE real gp_variance_rounding(const gp_model *model, const real *a) { return 0; }

#else

/* Of a result, relative to the bound that gp_kernel_rounding gives. */
#define GP_KERNEL_ROUNDING 1e-14

/* How far the kernel's own rounding may move k(a, a), where the generated code can tell. */
OFG_INLINE real gp_variance_rounding(const gp_model *model, const real *a) {
  real bound;
  gp_kernel_rounding(a, a, model->p, &model->data, &bound);
  return ofg_is_finite(bound) ? GP_KERNEL_ROUNDING * bound : 0;
}

/* How far apart the kernel's own rounding may put k(a, b) and k(b, a). */
OFG_OUTLINE real gp_allowed_asymmetry(gp_model model, const real *a, const real *b) {
  real scale = 1;
  real rounding = 0;
  for (int turn = 0; turn < 2; turn++) {
    const real *first = turn ? b : a;
    real bound;
    gp_kernel_rounding(first, turn ? a : b, model.p, &model.data, &bound);
    rounding = fmax(rounding, bound);
    scale *= sqrt(fabs(gp_entry(&model, first, first)));
  }
  return fmax(ofg_allowed_asymmetry(scale), GP_KERNEL_ROUNDING * rounding);
}

/* k, or NaN if the entry across the diagonal differs. */
OFG_INLINE real gp_if_symmetric(const gp_model *model, const real *a, const real *b, real k,
                                real across) {
  real gap = fabs(k - across);
  return gap <= MOST_ASYMMETRY * fabs(k) || gap <= gp_allowed_asymmetry(*model, a, b) ? k : OFG_NAN;
}

#endif

OFG_INLINE real gp_symmetric_entry(const gp_model *model, const real *a, const real *b) {
  real k = gp_entry(model, a, b);
  return GP_IS_PROVED_SYMMETRIC ? k : gp_if_symmetric(model, a, b, k, gp_entry(model, b, a));
}

/* Sets out[lane] to the gp_symmetric_entry of point `row + lane` and b. The check has a loop of its
 * own, so that the kernel's still vectorises. */
OFG_INLINE void gp_fill_entries(const gp_model *model, ofg_index row, int first, int end,
                                const real *b, double *__restrict__ out) {
  OFG_EACH_LANE(lane, first, end) out[lane] = gp_entry(model, gp_point(model, row + lane), b);
  if (GP_IS_PROVED_SYMMETRIC) return;
  real across[OFG_SLOTS];
  OFG_EACH_LANE(lane, first, end) {
    across[OFG_SLOT(lane)] = gp_entry(model, b, gp_point(model, row + lane));
  }
  OFG_EACH_LANE(lane, first, end) {
    out[lane] =
        gp_if_symmetric(model, gp_point(model, row + lane), b, out[lane], across[OFG_SLOT(lane)]);
  }
}

/* Says why a gp_symmetric_entry is not finite. */
OFG_OUTLINE gp_report gp_diagnose_entry(gp_model model, const real *a, const real *b) {
  gp_report report = {GP_CHECK, 0, 0, 0, 0};
  real k;
  report.check = gp_kernel(a, b, model.p, &model.data, &k, &report.culprit);
  if (report.check) return report;
  report.outcome = ofg_is_finite(k) ? GP_NOT_SYMMETRIC : GP_ENTRY_NOT_FINITE;
  report.culprit = k;
  return report;
}

#endif
