#include "import/bundle.h"

#include <absl/strings/str_format.h>

#include <utility>

#include "import/checksum.h"
#include "import/fields.h"
#include "import/graph_proto.h"
#include "import/slices.h"
#include "import/tensor_proto.h"
#include "import/wire.h"
#include "support/error.h"
#include "support/text.h"
#include "tf/graph_def.h"

namespace tf2onnx {
namespace {

constexpr size_t kLargestCheckedAtOnce = size_t{64} << 10U;
// A model that is trained on a GPU has its weights in the second shard.
constexpr int64_t kMostEarlyShards = 2;
constexpr const char* kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

Extents ParseExtents(std::string_view message) {
  Extents extents;
  for (const WireField& field : WireFields(message)) {
    if (field.number != fields::slice::kExtent) continue;
    Extent& extent = extents.emplace_back();
    for (const WireField& bound : WireFields(field.Data())) {
      if (bound.number == fields::extent::kStart) extent.start = bound.Int();
      if (bound.number == fields::extent::kLength) extent.length = bound.Int();
    }
  }
  return extents;
}

// Every length, a checksum of the lengths, and then the text. No value if they do not match `masked_crc`.
std::optional<std::vector<std::string>> DecodeStrings(std::string_view data, int64_t count, uint32_t masked_crc) {
  std::vector<uint32_t> lengths;
  try {
    for (int64_t i = 0; i < count; ++i) lengths.push_back(static_cast<uint32_t>(TakeVarint(data)));
    const uint32_t crc = Crc32c({reinterpret_cast<const char*>(lengths.data()), lengths.size() * sizeof(uint32_t)});
    if (MaskedCrc(Crc32c(data, crc)) != masked_crc) return std::nullopt;
    TakeBytes(data, sizeof crc);
    std::vector<std::string> strings;
    strings.reserve(lengths.size());
    for (const uint32_t length : lengths) strings.emplace_back(TakeBytes(data, length));
    return strings;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

struct Bundle::Entry {
  DType dtype = DType::kInvalid;
  Ints dims;
  int64_t shard = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  uint32_t masked_crc = 0;
  std::vector<Extents> slices;  // If there are any, each has an entry of its own, and this one has no data.
};

std::string Bundle::ShardName(int64_t shard) const {
  return absl::StrFormat("%s.data-%05d-of-%05d", prefix_, shard, shard_count_);
}

void Bundle::Open() {
  if (index_) return;
  if (!folder_.HasFile(prefix_ + ".index")) {
    if (folder_.HasFile(prefix_)) {
      Refuse(Quoted(folder_.PathOf(prefix_)),
             " is a checkpoint in the V1 format of TensorFlow 0.11 and earlier, which "
             "is not supported. Restore it with tf.compat.v1.train.Saver, and save it again");
    }
    Unreadable("cannot read ", Quoted(IndexPath()),
               ": the file is missing, and the model's variables need it. Copy it and its data files with the graph");
  }
  const Bytes file = folder_.Read(prefix_ + ".index");
  Table index = Reading(IndexPath(), [&] { return ReadTable(file.view()); });
  const std::string& header = index[""];
  shard_count_ = IntField(header, fields::bundle_header::kShardCount);
  if (IntField(header, fields::bundle_header::kEndianness) != 0) {
    Refuse(Quoted(IndexPath()), " was written on a big-endian machine, which is not supported");
  }
  index_ = std::move(index);
}

const std::map<int64_t, Bundle::Variable>& Bundle::Variables() {
  if (variables_) return *variables_;
  Open();
  variables_.emplace();
  if (!index_->contains(kObjectGraphKey)) return *variables_;
  const std::string graph = Read(kObjectGraphKey).FirstElement().ToStrings()[0];
  int64_t id = 0;
  for (const WireField& object : WireFields(graph)) {
    if (object.number != fields::trackable_graph::kObject) continue;
    for (const WireField& tensor : WireFields(object.Data())) {
      if (tensor.number != fields::trackable::kTensor) continue;
      if (DataField(tensor.Data(), fields::trackable_tensor::kAttribute) != "VARIABLE_VALUE") continue;
      (*variables_)[id] = {std::string(DataField(tensor.Data(), fields::trackable_tensor::kKey)),
                           std::string(DataField(tensor.Data(), fields::trackable_tensor::kFullName))};
    }
    ++id;
  }
  return *variables_;
}

std::string Bundle::KeyOfObject(int64_t id) {
  const auto found = Variables().find(id);
  if (found == Variables().end()) {
    Unreadable("cannot read ", Quoted(IndexPath()), ": it has no variable for object ", id,
               " of the model. Does it belong to another model?");
  }
  return found->second.key;
}

// A TF2 key is a path through Python objects, such as "_all_variables/3", so the variable's name helps.
std::string Bundle::Describe(const std::string& key) {
  try {
    for (const auto& [id, variable] : Variables()) {
      if (variable.key == key && !variable.name.empty()) {
        return absl::StrCat("weight ", Quoted(variable.name), " (key ", Quoted(key), ")");
      }
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the damage being reported may include the names.
  }
  return absl::StrCat("weight ", Quoted(key));
}

void Bundle::ChecksumMismatch(const std::string& key, int64_t shard) {
  Unreadable("cannot read ", Quoted(folder_.PathOf(ShardName(shard))), ": ", Describe(key),
             " does not match its checksum. The file is corrupt, or belongs to another checkpoint");
}

Bundle::Entry Bundle::Find(const std::string& stored_key, const std::string& key) {
  const auto found = index_->find(stored_key);
  if (found == index_->end()) {
    std::vector<std::string> keys;
    for (const auto& [other, value] : *index_) {
      if (!other.empty() && other[0] != '\0') keys.push_back(other);
    }
    const std::vector<std::string> nearest = NearestNames(key, keys, 3);
    Unreadable(stored_key == key ? "weight " : "a slice of weight ", Quoted(key),
               " is missing from it. Does it belong to another model?", nearest.empty() ? "" : " Its nearest keys are ",
               QuotedList(nearest));
  }
  Entry entry;
  for (const WireField& field : WireFields(found->second)) {
    if (field.number == fields::bundle_entry::kDType) entry.dtype = tf::DTypeFromEnum(field.Int());
    if (field.number == fields::bundle_entry::kShape) entry.dims = ParseShapeProto(field.Data()).value_or(Ints{-1});
    if (field.number == fields::bundle_entry::kShard) entry.shard = field.Int();
    if (field.number == fields::bundle_entry::kOffset) entry.offset = field.Int();
    if (field.number == fields::bundle_entry::kSize) entry.size = field.Int();
    if (field.number == fields::bundle_entry::kCrc) entry.masked_crc = static_cast<uint32_t>(field.Int());
    if (field.number == fields::bundle_entry::kSlice) entry.slices.push_back(ParseExtents(field.Data()));
  }
  StoredElementCount(entry.dims);
  if (WidthOf(entry.dtype) == 0 && entry.dtype != DType::kString) {
    Refuse(Describe(key), " has a type that is not supported");
  }
  return entry;
}

Bytes Bundle::StoredBytes(const Entry& entry, const std::string& key) {
  if (entry.shard < 0 || entry.shard >= shard_count_) {
    Unreadable("it is corrupt: ", Describe(key), " lies in shard ", entry.shard, " of ", shard_count_);
  }
  if (!shards_.contains(entry.shard)) shards_.emplace(entry.shard, folder_.Read(ShardName(entry.shard)));
  const Bytes shard = shards_.at(entry.shard);
  if (entry.offset > shard.size() || entry.size > shard.size() - entry.offset) {
    Unreadable("cannot read ", Quoted(folder_.PathOf(ShardName(entry.shard))), ": it is truncated: it has ",
               shard.size(), " bytes, but ", Describe(key), " ends at byte ", entry.offset + entry.size,
               ". Was its download or copy interrupted?");
  }
  return shard.Slice(entry.offset, entry.size);
}

Tensor Bundle::ReadData(const Entry& entry, const std::string& key) {
  const Bytes bytes = StoredBytes(entry, key);
  const int64_t count = StoredElementCount(entry.dims);
  if (entry.dtype == DType::kString) {
    std::optional<std::vector<std::string>> strings = DecodeStrings(bytes.view(), count, entry.masked_crc);
    if (!strings) ChecksumMismatch(key, entry.shard);
    return Tensor::FromStrings(entry.dims, *std::move(strings));
  }

  if (std::cmp_not_equal(count * WidthOf(entry.dtype), entry.size)) {
    Unreadable("it is corrupt: ", Describe(key), " of shape ", ToString(entry.dims), " has ", entry.size, " bytes");
  }
  if (bytes.size() > kLargestCheckedAtOnce) {
    unverified_.push_back({key, entry.shard, bytes, entry.masked_crc});
  } else if (MaskedCrc(Crc32c(bytes.view())) != entry.masked_crc) {
    ChecksumMismatch(key, entry.shard);
  }
  return Tensor::FromBytes(entry.dtype, entry.dims, bytes);
}

Tensor Bundle::Read(const std::string& key, const std::string& slice) {
  return Reading(IndexPath(), [&] {
    Open();
    const Entry whole = Find(key, key);
    const Extents all = Resolved(Extents(whole.dims.size()), whole.dims);
    Extents wanted = all;
    if (!slice.empty()) {
      const SliceSpec spec = ParseSliceSpec(slice);
      if (spec.whole_dims != whole.dims) {
        Unreadable(Describe(key), " has shape ", ToString(whole.dims), ", but the graph expects ",
                   ToString(spec.whole_dims), ". Does it belong to another model?");
      }
      wanted = Resolved(spec.extents, whole.dims);
    }

    std::vector<Piece> pieces;
    const auto add_piece = [&](const std::string& stored_key, const Extents& extents) {
      if (!pieces_.contains(stored_key)) pieces_.emplace(stored_key, ReadData(Find(stored_key, key), key));
      pieces.push_back({extents, pieces_.at(stored_key)});
    };
    if (whole.slices.empty()) add_piece(key, all);
    for (const Extents& stored : whole.slices) {
      const Extents extents = Resolved(stored, whole.dims);
      if (Overlap(extents, wanted)) add_piece(SliceKey(key, stored), extents);
    }
    const std::optional<Tensor> tensor = Assemble(whole.dtype, wanted, pieces);
    if (!tensor) Unreadable("it is corrupt: the slices of ", Describe(key), " do not make up the whole");
    return *tensor;
  });
}

void Bundle::StartEarlyChecksums(int jobs) {
  std::vector<Bytes> ranges;
  try {
    Open();
    for (const auto& [key, stored] : *index_) {
      if (key.empty() || std::cmp_less_equal(IntField(stored, fields::bundle_entry::kSize), kLargestCheckedAtOnce))
        continue;
      const Entry entry = Find(key, key);
      if (entry.shard < kMostEarlyShards && entry.dtype != DType::kString) ranges.push_back(StoredBytes(entry, key));
    }
  } catch (const Error&) {
    return;
  }
  if (!ranges.empty()) early_checksums_ = std::make_unique<EarlyChecksums>(std::move(ranges), jobs);
}

void Bundle::VerifyChecksums(int jobs) {
  std::vector<Unverified> tensors = std::exchange(unverified_, {});
  if (const std::unique_ptr<EarlyChecksums> early = std::move(early_checksums_)) {
    const std::map<EarlyChecksums::Key, uint32_t> done = early->Stop();
    std::erase_if(tensors, [&](const Unverified& tensor) {
      const auto found = done.find(EarlyChecksums::KeyOf(tensor.bytes));
      return found != done.end() && MaskedCrc(found->second) == tensor.masked_crc;
    });
  }
  std::vector<Bytes> ranges;
  ranges.reserve(tensors.size());
  for (const Unverified& tensor : tensors) ranges.push_back(tensor.bytes);
  const std::vector<uint32_t> crcs = Crc32cOfEach(ranges, jobs);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (MaskedCrc(crcs[i]) != tensors[i].masked_crc) ChecksumMismatch(tensors[i].key, tensors[i].shard);
  }
}

}  // namespace tf2onnx
