#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "builder/builder.h"

namespace tf2onnx {

// Returns one replacement for each output of `root` (null for an unused one), or nothing if it does not match.
// `b` adds nodes just before `root`. What a pattern builds and then abandons is removed. Every match must make
// progress by some measure, or the driver reports a bug.
using Pattern = std::function<Values(Node& root, Builder& b)>;

class PatternSet {
 public:
  // Patterns for one op are tried in the order they were added; those for any op come last.
  void Add(std::string_view op, Pattern pattern);
  void Add(std::initializer_list<std::string_view> ops, const Pattern& pattern);
  void AddForAnyOp(Pattern pattern) { for_any_op_.push_back(std::move(pattern)); }

  // Whether the driver visits `node` even if no rewrite touches it. An empty set visits all, only to infer again.
  bool Concerns(const Node& node) const;
  Values Apply(Node& root, Builder& b) const;

 private:
  std::map<std::string, std::vector<Pattern>, std::less<>> by_op_;
  std::vector<Pattern> for_any_op_;
};

// Rewrites `graph` and its regions until no pattern matches, re-inferring, folding, deduplicating and removing dead
// nodes on the way. Returns whether anything was rewritten.
bool ApplyPatterns(Graph& graph, const PatternSet& patterns, const Target& target);

// Redirects the uses of the node's outputs, and erases it. Replacements made since `first_new_value` (see
// Graph::NextValueId) inherit the outputs' names and shape facts.
void ReplaceNode(Node& node, const Values& replacements, size_t first_new_value);

bool RemoveDeadNodes(Graph& graph);

}  // namespace tf2onnx
