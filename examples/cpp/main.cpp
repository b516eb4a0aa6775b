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

  using RowMajorFloats = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Eigen::Vector3d truth = std::log(3.0) * Eigen::Vector3d(-1, 1, 2);
  const bool right =
      result.converged() && result.coef.isApprox(truth, 1e-9) &&
      std::abs(result.covariance()(0, 0) * rows / 16 - 1) < 1e-5 &&
      fastlogit::fit(RowMajorFloats(X.cast<float>()), y).coef.isApprox(truth, 1e-6) &&
      !fastlogit::fit(X, X.col(0)).converged();  // Those classes are separated.
  std::cout << (right ? "as expected" : "WRONG") << "\n";
  return right ? 0 : 1;
}
