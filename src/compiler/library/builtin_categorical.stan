// Distributions of categories and of their counts. Their rows in builtins/multivariate.c check the
// arguments' elements.

// v[y], by a loop, since v is often a local of one row.
real pick__(vector v, int y) {
  real picked = 0;
  for (k in 1 : rows(v)) picked += k == y ? v[k] : 0;
  return picked;
}

real categorical__(int y, vector theta) {
  require_category__(y, rows(theta));
  require_simplex__(theta);
  return log(pick__(theta, y));
}

real categorical__(array[] int y, vector theta) {
  require_simplex__(theta);
  vector[rows(theta)] logs = log(theta);
  real total = 0;
  for (n in 1 : size(y)) {
    require_category__(y[n], rows(theta));
    total += logs[y[n]];
  }
  return total;
}

// The shift by the maximum cancels, so it needs no derivative.
real categorical_logit__(int y, vector beta) {
  require_category__(y, rows(beta));
  real top = detach__(max(beta));
  return (pick__(beta, y) - top) - log(sum(exp(beta - top)));
}

real categorical_logit__(array[] int y, vector beta) {
  real top = detach__(max(beta));
  real log_total = log(sum(exp(beta - top)));
  real total = 0;
  for (n in 1 : size(y)) {
    require_category__(y[n], rows(beta));
    total += (beta[y[n]] - top) - log_total;
  }
  return total;
}

// Ordered categories. The first has no cutpoint below it, and the last none above.

real ordered_logistic_term__(int y, real lambda, vector c) {
  require_category__(y, rows(c) + 1);
  real low = pick__(c, y - 1);
  real high = pick__(c, y);
  return (y > 1 ? log_inv_logit(lambda - low) : 0)
         + (y <= rows(c) ? log_inv_logit(high - lambda) : 0)
         + (y > 1 && y <= rows(c) ? log1m_exp(low - high) : 0);
}

// An interval above the mean is mirrored, since only lower tails keep their digits.
real ordered_probit_term__(int y, real lambda, vector c) {
  require_category__(y, rows(nonempty__(c)) + 1);
  real low = pick__(c, y - 1) - lambda;
  real high = pick__(c, y) - lambda;
  int is_mirrored = y > rows(c) || (y > 1 && is_at_most__(0, low));
  real log_outer = log_Phi__(is_mirrored ? -low : high);
  if (y == 1 || y > rows(c)) return log_outer;
  return log_diff_exp(log_outer, log_Phi__(is_mirrored ? -high : low));
}

real ordered_term__(int is_probit, int y, real lambda, vector c) {
  return is_probit ? ordered_probit_term__(y, lambda, c) : ordered_logistic_term__(y, lambda, c);
}

real ordered__(int is_probit, int y, real lambda, vector c) {
  require_cutpoints__(c);
  return ordered_term__(is_probit, y, lambda, c);
}

real ordered__(int is_probit, array[] int y, reals lambda, vector c) {
  require_size__(item_count__(lambda, size(y)), size(y));
  require_cutpoints__(c);
  real total = 0;
  for (n in 1 : size(y)) total += ordered_term__(is_probit, y[n], item__(lambda, n), c);
  return total;
}

real ordered__(int is_probit, array[] int y, reals lambda, array[] vector c) {
  require_size__(item_count__(lambda, size(y)), size(y));
  require_size__(size(c), size(y));
  real total = 0;
  for (n in 1 : size(y)) total += ordered__(is_probit, y[n], item__(lambda, n), c[n]);
  return total;
}

// Counts

real log_multinomial_coefficient__(array[] int y) {
  real total = lgamma(sum(y) + 1.0);
  for (k in 1 : size(y)) total -= lgamma(y[k] + 1.0);
  return total;
}

real multinomial__(array[] int y, vector theta) {
  require_size__(rows(theta), size(y));
  require_simplex__(theta);
  real total = 0;
  for (k in 1 : size(y)) total += y[k] == 0 ? 0 : y[k] * log(theta[k]);
  return total + log_multinomial_coefficient__(y);
}

real multinomial_logit__(array[] int y, vector beta) {
  require_size__(rows(beta), size(y));
  real top = detach__(max(beta));
  real log_total = log(sum(exp(beta - top)));
  real total = 0;
  for (k in 1 : size(y)) total += y[k] * ((beta[k] - top) - log_total);
  return total + log_multinomial_coefficient__(y);
}

real dirichlet_multinomial__(array[] int y, vector alpha) {
  require_size__(rows(alpha), size(y));
  real total = 0;
  for (k in 1 : size(y)) total += log_multisets__(alpha[k], y[k]);
  return total - log_multisets__(sum(alpha), sum(y));
}

// The forward algorithm. `belief` is the distribution of the state, given the columns before.
real hmm_marginal(matrix log_omega, matrix Gamma, vector rho) {
  int K = rows(log_omega);
  require_square__(Gamma);
  require_size__(rows(Gamma), K);
  require_size__(rows(rho), K);
  require_simplex__(rho);
  for (k in 1 : K) require_simplex__(Gamma[k]');
  row_vector[K] belief = rho';
  real total = 0;
  for (n in 1 : cols(log_omega)) {
    // A state that cannot be reached must not set the scale, or the others could underflow.
    real top = -1e300;
    for (k in 1 : K) top = belief[k] > 0 && log_omega[k, n] > top ? log_omega[k, n] : top;
    top = detach__(top);
    row_vector[K] joint = belief .* exp(at_most__(log_omega[ : , n]' - top, 700));
    real evidence = sum(joint);
    total += top + log(evidence);
    belief = (joint * Gamma) * (evidence > 0 ? inv(evidence) : 0);
  }
  return total;
}
