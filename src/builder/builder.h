#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "ir/graph.h"

namespace tf2onnx {

class Target;

// NOLINTBEGIN(google-explicit-constructor): these exist to convert implicitly.

// A value, or a number that becomes a scalar constant of the other operand's type (int64 if there is none).
struct Operand {
  Operand(Value* value) : value(value) {}
  Operand(int number) : integer(number) {}
  Operand(int64_t number) : integer(number) {}
  Operand(double number) : real(number) {}

  Value* value = nullptr;
  int64_t integer = 0;
  std::optional<double> real;
};

// An int64 vector, given as numbers, as an integer value, or as a mix to concatenate: {b.DimOf(x, 0), -1, 3}.
struct IndexList {
  IndexList(std::initializer_list<Operand> parts) : parts(parts) {}
  IndexList(std::vector<Operand> parts) : parts(std::move(parts)) {}
  IndexList(const Ints& numbers) : parts(numbers.begin(), numbers.end()) {}
  IndexList(const Values& values) : parts(values.begin(), values.end()) {}
  IndexList(Value* value) : parts{value} {}

  std::vector<Operand> parts;
};

// NOLINTEND(google-explicit-constructor)

// What one iteration of a Loop gives.
struct LoopStep {
  Values state;
  Values scans{};               // Stacked over the iterations.
  Value* keep_going = nullptr;  // Null to run all the trips.
};

// Adds ONNX nodes, spelled as in opset 23 and with any element type; the legalizer fits them to the target. Each
// node is inferred, folded and deduplicated as it is added, so the result may be a constant or an older value, and
// shape arithmetic costs nothing where the shapes are known.
class Builder {
 public:
  // Adds nodes at the end of `graph`.
  Builder(Graph& graph, const Target& target, SourcePtr source = nullptr);
  // Adds nodes just before `position`, with its source.
  Builder(Node& position, const Target& target);

  Graph& graph() const { return *position_->graph(); }
  const Target& target() const { return *target_; }
  int opset() const;
  const SourcePtr& source() const { return source_; }
  void set_source(SourcePtr source) { source_ = std::move(source); }

  // Any op. An omitted optional input is null. Cast's `to`, and other attributes that name a type, hold a DType.
  Value* Op(std::string_view op, Values inputs, Attrs attrs = {});
  Values MultiOp(std::string_view op, Values inputs, Attrs attrs, size_t output_count);
  // An internal or custom op, or one with regions: added as it is, with these output types.
  Node* Opaque(std::string_view op, Values inputs, Attrs attrs, const std::vector<Type>& types);
  // Infers an existing node again, and returns what should replace its outputs, or nothing.
  Values Revisit(Node& node);
  // Records a shape that inference cannot derive but that holds on every run, and returns `x`.
  Value* Assume(Value* x, const Shape& shape);
  // Folds `x` even if that makes it much larger. Null if it depends on the model's inputs.
  const Tensor* ForceConstant(Value* x);

  // Constants.
  Value* Constant(Tensor tensor) const { return graph().Constant(std::move(tensor)); }
  Value* Scalar(DType dtype, const Operand& number) const;
  Value* ScalarLike(const Value* like, const Operand& number) const { return Scalar(like->dtype(), number); }
  Value* Int(int64_t number) const { return Scalar(DType::kInt64, number); }

  // Shapes, as int64.
  Value* Vector(const IndexList& list);
  Value* ShapeOf(Value* x);
  // The dimensions from `start` up to `end`, sliced as in Python.
  Value* ShapeOf(Value* x, int64_t start, int64_t end = INT64_MAX);
  // These three are scalars.
  Value* DimOf(Value* x, int64_t axis);
  Value* SizeOf(Value* x);
  Value* RankOf(Value* x);

  // Elementwise, with broadcasting. On integers Div truncates, while FloorDiv, CeilDiv and FloorMod round as named.
  Value* Binary(std::string_view op, const Operand& a, const Operand& b, Attrs attrs = {});
  Value* Add(const Operand& a, const Operand& b) { return Binary("Add", a, b); }
  Value* Sub(const Operand& a, const Operand& b) { return Binary("Sub", a, b); }
  Value* Mul(const Operand& a, const Operand& b) { return Binary("Mul", a, b); }
  Value* Div(const Operand& a, const Operand& b) { return Binary("Div", a, b); }
  Value* Pow(const Operand& a, const Operand& b) { return Binary("Pow", a, b); }
  Value* Min(const Operand& a, const Operand& b) { return Binary("Min", a, b); }
  Value* Max(const Operand& a, const Operand& b) { return Binary("Max", a, b); }
  // These three take integers only; CeilDiv needs a positive divisor.
  Value* FloorMod(const Operand& a, const Operand& b) { return Binary("Mod", a, b); }
  Value* FloorDiv(const Operand& a, const Operand& b);
  Value* CeilDiv(const Operand& a, const Operand& b) { return FloorDiv(Add(a, Sub(b, 1)), b); }
  Value* Equal(const Operand& a, const Operand& b) { return Binary("Equal", a, b); }
  Value* NotEqual(const Operand& a, const Operand& b) { return Not(Equal(a, b)); }
  Value* Less(const Operand& a, const Operand& b) { return Binary("Less", a, b); }
  Value* LessOrEqual(const Operand& a, const Operand& b) { return Binary("LessOrEqual", a, b); }
  Value* Greater(const Operand& a, const Operand& b) { return Binary("Greater", a, b); }
  Value* GreaterOrEqual(const Operand& a, const Operand& b) { return Binary("GreaterOrEqual", a, b); }
  Value* And(Value* a, Value* b) { return Op("And", {a, b}); }
  Value* Or(Value* a, Value* b) { return Op("Or", {a, b}); }
  Value* Not(Value* x) { return Op("Not", {x}); }
  Value* Neg(Value* x) { return Op("Neg", {x}); }
  Value* Abs(Value* x) { return Op("Abs", {x}); }
  Value* Sqrt(Value* x) { return Op("Sqrt", {x}); }
  Value* Exp(Value* x) { return Op("Exp", {x}); }
  Value* Log(Value* x) { return Op("Log", {x}); }
  Value* Floor(Value* x) { return Op("Floor", {x}); }
  Value* Where(Value* condition, const Operand& if_true, const Operand& if_false);
  // The bounds are scalars.
  Value* Clip(Value* x, const Operand& lowest, const Operand& highest);
  Value* Cast(Value* x, DType dtype) { return Op("Cast", {x}, {{"to", dtype}}); }
  Value* Int64(Value* x) { return Cast(x, DType::kInt64); }
  Value* MatMul(Value* a, Value* b) { return Op("MatMul", {a, b}); }

  // Data movement. Axes may be negative. In Reshape, as in TensorFlow, 0 means zero and -1 is inferred.
  Value* Reshape(Value* x, const IndexList& shape);
  // Reshapes by a constant operand. Null if none gives `shape` at every input size.
  Value* TryReshape(Value* x, const Shape& shape);
  Value* AsScalar(Value* x) { return Reshape(x, Ints{}); }
  Value* Transpose(Value* x, const Ints& perm) { return Op("Transpose", {x}, {{"perm", perm}}); }
  // With no axes, Squeeze, Unsqueeze and Reduce return `x`.
  Value* Squeeze(Value* x, const Ints& axes);
  Value* Unsqueeze(Value* x, const Ints& axes);
  Value* Reduce(std::string_view op, Value* x, const Ints& axes, bool keep_dims = false);
  Value* Concat(const Values& parts, int64_t axis) { return Op("Concat", parts, {{"axis", axis}}); }
  Value* Stack(Values parts, int64_t axis);
  Values Split(Value* x, int64_t axis, const Ints& sizes);
  // One axis, with ONNX's clamping.
  Value* Slice(Value* x, int64_t axis, const Operand& start, const Operand& end = INT64_MAX, const Operand& step = 1);
  // A number as the index drops the axis.
  Value* Gather(Value* x, const Operand& indices, int64_t axis = 0);
  // Broadcasts both ways, as ONNX does.
  Value* Expand(Value* x, const IndexList& shape) { return Op("Expand", {x, Vector(shape)}); }
  Value* Fill(const IndexList& shape, DType dtype, const Operand& number);
  Value* FillLike(Value* like, const Operand& number) { return Fill(ShapeOf(like), like->dtype(), number); }
  // `pads` holds every axis's leading amount, then every trailing one. A null `fill` is zero.
  Value* Pad(Value* x, const IndexList& pads, Value* fill = nullptr);
  Value* Range(const Operand& start, const Operand& limit, const Operand& delta = 1);

  // Control flow. A constant condition builds only the taken branch, in place.
  using Branch = std::function<Values(Builder&)>;
  Values If(Value* condition, const Branch& then_branch, const Branch& else_branch);
  // Returns the final state, then the scans. `trips` or `condition` may be null. `body` is called again with wider
  // types until they hold for every iteration, so it must have no other effects. After zero iterations, a scan's
  // dimensions are right only where they are static.
  using LoopBody = std::function<LoopStep(Builder&, Value* iteration, const Values& state)>;
  Values Loop(Value* trips, Value* condition, const Values& initial, const LoopBody& body);

 private:
  Node* position_;
  const Target* target_;
  SourcePtr source_;
};

// The permutations between TensorFlow's NHWC and ONNX's NCHW, for any rank.
Ints ToChannelsFirst(int64_t rank);
Ints ToChannelsLast(int64_t rank);

}  // namespace tf2onnx
