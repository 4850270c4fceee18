// Matrix products of floats, accumulated in double.

#include <Eigen/Core>

#include "eval/kernel.h"

namespace tf2onnx {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Multiplications: a few seconds' worth.
constexpr double kMostWork = 1e10;

// Both operands have the batch dimensions of the result.
Tensor Multiply(const Tensors& operands) {
  const Tensor& a = operands[0];
  const int64_t rows = a.dims()[a.rank() - 2];
  const int64_t depth = a.dims().back();
  const int64_t columns = operands[1].dims().back();
  Ints dims = a.dims();
  dims.back() = columns;

  const std::vector<double> left = a.ToDoubles();
  const std::vector<double> right = operands[1].ToDoubles();
  std::vector<double> product(CheckedProduct(dims));
  for (int64_t i = 0; i * rows * columns < std::ssize(product); ++i) {
    Eigen::Map<Matrix>(product.data() + i * rows * columns, rows, columns).noalias() =
        Eigen::Map<const Matrix>(left.data() + i * rows * depth, rows, depth) *
        Eigen::Map<const Matrix>(right.data() + i * depth * columns, depth, columns);
  }
  return Tensor::FromDoubles(a.dtype(), dims, product);
}

Tensors MatMul(const KernelCall& call) {
  Tensor a = call.Input(0);
  Tensor b = call.Input(1);
  if (!IsFloat(a.dtype()) || b.dtype() != a.dtype() || a.rank() == 0 || b.rank() == 0 || !call.result_dims) return {};
  if (a.rank() == 1) a = a.Reshaped({1, a.size()});
  if (b.rank() == 1) b = b.Reshaped({b.size(), 1});
  const int64_t rows = a.dims()[a.rank() - 2];
  const int64_t depth = a.dims().back();
  const int64_t columns = b.dims().back();
  if (b.dims()[b.rank() - 2] != depth) return {};

  const auto batch_of = [](const Tensor& x) {
    return Tensor::Splat(Tensor::Scalar(x.dtype(), 0), Ints(x.dims().begin(), x.dims().end() - 2));
  };
  const Ints batch = BroadcastDims({batch_of(a), batch_of(b)});
  const Ints dims = Concatenated(batch, {rows, columns});
  if (static_cast<double>(CheckedProduct(dims)) * static_cast<double>(depth) > kMostWork) return {};
  const Tensors operands = {Expanded(a, Concatenated(batch, {rows, depth})),
                            Expanded(b, Concatenated(batch, {depth, columns}))};
  return {Tensor::Deferred(a.dtype(), dims, operands, Multiply).Reshaped(*call.result_dims)};
}

}  // namespace

void AddMatMulKernels(KernelTable& table) { table["MatMul"] = MatMul; }

}  // namespace tf2onnx
