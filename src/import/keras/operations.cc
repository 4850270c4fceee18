// The layers that arithmetic on Keras tensors leaves: TFOpLambda and SlicingOpLambda in Keras 2, and the classes of
// keras.ops in Keras 3. One function serves both, and finds each argument by its position or its names.

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "import/keras/call.h"

namespace tf2onnx::keras {
namespace {

// The keywords of the first and second operands.
constexpr std::string_view kFirst = "x x1 a input tensor input_tensor features logits t value values params";
constexpr std::string_view kSecond = "y x2 b x";

// A literal gets `dtype`, if that is given.
Expr TensorOf(const Call& call, const Argument& argument, DType dtype = DType::kInvalid) {
  if (argument.tensor) return argument.tensor;
  const Exprs inside = argument.Tensors();
  if (inside.empty()) return Constant(call.trace().cursor, argument.literal.Array(dtype));
  Exprs parts;
  for (const Argument& item : argument.items) parts.push_back(TensorOf(call, item, inside[0].dtype()));
  return Op("Pack", parts, {}, parts[0].rank + 1);
}

Expr First(const Call& call) { return TensorOf(call, call.Find(0, kFirst)); }

Config Literal(const Call& call, size_t position, std::string_view keywords) {
  const Argument argument = call.Find(position, keywords);
  if (!argument.Tensors().empty())
    Refuse("its argument ", Quoted(keywords.substr(0, keywords.find(' '))), " must be a constant");
  return argument.literal;
}

DType CommonType(DType a, DType b) {
  if (a == b) return a;
  if (a == DType::kBool || b == DType::kBool) return a == DType::kBool ? b : a;
  if (IsFloat(a) != IsFloat(b)) return IsFloat(a) ? a : b;
  for (const DType dtype : {a, b, DType::kInt16, DType::kInt32, DType::kInt64, DType::kFloat32}) {
    if (IsFloat(dtype) == IsFloat(a) && Represents(dtype, a) && Represents(dtype, b)) return dtype;
  }
  Refuse("its operands have the types ", a, " and ", b);
}

// Gives operands one type. Python's numbers take that of the tensors, unless Keras 3 meets a float among integers.
Exprs Promoted(const Call& call, const std::vector<Argument>& arguments) {
  DType dtype = DType::kBool;
  const auto is_typed = [&](const Argument& x) {
    return !x.Tensors().empty() || (call.is_keras3() && x.literal.is_typed());
  };
  for (const Argument& argument : arguments) {
    if (is_typed(argument)) dtype = CommonType(dtype, TensorOf(call, argument).dtype());
  }
  for (const Argument& argument : arguments) {
    if (is_typed(argument) || dtype == DType::kString) continue;
    const DType own = argument.literal.Array().dtype();
    if (dtype == DType::kBool || (call.is_keras3() && IsFloat(own) && !IsFloat(dtype))) dtype = own;
  }
  Exprs operands;
  for (const Argument& argument : arguments) operands.push_back(Cast(TensorOf(call, argument, dtype), dtype));
  return operands;
}

Exprs Pair(const Call& call) { return Promoted(call, {call.Find(0, kFirst), call.Find(1, kSecond)}); }
Exprs List(const Call& call) { return Promoted(call, call.Find(0, "xs x values inputs").items); }
Expr Floating(const Expr& x) { return IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat32); }

Expr Divide(Call& call) {
  const Exprs x = Pair(call);
  if (IsFloat(x[0].dtype())) return x[0] / x[1];
  const DType dtype = call.is_keras3() || WidthOf(x[0].dtype()) < 4 ? DType::kFloat32 : DType::kFloat64;
  const Expr dividend = Cast(x[0], dtype);
  return dividend / Cast(x[1], dtype);
}

Ints Axes(const Call& call, const Expr& x, size_t position = 1) {
  const Config axis = Literal(call, position, "axis dim");
  return axis.is_null() ? Iota(0, x.rank) : axis.IntList();
}

Expr Reduction(Call& call, std::string_view op) {
  Expr x = First(call);
  const Ints axes = Axes(call, x);
  const bool keeps_dims = Literal(call, 2, "keepdims").Bool();
  if (op == "Any" || op == "All") return Reduce(op, Cast(x, DType::kBool), axes, keeps_dims);
  if (op == "LogSumExp") {
    const Expr highest = Reduce("Max", x, axes, true);
    const Expr shift = Where(Op("IsFinite", {highest}, {}, {}, DType::kBool), highest, 0);
    const Expr y = Op("Log", {Reduce("Sum", Op("Exp", {x - shift}), axes, true)}) + shift;
    return keeps_dims ? y : Squeeze(y, axes);
  }
  if (op == "Variance" || op == "Deviation") {
    x = Floating(x);
    const Expr variance = Reduce("Mean", Op("Square", {x - Reduce("Mean", x, axes, true)}), axes, keeps_dims);
    return op == "Variance" ? variance : Op("Sqrt", {variance});
  }
  if (call.is_keras3() && op == "Mean") x = Floating(x);
  if (call.is_keras3() && (op == "Sum" || op == "Prod") && !IsFloat(x.dtype()) && WidthOf(x.dtype()) < 4) {
    x = Cast(x, IsUnsignedInteger(x.dtype()) ? DType::kUInt32 : DType::kInt32);
  }
  if (const Config dtype = Literal(call, Call::kKeywordOnly, "dtype"); !dtype.is_null()) x = Cast(x, dtype.Type());
  const Expr y = Reduce(op, x, axes, keeps_dims);
  const Config initial = Literal(call, Call::kKeywordOnly, "initial");
  return initial.is_null() ? y : op == "Max" ? Max(y, initial.Float()) : Min(y, initial.Float());
}

Expr ArgExtreme(Call& call, std::string_view op) {
  const Expr given = First(call);
  const Config axis = Literal(call, 1, "axis");
  const bool is_flat = call.is_keras3() && axis.is_null();
  const Expr x = is_flat ? Reshape(given, {-1}) : given;
  const Config type = Literal(call, Call::kKeywordOnly, "output_type");
  const DType dtype = call.is_keras3() ? DType::kInt32 : type.is_null() ? DType::kInt64 : type.Type();
  const Expr y = Op(op, {x, Constant(x, Tensor::FromInts(DType::kInt64, {}, {axis.Int(0)}))}, {{"output_type", dtype}},
                    x.rank - 1, dtype);
  return Literal(call, 2, "keepdims").Bool() ? ExpandTo(y, given.rank, axis.Int(0)) : y;
}

Expr Cumulative(Call& call, std::string_view op) {
  const Config axis = Literal(call, 1, "axis");
  Expr x = call.is_keras3() && axis.is_null() ? Reshape(First(call), {-1}) : First(call);
  if (x.dtype() == DType::kBool) x = Cast(x, DType::kInt32);
  if (const Config dtype = Literal(call, Call::kKeywordOnly, "dtype"); !dtype.is_null()) x = Cast(x, dtype.Type());
  return Op(
      op, {x, Constant(x, Tensor::FromInts(DType::kInt64, {}, {axis.Int(0)}))},
      {{"exclusive", int{Literal(call, 2, "exclusive").Bool()}}, {"reverse", int{Literal(call, 3, "reverse").Bool()}}});
}

// A list of sizes, any of which may be a tensor.
Terms ShapeArgument(const Call& call, size_t position, std::string_view keywords) {
  const Argument shape = call.Find(position, keywords);
  if (shape.tensor && shape.tensor.rank == 0) return {shape.tensor};
  if (shape.tensor) {
    const Node* source = shape.tensor.value->ProducerIf("Cast");
    const Node* parts = source ? source->input(0)->ProducerIf("Pack") : shape.tensor.value->ProducerIf("Pack");
    if (parts == nullptr) Refuse("the length of its shape argument is not known");
    Terms sizes;
    for (Value* part : parts->inputs()) sizes.emplace_back(Expr{shape.tensor.cursor, part});
    return sizes;
  }
  if (shape.Tensors().empty()) {
    const Ints sizes = shape.literal.IntList();
    return {sizes.begin(), sizes.end()};
  }
  Terms sizes;
  for (const Argument& item : shape.items) sizes.push_back(item.tensor ? Term(item.tensor) : Term(item.literal.Int()));
  return sizes;
}

// Python's subscript.
Expr GetItem(Call& call) {
  const Expr x = First(call);
  const Argument key = call.Find(1, "key slice_spec");
  if (key.tensor && key.tensor.dtype() == DType::kBool) Refuse("a boolean subscript is not supported");
  if (key.tensor && key.tensor.rank > 0)
    return Gather(x,
                  Where(Compare("Less", key.tensor, 0), key.tensor + Cast(Size(x, 0), key.tensor.dtype()), key.tensor));

  const std::vector<Argument> parts = key.literal.is_list() ? key.items : std::vector{key};
  if (parts.size() > 31) Refuse("its subscript has too many parts");
  const auto term = [](const Argument& part, int fallback) {
    if (part.tensor.rank > 0 || part.literal.is_list()) Refuse("an array among several subscripts is not supported");
    return part.tensor ? Term(part.tensor) : Term(part.literal.Int(fallback));
  };
  Terms begin;
  Terms end;
  Terms strides;
  Attrs masks;
  int64_t rank = x.rank;
  for (const Argument& part : parts) {
    const auto mark = [&](std::string_view mask) {
      masks.Set(mask, masks.Int(mask, 0) | (int64_t{1} << begin.size()));
    };
    const bool is_slice = part.literal.Has("start");
    const bool is_ellipsis = part.literal["class_name"].Is("__ellipsis__") || part.literal.Is("...");
    const bool is_index = !is_slice && !is_ellipsis && !part.is_null();
    if (is_ellipsis) mark("ellipsis_mask");
    if (part.is_null()) mark("new_axis_mask");
    if (is_index) mark("shrink_axis_mask");
    if (is_slice && part["start"].is_null()) mark("begin_mask");
    if (is_slice && part["stop"].is_null()) mark("end_mask");
    rank += int{part.is_null()} - int{is_index};
    begin.push_back(term(is_index ? part : part["start"], 0));
    end.push_back(!is_index           ? term(part["stop"], 0)
                  : begin.back().expr ? Term(begin.back() + 1)
                                      : Term(begin.back().number + 1));
    strides.push_back(term(part["step"], 1));
  }
  return Op("StridedSlice", {x, Vector(x, begin), Vector(x, end), Vector(x, strides)}, masks, rank);
}

Expr TransposeOp(Call& call) {
  const Expr x = First(call);
  const Config given = Literal(call, 1, "perm axes");
  Ints perm = given.is_null() ? Iota(0, x.rank) : NormalizeAxes(given.IntList(), x.rank);
  if (given.is_null()) std::ranges::reverse(perm);
  return Transpose(x, perm);
}

Expr SwapAxes(Call& call) {
  const Expr x = First(call);
  Ints perm = Iota(0, x.rank);
  std::swap(perm[NormalizeAxis(call["axis1"].Int(), x.rank)], perm[NormalizeAxis(call["axis2"].Int(), x.rank)]);
  return Transpose(x, perm);
}

Expr ExpandDimsOp(Call& call) {
  Expr x = First(call);
  Ints axes = Literal(call, 1, "axis").IntList();
  axes = NormalizeAxes(axes, x.rank + std::ssize(axes));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) x = ExpandDims(x, axis);
  return x;
}

Expr SqueezeOp(Call& call) {
  const Config axis = Literal(call, 1, "axis");
  if (axis.is_null()) Refuse("it must name the axes to squeeze");
  return Squeeze(First(call), axis.IntList());
}

Expr Stack(Call& call) {
  const Exprs parts = List(call);
  return Op("Pack", parts, {{"axis", Literal(call, 1, "axis").Int(0)}}, parts.empty() ? 0 : parts[0].rank + 1);
}

// Keras 3 lists the positions of the cuts, and TensorFlow the sizes of the parts.
Exprs SplitOp(Call& call) {
  const Expr x = First(call);
  const Config sections = Literal(call, 1, "indices_or_sections num_or_size_splits");
  const int64_t axis = Literal(call, 2, "axis").Int(0);
  if (!sections.is_list()) return Split(x, sections.Int(), axis);
  const Ints numbers = sections.IntList();
  if (!call.is_keras3()) {
    return MultiOp("SplitV", {x, Integers(x, numbers), Constant(x, Tensor::FromInts(DType::kInt32, {}, {axis}))},
                   {{"num_split", std::ssize(numbers)}}, x.rank, std::vector(numbers.size(), x.dtype()));
  }
  const Ints cuts = Concatenated(Concatenated({0}, numbers), {INT64_MAX});
  Exprs parts;
  for (size_t i = 1; i < cuts.size(); ++i) parts.push_back(Slice(x, axis, cuts[i - 1], cuts[i]));
  return parts;
}

Expr Take(Call& call) {
  const Config axis = Literal(call, Call::kKeywordOnly, "axis");
  if (Literal(call, Call::kKeywordOnly, "batch_dims").Int(0) != 0) Refuse("batch_dims is not supported");
  const Expr x = call.is_keras3() && axis.is_null() ? Reshape(First(call), {-1}) : First(call);
  const Expr indices = Cast(TensorOf(call, call.Find(1, "indices")), DType::kInt64);
  const Expr wrapped = indices + Size(x, axis.Int(0));
  return Gather(x, call.is_keras3() ? Where(Compare("Less", indices, 0), wrapped, indices) : indices, axis.Int(0));
}

Expr Tile(Call& call) {
  Terms repeats = ShapeArgument(call, 1, "repeats multiples");
  const Expr x = ExpandTo(First(call), std::ssize(repeats), 0);
  repeats.insert(repeats.begin(), static_cast<size_t>(x.rank) - repeats.size(), 1);
  return Op("Tile", {x, Vector(x, repeats)});
}

Expr RepeatOp(Call& call) {
  const Config axis = Literal(call, 2, "axis");
  return Repeat(axis.is_null() ? Reshape(First(call), {-1}) : First(call), axis.Int(0),
                Literal(call, 1, "repeats").Sizes(1)[0]);
}

Expr PadOp(Call& call) {
  const Expr x = First(call);
  const Tensor given = Literal(call, Call::kKeywordOnly, "pad_width paddings").Array(DType::kInt64);
  const Expr amounts = Op("BroadcastTo", {Constant(x, given), Integers(x, {x.rank, 2})}, {}, 2);
  std::string mode = Literal(call, Call::kKeywordOnly, "mode").String("constant");
  absl::AsciiStrToUpper(&mode);
  if (mode != "CONSTANT") return Op("MirrorPad", {x, amounts}, {{"mode", mode}}, x.rank);
  const Config fill = Literal(call, call.is_keras3() ? 1 : Call::kKeywordOnly, "constant_values");
  return Op("PadV2", {x, amounts, ScalarLike(x, fill.Float(0))}, {}, x.rank);
}

Expr MatMulOp(Call& call) {
  const Exprs x = Pair(call);
  const auto is_flipped = [&](const std::string& side) {
    return Literal(call, Call::kKeywordOnly, "transpose_" + side).Bool() ||
           Literal(call, Call::kKeywordOnly, "adjoint_" + side).Bool();
  };
  return MatMul(is_flipped("a") ? MoveAxis(x[0], -1, -2) : x[0], x[1], is_flipped("b"));
}

Expr EinsumOp(Call& call) {
  std::vector<Argument> operands;
  for (size_t i = 0; !call.Find(i, "").is_null(); ++i) operands.push_back(call.Find(i, ""));
  return Einsum(call["subscripts"].String(), Promoted(call, operands));
}

Expr WhereOp(Call& call) {
  if (call.Find(1, "x x1").is_null()) Refuse("it must be given the values to choose from");
  const Exprs choices = Promoted(call, {call.Find(1, "x x1"), call.Find(2, "y x2")});
  return Where(TensorOf(call, call.Find(0, "condition")), choices[0], choices[1]);
}

Expr ClipOp(Call& call) {
  const Exprs x = Promoted(
      call, {call.Find(0, kFirst), call.Find(1, "clip_value_min x_min"), call.Find(2, "clip_value_max x_max")});
  return Clip(x[0], x[1], x[2]);
}

Expr FillLike(Call& call, double number) {
  const Expr x = First(call);
  const Config dtype = Literal(call, 1, "dtype");
  return BroadcastLike(Constant(x, Tensor::Scalar(dtype.is_null() ? x.dtype() : dtype.Type(), number)), x);
}

Expr Normalize(Call& call) {
  const Expr x = First(call);
  if (Literal(call, Call::kKeywordOnly, "order").Int(2) != 2) Refuse("only order 2 is supported");
  const Config epsilon = Literal(call, Call::kKeywordOnly, "epsilon");
  return L2Normalize(x, Axes(call, x), call.is_keras3() ? std::pow(epsilon.Float(1e-7), 2) : epsilon.Float(1e-12));
}

Expr Round(Call& call) {
  const Expr x = First(call);
  const double scale = std::pow(10, Literal(call, Call::kKeywordOnly, "decimals").Float(0));
  return scale == 1 ? Op("Round", {x}) : Cast(Op("Round", {Floating(x) * scale}) / scale, x.dtype());
}

Expr OneHotOp(Call& call) {
  if (!call.Find(Call::kKeywordOnly, "on_value").is_null() || !call.Find(Call::kKeywordOnly, "off_value").is_null()) {
    Refuse("on_value and off_value are not supported");
  }
  const Config dtype = Literal(call, Call::kKeywordOnly, "dtype");
  return OneHot(First(call), Literal(call, 1, "depth num_classes").Sizes(1)[0],
                dtype.is_null() ? DType::kFloat32 : dtype.Type(), Literal(call, Call::kKeywordOnly, "axis").Int(-1));
}

Expr ResizeOp(Call& call) {
  if (Literal(call, Call::kKeywordOnly, "preserve_aspect_ratio").Bool())
    Refuse("preserve_aspect_ratio is not supported");
  const Expr x = call.input(4);
  const Terms size = ShapeArgument(call, 1, "size");
  if (size.size() != 2) Refuse("its size must be a height and a width");
  return Resize(x, size[0], size[1], Literal(call, Call::kKeywordOnly, "method").String("bilinear"),
                Literal(call, Call::kKeywordOnly, "antialias").Bool());
}

Exprs Unstack(Call& call) {
  const Expr x = First(call);
  const Config count = Literal(call, 1, "num");
  if (count.is_null()) Refuse("it must be given the number of parts, as 'num'");
  const int64_t axis = Literal(call, 2, "axis").Int(0);
  Exprs parts = Split(x, count.Int(), axis);
  for (Expr& part : parts) part = Squeeze(part, {axis});
  return parts;
}

Expr MoveBlocks(Call& call, std::string_view op) {
  return Op(op, {call.input(4)},
            {{"block_size", Literal(call, 1, "block_size").Sizes(1)[0]},
             {"data_format", Literal(call, 2, "data_format").String("NHWC")}});
}

Expr ShapeOp(Call& call) {
  const Expr x = First(call);
  const Config dtype = Literal(call, 1, "out_type");
  return Cast(Vector(x, Sizes(x, 0, x.rank)), dtype.is_null() ? DType::kInt32 : dtype.Type());
}

// `names` has the classes of keras.ops, which start with a capital, and the functions of TensorFlow.
void Add(LayerRegistry& registry, std::string_view names, const LayerRegistry::Builder& builder) {
  for (const std::string_view name : absl::StrSplit(names, ' ')) {
    registry.Add(absl::StrCat(name[0] >= 'A' && name[0] <= 'Z' ? "keras.ops." : "tf.", name), builder).AnyFloat();
  }
}

using Table = std::initializer_list<std::pair<std::string_view, std::string_view>>;

void AddElementwise(LayerRegistry& registry) {
  for (const auto& [op, names] : Table{{"Abs", "Absolute math.abs"},
                                       {"Neg", "Negative math.negative"},
                                       {"Sign", "Sign math.sign"},
                                       {"Square", "Square math.square"}}) {
    Add(registry, names, [op](Call& call) { return Op(op, {First(call)}); });
  }
  for (const auto& [op, names] : Table{{"Exp", "Exp math.exp"},
                                       {"Expm1", "Expm1 math.expm1"},
                                       {"Log", "Log math.log"},
                                       {"Log1p", "Log1p math.log1p"},
                                       {"Sqrt", "Sqrt math.sqrt"},
                                       {"Rsqrt", "Rsqrt math.rsqrt"},
                                       {"Reciprocal", "Reciprocal math.reciprocal"},
                                       {"Floor", "Floor math.floor"},
                                       {"Ceil", "Ceil math.ceil"},
                                       {"Sin", "Sin math.sin"},
                                       {"Cos", "Cos math.cos"},
                                       {"Tan", "Tan math.tan"},
                                       {"Sinh", "Sinh math.sinh"},
                                       {"Cosh", "Cosh math.cosh"},
                                       {"Tanh", "Tanh math.tanh"},
                                       {"Asin", "Arcsin math.asin"},
                                       {"Acos", "Arccos math.acos"},
                                       {"Atan", "Arctan math.atan"},
                                       {"Erf", "Erf math.erf"}}) {
    Add(registry, names, [op](Call& call) { return Op(op, {Floating(First(call))}); });
  }
  for (const auto& [op, names] : Table{{"AddV2", "Add __operators__.add math.add"},
                                       {"Sub", "Subtract math.subtract"},
                                       {"Mul", "Multiply math.multiply"},
                                       {"Pow", "Power math.pow"},
                                       {"Maximum", "Maximum math.maximum"},
                                       {"Minimum", "Minimum math.minimum"},
                                       {"FloorDiv", "FloorDivide compat.v1.floor_div"},
                                       {"FloorMod", "Mod math.floormod"},
                                       {"DivNoNan", "DivideNoNan math.divide_no_nan"},
                                       {"Atan2", "Arctan2 math.atan2"},
                                       {"SquaredDifference", "math.squared_difference"}}) {
    Add(registry, names, [op](Call& call) { return Op(op, Pair(call)); });
  }
  for (const auto& [op, names] : Table{{"Equal", "Equal math.equal"},
                                       {"NotEqual", "NotEqual math.not_equal"},
                                       {"Less", "Less math.less"},
                                       {"LessEqual", "LessEqual math.less_equal"},
                                       {"Greater", "Greater math.greater"},
                                       {"GreaterEqual", "GreaterEqual math.greater_equal"}}) {
    Add(registry, names, [op](Call& call) { return Op(op, Pair(call), {}, {}, DType::kBool); });
  }
  for (const auto& [op, names] : Table{{"LogicalAnd", "LogicalAnd math.logical_and"},
                                       {"LogicalOr", "LogicalOr math.logical_or"},
                                       {"NotEqual", "LogicalXor"}}) {
    Add(registry, names, [op](Call& call) {
      const Exprs x = Pair(call);
      return Op(op, {Cast(x[0], DType::kBool), Cast(x[1], DType::kBool)});
    });
  }
  for (const auto& [function, names] : Table{{"relu", "Relu ReLU nn.relu"},
                                             {"relu6", "Relu6 nn.relu6"},
                                             {"leaky_relu", "LeakyRelu nn.leaky_relu"},
                                             {"elu", "Elu nn.elu"},
                                             {"selu", "Selu nn.selu"},
                                             {"celu", "Celu"},
                                             {"gelu", "Gelu nn.gelu"},
                                             {"glu", "Glu"},
                                             {"sigmoid", "Sigmoid math.sigmoid"},
                                             {"silu", "Silu nn.silu"},
                                             {"softplus", "Softplus math.softplus"},
                                             {"softsign", "Softsign nn.softsign"},
                                             {"log_sigmoid", "LogSigmoid math.log_sigmoid"},
                                             {"hard_sigmoid", "HardSigmoid"},
                                             {"hard_silu", "HardSilu"},
                                             {"hard_tanh", "HardTanh"},
                                             {"softmax", "Softmax nn.softmax"},
                                             {"log_softmax", "LogSoftmax nn.log_softmax"}}) {
    Add(registry, names, [function](Call& call) { return ActivationNamed(call, function, First(call)); });
  }
  Add(registry, "TrueDivide Divide math.truediv", Divide);
  Add(registry, "LogicalNot math.logical_not",
      [](Call& call) { return Op("LogicalNot", {Cast(First(call), DType::kBool)}); });
  Add(registry, "Isnan math.is_nan",
      [](Call& call) { return Op("IsNan", {Floating(First(call))}, {}, {}, DType::kBool); });
  Add(registry, "Round math.round", Round);
  Add(registry, "Clip clip_by_value", ClipOp);
  Add(registry, "Where where", WhereOp);
  Add(registry, "Cast cast", [](Call& call) { return Cast(First(call), Literal(call, 1, "dtype").Type()); });
  Add(registry, "StopGradient stop_gradient identity", [](Call& call) { return First(call); });
  Add(registry, "ConvertToTensor convert_to_tensor", [](Call& call) {
    const Config dtype = Literal(call, 1, "dtype");
    return dtype.is_null() ? First(call) : Cast(First(call), dtype.Type());
  });
}

void AddReductions(LayerRegistry& registry) {
  for (const auto& [op, names] : Table{{"Sum", "Sum math.reduce_sum"},
                                       {"Mean", "Mean math.reduce_mean"},
                                       {"Prod", "Prod math.reduce_prod"},
                                       {"Max", "Max Amax math.reduce_max"},
                                       {"Min", "Min Amin math.reduce_min"},
                                       {"Any", "Any math.reduce_any"},
                                       {"All", "All math.reduce_all"},
                                       {"Variance", "Var math.reduce_variance"},
                                       {"Deviation", "Std math.reduce_std"},
                                       {"LogSumExp", "Logsumexp math.reduce_logsumexp"}}) {
    Add(registry, names, [op](Call& call) { return Reduction(call, op); });
  }
  Add(registry, "Argmax math.argmax", [](Call& call) { return ArgExtreme(call, "ArgMax"); });
  Add(registry, "Argmin math.argmin", [](Call& call) { return ArgExtreme(call, "ArgMin"); });
  Add(registry, "Cumsum math.cumsum", [](Call& call) { return Cumulative(call, "Cumsum"); });
  Add(registry, "Normalize math.l2_normalize", Normalize);
  Add(registry, "Matmul linalg.matmul", MatMulOp);
  Add(registry, "Einsum", EinsumOp);
}

void AddDataMovement(LayerRegistry& registry) {
  registry.Add("SlicingOpLambda keras.ops.GetItem", GetItem).AnyFloat();
  Add(registry, "Reshape reshape",
      [](Call& call) { return Reshape(First(call), ShapeArgument(call, 1, "shape newshape")); });
  Add(registry, "BroadcastTo broadcast_to", [](Call& call) {
    const Terms shape = ShapeArgument(call, 1, "shape");
    const Expr x = First(call);
    return Op("BroadcastTo", {x, Vector(x, shape)}, {}, std::ssize(shape));
  });
  Add(registry, "Transpose compat.v1.transpose", TransposeOp);
  Add(registry, "Swapaxes", SwapAxes);
  Add(registry, "Moveaxis",
      [](Call& call) { return MoveAxis(First(call), call["source"].Int(), call["destination"].Int()); });
  Add(registry, "ExpandDims expand_dims", ExpandDimsOp);
  Add(registry, "Squeeze compat.v1.squeeze", SqueezeOp);
  Add(registry, "Concatenate concat", [](Call& call) { return Concat(List(call), Literal(call, 1, "axis").Int()); });
  Add(registry, "Stack stack", Stack);
  Add(registry, "Split split", SplitOp);
  Add(registry, "Take compat.v1.gather", Take);
  Add(registry, "Tile tile", Tile);
  Add(registry, "Repeat repeat", RepeatOp);
  Add(registry, "Pad compat.v1.pad", PadOp);
  Add(registry, "Flip reverse", [](Call& call) { return Reverse(First(call), Axes(call, First(call))); });
  Add(registry, "ZerosLike zeros_like", [](Call& call) { return FillLike(call, 0); });
  Add(registry, "OnesLike ones_like", [](Call& call) { return FillLike(call, 1); });
  Add(registry, "OneHot one_hot", OneHotOp);
  Add(registry, "Unstack unstack", Unstack);
  Add(registry, "nn.depth_to_space", [](Call& call) { return MoveBlocks(call, "DepthToSpace"); });
  Add(registry, "nn.space_to_depth", [](Call& call) { return MoveBlocks(call, "SpaceToDepth"); });
  Add(registry, "image.resize", ResizeOp);
  Add(registry, "compat.v1.shape", ShapeOp);
}

}  // namespace

void RegisterOperations(LayerRegistry& registry) {
  AddElementwise(registry);
  AddReductions(registry);
  AddDataMovement(registry);
}

}  // namespace tf2onnx::keras
