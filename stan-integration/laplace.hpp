// The Laplace approximation over a kernel K: K_gp_laplace_FAMILY_lpmf and
// K_gp_laplace_FAMILY_draws.
#ifndef OFFGRAD_STAN_LAPLACE_HPP
#define OFFGRAD_STAN_LAPLACE_HPP

#include "gp_call.hpp"

namespace offgrad {

class LaplaceCall : public GpCall {
public:
  template <typename... Arguments>
  LaplaceCall(int64_t family, const Declaration &declaration, const Arguments &...arguments)
      : GpCall(declaration, arguments...) {
    refuse_groups();
    const Library &library = Library::get(caller);
    const std::shared_ptr<ofg_data> index = put("index"), trials = put("trials");
    const auto name = [&](const std::shared_ptr<ofg_data> &data) {
      return data ? static_cast<int64_t>(library.data_uid(data.get())) : 0;
    };
    plan_ = setup.plan_for(*this, {-family, name(index), name(trials)}, [&] {
      ofg_laplace_spec spec = {sizeof spec, plan_, family, trials.get()};
      spec.index = index.get();
      ofg_plan *made = nullptr;
      library.check(caller, library.laplace_create(library.context, &spec, &made));
      return made;
    });
  }

  double marginal(double *gradient) const {
    double value = 0;
    std::vector<ofg_input> inputs;
    ofg_laplace_call made = describe(inputs, gradient);
    made.value = ofg_vector(&value, 1);
    Library::get(caller).check(caller, Library::get(caller).laplace_marginal(plan_, &made));
    return value;
  }

  Eigen::MatrixXd draws() const {
    const Value &x_new = *find("new_points"), &normals = *find("normals");
    check_length(normals, x_new.count(), "new points");
    Eigen::MatrixXd result(x_new.count(), column_count(normals));
    if (result.size() == 0) return result;
    std::vector<ofg_input> inputs;
    ofg_laplace_call made = describe(inputs, nullptr);
    made.x_new = x_new.items();
    made.new_noise_variance = find("new_noise_variance")->items();
    made.normals = columns_input(normals, nullptr).value;
    made.draws = columns_of(result);
    Library::get(caller).check(caller, Library::get(caller).laplace_predict(plan_, &made));
    return result;
  }

private:
  std::shared_ptr<ofg_data> put(const char *role) const {
    return find(role) ? Datum(caller, *find(role)).handle : nullptr;
  }

  // It points into `inputs`.
  ofg_laplace_call describe(std::vector<ofg_input> &inputs, double *gradient) const {
    ofg_laplace_call made = {sizeof made};
    made.noise_variance = request(inputs, gradient).noise_variance;
    if (const Value *auxiliary = find("auxiliary")) inputs.push_back(auxiliary->input(gradient));
    made.parameters = inputs.data();
    made.parameter_count = static_cast<int64_t>(inputs.size());
    made.y = find("outcomes")->items();
    made.mean = find("mean")->input(gradient);
    return made;
  }
};

#define OFFGRAD_LAPLACE(family, number)                                                            \
  template <typename... Arguments>                                                                 \
  auto gp_laplace_##family##_lpmf(const Declaration &caller, const Arguments &...arguments) {      \
    const LaplaceCall call(number, caller, arguments...);                                          \
    return call.scalar<any_var<Arguments...>>(                                                     \
        [&](double *gradient) { return call.marginal(gradient); });                                \
  }                                                                                                \
                                                                                                   \
  template <typename Points, typename Normals, typename... Rest>                                   \
  auto gp_laplace_##family##_draws(const Declaration &caller, int plan, const Points &x_new,       \
                                   const Normals &normals, const Rest &...rest) {                  \
    static_assert(!any_var<Normals, Rest...>, "offgrad's predictions have no gradient");           \
    return shaped_like<Normals>(                                                                   \
        LaplaceCall(number, caller, plan, x_new, normals, rest...).draws());                       \
  }

OFFGRAD_LAPLACE(bernoulli_logit, OFG_GLM_BERNOULLI_LOGIT)
OFFGRAD_LAPLACE(binomial_logit, OFG_GLM_BINOMIAL_LOGIT)
OFFGRAD_LAPLACE(poisson_log, OFG_GLM_POISSON_LOG)
OFFGRAD_LAPLACE(neg_binomial_2_log, OFG_GLM_NEG_BINOMIAL_2_LOG)

#undef OFFGRAD_LAPLACE

} // namespace offgrad

#endif
