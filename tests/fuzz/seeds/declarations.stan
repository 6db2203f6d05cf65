functions {
#line 7 "other\042.stan"
  vector f(real t, vector y, vector p, data real dose) { print("\ ??/ */ $"); return dose * p .* y; }
  vector f_dose(int cmt, real amt, real lag) { return [amt, lag]'; }
  vector f_init(vector y0, real gain) { return gain * y0; }
  real f_obs_lpdf(real z, vector y, real s) { return normal_lpdf(z | y[1], s); }
  int f_ode_setup(int uid, data array[,] real z, data real t0, data array[] real ts, data real dose,
                  data vector time, data vector amt, int stiff);
  real f_ode_loglik(int plan, vector y0, matrix p, real lag, real gain, real s);
  int matern32_gp_setup(data vector x, array[] int counts);
  matrix matern32_gp_latent(int plan, matrix z, vector theta, real noise_variance);
  matrix offgrad_cholesky_decompose(matrix K);
}
