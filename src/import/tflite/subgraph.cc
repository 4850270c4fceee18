#include "import/tflite/subgraph.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <utility>

#include "import/tflite/builtins.h"
#include "import/tflite/quantization.h"
#include "support/error.h"
#include "support/text.h"
#include "tf/op_def.h"
#include "tf/trace.h"

namespace tf2onnx::tflite {
namespace {

// Functions are named by one of these and a subgraph's index. A condition gives a scalar.
constexpr std::string_view kFunctionPrefix = "subgraph.";
constexpr std::string_view kConditionPrefix = "condition.";

// A node's output, spelled as the graph or function needs it.
struct Ref {
  std::string text{};
  DType dtype = DType::kInvalid;
};
using Refs = std::vector<Ref>;

std::string VariableName(const Operator& handle) {
  return absl::StrCat(handle.options.String("container", ""), "/", handle.options.String("shared_name", ""));
}

class Translator {
 public:
  Translator(Context& context, const Subgraph& subgraph, bool is_function)
      : context_(context), subgraph_(subgraph), is_function_(is_function), slots_(subgraph.tensors.size()) {}

  MainGraph Main(const Ints& inputs, const Ints& outputs) {
    for (const int64_t index : inputs) {
      Slot& slot = slots_[index];
      if (!slot.is_fed) {
        NameAfter(index);
        const Attrs attrs = {{"shape", Info(index).shape}};
        slot = {.value = Emit("Placeholder", {}, attrs, TypeOf(index)), .is_fed = true};
      }
      main_.inputs.push_back(slot.value.text);
    }
    TranslateOperators();
    for (const int64_t index : outputs) {
      NameAfter(index);
      main_.outputs.push_back(Emit("Identity", {Held(index)}, {}, TypeOf(index)).text);
      if (!last_effect_.empty()) nodes_.back().inputs.push_back("^" + last_effect_);
    }
    main_.nodes = std::move(nodes_);
    return std::move(main_);
  }

  tf::FunctionDef Function(std::string_view name) {
    tf::FunctionDef function;
    function.name = name;
    for (const int64_t index : subgraph_.inputs) {
      NameAfter(index);
      slots_[index].value = {UniqueName(), TypeOf(index)};
      function.arguments.push_back({slots_[index].value.text, TypeOf(index)});
    }
    TranslateOperators();
    for (const int64_t index : subgraph_.outputs) {
      const Ref result = name.starts_with(kConditionPrefix) ? Reshaped(Held(index), {}) : Held(index);
      function.results.push_back({absl::StrCat("result_", function.results.size()), result.dtype});
      function.returns[function.results.back().name] = result.text;
    }
    if (!last_effect_.empty()) function.control_returns = {last_effect_};
    function.nodes = std::move(nodes_);
    return function;
  }

 private:
  // What is known of one tensor.
  struct Slot {
    Ref value{};                       // Of type TypeOf.
    std::optional<Tensor> constant{};  // As the file stores it.
    Ref unsigned_value{};              // See HasUnsignedForm. Either form is made from the other when needed.
    bool is_fed = false;
  };

  const TensorInfo& Info(int64_t index) const { return subgraph_.tensors[index]; }
  DType TypeOf(const TensorInfo& tensor) const {
    return tensor.quantization && context_.dequantize ? DType::kFloat32 : tensor.dtype;
  }
  DType TypeOf(int64_t index) const { return TypeOf(Info(index)); }

  // Nodes are named after the tensor that they help to compute.
  void NameAfter(int64_t index) {
    constexpr size_t kLongestName = 256;
    stem_ = Info(index).name.substr(0, kLongestName);
    if (stem_.ends_with(":0")) stem_.resize(stem_.size() - 2);
    std::ranges::replace_if(stem_, [](char letter) { return letter == ':' || letter == '^'; }, '_');
    if (stem_.empty()) stem_ = absl::StrCat("tensor_", index);
  }

  std::string UniqueName() {
    std::string name = stem_;
    while (!name_counts_.try_emplace(name, 0).second) name = absl::StrCat(stem_, "_", ++name_counts_[stem_]);
    return name;
  }

  // Gives a TensorFlow op the attributes that its output types follow from.
  Refs EmitNode(const std::string& op, const Refs& inputs, Attrs attrs, const std::vector<DType>& types) {
    tf::NodeDef node = {UniqueName(), op};
    for (const Ref& input : inputs) node.inputs.push_back(input.text);
    const tf::OpDef* definition = tf::FindOpDef(op);
    const std::vector<tf::OpArg> unnamed = {{.name = "output", .count_attr = "count"}};
    Refs outputs;
    for (const tf::OpArg& argument : definition ? definition->outputs : unnamed) {
      int64_t length = 1;
      if (argument.is_type_list || !argument.count_attr.empty()) {
        const bool is_only = definition == nullptr || definition->outputs.size() == 1;
        length = is_only ? std::ssize(types) : definition->LengthOf(argument, attrs);
        if (definition && is_only && argument.is_type_list) attrs.Set(argument.type_attr, types);
        if (definition && !argument.is_type_list) attrs.Set(argument.count_attr, length);
      }
      for (int64_t i = 0; i < length; ++i) {
        const size_t position = outputs.size();
        if (position == types.size()) Refuse("it has too few outputs");
        if (!argument.type_attr.empty() && !argument.is_type_list) attrs.Set(argument.type_attr, types[position]);
        outputs.push_back({is_function_ ? absl::StrCat(node.name, ":", argument.name, ":", i)
                                        : absl::StrCat(node.name, ":", position),
                           types[position]});
      }
    }
    if (outputs.size() != types.size()) Refuse("it has too many outputs");
    if (definition == nullptr) node.output_types = types;
    if (definition != nullptr && !inputs.empty() && !attrs.Has("T")) attrs.Set("T", inputs[0].dtype);

    // TFLite runs its operators in order, which matters to those that touch a resource.
    const bool is_call = op == "If" || op == "While" || op == "PartitionedCall";
    if (is_call || std::ranges::count(inputs, DType::kResource, &Ref::dtype) > 0) {
      if (!last_effect_.empty()) node.inputs.push_back("^" + last_effect_);
      last_effect_ = node.name;
    }
    node.attrs = std::move(attrs);
    nodes_.push_back(std::move(node));
    return outputs;
  }

  Ref Emit(const std::string& op, const Refs& inputs, Attrs attrs, DType dtype) {
    return EmitNode(op, inputs, std::move(attrs), {dtype})[0];
  }

  Ref Constant(const Tensor& value) { return Emit("Const", {}, {{"value", value}}, value.dtype()); }
  Ref Reshaped(const Ref& x, const Ints& dims) {
    return Emit("Reshape", {x, Constant(Tensor::Int64Vector(dims))}, {}, x.dtype);
  }

  // Null for a tensor that is computed or fed.
  const Tensor* ConstantOf(int64_t index) {
    Slot& slot = slots_[index];
    const TensorInfo& tensor = Info(index);
    const bool has_data = tensor.data.size() > 0 || tensor.sparsity || Contains(tensor.dims, 0);
    if (!slot.constant && slot.value.text.empty() && slot.unsigned_value.text.empty() && has_data &&
        !tensor.is_variable) {
      slot.constant = context_.constants.Read(tensor);
    }
    return slot.constant ? &*slot.constant : nullptr;
  }

  Ref NamedConstant(int64_t index, const Tensor& value) {
    const std::string stem = stem_;
    NameAfter(index);
    Ref constant = Constant(value);
    stem_ = stem;
    return constant;
  }

  // The tensor as it passes between operators.
  Ref Held(int64_t index) {
    const TensorInfo& tensor = Info(index);
    Slot& slot = slots_[index];
    if (!tensor.limitation.empty()) Refuse("tensor ", Quoted(tensor.name), " ", tensor.limitation);
    if (!slot.value.text.empty()) return slot.value;
    if (!slot.unsigned_value.text.empty()) {
      return slot.value = Quantized(Dequantized(slot.unsigned_value, UnsignedForm(tensor)), tensor);
    }
    if (tensor.is_variable) return slot.value = InitialState(index);
    const Tensor* constant = ConstantOf(index);
    if (constant == nullptr) Refuse("tensor ", Quoted(tensor.name), " is read before anything computes it");
    const bool widens = TypeOf(index) != tensor.dtype;
    return slot.value = NamedConstant(index, widens ? Widened(*constant, tensor.quantization) : *constant);
  }

  Ref Quantized(const Ref& x, const TensorInfo& tensor) {
    if (!tensor.quantization) return x;
    return Emit("tflite.Quantize", {x}, AttrsOf(*tensor.quantization), tensor.dtype);
  }

  Ref Dequantized(const Ref& x, const TensorInfo& tensor) {
    if (!tensor.quantization) return x;
    return Emit("tflite.Dequantize", {x}, AttrsOf(*tensor.quantization), DType::kFloat32);
  }

  Ref ReadUnsigned(int64_t index, Numbers numbers) {
    const TensorInfo form = UnsignedForm(Info(index));
    Ref& value = slots_[index].unsigned_value;
    if (value.text.empty()) {
      const Tensor* constant = ConstantOf(index);
      value = constant ? NamedConstant(index, UnsignedForm(*constant))
                       : Quantized(Dequantized(Held(index), Info(index)), form);
    }
    return numbers == Numbers::kMoved ? value : Dequantized(value, form);
  }

  void WriteUnsigned(int64_t index, const Ref& result, Numbers numbers) {
    if (slots_[index].is_fed) return;
    slots_[index] = {.unsigned_value =
                         numbers == Numbers::kMoved ? result : Quantized(result, UnsignedForm(Info(index)))};
  }

  // An op works on unsigned forms if it may become an integer kernel, or if its inputs have that form already.
  bool WorksUnsigned(const Operator& op, Numbers numbers) const {
    if (context_.dequantize || numbers == Numbers::kStored || op.outputs.empty()) return false;
    Ints inputs = op.inputs;
    std::erase_if(inputs, [&](int64_t index) { return index == kOmitted || !HasUnsignedForm(Info(index)); });
    const auto is_unsigned = [&](int64_t index) { return !slots_[index].unsigned_value.text.empty(); };
    if (numbers == Numbers::kMoved) {
      const auto is_state = [&](int64_t index) { return index != kOmitted && Info(index).is_variable; };
      return std::ranges::any_of(inputs, is_unsigned) &&
             std::ranges::none_of(Concatenated(op.inputs, op.outputs), is_state);
    }
    return HasUnsignedForm(Info(op.outputs[0])) || std::ranges::any_of(inputs, is_unsigned);
  }

  Ref Read(int64_t index, Numbers numbers) {
    const TensorInfo& tensor = Info(index);
    Ref held = Held(index);
    if (!tensor.quantization || numbers == Numbers::kMoved) return held;
    if (context_.dequantize) return numbers == Numbers::kStored ? Quantized(held, tensor) : held;
    if (numbers == Numbers::kStored) return held;
    const Tensor* constant = ConstantOf(index);
    if (constant != nullptr && (numbers == Numbers::kFloat || tensor.dtype == DType::kInt64)) {
      return NamedConstant(index, Widened(*constant, tensor.quantization));
    }
    return Dequantized(held, tensor);
  }

  DType ResultType(int64_t index, Numbers numbers) const {
    if (numbers == Numbers::kMoved) return TypeOf(index);
    return Info(index).quantization && numbers != Numbers::kStored ? DType::kFloat32 : Info(index).dtype;
  }

  // The opposite of Read.
  Ref ToHeld(const Ref& result, int64_t index, Numbers numbers) {
    const TensorInfo& tensor = Info(index);
    if (!tensor.quantization || numbers == Numbers::kMoved) return result;
    if (numbers == Numbers::kStored) return context_.dequantize ? Dequantized(result, tensor) : result;
    if (!context_.dequantize) return Quantized(result, tensor);
    // Converters drop an activation that the quantized range implies, so the range has to stay.
    const std::optional<Range> range = RangeOf(tensor);
    if (!range) return result;
    const auto bound = [&](double value) { return Constant(Tensor::Scalar(DType::kFloat32, value)); };
    return Emit("ClipByValue", {result, bound(range->lowest), bound(range->highest)}, {}, DType::kFloat32);
  }

  void Write(int64_t index, const Ref& held) {
    if (slots_[index].is_fed) return;
    slots_[index] = {held};
    if (const auto handle = state_handles_.find(index); handle != state_handles_.end()) {
      EmitNode("AssignVariableOp", {handle->second, held}, {{"dtype", held.dtype}}, {});
    }
  }

  // The state of a recurrent op is zero at first. To carry it between runs, it becomes a resource variable.
  Ref InitialState(int64_t index) {
    const TensorInfo& tensor = Info(index);
    if (is_function_) Refuse("its state ", Quoted(tensor.name), " lives inside control flow, which is not supported");
    const bool is_offset = tensor.quantization && !context_.dequantize;
    const Tensor zero = Tensor::FromInts(TypeOf(index), {}, {is_offset ? tensor.quantization->zero_points[0] : 0});
    Ref zeros = Constant(Tensor::Splat(zero, tensor.dims));
    if (!context_.state_as_io) {
      main_.resets_state = true;
      return zeros;
    }
    const std::string stem = stem_;
    NameAfter(index);
    const Ref handle = Emit("VarHandleOp", {}, {{"dtype", zeros.dtype}, {"shape", tensor.shape}}, DType::kResource);
    main_.init_ops.push_back(UniqueName());
    nodes_.push_back({main_.init_ops.back(), "AssignVariableOp", {handle.text, zeros.text}, {{"dtype", zeros.dtype}}});
    state_handles_[index] = handle;
    stem_ = stem;
    return Emit("ReadVariableOp", {handle}, {}, zeros.dtype);
  }

  Ref Activated(const Ref& x, const std::string& activation, const TensorInfo& result) {
    if (activation == "NONE" || ImpliesActivation(result, activation)) return x;
    Operator op;
    op.name = activation;
    return Emit(TranslationOf(op).op, {x}, {}, x.dtype);
  }

  void TranslateByTable(const Operator& op) {
    Translation translation = TranslationOf(op);
    Attrs attrs = translation.attrs.With(op.options);
    // TFLite's integer SVDF demands an activation, and then does not apply it.
    const bool skips_activation = op.name == "SVDF" && !op.outputs.empty() && Info(op.outputs[0]).quantization;
    const std::string activation = skips_activation ? "NONE" : op.options.String("activation", "NONE");
    if (!op.is_custom) attrs.Erase("activation");
    Numbers numbers = translation.numbers;
    const std::optional<Quantization> grid = SharedQuantization(subgraph_, op);
    if (numbers == Numbers::kMoved && !grid) numbers = Numbers::kReal;
    const bool works_unsigned = WorksUnsigned(op, numbers);
    const auto is_unsigned = [&](int64_t index) { return works_unsigned && HasUnsignedForm(Info(index)); };
    if (numbers == Numbers::kMoved && grid && !grid->scales.empty() && !context_.dequantize) {
      attrs.Set("zero_point", grid->zero_points[0] + (works_unsigned ? kUnsignedOffset : 0));
    }

    Refs inputs;
    Ints omitted;
    for (int64_t i = 0; i < std::ssize(op.inputs); ++i) {
      const int64_t index = op.inputs[i];
      if (index == kOmitted) {
        omitted.push_back(i);
        continue;
      }
      const bool reads_unsigned = is_unsigned(index) && (numbers != Numbers::kFloat || ConstantOf(index) == nullptr);
      inputs.push_back(reads_unsigned ? ReadUnsigned(index, numbers) : Read(index, numbers));
      if (Contains(translation.scalars, i)) inputs.back() = Reshaped(inputs.back(), {});
    }
    if (!omitted.empty()) attrs.Set("omitted", omitted);
    Ints results = op.outputs;
    for (const int64_t position : translation.state) {
      if (position >= std::ssize(op.inputs) || op.inputs[position] == kOmitted) Refuse("its state is missing");
      results.push_back(op.inputs[position]);
    }
    std::vector<DType> types;
    for (const int64_t index : results) {
      types.push_back(numbers == Numbers::kMoved && is_unsigned(index) ? DType::kUInt8 : ResultType(index, numbers));
    }

    const Refs outputs = EmitNode(translation.op, inputs, std::move(attrs), types);
    for (size_t i = 0; i < results.size(); ++i) {
      const TensorInfo& result = Info(results[i]);
      if (i >= op.outputs.size() && !result.is_variable) continue;
      const Ref output = i == 0 ? Activated(outputs[i], activation, result) : outputs[i];
      if (is_unsigned(results[i])) {
        WriteUnsigned(results[i], output, numbers);
      } else {
        Write(results[i], ToHeld(output, results[i], numbers));
      }
    }
  }

  std::string FunctionName(const Operator& op, std::string_view option, std::string_view prefix = kFunctionPrefix) {
    const int64_t index = op.options.Int(option);
    if (index < 0 || index >= std::ssize(context_.model.subgraphs)) {
      Unreadable("it is corrupt: ", op.name, " calls subgraph ", index, ", which does not exist");
    }
    return absl::StrCat(prefix, index);
  }

  void TranslateCall(const Operator& op, const std::string& tf_op, Attrs attrs) {
    if (Contains(op.inputs, kOmitted)) Refuse("an input is missing");
    Refs inputs;
    for (const int64_t index : op.inputs) inputs.push_back(Held(index));
    if (tf_op == "If" && !inputs.empty()) inputs[0] = Reshaped(inputs[0], {});
    std::vector<DType> types;
    for (const int64_t index : op.outputs) types.push_back(TypeOf(index));
    const Refs outputs = EmitNode(tf_op, inputs, std::move(attrs), types);
    for (size_t i = 0; i < outputs.size(); ++i) Write(op.outputs[i], outputs[i]);
  }

  void TranslateHandle(const Operator& op, const std::string& tf_op, const std::string& name, const Attrs& attrs) {
    Ref& handle = handles_[tf_op + name];
    if (handle.text.empty()) handle = Emit(tf_op, {}, attrs.With({{"shared_name", name}}), DType::kResource);
    Write(op.outputs[0], handle);
  }

  // Weights that are sparse or 16-bit floats are expanded here, so that later ops see plain constants.
  bool ExpandWeights(const Operator& op) {
    if (op.inputs.size() != 1 || op.inputs[0] == kOmitted || slots_[op.outputs[0]].is_fed) return false;
    const TensorInfo& input = Info(op.inputs[0]);
    const TensorInfo& output = Info(op.outputs[0]);
    const bool widens = op.name == "DEQUANTIZE" && IsFloat(input.dtype) && output.dtype == DType::kFloat32;
    const bool densifies = op.name == "DENSIFY" && input.dtype == output.dtype && input.dims == output.dims;
    const Tensor* stored = widens || densifies ? ConstantOf(op.inputs[0]) : nullptr;
    if (stored == nullptr) return false;
    slots_[op.outputs[0]] = {.constant = widens ? Widened(*stored, std::nullopt) : *stored};
    return true;
  }

  void Translate(const Operator& op) {
    const std::string_view builtin = op.is_custom ? std::string_view() : op.name;
    const bool has_one_output = !op.is_custom && op.outputs.size() == 1;
    if (builtin == "IF") {
      TranslateCall(
          op, "If",
          {{"then_branch", FunctionName(op, "then_subgraph")}, {"else_branch", FunctionName(op, "else_subgraph")}});
    } else if (builtin == "WHILE") {
      TranslateCall(op, "While",
                    {{"cond", FunctionName(op, "condition_subgraph", kConditionPrefix)},
                     {"body", FunctionName(op, "body_subgraph")}});
    } else if (builtin == "STABLEHLO_COMPOSITE") {
      TranslateCall(op, "PartitionedCall", {{"f", FunctionName(op, "subgraph")}});
    } else if (builtin == "CALL_ONCE") {
      if (is_function_) Refuse("it is supported only in the main graph");
      main_.init_ops.push_back(UniqueName());
      nodes_.push_back({main_.init_ops.back(), FunctionName(op, "subgraph")});
    } else if (builtin == "VAR_HANDLE" && has_one_output) {
      const auto found = context_.variables.find(VariableName(op));
      if (found == context_.variables.end()) Refuse("nothing gives the variable a value");
      if (!op.options.String("shared_name", "").empty()) {
        stem_ = op.options.String("shared_name");
        std::ranges::replace_if(stem_, [](char letter) { return letter == ':' || letter == '^'; }, '_');
      }
      TranslateHandle(op, "VarHandleOp", found->first,
                      {{"dtype", TypeOf(*found->second)}, {"shape", found->second->shape}});
    } else if (builtin == "HASHTABLE" && has_one_output) {
      TranslateHandle(op, "HashTableV2", absl::StrCat(op.options.Int("table_id")), op.options);
    } else if (builtin == "HASHTABLE_SIZE" && has_one_output && op.inputs.size() == 1 && op.inputs[0] != kOmitted) {
      Write(op.outputs[0], Reshaped(Emit("LookupTableSizeV2", {Held(op.inputs[0])}, {}, DType::kInt64), {1}));
    } else if (!has_one_output || !ExpandWeights(op)) {
      TranslateByTable(op);
    }
  }

  // An operator that cannot be translated is reported by lowering, and only if the outputs need it.
  void TranslateOperators() {
    for (const Operator& op : subgraph_.operators) {
      stem_ = "operator";
      if (!op.outputs.empty()) NameAfter(op.outputs[0]);
      try {
        Translate(op);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kUnsupported) throw;
        const std::string reason = absl::StrCat(Printable(op.name), ": ", error.what());
        if (op.outputs.empty()) Refuse(reason);
        for (const int64_t index : op.outputs) {
          Write(index, Emit(std::string(tf::kRefusedOp), {}, {{"reason", reason}}, TypeOf(index)));
        }
      }
    }
  }

  Context& context_;
  const Subgraph& subgraph_;
  bool is_function_;
  std::vector<Slot> slots_;
  std::vector<tf::NodeDef> nodes_;
  MainGraph main_;
  std::string stem_ = "result";
  absl::flat_hash_map<std::string, int> name_counts_;
  std::string last_effect_;
  std::map<std::string, Ref> handles_;
  std::map<int64_t, Ref> state_handles_;
};

}  // namespace

Context::Context(Model model, const ImportOptions& options)
    : model(std::move(model)), dequantize(options.dequantize), state_as_io(options.state_as_io) {
  for (Subgraph& subgraph : this->model.subgraphs) {
    SettleWideIntegers(subgraph);
    std::map<int64_t, std::string> names;
    for (const Operator& op : subgraph.operators) {
      const Ints tensors = Concatenated(op.inputs, op.outputs);
      if (op.name == "VAR_HANDLE" && tensors.size() == 1) names[tensors[0]] = VariableName(op);
      const bool is_access = op.name == "READ_VARIABLE" || op.name == "ASSIGN_VARIABLE";
      if (is_access && tensors.size() == 2 && tensors[1] != kOmitted && names.contains(tensors[0])) {
        variables.try_emplace(names[tensors[0]], &subgraph.tensors[tensors[1]]);
      }
    }
  }
}

MainGraph TranslateMain(Context& context, const Subgraph& subgraph, const Ints& inputs, const Ints& outputs) {
  return Translator(context, subgraph, /*is_function=*/false).Main(inputs, outputs);
}

std::optional<tf::FunctionDef> TranslateFunction(Context& context, std::string_view name) {
  std::string_view number = name;
  size_t index = 0;
  if (!absl::ConsumePrefix(&number, kFunctionPrefix) && !absl::ConsumePrefix(&number, kConditionPrefix)) return {};
  if (!absl::SimpleAtoi(number, &index) || index >= context.model.subgraphs.size()) return {};
  return Translator(context, context.model.subgraphs[index], /*is_function=*/true).Function(name);
}

}  // namespace tf2onnx::tflite
