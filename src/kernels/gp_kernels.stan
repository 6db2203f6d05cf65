// offgrad's built-in covariance kernels, with the parameterisation of Stan's gp_*_cov functions.
// A model may #include this file in its functions block, and build its own kernel from these.
// theta holds the magnitude, then one length scale or one for each dimension, then any other.

void kernel_check(vector theta, int length_scales) {
  if (!(theta[1] > 0)) reject("the kernel's magnitude must be positive, but is ", theta[1]);
  for (k in 2:(1 + length_scales)) {
    if (!(theta[k] > 0)) reject("the kernel's length scale must be positive, but is ", theta[k]);
  }
}

// The points are subtracted before they are scaled, so that a large offset costs no precision.
real kernel_squared_distance(vector a, vector b, vector theta, int length_scales) {
  kernel_check(theta, length_scales);
  if (length_scales == 1) return squared_distance(a, b) * inv_square(theta[2]);
  return dot_self((a - b) .* inv(theta[2:(1 + length_scales)]));
}

real kernel_distance(vector a, vector b, vector theta, int length_scales) {
  if (length_scales > 1) return sqrt(kernel_squared_distance(a, b, theta, length_scales));
  kernel_check(theta, 1);
  return (size(a) == 1 && size(b) == 1 ? abs(a[1] - b[1]) : distance(a, b)) * inv(theta[2]);
}

real exp_quad_kernel(vector a, vector b, vector theta) {
  return square(theta[1]) * exp(-0.5 * kernel_squared_distance(a, b, theta, size(theta) - 1));
}

real exponential_kernel(vector a, vector b, vector theta) {
  return square(theta[1]) * exp(-kernel_distance(a, b, theta, size(theta) - 1));
}

real matern32_kernel(vector a, vector b, vector theta) {
  real r = sqrt(3.0) * kernel_distance(a, b, theta, size(theta) - 1);
  return square(theta[1]) * (1 + r) * exp(-r);
}

real matern52_kernel(vector a, vector b, vector theta) {
  real r = sqrt(5.0) * kernel_distance(a, b, theta, size(theta) - 1);
  return square(theta[1]) * (1 + r + square(r) * inv(3.0)) * exp(-r);
}

real rational_quadratic_kernel(vector a, vector b, vector theta) {
  real shape = theta[size(theta)];
  real r2 = kernel_squared_distance(a, b, theta, size(theta) - 2);
  if (!(shape > 0)) reject("the kernel's shape must be positive, but is ", shape);
  return square(theta[1]) * exp(-shape * log1p(r2 * inv(2 * shape)));
}

real periodic_kernel(vector a, vector b, vector theta) {
  real d = size(a) == 1 && size(b) == 1 ? a[1] - b[1] : distance(a, b);
  kernel_check(theta, 1);
  if (!(theta[3] > 0)) reject("the kernel's period must be positive, but is ", theta[3]);
  return square(theta[1]) * exp(-2 * inv_square(theta[2]) * square(sin(d * (pi() / theta[3]))));
}

real dot_prod_kernel(vector a, vector b, vector theta) {
  if (!(theta[1] >= 0)) reject("the kernel's sigma must not be negative, but is ", theta[1]);
  return square(theta[1]) + dot_product(a, b);
}
