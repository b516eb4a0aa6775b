// Tiles of `fit_many`'s members.
#pragma once

#include "fastlogit/many/scan.hpp"
#include "solver.hpp"

namespace fastlogit::bindings {

// A rows-by-members array as columns. One stored by rows is transposed, in its own type.
class Columns {
 public:
  explicit Columns(const py::array& tile)
      : count(tile.shape(1)),
        rows_(tile.shape(0)),
        size_(tile.itemsize()),
        apart_(tile.strides(1)),
        first_(column(tile)) {}

  void arrange(Team& team) {
    if (first_.stride == 1) return;
    copy_.resize(rows_ * count * size_);
    team.run((rows_ + 1023) / 1024, double(rows_ * count), [&](Index task, int) {
      first_.visit([&](auto from) {
        using T = std::decay_t<decltype(*from)>;
        const Index step = first_.stride, end = std::min(1024 * task + 1024, rows_);
        for (Index block = 1024 * task; block < end; block += 64) {
          for (Index k = 0; k < count; ++k) {
            T* __restrict to = reinterpret_cast<T*>(copy_.data()) + k * rows_;
            const T* own = from + k * apart_ / size_;
            for (Index i = block, last = std::min(block + 64, end); i < last; ++i)
              to[i] = own[i * step];
          }
        }
      });
    });
    first_.data = copy_.data(), first_.stride = 1, apart_ = rows_ * size_;
  }

  Column operator[](Index k) const {
    return {static_cast<const char*>(first_.data) + k * apart_, first_.type};
  }

  const Index count;

 private:
  const Index rows_, size_;
  Index apart_;
  Column first_;
  Buffer<char> copy_;
};

inline Options options(py::handle given) {
  Options options;
  read(given, "intercept", options.intercept), read(given, "covariance", options.covariance);
  read(given, "l1", options.l1), read(given, "l2", options.l2);
  read(given, "tol", options.tol), read(given, "max_iter", options.max_iter);
  return options;
}

// The fields of `Found` in `many/ledger.py`.
inline py::tuple found(const std::vector<many::Member>& members, Index terms,
                       const Options& options) {
  const Index count = Index(members.size()), width = terms + !options.intercept;
  py::array_t<double> coef({count, terms}), figures({count, Index{7}});
  py::array_t<double> roots({count, terms, options.covariance ? width : 0});
  std::vector<double> objectives, seconds;
  std::vector<std::vector<std::string>> routes;
  py::array_t<std::int32_t> route(count);
  for (Index k = 0; k < count; ++k) {
    const auto& [result, tally, null_loss] = members[k];
    Vector::Map(figures.mutable_data(k), 7) << double(result.objectives.size()),
        -result.log_likelihood, null_loss, tally.rows, tally.weight, tally.events, tally.checksum;
    Vector::Map(coef.mutable_data(k), terms).setConstant(std::nan(""));
    const auto known = std::find(routes.begin(), routes.end(), result.route);
    route.mutable_at(k) = int(known - routes.begin());
    if (known == routes.end()) routes.push_back(result.route);
    if (options.covariance) Matrix::Map(roots.mutable_data(k), width, terms).setZero();
    if (!result.converged()) continue;
    Vector::Map(coef.mutable_data(k), terms) = result.coef;
    if (options.covariance)
      Matrix::Map(roots.mutable_data(k), width, terms) = result.covariance_root.transpose();
    objectives.insert(objectives.end(), result.objectives.begin(), result.objectives.end());
    seconds.insert(seconds.end(), result.seconds.begin(), result.seconds.end());
  }
  return py::make_tuple(coef, roots, figures, array_of(objectives), array_of(seconds), route,
                        routes);
}

// Rows that many fits read repay a larger copy than one fit's do.
struct Shared {
  Shared(const Kernel& kernel, py::handle outcome)
      : kernel(kernel),
        owner(py::reinterpret_borrow<py::object>(outcome)),
        known(response(outcome)),
        read(kernel.design, 32, 2'000'000) {}

  // Runs fit(column, team, thread) for each member, without the GIL.
  template <class Fit>
  auto each(const py::array& tile, Fit fit) const {
    Columns columns(tile);
    py::gil_scoped_release released;
    Team team(kernel.threads, check_signals);
    columns.arrange(team);
    std::vector<decltype(fit(Column{}, team, 0))> members(columns.count);
    many::each_member(
        columns.count, team, [&](Index) { return many::fit_cost(read.design, read.design.rows); },
        [&](Index k, Team& own, int thread) { members[k] = fit(columns[k], own, thread); });
    return members;
  }

  const Kernel kernel;
  const py::object owner;
  const Response known;
  const Rearranged read;
  std::optional<many::Scan> scan;
};

inline void begin_scan(Shared& shared, py::handle counts, const Vector& coef, double total_weight,
                       py::handle given) {
  Settings asked = settings(given);
  const Column observations = column(counts);
  py::gil_scoped_release released;
  Team team(shared.kernel.threads, check_signals);
  shared.scan.emplace(shared.read.design, shared.kernel.scaling, team, shared.known, observations,
                      coef, Baseline{{}, 0, total_weight}, std::move(asked));
}

inline py::array scan(Shared& shared, const py::array& tile, bool drops) {
  const auto members = shared.each(tile, [&](const Column& x, Team& team, int thread) {
    return shared.scan->fit(x, drops, team, thread);
  });
  return py::array_t<double>({Index(members.size()), Index{4}}, &members.data()->coef);
}

inline py::tuple fit_outcomes(const Shared& shared, const py::array& tile, bool drops,
                              py::handle given) {
  const Options asked = options(given);
  const Design& design = shared.read.design;
  const auto members = shared.each(tile, [&](const Column& y, Team& team, int) {
    Response response{y, shared.known.weights, shared.known.offset};
    Vector values, weights;
    if (drops && (y.type == Type::f64 || y.type == Type::f32)) {
      y.copy({0, design.rows}, (values = Vector(round_up(design.rows, 8))).data());
      if (many::drop_missing(values, 0, response.weights, design.rows, weights))
        response.y = {values.data()}, response.weights = {weights.data()};
    }
    return many::fit_member(design, shared.kernel.scaling, team, response, asked);
  });
  return found(members, design.terms() - !asked.intercept, asked);
}

inline py::tuple fit_weightings(const Shared& shared, const py::array& tile, py::handle given,
                                std::optional<std::tuple<Vector, Matrix, double, double>> whole) {
  const Options asked = options(given);
  std::optional<many::Guide> guide;
  if (whole) guide = std::apply([](auto&... fields) { return many::Guide{fields...}; }, *whole);
  const auto members = shared.each(tile, [&](const Column& weights, Team& team, int) {
    return many::fit_member(shared.read.design, shared.kernel.scaling, team,
                            {shared.known.y, weights, shared.known.offset}, asked,
                            guide ? &*guide : nullptr);
  });
  return found(members, shared.read.design.terms() - !asked.intercept, asked);
}

// Group k has the rows order[starts[k]:starts[k + 1]].
inline py::tuple fit_groups(const Kernel& kernel, py::handle outcome, py::handle order,
                            const py::array& edges, py::handle given) {
  const Options asked = options(given);
  const Response whole = response(outcome);
  const Index *rows = pointer<Index>(order), *starts = pointer<Index>(edges);
  std::vector<many::Member> members(edges.size() - 1);
  {
    py::gil_scoped_release released;
    Team team(kernel.threads, check_signals);
    std::vector<Gathered> copies(team.size());
    many::each_member(
        Index(members.size()), team,
        [&](Index k) { return many::fit_cost(kernel.design, starts[k + 1] - starts[k]); },
        [&](Index k, Team& own, int thread) {
          Gathered& group = copies[thread];
          group.take(kernel.design, rows + starts[k], starts[k + 1] - starts[k]);
          const Response response{group.beside(whole.y), group.beside(whole.weights),
                                  group.beside(whole.offset)};
          members[k] = many::fit_member(group.design, probe_scaling(group.design, asked.intercept),
                                        own, response, asked);
        });
  }
  return found(members, kernel.design.terms() - !asked.intercept, asked);
}

inline void define_many(py::module_& module) {
  py::class_<Shared>(module, "Shared", py::module_local())
      .def(py::init<const Kernel&, py::handle>())
      .def("begin_scan", begin_scan, py::keep_alive<1, 2>())
      .def("scan", scan)
      .def("fit_outcomes", fit_outcomes)
      .def("fit_weightings", fit_weightings);
  module.def("fit_groups", fit_groups);
}

}  // namespace fastlogit::bindings
