#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <iostream>
#include <set>

#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "cli/report.h"
#include "driver/messages.h"
#include "import/outline.h"
#include "support/text.h"
#include "tf/trace.h"

namespace tf2onnx::cli {
namespace {

struct Settings {
  PipelineOptions pipeline;
  std::vector<std::string> arguments;  // The user's flags, to repeat in the suggested command.
  bool as_json = false;
};

struct Findings {
  EntryPoint entry_point{};
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
  // What --inputs and --outputs would name.
  std::vector<std::string> input_tensors{};
  std::vector<std::string> output_tensors{};
  std::map<std::string, int64_t> op_counts{};
  uint64_t weight_bytes = 0;
  bool is_imported = false;
  bool has_refused_node = false;  // The importer's stand-in for one has no operands.
  bool is_lowered = false;        // Only then are the shapes of the outputs inferred.
  PipelineResult result{};
  std::string command{};
};

Port PortOf(const std::string& name, const Value& value) {
  Port port{name, value.dtype(), std::nullopt};
  if (!value.has_rank()) return port;
  port.shape.emplace();
  for (const Dim& dim : value.shape()) port.shape->push_back(dim.is_static() ? dim.value() : -1);
  return port;
}

void ReadOutputs(const Graph& graph, Findings& findings) {
  findings.outputs.clear();
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    findings.outputs.push_back(PortOf(graph.output_names()[i], *graph.outputs()[i]));
  }
}

// The ports that carry state are not named like tensors, as the graph has none for them.
std::vector<std::string> TensorNames(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) {
    if (absl::StrContains(port.name, ':')) names.push_back(port.name);
  }
  return names;
}

void ReadSource(const Graph& graph, Findings& findings) {
  findings.is_imported = true;
  for (const Value* input : graph.inputs()) findings.inputs.push_back(PortOf(input->name(), *input));
  ReadOutputs(graph, findings);
  findings.input_tensors = TensorNames(findings.inputs);
  findings.output_tensors = TensorNames(findings.outputs);
  std::set<const Value*> weights;
  std::set<const Source*> module_ops;
  for (const Node* node : graph.NodesWithRegions()) {
    findings.has_refused_node |= node->Is(tf::kRefusedOp);
    // An op of a StableHLO module may have become several nodes.
    const Source* source = node->source().get();
    if (source != nullptr && (source->op.starts_with("stablehlo.") || source->op == "XlaCallModule")) {
      if (module_ops.insert(source).second) ++findings.op_counts[source->op];
    } else {
      ++findings.op_counts[node->op()];
    }
    for (const Value* input : node->inputs()) {
      if (input && input->constant() && weights.insert(input).second)
        findings.weight_bytes += input->constant()->byte_size();
    }
  }
}

std::string SuggestedCommand(const Settings& settings, const Outline& outline, const Findings& findings) {
  std::vector<std::string> words = {"tf2onnx-cpp", "convert", absl::StrCat("--", NameOf(outline.format)),
                                    settings.pipeline.input.path};
  const auto add = [&](const std::string& flag, const std::string& value) {
    const auto sets_flag = [&](const std::string& argument) { return argument.starts_with(flag + "="); };
    if (std::ranges::none_of(settings.arguments, sets_flag)) words.insert(words.end(), {flag, value});
  };
  if (findings.entry_point.tags.value_or("serve") != "serve") add("--tag", *findings.entry_point.tags);
  if (findings.entry_point.signature) add("--signature-def", *findings.entry_point.signature);
  if (outline.format == ModelFormat::kGraphDef || outline.format == ModelFormat::kCheckpoint) {
    if (!findings.input_tensors.empty()) add("--inputs", absl::StrJoin(findings.input_tensors, ","));
    if (!findings.output_tensors.empty()) add("--outputs", absl::StrJoin(findings.output_tensors, ","));
  }
  int opset = std::max(findings.result.opset, FirstOpset(settings.pipeline));
  for (const NodeFailure& failure : findings.result.diagnostics.failures()) opset = std::max(opset, failure.min_opset);
  for (const std::string& argument : settings.arguments) {
    if (!argument.starts_with("--opset=")) words.push_back(argument);
  }
  words.insert(words.end(), {"--opset", absl::StrCat(opset), "-o", "model.onnx"});
  for (std::string& word : words) word = ShellWord(word);
  return absl::StrJoin(words, " ");
}

// A conversion without an output never reads the large weights.
Findings TryConversion(PipelineOptions options) {
  Findings findings;
  options.on_stage = [&](const std::string& stage, const Graph& graph, const Diagnostics& diagnostics) {
    if (stage == "import") ReadSource(graph, findings);
    if (stage == "lower" && diagnostics.failures().empty()) {
      ReadOutputs(graph, findings);
      findings.is_lowered = true;
    }
  };
  findings.result = RunPipeline(options);
  findings.result.graphs.clear();
  return findings;
}

// A Keras file records the shapes that layers take, so converting the last layer alone tells the type of its output.
void InferFromLastLayer(const ImportOptions& model, Port& output) {
  PipelineOptions last_layer = {.input = {.path = model.path, .format = model.format, .outputs = {output.name}}};
  last_layer.input.verify_checksums = false;
  last_layer.optimize = false;
  const std::set<std::string> previous(output.previous_layers.begin(), output.previous_layers.end());
  for (const std::string& layer : previous) last_layer.input.inputs.push_back({layer});
  const Findings found = TryConversion(last_layer);
  if (found.is_lowered && !found.outputs.empty()) output = found.outputs[0];
}

// Fills in from the model's own declarations what a failed conversion did not get to.
void AddDeclared(const ImportOptions& input, Findings& findings) {
  constexpr size_t kMostOutputsInferred = 16;  // Each reads the model once more.
  Interface declared;
  try {
    declared = ReadInterface(input);
  } catch (const Error&) {
    return;  // The conversion's own error says more.
  }
  // The declared shapes of the outputs follow from those of the inputs.
  const bool has_other_shapes =
      std::ranges::any_of(input.inputs, [](const InputSpec& x) { return x.shape.has_value(); });
  for (Port& output : declared.outputs) {
    if (!output.previous_layers.empty() && declared.outputs.size() <= kMostOutputsInferred)
      InferFromLastLayer(input, output);
    if (has_other_shapes) output.shape.reset();
  }
  // The imported graph lacks whatever only a refused node reads.
  findings.weight_bytes = std::max(findings.weight_bytes, declared.weight_bytes);
  const bool may_lack_inputs = input.outputs.empty() || findings.has_refused_node;
  if (!findings.is_imported || (may_lack_inputs && input.inputs.empty() && !input.parsed_inputs)) {
    std::set<std::string> names;
    for (const Port& port : findings.inputs) names.insert(port.name);
    for (const Port& port : declared.inputs) {
      if (!names.contains(port.name)) findings.inputs.push_back(port);
    }
    findings.input_tensors = TensorNames(findings.inputs);
  }
  if (!findings.is_imported) {
    findings.outputs = declared.outputs;
    findings.output_tensors = TensorNames(findings.outputs);
  }
  for (Port& output : findings.outputs) {
    const auto found = std::ranges::find(declared.outputs, output.name, &Port::name);
    if (found == declared.outputs.end()) continue;
    if (output.dtype == DType::kInvalid) output.dtype = found->dtype;
    if (!output.shape) output.shape = found->shape;
  }
}

Findings Examine(PipelineOptions options, const EntryPoint& entry_point) {
  options.input.tags = entry_point.tags;
  options.input.signature = entry_point.signature;
  options.input.verify_checksums = false;
  Findings findings = TryConversion(options);
  findings.entry_point = entry_point;
  if (!findings.is_lowered) AddDeclared(options.input, findings);
  return findings;
}

std::string_view TypeName(const Port& port) { return port.dtype == DType::kInvalid ? "unknown" : NameOf(port.dtype); }

Json PortsReport(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    list.push_back({{"name", port.name}, {"type", TypeName(port)}, {"shape", port.shape ? Json(*port.shape) : Json()}});
  }
  return list;
}

Json FindingsReport(const Findings& findings) {
  const auto optional = [](const std::optional<std::string>& text) { return text ? Json(*text) : Json(); };
  Json report = DiagnosticsReport(findings.result);
  report.update({{"tags", optional(findings.entry_point.tags)},
                 {"signature", optional(findings.entry_point.signature)},
                 {"same_as", optional(findings.entry_point.same_as)},
                 {"inputs", PortsReport(findings.inputs)},
                 {"outputs", PortsReport(findings.outputs)},
                 {"ops", findings.op_counts},
                 {"weight_bytes", findings.weight_bytes},
                 {"command", findings.command}});
  return report;
}

// The most frequent first.
std::string CountsText(const std::map<std::string, int64_t>& counts) {
  std::vector<std::pair<std::string, int64_t>> ops(counts.begin(), counts.end());
  std::ranges::stable_sort(ops, [](const auto& a, const auto& b) { return a.second > b.second; });
  return absl::StrJoin(ops, ", ", absl::PairFormatter(" "));
}

// `signatures` are the names of all that are identical to this one, and `aliases` say what those call their ports.
std::string FindingsText(const Findings& findings, const std::vector<std::string>& signatures,
                         const std::vector<std::string>& aliases) {
  std::string text = "\n";
  const auto add = [&](std::string_view label, const std::string& value) {
    absl::StrAppendFormat(&text, "%-10s %s\n", label, Printable(value));
  };
  const auto add_ports = [&](std::string_view label, const std::vector<Port>& ports) {
    for (const Port& port : ports)
      add(label, absl::StrCat(port.name, ": ", TypeName(port), port.shape ? ToString(*port.shape) : "[*]"));
  };
  if (findings.entry_point.tags) add("Tags", *findings.entry_point.tags);
  if (!signatures.empty()) add("Signature", absl::StrJoin(signatures, ", "));
  add_ports("Input", findings.inputs);
  add_ports("Output", findings.outputs);
  for (const std::string& line : aliases) add("Names", line);
  if (findings.is_imported) add("Ops", CountsText(findings.op_counts));
  add("Weights", HumanBytes(findings.weight_bytes));
  add("Converts", absl::StrCat(findings.result.ExitCode() == 0 ? "yes" : "no", ", at opset ", findings.result.opset));
  add("Command", findings.command);
  const Diagnostics& diagnostics = findings.result.diagnostics;
  return text + FormatNotes(diagnostics) + FormatWarnings(diagnostics);
}

std::vector<EntryPoint> ChosenEntryPoints(const Outline& outline, const ImportOptions& input) {
  std::vector<EntryPoint> chosen = outline.entry_points;
  std::erase_if(chosen, [&](const EntryPoint& entry_point) {
    return (input.tags && input.tags != entry_point.tags) ||
           (input.signature && input.signature != entry_point.signature);
  });
  // The importer explains a choice that matches nothing.
  if (chosen.empty() || input.concrete_function) return {{input.tags, input.signature}};
  // One signature's tensors have other names than another's.
  if (input.signature || input.use_graph_names || !input.inputs.empty() || !input.outputs.empty()) {
    for (EntryPoint& entry_point : chosen) entry_point.same_as.reset();
  }
  return chosen;
}

std::vector<std::string> NamesOfIdentical(const EntryPoint& first, const std::vector<EntryPoint>& all) {
  if (!first.signature) return {};
  std::vector<std::string> names = {*first.signature};
  for (const EntryPoint& other : all) {
    if (other.tags == first.tags && other.same_as == first.signature) names.push_back(*other.signature);
  }
  return names;
}

// TFLite names its ports after tensors, of which each signature has its own.
std::vector<std::string> TfLiteAliases(ImportOptions input, const std::vector<std::string>& signatures) {
  const auto name_of = [](std::string* text, const Port& port) { *text += port.name; };
  std::vector<std::string> lines;
  for (size_t i = 1; i < signatures.size(); ++i) {
    input.signature = signatures[i];
    const Interface ports = ReadInterface(input);
    lines.push_back(absl::StrCat("in ", signatures[i], ": ", absl::StrJoin(ports.inputs, ", ", name_of), " -> ",
                                 absl::StrJoin(ports.outputs, ", ", name_of)));
  }
  return lines;
}

int RunInspect(const Settings& settings) {
  const ImportOptions& input = settings.pipeline.input;
  if (input.path.empty()) UsageError("give a model to inspect");
  const Outline outline = ReadOutline(input.path, input.format);
  std::string text = absl::StrFormat("%-10s %s\n", "Format", NameOf(outline.format));
  const bool is_tflite = outline.format == ModelFormat::kTfLite;
  if (is_tflite)
    absl::StrAppendFormat(&text, "%-10s %s\n", "Operators", Printable(CountsText(outline.tflite_op_counts)));
  Json reports = Json::array();
  int opset = FirstOpset(settings.pipeline);
  const std::vector<EntryPoint> entry_points = ChosenEntryPoints(outline, input);
  int exit_code = 0;
  for (const EntryPoint& entry_point : entry_points) {
    if (entry_point.same_as && !settings.as_json) continue;
    Findings findings = Examine(settings.pipeline, entry_point);
    const std::optional<Error>& error = findings.result.error;
    if (error && error->kind() != ErrorKind::kUnsupported &&
        (outline.entry_points.size() == 1 || input.signature || input.tags)) {
      // A model that lacks only its weights is still worth showing.
      if (error->kind() != ErrorKind::kUnreadable || findings.outputs.empty()) throw Error(*error);
      exit_code = static_cast<int>(error->kind());
      PrintMessages(absl::StrCat("error: ", error->what(), "\n"));
    }
    findings.command = SuggestedCommand(settings, outline, findings);
    const std::vector<std::string> names = NamesOfIdentical(entry_point, entry_points);
    text += FindingsText(findings, names, is_tflite ? TfLiteAliases(input, names) : std::vector<std::string>{});
    if (exit_code == 0) text += FormatErrors(findings.result);
    opset = std::max(opset, findings.result.opset);
    reports.push_back(FindingsReport(findings));
  }
  Json report = {
      {"version", kReportVersion}, {"format", NameOf(outline.format)}, {"opset", opset}, {"signatures", reports}};
  if (is_tflite) report["tflite_ops"] = outline.tflite_op_counts;
  std::cout << (settings.as_json ? JsonText(report) : text);
  return exit_code;
}

}  // namespace

Command InspectCommand() {
  const auto settings = std::make_shared<Settings>();
  std::vector<Flag> flags = {
      {"--json", "", "Print JSON", [settings](const std::string&) { settings->as_json = true; }}};
  for (Flag& flag : PathFlags(settings->pipeline.input)) flags.push_back(std::move(flag));
  for (Flag& flag : Recording(ConversionFlags(settings->pipeline), settings->arguments))
    flags.push_back(std::move(flag));
  return {"inspect", "Show a model's signatures, inputs, outputs and ops, and whether it converts",
          "Examples:\n  tf2onnx-cpp inspect saved_model_dir\n  tf2onnx-cpp inspect frozen.pb --opset 11 --json",
          std::move(flags), [settings] { return RunInspect(*settings); }};
}

}  // namespace tf2onnx::cli
