/* The table of Stan's covariance functions. `kind` chooses the kernel, in
 * library/builtin_covariances.stan. */
#include "compiler/builtins/builtins.h"

// clang-format off
#define STATIONARY(name, kind, domain)                                                             \
  {name, "Rrr:m Vrr:m VrR:m", .formals = "x number, sigma " domain ", length_scale " domain,       \
   .formula = "covariance__(" #kind ", x, x, hyperparameters__(x, sigma, length_scale))"},         \
  {name, "RRrr:m VVrr:m VVrR:m",                                                                   \
   .formals = "x1 number, x2 number, sigma " domain ", length_scale " domain,                      \
   .formula = "covariance__(" #kind ", x1, x2, hyperparameters__(x1, sigma, length_scale))"}
// clang-format on

#define PERIODIC "sigma positive, length_scale positive, period positive"

const builtin covariance_builtins[] = {
    STATIONARY("gp_exp_quad_cov", 1, "positive"),
    STATIONARY("gp_exponential_cov", 2, "positive_finite"),
    STATIONARY("gp_matern32_cov", 3, "positive_finite"),
    STATIONARY("gp_matern52_cov", 4, "positive_finite"),
    {"gp_periodic_cov", "Rrrr:m Vrrr:m", .formals = "x number, " PERIODIC,
     .formula = "covariance__(5, x, x, [sigma, length_scale, period]')"},
    {"gp_periodic_cov", "RRrrr:m VVrrr:m", .formals = "x1 number, x2 number, " PERIODIC,
     .formula = "covariance__(5, x1, x2, [sigma, length_scale, period]')"},
    {"gp_dot_prod_cov", "Rr:m Vr:m", .formals = "x finite, sigma nonnegative_finite",
     .formula = "covariance__(6, x, x, [sigma]')"},
    {"gp_dot_prod_cov", "RRr:m VVr:m", .formals = "x1 finite, x2 finite, sigma nonnegative_finite",
     .formula = "covariance__(6, x1, x2, [sigma]')"},
    {0},
};
