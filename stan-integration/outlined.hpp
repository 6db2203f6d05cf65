// A term that `offgrad build` has made of statements which the executable also holds for Stan.
#ifndef OFFGRAD_STAN_OUTLINED_HPP
#define OFFGRAD_STAN_OUTLINED_HPP

#include <iostream>
#include <mutex>
#include <tuple>

#include "term_call.hpp"
#include "tiny.hpp"

namespace offgrad {

enum class Offload { automatic, always, never };

inline Offload read_offload() {
  const char *variable = std::getenv("OFFGRAD_OFFLOAD");
  const std::string value = variable && *variable ? variable : "auto";
  if (value == "auto") return Offload::automatic;
  if (value == "always") return Offload::always;
  if (value == "never") return Offload::never;
  throw std::invalid_argument("offgrad: OFFGRAD_OFFLOAD is " + value +
                              ", but must be auto, always or never");
}

// The guard's test of two finite numbers.
inline bool is_near(double ours, double stans) {
  return std::abs(ours - stans) <= 1e-8 * (100 + std::abs(stans));
}

inline std::string describe_difference(const std::string &what, double ours, double stans) {
  std::ostringstream reason;
  reason.precision(15);
  reason << "at the first point Stan's " << what << " is " << stans << ", and offgrad's " << ours;
  return reason.str();
}

// A reason is printed once, however many terms have it.
inline void explain_stans(const char *subject, const std::string &reason) {
  static std::mutex mutex;
  static std::set<std::string> printed = {""};
  const std::lock_guard<std::mutex> lock(mutex);
  if (printed.insert(reason).second)
    std::cerr << std::string("offgrad: ") + subject + " runs in Stan, because " + reason + "\n";
}

// What splice.c writes of a term. The function's data comes before its parameters.
struct TermSource {
  const char *library;
  const char *text;
  const char *function;
  Signature data;
  Signature parameters;
};

// Its members throw wherever Stan must do the work instead.
class OutlinedTerm {
public:
  struct Plan {
    std::shared_ptr<ofg_plan> handle;
    std::vector<std::vector<int64_t>> dims; // of the parameters
    TermShape result;
  };

  // `subject` is what a message calls the statements.
  OutlinedTerm(const char *subject, const TermSource &source, Offload offload = read_offload())
      : subject_(subject), binding_{source.library, "", {source.function}, {}, source.text, {}},
        data_call_{name, &binding_, {source.data}}, call_{name, &binding_, {source.parameters}},
        offload_(offload), is_stans_(offload == Offload::never) {
    binding_.has_stan_branch = true;
  }

  bool is_stans() const { return is_stans_; }
  // Known after the first call. Such a term has no guard: it differs from Stan by the solver's
  // error, and Stan's own evaluation may not fit in memory.
  bool has_solver() const { return has_solver_; }
  const Library &library() const { return Library::get(call_); }

  // For the rest of the run.
  void give_up(const std::string &reason) {
    if (!is_stans_.exchange(true)) explain_stans(subject_, reason);
  }

  [[noreturn]] void leave_to_stan(const std::string &reason) {
    give_up(reason);
    throw std::runtime_error(reason);
  }

  // These take the function's arguments, of which the first DataCount are its data.
  template <size_t DataCount, size_t Count, typename Tuple>
  Call read_parameters(const Tuple &arguments) const {
    return read<DataCount>(call_, arguments, std::make_index_sequence<Count - DataCount>());
  }

  // `spec` has the options, of which only drops_constants may differ between calls.
  template <size_t DataCount, typename Tuple>
  const Plan &find_plan(const Tuple &arguments, const Call &call, const ofg_term_spec &spec) {
    return find_plan(call, spec, [&] {
      return read<0>(data_call_, arguments, std::make_index_sequence<DataCount>());
    });
  }

  // A failure that another point might not have is for this evaluation alone.
  void run(TermForm form, const Plan &plan, const Call &call, double *gradient, double *result,
           const double *adjoint = nullptr) {
    for (size_t i = 0; i < call.values.size(); i++)
      if (call.values[i].dims != plan.dims[i])
        leave_to_stan(std::string("the size of ") + call.values[i].argument->name + " varies");
    const ofg_status status =
        call_term(form, plan.handle.get(), call, gradient, ofg_vector(result, plan.result.size),
                  adjoint ? ofg_vector(adjoint, plan.result.size) : ofg_array{});
    if (status == OFG_OK) return;
    if (!ofg_is_reject(status) && status != OFG_ERROR_MODEL) leave_to_stan(library().last_error());
    throw std::domain_error(library().last_error());
  }

private:
  static constexpr const char *name = "the region";

  const char *const subject_;
  Binding binding_;
  const Declaration data_call_;
  const Declaration call_;
  const Offload offload_;
  std::atomic<bool> is_stans_;
  std::atomic<bool> has_solver_{false};
  std::mutex mutex_;
  std::vector<Datum> data_;
  Plan plans_[2]; // with Stan's constants, and without

  template <size_t First, typename Tuple, size_t... Index>
  static Call read(const Declaration &caller, const Tuple &arguments,
                   std::index_sequence<Index...>) {
    std::ostream *const stream = nullptr;
    return Call(Reading::all, caller, std::get<First + Index>(arguments)..., stream);
  }

  Plan create_plan(const Call &call, ofg_term_spec spec) {
    Plan plan;
    std::vector<ofg_argument> arguments;
    for (const Datum &datum : data_) arguments.push_back(datum.as_argument());
    for (const Value &value : call.values) {
      plan.dims.push_back(value.dims);
      std::copy(value.dims.begin(), value.dims.end(), arguments.emplace_back().dims);
    }
    spec.only_if_faster = offload_ == Offload::automatic;
    ofg_plan *made = nullptr;
    const ofg_status status = create_term(call_, arguments, spec, &made);
    if (status == OFG_ERROR_NOT_FASTER) return {};
    if (status != OFG_OK) throw std::runtime_error(library().last_error());
    plan.handle.reset(made, library().plan_destroy);
    plan.result = TermShape(call_, made);
    has_solver_ = library().term_solver_count(made) > 0;
    return plan;
  }

  const Plan &find_plan(const Call &call, const ofg_term_spec &spec,
                        const std::function<Call()> &read_data) {
    const std::lock_guard<std::mutex> lock(mutex_);
    Plan &plan = plans_[spec.drops_constants];
    if (plan.handle) return plan;
    std::string failure;
    try {
      if (data_.empty() && !is_stans_) {
        const Call data = read_data();
        if (offload_ == Offload::automatic && is_tiny(binding_.source, data, call))
          leave_to_stan("");
        for (const Value &value : data.values) data_.emplace_back(data_call_, value);
      }
      if (!is_stans_) plan = create_plan(call, spec);
    } catch (const std::exception &error) {
      failure = error.what();
    }
    if (plan.handle) return plan;
    data_.clear();
    leave_to_stan(failure);
  }
};

} // namespace offgrad

#endif
