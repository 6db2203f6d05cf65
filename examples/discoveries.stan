// Yearly counts of great inventions and discoveries. They are Poisson, and the log of their rate is
// a latent Gaussian process, written as f = L z so that the sampler moves among standard normals.
functions {
  int matern32_gp_setup(data array[] real x);
  vector matern32_gp_latent(int plan, vector z, vector theta, real noise_variance);
}
data {
  int<lower=1> N;
  array[N] real year;
  array[N] int<lower=0> count;
}
transformed data {
  real jitter = 1e-8;
  int plan = matern32_gp_setup(year);
}
parameters {
  real level;
  vector<lower=0>[2] theta; // the magnitude, and the length scale in years
  vector[N] z;
}
model {
  level ~ normal(1, 1);
  theta ~ lognormal(log([0.5, 15]), 0.5);
  z ~ std_normal();
  count ~ poisson_log(level + matern32_gp_latent(plan, z, theta, jitter));
}
generated quantities {
  vector[N] rate = exp(level + matern32_gp_latent(plan, z, theta, jitter));
}
