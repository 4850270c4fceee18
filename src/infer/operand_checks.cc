// What ONNX requires of operands' shapes, beyond what the shape rules read. A malformed model would otherwise get as
// far as ONNX's checker, whose complaints count as bugs.

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <string_view>

#include "infer/rules.h"

namespace tf2onnx {
namespace {

void CheckIsVector(const Node& node, const Value& operand) {
  if (operand.has_rank() && operand.rank() != 1) Refuse(node.op(), " needs a vector, not ", operand.type());
}

void CheckIsOneNumber(const Node& node, const Value& operand) {
  const auto is_not_one = [](const Dim& dim) { return dim.is_static() && dim != 1; };
  if (operand.has_rank() && std::ranges::any_of(operand.shape(), is_not_one)) {
    Refuse(node.op(), " needs one number, not ", operand.type());
  }
}

void CheckIsPerChannel(const Node& node, const Value& operand) {
  CheckIsVector(node, operand);
  const Value& x = *node.input(0);
  if (!operand.has_rank() || !x.has_rank() || x.rank() < 2) return;
  if (operand.dim(0).is_static() && x.dim(1).is_static() && operand.dim(0) != x.dim(1)) {
    Refuse(node.op(), " needs a value for each of ", x.dim(1).value(), " channels, not ", operand.type());
  }
}

void CheckIsSplitSizes(const Node& node, const Value& operand) {
  CheckIsVector(node, operand);
  const Value& x = *node.input(0);
  const std::optional<Ints> sizes = operand.ConstantInts();
  if (!sizes || !x.has_rank()) return;
  Dim rest = x.dim(node.attrs().Int("axis", 0));
  for (const int64_t size : *sizes) rest = rest - size;
  if (std::ranges::any_of(*sizes, [](int64_t size) { return size < 0; }) || (rest.is_static() && rest != 0)) {
    Refuse("cannot split ", x.type(), " into parts of ", ToString(*sizes));
  }
}

}  // namespace

void CheckOperandShapes(const Node& node) {
  // A letter for each operand: vector, number, per channel, split sizes, has the axis, image, matrices, anything.
  static const absl::flat_hash_map<std::string_view, std::string_view> kOperands = {{"BatchNormalization", ".cccc"},
                                                                                    {"Clip", ".nn"},
                                                                                    {"ConstantOfShape", "v"},
                                                                                    {"CumSum", ".n"},
                                                                                    {"DepthToSpace", "i"},
                                                                                    {"Expand", ".v"},
                                                                                    {"Hardmax", "a"},
                                                                                    {"InstanceNormalization", ".cc"},
                                                                                    {"LayerNormalization", "a"},
                                                                                    {"LogSoftmax", "a"},
                                                                                    {"OneHot", ".nv"},
                                                                                    {"Pad", ".vnv"},
                                                                                    {"Range", "nnn"},
                                                                                    {"Reshape", ".v"},
                                                                                    {"Resize", "..vv"},
                                                                                    {"Slice", ".vvvv"},
                                                                                    {"Softmax", "a"},
                                                                                    {"SpaceToDepth", "i"},
                                                                                    {"Split", ".s"},
                                                                                    {"Tile", ".v"},
                                                                                    {"TopK", ".v"},
                                                                                    {"Trilu", "mn"},
                                                                                    {"Conv", "..v"},
                                                                                    {"ConvTranspose", "..v"}};
  const auto found = kOperands.find(node.op());
  if (found == kOperands.end()) return;
  for (size_t i = 0; i < found->second.size(); ++i) {
    const Value* operand = node.input(i);
    if (operand == nullptr || !operand->has_rank()) continue;
    const char kind = found->second[i];
    if (kind == 'v') CheckIsVector(node, *operand);
    if (kind == 'n') CheckIsOneNumber(node, *operand);
    if (kind == 'c') CheckIsPerChannel(node, *operand);
    if (kind == 's') CheckIsSplitSizes(node, *operand);
    if (kind == 'a') NormalizeAxis(node.attrs().Int("axis", -1), operand->rank());
    if (kind == 'i' && operand->rank() != 4) Refuse(node.op(), " needs rank 4, not ", operand->type());
    if (kind == 'm' && operand->rank() < 2) Refuse(node.op(), " needs matrices, not ", operand->type());
  }
}

}  // namespace tf2onnx
