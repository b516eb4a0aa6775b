// Eigen's matrices as a design. They are read in place where their memory allows.
#pragma once

#include <Eigen/SparseCore>

#include "fastlogit/data/design.hpp"

namespace fastlogit {

template <class Predictors>
class DenseView {
  static constexpr bool single = std::is_same_v<typename Predictors::Scalar, float>;
  static constexpr bool by_rows = Predictors::IsRowMajor;
  using Scalar = std::conditional_t<single, float, double>;
  using Stored = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic,
                               by_rows ? Eigen::RowMajor : Eigen::ColMajor>;

 public:
  explicit DenseView(const Predictors& X) : view_(X.template cast<Scalar>()) {
    const Type type = single ? Type::f32 : Type::f64;
    design.rows = view_.rows();
    if (by_rows) design.matrix = {view_.data(), type, view_.cols(), view_.outerStride()};
    for (Index j = 0; !by_rows && j < view_.cols(); ++j)
      design.columns.push_back({view_.col(j).data(), type, 1});
  }

  DenseView(const DenseView&) = delete;

  Design design;

 private:
  const Eigen::Ref<const Stored> view_;
};

template <class Predictors>
class SparseView {
  using Stored = Eigen::SparseMatrix<double, Eigen::RowMajor, std::int32_t>;

 public:
  explicit SparseView(const Predictors& X) {
    const Stored* rows = &copy_;
    if constexpr (std::is_same_v<Predictors, Stored>)
      if (X.isCompressed()) rows = &X;
    if (rows == &copy_) (copy_ = X.template cast<double>()).makeCompressed();
    starts_.assign(rows->outerIndexPtr(), rows->outerIndexPtr() + rows->rows() + 1);
    design.rows = rows->rows(), design.sparse_terms = rows->cols();
    design.csr = {starts_.data(), rows->innerIndexPtr(), rows->valuePtr()};
  }

  SparseView(const SparseView&) = delete;

  Design design;

 private:
  Stored copy_;
  std::vector<std::int64_t> starts_;
};

template <class Predictors>
using View = std::conditional_t<std::is_base_of_v<Eigen::SparseMatrixBase<Predictors>, Predictors>,
                                SparseView<Predictors>, DenseView<Predictors>>;

}  // namespace fastlogit
