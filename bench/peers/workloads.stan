// The workloads of bench/README.md in plain Stan. q = 0 is the stated parameter value.
functions {
  vector weyl(int count, real prime) {
    vector[count] w = linspaced_vector(count, 1, count) * sqrt(prime);
    return w - floor(w);
  }
  vector lotka_volterra(real t, vector y, vector p) {
    return [(p[1] - p[2] * y[2]) * y[1], (p[4] * y[1] - p[3]) * y[2]]';
  }
  vector robertson(real t, vector y, vector p) {
    real a = p[1] * y[1];
    real b = p[2] * square(y[2]);
    real c = p[3] * y[2] * y[3];
    return [c - a, a - b - c, b]';
  }
  real members(array[] vector theta, int first, int last, int stiff) {
    real total = 0;
    for (p in theta) {
      if (stiff) {
        for (y in ode_bdf_tol(robertson, [1, 0, 0]', 0, {0.1, 1, 10, 100, 1e3, 1e4, 1e5}, 1e-6, 1e-10, 100000, p))
          total -= 0.5 * dot_self([1, 1e4, 1]' .* y - 1);
      } else {
        for (y in ode_rk45(lotka_volterra, [1, 1]', 0, linspaced_array(20, 0.5, 10), p))
          total -= 0.5 * dot_self(y - 1);
      }
    }
    return total;
  }
}
data {
  int workload;  // 1 gp-marginal, 2 gp-latent, 3 glm-logit, 4 ode-lv, 5 ode-robertson
  int n;
  int k;
}
transformed data {
  int n_gp = workload <= 2 ? n : 0;
  int n_glm = workload == 3 ? n : 0;
  int n_ode = workload >= 4 ? n : 0;
  array[n_gp] vector[2] x;
  vector[n_gp] y;
  matrix[n_glm, k] design;
  array[n_glm] int outcome;
  array[n_ode] vector[k] theta0;
  if (n_gp) {
    x[:, 1] = to_array_1d(10 * weyl(n, 2));
    x[:, 2] = to_array_1d(10 * weyl(n, 3));
    y = sin(10 * weyl(n, 2)) .* cos(10 * weyl(n, 3)) + weyl(n, 5) - 0.5;
  } else if (n_glm) {
    vector[n] u = weyl(n, 3);
    design = to_matrix(to_array_1d(2 * weyl(n * k, 2) - 1), n, k, 0);
    for (i in 1:n) outcome[i] = u[i] < 0.5;
  } else {
    array[4] real centre = workload == 4 ? {1.5, 1.0, 3.0, 1.0} : {0.04, 3e7, 1e4, 0.0};
    for (j in 1:k) theta0[:, j] = to_array_1d(centre[j] * (0.75 + 0.5 * weyl(n, {2, 3, 5, 7}[j])));
  }
  vector[k] beta0 = (2 * weyl(k, 5) - 1) / sqrt(k);
  vector[n_gp] z0 = n_gp ? 2 * weyl(n, 7) - 1 : y;
}
parameters {
  vector[k] q;
  vector[workload == 2 ? n : 0] q_z;
  array[n_ode] vector[k] q_member;
}
model {
  if (n_gp) {
    matrix[n, n] L = cholesky_decompose(add_diag(gp_exp_quad_cov(x, 1.3 + q[1], 0.7 + q[2]), square(0.3 + q[3])));
    if (workload == 1) target += multi_normal_cholesky_lpdf(y | rep_vector(0, n), L);
    else target += -0.5 * dot_self(L * (z0 + q_z) - y);
  } else if (n_glm) {
    target += bernoulli_logit_glm_lpmf(outcome | design, 0, beta0 + q);
  } else {
    array[n] vector[k] theta;
    for (i in 1:n) theta[i] = theta0[i] + q_member[i];
    target += reduce_sum(members, theta, 1, workload == 5);
  }
}
