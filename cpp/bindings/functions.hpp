// The functions of one number a row.
#pragma once

#include "kernel.hpp"

namespace fastlogit::bindings {

inline Kernel bare_rows(Index rows, int threads) {
  Design design;
  design.rows = rows;
  return {{}, design, Scaling::none(1), threads};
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

inline double log_loss(py::handle outcome, const py::array& prediction, bool logits, int threads) {
  return bare_rows(prediction.size(), threads)
      .run([logits, rows = response(outcome), from = column(prediction)](Sweep& sweep) {
        return total_loss(
            sweep, rows, from, [&](simd::Doubles y, simd::Doubles v) FASTLOGIT_LAMBDA {
              return logits ? simd::log_loss_of_logit(y, v) : simd::log_loss_of_probability(y, v);
            });
      });
}

inline void define_functions(py::module_& module) {
  module.def("sigmoid", elementwise<simd::sigmoid>);
  module.def("log_sigmoid", elementwise<simd::log_sigmoid>);
  module.def("log_loss", log_loss);
}

}  // namespace fastlogit::bindings
