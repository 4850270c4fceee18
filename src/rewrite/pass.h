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
  enum class Role : uint8_t {
    kOptimization,  // Skipped by --no-optimize and by --disable-pass.
    kGuard,         // Matters only for rare inputs. Skipped by --disable-pass.
    kRequired,
  };

  // In kebab case, as --disable-pass takes it. A pipeline may hold a pass more than once.
  std::string name;
  std::function<void(Graph&, PassContext&)> run;
  Role role = Role::kOptimization;
};

}  // namespace tf2onnx
