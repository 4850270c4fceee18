#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "import/early_checksums.h"
#include "import/folder.h"
#include "import/table.h"
#include "tensor/tensor.h"

namespace tf2onnx {

// A checkpoint's tensors: PREFIX.index and its data shards. Files are opened on first use, because a model without
// variables need not have them.
class Bundle {
 public:
  Bundle(Folder folder, std::string prefix) : folder_(std::move(folder)), prefix_(std::move(prefix)) {}

  // `slice` is empty, or an entry of RestoreV2's "shape_and_slices". The result is a lazy view of the shards. Small
  // tensors are checked at once, and large ones by VerifyChecksums.
  Tensor Read(const std::string& key, const std::string& slice = {});
  // Gives VerifyChecksums a head start on a spare core. A fault is left for Read, as that tensor may not be needed.
  void StartEarlyChecksums(int jobs);
  // Checks the large tensors that have been read, in parallel.
  void VerifyChecksums(int jobs);

  // The key of the variable that has this id in a TF2 model's object graph.
  std::string KeyOfObject(int64_t id);

 private:
  struct Entry;
  struct Unverified {
    std::string key;
    int64_t shard;
    Bytes bytes;
    uint32_t masked_crc;
  };
  struct Variable {
    std::string key;
    std::string name;
  };

  void Open();
  Entry Find(const std::string& stored_key, const std::string& key);
  Bytes StoredBytes(const Entry& entry, const std::string& key);
  Tensor ReadData(const Entry& entry, const std::string& key);
  const std::map<int64_t, Variable>& Variables();
  std::string Describe(const std::string& key);
  [[noreturn]] void ChecksumMismatch(const std::string& key, int64_t shard);
  std::string IndexPath() const { return folder_.PathOf(prefix_ + ".index"); }
  std::string ShardName(int64_t shard) const;

  Folder folder_;
  std::string prefix_;
  std::optional<Table> index_;
  int64_t shard_count_ = 0;
  std::map<int64_t, Bytes> shards_;
  std::map<std::string, Tensor> pieces_;  // Those that have been read, by stored key.
  std::optional<std::map<int64_t, Variable>> variables_;
  std::vector<Unverified> unverified_;
  std::unique_ptr<EarlyChecksums> early_checksums_;
};

}  // namespace tf2onnx
