#include "export/names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "support/text.h"

namespace tf2onnx {
namespace {

constexpr size_t kLongestName = 64;

// "input_ids" for "input_ids:0"
std::string Identifier(std::string_view name) {
  if (name.ends_with(":0")) name.remove_suffix(2);
  std::string result = ShortName(name);
  std::ranges::replace_if(result, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return result;
}

}  // namespace

std::string NameTable::Claim(std::string_view wanted) {
  const bool is_text = IsValidUtf8(wanted) && wanted.find('\0') == std::string_view::npos;
  std::string stem = is_text ? std::string(wanted) : Printable(wanted);
  if (stem.empty()) stem = "value";
  std::string name = stem;
  while (!last_suffix_.try_emplace(name, 0).second) name = absl::StrCat(stem, "_", ++last_suffix_[stem]);
  return name;
}

std::string ShortName(std::string_view path) {
  if (path.size() > kLongestName) {
    const size_t slash = path.find('/', path.size() - kLongestName - 1);
    path.remove_prefix(slash == std::string_view::npos ? path.size() - kLongestName : slash + 1);
    const auto continues_character = [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80U; };
    while (!path.empty() && continues_character(path.front())) path.remove_prefix(1);
  }
  std::string name;
  for (size_t slash = path.find('/'); slash != std::string_view::npos; slash = path.find('/')) {
    const std::string_view scope = path.substr(0, slash + 1);
    if (!absl::StrContains(scope, "PartitionedCall")) name += scope;
    path.remove_prefix(scope.size());
  }
  return name.append(path);
}

DimNames::DimNames(const Graph& graph) {
  // Names that the user chose come first, and may repeat.
  for (const Values* values : {&graph.inputs(), &graph.outputs()}) {
    for (const Value* value : *values) {
      if (!value->has_rank()) continue;
      for (const Dim& dim : value->shape()) {
        const DimAtom* atom = AsAtom(dim);
        if (atom != nullptr && !atom->name.empty()) {
          names_.emplace(dim, table_.Has(atom->name) ? atom->name : table_.Claim(atom->name));
        }
      }
    }
  }
}

const std::string& DimNames::NameOf(const Dim& dim, std::string_view value, size_t axis) {
  if (const auto found = names_.find(dim); found != names_.end()) return found->second;
  std::string name = Formula(dim);
  if (name.empty()) name = absl::StrCat(Identifier(value), "_dim", axis);
  return names_[dim] = table_.Claim(name);
}

std::string DimNames::Formula(const Dim& dim) const {
  std::string formula;
  for (const DimTerm& term : dim.terms()) {
    std::vector<std::string> factors;
    if (term.coefficient != 1) factors.push_back(absl::StrCat(term.coefficient));
    for (const auto& atom : term.factors) {
      const auto found = names_.find(DimOfAtom(atom));
      if (found == names_.end()) return {};
      factors.push_back(found->second);
    }
    absl::StrAppend(&formula, formula.empty() || term.coefficient < 0 ? "" : "+", absl::StrJoin(factors, "*"));
  }
  if (dim.constant_term() != 0) absl::StrAppend(&formula, dim.constant_term() > 0 ? "+" : "", dim.constant_term());
  return formula;
}

}  // namespace tf2onnx
