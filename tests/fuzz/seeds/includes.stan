#include loops.stan
real k(real a, real b, real s) { return g([a, b, s]', {1, 2}); }
