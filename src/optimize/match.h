#pragma once

#include <optional>
#include <string_view>

#include "builder/builder.h"

// Questions that the optimizer's patterns share.

namespace tf2onnx {

// Whether one node input reads the elements of `x`. Any number may read its shape.
bool HasOneReader(const Value& x);
// Whether `x` has one use, in its own graph. Merging its producer into that use then repeats no work in a loop.
bool HasOneLocalUse(const Value& x);
// The producer of `x`, if it is an `op` and `x` has one local use.
Node* SoleProducer(const Value* x, std::string_view op);
bool HaveSameShape(const Value& a, const Value& b);

// The value that all elements of a real constant share.
std::optional<double> UniformOf(const Value* x);
// The value of a one-element constant that cannot change the shape of `other` by broadcasting.
std::optional<double> ScalarBeside(const Value* x, const Value& other);

// The operands of a binary node that has exactly one constant operand.
struct ConstantOperand {
  Value* variable;
  Value* constant;
  bool is_first;  // Whether the constant is input 0.
};
std::optional<ConstantOperand> SplitConstant(const Node& node);

// The x of x * x or x ** 2, or null.
Value* BaseOfSquare(const Value* square);

// The axes of a reduction, normalized and sorted, if they are known.
std::optional<Ints> ReducedAxes(const Node& reduction);
inline bool KeepsDims(const Node& reduction) { return reduction.attrs().Bool("keepdims", true); }

// A Transpose's permutation, or an empty one for any other node or for null.
Ints PermOf(const Node* node);

// The producer of `x`, if it is a Reshape, Flatten, Squeeze or Unsqueeze.
Node* ReshapeProducer(const Value* x);
// Reshapes by at most one node, whose other operand is constant. Null if none can.
Value* ReshapeTo(Builder& b, Value* x, const Shape& shape);
// Gives `x` the shape of the output of `reshape`, which has as many elements. Null if one node cannot.
Value* ReshapeLike(Builder& b, Value* x, const Node& reshape);

// A pattern's result: `replacement`, or no match if it is null.
inline Values ReplaceWith(Value* replacement) { return replacement == nullptr ? Values{} : Values{replacement}; }

}  // namespace tf2onnx
