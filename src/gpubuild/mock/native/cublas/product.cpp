#include "cublas/product.h"

namespace blas {

double Dot(const double* x, const double* y, size_t length) {
  // Separate sums do not wait for each other.
  double first = 0, second = 0, third = 0, fourth = 0;
  size_t i = 0;
  for (; i + 4 <= length; i += 4) {
    first += x[i] * y[i];
    second += x[i + 1] * y[i + 1];
    third += x[i + 2] * y[i + 2];
    fourth += x[i + 3] * y[i + 3];
  }
  for (; i < length; ++i) first += x[i] * y[i];
  return first + second + third + fourth;
}

Status MultiplyAndAdd(Call& call, double alpha, const Matrix& a, const Matrix& b, double beta,
                      const Matrix& c) {
  Values rows, columns, result;
  const size_t depth = alpha == 0 ? 0 : a.columns;
  if (depth) {
    RETURN_IF_FAILED(call.Read(a, &rows));
    RETURN_IF_FAILED(call.Read(b.Transposed(), &columns));
  }
  RETURN_IF_FAILED(beta == 0 ? call.CheckFits(c) : call.Read(c, &result));
  result.resize(c.rows * c.columns);
  for (int64_t row = 0; row < c.rows; ++row) {
    for (int64_t column = 0; column < c.columns; ++column) {
      double& element = result[row * c.columns + column];
      element *= beta;
      if (depth) element += alpha * Dot(&rows[row * depth], &columns[column * depth], depth);
    }
  }
  return call.Write(c, result);
}

Status SubmitScaled(Call& call, const void* alpha_pointer, const void* beta_pointer,
                    cudaDataType type, std::function<Status(Call&, double, double)> work) {
  Scalar alpha{"alpha", alpha_pointer, type}, beta{"beta", beta_pointer, type};
  RETURN_IF_FAILED(call.TakeScalar(&alpha));
  RETURN_IF_FAILED(call.TakeScalar(&beta));
  return call.Submit([=](Call& running) -> Status {
    double alpha_value, beta_value;
    RETURN_IF_FAILED(running.ReadScalar(alpha, &alpha_value));
    RETURN_IF_FAILED(running.ReadScalar(beta, &beta_value));
    return work(running, alpha_value, beta_value);
  });
}

}  // namespace blas
