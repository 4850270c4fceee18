#include "cli/verify/npz.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "export/zip_writer.h"
#include "import/archive.h"
#include "import/input_files.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHighestRank = 64;

// The header is a Python dict, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
std::string_view Field(std::string_view header, std::string_view opening, char closing) {
  const size_t start = header.find(opening);
  const size_t end = start == std::string_view::npos ? start : header.find(closing, start + opening.size());
  if (end == std::string_view::npos) Unreadable("its header does not describe a plain array");
  return header.substr(start + opening.size(), end - start - opening.size());
}

Ints ParseShape(std::string_view text) {
  Ints dims;
  for (const std::string_view part : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(part, &dims.emplace_back()) || dims.back() < 0 || dims.size() > kHighestRank) {
      Unreadable("its shape is malformed");
    }
  }
  return dims;
}

std::string Utf8OfUtf32(std::string_view units) {
  std::string text;
  for (size_t i = 0; i < units.size(); i += 4) {
    uint32_t code = 0;
    std::memcpy(&code, units.data() + i, 4);
    if (code < 0x80U) {
      text += static_cast<char>(code);
      continue;
    }
    unsigned following = 1U + static_cast<unsigned>(code >= 0x800U) + static_cast<unsigned>(code >= 0x10000U);
    text += static_cast<char>((0xFF80U >> following) | (code >> (6 * following)));
    while (following-- > 0) text += static_cast<char>(0x80U | ((code >> (6 * following)) & 0x3FU));
  }
  return text;
}

Tensor ReadStrings(const Ints& dims, std::string_view data, size_t width, bool is_unicode) {
  std::vector<std::string> texts;
  for (size_t start = 0; start < data.size(); start += width) {
    const std::string_view stored = data.substr(start, width);
    std::string& text = texts.emplace_back(is_unicode ? Utf8OfUtf32(stored) : std::string(stored));
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return Tensor::FromStrings(dims, std::move(texts));
}

DType NumericType(char kind, size_t width) {
  if (kind == 'b' && width == 1) return DType::kBool;
  const std::map<char, std::string_view> stems = {{'f', "float"}, {'i', "int"}, {'u', "uint"}};
  const auto stem = stems.find(kind);
  if (stem == stems.end()) return DType::kInvalid;
  return DTypeNamed(absl::StrCat(stem->second, width * 8)).value_or(DType::kInvalid);
}

Tensor ReadNpy(const Bytes& file) {
  if (!file.view().starts_with(kMagic)) Unreadable("it is not a NumPy array");
  const size_t length_size = file.Slice(kMagic.size(), 2).view()[0] == 1 ? 2 : 4;
  const size_t header_start = kMagic.size() + 2 + length_size;
  uint32_t header_size = 0;
  std::memcpy(&header_size, file.Slice(header_start - length_size, length_size).data(), length_size);
  const std::string_view header = file.Slice(header_start, header_size).view();
  const Bytes data = file.Slice(file.view().substr(header_start + header_size));

  const std::string_view type = Field(header, "'descr': '", '\'');
  if (type == "|O") Unreadable("it holds Python objects; store text with dtype str or bytes");
  uint32_t units = 0;
  if (type.size() < 3 || type[0] == '>' || !absl::SimpleAtoi(type.substr(2), &units) || units == 0) {
    Unreadable("its type, ", Quoted(type), ", is not supported");
  }
  const char kind = type[1];
  const size_t width = size_t{units} * (kind == 'U' ? 4 : 1);
  Ints dims = ParseShape(Field(header, "'shape': (", ')'));
  double size = static_cast<double>(width);  // Cannot wrap around.
  for (const int64_t dim : dims) size *= static_cast<double>(dim);
  if (size != static_cast<double>(data.size())) Unreadable("its data does not match its shape");

  Ints perm(dims.size());
  std::iota(perm.begin(), perm.end(), 0);
  if (Field(header, "'fortran_order': ", ',') == "True") {
    std::ranges::reverse(dims);
    std::ranges::reverse(perm);
  }
  if (kind == 'S' || kind == 'U') return ReadStrings(dims, data.view(), width, kind == 'U').Transposed(perm);
  if (kind == 'c') {
    perm.push_back(std::ssize(dims));
    dims.push_back(2);
  }
  const DType dtype = kind == 'c' ? NumericType('f', width / 2) : NumericType(kind, width);
  if (dtype == DType::kInvalid) Unreadable("its type, ", Quoted(type), ", is not supported");
  return Tensor::FromBytes(dtype, dims, data).Transposed(perm);
}

std::string NpyFile(std::string_view type, const Ints& dims, std::string_view data) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kHeaderStart = kMagic.size() + 4;
  std::string header = absl::StrCat("{'descr': '", type, "', 'fortran_order': False, 'shape': (");
  for (const int64_t dim : dims) absl::StrAppend(&header, dim, ",");
  header += "), }";
  header.append(kAlignment - 1 - ((kHeaderStart + header.size()) % kAlignment), ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8U)};
  return absl::StrCat(kMagic, version_and_length, header, data);
}

std::string NpyOfStrings(const Tensor& tensor) {
  std::vector<std::string> texts = tensor.ToStrings();
  size_t longest = 1;
  for (const std::string& text : texts) longest = std::max(longest, text.size());
  std::string units;
  for (std::string& text : texts) {
    text.resize(longest);
    for (const char c : text) units += {c, 0, 0, 0};
  }
  return NpyFile(absl::StrCat("<U", longest), tensor.dims(), units);
}

std::string NpyOf(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return NpyOfStrings(tensor);
  if (dtype == DType::kBFloat16) return NpyOf(Tensor::FromDoubles(DType::kFloat32, tensor.dims(), tensor.ToDoubles()));
  // NumPy's letter for a kind is the first of its name.
  return NpyFile(absl::StrCat("<", NameOf(dtype).substr(0, 1), WidthOf(dtype)), tensor.dims(),
                 tensor.ReadBytes().view());
}

}  // namespace

void WriteNpz(const std::string& path, const std::map<std::string, Tensor>& arrays) {
  std::vector<Weight> entries;
  for (const auto& [name, array] : arrays) {
    const Bytes contents = Bytes::Own(NpyOf(array));
    entries.push_back({name + ".npy", Tensor::FromBytes(DType::kUInt8, {std::ssize(contents)}, contents)});
  }
  const OutputFile file(path);
  WriteZip(entries, file, [](uint64_t /*bytes*/) {});
  file.Publish();
}

std::map<std::string, Tensor> ReadNpz(const std::string& path) {
  InputFiles inputs;
  const ArchiveFiles entries = inputs.Checked([&] {
    const Bytes file = inputs.Map(path);
    if (!file.view().starts_with("PK")) Unreadable(Quoted(path), " is not an .npz file; write one with numpy.savez");
    return Unpack(file, path);
  });
  std::map<std::string, Tensor> arrays;
  for (const auto& [entry, contents] : entries) {
    const std::string name = entry.ends_with(".npy") ? entry.substr(0, entry.size() - 4) : entry;
    try {
      arrays.emplace(name, ReadNpy(contents));
    } catch (const Error& error) {
      Unreadable("cannot read ", Quoted(name), " in ", Quoted(path), ": ", error.what());
    }
  }
  return arrays;
}

}  // namespace tf2onnx::cli
