#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

#include "cli/batch/job.h"
#include "cli/model_flags.h"
#include "export/output_file.h"
#include "import/folder.h"
#include "import/input_files.h"
#include "import/search.h"

namespace tf2onnx::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kManifestVersion = 1;

void CheckKeys(const Json& object, const std::vector<std::string>& known) {
  if (!object.is_object()) UsageError("expected an object with the keys ", QuotedList(known));
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::count(known, key) == 0)
      UsageError("unknown key ", Quoted(key), "; the keys are ", QuotedList(known));
  }
}

// Parsing keeps only the last value of a repeated key.
void CheckKeysAreDistinct(std::string_view text) {
  std::vector<std::set<std::string>> open_objects;
  const auto check = [&](int /*depth*/, Json::parse_event_t event, const Json& parsed) {
    using enum Json::parse_event_t;
    if (event == object_start) open_objects.emplace_back();
    if (event == object_end) open_objects.pop_back();
    if (event == key && !open_objects.back().insert(parsed.get<std::string>()).second) {
      UsageError("an object has the key ", Quoted(parsed.get<std::string>()), " twice");
    }
    return event != object_end && event != value;  // Nothing needs to be kept.
  };
  std::ignore = Json::parse(text, check);
}

std::string FlagText(const std::string& key, const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_integer()) return value.dump();
  if (!value.is_array() || !std::ranges::all_of(value, &Json::is_string)) {
    UsageError("option ", Quoted(key), " takes a string, a whole number or a list of strings");
  }
  return absl::StrJoin(value.get<std::vector<std::string>>(), ",");
}

// Checks the options as the command line would, so that a typing error stops the batch before it starts.
void SetOptions(Job& job, const Json& defaults, const Json& own) {
  std::map<std::string, Json> options;
  for (const Json* object : {&defaults, &own}) {
    if (!object->is_null() && !object->is_object()) UsageError("options are an object, such as {\"opset\": 16}");
    std::set<std::string> given;
    for (const auto& [key, value] : object->items()) {
      std::string name = key;
      std::ranges::replace(name, '_', '-');
      if (name.starts_with("--")) name.erase(0, 2);
      if (!given.insert(name).second) UsageError("option ", Quoted(name), " is given twice, in different spellings");
      options[name] = value;
    }
  }

  PipelineOptions checked;
  const std::vector<Flag> flags = Recording(ConversionFlags(checked), job.arguments);
  std::vector<std::string> names;
  for (const Flag& flag : flags) names.push_back(Spellings(flag)[0].substr(2));
  for (const auto& [name, value] : options) {
    const auto position = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
    if (position == names.size())
      UsageError("unknown option ", Quoted(name), "; the nearest are ", QuotedList(NearestNames(name, names, 3)));
    const Flag& flag = flags[position];
    if (value.is_null()) continue;
    job.own_flags.insert("--" + name);
    if (!flag.value_name.empty()) {
      flag.set(FlagText(name, value));
    } else if (!value.is_boolean()) {
      UsageError("option ", Quoted(name), " takes true or false");
    } else if (value.get<bool>()) {
      flag.set("");
    }
  }
}

Job ReadModel(const Json& entry, const Json& defaults, const fs::path& folder) {
  const Json model = entry.is_string() ? Json{{"path", entry}} : entry;
  CheckKeys(model, {"path", "output", "sample", "options"});
  if (!Member(model, "path").is_string() || model["path"].get<std::string>().empty())
    UsageError("'path' must name a model");
  const auto path = model["path"].get<std::string>();

  std::string output = ContainedPath(path);
  output = output.empty() ? DestinationOf(folder / path).filename().string() + ".onnx" : OutputNameOf(folder, output);
  if (const Json& given = Member(model, "output"); !given.is_null()) {
    output = given.is_string() ? ContainedPath(given.get<std::string>()) : "";
    if (output.empty() || output.starts_with('.'))
      UsageError("'output' must be a relative path inside the output folder");
  }
  Job job = {folder / path, output};
  if (const Json& sample = Member(model, "sample"); !sample.is_null()) {
    if (!sample.is_string() || sample.get<std::string>().empty()) UsageError("'sample' must name an .npz file");
    job.sample = folder / sample.get<std::string>();
  }
  SetOptions(job, defaults, Member(model, "options"));
  return job;
}

}  // namespace

std::string OutputNameOf(const fs::path& folder, std::string relative) {
  const std::string path = folder / relative;
  const size_t member_size = path.size() - ArchiveOnPath(path).value_or(path).size();
  std::replace(relative.end() - static_cast<ptrdiff_t>(std::min(member_size, relative.size())), relative.end(), '/',
               '.');
  return relative + ".onnx";
}

std::vector<Job> ReadManifest(const fs::path& path) {
  InputFiles inputs;
  const std::string text = inputs.Checked([&] { return std::string(inputs.Map(path).view()); });
  std::string place = absl::StrCat("manifest ", Quoted(path.string()));
  try {
    const Json manifest = ParseJson(text);
    CheckKeysAreDistinct(text);
    if (Member(manifest, "version") != kManifestVersion) {
      UsageError("it needs \"version\": ", kManifestVersion, ", the only one that this release reads");
    }
    CheckKeys(manifest, {"version", "options", "models"});
    if (!Member(manifest, "models").is_array()) UsageError("'models' must be a list");
    const std::string file = place;
    std::vector<Job> jobs;
    for (const Json& entry : manifest["models"]) {
      place = absl::StrCat(file, ", model ", jobs.size() + 1);
      jobs.push_back(ReadModel(entry, Member(manifest, "options"), path.parent_path()));
    }
    return jobs;
  } catch (const Error& error) {
    UsageError(place, ": ", error.what());
  } catch (const Json::exception& error) {
    UsageError(place, ": ", Printable(error.what()));
  }
}

}  // namespace tf2onnx::cli
