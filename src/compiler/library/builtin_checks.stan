// Checks of whole arguments, with Stan's tolerance of 1e-8. Each is written so that NaN fails it.

void require_size__(int found, int wanted) {
  if (found != wanted) fatal_error("a size is ", found, ", but must be ", wanted);
}

void require_square__(matrix A) {
  if (rows(A) != cols(A))
    fatal_error("the matrix is ", rows(A), " x ", cols(A), ", but must be square");
}

void require_symmetric__(matrix A) {
  require_square__(A);
  for (j in 1 : cols(A))
    for (i in 1 : j - 1)
      if (!(abs(A[i, j] - A[j, i]) <= 1e-8))
        reject("the matrix is not symmetric: two elements differ by ", A[i, j] - A[j, i]);
}

void require_lower_triangular__(matrix L) {
  require_square__(L);
  for (j in 1 : cols(L))
    for (i in 1 : j - 1)
      if (L[i, j] != 0) reject("an element above the diagonal is ", L[i, j], ", but must be 0");
}

void require_cholesky_factor__(matrix L) {
  require_lower_triangular__(L);
  for (i in 1 : rows(nonempty__(L)))
    if (!(L[i, i] > 0)) reject("a diagonal element is ", L[i, i], ", but must be positive");
}

// For the constraint of a transformed parameter, which may have more rows than columns.
int offgrad_is_cholesky_factor(matrix L) {
  if (rows(L) < cols(L) || cols(L) == 0) return 0;
  require_cholesky_factor__(L[ : cols(L)]);
  return 1;
}

void require_pivot__(real pivot) {
  if (!(pivot > 0)) reject("the matrix is not positive definite: a pivot is ", pivot);
}

void require_simplex__(vector theta) {
  real total = sum(nonempty__(theta));
  if (!(abs(total - 1) <= 1e-8)) reject("a simplex sums to ", total, ", but must sum to 1");
  for (k in 1 : rows(theta))
    if (!(theta[k] >= 0)) reject("a simplex holds ", theta[k], ", which is below 0");
}

void require_cutpoints__(vector c) {
  for (k in 1 : rows(c))
    if (!(abs(c[k]) < positive_infinity())) reject("a cutpoint is ", c[k], ", but must be finite");
  for (k in 2 : rows(c))
    if (!(c[k - 1] < c[k])) reject("the cutpoint ", c[k], " is not above the one before it");
}

void require_category__(int y, int count) {
  if (y < 1 || y > count) reject("the category is ", y, ", but must be from 1 to ", count);
}
