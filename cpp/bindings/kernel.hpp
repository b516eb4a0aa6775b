// `Kernel`: a design as Python holds it, and the passes over it.
#pragma once

#include "fastlogit/families/absorbed.hpp"
#include "fastlogit/families/conditional.hpp"
#include "fastlogit/families/ordinal.hpp"
#include "fastlogit/passes/influence.hpp"
#include "fastlogit/passes/perceptron.hpp"
#include "fastlogit/passes/predict.hpp"
#include "views.hpp"

namespace fastlogit::bindings {

inline void check_signals() {
  py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// A design, its scaling and a thread count. It is never changed, so threads may share it.
struct Kernel {
  py::object owner;
  Design design;
  Scaling scaling;
  int threads;

  // Runs work(sweep) without the GIL.
  template <class Work>
  auto run(Work work, Passes passes = Passes::with_vectors) const {
    py::gil_scoped_release released;
    Team team(threads, check_signals);
    Sweep sweep(design, scaling, team, passes);
    return work(sweep);
  }

  // Runs work(evaluator) without the GIL, for the outcome's family.
  template <class Work>
  auto with_family(const Design& rows, py::handle outcome, double event_rate, Work work) const {
    const Response known = response(outcome);
    const Index classes = outcome.attr("classes").cast<Index>();
    const py::object structure = outcome.attr("structure");
    const std::string model =
        structure.is_none() ? "" : structure.attr("model").cast<std::string>();
    Team team(threads, check_signals);
    std::unique_ptr<Evaluator> family;
    if (model == "conditional")
      family = std::make_unique<Conditional>(rows, scaling, team, known, sets(structure));
    if (model == "absorbed")
      family = std::make_unique<Absorbed>(rows, scaling, team, known, factors(structure));
    const Column decided = model == "ordinal" ? column(structure.attr("decided")) : Column{};
    py::gil_scoped_release released;
    if (model == "ordinal")
      family = std::make_unique<Ordinal>(rows, scaling, team, known, classes, decided);
    if (family) return work(std::move(*family));
    return classes ? work(Softmax(rows, scaling, team, known, classes, event_rate))
                   : work(Binomial(rows, scaling, team, known, event_rate));
  }
};

inline py::tuple evaluate(const Kernel& kernel, py::handle outcome, const Vector& coef,
                          bool hessian) {
  Sums sums = kernel.with_family(kernel.design, outcome, 0, [&](Evaluator&& rows) {
    return rows.evaluate(coef, {hessian ? Measure::exact : Measure::none}, {});
  });
  return py::make_tuple(sums.loss, std::move(sums.gradient),
                        hessian ? py::cast(std::move(sums.hessian)) : py::none());
}

inline double largest_move(const Kernel& kernel, py::handle outcome, const Vector& coef,
                           const Vector& step) {
  return kernel.with_family(kernel.design, outcome, 0, [&](Evaluator&& rows) {
    return rows.largest_move(coef, step, 1, exact_saturation);
  });
}

inline py::tuple set_residuals(const Kernel& kernel, py::handle outcome, const Vector& coef) {
  Vector residuals(kernel.design.rows), variances(kernel.design.rows);
  kernel.with_family(kernel.design, outcome, 0, [&](Evaluator&& rows) {
    return dynamic_cast<Conditional&>(rows).evaluate(coef, {}, {}, residuals.data(),
                                                     variances.data());
  });
  return py::make_tuple(std::move(residuals), std::move(variances));
}

inline py::tuple within(const Kernel& kernel, py::handle structure, py::handle weights,
                        py::handle target, double accuracy) {
  const Factors absorbed = factors(structure);
  Matrix effects(kernel.design.terms(), absorbed.levels());
  Matrix gram = kernel.run(
      [&, w = pointer<double>(weights), t = pointer<double>(target)](Sweep& sweep) {
        Spans spans(sweep, absorbed.first);
        Within found(sweep, spans, absorbed);
        found.solve(w, t, accuracy, accuracy);
        effects.leftCols(found.first.cols()) = found.first.topRows(effects.rows());
        effects.rightCols(found.later.cols()) = found.later.topRows(effects.rows());
        return found.gram;
      },
      Passes::with_matrices);
  return py::make_tuple(std::move(effects), std::move(gram));
}

inline py::tuple predictions(const Kernel& kernel, const Vector& coef, py::handle offset,
                             bool probability) {
  py::array_t<double> out(kernel.design.rows);
  const bool finite =
      kernel.run([&, to = out.mutable_data(), shift = column(offset)](Sweep& sweep) {
        return predict(sweep, coef, shift, probability, to);
      });
  return py::make_tuple(out, finite);
}

inline py::tuple class_predictions(const Kernel& kernel, const Vector& coef, bool probability) {
  py::array_t<double> out({kernel.design.rows, coef.size() / kernel.design.terms()});
  const bool finite = kernel.run([&, to = out.mutable_data()](Sweep& sweep) {
    return predict_classes(sweep, coef, probability, to);
  });
  return py::make_tuple(out, finite);
}

inline Vector sums_by_term(const Kernel& kernel, py::handle values) {
  return kernel.run([v = column(values)](Sweep& sweep) { return transposed(sweep, v); });
}

inline Vector product(const Kernel& kernel, py::handle curvature, const Vector& v) {
  return kernel.run(
      [&, weights = column(curvature)](Sweep& sweep) { return gram_product(sweep, weights, v); });
}

inline Vector class_product(const Kernel& kernel, py::handle probabilities, py::handle weights,
                            const Vector& v) {
  return kernel.run([&, p = pointer<double>(probabilities), w = column(weights)](Sweep& sweep) {
    return softmax_product(sweep, p, w, v);
  });
}

inline Matrix column_moments(const Kernel& kernel, py::handle weights) {
  return kernel.run([w = column(weights)](Sweep& sweep) { return moments(sweep, w); });
}

inline py::array forms(const Kernel& kernel, const Eigen::Ref<const Matrix>& form) {
  py::array_t<double> out(kernel.design.rows);
  kernel.run([&, to = out.mutable_data()](Sweep& sweep) { quadratic_forms(sweep, form, to); },
             Passes::with_matrices);
  return out;
}

inline Matrix sums_by_group(const Kernel& kernel, py::handle factor, py::handle group,
                            Index groups) {
  return kernel.run([&, weights = column(factor), codes = column(group)](Sweep& sweep) {
    return group_sums(sweep, weights, codes, groups);
  });
}

inline py::tuple perceptron(const Kernel& kernel, py::handle y, py::handle order, double rate,
                            bool intercept, Vector coef) {
  const Index* rows = order.is_none() ? nullptr : pointer<Index>(order);
  const Index mistakes = kernel.run([&, labels = column(y)](Sweep& sweep) {
    return perceptron_epoch(sweep, labels, rows, rate, intercept, coef);
  });
  return py::make_tuple(std::move(coef), mistakes);
}

inline void define_kernel(py::module_& module) {
  py::class_<Kernel>(module, "Kernel", py::module_local())
      .def(py::init(
          [](py::object source, std::optional<std::pair<Vector, Vector>> given, int threads) {
            Design view = design(source);
            Scaling scaling = given ? Scaling{given->first, given->second}
                                    : probe_scaling(view, source.attr("intercept").cast<bool>());
            return Kernel{source, std::move(view), std::move(scaling), threads};
          }))
      .def_property_readonly("centre", [](const Kernel& k) { return k.scaling.centre; })
      .def_property_readonly("scale", [](const Kernel& k) { return k.scaling.scale; })
      .def("evaluate", evaluate)
      .def("largest_move", largest_move)
      .def("set_residuals", set_residuals)
      .def("within", within)
      .def("predict", predictions)
      .def("predict_classes", class_predictions)
      .def("transposed", sums_by_term)
      .def("hessian_product", product)
      .def("softmax_product", class_product)
      .def("moments", column_moments)
      .def("quadratic_forms", forms)
      .def("longest_row", [](const Kernel& k) { return k.run(longest_row); })
      .def("group_sums", sums_by_group)
      .def("perceptron_epoch", perceptron);
}

}  // namespace fastlogit::bindings
