// The whole descent: a plan, its steps, a start, and the loop.
#pragma once

#include "fastlogit/solvers/sample_start.hpp"
#include "fastlogit/solvers/steps/conjugate.hpp"
#include "fastlogit/solvers/steps/elimination.hpp"
#include "fastlogit/solvers/steps/limited_memory.hpp"
#include "fastlogit/solvers/steps/reused.hpp"
#include "fastlogit/solvers/steps/row_space.hpp"
#include "fastlogit/solvers/steps/working_set.hpp"

namespace fastlogit {

// What a fit leaves to the next along a path of penalties on the same rows. That one then takes its
// first step without a pass, and measures curvature seldom.
struct Memory {
  std::optional<Point> last;
  KeptHessian hessian;
  RowProducts row_products;
  Vector squares;
  bool sought_empty_terms = false;
  std::optional<Subset> in_use;  // If most terms are empty, the others. All the above is of those.
};

inline Solution minimize(Evaluator& evaluator, const Baseline& baseline, const Settings& settings,
                         Occasion occasion, Memory& memory);

inline Solution minimize(Evaluator& evaluator, const Baseline& baseline, const Settings& settings,
                         Occasion occasion = Occasion::alone) {
  Memory memory;
  return minimize(evaluator, baseline, settings, occasion, memory);
}

inline std::unique_ptr<Step> make_step(Stage stage, const Objective& objective,
                                       const Baseline& baseline, Lead& lead, Memory& memory) {
  const InnerSolver inner = [](Evaluator& part, const Baseline& null, const Settings& settings) {
    return minimize(part, null, settings, Occasion::factored);
  };
  switch (stage.way) {
    case Way::row_space:
      return std::make_unique<RowSpace>(objective, baseline, memory.row_products, inner);
    case Way::limited_memory: return std::make_unique<LimitedMemory>(objective, stage.limit, lead);
    case Way::sampled: return std::make_unique<Sampled>(objective, lead);
    case Way::reused: return std::make_unique<Reused>(objective, baseline, lead, memory.hessian);
    case Way::working_set:
      return std::make_unique<WorkingSet>(objective, Index(stage.limit), memory.squares, inner);
    case Way::conjugate: return std::make_unique<Conjugate>(objective, stage.limit);
    case Way::elimination: return std::make_unique<Elimination>(objective);
    default: return std::make_unique<Exact>(objective);
  }
}

// Records the start, and leaves at once one that is worse than the baseline.
inline Point first_point(const Objective& objective, const Baseline& baseline, const Plan& plan,
                         const Steps& steps, Lead& lead, Run& run) {
  const Penalty& penalty = objective.penalty;
  const auto allowed = [&](Vector coef) {
    penalty.level(coef);
    if (penalty.lower.size()) coef = coef.cwiseMax(penalty.lower).cwiseMin(penalty.upper);
    return coef;
  };
  Step& first =
      **std::find_if(steps.begin(), steps.end(), [](auto& step) { return !step->retired; });
  const Vector null = allowed(baseline.coef);
  const bool given = objective.settings.start.size();
  if (!given && plan.starts_from_sample && objective.settings.max_iter > 0)
    lead.sample = sample_start(objective, null);
  const bool sampled = lead.sample.has_value();
  if (sampled) run.took("sample start"), run.record(baseline.coef, baseline.loss);
  Point point = objective.at(sampled ? lead.sample->coef
                             : given ? allowed(objective.settings.start)
                                     : null,
                             first.first_measure());
  if (!sampled) run.record(point.coef, point.value);
  // Limits may rule the baseline out, and then any finite start is as likely to be better.
  const bool comparable = !penalty.lower.size() || null == baseline.coef;
  const bool poor =
      (sampled || (given && !run.exhausted())) &&
      (!point.finite() || (comparable && point.value > baseline.loss + point.noise()));
  if (poor) lead.sample.reset(), point = objective.at(null, first.first_measure());
  if (poor || sampled) run.record(point.coef, point.value);
  return point;
}

inline Solution follow(const Plan& plan, Evaluator& evaluator, const Baseline& baseline,
                       const Settings& settings, Memory& memory) {
  const Objective objective(evaluator, settings, baseline.total_weight);
  Lead lead;
  Steps steps;
  for (const Stage stage : plan.stages)
    steps.push_back(make_step(stage, objective, baseline, lead, memory));
  Run run(settings);
  Point point = memory.last ? objective.priced(std::move(*memory.last))
                            : first_point(objective, baseline, plan, steps, lead, run);
  if (memory.last) run.record(point.coef, point.value);
  memory.last.reset();
  if (descend(objective, steps, point, run) == Stop::converged) memory.last = std::move(point);
  return std::move(run.solution);
}

// An empty term only pays its penalty, so it rests as near zero as its limits allow.
inline Solution without_empty_terms(Evaluator& evaluator, const Baseline& baseline,
                                    const Settings& settings, Occasion occasion, Memory& memory) {
  const Narrowed part(evaluator, *memory.in_use);
  Settings narrow = part.settings(settings);
  narrow.max_iter = settings.max_iter, narrow.trace = settings.trace, narrow.watch = settings.watch;
  narrow.start = part.narrow(settings.start);
  const Baseline null{part.narrow(baseline.coef), baseline.loss, baseline.total_weight};
  Solution solution = follow(plan(part.evaluator->shape, narrow.penalty, occasion), *part.evaluator,
                             null, narrow, memory);
  const Penalty& penalty = settings.penalty;
  const auto widen = [&](Vector& coef) {
    coef = part.widen(coef);
    if (penalty.lower.size()) coef = coef.cwiseMax(penalty.lower).cwiseMin(penalty.upper);
  };
  widen(solution.coef);
  std::for_each(solution.path.begin(), solution.path.end(), widen);
  solution.step.resize(0);
  return solution;
}

inline Solution minimize(Evaluator& evaluator, const Baseline& baseline, const Settings& settings,
                         Occasion occasion, Memory& memory) {
  const Plan chosen = plan(evaluator.shape, settings.penalty, occasion);
  if (chosen.drops_empty_terms && !std::exchange(memory.sought_empty_terms, true))
    if (std::vector<Index> used = terms_in_use(evaluator.design);
        2 * Index(used.size()) < evaluator.shape.terms)
      memory.in_use.emplace(evaluator.design, evaluator.scaling, std::move(used));
  if (memory.in_use) return without_empty_terms(evaluator, baseline, settings, occasion, memory);

  Solution solution = follow(chosen, evaluator, baseline, settings, memory);
  // L-BFGS follows separated classes too far for the cause to be studied. Newton's steps stop in
  // time.
  const bool ran_off = chosen.stages[0].way == Way::limited_memory && !settings.penalty.shrinks() &&
                       solution.stop != Stop::converged && solution.stop != Stop::iterations;
  return ran_off ? minimize(evaluator, baseline, settings, Occasion::factored) : solution;
}

}  // namespace fastlogit
