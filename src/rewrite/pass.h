#pragma once

#include <functional>
#include <string>

#include "ir/diagnostics.h"
#include "ir/graph.h"
#include "schema/target.h"

namespace tf2onnx {

struct PassContext {
  const Target& target;
  Diagnostics& diagnostics;
};

struct Pass {
  // In kebab case, as --disable-pass takes it. A pipeline may hold a pass more than once.
  std::string name;
  std::function<void(Graph&, PassContext&)> run;
  // The model is not valid without it, so it ignores --no-optimize and cannot be disabled.
  bool is_required = false;
};

}  // namespace tf2onnx
