// A Gaussian process for the CO2 record of Mauna Loa: a smooth trend, a yearly season whose shape
// drifts, and short-term irregularities. Times are in years, and concentrations in ppm.
functions {
  real co2(real a, real b, vector theta) {
    real lag = abs(a - b);
    real trend = square(theta[1]) * exp(-0.5 * square(lag / theta[2]));
    real season = square(theta[3])
                  * exp(-0.5 * square(lag / theta[4]) - 2 * square(sin(pi() * lag) / theta[5]));
    real short_term = square(theta[6]) * exp(-lag / theta[7]);
    return trend + season + short_term;
  }
}
data {
  int<lower=1> N;
  array[N] real x;
  vector[N] concentration;
  int<lower=0> N_new;
  array[N_new] real x_new;
}
transformed data {
  vector[N] y = concentration - mean(concentration);
}
parameters {
  vector<lower=0>[7] theta;
  real<lower=0> sigma;
}
model {
  theta ~ lognormal(log([50, 50, 2.5, 100, 1.3, 0.6, 0.7]), 0.5);
  sigma ~ lognormal(log(0.2), 0.5);
  matrix[N, N] K;
  for (j in 1 : N)
    for (i in j : N) K[i, j] = co2(x[i], x[j], theta);
  K = add_diag(symmetrize_from_lower_tri(K), square(sigma));
  y ~ multi_normal_cholesky(rep_vector(0, N), cholesky_decompose(K));
}
generated quantities {
  vector[N_new] forecast; // a possible future of the measurements, noise included
  {
    vector[N_new] normals; // one by one, since Stan's normal_rng crashes on an empty vector
    for (i in 1 : N_new) normals[i] = std_normal_rng();
    // The last rows of the joint factor give the distribution of the new points, given the old.
    array[N + N_new] real times = append_array(x, x_new);
    matrix[N + N_new, N + N_new] K;
    for (j in 1 : N + N_new)
      for (i in j : N + N_new) K[i, j] = co2(times[i], times[j], theta);
    K = add_diag(symmetrize_from_lower_tri(K), square(sigma));
    matrix[N + N_new, N + N_new] L = cholesky_decompose(K);
    forecast = mean(concentration)
               + L[N + 1 : ] * append_row(mdivide_left_tri_low(L[1 : N, 1 : N], y), normals);
  }
}
