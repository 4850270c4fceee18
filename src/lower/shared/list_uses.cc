#include "lower/shared/list_uses.h"

#include <algorithm>

namespace tf2onnx {
namespace {

bool Measures(const Use& use) { return use.user->Is("TensorListLength"); }

}  // namespace

bool LoopWrite::Appends() const {
  if (write->Is("TensorListPushBack")) return true;
  const Node* length = write->input(1)->ProducerIf("TensorListLength");
  return Grows() && length != nullptr && length->input(0) == write->input(0);
}

std::optional<LoopWrite> OnlyWriteOf(const Graph& condition, const Graph& body, size_t index) {
  const Value* input = body.inputs()[index];
  const Value* output = body.outputs()[index];
  const Value* written = output;
  const Node* branch = output->ProducerIf("If");
  if (branch != nullptr) {
    const Value* if_true = branch->region(0).outputs().at(output->index());
    const Value* if_false = branch->region(1).outputs().at(output->index());
    if (if_true != input && if_false != input) return std::nullopt;
    written = if_true == input ? if_false : if_true;
  }
  const Node* write = written->producer();
  if (!write || (!write->Is("TensorListSetItem") && !write->Is("TensorListPushBack")) || write->input(0) != input) {
    return std::nullopt;
  }

  bool is_measured = false;
  const auto has_uses = [&](const Value* list, ptrdiff_t count) {
    const ptrdiff_t measurements = std::ranges::count_if(list->uses(), Measures);
    is_measured |= measurements > 0;
    return std::ssize(list->uses()) - measurements == count;
  };
  if (!has_uses(input, branch ? 2 : 1) || !has_uses(written, 1) || !has_uses(output, 1) ||
      !has_uses(condition.inputs()[index], 0)) {
    return std::nullopt;
  }
  return LoopWrite{write, branch != nullptr, is_measured};
}

bool IsOnlyStacked(const Value& list) {
  bool is_stacked = false;
  for (const Use& use : list.uses()) {
    if (Measures(use)) continue;
    if (use.user->graph() != list.graph()) return false;
    const Node* range = use.user->Is("TensorListGather") ? use.user->input(1)->ProducerIf("Range") : nullptr;
    const Node* length = range ? range->input(1)->ProducerIf("TensorListLength") : nullptr;
    const bool gathers_all = length && length->input(0) == &list && range->input(0)->ConstantScalar() == 0 &&
                             range->input(2)->ConstantScalar() == 1;
    if (!gathers_all && !use.user->Is("TensorListStack")) return false;
    is_stacked = true;
  }
  return is_stacked;
}

bool IsOnlyConcatenated(const Value& list) {
  return std::ranges::all_of(list.uses(), [](const Use& use) {
    const Node& user = *use.user;
    if (!user.Is("TensorListConcatV2") || (user.outputs().size() > 1 && !user.output(1)->uses().empty())) return false;
    return user.input(2)->constant() != nullptr && user.input(2)->constant()->size() == 0;
  });
}

}  // namespace tf2onnx
