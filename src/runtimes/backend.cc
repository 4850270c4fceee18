#include "runtimes/backend.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/provenance.h"
#include "legalize/passes.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

using enum Workaround::Stage;

void AddRule(const Workaround& workaround, PatternSet& rules) {
  for (const std::string_view op : workaround.ops) rules.Add(op, Rule{std::string(workaround.id), workaround.rule});
}

void ApplyOnce(const Workaround& workaround, Graph& graph, PassContext& context) {
  FinishRewrite(graph);
  if (workaround.pass) workaround.pass(graph, context);
  if (!workaround.rule) return;
  PatternSet rules;
  AddRule(workaround, rules);
  RuleLog log;
  for (Node* node : graph.NodesWithRegions()) {
    if (node->is_erased()) continue;
    const size_t first_value = graph.NextValueId();
    try {
      Builder b(*node, context.target);
      if (const Match match = rules.Apply(*node, b, log)) ReplaceNode(*match.replaced, match.replacements, first_value);
    } catch (const Error& error) {
      context.diagnostics.Fail(FailureOf(node->source(), error, node->inputs()));
    }
  }
  log.Print();
}

// As hashes and random numbers do. A workaround for a shift or a comparison may merely pass through that type.
bool ComputesInUInt64(const Node* node) {
  return (node->Is("Mul") || node->Is("Mod")) && node->output()->dtype() == DType::kUInt64;
}

// People often convert with the defaults, and then deploy elsewhere.
void NoteOtherTargets(const Graph& graph, Diagnostics& diagnostics) {
  const std::vector<Node*> nodes = graph.NodesWithRegions();
  const bool joins_strings = std::ranges::any_of(nodes, [](const Node* node) { return node->Is("StringConcat"); });
  const bool needs_uint64 = std::ranges::any_of(nodes, ComputesInUInt64);
  for (const Runtime& other : AllRuntimes()) {
    // One that cannot load the model computes nothing wrong, and its own target would refuse.
    if (!other.miscomputes || (joins_strings && !other.profile.has_op("StringConcat", kCanonicalOpset))) continue;
    for (const Node* node : nodes) {
      const std::string feature = other.miscomputes(*node);
      if (feature.empty()) continue;
      const std::string where = node->source() ? absl::StrCat(" (node ", Quoted(node->source()->name), ")") : "";
      const std::string advice = needs_uint64 && !Target(kDefaultOpset, other.profile).Runs("Cast", DType::kUInt64)
                                     ? "it also lacks the uint64 that the model needs"
                                     : absl::StrCat("to run the model there, convert it with --target ", other.id);
      diagnostics.Note(
          absl::StrCat(other.profile.name, " would miscompute ", node->op(), " with ", feature, where, "; ", advice));
      break;
    }
  }
}

std::vector<std::string> AllOf(std::string_view Workaround::* field) {
  std::set<std::string> names;
  for (const Runtime& runtime : AllRuntimes()) {
    for (const Workaround& workaround : runtime.workarounds) names.emplace(workaround.*field);
  }
  names.erase("");
  return {names.begin(), names.end()};
}

}  // namespace

Backend::Backend(const Runtime& runtime, int opset, const std::vector<std::string>& disabled)
    : runtime_(runtime), profile_(runtime.profile), target_(opset, profile_) {
  const auto is_disabled = [&](std::string_view name) { return std::ranges::find(disabled, name) != disabled.end(); };
  for (const Workaround& workaround : runtime.workarounds) {
    if (is_disabled(workaround.id) || is_disabled(workaround.guard)) continue;
    if (workaround.adjust) workaround.adjust(profile_);
    if (workaround.stage != kWhileLegalizing) {
      workarounds_.push_back(&workaround);
      continue;
    }
    if (workaround.pass) Bug("workaround ", workaround.id, " has a pass, but no stage for it");
    AddRule(workaround, rules_);
  }
  if (runtime.id != kDefaultRuntime) return;
  for (const Runtime& other : AllRuntimes()) {
    for (const Workaround& workaround : other.workarounds) {
      if (workaround.is_free && !is_disabled(workaround.id)) workarounds_.push_back(&workaround);
    }
  }
}

// Neighbours with the same guard, or with none, share a pass.
void Backend::AddWorkaroundPasses(Workaround::Stage stage, std::vector<Pass>& passes) const {
  std::vector<std::vector<const Workaround*>> groups;
  for (const Workaround* workaround : workarounds_) {
    if (workaround->stage != stage) continue;
    if (groups.empty() || groups.back()[0]->guard != workaround->guard) groups.emplace_back();
    groups.back().push_back(workaround);
  }
  for (const std::vector<const Workaround*>& group : groups) {
    const auto run = [this, group, stage](Graph& graph, PassContext& context) {
      const size_t first_node = graph.NextNodeId();
      for (const Workaround* workaround : group) ApplyOnce(*workaround, graph, context);
      if (stage == kAfterLegalizing && graph.NextNodeId() > first_node) Legalize(graph, context, rules_, first_node);
    };
    const std::string_view guard = group[0]->guard;
    passes.push_back(guard.empty() ? Pass{"workarounds", run, Pass::Role::kRequired}
                                   : Pass{std::string(guard), run, Pass::Role::kGuard});
  }
}

std::vector<Pass> Backend::Passes() const {
  using enum Pass::Role;
  std::vector<Pass> passes;
  AddWorkaroundPasses(kBeforeLegalizing, passes);
  passes.push_back(
      {"legalize", [this](Graph& graph, PassContext& context) { Legalize(graph, context, rules_); }, kRequired});
  AddWorkaroundPasses(kAfterLegalizing, passes);
  passes.push_back({"merge-casts", MergeCasts, kRequired});
  passes.push_back({"expand-splats", ExpandSplats, kRequired});
  const auto respell = [this](Graph& graph, PassContext& context) {
    if (runtime_.id == kDefaultRuntime && context.diagnostics.failures().empty()) {
      NoteOtherTargets(graph, context.diagnostics);
    }
    CheckAndRespell(graph, context);
  };
  passes.push_back({"respell", respell, kRequired});
  return passes;
}

std::vector<std::string> WorkaroundIds() { return AllOf(&Workaround::id); }

std::vector<std::string> GuardNames() { return AllOf(&Workaround::guard); }

}  // namespace tf2onnx
