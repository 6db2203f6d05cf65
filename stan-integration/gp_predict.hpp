// The Stan functions of a kernel K that serve after the fit, and have no gradient: K_gp_predict_*
// and K_gp_loo_*.
#ifndef OFFGRAD_STAN_GP_PREDICT_HPP
#define OFFGRAD_STAN_GP_PREDICT_HPP

#include "gp_call.hpp"

namespace offgrad {

// A call that conditions on y, and asks the library for one output.
class PosteriorCall : public GpCall {
public:
  using Output = ofg_array ofg_gp_call::*;

  template <typename... Arguments>
  PosteriorCall(const Declaration &declaration, const Arguments &...arguments)
      : GpCall(declaration, arguments...) {
    static_assert(!any_var<Arguments...>, "offgrad's predictions have no gradient");
  }

  Eigen::MatrixXd leave_one_out(Output output) const {
    return fetch(&Library::gp_leave_one_out, output, points, columns());
  }

  Eigen::MatrixXd predict(Output output) const {
    refuse_groups();
    const Value &x_new = *find("new_points");
    const int64_t count = x_new.count();
    if (count > 0 && points > 0 && x_new.item_size() != setup.dimensions)
      fatal(caller, "the points of ", x_new.argument->name, " have ", x_new.item_size(),
            " dimensions, but the plan's have ", setup.dimensions);
    if (const Value *noise = find("new_noise_variance")) check_length(*noise, count, "new points");
    int64_t width = output == &ofg_gp_call::covariance ? count : columns();
    if (const Value *normals = find("normals")) {
      check_length(*normals, count, "new points");
      width = column_count(*normals);
      if (width > 0 && (columns() == 0 || width % columns() != 0))
        fatal(caller, normals->argument->name, " has ", width,
              " columns, which is no multiple of the ", columns(), " of ",
              find("y")->argument->name);
    }
    return fetch(&Library::gp_predict, output, count, width);
  }

private:
  int64_t columns() const { return find("y") ? column_count(*find("y")) : 1; }

  uint64_t bits_of(const Value &terms) const {
    if (terms.numbers.empty()) fatal(caller, "terms is empty");
    uint64_t bits = 0;
    for (double term : terms.numbers) {
      if (term < 1 || term > 64) fatal(caller, "terms has ", term, ", which is no term's number");
      bits |= uint64_t{1} << static_cast<int>(term - 1);
    }
    return bits;
  }

  Eigen::MatrixXd fetch(Form Library::*form, Output output, int64_t rows, int64_t width) const {
    Eigen::MatrixXd result(rows, width);
    if (result.size() == 0) return result;
    std::vector<ofg_input> inputs;
    ofg_gp_call made = request(inputs);
    // Variances do not depend on y, so their functions take none.
    const std::vector<double> zeros(find("y") ? 0 : points);
    made.y.value =
        find("y") ? columns_input(*find("y"), nullptr).value : ofg_vector(zeros.data(), points);
    if (const Value *x_new = find("new_points")) made.x_new = x_new->items();
    if (const Value *noise = find("new_noise_variance")) made.new_noise_variance = noise->items();
    if (const Value *normals = find("normals"))
      made.normals = columns_input(*normals, nullptr).value;
    if (const Value *terms = find("terms")) made.terms = bits_of(*terms);
    made.*output = columns_of(result);
    run(form, made);
    return result;
  }
};

template <typename Y, typename... Rest>
auto gp_predict_mean(const Declaration &caller, int plan, const Y &y, const Rest &...rest) {
  return shaped_like<Y>(PosteriorCall(caller, plan, y, rest...).predict(&ofg_gp_call::mean));
}

template <typename... Arguments>
Eigen::VectorXd gp_predict_variance(const Declaration &caller, const Arguments &...arguments) {
  return PosteriorCall(caller, arguments...).predict(&ofg_gp_call::variance);
}

template <typename... Arguments>
Eigen::MatrixXd gp_predict_covariance(const Declaration &caller, const Arguments &...arguments) {
  return PosteriorCall(caller, arguments...).predict(&ofg_gp_call::covariance);
}

template <typename Y, typename Points, typename Normals, typename... Rest>
auto gp_predict_draws(const Declaration &caller, int plan, const Y &y, const Points &x_new,
                      const Normals &normals, const Rest &...rest) {
  PosteriorCall call(caller, plan, y, x_new, normals, rest...);
  return shaped_like<Normals>(call.predict(&ofg_gp_call::draws));
}

template <typename Y, typename... Rest>
auto gp_loo_loglik(const Declaration &caller, int plan, const Y &y, const Rest &...rest) {
  PosteriorCall call(caller, plan, y, rest...);
  return shaped_like<Y>(call.leave_one_out(&ofg_gp_call::log_densities));
}

template <typename Y, typename... Rest>
auto gp_loo_mean(const Declaration &caller, int plan, const Y &y, const Rest &...rest) {
  return shaped_like<Y>(PosteriorCall(caller, plan, y, rest...).leave_one_out(&ofg_gp_call::mean));
}

template <typename... Arguments>
Eigen::VectorXd gp_loo_variance(const Declaration &caller, const Arguments &...arguments) {
  return PosteriorCall(caller, arguments...).leave_one_out(&ofg_gp_call::variance);
}

} // namespace offgrad

#endif
