#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "builder/builder.h"
#include "rewrite/pass.h"

// Libraries order and group the arithmetic of one function in many ways. Fusions therefore start from its distinctive
// op, such as Erf or Sqrt, and compare the arithmetic around that by what it multiplies out to.

namespace tf2onnx {

// A product of values to integer powers, sorted by id. Empty for a number.
using Factors = std::vector<std::pair<Value*, int>>;

struct Term {
  double coefficient;
  Factors factors;
};
using Formula = std::vector<Term>;

// Multiplies out Add, Sub, Mul, Div, Neg, Reciprocal and Pow, down to `leaves` and to the results of other ops.
// One-element constants become coefficients. Returns nothing if that is not small.
std::optional<Formula> FormulaOf(Value* x, const Values& leaves);

// Whether they are equal but for the rounding of coefficients to `dtype`. The factors of `expected` need no order.
bool Matches(const Formula& formula, Formula expected, DType dtype);
bool IsClose(double value, double expected, DType dtype);

// Removes the term that has `factors`, perhaps times one constant tensor, and returns what multiplies them.
struct Multiplier {
  double number;
  Value* constant = nullptr;

  Value* Build(Builder& b, DType dtype) const;
};
std::optional<Multiplier> TakeTerm(Formula& formula, const Factors& factors);

// Offers the nodes of arithmetic that depend on `anchor`, nearest first, to `fuse`, with their formulas and a builder
// at their place. Replaces the first for which it returns a value. Only nodes of the same shape as `leaves[0]` count.
using Fuser = std::function<Value*(Builder& b, const Formula& formula)>;
bool FuseDownstream(Value* anchor, const Values& leaves, const Target& target, const Fuser& fuse);

// Calls each function on the float nodes of its op.
using AnchorTable = std::map<std::string_view, void (*)(Node& anchor, const Target& target)>;
void FuseAtAnchors(Graph& graph, const Target& target, const AnchorTable& table);

}  // namespace tf2onnx
