#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/bytes.h"

namespace tf2onnx {

// The files of an archive, by their relative paths.
using ArchiveFiles = std::map<std::string, Bytes>;

// A folder on disk or inside an archive. Names are relative paths, and may come from an untrusted model: one that
// leads outside the folder is rejected. Symbolic links on disk are followed, since the user made them.
class Folder {
 public:
  Folder() = default;  // The working directory.
  explicit Folder(std::string path) : path_(std::move(path)) {}
  // `path` is the archive's, for messages.
  Folder(std::string path, ArchiveFiles files);

  bool HasFile(std::string_view name) const;
  // Rejects a missing file, and a Git LFS pointer or web page that stands in for the real one.
  Bytes Read(std::string_view name) const;
  // Without that check of the contents.
  Bytes ReadAsIs(std::string_view name) const;
  Folder Subfolder(std::string_view name) const;

  // Sorted, and without hidden entries.
  struct Listing {
    std::vector<std::string> files;
    std::vector<std::string> folders;
  };
  Listing List() const;

  // For messages.
  std::string path() const { return path_.empty() ? "." : path_; }
  std::string PathOf(std::string_view name) const;

 private:
  std::string path_;
  std::shared_ptr<const ArchiveFiles> archive_;
  std::string prefix_;  // Of this folder's files in the archive.
};

// `path` without "." and ".." steps. Empty if it is absolute or climbs out of its folder.
std::string ContainedPath(std::string_view path);
// The part after the last slash or backslash.
std::string BaseName(std::string_view path);

}  // namespace tf2onnx
