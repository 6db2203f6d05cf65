/* The gradient of the approximation (Rasmussen and Williams, 2006, section 5.5.1).
 *
 * The mode moves with the parameters, and only the log determinant feels that, through W. Its share
 * of the mode's adjoint is s = diag(Σ) times the third derivatives, halved. With u = K⁻¹ Σ s:
 *
 *   the adjoint of the likelihood's first derivatives is Σ s
 *   that of its second derivatives is diag(Σ) / 2
 *   that of K is (a aᵀ + u aᵀ + a uᵀ - (K + W⁻¹)⁻¹) / 2
 *
 * A method's factor lacks the correction, whose columns each add q qᵀ / 2 to the last. */
#include "base/array.h"
#include "base/error.h"
#include "laplace/laplace.h"

ofg_status laplace_differentiate(laplace_run *run) {
  const laplace_method *method = run->method;
  double *s = run->residual;
  for (int64_t i = 0; i < run->n; i++) s[i] = run->variance[i] * run->third[i] / 2;
  if (!numbers_are_finite(s, run->n))
    return fail(OFG_REJECT_NOT_FINITE, "a third derivative of the log likelihood is not finite");
  TRY(method->solve(run, s, run->implicit_a, run->first_adjoint));
  laplace_add_correction(run, s, run->implicit_a, run->first_adjoint);
  TRY(laplace_pull_back_rows(run));
  if (run->in->prior.has_gradient) TRY(method->pull_back(run));
  return laplace_deliver_rows(run);
}
