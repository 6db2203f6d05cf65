// Makes a model a shared library with a C interface, which is what BridgeStan does to it.
#include <stan/io/json/json_data.hpp>
#include <stan/model/log_prob_grad.hpp>

stan::model::model_base &new_model(stan::io::var_context &, unsigned int, std::ostream *);

extern "C" void log_density_gradient(const char *json, const double *point, double *gradient) {
  std::istringstream text(json);
  stan::json::json_data data(text);
  std::unique_ptr<stan::model::model_base> model(&new_model(data, 0, nullptr));
  std::vector<double> parameters(point, point + model->num_params_r());
  std::vector<int> integers;
  std::vector<double> found;
  stan::model::log_prob_grad<true, true>(*model, parameters, integers, found);
  std::copy(found.begin(), found.end(), gradient);
}
