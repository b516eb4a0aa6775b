// Many binary fits by the one solver, with the threads shared out between fits. Each fit is a
// member. One that is no ordinary success is only reported as such: its cause is the caller's to
// find.
#pragma once

#include "fastlogit/units.hpp"

namespace fastlogit::many {

// Calls fit(k, team, thread) for each member. `cost(k)` is rough, in nanoseconds. A member with
// much of the work has the whole team, and the others one thread each, which gives the same bits.
template <class Cost, class Fit>
void each_member(Index count, Team& team, Cost cost, Fit fit) {
  double total = 0, open = 0;
  for (Index k = 0; k < count; ++k) total += cost(k);
  const auto is_large = [&](Index k) { return cost(k) > std::max(1e6, total / (2 * team.size())); };
  std::vector<Index> ends;  // Of runs of members that are worth handing to a thread.
  for (Index k = 0; k < count; ++k) {
    if (is_large(k)) fit(k, team, 0);
    if ((open += cost(k)) > 2e5 || k + 1 == count) ends.push_back(k + 1), open = 0;
  }
  team.run(Index(ends.size()), total, [&](Index run, int thread) {
    Team alone(1, [&] {
      if (!team.proceed(thread)) throw std::runtime_error("another thread has failed");
    });
    for (Index k = run ? ends[run - 1] : 0; k < ends[run]; ++k)
      if (!is_large(k)) fit(k, alone, thread);
  });
}

inline double fit_cost(const Design& design, Index rows) {
  return 2e4 + double(rows) * (15 + 2 * (double(design.dense_terms()) + design.entries_per_row()));
}

// A fit of like rows, whose coefficients and curvature start a member as they would the next
// penalty of a path. The member ends on its own exact Hessian, which alone would show a term that
// it lacks.
struct Guide {
  Vector coef;
  Matrix hessian;
  double total_weight = 0, radius = 0;

  Solution lead(Evaluator& rows, const Baseline& baseline, Settings settings,
                std::optional<Point> start = {}) const {
    settings.start = coef, settings.want_hessian = true;
    Memory memory;
    memory.last = std::move(start);
    memory.hessian = {baseline.total_weight / total_weight * hessian, coef, radius, 1};
    return minimize(rows, baseline, settings, Occasion::on_path, memory);
  }
};

// Of the rows that have weight.
struct Tally {
  double rows = 0, weight = 0, events = 0;
  bool binary = true;
  std::uint32_t checksum = 0;  // CRC-32 of a bit a row, eight to a byte and the first highest.

  Tally() = default;

  Tally(const Response& response, Index count) {
    static const auto table = [] {
      std::array<std::uint32_t, 256> entries{};
      for (std::uint32_t byte = 0; byte < 256; ++byte) {
        std::uint32_t& entry = entries[byte] = byte;
        for (int bit = 0; bit < 8; ++bit) entry = entry >> 1 ^ (entry & 1 ? 0xedb88320 : 0);
      }
      return entries;
    }();
    std::uint32_t code = ~0u;
    std::uint64_t bits = 0;
    int waiting = 0;
    const auto feed = [&] { code = table[(code ^ bits >> (waiting -= 8)) & 255] ^ code >> 8; };
    for (Index first = 0; first < count; first += most_block_rows) {
      const Rows block{first, std::min(most_block_rows, count - first)};
      PerRow y, w;
      response.y.copy<double>(block, y), row_weights(response.weights, block, w);
      const auto shares = Eigen::ArrayXd::Map(y, block.padded()),
                 sizes = Eigen::ArrayXd::Map(w, block.padded());
      weight += sizes.sum(), events += (sizes * shares).sum(),
          binary &= (shares * (1 - shares)).abs().sum() == 0;
      for (Index i = 0; i < block.padded(); i += 8) {
        const int before = waiting;
        for (Index k = i; k < i + 8; ++k) {
          const int used = w[k] > 0;
          bits = bits << used | unsigned(used & (y[k] > 0.5)), waiting += used;
        }
        rows += waiting - before;
        if (waiting >= 8) feed();
      }
    }
    if (waiting) bits <<= 8 - waiting, waiting = 8, feed();
    checksum = ~code;
  }
};

struct Member {
  Result result;
  Tally tally;
  double null_loss = 0;
};

inline Member fit_member(const Design& design, const Scaling& scaling, Team& team,
                         const Response& response, const Options& options,
                         const Guide* guide = nullptr) {
  Member member{{}, Tally(response, design.rows)};
  const Tally& tally = member.tally;
  const bool penalised = options.l1 > 0 || options.l2 > 0;
  const Eigen::Vector2d by_class(tally.weight - tally.events, tally.events);
  if (!tally.binary || !(by_class.minCoeff() > 1e-12 * tally.weight) ||
      (!penalised && tally.rows < double(design.terms())))
    return member;
  Binomial rows(design, scaling, team, response, tally.events / tally.weight);
  Baseline null = detail::baseline(by_class, rows.shape, options);
  if (response.offset) detail::fit_beside_offset(null, rows, options);
  Settings settings = detail::settings(rows, options);
  if (penalised) settings.pivot_floor = options.l1 > 0 ? 0 : 1e-11, settings.suspect_below = 0;
  Solution solution = guide ? guide->lead(rows, null, settings) : minimize(rows, null, settings);
  if (solution.stop != Stop::converged) return member;
  if (!options.covariance) solution.hessian.resize(0, 0);
  member.result = detail::result(std::move(solution), rows, settings, options),
  member.null_loss = null.loss;
  return member;
}

// Leaves out the rows in which `values` is NaN, and puts `filler` there. Returns whether any was.
inline bool drop_missing(Vector& values, double filler, const Column& given, Index rows,
                         Vector& weights) {
  if (!std::isnan(values.sum())) return false;
  weights.resize(values.size());
  row_weights(given, {0, rows}, weights.data());
  weights = values.array().isNaN().select(0, weights),
  values = values.array().isNaN().select(filler, values);
  return true;
}

}  // namespace fastlogit::many
