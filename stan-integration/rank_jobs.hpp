// A rank's share of a map_rect's jobs, and the messages by which rank 0 has them evaluated.
#ifndef OFFGRAD_STAN_RANK_JOBS_HPP
#define OFFGRAD_STAN_RANK_JOBS_HPP

#include <map>

#include "outlined.hpp"

namespace offgrad {

// One for each job function that can move. Workers have them, though they never make the model.
extern const std::vector<TermSource> job_sources;

inline TermSource job_source(const char *library, const char *text, const char *function) {
  return {library,
          text,
          function,
          {{"x_r", {Base::real, 2}, "data", 0},
           {"x_i", {Base::integer, 2}, "data", 0},
           {"shared_count", {Base::integer, 0}, "data", 0}},
          {{"a job's parameters", {Base::vector, 1}, "parameter", 0}}};
}

using JobReals = std::vector<std::vector<double>>;
using JobIntegers = std::vector<std::vector<int>>;
using JobParameters = Eigen::MatrixXd; // a column for each job: the shared ones, and then its own

enum class JobAction { set_up, value, gradient, pull_back };
enum class JobOutcome { done, failed, gone }; // a rank that is gone leaves all later calls to Stan

struct JobOrder {
  int call;
  int source;
  JobAction action;
  std::array<int, 3> shape;
  int64_t division = OFG_TERM_WHOLE; // of the plans that it sets up

  int job_count() const { return shape[0]; }
  int shared_count() const { return shape[1]; }
  int own_count() const { return shape[2]; }
  int width() const { return shared_count() + own_count(); }
};

// Of all the jobs, on rank 0.
struct JobResults {
  JobOutcome outcome = JobOutcome::done;
  std::vector<int> sizes;
  Eigen::VectorXd values;
  Eigen::MatrixXd gradients; // laid out as the parameters
};

// All ranks call the same members in the same order, and only rank 0's arguments count. Nothing
// that fails on one rank may keep it from the next message.
class RankJobs {
public:
  static constexpr const char *subject = "a map_rect";

  // Stan's workers listen for commands. This one has them call distributed_apply.
  static std::unique_lock<std::mutex> call_workers() {
    return stan::math::mpi_broadcast_command<stan::math::mpi_distributed_apply<RankJobs>>();
  }

  static void distributed_apply() {
    JobOrder order = {};
    RankJobs &jobs = join(order);
    if (order.action == JobAction::set_up)
      jobs.set_up(order, {}, {});
    else
      jobs.evaluate(order, {}, {});
  }

  static RankJobs &join(JobOrder &order) {
    static auto *by_call = new std::map<int, RankJobs>;
    MPI_Bcast(&order, sizeof order, MPI_BYTE, 0, MPI_COMM_WORLD);
    return by_call->try_emplace(order.call, order).first->second;
  }

  static std::pair<Call, const OutlinedTerm::Plan &>
  find_plan(OutlinedTerm &term, const JobOrder &order, const JobParameters &parameters,
            const JobReals &x_r, const JobIntegers &x_i) {
    std::vector<Eigen::VectorXd> by_job;
    for (int64_t job = 0; job < parameters.cols(); job++) by_job.push_back(parameters.col(job));
    const int shared_count = order.shared_count();
    const auto arguments = std::tie(x_r, x_i, shared_count, by_job);
    Call call = term.read_parameters<3, 4>(arguments);
    call.values[0].is_var = true;
    ofg_term_spec spec = {};
    spec.division = order.division;
    const OutlinedTerm::Plan &plan = term.find_plan<3>(arguments, call, spec);
    return {std::move(call), plan};
  }

  explicit RankJobs(const JobOrder &order)
      : term_(subject, job_sources[order.source], Offload::always),
        job_counts_(stan::math::mpi_map_chunks(order.job_count())),
        job_count_(job_counts_[ranks::rank()]), result_sizes_(job_counts_.size()) {}

  // Returns whether every rank has its plan.
  bool set_up(const JobOrder &order, const JobReals &x_r, const JobIntegers &x_i) {
    const JobReals reals = scatter_rows(x_r);
    const JobIntegers integers = scatter_rows(x_i);
    int size = 0;
    try {
      const JobParameters any = JobParameters::Zero(order.width(), job_count_);
      if (job_count_ > 0) size = find_plan(term_, order, any, reals, integers).second.result.size;
    } catch (const std::exception &) {
      size = -1;
    }
    MPI_Allgather(&size, 1, MPI_INT, result_sizes_.data(), 1, MPI_INT, MPI_COMM_WORLD);
    return *std::min_element(result_sizes_.begin(), result_sizes_.end()) >= 0;
  }

  // A rank's reply is its outcome, the term's result, and any gradients.
  JobResults evaluate(const JobOrder &order, const JobParameters &parameters,
                      const Eigen::VectorXd &adjoint) {
    const int rank = ranks::rank();
    const int width = order.action == JobAction::value ? 0 : order.width();
    JobParameters own(order.width(), job_count_);
    scatter(parameters.data(), times(order.width()), own.data());
    std::vector<double> own_adjoint(result_sizes_[rank], 1);
    if (order.action == JobAction::pull_back)
      scatter(with_lengths(adjoint).data(), result_sizes_, own_adjoint.data());
    std::vector<int> reply_sizes = times(width);
    for (size_t i = 0; i < reply_sizes.size(); i++) reply_sizes[i] += 1 + result_sizes_[i];
    std::vector<double> reply(reply_sizes[rank]);
    reply[0] = static_cast<int>(run(order, own, own_adjoint, reply.data() + 1));
    std::vector<double> replies(rank == 0 ? stan::math::sum(reply_sizes) : 0);
    MPI_Gatherv(reply.data(), reply_sizes[rank], MPI_DOUBLE, replies.data(), reply_sizes.data(),
                starts_of(reply_sizes).data(), MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return rank == 0 ? read_replies(order, width, replies.data()) : JobResults{};
  }

private:
  OutlinedTerm term_;
  const std::vector<int> job_counts_; // of each rank
  const int job_count_;
  std::vector<int> result_sizes_; // of each rank's term
  std::vector<int> job_sizes_;    // on rank 0, after an evaluation

  std::vector<int> times(int size) const {
    std::vector<int> sizes = job_counts_;
    for (int &each : sizes) each *= size;
    return sizes;
  }

  static std::vector<int> starts_of(const std::vector<int> &sizes) {
    std::vector<int> starts(sizes.size());
    std::partial_sum(sizes.begin(), sizes.end() - 1, starts.begin() + 1);
    return starts;
  }

  template <typename T> static void scatter(const T *all, const std::vector<int> &sizes, T *own) {
    const MPI_Datatype type = boost::mpi::get_mpi_datatype(T());
    MPI_Scatterv(all, sizes.data(), starts_of(sizes).data(), type, own, sizes[ranks::rank()], type,
                 0, MPI_COMM_WORLD);
  }

  template <typename T>
  std::vector<std::vector<T>> scatter_rows(const std::vector<std::vector<T>> &rows) const {
    int size = rows.empty() ? 0 : rows[0].size();
    MPI_Bcast(&size, 1, MPI_INT, 0, MPI_COMM_WORLD);
    std::vector<T> all;
    for (const std::vector<T> &row : rows) all.insert(all.end(), row.begin(), row.end());
    std::vector<T> flat(size_t(size) * job_count_);
    scatter(all.data(), times(size), flat.data());
    std::vector<std::vector<T>> own;
    for (size_t job = 0; job < job_count_; job++)
      own.emplace_back(flat.begin() + job * size, flat.begin() + (job + 1) * size);
    return own;
  }

  // In the term's result, a job's values come after their number.
  std::vector<double> with_lengths(const Eigen::VectorXd &adjoint) const {
    std::vector<double> all;
    const double *next = adjoint.data();
    for (int size : job_sizes_) {
      all.push_back(0);
      all.insert(all.end(), next, next + size);
      next += size;
    }
    return all;
  }

  JobOutcome run(const JobOrder &order, const JobParameters &own,
                 const std::vector<double> &adjoint, double *result) {
    if (job_count_ == 0) return JobOutcome::done;
    try {
      const auto [call, plan] = find_plan(term_, order, own, {}, {});
      if (order.action == JobAction::value)
        term_.run(term_.library().term_evaluate, plan, call, nullptr, result);
      else
        term_.run(term_.library().term_pullback, plan, call, result + plan.result.size, result,
                  adjoint.data());
      return JobOutcome::done;
    } catch (const std::exception &) {
      return term_.is_stans() ? JobOutcome::gone : JobOutcome::failed;
    }
  }

  JobResults read_replies(const JobOrder &order, int width, const double *next) {
    JobResults all;
    all.values.resize(stan::math::sum(result_sizes_) - order.job_count());
    all.gradients.resize(width, order.job_count());
    double *value = all.values.data();
    double *gradient = all.gradients.data();
    for (size_t rank = 0; rank < job_counts_.size(); rank++) {
      all.outcome = std::max(all.outcome, static_cast<JobOutcome>(int(*next++)));
      const double *gradients = next + result_sizes_[rank];
      for (; all.outcome == JobOutcome::done && next < gradients; next += all.sizes.back()) {
        all.sizes.push_back(*next++);
        value = std::copy_n(next, all.sizes.back(), value);
      }
      next = gradients + size_t(width) * job_counts_[rank];
      gradient = std::copy(gradients, next, gradient);
    }
    if (all.outcome == JobOutcome::done) job_sizes_ = all.sizes;
    return all;
  }
};

} // namespace offgrad

STAN_REGISTER_MPI_DISTRIBUTED_APPLY(offgrad::RankJobs)

#endif
