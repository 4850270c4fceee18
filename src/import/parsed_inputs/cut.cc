#include "import/parsed_inputs/cut.h"

#include <absl/strings/strip.h>

#include <algorithm>
#include <map>
#include <set>

#include "import/parsed_inputs/batches.h"
#include "import/parsed_inputs/image_formats.h"
#include "ir/provenance.h"
#include "support/text.h"
#include "tf/prune.h"
#include "tf/trace.h"

namespace tf2onnx::parsed_inputs {
namespace {

// Real chains have two or three parsers, and each costs a pass over the graph.
constexpr int kLongestChain = 16;

std::string Described(const Node& node) {
  return absl::StrCat("node ", Quoted(node.source()->name), " (", Printable(node.source()->op), ")");
}

std::string Stem(std::string_view name) { return std::string(absl::StripSuffix(name, ":0")); }

// One feature, and the inputs that now hold it.
struct Replacement {
  const Node* parser = nullptr;
  BytesView view;
  Feature feature;
  Values parts{};
};

// Whether two parsers of one input give the same tensors.
bool AreSame(const Replacement& a, const Replacement& b) {
  const Feature& x = a.feature;
  const Feature& y = b.feature;
  const auto same_part = [](const Feature::Part& p, const Feature::Part& q) {
    return p.suffix == q.suffix && p.result->dtype() == q.result->dtype() && HaveSameSizes(p.shape, q.shape);
  };
  const auto settings = [](const Node& parser) { return Values(parser.inputs().begin() + 1, parser.inputs().end()); };
  if (!std::ranges::equal(x.parts, y.parts, same_part) || !HaveSameBatch(a.view, b.view)) return false;
  if (x.key.empty()) {
    return a.parser->op() == b.parser->op() && a.parser->attrs() == b.parser->attrs() &&
           settings(*a.parser) == settings(*b.parser);
  }
  const bool is_filled = x.filling != ParsedInput::Filling::kNone;
  return x.is_feature_list == y.is_feature_list && x.is_required == y.is_required && x.filling == y.filling &&
         (!is_filled || (x.filler && y.filler && x.filler->IsSameAs(*y.filler)));
}

class Cutter {
 public:
  explicit Cutter(Graph& graph) : graph_(graph), originals_(graph.inputs()) {}

  std::vector<ParsedInput> Run() {
    const ValuePreservingEdits edits(graph_);
    MergeChoicesOfImageFormat(graph_);
    tf::Prune(graph_);
    for (int link = 0; link < kLongestChain && CutFirstParsers();) ++link;
    RefuseOtherParsers();
    return ArrangeInputs();
  }

 private:
  struct NewInput {
    ParsedInput description;
    std::string long_name;  // With that of the bytes, in case another input has the same key.
  };

  // Cuts after the parsers that read an input. False if there are none.
  bool CutFirstParsers() {
    std::map<size_t, std::vector<Replacement>> by_input;
    std::vector<Node*> parsers = graph_.NodesWithRegions();
    std::erase_if(parsers, [](const Node* node) { return !IsParser(*node); });
    // Replacing a parser changes what the next one reads, so all views are taken first.
    const std::vector<std::optional<BytesView>> views = ViewsOfBytes(parsers);
    for (size_t i = 0; i < parsers.size(); ++i) {
      const std::optional<BytesView>& view = views[i];
      if (!view) continue;
      try {
        Replace(*parsers[i], *view, by_input[view->input->id()]);
      } catch (const Error& error) {
        Refuse("--parsed-inputs cannot cut the model after ", Described(*parsers[i]), ": ", error.what());
      }
    }
    std::vector<std::pair<Value*, Value*>> stand_ins;
    for (const auto& [id, replacements] : by_input) {
      if (!replacements.empty()) stand_ins.emplace_back(replacements[0].view.input, StandIn(replacements));
    }
    Retire(stand_ins);
    return !stand_ins.empty();
  }

  void Replace(Node& parser, const BytesView& view, std::vector<Replacement>& earlier) {
    const size_t from_other_parsers = earlier.size();
    for (Feature& feature : UsedFeatures(parser, view.batch)) {
      Replacement next = {&parser, view, std::move(feature)};
      for (size_t i = 0; i < from_other_parsers && next.parts.empty(); ++i) {
        if (earlier[i].feature.key == next.feature.key && AreSame(earlier[i], next)) next.parts = earlier[i].parts;
      }
      const bool is_new = next.parts.empty();
      if (is_new) next.parts = AddInputs(next);
      const Values results = PartsOfRow(parser, view, next.feature, next.parts);
      for (size_t i = 0; i < results.size(); ++i) next.feature.parts[i].result->ReplaceAllUsesWith(results[i]);
      if (is_new) earlier.push_back(std::move(next));
    }
  }

  Values AddInputs(const Replacement& replacement) {
    const Value& bytes = *replacement.view.input;
    const Feature& feature = replacement.feature;
    const auto parsed = new_inputs_.find(&bytes);
    const bool is_original = parsed == new_inputs_.end();
    const auto name_after = [&](const std::string& base, const Feature::Part& part) {
      if (!feature.key.empty()) return absl::StrCat(Stem(base), "/", feature.key, part.suffix);
      return part.suffix.empty() ? base : Stem(base) + part.suffix;
    };
    Values inputs;
    for (const Feature::Part& part : feature.parts) {
      const std::string name = feature.key.empty() ? name_after(bytes.name(), part) : feature.key + part.suffix;
      Value* input = graph_.AddInput({part.result->dtype(), part.shape}, name);
      ParsedInput description = {.op = replacement.parser->op(),
                                 .bytes = is_original ? bytes.name() : parsed->second.description.bytes};
      if (inputs.empty()) {
        description.settings = feature.settings;
        description.is_required = feature.is_required;
        description.filling = feature.filling;
        description.filler = feature.filler;
      }
      new_inputs_[input] = {std::move(description),
                            name_after(is_original ? bytes.name() : parsed->second.long_name, part)};
      successors_[&bytes].push_back(input);
      inputs.push_back(input);
    }
    return inputs;
  }

  // A dense feature tells the batch size best, since shape inference can follow it.
  static Value* StandIn(const std::vector<Replacement>& replacements) {
    const auto cost = [](const Replacement& each) { return std::pair(!each.view.is_whole, each.feature.layout); };
    const Replacement& best = *std::ranges::min_element(replacements, {}, cost);
    return BytesOfSameShape(best.view, best.feature, best.parts);
  }

  // Takes each input of bytes, with its stand-in or null.
  void Retire(const std::vector<std::pair<Value*, Value*>>& stand_ins) {
    // Whether a stand-in is needed shows only after pruning, which it survives as an output.
    const Values outputs = graph_.outputs();
    Values kept = outputs;
    for (const auto& [bytes, stand_in] : stand_ins) {
      if (stand_in != nullptr) kept.push_back(stand_in);
    }
    graph_.SetOutputs(kept);
    tf::Prune(graph_);
    kept = graph_.outputs();
    kept.resize(outputs.size());
    graph_.SetOutputs(kept);

    for (const auto& [bytes, stand_in] : stand_ins) {
      const std::string problem = absl::StrCat("--parsed-inputs cannot replace ", Quoted(bytes->name()), ", because ");
      if (const Node* reader = ReaderOfContents(*bytes)) {
        if (reader == graph_.terminator()) Refuse(problem, "its bytes are also an output; leave that out of --outputs");
        const Node& blamed = reader->source() ? *reader : *reader->graph()->owner();
        Refuse(problem, Described(blamed), " also reads its bytes");
      }
      if (bytes->uses().empty()) continue;
      if (stand_in == nullptr) {
        Refuse(problem, "the model reads its shape, which no parsed input tells; give that with --inputs");
      }
      bytes->ReplaceAllUsesWith(stand_in);
    }
    tf::Prune(graph_);
  }

  // Lowering reports these, if it needs them.
  void RefuseOtherParsers() {
    for (Node* node : graph_.NodesWithRegions()) {
      if (!IsParser(*node)) continue;
      const Value& origin = *OriginOfBytes(*node);
      const Node* producer = origin.producer();
      std::string reason = "--parsed-inputs replaces it only where its bytes are an input of the model";
      if (producer != nullptr && producer->source()) {
        absl::StrAppend(&reason, ", and these come from ", Described(*producer), "; add that to --inputs");
      } else if (origin.constant() != nullptr) {
        absl::StrAppend(&reason, ", and these are a constant; add ", Quoted(origin.name()), " to --inputs");
      }
      Node* refused =
          node->graph()->InsertBefore(node, tf::kRefusedOp, {}, {{"reason", reason}}, node->outputs().size());
      refused->set_source(node->source());
      for (Value* output : node->outputs()) {
        refused->output(output->index())->set_type(output->type());
        output->ReplaceAllUsesWith(refused->output(output->index()));
      }
    }
    tf::Prune(graph_);
  }

  // What is left of `input`: itself, or those of its successors that are read.
  void AppendRemains(Value* input, Values& remains) const {
    const auto found = successors_.find(input);
    if (found == successors_.end()) {
      if (!new_inputs_.contains(input) || !input->uses().empty()) remains.push_back(input);
      return;
    }
    for (Value* successor : found->second) AppendRemains(successor, remains);
  }

  // New inputs give way to the model's own names, and to those of its outputs.
  std::vector<std::string> DistinctNames(const Values& inputs) const {
    std::set<std::string> taken(graph_.output_names().begin(), graph_.output_names().end());
    std::map<std::string, int> counts;
    for (const Value* input : inputs) {
      ++counts[input->name()];
      if (!new_inputs_.contains(input)) taken.insert(input->name());
    }
    std::vector<std::string> names;
    for (const Value* input : inputs) {
      std::string& name = names.emplace_back(input->name());
      const auto found = new_inputs_.find(input);
      if (found == new_inputs_.end()) continue;
      if (counts[name] > 1 || taken.contains(name) || !IsValidUtf8(name)) name = Printable(found->second.long_name);
      const std::string stem = name;
      for (int suffix = 1; !taken.insert(name).second; ++suffix) name = absl::StrCat(stem, "_", suffix);
    }
    return names;
  }

  std::vector<ParsedInput> ArrangeInputs() {
    Values remains;
    for (Value* input : originals_) AppendRemains(input, remains);
    const std::vector<std::string> names = DistinctNames(remains);
    const size_t old_count = graph_.inputs().size();
    std::vector<ParsedInput> parsed;
    for (size_t i = 0; i < remains.size(); ++i) {
      remains[i]->ReplaceAllUsesWith(graph_.AddInput(remains[i]->type(), names[i]));
      if (const auto found = new_inputs_.find(remains[i]); found != new_inputs_.end()) {
        parsed.emplace_back(found->second.description).position = i;
      }
    }
    for (size_t i = old_count; i-- > 0;) graph_.RemoveInput(i);
    return parsed;
  }

  Graph& graph_;
  Values originals_;
  std::map<const Value*, NewInput> new_inputs_;
  std::map<const Value*, Values> successors_;
};

}  // namespace

std::vector<ParsedInput> CutAfterParsers(Graph& graph) { return Cutter(graph).Run(); }

}  // namespace tf2onnx::parsed_inputs
