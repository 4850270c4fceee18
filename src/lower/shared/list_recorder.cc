#include "lower/shared/list_recorder.h"

namespace tf2onnx {
namespace {

constexpr std::string_view kRecorderOp = "internal.ListRecorder";
constexpr size_t kFirstAnswerInput = 4;

}  // namespace

Value* MakeRecorder(Builder& b, const RecordedWrite& write) {
  Values inputs = {write.item, write.index, write.size, write.happened};
  Ints readers;
  for (const auto& [reader, answer] : write.answers) {
    readers.push_back(static_cast<int64_t>(reader));
    inputs.push_back(answer);
  }
  return b.Opaque(kRecorderOp, inputs, {{"readers", readers}}, {{DType::kVariant, Shape{}}})->output();
}

std::optional<RecordedWrite> RecordedWriteOf(const Value* value) {
  const Node* node = value->ProducerIf(kRecorderOp);
  if (node == nullptr) return std::nullopt;
  RecordedWrite write = {node->input(0), node->input(1), node->input(2), node->input(3)};
  size_t input = kFirstAnswerInput;
  for (const int64_t reader : node->attrs().IntList("readers")) write.answers[reader] = node->input(input++);
  return write;
}

}  // namespace tf2onnx
