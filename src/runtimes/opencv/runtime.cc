// OpenCV's dnn module, with the engine that is the default since version 5, on the CPU.

#include "runtimes/runtime.h"

#include <algorithm>

#include "runtimes/opencv/support.h"
#include "runtimes/opencv/workarounds.h"
#include "runtimes/shared/guard_context.h"

namespace tf2onnx::opencv {
namespace {

std::string Miscomputes(const Node& node) {
  if (node.Is("LSTM") && node.input(kLengths)) return "lengths of sequences";
  if (node.Is("LSTM") && node.attrs().Has("clip")) return "a clipped cell";
  if (node.Is("Clip") && node.output()->dtype() != DType::kFloat32 && node.output()->StaticDims() == Ints{})
    return "a scalar";
  if (MisbroadcastsFloat64(node)) return "a float64 operand that is repeated along the last axis";
  if (node.Is("PRelu") && MisreadsSlopes(node)) return "slopes along another axis than the second";
  if (node.Is("Loop") && !node.region(0).inputs()[0]->uses().empty()) return "a counter that its body reads";
  if (node.Is("NonMaxSuppression")) return "scores that are not positive, or boxes of area 0";
  if (node.Is("Softplus") && MayOverflow(node)) return "an input above 88";
  if (node.Is("LogSoftmax")) return "a result below -87";
  if (node.Is("Softmax") && MisreadsScale(node)) return "a negative factor before it, or one that adds axes";
  if (node.Is("MaxPool") && MisplacesWindows(node)) return "indices and SAME padding";
  if ((node.Is("Floor") || node.Is("Ceil") || node.Is("Round")) && node.output()->dtype() == DType::kFloat64) {
    return "float64";
  }
  if (node.Is("MatMul") && LosesFusedNodes(node)) return "float64, and arithmetic after it";
  if (MisreadsFusedConstant(node)) return "a constant along another axis than the channels of the layer before it";
  return {};
}

}  // namespace

Runtime Describe() {
  Runtime runtime = {
      .versions = kVersions,
      .profile = {.name = "OpenCV", .has_op = HasOp, .has_kernel = HasKernel, .missing_feature = MissingFeature},
      .miscomputes = Miscomputes};
  runtime.profile.prefers_resizing_images = true;
  for (const auto list : {KernelWorkarounds, EmptyTensorWorkarounds, FusionWorkarounds, ControlFlowWorkarounds}) {
    std::ranges::move(list(), std::back_inserter(runtime.workarounds));
  }
  return runtime;
}

}  // namespace tf2onnx::opencv
