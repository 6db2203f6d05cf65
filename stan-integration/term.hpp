// Any function F of data and parameters: F_term_setup, F_term_log_density and F_term_evaluate.
#ifndef OFFGRAD_STAN_TERM_HPP
#define OFFGRAD_STAN_TERM_HPP

#include "registry.hpp"
#include "term_call.hpp"

namespace offgrad {

class TermSetup : public Setup {
public:
  using Setup::Setup;

  ofg_plan *plan(const Call &call) {
    return plan_for(call, {}, [&] {
      std::vector<ofg_argument> own = arguments(binding.function, "data", call, "parameter");
      ofg_plan *made = nullptr;
      Library::get(call.caller).check(call.caller, create_term(call.caller, own, {}, &made));
      return made;
    });
  }
};

// A call of a term, bound to the plan for its parameters' shapes.
class TermCall : public Call {
public:
  TermShape shape;

  template <typename... Arguments>
  TermCall(const Declaration &declaration, const Arguments &...arguments)
      : Call(Reading::all, declaration, arguments...), library_(Library::get(caller)),
        plan_(Registry::get().setup_of<TermSetup>(*this).plan(*this)) {
    shape = TermShape(caller, plan_);
  }

  double log_density(double *gradient) const {
    double value = 0;
    library_.check(caller, call_term(library_.term_log_density, plan_, *this, gradient,
                                     ofg_vector(&value, 1)));
    return value;
  }

  Eigen::VectorXd evaluate() const {
    Eigen::VectorXd result(shape.size);
    const ofg_array value = ofg_vector(result.data(), shape.size);
    library_.check(caller, call_term(library_.term_evaluate, plan_, *this, nullptr, value));
    return result;
  }

  // A gradient that is not finite stays NaN, as in plain Stan: at an initial point, an exception
  // from the reverse pass would end the run.
  void pull_back(const Eigen::VectorXd &adjoint) const {
    if ((adjoint.array() == 0).all()) return;
    std::vector<double> gradient(operands.size(), NAN);
    const ofg_status status = call_term(library_.term_pullback, plan_, *this, gradient.data(), {},
                                        ofg_vector(adjoint.data(), shape.size));
    if (!ofg_is_reject(status)) library_.check(caller, status);
    add_to_adjoints(gradient);
  }

private:
  const Library &library_;
  ofg_plan *const plan_;
};

// A value of Stan's from the library's elements, which start at `next`. That moves past them.
template <Base Element, int ArrayRank, typename Scalar>
auto unflatten(const int64_t *dims, const Scalar *&next) {
  if constexpr (ArrayRank > 0) {
    std::vector<decltype(unflatten<Element, ArrayRank - 1>(dims, next))> array;
    array.reserve(dims[0]);
    for (int64_t i = 0; i < dims[0]; i++)
      array.push_back(unflatten<Element, ArrayRank - 1>(dims + 1, next));
    return array;
  } else if constexpr (Element == Base::real) {
    return *next++;
  } else {
    constexpr bool is_row = Element == Base::row_vector, is_column = Element == Base::vector;
    using Matrix = Eigen::Matrix<Scalar, is_row ? 1 : -1, is_column ? 1 : -1>;
    const Eigen::Map<const Matrix> elements(next, is_row ? 1 : dims[0],
                                            is_column ? 1 : dims[is_row ? 0 : 1]);
    next += elements.size();
    return Matrix(elements);
  }
}

// One node of the tape serves the whole result.
inline const var *term_on_tape(TermCall &&transient) {
  const TermCall *call = stan::math::make_chainable_ptr(std::move(transient));
  auto result = as_results(call->evaluate());
  stan::math::reverse_pass_callback([call, result] { call->pull_back(result.adj()); });
  return result.data();
}

template <typename... Arguments>
int term_setup(const Declaration &caller, const Arguments &...arguments) {
  return Registry::get().set_up<TermSetup>(caller, arguments...);
}

template <typename... Arguments>
auto term_log_density(const Declaration &caller, const Arguments &...arguments) {
  TermCall call(caller, arguments...);
  return call.scalar<any_var<Arguments...>>(
      [&](double *gradient) { return call.log_density(gradient); });
}

template <Base Element, int ArrayRank, typename... Arguments>
auto term_evaluate(const Declaration &caller, const Arguments &...arguments) {
  TermCall call(caller, arguments...);
  const auto dims = call.shape.dims;
  if constexpr (any_var<Arguments...>) {
    const var *next = term_on_tape(std::move(call));
    return unflatten<Element, ArrayRank>(dims.data(), next);
  } else {
    const Eigen::VectorXd result = call.evaluate();
    const double *next = result.data();
    return unflatten<Element, ArrayRank>(dims.data(), next);
  }
}

} // namespace offgrad

#endif
