// A call from Stan, with its arguments matched to a declaration and flattened for the library.
#ifndef OFFGRAD_STAN_CALL_HPP
#define OFFGRAD_STAN_CALL_HPP

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <type_traits>

#include <stan/math/rev.hpp>

#include "freshness.hpp"

namespace offgrad {

using stan::math::var;
using stan::math::vari;

template <typename... Arguments>
constexpr bool any_var = (stan::is_var<stan::scalar_type_t<Arguments>>::value || ...);

template <typename T>
constexpr bool is_contiguous_list =
    std::is_same_v<T, std::vector<double>> || std::is_same_v<T, Eigen::VectorXd> ||
    std::is_same_v<T, Eigen::Map<Eigen::VectorXd>>;

template <typename T> constexpr Type type_of() {
  if constexpr (stan::is_std_vector<T>::value) {
    Type element = type_of<typename T::value_type>();
    return {element.base, element.array_rank + 1};
  } else if constexpr (std::is_integral_v<T>) {
    return {Base::integer, 0};
  } else if constexpr (stan::is_stan_scalar<T>::value) {
    return {Base::real, 0};
  } else if constexpr (stan::is_col_vector<T>::value) {
    return {Base::vector, 0};
  } else if constexpr (stan::is_row_vector<T>::value) {
    return {Base::row_vector, 0};
  } else {
    return {stan::is_matrix<T>::value ? Base::matrix : Base::none, 0};
  }
}

// The overload that a call means. Its last argument is stanc's output stream.
//
// With --O1, stanc writes a * b + c as fma(a, b, c), which is a double even for integers. So where
// no overload matches exactly, a double may stand for an int, and Call checks its value.
template <typename... Arguments> const Signature &signature_of(const Declaration &caller) {
  constexpr Type types[] = {type_of<Arguments>()...};
  constexpr bool is_double[] = {std::is_same_v<Arguments, double>...};
  for (bool exactly : {true, false}) {
    for (const Signature &signature : caller.overloads) {
      bool fits = signature.size() + 1 == sizeof...(Arguments);
      for (size_t i = 0; fits && i < signature.size(); i++) {
        Type declared = signature[i].type;
        bool stands_for_int = !exactly && is_double[i] && declared.base == Base::integer;
        fits = declared.array_rank == types[i].array_rank &&
               (declared.base == types[i].base || stands_for_int);
      }
      if (fits) return signature;
    }
  }
  fatal(caller, "the header is stale: this declaration has changed; ", how_to_renew);
}

// One argument: items of equal size, one after another.
struct Value {
  const Argument *argument;
  std::vector<int64_t> dims;
  std::vector<double> numbers;
  bool is_var;
  size_t first_operand; // of the call's, if it is var
  // An initial state that is data may be large, so its numbers stay where Stan has them.
  const double *borrowed = nullptr;

  bool has_role(const char *role) const { return std::strcmp(argument->role, role) == 0; }
  int leading() const { return argument->leading; }
  std::vector<int64_t> item_dims() const { return {dims.begin() + leading(), dims.end()}; }
  int64_t count() const { return product(0, leading()); }
  int64_t item_size() const { return product(leading(), dims.size()); }
  ofg_array items() const {
    return ofg_items(borrowed ? borrowed : numbers.data(), item_size(), count());
  }

  // The input, and the place of its derivative in the gradient of the call's operands.
  ofg_input input(double *gradient) const {
    double *derivative = is_var && gradient ? gradient + first_operand : nullptr;
    return {items(), ofg_items(derivative, item_size(), count())};
  }

private:
  int64_t product(size_t from, size_t to) const {
    return std::accumulate(dims.begin() + from, dims.begin() + to, int64_t{1}, std::multiplies<>());
  }
};

// Whether to read all elements, or only so many that the time does not grow with the sizes.
enum class Reading { all, sample };

class Call {
public:
  const Declaration &caller;
  const Signature &signature;
  std::vector<Value> values;
  std::vector<vari *> operands; // the elements of the var arguments, in the order of their numbers
  size_t places = 0;            // a hash of where the containers' first elements lie
  // Stan's tape may keep a call for longer than the registry keeps these.
  mutable std::shared_ptr<void> held_setup;
  mutable std::shared_ptr<void> held_plan;

  template <typename... Arguments>
  Call(Reading reading, const Declaration &declaration, const Arguments &...arguments)
      : caller(declaration), signature(signature_of<Arguments...>(declaration)), reading_(reading) {
    check_fresh(caller);
    values.reserve(signature.size());
    (add(arguments), ...);
  }

  const Value *find(const char *role) const {
    for (const Value &value : values)
      if (value.has_role(role)) return &value;
    return nullptr;
  }

  // The functions' own parameters, in the library's order.
  std::vector<const Value *> parameters() const {
    std::vector<const Value *> found;
    for (const Value &value : values)
      if (value.has_role("parameter") || value.has_role("dose_parameter") ||
          value.has_role("initial_parameter") || value.has_role("guard_parameter") ||
          value.has_role("event_parameter") || value.has_role("observation_parameter"))
        found.push_back(&value);
    return found;
  }

  // For a call that is evaluated again after its arguments are gone.
  void copy_borrowed() {
    for (Value &value : values) {
      if (!value.borrowed) continue;
      value.numbers.assign(value.borrowed, value.borrowed + value.item_size());
      value.borrowed = nullptr;
    }
  }

  void add_to_adjoints(const std::vector<double> &gradient) const {
    for (size_t i = 0; i < operands.size(); i++) operands[i]->adj_ += gradient[i];
  }

  // A scalar result. `evaluate(gradient)` returns its value, and fills the gradient of the operands
  // unless that is null. All of it is one node of Stan's tape.
  template <bool IsVar, typename Evaluate> auto scalar(const Evaluate &evaluate) const {
    if constexpr (IsVar) {
      auto &arena = stan::math::ChainableStack::instance_->memalloc_;
      vari **kept = arena.alloc_array<vari *>(operands.size());
      std::copy(operands.begin(), operands.end(), kept);
      double *gradient = arena.alloc_array<double>(operands.size());
      double value = evaluate(gradient);
      return var(
          new stan::math::precomputed_gradients_vari(value, operands.size(), kept, gradient));
    } else {
      return evaluate(nullptr);
    }
  }

private:
  Reading reading_;

  void add(std::ostream *) {}

  template <typename T> void add(const T &x) {
    values.push_back({&signature[values.size()], {}, {}, any_var<T>, operands.size()});
    Value &value = values.back();
    if constexpr (std::is_same_v<T, double>) {
      if (value.argument->type.base == Base::integer) check_is_int(value, x);
    }
    if constexpr (is_contiguous_list<T>) {
      if (value.has_role("initial_state")) {
        value.dims = {static_cast<int64_t>(x.size())};
        value.borrowed = x.data();
        return;
      }
    }
    constexpr Type type = type_of<T>();
    constexpr int base_rank = type.base == Base::matrix ? 2 : type.base > Base::real ? 1 : 0;
    value.dims.assign(type.array_rank + base_rank, -1);
    read(value, 0, x);
    places = places * 31 + reinterpret_cast<size_t>(place_of(x));
    std::replace(value.dims.begin(), value.dims.end(), -1, 0); // those inside an empty array
  }

  template <typename T> static const void *place_of(const T &x) {
    if constexpr (stan::is_std_vector<T>::value) {
      return x.data();
    } else if constexpr (stan::is_eigen<T>::value) {
      if constexpr (T::Flags & Eigen::DirectAccessBit) return x.data();
    }
    return nullptr;
  }

  void check_is_int(const Value &value, double x) const {
    using Limits = std::numeric_limits<int>;
    if (x != std::trunc(x) || x < Limits::min() || x > Limits::max())
      fatal(caller, value.argument->name, " is ", x,
            ", which is not an int; if its declaration has changed, ", how_to_renew);
  }

  void measure(Value &value, int axis, int64_t size) const {
    if (value.dims[axis] >= 0 && value.dims[axis] != size)
      fatal(caller, "the elements of ", value.argument->name, " differ in size: ", value.dims[axis],
            " and ", size);
    value.dims[axis] = size;
  }

  template <typename Visit> void for_indices(int64_t size, const Visit &visit) const {
    constexpr int64_t samples = 5;
    if (reading_ == Reading::all || size <= samples) {
      for (int64_t i = 0; i < size; i++) visit(i);
    } else {
      for (int64_t i = 0; i < samples; i++) visit(i * (size - 1) / (samples - 1));
    }
  }

  template <typename T> void read(Value &value, int axis, const T &x) {
    if constexpr (stan::is_std_vector<T>::value) {
      measure(value, axis, x.size());
      for_indices(x.size(), [&](int64_t i) { read(value, axis + 1, x[i]); });
    } else if constexpr (stan::is_var_matrix<T>::value) {
      read(value, axis, stan::math::from_var_value(x));
    } else if constexpr (stan::is_eigen<T>::value) {
      read_matrix(value, axis, stan::math::to_ref(x));
    } else if constexpr (stan::is_var<T>::value) {
      value.numbers.push_back(x.val());
      operands.push_back(x.vi_);
    } else {
      value.numbers.push_back(static_cast<double>(x));
    }
  }

  template <typename T> void read_matrix(Value &value, int axis, const T &x) {
    if constexpr (stan::is_eigen_vector<T>::value) {
      measure(value, axis, x.size());
    } else {
      measure(value, axis, x.rows());
      measure(value, axis + 1, x.cols());
    }
    auto element = [&](int64_t i, int64_t j) { read(value, axis, x.coeff(i, j)); };
    if (axis < value.leading()) { // the rows are items
      for_indices(x.rows(),
                  [&](int64_t i) { for_indices(x.cols(), [&](int64_t j) { element(i, j); }); });
    } else if (reading_ == Reading::all) {
      read_columns(value, x);
    } else {
      for_indices(x.cols(),
                  [&](int64_t j) { for_indices(x.rows(), [&](int64_t i) { element(i, j); }); });
    }
  }

  template <typename T> void read_columns(Value &value, const T &x) {
    constexpr bool is_var = any_var<T>;
    value.numbers.resize(value.numbers.size() + x.size());
    if (is_var) operands.resize(operands.size() + x.size());
    double *number = value.numbers.data() + value.numbers.size() - x.size();
    vari **operand = operands.data() + operands.size() - (is_var ? x.size() : 0);
    for (int64_t j = 0; j < x.cols(); j++)
      for (int64_t i = 0; i < x.rows(); i++) {
        if constexpr (is_var)
          *number++ = (*operand++ = x.coeff(i, j).vi_)->val_;
        else
          *number++ = static_cast<double>(x.coeff(i, j));
      }
  }
};

// Results on Stan's tape, but on no node of their own.
template <typename Matrix> auto as_results(const Matrix &values) {
  using Results = stan::math::promote_scalar_t<var, Matrix>;
  return stan::arena_t<Results>(
      values.unaryExpr([](double value) { return var(new vari(value, false)); }));
}

} // namespace offgrad

#endif
