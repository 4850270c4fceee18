#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <map>

#include "ir/text.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

constexpr int kDeepestNesting = 100;

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  std::unique_ptr<Graph> Parse() {
    try {
      const bool is_tensorflow = Accept("tf");
      if (!is_tensorflow) Expect("onnx");
      Expect("graph");
      auto graph = std::make_unique<Graph>(is_tensorflow ? Dialect::kTensorFlow : Dialect::kOnnx);
      ParseRegion(*graph);
      SkipSpace();
      if (!rest_.empty()) Refuse("expected the end of the text");
      return graph;
    } catch (const Error& error) {
      const auto line = 1 + std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n');
      Unreadable("IR text, line ", line, ": ", error.what());
    }
  }

 private:
  static bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; }

  void SkipSpace() {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    while (rest_.starts_with("//")) {
      rest_ = absl::StripLeadingAsciiWhitespace(rest_.substr(std::min(rest_.find('\n'), rest_.size())));
    }
  }

  bool Peek(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    return !absl::ascii_isalpha(token[0]) || rest_.size() == token.size() || !IsWordCharacter(rest_[token.size()]);
  }

  bool Accept(std::string_view token) {
    if (!Peek(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Refuse("expected '", token, "' at ", Quoted(rest_.substr(0, 20)));
  }

  template <typename ParseItem>
  void ParseList(std::string_view closer, const ParseItem& parse_item) {
    if (Accept(closer)) return;
    do {
      parse_item();
    } while (Accept(","));
    Expect(closer);
  }

  std::string ParseString() {
    Expect("\"");
    size_t end = 0;
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    std::string text;
    if (end >= rest_.size() || !absl::CUnescape(rest_.substr(0, end), &text)) Refuse("malformed string");
    rest_.remove_prefix(end + 1);
    return text;
  }

  // Also reads numbers, if `allow_signs`.
  std::string ParseWord(bool allow_signs = false) {
    if (Peek("\"")) return ParseString();
    size_t end = 0;
    while (end < rest_.size() &&
           (IsWordCharacter(rest_[end]) || (allow_signs && (rest_[end] == '-' || rest_[end] == '+'))))
      ++end;
    if (end == 0) Refuse("expected a name or a number at ", Quoted(rest_.substr(0, 20)));
    const std::string_view word = rest_.substr(0, end);
    rest_.remove_prefix(end);
    return std::string(word);
  }

  static int64_t ToInteger(const std::string& word) {
    int64_t value = 0;
    if (!absl::SimpleAtoi(word, &value)) Refuse(Quoted(word), " is not an integer");
    return value;
  }

  static double ToReal(const std::string& word) {
    double value = 0;
    if (!absl::SimpleAtod(word, &value)) Refuse(Quoted(word), " is not a number");
    return value;
  }

  static DType ToDType(const std::string& word) {
    const std::optional<DType> dtype = DTypeNamed(word);
    if (!dtype) Refuse(Quoted(word), " is not a type");
    return *dtype;
  }

  void Descend() {
    if (++depth_ > kDeepestNesting) Refuse("the text nests too deeply");
  }

  Dim ParseFactor() {
    if (Accept("?")) return Dim::Unknown();
    const int sign = Accept("-") ? -1 : 1;
    const std::string word = ParseWord();
    if (!word.empty() && absl::ascii_isdigit(word[0])) return ToInteger(word) * sign;
    if (!Accept("(")) return symbols_.try_emplace(word, Dim::Unknown(word)).first->second * sign;

    static const std::map<std::string, Dim (*)(const Dim&, const Dim&)> functions = {
        {"floordiv", Dim::FloorDiv}, {"min", Dim::Min}, {"max", Dim::Max}, {"broadcast", Dim::Broadcast}};
    if (!functions.contains(word)) Refuse(Quoted(word), " is not a function of dimensions");
    Descend();
    Dim result = ParseDim();
    while (Accept(",")) result = functions.at(word)(result, ParseDim());
    Expect(")");
    --depth_;
    return result * sign;
  }

  Dim ParseDim() {
    Dim sum = 0;
    do {
      Dim product = ParseFactor();
      while (Accept("*")) product = product * ParseFactor();
      sum = sum + product;
    } while (Accept("+") || Peek("-"));
    return sum;
  }

  std::optional<Shape> ParseShape() {
    Expect("[");
    if (Accept("*]")) return std::nullopt;
    Shape shape;
    ParseList("]", [&] { shape.push_back(ParseDim()); });
    return shape;
  }

  PartialShape ParseStaticShape() {
    const std::optional<Shape> shape = ParseShape();
    if (shape && !StaticDims(*shape)) Refuse("expected numbers in ", ToString(*shape));
    return shape ? StaticDims(*shape) : std::nullopt;
  }

  Type ParseType() {
    const bool is_sequence = Accept("sequence");
    if (is_sequence) Expect("<");
    const DType dtype = ToDType(ParseWord());
    Type type = {dtype, ParseShape(), is_sequence};
    if (is_sequence) Expect(">");
    return type;
  }

  Tensor ParseTensor(DType dtype) {
    const PartialShape dims = ParseStaticShape();
    if (!dims) Refuse("a constant needs a shape");
    Expect("{");
    if (Accept("...}")) {
      if (dtype == DType::kString) return Tensor::Splat(Tensor::FromStrings({}, {""}), *dims);
      return Tensor::Splat(Tensor::FromBytes(dtype, {}, Bytes::Own(std::string(WidthOf(dtype), '\0'))), *dims);
    }
    std::vector<std::string> words;
    ParseList("}", [&] { words.push_back(ParseWord(true)); });
    const Tensor elements = ToVector(dtype, words);
    return words.size() == 1 && CheckedProduct(*dims) > 1 ? Tensor::Splat(elements, *dims) : elements.Reshaped(*dims);
  }

  static Tensor ToVector(DType dtype, const std::vector<std::string>& words) {
    const Ints dims = {std::ssize(words)};
    if (dtype == DType::kString) return Tensor::FromStrings(dims, words);
    if (IsFloat(dtype)) {
      std::vector<double> reals;
      for (const std::string& word : words) reals.push_back(ToReal(word));
      return Tensor::FromDoubles(dtype, dims, reals);
    }
    Ints integers;
    for (const std::string& word : words) integers.push_back(ToInteger(word));
    return Tensor::FromInts(dtype, dims, integers);
  }

  Attr ParseSingleAttr() {
    if (Peek("\"")) return ParseString();
    if (Accept("shape")) return ParseStaticShape();
    const std::string word = ParseWord(true);
    if (const std::optional<DType> dtype = DTypeNamed(word))
      return Peek("[") ? Attr(ParseTensor(*dtype)) : Attr(*dtype);
    return word.find_first_of(".en") == std::string::npos ? Attr(ToInteger(word)) : Attr(ToReal(word));
  }

  template <typename T>
  static std::vector<T> ListOf(const std::vector<Attr>& items) {
    std::vector<T> values;
    for (const Attr& item : items) {
      if (item.GetIf<T>() == nullptr) Refuse("a list mixes kinds of values");
      values.push_back(*item.GetIf<T>());
    }
    return values;
  }

  Attr ParseAttr() {
    if (!Accept("[")) return ParseSingleAttr();
    std::vector<Attr> items;
    ParseList("]", [&] { items.push_back(ParseSingleAttr()); });
    if (items.empty() || items[0].GetIf<int64_t>()) return ListOf<int64_t>(items);
    if (items[0].GetIf<double>()) return ListOf<double>(items);
    if (items[0].GetIf<std::string>()) return ListOf<std::string>(items);
    if (items[0].GetIf<DType>()) return ListOf<DType>(items);
    return ListOf<PartialShape>(items);
  }

  Value* ParseOperand(Graph& graph) {
    if (Accept("none")) return nullptr;
    if (!Accept("%")) return graph.Constant(ParseTensor(ToDType(ParseWord())));
    const std::string name = ParseValueName();
    const auto found = values_.find(name);
    if (found == values_.end() || !found->second->graph()->Encloses(&graph)) Refuse(Quoted(name), " is not defined");
    return found->second;
  }

  // A quoted name never collides with a numbered one.
  std::string ParseValueName() { return Peek("\"") ? "\"" + ParseString() : ParseWord(); }

  void ParseNode(Graph& graph) {
    std::vector<std::string> names;
    if (Peek("%")) {
      ParseList("=", [&] {
        Expect("%");
        names.push_back(ParseValueName());
      });
    }
    const std::string op = ParseWord();
    Values inputs;
    Expect("(");
    ParseList(")", [&] { inputs.push_back(ParseOperand(graph)); });
    Attrs attrs;
    if (Accept("{")) {
      ParseList("}", [&] {
        const std::string name = ParseWord();
        Expect("=");
        attrs.Set(name, ParseAttr());
      });
    }
    Node* node = graph.Append(op, inputs, attrs, names.size());
    for (Value* output : Peek(":") ? node->outputs() : Values{}) {
      Expect(output->index() == 0 ? ":" : ",");
      output->set_type(ParseType());
    }
    while (Accept("region")) {
      node->AddRegion(graph.NewRegion());
      ParseRegion(*node->regions().back());
    }
    for (Value* output : node->outputs()) values_[names[output->index()]] = output;
  }

  void ParseRegion(Graph& graph) {
    Descend();
    Expect("(");
    ParseList(")", [&] {
      Expect("%");
      const std::string name = ParseValueName();
      Expect(":");
      const bool is_numbered = absl::ascii_isdigit(name[0]);
      values_[name] = graph.AddInput(ParseType(), is_numbered ? "" : name.substr(name[0] == '"' ? 1 : 0));
    });
    Expect("{");
    while (!Accept("return")) ParseNode(graph);
    Values outputs;
    std::vector<std::string> names;
    ParseList("}", [&] {
      outputs.push_back(ParseOperand(graph));
      if (outputs.back() == nullptr) Refuse("an output cannot be omitted");
      names.push_back(Accept("as") ? ParseString() : "");
    });
    graph.SetOutputs(outputs);
    if (graph.parent() == nullptr) graph.set_output_names(names);
    --depth_;
  }

  std::string_view text_;
  std::string_view rest_;
  std::map<std::string, Value*> values_;
  std::map<std::string, Dim> symbols_;
  int depth_ = 0;
};

}  // namespace

std::unique_ptr<Graph> ParseGraph(std::string_view text) { return Parser(text).Parse(); }

}  // namespace tf2onnx
