#include "import/tflite/subgraph.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "import/tflite/blockwise.h"
#include "import/tflite/builtins.h"
#include "import/tflite/integer_recurrent.h"
#include "import/tflite/kernels.h"
#include "import/tflite/node_writer.h"
#include "import/tflite/quantization.h"
#include "import/tflite/resources.h"
#include "support/error.h"
#include "support/text.h"
#include "tf/trace.h"

namespace tf2onnx::tflite {
namespace {

// Functions are named by one of these and a subgraph's index. A condition gives a scalar.
constexpr std::string_view kFunctionPrefix = "subgraph.";
constexpr std::string_view kConditionPrefix = "condition.";

void RefuseIfLimited(const TensorInfo& tensor) {
  if (!tensor.limitation.empty()) Refuse("tensor ", Quoted(tensor.name), " ", tensor.limitation);
}

// Variables and calls pass bytes. Where --dequantize passes floats instead, both ends must agree on their meaning.
void RequireSameScale(const Context& context, const TensorInfo& from, const TensorInfo& to) {
  if (context.dequantize && from.quantization != to.quantization) {
    Refuse("--dequantize cannot pass tensor ", Quoted(from.name), " on as ", Quoted(to.name), ", whose scale differs");
  }
}

class Translator {
 public:
  Translator(Context& context, const Subgraph& subgraph, Scope scope)
      : context_(context), subgraph_(subgraph), nodes_(scope), slots_(subgraph.tensors.size()) {}

  MainGraph Main(const Ints& inputs, const Ints& outputs) {
    for (const int64_t index : inputs) {
      Slot& slot = slots_[index];
      if (!slot.is_fed) {
        if (Info(index).is_int4) Refuse("input ", Quoted(Info(index).name), " has type int4, which is not supported");
        NameAfter(index);
        const Attrs attrs = {{"shape", Info(index).shape}};
        slot = {.value = nodes_.Emit("Placeholder", {}, attrs, TypeOf(index)), .is_fed = true};
      }
      main_.inputs.push_back(slot.value.text);
    }
    TranslateOperators();
    for (const int64_t index : outputs) {
      NameAfter(index);
      main_.outputs.push_back(nodes_.AfterEffects(Held(index)).text);
    }
    main_.nodes = nodes_.TakeNodes();
    return std::move(main_);
  }

  tf::FunctionDef Function(std::string_view name) {
    tf::FunctionDef function;
    function.name = function_name_ = name;
    for (const int64_t index : subgraph_.inputs) {
      NameAfter(index);
      slots_[index].value = {nodes_.UniqueName(), TypeOf(index)};
      function.arguments.push_back({slots_[index].value.text, TypeOf(index)});
    }
    TranslateOperators();
    for (const int64_t index : subgraph_.outputs) {
      const Ref result = name.starts_with(kConditionPrefix) ? nodes_.Reshaped(Held(index), {}) : Held(index);
      function.results.push_back({absl::StrCat("result_", function.results.size()), result.dtype});
      function.returns[function.results.back().name] = result.text;
    }
    if (!nodes_.last_effect().empty()) function.control_returns = {nodes_.last_effect()};
    function.nodes = nodes_.TakeNodes();
    return function;
  }

 private:
  // What is known of one tensor.
  struct Slot {
    Ref value{};                       // Of type TypeOf.
    std::optional<Tensor> constant{};  // As the file stores it.
    Ref unsigned_value{};              // See HasUnsignedForm. Either form is made from the other when needed.
    bool is_fed = false;
    int64_t last_view = kOmitted;  // Lets layers that share weights share their view too.
  };

  // Views are numbered after the subgraph's own tensors.
  const TensorInfo& Info(int64_t index) const {
    const int64_t count = std::ssize(subgraph_.tensors);
    return index < count ? subgraph_.tensors[index] : views_[index - count];
  }
  DType TypeOf(const TensorInfo& tensor) const {
    return tensor.quantization && context_.dequantize ? DType::kFloat32 : tensor.dtype;
  }
  DType TypeOf(int64_t index) const { return TypeOf(Info(index)); }

  // Nodes are named after the tensor that they help to compute.
  void NameAfter(int64_t index) { nodes_.SetStem(StemOfNodes(Info(index).name, index)); }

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
    const std::string stem = nodes_.stem();
    NameAfter(index);
    Ref constant = nodes_.Constant(value);
    nodes_.SetStem(stem);
    return constant;
  }

  // The tensor as it passes between operators.
  Ref Held(int64_t index) {
    const TensorInfo& tensor = Info(index);
    Slot& slot = slots_[index];
    RefuseIfLimited(tensor);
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
    return nodes_.Emit("tflite.Quantize", {x}, AttrsOf(*tensor.quantization), tensor.dtype);
  }

  Ref Dequantized(const Ref& x, const TensorInfo& tensor) {
    if (!tensor.quantization) return x;
    return nodes_.Emit("tflite.Dequantize", {x}, AttrsOf(*tensor.quantization), DType::kFloat32);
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
    if (context_.dequantize || !context_.prefers_unsigned) return false;
    if (numbers == Numbers::kStored || op.outputs.empty()) return false;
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
  Ref ToHeld(const Ref& result, const TensorInfo& tensor, Numbers numbers) {
    if (!tensor.quantization || numbers == Numbers::kMoved) return result;
    if (numbers == Numbers::kStored) return context_.dequantize ? Dequantized(result, tensor) : result;
    if (!context_.dequantize) return Quantized(result, tensor);
    // Converters drop an activation that the quantized range implies, so the range has to stay.
    const std::optional<Range> range = RangeOf(tensor);
    if (!range) return result;
    const auto bound = [&](double value) { return nodes_.Constant(Tensor::Scalar(DType::kFloat32, value)); };
    return nodes_.Emit("ClipByValue", {result, bound(range->lowest), bound(range->highest)}, {}, DType::kFloat32);
  }

  void Write(int64_t index, const Ref& held) {
    if (slots_[index].is_fed) return;
    slots_[index] = {held};
    if (const auto handle = state_handles_.find(index); handle != state_handles_.end()) {
      nodes_.EmitNode("AssignVariableOp", {handle->second, held}, {{"dtype", held.dtype}}, {});
    }
  }

  // The state of a recurrent op is zero at first. To carry it between runs, it becomes a resource variable.
  Ref InitialState(int64_t index) {
    const TensorInfo& tensor = Info(index);
    if (nodes_.scope() == Scope::kFunction)
      Refuse("its state ", Quoted(tensor.name), " lives inside control flow, which is not supported");
    // TFLite fills only int8 tensors with their zero point.
    const Tensor zero = Tensor::FromInts(
        tensor.dtype, {},
        {tensor.quantization && tensor.dtype == DType::kInt8 ? tensor.quantization->zero_points[0] : 0});
    const bool widens = TypeOf(index) != tensor.dtype;
    if (tensor.quantization && !RangeOf(tensor)) Refuse("its state ", Quoted(tensor.name), " has several scales");
    Ref zeros = nodes_.Constant(Tensor::Splat(widens ? Widened(zero, tensor.quantization) : zero, tensor.dims));
    if (!context_.state_as_io) {
      main_.resets_state = true;
      return zeros;
    }
    const std::string stem = nodes_.stem();
    NameAfter(index);
    const Ref handle =
        nodes_.Emit("VarHandleOp", {}, {{"dtype", zeros.dtype}, {"shape", tensor.shape}}, DType::kResource);
    main_.init_ops.push_back(nodes_.EmitInitializer("AssignVariableOp", {handle, zeros}, {{"dtype", zeros.dtype}}));
    state_handles_[index] = handle;
    nodes_.SetStem(stem);
    return nodes_.Emit("ReadVariableOp", {handle}, {}, zeros.dtype);
  }

  // The bytes of tensor `index`, as the contents of a tensor like `target`.
  Slot Reinterpreted(int64_t index, const TensorInfo& target) {
    if (const Tensor* constant = ConstantOf(index)) {
      if (constant->dtype() == target.dtype) return {.constant = *constant};
      return {.constant = Tensor::FromBytes(target.dtype, constant->dims(), constant->ReadBytes())};
    }
    const Ref& unsigned_value = slots_[index].unsigned_value;
    if (!unsigned_value.text.empty() && HasUnsignedForm(target)) return {.unsigned_value = unsigned_value};
    Ref stored = Read(index, Numbers::kStored);
    if (stored.dtype != target.dtype) stored = nodes_.Emit("Bitcast", {stored}, {}, target.dtype);
    return {.value = ToHeld(stored, target, Numbers::kStored)};
  }

  // Adds a tensor that the file lacks: one like tensor `index`, with another encoding and no contents yet.
  int64_t AddView(int64_t index, const Encoding& encoding) {
    TensorInfo& view = views_.emplace_back();
    view.name = Info(index).name;
    view.dtype = encoding.dtype;
    view.quantization = encoding.quantization;
    slots_.emplace_back();
    return std::ssize(slots_) - 1;
  }

  int64_t InputView(int64_t index, const Encoding& encoding) {
    if (index == kOmitted || EncodingOf(Info(index)) == encoding) return index;
    if (const int64_t last = slots_[index].last_view; last != kOmitted && EncodingOf(Info(last)) == encoding)
      return last;
    const int64_t view = AddView(index, encoding);
    slots_[view] = Reinterpreted(index, Info(view));
    return slots_[index].last_view = view;
  }

  // Runs the operator on views of its tensors that have the encodings that its kernel assumes.
  void TranslateAsKernel(const Operator& op, Translation translation) {
    translation.attrs = translation.attrs.With(SaturationAttrs(op, subgraph_));
    const Encodings encodings = KernelEncodings(op, translation, subgraph_);
    const std::string activation = KernelActivation(op, subgraph_);
    Operator viewed = op;
    for (int64_t i = 0; i < std::ssize(op.inputs); ++i) {
      viewed.inputs[i] = InputView(op.inputs[i], encodings.inputs[i]);
    }
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      const TensorInfo& output = Info(op.outputs[i]);
      if (output.is_int4 && translation.numbers != Numbers::kMoved) Refuse("an int4 result is not supported");
      if (EncodingOf(output) != encodings.outputs[i]) viewed.outputs[i] = AddView(op.outputs[i], encodings.outputs[i]);
    }
    TranslateByTable(viewed, translation, activation);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      const int64_t index = op.outputs[i];
      if (viewed.outputs[i] == index) continue;
      Write(index, ToHeld(Read(viewed.outputs[i], Numbers::kStored), Info(index), Numbers::kStored));
    }
  }

  Ref Activated(const Ref& x, const std::string& activation, const TensorInfo& result) {
    static const std::map<std::string_view, std::string> kOps = {
        {"RELU", "Relu"}, {"RELU6", "Relu6"}, {"RELU_N1_TO_1", "tflite.RELU_N1_TO_1"}, {"TANH", "Tanh"}};
    if (activation == "NONE" || ImpliesActivation(result, activation)) return x;
    if (!kOps.contains(activation)) Refuse("the activation ", Quoted(activation), " is not supported");
    return nodes_.Emit(kOps.at(activation), {x}, {}, x.dtype);
  }

  void TranslateByTable(const Operator& op, const Translation& translation, const std::string& activation) {
    Attrs attrs = translation.attrs;
    const Numbers numbers = translation.numbers;
    const bool works_unsigned = WorksUnsigned(op, numbers);
    const auto is_unsigned = [&](int64_t index) { return works_unsigned && HasUnsignedForm(Info(index)); };
    if (translation.op.starts_with("tflite.PAD") && !context_.dequantize) {
      const std::optional<Quantization>& grid = Info(op.outputs[0]).quantization;
      if (grid) attrs.Set("zero_point", grid->zero_points[0] + (is_unsigned(op.outputs[0]) ? kUnsignedOffset : 0));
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
      if (Contains(translation.scalars, i)) inputs.back() = nodes_.Reshaped(inputs.back(), {});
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

    const Refs outputs = nodes_.EmitNode(translation.op, inputs, std::move(attrs), types);
    for (size_t i = 0; i < results.size(); ++i) {
      const TensorInfo& result = Info(results[i]);
      if (i >= op.outputs.size() && !result.is_variable) continue;
      const Ref output = i == 0 ? Activated(outputs[i], activation, result) : outputs[i];
      if (is_unsigned(results[i])) {
        WriteUnsigned(results[i], output, numbers);
      } else {
        Write(results[i], ToHeld(output, result, numbers));
      }
    }
  }

  int64_t CheckedSubgraph(const Operator& op, int64_t index) const {
    if (index < 0 || index >= std::ssize(context_.model.subgraphs)) {
      Unreadable("it is corrupt: ", op.name, " calls subgraph ", index, ", which does not exist");
    }
    return index;
  }

  int64_t SubgraphIndex(const Operator& op, std::string_view option) const {
    return CheckedSubgraph(op, op.options.Int(option));
  }

  std::string FunctionName(const Operator& op, std::string_view option) const {
    return absl::StrCat(kFunctionPrefix, SubgraphIndex(op, option));
  }

  void RequireSameScales(const Ints& outer, const Subgraph& callee, const Ints& inner) const {
    for (size_t i = 0; i < std::min(outer.size(), inner.size()); ++i) {
      RequireSameScale(context_, Info(outer[i]), callee.tensors[inner[i]]);
    }
  }

  // A subgraph, as a function of the operator's inputs.
  std::string Callee(const Operator& op, int64_t index, std::string_view prefix = kFunctionPrefix) {
    const Subgraph& callee = context_.model.subgraphs[CheckedSubgraph(op, index)];
    const bool has_selector = op.name == "IF" || op.name == "STABLEHLO_CASE";
    RequireSameScales({op.inputs.begin() + (has_selector ? 1 : 0), op.inputs.end()}, callee, callee.inputs);
    if (prefix == kFunctionPrefix) RequireSameScales(op.outputs, callee, callee.outputs);
    if (op.name.ends_with("WHILE")) RequireSameScales(op.outputs, callee, callee.inputs);
    return absl::StrCat(prefix, index);
  }

  std::string Callee(const Operator& op, std::string_view option, std::string_view prefix = kFunctionPrefix) {
    return Callee(op, op.options.Int(option), prefix);
  }

  void TranslateCall(const Operator& op, const std::string& tf_op, Attrs attrs) {
    Refs inputs;
    for (const int64_t index : op.inputs) inputs.push_back(Held(index));
    if (tf_op == "If" || tf_op == "Case") inputs[0] = nodes_.Reshaped(inputs[0], {});
    if (tf_op == "XlaVariadicSort") {
      const int64_t axis = std::clamp<int64_t>(op.options.Int("axis"), INT32_MIN, INT32_MAX);
      inputs.push_back(nodes_.Constant(Tensor::FromInts(DType::kInt32, {}, {axis})));
    }
    std::vector<DType> types;
    for (const int64_t index : op.outputs) types.push_back(TypeOf(index));
    const Refs outputs = nodes_.EmitNode(tf_op, inputs, std::move(attrs), types);
    for (size_t i = 0; i < outputs.size(); ++i) Write(op.outputs[i], outputs[i]);
  }

  void TranslateHandle(const Operator& op, const std::string& tf_op, const std::string& name, const Attrs& attrs) {
    Ref& handle = handles_[tf_op + name];
    if (handle.text.empty()) handle = nodes_.Emit(tf_op, {}, attrs.With({{"shared_name", name}}), DType::kResource);
    Write(op.outputs[0], handle);
  }

  // Weights that are sparse or 16-bit floats are expanded here, so that later ops see plain constants.
  bool ExpandWeights(const Operator& op) {
    if (slots_[op.outputs[0]].is_fed) return false;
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
    Translation translation = TranslationOf(op, subgraph_);
    if (op.options.Has("combiner_subgraph")) {
      translation.attrs.Set("combiner", CombinerOf(context_.model.subgraphs[SubgraphIndex(op, "combiner_subgraph")]));
    }
    for (const int64_t index : Concatenated(op.inputs, op.outputs)) {
      if (index != kOmitted) RefuseIfLimited(Info(index));
    }
    if (builtin == "IF") {
      TranslateCall(op, "If",
                    {{"then_branch", Callee(op, "then_subgraph")}, {"else_branch", Callee(op, "else_subgraph")}});
    } else if (builtin == "WHILE" || builtin == "STABLEHLO_WHILE") {
      TranslateCall(
          op, "While",
          {{"cond", Callee(op, "condition_subgraph", kConditionPrefix)}, {"body", Callee(op, "body_subgraph")}});
    } else if (builtin == "STABLEHLO_COMPOSITE") {
      TranslateCall(op, "PartitionedCall", {{"f", Callee(op, "subgraph")}});
    } else if (builtin == "STABLEHLO_CASE") {
      std::vector<std::string> branches;
      for (const int64_t index : op.options.IntList("subgraphs")) branches.push_back(Callee(op, index));
      TranslateCall(op, "Case", {{"branches", branches}});
    } else if (builtin == "STABLEHLO_REDUCE") {
      TranslateCall(op, "XlaVariadicReduceV2",
                    {{"reducer", FunctionName(op, "subgraph")}, {"dimensions_to_reduce", op.options.IntList("axes")}});
    } else if (builtin == "STABLEHLO_SORT") {
      TranslateCall(op, "XlaVariadicSort", {{"comparator", FunctionName(op, "subgraph")}, {"is_stable", 1}});
    } else if (builtin == "CALL_ONCE") {
      if (nodes_.scope() == Scope::kFunction) Refuse("it is supported only in the main graph");
      // As an initializer, it runs before everything else.
      if (!nodes_.last_effect().empty()) Refuse("it must come before every call and every use of a variable or table");
      main_.init_ops.push_back(nodes_.EmitInitializer(FunctionName(op, "subgraph")));
    } else if (builtin == "VAR_HANDLE") {
      const auto found = context_.variables.find(VariableName(op));
      if (found == context_.variables.end()) Refuse("nothing gives the variable a value");
      if (!op.options.String("shared_name").empty()) nodes_.SetStem(op.options.String("shared_name"));
      TranslateHandle(op, "VarHandleOp", found->first,
                      {{"dtype", TypeOf(*found->second)}, {"shape", found->second->shape}});
    } else if (builtin == "HASHTABLE") {
      TranslateHandle(op, "HashTableV2", absl::StrCat(op.options.Int("table_id")), op.options);
    } else if (builtin == "HASHTABLE_SIZE") {
      Write(op.outputs[0],
            nodes_.Reshaped(nodes_.Emit("LookupTableSizeV2", {Held(op.inputs[0])}, {}, DType::kInt64), {1}));
    } else if ((builtin != "DEQUANTIZE" && builtin != "DENSIFY") || !ExpandWeights(op)) {
      TranslateAsKernel(op, translation);
    }
  }

  void RememberResults(const Operator& op) {
    using enum SourceTensor::Encoding;
    for (const int64_t index : op.outputs) {
      const Slot& slot = slots_[index];
      const bool is_unsigned = slot.value.text.empty();
      const Ref& result = is_unsigned ? slot.unsigned_value : slot.value;
      if (result.text.empty() || slot.is_fed) continue;
      SourceTensor tensor = {.node = std::make_shared<const Source>(Info(index).name, op.name),
                             .output = static_cast<int>(index),
                             .dtype = Info(index).dtype,
                             .subgraph = static_cast<int>(&subgraph_ - context_.model.subgraphs.data())};
      if (result.dtype != tensor.dtype) tensor.encoding = is_unsigned ? kUnsigned : kDequantized;
      const std::string node = result.text.substr(0, result.text.find(':'));
      context_.results.try_emplace({function_name_, node, result.position}, std::move(tensor));
    }
  }

  void WriteRefusal(const Ints& tensors, const std::string& reason) {
    for (const int64_t index : tensors) {
      Write(index, nodes_.Emit(std::string(tf::kRefusedOp), {}, {{"reason", reason}}, TypeOf(index)));
    }
  }

  // The inputs that a kernel may update in place.
  Ints VariableInputs(const Operator& op) const {
    Ints inputs = op.inputs;
    std::erase_if(inputs, [&](int64_t index) { return index == kOmitted || !Info(index).is_variable; });
    return inputs;
  }

  // An operator that cannot be translated is reported by lowering, and only if the outputs need it.
  void TranslateOperators() {
    for (const Operator& op : subgraph_.operators) {
      nodes_.SetStem("operator");
      if (!op.outputs.empty()) NameAfter(op.outputs[0]);
      try {
        Translate(op);
        if (context_.tracks_provenance) RememberResults(op);
        if (op.is_custom) {
          WriteRefusal(VariableInputs(op),
                       absl::StrCat(Printable(op.name), ": what it leaves in its state is unknown"));
        }
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kUnsupported) throw;
        const std::string reason = absl::StrCat(Printable(op.name), ": ", error.what());
        // What a call does to variables matters even if nothing reads its results.
        const bool is_call = op.name == "IF" || op.name.ends_with("WHILE") || op.name == "STABLEHLO_CASE" ||
                             op.name == "STABLEHLO_COMPOSITE";
        if (op.outputs.empty() || (is_call && !context_.variables.empty())) Refuse(reason);
        WriteRefusal(Concatenated(op.outputs, VariableInputs(op)), reason);
      }
    }
  }

  Context& context_;
  const Subgraph& subgraph_;
  NodeWriter nodes_;
  std::deque<TensorInfo> views_;
  std::deque<Slot> slots_;
  MainGraph main_;
  std::string function_name_;
  std::map<std::string, Ref> handles_;
  std::map<int64_t, Ref> state_handles_;
};

}  // namespace

Context::Context(Model model, const ImportOptions& options)
    : model(std::move(model)),
      dequantize(options.dequantize),
      prefers_unsigned(options.prefers_unsigned),
      state_as_io(options.state_as_io),
      tracks_provenance(options.tracks_provenance) {
  LimitResourceOps(this->model);
  for (Subgraph& subgraph : this->model.subgraphs) {
    SettleBlockwiseWeights(subgraph);
    SettleWideIntegers(subgraph);
    std::map<int64_t, std::string> names;
    for (const Operator& op : subgraph.operators) {
      const Ints tensors = Concatenated(op.inputs, op.outputs);
      if (op.name == "VAR_HANDLE" && tensors.size() == 1) names[tensors[0]] = VariableName(op);
      const bool is_access = op.name == "READ_VARIABLE" || op.name == "ASSIGN_VARIABLE";
      if (is_access && tensors.size() == 2 && tensors[1] != kOmitted && names.contains(tensors[0])) {
        const TensorInfo& value = subgraph.tensors[tensors[1]];
        RequireSameScale(*this, value, *variables.try_emplace(names[tensors[0]], &value).first->second);
      }
    }
  }
}

MainGraph TranslateMain(Context& context, const Subgraph& subgraph, const Ints& inputs, const Ints& outputs) {
  return Translator(context, subgraph, Scope::kGraph).Main(inputs, outputs);
}

std::optional<tf::FunctionDef> TranslateFunction(Context& context, std::string_view name) {
  std::string_view number = name;
  size_t index = 0;
  if (!absl::ConsumePrefix(&number, kFunctionPrefix) && !absl::ConsumePrefix(&number, kConditionPrefix)) return {};
  if (!absl::SimpleAtoi(number, &index) || index >= context.model.subgraphs.size()) return {};
  return Translator(context, context.model.subgraphs[index], Scope::kFunction).Function(name);
}

}  // namespace tf2onnx::tflite
