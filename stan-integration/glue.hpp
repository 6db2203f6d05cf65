// The one file that a generated header includes.
#ifndef OFFGRAD_STAN_GLUE_HPP
#define OFFGRAD_STAN_GLUE_HPP

#if __cplusplus < 201703L
#error "offgrad needs C++17, and so CmdStan 2.36 or later"
#endif

#include <stan/model/model_header.hpp>

#include "glm.hpp"
#include "glm_products.hpp"
#include "gp.hpp"
#include "gp_factor.hpp"
#include "gp_predict.hpp"
#include "ode.hpp"

static_assert(
    OFFGRAD_STAN_FORMAT >= offgrad::oldest_format && OFFGRAD_STAN_FORMAT <= offgrad::newest_format,
    "a newer or unreleased offgrad wrote this header: run `offgrad stan` on the model again");

// The text of the file being compiled, which is stanc's C++ for the model. Only that tells what the
// model's functions are now, whatever its name and whichever files it includes.
#define OFFGRAD_QUOTE(text) #text
#define OFFGRAD_EMBED(path)                                                                        \
  asm(".pushsection .rodata\n"                                                                     \
      ".globl offgrad_compiled_model\n"                                                            \
      ".hidden offgrad_compiled_model\n"                                                           \
      "offgrad_compiled_model:\n"                                                                  \
      ".incbin " OFFGRAD_QUOTE(path) "\n.byte 0\n.popsection\n")
#ifdef __clang__
// Under -include, Clang's __BASE_FILE__ is "<built-in>". So the file names itself, where it defines
// this function, as every model does.
#define get_stan_profile_data()                                                                    \
  get_stan_profile_data();                                                                         \
  OFFGRAD_EMBED(__FILE__);                                                                         \
  stan::math::profile_map &get_stan_profile_data()
#else
OFFGRAD_EMBED(__BASE_FILE__);
#endif
extern "C" __attribute__((visibility("hidden"))) const char offgrad_compiled_model[];

#endif
