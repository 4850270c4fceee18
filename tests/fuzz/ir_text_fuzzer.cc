#include "fuzz_support.h"
#include "ir/text.h"

// What parses is valid IR, and prints as text that parses.

namespace tf2onnx::fuzz {

void FuzzOne(std::string_view input) {
  const std::unique_ptr<Graph> graph = ParseGraph(input);
  Verify(*graph);
  const std::string text = PrintGraph(*graph);
  if (!Accepts([&] { ParseGraph(text); })) Bug("the printed graph does not parse:\n", text);
}

}  // namespace tf2onnx::fuzz
