#include "lower/shared/list_uses.h"

#include <algorithm>

namespace tf2onnx {
namespace {

bool Measures(const Use& use) { return use.user->Is("TensorListLength"); }

// An integer, as another value plus a constant.
struct Position {
  const Value* base;
  int64_t offset = 0;

  // Takes off one more constant, and returns whether there was one.
  bool Peel() {
    const Node* node = base->producer();
    if (!node || node->inputs().size() != 2 || (base->dtype() != DType::kInt32 && base->dtype() != DType::kInt64)) {
      return false;
    }
    const bool is_sum = node->Is("Add") || node->Is("AddV2");
    for (const size_t side : {0, 1}) {
      const Value* amount = node->input(1 - side);
      if (!(is_sum || (node->Is("Sub") && side == 0)) || !amount->constant() || amount->rank() != 0) continue;
      const int64_t number = amount->constant()->ToInts()[0];
      if (number <= INT32_MIN || number >= INT32_MAX || std::abs(offset) >= INT32_MAX) continue;
      offset += is_sum ? number : -number;
      base = node->input(side);
      return true;
    }
    return false;
  }
};

Position PositionOf(const Value* index) {
  Position position = {index};
  while (position.Peel()) {
  }
  return position;
}

// Fills in the reads, and returns whether each is at a fixed distance from the write, and not far behind it.
bool PlaceReads(const Graph& body, const std::vector<const Node*>& reads, LoopWrite& filling) {
  constexpr int64_t kOldestAge = 16;
  const Value* list = filling.write->input(0);
  const auto position_of = [&](const Value* index) -> Position {
    const Position position = PositionOf(index);
    const Node* length = position.base->ProducerIf("TensorListLength");
    if (!length || !filling.Appends()) return position;
    if (length->input(0) == filling.write->output()) return {list, position.offset + 1};
    return length->input(0) == list ? Position{list, position.offset} : position;
  };
  const Position written = filling.Appends() ? Position{list} : position_of(filling.write->input(1));
  if (filling.is_conditional || std::ranges::count(body.inputs(), written.base) == 0) return false;
  filling.base = written.base->index();
  filling.offset = written.offset;
  filling.stride = filling.Appends() ? 1 : IncrementOf(body, filling.base);
  if (filling.stride == 0) return false;
  for (const Node* read : reads) {
    const Position position = position_of(read->input(1));
    const int64_t distance = written.offset - position.offset;
    const int64_t age = distance / filling.stride;
    const bool is_written = distance % filling.stride == 0 && age >= (read->input(0) == list ? 1 : 0);
    if (position.base != written.base || (is_written && age > kOldestAge)) return false;
    filling.reads.push_back({read, position.offset, is_written ? std::optional<size_t>(age) : std::nullopt});
  }
  filling.is_measured |= filling.Appends();
  return true;
}

}  // namespace

int64_t IncrementOf(const Graph& body, size_t index) {
  const Position next = PositionOf(body.outputs()[index]);
  return next.base == body.inputs()[index] && std::abs(next.offset) < INT32_MAX ? next.offset : 0;
}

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

  LoopWrite filling = {write, branch != nullptr};
  std::vector<const Node*> reads;
  const auto has_other_uses = [&](const Value* list, ptrdiff_t count) {
    for (const Use& use : list->uses()) {
      if (Measures(use)) {
        filling.is_measured = true;
      } else if (use.user->Is("TensorListGetItem") && use.index == 0 && body.Encloses(list->graph())) {
        reads.push_back(use.user);
      } else {
        --count;
      }
    }
    return count != 0;
  };
  if (has_other_uses(input, branch ? 2 : 1) || has_other_uses(written, 1) ||
      (output != written && has_other_uses(output, 1)) || has_other_uses(condition.inputs()[index], 0)) {
    return std::nullopt;
  }
  // The order of uses is not defined.
  std::ranges::sort(reads, {}, &Node::id);
  return reads.empty() || PlaceReads(body, reads, filling) ? std::optional(filling) : std::nullopt;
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
