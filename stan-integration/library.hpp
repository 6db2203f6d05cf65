// Loads liboffgrad at run time, owns the process's context, and turns failures into exceptions.
#ifndef OFFGRAD_STAN_LIBRARY_HPP
#define OFFGRAD_STAN_LIBRARY_HPP

#include <dlfcn.h>

#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <string>

#include "../glm.h"
#include "../gp.h"
#include "../laplace.h"
#include "../ode.h"
#include "../term.h"
#include "format.hpp"
#include "lifetimes.hpp"
#include "ranks.hpp"

// Toolchains for old C libraries, such as conda's, would otherwise need -ldl.
#pragma weak dlopen
#pragma weak dlsym
#pragma weak dlerror

namespace offgrad {

template <typename... Parts> std::string message(const Declaration &caller, const Parts &...parts) {
  std::ostringstream out;
  ((out << "offgrad: " << caller.name << ": ") << ... << parts);
  return out.str();
}

// Stan rejects a proposal on std::domain_error, and ends the run on any other exception.
template <typename... Parts>
[[noreturn]] void fatal(const Declaration &caller, const Parts &...parts) {
  std::string text = message(caller, parts...);
  if (!caller.binding || !caller.binding->has_stan_branch) ranks::end_run(text);
  throw std::runtime_error(text);
}

#define OFFGRAD_ENTRY_POINTS(X)                                                                    \
  X(last_error)                                                                                    \
  X(context_create)                                                                                \
  X(context_set)                                                                                   \
  X(data_put)                                                                                      \
  X(data_uid)                                                                                      \
  X(data_release)                                                                                  \
  X(plan_backend)                                                                                  \
  X(plan_destroy)                                                                                  \
  X(glm_create)                                                                                    \
  X(glm_log_likelihood)                                                                            \
  X(glm_multiply)                                                                                  \
  X(glm_multiply_transposed)                                                                       \
  X(gp_create)                                                                                     \
  X(gp_create_matrix)                                                                              \
  X(gp_latent)                                                                                     \
  X(gp_latent_pullback)                                                                            \
  X(gp_cholesky)                                                                                   \
  X(gp_cholesky_pullback)                                                                          \
  X(gp_predict)                                                                                    \
  X(gp_leave_one_out)                                                                              \
  X(gp_marginal)                                                                                   \
  X(laplace_create)                                                                                \
  X(laplace_marginal)                                                                              \
  X(laplace_predict)                                                                               \
  X(ode_create)                                                                                    \
  X(ode_solve)                                                                                     \
  X(ode_pullback)                                                                                  \
  X(ode_log_likelihood)                                                                            \
  X(term_create)                                                                                   \
  X(term_solver_count)                                                                             \
  X(term_result_dims)                                                                              \
  X(term_log_density)                                                                              \
  X(term_evaluate)                                                                                 \
  X(term_pullback)

class Library {
public:
#define OFFGRAD_MEMBER(name) decltype(&ofg_##name) name = nullptr;
  OFFGRAD_ENTRY_POINTS(OFFGRAD_MEMBER)
#undef OFFGRAD_MEMBER

  // It lasts until the process ends: Stan's threads may outlive any destructor of ours.
  ofg_context *context = nullptr;

  OFFGRAD_HIDDEN static const Library &get(const Declaration &caller) {
    static const Library library(caller);
    return library;
  }

  void check(const Declaration &caller, ofg_status status) const {
    if (ofg_is_reject(status)) throw std::domain_error(message(caller, last_error()));
    if (status != OFG_OK) fatal(caller, last_error());
  }

private:
  explicit Library(const Declaration &caller) {
    void *handle = open(caller);
#define OFFGRAD_RESOLVE(name)                                                                      \
  name = reinterpret_cast<decltype(name)>(dlsym(handle, "ofg_" #name));                            \
  if (!name) fatal(caller, "the library has no ofg_" #name "; it is older than this model");
    OFFGRAD_ENTRY_POINTS(OFFGRAD_RESOLVE)
#undef OFFGRAD_RESOLVE
    check(caller, context_create(&context));
    ranks::share_node([&](const char *key, const char *value) {
      check(caller, context_set(context, key, value));
    });
  }

  static void *open(const Declaration &caller) {
    if (!dlopen) fatal(caller, "this program cannot load libraries; link it with -ldl");
    const char *chosen = std::getenv("OFFGRAD_LIBRARY");
    std::vector<const char *> paths = {caller.binding->library, "liboffgrad.so.0"};
    if (chosen && *chosen) paths = {chosen};
    std::string reasons;
    for (const char *path : paths) {
      if (void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL)) return handle;
      reasons += std::string(dlerror()) + "; ";
    }
    fatal(caller, "cannot load the offgrad library: ", reasons,
          "set OFFGRAD_LIBRARY to the path of liboffgrad.so.0");
  }
};

#undef OFFGRAD_ENTRY_POINTS

} // namespace offgrad

#endif
