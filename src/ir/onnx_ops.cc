#include "ir/onnx_ops.h"

#include <absl/container/flat_hash_set.h>

namespace tf2onnx {

bool IsUnaryElementwise(std::string_view op) {
  static const absl::flat_hash_set<std::string_view> ops = {"Abs",       "Acos",       "Acosh",    "Asin",
                                                            "Asinh",     "Atan",       "Atanh",    "BitwiseNot",
                                                            "Cast",      "Ceil",       "Celu",     "Clip",
                                                            "Cos",       "Cosh",       "Elu",      "Erf",
                                                            "Exp",       "Floor",      "Gelu",     "HardSigmoid",
                                                            "HardSwish", "Identity",   "IsInf",    "IsNaN",
                                                            "LeakyRelu", "Log",        "Mish",     "Neg",
                                                            "Not",       "Reciprocal", "Relu",     "Round",
                                                            "Selu",      "Shrink",     "Sigmoid",  "Sign",
                                                            "Sin",       "Sinh",       "Softplus", "Softsign",
                                                            "Sqrt",      "Tan",        "Tanh",     "ThresholdedRelu"};
  return ops.contains(op);
}

bool IsBroadcasting(std::string_view op) {
  static const absl::flat_hash_set<std::string_view> ops = {
      "Add",          "And",         "BitShift", "BitwiseAnd", "BitwiseOr",
      "BitwiseXor",   "Div",         "Equal",    "Greater",    "GreaterOrEqual",
      "Less",         "LessOrEqual", "Max",      "Mean",       "Min",
      "Mod",          "Mul",         "Or",       "Pow",        "PRelu",
      "StringConcat", "Sub",         "Sum",      "Where",      "Xor"};
  return ops.contains(op);
}

bool IsReduction(std::string_view op) { return op.starts_with("Reduce"); }

bool IsRandom(std::string_view op) { return op.starts_with("Random") || op == "Multinomial" || op == "Bernoulli"; }

bool IsOpaque(std::string_view op) { return op.find('.') != std::string_view::npos && !op.starts_with("ai.onnx.ml."); }

}  // namespace tf2onnx
