#include "lower/shared/strings.h"

#include "lower/shared/indexing.h"
#include "lower/shared/scatter.h"

namespace tf2onnx {

Value* Text(const Builder& b, const std::string& text) { return b.Constant(Tensor::FromStrings({}, {text})); }

Value* Append(Builder& b, Value* front, Value* back) { return b.Op("StringConcat", {front, back}); }

Value* JoinRuns(Builder& b, Value* pieces, Value* starts, Value* lengths, const std::string& separator) {
  Value* nothing = Text(b, "");
  Value* padded = b.Concat({pieces, b.Unsqueeze(nothing, {0})}, 0);
  const auto append_column = [&](Builder& body, Value* column, const Values& state) {
    Value* joined = state[0];
    Value* exists = body.Less(column, lengths);
    if (!separator.empty()) {
      joined =
          Append(body, joined, body.Where(body.And(exists, body.Greater(column, 0)), Text(body, separator), nothing));
    }
    return LoopStep{
        .state = {Append(body, joined, body.Gather(padded, body.Where(exists, body.Add(starts, column), -1)))}};
  };
  Value* longest = b.Reduce("ReduceMax", b.Vector({0, lengths}), {0});
  return b.Loop(longest, nullptr, {Repeated(b, nothing, b.ShapeOf(lengths))}, append_column)[0];
}

Value* JoinRows(Builder& b, Value* pieces, Value* splits, const std::string& separator) {
  Value* lengths = LengthsFromSplits(b, splits);
  return JoinRuns(b, pieces, b.Slice(splits, 0, 0, -1), lengths, separator);
}

}  // namespace tf2onnx
