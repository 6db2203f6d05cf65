// The covariance function of one of Stan's Laplace functions, as a term. Its n² entries then never
// reach Stan's tape.
#ifndef OFFGRAD_STAN_LAPLACE_COVARIANCE_HPP
#define OFFGRAD_STAN_LAPLACE_COVARIANCE_HPP

#include "outlined.hpp"

namespace offgrad {

// Unlike a region's, its data may differ from call to call.
class CovarianceTerm {
public:
  // `arguments` are all the function's, with the roles "data" and "parameter".
  CovarianceTerm(const char *library, const char *text, const char *function, Signature arguments)
      : binding_{library, "", {function}, {}, text, {}}, caller_{"a covariance function",
                                                                 &binding_,
                                                                 {std::move(arguments)}} {
    binding_.has_stan_branch = true;
  }

  // Without a plan, Stan is to evaluate the function.
  struct Bound {
    Call call;
    ofg_plan *plan;
    TermShape shape;
  };

  template <typename... Arguments> Bound bind(const Arguments &...arguments) {
    std::ostream *const stream = nullptr;
    Bound bound = {Call(Reading::all, caller_, arguments..., stream)};
    if (!is_stans_) bound.plan = find_plan(bound.call);
    if (bound.plan) bound.shape = TermShape(caller_, bound.plan);
    return bound;
  }

  // The first matrix must be that which `stans` gives.
  template <typename Stans> void evaluate(const Bound &bound, double *matrix, const Stans &stans) {
    const ofg_array value = ofg_vector(matrix, bound.shape.size);
    library().check(caller_, call_term(library().term_evaluate, bound.plan, bound.call, {}, value));
    if (is_trusted_) return;
    const Eigen::MatrixXd expected = stans();
    for (int64_t i = 0; i < std::min<int64_t>(expected.size(), value.size); i++) {
      if (is_near(matrix[i], expected(i))) continue;
      give_up(describe_difference("entry " + std::to_string(i + 1), matrix[i], expected(i)));
      throw std::domain_error("the covariance matrix is not Stan's");
    }
    is_trusted_ = true;
  }

  void pull_back(const Bound &bound, const double *adjoint, double *gradient) const {
    library().check(caller_, call_term(library().term_pullback, bound.plan, bound.call, gradient,
                                       {}, ofg_vector(adjoint, bound.shape.size)));
  }

private:
  // Past this many, the data is taken to be new each time, which would not repay a plan.
  static constexpr size_t most_plans = 64;

  Binding binding_;
  const Declaration caller_;
  std::atomic<bool> is_stans_{false};
  std::atomic<bool> is_trusted_{false};
  std::mutex mutex_;
  std::map<std::vector<int64_t>, std::shared_ptr<ofg_plan>> plans_; // null where Stan is faster

  const Library &library() const { return Library::get(caller_); }

  void give_up(const std::string &reason) {
    if (!is_stans_.exchange(true)) explain_stans(caller_.name, reason);
  }

  ofg_plan *find_plan(const Call &call) {
    const bool is_automatic = read_offload() == Offload::automatic;
    if (is_automatic && is_tiny(binding_.source, call, call)) return nullptr;
    std::vector<Datum> data;
    std::vector<ofg_argument> arguments;
    std::vector<int64_t> key;
    for (const Value &value : call.values) {
      key.insert(key.end(), value.dims.begin(), value.dims.end());
      if (value.has_role("data")) {
        arguments.push_back(data.emplace_back(caller_, value).as_argument());
        key.push_back(static_cast<int64_t>(library().data_uid(arguments.back().data)));
      } else {
        std::copy(value.dims.begin(), value.dims.end(), arguments.emplace_back().dims);
      }
    }
    const std::lock_guard<std::mutex> lock(mutex_);
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second.get();
    if (plans_.size() == most_plans) return nullptr;
    ofg_term_spec spec = {};
    spec.only_if_faster = is_automatic;
    ofg_plan *made = nullptr;
    const ofg_status status = create_term(caller_, arguments, spec, &made);
    if (status != OFG_OK && status != OFG_ERROR_NOT_FASTER) give_up(library().last_error());
    plans_[key].reset(made, library().plan_destroy);
    return made;
  }
};

// stanc's functor for a covariance function, and its term.
template <typename Functor> struct WithTerm : Functor { CovarianceTerm *term; };

template <typename Functor> WithTerm<Functor> with_term(const Functor &, CovarianceTerm *term) {
  return {{}, term};
}

template <typename Functor> constexpr bool has_term = false;
template <typename Functor> constexpr bool has_term<WithTerm<Functor>> = true;

} // namespace offgrad

#endif
