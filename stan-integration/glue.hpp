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
#include "laplace.hpp"
#include "ode.hpp"
#include "term.hpp"

static_assert(
    OFFGRAD_STAN_FORMAT >= offgrad::oldest_format && OFFGRAD_STAN_FORMAT <= offgrad::newest_format,
    "a newer or unreleased offgrad wrote this header: run `offgrad stan` on the model again");

// Each of stanc's models derives from the first of these, and each of its evaluations starts by
// making the second. See lifetimes.hpp.
namespace stan::model {
template <typename Model> class offgrad_model_base : public model_base_crtp<Model> {
public:
  explicit offgrad_model_base(size_t parameters) : model_base_crtp<Model>(parameters) {}

private:
  std::shared_ptr<void> offgrad_setups_ = offgrad::Registry::get().open_model();
};
} // namespace stan::model

namespace stan::io {
template <typename Scalar> class offgrad_deserializer : public deserializer<Scalar> {
public:
  using deserializer<Scalar>::deserializer;

private:
  offgrad::Evaluation evaluation_;
};
} // namespace stan::io

#define model_base_crtp offgrad_model_base
#define deserializer offgrad_deserializer

#define OFFGRAD_QUOTE(text) #text
#define OFFGRAD_DEFINE_TEXT(symbol, directive)                                                     \
  asm(".pushsection .rodata\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol ":\n" directive    \
      "\n.byte 0\n.popsection\n")

#define OFFGRAD_KEEP_FILE(name, path)                                                              \
  OFFGRAD_DEFINE_TEXT(offgrad_file_of_##name, ".incbin \"" path "\"");                             \
  extern "C" OFFGRAD_HIDDEN const char offgrad_file_of_##name[]
#define OFFGRAD_NO_FILE(name) static const char offgrad_file_of_##name[] = ""

// The text of the file being compiled, which is stanc's C++ for the model. Only that tells what the
// model's functions are now, whatever its name and whichever files it includes.
#define OFFGRAD_EMBED(path)                                                                        \
  OFFGRAD_DEFINE_TEXT(offgrad_compiled_model, ".incbin " OFFGRAD_QUOTE(path));                     \
  OFFGRAD_DEFINE_TEXT(offgrad_compiled_path, ".ascii " OFFGRAD_QUOTE(path))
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
extern "C" OFFGRAD_HIDDEN const char offgrad_compiled_model[];

#endif
