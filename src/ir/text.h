#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "ir/graph.h"

// The text form of the IR:
//
//   onnx graph(%x: float32[N,4]) {
//     %0 = Reshape(%x, int64[3]{0, 2, 2}) : float32[N,2,2]
//     %1 = Transpose(%0) {perm = [0, 2, 1]} : float32[N,2,2]  // from "dense/transpose"
//     %2 = If(%c) : float32[N,2,2]
//       region() {
//         return %1
//       }
//       region() { ... }
//     return %2 as "y"
//   }
//
// Constants are written where they are used; one element stands for all. The elements of large ones are left out
// as {...}, and parse back as zeros. A parsed node may omit its types, and `?` is a fresh dimension.

namespace tf2onnx {

struct PrintOptions {
  bool types = true;  // Of node outputs; graph inputs always have theirs.
  bool sources = true;
  // A remark to end a node's line with, if not empty.
  std::function<std::string(const Node&)> remark{};
  // Limits which nodes are printed.
  std::function<bool(const Node&)> filter{};
};

std::string PrintGraph(const Graph& graph, const PrintOptions& options = {});
std::string PrintAttrs(const Attrs& attrs);

// Throws an unreadable-model error that gives the line.
std::unique_ptr<Graph> ParseGraph(std::string_view text);

// Throws a bug error unless every value is defined before its uses, in scope, and listed with all of them.
void Verify(const Graph& graph);

}  // namespace tf2onnx
