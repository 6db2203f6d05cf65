// Latent Dirichlet allocation, with each word's topic summed out.
data {
  int<lower=1> K, V, M, N;
  array[N] int<lower=1, upper=V> word;
  array[N] int<lower=1, upper=M> document;
  vector<lower=0>[K] alpha;
  vector<lower=0>[V] beta;
}
parameters {
  array[M] simplex[K] theta;
  array[K] simplex[V] phi;
}
model {
  for (m in 1 : M)
    theta[m] ~ dirichlet(alpha);
  for (k in 1 : K)
    phi[k] ~ dirichlet(beta);
  for (n in 1 : N) {
    array[K] real gamma;
    for (k in 1 : K)
      gamma[k] = log(theta[document[n], k]) + log(phi[k, word[n]]);
    target += log_sum_exp(gamma);
  }
}
