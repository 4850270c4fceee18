#include "import/folder.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "import/input_files.h"
#include "import/sniff.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

std::filesystem::path WithoutLinks(const std::string& path) {
  std::error_code error;
  std::filesystem::path real = std::filesystem::canonical(path, error);
  return error ? std::filesystem::path(path) : real;
}

}  // namespace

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

std::string WithoutExtension(const std::string& name) { return name.substr(0, name.rfind('.')); }

Folder::Folder(std::string path) : Folder(std::move(path), std::make_shared<InputFiles>()) {}

Folder::Folder(std::string path, ArchiveFiles files)
    : path_(std::move(path)), archive_(std::make_shared<const ArchiveFiles>(std::move(files))) {}

std::string Folder::PathOf(std::string_view name) const {
  return absl::StrCat(path_, path_.empty() || path_.ends_with('/') ? "" : "/", name);
}

bool Folder::HasFile(std::string_view name) const {
  const std::string contained = ContainedPath(name);
  if (contained.empty()) return false;
  if (archive_) return archive_->contains(prefix_ + contained);
  std::error_code error;
  const bool is_file = std::filesystem::is_regular_file(PathOf(contained), error);
  if (error == std::errc::permission_denied) {
    Unreadable("cannot read ", Quoted(PathOf(contained)), ": permission denied for a folder on the way to it");
  }
  return is_file;
}

std::string Folder::RealPath() const { return archive_ ? path_ : WithoutLinks(path()).string(); }

Folder Folder::AsFolderOfModel(std::string_view main_file) const {
  Folder folder = *this;
  if (archive_) return folder;  // Its links lead only to other entries.
  folder.prefix_.clear();
  folder.asset_roots_ = {WithoutLinks(path()) / "", WithoutLinks(PathOf(main_file)).remove_filename()};
  return folder;
}

void Folder::CheckAssetStaysInside(const std::string& name) const {
  if (asset_roots_.empty() || !(prefix_ + name).starts_with("assets/")) return;
  const std::string target = WithoutLinks(PathOf(name));
  if (std::ranges::any_of(asset_roots_, [&](const std::string& root) { return target.starts_with(root); })) return;
  Unreadable("cannot read ", Quoted(PathOf(name)), ": the asset is a link to ", Quoted(target),
             ", outside the model's folder, which is not allowed. If it belongs to the model, copy it there");
}

Bytes Folder::ReadAsIs(std::string_view name) const {
  const std::string contained = ContainedPath(name);
  if (contained.empty()) {
    Unreadable("cannot read ", Quoted(name), ": the model names a file outside its folder ", Quoted(path()),
               ", which is not allowed");
  }
  const std::string full_path = PathOf(contained);
  if (HasFile(contained)) {
    CheckAssetStaysInside(contained);
    return archive_ ? archive_->at(prefix_ + contained) : inputs_->Map(full_path);
  }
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

Bytes Folder::Peek(std::string_view name) const { return archive_ ? ReadAsIs(name) : Folder(path_).ReadAsIs(name); }

FileKind Folder::KindOf(std::string_view name) const {
  if (!archive_ && HasFile(name)) {
    const Bytes sample = SampleOfFile(PathOf(ContainedPath(name)));
    const FileKind kind = Sniff(sample.view());
    // This is how a binary graph starts, and its first node may be longer than the sample.
    if (kind != FileKind::kUnknown || !sample.view().starts_with('\n')) return kind;
  }
  return Sniff(Peek(name).view());
}

Folder Folder::Subfolder(std::string_view name) const {
  Folder subfolder = *this;
  subfolder.path_ = PathOf(name);
  absl::StrAppend(&subfolder.prefix_, name, "/");
  return subfolder;
}

Folder::Listing Folder::List() const {
  Listing listing;
  const auto add = [&](std::string name, std::vector<std::string>& list) {
    (name.starts_with('.') || name == "__MACOSX" ? listing.hidden : list).push_back(std::move(name));
  };
  if (archive_) {
    for (auto at = archive_->lower_bound(prefix_); at != archive_->end() && at->first.starts_with(prefix_);) {
      const size_t slash = at->first.find('/', prefix_.size());
      const std::string entry = at->first.substr(0, slash);
      const bool is_file = slash == std::string::npos;
      add(entry.substr(prefix_.size()), is_file ? listing.files : listing.folders);
      constexpr char kAfterSlash = '/' + 1;
      at = is_file ? std::next(at) : archive_->lower_bound(entry + kAfterSlash);
    }
  } else {
    std::error_code& error = listing.error;
    for (std::filesystem::directory_iterator at(path(), error), end; !error && at != end; at.increment(error)) {
      std::error_code ignored;
      add(at->path().filename().string(), at->is_directory(ignored) ? listing.folders : listing.files);
    }
  }
  for (auto* names : {&listing.files, &listing.folders, &listing.hidden}) std::ranges::sort(*names);
  return listing;
}

}  // namespace tf2onnx
