#include "import/folder.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <filesystem>
#include <set>
#include <system_error>
#include <utility>

#include "import/sniff.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {

std::string ContainedPath(std::string_view path) {
  if (path.starts_with('/') || path.find('\0') != std::string_view::npos) return {};
  std::vector<std::string_view> steps;
  for (const std::string_view step : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    if (step == "..") {
      if (steps.empty()) return {};
      steps.pop_back();
    } else if (step != ".") {
      steps.push_back(step);
    }
  }
  return absl::StrJoin(steps, "/");
}

std::string BaseName(std::string_view path) { return std::string(path.substr(path.find_last_of("/\\") + 1)); }

Folder::Folder(std::string path, ArchiveFiles files)
    : path_(std::move(path)), archive_(std::make_shared<const ArchiveFiles>(std::move(files))) {}

std::string Folder::PathOf(std::string_view name) const {
  return absl::StrCat(path_, path_.empty() || path_.ends_with('/') ? "" : "/", name);
}

bool Folder::HasFile(std::string_view name) const {
  const std::string contained = ContainedPath(name);
  if (contained.empty()) return false;
  if (archive_) return archive_->contains(prefix_ + contained);
  std::error_code ignored;
  return std::filesystem::is_regular_file(PathOf(contained), ignored);
}

Bytes Folder::ReadAsIs(std::string_view name) const {
  const std::string contained = ContainedPath(name);
  if (contained.empty()) {
    Unreadable("cannot read ", Quoted(name), ": the model names a file outside its folder ", Quoted(path()),
               ", which is not allowed");
  }
  const std::string full_path = PathOf(contained);
  if (HasFile(contained)) return archive_ ? archive_->at(prefix_ + contained) : Bytes::MapFile(full_path);
  if (!archive_) {
    std::error_code error;
    if (std::filesystem::status(full_path, error).type() != std::filesystem::file_type::not_found) {
      return Bytes::MapFile(full_path);  // Fails with the system's reason.
    }
    if (std::filesystem::is_symlink(full_path, error)) {
      Unreadable("cannot read ", Quoted(full_path), ": it is a symbolic link whose target is missing");
    }
  }
  Unreadable("cannot read ", Quoted(full_path), ": the model needs this file, but it is missing");
}

Bytes Folder::Read(std::string_view name) const {
  Bytes contents = ReadAsIs(name);
  RejectStandIn(contents.view(), PathOf(name));
  return contents;
}

Folder Folder::Subfolder(std::string_view name) const {
  Folder subfolder = *this;
  subfolder.path_ = PathOf(name);
  absl::StrAppend(&subfolder.prefix_, name, "/");
  return subfolder;
}

Folder::Listing Folder::List() const {
  std::set<std::string> files;
  std::set<std::string> folders;
  const auto add = [&](const std::string& name, bool is_folder) {
    if (!name.starts_with('.') && name != "__MACOSX") (is_folder ? folders : files).insert(name);
  };
  if (archive_) {
    for (auto at = archive_->lower_bound(prefix_); at != archive_->end() && at->first.starts_with(prefix_); ++at) {
      const size_t slash = at->first.find('/', prefix_.size());
      add(at->first.substr(0, slash).substr(prefix_.size()), slash != std::string::npos);
    }
  } else {
    std::error_code error;
    for (std::filesystem::directory_iterator at(path(), error), end; !error && at != end; at.increment(error)) {
      std::error_code ignored;
      add(at->path().filename().string(), at->is_directory(ignored));
    }
  }
  return {{files.begin(), files.end()}, {folders.begin(), folders.end()}};
}

}  // namespace tf2onnx
