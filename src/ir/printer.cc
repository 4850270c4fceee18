#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>

#include "ir/text.h"

namespace tf2onnx {
namespace {

constexpr int64_t kMostPrintedElements = 32;

std::string Literal(std::string_view text) { return absl::StrCat("\"", absl::CEscape(text), "\""); }

// Names from a model are written bare only where the parser would read them back.
std::string Word(std::string_view text) {
  const bool is_plain = !text.empty() && absl::ascii_isalpha(text[0]) && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.';
  });
  return is_plain ? std::string(text) : Literal(text);
}

// The shortest text that reads back as the same number.
template <typename Real>
std::string RealText(Real value) {
  std::array<char, 32> buffer{};
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr};
}

std::vector<std::string> ElementTexts(const Tensor& tensor) {
  std::vector<std::string> texts;
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.ToStrings()) texts.push_back(Literal(text));
  } else if (IsFloat(tensor.dtype())) {
    for (const double value : tensor.ToDoubles()) {
      texts.push_back(tensor.dtype() == DType::kFloat64 ? RealText(value) : RealText(static_cast<float>(value)));
    }
  } else {
    for (const int64_t value : tensor.ToInts()) texts.push_back(absl::StrCat(value));
  }
  return texts;
}

std::string Text(int64_t value) { return absl::StrCat(value); }
std::string Text(const std::string& value) { return Literal(value); }
std::string Text(DType value) { return std::string(NameOf(value)); }
std::string Text(const PartialShape& value) { return absl::StrCat("shape", value ? ToString(*value) : "[*]"); }

// ONNX and TensorFlow both store float attributes in single precision.
std::string Text(double value) {
  const std::string text = RealText(static_cast<float>(value));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string Text(const Tensor& tensor) {
  const std::string type = absl::StrCat(tensor.dtype(), ToString(tensor.dims()));
  if (IsComplex(tensor.dtype())) return type + "{...}";
  const bool is_uniform = tensor.size() > 0 && (tensor.is_splat() || tensor.UniformValue());
  if (!is_uniform && tensor.size() > kMostPrintedElements) return type + "{...}";
  return absl::StrCat(type, "{", absl::StrJoin(ElementTexts(is_uniform ? tensor.FirstElement() : tensor), ", "), "}");
}

template <typename T>
std::string Text(const std::vector<T>& values) {
  std::vector<std::string> texts;
  for (const T& value : values) texts.push_back(Text(value));
  return absl::StrCat("[", absl::StrJoin(texts, ", "), "]");
}

class Printer {
 public:
  explicit Printer(const PrintOptions& options) : options_(options) {}

  std::string Print(const Graph& graph) && {
    PrintRegion(graph, graph.dialect() == Dialect::kOnnx ? "onnx graph" : "tf graph", "");
    return std::move(text_);
  }

 private:
  void PrintRegion(const Graph& graph, std::string_view keyword, const std::string& indent) {
    std::vector<std::string> inputs;
    for (const Value* input : graph.inputs()) {
      if (graph.parent() == nullptr && !input->name().empty()) names_[input] = "%" + Word(input->name());
      inputs.push_back(Name(input) + ": ");
      inputs.back() += TypeText(input->type());
    }
    absl::StrAppend(&text_, indent, keyword, "(", absl::StrJoin(inputs, ", "), ") {\n");
    for (const Node* node : graph.Nodes()) PrintNode(*node, indent + "  ");

    std::vector<std::string> outputs = Names(graph.outputs());
    for (size_t i = 0; i < std::min(outputs.size(), graph.output_names().size()); ++i) {
      if (!graph.output_names()[i].empty()) absl::StrAppend(&outputs[i], " as ", Literal(graph.output_names()[i]));
    }
    absl::StrAppend(&text_, indent, "  return ", absl::StrJoin(outputs, ", "), "\n", indent, "}\n");
  }

  void PrintNode(const Node& node, const std::string& indent) {
    const std::string outputs = absl::StrJoin(Names(node.outputs()), ", ");
    const bool is_shown =
        !options_.filter || options_.filter(node) || std::ranges::any_of(node.regions(), [&](const auto& region) {
          return std::ranges::any_of(region->NodesWithRegions(),
                                     [&](const Node* inner) { return options_.filter(*inner); });
        });
    if (!is_shown) return;
    absl::StrAppend(&text_, indent, outputs, outputs.empty() ? "" : " = ", Word(node.op()), "(",
                    absl::StrJoin(Names(node.inputs()), ", "), ")");
    if (!node.attrs().empty()) absl::StrAppend(&text_, " ", PrintAttrs(node.attrs()));
    for (const Value* output : options_.types ? node.outputs() : Values{}) {
      absl::StrAppend(&text_, output->index() == 0 ? " : " : ", ", TypeText(output->type()));
    }
    if (options_.sources && node.source()) absl::StrAppend(&text_, "  // from ", Literal(node.source()->name));
    if (const std::string remark = options_.remark ? options_.remark(node) : ""; !remark.empty()) {
      absl::StrAppend(&text_, "  // ", remark);
    }
    text_ += "\n";
    for (const auto& region : node.regions()) PrintRegion(*region, "region", indent + "  ");
  }

  // Symbols are numbered by first appearance, so that the text does not depend on what else has been converted.
  std::string TypeText(const Type& type) {
    const std::string text = type.ToString();
    std::string result;
    for (size_t i = 0; i < text.size();) {
      size_t end = i + 1;
      if (absl::ascii_isalpha(text[i])) {
        while (end < text.size() && (absl::ascii_isalnum(text[end]) || text[end] == '_')) ++end;
      }
      const std::string word = text.substr(i, end - i);
      if (word.size() > 1 && word[0] == 's' && absl::ascii_isdigit(word[1])) {
        absl::StrAppend(&result, "s", symbols_.try_emplace(word, symbols_.size()).first->second);
      } else {
        result += word;
      }
      i = end;
    }
    return result;
  }

  std::string Name(const Value* value) {
    if (value == nullptr) return "none";
    if (value->constant() != nullptr) return Text(*value->constant());
    std::string& name = names_[value];
    if (name.empty()) name = absl::StrCat("%", next_number_++);
    return name;
  }

  std::vector<std::string> Names(const Values& values) {
    std::vector<std::string> names;
    for (const Value* value : values) names.push_back(Name(value));
    return names;
  }

  const PrintOptions& options_;
  std::string text_;
  std::unordered_map<const Value*, std::string> names_;
  std::unordered_map<std::string, size_t> symbols_;
  size_t next_number_ = 0;
};

}  // namespace

std::string PrintAttrs(const Attrs& attrs) {
  std::vector<std::string> entries;
  for (const auto& [name, attr] : attrs) {
    entries.push_back(Word(name) + " = " + std::visit([](const auto& value) { return Text(value); }, attr.variant()));
  }
  return absl::StrCat("{", absl::StrJoin(entries, ", "), "}");
}

std::string PrintGraph(const Graph& graph, const PrintOptions& options) { return Printer(options).Print(graph); }

}  // namespace tf2onnx
