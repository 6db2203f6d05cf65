// Whether a header still fits the model that it was compiled into.
#ifndef OFFGRAD_STAN_FRESHNESS_HPP
#define OFFGRAD_STAN_FRESHNESS_HPP

#include <sys/stat.h>

#include <ctime>
#include <fstream>
#include <map>
#include <set>
#include <string_view>

#include "fingerprint.h"
#include "library.hpp"

namespace offgrad {

constexpr const char *how_to_renew =
    "run `offgrad stan` on the model again, with the stanc that compiles it, and rebuild";

#ifndef OFFGRAD_STAN_GLUE_HPP

// A program that declares none of offgrad's functions has no header, and is spared compiling this.
inline void check_fresh(const Declaration &) {}

#else

// The name of the file of stanc's C++; see glue.hpp.
extern "C" OFFGRAD_HIDDEN const char offgrad_compiled_path[];

// Those of all functions in a model's C++, by name.
inline std::map<std::string, uint64_t> fingerprints_of(const char *code) {
  struct Tally {
    std::map<std::string, uint64_t> sums;
    std::set<std::string_view> named; // by the current definition
  } tally;
  auto note_name = [](void *state, ofg_stan_token name) {
    static_cast<Tally *>(state)->named.emplace(name.start, name.length);
  };
  auto finish = [](void *state, uint64_t hash) {
    Tally &all = *static_cast<Tally *>(state);
    for (std::string_view name : all.named) all.sums[std::string(name)] += hash;
    all.named.clear();
  };
  ofg_stan_hash_definitions(code, &tally, note_name, finish);
  return std::move(tally.sums);
}

inline void check_functions(const Declaration &caller) {
  const Binding &binding = *caller.binding;
  auto compiled = fingerprints_of(binding.compiled_model);
  for (const Fingerprint &stored : binding.fingerprints)
    if (!std::count(stored.accepted.begin(), stored.accepted.end(), compiled[stored.function]))
      fatal(caller, "the header is stale: the function ", stored.function,
            " has changed since it was written; ", how_to_renew);
  const std::string stem = binding.function.name;
  if (caller.name == stem + "_ode_setup" && !binding.guard.name && compiled[stem + "_guard"] &&
      compiled[stem + "_event"])
    fatal(caller, "the header is stale: it lacks the events of ", stem, "_guard and ", stem,
          "_event; ", how_to_renew);
}

// stanc's C++ has no declaration of ours, so two arguments that have been swapped show only as a
// call that has given way to one with the same arguments in another order.
inline void check_calls(const Declaration &caller) {
  std::set<uint64_t> in_order;
  std::vector<ofg_stan_call> now;
  ofg_stan_call found = {};
  for (const char *at = caller.binding->compiled_model;
       (at = ofg_stan_next_call(at, caller.name, &found));)
    now.push_back(found), in_order.insert(found.in_order);
  for (const CallSite &stored : caller.calls)
    for (const ofg_stan_call &call : now) {
      auto is_known = [&](const CallSite &each) { return each.in_order == call.in_order; };
      if (call.in_any_order == stored.in_any_order && !in_order.count(stored.in_order) &&
          std::none_of(caller.calls.begin(), caller.calls.end(), is_known))
        fatal(caller, "the header is stale: a call has its arguments in another order; ",
              how_to_renew);
    }
}

// The Stan program, if it lies where it was compiled and has not been edited since; or nothing.
inline std::string compiled_source() {
  std::string path = offgrad_compiled_path;
  path = path.substr(0, path.rfind('.')) + ".stan";
  std::tm compiled = {};
  strptime(__DATE__ " " __TIME__, "%b %e %Y %T", &compiled);
  compiled.tm_isdst = -1;
  struct stat source;
  if (stat(path.c_str(), &source) || source.st_mtime > std::mktime(&compiled)) return "";
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

// The names of a declaration's arguments, from its opening parenthesis on; none for a call.
inline std::vector<std::string> declared_names(ofg_stan_token token) {
  static const std::set<std::string_view> types = {"data",   "int",    "real",      "array",
                                                   "vector", "matrix", "row_vector"};
  std::vector<std::string> names;
  ofg_stan_token last = ofg_stan_next(token);
  if (*token.start != '(' || !types.count({last.start, last.length})) return names;
  for (int depth = 0; (token = ofg_stan_next(last)).length > 0; last = token) {
    depth += (*token.start == '[') - (*token.start == ']');
    if (depth == 0 && std::strchr(",)", *token.start)) names.emplace_back(last.start, last.length);
    if (*token.start == ')') break;
  }
  return names;
}

// Options are told by their names alone, which only the Stan program has.
inline void check_names(const Declaration &caller, const std::string &source) {
  for (ofg_stan_token token = {source.c_str(), 0}; (token = ofg_stan_next(token)).length > 0;) {
    if (!ofg_stan_spells(token, caller.name)) continue;
    const std::vector<std::string> names = declared_names(ofg_stan_next(token));
    auto has_them = [&](const Signature &signature) {
      return std::equal(names.begin(), names.end(), signature.begin(), signature.end(),
                        [](const std::string &a, const Argument &b) { return a == b.name; });
    };
    if (!names.empty() && std::none_of(caller.overloads.begin(), caller.overloads.end(), has_them))
      fatal(caller, "the header is stale: this declaration has changed; ", how_to_renew);
  }
}

inline void check_fresh(const Declaration &caller) {
  if (caller.is_fresh || !*caller.binding->compiled_model) return;
  check_functions(caller);
  check_calls(caller);
  check_names(caller, caller.file);
  check_names(caller, compiled_source()); // for a header that serves a copy of its model
  caller.is_fresh = true;
}

#endif

} // namespace offgrad

#endif
