#include "tf/op_def.h"

#include <absl/container/node_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <span>

#include "support/error.h"
#include "support/text.h"
#include "tf/graph_def.h"

namespace tf2onnx::tf {
namespace {

// tools/generate/op_defs.py describes the format.
constexpr std::string_view kRows[] = {
#include "tf/op_defs.inc"
};

constexpr std::string_view kTextRows[] = {
#include "tf/text_op_defs.inc"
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
    case 'b':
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
    case 'B':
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

OpArg ParseArg(std::string_view name, std::string_view type) {
  OpArg arg{.name = std::string(name)};
  if (const size_t at = type.find('@'); at != std::string_view::npos) {
    arg.type_input = static_cast<int>(ParseInt(type.substr(at + 1)));
    type = type.substr(0, at);
  }
  if (const size_t star = type.find('*'); star != std::string_view::npos) {
    arg.count_attr = type.substr(star + 1);
    arg.is_type_list = arg.count_attr.empty();
    type = type.substr(0, star);
  }
  if (absl::ascii_isdigit(static_cast<unsigned char>(type[0]))) {
    arg.dtype = ParseType(type);
    arg.is_quantized = EnumOfDType(arg.dtype) != ParseInt(type);
  } else {
    arg.type_attr = type;
  }
  return arg;
}

OpDef ParseRow(std::string_view row) {
  OpDef op;
  for (const std::string_view field : absl::StrSplit(row, ' ')) {
    if (field == "!") {
      op.is_stateful = true;
    } else if (field == "-") {
      op.runs_in_tensorflow = false;
    } else if (field[0] == '<') {
      op.inputs.push_back(ParseArg("", field.substr(1)));
    } else if (field[0] == '>') {
      const size_t colon = field.find(':');
      op.outputs.push_back(ParseArg(field.substr(1, colon - 1), field.substr(colon + 1)));
    } else if (const size_t mark = field.find_first_of("=~/"); mark != std::string_view::npos) {
      const std::string name(field.substr(0, mark));
      if (field[mark] == '/') {
        op.attr_defs[name].families = field.substr(mark + 1);
      } else {
        op.attr_defs[name].kind = field[mark + 1];
      }
      if (field[mark] == '=') op.defaults.Set(name, ParseDefault(field[mark + 1], field.substr(mark + 2)));
    }
  }
  return op;
}

char FamilyOf(DType dtype) {
  if (dtype == DType::kBool) return 'b';
  if (IsInteger(dtype)) return 'i';
  if (IsFloat(dtype)) return 'f';
  if (IsComplex(dtype)) return 'c';
  return dtype == DType::kString ? 's' : 'h';
}

bool Allows(std::string_view families, DType dtype) {
  const auto has = [&](char family) { return families.find(family) != std::string_view::npos; };
  return families.empty() || has(FamilyOf(dtype)) || (IsInteger(dtype) && has('q'));
}

const Attrs* HolderOf(std::string_view name, const Attrs* attrs, const Attrs* defaults) {
  return attrs->Has(name) ? attrs : defaults;
}

}  // namespace

Attrs OpDef::Complete(const Attrs& attrs) const {
  Attrs result = defaults;
  for (const auto& [name, value] : attrs) {
    if (!name.starts_with('_')) result.Set(name, value);
  }
  return result;
}

int64_t OpDef::LengthOf(const OpArg& arg, const Attrs& attrs) const {
  if (arg.is_type_list) {
    return std::ssize(HolderOf(arg.type_attr, &attrs, &defaults)->DataTypeList(arg.type_attr));
  }
  if (arg.count_attr.empty()) return 1;
  const int64_t count = HolderOf(arg.count_attr, &attrs, &defaults)->Int(arg.count_attr);
  if (count < 0 || count > kMostOutputs) {
    Unreadable("attribute ", Quoted(arg.count_attr), " asks for ", count, " outputs; the limit is ", kMostOutputs);
  }
  return count;
}

std::vector<const OpArg*> OpDef::ArgsOfInputs(size_t count, const Attrs& attrs) const {
  const auto lists = static_cast<size_t>(std::ranges::count_if(inputs, &OpArg::is_list));
  const size_t singles = inputs.size() - lists;
  if (count < singles || (lists == 0 && count > singles)) {
    Refuse("it has ", Count(static_cast<int64_t>(count), "input"), ", but the op takes ", lists > 0 ? "at least " : "",
           singles);
  }
  std::vector<const OpArg*> args;
  for (const OpArg& arg : inputs) {
    size_t length = arg.is_list() ? count - singles : 1;
    if (arg.is_list() && lists > 1) {
      const std::string& name = arg.is_type_list ? arg.type_attr : arg.count_attr;
      if (!HolderOf(name, &attrs, &defaults)->Has(name)) return {};
      length = static_cast<size_t>(LengthOf(arg, attrs));
    }
    args.insert(args.end(), length, &arg);
  }
  if (args.size() != count) args.clear();
  return args;
}

void OpDef::CheckInputs(const std::vector<DType>& input_types, const Attrs& attrs) const {
  const std::vector<const OpArg*> args = ArgsOfInputs(input_types.size(), attrs);
  std::map<std::string_view, size_t> first_with_attr;
  for (size_t i = 0; i < args.size(); ++i) {
    const OpArg& arg = *args[i];
    const DType dtype = input_types[i];
    // The output of a custom op, or a resource, whose handle has been replaced by its contents.
    if (dtype == DType::kInvalid || arg.dtype == DType::kResource) continue;
    const auto def = attr_defs.find(arg.type_attr);
    const bool is_allowed = arg.type_attr.empty() ? FamilyOf(dtype) == FamilyOf(arg.dtype)
                                                  : def == attr_defs.end() || Allows(def->second.families, dtype);
    if (!is_allowed) Refuse("input ", i, " has type ", dtype, ", which the op does not take");
    if (arg.type_attr.empty() || arg.is_type_list) continue;
    const size_t first = first_with_attr.try_emplace(arg.type_attr, i).first->second;
    if (input_types[first] != dtype) {
      Refuse("inputs ", first, " and ", i, " must have one type, but are ", input_types[first], " and ", dtype);
    }
  }
}

std::vector<DType> OpDef::OutputTypes(const Attrs& attrs) const {
  std::vector<DType> types;
  for (const OpArg& output : outputs) {
    const Attrs& holder = *HolderOf(output.type_attr, &attrs, &defaults);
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
  for (const OpArg& output : outputs) {
    if (output.type_input < 0 || output.type_input >= std::ssize(input_types) || attrs.Has(output.type_attr)) continue;
    attrs.Set(output.type_attr, input_types[output.type_input]);
  }
}

const OpDef* FindOpDef(std::string_view op) {
  static std::mutex mutex;
  static absl::node_hash_map<std::string_view, OpDef> parsed;
  const std::scoped_lock lock(mutex);
  if (const auto found = parsed.find(op); found != parsed.end()) return &found->second;

  using Rows = std::span<const std::string_view>;
  for (const Rows rows : {Rows(kRows), Rows(kTextRows)}) {
    const auto row = std::ranges::lower_bound(rows, op, {}, OpOfRow);
    if (row != rows.end() && OpOfRow(*row) == op) return &parsed.emplace(OpOfRow(*row), ParseRow(*row)).first->second;
  }
  return nullptr;
}

}  // namespace tf2onnx::tf
