#include "lower/shared/list_chunks.h"

#include <utility>

namespace tf2onnx {

Value* NoChunks(Builder& b, DType dtype) { return AsSequence(b, BlankList(dtype, b.Int(0))).sequence; }

Value* WithChunk(Builder& b, Value* chunks, Value* count, Value* item) {
  const Type sequence = {chunks->dtype(), std::nullopt, true};
  const auto is_odd = [](Builder& in, Value* number) { return in.Equal(in.FloorMod(number, 2), 1); };
  const auto merge_last = [&](Builder& in, Value*, const Values& state) {
    Value* merged = in.Concat({in.Op("SequenceAt", {state[0], in.Int(-1)}), state[1]}, 0);
    Value* half = in.Div(state[2], 2);
    return LoopStep{.state = {in.Opaque("SequenceErase", {state[0]}, {}, {sequence})->output(), merged, half},
                    .keep_going = is_odd(in, half)};
  };
  const Values state = b.Loop(nullptr, is_odd(b, count), {chunks, b.Cast(item, chunks->dtype()), count}, merge_last);
  return b.Opaque("SequenceInsert", {state[0], state[1]}, {}, {sequence})->output();
}

List ListOfChunks(Builder& b, List blank, Value* chunks, Type item) {
  if (item.shape) item.shape->at(0) = Dim::Unknown();
  blank.element = std::move(item);
  blank.size = b.Op("SequenceLength", {chunks});
  blank.is_blank = false;
  blank.items.clear();
  blank.sequence = chunks;
  return blank;
}

}  // namespace tf2onnx
