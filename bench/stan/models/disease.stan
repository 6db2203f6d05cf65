// Disease counts by area and week: the BYM2 model in space, and a random walk in time.
functions {
  real icar_normal_lpdf(vector phi, array[] int node1, array[] int node2) {
    return -0.5 * dot_self(phi[node1] - phi[node2]) + normal_lpdf(sum(phi) | 0, 0.001 * rows(phi));
  }
}
data {
  int<lower=1> A, T, E;
  array[E] int<lower=1, upper=A> node1, node2;
  array[A, T] int<lower=0> y;
  vector<lower=0>[A] expected;
  matrix[A, T] temperature;
  real<lower=0> scaling_factor;
}
parameters {
  real intercept, slope;
  real<lower=0> sigma, tau;
  real<lower=0, upper=1> rho;
  vector[A] theta, phi;
  vector[T] innovation;
}
transformed parameters {
  vector[A] spatial = sigma * (sqrt(1 - rho) * theta + sqrt(rho / scaling_factor) * phi);
  vector[T] trend = tau * cumulative_sum(innovation);
}
model {
  for (t in 1 : T)
    y[ : , t] ~ poisson_log(log(expected) + intercept + slope * temperature[ : , t] + spatial
                            + trend[t]);
  phi ~ icar_normal(node1, node2);
  theta ~ std_normal();
  innovation ~ std_normal();
  [intercept, slope, sigma, tau] ~ std_normal();
  rho ~ beta(0.5, 0.5);
}
