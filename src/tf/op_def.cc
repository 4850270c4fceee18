#include "tf/op_def.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "support/error.h"
#include "support/text.h"
#include "tf/graph_def.h"

namespace tf2onnx::tf {
namespace {

// tools/scripts/generate_op_defs.py describes the format.
constexpr std::string_view kRows[] = {
#include "tf/op_defs.inc"
};

// Far above any real Split or Unpack, and low enough that a damaged count cannot exhaust memory.
constexpr int64_t kMostOutputs = 1 << 20;

std::string_view OpOfRow(std::string_view row) { return row.substr(0, row.find(' ')); }

int64_t ParseInt(std::string_view text) {
  int64_t value = 0;
  if (!absl::SimpleAtoi(text, &value)) Bug("bad integer in the op table: ", text);
  return value;
}

double ParseFloat(std::string_view text) {
  double value = 0;
  if (!absl::SimpleAtod(text, &value)) Bug("bad number in the op table: ", text);
  return value;
}

DType ParseType(std::string_view text) { return DTypeFromEnum(ParseInt(text)); }

std::string ParseString(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      result += text[i];
      continue;
    }
    std::string byte;
    if (!absl::HexStringToBytes(text.substr(i + 1, 2), &byte)) Bug("bad escape in the op table: ", text);
    result += byte;
    i += 2;
  }
  return result;
}

template <typename T>
std::vector<T> ParseList(std::string_view text, T (*parse)(std::string_view)) {
  std::vector<T> values;
  for (size_t end = text.find(','); end != std::string_view::npos; end = text.find(',')) {
    values.push_back(parse(text.substr(0, end)));
    text.remove_prefix(end + 1);
  }
  return values;
}

Attr ParseDefault(char kind, std::string_view text) {
  switch (kind) {
    case 'i':
      return ParseInt(text);
    case 'f':
      return ParseFloat(text);
    case 's':
      return ParseString(text);
    case 't':
      return ParseType(text);
    case 'h':
      return text == "?" ? PartialShape() : PartialShape(ParseList(text, ParseInt));
    case 'I':
      return ParseList(text, ParseInt);
    case 'F':
      return ParseList(text, ParseFloat);
    case 'S':
      return ParseList(text, ParseString);
    case 'T':
      return ParseList(text, ParseType);
    case 'H':
      return std::vector<PartialShape>();
    default:
      Bug("bad default in the op table: ", text);
  }
}

OutputArg ParseOutput(std::string_view field) {
  const size_t colon = field.find(':');
  OutputArg output{.name = std::string(field.substr(0, colon))};
  std::string_view type = field.substr(colon + 1);
  if (const size_t at = type.find('@'); at != std::string_view::npos) {
    output.type_input = static_cast<int>(ParseInt(type.substr(at + 1)));
    type = type.substr(0, at);
  }
  if (const size_t star = type.find('*'); star != std::string_view::npos) {
    output.count_attr = type.substr(star + 1);
    output.is_type_list = output.count_attr.empty();
    type = type.substr(0, star);
  }
  if (absl::ascii_isdigit(static_cast<unsigned char>(type[0]))) {
    output.dtype = ParseType(type);
  } else {
    output.type_attr = type;
  }
  return output;
}

OpDef ParseRow(std::string_view row) {
  OpDef op;
  for (const std::string_view field : absl::StrSplit(row, ' ')) {
    if (field == "!") {
      op.is_stateful = true;
    } else if (field[0] == '>') {
      op.outputs.push_back(ParseOutput(field.substr(1)));
    } else if (const size_t equals = field.find('='); equals != std::string_view::npos) {
      op.defaults.Set(field.substr(0, equals), ParseDefault(field[equals + 1], field.substr(equals + 2)));
    }
  }
  return op;
}

const Attrs& HolderOf(std::string_view name, const Attrs& attrs, const Attrs& defaults) {
  return attrs.Has(name) ? attrs : defaults;
}

}  // namespace

Attrs OpDef::Complete(const Attrs& attrs) const {
  Attrs result = defaults;
  for (const auto& [name, value] : attrs) {
    if (!name.starts_with('_')) result.Set(name, value);
  }
  return result;
}

int64_t OpDef::LengthOf(const OutputArg& output, const Attrs& attrs) const {
  if (output.is_type_list) {
    return std::ssize(HolderOf(output.type_attr, attrs, defaults).DataTypeList(output.type_attr));
  }
  if (output.count_attr.empty()) return 1;
  const int64_t count = HolderOf(output.count_attr, attrs, defaults).Int(output.count_attr);
  if (count < 0 || count > kMostOutputs) {
    Unreadable("attribute ", Quoted(output.count_attr), " asks for ", count, " outputs; the limit is ", kMostOutputs);
  }
  return count;
}

std::vector<DType> OpDef::OutputTypes(const Attrs& attrs) const {
  std::vector<DType> types;
  for (const OutputArg& output : outputs) {
    const Attrs& holder = HolderOf(output.type_attr, attrs, defaults);
    if (output.is_type_list) {
      const std::vector<DType>& list = holder.DataTypeList(output.type_attr);
      types.insert(types.end(), list.begin(), list.end());
    } else {
      const bool has_no_attr = output.type_attr.empty() || (output.type_input >= 0 && !holder.Has(output.type_attr));
      const DType dtype = has_no_attr ? output.dtype : holder.DataType(output.type_attr);
      types.insert(types.end(), static_cast<size_t>(LengthOf(output, attrs)), dtype);
    }
  }
  return types;
}

void OpDef::AddTypesOfInputs(const std::vector<DType>& input_types, Attrs& attrs) const {
  for (const OutputArg& output : outputs) {
    if (output.type_input < 0 || output.type_input >= std::ssize(input_types) || attrs.Has(output.type_attr)) continue;
    attrs.Set(output.type_attr, input_types[output.type_input]);
  }
}

const OpDef* FindOpDef(std::string_view op) {
  static std::mutex mutex;
  static std::map<std::string_view, OpDef> parsed;
  const std::scoped_lock lock(mutex);
  if (const auto found = parsed.find(op); found != parsed.end()) return &found->second;

  const auto* row = std::partition_point(std::begin(kRows), std::end(kRows),
                                         [&](std::string_view candidate) { return OpOfRow(candidate) < op; });
  if (row == std::end(kRows) || OpOfRow(*row) != op) return nullptr;
  return &parsed.emplace(OpOfRow(*row), ParseRow(*row)).first->second;
}

}  // namespace tf2onnx::tf
