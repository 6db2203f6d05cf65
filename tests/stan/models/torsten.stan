// Torsten's functions, of which `form` chooses one. The model is a weighted sum of the amounts.
functions {
  // Two compartments, whose elimination saturates unless x_r is empty.
  vector kinetics(real t, vector y, array[] real theta, data array[] real x_r, array[] int x_i) {
    real saturation = size(x_r) > 0 ? 1 + x_r[1] * y[2] : 1;
    real gone = (size(x_i) > 0 ? x_i[1] : 1) * theta[1] / theta[3] * y[2] / saturation;
    real exchanged = theta[2] * (y[2] / theta[3] - y[3] / theta[4]);
    return [-theta[5] * y[1], theta[5] * y[1] - gone - exchanged, exchanged]';
  }

  vector response(real t, vector y, vector pk, array[] real theta, array[] real x_r,
                  array[] int x_i) {
    return theta[size(theta)] * (pk[2] / (1 + pk[2] / 100) - y);
  }

  array[] real decay(real t, array[] real y, array[] real theta, array[] real x_r, array[] int x_i) {
    return {-theta[1] * y[1]};
  }

  vector growth(real t, vector y, real rate) {
    return rate * y;
  }

  array[] matrix systems(array[,] real theta, int n) {
    array[size(theta)] matrix[n, n] K;
    for (i in 1 : size(theta)) K[i] = to_matrix(theta[i], n, n);
    return K;
  }
}
data {
  int form;
  int n; // compartments
  int S; // subjects
  int N; // rows
  int P; // elements of theta
  int by_row; // or else theta, biovar, tlag, x_r and x_i have a row for each subject
  int fits_doses; // biovar and tlag are parameters
  array[S] int len;
  array[N] real time, amt, rate, ii;
  array[N] int evid, cmt, addl, ss;
  array[by_row ? N : S, n] real known_biovar, known_tlag;
  array[by_row ? N : S, 1] real x_r;
  array[by_row ? N : S, 1] int x_i;
  matrix[n, N] weights;
}
transformed data {
  int R = by_row ? N : S;
  array[S] int last = cumulative_sum(len);
}
parameters {
  array[R, P] real theta;
  array[fits_doses ? R : 0, n] real fitted_biovar, fitted_tlag;
}
transformed parameters {
  matrix[n, N] x = rep_matrix(0, n, N);
  {
    array[R, n] real F = fits_doses ? fitted_biovar : known_biovar;
    array[R, n] real lag = fits_doses ? fitted_tlag : known_tlag;
    if (form == 1)
      x = pmx_solve_group_rk45(kinetics, n, len, time, amt, rate, ii, evid, cmt, addl, ss, theta, F,
                               lag, x_r, x_i, 1e-10, 1e-10, 1e6, 1e-10, 1e-9, 100);
    for (s in 1 : S) {
      int a = last[s] - len[s] + 1;
      int b = last[s];
      int p = by_row ? a : s;
      int q = by_row ? b : s;
      if (form == 2)
        x[ : , a : b] = pmx_solve_onecpt(time[a : b], amt[a : b], rate[a : b], ii[a : b], evid[a : b],
                                         cmt[a : b], addl[a : b], ss[a : b], theta[p : q], F[p : q],
                                         lag[p : q]);
      if (form == 3)
        x[ : , a : b] = pmx_solve_twocpt(time[a : b], amt[a : b], rate[a : b], ii[a : b], evid[a : b],
                                         cmt[a : b], addl[a : b], ss[a : b], theta[p : q], F[p : q],
                                         lag[p : q]);
      if (form == 4)
        x[ : , a : b] = pmx_solve_twocpt_effcpt(time[a : b], amt[a : b], rate[a : b], ii[a : b],
                                                evid[a : b], cmt[a : b], addl[a : b], ss[a : b],
                                                theta[s]);
      if (form == 5)
        x[ : , a : b] = pmx_solve_linode(time[a : b], amt[a : b], rate[a : b], ii[a : b], evid[a : b],
                                         cmt[a : b], addl[a : b], ss[a : b], systems(theta[p : q], n),
                                         F[p : q], lag[p : q]);
      if (form == 6)
        x[ : , a : b] = pmx_solve_onecpt_bdf(response, 1, time[a : b], amt[a : b], rate[a : b],
                                             ii[a : b], evid[a : b], cmt[a : b], addl[a : b],
                                             ss[a : b], theta[s], append_array(F[s], {0.5}), 1e-11,
                                             1e-11, 100000); // biovar has a spare element
    }
    if (form == 7) {
      x[1] = pmx_integrate_ode_group_rk45(decay, rep_array(3.0, S, 1), -1, len, time, theta, x_r, x_i,
                                          1e-10, 1e-10, 1e6)[1];
      x[2, 1] = pmx_integrate_ode_adams(decay, {3}, -1, {1.5}, theta[1], x_r[1], x_i[1])[1, 1];
      x[2, 2] = pmx_ode_rk45_ctrl(growth, [2]', 0, {1.5}, 1e-10, 1e-10, 10000, theta[1, 1])[1, 1];
      x[2, 3 : 5] = to_row_vector(pmx_ln_interpolate({-1, 0.5, 9}, {0, 2}, theta[1 : 2, 1]));
    }
  }
}
model {
  target += sum(weights .* x);
}
