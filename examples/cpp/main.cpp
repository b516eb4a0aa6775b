// Fits three groups of rows whose event rates are known, so the right answer is too.
#include <cmath>
#include <fastlogit/fastlogit.hpp>
#include <iostream>

int main() {
  const int rows = 120000;
  Eigen::MatrixXd X = Eigen::MatrixXd::Zero(rows, 2);
  Eigen::VectorXd y(rows);
  for (int i = 0; i < rows; ++i) {
    const int group = i % 3;
    if (group > 0) X(i, group - 1) = 1;
    y[i] = i / 3 % 4 <= group;  // A quarter, a half and three quarters.
  }

  fastlogit::Options options;
  options.covariance = true;
  const fastlogit::Result result = fastlogit::fit(X, y, options);
  std::cout << "coef     " << result.coef.transpose() << "\nstd err  "
            << result.covariance().diagonal().cwiseSqrt().transpose() << "\n";

  // A sparse matrix, a lasso, and an upper limit on each column's coefficient.
  const Eigen::SparseMatrix<double> sparse = X.sparseView();
  fastlogit::Options limited;
  limited.l1 = 10;
  limited.upper = Eigen::Vector2d(5, 2);
  const fastlogit::Result capped = fastlogit::fit(sparse, y, limited);
  std::cout << "capped   " << capped.coef.transpose() << "\n";

  // Three classes, of which each group holds a half, a quarter and a quarter in turn.
  Eigen::VectorXi labels(rows);
  for (int i = 0; i < rows; ++i) labels[i] = (i % 3 + i / 3 % 4) % 3;
  const Eigen::MatrixXd shares =
      fastlogit::predict_proba(fastlogit::fit_multinomial(X, labels), X.topRows(3));
  std::cout << "shares\n" << shares << "\n";

  using RowMajorFloats = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Eigen::Vector3d truth = std::log(3.0) * Eigen::Vector3d(-1, 1, 2);
  const bool right =
      capped.converged() && capped.coef[2] == 2 &&
      shares.isApprox((Eigen::Matrix3d::Identity().array() + 1).matrix() / 4, 1e-6) &&
      result.converged() && result.coef.isApprox(truth, 1e-9) &&
      std::abs(result.covariance()(0, 0) * rows / 16 - 1) < 1e-5 &&
      fastlogit::fit(RowMajorFloats(X.cast<float>()), y).coef.isApprox(truth, 1e-6) &&
      !fastlogit::fit(X, X.col(0)).converged();  // Those classes are separated.
  std::cout << (right ? "as expected" : "WRONG") << "\n";
  return right ? 0 : 1;
}
