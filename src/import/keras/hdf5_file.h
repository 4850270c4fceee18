#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "support/bytes.h"
#include "tensor/tensor.h"

namespace tf2onnx::keras {

// An HDF5 file in memory. Only what the file itself holds is read: no soft or external links, external storage,
// virtual datasets or filter plugins. Paths have no leading slash, and the root's is empty.
class Hdf5File {
 public:
  explicit Hdf5File(Bytes contents);
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File();

  bool Has(const std::string& path) const { return path.empty() || objects_.contains(path); }
  // Of every group, dataset and link, sorted.
  std::vector<std::string> Paths() const;
  // A contiguous dataset is a view of the contents, and outlives this object.
  Tensor Dataset(const std::string& path) const;
  // An attribute that is a string or a list of them. Empty if there is none.
  std::vector<std::string> Strings(const std::string& path, const std::string& attribute) const;

 private:
  class Settings;
  struct Link {
    std::string name;  // Keras on Windows has written backslashes, where a path has slashes.
    bool is_hard;
  };
  int64_t Open(const std::string& path) const;
  void ListObjects();

  std::unique_ptr<Settings> settings_;
  Bytes contents_;
  int64_t file_ = -1;
  std::map<std::string, Link> objects_;
};

}  // namespace tf2onnx::keras
