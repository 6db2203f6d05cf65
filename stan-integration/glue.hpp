// The one file that a generated header includes.
#ifndef OFFGRAD_STAN_GLUE_HPP
#define OFFGRAD_STAN_GLUE_HPP

// First, so that CmdStan's precompiled header can serve.
#include <stan/model/model_header.hpp>

#include "glm.hpp"
#include "glm_products.hpp"
#include "gp.hpp"
#include "gp_factor.hpp"
#include "gp_predict.hpp"
#include "ode.hpp"

static_assert(OFFGRAD_STAN_FORMAT <= offgrad::newest_format,
              "a newer offgrad wrote this header: run `offgrad stan` on the model again");

// The text of the file being compiled, which is stanc's C++ for the model. Only that tells what the
// model's functions are now, whatever its name and whichever files it includes.
#define OFFGRAD_QUOTE(text) #text
#define OFFGRAD_EMBED(path) ".incbin " OFFGRAD_QUOTE(path) "\n"
asm(".pushsection .rodata\n"
    ".globl offgrad_compiled_model\n"
    ".hidden offgrad_compiled_model\n"
    "offgrad_compiled_model:\n" OFFGRAD_EMBED(__BASE_FILE__) ".byte 0\n.popsection\n");
#undef OFFGRAD_EMBED
#undef OFFGRAD_QUOTE
extern "C" __attribute__((visibility("hidden"))) const char offgrad_compiled_model[];

#endif
