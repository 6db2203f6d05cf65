// The study of the workloads ode-oral and ode-steady-oral, by the closed forms that an expert writes.
// Its data is the number of subjects and whether they are at steady state.
functions {
  real weyl(int i, int prime) {
    return fmod(i * sqrt(prime), 1);
  }
}
data {
  int subjects;
  int is_steady;
}
transformed data {
  real interval = 12;
  real span = is_steady ? interval : 168 * interval;
  array[subjects, 12] real time;
  array[subjects, 12] real log_seen;
  for (s in 1 : subjects)
    for (k in 1 : 12) {
      time[s, k] = span / 12 * (k - 1 + weyl(12 * (s - 1) + k, 3));
      log_seen[s, k] = log(1 + 2 * weyl(12 * (s - 1) + k, 5));
    }
}
parameters {
  array[subjects] vector[5] change;
}
model {
  for (s in 1 : subjects) {
    vector[5] p = [1.2, 0.15, 0.3, 0.1, 35]' .* (1 + change[s]);
    real total = p[2] + p[3] + p[4];
    real root = sqrt(square(total) - 4 * p[2] * p[4]);
    // The concentration is a sum of three modes. A dose adds `weight` to them.
    vector[3] rate = [p[1], (total + root) / 2, (total - root) / 2]';
    vector[3] weight;
    weight[2] = 100 * p[1] / p[5] * (rate[2] - p[4]) / ((p[1] - rate[2]) * root);
    weight[3] = 100 * p[1] / p[5] * (p[4] - rate[3]) / ((p[1] - rate[3]) * root);
    weight[1] = -weight[2] - weight[3];
    vector[3] modes = is_steady ? weight ./ (1 - exp(-interval * rate)) : weight;
    real now = 0;
    real next_dose = is_steady ? positive_infinity() : interval;
    for (k in 1 : 12) {
      while (next_dose < time[s, k]) {
        modes = modes .* exp((now - next_dose) * rate) + weight;
        now = next_dose;
        next_dose += interval;
      }
      modes .*= exp((now - time[s, k]) * rate);
      now = time[s, k];
      target += -0.5 * square(log(sum(modes)) - log_seen[s, k]);
    }
  }
}
