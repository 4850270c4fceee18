#pragma once

#include <optional>

#include "builder/builder.h"

// ONNX's recurrent nodes run each row for its first `length` steps. A loop may skip any steps, and may run over a
// reversed input. This translates between the two.

namespace tf2onnx {

// The tensor outside the loop of which `x` is the current step, with time as its first axis. Null if there is none.
Value* SequenceOfStep(Builder& b, const Graph& body, const Value* x);

// A condition that has one value in each row of a step.
struct StepMask {
  Value* flags = nullptr;    // [steps, batch]
  Value* lengths = nullptr;  // Instead of flags: true while the step number is less.
  bool is_negated = false;

  bool operator==(const StepMask&) const = default;
  StepMask Negated() const { return {flags, lengths, !is_negated}; }
};
std::optional<StepMask> MatchStepMask(Builder& b, const Graph& body, const Value* condition);

class Timeline {
 public:
  // `inputs` are [steps, batch, features], in the loop's order. The cells advance where `mask` is true.
  Timeline(Builder& b, Value* trips, Values inputs, const std::optional<StepMask>& mask, bool holds_outputs);

  // What the recurrent nodes take.
  const Values& inputs() const { return inputs_; }
  Value* lengths() const { return lengths_; }
  bool is_reversed() const { return is_reversed_; }

  // Turns a node's sequence into the loop's, but with all steps of the input: any after the last trip are masked.
  // A masked step repeats the one before it, starting from `held`; or is zero, if that is null.
  Value* Spread(Value* sequence, Value* held);
  // The last step of that, given the node's final state as well. Zeros if there is no step.
  Value* LastUnheld(Value* sequence, Value* final_state);
  // A node's final state, with `initial` for the rows that have no step.
  Value* FinalOr(Value* final_state, Value* initial);
  // `last` if the loop runs at all, and else `initial`.
  Value* IfAnyTrip(Value* last, Value* initial);

  Value* trips() const { return trips_; }
  Value* steps() const { return steps_; }

 private:
  void UndoReversals(Value* mask_lengths, bool holds_outputs);
  void Compact();
  Value* PickSteps(Value* sequence, Value* steps);

  Builder& b_;
  Value* trips_;
  Value* steps_;
  Values inputs_;
  Value* flags_ = nullptr;
  Value* lengths_ = nullptr;
  bool is_reversed_ = false;
  Value* reversed_lengths_ = nullptr;
};

}  // namespace tf2onnx
