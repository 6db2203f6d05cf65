// The library's calls for a term, whether a program declares it or `offgrad build` has made it.
#ifndef OFFGRAD_STAN_TERM_CALL_HPP
#define OFFGRAD_STAN_TERM_CALL_HPP

#include "setup.hpp"

namespace offgrad {

// `spec` has any options.
inline ofg_status create_term(const Declaration &caller, const std::vector<ofg_argument> &arguments,
                              ofg_term_spec spec, ofg_plan **plan) {
  spec.struct_size = sizeof spec;
  spec.source.text = caller.binding->source;
  spec.function = as_function(caller.binding->function, arguments);
  const Library &library = Library::get(caller);
  return library.term_create(library.context, &spec, plan);
}

using TermForm = decltype(&ofg_term_evaluate);

inline ofg_status call_term(TermForm form, ofg_plan *plan, const Call &call, double *gradient,
                            ofg_array value, ofg_array adjoint = {}) {
  std::vector<ofg_input> inputs;
  for (const Value *parameter : call.parameters()) inputs.push_back(parameter->input(gradient));
  ofg_term_call request = {};
  request.struct_size = sizeof request;
  request.parameters = inputs.data();
  request.parameter_count = static_cast<int64_t>(inputs.size());
  request.value = value;
  request.adjoint = adjoint;
  return form(plan, &request);
}

// The dimensions of a term's result, and the number of its elements.
struct TermShape {
  std::array<int64_t, OFG_MAX_RANK> dims = {};
  int64_t size = 1;

  TermShape() = default;
  TermShape(const Declaration &caller, const ofg_plan *plan) {
    const Library &library = Library::get(caller);
    int64_t rank = 0;
    library.check(caller, library.term_result_dims(plan, &rank, dims.data()));
    for (int64_t axis = 0; axis < rank; axis++) size *= dims[axis];
  }
};

} // namespace offgrad

#endif
