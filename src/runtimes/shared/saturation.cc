#include "runtimes/shared/saturation.h"

#include <algorithm>

#include "ir/onnx_ops.h"
#include "rewrite/sensitivity.h"

namespace tf2onnx {
namespace {

using enum ErrorEffect;

bool IsDivisor(const Use& use) { return use.user->Is("Reciprocal") || (use.user->Is("Div") && use.index == 1); }

bool IsSquare(const Node& node) {
  return (node.Is("Mul") && node.input(0) == node.input(1)) || (node.Is("Pow") && node.input(1)->ConstantScalar() == 2);
}

bool IsFilled(const Value* x) {
  return x->constant() != nullptr || x->ProducerIf("ConstantOfShape") != nullptr || x->ProducerIf("Expand") != nullptr;
}

bool HasOnlyFixedPartners(const Use& use) {
  const Value* x = use.user->input(use.index);
  return std::ranges::all_of(use.user->inputs(), [&](const Value* other) { return other == x || IsFilled(other); });
}

bool IsUndefinedPastOne(const Node& node) {
  return node.Is("Acos") || node.Is("Acosh") || node.Is("Asin") || node.Is("Atanh");
}

bool ScalesOrSums(const Node& node) {
  return node.Is("Mul") || node.Is("Div") || node.Is("Neg") || node.Is("AveragePool") || IsReduction(node.op());
}

// Whether a value that should be 0 does harm if it is -1e-7 instead.
bool MustNotCrossZero(const Value* x) {
  return IsErrorExposed(x, [](const Use& use) {
    const Node& reader = *use.user;
    if (IsSquare(reader)) return kHides;
    if (reader.Is("Sqrt") || reader.Is("Log") || (reader.Is("Pow") && use.index == 0)) return kExposes;
    if (IsDivisor(use) || IsUndefinedPastOne(reader)) return kExposes;
    if (reader.Is("Add") || reader.Is("Sub")) return HasOnlyFixedPartners(use) ? kPassesOn : kHides;
    return CopiesElements(use) || ScalesOrSums(reader) ? kPassesOn : kHides;
  });
}

// Whether `x` is scaled and then cut to whole numbers, as a generated image is. There 0.9999999 * 255 gives 254.
bool IsTruncated(const Value* x) {
  return IsErrorExposed(x, [](const Use& use) {
    const Node& reader = *use.user;
    if (reader.Is("Floor") || (reader.Is("Cast") && IsInteger(reader.output()->dtype()))) return kExposes;
    const bool scales_or_shifts = HasTrait(reader, OpTrait::kAlgebraic) && HasOnlyFixedPartners(use);
    return scales_or_shifts || CopiesElements(use) ? kPassesOn : kHides;
  });
}

Values Saturate(Node& activation, Builder& b) {
  Value* x = activation.input(0);
  const Value* y = activation.output();
  if (x->dtype() != DType::kFloat32) return {};
  const bool must_reach_one = IsTruncated(y) || MustNotExceedOne(y);
  if (activation.Is("Sigmoid")) return must_reach_one || IsMagnified(y) ? Values{SigmoidByExp(x, b)} : Values{};
  if (!must_reach_one) return {};
  // Opaque, because deduplication would return the node itself.
  Value* tanh = b.Opaque("Tanh", {x}, {}, {y->type()})->output();
  return {b.Where(b.Greater(b.Abs(x), kWhereTanhReachesOne), b.Op("Sign", {x}), tanh)};
}

}  // namespace

bool MustNotExceedOne(const Value* x) {
  return IsErrorExposed(x, [](const Use& use) {
    const Node& reader = *use.user;
    if (IsUndefinedPastOne(reader)) return kExposes;
    if (reader.Is("Add") || reader.Is("Sub")) {
      const bool may_cancel = HasOnlyFixedPartners(use) || (reader.Is("Sub") && use.index == 1);
      return may_cancel && MustNotCrossZero(reader.output()) ? kExposes : kHides;
    }
    const bool keeps_size = reader.Is("Abs") || reader.Is("Pow") || reader.Is("Sqrt");
    return keeps_size || CopiesElements(use) || ScalesOrSums(reader) ? kPassesOn : kHides;
  });
}

bool IsMagnified(const Value* x) {
  return IsErrorExposed(x, [](const Use& use) {
    const Node& reader = *use.user;
    if (reader.Is("Log") || IsDivisor(use)) return kExposes;
    if (IsBroadcasting(reader.op()) && !HasOnlyFixedPartners(use)) return kHides;
    return CopiesElements(use) || reader.Is("Add") || reader.Is("Mul") ? kPassesOn : kHides;
  });
}

Value* SigmoidByExp(Value* x, Builder& b) { return b.Op("Reciprocal", {b.Add(b.Exp(b.Neg(x)), 1)}); }

Workaround SaturationWorkaround(std::string_view id, std::string_view versions) {
  return {.id = id,
          .versions = versions,
          .fault = "Sigmoid and Tanh never reach 0 or 1, so 255 truncates to 254, and a logarithm is far off",
          .remedy = "Exp or Where, if a truncation, a root, a logarithm or a division follows",
          .ops = {"Sigmoid", "Tanh"},
          .rule = Saturate,
          .stage = Workaround::Stage::kBeforeLegalizing};
}

}  // namespace tf2onnx
