#include "cli/verify/verify.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include "cli/output.h"
#include "cli/verify/inputs/generate.h"
#include "cli/verify/judge.h"
#include "cli/verify/npz.h"
#include "cli/verify/sample.h"
#include "ir/onnx_ops.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

// A random output with few possible values may repeat itself by chance.
constexpr int kRandomnessTrials = 8;

// The runtime also takes files in a format of its own, of which only the inputs are known.
OnnxModel OutlineOf(const std::string& path, const Session& session) {
  try {
    OnnxModel model = ReadOnnxModel(path);
    const auto name = [&](int64_t input) { return model.values[input].name; };
    if (std::ranges::equal(model.graph.inputs, session.inputs(), {}, name, &Port::name)) return model;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
  OnnxModel model;
  for (const Port& port : session.inputs()) {
    model.graph.inputs.push_back(std::ssize(model.values));
    model.values.push_back({port.name, port.dtype, port.dims, port.dim_names});
  }
  return model;
}

// Marks the values that are computed from random numbers. Running cannot show that of a draw with one likely result.
// A branch may be for training only, so what is drawn there is left to running.
void MarkDrawn(const OnnxGraph& graph, std::vector<bool>& is_drawn) {
  const auto any_is_drawn = [&](const Ints& values) {
    return std::ranges::any_of(values, [&](int64_t value) { return value != kOmitted && is_drawn[value]; });
  };
  for (const OnnxNode& node : graph.nodes) {
    if (node.op == "Shape" || node.op == "Size") continue;
    bool draws = IsRandom(node.op) || any_is_drawn(node.inputs);
    if (node.op != "If" && !node.regions.empty()) {
      MarkDrawn(node.regions[0], is_drawn);
      draws |= any_is_drawn(node.regions[0].outputs);
    }
    for (const int64_t output : node.outputs) {
      if (output != kOmitted) is_drawn[output] = draws;
    }
  }
}

bool IsAllNaN(const std::vector<Tensor>& results) {
  return std::ranges::none_of(results, HasNumbers) && std::ranges::any_of(results, &Tensor::size);
}

class Verifier {
 public:
  Verifier(const VerifyOptions& options, std::ostream& log, Verification& result)
      : options_(options),
        log_(log),
        result_(result),
        session_(options.model_path, true),
        model_(OutlineOf(options.model_path, session_)),
        is_drawn_(model_.values.size()) {
    MarkDrawn(model_.graph, is_drawn_);
    for (const OnnxNode* node : model_.Nodes()) {
      has_random_ops_ |= IsRandom(node->op) || node->op == "Dropout";
      quantizes_activations_ |= node->op == "QuantizeLinear";
    }
  }

  // Returns what is wrong with the outputs.
  std::optional<std::string> Run() {
    if (options_.data_path.empty()) {
      RunGenerated();
    } else {
      RunSample();
    }
    for (const auto& [name, finding] : findings_) {
      if (finding.verdict == Verdict::kMismatch)
        return absl::StrCat("do not match: ", Quoted(name), " ", finding.detail);
    }
    if (!has_numbers_) return "hold no number, only NaN or infinities";
    WarnOfUncheckedOutputs();
    return std::nullopt;
  }

 private:
  void RunSample() {
    const Sample sample = ReadSample(options_.data_path, session_);
    if (sample.expected.empty() && !has_float_model()) {
      result_.warnings.emplace_back("the sample holds no expected output, so the model was only compared with itself");
    }
    CheckRun(sample);
  }

  void RunGenerated() {
    const GeneratedInputs inputs =
        GenerateInputs(model_, options_.sizes, [&](const Feeds& feeds) { return Try(feeds); });
    for (size_t run = 0; run < inputs.runs.size() && !options_.saved_inputs_prefix.empty(); ++run) {
      std::map<std::string, Tensor> arrays;
      for (size_t i = 0; i < session_.inputs().size(); ++i) arrays[session_.inputs()[i].name] = inputs.runs[run][i];
      WriteNpz(options_.SavedInputsPath(run), arrays);
    }
    for (const Feeds& feeds : inputs.runs) CheckRun({feeds, {}});
    result_.warnings = inputs.warnings;
  }

  // Inputs that the reference takes are valid, so that failing on them is the model's fault.
  Trial Try(const Feeds& feeds) {
    try {
      if (!IsAllNaN(session_.Run(feeds))) return {};
    } catch (const RuntimeFailure&) {  // NOLINT(bugprone-empty-catch)
    }
    const Session& reference = Reference();
    try {
      return {.gives_numbers = !IsAllNaN(reference.Run(feeds))};
    } catch (const RuntimeFailure& failure) {
      return {failure.what()};
    }
  }

  void CheckRun(const Sample& sample) {
    log_ << "inputs";
    for (size_t i = 0; i < sample.feeds.size(); ++i) {
      log_ << "  " << Printable(session_.inputs()[i].name) << " " << TypeText(sample.feeds[i]);
    }
    log_ << "\n" << std::flush;
    const std::vector<Tensor> results = session_.Run(sample.feeds);
    // A sample may well say that NaN is right.
    has_numbers_ |= !IsAllNaN(results) || !sample.expected.empty();
    const std::vector<bool> varies = VaryingOutputs(sample.feeds, results);
    references_.clear();
    for (size_t i = 0; i < results.size(); ++i) {
      const Port& port = session_.outputs()[i];
      if (!port.Fits(results[i])) {
        Record(port, results[i], "", {Verdict::kMismatch, absl::StrCat("the model declares ", port.TypeText())});
      } else if ((varies[i] || IsDrawn(i)) && !sample.expected.contains(port.name)) {
        Record(port, results[i], "", {Verdict::kVaries, "random, so not compared"});
      } else {
        CheckOutput(i, results[i], sample, varies[i]);
        if (varies[i]) Record(port, results[i], "", {Verdict::kVaries, "random"});
      }
    }
  }

  // Found by running again, since two sessions with a seed in common give the same first values.
  std::vector<bool> VaryingOutputs(const Feeds& feeds, const std::vector<Tensor>& results) const {
    std::vector<bool> varies(results.size());
    for (int trial = 0; has_random_ops_ && trial < kRandomnessTrials && std::ranges::count(varies, false) > 0;
         ++trial) {
      const std::vector<Tensor> again = session_.Run(feeds);
      for (size_t i = 0; i < results.size(); ++i) {
        if (!Compare(again[i], results[i], options_.tolerance).matches) varies[i] = true;
      }
    }
    return varies;
  }

  void CheckOutput(size_t index, const Tensor& actual, const Sample& sample, bool is_random) {
    const Port& port = session_.outputs()[index];
    const Tolerance& tolerance = options_.tolerance;
    const auto reference = [&]() -> const Tensor& {
      if (references_.empty()) references_ = Reference().Run(sample.feeds);
      return references_.at(index);
    };
    if (const auto expected = sample.expected.find(port.name); expected != sample.expected.end()) {
      if (options_.is_sample_for_float_model) {
        Record(port, actual, "the float model against the sample: ", Judge(reference(), expected->second, tolerance));
      } else {
        Finding finding = has_float_model()
                              ? JudgeHalf(port, actual, expected->second, tolerance, options_.most_relative_error)
                              : Judge(actual, expected->second, tolerance);
        if (is_random && finding.verdict == Verdict::kMismatch) {
          finding.detail += ". This output is random; if it is meant to be, leave it out of the sample";
        }
        Record(port, actual, "against the sample: ", finding);
      }
      if (!has_float_model()) return;
    }
    if (has_float_model()) {
      Record(port, actual,
             "against the float model: ", JudgeRoughly(port, actual, reference(), options_.most_relative_error));
    } else {
      Record(port, actual,
             "against an unoptimized run: ", JudgeOptimized(actual, reference(), tolerance, quantizes_activations_));
    }
  }

  void Record(const Port& port, const Tensor& actual, std::string_view basis, Finding finding) {
    finding.detail.insert(0, basis);
    const std::string_view name = NameOf(finding.verdict);
    log_ << VerdictLine(finding.verdict == Verdict::kOk ? std::string(name) : absl::AsciiStrToUpper(name), port.name,
                        actual, finding.detail);
    if (finding.deviation) result_.deviations[port.name].Include(*finding.deviation);
    Finding& gravest = findings_.try_emplace(port.name, finding).first->second;
    // Another run can make up for a blank one, but agreeing with the float model cannot make up for a blank sample.
    const bool hides_blank_sample = finding.verdict == Verdict::kOk && !options_.data_path.empty();
    if (finding.verdict > gravest.verdict && !hides_blank_sample) gravest = finding;
    result_.verdicts[port.name] = gravest.verdict;
  }

  void WarnOfUncheckedOutputs() {
    for (const auto& [name, finding] : findings_) {
      if (finding.verdict == Verdict::kOk) continue;
      std::string problem = "varies from run to run, so its values were not checked";
      if (finding.verdict == Verdict::kBlank) problem = "proves nothing by matching " + finding.detail;
      if (finding.verdict == Verdict::kDiffers) problem = "differs " + finding.detail;
      result_.warnings.push_back(absl::StrCat("output ", Quoted(name), " ", problem));
    }
  }

  bool IsDrawn(size_t output) const {
    return output < model_.graph.outputs.size() && is_drawn_[model_.graph.outputs[output]];
  }

  bool has_float_model() const { return !options_.float_model_path.empty(); }

  // The float model, or else the model itself without the runtime's optimizer.
  const Session& Reference() {
    if (!reference_) {
      reference_.emplace(has_float_model() ? options_.float_model_path : options_.model_path, has_float_model());
    }
    return *reference_;
  }

  const VerifyOptions& options_;
  std::ostream& log_;
  Verification& result_;
  Session session_;
  OnnxModel model_;
  std::vector<bool> is_drawn_;  // For each of its values.
  std::optional<Session> reference_;
  std::vector<Tensor> references_;  // Of the current run, once they are needed.
  std::map<std::string, Finding> findings_;
  bool has_random_ops_ = false;
  bool quantizes_activations_ = false;
  bool has_numbers_ = false;
};

}  // namespace

std::string VerifyOptions::SavedInputsPath(size_t run) const {
  return absl::StrCat(saved_inputs_prefix, run + 1, ".npz");
}

std::string_view NameOf(Verdict verdict) {
  constexpr std::array<std::string_view, 5> kNames = {"blank", "ok", "differs", "varies", "mismatch"};
  return kNames.at(static_cast<size_t>(verdict));
}

std::string Verification::WarningLines() const {
  std::string lines;
  for (const std::string& warning : warnings) absl::StrAppend(&lines, "warning: ", warning, "\n");
  return lines;
}

Verification VerifyModel(const VerifyOptions& options, std::ostream& log) {
  Bytes::MapFile(options.model_path);  // A missing file is no fault of the model.
  const std::string runtime = absl::StrCat("ONNX Runtime ", OnnxRuntimeVersion());
  const std::string model = Quoted(options.model_name.empty() ? options.model_path : options.model_name);
  const std::string advice =
      options.data_path.empty() ? "\nnote: if it needs other inputs, give verify --dim or --data" : "";
  Verification result;
  std::optional<Verifier> verifier;
  try {
    if (const std::optional<std::string> fault = verifier.emplace(options, log, result).Run()) {
      result.failure = absl::StrCat("the outputs of ", model, " ", *fault);
    }
  } catch (const RuntimeFailure& failure) {
    result.failure = absl::StrCat(runtime, verifier ? " cannot run " : " cannot load ", model, ": ", failure.what(),
                                  verifier ? advice : "");
  }
  if (result.failure) return result;
  if (result.warnings.empty()) {
    log << "verified in " << runtime << "\n";
    return result;
  }
  const std::string count = Count(std::ssize(result.warnings), "warning");
  log << "ran in " << runtime << ", but the check is incomplete: " << count << "\n";
  if (options.is_strict) result.failure = StrictFailure(result.warnings.size(), result.warnings[0]);
  result.has_only_warnings = true;
  return result;
}

}  // namespace tf2onnx::cli
