#include "lower/registry.h"

namespace tf2onnx {
namespace {

Values Prelu(OpContext& op) { return {op.builder().Op("PRelu", {op.Input(0), op.Input(1)})}; }

}  // namespace

// Ops that TensorFlow.js has and TensorFlow does not.
void RegisterTfjsOps(Registry& registry) { registry.Add("Prelu", Prelu); }

}  // namespace tf2onnx
