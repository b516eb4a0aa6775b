// The core against plain Eigen and the standard library. It needs no Python, so it can be
// cross-compiled, emulated and run under the thread sanitizer.
#include <fastlogit/fastlogit.hpp>
#include <fastlogit/model/influence.hpp>
#include <fastlogit/model/products.hpp>
#include <fastlogit/solvers/proximal.hpp>
#include <iostream>
#include <string>

using namespace fastlogit;

namespace {

int checks = 0, failures = 0;

void expect(bool good, const std::string& what) {
  ++checks;
  if (!good) ++failures, std::cout << "FAILED: " << what << "\n";
}

bool near(const Matrix& found, const Matrix& truth, double tolerance = 1e-11) {
  return (found - truth).norm() <= tolerance * (1 + truth.norm());
}

Vector sigmoid(const Vector& z) { return (1 + (-z.array()).exp()).inverse(); }

Matrix with_ones(const Matrix& X) {
  Matrix A(X.rows(), X.cols() + 1);
  A << Vector::Ones(X.rows()), X;
  return A;
}

Vector draw(const Vector& log_odds) {
  return (Vector::Random(log_odds.size()).array() < 2 * sigmoid(log_odds).array() - 1)
      .cast<double>();
}

void pointwise_functions() {
  for (double z = -700; z < 700; z += 0.37) {
    const double t = std::exp(-std::abs(z));
    const double p = (z < 0 ? t : 1) / (1 + t), log_p = std::min(z, 0.0) - std::log1p(t);
    expect(std::abs(simd::sigmoid(simd::splat(z))[0] / p - 1) < 1e-15 &&
               std::abs(simd::log_sigmoid(simd::splat(z))[0] / log_p - 1) < 1e-15,
           "sigmoid at " + std::to_string(z));
  }
}

void sums(const Design& design, const Matrix& X, const std::string& storage) {
  const std::string name =
      storage + " " + std::to_string(X.rows()) + " x " + std::to_string(X.cols()) + ": ";
  const Matrix A = with_ones(X);
  const Vector b = Vector::Random(A.cols()) / std::sqrt(A.cols()), p = sigmoid(A * b);
  const Vector y = draw(A * b), w = Vector::Random(A.rows()).cwiseAbs();
  const Vector curvature = w.array() * p.array() * (1 - p.array());
  const Vector gradient = A.transpose() * w.cwiseProduct(p - y);
  const Matrix hessian = A.transpose() * curvature.asDiagonal() * A;
  const double loss = -w.dot((y.array() > 0).select(p.array(), 1 - p.array()).log().matrix());

  Team team(3);
  Sweep sweep(design, Scaling::none(design.terms()), team);
  const Response response{{y.data()}, {w.data()}, {}};
  Binomial model(sweep, response);
  const Sums found = model.evaluate(b, {Curvature::exact}, {});
  expect(std::abs(found.loss / loss - 1) < 1e-12, name + "loss");
  expect(near(found.gradient, gradient), name + "gradient");
  expect(near(found.hessian, hessian), name + "Hessian");
  expect(near(model.evaluate(b, {Curvature::rough}, {}).hessian, hessian, 1e-5), name + "float32");
  expect(near(hessian_product(sweep, {curvature.data()}, b), hessian * b), name + "product");
  expect(near(moments(sweep, {curvature.data()}).row(1).transpose(), hessian.diagonal()),
         name + "diagonal");

  Vector forms(A.rows()), two_classes = Vector::Zero(2 * b.size());
  quadratic_forms(sweep, hessian, forms.data());
  expect(near(forms, (A * hessian).cwiseProduct(A).rowwise().sum()), name + "forms");
  two_classes.tail(b.size()) = b;
  const Sums softmax = Softmax(sweep, response, 2).evaluate(two_classes, {Curvature::exact}, {});
  expect(near(softmax.gradient.tail(b.size()), gradient) &&
             near(softmax.hessian.bottomRightCorner(b.size(), b.size()), hessian),
         name + "softmax");
}

template <class T>
void dense_storages(const Matrix& X, Type type) {
  const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic> by_column = X.cast<T>(),
                                                         by_row = by_column.transpose();
  Design rows, columns;
  rows.rows = columns.rows = X.rows();
  rows.matrix = {by_row.data(), type, X.cols(), X.cols()};
  for (Index j = 0; j < X.cols(); ++j) columns.columns.push_back({by_column.col(j).data(), type});
  sums(rows, by_column.template cast<double>(), "rows");
  sums(columns, by_column.template cast<double>(), "columns");
}

void sparse_storage(Matrix X) {
  std::vector<std::int64_t> starts{0};
  std::vector<std::int32_t> terms;
  std::vector<double> values;
  X = (X.array() > 0.5).select(X, 0);
  for (Index i = 0; i < X.rows(); ++i) {
    for (int j = 0; j < X.cols(); ++j)
      if (X(i, j) != 0) terms.push_back(j), values.push_back(X(i, j));
    starts.push_back(Index(terms.size()));
  }
  Design design;
  design.rows = X.rows(), design.sparse_terms = X.cols();
  design.csr = {starts.data(), terms.data(), values.data()};
  sums(design, X, "sparse");
}

void fits(Index rows, Index columns, double intercept) {
  const Matrix X = Matrix::Random(rows, columns), A = with_ones(X);
  const Vector y = draw((X * Vector::Random(columns) / std::sqrt(columns)).array() + intercept);
  Options options;
  options.covariance = true, options.threads = 1;
  const Result result = fit(X, y, options);
  expect(result.converged(), "converged");
  const Vector p = sigmoid(A * result.coef), curvature = p.array() * (1 - p.array());
  const Matrix hessian = A.transpose() * curvature.asDiagonal() * A;
  const Vector gradient = A.transpose() * (y - p);
  expect(gradient.dot(result.covariance() * gradient) < 1e-10, "the optimum");
  expect(near(result.covariance() * hessian, Matrix::Identity(A.cols(), A.cols()), 1e-5), "errors");
  options.threads = 4;
  expect(fit(X, y, options).coef == result.coef, "the same bits on more threads");
}

void a_lasso_path() {
  const Matrix X = Matrix::Random(20000, 40), A = with_ones(X);
  const Vector y = draw(X.leftCols(5).rowwise().sum());
  Design design;
  design.rows = X.rows();
  for (Index j = 0; j < X.cols(); ++j) design.columns.push_back({X.col(j).data()});
  Team team(3);
  Sweep sweep(design, Scaling::none(design.terms()), team);
  Binomial model(sweep, {{y.data()}, {}, {}});
  const Baseline null = detail::baseline(y, {}, A.cols());
  Memory memory;
  for (const double strength : {1000, 100, 10}) {
    NewtonOptions options;
    options.l1 = strength * (Vector::Ones(A.cols()) - Vector::Unit(A.cols(), 0));
    const Objective objective(model, options, null.total_weight);
    Run run(objective, {});
    const Vector coef = Proximal(objective, memory).minimize(null, run).coef;
    const Vector pull = A.transpose() * (y - sigmoid(A * coef));
    const Vector bounded = pull.cwiseMax(-options.l1).cwiseMin(options.l1);
    const Vector held =
        (coef.array() == 0).select(bounded, options.l1.cwiseProduct(coef.cwiseSign()));
    expect((pull - held).norm() < 0.01, "the lasso at " + std::to_string(strength));
  }
}

void an_exception_ends_the_team() {
  bool caught = false;
  try {
    Team(4).run(1000, 1e9, [](Index k, int) { detail::require(k != 500, "stop"); });
  } catch (const std::invalid_argument&) {
    caught = true;
  }
  expect(caught, "an exception in a task");
}

}  // namespace

int main() {
  pointwise_functions();
  for (const Index rows : {1, 7, 257, 3001}) {
    for (const Index columns : {1, 3, 8, 17, 33, 70}) {
      const Matrix X = Matrix::Random(rows, columns);
      dense_storages<double>(X, Type::f64);
      dense_storages<float>(X, Type::f32);
      sparse_storage(X);
    }
  }
  fits(200, 3, 0);
  fits(100000, 9, 0);
  fits(100000, 4, -5);
  fits(4000, 200, 0);
  a_lasso_path();
  an_exception_ends_the_team();
  std::cout << checks << " checks, " << failures << " failed\n";
  return failures > 0;
}
