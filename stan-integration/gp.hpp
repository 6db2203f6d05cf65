// The Stan functions of a kernel K: K_gp_setup and K_gp_lpdf.
#ifndef OFFGRAD_STAN_GP_HPP
#define OFFGRAD_STAN_GP_HPP

#include "registry.hpp"

namespace offgrad {

class GpSetup : public Setup {
public:
  using Setup::Setup;

  // Checks an argument that has one element for all points, or one for each.
  void check_per_point(const Call &call, const Value &value) const {
    int64_t points = find("points")->dims[0];
    if (!value.dims.empty() && value.dims[0] != points)
      fatal(call.caller, value.argument->name, " has ", value.dims[0], " elements, but there are ",
            points, " points");
  }

  ofg_plan *plan(const Call &call) {
    return plan_for(call, {}, [&] {
      std::vector<ofg_argument> own = arguments(binding.function, "data", call, "parameter");
      ofg_gp_spec spec = {};
      spec.struct_size = sizeof spec;
      spec.source.text = binding.source;
      spec.kernel = as_function(binding.function, own);
      spec.x = handle("points");
      const Library &library = Library::get(call.caller);
      ofg_plan *made = nullptr;
      library.check(call.caller, library.gp_create(library.context, &spec, &made));
      return made;
    });
  }
};

inline double gp_marginal(const Call &call, double *gradient) {
  GpSetup &setup = Registry::get().setup_of<GpSetup>(call);
  const Value &y = *call.find("y");
  const Value &noise_variance = *call.find("noise_variance");
  setup.check_per_point(call, y);
  setup.check_per_point(call, noise_variance);
  std::vector<ofg_input> parameters;
  for (const Value *parameter : call.parameters()) parameters.push_back(parameter->input(gradient));
  double value = 0;
  ofg_gp_call request = {};
  request.struct_size = sizeof request;
  request.parameters = parameters.data();
  request.parameter_count = static_cast<int64_t>(parameters.size());
  request.noise_variance = noise_variance.input(gradient);
  request.y = y.input(gradient);
  request.value = ofg_vector(&value, 1);
  const Library &library = Library::get(call.caller);
  library.check(call.caller, library.gp_marginal(setup.plan(call), &request));
  return value;
}

template <typename... Arguments>
int gp_setup(const Declaration &caller, const Arguments &...arguments) {
  return Registry::get().set_up<GpSetup>(caller, arguments...);
}

template <typename... Arguments>
auto gp_lpdf(const Declaration &caller, const Arguments &...arguments) {
  Call call(Reading::all, caller, arguments...);
  return call.scalar<any_var<Arguments...>>(
      [&](double *gradient) { return gp_marginal(call, gradient); });
}

} // namespace offgrad

#endif
