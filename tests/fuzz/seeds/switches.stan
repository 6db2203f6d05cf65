#include offgrad_tables.stan
vector f(real t, vector y, data vector u, int k, array[] int n, vector p) {
  real rate = t < p[1] ? 1 : floor(t / 2) + fmod(t, p[2]) + abs(t - 3);
  for (i in 1:n[1])
    if (t > u[i] && y[1] > 0) rate += p[i];
  return rate * offgrad_hold(t, 0, 1, u) - y * k;
}
