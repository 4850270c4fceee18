#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/attr.h"

namespace tf2onnx::tf {

// One output argument of an op, which is a single tensor or a list of them.
struct OutputArg {
  std::string name;
  DType dtype = DType::kInvalid;  // Unless `type_attr` gives it.
  std::string type_attr{};
  bool is_type_list = false;  // `type_attr` has a type for each tensor.
  std::string count_attr{};   // Gives the length of a list whose tensors have one type.
};

// What TensorFlow's registry says of an op. Model files leave most of it out.
struct OpDef {
  std::vector<OutputArg> outputs;
  Attrs defaults;
  bool is_stateful = false;

  // `attrs` with the defaults that it lacks, and without TensorFlow's annotations, whose names start with "_".
  Attrs Complete(const Attrs& attrs) const;
  // The element type of each output, with lists flattened. `attrs` may lack defaults. Throws if it lacks others.
  std::vector<DType> OutputTypes(const Attrs& attrs) const;
  // How many tensors one of `outputs` stands for.
  int64_t LengthOf(const OutputArg& output, const Attrs& attrs) const;
};

// Null for an op that neither TensorFlow nor TensorFlow.js defines. Thread-safe.
const OpDef* FindOpDef(std::string_view op);

}  // namespace tf2onnx::tf
