#pragma once

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <initializer_list>
#include <string>
#include <string_view>

#include "test_support.h"

namespace tf2onnx {

// A graph's inputs, and its nodes before and after a pass. Semicolons part the nodes, and %y is the output unless
// they end with a return. With no `after`, the pass must leave the graph alone.
struct RewriteCase {
  std::string_view name;
  std::string_view inputs;
  std::string_view before;
  std::string_view after{};
  int opset = kDefaultOpset;
};

inline void ExpectRewrites(std::string_view pass, std::initializer_list<RewriteCase> cases) {
  for (const RewriteCase& test : cases) {
    SCOPED_TRACE(test.name);
    const auto graph = [&](std::string_view nodes) {
      return absl::StrCat("onnx graph(", test.inputs, ") {\n", absl::StrReplaceAll(nodes, {{";", "\n"}}),
                          nodes.find("return") == std::string_view::npos ? "\nreturn %y" : "", "\n}");
    };
    const std::string after = graph(test.after.empty() ? test.before : test.after);
    EXPECT_EQ(ErrorOf([&] { ExpectRewrite(pass, graph(test.before), after, test.opset); }), "no error");
  }
}

}  // namespace tf2onnx
