// `minimize`, with the settings and the solution of `solvers/task.py`.
#pragma once

#include "fastlogit/units.hpp"
#include "kernel.hpp"

namespace fastlogit::bindings {

template <class Field>
inline void read(py::handle from, const char* name, Field& field) {
  if (const py::object value = from.attr(name); !value.is_none()) field = value.cast<Field>();
}

inline Settings settings(py::handle given) {
  Settings settings;
  read(given, "tol", settings.tol);
  read(given, "max_iter", settings.max_iter);
  read(given, "start", settings.start);
  read(given, "want_hessian", settings.want_hessian);
  read(given, "trace", settings.trace);
  read(given, "pivot_floor", settings.pivot_floor);
  read(given, "suspect_below", settings.suspect_below);
  const py::object penalty = given.attr("penalty");
  read(penalty, "l1", settings.penalty.l1);
  read(penalty, "l2", settings.penalty.l2);
  read(penalty, "lower", settings.penalty.lower);
  read(penalty, "upper", settings.penalty.upper);
  read(penalty, "held", settings.penalty.held);
  read(penalty, "shared", settings.penalty.shared);
  return settings;
}

// A memory borrows the kernel's design, so it must not outlive the kernel.
inline py::tuple solve(const Kernel& kernel, py::handle outcome, py::handle null, py::handle given,
                       Memory* memory) {
  Settings asked = settings(given);
  const Baseline baseline{null.attr("coef").cast<Vector>(), null.attr("loss").cast<double>(),
                          null.attr("total_weight").cast<double>()};
  const py::object watch = given.attr("watch");
  if (!watch.is_none())
    asked.watch = [&, quiet_until = Clock::now() + std::chrono::milliseconds(20)](
                      int iteration, double objective) {
      if (Clock::now() < quiet_until) return;  // Spares a quick fit the wait for the GIL.
      py::gil_scoped_acquire gil;
      watch(iteration, objective);
    };
  std::optional<Rearranged> copy;
  const Design& design = memory ? kernel.design : copy.emplace(kernel.design).design;
  Solution found = kernel.with_family(
      design, outcome, null.attr("event_rate").cast<double>(), [&](Evaluator&& rows) {
        return memory ? minimize(rows, baseline, asked, Occasion::on_path, *memory)
                      : minimize(rows, baseline, asked);
      });
  const auto or_none = [](auto& array) {
    return array.size() ? py::cast(std::move(array)) : py::none();
  };
  return py::make_tuple(int(found.stop), std::move(found.coef), found.loss, or_none(found.step),
                        or_none(found.hessian), found.objectives, found.seconds, found.path,
                        found.route);
}

inline py::tuple zero_one_columns(const Design& design) {
  py::list found;
  for (Index term = 1; term < design.dense_terms(); ++term) {
    const Column x = design.dense_column(term);
    Index row = 0;
    while (row < design.rows && x[row] * x[row] == x[row]) ++row;
    if (row == design.rows) found.append(term - 1);
  }
  return found;
}

// A plain fit of a small matrix, with nothing left for Python to compute. None if y is not 0 and 1,
// or the fit is no ordinary success.
inline py::object fit_matrix(const py::array& X, py::handle y, double tol, int max_iter,
                             bool covariance, int threads) {
  Design design;
  design.rows = X.shape(0);
  add_matrix(design, borrowed(X));
  Vector shares(round_up(design.rows, 8));
  column(y).copy({0, design.rows}, shares.data());
  const double rows = double(design.rows), events = shares.sum();
  if (!(events > 0 && events < rows && (shares.array() * (1 - shares.array())).abs().sum() == 0))
    return py::none();
  std::string bits(shares.size() / 8, 0);
  for (Index i = 0; i < shares.size(); i += 8) {
    using Eight = Eigen::Matrix<double, 8, 1>;
    bits[i / 8] = char(int(shares.segment<8>(i).dot(Eight{128, 64, 32, 16, 8, 4, 2, 1})));
  }
  Options options;
  options.tol = tol, options.covariance = covariance, options.max_iter = max_iter;
  const Result result = [&] {
    py::gil_scoped_release released;
    Team team(threads, check_signals);
    const Scaling scaling = probe_scaling(design, true);
    const Rearranged read(design);
    Binomial family(read.design, scaling, team, {{shares.data()}, {}, {}}, events / rows);
    const Settings asked = detail::settings(family, options);
    const Baseline null =
        detail::baseline(Eigen::Vector2d(rows - events, events), family.shape, options);
    return detail::result(minimize(family, null, asked), family, asked, options);
  }();
  if (!result.converged()) return py::none();
  return py::make_tuple(
      array_of(result.coef), covariance ? py::cast(result.covariance_root) : py::none(),
      -result.log_likelihood, array_of(result.objectives), array_of(result.seconds),
      zero_one_columns(design), result.route, py::bytes(bits));
}

inline void define_solver(py::module_& module) {
  py::class_<Memory>(module, "Memory", py::module_local()).def(py::init());
  module.def("minimize", solve);
  module.def("fit_matrix", fit_matrix);
}

}  // namespace fastlogit::bindings
