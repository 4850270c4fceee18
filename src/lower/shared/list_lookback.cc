#include "lower/shared/list_lookback.h"

#include <algorithm>

#include "lower/shared/counts.h"

namespace tf2onnx {

bool Lookback::Suits(const List& initial) {
  if (initial.is_blank) return !initial.is_ragged && IsFullyDeclared(initial);
  return StacksWith(initial, initial.element) && std::ranges::all_of(initial.items, [&](const Value* item) {
           return item == nullptr || item->type() == initial.element;
         });
}

Lookback::Lookback(Builder& b, const List& initial, LoopWrite filling)
    : filling_(std::move(filling)), size_(initial.size), rows_(WithZeroRows(b, Stacked(b, initial), b.Int(1))) {
  for (const LoopRead& read : filling_.reads) depth_ = std::max(depth_, read.age.value_or(0));
}

// A read may sit in a branch that the step does not take, so no position may fail.
Value* Lookback::InitialItem(Builder& b, Value* base, int64_t offset) const {
  return b.Gather(rows_, SmallerCount(b, LargerCount(b, b.Add(AsCount(b, base), offset), b.Int(0)), size_));
}

Values Lookback::InitialState(Builder& b, Value* base) const {
  Values state;
  for (int64_t age = 1; state.size() < depth_; ++age) {
    state.push_back(InitialItem(b, base, filling_.offset - age * filling_.stride));
  }
  return state;
}

std::map<size_t, Value*> Lookback::Answers(Builder& b, Value* base, std::span<Value* const> state) const {
  std::map<size_t, Value*> answers;
  for (const LoopRead& read : filling_.reads) {
    if (read.age != 0) answers[read.node->id()] = read.age ? state[*read.age - 1] : InitialItem(b, base, read.offset);
  }
  return answers;
}

Values Lookback::NextState(Value* item, std::span<Value* const> state) const {
  Values next = {item};
  next.insert(next.end(), state.begin(), state.end());
  next.resize(depth_);
  return next;
}

}  // namespace tf2onnx
