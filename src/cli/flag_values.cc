#include "cli/flag_values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "support/text.h"

namespace tf2onnx::cli {
namespace {

struct Bracketed {
  std::string name;
  std::optional<std::vector<std::string>> items;
};

// "name" or "name[a,b]"
Bracketed ParseBracketed(std::string_view flag, std::string_view text) {
  const size_t open = text.find('[');
  const std::string name(absl::StripAsciiWhitespace(text.substr(0, open)));
  if (name.empty() || text.find(']') != (open == std::string_view::npos ? open : text.size() - 1)) {
    UsageError(flag, " cannot read ", Quoted(text), "; write NAME or NAME[A,B,...]");
  }
  if (open == std::string_view::npos) return {name, std::nullopt};
  const std::string_view inside = absl::StripAsciiWhitespace(text.substr(open + 1, text.size() - open - 2));
  std::vector<std::string> items;
  if (!inside.empty()) items = absl::StrSplit(inside, ',');
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return {name, items};
}

int64_t ParseDimension(const std::string& text) {
  if (text == "None" || text == "?") return -1;
  int64_t size = 0;
  if (!absl::SimpleAtoi(text, &size)) {
    UsageError("--inputs has the dimension ", Quoted(text), "; give a size, or -1 for a dynamic one");
  }
  return size;
}

}  // namespace

std::string ParsePath(std::string_view flag, const std::string& text) {
  if (text.empty()) UsageError(flag, " takes a path, but it is empty");
  return text;
}

int ParseInteger(std::string_view flag, std::string_view text) {
  int value = 0;
  if (!absl::SimpleAtoi(text, &value) || value < 0) UsageError(flag, " takes a whole number, not ", Quoted(text));
  return value;
}

std::vector<std::string> ParseList(std::string_view text) {
  std::vector<std::string> items(1);
  bool in_brackets = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) == "\\," || text.substr(i, 2) == "\\[") {
      items.back() += text[++i];
      continue;
    }
    const char c = text[i];
    in_brackets = c == '[' || (in_brackets && c != ']');
    if (c == ',' && !in_brackets) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  std::erase(items, "");
  return items;
}

std::vector<InputSpec> ParseInputs(std::string_view text) {
  std::vector<InputSpec> specs;
  for (const std::string& item : ParseList(text)) {
    const auto [name, dims] = ParseBracketed("--inputs", item);
    InputSpec& spec = specs.emplace_back(InputSpec{name});
    if (!dims) continue;
    spec.shape.emplace();
    for (const std::string& dim : *dims) spec.shape->push_back(ParseDimension(dim));
  }
  return specs;
}

std::vector<InputDimNames> ParseDimNames(std::string_view text) {
  std::vector<InputDimNames> all;
  for (const std::string& item : ParseList(text)) {
    const auto [input, names] = ParseBracketed("--dim-names", item);
    if (!names) UsageError("--dim-names takes INPUT[NAME,...], as in 'x[batch,_,width]', not ", Quoted(item));
    all.push_back({input, *names});
  }
  return all;
}

}  // namespace tf2onnx::cli
