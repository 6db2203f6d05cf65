// Writes the draws of a program that `offgrad build` has outlined. Its terms give transformed
// parameters and generated quantities, and Stan draws the random numbers.
#ifndef OFFGRAD_STAN_DRAWS_HPP
#define OFFGRAD_STAN_DRAWS_HPP

#include <deque>

#include "outlined.hpp"

namespace offgrad {

// One that is being written. stanc hands its stream to every function, so that carries the rest.
struct Draw : std::ostringstream {
  Eigen::VectorXd result; // of the latest term
  // A hash of which terms have run, and of where their results are not finite. It is 0 if none has.
  uint64_t pattern = 0;
  bool is_finite = true;
  bool has_solver = false;

  static Draw &of(std::ostream *stream) { return static_cast<Draw &>(*stream); }

  void note(uint64_t fact) {
    pattern = (pattern ^ fact) * 0x9e3779b97f4a7c15 + (pattern >> 32) + 1;
  }

  // A copy of `value` that holds the result's elements from `first` on.
  template <typename T> T part(T value, int64_t first) const {
    fill(value, first);
    return value;
  }

private:
  template <typename T> void fill(T &value, int64_t &next) const {
    if constexpr (stan::is_std_vector<T>::value) {
      for (auto &element : value) fill(element, next);
    } else if constexpr (stan::is_eigen<T>::value) {
      std::copy_n(take(next, value.size()), value.size(), value.data());
    } else {
      value = static_cast<T>(*take(next, 1));
    }
  }

  const double *take(int64_t &next, int64_t count) const {
    if ((next += count) > result.size()) throw std::out_of_range("a variable has another size");
    return result.data() + next - count;
  }
};

class Draws {
public:
  using Numbers = Eigen::Map<Eigen::VectorXd>;

  explicit Draws(const std::vector<TermSource> &sources) {
    for (const TermSource &source : sources) terms_.emplace_back("a part of each draw", source);
  }

  // `whole` writes as stanc's program does, and `ours` calls `run`. If that fails in any way, Stan
  // starts again from the same random numbers, and so gives its own values or its own message.
  template <typename Random, typename Whole, typename Ours>
  void write(Random &random, Numbers draw, std::ostream *stream, const Whole &whole,
             const Ours &ours) {
    if (!are_all_stans()) {
      const Random start = random;
      try {
        Draw written;
        if (stream) written.copyfmt(*stream);
        ours(random, draw, &written);
        const auto write_aside = [&](Numbers stans) {
          Random same = start;
          std::ostringstream unread;
          whole(same, stans, &unread);
        };
        if (is_trusted(written) || agree(written, draw, write_aside)) {
          if (stream) *stream << written.str();
          return;
        }
      } catch (const std::exception &) {
      }
      random = start;
      draw.setConstant(NAN);
    }
    whole(random, draw, stream);
  }

  // CmdStan asks for the parameters alone as it starts. The terms of the transformed parameters are
  // then compiled, so that the first draw does not wait for that. `ours` has no room to write
  // those.
  template <typename Random, typename Ours>
  void rehearse(Random random, int64_t size, const Ours &ours) {
    if (has_rehearsed_.exchange(true) || are_all_stans()) return;
    try {
      Draw unread;
      Eigen::VectorXd parameters(size);
      ours(random, {parameters.data(), size}, &unread);
    } catch (const std::exception &) {
    }
  }

  // Returns whether the term has run. The last argument is the draw.
  template <size_t DataCount, typename... Arguments>
  int run(size_t which, std::tuple<Arguments &...> arguments) {
    constexpr size_t count = sizeof...(Arguments) - 1;
    OutlinedTerm &term = terms_[which];
    if (term.is_stans()) return 0;
    try {
      const Call call = term.read_parameters<DataCount, count>(arguments);
      ofg_term_spec spec = {};
      spec.is_for_values = 1;
      evaluate(which, term.find_plan<DataCount>(arguments, call, spec), call,
               Draw::of(std::get<count>(arguments)));
      return 1;
    } catch (const std::exception &) {
      return 0;
    }
  }

private:
  std::deque<OutlinedTerm> terms_;
  std::mutex mutex_;
  std::set<uint64_t> trusted_ = {0}; // patterns

  std::atomic<bool> has_rehearsed_{false};

  bool are_all_stans() const {
    return std::all_of(terms_.begin(), terms_.end(), std::mem_fn(&OutlinedTerm::is_stans));
  }

  // 0 for a finite number.
  static int kind_of(double x) { return std::isfinite(x) ? 0 : std::isnan(x) ? 1 : 2 + (x > 0); }

  void evaluate(size_t which, const OutlinedTerm::Plan &plan, const Call &call, Draw &draw) {
    OutlinedTerm &term = terms_[which];
    draw.result.resize(plan.result.size);
    term.run(term.library().term_evaluate, plan, call, nullptr, draw.result.data());
    draw.note(4 * which);
    draw.has_solver |= term.has_solver();
    if (draw.result.allFinite()) return;
    draw.is_finite = false;
    for (int64_t i = 0; i < draw.result.size(); i++)
      if (const int kind = kind_of(draw.result[i])) draw.note(4 * i + kind);
  }

  bool is_trusted(const Draw &written) {
    const std::lock_guard<std::mutex> lock(mutex_);
    return (written.has_solver && written.is_finite) || trusted_.count(written.pattern);
  }

  // The guard sees the first draw of each pattern: an element that is never set is NaN in all
  // draws, but where a formula overflows, Stan's may give something else.
  bool agree(const Draw &written, Numbers ours, const std::function<void(Numbers)> &write_aside) {
    Eigen::VectorXd stans = Eigen::VectorXd::Constant(ours.size(), NAN);
    write_aside({stans.data(), stans.size()});
    for (int64_t i = 0; i < ours.size(); i++)
      if (kind_of(ours[i]) != kind_of(stans[i])) return false;
    for (int64_t i = 0; i < ours.size() && !written.has_solver; i++) {
      if (kind_of(ours[i]) || is_near(ours[i], stans[i])) continue;
      const std::string what = "value " + std::to_string(i + 1) + " of the draw";
      for (OutlinedTerm &term : terms_) term.give_up(describe_difference(what, ours[i], stans[i]));
      return false;
    }
    const std::lock_guard<std::mutex> lock(mutex_);
    trusted_.insert(written.pattern);
    return true;
  }
};

} // namespace offgrad

// Members of stanc's class. Each argument is a TermSource. Both forms of write_array share one
// instance of each template, which keeps the build short.
#define OFFGRAD_DRAWS(...)                                                                         \
  std::shared_ptr<offgrad::Draws> offgrad_draws__ =                                                \
      std::make_shared<offgrad::Draws>(std::vector<offgrad::TermSource>{__VA_ARGS__});             \
                                                                                                   \
  template <typename T> static T offgrad_part(T shape__, int first__, std::ostream *draw__) {      \
    return offgrad::Draw::of(draw__).part(std::move(shape__), first__);                            \
  }                                                                                                \
                                                                                                   \
  template <typename Random, typename Reals>                                                       \
  void offgrad_write_array(Random &random__, Reals &reals__, std::vector<int> &integers__,         \
                           Reals &draw__, bool transformed__, bool generated__,                    \
                           std::ostream *stream__) const {                                         \
    offgrad_write__(random__, {reals__.data(), Eigen::Index(reals__.size())}, integers__,          \
                    {draw__.data(), Eigen::Index(draw__.size())}, transformed__, generated__,      \
                    stream__);                                                                     \
  }                                                                                                \
                                                                                                   \
  template <typename Random>                                                                       \
  void offgrad_write__(Random &random__, offgrad::Draws::Numbers reals__,                          \
                       std::vector<int> &integers__, offgrad::Draws::Numbers draw__,               \
                       bool transformed__, bool generated__, std::ostream *stream__) const {       \
    if (!transformed__ && !generated__)                                                            \
      offgrad_draws__->rehearse(                                                                   \
          random__, draw__.size(),                                                                 \
          [&](Random &from__, offgrad::Draws::Numbers into__, std::ostream *to__) {                \
            offgrad_write_ours(from__, reals__, integers__, into__, true, false, to__);            \
          });                                                                                      \
    offgrad_draws__->write(                                                                        \
        random__, draw__, stream__,                                                                \
        [&](Random &from__, offgrad::Draws::Numbers into__, std::ostream *to__) {                  \
          write_array_impl(from__, reals__, integers__, into__, transformed__, generated__, to__); \
        },                                                                                         \
        [&](Random &from__, offgrad::Draws::Numbers into__, std::ostream *to__) {                  \
          offgrad_write_ours(from__, reals__, integers__, into__, transformed__, generated__,      \
                             to__);                                                                \
        });                                                                                        \
  }

// One for each of those terms.
#define OFFGRAD_DRAW_TERM(which, data_count)                                                       \
  template <typename... Arguments> int offgrad_draw##which(Arguments &&...arguments__) const {     \
    return offgrad_draws__->run<data_count>(which, std::tie(arguments__...));                      \
  }

#endif
