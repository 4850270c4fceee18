#pragma once

#include <string_view>

#include "ir/graph.h"

namespace tf2onnx {

inline constexpr int kLowestOpset = 9;
inline constexpr int kDefaultOpset = 18;
// Handlers and optimizers spell every op as this opset does. The legalizer and the exporter do the rest.
inline constexpr int kCanonicalOpset = 23;

enum class Runtime : uint8_t { kOnnxRuntime, kTensorRt };

// What the written model may contain.
class Target {
 public:
  explicit Target(int opset, Runtime runtime = Runtime::kOnnxRuntime) : opset_(opset), runtime_(runtime) {}

  int opset() const { return opset_; }
  Runtime runtime() const { return runtime_; }

  // Whether the op exists at this opset.
  bool Has(std::string_view op) const;
  // Whether the op exists, and both its schema and the runtime take `dtype` as its main type, without promotion.
  bool Runs(std::string_view op, DType dtype) const;

 private:
  int opset_;
  Runtime runtime_;
};

}  // namespace tf2onnx
