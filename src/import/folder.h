#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "support/bytes.h"

namespace tf2onnx {

class InputFiles;
enum class FileKind : uint8_t;

// The files of an archive, by their relative paths.
using ArchiveFiles = std::map<std::string, Bytes>;

// A folder on disk or inside an archive. Names are relative paths, and may come from an untrusted model: one that
// leads outside the folder is rejected. Symbolic links on disk are followed, since the user made them.
class Folder {
 public:
  // An empty path is the working directory.
  explicit Folder(std::string path);
  Folder(std::string path, std::shared_ptr<InputFiles> inputs) : path_(std::move(path)), inputs_(std::move(inputs)) {}
  // `path` is the archive's, for messages.
  Folder(std::string path, ArchiveFiles files);

  // Throws if a folder on the way denies access.
  bool HasFile(std::string_view name) const;
  // Rejects a missing file, and a Git LFS pointer or web page that stands in for the real one.
  Bytes Read(std::string_view name) const;
  // Without that check of the contents.
  Bytes ReadAsIs(std::string_view name) const;
  // For telling what a file is, without making it an input of the conversion.
  Bytes Peek(std::string_view name) const;
  // What Sniff says of that. Most files need not be read whole for it.
  FileKind KindOf(std::string_view name) const;
  Folder Subfolder(std::string_view name) const;
  // This folder, but rejecting an asset that resolves outside both it and the folder that `main_file` resolves to, as
  // in a model hub's cache. Assets are any text, so a link could otherwise copy a private file into the output.
  Folder AsFolderOfModel(std::string_view main_file) const;

  // Each list is sorted.
  struct Listing {
    std::vector<std::string> files;
    std::vector<std::string> folders;
    std::vector<std::string> hidden;  // Of both kinds, which the other lists leave out.
    std::error_code error;            // Set if the folder cannot be read.
  };
  Listing List() const;

  // For messages.
  std::string path() const { return path_.empty() ? "." : path_; }
  std::string PathOf(std::string_view name) const;
  // Without symbolic links.
  std::string RealPath() const;

 private:
  void CheckAssetStaysInside(const std::string& name) const;

  std::string path_;
  std::shared_ptr<InputFiles> inputs_;
  std::shared_ptr<const ArchiveFiles> archive_;
  std::string prefix_;                    // Of this folder's files in the archive, or in the model's folder.
  std::vector<std::string> asset_roots_;  // Empty if assets may lie anywhere.
};

// `path` without "." and ".." steps. Empty if it is absolute or climbs out of its folder.
std::string ContainedPath(std::string_view path);
// The part after the last slash or backslash.
std::string BaseName(std::string_view path);
std::string WithoutExtension(const std::string& name);

}  // namespace tf2onnx
