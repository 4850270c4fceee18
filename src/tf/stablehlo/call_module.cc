#include "tf/stablehlo/call_module.h"

#include <algorithm>

#include "support/text.h"
#include "tf/stablehlo/cursor.h"
#include "tf/stablehlo/inliner.h"
#include "tf/stablehlo/sizes.h"

namespace tf2onnx::stablehlo {
namespace {

// Earlier versions of the node pass dimensions by `dim_args_spec`.
constexpr int64_t kOldestCallVersion = 4;

// The protobuf reader gives a view of the file, and the others a string.
Bytes BytesOfModule(const Attrs& attrs) {
  const Attr* attr = attrs.Find("module");
  const Tensor* view = attr != nullptr ? attr->GetIf<Tensor>() : nullptr;
  return view != nullptr && view->dtype() == DType::kUInt8 ? view->ReadBytes() : Bytes::Own(attrs.String("module"));
}

// With several platforms, `main` takes the position of the one that it runs on.
std::optional<int64_t> PlatformIndex(const Attrs& attrs) {
  const std::vector<std::string>& platforms = attrs.StringList("platforms");
  if (platforms.size() < 2) return std::nullopt;
  const auto cpu = std::ranges::find(platforms, "CPU");
  return cpu == platforms.end() ? 0 : cpu - platforms.begin();
}

Operands ArgumentsOfMain(const Host& host, const Module& module, const Region& main, const Attrs& attrs,
                         const Values& inputs, std::map<const Value*, Value*>& originals) {
  tf::Trace& trace = host.trace;
  Operands arguments;
  size_t taken = 0;
  for (const uint64_t index : main.argument_types) {
    const ValueType type = TypeAt(module, index);
    if (type.kind == ValueType::Kind::kTuple || type.has_four_bits)
      Refuse("its module takes a tuple or 4-bit integers");
    if (const std::optional<int64_t> platform = arguments.empty() ? PlatformIndex(attrs) : std::nullopt) {
      if (!IsInteger(type.dtype) || type.rank() != 0) Malformed("it takes no platform index");
      arguments.push_back({trace.Constant(Tensor::FromInts(type.dtype, {}, {*platform})), type});
    } else if (type.kind == ValueType::Kind::kToken) {
      arguments.push_back({trace.Constant(Tensor::Scalar(DType::kBool, 0)), type});
    } else {
      Value* input = trace.Dereference(At(inputs, taken++, "input"));
      if (input->dtype() != type.dtype)
        Refuse("input ", taken - 1, " is ", input->dtype(), ", but its module takes ", type.dtype);
      Value* shaped = trace.Emit("EnsureShape", {input}, type.dtype, {{"shape", PartialShape(type.dims)}});
      arguments.push_back({WithUndeclaredSizes(trace, shaped, type), type});
      originals[arguments.back().value] = input;
    }
  }
  if (taken != inputs.size()) Refuse("it has ", inputs.size(), " inputs, but its module takes ", taken);
  return arguments;
}

}  // namespace

Values InlineModule(const Host& host, const Attrs& attrs, const Values& inputs,
                    const std::vector<DType>& output_types) {
  if (attrs.Int("version") < kOldestCallVersion || !attrs.StringList("dim_args_spec").empty()) {
    Refuse("it follows the calling convention of JAX before 0.4.7; export the model with a later release");
  }
  const Module module = ReadModule(BytesOfModule(attrs));
  const bool checks_shapes = std::ranges::count(attrs.StringList("disabled_checks"), "shape_assertions") == 0;
  Inliner inliner(host, module,
                  attrs.Has("function_list") ? attrs.StringList("function_list") : std::vector<std::string>{},
                  checks_shapes);
  const Call::Body main = inliner.Function("main");
  std::map<const Value*, Value*> originals;
  Operands results = inliner.Run(main, ArgumentsOfMain(host, module, *main.region, attrs, inputs, originals));
  if (std::ranges::any_of(results, [](const Operand& x) { return x.type.has_four_bits; }))
    Refuse("its module gives 4-bit integers");
  std::erase_if(results, [](const Operand& result) { return result.type.kind == ValueType::Kind::kToken; });
  Values outputs = ValuesOf(results);
  // Keras passes its statistics through the module and assigns them back, which must not look like a change of state.
  for (Value*& output : outputs) {
    if (originals.contains(output)) output = originals.at(output);
  }
  if (!std::ranges::equal(outputs, output_types, {}, &Value::dtype))
    Refuse("its module gives other results than Tout says");
  return outputs;
}

uint64_t BytesOfLargeConstants(const Attrs& attrs) {
  // Strings have a table of their own, so a long attribute is a tensor.
  constexpr size_t kLongestOtherAttribute = 256;
  const Module module = ReadModule(BytesOfModule(attrs));
  uint64_t bytes = 0;
  for (const Entry& attribute : module.attributes) {
    if (attribute.bytes.size() > kLongestOtherAttribute) bytes += attribute.bytes.size();
  }
  return bytes;
}

}  // namespace tf2onnx::stablehlo
