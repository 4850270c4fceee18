#include "ir/provenance.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <utility>

namespace tf2onnx {
namespace {

// These keep a long chain of reshapes from taking quadratic time and memory.
constexpr size_t kMostTensorsPerValue = 8;
constexpr int kMostStepsBack = 4;

using ValueSet = absl::flat_hash_set<const Value*>;

// Turns what the result of `node` holds into what its first input holds, if that is the same tensor.
bool StepBack(const Node& node, HeldTensor& held) {
  const Value* input = node.input(0);
  if (input == nullptr || input->type().is_sequence || input->graph() != node.graph()) return false;
  if (node.Is("Identity")) return true;
  if (node.Is("Cast")) {
    const DType from = input->dtype();
    return IsFloat(from) && IsFloat(node.output()->dtype()) && Represents(node.output()->dtype(), from);
  }
  if (node.Is("Reshape") || node.Is("Squeeze") || node.Is("Unsqueeze") || node.Is("Flatten")) {
    held.is_reshaped = true;
    return true;
  }
  if (!node.Is("Transpose") || held.is_reshaped || !node.attrs().Has("perm")) return false;
  const Ints undo = InversePermutation(node.attrs().IntList("perm"));
  held.permutation = held.permutation.empty() ? undo : Permuted(held.permutation, undo);
  if (std::ranges::is_sorted(held.permutation)) held.permutation.clear();
  return true;
}

// The values that the nodes that a rewrite has touched lie around.
class Zone {
 public:
  Zone(const Graph& root, std::vector<const Node*> touched) : root_(root), touched_(std::move(touched)) {
    for (const Node* node : touched_) {
      const Node* outermost = Outermost(node);
      if (outermost != nullptr && (last_ == nullptr || last_->IsBefore(*outermost))) last_ = outermost;
    }
  }

  // Marks all that may change with the results of `node`, as far as the last touched node.
  void Spread(const Node& node) {
    Enter(node);
    if (node.next() == nullptr) Mark(node.graph()->inputs());
    Drain();
  }
  void Spread(const Value& value) {
    if (marked_.insert(&value).second) pending_.push_back(&value);
    Drain();
  }
  bool IsMarked(const Value& value) const { return marked_.contains(&value); }

  // The marked values that a touched node depends on.
  ValueSet Inside() const {
    ValueSet inside;
    std::vector<const Node*> readers = touched_;
    absl::flat_hash_set<const Node*> seen;
    while (!readers.empty()) {
      const Node* reader = readers.back();
      readers.pop_back();
      if (reader == nullptr || !seen.insert(reader).second) continue;
      for (const auto& region : reader->regions()) readers.push_back(region->terminator());
      for (const Value* input : reader->inputs()) {
        if (input == nullptr || !IsMarked(*input)) continue;
        inside.insert(input);
        readers.push_back(input->producer() != nullptr ? input->producer() : input->graph()->owner());
      }
    }
    return inside;
  }

 private:
  const Node* Outermost(const Node* node) const {
    while (node != nullptr && node->graph() != &root_) node = node->is_erased() ? nullptr : node->graph()->owner();
    return node;
  }

  void Mark(const Values& values) {
    for (const Value* value : values) {
      if (marked_.insert(value).second) pending_.push_back(value);
    }
  }

  void Enter(const Node& node) {
    Mark(node.outputs());
    for (const auto& region : node.regions()) Mark(region->inputs());
    const Graph& graph = *node.graph();
    if (node.next() != nullptr || graph.owner() == nullptr) return;
    // A rewrite that stays within a body has made up for its edits before the next iteration.
    const auto is_within = [&](const Node* touched) { return graph.Encloses(touched->graph()); };
    if (entered_regions_.insert(&graph).second && !std::ranges::all_of(touched_, is_within)) Enter(*graph.owner());
  }

  void Drain() {
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      for (const Use& use : value->uses()) {
        const Node* outermost = Outermost(use.user);
        if (outermost == nullptr || last_ == nullptr || !last_->IsBefore(*outermost)) Enter(*use.user);
      }
    }
  }

  const Graph& root_;
  std::vector<const Node*> touched_;
  const Node* last_ = nullptr;  // In the root graph. Stopping there keeps a local rewrite cheap.
  ValueSet marked_;
  std::vector<const Value*> pending_;
  absl::flat_hash_set<const Graph*> entered_regions_;
};

}  // namespace

void Provenance::Add(const Value& value, const HeldTensor& held) {
  const Value* holder = &value;
  HeldTensor form = held;
  for (int step = 0; step <= kMostStepsBack && holder->constant() == nullptr; ++step) {
    if (holder->id() >= by_value_.size()) by_value_.resize(root_.NextValueId());
    std::vector<HeldTensor>& tensors = by_value_[holder->id()];
    if (tensors.size() < kMostTensorsPerValue && std::ranges::count(tensors, form.tensor, &HeldTensor::tensor) == 0) {
      tensors.push_back(form);
    }
    const Node* node = holder->producer();
    if (root_.dialect() != Dialect::kOnnx || node == nullptr || !StepBack(*node, form)) return;
    holder = node->input(0);
  }
}

std::span<const HeldTensor> Provenance::TensorsOf(const Value& value) const {
  return value.id() < by_value_.size() ? std::span(by_value_[value.id()]) : std::span<const HeldTensor>();
}

void Provenance::Forget(const Value& value) {
  if (value.id() < by_value_.size()) by_value_[value.id()].clear();
}

void Provenance::OnEdit(const Node& node) {
  if (preserving_scopes_ == 0 && (edited_.empty() || edited_.back() != &node)) edited_.push_back(&node);
}

void Provenance::OnReplace(const Value& old_value, const Value& replacement) {
  const std::span<const HeldTensor> old_tensors = TensorsOf(old_value);
  std::vector<HeldTensor> tensors(old_tensors.begin(), old_tensors.end());
  Forget(old_value);
  for (const HeldTensor& held : tensors) Add(replacement, held);
  replacements_.push_back({&replacement, std::move(tensors), !edited_.empty()});
}

void Provenance::FinishRewrite() {
  // A lone edit has nothing to make up for it, so it changed no value.
  if (!edited_.empty() && edited_.size() + replacements_.size() > 1) ForgetChangedValues();
  for (const Replacement& replacement : replacements_) {
    // The node that makes the value may have had no inputs yet.
    const std::span<const HeldTensor> tensors = TensorsOf(*replacement.value);
    for (const HeldTensor& held : std::vector(tensors.begin(), tensors.end())) Add(*replacement.value, held);
  }
  edited_.clear();
  replacements_.clear();
}

void Provenance::ForgetChangedValues() {
  std::erase_if(edited_, [](const Node* node) { return node->is_erased(); });
  std::erase_if(replacements_, [](const Replacement& each) { return each.value->graph() == nullptr; });
  std::vector<const Node*> touched = edited_;
  for (const Replacement& replacement : replacements_) {
    if (replacement.value->producer() != nullptr) touched.push_back(replacement.value->producer());
  }
  Zone zone(root_, std::move(touched));
  for (const Node* node : edited_) zone.Spread(*node);
  for (const Replacement& replacement : replacements_) {
    // It may equal a value that an edit had changed.
    if (replacement.follows_edit && replacement.value->constant() == nullptr) zone.Spread(*replacement.value);
  }
  const ValueSet inside = zone.Inside();
  for (const Value* value : inside) Forget(*value);
  for (const Replacement& replacement : replacements_) {
    if (zone.IsMarked(*replacement.value)) Forget(*replacement.value);
  }
  for (const Replacement& replacement : replacements_) {
    if (inside.contains(replacement.value)) continue;
    for (const HeldTensor& held : replacement.tensors) Add(*replacement.value, held);
  }
}

void FinishRewrite(const Graph& graph) {
  if (Provenance* provenance = graph.provenance()) provenance->FinishRewrite();
}

ValuePreservingEdits::ValuePreservingEdits(const Graph& graph) : provenance_(graph.provenance()) {
  if (provenance_ != nullptr) ++provenance_->preserving_scopes_;
}

ValuePreservingEdits::~ValuePreservingEdits() {
  if (provenance_ != nullptr) --provenance_->preserving_scopes_;
}

}  // namespace tf2onnx
