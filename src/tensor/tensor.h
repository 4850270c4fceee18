#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/bytes.h"
#include "support/ints.h"
#include "tensor/dtype.h"

namespace tf2onnx {

struct TensorStorage;

// An immutable, row-major array that is cheap to copy. Its elements may be a view of a mapped file, one repeated
// value, or a recipe that runs whenever they are read, so that a weight costs no memory until it is written.
class Tensor {
 public:
  // An empty float32 vector.
  Tensor();

  // `bytes` may be unaligned. Refuses a size that does not match the shape.
  static Tensor FromBytes(DType dtype, Ints dims, Bytes bytes);
  // These convert to any real `dtype`: integers wrap, and floats truncate and saturate.
  static Tensor FromInts(DType dtype, Ints dims, const Ints& values);
  static Tensor FromDoubles(DType dtype, Ints dims, const std::vector<double>& values);
  static Tensor FromStrings(Ints dims, std::vector<std::string> values);
  static Tensor Scalar(DType dtype, double value) { return FromDoubles(dtype, {}, {value}); }
  static Tensor Int64Vector(const Ints& values) { return FromInts(DType::kInt64, {std::ssize(values)}, values); }
  // Repeats the single element of `element`.
  static Tensor Splat(const Tensor& element, Ints dims);
  // `compute(sources)` must not fail, and may run many times, on any thread. Small results and long chains of
  // recipes are computed at once instead.
  using Recipe = std::function<Tensor(const std::vector<Tensor>&)>;
  static Tensor Deferred(DType dtype, Ints dims, std::vector<Tensor> sources, Recipe compute);

  DType dtype() const { return dtype_; }
  const Ints& dims() const { return dims_; }
  int64_t rank() const { return std::ssize(dims_); }
  int64_t size() const { return size_; }
  // Zero for strings.
  size_t byte_size() const { return static_cast<size_t>(size_) * WidthOf(dtype_); }
  // Whether it is stored as one repeated element.
  bool is_splat() const;
  bool is_deferred() const;

  // All the elements, aligned. Runs the recipe, if there is one.
  Bytes ReadBytes() const;
  // The same bytes in consecutive pieces, unaligned, holding as few of them in memory as it can.
  void StreamBytes(const std::function<void(std::string_view)>& sink) const;
  Ints ToInts() const;
  std::vector<double> ToDoubles() const;
  std::vector<std::string> ToStrings() const;
  // The first element, as a scalar.
  Tensor FirstElement() const;
  // The value that all elements of a real tensor share. Large tensors answer only if they are splats.
  std::optional<double> UniformValue() const;

  // Both are lazy, and consecutive transposes combine.
  Tensor Reshaped(Ints dims) const;
  Tensor Transposed(const Ints& perm) const;

  // Whether the tensors are known to be bitwise equal. Large ones are compared by storage, not read.
  bool IsSameAs(const Tensor& other) const;
  // Consistent with IsSameAs.
  size_t Hash() const;

 private:
  Tensor(DType dtype, Ints dims, TensorStorage storage);
  bool IsSmall() const;

  DType dtype_;
  Ints dims_;
  int64_t size_;
  std::shared_ptr<const TensorStorage> storage_;
};

}  // namespace tf2onnx
