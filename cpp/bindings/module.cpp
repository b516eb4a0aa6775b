// The extension module, compiled once for each instruction set under the name FASTLOGIT_MODULE.
#include "fastlogit/fastlogit.hpp"
#include "fastlogit/model/influence.hpp"
#include "fastlogit/model/perceptron.hpp"
#include "fastlogit/model/predict.hpp"
#include "fastlogit/model/products.hpp"
#include "fastlogit/solvers/proximal.hpp"
#include "views.hpp"

namespace fastlogit::bindings {
namespace {

void check_signals() {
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

  // Runs work(evaluator) for the outcome's likelihood.
  template <class Work>
  auto with_model(py::handle outcome, double event_rate, Passes passes, Work work) const {
    const Response rows = response(outcome);
    const Index classes = outcome.attr("classes").cast<Index>();
    return run(
        [&](Sweep& sweep) {
          return classes ? work(Softmax(sweep, rows, classes, event_rate))
                         : work(Binomial(sweep, rows, event_rate));
        },
        passes);
  }
};

Kernel bare_rows(Index rows, int threads) {
  Design design;
  design.rows = rows;
  return {{}, design, Scaling::none(1), threads};
}

py::tuple evaluate(const Kernel& kernel, py::handle outcome, const Vector& coef, bool hessian) {
  const Passes passes = hessian ? Passes::with_matrices : Passes::with_vectors;
  Sums sums = kernel.with_model(outcome, 0, passes, [&](Evaluator&& model) {
    return model.evaluate(coef, {hessian ? Curvature::exact : Curvature::none}, {});
  });
  return py::make_tuple(sums.loss, std::move(sums.gradient),
                        hessian ? py::cast(std::move(sums.hessian)) : py::none());
}

double largest_move(const Kernel& kernel, py::handle outcome, const Vector& coef,
                    const Vector& step) {
  return kernel.with_model(outcome, 0, Passes::with_vectors, [&](Evaluator&& model) {
    return model.largest_move(coef, step, 1, exact_saturation);
  });
}

py::tuple predictions(const Kernel& kernel, const Vector& coef, py::handle offset,
                      bool probability) {
  py::array_t<double> out(kernel.design.rows);
  const bool finite =
      kernel.run([&, to = out.mutable_data(), shift = column(offset)](Sweep& sweep) {
        return predict(sweep, coef, shift, probability, to);
      });
  return py::make_tuple(out, finite);
}

py::tuple class_predictions(const Kernel& kernel, const Vector& coef, bool probability) {
  py::array_t<double> out({kernel.design.rows, coef.size() / kernel.design.terms()});
  const bool finite = kernel.run([&, to = out.mutable_data()](Sweep& sweep) {
    return predict_classes(sweep, coef, probability, to);
  });
  return py::make_tuple(out, finite);
}

Vector product(const Kernel& kernel, py::handle curvature, const Vector& v) {
  return kernel.run([&, weights = column(curvature)](Sweep& sweep) {
    return hessian_product(sweep, weights, v);
  });
}

Vector class_product(const Kernel& kernel, py::handle probabilities, py::handle weights,
                     const Vector& v) {
  return kernel.run([&, p = pointer<double>(probabilities), w = column(weights)](Sweep& sweep) {
    return softmax_product(sweep, p, w, v);
  });
}

Matrix column_moments(const Kernel& kernel, py::handle weights) {
  return kernel.run([w = column(weights)](Sweep& sweep) { return moments(sweep, w); });
}

py::array forms(const Kernel& kernel, const Eigen::Ref<const Matrix>& form) {
  py::array_t<double> out(kernel.design.rows);
  kernel.run([&, to = out.mutable_data()](Sweep& sweep) { quadratic_forms(sweep, form, to); },
             Passes::with_matrices);
  return out;
}

Matrix sums_by_group(const Kernel& kernel, py::handle factor, py::handle group, Index groups) {
  return kernel.run([&, weights = column(factor), codes = column(group)](Sweep& sweep) {
    return group_sums(sweep, weights, codes, groups);
  });
}

py::tuple perceptron(const Kernel& kernel, py::handle y, py::handle order, double rate,
                     bool intercept, Vector coef) {
  const Index* rows = order.is_none() ? nullptr : pointer<Index>(order);
  const Index mistakes = kernel.run([&, labels = column(y)](Sweep& sweep) {
    return perceptron_epoch(sweep, labels, rows, rate, intercept, coef);
  });
  return py::make_tuple(std::move(coef), mistakes);
}

NewtonOptions newton_options(py::handle settings) {
  NewtonOptions options;
  const auto read = [&](const char* name, auto& field) {
    const py::object value = settings.attr(name);
    if (!value.is_none()) field = value.cast<std::decay_t<decltype(field)>>();
  };
  read("tol", options.tol);
  read("max_iter", options.max_iter);
  read("start", options.start);
  read("l1", options.l1);
  read("l2", options.l2);
  read("gauge", options.gauge);
  read("held", options.held);
  read("close", options.close);
  read("want_hessian", options.want_hessian);
  read("trace", options.trace);
  read("pivot_floor", options.pivot_floor);
  read("suspect_below", options.suspect_below);
  return options;
}

// With a memory, by proximal Newton.
py::tuple solve(const Kernel& kernel, py::handle outcome, py::handle null, py::handle settings,
                Memory* memory) {
  const NewtonOptions options = newton_options(settings);
  const Baseline baseline{null.attr("coef").cast<Vector>(), null.attr("loss").cast<double>(),
                          null.attr("total_weight").cast<double>()};
  const double event_rate = null.attr("event_rate").cast<double>();
  const py::object watch = settings.attr("watch");
  std::function<void(int, double)> watcher;
  if (!watch.is_none())
    watcher = [&, quiet_until = Clock::now() + std::chrono::milliseconds(20)](int iteration,
                                                                              double objective) {
      if (Clock::now() < quiet_until) return;  // Spares a quick fit the wait for the GIL.
      py::gil_scoped_acquire gil;
      watch(iteration, objective);
    };
  Summary summary =
      kernel.with_model(outcome, event_rate, Passes::with_matrices, [&](Evaluator&& model) {
        if (!memory) return minimize(model, baseline, options, watcher);
        const Objective objective(model, options, baseline.total_weight);
        Run run(objective, watcher);
        return Proximal(objective, *memory).minimize(baseline, run);
      });
  const auto or_none = [](auto& array) {
    return array.size() ? py::cast(std::move(array)) : py::none();
  };
  return py::make_tuple(int(summary.stop), std::move(summary.coef), summary.loss,
                        or_none(summary.step), or_none(summary.hessian), summary.objectives,
                        summary.seconds, summary.path);
}

py::tuple zero_one_columns(const Design& design) {
  py::list found;
  for (Index term = 1; term < design.dense_terms(); ++term) {
    const Column x = design.dense_column(term);
    Index row = 0;
    while (row < design.rows && x[row] * x[row] == x[row]) ++row;
    if (row == design.rows) found.append(term - 1);
  }
  return found;
}

py::object fit_matrix(const py::array& X, py::handle y, double tol, int max_iter, bool covariance,
                      int threads) {
  Design design;
  design.rows = X.shape(0);
  add_matrix(design, borrowed(X));
  Vector shares(round_up(design.rows, 8));
  column(y).copy({0, design.rows}, shares.data());
  Options options;
  NewtonOptions settings;
  options.tol = tol, options.covariance = covariance, settings.max_iter = max_iter;
  const Result result = [&] {
    py::gil_scoped_release released;
    Team team(threads, check_signals);
    return detail::solve(design, shares.head(design.rows), options, settings, team);
  }();
  if (!result.converged()) return py::none();
  const auto array = [](const auto& values) {
    return py::array_t<double>(Index(values.size()), values.data());
  };
  return py::make_tuple(array(result.coef),
                        covariance ? py::cast(result.covariance_root) : py::none(),
                        -result.log_likelihood, array(result.objectives), array(result.seconds),
                        zero_one_columns(design));
}

template <simd::Doubles Function(simd::Doubles)>
void elementwise(const py::array& z, py::array out, int threads) {
  bare_rows(z.size(), threads)
      .run([from = column(z), to = out.mutable_data(), wide = out.itemsize() == 8](Sweep& sweep) {
        const auto function = [](simd::Doubles v) FASTLOGIT_LAMBDA { return Function(v); };
        if (wide) return transform(sweep, from, static_cast<double*>(to), function);
        transform(sweep, from, static_cast<float*>(to), function);
      });
}

double log_loss(py::handle outcome, const py::array& prediction, bool logits, int threads) {
  return bare_rows(prediction.size(), threads)
      .run([logits, rows = response(outcome), from = column(prediction)](Sweep& sweep) {
        return total_loss(
            sweep, rows, from, [&](simd::Doubles y, simd::Doubles v) FASTLOGIT_LAMBDA {
              return logits ? simd::log_loss_of_logit(y, v) : simd::log_loss_of_probability(y, v);
            });
      });
}

// Widest first. The check covers the operating system's support too.
std::vector<std::string> instruction_sets() {
  std::vector<std::string> found;
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
    found.push_back("avx512");
  if (avx2) found.push_back("avx2");
#endif
  found.push_back("baseline");
  return found;
}

}  // namespace

void define(py::module_& module) {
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
      .def("predict", predictions)
      .def("predict_classes", class_predictions)
      .def("hessian_product", product)
      .def("softmax_product", class_product)
      .def("moments", column_moments)
      .def("quadratic_forms", forms)
      .def("longest_row", [](const Kernel& k) { return k.run(longest_row); })
      .def("group_sums", sums_by_group)
      .def("perceptron_epoch", perceptron)
      .def("minimize", solve);
  py::class_<Memory>(module, "Memory", py::module_local()).def(py::init());
  module.def("fit_matrix", fit_matrix);
  module.def("sigmoid", elementwise<simd::sigmoid>);
  module.def("log_sigmoid", elementwise<simd::log_sigmoid>);
  module.def("descend_coordinates", descend_coordinates, py::call_guard<py::gil_scoped_release>());
  module.def("log_loss", log_loss);
  module.def("instruction_sets", instruction_sets);
  module.attr("compiler") = FASTLOGIT_COMPILER;
}

}  // namespace fastlogit::bindings

PYBIND11_MODULE(FASTLOGIT_MODULE, module) { fastlogit::bindings::define(module); }
