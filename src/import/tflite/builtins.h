#pragma once

#include <string>

#include "import/tflite/model.h"

namespace tf2onnx::tflite {

// What an op makes of quantized tensors.
enum class Numbers : uint8_t {
  kReal,    // Computes with the numbers that they stand for.
  kFloat,   // The same, with no integer kernel to hope for, so its weights become floats.
  kMoved,   // Only moves them, so it can keep the integers if all share a scale.
  kStored,  // Sees the integers.
};

// How an operator becomes one node of the TensorFlow dialect, with its options as attributes.
struct Translation {
  std::string op{};  // A TensorFlow op, or "tflite.NAME", which lower/ops/tflite_*.cc handles.
  Numbers numbers = Numbers::kReal;
  Ints scalars{};  // Inputs that TFLite also takes as vectors of one element.
  Attrs attrs{};   // Under the operator's options.
  Ints state{};    // Inputs that the op updates in place. Their new values are further outputs of the node.
};

// For any operator but those of control flow. One that is not supported gets a name that no handler has.
Translation TranslationOf(const Operator& op);

}  // namespace tf2onnx::tflite
