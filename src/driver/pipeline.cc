#include "driver/pipeline.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "driver/conversion_files.h"
#include "driver/value_map.h"
#include "freeze/frozen_graph.h"
#include "freeze/keras_ops.h"
#include "ir/provenance.h"
#include "ir/text.h"
#include "legalize/half_precision.h"
#include "lower/text/extensions.h"
#include "optimize/passes.h"
#include "rewrite/explain.h"
#include "rewrite/patterns.h"
#include "runtimes/backend.h"
#include "schema/signature.h"
#include "support/log.h"
#include "support/parallel.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

const Runtime& RuntimeOf(const PipelineOptions& options) {
  return RuntimeNamed(options.runtime.empty() ? kDefaultRuntime : options.runtime);
}

Backend BackendFor(const PipelineOptions& options, int opset) {
  return {RuntimeOf(options), opset, options.disabled_passes};
}

void CheckOptions(const PipelineOptions& options) {
  const Profile& profile = RuntimeOf(options).profile;
  if (const int opset = FirstOpset(options); opset < kLowestOpset || opset > profile.highest_opset) {
    UsageError("opset ", opset, " is not supported; for ", profile.name, ", choose one from ", kLowestOpset, " to ",
               profile.highest_opset);
  }
  if (options.half_precision && options.quantization != Quantization::kNone) {
    UsageError("give --fp16 or --quantize, not both");
  }
  for (const std::string& name : options.disabled_passes) {
    const std::vector<std::string> known = OptionalPassNames();
    if (std::ranges::count(known, name) == 0 && std::ranges::count(WorkaroundIds(), name) == 0) {
      UsageError("there is no pass ", Quoted(name), " to disable; the passes are ", QuotedList(known, known.size()),
                 ", and the workarounds that 'tf2onnx-cpp targets' lists");
    }
  }
}

std::vector<Pass> EnabledPasses(const PipelineOptions& options, const Backend& backend) {
  std::vector<Pass> passes = OptimizationPasses();
  if (options.half_precision) passes.push_back(HalfPrecisionPass());
  if (options.quantization != Quantization::kNone) {
    passes.push_back(QuantizationPass(options.quantization, options.output.jobs));
  }
  for (Pass& pass : backend.Passes()) passes.push_back(std::move(pass));
  std::erase_if(passes, [&](const Pass& pass) {
    return (pass.role == Pass::Role::kOptimization && !options.optimize) ||
           std::ranges::count(options.disabled_passes, pass.name) > 0;
  });
  return passes;
}

std::optional<Error> ErrorOf(const std::function<void()>& step) {
  try {
    step();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error(ErrorKind::kUnsupported, "out of memory: the model is too large for this machine or its limits");
  } catch (const std::exception& error) {
    return Error(ErrorKind::kBug, Printable(error.what()));
  }
}

// The lowest opset that avoids every failure, or 0 if there is none, or no failure.
int NeededOpset(const PipelineResult& result) {
  std::vector<int> opsets;
  if (result.error) opsets.push_back(result.error->min_opset());
  for (const NodeFailure& failure : result.diagnostics.failures()) opsets.push_back(failure.min_opset);
  return opsets.empty() || std::ranges::min(opsets) == 0 ? 0 : std::ranges::max(opsets);
}

// These are built on first use, which is a good part of converting a small model. A spare core can do it sooner.
void PrepareTables(int opset) {
  Registry::Builtin();
  for (const char* op : {"Transpose", "Add", "Mul", "MatMul", "Reshape", "Shape", "Slice", "Concat", "Cast", "Conv",
                         "Gather", "Squeeze", "Unsqueeze", "Gemm"}) {
    SignatureOf(op, kCanonicalOpset);
    SignatureOf(op, opset);
  }
}

class Pipeline {
 public:
  Pipeline(const PipelineOptions& options, ConversionFiles& files, PipelineResult& result)
      : options_(options), files_(files), result_(result) {}

  void Run() {
    [[maybe_unused]] const std::future<void> tables =
        InBackground(options_.input.jobs, std::bind_front(PrepareTables, result_.opset));
    Import();
    const Diagnostics after_import = result_.diagnostics;
    const std::optional<Error> error = ErrorOf([&] { ConvertAtLowestOpset(after_import); });
    if (const std::optional<Error> damage = await_checksums_ ? ErrorOf(await_checksums_) : std::nullopt) {
      // Whatever else went wrong may only be its effect.
      result_.diagnostics = after_import;
      source_.reset();
      throw Error(*damage);
    }
    if (error) throw Error(*error);
  }

  void ShowFailure() const {
    if (source_ && options_.on_stage) options_.on_stage("failed", *source_, result_.diagnostics);
  }

 private:
  void ConvertAtLowestOpset(const Diagnostics& after_import) {
    const int first_opset = result_.opset;
    while (true) {
      const Backend backend = BackendFor(options_, result_.opset);
      std::shared_ptr<Graph> model;
      result_.error = ErrorOf([&] { model = Convert(backend); });
      const int needed = NeededOpset(result_);
      if (!options_.opset && needed > result_.opset && needed <= backend.target().profile().highest_opset) {
        result_.opset = needed;
        result_.diagnostics = after_import;
        continue;
      }
      if (result_.opset > first_opset) {
        result_.diagnostics.Note(
            absl::StrCat("using opset ", result_.opset, ", as the model needs more than the default, ", first_opset));
      }
      if (result_.error) throw Error(*result_.error);
      if (model) Export(*model, backend.target());
      return;
    }
  }

  void Import() {
    ImportOptions input = options_.input;
    input.prefers_unsigned = !BackendFor(options_, result_.opset).target().profile().prefers_signed_weights;
    input.tracks_provenance = !options_.value_map_path.empty();
    ImportedModel imported = ImportModel(input, files_.inputs, result_.diagnostics);
    source_ = std::move(imported.graph);
    format_ = imported.format;
    result_.parsed_inputs = std::move(imported.parsed_inputs);
    await_checksums_ = std::move(imported.await_checksums);
    NameInputDims(*source_, options_.boundary);
    Finished("import", *source_);
  }

  // Null if the model cannot be written.
  std::shared_ptr<Graph> Convert(const Backend& backend) {
    const Target& target = backend.target();
    const Registry& standard = options_.registry ? *options_.registry : Registry::Builtin();
    const bool uses_extensions = options_.output.extra_opsets.contains(kExtensionsDomain);
    const Registry extended = uses_extensions ? WithExtensions(standard) : Registry();
    const Registry& registry = uses_extensions ? extended : standard;
    LowerOptions lowering = options_.lowering;
    lowering.repeats_grappler = format_ != ModelFormat::kTfLite && format_ != ModelFormat::kTfJs;
    Lowerer lowerer(registry, target, result_.diagnostics, std::move(lowering));
    const std::shared_ptr<Graph> model = lowerer.LowerModel(*source_);
    result_.graphs = {source_, model};
    RemoveDeadNodes(*model);
    if (lowerer.is_complete()) transposed_ = AdaptBoundary(*model, options_.boundary, target);
    Finished("lower", *model);

    // These run after a failure too, so that one run reports what the legalizer cannot do either.
    PassContext context{target, result_.diagnostics};
    const size_t lowering_failures = result_.diagnostics.failures().size();
    std::optional<Explanation> explanation;
    if (!options_.explained_rule.empty()) explanation.emplace(options_.explained_rule);
    for (const Pass& pass : EnabledPasses(options_, backend)) {
      pass.run(*model, context);
      Finished(pass.name, *model);
    }
    if (explanation) {
      for (std::string& sentence : explanation->Sentences()) result_.diagnostics.Note(std::move(sentence));
    }
    return lowerer.is_complete() && result_.diagnostics.failures().size() == lowering_failures ? model : nullptr;
  }

  void Export(const Graph& model, const Target& target) {
    if (!options_.frozen_graph_path.empty() && result_.diagnostics.failures().empty()) {
      ExpandKerasOps(*source_);
      files_.frozen_graph = StageFrozenGraph(*source_, options_.frozen_graph_path);
    }
    if (options_.output.path.empty() && options_.output.buffer == nullptr) return;
    Verify(model);
    files_.model = StageModel(model, target, options_.output);
    result_.summary = files_.model.summary;
    if (!options_.value_map_path.empty() && result_.diagnostics.failures().empty()) {
      files_.value_map = StageValueMap({*source_, format_, result_.parsed_inputs, model, transposed_, files_.model},
                                       options_.value_map_path);
    }
    LogVerbose("export");
  }

  void Finished(const std::string& stage, const Graph& graph) const {
    FinishRewrite(graph);
    LogVerbose(stage);
    if (!options_.on_stage) return;
    options_.on_stage(stage, graph, result_.diagnostics);
    Verify(graph);
  }

  const PipelineOptions& options_;
  ConversionFiles& files_;
  PipelineResult& result_;
  std::shared_ptr<Graph> source_;
  ModelFormat format_ = ModelFormat::kDetect;
  TransposedPorts transposed_;
  std::function<void()> await_checksums_;
};

}  // namespace

int FirstOpset(const PipelineOptions& options) {
  const Profile& profile = RuntimeOf(options).profile;
  return options.opset.value_or(
      std::clamp(LowestOpsetFor(options.quantization), profile.default_opset, profile.highest_opset));
}

int PipelineResult::ExitCode() const {
  int code = error ? static_cast<int>(error->kind()) : 0;
  for (const NodeFailure& failure : diagnostics.failures()) code = std::max(code, static_cast<int>(failure.kind));
  return code;
}

PipelineResult StageConversion(const PipelineOptions& options, ConversionFiles& files) {
  const absl::Time start = absl::Now();
  PipelineResult result;
  result.opset = FirstOpset(options);
  Pipeline pipeline(options, files, result);
  result.error = ErrorOf([&] {
    CheckOptions(options);
    pipeline.Run();
  });
  if (std::optional<Error> change = ErrorOf([&] { files.inputs->CheckUnchanged(); })) {
    // Whatever else went wrong may only be its effect.
    result.diagnostics = {};
    result.error = std::move(change);
  } else if (result.ExitCode() != 0 && !files.plan.has_clash()) {
    std::optional<Error> error = ErrorOf([&] { pipeline.ShowFailure(); });
    if (!result.error) result.error = std::move(error);
  }
  if (result.error) {
    files.Discard();
    result.summary.reset();
  }
  result.seconds = absl::ToDoubleSeconds(absl::Now() - start);
  return result;
}

PipelineResult RunPipeline(const PipelineOptions& options) {
  PipelineResult result;
  const std::optional<Error> error = ErrorOf([&] {
    ConversionFiles files(options);
    result = StageConversion(options, files);
    files.Publish();
  });
  if (error) {
    result.error = error;
    result.summary.reset();
  }
  return result;
}

std::vector<std::string> StageNames(const PipelineOptions& options) {
  std::vector<std::string> names = {"import", "lower"};
  for (const Pass& pass : EnabledPasses(options, BackendFor(options, FirstOpset(options)))) names.push_back(pass.name);
  return names;
}

std::vector<std::string> OptionalPassNames() {
  std::vector<std::string> names;
  for (const Pass& pass : OptimizationPasses()) {
    if (std::ranges::count(names, pass.name) == 0) names.push_back(pass.name);
  }
  for (std::string& guard : GuardNames()) names.push_back(std::move(guard));
  return names;
}

}  // namespace tf2onnx
