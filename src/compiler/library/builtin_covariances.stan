// Stan's gp_*_cov. Their rows in builtins/covariances.c check the arguments' elements, and the
// kernels are those of gp_kernels.stan.

vector point__(array[] real x, int i) {
  return rep_vector(x[i], 1);
}

vector point__(array[] vector x, int i) {
  return x[i];
}

vector hyperparameters__(places x, real sigma, real length_scale) {
  return [sigma, length_scale]';
}

vector hyperparameters__(array[] vector x, real sigma, array[] real length_scale) {
  if (size(x) > 0) require_size__(size(length_scale), dims(x)[2]);
  return append_row(sigma, to_vector(length_scale));
}

matrix covariance__(int kind, places x1, places x2, vector theta) {
  matrix[size(x1), size(x2)] K;
  for (j in 1 : size(x2))
    for (i in 1 : size(x1)) K[i, j] = entry__(kind, point__(x1, i), point__(x2, j), theta);
  return K;
}

real entry__(int kind, vector a, vector b, vector theta) {
  if (kind == 1) return exp_quad_kernel(a, b, theta);
  if (kind == 2) return exponential_kernel(a, b, theta);
  if (kind == 3) return matern32_kernel(a, b, theta);
  if (kind == 4) return matern52_kernel(a, b, theta);
  if (kind == 5) return periodic_kernel(a, b, theta);
  return dot_prod_kernel(a, b, theta);
}
