#pragma once

#include <map>
#include <optional>

#include "builder/builder.h"

namespace tf2onnx {

// A list that a loop writes at most once in each step becomes a scan output. In the body it is a recorder, which
// remembers the write instead of performing it.
struct RecordedWrite {
  Value* item = nullptr;
  Value* index = nullptr;
  Value* size = nullptr;      // The list's, if the loop keeps track of it.
  Value* happened = nullptr;  // Only for a write in a branch. Such a recorder has all four, and can pass through If.
  // What each node that reads the list gets, by its id. One that is not here reads `item`.
  std::map<size_t, Value*> answers{};
};
Value* MakeRecorder(Builder& b, const RecordedWrite& write);
std::optional<RecordedWrite> RecordedWriteOf(const Value* value);

}  // namespace tf2onnx
