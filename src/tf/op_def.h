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
  int type_input = -1;        // An input of the same type, if there is one.
};

// What TensorFlow's registry says of an op. Model files leave most of it out.
struct OpDef {
  std::vector<OutputArg> outputs;
  Attrs defaults;
  bool is_stateful = false;

  // `attrs` with the defaults that it lacks, and without TensorFlow's annotations, whose names start with "_".
  Attrs Complete(const Attrs& attrs) const;
  // The element type of each output, with lists flattened. `attrs` may lack defaults. A missing type is
  // kInvalid if an input can tell it (see AddTypesOfInputs); any other missing attribute throws.
  std::vector<DType> OutputTypes(const Attrs& attrs) const;
  // Sets the type attributes that graph editors leave out, such as that of TensorFlow.js.
  void AddTypesOfInputs(const std::vector<DType>& input_types, Attrs& attrs) const;
  // How many tensors one of `outputs` stands for.
  int64_t LengthOf(const OutputArg& output, const Attrs& attrs) const;
};

// Null for an op that neither TensorFlow nor TensorFlow.js defines. Thread-safe.
const OpDef* FindOpDef(std::string_view op);

}  // namespace tf2onnx::tf
