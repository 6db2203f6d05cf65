// An ODE setup: how its data divides into members and records, and its plans.
#ifndef OFFGRAD_STAN_ENSEMBLE_HPP
#define OFFGRAD_STAN_ENSEMBLE_HPP

#include <string_view>

#include "doses.hpp"
#include "setup.hpp"

namespace offgrad {

// A size that several arguments must agree on.
struct Extent {
  const char *noun;
  int64_t size = 1;
  const char *witness = nullptr; // the first argument that told it

  void agree(const Call &call, const char *name, int64_t told) {
    if (witness && told != size)
      fatal(call.caller, name, " is sized for ", told, " ", noun, ", but ", witness, " for ", size);
    if (!witness) *this = {noun, told, name};
  }
};

class Ensemble : public Setup {
public:
  Ensemble(const Call &call, std::vector<Datum> held) : Setup(call, std::move(held)) {
    read_times(call);
    for (Datum &datum : data) {
      bool per_member = datum.has_role("t0") || datum.has_role("data") ||
                        datum.has_role("initial_data") || datum.has_role("guard_data") ||
                        datum.has_role("event_data");
      if (per_member && datum.argument->leading == 1) take_per_member(call, datum);
    }
    if (const Datum *counts = find("dose_counts"))
      members_.agree(call, "dose_counts", counts->dims[0]);
    if (const Datum *observations = find("observations"))
      read_observations(call, observations->argument->leading == 1);
    if (find("time")) read_doses(call);
    read_solver(call);
  }

  // If the setup's data is all shared, an evaluation's arguments tell how many members there are.
  int64_t members(const Call &call) const {
    Extent extent = members_;
    for (const Value &value : call.values)
      if (value.leading() == 1) extent.agree(call, value.argument->name, value.dims[0]);
    return extent.size;
  }

  bool is_ragged() const { return find("counts") != nullptr; }
  int64_t records(int64_t members) const {
    return is_ragged() ? times_.size : members * times_.size;
  }
  int64_t times_per_member() const { return times_.size; }
  int64_t record_size(int64_t states) const {
    const Datum *outputs = find("outputs");
    return outputs ? outputs->dims[0] : states;
  }

  ofg_plan *plan(const Call &call, int64_t members, bool observed) {
    int64_t states = call.find("initial_state")->item_size();
    return plan_for(call, {observed, members, states},
                    [&] { return create(call, members, states, observed); });
  }

private:
  Extent members_ = {"members"};
  Extent times_ = {"times"}; // of each member or, with counts, of them all
  ofg_ode_spec solver_ = {}; // the fields that choose and tune the method

  // The library would read 0 as its default.
  void read_solver(const Call &call) {
    if (find("rtol")) solver_.rtol = positive(call, "rtol");
    if (const Datum *atol = find("atol"); atol && atol->argument->leading == 1)
      solver_.state_atol = handle("atol");
    else if (atol)
      solver_.atol = positive(call, "atol");
    if (find("max_step")) solver_.max_step = positive(call, "max_step");
    if (find("max_steps")) solver_.max_steps = static_cast<int64_t>(positive(call, "max_steps"));
    if (find("stiff")) solver_.method = is_on(call, "stiff") ? OFG_ODE_STIFF : OFG_ODE_RK45;
    if (find("single_precision") && is_on(call, "single_precision"))
      solver_.precision = OFG_FLOAT32;
  }

  void take_per_member(const Call &call, Datum &datum) {
    members_.agree(call, datum.argument->name, datum.dims[0]);
    datum.scope = OFG_PER_MEMBER;
  }

  void refuse_rectangle(const Call &call, const Argument &argument) const {
    if (is_ragged())
      fatal(call.caller, "with counts, ", argument.name,
            " must list all records along one dimension, not by member and time");
  }

  void read_times(const Call &call) {
    const Datum &times = *find("ts");
    times_.agree(call, times.argument->name, times.dims.back());
    if (times.argument->leading == 2) {
      refuse_rectangle(call, *times.argument);
      members_.agree(call, times.argument->name, times.dims[0]);
    }
    if (const Datum *counts = find("counts")) members_.agree(call, "counts", counts->dims[0]);
  }

  // The observations, which are `flat` if one dimension lists all records, and their model's data.
  void read_observations(const Call &call, bool flat) {
    if (flat && !members_.witness) members_.agree(call, find("observations")->argument->name, 1);
    for (Datum &datum : data) {
      bool is_observations = datum.has_role("observations");
      if (!is_observations && !datum.has_role("observation_data")) continue;
      const char *name = datum.argument->name;
      if (datum.argument->leading == 2) {
        refuse_rectangle(call, *datum.argument);
        members_.agree(call, name, datum.dims[0]);
        times_.agree(call, name, datum.dims[1]);
        datum.scope = OFG_PER_RECORD;
      } else if (is_observations) {
        if (datum.dims[0] != records(members_.size))
          fatal(call.caller, name, " has ", datum.dims[0], " records, but the times make ",
                records(members_.size));
        datum.scope = OFG_PER_RECORD;
      } else if (datum.argument->leading == 1 && flat) {
        datum.scope = scope_by_size(call, datum);
      } else if (datum.argument->leading == 1) {
        take_per_member(call, datum);
      }
    }
  }

  // Beside flat observations, data per member and data per record have the same type.
  int64_t scope_by_size(const Call &call, const Datum &datum) const {
    bool per_record = datum.dims[0] == records(members_.size);
    bool per_member = datum.dims[0] == members_.size;
    if (!per_record && !per_member)
      fatal(call.caller, datum.argument->name, " has ", datum.dims[0], " items, but there are ",
            members_.size, " members and ", records(members_.size), " records");
    const Value *counts = call.find("counts");
    if (per_record && per_member && counts &&
        std::count(counts->numbers.begin(), counts->numbers.end(), 0) > 0)
      fatal(call.caller, datum.argument->name, " could be per member or per record, as there are ",
            members_.size, " of each; leave out the members that have no records");
    return per_record ? OFG_PER_RECORD : OFG_PER_MEMBER;
  }

  void read_doses(const Call &call) {
    const int64_t rows = count_dosing_records(call);
    std::vector<Datum *> undecided;
    for (Datum &datum : data) {
      if (!datum.has_role("dose_data") || datum.argument->leading == 0) continue;
      if (name_ends_with(datum, "_per_dose")) {
        if (datum.dims[0] != rows)
          fatal(call.caller, datum.argument->name, " has ", datum.dims[0], " items, but there are ",
                rows, " dosing records");
        datum.scope = OFG_PER_DOSE;
      } else if (name_ends_with(datum, "_per_member")) {
        take_per_member(call, datum);
      } else if (datum.dims[0] == rows) {
        undecided.push_back(&datum);
      } else if (members_.witness && datum.dims[0] != members_.size) {
        fatal(call.caller, datum.argument->name, " has ", datum.dims[0], " items, but there are ",
              members_.size, " members and ", rows, " dosing records");
      } else {
        take_per_member(call, datum);
      }
    }
    for (Datum *datum : undecided) {
      bool could_be_members = members_.witness ? members_.size == rows : rows > 0;
      if (could_be_members && !has_one_dose_each(call))
        fatal(call.caller, datum->argument->name,
              " could be per member or per dosing record; in the declaration, end its name with "
              "_per_member or _per_dose");
      datum->scope = OFG_PER_DOSE;
    }
  }

  static bool name_ends_with(const Datum &datum, std::string_view suffix) {
    std::string_view name = datum.argument->name;
    return name.size() >= suffix.size() && name.substr(name.size() - suffix.size()) == suffix;
  }

  // The library goes by the number of elements, which a 2 by 2 matrix shares with a diagonal of 4.
  void check_mass(const Call &call, int64_t states) const {
    const Datum *mass = find("mass");
    if (!mass || (mass->dims.front() == states && mass->dims.back() == states)) return;
    if (mass->dims.size() == 1)
      fatal(call.caller, "mass has ", mass->dims[0], " elements, but there are ", states,
            " states");
    fatal(call.caller, "mass is ", mass->dims[0], " by ", mass->dims[1], ", but there are ", states,
          " states");
  }

  ofg_doses dose_columns() const {
    ofg_doses doses = {};
    doses.counts = handle("dose_counts");
    doses.time = handle("time");
    doses.amt = handle("amt");
    doses.cmt = handle("cmt");
    doses.rate = handle("rate");
    doses.evid = handle("evid");
    doses.ii = handle("ii");
    doses.addl = handle("addl");
    doses.ss = handle("ss");
    doses.before_records = handle("before_records");
    return doses;
  }

  ofg_plan *create(const Call &call, int64_t members, int64_t states, bool observed) const {
    std::vector<ofg_argument> own = arguments(binding.function, "data", call, "parameter");
    std::vector<ofg_argument> dosed_own =
        arguments(binding.dose_model, "dose_data", call, "dose_parameter");
    std::vector<ofg_argument> initial_own =
        arguments(binding.initial_state, "initial_data", call, "initial_parameter");
    std::vector<ofg_argument> guard_own =
        arguments(binding.guard, "guard_data", call, "guard_parameter");
    std::vector<ofg_argument> event_own =
        arguments(binding.event, "event_data", call, "event_parameter");
    std::vector<ofg_argument> observed_own;
    check_mass(call, states);
    ofg_ode_spec spec = solver_;
    spec.struct_size = sizeof spec;
    spec.source.text = binding.source;
    spec.rhs = as_function(binding.function, own);
    if (observed) {
      const Datum *observations = find("observations");
      if (!observations) fatal(call.caller, "the plan was set up without observations");
      observed_own =
          arguments(binding.observation_model, "observation_data", call, "observation_parameter");
      spec.observation_model = as_function(binding.observation_model, observed_own);
      spec.observations = observations->as_argument();
    }
    spec.states = states;
    spec.members = members;
    spec.t0 = handle("t0");
    spec.ts = handle("ts");
    spec.counts = handle("counts");
    spec.mass = handle("mass");
    spec.outputs = handle("outputs");
    spec.accumulators = handle("accumulators");
    spec.initial_state = as_function(binding.initial_state, initial_own);
    spec.guard = as_function(binding.guard, guard_own);
    spec.event = as_function(binding.event, event_own);
    spec.doses = dose_columns();
    spec.dose_dur = handle("dur");
    spec.doses.model = as_function(binding.dose_model, dosed_own);
    const Library &library = Library::get(call.caller);
    ofg_plan *made = nullptr;
    library.check(call.caller, library.ode_create(library.context, &spec, &made));
    return made;
  }
};

} // namespace offgrad

#endif
