// Each use of map_rect: summed, indexed, with jobs of unequal lengths, and with jobs that must stay.
functions {
  // A job has x_i[1] rows, which may be none.
  vector rows_of(vector shared, vector own, data array[] real x_r, data array[] int x_i) {
    vector[x_i[1]] terms;
    for (n in 1 : x_i[1]) terms[n] = normal_lpdf(x_r[n] | shared[1] + own[1] * n / x_i[1], shared[2]);
    return terms;
  }
  vector total_of(vector shared, vector own, data array[] real x_r, data array[] int x_i) {
    if (own[1] > 0.01 * x_i[2]) reject("a job is out of bounds");
    return [student_t_lpdf(x_r | 4, shared[1] + own[1], shared[2])]';
  }
  vector decay(real t, vector u, real rate) { return -rate * u; }
  vector path_of(vector shared, vector own, data array[] real x_r, data array[] int x_i) {
    array[2] vector[1] u = ode_rk45_tol(decay, [x_r[1]]', 0, {0.5, 1}, 1e-10, 1e-10, 1000,
                                        exp(own[1]));
    return to_vector(u[ : , 1]);
  }
  vector stans(vector shared, vector own, data array[] real x_r, data array[] int x_i) {
    return [lambert_w0(shared[2] + square(own[1] * x_r[1]))]';
  }
}
data {
  int J, N, solves;
  array[J, N] real x_r;
  array[J, 2] int x_i;
}
transformed data {
  int total = sum(x_i[ : , 1]);
}
parameters {
  real mu;
  real<lower=0> sigma;
  array[J] vector[1] own;
}
transformed parameters {
  vector[total] terms = map_rect(rows_of, [mu, sigma]', own, x_r, x_i);
}
model {
  real left = sum(map_rect(stans, [mu, sigma]', own, x_r, x_i));
  mu ~ normal(0.1 * left, 2);
  sigma ~ gamma(4, 3);
  target += dot_product(terms, linspaced_vector(total, 0.5, 1.5));
  target += map_rect(total_of, [mu, sigma]', own, x_r, x_i);
  if (solves) target += -dot_self(map_rect(path_of, zeros_vector(0), own, x_r, x_i));
}
generated quantities {
  vector[J] log_lik = map_rect(total_of, [mu, sigma]', own, x_r, x_i);
}
