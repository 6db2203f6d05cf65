// Students' ratings of lectures at ETH Zurich, from 1 to 5: an ordinal regression with crossed
// effects of the student, the lecturer and the department.
data {
  int<lower=1> N;
  int<lower=1> K;
  int<lower=1> students;
  int<lower=1> lecturers;
  int<lower=1> departments;
  array[N] int<lower=1, upper=students> student;
  array[N] int<lower=1, upper=lecturers> lecturer;
  array[N] int<lower=1, upper=departments> department;
  matrix[N, K] X;
  array[N] int<lower=1, upper=5> rating;
}
parameters {
  ordered[4] cuts;
  vector[K] beta;
  vector<lower=0>[3] spread;
  vector[students] by_student;
  vector[lecturers] by_lecturer;
  vector[departments] by_department;
}
model {
  cuts ~ normal(0, 3);
  beta ~ normal(0, 1);
  spread ~ lognormal(log(0.4), 0.5);
  by_student ~ std_normal();
  by_lecturer ~ normal(0, spread[2]); // centred, since each has many ratings
  by_department ~ std_normal();
  vector[N] liking = X * beta + spread[1] * by_student[student] + by_lecturer[lecturer]
                     + spread[3] * by_department[department];
  rating ~ ordered_logistic(liking, cuts);
}
