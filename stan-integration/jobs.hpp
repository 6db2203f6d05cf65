// map_rect with STAN_MPI, in a program that `offgrad build` has outlined. Each rank has the jobs
// that Stan would give it, and evaluates all of them in one call of a term.
#ifndef OFFGRAD_STAN_JOBS_HPP
#define OFFGRAD_STAN_JOBS_HPP

#include "rank_jobs.hpp"

namespace offgrad {

// One call of map_rect in the program, as rank 0 sees it. As in Stan, its data is what came first.
class MapRect {
public:
  template <int CallId> static MapRect &get() {
    static MapRect *only = new MapRect; // Stan's threads may outlive any destructor of ours
    return *only;
  }

  // Both of these throw wherever Stan must do the work instead. `by_stan` gives its values.
  JobResults evaluate(JobOrder order, const JobParameters &parameters, const JobReals &x_r,
                      const JobIntegers &x_i, const std::function<Eigen::VectorXd()> &by_stan) {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      if (!is_set_up_ && !is_stans_) set_up(order, parameters, x_r, x_i);
    }
    JobResults results = exchange(order, parameters, {});
    if (!is_trusted_) compare(results.values, by_stan());
    return results;
  }

  JobResults exchange(JobOrder order, const JobParameters &parameters,
                      const Eigen::VectorXd &adjoint) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (is_stans_ || order.shape != shape_) throw std::runtime_error("the jobs run in Stan");
    const auto cluster = RankJobs::call_workers();
    JobResults results = RankJobs::join(order).evaluate(order, parameters, adjoint);
    if (results.outcome == JobOutcome::gone) is_stans_ = true;
    if (results.outcome != JobOutcome::done) throw std::domain_error("a job has failed");
    return results;
  }

  bool is_stans() const { return is_stans_; }

private:
  std::mutex mutex_;
  bool is_set_up_ = false;
  std::atomic<bool> is_stans_{read_offload() == Offload::never};
  std::atomic<bool> is_trusted_{false};
  std::array<int, 3> shape_ = {};

  // The cost rule sees all the jobs, so the number of ranks does not change its choice.
  void set_up(JobOrder order, const JobParameters &parameters, const JobReals &x_r,
              const JobIntegers &x_i) {
    try {
      OutlinedTerm whole(RankJobs::subject, job_sources[order.source]);
      const OutlinedTerm::Plan &plan =
          RankJobs::find_plan(whole, order, parameters, x_r, x_i).second;
      const bool is_on_cpu =
          std::strcmp(whole.library().plan_backend(plan.handle.get()), "cpu") == 0;
      order.division = is_on_cpu ? OFG_TERM_PART_ON_CPU : OFG_TERM_PART_ON_GPU;
      is_trusted_ = whole.has_solver();
    } catch (const std::exception &) {
      is_stans_ = true;
      throw;
    }
    order.action = JobAction::set_up;
    const auto cluster = RankJobs::call_workers();
    is_stans_ = !RankJobs::join(order).set_up(order, x_r, x_i);
    shape_ = order.shape;
    is_set_up_ = true;
  }

  void compare(const Eigen::VectorXd &ours, const Eigen::VectorXd &stans) {
    if (ours.size() != stans.size() || !stans.allFinite())
      throw std::domain_error("Stan's jobs give something else");
    for (int64_t i = 0; i < ours.size(); i++) {
      if (is_near(ours[i], stans[i])) continue;
      is_stans_ = true;
      const std::string what = "result " + std::to_string(i + 1);
      explain_stans(RankJobs::subject, describe_difference(what, ours[i], stans[i]));
      throw std::domain_error("Stan's jobs give something else");
    }
    is_trusted_ = true;
  }
};

// The results on Stan's tape. They came with the gradient of each job's sum, which is enough if a
// job's results all have one adjoint, as in `target += map_rect(...)`. If not, the ranks run again.
struct JobsOnTape {
  MapRect &call;
  JobOrder order;
  JobParameters parameters;
  JobResults results;
  std::vector<vari *> shared; // each is empty if those parameters are constant
  std::vector<vari *> own;

  void pull_back(const Eigen::VectorXd &adjoint) const {
    std::vector<double> weights;
    bool are_enough = true;
    int first = 0;
    for (int size : results.sizes) {
      weights.push_back(size ? adjoint[first] : 0);
      are_enough &= (adjoint.segment(first, size).array() == weights.back()).all();
      first += size;
    }
    if (are_enough) return add(results.gradients, weights);
    weights.assign(weights.size(), 1);
    JobOrder again = order;
    again.action = JobAction::pull_back;
    try {
      add(call.exchange(again, parameters, adjoint).gradients, weights);
    } catch (const std::exception &) { // Stan's reverse pass must not throw
      add(NAN * results.gradients, weights);
    }
  }

private:
  void add(const Eigen::MatrixXd &gradients, const std::vector<double> &weights) const {
    const int own_count = own.empty() ? 0 : order.own_count();
    for (size_t job = 0; job < weights.size(); job++) {
      const double *gradient = gradients.col(job).data();
      for (size_t i = 0; i < shared.size(); i++) shared[i]->adj_ += weights[job] * gradient[i];
      for (int i = 0; i < own_count; i++)
        own[job * own_count + i]->adj_ += weights[job] * gradient[order.shared_count() + i];
    }
  }
};

template <typename Vector> void collect_operands(const Vector &vector, std::vector<vari *> &into) {
  if constexpr (any_var<Vector>)
    for (int64_t i = 0; i < vector.size(); i++) into.push_back(vector[i].vi_);
}

// It stands in the place of Stan's map_rect, for the job function of this number in job_sources.
template <int Source, int CallId, typename Job, typename Shared, typename Own>
auto map_rect(const Shared &given, const std::vector<Eigen::Matrix<Own, -1, 1>> &own,
              const JobReals &x_r, const JobIntegers &x_i, std::ostream *stream) {
  using stan::math::value_of;
  using Result = Eigen::Matrix<stan::return_type_t<Shared, Own>, -1, 1>;
  constexpr bool is_var = any_var<Shared, Own>;
  const Eigen::Matrix<stan::scalar_type_t<Shared>, -1, 1> shared = given;
  const auto is_rectangular = [&](const auto &jobs) {
    return !jobs.empty() && jobs.size() == own.size() &&
           std::all_of(jobs.begin(), jobs.end(),
                       [&](const auto &job) { return job.size() == jobs[0].size(); });
  };
  MapRect &call = MapRect::get<CallId>();
  if constexpr (is_var || std::is_same_v<Result, Eigen::VectorXd>) {
    if (ranks::rank() == 0 && !call.is_stans() && is_rectangular(own) && is_rectangular(x_r) &&
        is_rectangular(x_i)) {
      try {
        const JobOrder order = {CallId,
                                Source,
                                is_var ? JobAction::gradient : JobAction::value,
                                {int(own.size()), int(shared.size()), int(own[0].size())}};
        JobParameters parameters(shared.size() + own[0].size(), own.size());
        parameters.topRows(shared.size()).colwise() = Eigen::VectorXd(value_of(shared));
        for (size_t job = 0; job < own.size(); job++)
          parameters.col(job).tail(own[0].size()) = value_of(own[job]);
        JobResults results = call.evaluate(order, parameters, x_r, x_i, [&] {
          std::ostringstream unread;
          return stan::math::map_rect<CallId, Job>(Eigen::VectorXd(value_of(shared)), value_of(own),
                                                   x_r, x_i, &unread);
        });
        if constexpr (is_var) {
          auto values = as_results(results.values);
          JobsOnTape *kept = stan::math::make_chainable_ptr(
              JobsOnTape{call, order, std::move(parameters), std::move(results)});
          collect_operands(shared, kept->shared);
          for (const auto &job : own) collect_operands(job, kept->own);
          stan::math::reverse_pass_callback([kept, values] { kept->pull_back(values.adj()); });
          return Result(values);
        } else {
          return Result(results.values);
        }
      } catch (const std::exception &) {
      }
    }
  }
  return Result(stan::math::map_rect<CallId, Job>(shared, own, x_r, x_i, stream));
}

} // namespace offgrad

#endif
