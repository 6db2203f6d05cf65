// The region of a program that `offgrad build` has outlined, and the choice between it and Stan.
#ifndef OFFGRAD_STAN_REGION_HPP
#define OFFGRAD_STAN_REGION_HPP

#include "outlined.hpp"

namespace offgrad {

class Region {
public:
  explicit Region(const TermSource &source) : term_("the model", source) {}

  template <typename Scalar> using Density = std::function<Scalar(std::ostream *)>;

  // `whole` is the program as stanc wrote it. `rest` calls add_to, and may fail in any way: Stan
  // then decides, with its own message.
  template <typename Scalar>
  Scalar log_prob(bool propto, std::ostream *stream, const Density<Scalar> &whole,
                  const Density<Scalar> &rest) {
    std::atomic<bool> &is_trusted = is_trusted_[propto][any_var<Scalar>];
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

  template <typename Scalar> static double value_aside(const Density<Scalar> &evaluate) {
    const stan::math::nested_rev_autodiff aside;
    std::ostringstream unread;
    return stan::math::value_of(evaluate(&unread));
  }

  template <typename Scalar> bool agree(const Density<Scalar> &whole, const Density<Scalar> &rest) {
    const double ours = value_aside(rest);
    if (term_.has_solver()) return true;
    const double stans = value_aside(whole);
    if (!std::isfinite(ours) || !std::isfinite(stans)) return false;
    if (is_near(ours, stans)) return true;
    term_.leave_to_stan(describe_difference("log density", ours, stans));
  }
};

} // namespace offgrad

// Members of stanc's class. The arguments after the first make a TermSource. Both forms of log_prob
// share one instance of each template, which keeps the build short. With doubles, Propto drops
// every density, so that case is Stan's.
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
  stan::scalar_type_t<Reals> offgrad_log_prob(Reals &reals__, Integers &, std::ostream *stream__)  \
      const {                                                                                      \
    return offgrad_density__<Propto__, Jacobian__, stan::scalar_type_t<Reals>>(                    \
        {reals__.data(), Eigen::Index(reals__.size())}, stream__);                                 \
  }                                                                                                \
                                                                                                   \
  template <bool Propto__, bool Jacobian__, typename Scalar>                                       \
  Scalar offgrad_density__(Eigen::Map<Eigen::Matrix<Scalar, -1, 1>> reals__,                       \
                           std::ostream *stream__) const {                                         \
    const auto whole__ = [&](std::ostream *to__) {                                                 \
      std::vector<int> none__;                                                                     \
      return log_prob_impl<Propto__, Jacobian__>(reals__, none__, to__);                           \
    };                                                                                             \
    if constexpr (offgrad::any_var<Scalar> || (std::is_same_v<Scalar, double> && !Propto__)) {     \
      return offgrad_region__->log_prob<Scalar>(                                                   \
          Propto__, stream__, whole__, [&](std::ostream *to__) {                                   \
            std::vector<int> none__;                                                               \
            return offgrad_rest<Propto__, Jacobian__>(reals__, none__, to__);                      \
          });                                                                                      \
    } else {                                                                                       \
      return whole__(stream__);                                                                    \
    }                                                                                              \
  }

#endif
