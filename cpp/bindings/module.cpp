// The extension module, compiled once for each instruction set under the name FASTLOGIT_MODULE. Its
// parts are headers, since each further source file would compile Eigen and pybind11 again.
#include "functions.hpp"
#include "kernel.hpp"
#include "many.hpp"
#include "solver.hpp"

namespace {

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

PYBIND11_MODULE(FASTLOGIT_MODULE, module) {
  fastlogit::bindings::define_kernel(module);
  fastlogit::bindings::define_solver(module);
  fastlogit::bindings::define_many(module);
  fastlogit::bindings::define_functions(module);
  module.def("instruction_sets", instruction_sets);
  module.attr("compiler") = FASTLOGIT_COMPILER;
}
