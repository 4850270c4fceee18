#include "import/slices.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

constexpr size_t kMostPieces = 10'000;  // They are compared in pairs.

void AppendBigEndian(std::string& key, uint64_t value, int width) {
  for (int byte = width - 1; byte >= 0; --byte) key += static_cast<char>(byte < 8 ? value >> (8U * byte) : 0);
}

// Keys sort as their numbers do: n bytes start with n one bits, and hold 7n - 1 bits of the value.
void AppendOrdered(std::string& key, int64_t value) {
  if (value < 0) {
    key += '\x7F';  // Only -1 occurs.
    return;
  }
  int width = 1;
  while (width < 9 && value >> ((7 * width) - 1) != 0) ++width;
  const size_t start = key.size();
  AppendBigEndian(key, value, width);
  for (int bit = 0; bit < width; ++bit) {
    char& byte = key[start + (bit / 8)];
    byte = static_cast<char>(byte | (0x80 >> (bit % 8)));
  }
}

Ints LengthsOf(const Extents& extents) {
  Ints lengths;
  for (const Extent& extent : extents) lengths.push_back(extent.length);
  return lengths;
}

Extents Intersection(Extents a, const Extents& b) {
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const int64_t start = std::max(a[axis].start, b[axis].start);
    const int64_t end = std::min(a[axis].start + a[axis].length, b[axis].start + b[axis].length);
    a[axis] = {start, std::max<int64_t>(end - start, 0)};
  }
  return a;
}

// Calls `copy` for each run of elements that is contiguous in both slices. Offsets count elements.
void ForEachRun(const Extents& from, const Extents& to,
                const std::function<void(int64_t from_offset, int64_t to_offset, int64_t count)>& copy) {
  const Extents common = Intersection(from, to);
  int64_t run = 1;
  for (size_t axis = common.size(); axis-- > 0;) {
    run *= common[axis].length;
    if (from[axis] != to[axis]) break;
  }
  const int64_t total = CheckedProduct(LengthsOf(common));
  const auto offset_in = [&](const Extents& slice, int64_t position) {
    int64_t offset = 0;
    int64_t stride = 1;
    for (size_t axis = common.size(); axis-- > 0;) {
      offset += (common[axis].start - slice[axis].start + (position % common[axis].length)) * stride;
      position /= common[axis].length;
      stride *= slice[axis].length;
    }
    return offset;
  };
  for (int64_t position = 0; position < total; position += run) {
    copy(offset_in(from, position), offset_in(to, position), run);
  }
}

bool Tiles(DType dtype, const Extents& wanted, const std::vector<Piece>& pieces) {
  int64_t covered = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].tensor.dtype() != dtype || pieces[i].tensor.dims() != LengthsOf(pieces[i].extents)) return false;
    for (size_t j = 0; j < i; ++j) {
      if (Overlap(pieces[i].extents, pieces[j].extents)) return false;
    }
    covered += CheckedProduct(LengthsOf(Intersection(pieces[i].extents, wanted)));
  }
  return covered == CheckedProduct(LengthsOf(wanted));
}

Tensor CopyStrings(const Extents& wanted, const std::vector<Piece>& pieces) {
  std::vector<std::string> result(CheckedProduct(LengthsOf(wanted)));
  for (const Piece& piece : pieces) {
    const std::vector<std::string> strings = piece.tensor.ToStrings();
    ForEachRun(piece.extents, wanted, [&](int64_t from, int64_t to, int64_t count) {
      std::copy_n(strings.begin() + from, count, result.begin() + to);
    });
  }
  return Tensor::FromStrings(LengthsOf(wanted), std::move(result));
}

Tensor CopyNumbers(DType dtype, const Extents& wanted, const std::vector<Piece>& pieces) {
  const int64_t width = WidthOf(dtype);
  Buffer result(CheckedProduct(LengthsOf(wanted)) * width);
  for (const Piece& piece : pieces) {
    const Bytes bytes = piece.tensor.ReadBytes();
    ForEachRun(piece.extents, wanted, [&](int64_t from, int64_t to, int64_t count) {
      std::memcpy(result.data() + (to * width), bytes.data() + (from * width), count * width);
    });
    bytes.ReleasePages();
  }
  return Tensor::FromBytes(dtype, LengthsOf(wanted), std::move(result).Share());
}

}  // namespace

SliceSpec ParseSliceSpec(std::string_view text) {
  const auto number = [&](std::string_view digits) {
    int64_t value = 0;
    if (!absl::SimpleAtoi(digits, &value)) Unreadable("the graph asks for the malformed slice ", Quoted(text));
    return value;
  };
  SliceSpec spec;
  const std::vector<std::string_view> words = absl::StrSplit(text, ' ');
  for (size_t i = 0; i + 1 < words.size(); ++i) spec.whole_dims.push_back(number(words[i]));
  for (const std::string_view axis : absl::StrSplit(words.back(), ':', absl::SkipEmpty())) {
    const size_t comma = axis.find(',');
    spec.extents.push_back(axis == "-" ? Extent{}
                                       : Extent{number(axis.substr(0, comma)), number(axis.substr(comma + 1))});
  }
  return spec;
}

std::string SliceKey(std::string_view tensor_key, const Extents& extents) {
  std::string key(1, '\0');
  for (const char c : tensor_key) {
    key += c;
    if (c == '\0' || c == '\xFF') key += static_cast<char>(~c);
  }
  key.append("\0\1", 2);
  const int rank_width = extents.empty() ? 0 : 1;
  key += static_cast<char>(rank_width);
  AppendBigEndian(key, extents.size(), rank_width);
  for (const Extent& extent : extents) {
    AppendOrdered(key, extent.start);
    AppendOrdered(key, extent.length);
  }
  return key;
}

Extents Resolved(Extents extents, const Ints& dims) {
  if (extents.size() != dims.size()) Unreadable("a slice has another rank than its tensor, ", ToString(dims));
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Extent& extent = extents[axis];
    if (extent.length == -1) extent.length = dims[axis];
    if (extent.start < 0 || extent.length < 0 || extent.length > dims[axis] - extent.start) {
      Unreadable("a slice lies outside its tensor, of shape ", ToString(dims));
    }
  }
  return extents;
}

bool Overlap(const Extents& a, const Extents& b) {
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const int64_t end = std::min(a[axis].start + a[axis].length, b[axis].start + b[axis].length);
    if (std::max(a[axis].start, b[axis].start) >= end) return false;
  }
  return true;
}

std::optional<Tensor> Assemble(DType dtype, const Extents& wanted, const std::vector<Piece>& pieces) {
  if (pieces.size() > kMostPieces) Unreadable("a tensor has more slices than the limit, ", kMostPieces);
  if (!Tiles(dtype, wanted, pieces)) return std::nullopt;
  if (pieces.size() == 1 && pieces[0].extents == wanted) return pieces[0].tensor;
  if (dtype == DType::kString) return CopyStrings(wanted, pieces);
  return Tensor::Deferred(dtype, LengthsOf(wanted), {},
                          [=](const std::vector<Tensor>& /*sources*/) { return CopyNumbers(dtype, wanted, pieces); });
}

}  // namespace tf2onnx
