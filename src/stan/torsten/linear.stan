// The linear models. Each has `rates`, which it makes from a row of theta; a `flow`, exp(K t); and
// what a constant inflow has `infused` after t. Sums have no negative terms, so amounts stay
// positive and keep their relative accuracy.

int offgrad_pmx_is_linear_LINEAR() {
  return 1;
}

matrix offgrad_pmx_solve_LINEAR(int n, array[] real time, array[] real amt, array[] real rate,
                                array[] real ii, array[] int evid, array[] int cmt, array[] int addl,
                                array[] int ss, array[,] real theta, array[,] real biovar,
                                array[,] real tlag, data array[,] real x_r, array[,] int x_i,
                                data array[] real controls) {
  array[size(theta), n * n] real rates;
  for (i in 1 : size(theta)) rates[i] = offgrad_pmx_rates_FORM(n, theta[i]);
  return offgrad_pmx_walk_FORM(n, time, amt, rate, ii, evid, cmt, addl, ss, rates, biovar, tlag, x_r,
                               x_i, controls);
}

vector offgrad_pmx_advance_LINEAR(vector y, real from, real to, int is_infusing, vector inflow,
                                  array[] real rates, data array[] real x_r, array[] int x_i,
                                  data array[] real controls) {
  vector[rows(y)] moved = offgrad_pmx_flow_FORM(rows(y), rates, to - from) * y;
  if (is_infusing) moved += offgrad_pmx_infused_FORM(rates, to - from, inflow);
  return moved;
}

// What is left of `count` doses, `since` the end of the last. A `dose` is an amount or an inflow.
vector offgrad_pmx_repeats_LINEAR(vector dose, int is_infusion, real duration, real ii, real count,
                                  real since, array[] real rates) {
  int n = rows(dose);
  // Each round doubles the run of doses that `run` stands for, and the time that `across` spans.
  vector[n] run = dose;
  if (is_infusion) run = offgrad_pmx_infused_FORM(rates, duration, dose);
  vector[n] total = run;
  real left = count - 1;
  if (left > 0) {
    matrix[n, n] across = offgrad_pmx_flow_FORM(n, rates, ii);
    while (left > 0) {
      real rest = floor(left / 2);
      if (left > 2 * rest) total = across * total + run;
      run += across * run;
      across = across * across;
      left = rest;
    }
  }
  return offgrad_pmx_flow_FORM(n, rates, since) * total;
}

// The state just before a dose of an endless regimen.
vector offgrad_pmx_steady_LINEAR(real t, real ii, vector amount, vector inflow, real duration,
                                 array[] real rates, data array[] real x_r, array[] int x_i,
                                 data array[] real controls) {
  int n = rows(amount);
  vector[n] settles = offgrad_pmx_settles_FORM(n, rates);
  vector[n] y = settles .* offgrad_pmx_period_FORM(zeros_vector(n), 0, ii, amount, inflow, duration,
                                                   rates, x_r, x_i, controls);
  matrix[n, n] across = diag_pre_multiply(settles, offgrad_pmx_flow_FORM(n, rates, ii));
  for (doubling in 1 : 44) {
    vector[n] earlier = across * y;
    y += earlier;
    if (max(abs(earlier) - 1e-15 * abs(y)) <= 0 && !is_inf(sum(y))) break;
    if (doubling == 44) reject("the system has no steady state for the dose at time ", t);
    across = across * across;
  }
  return y;
}

vector offgrad_pmx_settles_LINEAR(int n, array[] real rates) {
  return ones_vector(n);
}

// Divided differences of exp(-x), without their signs. They have a limit where nodes meet, so equal
// and zero rates need no case of their own.

// That at 0 and two or three gaps from it, of less than 0.03, by Taylor's series.
real offgrad_pmx_series(array[] real gaps) {
  int n = size(gaps);
  array[n] real products = ones_array(n);
  real weight = n == 2 ? 0.5 : 1.0 / 6;
  real total = weight;
  for (degree in 1 : 6) {
    products[1] *= gaps[1];
    for (k in 2 : n) products[k] = products[k] * gaps[k] + products[k - 1];
    weight /= -(degree + n);
    total += weight * products[n];
  }
  return total;
}

real offgrad_pmx_divided(real a, real b) {
  real gap = b > a ? b - a : a - b;
  return (b > a ? exp(-a) : exp(-b))
         * (gap < 1e-3 ? 1 - gap * (0.5 - gap * (1.0 / 6 - gap * (1.0 / 24 - gap / 120)))
                       : -expm1(-gap) / gap);
}

// Here and below, slow <= fast. The nodes that are furthest apart give the divisor.
real offgrad_pmx_divided(real a, real slow, real fast) {
  real spread = (a > fast ? a : fast) - (a < slow ? a : slow);
  real with_slow = offgrad_pmx_divided(a, slow);
  real with_fast = offgrad_pmx_divided(a, fast);
  real without = offgrad_pmx_divided(slow, fast);
  return spread < 0.03 ? exp(-a) * offgrad_pmx_series({slow - a, fast - a})
                       : ((a > fast ? without : with_slow) - (a < slow ? without : with_fast)) / spread;
}

// That with one more node, at 0.
real offgrad_pmx_integrated(real a, real slow, real fast) {
  real most = a > fast ? a : fast;
  real early = a > fast ? offgrad_pmx_divided(slow, 0, fast) : offgrad_pmx_divided(a, 0, slow);
  real late = offgrad_pmx_divided(a, slow, fast);
  return most < 0.03 ? offgrad_pmx_series({a, slow, fast}) : (early - late) / most;
}

void offgrad_pmx_check_theta(array[] real theta, array[] int are_positive) {
  if (size(theta) < size(are_positive))
    fatal_error("theta has ", size(theta), " elements, but the model needs ", size(are_positive));
  for (k in 1 : size(are_positive)) {
    if (!(theta[k] >= 0) || is_inf(theta[k]))
      reject("theta[", k, "] is ", theta[k], ", but must be finite and not negative");
    if (are_positive[k] && theta[k] == 0) reject("theta[", k, "] is 0, but must be positive");
  }
}

// One compartment: theta is CL, V and ka.

matrix offgrad_pmx_system_ONE(array[] real theta) {
  return [[-theta[3], 0], [theta[3], -theta[1] / theta[2]]];
}

array[] real offgrad_pmx_rates_ONE(int n, array[] real theta) {
  offgrad_pmx_check_theta(theta, {0, 1, 0});
  return {theta[3], theta[1] / theta[2], 0, 0};
}

matrix offgrad_pmx_flow_ONE(int n, array[] real rates, real t) {
  real a = rates[1] * t;
  real b = rates[2] * t;
  return [[exp(-a), 0], [a * offgrad_pmx_divided(a, b), exp(-b)]];
}

vector offgrad_pmx_infused_ONE(array[] real rates, real t, vector inflow) {
  real a = rates[1] * t;
  real b = rates[2] * t;
  return t * [offgrad_pmx_divided(0, a) * inflow[1],
              a * offgrad_pmx_divided(a, 0, b) * inflow[1] + offgrad_pmx_divided(0, b) * inflow[2]]';
}

// Two compartments: theta is CL, Q, V2, V3 and ka. Their block B of K has the eigenvalues -slow and
// -fast, and g(B) = g(-fast) I + g[-fast, -slow] N, where N = B + fast I has no negative element.

matrix offgrad_pmx_system_TWO(array[] real theta) {
  return [[-theta[5], 0, 0], [theta[5], -(theta[1] + theta[2]) / theta[3], theta[2] / theta[4]],
          [0, theta[2] / theta[3], -theta[2] / theta[4]]];
}

// ka, slow, fast and N.
array[] real offgrad_pmx_rates_TWO(int n, array[] real theta) {
  offgrad_pmx_check_theta(theta, {1, 0, 1, 1, 0});
  real k10 = theta[1] / theta[3];
  real k12 = theta[2] / theta[3];
  real k21 = theta[2] / theta[4];
  real gap = k10 + k12 - k21;
  real root = sqrt(square(gap) + 4 * k12 * k21);
  real fast = (k10 + k12 + k21 + root) / 2;
  real larger = (root + (gap > 0 ? gap : -gap)) / 2;
  real smaller = k12 * k21 / larger;
  return {theta[5], k10 * k21 / fast, fast, gap > 0 ? smaller : larger, k12, k21,
          gap > 0 ? larger : smaller, 0, 0};
}

matrix offgrad_pmx_flow_TWO(int n, array[] real rates, real t) {
  real a = rates[1] * t;
  real slow = rates[2] * t;
  real fast = rates[3] * t;
  real mixed = t * offgrad_pmx_divided(slow, fast);
  real absorbed = a * t * offgrad_pmx_divided(a, slow, fast);
  return [[exp(-a), 0, 0],
          [a * offgrad_pmx_divided(a, fast) + absorbed * rates[4], exp(-fast) + mixed * rates[4],
           mixed * rates[6]],
          [absorbed * rates[5], mixed * rates[5], exp(-fast) + mixed * rates[7]]];
}

vector offgrad_pmx_infused_TWO(array[] real rates, real t, vector inflow) {
  real a = rates[1] * t;
  real slow = rates[2] * t;
  real fast = rates[3] * t;
  real direct = offgrad_pmx_divided(0, fast);
  real mixed = t * offgrad_pmx_divided(slow, 0, fast);
  real central = mixed * inflow[2] + a * t * offgrad_pmx_integrated(a, slow, fast) * inflow[1];
  real peripheral = mixed * inflow[3];
  return t * [offgrad_pmx_divided(0, a) * inflow[1],
              a * offgrad_pmx_divided(a, 0, fast) * inflow[1] + direct * inflow[2]
              + rates[4] * central + rates[6] * peripheral,
              direct * inflow[3] + rates[5] * central + rates[7] * peripheral]';
}

// Any matrix: the rates are its elements.

array[] real offgrad_pmx_rates_MATRIX(int n, array[] real theta) {
  if (size(theta) != n * n) fatal_error("the system's matrix must be square");
  return theta;
}

// The last element of theta is the rate at which an effect compartment follows the central one.
array[] real offgrad_pmx_rates_EFFECT(int n, array[] real theta) {
  int count = n == 3 ? 4 : 6;
  offgrad_pmx_check_theta(theta, n == 3 ? {0, 1, 0, 0} : {0, 0, 1, 1, 0, 0});
  matrix[n, n] K = rep_matrix(0, n, n);
  K[ : n - 1,  : n - 1] = offgrad_pmx_system_KINETICS(theta);
  K[n, 2] = theta[count];
  K[n, n] = -theta[count];
  return to_array_1d(K);
}

matrix offgrad_pmx_flow_MATRIX(int n, array[] real rates, real t) {
  return offgrad_matrix_exp(t * to_matrix(rates, n, n));
}

// The inflow comes from one more state, which stays constant. It is scaled, to cost no squarings.
vector offgrad_pmx_infused_MATRIX(array[] real rates, real t, vector inflow) {
  int n = rows(inflow);
  real scale = 1 + t * sum(abs(inflow));
  matrix[n + 1, n + 1] K = rep_matrix(0, n + 1, n + 1);
  K[ : n,  : n] = to_matrix(rates, n, n);
  K[ : n, n + 1] = inflow / scale;
  return scale * offgrad_matrix_exp(t * K)[ : n, n + 1];
}

// A state that feeds nothing, such as an AUC, has no steady state, and starts from 0.
vector offgrad_pmx_settles_MATRIX(int n, array[] real rates) {
  vector[n] settles;
  for (k in 1 : n) settles[k] = norm1(segment(rates, (k - 1) * n + 1, n)) > 0;
  return settles;
}
