// The region of a program that `offgrad build` has outlined, and the choice between it and Stan.
#ifndef OFFGRAD_STAN_REGION_HPP
#define OFFGRAD_STAN_REGION_HPP

#include "outlined.hpp"

namespace offgrad {

class Region {
public:
  explicit Region(const TermSource &source) : term_("the model", source) {}

  // `whole` is the program as stanc wrote it. `rest` calls add_to, and may fail in any way: Stan
  // then decides, with its own message.
  template <bool Propto, typename Scalar, typename Whole, typename Rest>
  Scalar log_prob(std::ostream *stream, const Whole &whole, const Rest &rest) {
    // With doubles, Propto drops every density.
    if constexpr (any_var<Scalar> || (std::is_same_v<Scalar, double> && !Propto)) {
      std::atomic<bool> &is_trusted = is_trusted_[Propto][any_var<Scalar>];
      try {
        if (!term_.is_stans() && !is_trusted && agree(whole, rest)) is_trusted = true;
        if (!term_.is_stans() && is_trusted) {
          std::ostringstream printed;
          if (stream) printed.copyfmt(*stream);
          const Scalar result = rest(&printed);
          if (stream) *stream << printed.str();
          return result;
        }
      } catch (const std::exception &) {
      }
    }
    return whole(stream);
  }

  // The arguments are the data, the parameters, and stanc's lp__, lp_accum__ and pstream__.
  template <bool Propto, size_t DataCount, typename... Arguments>
  void add_to(std::tuple<Arguments &...> arguments) {
    constexpr size_t count = sizeof...(Arguments) - 3;
    const Call call = term_.read_parameters<DataCount, count>(arguments);
    ofg_term_spec spec = {};
    spec.drops_constants = Propto;
    const OutlinedTerm::Plan &plan = term_.find_plan<DataCount>(arguments, call, spec);
    constexpr bool is_var = any_var<std::tuple_element_t<count, std::tuple<Arguments...>>>;
    std::get<count + 1>(arguments).add(call.scalar<is_var>([&](double *gradient) {
      double value = 0;
      term_.run(term_.library().term_log_density, plan, call, gradient, &value);
      return value;
    }));
  }

private:
  OutlinedTerm term_;
  std::atomic<bool> is_trusted_[2][2] = {};

  template <typename Evaluate> static double value_aside(const Evaluate &evaluate) {
    const stan::math::nested_rev_autodiff aside;
    std::ostringstream unread;
    return stan::math::value_of(evaluate(&unread));
  }

  template <typename Whole, typename Rest> bool agree(const Whole &whole, const Rest &rest) {
    const double ours = value_aside(rest);
    if (term_.has_solver()) return true;
    const double stans = value_aside(whole);
    if (!std::isfinite(ours) || !std::isfinite(stans)) return false;
    if (is_near(ours, stans)) return true;
    term_.leave_to_stan(describe_difference("log density", ours, stans));
  }
};

} // namespace offgrad

// Members of stanc's class. The arguments after the first make a TermSource.
#define OFFGRAD_REGION(data_count, ...)                                                            \
  std::shared_ptr<offgrad::Region> offgrad_region__ =                                              \
      std::make_shared<offgrad::Region>(offgrad::TermSource{__VA_ARGS__});                         \
                                                                                                   \
  template <bool Propto__, typename... Arguments>                                                  \
  void offgrad_region_lp(Arguments &&...arguments) const {                                         \
    offgrad_region__->add_to<Propto__, data_count>(std::tie(arguments...));                        \
  }                                                                                                \
                                                                                                   \
  template <bool Propto__, bool Jacobian__, typename Reals, typename Integers>                     \
  stan::scalar_type_t<Reals> offgrad_log_prob(Reals &reals__, Integers &integers__,                \
                                              std::ostream *stream__) const {                      \
    return offgrad_region__->log_prob<Propto__, stan::scalar_type_t<Reals>>(                       \
        stream__,                                                                                  \
        [&](std::ostream *to__) {                                                                  \
          return log_prob_impl<Propto__, Jacobian__>(reals__, integers__, to__);                   \
        },                                                                                         \
        [&](auto *to__) {                                                                          \
          return this->offgrad_rest<Propto__, Jacobian__>(reals__, integers__, to__);              \
        });                                                                                        \
  }

#endif
