#pragma once

#include "builder/builder.h"

// Working with axes and ranks that are known only at run time.

namespace tf2onnx {

// ONNX's axes are attributes. To work along one that is known only at run time, tensors are viewed as
// [everything before it, the axis, everything after it].
class AxisView {
 public:
  AxisView(Builder& b, Value* like, const Operand& axis);

  // The axis to work along, between Enter and Leave.
  int64_t axis() const { return is_static() ? axis_.integer : 1; }

  Value* Enter(Value* x) const;
  // The axis may have become any number of axes.
  Value* Leave(Value* x) const;

 private:
  bool is_static() const { return axis_.value == nullptr; }

  Builder& b_;
  Value* like_;
  Operand axis_;
  Value* before_ = nullptr;
  Value* after_ = nullptr;
};

// Merges all but the first `kept` axes into one, which gives a tensor of unknown rank a known one.
Value* MergeTrailingAxes(Builder& b, Value* x, int64_t kept);

// StridesOf for a shape whose length may be known only at run time.
Value* RunTimeStrides(Builder& b, Value* shape);
// Likewise for Coordinates.
Value* RunTimeCoordinates(Builder& b, Value* positions, Value* shape);

}  // namespace tf2onnx
