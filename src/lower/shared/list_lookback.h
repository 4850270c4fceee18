#pragma once

#include <map>
#include <span>

#include "lower/shared/list_uses.h"
#include "lower/shared/lists.h"

namespace tf2onnx {

// Answers the reads of a list that a loop fills as a scan output. What the latest steps wrote is loop state, and every
// other read is of the list as it entered the loop.
class Lookback {
 public:
  static bool Suits(const List& initial);
  // `b` is outside the loop.
  Lookback(Builder& b, const List& initial, LoopWrite filling);

  size_t state_size() const { return depth_; }
  // `base` is the value of LoopWrite::base in the first step, or in the current one.
  Values InitialState(Builder& b, Value* base) const;
  // For RecordedWrite::answers.
  std::map<size_t, Value*> Answers(Builder& b, Value* base, std::span<Value* const> state) const;
  Values NextState(Value* item, std::span<Value* const> state) const;

 private:
  Value* InitialItem(Builder& b, Value* base, int64_t offset) const;

  LoopWrite filling_;
  size_t depth_ = 0;
  Value* size_;
  Value* rows_;  // With a last one of zeros, which stands for every position past the list.
};

}  // namespace tf2onnx
