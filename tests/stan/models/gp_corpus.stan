// Terms with covariance matrices, for test_term_gps.py. A blank line ends each. The word before
// `term` in its name says how a large matrix must be factored: as built-in kernels, as a generated
// kernel, as a matrix, or in none of those ways.

real none_term_stationary(array[] real t, array[] vector x, real a, real l, vector v) {
  array[2] real scales = {l, v[1]};
  return weighed(gp_exp_quad_cov(t, a, l) + 2 * gp_exp_quad_cov(x, a, scales)
                 + 3 * gp_exponential_cov(t, a, l) + 4 * gp_exponential_cov(x, a, l)
                 + 5 * gp_exponential_cov(x, a, scales) + 6 * gp_matern32_cov(t, a, l)
                 + 7 * gp_matern32_cov(x, a, scales) + 8 * gp_matern52_cov(x, a, l)
                 + 9 * gp_matern52_cov(x, a, scales) + gp_periodic_cov(t, a, l, v[2])
                 + 2 * gp_periodic_cov(x, a, l, v[2]) + 3 * gp_dot_prod_cov(t, a)
                 + 4 * gp_dot_prod_cov(x, a));
}

real none_term_crossed(array[] real t, array[] vector x, real a, real l, vector v, vector z) {
  array[2] real scales = {l, v[1]};
  array[3] real u = to_array_1d(z[1:3]);
  array[3] vector[2] w = {z[1:2], z[2:3], v[2:3]};
  return weighed(gp_exp_quad_cov(t, u, a, l) + 2 * gp_exp_quad_cov(x, w, a, scales)
                 + 3 * gp_exponential_cov(t, u, a, l) + 4 * gp_exponential_cov(x, w, a, scales)
                 + 5 * gp_matern32_cov(x, w, a, l) + 6 * gp_matern32_cov(x, w, a, scales)
                 + 7 * gp_matern52_cov(t, u, a, l) + 8 * gp_matern52_cov(x, w, a, scales)
                 + gp_periodic_cov(t, u, a, l, v[2]) + 2 * gp_periodic_cov(x, w, a, l, v[2])
                 + 3 * gp_dot_prod_cov(t, u, a) + 4 * gp_dot_prod_cov(x, w, a));
}

real none_term_bad_length_scale(array[] real t, vector y, real a, real l) {
  return multi_normal_lpdf(y | 0 * y, add_diag(gp_matern32_cov(t, a, -l), 1));
}

real builtin_term_three_steps(int N, array[] vector x, vector y, real a, real l, real s) {
  matrix[N, N] K = gp_exp_quad_cov(x, a, l);
  for (n in 1:N) K[n, n] = K[n, n] + square(s);
  matrix[N, N] L = cholesky_decompose(K);
  return multi_normal_cholesky_lpdf(y | rep_vector(0, N), L);
}

real builtin_term_sum_and_product(array[] real t, vector y, real a, real l, real s, vector v,
                                  vector z) {
  return multi_normal_lpdf(y | z, gp_matern52_cov(t, a, l) + gp_dot_prod_cov(t, s)
                                  + gp_exp_quad_cov(t, 1, v[1]) .* gp_periodic_cov(t, s, l, v[2])
                                  + diag_matrix(exp(z)));
}

real builtin_term_replicates(int N, array[] vector x, array[] vector Y, real a, real s, vector v,
                             vector z) {
  matrix[N, N] K, L;
  K = add_diag(gp_matern32_cov(x, a, to_array_1d(v[1:2])), s);
  L = cholesky_decompose(K);
  return multi_normal_cholesky_lpdf(Y | z, L) + multi_normal_lpdf(z' | Y, K);
}

real builtin_term_latent_columns(int N, array[] real t, real a, real l, real s, vector z) {
  matrix[N, N] L;
  {
    matrix[N, N] K = gp_exponential_cov(t, a, l) + s * identity_matrix(N);
    L = cholesky_decompose(K);
  }
  return weighed(sin(L * append_col(z, square(z))));
}

real generated_term_negative_noise(array[] real t, vector y, real a, real l) {
  return multi_normal_lpdf(y | 0 * y, add_diag(gp_exponential_cov(t, a, l / 100), -0.1));
}

real builtin_term_other_uses(int N, array[] real t, vector y, real a, real l, real s, vector z) {
  matrix[N, N] K = add_diag(gp_exp_quad_cov(t, a, l), s);
  matrix[N, N] L = cholesky_decompose(K);
  return weighed(L * z) + K[2, 1] + weighed(L) + sum(mdivide_left_tri_low(L, y))
         + multi_student_t_lpdf(y | 4, z, K) + log_determinant_spd(K);
}

real builtin_term_scaled_factor(int N, array[] real t, real a, real l, real s, vector z) {
  matrix[N, N] L = cholesky_decompose(add_diag(gp_exp_quad_cov(t, 1, l), s));
  return weighed(a * L * z) + weighed(diag_pre_multiply(exp(z), L) * z)
         + multi_normal_cholesky_lpdf(z | 0 * z, a * L);
}

real builtin_term_shared_factor(int N, array[] real t, array[] vector Y, real a, real l, real s,
                                vector v, vector z) {
  matrix[N, N] L = cholesky_decompose(add_diag(gp_exp_quad_cov(t, a, l), s));
  real total = 0;
  for (m in 1:size(Y))
    total += multi_normal_cholesky_lpdf(Y[m] | rep_vector(v[m], N), L) + weighed(L * (z + Y[m]));
  return total;
}

real builtin_term_shared_product(int N, array[] real t, array[] vector Y, real a, real l, vector z) {
  matrix[N, N] L;
  L = cholesky_decompose(gp_exp_quad_cov(t, a, l) + diag_matrix(exp(z)));
  real total = 0;
  for (m in 1:size(Y)) total += weighed(sin(L * (z + Y[m]))) * weighed(L * Y[m]);
  return total;
}

real builtin_term_ragged_groups(array[] int sizes, array[] real t, vector y, real l, real s,
                                vector v) {
  real total = 0;
  int at = 1;
  for (g in 1:size(sizes)) {
    int n = sizes[g];
    matrix[n, n] K = gp_matern32_cov(segment(t, at, n), v[g], l);
    for (i in 1:n) K[i, i] += s;
    total += multi_normal_lpdf(segment(y, at, n) | rep_vector(v[g], n), K);
    at += n;
  }
  return total;
}

real builtin_term_noise_by_group(int N, array[] real t, array[] vector Y, real a, real l,
                                 vector v) {
  matrix[N, N] K;
  K = gp_exp_quad_cov(t, a, l);
  real total = 0;
  for (m in 1:size(Y)) total += multi_normal_lpdf(Y[m] | rep_vector(0, N), add_diag(K, v[m]));
  return total;
}

real generated_term_latent_groups(int N, array[] int sizes, array[] real t, real l, vector v,
                                  vector z) {
  vector[N] f = rep_vector(0, N);
  for (g in 1:size(sizes)) {
    int first = sum(sizes[:g - 1]) + 1;
    int n = sizes[g];
    matrix[n, n] K;
    for (i in 1:n) {
      K[i, i] = v[g] + 0.1;
      for (j in (i + 1):n) {
        K[i, j] = v[g] / (1 + square((t[first + i - 1] - t[first + j - 1]) / l));
        K[j, i] = K[i, j];
      }
    }
    f[first:first + n - 1] = cholesky_decompose(K) * z[first:first + n - 1];
  }
  return weighed(sin(f));
}

matrix factor_by_hand(array[] vector x, real magnitude, vector scales, real jitter) {
  int N = size(x);
  matrix[N, N] K;
  real variance = square(magnitude);
  for (i in 1:(N - 1)) {
    K[i, i] = variance + jitter;
    for (j in (i + 1):N) {
      K[i, j] = variance * exp(-0.5 * dot_self((x[i] - x[j]) ./ scales));
      K[j, i] = K[i, j];
    }
  }
  K[N, N] = variance + jitter;
  return cholesky_decompose(K);
}
real generated_term_function(array[] vector x, real a, real s, vector v, vector z) {
  return weighed(factor_by_hand(x, a, v[1:2], s) * z);
}

real generated_term_product_of_dimensions(int N, array[] vector x, real a, vector v, vector z) {
  matrix[N, N] K = gp_matern52_cov(x[ : , 1], a, v[1]);
  for (d in 2:dims(x)[2]) K = K .* gp_matern52_cov(x[ : , d], 1, v[d]);
  for (n in 1:N) K[n, n] += 0.01;
  return weighed(cholesky_decompose(K) * z);
}

real generated_term_full_loop(int N, array[] vector x, vector y, real a, real l, real s) {
  matrix[N, N] K;
  for (i in 1:N)
    for (j in 1:N) {
      real r = 0;
      for (d in 1:2) r += square(x[i, d] - x[j, d]);
      K[i, j] = a * (1 + r / l) ^ -1.5;
      if (i == j) K[i, i] += s * (1 + square(y[i]));
    }
  return multi_normal_lpdf(y | rep_vector(0, N), K);
}

real generated_term_ordered_formula(int N, array[] real t, vector y, real a, real l) {
  matrix[N, N] K;
  for (i in 1:N)
    for (j in 1:i) {
      K[i, j] = a * exp((t[j] - t[i]) / l) * inv_logit(l) ^ (i - j);
      K[j, i] = K[i, j];
    }
  return multi_normal_lpdf(y | rep_vector(0, N), K);
}

real generated_term_undefined_diagonal(int N, array[] real t, vector y, real a, real l) {
  matrix[N, N] K;
  for (j in 1:N) {
    for (i in 1:(j - 1)) K[i, j] = a * sin((t[i] - t[j]) / l) * l / (t[i] - t[j]);
    K[j, j] = 2 * a;
  }
  for (i in 2:N)
    for (j in 1:(i - 1)) K[i, j] = K[j, i];
  return multi_normal_lpdf(y | rep_vector(0, N), K);
}

real generated_term_compact_support(int N, array[] real t, vector y, real a, real l, real s) {
  matrix[N, N] K;
  for (i in 1:N)
    for (j in 1:N) {
      real r = abs(t[i] - t[j]) / l;
      K[i, j] = r < 1 ? a * exp(2.5 * log1m(r)) : 0;
    }
  return multi_normal_lpdf(y | rep_vector(0, N), add_diag(K, s));
}

real generated_term_distances(int N, matrix distances, vector y, real a, real l, real s) {
  return multi_normal_lpdf(y | rep_vector(0, N), add_diag(a * exp(-distances / l), s));
}

real generated_term_scaled_points(int N, array[] vector x, array[] int label, vector y, real s,
                                  vector v) {
  array[N] vector[2] scaled;
  for (n in 1:N) scaled[n] = x[N + 1 - n] ./ v[1:2];
  matrix[N, N] K = quad_form_diag(gp_exp_quad_cov(scaled, 1, 1), v[label]);
  for (i in 1:N) K[i] += s * (to_row_vector(y) * y[i]);
  return multi_normal_lpdf(y | rep_vector(0, N), add_diag(K, s));
}

real generated_term_choice_of_kernel(int N, array[] real t, vector y, real a, real l, real s) {
  matrix[N, N] K;
  if (a > l) K = gp_exp_quad_cov(t, a, l);
  else K = gp_matern32_cov(t, a, l);
  return multi_normal_lpdf(y | rep_vector(0, N), add_diag(K, s));
}

real matrix_term_latent_points(int N, vector y, real a, real l, real s, vector z) {
  matrix[N, N] K = add_diag(gp_exp_quad_cov(to_array_1d(z), a, l), s);
  return multi_normal_lpdf(y | rep_vector(0, N), K) + weighed(cholesky_decompose(K) * z);
}

real matrix_term_changed_element(int N, array[] real t, vector y, real a, real l, real s) {
  matrix[N, N] K = add_diag(gp_exp_quad_cov(t, a, l), s);
  K[1, 2] *= 0.9;
  K[2, 1] *= 0.9;
  return multi_normal_lpdf(y | rep_vector(0, N), K);
}

real matrix_term_running_noise(int N, array[] real t, vector y, real a, real l, real s) {
  matrix[N, N] K = gp_exp_quad_cov(t, a, l);
  real noise = s;
  for (n in 1:N) {
    K[n, n] += noise;
    noise *= 1.1;
  }
  return multi_normal_lpdf(y | rep_vector(0, N), K);
}

real generated_term_changed_scale(int N, array[] real t, vector y, real a, real l, real s) {
  matrix[N, N] K;
  vector[2] scales = [l, a]';
  for (i in 1:N)
    for (j in 1:N) K[i, j] = exp(-abs(t[i] - t[j]) / scales[1]);
  scales[1] = s;
  return multi_normal_lpdf(y | rep_vector(scales[1], N), K);
}

real matrix_term_band(int N, vector y, real a, real s) {
  matrix[N, N] K = diag_matrix(rep_vector(2 * a + s, N));
  for (n in 2:N) {
    K[n, n - 1] = a;
    K[n - 1, n] = a;
  }
  return weighed(cholesky_decompose(K)) + multi_normal_prec_lpdf(y | rep_vector(0, N), K);
}

real matrix_term_product(int N, array[] vector Y, vector y, real a, real s) {
  matrix[N, 2] B = append_col(Y[1], a * Y[2]);
  matrix[N, N] K = add_diag(B * B', s);
  return multi_normal_lpdf(y | rep_vector(0, N), K * K);
}
