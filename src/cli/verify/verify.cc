#include "cli/verify/verify.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <random>

#include "cli/command.h"
#include "cli/flag_values.h"
#include "cli/output.h"
#include "cli/verify/compare_command.h"
#include "cli/verify/npz.h"
#include "cli/verify/session.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

using Arrays = std::map<std::string, Tensor>;

// The sizes of dynamic dimensions in each run. Those after the first are often an image's, which layers keep halving.
constexpr std::array<int64_t, 2> kLeadingSizes = {1, 3};
constexpr std::array<int64_t, 2> kOtherSizes = {32, 64};
constexpr double kMostGeneratedElements = 1 << 28;
// A random output with few possible values may repeat itself by chance.
constexpr int kRandomnessTrials = 8;

// Python cannot write "x:0" as a keyword, so "x" will do.
const Tensor* FindArray(const Arrays& arrays, const std::string& name) {
  auto found = arrays.find(name);
  if (found == arrays.end() && name.ends_with(":0")) found = arrays.find(name.substr(0, name.size() - 2));
  return found != arrays.end() ? &found->second : nullptr;
}

bool FitsShape(const Tensor& tensor, const Port& port) {
  return port.dims.empty() || std::ranges::equal(tensor.dims(), port.dims, [](int64_t size, int64_t declared) {
           return declared < 0 || size == declared;
         });
}

std::string DeclaredType(const Port& port) { return absl::StrCat(port.dtype, "[", absl::StrJoin(port.dims, ","), "]"); }

Tensor SampleInput(const Arrays& sample, const Port& port) {
  const Tensor* given = FindArray(sample, port.name);
  if (given == nullptr) UsageError("the sample has no array for input ", Quoted(port.name));
  if (FitsShape(*given, port)) {
    if (given->dtype() == port.dtype) return *given;
    if (IsFloat(given->dtype()) && IsFloat(port.dtype)) {
      return Tensor::FromDoubles(port.dtype, given->dims(), given->ToDoubles());
    }
    if (IsInteger(given->dtype()) && IsInteger(port.dtype)) {
      Tensor converted = Tensor::FromInts(port.dtype, given->dims(), given->ToInts());
      if (converted.ToInts() == given->ToInts()) return converted;
    }
  }
  UsageError("input ", Quoted(port.name), " takes ", DeclaredType(port), ", but the sample has ", TypeText(*given));
}

// Wide integers are usually indices or masks, for which only 0 and 1 are safe.
Tensor RandomTensor(DType dtype, const Ints& dims, size_t count, std::mt19937& random) {
  if (dtype == DType::kString) {
    std::vector<std::string> texts(count);
    for (std::string& text : texts) text = absl::StrCat(random() % 10);
    return Tensor::FromStrings(dims, std::move(texts));
  }
  if (IsFloat(dtype)) {
    std::vector<double> values(count);
    for (double& value : values) value = static_cast<double>(random()) / 0x1p32;
    return Tensor::FromDoubles(dtype, dims, values);
  }
  Ints values(count);
  for (int64_t& value : values)
    value = static_cast<int64_t>(random() % (IsInteger(dtype) && WidthOf(dtype) == 1 ? 256 : 2));
  return Tensor::FromInts(dtype, dims, values);
}

class Verifier {
 public:
  Verifier(const VerifyOptions& options, std::ostream& log)
      : options_(options), log_(log), session_(options.model_path, true) {}

  // Returns whether every output matched.
  bool Run() {
    if (!options_.data_path.empty()) {
      RunSample(ReadNpz(options_.data_path));
      return all_match_;
    }
    CheckSizeNames();
    const std::array runs = {GeneratedInputs(0), GeneratedInputs(1)};
    for (size_t run = 0; run < runs.size() && !options_.saved_inputs_prefix.empty(); ++run) {
      Arrays arrays;
      for (size_t i = 0; i < runs[run].size(); ++i) arrays[session_.inputs()[i].name] = runs[run][i];
      WriteNpz(absl::StrCat(options_.saved_inputs_prefix, run + 1, ".npz"), arrays);
    }
    for (const std::vector<Tensor>& feeds : runs) CheckRun(feeds, {});
    return all_match_;
  }

  const std::map<std::string, Deviation>& deviations() const { return deviations_; }

 private:
  void RunSample(const Arrays& sample) {
    // A misspelt output would otherwise go unchecked.
    std::vector<std::string> names;
    std::vector<const Tensor*> used;
    for (const auto* ports : {&session_.inputs(), &session_.outputs()}) {
      for (const Port& port : *ports) {
        names.push_back(port.name);
        used.push_back(FindArray(sample, port.name));
      }
    }
    for (const auto& [name, array] : sample) {
      if (std::ranges::count(used, &array) > 0) continue;
      UsageError("the sample's array ", Quoted(name), " is no input or output; the model has ", QuotedList(names));
    }
    std::vector<Tensor> feeds;
    for (const Port& port : session_.inputs()) feeds.push_back(SampleInput(sample, port));
    CheckRun(feeds, sample);
  }

  void CheckSizeNames() const {
    std::vector<std::string> names;
    for (const Port& port : session_.inputs()) {
      for (const std::string& name : port.dim_names) {
        if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
      }
    }
    for (const auto& [name, sizes] : options_.sizes) {
      if (std::ranges::count(names, name) > 0) continue;
      UsageError("no input has a dimension ", Quoted(name), names.empty() ? "" : "; they have ", QuotedList(names));
    }
  }

  std::vector<Tensor> GeneratedInputs(size_t run) const {
    std::mt19937 random(run);
    std::map<std::string, int64_t> chosen;
    for (const auto& [name, sizes] : options_.sizes) chosen[name] = sizes[run % sizes.size()];
    std::vector<Tensor> feeds;
    for (const Port& port : session_.inputs()) {
      Ints dims = port.dims;
      double count = 1;
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (dims[axis] < 0) {
          const std::string& name = port.dim_names[axis];
          const int64_t usual = (axis == 0 ? kLeadingSizes : kOtherSizes).at(run);
          dims[axis] = name.empty() ? usual : chosen.try_emplace(name, usual).first->second;
        }
        count *= static_cast<double>(dims[axis]);
      }
      if (!(count <= kMostGeneratedElements)) {
        UsageError("input ", Quoted(port.name), " is too large to generate; give --data or a smaller --dim");
      }
      feeds.push_back(RandomTensor(port.dtype, dims, static_cast<size_t>(count), random));
    }
    return feeds;
  }

  void CheckRun(const std::vector<Tensor>& feeds, const Arrays& sample) {
    log_ << "inputs";
    for (size_t i = 0; i < feeds.size(); ++i) {
      log_ << "  " << Printable(session_.inputs()[i].name) << " " << TypeText(feeds[i]);
    }
    log_ << "\n" << std::flush;
    const std::vector<Tensor> results = session_.Run(feeds);
    std::vector<Tensor> references;
    for (size_t i = 0; i < results.size(); ++i) {
      const Port& port = session_.outputs()[i];
      const auto record = [&](const Comparison& comparison) {
        all_match_ &= comparison.matches;
        log_ << VerdictLine(port.name, results[i], comparison);
      };
      const auto against = [](std::string_view what, const Comparison& comparison) {
        return Comparison{comparison.matches, absl::StrCat(what, ": ", comparison.description)};
      };
      if (!FitsShape(results[i], port)) {
        record({false, absl::StrCat("the model declares ", DeclaredType(port))});
        continue;
      }
      const Tensor* expected = FindArray(sample, port.name);
      if (expected != nullptr && !options_.is_sample_for_float_model) {
        record(against("against the sample", Compare(results[i], *expected, options_.tolerance)));
        if (!has_float_model()) continue;
      }
      if (references.empty()) references = Reference().Run(feeds);
      if (expected != nullptr && options_.is_sample_for_float_model) {
        record(against("the float model against the sample", Compare(references[i], *expected, options_.tolerance)));
      }
      const Comparison comparison =
          has_float_model()
              ? against("against the float model", CompareRoughly(port, results[i], references[i]))
              : against("against an unoptimized run", Compare(results[i], references[i], options_.tolerance));
      const bool is_random = !comparison.matches && IsRandom(i, feeds, references[i]);
      record(is_random ? Comparison{true, "random, so not compared"} : comparison);
    }
  }

  Comparison CompareRoughly(const Port& port, const Tensor& actual, const Tensor& expected) {
    if (!IsFloat(actual.dtype()) || actual.dims() != expected.dims()) {
      // A near tie may change a class, a token or the number of boxes, so the difference is only reported.
      bool may_differ = actual.rank() == expected.rank();
      for (size_t axis = 0; may_differ && axis < std::min(port.dims.size(), actual.dims().size()); ++axis) {
        may_differ = port.dims[axis] < 0 || actual.dims()[axis] == expected.dims()[axis];
      }
      return {may_differ, Compare(actual, expected, {}).description};
    }
    const Deviation deviation = DeviationOf(actual, expected);
    Deviation& worst = deviations_[port.name];
    worst = {std::max(worst.largest_error, deviation.largest_error),
             std::max(worst.relative_error, deviation.relative_error), std::min(worst.cosine, deviation.cosine)};
    // A lone value near zero has a large relative error.
    constexpr int64_t kFewElements = 8;
    const bool is_close = deviation.relative_error <= options_.most_relative_error ||
                          (actual.size() <= kFewElements && deviation.largest_error <= kHalfPrecisionTolerance);
    return {is_close, absl::StrFormat("largest error %.3g, relative error %.3g, cosine %.6f", deviation.largest_error,
                                      deviation.relative_error, deviation.cosine)};
  }

  bool IsRandom(size_t output, const std::vector<Tensor>& feeds, const Tensor& earlier) {
    for (int trial = 0; trial < kRandomnessTrials; ++trial) {
      if (!Compare(Reference().Run(feeds)[output], earlier, options_.tolerance).matches) return true;
    }
    return false;
  }

  bool has_float_model() const { return !options_.float_model_path.empty(); }

  // The float model, or else the model itself without the runtime's optimizer.
  const Session& Reference() {
    if (!reference_)
      reference_.emplace(has_float_model() ? options_.float_model_path : options_.model_path, has_float_model());
    return *reference_;
  }

  const VerifyOptions& options_;
  std::ostream& log_;
  Session session_;
  std::optional<Session> reference_;
  std::map<std::string, Deviation> deviations_;
  bool all_match_ = true;
};

void ParseSizes(const std::string& text, VerifyOptions& options) {
  const size_t equals = text.rfind('=');
  Ints sizes;
  if (equals != std::string::npos) {
    for (const std::string& size : ParseList(text.substr(equals + 1))) sizes.push_back(ParseInteger("--dim", size));
  }
  if (sizes.empty() || sizes.size() > kLeadingSizes.size() || std::ranges::min(sizes) < 0) {
    UsageError("--dim takes NAME=SIZE or NAME=SIZE,SIZE, not ", Quoted(text));
  }
  options.sizes[text.substr(0, equals)] = sizes;
}

int RunVerify(const VerifyOptions& options) {
  if (options.model_path.empty()) UsageError("give an ONNX model to verify");
  if (!options.data_path.empty() && !options.sizes.empty()) UsageError("--dim is for generated inputs, not for --data");
  if (!options.data_path.empty() && !options.saved_inputs_prefix.empty()) {
    UsageError("--save-inputs is for generated inputs, not for --data");
  }
  const std::optional<std::string> failure = VerifyModel(options, std::cout).failure;
  if (failure) PrintMessages(absl::StrCat("error: ", *failure, "\n"));
  return failure ? kMismatchExitCode : 0;
}

}  // namespace

Verification VerifyModel(const VerifyOptions& options, std::ostream& log) {
  Bytes::MapFile(options.model_path);  // A missing file is no fault of the model.
  const std::string runtime = absl::StrCat("ONNX Runtime ", OnnxRuntimeVersion());
  std::optional<Verifier> verifier;
  try {
    verifier.emplace(options, log);
    if (!verifier->Run()) {
      return {absl::StrCat("the outputs of ", Quoted(options.model_path), " do not match"), verifier->deviations()};
    }
  } catch (const RuntimeFailure& failure) {
    const bool may_be_inputs = verifier && options.data_path.empty();
    return {absl::StrCat(runtime, verifier ? " cannot run " : " cannot load ", Quoted(options.model_path), ": ",
                         failure.what(),
                         may_be_inputs ? "\nnote: if it needs other inputs, give verify --dim or --data" : "")};
  }
  log << "verified in " << runtime << "\n";
  return {std::nullopt, verifier->deviations()};
}

Command VerifyCommand() {
  const auto options = std::make_shared<VerifyOptions>();
  const std::shared_ptr<Tolerance> tolerance(options, &options->tolerance);
  return {
      "verify",
      "Run an ONNX model in ONNX Runtime and check its outputs",
      "Examples:\n"
      "  tf2onnx-cpp verify model.onnx --data sample.npz\n"
      "  tf2onnx-cpp verify model.onnx --dim height=224 --dim width=224,256",
      {{"model", "FILE", "The ONNX model", [options](const std::string& path) { options->model_path = path; }},
       {"--data", "FILE", "An .npz file with the inputs and any expected outputs, by name",
        [options](const std::string& path) { options->data_path = ParsePath("--data", path); }},
       {"--dim", "NAME=SIZES", "One or two sizes for a dynamic dimension of the generated inputs",
        [options](const std::string& text) { ParseSizes(text, *options); }},
       {"--save-inputs", "PREFIX", "Write the generated inputs of the two runs to PREFIX1.npz and PREFIX2.npz",
        [options](const std::string& prefix) { options->saved_inputs_prefix = ParsePath("--save-inputs", prefix); }},
       RelativeToleranceFlag(tolerance),
       AbsoluteToleranceFlag(tolerance)},
      [options] { return RunVerify(*options); }};
}

}  // namespace tf2onnx::cli
