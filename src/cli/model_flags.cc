#include "cli/model_flags.h"

#include "cli/flag_values.h"
#include "driver/option_values.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

using Setter = std::function<void(const std::string&)>;

Setter Switch(bool& target, bool value = true) {
  return [&target, value](const std::string&) { target = value; };
}

Setter Names(std::vector<std::string>& target) {
  return [&target](const std::string& text) {
    for (std::string& name : ParseList(text)) target.push_back(std::move(name));
  };
}

Setter Model(ImportOptions& options, ModelFormat format) {
  return [&options, format](const std::string& path) {
    if (!options.path.empty()) UsageError("give one model, not both ", Quoted(options.path), " and ", Quoted(path));
    options.path = path;
    options.format = format;
  };
}

std::vector<Flag> InGroup(const std::string& group, std::vector<Flag> flags) {
  for (Flag& flag : flags) flag.group = group;
  return flags;
}

void SetCustomOps(PipelineOptions& options, const std::string& text) {
  for (const std::string& item : ParseList(text)) {
    const size_t colon = item.find(':');
    if (colon + 1 == item.size()) UsageError("--custom-ops takes OP or OP:DOMAIN, not ", Quoted(item));
    AddCustomOp(options, item.substr(0, colon), colon == std::string::npos ? "" : item.substr(colon + 1));
  }
}

void SetExtraOpsets(PipelineOptions& options, const std::string& text) {
  for (const std::string& item : ParseList(text)) {
    const size_t colon = item.find(':');
    if (colon == std::string::npos) UsageError("--extra-opset takes DOMAIN:VERSION, not ", Quoted(item));
    AddExtraOpset(options, item.substr(0, colon), ParseInteger("--extra-opset", item.substr(colon + 1)));
  }
}

void SetTargets(PipelineOptions& options, const std::string& text) {
  for (const std::string& name : ParseList(text)) SetTarget(options, name);
}

std::vector<Flag> SelectionFlags(ImportOptions& options) {
  return InGroup(
      "Model",
      {{"--tag", "TAGS", "The SavedModel's tags (default: serve)",
        [&](const std::string& text) { options.tags = text; }},
       {"--signature-def", "NAME", "The signature (default: serving_default, or the only one)",
        [&](const std::string& text) { options.signature = text; }},
       {"--concrete-function", "INDEX", "A concrete function of the SavedModel's __call__, instead of a signature",
        [&](const std::string& text) { options.concrete_function = ParseInteger("--concrete-function", text); }},
       {"--inputs", "LIST", "Input tensors, with optional shapes: 'x:0[-1,28,28,3],y:0'",
        [&](const std::string& text) {
          for (InputSpec& spec : ParseInputs(text)) AddInput(options, std::move(spec));
        }},
       {"--outputs", "LIST", "Output tensors", Names(options.outputs)},
       {"--use-default", "LIST", "PlaceholderWithDefault nodes that take their default", Names(options.use_default)},
       {"--ignore-default", "LIST", "PlaceholderWithDefault nodes that become inputs", Names(options.ignore_default)},
       {"--use-graph-names", "", "Name inputs and outputs after tensors, not signature keys",
        Switch(options.use_graph_names)},
       {"--state-as-io", "", "Make all state an input and an output, even if no output depends on it",
        Switch(options.state_as_io)},
       {"--reset-state", "", "Start every run from the saved state, instead of taking it as an input",
        Switch(options.reset_state)},
       {"--parsed-inputs", "", "Take features and decoded images as inputs, instead of the bytes that hold them",
        Switch(options.parsed_inputs)},
       {"--dequantize", "", "Make a float model of a quantized TFLite one", Switch(options.dequantize)}});
}

std::vector<Flag> ResultFlags(PipelineOptions& options) {
  BoundaryOptions& boundary = options.boundary;
  return InGroup(
      "Conversion",
      {{"--opset", "N", "The ONNX opset, 9 to 26 (default: 18, or the lowest above that the model needs)",
        [&](const std::string& text) { options.opset = ParseInteger("--opset", text); }},
       {"--target", "NAME", "The runtime to write for: onnxruntime (default), or another that 'targets' lists",
        [&](const std::string& text) { SetTargets(options, text); }},
       {"--fp16", "", "Store and compute in float16, with float32 inputs and outputs", Switch(options.half_precision)},
       {"--quantize", "TYPE", "Store the weights of matrix products and embeddings as int8 or int4",
        [&](const std::string& text) { options.quantization = QuantizationNamed(text); }},
       {"--complex-as-pairs", "", "Take and give complex numbers as floats with a last axis of 2",
        Switch(options.lowering.complex_as_pairs)},
       {"--rename-inputs", "LIST", "New names for all the inputs", Names(boundary.rename_inputs)},
       {"--rename-outputs", "LIST", "New names for all the outputs", Names(boundary.rename_outputs)},
       {"--graph-name", "NAME", "The name of the ONNX graph (default: model)",
        [&](const std::string& text) { SetGraphName(options, text); }},
       {"--inputs-as-nchw", "LIST", "Inputs to take with channels first", Names(boundary.inputs_as_nchw)},
       {"--outputs-as-nchw", "LIST", "Outputs to give with channels first", Names(boundary.outputs_as_nchw)},
       {"--dim-names", "LIST", "Names for dynamic dimensions: 'x[batch,_,width],y[batch]'",
        [&](const std::string& text) {
          for (InputDimNames& names : ParseDimNames(text)) AddDimNames(options, std::move(names));
        }},
       {"--custom-ops", "LIST", "Ops to keep as they are, each as OP or OP:DOMAIN",
        [&](const std::string& text) { SetCustomOps(options, text); }},
       {"--extra-opset", "LIST", "Versions of custom domains, each as DOMAIN:VERSION",
        [&](const std::string& text) { SetExtraOpsets(options, text); }},
       {"--continue-on-error", "", "Write the model with failed nodes as custom ops; the exit code is still 1",
        Switch(options.lowering.keep_failed_nodes)},
       {"--large-model", "", "Store the weights outside the model, as is done anyway past 2 GB",
        Switch(options.output.external_data)},
       {"--no-optimize", "", "Run only the passes that a valid model needs", Switch(options.optimize, false)},
       {"--disable-pass", "LIST", "Passes to skip", Names(options.disabled_passes)},
       {"--jobs", "N", "Threads (default: one per core); the output does not depend on it",
        [&](const std::string& text) { options.input.jobs = options.output.jobs = ParseInteger("--jobs", text); }}});
}

}  // namespace

std::vector<Flag> PathFlags(ImportOptions& options) {
  return InGroup(
      "Model",
      {{"model", "PATH", "A model of any format", Model(options, ModelFormat::kDetect)},
       {"--saved-model", "DIR", "A SavedModel", Model(options, ModelFormat::kSavedModel)},
       {"--graphdef,--input", "FILE", "A frozen GraphDef, binary or text", Model(options, ModelFormat::kGraphDef)},
       {"--checkpoint", "PATH", "A TF1 checkpoint's .meta file or folder", Model(options, ModelFormat::kCheckpoint)},
       {"--tflite", "FILE", "A TFLite model", Model(options, ModelFormat::kTfLite)},
       {"--tfjs", "FILE", "A TF.js model.json", Model(options, ModelFormat::kTfJs)},
       {"--keras", "FILE", "A .keras or .h5 file", Model(options, ModelFormat::kKeras)}});
}

std::vector<Flag> ConversionFlags(PipelineOptions& options) {
  std::vector<Flag> flags = SelectionFlags(options.input);
  for (Flag& flag : ResultFlags(options)) flags.push_back(std::move(flag));
  return flags;
}

Flag FrozenGraphFlag(PipelineOptions& options) {
  return {"--output-frozen-graph", "FILE", "Also write the inlined and frozen TensorFlow graph, as a GraphDef",
          [&](const std::string& path) { options.frozen_graph_path = ParsePath("--output-frozen-graph", path); }};
}

Flag ValueMapFlag(PipelineOptions& options) {
  return {"--value-map", "FILE", "Also write which TensorFlow tensor each ONNX value holds, as JSON",
          [&](const std::string& path) { options.value_map_path = ParsePath("--value-map", path); }};
}

std::vector<Flag> Recording(std::vector<Flag> flags, std::vector<std::string>& arguments) {
  for (Flag& flag : flags) {
    flag.set = [original = flag, &arguments](const std::string& value) {
      original.set(value);
      const std::string name = Spellings(original)[0];
      arguments.push_back(original.value_name.empty() ? name : absl::StrCat(name, "=", value));
    };
  }
  return flags;
}

}  // namespace tf2onnx::cli
