// The data that a generated header holds.
//
// Users keep their headers, so these aggregates only ever grow at their ends, and a role keeps its
// meaning. A header names the format that it was written in, and every released one stays valid:
// tests/stan/stored has a header of each.
#ifndef OFFGRAD_STAN_FORMAT_HPP
#define OFFGRAD_STAN_FORMAT_HPP

#include <atomic>
#include <cstdint>
#include <vector>

namespace offgrad {

constexpr int oldest_format = 4; // that of the first release
constexpr int newest_format = 7;

enum class Base { integer, real, vector, row_vector, matrix, none };

struct Type {
  Base base;
  int array_rank;
};

// A Stan function that the library runs.
struct Function {
  const char *name;          // null if there is none
  std::vector<bool> is_data; // for each argument after those that the primitive supplies
};

struct Fingerprint {
  const char *function;
  std::vector<std::uint64_t> accepted; // for each of stanc's levels; 0 means undefined
};

// A right-hand side, a kernel or a term, with all that it needs.
struct Binding {
  const char *library;        // the library that the header was written beside
  const char *compiled_model; // stanc's C++ for the model being compiled
  Function function;
  Function observation_model;
  const char *source; // null for a built-in kernel
  std::vector<Fingerprint> fingerprints;
  Function dose_model = {};
  Function initial_state = {};
  Function guard = {};
  Function event = {};
  bool has_stan_branch = false; // Stan takes over after a failure, so none ends the run
};

struct Argument {
  const char *name;
  Type type;
  const char *role;
  int leading; // how many of the first indices count members, records or points
};

using Signature = std::vector<Argument>;

// A call in stanc's C++, at any of its levels; see ofg_stan_call in fingerprint.h.
struct CallSite {
  std::uint64_t in_order;
  std::uint64_t in_any_order;
};

// A name that the model declares without a body.
struct Declaration {
  const char *name;
  const Binding *binding;
  std::vector<Signature> overloads;
  std::vector<CallSite> calls = {};
  const char *file = ""; // the text of that which declared it, when the model was compiled
  mutable std::atomic<bool> is_fresh = {}; // no header sets it, so it stays last
};

} // namespace offgrad

#endif
