#include "import/tfjs_weights.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "import/archive.h"
#include "import/gzip.h"
#include "import/json.h"
#include "import/tensor_proto.h"
#include "import/wire.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

Bytes Joined(const std::vector<Bytes>& parts, size_t size) {
  Buffer joined(size);
  char* end = joined.data();
  for (const Bytes& part : parts) end = std::copy_n(part.data(), part.size(), end);
  return std::move(joined).Share();
}

// The shards of one group, read as a single stream. A shard may end anywhere, even inside an element.
class ShardStream {
 public:
  ShardStream(const Json& paths, const Folder& folder) {
    for (const Json& path : paths) {
      const auto name = path.get<std::string>();
      paths_.push_back(folder.PathOf(name));
      Bytes shard = folder.Read(name);
      // A model that was fetched from a web server may have kept its transfer encoding.
      if (shard.view().starts_with(kGzipMagic)) shard = Decompressed(shard, paths_.back());
      left_ += shard.size();
      shards_.push_back(std::move(shard));
    }
  }

  Tensor TakeNumbers(DType dtype, const Ints& dims, const std::string& weight) {
    const size_t size = StoredElementCount(dims) * WidthOf(dtype);
    const std::vector<Bytes> parts = Take(size, weight);
    if (parts.size() == 1) return Tensor::FromBytes(dtype, dims, parts[0]);
    return Tensor::Deferred(dtype, dims, {}, [=](const std::vector<Tensor>& /*sources*/) {
      return Tensor::FromBytes(dtype, dims, Joined(parts, size));
    });
  }

  Tensor TakeStrings(const Ints& dims, const std::string& weight) {
    std::vector<std::string> strings;
    for (int64_t left = StoredElementCount(dims); left > 0; --left) {
      const Bytes prefix = Joined(Take(4, weight), 4);
      std::string_view length = prefix.view();
      std::string& text = strings.emplace_back();
      for (const Bytes& part : Take(TakeFixed(length, 4), weight)) text += part.view();
    }
    return Tensor::FromStrings(dims, std::move(strings));
  }

  // Shards have no checksums, so their total size is the only sign that they belong to the manifest.
  void CheckAllRead() const {
    if (left_ == 0) return;
    if (!damaged_gzip_.empty()) Unreadable(damaged_gzip_);
    Unreadable("its weights leave ", left_, " bytes of ", QuotedList(paths_, 3),
               " unused. Do these shards belong to another model?");
  }

 private:
  Bytes Decompressed(const Bytes& shard, const std::string& path) {
    try {
      const ArchiveFiles files = Unpack(shard, path);
      return files.size() == 1 ? files.begin()->second : shard;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnreadable) throw;
      // Weights may start with gzip's magic number by chance, in which case the sizes will add up.
      damaged_gzip_ = error.what();
      return shard;
    }
  }

  std::vector<Bytes> Take(size_t size, const std::string& weight) {
    if (size > left_) {
      if (!damaged_gzip_.empty()) Unreadable(damaged_gzip_);
      Unreadable("weight ", Quoted(weight), " needs ", size, " bytes, but only ", left_, " are left: shard ",
                 LikelyShortShard(), " is truncated. Was its download interrupted?");
    }
    left_ -= size;
    std::vector<Bytes> parts;
    while (size > 0) {
      const size_t taken = std::min(size, shards_[current_].size() - offset_);
      if (taken > 0) parts.push_back(shards_[current_].Slice(offset_, taken));
      size -= taken;
      offset_ += taken;
      if (offset_ == shards_[current_].size()) {
        ++current_;
        offset_ = 0;
      }
    }
    return parts;
  }

  // Writers give every shard but the last the same size.
  std::string LikelyShortShard() const {
    size_t largest = 0;
    for (const Bytes& shard : shards_) largest = std::max(largest, shard.size());
    for (size_t i = 0; i < shards_.size(); ++i) {
      if (shards_[i].size() < largest || i + 1 == shards_.size()) return Quoted(paths_[i]);
    }
    return "list";
  }

  std::vector<std::string> paths_;
  std::string damaged_gzip_;  // Why a shard that looks compressed was taken as it is.
  std::vector<Bytes> shards_;
  size_t current_ = 0;
  size_t offset_ = 0;
  size_t left_ = 0;
};

DType StoredType(const Json& name, const std::string& weight) {
  const std::optional<DType> dtype = DTypeNamed(name.get<std::string>());
  if (!dtype || (WidthOf(*dtype) == 0 && *dtype != DType::kString)) {
    Unreadable("weight ", Quoted(weight), " has the unknown type ", Quoted(name.get<std::string>()));
  }
  return *dtype;
}

Tensor ReadWeight(const Json& entry, const std::string& name, ShardStream& stream) {
  Ints dims;
  for (const Json& dim : entry.at("shape")) dims.push_back(JsonInt(dim));
  const DType dtype = StoredType(entry.at("dtype"), name);
  if (dtype == DType::kString) return stream.TakeStrings(dims, name);
  const Json& quantization = Member(entry, "quantization");
  if (quantization.is_null()) return stream.TakeNumbers(dtype, dims, name);

  const DType stored = StoredType(quantization.at("dtype"), name);
  const bool is_affine = stored == DType::kUInt8 || stored == DType::kUInt16;
  if ((!is_affine && stored != DType::kFloat16) || (dtype != DType::kFloat32 && dtype != DType::kInt32)) {
    Refuse("weight ", Quoted(name), " of type ", dtype, " is quantized to ", stored, ", which TF.js does not define");
  }
  const double scale = is_affine ? quantization.at("scale").get<double>() : 1;
  const double lowest = is_affine ? quantization.at("min").get<double>() : 0;
  return Tensor::Deferred(dtype, dims, {stream.TakeNumbers(stored, dims, name)},
                          [=](const std::vector<Tensor>& sources) {
                            std::vector<double> values = sources[0].ToDoubles();
                            for (double& value : values) {
                              if (is_affine) value = (value * scale) + lowest;
                              if (dtype == DType::kInt32) value = std::floor(value + 0.5);  // As JavaScript rounds.
                            }
                            return Tensor::FromDoubles(dtype, dims, values);
                          });
}

}  // namespace

std::map<std::string, Tensor> ReadTfJsWeights(const Json& manifest, const Folder& folder) {
  std::map<std::string, Tensor> weights;
  for (const Json& group : manifest) {
    ShardStream stream(group.at("paths"), folder);
    for (const Json& entry : group.at("weights")) {
      const auto name = entry.at("name").get<std::string>();
      weights.insert_or_assign(name, ReadWeight(entry, name, stream));
    }
    stream.CheckAllRead();
  }
  return weights;
}

uint64_t TfJsWeightBytes(const Json& manifest) {
  uint64_t bytes = 0;
  for (const Json& group : manifest) {
    for (const Json& entry : group.at("weights")) {
      Ints factors = {WidthOf(StoredType(entry.at("dtype"), entry.at("name").get<std::string>()))};
      for (const Json& dim : entry.at("shape")) factors.push_back(JsonInt(dim));
      if (Member(entry, "group") != "optimizer") bytes += CheckedProduct(factors);
    }
  }
  return bytes;
}

}  // namespace tf2onnx
