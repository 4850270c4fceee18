#include "builder/builder.h"

#include <algorithm>
#include <map>

#include "builder/resolve.h"
#include "infer/infer.h"
#include "ir/onnx_ops.h"
#include "schema/target.h"

namespace tf2onnx {
namespace {

DType CommonType(std::initializer_list<Operand> operands) {
  for (const Operand& operand : operands) {
    if (operand.value != nullptr) return operand.value->dtype();
  }
  const bool is_real = std::ranges::any_of(operands, [](const Operand& operand) { return operand.real.has_value(); });
  return is_real ? DType::kFloat32 : DType::kInt64;
}

bool IsProvablyAtLeast(const Value* value, int64_t bound) {
  const std::optional<Shape> elements = value->Elements();
  return elements && std::ranges::all_of(*elements, [&](const Dim& dim) { return dim.IsAtLeast(bound); });
}

}  // namespace

Builder::Builder(Graph& graph, const Target& target, SourcePtr source)
    : position_(graph.terminator()), target_(&target), source_(std::move(source)) {}

Builder::Builder(Node& position, const Target& target)
    : position_(&position), target_(&target), source_(position.source()) {}

int Builder::opset() const { return target_->opset(); }

Value* Builder::Op(std::string_view op, Values inputs, Attrs attrs) {
  return MultiOp(op, std::move(inputs), std::move(attrs), 1)[0];
}

Values Builder::MultiOp(std::string_view op, Values inputs, Attrs attrs, size_t output_count) {
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  Node* node = graph().InsertBefore(position_, op, std::move(inputs), std::move(attrs), output_count);
  node->set_source(source_);
  Values replacements;
  try {
    replacements = Revisit(*node);
  } catch (const Error&) {
    graph().Erase(node);
    throw;
  }
  if (replacements.empty()) return node->outputs();
  graph().Erase(node);
  return replacements;
}

Node* Builder::Opaque(std::string_view op, Values inputs, Attrs attrs, const std::vector<Type>& types) {
  Node* node = graph().InsertBefore(position_, op, std::move(inputs), std::move(attrs), types.size());
  node->set_source(source_);
  for (Value* output : node->outputs()) output->set_type(types[output->index()]);
  return node;
}

Values Builder::Revisit(Node& node) {
  if (!node.regions().empty() || IsOpaque(node.op())) return {};
  InferNode(node);
  if (Values constants = FoldToConstants(node); !constants.empty()) return constants;
  Builder before(node, *target_);
  if (Values simpler = SimplifyTrivial(node, before); !simpler.empty()) return simpler;
  return FindDuplicate(node);
}

Value* Builder::Assume(Value* x, const Shape& shape) {
  if (x->has_rank() && x->rank() != std::ssize(shape)) Refuse("expected shape ", ToString(shape), ", not ", x->type());
  const Type type = Refined(x->type(), {x->dtype(), shape, x->type().is_sequence});
  if (type == x->type()) return x;
  // A fact learned in a branch holds only there, and graph inputs keep their declared types.
  if (x->producer() == nullptr || x->graph() != &graph()) return Opaque("Identity", {x}, {}, {type})->output();
  x->set_type(type);
  return x;
}

const Tensor* Builder::ForceConstant(Value* x) {
  constexpr size_t kMostNodes = 256;
  std::map<const Value*, Value*> folded;
  const auto constant_of = [&](Value* value) { return !value || value->constant() ? value : folded[value]; };
  for (Values pending = {x}; constant_of(x) == nullptr;) {
    const Node* node = pending.back()->producer();
    if (!node || !node->regions().empty() || IsOpaque(node->op()) || folded.size() > kMostNodes) return nullptr;
    const auto missing =
        std::ranges::find_if(node->inputs(), [&](Value* input) { return input && !constant_of(input); });
    if (missing != node->inputs().end()) {
      pending.push_back(*missing);
      continue;
    }
    Values inputs;
    for (Value* input : node->inputs()) inputs.push_back(constant_of(input));
    Node* copy = graph().InsertBefore(position_, node->op(), inputs, node->attrs(), node->outputs().size());
    InferNode(*copy);
    const Values constants = FoldToConstants(*copy, true);
    graph().Erase(copy);
    if (constants.empty()) return nullptr;
    for (const Value* output : node->outputs()) folded[output] = constants[output->index()];
    pending.pop_back();
  }
  return constant_of(x)->constant();
}

Value* Builder::Scalar(DType dtype, const Operand& number) const {
  if (number.value != nullptr) return number.value;
  if (dtype == DType::kString && !number.real && number.integer == 0) return Constant(Tensor::FromStrings({}, {""}));
  return Constant(number.real ? Tensor::Scalar(dtype, *number.real) : Tensor::FromInts(dtype, {}, {number.integer}));
}

Value* Builder::Vector(const IndexList& list) {
  Values pieces;
  Ints numbers;
  const auto flush = [&] {
    if (!numbers.empty()) pieces.push_back(Constant(Tensor::Int64Vector(std::exchange(numbers, {}))));
  };
  for (const Operand& part : list.parts) {
    const std::optional<Ints> known = part.value ? part.value->ConstantInts() : Ints{part.integer};
    if (known) {
      numbers.insert(numbers.end(), known->begin(), known->end());
      continue;
    }
    flush();
    Value* piece = Int64(part.value);
    pieces.push_back(piece->has_rank() && piece->rank() == 0 ? Unsqueeze(piece, {0}) : Reshape(piece, {-1}));
  }
  flush();
  if (pieces.empty()) return Constant(Tensor::Int64Vector({}));
  return pieces.size() == 1 ? pieces[0] : Concat(pieces, 0);
}

Value* Builder::ShapeOf(Value* x) { return Op("Shape", {x}); }

Value* Builder::ShapeOf(Value* x, int64_t start, int64_t end) { return Slice(ShapeOf(x), 0, start, end); }

Value* Builder::DimOf(Value* x, int64_t axis) {
  if (!x->has_rank()) return Gather(ShapeOf(x), axis);
  return x->dim(axis).is_static() ? Int(x->dim(axis).value()) : Gather(ShapeOf(x), NormalizeAxis(axis, x->rank()));
}

Value* Builder::SizeOf(Value* x) { return Op("Size", {x}); }

Value* Builder::RankOf(Value* x) { return x->has_rank() ? Int(x->rank()) : SizeOf(ShapeOf(x)); }

Value* Builder::Binary(std::string_view op, const Operand& a, const Operand& b, Attrs attrs) {
  const DType dtype = CommonType({a, b});
  return Op(op, {Scalar(dtype, a), Scalar(dtype, b)}, std::move(attrs));
}

Value* Builder::FloorDiv(const Operand& a, const Operand& b) {
  const DType dtype = CommonType({a, b});
  Value* x = Scalar(dtype, a);
  Value* y = Scalar(dtype, b);
  if (IsUnsignedInteger(dtype) || y->ConstantScalar() == 1 || (IsProvablyAtLeast(x, 0) && IsProvablyAtLeast(y, 0))) {
    return Div(x, y);
  }
  Value* remainder = FloorMod(x, y);
  const std::optional<Shape> elements = x->Elements();
  if (elements && std::ranges::all_of(*elements, &Dim::UsesOnlySizes) && !x->constant())
    return Div(Sub(x, remainder), y);
  // Subtracting the remainder first would overflow near the type's limits.
  Value* truncated = Div(x, y);
  return Sub(truncated, Cast(NotEqual(Sub(x, Mul(truncated, y)), remainder), dtype));
}

Value* Builder::Where(Value* condition, const Operand& if_true, const Operand& if_false) {
  const DType dtype = CommonType({if_true, if_false});
  return Op("Where", {condition, Scalar(dtype, if_true), Scalar(dtype, if_false)});
}

Value* Builder::Clip(Value* x, const Operand& lowest, const Operand& highest) {
  return Op("Clip", {x, ScalarLike(x, lowest), ScalarLike(x, highest)});
}

Value* Builder::Reshape(Value* x, const IndexList& shape) {
  Value* target = Vector(shape);
  const std::optional<Ints> dims = target->ConstantInts();
  return Op("Reshape", {x, target}, dims && !Contains(*dims, 0) ? Attrs{} : Attrs{{"allowzero", 1}});
}

Value* Builder::TryReshape(Value* x, const Shape& shape) {
  if (x->type().shape == shape) return x;
  if (const std::optional<Ints> dims = StaticDims(shape)) return Reshape(x, *dims);
  Ints target;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0) return nullptr;
    const bool is_copied = x->has_rank() && axis < x->rank() && x->dim(axis) == shape[axis];
    target.push_back(shape[axis].is_static() ? shape[axis].value() : (is_copied ? 0 : -1));
  }
  // Beside a copied dimension that turns out to be zero, -1 has no answer.
  const auto inferred = std::ranges::count(target, -1);
  if (inferred > 1 || (inferred == 1 && Contains(target, 0))) return nullptr;
  return Assume(Op("Reshape", {x, Vector(target)}), shape);
}

Value* Builder::Squeeze(Value* x, const Ints& axes) {
  if (axes.empty()) return x;
  return Op("Squeeze", {x, Vector(x->has_rank() ? NormalizeAxes(axes, x->rank()) : axes)});
}

Value* Builder::Unsqueeze(Value* x, const Ints& axes) {
  if (axes.empty()) return x;
  return Op("Unsqueeze", {x, Vector(x->has_rank() ? NormalizeAxes(axes, x->rank() + std::ssize(axes)) : axes)});
}

Value* Builder::Reduce(std::string_view op, Value* x, const Ints& axes, bool keep_dims) {
  if (axes.empty()) return x;
  return Op(op, {x, Vector(x->has_rank() ? NormalizeAxes(axes, x->rank()) : axes)}, {{"keepdims", keep_dims}});
}

Value* Builder::Stack(Values parts, int64_t axis) {
  for (Value*& part : parts) part = Unsqueeze(part, {axis});
  return Concat(parts, axis);
}

Values Builder::Split(Value* x, int64_t axis, const Ints& sizes) {
  return MultiOp("Split", {x, Vector(sizes)}, {{"axis", axis}}, sizes.size());
}

Value* Builder::Slice(Value* x, int64_t axis, const Operand& start, const Operand& end, const Operand& step) {
  const bool is_unit_step = step.value == nullptr && step.integer == 1;
  return Op("Slice",
            {x, Vector({start}), Vector({end}), Vector({x->has_rank() ? NormalizeAxis(axis, x->rank()) : axis}),
             is_unit_step ? nullptr : Vector({step})});
}

Value* Builder::Gather(Value* x, const Operand& indices, int64_t axis) {
  return Op("Gather", {x, Scalar(DType::kInt64, indices)}, {{"axis", axis}});
}

Value* Builder::Fill(const IndexList& shape, DType dtype, const Operand& number) {
  Value* element = Scalar(dtype, number);
  if (element->constant() == nullptr || dtype == DType::kString) return Expand(element, shape);
  return Op("ConstantOfShape", {Vector(shape)}, {{"value", element->constant()->Reshaped({1})}});
}

Value* Builder::Pad(Value* x, const IndexList& pads, Value* fill) {
  return Op("Pad", {x, Vector(pads), fill && fill->ConstantScalar() == 0 ? nullptr : fill});
}

Value* Builder::Range(const Operand& start, const Operand& limit, const Operand& delta) {
  const DType dtype = CommonType({start, limit, delta});
  return Op("Range", {Scalar(dtype, start), Scalar(dtype, limit), Scalar(dtype, delta)});
}

Ints ToChannelsFirst(int64_t rank) { return Concatenated({0, rank - 1}, Iota(1, rank - 1)); }

Ints ToChannelsLast(int64_t rank) { return InversePermutation(ToChannelsFirst(rank)); }

}  // namespace tf2onnx
