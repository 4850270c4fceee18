#include "builder/chunks.h"

namespace tf2onnx {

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

}  // namespace tf2onnx
