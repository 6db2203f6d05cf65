// offgrad's built-in covariance kernels, with the parameterisation of Stan's gp_*_cov functions.
// A model may #include this file in its functions block, and build its own kernel from these.
// theta holds the magnitude, then one length scale or one for each dimension, then any other.
// Names that start with offgrad_ are this file's own, and may change.

void offgrad_check_kernel(vector theta, int length_scales) {
  if (!(theta[1] > 0)) reject("the kernel's magnitude must be positive, but is ", theta[1]);
  for (k in 2:(1 + length_scales)) {
    if (!(theta[k] > 0)) reject("the kernel's length scale must be positive, but is ", theta[k]);
  }
}

// offgrad unrolls a built-in over its elements, but keeps a long loop as a loop. With these two,
// the time to compile does not grow with the dimensions.
real offgrad_sum_of_squares(vector a, vector b) {
  if (size(a) <= 64 || size(b) != size(a)) return squared_distance(a, b);
  real total = 0;
  for (k in 1:size(a)) total += square(a[k] - b[k]);
  return total;
}

real offgrad_sum_of_products(vector a, vector b) {
  if (size(a) <= 64 || size(b) != size(a)) return dot_product(a, b);
  real total = 0;
  for (k in 1:size(a)) total += a[k] * b[k];
  return total;
}

// The points are subtracted before they are scaled, so that a large offset costs no precision.
real offgrad_scaled_square(vector a, vector b, vector theta, int length_scales) {
  offgrad_check_kernel(theta, length_scales);
  if (length_scales == 1) return offgrad_sum_of_squares(a, b) * inv_square(theta[2]);
  return dot_self((a - b) .* inv(theta[2:(1 + length_scales)]));
}

real offgrad_scaled_distance(vector a, vector b, vector theta, int length_scales) {
  if (length_scales > 1) return sqrt(offgrad_scaled_square(a, b, theta, length_scales));
  real d = size(a) == 1 && size(b) == 1 ? abs(a[1] - b[1]) : sqrt(offgrad_sum_of_squares(a, b));
  offgrad_check_kernel(theta, 1);
  return d * inv(theta[2]);
}

real exp_quad_kernel(vector a, vector b, vector theta) {
  return square(theta[1]) * exp(-0.5 * offgrad_scaled_square(a, b, theta, size(theta) - 1));
}

real exponential_kernel(vector a, vector b, vector theta) {
  return square(theta[1]) * exp(-offgrad_scaled_distance(a, b, theta, size(theta) - 1));
}

real matern32_kernel(vector a, vector b, vector theta) {
  real r = sqrt(3.0) * offgrad_scaled_distance(a, b, theta, size(theta) - 1);
  return square(theta[1]) * (1 + r) * exp(-r);
}

real matern52_kernel(vector a, vector b, vector theta) {
  real r = sqrt(5.0) * offgrad_scaled_distance(a, b, theta, size(theta) - 1);
  return square(theta[1]) * (1 + r + square(r) * inv(3.0)) * exp(-r);
}

real rational_quadratic_kernel(vector a, vector b, vector theta) {
  real shape = theta[size(theta)];
  real r2 = offgrad_scaled_square(a, b, theta, size(theta) - 2);
  if (!(shape > 0)) reject("the kernel's shape must be positive, but is ", shape);
  return square(theta[1]) * exp(-shape * log1p(r2 * inv(2 * shape)));
}

real periodic_kernel(vector a, vector b, vector theta) {
  real d = size(a) == 1 && size(b) == 1 ? a[1] - b[1] : sqrt(offgrad_sum_of_squares(a, b));
  offgrad_check_kernel(theta, 1);
  if (!(theta[3] > 0)) reject("the kernel's period must be positive, but is ", theta[3]);
  return square(theta[1]) * exp(-2 * inv_square(theta[2]) * square(sin(d * (pi() / theta[3]))));
}

// A damped harmonic oscillator that noise drives. Its amplitude decays over the length scale.
real oscillator_kernel(vector a, vector b, vector theta) {
  real r = offgrad_scaled_distance(a, b, theta, 1);
  real turn = 2 * pi() * theta[2] / theta[3];
  if (!(theta[3] > 0)) reject("the kernel's period must be positive, but is ", theta[3]);
  return square(theta[1]) * exp(-r) * (cos(turn * r) + sin(turn * r) * inv(turn));
}

real cosine_kernel(vector a, vector b, vector theta) {
  real d = size(a) == 1 && size(b) == 1 ? a[1] - b[1] : sqrt(offgrad_sum_of_squares(a, b));
  offgrad_check_kernel(theta, 0);
  if (!(theta[2] > 0)) reject("the kernel's period must be positive, but is ", theta[2]);
  return square(theta[1]) * cos(d * (2 * pi() / theta[2]));
}

real dot_prod_kernel(vector a, vector b, vector theta) {
  if (!(theta[1] >= 0)) reject("the kernel's sigma must not be negative, but is ", theta[1]);
  return square(theta[1]) + offgrad_sum_of_products(a, b);
}
