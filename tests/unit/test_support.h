#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "ir/graph.h"
#include "rewrite/pass.h"

namespace tf2onnx {

// Parses IR text (see ir/text.h), and infers the types of its ONNX nodes.
std::unique_ptr<Graph> ParseAndInfer(std::string_view text);

// Runs the optimization or legalization passes called `pass_name` on `before`, and compares the result with `after`.
// The names of values and the types of node outputs do not count.
void ExpectRewrite(std::string_view pass_name, std::string_view before, std::string_view after,
                   int opset = kDefaultOpset);
void ExpectUnchanged(std::string_view pass_name, std::string_view text, int opset = kDefaultOpset);

// The message of the Error that `action` throws, or "no error".
std::string ErrorOf(const std::function<void()>& action);

}  // namespace tf2onnx
