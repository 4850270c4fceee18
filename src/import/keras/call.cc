#include "import/keras/call.h"

#include <absl/strings/str_split.h>

#include <utility>

namespace tf2onnx::keras {
namespace {

constexpr int kDeepestModel = 64;
constexpr int64_t kMostCalls = 500'000;

// An error that already names its layer.
class LayerError : public Error {
 public:
  using Error::Error;
};

// kInvalid if the layer has no policy, and follows its input.
DType PolicyType(const Config& policy) {
  const Config name = policy.is_object() ? policy["config"]["name"] : policy;
  if (policy.is_null() || name.Is("_infer")) return DType::kInvalid;
  if (name.Is("mixed_float16")) return DType::kFloat16;
  if (name.Is("mixed_bfloat16")) return DType::kBFloat16;
  if (!name.is_string() || !DTypeNamed(name.String())) {
    Refuse("its dtype policy is quantized or unknown. Call model.export(\"saved_model\"), and convert that folder");
  }
  return name.Type();
}

}  // namespace

Argument Argument::Of(const Exprs& tensors) {
  if (tensors.size() == 1) return {.tensor = tensors[0]};
  Argument list;
  for (const Expr& tensor : tensors) list.items.push_back({.tensor = tensor});
  return list;
}

Exprs Argument::Tensors() const {
  if (tensor) return {tensor};
  Exprs tensors;
  for (const Argument& item : items) {
    for (const Expr& inner : item.Tensors()) tensors.push_back(inner);
  }
  return tensors;
}

const Argument& Argument::operator[](std::string_view name) const {
  static const Argument kNull;
  for (const Argument& item : items) {
    if (item.key == name) return item;
  }
  return kNull;
}

Call::Call(Trace& trace, const Layer& layer, Argument arguments, int depth)
    : trace_(trace), layer_(layer), arguments_(std::move(arguments)), depth_(depth) {
  if (depth > kDeepestModel) Refuse("models are nested more than ", kDeepestModel, " deep");
  if (++trace.call_count > kMostCalls) Refuse("the model expands to more than ", kMostCalls, " layers");
}

Exprs Call::Run() {
  const SourcePtr caller = trace_.cursor.source;
  if (!is_outermost()) trace_.cursor.source = std::make_shared<Source>(Source{layer_.name, layer_.class_name, caller});
  try {
    // Keras 3 also records this argument, but predict() overrides it.
    if (!is_keras3() && arguments_["training"].literal.Bool()) {
      Refuse("it is called with training=True, and only inference behaviour is supported");
    }
    if (layer_.type->casts_inputs && IsFloat(PolicyType((*this)["dtype"]))) CastFloats(arguments_);
    const int since = layer_.type->keeps_mask_since;
    const Expr mask = since != 0 && trace_.version.major >= since ? Mask() : Expr{};
    Exprs outputs = layer_.type->build(*this);
    if (outputs.empty()) Refuse("it has no outputs");
    if (mask && !MaskOf(outputs[0])) SetMask(outputs[0], mask);
    trace_.cursor.source = caller;
    return outputs;
  } catch (const LayerError&) {
    throw;
  } catch (const Error& error) {
    if (is_outermost()) throw;
    throw LayerError(error.kind(),
                     absl::StrCat("layer ", Quoted(layer_.name), " (", layer_.class_name, "): ", error.what()));
  }
}

Exprs Call::Apply(const Layer& inner, const Exprs& tensors) {
  return Inner(inner, {.items = {Argument::Of(tensors)}}).Run();
}

void Call::CastFloats(Argument& argument) const {
  for (Argument& item : argument.items) CastFloats(item);
  Expr& x = argument.tensor;
  if (x && IsFloat(x.dtype()) && x.dtype() != dtype()) x = SetMask(Cast(x, dtype()), MaskOf(x));
}

DType Call::dtype() const {
  const DType policy = PolicyType((*this)["dtype"]);
  if (policy != DType::kInvalid) return policy;
  const Exprs tensors = arguments_.Tensors();
  return !tensors.empty() && IsFloat(tensors[0].dtype()) ? tensors[0].dtype() : DType::kFloat32;
}

Argument Call::Find(size_t position, std::string_view keywords) const {
  if (position < arguments_.items.size() && arguments_.items[position].key.empty()) return arguments_.items[position];
  for (const std::string_view keyword : absl::StrSplit(keywords, ' ')) {
    if (!arguments_[keyword].key.empty()) return arguments_[keyword];
  }
  // TFOpLambda's settings are those of the layer, and say nothing of the function.
  if (layer_.class_name == "TFOpLambda") return {};
  for (const Config& setting : layer_.config.Items()) {
    for (const std::string_view keyword : absl::StrSplit(keywords, ' ')) {
      if (setting.key() == keyword) return {.literal = setting};
    }
  }
  return {};
}

Exprs Call::inputs() const {
  Exprs tensors = Find(0, "inputs sequences query data x").Tensors();
  if (tensors.empty()) Unreadable("it has no input tensor");
  return tensors;
}

Expr Call::input(int64_t rank) const {
  const Expr x = input();
  if (x.rank != rank) Refuse("its input must have rank ", rank, ", but has rank ", x.rank);
  return x;
}

const Weight* Call::FindWeight(std::string_view name, std::string_view owner) const {
  for (const keras::Weight& weight : layer_.weights) {
    if (weight.name != name || (!owner.empty() && weight.owner != owner)) continue;
    if (!weight.value) Unreadable("its weight ", Quoted(name), " is missing");
    return &weight;
  }
  return nullptr;
}

Expr Call::Weight(std::string_view name, DType dtype, std::string_view owner) const {
  const keras::Weight* weight = FindWeight(name, owner);
  if (weight == nullptr) return {};
  const Expr constant = Constant(trace_.cursor, *weight->value);
  constant.value->set_name(absl::StrCat(layer_.name, "/", owner, owner.empty() ? "" : "/", name));
  return Cast(constant, dtype == DType::kInvalid ? this->dtype() : dtype);
}

int64_t Call::WeightDim(std::string_view name, int64_t rank, int64_t axis) const {
  const keras::Weight* weight = FindWeight(name, {});
  if (weight == nullptr || weight->value->rank() != rank || weight->value->size() == 0) {
    Unreadable("its weight ", Quoted(name), " must have rank ", rank, ", and not be empty");
  }
  return weight->value->dims()[NormalizeAxis(axis, rank)];
}

Expr Call::Mask(size_t index) const {
  const Argument& given = arguments_["mask"];
  if (given.tensor) return index == 0 ? given.tensor : Expr{};
  if (!given.Tensors().empty()) return index < given.items.size() ? given.items[index].tensor : Expr{};
  const Exprs tensors = inputs();
  return index < tensors.size() ? MaskOf(tensors[index]) : Expr{};
}

Expr Call::MaskOf(const Expr& x) const {
  const auto found = trace_.masks.find(x.value);
  return found == trace_.masks.end() ? Expr{} : found->second;
}

Expr Call::SetMask(const Expr& x, const Expr& mask) const {
  trace_.masks[x.value] = mask;
  return x;
}

}  // namespace tf2onnx::keras
