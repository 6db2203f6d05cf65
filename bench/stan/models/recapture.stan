// The Cormack-Jolly-Seber model, with survival that depends on the year and on the animal's mass.
functions {
  // The probability that an animal alive on an occasion is never seen after it.
  matrix never_seen_again(matrix p, matrix phi) {
    int T = cols(p) + 1;
    matrix[rows(p), T] chi;
    for (i in 1 : rows(p)) {
      chi[i, T] = 1;
      for (back in 1 : T - 1) {
        int t = T - back;
        chi[i, t] = 1 - phi[i, t] + phi[i, t] * (1 - p[i, t]) * chi[i, t + 1];
      }
    }
    return chi;
  }
}
data {
  int<lower=1> I, T;
  array[I, T] int<lower=0, upper=1> y;
  vector[I] mass;
}
transformed data {
  array[I] int first = rep_array(0, I), last = rep_array(0, I);
  for (i in 1 : I)
    for (t in 1 : T)
      if (y[i, t]) {
        if (first[i] == 0)
          first[i] = t;
        last[i] = t;
      }
}
parameters {
  vector[T - 1] year;
  real slope;
  vector<lower=0, upper=1>[T - 1] effort;
}
transformed parameters {
  matrix<lower=0, upper=1>[I, T - 1] phi, p;
  for (i in 1 : I) {
    for (t in 1 : first[i] - 1) {
      phi[i, t] = 0;
      p[i, t] = 0;
    }
    for (t in first[i] : T - 1) {
      phi[i, t] = inv_logit(year[t] + slope * mass[i]);
      p[i, t] = effort[t];
    }
  }
  matrix<lower=0, upper=1>[I, T] chi = never_seen_again(p, phi);
}
model {
  year ~ normal(0, 1.5);
  slope ~ std_normal();
  for (i in 1 : I) {
    for (t in first[i] + 1 : last[i]) {
      1 ~ bernoulli(phi[i, t - 1]);
      y[i, t] ~ bernoulli(p[i, t - 1]);
    }
    1 ~ bernoulli(chi[i, last[i]]);
  }
}
