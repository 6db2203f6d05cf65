// Exponentials and powers of matrices. src/compiler/front/library.c says how this file is read.

// exp(A) = (exp(-c h) exp(B))^(1/h), where B = (A + c I) h and 1/h is a power of 2. The shift c
// leaves no diagonal element negative. So for a compartmental matrix nothing is ever subtracted, and
// each element keeps its relative accuracy. Counting the rows as part of the norm does the same for
// the far end of a chain, which the series' first terms do not reach.
//
// It is plain Stan, because the programs that call Torsten's functions give it to stanc too.
matrix offgrad_matrix_exp(matrix A) {
  int n = rows(A);
  real shift = 0;
  for (i in 1 : n) shift = -A[i, i] > shift ? -A[i, i] : shift;
  matrix[n, n] B = add_diag(A, shift);
  real width = 0;
  for (j in 1 : n) width = fmax(width, sum(abs(B[ : , j])));
  real h = 2 ^ -ceil(log2(1.5 * (width + n)));
  B *= h;
  // Taylor's series up to B^15, by Horner's rule in B^2, and then the squarings. They share one
  // product, since each is compiled anew at every call.
  matrix[n, n] B2 = B * B;
  matrix[n, n] E = add_diag(B / 15, 1);
  real degree = 14;
  while (degree > 0 || (0 < h && h < 1)) {
    E = (degree > 0 ? B2 : E) * E;
    if (degree > 0) {
      real weight = degree == 2 ? exp(-shift * h) : 1;
      E = add_diag((weight / (degree - 1)) * (B + (1 / degree) * E), weight);
      degree -= 2;
    } else {
      h *= 2;
    }
  }
  return E;
}

matrix matrix_exp(matrix A) {
  require_square__(A);
  return offgrad_matrix_exp(A);
}

matrix matrix_exp_multiply(matrix A, matrix B) {
  return matrix_exp(A) * B;
}

matrix scale_matrix_exp_multiply(real t, matrix A, matrix B) {
  return matrix_exp(t * A) * B;
}

matrix matrix_power(matrix A, int n) {
  require_square__(A);
  if (n < 0) reject("the power is ", n, ", but must not be negative");
  for (element in A)
    if (is_nan(element) || is_inf(element)) reject("an element is ", element, ", but must be finite");
  matrix[rows(A), rows(A)] power = identity_matrix(rows(A));
  matrix[rows(A), rows(A)] squared = A;
  int left = n;
  while (left > 0) {
    if (left % 2) power = power * squared;
    left = left %/% 2;
    if (left > 0) squared = squared * squared;
  }
  return power;
}
