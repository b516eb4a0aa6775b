// NumPy arrays as the core's borrowed views. The Python layer has checked their shapes.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <string_view>

#include "fastlogit/families/evaluator.hpp"
#include "fastlogit/passes/within.hpp"

namespace fastlogit::bindings {

namespace py = pybind11;

inline Type element_type(const py::array& array) {
  const auto size = array.itemsize();
  switch (array.dtype().kind()) {
    case 'f': return size == 8 ? Type::f64 : Type::f32;
    case 'i':
      return size == 8 ? Type::i64 : size == 4 ? Type::i32 : size == 2 ? Type::i16 : Type::i8;
    default:
      return size == 8 ? Type::u64 : size == 4 ? Type::u32 : size == 2 ? Type::u16 : Type::u8;
  }
}

// Never converts: a view of a temporary copy would dangle. The kernels read through raw pointers,
// so an array that they would misread stops here, whatever the Python layer let through.
inline py::array borrowed(py::handle values) {
  if (!py::isinstance<py::array>(values)) throw py::type_error("expected a NumPy array");
  const auto array = py::reinterpret_borrow<py::array>(values);
  const py::dtype type = array.dtype();
  const bool known = std::string_view("?bBhHiIlLqQfd").find(type.char_()) != std::string_view::npos;
  const bool native = type.byteorder() != (PY_LITTLE_ENDIAN ? '>' : '<');
  if (!known || !native || !(array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_))
    throw py::type_error("expected aligned numbers in the machine's byte order");
  return array;
}

inline Column column(py::handle values) {
  if (values.is_none()) return {};
  const py::array array = borrowed(values);
  return {array.data(), element_type(array), array.strides(0) / array.itemsize()};
}

template <class T>
const T* pointer(py::handle values) {
  if (!py::isinstance<py::array_t<T, py::array::c_style>>(values))
    throw py::type_error("expected a contiguous array of another type");
  return static_cast<const T*>(borrowed(values).data());
}

template <class Values>
py::array array_of(const Values& values) {
  return py::array_t<double>(Index(values.size()), values.data());
}

inline Sets sets(py::handle structure) {
  const py::object starts = structure.attr("starts");
  return {pointer<Index>(starts), Index(py::len(starts)) - 1};
}

inline Factors factors(py::handle structure) {
  Factors found{sets(structure), {}, structure.attr("later_levels").cast<Index>()};
  for (const py::handle codes : structure.attr("later"))
    found.codes.push_back(pointer<std::int32_t>(codes));
  return found;
}

inline Response response(py::handle outcome) {
  return {column(outcome.attr("y")), column(outcome.attr("weights")),
          column(outcome.attr("offset"))};
}

inline void add_matrix(Design& design, const py::array& matrix) {
  const Type type = element_type(matrix);
  const Index size = matrix.itemsize(), stride = matrix.strides(0) / size;
  // With very few columns, the row kernels would leave most of each vector empty.
  if (matrix.dtype().kind() == 'f' && matrix.strides(1) == size && matrix.shape(1) > 2) {
    design.matrix = {matrix.data(), type, matrix.shape(1), stride};
    return;
  }
  for (Index j = 0; j < matrix.shape(1); ++j)
    design.columns.push_back(
        {static_cast<const char*>(matrix.data()) + j * matrix.strides(1), type, stride});
}

inline Design design(py::handle source) {
  Design design;
  design.rows = source.attr("rows").cast<Index>();
  design.sparse_terms = source.attr("sparse_terms").cast<Index>();
  if (const py::object matrix = source.attr("matrix"); !matrix.is_none())
    add_matrix(design, borrowed(matrix));
  for (const py::handle values : source.attr("columns")) design.columns.push_back(column(values));
  for (const py::handle factor : source.attr("factors"))
    design.factors.push_back({column(factor.attr("codes")), column(factor.attr("multiplier")),
                              pointer<std::int32_t>(factor.attr("terms")),
                              pointer<double>(factor.attr("values")),
                              Index(py::len(factor.attr("terms")))});
  if (const py::object csr = source.attr("csr"); !csr.is_none())
    design.csr = {pointer<std::int64_t>(csr.attr("starts")),
                  pointer<std::int32_t>(csr.attr("terms")), pointer<double>(csr.attr("values"))};
  return design;
}

}  // namespace fastlogit::bindings
