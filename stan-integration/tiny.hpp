// Spares the smallest models the few milliseconds of loading the library and asking its cost rule.
#ifndef OFFGRAD_STAN_TINY_HPP
#define OFFGRAD_STAN_TINY_HPP

#include "call.hpp"

namespace offgrad {

// The largest whole number in Stan source, outside its #line marks.
inline double largest_literal(const char *source) {
  double largest = 0;
  for (const char *at = source; *at;) {
    const size_t length =
        std::strspn(at, "0123456789_.abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (length > 0 && length == std::strspn(at, "0123456789"))
      largest = std::max(largest, std::atof(at));
    at += *at == '#' ? std::strcspn(at, "\n") : std::max<size_t>(length, 1);
  }
  return largest;
}

// Whether a term has few numbers, no integer that could make a loop long, and no ODE or GP.
inline bool is_tiny(const char *source, const Call &data, const Call &parameters) {
  constexpr double least_size = 200;
  double elements = 0;
  double longest = largest_literal(source);
  for (const Call *call : {&data, &parameters}) {
    for (const Value &value : call->values) {
      elements += value.numbers.size();
      if (elements >= least_size) return false;
      if (value.argument->type.base != Base::integer) continue;
      for (double number : value.numbers) longest = std::max(longest, std::abs(number));
    }
  }
  for (const char *solver : {"ode_", "cholesky", "multi_normal"})
    if (std::strstr(source, solver)) return false;
  return longest < least_size;
}

} // namespace offgrad

#endif
