#include <absl/cleanup/cleanup.h>

#include "driver/option_values.h"
#include "driver/pipeline.h"
#include "schema/onnx_inference.h"
#include "schema/onnx_wire.h"
#include "schema/signature.h"
#include "support/text.h"
#include "tf2onnx_cpp/convert.h"

namespace tf2onnx {
namespace {

namespace api = tf2onnx_cpp;

std::optional<api::Attribute> PublicAttribute(const Attr& attr) {
  if (const auto* dtype = attr.GetIf<DType>()) {
    if (*dtype == DType::kInvalid || *dtype > DType::kString) return std::nullopt;
    return int64_t{OnnxTypeOf(*dtype)};
  }
  if (const auto* value = attr.GetIf<int64_t>()) return *value;
  if (const auto* value = attr.GetIf<double>()) return *value;
  if (const auto* value = attr.GetIf<std::string>()) return *value;
  if (const auto* value = attr.GetIf<Ints>()) return *value;
  if (const auto* value = attr.GetIf<std::vector<double>>()) return *value;
  if (const auto* value = attr.GetIf<std::vector<std::string>>()) return *value;
  return std::nullopt;
}

Attr InternalAttribute(const std::string& name, const api::Attribute& attribute) {
  const auto* number = std::get_if<int64_t>(&attribute);
  if (number != nullptr && (name == "to" || name == "dtype")) return DTypeOfOnnx(static_cast<int>(*number));
  return std::visit([](const auto& value) { return Attr(value); }, attribute);
}

class HandlerCall final : public api::OpBuilder {
 public:
  explicit HandlerCall(const OpContext& op) : builder_(op.builder()) {
    for (Value* input : op.inputs()) inputs_.push_back(Publish(input));
    for (const auto& [name, attr] : op.attrs()) {
      if (std::optional<api::Attribute> value = PublicAttribute(attr)) attributes_.emplace(name, std::move(*value));
    }
  }

  const std::vector<api::Value>& inputs() const override { return inputs_; }
  const api::Attributes& attributes() const override { return attributes_; }

  api::Value Scalar(double number, api::Value like) override {
    return Publish(builder_.ScalarLike(Resolve({like})[0], number));
  }
  api::Value Indices(const Ints& numbers) override { return Publish(builder_.Vector(numbers)); }
  api::Value Op(const std::string& type, const std::vector<api::Value>& inputs,
                const api::Attributes& attributes) override {
    const Signature* signature = SignatureOf(type, kCanonicalOpset);
    if (signature == nullptr) Refuse("its handler used ", Quoted(type), ", which is no op of opset ", kCanonicalOpset);
    if (!inputs.empty() && signature->Input(inputs.size() - 1) == nullptr) {
      Refuse("its handler gave ", type, " too many inputs");
    }
    Attrs attrs;
    for (const auto& [name, attribute] : attributes) {
      if (!signature->attrs.contains(name)) Refuse("its handler gave ", type, " the unknown attribute ", Quoted(name));
      attrs.Set(name, InternalAttribute(name, attribute));
    }
    CheckOperands(type, Resolve(inputs), attrs);
    return Publish(builder_.Op(type, Resolve(inputs), std::move(attrs)));
  }

  Values Resolve(const std::vector<api::Value>& handles) const {
    Values values;
    for (const api::Value handle : handles) {
      const auto index = static_cast<size_t>(handle);
      if (index >= values_.size() || values_[index] == nullptr)
        Refuse("its handler used a value that it was not given");
      values.push_back(values_[index]);
    }
    return values;
  }

 private:
  // The builder trusts its caller to give the required inputs and attributes, while ONNX's inference checks.
  void CheckOperands(const std::string& type, const Values& inputs, const Attrs& attrs) {
    Node* probe = builder_.Opaque(type, inputs, attrs, {Type{}});
    const absl::Cleanup erase_probe = [&] { builder_.graph().Erase(probe); };
    InferWithLibOnnx(*probe);
  }

  api::Value Publish(Value* value) {
    values_.push_back(value);
    return api::Value{values_.size() - 1};
  }

  Builder& builder_;
  Values values_;
  std::vector<api::Value> inputs_;
  api::Attributes attributes_;
};

Handler Adapted(const api::OpHandler& handler) {
  return [&handler](const OpContext& op) {
    HandlerCall call(op);
    try {
      return call.Resolve(handler(call));
    } catch (const Error& error) {
      // What would be a bug in a built-in handler is the caller's mistake here.
      throw Error(ErrorKind::kUnsupported, error.what(), error.min_opset());
    } catch (const std::exception& error) {
      Refuse(Printable(error.what()));
    }
  };
}

ImportOptions SelectionOf(const api::Options& options) {
  ImportOptions selection = {.path = options.model_path,
                             .tags = options.tags,
                             .signature = options.signature,
                             .concrete_function = options.concrete_function,
                             .outputs = options.outputs,
                             .use_default = options.use_default,
                             .ignore_default = options.ignore_default,
                             .use_graph_names = options.use_graph_names,
                             .state_as_io = options.state_as_io,
                             .reset_state = options.reset_state,
                             .parsed_inputs = options.parsed_inputs,
                             .dequantize = options.dequantize,
                             .jobs = options.jobs};
  for (const api::Input& input : options.inputs) AddInput(selection, {input.name, input.shape});
  return selection;
}

PipelineOptions InternalOptions(const api::Options& options) {
  if (options.model_path.empty()) UsageError("the options name no model");
  if (options.large_model && options.output_path.empty()) UsageError("large_model needs an output path");
  PipelineOptions pipeline = {.input = SelectionOf(options)};
  pipeline.opset = options.opset;
  if (!options.target.empty()) SetTarget(pipeline, options.target);
  pipeline.half_precision = options.fp16;
  if (!options.quantize.empty()) pipeline.quantization = QuantizationNamed(options.quantize);
  pipeline.optimize = options.optimize;
  pipeline.disabled_passes = options.disabled_passes;

  pipeline.boundary = {.rename_inputs = options.rename_inputs,
                       .rename_outputs = options.rename_outputs,
                       .inputs_as_nchw = options.inputs_as_nchw,
                       .outputs_as_nchw = options.outputs_as_nchw};
  for (const auto& [input, names] : options.dim_names) AddDimNames(pipeline, {input, names});

  pipeline.lowering.complex_as_pairs = options.complex_as_pairs;
  pipeline.lowering.keep_failed_nodes = options.continue_on_error;
  for (const auto& [op, domain] : options.custom_ops) AddCustomOp(pipeline, op, domain);
  for (const auto& [domain, version] : options.extra_opsets) AddExtraOpset(pipeline, domain, version);

  pipeline.output.path = options.output_path;
  pipeline.output.producer_version = TF2ONNX_VERSION;
  pipeline.output.external_data = options.large_model;
  pipeline.output.jobs = options.jobs;
  if (!options.graph_name.empty()) SetGraphName(pipeline, options.graph_name);
  pipeline.frozen_graph_path = options.frozen_graph_path;
  pipeline.value_map_path = options.value_map_path;
  return pipeline;
}

api::Result PublicResult(const PipelineResult& outcome) {
  api::Result result{static_cast<api::Status>(outcome.ExitCode())};
  const auto add = [&](api::Severity severity, const std::string& message, const SourcePtr& source) {
    result.diagnostics.push_back({severity, message, source ? source->name : "", source ? source->op : ""});
  };
  for (const std::string& note : outcome.diagnostics.notes()) add(api::Severity::kNote, note, nullptr);
  for (const Warning& warning : outcome.diagnostics.warnings()) {
    if (warning.sources.empty()) add(api::Severity::kWarning, warning.message, nullptr);
    for (const SourcePtr& source : warning.sources) add(api::Severity::kWarning, warning.message, source);
  }
  for (const NodeFailure& failure : outcome.diagnostics.failures()) {
    add(api::Severity::kError, failure.reason, failure.source);
  }
  if (outcome.error) add(api::Severity::kError, outcome.error->what(), nullptr);
  return result;
}

api::Result ConvertOrThrow(const api::Options& options) {
  PipelineOptions pipeline = InternalOptions(options);
  Registry registry = Registry::Builtin();
  // The newest entry that the opset allows wins.
  for (const auto& [op, handler] : options.handlers) {
    for (int opset = kLowestOpset; opset <= kCanonicalOpset; ++opset) registry.Add(op, Adapted(handler)).Since(opset);
  }
  pipeline.registry = &registry;
  std::string model;
  if (options.output_path.empty()) pipeline.output.buffer = &model;
  const PipelineResult outcome = RunPipeline(pipeline);
  api::Result result = PublicResult(outcome);
  if (outcome.summary) result.model = std::move(model);
  return result;
}

}  // namespace
}  // namespace tf2onnx

namespace tf2onnx_cpp {

Result Convert(const Options& options) {
  try {
    return tf2onnx::ConvertOrThrow(options);
  } catch (const tf2onnx::Error& error) {
    return {static_cast<Status>(error.kind()), {{Severity::kError, error.what()}}};
  }
}

}  // namespace tf2onnx_cpp
