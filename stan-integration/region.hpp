// The region of a program that `offgrad build` has outlined, and the choice between it and Stan.
#ifndef OFFGRAD_STAN_REGION_HPP
#define OFFGRAD_STAN_REGION_HPP

#include <iostream>
#include <mutex>
#include <tuple>

#include "setup.hpp"

// A program that declares none of offgrad's functions is spared the rest of the glue.
#ifndef OFFGRAD_STAN_GLUE_HPP
extern "C" OFFGRAD_HIDDEN const char offgrad_compiled_path[] = "";
#endif

namespace offgrad {

class Region {
public:
  Region(const char *library, const char *source, Signature data, Signature parameters)
      : binding_{library, "", {}, {}, source, {}}, data_call_{name, &binding_, {std::move(data)}},
        call_{name, &binding_, {std::move(parameters)}}, offload_(read_offload()),
        is_stans_(offload_ == Offload::never) {}

  // `whole` is the program as stanc wrote it. `rest` calls add_to, and may fail in any way: Stan
  // then decides, with its own message.
  template <bool Propto, typename Scalar, typename Whole, typename Rest>
  Scalar log_prob(std::ostream *stream, const Whole &whole, const Rest &rest) {
    // With doubles, Propto drops every density.
    if constexpr (any_var<Scalar> || (std::is_same_v<Scalar, double> && !Propto)) {
      std::atomic<bool> &is_trusted = is_trusted_[Propto][any_var<Scalar>];
      try {
        if (!is_stans_ && !is_trusted && agree(whole, rest)) is_trusted = true;
        if (!is_stans_ && is_trusted) {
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
    std::get<count + 1>(arguments).add(
        evaluate<Propto, DataCount>(arguments, std::make_index_sequence<DataCount>(),
                                    std::make_index_sequence<count - DataCount>()));
  }

private:
  enum class Offload { automatic, always, never };

  struct Plan {
    std::shared_ptr<ofg_plan> handle;
    std::vector<std::vector<int64_t>> dims; // of the parameters
  };

  static constexpr const char *name = "the region";
  static constexpr double tolerance = 1e-8;

  const Binding binding_;
  const Declaration data_call_;
  const Declaration call_;
  const Offload offload_;
  std::atomic<bool> is_stans_;
  std::atomic<bool> is_trusted_[2][2] = {};
  std::mutex mutex_;
  std::vector<Datum> data_;
  Plan plans_[2]; // with Stan's constants, and without

  static Offload read_offload() {
    const char *variable = std::getenv("OFFGRAD_OFFLOAD");
    const std::string value = variable && *variable ? variable : "auto";
    if (value == "auto") return Offload::automatic;
    if (value == "always") return Offload::always;
    if (value == "never") return Offload::never;
    throw std::invalid_argument("offgrad: OFFGRAD_OFFLOAD is " + value +
                                ", but must be auto, always or never");
  }

  // For the rest of the run. A reason is printed once.
  [[noreturn]] void leave_to_stan(const std::string &reason) {
    if (!is_stans_.exchange(true) && !reason.empty())
      std::cerr << "offgrad: the model runs in Stan, because " + reason + "\n";
    throw std::runtime_error(reason);
  }

  template <typename Evaluate> static double value_aside(const Evaluate &evaluate) {
    const stan::math::nested_rev_autodiff aside;
    std::ostringstream unread;
    return stan::math::value_of(evaluate(&unread));
  }

  template <typename Whole, typename Rest> bool agree(const Whole &whole, const Rest &rest) {
    const double ours = value_aside(rest);
    const double stans = value_aside(whole);
    if (!std::isfinite(ours) || !std::isfinite(stans)) return false;
    if (std::abs(ours - stans) <= tolerance * (100 + std::abs(stans))) return true;
    std::ostringstream reason;
    reason.precision(15);
    reason << "at the first point Stan's log density is " << stans << ", and offgrad's " << ours;
    leave_to_stan(reason.str());
  }

  Plan create_plan(bool drops_constants, const Call &call) const {
    Plan plan;
    std::vector<ofg_argument> arguments;
    for (const Datum &datum : data_) arguments.push_back(datum.as_argument());
    for (const Value &value : call.values) {
      plan.dims.push_back(value.dims);
      std::copy(value.dims.begin(), value.dims.end(), arguments.emplace_back().dims);
    }
    ofg_term_spec spec = {};
    spec.struct_size = sizeof spec;
    spec.source.text = binding_.source;
    spec.function = as_function({}, arguments);
    spec.drops_constants = drops_constants;
    spec.only_if_faster = offload_ == Offload::automatic;
    const Library &library = Library::get(call_);
    ofg_plan *made = nullptr;
    const ofg_status status = library.term_create(library.context, &spec, &made);
    if (status == OFG_ERROR_NOT_FASTER) return {};
    if (status != OFG_OK) throw std::runtime_error(library.last_error());
    plan.handle.reset(made, library.plan_destroy);
    return plan;
  }

  template <typename ReadData>
  const Plan &find_plan(bool drops_constants, const Call &call, const ReadData &read_data) {
    const std::lock_guard<std::mutex> lock(mutex_);
    Plan &plan = plans_[drops_constants];
    if (plan.handle) return plan;
    std::string failure;
    try {
      if (data_.empty() && !is_stans_) {
        const Call data = read_data();
        for (const Value &value : data.values) data_.emplace_back(data_call_, value);
      }
      if (!is_stans_) plan = create_plan(drops_constants, call);
    } catch (const std::exception &error) {
      failure = error.what();
    }
    if (plan.handle) return plan;
    data_.clear();
    leave_to_stan(failure);
  }

  double log_density(const Plan &plan, const Call &call, double *gradient) {
    std::vector<ofg_input> inputs;
    for (const Value &value : call.values) {
      if (value.dims != plan.dims[inputs.size()])
        leave_to_stan(std::string("the size of ") + value.argument->name + " varies");
      inputs.push_back(value.input(gradient));
    }
    double value = 0;
    ofg_term_call request = {};
    request.struct_size = sizeof request;
    request.parameters = inputs.data();
    request.parameter_count = static_cast<int64_t>(inputs.size());
    request.value = ofg_vector(&value, 1);
    const Library &library = Library::get(call_);
    const ofg_status status = library.term_log_density(plan.handle.get(), &request);
    if (status == OFG_OK) return value;
    if (!ofg_is_reject(status) && status != OFG_ERROR_MODEL) leave_to_stan(library.last_error());
    throw std::domain_error(library.last_error());
  }

  template <bool Propto, size_t DataCount, typename Tuple, size_t... Data, size_t... Parameter>
  auto evaluate(const Tuple &arguments, std::index_sequence<Data...>,
                std::index_sequence<Parameter...>) {
    std::ostream *const stream = nullptr;
    const Call call(Reading::all, call_, std::get<DataCount + Parameter>(arguments)..., stream);
    const Plan &plan = find_plan(Propto, call, [&] {
      return Call(Reading::all, data_call_, std::get<Data>(arguments)..., stream);
    });
    return call.scalar<any_var<std::tuple_element_t<DataCount + Parameter, Tuple>...>>(
        [&](double *gradient) { return log_density(plan, call, gradient); });
  }
};

} // namespace offgrad

// Members of stanc's class. The arguments after the first are those of Region's constructor.
#define OFFGRAD_REGION(data_count, ...)                                                            \
  std::shared_ptr<offgrad::Region> offgrad_region__ =                                              \
      std::make_shared<offgrad::Region>(__VA_ARGS__);                                              \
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
