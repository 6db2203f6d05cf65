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
  vector hires(real t, vector y, vector p) {
    real bound = p[7] * y[6] * y[8];
    real net = bound - (p[2] + p[8] + p[9]) * y[7];
    return [p[10] - p[1] * y[1] + p[2] * y[2] + p[6] * y[3],
            p[1] * y[1] - (p[2] + p[3]) * y[2],
            p[2] * y[4] + p[5] * y[5] - (p[1] + p[6]) * y[3],
            p[3] * y[2] + p[1] * y[3] - (p[2] + p[4]) * y[4],
            p[2] * (y[6] + y[7]) - (p[1] + p[5]) * y[5],
            p[4] * y[4] + p[1] * y[5] - p[2] * y[6] + p[8] * y[7] - bound,
            net, -net]';
  }
  vector brusselator(real t, vector y, vector p) {
    int n = num_elements(y);
    vector[n] slope;
    for (cell in 1:n %/% 2) {
      int u = 2 * cell - 1;
      int left = max(u - 2, 1);
      int right = min(u + 2, n - 1);
      real made = (y[u] * y[u + 1] - p[2]) * y[u];
      slope[u] = p[1] - y[u] + made + p[3] * (y[left] - 2 * y[u] + y[right]);
      slope[u + 1] = p[4] * (y[left + 1] - 2 * y[u + 1] + y[right + 1]) - made;
    }
    return slope;
  }
  real members(array[] vector theta, int first, int last, int workload, data vector y0, data real tolerance) {
    real total = 0;
    for (p in theta) {
      if (workload == 4) {
        for (y in ode_rk45_tol(lotka_volterra, y0, 0, linspaced_array(20, 0.5, 10), tolerance, tolerance, 1000000, p))
          total -= 0.5 * dot_self(y - 1);
      } else if (workload == 5) {
        for (y in ode_bdf_tol(robertson, y0, 0, {0.1, 1, 10, 100, 1e3, 1e4, 1e5}, tolerance, 1e-4 * tolerance, 100000, p))
          total -= 0.5 * dot_self([1, 1e4, 1]' .* y - 1);
      } else if (workload == 6) {
        for (y in ode_bdf_tol(hires, y0, 0, linspaced_array(8, 321.8122 / 8, 321.8122), tolerance, 1e-4 * tolerance, 100000, p))
          total -= 0.5 * dot_self(100 * y - 1);
      } else {
        for (y in ode_bdf_tol(brusselator, y0, 0, linspaced_array(10, 1, 10), tolerance, tolerance, 100000, p))
          total -= 0.5 * dot_self(y - 1);
      }
    }
    return total;
  }
}
data {
  int workload;  // 1 gp-marginal, 2 gp-latent, 3 glm-logit, 4 ode-lv, 5 ode-robertson, 6 ode-hires, 7 ode-brusselator
  int n;
  int k;
  real tolerance;  // the solvers' relative tolerance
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
  vector[workload == 7 ? 32 : workload == 6 ? 8 : workload == 5 ? 3 : 2] y0;
  if (n_gp) {
    x[:, 1] = to_array_1d(10 * weyl(n, 2));
    x[:, 2] = to_array_1d(10 * weyl(n, 3));
    y = sin(10 * weyl(n, 2)) .* cos(10 * weyl(n, 3)) + weyl(n, 5) - 0.5;
  } else if (n_glm) {
    vector[n] u = weyl(n, 3);
    design = to_matrix(to_array_1d(2 * weyl(n * k, 2) - 1), n, k, 0);
    for (i in 1:n) outcome[i] = u[i] < 0.5;
  } else {
    vector[k] centre;
    if (workload == 4) {
      centre = [1.5, 1, 3, 1]';
      y0 = [1, 1]';
    } else if (workload == 5) {
      centre = [0.04, 3e7, 1e4]';
      y0 = [1, 0, 0]';
    } else if (workload == 6) {
      centre = [1.71, 0.43, 8.32, 0.69, 0.035, 8.32, 280, 0.69, 0.69, 0.0007]';
      y0 = [1, 0, 0, 0, 0, 0, 0, 0.0057]';
    } else {
      centre = [1, 3, 5, 5000]';
      for (cell in 1:16) y0[2 * cell - 1:2 * cell] = [1 + sin(2 * pi() * (cell - 0.5) / 16), 3]';
    }
    array[10] int primes = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29};
    for (j in 1:k) theta0[:, j] = to_array_1d(centre[j] * (0.75 + 0.5 * weyl(n, primes[j])));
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
    profile("ensemble") {
      target += reduce_sum(members, theta, 1, workload, y0, tolerance);
    }
  }
}
