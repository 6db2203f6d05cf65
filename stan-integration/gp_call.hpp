// A GP's setup, and a call that has been checked against it and bound to its plan.
#ifndef OFFGRAD_STAN_GP_CALL_HPP
#define OFFGRAD_STAN_GP_CALL_HPP

#include "registry.hpp"

namespace offgrad {

class GpSetup : public Setup {
public:
  const int64_t points;
  const int64_t dimensions;
  const bool has_counts;
  const std::vector<double> counts; // without the argument, one group of all the points

  GpSetup(const Call &call, std::vector<Datum> held)
      : Setup(call, std::move(held)), points(call.find("points")->count()),
        dimensions(call.find("points")->item_size()), has_counts(call.find("counts") != nullptr),
        counts(has_counts ? call.find("counts")->numbers
                          : std::vector<double>{static_cast<double>(points)}) {
    for (Datum &datum : data) {
      if (!datum.has_role("data") || datum.argument->leading == 0) continue;
      check_per_group(call, *datum.argument, datum.dims[0]);
      datum.scope = OFG_PER_MEMBER;
    }
    read_method(call);
  }

  using Setup::plan_for;

  int64_t groups() const { return static_cast<int64_t>(counts.size()); }

  void check_per_group(const Call &call, const Argument &argument, int64_t size) const {
    if (size != groups())
      fatal(call.caller, argument.name, " is sized for ", size, " groups, but the plan has ",
            groups(), has_counts ? "" : ", as its setup had no counts");
  }

  ofg_plan *plan(const Call &call) {
    return plan_for(call, {}, [&] {
      std::vector<ofg_argument> own = arguments(binding.function, "data", call, "parameter");
      ofg_gp_spec spec = method_;
      spec.struct_size = sizeof spec;
      spec.source.text = binding.source;
      spec.kernel = as_function(binding.function, own);
      spec.x = handle("points");
      spec.counts = handle("counts");
      const Library &library = Library::get(call.caller);
      ofg_plan *made = nullptr;
      library.check(call.caller, library.gp_create(library.context, &spec, &made));
      return made;
    });
  }

private:
  ofg_gp_spec method_ = {};

  void read_method(const Call &call) {
    if (find("state_space"))
      method_.method = is_on(call, "state_space") ? OFG_GP_STATE_SPACE : OFG_GP_DENSE;
    if (!find("neighbours")) return;
    if (method_.method == OFG_GP_STATE_SPACE)
      fatal(call.caller, "neighbours asks for Vecchia's approximation, so state_space must be 0");
    method_.method = OFG_GP_VECCHIA;
    method_.neighbours = static_cast<int64_t>(positive(call, "neighbours"));
    if (find("given_order") && is_on(call, "given_order")) method_.order = OFG_GP_GIVEN;
  }
};

// These three serve an argument that is a list of reals, or a matrix whose columns are such lists.
inline int64_t column_count(const Value &value) {
  return value.dims.size() > 1 ? value.dims[1] : 1;
}

inline ofg_input columns_input(const Value &value, double *gradient) {
  auto shaped = [&](const ofg_array &flat) {
    return ofg_items(static_cast<double *>(flat.data), value.dims[0], column_count(value));
  };
  ofg_input flat = value.input(gradient);
  return {shaped(flat.value), shaped(flat.derivative)};
}

template <typename Argument, typename Scalar>
auto shaped_like(const Eigen::Matrix<Scalar, -1, -1> &columns) {
  constexpr int width = type_of<Argument>().base == Base::matrix ? -1 : 1;
  return Eigen::Matrix<Scalar, -1, width>(columns);
}

inline ofg_array columns_of(const Eigen::MatrixXd &matrix) {
  return ofg_items(matrix.data(), matrix.rows(), matrix.cols());
}

// A call whose arguments define a covariance matrix, through a kernel or outright.
class CovarianceCall : public Call {
public:
  using Call::Call;
  using Form = decltype(&ofg_gp_marginal);

  int64_t points = 0;
  int64_t noise_per = 0;

  // A request that has the covariance's inputs, and points into `inputs`.
  ofg_gp_call request(std::vector<ofg_input> &inputs, double *gradient = nullptr) const {
    for (const Value *parameter : parameters()) inputs.push_back(parameter->input(gradient));
    ofg_gp_call made = {};
    made.struct_size = sizeof made;
    made.parameters = inputs.data();
    made.parameter_count = static_cast<int64_t>(inputs.size());
    made.noise_per = noise_per;
    if (const Value *noise = find("noise_variance")) made.noise_variance = noise->input(gradient);
    return made;
  }

  ofg_status attempt(Form Library::*form, const ofg_gp_call &made) const {
    return (Library::get(caller).*form)(plan_, &made);
  }

  void run(Form Library::*form, const ofg_gp_call &made) const {
    Library::get(caller).check(caller, attempt(form, made));
  }

protected:
  ofg_plan *plan_ = nullptr;
};

class GpCall : public CovarianceCall {
public:
  GpSetup &setup;

  template <typename... Arguments>
  GpCall(const Declaration &declaration, const Arguments &...arguments)
      : CovarianceCall(Reading::all, declaration, arguments...),
        setup(Registry::get().setup_of<GpSetup>(*this)) {
    points = setup.points;
    for (const Value &value : values) check_size(value);
    const Value *noise = find("noise_variance");
    if (noise && noise->leading() == 1 && noise->count() == points && points == setup.groups()) {
      const std::string name = noise->argument->name;
      if (name == "point_noise_variance") noise_per = OFG_GP_PER_POINT;
      if (name == "group_noise_variance") noise_per = OFG_GP_PER_GROUP;
    }
    plan_ = setup.plan(*this);
  }

  void check_length(const Value &value, int64_t length, const char *noun) const {
    if (!value.dims.empty() && value.dims[0] != length)
      fatal(caller, value.argument->name, " has ", value.dims[0],
            value.dims.size() > 1 ? " rows" : " elements", ", but there are ", length, " ", noun);
  }

  void refuse_groups() const {
    if (setup.has_counts) fatal(caller, "the plan must be of one GP, but its setup had counts");
  }

private:
  void check_size(const Value &value) const {
    bool is_noise = value.has_role("noise_variance");
    if (value.has_role("parameter") && value.leading() == 1) {
      setup.check_per_group(*this, *value.argument, value.dims[0]);
    } else if (is_noise && setup.has_counts && value.leading() == 1) {
      if (value.count() != points && value.count() != setup.groups())
        fatal(caller, value.argument->name, " has ", value.count(), " elements, but there are ",
              points, " points in ", setup.groups(), " groups");
    } else if (is_noise || value.has_role("y") || value.has_role("z")) {
      check_length(value, points, "points");
    }
  }
};

} // namespace offgrad

#endif
