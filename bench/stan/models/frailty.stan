// Weibull survival with a frailty for each hospital, delayed entry, and right and interval censoring.
data {
  int<lower=1> N, K, H;
  matrix[N, K] X;
  array[N] int<lower=1, upper=H> hospital;
  array[N] int<lower=0, upper=2> status; // 0: alive at time; 1: died then; 2: died before next_visit
  vector<lower=0>[N] entry, time, next_visit;
}
parameters {
  real intercept;
  vector[K] beta;
  real<lower=0> shape, precision;
  vector<lower=0>[H] frailty;
}
model {
  vector[N] scale = exp(-(intercept + X * beta + log(frailty[hospital])) / shape);
  intercept ~ normal(0, 5);
  beta ~ normal(0, 1);
  shape ~ gamma(2, 1);
  precision ~ gamma(2, 0.1);
  frailty ~ gamma(precision, precision);
  for (n in 1 : N) {
    if (status[n] == 1)
      time[n] ~ weibull(shape, scale[n]);
    else if (status[n] == 0)
      target += weibull_lccdf(time[n] | shape, scale[n]);
    else
      target += log_diff_exp(weibull_lccdf(time[n] | shape, scale[n]),
                             weibull_lccdf(next_visit[n] | shape, scale[n]));
    if (entry[n] > 0)
      target += -weibull_lccdf(entry[n] | shape, scale[n]);
  }
}
