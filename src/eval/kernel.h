#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/attr.h"
#include "tensor/tensor.h"

namespace tf2onnx {

using Tensors = std::vector<Tensor>;

// One application of an op to constants.
struct KernelCall {
  const Attrs& attrs;
  std::vector<std::optional<Tensor>> inputs;
  size_t output_count;
  // Of the first output, where inference found them.
  std::optional<Ints> result_dims;

  bool Has(size_t index) const { return index < inputs.size() && inputs[index].has_value(); }
  // Refuses an omitted input.
  const Tensor& Input(size_t index) const;
  Tensors AllInputs() const;
  Ints IntsOr(size_t index, Ints fallback) const { return Has(index) ? Input(index).ToInts() : std::move(fallback); }
  // Refuses an input that does not have exactly one element.
  int64_t Int(size_t index) const;
  // The `axis` attribute, normalized for input 0.
  int64_t Axis(int64_t fallback) const { return NormalizeAxis(attrs.Int("axis", fallback), Input(0).rank()); }
};

// Returns nothing, or refuses, to leave the node to the runtime.
using Kernel = std::function<Tensors(const KernelCall&)>;
using KernelTable = std::map<std::string_view, Kernel>;

void AddElementwiseKernels(KernelTable& table);
void AddMovementKernels(KernelTable& table);
void AddReductionKernels(KernelTable& table);
void AddMatMulKernels(KernelTable& table);

// The product of dims[begin] to dims[end - 1].
int64_t ProductOf(const Ints& dims, int64_t begin, int64_t end);
// Steps, in elements, along each axis of a row-major array.
Ints StridesOf(const Ints& dims);
// The same for an array that is broadcast to `result_dims`: zero along the axes that repeat.
Ints BroadcastStrides(const Ints& dims, const Ints& result_dims);
// Refuses shapes that do not broadcast.
Ints BroadcastDims(const Tensors& tensors);

// Walks two strided views of one shape in row-major order, in runs that are as long as their strides allow.
class RunWalker {
 public:
  RunWalker(const Ints& dims, const Ints& strides_a, const Ints& strides_b);

  int64_t length() const { return axes_.back().size; }
  int64_t step_a() const { return axes_.back().stride_a; }
  int64_t step_b() const { return axes_.back().stride_b; }
  // Gives each run's start in a dense array and in both views.
  void ForEach(const std::function<void(int64_t dense, int64_t a, int64_t b)>& visit) const;

 private:
  struct Axis {
    int64_t size;
    int64_t stride_a;
    int64_t stride_b;
  };
  std::vector<Axis> axes_;
  int64_t size_;
};

// Lazy. `dims` is at least as large as the tensor's shape.
Tensor Expanded(const Tensor& x, const Ints& dims);

}  // namespace tf2onnx
