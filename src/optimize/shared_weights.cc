// Folding stores a weight once for each form in which it is read. A tied embedding would be stored twice: as the table
// of a Gather, and transposed for the head. This pass undoes such folds, and leaves the forms to the runtime.

#include <algorithm>
#include <map>

#include "ir/onnx_ops.h"
#include "ir/provenance.h"
#include "optimize/match.h"
#include "optimize/rules.h"

namespace tf2onnx {
namespace {

constexpr int64_t kMostCopiedElements = 4096;
// Bounds the search through folds of folds.
constexpr size_t kMostAncestors = 32;

struct NewestFirst {
  bool operator()(const Value* a, const Value* b) const { return a->id() > b->id(); }
};

bool IsLarge(const Value* x) {
  return x != nullptr && x->constant() != nullptr && !x->constant()->is_splat() &&
         x->constant()->size() > kMostCopiedElements;
}

// Runtimes want the weights of the other layers, and quantized ones, as they are.
bool CanBeComputed(const Value& weight) {
  return std::ranges::all_of(weight.uses(), [](const Use& use) {
    const Node& user = *use.user;
    return user.Is("MatMul") || IsBroadcasting(user.op()) || HasTrait(user, OpTrait::kRearranges);
  });
}

// `weight`, and the large constants that it was folded from.
Values Lineage(Value* weight) {
  Values lineage = {weight};
  for (size_t next = 0; next < lineage.size(); ++next) {
    if (lineage[next]->fold() == nullptr) continue;
    for (Value* input : lineage[next]->fold()->inputs) {
      const bool is_new = IsLarge(input) && std::ranges::find(lineage, input) == lineage.end();
      if (is_new && lineage.size() < kMostAncestors) lineage.push_back(input);
    }
  }
  return lineage;
}

bool RunsFolds(const Target& target, Value* form) {
  return std::ranges::all_of(
      Lineage(form), [&](const Value* x) { return x->fold() == nullptr || target.Runs(x->fold()->op, x->dtype()); });
}

// Computes `form` from `source` by nodes.
Value* Unfolded(Builder& b, Value* form, Value* source) {
  const Values lineage = IsLarge(form) ? Lineage(form) : Values{};
  if (form == source || std::ranges::find(lineage, source) == lineage.end()) return form;
  const Fold& fold = *form->fold();
  Values inputs = fold.inputs;
  for (Value*& input : inputs) input = Unfolded(b, input, source);
  const Values results = b.MultiOp(fold.op, inputs, fold.attrs, fold.results.size());
  return results[std::ranges::find(fold.results, form) - fold.results.begin()];
}

// Whether `forms` take clearly more room than `source` does. Its slices do not.
bool RepeatsWeight(const Values& forms, const Value& source) {
  const size_t once = source.constant()->byte_size();
  size_t stored = 0;
  for (const Value* form : forms) stored += std::min(form->constant()->byte_size(), once);
  return stored > once + once / 4;
}

}  // namespace

void ShareWeights(Graph& graph, PassContext& context) {
  // A constant is newer than those that it was folded from, so this order shares the nearest ancestor first.
  std::map<Value*, Values, NewestFirst> forms_by_source;
  const auto add_form = [&](Value* form) {
    if (const auto own = forms_by_source.find(form); own != forms_by_source.end()) {
      if (std::ranges::find(own->second, form) != own->second.end()) return;
    }
    for (Value* source : Lineage(form)) forms_by_source[source].push_back(form);
  };
  for (const Node* node : graph.NodesWithRegions()) {
    for (Value* input : node->inputs()) {
      if (IsLarge(input)) add_form(input);
    }
  }
  for (auto& [source, known_forms] : forms_by_source) {
    Values forms = known_forms;
    std::erase_if(forms, [&](Value* x) {
      return x->uses().empty() || (x != source && !(CanBeComputed(*x) && RunsFolds(context.target, x)));
    });
    if (!RepeatsWeight(forms, *source)) continue;
    source->MarkAsSharedWeight();
    const ValuePreservingEdits edits(graph);
    Builder b(*graph.first(), context.target);
    for (Value* form : forms) {
      if (form == source) continue;
      const std::vector<Use> uses = form->uses();
      b.set_source(uses[0].user->source());
      Value* computed = Unfolded(b, form, source);
      for (const Use& use : uses) use.user->SetInput(use.index, computed);
    }
    add_form(source);
  }
}

}  // namespace tf2onnx
