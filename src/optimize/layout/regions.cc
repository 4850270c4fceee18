// A region is a connected set of nodes that could all work on tensors transposed by one permutation. Each of them
// either does or does not, and a tensor costs a Transpose unless its producer and all its readers agree. Choosing
// the cheapest labels is a minimum cut between the Transposes that would cancel and the nodes that cannot change.

#include "optimize/layout/regions.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/onnx_ops.h"
#include "ir/provenance.h"
#include "optimize/layout/min_cut.h"
#include "optimize/layout/operands.h"
#include "rewrite/patterns.h"
#include "tensor/transpose.h"

namespace tf2onnx {
namespace {

constexpr int kPermuted = MinCut::kSource;
constexpr int kUnchanged = MinCut::kSink;

constexpr int64_t kReshapeCost = 1;
constexpr int64_t kStridedWorkCost = 4;
constexpr int64_t kTransposeCost = 100;
// Runtimes find quantized ops by the QuantizeLinear and DequantizeLinear pairs around them.
constexpr int64_t kSplitPairCost = 1'000'000;

// The permutations that each node has been considered for. Having few of them keeps the pass linear.
using Attempts = absl::flat_hash_map<const Node*, std::vector<Ints>>;
constexpr size_t kMostAttempts = 4;

const Ints& PermOf(const Node& transpose) { return transpose.attrs().IntList("perm"); }

bool ReadsImageOp(const Node& transpose) {
  const Node* producer = transpose.input(0)->producer();
  return producer != nullptr && IsImageOp(*producer);
}

bool FeedsImageOp(const Node& transpose) {
  const std::vector<Use>& uses = transpose.output()->uses();
  return std::any_of(uses.begin(), uses.end(), [](const Use& use) { return use.index == 0 && IsImageOp(*use.user); });
}

int64_t CostOfTransposing(const Value& value, const Ints& perm) {
  if (value.ProducerIf("QuantizeLinear") != nullptr && value.HasOneUse() &&
      value.uses()[0].user->Is("DequantizeLinear")) {
    return kSplitPairCost;
  }
  Ints dims(perm.size() - value.shape().size(), 1);
  int dynamic = 0;
  for (const Dim& dim : value.shape()) {
    dims.push_back(dim == 1 ? 1 : 2);
    dynamic += dim.is_static() ? 0 : 1;
  }
  return dynamic <= 1 && KeepsElementOrder(dims, perm) ? kReshapeCost : kTransposeCost;
}

class Region {
 public:
  Region(const Graph& graph, Ints perm, const Target& target, Attempts& attempts)
      : graph_(graph), perm_(std::move(perm)), undo_(InversePermutation(perm_)), target_(target), attempts_(attempts) {}

  // Finds the region around `seed`, and changes the nodes that are better off permuted.
  void Optimize(Value* seed) {
    Reach(seed);
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      Connect(*value);
    }
    if (members_.empty()) return;
    const std::optional<std::vector<bool>> is_permuted = cut_.Solve(touches_image_op_);
    if (!is_permuted) return;
    std::sort(members_.begin(), members_.end(),
              [](const Member& a, const Member& b) { return a.node->IsBefore(*b.node); });
    for (const Member& member : members_) {
      if (!(*is_permuted)[member.vertex]) continue;
      Permute(member);
      FinishRewrite(graph_);
    }
    for (Node* transpose : touched_) {
      if (!transpose->is_erased() && !transpose->HasUses()) transpose->graph()->Erase(transpose);
    }
  }

 private:
  struct Member {
    Node* node;
    OperandRoles roles;
    int vertex;
  };

  void Reach(Value* value) {
    if (value->constant() == nullptr && reached_.insert(value).second) pending_.push_back(value);
  }

  // Null for a node that stays as it is. Valid until the next call.
  const Member* Join(Node& node) {
    const auto [entry, is_new] = member_index_.try_emplace(&node, -1);
    if (!is_new) return entry->second < 0 ? nullptr : &members_[entry->second];
    std::optional<OperandRoles> roles = node.graph() == &graph_ ? RolesOf(node, perm_, target_) : std::nullopt;
    if (!roles) return nullptr;
    std::vector<Ints>& tried = attempts_[&node];
    if (tried.size() == kMostAttempts || std::find(tried.begin(), tried.end(), perm_) != tried.end()) return nullptr;
    tried.push_back(perm_);

    entry->second = static_cast<int>(members_.size());
    const Member& member = members_.emplace_back(&node, std::move(*roles), cut_.AddVertex());
    if (member.roles.works_along_last_axis) cut_.AddEdge(member.vertex, kUnchanged, kStridedWorkCost);
    for (int64_t index = 0; index < member.roles.data_inputs; ++index) {
      Value* input = node.input(index);
      if (input->rank() == std::ssize(perm_)) {
        Reach(input);
      } else if (input->constant() == nullptr && ElementCount(input->shape()) != 1) {
        cut_.AddEdge(member.vertex, kUnchanged, CostOfTransposing(*input, perm_));
      }
    }
    if (!member.roles.drops_axes) {
      for (Value* output : node.outputs()) Reach(output);
    }
    return &member;
  }

  // Ties together the nodes that write and read `value`. A Transpose by another permutation does not mind either way.
  void Connect(const Value& value) {
    std::vector<int> parties;
    if (Node* transpose = value.ProducerIf("Transpose")) {
      touched_.push_back(transpose);
      if (PermOf(*transpose) == undo_) {
        parties.push_back(kPermuted);
        touches_image_op_ |= ReadsImageOp(*transpose);
      }
    } else {
      const Member* member = value.producer() ? Join(*value.producer()) : nullptr;
      parties.push_back(member != nullptr && !member->roles.drops_axes ? member->vertex : kUnchanged);
    }
    for (const Use& use : value.uses()) {
      if (use.user->Is("Transpose")) {
        if (PermOf(*use.user) != perm_) continue;
        parties.push_back(kPermuted);
        touches_image_op_ |= FeedsImageOp(*use.user);
      } else if (!use.user->Is("Shape") && !use.user->Is("Size")) {
        const Member* member = Join(*use.user);
        const bool is_data = member != nullptr && use.index < member->roles.data_inputs;
        parties.push_back(is_data ? member->vertex : kUnchanged);
      }
    }
    cut_.AddGroup(parties, CostOfTransposing(value, perm_));
  }

  // Wraps the node in Transposes, which cancel with those next to them.
  void Permute(const Member& member) {
    Node& node = *member.node;
    // The tensors that its results hold pass to the Transposes after them.
    const ValuePreservingEdits edits(graph_);
    PermuteOperands(node, member.roles, perm_, target_);
    if (member.roles.drops_axes) return;
    for (Value* output : node.outputs()) {
      Node* restore = node.graph()->InsertBefore(node.next(), "Transpose", {}, {{"perm", undo_}}, 1);
      restore->set_source(node.source());
      restore->output()->set_type(output->type());
      output->ReplaceAllUsesWith(restore->output());
      output->set_type({output->dtype(), Permuted(output->shape(), perm_)});
      restore->SetInputs({output});
      touched_.push_back(restore);
      for (const Use& use : std::vector<Use>(restore->output()->uses())) {
        if (!use.user->Is("Transpose")) continue;
        const size_t first_value = graph_.NextValueId();
        Value* merged = Builder(*use.user, target_).Transpose(output, Permuted(undo_, PermOf(*use.user)));
        ReplaceNode(*use.user, {merged}, first_value);
      }
    }
  }

  const Graph& graph_;
  Ints perm_;
  Ints undo_;
  const Target& target_;
  Attempts& attempts_;

  MinCut cut_;
  std::vector<Member> members_;
  absl::flat_hash_map<const Node*, int> member_index_;
  absl::flat_hash_set<const Value*> reached_;
  Values pending_;
  std::vector<Node*> touched_;  // Transposes that may lose their readers.
  bool touches_image_op_ = false;
};

}  // namespace

bool IsImageOp(const Node& node) {
  const bool is_sequence_resize = node.Is("Resize") && node.output()->has_rank() && node.output()->rank() == 3;
  return HasTrait(node, OpTrait::kImage) && !is_sequence_resize;
}

void PermuteRegions(Graph& graph, const Target& target) {
  std::vector<Node*> transposes = graph.NodesWithRegions();
  std::erase_if(transposes, [](const Node* node) { return !node->Is("Transpose"); });
  std::stable_partition(transposes.begin(), transposes.end(),
                        [](const Node* node) { return ReadsImageOp(*node) || FeedsImageOp(*node); });
  Attempts attempts;
  absl::flat_hash_map<const Value*, size_t> times_seeded;
  const auto optimize = [&](const Node& transpose, Value* seed, Ints perm) {
    if (!seed->has_rank() || ++times_seeded[seed] > kMostAttempts) return;
    Region(*transpose.graph(), std::move(perm), target, attempts).Optimize(seed);
  };
  for (const Node* node : transposes) {
    if (!node->is_erased()) optimize(*node, node->output(), InversePermutation(PermOf(*node)));
    if (!node->is_erased()) optimize(*node, node->input(0), PermOf(*node));
  }
}

}  // namespace tf2onnx
