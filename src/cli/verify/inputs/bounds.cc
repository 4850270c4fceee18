#include "cli/verify/inputs/bounds.h"

#include <algorithm>

#include "ir/onnx_ops.h"

namespace tf2onnx::cli {
namespace {

using MaybeBounds = std::optional<Bounds>;

MaybeBounds Combined(std::string_view op, const MaybeBounds& a, const MaybeBounds& b) {
  if (!a || !b) return std::nullopt;
  const bool assumes = a->assumes_masks || b->assumes_masks;
  if (op == "Add") return Bounds{a->low + b->low, a->high + b->high, assumes};
  if (op == "Sub") return Bounds{a->low - b->high, a->high - b->low, assumes};
  if (op == "Min") return Bounds{std::min(a->low, b->low), std::min(a->high, b->high), assumes};
  if (op == "Max") return Bounds{std::max(a->low, b->low), std::max(a->high, b->high), assumes};
  if (op != "Mul") return Bounds{std::min(a->low, b->low), std::max(a->high, b->high), assumes};
  const auto [low, high] = std::minmax({a->low * b->low, a->low * b->high, a->high * b->low, a->high * b->high});
  return Bounds{low, high, assumes};
}

class Tracer {
 public:
  MaybeBounds Of(const Value& value) {
    if (--visits_left_ < 0) return std::nullopt;
    if (const Tensor* constant = value.constant()) {
      if (constant->size() == 0 || constant->dtype() == DType::kString) return std::nullopt;
      const auto [low, high] = std::ranges::minmax(constant->ToDoubles());
      return Bounds{low, high};
    }
    if (value.dtype() == DType::kBool) return Bounds{0, 1};
    if (value.producer() != nullptr) return OfResult(*value.producer());
    // Only the model's inputs have names.
    return value.name().empty() ? std::nullopt : MaybeBounds({0, 1, true});
  }

 private:
  MaybeBounds OfResult(const Node& node) {
    const auto operand = [&](size_t index) { return Of(*node.input(index)); };
    if (node.Is("Add") || node.Is("Sub") || node.Is("Mul") || node.Is("Min") || node.Is("Max") || node.Is("Concat")) {
      MaybeBounds bounds = operand(0);
      for (size_t i = 1; bounds && i < node.inputs().size(); ++i) bounds = Combined(node.op(), bounds, operand(i));
      return bounds;
    }
    if (node.Is("Where")) {
      if (node.input(1)->ConstantScalar()) return operand(2);
      return node.input(2)->ConstantScalar() ? operand(1) : Combined(node.op(), operand(1), operand(2));
    }
    if (node.Is("ConstantOfShape")) {
      const double fill = node.attrs().Has("value") ? node.attrs().TensorValue("value").ToDoubles().at(0) : 0;
      return Bounds{fill, fill};
    }
    if (node.Is("CumSum")) return OfRunningSum(node);
    const bool keeps_values = node.Is("Cast") || node.Is("Identity") || node.Is("Pad") ||
                              HasTrait(node, OpTrait::kReshapes) || HasTrait(node, OpTrait::kRearranges);
    return keeps_values ? operand(0) : std::nullopt;
  }

  MaybeBounds OfRunningSum(const Node& node) {
    const Value& terms = *node.input(0);
    const std::optional<Ints> axis = node.input(1)->ConstantInts();
    if (!axis || !terms.StaticDims()) return std::nullopt;
    const double left_out = node.attrs().Bool("exclusive", false) ? 1 : 0;
    const auto length = static_cast<double>(terms.dim(axis->at(0)).value());
    return Combined("Mul", Of(terms), Bounds{1 - left_out, length - left_out});
  }

  int visits_left_ = 64;
};

}  // namespace

std::optional<Bounds> BoundsOf(const Value& value) { return Tracer().Of(value); }

}  // namespace tf2onnx::cli
