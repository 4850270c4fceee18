// String ops, as far as ONNX's few reach exactly.

#include "support/text.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "lower/registry.h"
#include "lower/shared/indexing.h"
#include "lower/shared/scatter.h"

namespace tf2onnx {
namespace {

using Strings = std::vector<std::string>;

Value* Text(const Builder& b, const std::string& text) { return b.Constant(Tensor::FromStrings({}, {text})); }

Value* Append(Builder& b, Value* front, Value* back) { return b.Op("StringConcat", {front, back}); }

std::string ConstantText(const OpContext& op, int64_t index, std::string_view what) {
  const Tensor& tensor = op.ConstantInput(index, what);
  if (tensor.dtype() != DType::kString || tensor.size() != 1) Refuse(what, " is not one string");
  return tensor.ToStrings().front();
}

// The Static forms of the regular expression ops have attributes where the others have inputs.
std::string TextOperand(const OpContext& op, int64_t index, std::string_view name) {
  return op.inputs().size() > 1 ? ConstantText(op, index, name) : op.String(name);
}

Values AsString(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  if (op.Int("width") > 0) Refuse("ONNX cannot pad a string to a width");
  if (x->dtype() == DType::kString) return {x};
  if (x->dtype() == DType::kBool) return {b.Where(x, Text(b, "true"), Text(b, "false"))};
  if (!IsInteger(x->dtype())) Refuse("ONNX does not define the digits that a ", x->dtype(), " prints with");
  // The fill is a printf flag, and these two mark positive numbers even without a width.
  if (const std::string& flag = op.String("fill"); (flag == "+" || flag == " ") && IsSignedInteger(x->dtype())) {
    return {Append(b, b.Where(b.Less(x, 0), Text(b, ""), Text(b, flag)), b.Cast(x, DType::kString))};
  }
  return {b.Cast(x, DType::kString)};
}

Values StringToNumber(OpContext& op) { return {op.builder().Cast(op.Input(0), op.OutputType())}; }

Values ChangeCase(OpContext& op) {
  Builder& b = op.builder();
  if (!op.String("encoding").empty()) Refuse("ONNX leaves the case of letters outside ASCII to the machine's locale");
  Value* x = op.Input(0);
  // The "C" locale is on every machine, and changes ASCII only. The extra string is for empty inputs, which fail.
  Value* padded = b.Concat({Flattened(b, x), b.Unsqueeze(Text(b, ""), {0})}, 0);
  const Attrs attrs = {{"case_change_action", op.name() == "StringLower" ? "LOWER" : "UPPER"},
                       {"is_case_sensitive", 1},
                       {"locale", "C"}};
  return {b.Reshape(b.Slice(b.Op("StringNormalizer", {padded}, attrs), 0, 0, -1), b.ShapeOf(x))};
}

Values StringJoin(OpContext& op) {
  Builder& b = op.builder();
  const std::string& separator = op.String("separator");
  Value* joined = op.Input(0);
  for (Value* part : op.Inputs(1)) {
    joined = Append(b, separator.empty() ? joined : Append(b, joined, Text(b, separator)), part);
  }
  return {joined};
}

// Joins each row of a ragged list of strings, by one column in each iteration.
Value* JoinRows(Builder& b, Value* pieces, Value* splits, const std::string& separator) {
  Value* lengths = LengthsFromSplits(b, splits);
  Value* starts = b.Slice(splits, 0, 0, -1);
  Value* nothing = Text(b, "");
  Value* padded = b.Concat({pieces, b.Unsqueeze(nothing, {0})}, 0);
  const auto append_column = [&](Builder& body, Value* column, const Values& state) {
    Value* joined = state[0];
    Value* exists = body.Less(column, lengths);
    if (!separator.empty()) {
      joined =
          Append(body, joined, body.Where(body.And(exists, body.Greater(column, 0)), Text(body, separator), nothing));
    }
    return LoopStep{
        .state = {Append(body, joined, body.Gather(padded, body.Where(exists, body.Add(starts, column), -1)))}};
  };
  Value* longest = b.Reduce("ReduceMax", b.Vector({0, lengths}), {0});
  return b.Loop(longest, nullptr, {Repeated(b, nothing, b.ShapeOf(lengths))}, append_column)[0];
}

Values ReduceJoin(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  Ints joined = NormalizeAxes(op.ConstantInts(1, "reduction_indices"), x->rank());
  // The axis that is listed first varies fastest.
  std::ranges::reverse(joined);
  Ints kept;
  Values dims;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (!Contains(joined, axis)) {
      kept.push_back(axis);
      dims.push_back(b.DimOf(x, axis));
    } else if (op.Bool("keep_dims")) {
      dims.push_back(b.Int(1));
    }
  }
  if (joined.empty()) return {x};
  x = b.Transpose(x, Concatenated(kept, joined));
  Value* row_count = ProductOf(b, b.ShapeOf(x, 0, std::ssize(kept)));
  Value* splits = b.Mul(b.Range(0, b.Add(row_count, 1)), ProductOf(b, b.ShapeOf(x, std::ssize(kept))));
  return {b.Reshape(JoinRows(b, Flattened(b, x), splits, op.String("separator")), dims)};
}

// Pieces of a vector of strings, in order, each with the position of the string that it is from.
struct Pieces {
  Value* texts;
  Value* row_ids;
};

Pieces Unsplit(Builder& b, Value* x) {
  x = Flattened(b, x);
  return {x, RowIndices(b, x)};
}

// ONNX splits at one delimiter, so a set of them takes one pass each.
Pieces SplitAt(Builder& b, Pieces pieces, const Strings& delimiters, bool keeps_empty, int64_t most_cuts = 0) {
  for (const std::string& delimiter : delimiters) {
    Attrs attrs = {{"delimiter", delimiter}};
    if (most_cuts > 0) attrs.Set("maxsplit", most_cuts);
    const Values split = b.MultiOp("StringSplit", {pieces.texts}, attrs, 2);
    Value* table = split[0];
    Value* stays = nullptr;
    if (keeps_empty) {
      // An empty string is one empty piece, where ONNX Runtime finds none.
      table = b.Concat({table, Repeated(b, Text(b, ""), {b.DimOf(table, 0), 1})}, 1);
      stays = b.Less(b.Range(0, b.DimOf(table, 1)), b.Unsqueeze(b.Max(split[1], 1), {1}));
    } else {
      stays = b.NotEqual(table, Text(b, ""));
    }
    Value* places = b.Op("NonZero", {stays});
    pieces = {b.Op("GatherND", {table, b.Transpose(places, {1, 0})}), b.Gather(pieces.row_ids, b.Gather(places, 0))};
  }
  return pieces;
}

Values AsSparse(Builder& b, const Pieces& pieces, Value* row_count) {
  Value* columns = PositionsInRows(b, pieces.row_ids, SplitsFromLengths(b, CountIds(b, pieces.row_ids, row_count)));
  return {b.Stack({pieces.row_ids, columns}, 1), pieces.texts, b.Vector({row_count, IdLimit(b, columns)})};
}

Strings EachCharacter(std::string characters) {
  std::ranges::sort(characters);
  characters.erase(std::unique(characters.begin(), characters.end()), characters.end());
  Strings each;
  for (const char c : characters) {
    if (!absl::ascii_isascii(c)) Refuse("splitting at a byte outside ASCII would cut characters apart");
    each.emplace_back(1, c);
  }
  return each;
}

Values StringSplit(OpContext& op) {
  Builder& b = op.builder();
  const std::string delimiters = ConstantText(op, 1, "delimiter");
  if (delimiters.empty()) Refuse("ONNX cannot split a string into bytes");
  Pieces whole = Unsplit(b, op.Input(0));
  const bool keeps_empty = !op.Bool("skip_empty");
  if (keeps_empty) {
    // Here an empty input has no pieces at all.
    Value* rows = TruePositions(b, b.NotEqual(whole.texts, Text(b, "")));
    whole = {b.Gather(whole.texts, rows), rows};
  }
  return AsSparse(b, SplitAt(b, whole, EachCharacter(delimiters), keeps_empty), b.SizeOf(op.Input(0)));
}

Values StringSplitV2(OpContext& op) {
  Builder& b = op.builder();
  const std::string separator = ConstantText(op, 1, "sep");
  const int64_t most_cuts = op.Int("maxsplit");
  const Pieces whole = Unsplit(b, op.Input(0));
  Value* row_count = b.SizeOf(op.Input(0));
  if (most_cuts == 0) return AsSparse(b, whole, row_count);
  if (!separator.empty()) return AsSparse(b, SplitAt(b, whole, {separator}, true, most_cuts), row_count);
  // Asked to split at white space, ONNX Runtime splits at spaces only.
  if (most_cuts > 0) Refuse("maxsplit needs a separator");
  return AsSparse(b, SplitAt(b, whole, EachCharacter(" \t\n\v\f\r"), false), row_count);
}

// Each row gets its n-grams of the first width, then those of the second, and so on.
Values StringNGrams(OpContext& op) {
  Builder& b = op.builder();
  constexpr int64_t kWidest = 64;
  if (op.Bool("preserve_short_sequences")) Refuse("preserve_short_sequences is not supported");
  Value* splits = b.Int64(op.Input(1));
  Value* lengths = LengthsFromSplits(b, splits);
  Value* word_count = b.DimOf(op.Input(0), 0);
  Value* pads = b.Constant(Tensor::FromStrings({2}, {op.String("left_pad"), op.String("right_pad")}));
  Value* words = b.Concat({op.Input(0), pads}, 0);
  Values ngrams;
  Values row_ids;
  Value* totals = b.Int(0);
  for (const int64_t width : op.IntList("ngram_widths")) {
    if (width < 1 || width > kWidest) Refuse("an n-gram's width must be between 1 and ", kWidest);
    const int64_t padding = op.Int("pad_width") < 0 ? width - 1 : std::min(op.Int("pad_width"), width - 1);
    // Without any word at all, not even padding makes n-grams.
    Value* counts = b.Mul(b.Max(b.Add(lengths, 2 * padding - width + 1), 0), b.Min(word_count, 1));
    Value* ngram_splits = SplitsFromLengths(b, counts);
    Value* rows = RowIdsFromSplits(b, ngram_splits);
    Value* ngram = nullptr;
    for (int64_t i = 0; i < width; ++i) {
      Value* column = b.Add(PositionsInRows(b, rows, ngram_splits), i - padding);
      Value* word = b.Add(b.Gather(splits, rows), column);
      if (padding > 0)
        word = b.Where(b.Less(column, 0), -2, b.Where(b.Less(column, b.Gather(lengths, rows)), word, -1));
      ngram = i == 0 ? b.Gather(words, word)
                     : Append(b, Append(b, ngram, Text(b, op.String("separator"))), b.Gather(words, word));
    }
    ngrams.push_back(ngram);
    row_ids.push_back(rows);
    totals = b.Add(totals, counts);
  }
  if (ngrams.empty()) Refuse("ngram_widths is empty");
  return {b.Gather(b.Concat(ngrams, 0), SortOrder(b, b.Concat(row_ids, 0))),
          b.Cast(SplitsFromLengths(b, totals), op.OutputType(1))};
}

Values RegexFullMatch(OpContext& op) {
  return {op.builder().Op("RegexFullMatch", {op.Input(0)}, {{"pattern", TextOperand(op, 1, "pattern")}})};
}

// Consumes one character of a pattern that stands for itself. Unescaped, those in `special` do not.
std::optional<char> TakeLiteral(std::string_view& pattern, std::string_view special) {
  if (pattern.empty() || special.find(pattern.front()) != std::string_view::npos) return std::nullopt;
  const bool is_escaped = pattern.front() == '\\';
  if (is_escaped) pattern.remove_prefix(1);
  if (pattern.empty()) return std::nullopt;
  const char c = pattern.front();
  pattern.remove_prefix(1);
  if (!is_escaped || absl::ascii_ispunct(c) || c == ' ') return c;
  const size_t control = std::string_view("tnvfr").find(c);
  return control != std::string_view::npos ? std::optional("\t\n\v\f\r"[control]) : std::nullopt;
}

// The strings that a pattern matches, if it is plain text or one class of listed characters, such as "[.,a-f]".
std::optional<Strings> MatchesOf(std::string_view pattern) {
  const bool is_class = pattern.starts_with('[') && pattern.ends_with(']') && !pattern.starts_with("[^");
  if (is_class) pattern = pattern.substr(1, pattern.size() - 2);
  const std::string_view special = is_class ? "[]" : "[](){}.*+?^$|";
  std::string characters;
  do {
    const std::optional<char> first = TakeLiteral(pattern, special);
    std::optional<char> last = first;
    if (is_class && pattern.size() > 1 && pattern.front() == '-') {
      pattern.remove_prefix(1);
      last = TakeLiteral(pattern, special);
    }
    if (!first || !last) return std::nullopt;
    const int from = static_cast<unsigned char>(*first);
    const int to = static_cast<unsigned char>(*last);
    if (from > to) return std::nullopt;
    for (int c = from; c <= to; ++c) characters.push_back(static_cast<char>(c));
  } while (!pattern.empty());
  return is_class ? EachCharacter(characters) : Strings{characters};
}

// ONNX cannot replace, but splitting at each match and joining with the replacement comes to the same.
Values RegexReplace(OpContext& op) {
  Builder& b = op.builder();
  const std::string pattern = TextOperand(op, 1, "pattern");
  const std::string rewrite = TextOperand(op, 2, "rewrite");
  const std::optional<Strings> matches = MatchesOf(pattern);
  if (!matches) Refuse("the pattern ", Quoted(pattern), " is neither plain text nor one class of listed characters");
  if (rewrite.find('\\') != std::string::npos) Refuse("the replacement ", Quoted(rewrite), " is not plain text");
  const bool is_global = op.Bool("replace_global");
  if (!is_global && matches->size() > 1) Refuse("a class of characters can be replaced only everywhere");

  Value* x = op.Input(0);
  const Pieces pieces = SplitAt(b, Unsplit(b, x), *matches, !rewrite.empty(), is_global ? 0 : 1);
  Value* splits = SplitsFromLengths(b, CountIds(b, pieces.row_ids, b.SizeOf(x)));
  return {b.Reshape(JoinRows(b, pieces.texts, splits, rewrite), b.ShapeOf(x))};
}

// A vocabulary table with one bucket for unknown words hashes them all to it.
Values StringToHashBucket(OpContext& op) {
  Builder& b = op.builder();
  if (op.Int("num_buckets") != 1) Refuse("ONNX cannot hash a string; hash outside the model, or use one bucket");
  return {b.Fill(b.ShapeOf(op.Input(0)), DType::kInt64, 0)};
}

}  // namespace

void RegisterTextOps(Registry& registry) {
  registry.Add("AsString", AsString).Limits("Floats, and padding to a width, are refused.");
  registry.Add("StringToNumber", StringToNumber).Limits("Text that is no number may not be reported.");
  registry.Add({"StringLower", "StringUpper"}, ChangeCase).Since(10).Limits("The encoding utf-8 is refused.");
  registry.Add("StringJoin", StringJoin).Since(20);
  registry.Add("ReduceJoin", ReduceJoin).Since(20).Limits("The axes must be constant.");
  registry.Add("StringSplit", StringSplit).Since(20).Limits("The delimiters must be constant, ASCII and not empty.");
  registry.Add("StringSplitV2", StringSplitV2)
      .Since(20)
      .Limits("The separator must be constant. Splitting at white space takes no maxsplit.");
  registry.Add("StringNGrams", StringNGrams).Since(20).Limits("preserve_short_sequences is refused.");
  registry.Add({"RegexFullMatch", "StaticRegexFullMatch"}, RegexFullMatch)
      .Since(20)
      .Limits("The pattern must be constant.");
  registry.Add({"RegexReplace", "StaticRegexReplace"}, RegexReplace)
      .Since(20)
      .Limits(
          "The pattern must be plain text or one class of listed ASCII characters, and the replacement plain text.");
  registry.Add({"StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong"}, StringToHashBucket)
      .Limits("More than one bucket is refused.");
}

}  // namespace tf2onnx
