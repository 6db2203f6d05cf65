// What a setup call leaves behind: its data in the library's cache, and the plans made from it.
#ifndef OFFGRAD_STAN_SETUP_HPP
#define OFFGRAD_STAN_SETUP_HPP

#include "plans.hpp"

namespace offgrad {

// A setup's argument.
struct Datum {
  const Argument *argument;
  std::vector<int64_t> dims;
  std::shared_ptr<ofg_data> handle;
  int64_t scope;

  Datum(const Declaration &caller, const Value &value)
      : argument(value.argument), dims(value.dims), scope(OFG_SHARED) {
    const Library &library = Library::get(caller);
    ofg_array array = value.items();
    std::vector<int32_t> integers;
    if (argument->type.base == Base::integer) {
      integers.assign(value.numbers.begin(), value.numbers.end());
      array = ofg_int_items(integers.data(), array.size, array.count);
    }
    if (value.has_role("ts") && !dims.empty()) { // an item is a list of times, not one of them
      array = ofg_items(value.numbers.data(), dims.back(), dims.size() > 1 ? dims[0] : 1);
    }
    ofg_data *data = nullptr;
    library.check(caller, library.data_put(library.context, OFG_UID_FROM_CONTENT, &array, &data));
    handle.reset(data, library.data_release);
  }

  bool has_role(const char *role) const { return std::strcmp(argument->role, role) == 0; }

  ofg_argument as_argument() const {
    ofg_argument result = {handle.get(), scope, {}};
    std::copy(dims.begin() + argument->leading, dims.end(), result.dims);
    return result;
  }
};

// Each primitive derives from this, and has a constructor that checks the shapes of its call.
class Setup {
public:
  const Binding &binding;
  std::vector<Datum> data;

  Setup(const Call &call, std::vector<Datum> held)
      : binding(*call.caller.binding), data(std::move(held)) {}
  virtual ~Setup() = default;

protected:
  static double positive(const Call &call, const char *role) {
    const Value &value = *call.find(role);
    if (!(value.numbers[0] > 0))
      fatal(call.caller, value.argument->name, " is ", value.numbers[0], ", but must be positive");
    return value.numbers[0];
  }

  static bool is_on(const Call &call, const char *role) {
    double setting = call.find(role)->numbers[0];
    if (setting != 0 && setting != 1)
      fatal(call.caller, role, " is ", setting, ", but must be 0 or 1");
    return setting == 1;
  }

  const Datum *find(const char *role) const {
    for (const Datum &datum : data)
      if (datum.has_role(role)) return &datum;
    return nullptr;
  }

  ofg_data *handle(const char *role) const {
    const Datum *datum = find(role);
    return datum ? datum->handle.get() : nullptr;
  }

  // A function's own arguments: its data from the setup, and its parameters' shapes from a call.
  std::vector<ofg_argument> arguments(const Function &function, const char *data_role,
                                      const Call &call, const char *parameter_role) const {
    std::vector<ofg_argument> result;
    auto datum = data.begin();
    auto value = call.values.begin();
    for (bool is_data : function.is_data) {
      if (is_data) {
        while (!datum->has_role(data_role)) ++datum;
        result.push_back((datum++)->as_argument());
      } else {
        while (!value->has_role(parameter_role)) ++value;
        std::vector<int64_t> dims = (value++)->item_dims();
        result.push_back({});
        std::copy(dims.begin(), dims.end(), result.back().dims);
      }
    }
    return result;
  }

  // The plan for `sizes` and the shapes of the call's parameters, which `create` makes.
  template <typename Create>
  ofg_plan *plan_for(const Call &call, std::vector<int64_t> sizes, const Create &create) {
    for (const Value *parameter : call.parameters())
      sizes.insert(sizes.end(), parameter->dims.begin() + parameter->leading(),
                   parameter->dims.end());
    return plans_.find(call, sizes, create);
  }

private:
  Plans plans_;
};

inline ofg_function as_function(const Function &function,
                                const std::vector<ofg_argument> &arguments) {
  return {function.name, arguments.data(), static_cast<int64_t>(arguments.size())};
}

} // namespace offgrad

#endif
