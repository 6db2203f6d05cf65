// The Stan functions of a right-hand side F: F_ode_setup, F_ode_loglik, F_ode_member_loglik,
// F_ode_solve and F_ode_statistics.
#ifndef OFFGRAD_STAN_ODE_HPP
#define OFFGRAD_STAN_ODE_HPP

#include "ensemble.hpp"
#include "registry.hpp"

namespace offgrad {

// A call, bound to the plan that serves it.
class OdeCall : public Call {
public:
  Ensemble &ensemble;
  const int64_t members;
  const int64_t states;

  template <typename... Arguments>
  OdeCall(const Declaration &declaration, const Arguments &...arguments)
      : Call(Reading::all, declaration, arguments...),
        ensemble(Registry::get().setup_of<Ensemble>(*this)), members(ensemble.members(*this)),
        states(find("initial_state")->item_size()) {}

  // The initial state, and then the parameters.
  std::vector<const Value *> inputs() const {
    std::vector<const Value *> all = parameters();
    all.insert(all.begin(), find("initial_state"));
    return all;
  }

  std::vector<ofg_input> inputs_with(double *gradient) const {
    std::vector<ofg_input> all;
    for (const Value *value : inputs()) all.push_back(value->input(gradient));
    return all;
  }

  // Fills `count` log likelihoods: one for each member, or their sum.
  void log_likelihood(const std::vector<ofg_input> &all, double *results, int64_t count) const {
    ofg_ode_call request = {};
    request.value = ofg_vector(results, count);
    run(Library::get(caller).ode_log_likelihood, true, all, request);
  }

  // A column for each record.
  Eigen::MatrixXd solve() const {
    Eigen::MatrixXd y(ensemble.record_size(states), ensemble.records(members));
    ofg_ode_call request = {};
    request.y = ofg_items(y.data(), y.rows(), y.cols());
    run(Library::get(caller).ode_solve, false, inputs_with(nullptr), request);
    return y;
  }

  void pull_back(const Eigen::MatrixXd &adjoint) const {
    std::vector<double> gradient(operands.size());
    ofg_ode_call request = {};
    request.y_adjoint = ofg_items(adjoint.data(), adjoint.rows(), adjoint.cols());
    run(Library::get(caller).ode_pullback, false, inputs_with(gradient.data()), request);
    add_to_adjoints(gradient);
  }

  // A row for each member. The reject of a member that fails is in its row, and is not thrown.
  Eigen::MatrixXd statistics() const {
    Eigen::Matrix<int32_t, -1, 4> counts = Eigen::Matrix<int32_t, -1, 4>::Zero(members, 4);
    Eigen::MatrixXd table(members, 5);
    ofg_ode_call request = {};
    request.status = ofg_int_items(counts.col(0).data(), 1, members);
    request.accepted_steps = ofg_int_items(counts.col(1).data(), 1, members);
    request.rejected_steps = ofg_int_items(counts.col(2).data(), 1, members);
    request.evaluations = ofg_int_items(counts.col(3).data(), 1, members);
    request.failure_time = ofg_vector(table.col(4).data(), members);
    const Library &library = Library::get(caller);
    ofg_status status = attempt(library.ode_solve, false, inputs_with(nullptr), request);
    if (!ofg_is_reject(status) || counts.col(0).isZero()) library.check(caller, status);
    table.leftCols(4) = counts.cast<double>();
    return table;
  }

private:
  void run(decltype(&ofg_ode_solve) form, bool observed, const std::vector<ofg_input> &all,
           const ofg_ode_call &request) const {
    Library::get(caller).check(caller, attempt(form, observed, all, request));
  }

  ofg_status attempt(decltype(&ofg_ode_solve) form, bool observed,
                     const std::vector<ofg_input> &all, ofg_ode_call request) const {
    request.struct_size = sizeof request;
    request.y0 = all[0];
    request.parameters = all.data() + 1;
    request.parameter_count = static_cast<int64_t>(all.size()) - 1;
    return form(ensemble.plan(*this, members, observed), &request);
  }
};

// Stan gives each member's log likelihood an adjoint of its own, so each needs its own gradient,
// even in the parameters that members share.
inline Eigen::Matrix<var, -1, 1> member_logliks_on_tape(OdeCall &&transient) {
  const OdeCall *call = stan::math::make_chainable_ptr(std::move(transient));
  auto &arena = stan::math::ChainableStack::instance_->memalloc_;
  std::vector<const Value *> values = call->inputs();
  std::vector<ofg_input> inputs = call->inputs_with(nullptr);
  double **gradients = arena.alloc_array<double *>(values.size());
  for (size_t i = 0; i < values.size(); i++) {
    int64_t size = values[i]->item_size();
    gradients[i] = values[i]->is_var ? arena.alloc_array<double>(size * call->members) : nullptr;
    inputs[i].derivative = ofg_items(gradients[i], size, call->members);
  }
  Eigen::VectorXd logliks(call->members);
  call->log_likelihood(inputs, logliks.data(), call->members);
  auto results = as_results(logliks);
  stan::math::reverse_pass_callback([call, gradients, results] {
    double **next = gradients;
    for (const Value *value : call->inputs()) {
      const double *gradient = *next++;
      int64_t size = value->item_size();
      for (int64_t member = 0; gradient && member < call->members; member++) {
        size_t first = value->first_operand + (value->leading() ? member * size : 0);
        for (int64_t e = 0; e < size; e++)
          call->operands[first + e]->adj_ += results(member).adj() * gradient[member * size + e];
      }
    }
  });
  return results;
}

inline Eigen::Matrix<var, -1, -1> trajectories_on_tape(OdeCall &&transient) {
  transient.copy_borrowed();
  const OdeCall *call = stan::math::make_chainable_ptr(std::move(transient));
  auto results = as_results(call->solve());
  stan::math::reverse_pass_callback([call, results] { call->pull_back(results.adj()); });
  return results;
}

// `count` columns, from `first` on, as an array of vectors.
template <typename Scalar>
auto columns(const Eigen::Matrix<Scalar, -1, -1> &matrix, int64_t first, int64_t count) {
  std::vector<Eigen::Matrix<Scalar, -1, 1>> result(count);
  for (int64_t i = 0; i < count; i++) result[i] = matrix.col(first + i);
  return result;
}

template <typename... Arguments>
int ode_setup(const Declaration &caller, const Arguments &...arguments) {
  return Registry::get().set_up<Ensemble>(caller, arguments...);
}

template <typename... Arguments>
auto ode_loglik(const Declaration &caller, const Arguments &...arguments) {
  OdeCall call(caller, arguments...);
  return call.scalar<any_var<Arguments...>>([&](double *gradient) {
    double sum = 0;
    call.log_likelihood(call.inputs_with(gradient), &sum, 1);
    return sum;
  });
}

template <typename... Arguments>
auto ode_member_loglik(const Declaration &caller, const Arguments &...arguments) {
  OdeCall call(caller, arguments...);
  if constexpr (any_var<Arguments...>) {
    return member_logliks_on_tape(std::move(call));
  } else {
    Eigen::VectorXd logliks(call.members);
    call.log_likelihood(call.inputs_with(nullptr), logliks.data(), call.members);
    return logliks;
  }
}

// The declared result is a matrix, or an array of vectors with one dimension or two.
template <Base ResultBase, int ResultRank, typename... Arguments>
auto ode_solve(const Declaration &caller, const Arguments &...arguments) {
  using Scalar = std::conditional_t<any_var<Arguments...>, var, double>;
  OdeCall call(caller, arguments...);
  if (ResultRank == 2 && call.ensemble.is_ragged())
    fatal(caller, "with counts, declare the result as array[] vector or as matrix");
  const Ensemble &ensemble = call.ensemble;
  const int64_t members = call.members;
  Eigen::Matrix<Scalar, -1, -1> y;
  if constexpr (any_var<Arguments...>) {
    y = trajectories_on_tape(std::move(call));
  } else {
    y = call.solve();
  }
  if constexpr (ResultBase == Base::matrix) {
    return Eigen::Matrix<Scalar, -1, -1>(y.transpose());
  } else if constexpr (ResultRank == 1) {
    return columns(y, 0, ensemble.records(members));
  } else {
    const int64_t times = ensemble.times_per_member();
    std::vector<std::vector<Eigen::Matrix<Scalar, -1, 1>>> result(members);
    for (int64_t i = 0; i < members; i++) result[i] = columns(y, i * times, times);
    return result;
  }
}

template <typename... Arguments>
Eigen::MatrixXd ode_statistics(const Declaration &caller, const Arguments &...arguments) {
  static_assert(!any_var<Arguments...>, "an ODE's statistics have no gradient");
  return OdeCall(caller, arguments...).statistics();
}

} // namespace offgrad

#endif
