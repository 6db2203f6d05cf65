// Stan's own laplace_marginal and laplace_latent functions, as `offgrad build` has them call
// offgrad.
//
// Stan differentiates the likelihood, and any covariance function that is no term, so both may be
// anything. The library finds the mode, and does all the algebra. Wherever that fails, Stan's own
// function runs instead, and has the last word.
#ifndef OFFGRAD_STAN_LAPLACE_BUILTIN_HPP
#define OFFGRAD_STAN_LAPLACE_BUILTIN_HPP

#include <stan/math/mix.hpp>

#include "laplace_covariance.hpp"

namespace offgrad {

// The path of the library, which the code after this file defines.
OFFGRAD_HIDDEN extern const char laplace_library[];

namespace builtin {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using stan::math::fvar;
using Matrix = Eigen::Ref<const MatrixXd>;

// The plans for covariance matrices of each size. Its members throw wherever Stan must do the work.
class Laplace {
public:
  // It is never destroyed, for the same reason as the context.
  OFFGRAD_HIDDEN static Laplace &get() {
    static Laplace *laplace = new Laplace;
    return *laplace;
  }

  bool is_stans() const { return is_stans_; }

  void approximate(const Matrix &covariance, double *gradient, ofg_laplace_call call) {
    const int64_t n = covariance.rows();
    if (offload_ == Offload::automatic && n < fewest_points) throw std::domain_error("too small");
    const ofg_input matrix = {ofg_items(covariance.data(), n, n), ofg_items(gradient, n, n)};
    call.struct_size = sizeof call;
    call.parameters = &matrix;
    call.parameter_count = 1;
    const Call held = open();
    check(
        library().laplace_marginal(plans_.find(held, {n, 1}, [&] { return make_plan(n); }), &call));
  }

  // The matrix's Cholesky factor times z.
  VectorXd colour(const MatrixXd &matrix, const VectorXd &z) {
    const int64_t n = z.size();
    VectorXd result(n);
    const ofg_input parameter = {ofg_items(matrix.data(), n, n)};
    ofg_gp_call call = {sizeof call, &parameter, 1};
    call.z.value = ofg_vector(z.data(), n);
    call.f = ofg_vector(result.data(), n);
    const Call held = open();
    check(library().gp_latent(plans_.find(held, {n, 0}, [&] { return make_prior(n); }), &call));
    return result;
  }

private:
  // Below this, Stan is too quick to be worth loading the library for.
  static constexpr int64_t fewest_points = 32;

  Binding binding_ = {laplace_library, "", {"laplace"}, {}, nullptr, {}, {}, {}, {}, {}, true};
  const Declaration caller_ = {"the Laplace approximation", &binding_, {Signature{}}};
  const Offload offload_ = read_offload();
  std::atomic<bool> is_stans_{offload_ == Offload::never};
  Plans plans_;

  const Library &library() const { return Library::get(caller_); }

  [[noreturn]] void leave_to_stan(const std::string &reason) {
    if (!is_stans_.exchange(true)) explain_stans(caller_.name, reason);
    throw std::runtime_error(reason);
  }

  // It holds a plan for as long as that is in use.
  Call open() {
    try {
      library();
    } catch (const std::exception &error) {
      leave_to_stan(error.what());
    }
    return Call(Reading::all, caller_, static_cast<std::ostream *>(nullptr));
  }

  void check(ofg_status status) {
    if (ofg_is_reject(status)) throw std::domain_error(library().last_error());
    if (status != OFG_OK) leave_to_stan(library().last_error());
  }

  ofg_plan *make_prior(int64_t n) {
    ofg_plan *made = nullptr;
    check(library().gp_create_matrix(library().context, n, &made));
    return made;
  }

  ofg_plan *make_plan(int64_t n) {
    const std::shared_ptr<ofg_plan> prior(make_prior(n), library().plan_destroy);
    const ofg_laplace_spec spec = {sizeof spec, prior.get()};
    ofg_plan *made = nullptr;
    check(library().laplace_create(library().context, &spec, &made));
    return made;
  }
};

// A log likelihood as the library's callback. `Function` takes a vector of any scalar type.
template <typename Function> struct Likelihood {
  const Function &function;
  const int64_t n;
  bool has_been_convex = false;

  // The Hessian is diagonal, so its product with a vector of ones has all of it.
  void differentiate(const double *f, double *value, double *first, double *second) const {
    stan::math::nested_rev_autodiff nested;
    Eigen::Matrix<fvar<var>, -1, 1> theta(n);
    for (int64_t i = 0; i < n; i++) theta(i) = {f[i], 1};
    const fvar<var> result = function(theta);
    *value = result.val_.val();
    stan::math::grad(result.val_.vi_);
    for (int64_t i = 0; i < n; i++) first[i] = theta(i).val_.adj();
    nested.set_zero_all_adjoints();
    stan::math::grad(result.d_.vi_);
    for (int64_t i = 0; i < n; i++) second[i] = theta(i).val_.adj();
  }

  void differentiate_thrice(const double *f, double *third) const {
    const stan::math::nested_rev_autodiff nested;
    Eigen::Matrix<fvar<fvar<var>>, -1, 1> theta(n);
    for (int64_t i = 0; i < n; i++) theta(i) = {fvar<var>(f[i], 1), fvar<var>(1, 0)};
    stan::math::grad(fvar<fvar<var>>(function(theta)).d_.d_.vi_);
    for (int64_t i = 0; i < n; i++) third[i] = theta(i).val_.val_.adj();
  }

  // A likelihood that is convex anywhere may have several modes, and only Stan's own search is sure
  // to find Stan's.
  template <bool HasGradient>
  static ofg_status callback(void *user, const double *f, double *value, double *first,
                             double *second, double *third) {
    Likelihood &self = *static_cast<Likelihood *>(user);
    try {
      if (self.has_been_convex) return OFG_REJECT_DOMAIN;
      self.differentiate(f, value, first, second);
      if constexpr (HasGradient)
        if (third) self.differentiate_thrice(f, third);
    } catch (const std::exception &) {
      return OFG_REJECT_DOMAIN;
    }
    self.has_been_convex = std::any_of(second, second + self.n, [](double x) { return x > 0; });
    return self.has_been_convex ? OFG_REJECT_DOMAIN : OFG_OK;
  }
};

// One call's arguments, but for the generator.
template <typename Fit, typename FitArguments, typename Covariance, typename CovarianceArguments,
          typename Options>
class Problem {
public:
  Problem(const Fit &fit, const FitArguments &fit_arguments, const Covariance &covariance,
          const CovarianceArguments &covariance_arguments, const Options &options,
          std::ostream *stream)
      : fit_(fit), fit_arguments_(fit_arguments), covariance_(covariance),
        covariance_arguments_(covariance_arguments), options_(options), stream_(stream) {}

  double value() const {
    double result = 0;
    ofg_laplace_call call = {};
    call.value = ofg_vector(&result, 1);
    approximate<false>(covariance(), nullptr, call);
    return result;
  }

  var value_on_tape() const {
    using stan::math::make_callback_var;
    if constexpr (!stan::is_any_var_scalar_v<CovarianceArguments>) {
      return differentiate(covariance(), nullptr);
    } else {
      if constexpr (has_term<Covariance>) {
        if (const CovarianceTerm::Bound bound = bind(); bound.plan) {
          stan::arena_t<MatrixXd> matrix(bound.shape.dims[0], bound.shape.dims[1]);
          stan::arena_t<MatrixXd> adjoint(matrix.rows(), matrix.cols());
          evaluate(bound, matrix.data());
          const var result = differentiate(matrix, adjoint.data());
          return result + bound.call.template scalar<true>([&](double *gradient) {
            covariance_.term->pull_back(bound, adjoint.data(), gradient);
            return 0.0;
          });
        }
      }
      auto matrix = stan::math::to_arena(stans_covariance(covariance_arguments_));
      stan::arena_t<MatrixXd> adjoint(matrix.rows(), matrix.cols());
      const var result = differentiate(MatrixXd(matrix.val()), adjoint.data());
      return result + make_callback_var(0.0, [=](const vari &self) mutable {
               matrix.adj() += self.adj() * adjoint;
             });
    }
  }

  // The posterior's covariance is the Schur complement in [K + 1 / W, K; K, K], so the second half
  // of that matrix's factor is the posterior's, by which Stan too multiplies its normals.
  template <typename Generator> VectorXd draw(Generator &generator) const {
    const MatrixXd prior = covariance();
    const int64_t n = prior.rows();
    VectorXd mode(n), precision(n);
    ofg_laplace_call call = {};
    call.mode = ofg_vector(mode.data(), n);
    call.precision = ofg_vector(precision.data(), n);
    approximate<false>(prior, nullptr, call);
    MatrixXd joint = prior.replicate(2, 2);
    joint.diagonal().head(n) += precision.cwiseMax(1e-100).cwiseInverse();
    Generator advanced = generator;
    VectorXd z = VectorXd::Zero(2 * n);
    for (int64_t i = n; i < 2 * n; i++) z(i) = stan::math::std_normal_rng(advanced);
    mode += Laplace::get().colour(joint, z).tail(n);
    generator = advanced;
    return mode;
  }

private:
  const Fit &fit_;
  const FitArguments &fit_arguments_;
  const Covariance &covariance_;
  const CovarianceArguments &covariance_arguments_;
  const Options &options_;
  std::ostream *const stream_;

  template <typename Arguments> auto stans_covariance(const Arguments &arguments) const {
    return std::apply(
        [&](const auto &...each) { return stan::math::eval(covariance_(each..., stream_)); },
        arguments);
  }

  CovarianceTerm::Bound bind() const {
    return std::apply([&](const auto &...each) { return covariance_.term->bind(each...); },
                      covariance_arguments_);
  }

  void evaluate(const CovarianceTerm::Bound &bound, double *matrix) const {
    covariance_.term->evaluate(bound, matrix, [&] {
      return stans_covariance(stan::math::value_of(covariance_arguments_));
    });
  }

  // For arguments that are not on the tape.
  MatrixXd covariance() const {
    if constexpr (has_term<Covariance>) {
      if (const CovarianceTerm::Bound bound = bind(); bound.plan) {
        MatrixXd matrix(bound.shape.dims[0], bound.shape.dims[1]);
        evaluate(bound, matrix.data());
        return matrix;
      }
    }
    return stans_covariance(covariance_arguments_);
  }

  // The value, with its gradient in the likelihood's own parameters; see ofg_laplace_call.
  var differentiate(const Matrix &covariance, double *adjoint) const {
    const int64_t n = covariance.rows();
    VectorXd mode(n), variance(n), first_adjoint(n);
    double value = 0;
    ofg_laplace_call call = {};
    call.value = ofg_vector(&value, 1);
    call.mode = ofg_vector(mode.data(), n);
    call.variance = ofg_vector(variance.data(), n);
    call.first_adjoint = ofg_vector(first_adjoint.data(), n);
    approximate<true>(covariance, adjoint, call);
    if constexpr (stan::is_any_var_scalar_v<FitArguments>) {
      using Twice = fvar<fvar<var>>;
      Eigen::Matrix<Twice, -1, 1> theta(n);
      for (int64_t i = 0; i < n; i++)
        theta(i) = {fvar<var>(mode(i), variance(i) / 2), fvar<var>(1, first_adjoint(i))};
      const Twice sum = fit(theta, stan::math::internal::shallow_copy_vargs<Twice>(fit_arguments_));
      return stan::math::precomputed_gradients(value, std::vector<var>{sum.val_.val_, sum.d_.d_},
                                               std::vector<double>{1, 1});
    } else {
      return value;
    }
  }

  template <typename Theta, typename Arguments>
  auto fit(const Theta &theta, const Arguments &arguments) const {
    return std::apply([&](const auto &...each) { return fit_(theta, each..., stream_); },
                      arguments);
  }

  template <bool HasGradient>
  void approximate(const Matrix &covariance, double *gradient, ofg_laplace_call call) const {
    stan::math::internal::validate_laplace_options("laplace_marginal", options_, covariance);
    const auto values = stan::math::value_of(fit_arguments_);
    const auto function = [&](const auto &theta) { return fit(theta, values); };
    Likelihood<decltype(function)> likelihood = {function, covariance.rows()};
    call.callback = likelihood.template callback<HasGradient>;
    call.user = &likelihood;
    Laplace::get().approximate(covariance, gradient, call);
  }
};

// `rest` is the options, if there are any, the generator of a draw, and the stream. `stans` runs
// Stan's own function.
template <bool IsDraw, typename Stans, typename Fit, typename FitArguments, typename Covariance,
          typename CovarianceArguments, typename... Rest>
auto choose(const Stans &stans, const Fit &fit, const FitArguments &fit_arguments, int block_size,
            const Covariance &covariance, const CovarianceArguments &covariance_arguments,
            Rest &...rest) -> decltype(stans()) {
  using Result = decltype(stans());
  constexpr size_t count = sizeof...(Rest);
  const auto others = std::tie(rest...);
  if constexpr (!stan::is_fvar<Result>::value) {
    if (block_size == 1 && !Laplace::get().is_stans()) try {
        const auto options = [&] {
          if constexpr (count > 1 + IsDraw)
            return stan::math::internal::tuple_to_laplace_options(std::get<0>(others));
          else
            return stan::math::laplace_options_default{};
        }();
        const auto own = stan::math::to_ref(fit_arguments);
        const Problem problem(fit, own, covariance, covariance_arguments, options,
                              std::get<count - 1>(others));
        if constexpr (IsDraw)
          return problem.draw(std::get<count - 2>(others));
        else if constexpr (any_var<Result>)
          return problem.value_on_tape();
        else
          return problem.value();
      } catch (const std::exception &) {
      }
  }
  return stans();
}

// The functions of a family start with arguments that make its likelihood's.
template <bool IsDraw, typename Stans, typename Y, typename Index, typename Mean, typename... Rest>
auto choose_poisson_log(const Stans &stans, Y &y, Index &index, Mean &mean, Rest &...rest) {
  return choose<IsDraw>(stans, stan::math::poisson_log_likelihood{}, std::tie(y, index, mean),
                        rest...);
}

template <bool IsDraw, typename Stans, typename Y, typename Trials, typename Mean, typename... Rest>
auto choose_bernoulli_logit(const Stans &stans, Y &y, Trials &trials, Mean &mean, Rest &...rest) {
  const VectorXd successes = stan::math::to_vector(y);
  return choose<IsDraw>(stans, stan::math::bernoulli_logit_likelihood{},
                        std::tie(successes, trials, mean), rest...);
}

} // namespace builtin

// Stan's functions take no notice of Propto.
#define OFFGRAD_BUILTIN(name, chooser, is_draw)                                                    \
  template <bool Propto = false, typename... Arguments> auto name(Arguments &&...arguments) {      \
    const auto stans = [&] { return stan::math::name(std::forward<Arguments>(arguments)...); };    \
    return builtin::chooser<is_draw>(stans, arguments...);                                         \
  }
#define OFFGRAD_BUILTIN_FAMILY(family)                                                             \
  OFFGRAD_BUILTIN(laplace_marginal_##family##_lpmf, choose_##family, false)                        \
  OFFGRAD_BUILTIN(laplace_marginal_tol_##family##_lpmf, choose_##family, false)                    \
  OFFGRAD_BUILTIN(laplace_latent_##family##_rng, choose_##family, true)                            \
  OFFGRAD_BUILTIN(laplace_latent_tol_##family##_rng, choose_##family, true)

OFFGRAD_BUILTIN(laplace_marginal, choose, false)
OFFGRAD_BUILTIN(laplace_marginal_tol, choose, false)
OFFGRAD_BUILTIN(laplace_latent_rng, choose, true)
OFFGRAD_BUILTIN(laplace_latent_tol_rng, choose, true)
OFFGRAD_BUILTIN_FAMILY(poisson_log)
OFFGRAD_BUILTIN_FAMILY(bernoulli_logit)

#undef OFFGRAD_BUILTIN_FAMILY
#undef OFFGRAD_BUILTIN

} // namespace offgrad

#endif
