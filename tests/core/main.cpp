// The core against plain Eigen and the standard library. It needs no Python, so it can be
// cross-compiled, emulated and run under the thread sanitizer.
#include <fastlogit/fastlogit.hpp>
#include <fastlogit/passes/influence.hpp>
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
  const Scaling none = Scaling::none(design.terms());
  const Response response{{y.data()}, {w.data()}, {}};
  Binomial model(design, none, team, response);
  Sweep& sweep = model.sweep;
  const Sums found = model.evaluate(b, {Measure::exact}, {});
  expect(std::abs(found.loss / loss - 1) < 1e-12, name + "loss");
  expect(near(found.gradient, gradient), name + "gradient");
  expect(near(found.hessian, hessian), name + "Hessian");
  expect(near(model.evaluate(b, {Measure::rough}, {}).hessian, hessian, 1e-5), name + "float32");
  expect(near(model.curvature(b)->times(b), hessian * b), name + "product");
  expect(near(model.curvature(b)->moments().row(1).transpose(), hessian.diagonal()),
         name + "diagonal");

  Vector forms(A.rows()), two_classes = Vector::Zero(2 * b.size());
  quadratic_forms(sweep, hessian, forms.data());
  expect(near(forms, (A * hessian).cwiseProduct(A).rowwise().sum()), name + "forms");
  two_classes.tail(b.size()) = b;
  Softmax classes(design, none, team, response, 2);
  expect(near(classes.curvature(two_classes)->times(two_classes).tail(b.size()), hessian * b),
         name + "softmax product");
  const Sums softmax = classes.evaluate(two_classes, {Measure::exact}, {});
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

// The optimality conditions, from each storage.
void penalties_and_limits(Index rows, Index columns) {
  const Matrix draws = Matrix::Random(rows, columns);
  const Matrix X = (draws.array() > 0.3).select(3 * draws, 0), A = with_ones(X);
  const Vector y = draw(X.leftCols(3).rowwise().sum() - X.middleCols(3, 3).rowwise().sum());
  const Eigen::SparseMatrix<double> by_column = X.sparseView();
  const Eigen::SparseMatrix<double, Eigen::RowMajor> by_row = by_column;
  for (int kind = 1; kind < 8; ++kind) {
    Options options;
    options.l1 = kind & 1 ? 1.5 : 0, options.l2 = kind & 2 ? 2 : 0;
    if (kind == 4 && columns > 100) continue;
    if (kind & 4)
      options.lower = Vector::Constant(columns, -0.1),
      options.upper = Vector::Constant(columns, 0.3);
    const std::string name = std::to_string(columns) + " columns, kind " + std::to_string(kind);
    for (const Result& result :
         {fit(X, y, options), fit(by_column, y, options), fit(by_row, y, options)}) {
      const Vector p = sigmoid(A * result.coef), gradient = A.transpose() * (p - y);
      double worst = std::abs(gradient[0]);
      std::size_t at_limit = 0;
      for (Index j = 1; j <= columns; ++j) {
        const double b = result.coef[j], g = gradient[j] + options.l2 * b;
        const bool top = kind & 4 && b == 0.3, bottom = kind & 4 && b == -0.1;
        if (!top) worst = std::max(worst, -g - (b < 0 ? -options.l1 : options.l1));
        if (!bottom) worst = std::max(worst, g + (b > 0 ? options.l1 : -options.l1));
        at_limit += top || bottom;
      }
      expect(result.converged() && worst < 1e-4 * std::sqrt(rows), name + ": optimal");
      expect(result.at_bound.size() == at_limit && (at_limit > 0) == (kind >= 4),
             name + ": limits");
      expect(near(predict_proba(result, by_column), p) && near(predict_proba(result, X), p),
             name + ": predictions");
    }
  }
}

void several_classes() {
  const Index rows = 3000, classes = 4;
  const Matrix X = Matrix::Random(rows, 3).array() + 1, noise = Matrix::Random(rows, classes);
  const Matrix scores = X.rowwise().normalized() * Matrix::Random(3, classes) + 2 * noise;
  Eigen::VectorXi labels(rows);
  Matrix Y = Matrix::Zero(rows, classes);
  for (Index i = 0; i < rows; ++i) scores.row(i).maxCoeff(&labels[i]), Y(i, labels[i]) = 1;
  for (const bool intercept : {true, false}) {
    Options options;
    options.covariance = true, options.intercept = intercept;
    const Matrix A = intercept ? with_ones(X) : X;
    const MultinomialResult result = fit_multinomial(X, labels, options);
    Matrix P(rows, classes), hessian(3 * A.cols(), 3 * A.cols());
    P << Vector::Ones(rows), (A * result.coef.transpose()).array().exp().matrix();
    P = P.array().colwise() / P.rowwise().sum().array();
    for (Index k = 1; k < classes; ++k)
      for (Index l = 1; l < classes; ++l)
        hessian.block((k - 1) * A.cols(), (l - 1) * A.cols(), A.cols(), A.cols()) =
            A.transpose() *
            (P.col(k).array() * (double(k == l) - P.col(l).array())).matrix().asDiagonal() * A;
    expect(result.converged() && (A.transpose() * (Y - P)).norm() < 1e-5, "several classes");
    expect(near(predict_proba(result, X), P), "their probabilities");
    expect(near(result.covariance(),
                hessian.llt().solve(Matrix::Identity(hessian.rows(), hessian.rows())), 1e-5),
           "their errors");
    options.covariance = false, options.l1 = 20;
    const Eigen::SparseMatrix<float> sparse = X.cast<float>().sparseView();
    const Matrix shrunk = predict_proba(fit_multinomial(sparse, labels.cast<float>(), options), X);
    expect(std::abs((X.transpose() * (Y - shrunk)).cwiseAbs().maxCoeff() - 20) < 0.01,
           "their lasso");
  }
}

// Two levels are the binary fit, and matched pairs are the fit on their differences.
void levels_and_sets() {
  const Index rows = 2000;
  const Matrix X = Matrix::Random(rows, 3);
  const Vector z = X * Eigen::Vector3d(1, -2, 0.5), y = draw(z);
  Options options;
  options.covariance = true;
  const Result binary = fit(X, y, options);
  const OrdinalResult two = fit_ordinal(X, y, options);
  expect(near(two.coef, binary.coef.cwiseProduct(Eigen::Vector4d(-1, 1, 1, 1)), 1e-6) &&
             near(two.covariance().diagonal(), binary.covariance().diagonal(), 1e-6),
         "two ordered levels");
  const Eigen::VectorXi labels = (y + draw(z) + draw(z)).cast<int>();
  const OrdinalResult four = fit_ordinal(Eigen::SparseMatrix<double>(X.sparseView()), labels);
  const auto likelihood = [&](const Vector& coef) {
    OrdinalResult other = four;
    other.coef = coef;
    const Matrix P = predict_proba(other, X);
    double total = 0;
    for (Index i = 0; i < rows; ++i) total += std::log(P(i, labels[i]));
    return total;
  };
  expect(four.converged() && std::abs(likelihood(four.coef) - four.log_likelihood) < 1e-7,
         "four ordered levels");
  for (Index j = 0; j < 6; ++j) {
    const Vector step = 1e-4 * Vector::Unit(6, j);
    expect(std::abs(likelihood(four.coef + step) - likelihood(four.coef - step)) < 1e-7,
           "their optimum");
  }

  const Matrix apart = X.topRows(rows / 2) - X.bottomRows(rows / 2);
  const Vector first = draw(apart.col(0));
  const Vector events = (Vector(rows) << first, 1 - first.array()).finished();
  const Eigen::VectorXi sets = Eigen::VectorXi::LinSpaced(rows / 2, 1, rows / 2).replicate(2, 1);
  const ConditionalResult pairs = fit_conditional(X, events, sets, options);
  options.intercept = false;
  const Result differences = fit(apart, first, options);
  expect(pairs.converged() && near(pairs.coef, differences.coef, 1e-6) &&
             near(pairs.covariance(), differences.covariance(), 1e-6),
         "matched pairs");
  expect(near(predict_proba(pairs, X, sets).topRows(rows / 2), predict_proba(differences, apart),
              1e-6),
         "their probabilities");
}

void bad_input_throws() {
  const Matrix X = Matrix::Random(50, 2);
  const Vector y = draw(X.col(0));
  const auto throws = [](const char* what, auto call) {
    try {
      call();
    } catch (const std::invalid_argument&) {
      return expect(true, what);
    }
    expect(false, what);
  };
  Options crossed, too_few, shifted;
  crossed.lower = Vector::Ones(2), crossed.upper = Vector::Zero(2), too_few.upper = Vector::Ones(3);
  shifted.offset = X.col(1);
  throws("crossed limits", [&] { fit(X, y, crossed); });
  throws("limits of another length", [&] { fit(X, y, too_few); });
  throws("labels that are not whole", [&] { fit_multinomial(X, y / 2); });
  throws("a class without rows", [&] { fit_multinomial(X, 2 * y); });
  throws("sets with one outcome each", [&] { fit_conditional(X, y, y); });
  throws("other columns", [&] { predict_proba(fit(X, y), X.leftCols(1)); });
  throws("a forgotten offset", [&] { predict_proba(fit(X, y, shifted), X); });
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
  penalties_and_limits(300, 6);
  penalties_and_limits(20000, 40);
  penalties_and_limits(60, 900);
  penalties_and_limits(1200, 1000);
  several_classes();
  levels_and_sets();
  bad_input_throws();
  an_exception_ends_the_team();
  std::cout << checks << " checks, " << failures << " failed\n";
  return failures > 0;
}
